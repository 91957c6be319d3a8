"""Worker processes that are sent pickled tasks through a pipe.

Unlike multiprocessing's, they do not run the caller's script again, so it needs no main guard.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from stream_nb.shards.backends import Advance, Item, Work


class Processes:
    """As many processes as there are threads calling `run` at once."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []

    def run(self, task: Callable[[Work, Advance], Item], piece: Work, advance: Advance) -> Item:
        try:
            process = self._idle.pop()
        except IndexError:
            process = _launch()
        try:
            result = _converse(process, task, piece, advance)
        except BaseException:
            _end(process)
            raise
        self._idle.append(process)
        return result

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop())


def _launch() -> subprocess.Popen[bytes]:
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "STREAM_NB_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        process_group=0,  # Ctrl-C is for the caller, who then ends the workers.
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _converse(process: Any, task: Callable[..., Item], piece: Work, advance: Advance) -> Item:
    try:
        _send(process.stdin, task, piece)
        while (message := pickle.load(process.stdout))[0] == "advance":
            advance(message[1])
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise OSError(f"the process reading {piece.name} died; was memory short?") from None
    outcome, value = message
    if outcome == "error":
        raise value
    return value


def _send(pipe: Any, *message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly if the caller has died.
    send = partial(_send, sys.stdout.buffer)
    sys.stdout = sys.stderr
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            task, piece = pickle.load(sys.stdin.buffer)
            send("result", task(piece, partial(send, "advance")))
        except Exception as error:
            send("error", error)


if __name__ == "__main__":
    _serve()
