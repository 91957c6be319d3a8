"""Where lines of output go: a file that a resumed run can rewind, a pipe, or a Kafka topic."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa

from stream_nb.location import Location
from stream_nb.location.disk import create, flush_folder, flush_to_disk
from stream_nb.records import arrays
from stream_nb.sources import Position

_CHUNK_BYTES = 1 << 20
_FLUSH_BYTES = 16 << 20
Keys: TypeAlias = pa.Array | np.ndarray | None


class Sink:
    is_new = True
    """Whether nothing has been written yet, by this run or an earlier one."""

    def write(self, lines: pa.Array, keys: Keys = None) -> None:
        """Send strings that each end with a line feed. A reader can see them at once.

        Only a topic has a use for their keys.
        """
        offsets, text = arrays.string_parts(lines)
        self.write_bytes(text[offsets[0] : offsets[-1]].data)

    def write_bytes(self, line: bytes | memoryview, key: object = None) -> None:
        raise NotImplementedError

    def position(self) -> Position | None:
        """From where a later run would go on."""
        return None

    def sync(self) -> None:
        """Make what was written durable. Another thread may be writing meanwhile."""

    def close(self) -> None:
        pass


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """A failed write, such as to a full disk, doesn't say which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or path
        raise


def _write_all(file: BinaryIO, text: bytes | memoryview, name: str) -> None:
    try:
        while text:
            text = text[file.write(text) :]
        file.flush()
    except OSError:
        with _naming(name):
            raise


class PipeSink(Sink):
    """It writes to a pipe, or to a `file` that its caller has opened."""

    def __init__(self, target: str, file: BinaryIO | None = None) -> None:
        self._name = "standard output" if target == "-" else target
        self._owned = target != "-" and file is None
        self._file = file or (open(target, "ab", 0) if self._owned else sys.stdout.buffer)  # noqa: SIM115

    def write_bytes(self, line: bytes | memoryview, key: object = None) -> None:
        _write_all(self._file, line, self._name)

    def close(self) -> None:
        if self._owned:
            self._file.close()


class FileSink(Sink):
    """Given a position, it drops whatever a killed run wrote after its last checkpoint.

    Without one, it has no position to give either, and so keeps no checksum.
    """

    def __init__(self, target: Location, position: Position | None) -> None:
        self._path = target.path
        self._position, size = position, position["size"] if position else 0
        self.is_new = not size
        self._file = create(target.path, "ab", target.mode, buffering=0)
        self._file.truncate(size)
        self._entry_synced = False
        self._flusher, self._unflushed = ThreadPoolExecutor(1), 0
        self._flush: Future[None] | None = None

    def write_bytes(self, line: bytes | memoryview, key: object = None) -> None:
        _write_all(self._file, line, self._path)
        self._unflushed += len(line)
        if self._unflushed >= _FLUSH_BYTES:  # So that `sync` has little left to wait for.
            self._await_flush()
            self._unflushed, self._flush = 0, self._flusher.submit(flush_to_disk, self._file)
        if at := self._position:
            self._position = {
                "size": at["size"] + len(line),
                "crc32": zlib.crc32(line, at["crc32"]),
            }

    def position(self) -> Position | None:
        return self._position

    def _await_flush(self) -> None:
        """The system reports a lost write only once, so a flush that failed raises every time."""
        with _naming(self._path):
            if self._flush is not None:
                self._flush.result()

    def sync(self) -> None:
        with _naming(self._path):
            flush_to_disk(self._file)
            if not self._entry_synced:
                flush_folder(os.path.dirname(os.path.realpath(self._path)))
                self._entry_synced = True
        self._await_flush()

    def close(self) -> None:
        self._flusher.shutdown()
        self._file.close()


def holds(path: str, position: Position) -> bool:
    """Whether the file still begins with what had been written when `sync` gave this position."""
    checksum, left = 0, position["size"]
    if left and os.path.exists(path):
        with open(path, "rb") as file:
            while chunk := file.read(min(left, _CHUNK_BYTES)):
                checksum, left = zlib.crc32(chunk, checksum), left - len(chunk)
    return not left and checksum == position["crc32"]


def whole_lines(path: str) -> Position:
    """The position after a file's last line feed."""
    whole, size, checksum = {"size": 0, "crc32": 0}, 0, 0
    if os.path.exists(path):
        with open(path, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                end = chunk.rfind(b"\n") + 1
                checksum = zlib.crc32(chunk[:end], checksum)
                whole = {"size": size + end, "crc32": checksum} if end else whole
                size, checksum = size + len(chunk), zlib.crc32(chunk[end:], checksum)
    return whole
