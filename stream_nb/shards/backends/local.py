"""Tasks on this machine's cores: on threads, since Arrow and the model release the GIL.

Reading CSV and JSON holds it between scans, so a thread hands much text to a process of its own.
"""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from functools import reduce

from stream_nb.shards.backends import Advance, Item, Total, Work
from stream_nb.shards.backends.process import Processes

# How far a thread may run ahead of the oldest unfinished task, which bounds the results held.
_TASKS_PER_THREAD = 3
# With less text than this beside the largest file, processes take longer to start than they save.
TEXT_BYTES_FOR_PROCESSES = 128 << 20


class Local:
    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._threads = ThreadPoolExecutor(jobs, "stream_nb")
        self._processes = Processes()
        self._given_up = threading.Event()

    def map(self, task: Callable[[Work], Item], pieces: Sequence[Work]) -> list[Item]:
        return list(self._results(task, pieces))

    def total(
        self, task: Callable[[Work, Advance], Total], pieces: Sequence[Work], advance: Advance
    ) -> Total:
        texts = sorted(piece.size for piece in pieces if piece.is_text)
        much_text = self._jobs > 1 and sum(texts[:-1]) >= TEXT_BYTES_FOR_PROCESSES

        def run(piece: Work, advance: Advance) -> Total:
            if much_text and piece.is_text:
                return self._processes.run(task, piece, advance)
            return task(piece, advance)

        if len(pieces) == 1:  # On this thread, where Ctrl-C can end the wait for a quiet pipe.
            return task(pieces[0], advance)
        # Adding in order gives the same bits, however many threads there are.
        return reduce(operator.iadd, self.in_order(run, pieces, advance))

    def in_order(
        self, task: Callable[[Work, Advance], Item], pieces: Sequence[Work], advance: Advance
    ) -> Iterator[Item]:
        """Yield each piece's result, while threads work on the next few."""
        reporting = threading.Lock()

        def advance_or_stop(size: float) -> None:
            if self._given_up.is_set():
                raise CancelledError
            with reporting:
                advance(size)

        return self._results(lambda piece: task(piece, advance_or_stop), pieces)

    def _results(self, task: Callable[[Work], Item], pieces: Sequence[Work]) -> Iterator[Item]:
        running: deque[Future[Item]] = deque()
        for piece in pieces:
            if len(running) == _TASKS_PER_THREAD * self._jobs:
                yield running.popleft().result()
            running.append(self._threads.submit(task, piece))
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        self._given_up.set()
        self._threads.shutdown(cancel_futures=True)
        self._processes.close()


def start(jobs: int, cluster: None) -> closing[Local]:
    return closing(Local(jobs))
