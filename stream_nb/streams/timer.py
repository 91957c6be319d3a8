"""Takes a stream's checkpoints on a thread of their own."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable

from stream_nb.notices import Code, Notice, to_log

# A large checkpoint is put off until the work since the last has taken this many times as long.
WORK_PER_CHECKPOINT = 5
_LEAST_SECONDS = 0.01

CHECKPOINT_FAILED = Code(
    "checkpoint failed", "a checkpoint failed, and will be tried again: {error}"
)


class Timer:
    """Calls a method now and then, until it is stopped or the method's owner is dropped."""

    def __init__(self, save: Callable[[], None], interval: float) -> None:
        self.failure: Exception | None = None
        self.warns = True
        self._save = weakref.WeakMethod(save)
        self._interval = min(max(interval, _LEAST_SECONDS), threading.TIMEOUT_MAX)
        self._stopped, self._due = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="stream_nb", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        rest = 0.0
        while not self._stopped.wait(rest):
            self._due.wait(max(self._interval - rest, 0))
            self._due.clear()
            if self._stopped.is_set() or not (save := self._save()):
                return
            started = time.thread_time()  # Waiting for the disk or the GIL costs others nothing.
            try:
                save()
                self.failure = None
            except Exception as error:
                if self.warns and self.failure is None:
                    to_log(Notice(CHECKPOINT_FAILED, facts={"error": error}))
                self.failure = error
            del save
            rest = WORK_PER_CHECKPOINT * (time.thread_time() - started)

    def hurry(self) -> None:
        """Make the next call as soon as the last one has been paid for."""
        self._due.set()

    def stop(self) -> None:
        self._stopped.set()
        self._due.set()
        self._thread.join()
