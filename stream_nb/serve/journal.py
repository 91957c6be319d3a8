"""The requests since the last checkpoint, from which a killed server gets its state back.

A request is one line: a CRC-32, its route and its body. Each checkpoint begins a new file, and the
files before it are deleted once it is on disk.
"""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stream_nb.location.disk import PRIVATE, flush_folder, flush_to_disk
from stream_nb.notices import Code, Notice, to_log
from stream_nb.sources import saved_count
from stream_nb.streams.checkpoints import Part
from stream_nb.streams.folder import JOURNALS

MOST_BYTES, MOST_FILES = 1 << 30, 200  # reached only if checkpoints keep failing
_MOST_BUFFERED_BYTES = 1 << 16

DAMAGED_LINE = Code("damaged line", "{subject}, line {line} is damaged, so that request is lost")


@dataclass
class _Segment:
    path: Path
    descriptor: int | None = None
    size: int = 0
    flushed: int = 0
    failure: OSError | None = None  # It may lack a request, so only a checkpoint is safe after it.


@dataclass
class JournalState:
    first: int  # the number of the first file that the checkpoint does not cover


class Journal(Part[JournalState]):
    """`append` is called under the stream's lock, and `flush` on any thread."""

    state_type = JournalState

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._flushing = threading.Lock()
        self._buffer = bytearray()
        self.restore(JournalState(0))

    def restore(self, state: JournalState) -> None:
        self._first = first = saved_count(state.first)
        names = (path.stem.removeprefix("journal-") for path in self._folder.glob(JOURNALS))
        numbers = sorted(int(name) for name in names if name.isdecimal())
        self._number = max([first - 1, *numbers]) + 1
        # Replaced and never changed, so that any thread can walk it.
        self._segments = {n: _Segment(self._path(n)) for n in [*numbers, self._number]}

    def _path(self, number: int) -> Path:
        return self._folder / f"journal-{number}.log"

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self._segments.values())

    @property
    def failure(self) -> OSError | None:
        """Why nothing can be acknowledged until a checkpoint has been written."""
        for segment in self._segments.values():
            if segment.failure:
                return segment.failure
        if len(self._segments) > MOST_FILES or self.size > MOST_BYTES:
            return OSError(errno.EFBIG, "the journal is full, since checkpoints are failing")
        return None

    def entries(self) -> Iterator[tuple[Path, str, bytes]]:
        """The file, route and body of each request that an earlier server left."""
        for number, segment in self._segments.items():
            if not self._first <= number < self._number:
                continue
            with open(segment.path, "rb") as file:
                # The earlier server may have died before this was flushed, and we build on it.
                flush_to_disk(file)
                for place, line in enumerate(file, 1):
                    checksum, entry = line[:9], line[9:]
                    if checksum == b"%08x " % zlib.crc32(entry):
                        route, _, body = entry.partition(b" ")
                        yield segment.path, route.decode(), body
                    elif line.endswith(b"\n"):  # If not, it was cut short and never acknowledged.
                        to_log(Notice(DAMAGED_LINE, segment.path, facts={"line": place}))

    def append(self, route: str, body: bytes) -> None:
        """Write a request, for `flush` to make durable. After an OSError it is not there."""
        line = _line(route, body)
        self._write(self._buffer + line if self._buffer else line)

    def append_lazily(self, route: str, body: bytes) -> None:
        """For a request that may be lost, but only along with all that follow it.

        A prediction without an id still moves the clock, and may settle how a field is read.
        """
        self._buffer += _line(route, body)
        if len(self._buffer) > _MOST_BUFFERED_BYTES:
            self._empty_buffer()

    def _empty_buffer(self) -> None:
        try:
            self._write(self._buffer)
        except OSError as error:
            self._segments[self._number].failure = error
            self._buffer = bytearray()

    def _write(self, data: bytes | bytearray) -> None:
        if failure := self.failure:
            raise OSError(*failure.args)
        segment = self._segments[self._number]
        if segment.descriptor is None:
            segment.descriptor = os.open(segment.path, os.O_WRONLY | os.O_CREAT, PRIVATE)
        done = 0
        try:
            while done < len(data):
                done += os.pwrite(segment.descriptor, memoryview(data)[done:], segment.size + done)
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(segment.descriptor, segment.size)
            raise
        segment.size += done
        self._buffer = bytearray()

    def flush(self) -> None:
        """Return once all that `append` has written is on disk."""
        with self._flushing:
            for segment in self._segments.values():
                # A flush that has failed may succeed the next time, without the lost data.
                if segment.failure and segment.flushed < segment.size:
                    raise OSError(*segment.failure.args)
                if segment.descriptor is not None and segment.flushed < (size := segment.size):
                    try:
                        flush_to_disk(segment.descriptor)
                        if not segment.flushed:
                            flush_folder(self._folder)
                    except OSError as error:
                        segment.failure = error
                        raise
                    segment.flushed = size

    def capture(self) -> JournalState:
        """Begin a new file, for what comes after the checkpoint."""
        if self._buffer:
            self._empty_buffer()
        latest = self._segments[self._number]
        if latest.descriptor is not None or latest.failure:
            self._number += 1
            self._segments = self._segments | {self._number: _Segment(self._path(self._number))}
        return JournalState(self._number)

    def committed(self, state: JournalState) -> None:
        """Delete the files that the checkpoint covers."""
        number = state.first
        with self._flushing:
            covered = [segment for n, segment in self._segments.items() if n < number]
            self._segments = {n: segment for n, segment in self._segments.items() if n >= number}
        for segment in covered:
            if segment.descriptor is not None:
                os.close(segment.descriptor)
            segment.path.unlink(missing_ok=True)


def _line(route: str, body: bytes) -> bytes:
    """In valid JSON a line break is only ever a space."""
    head, body = f"{route} ".encode(), body.replace(b"\n", b" ")
    checksum = zlib.crc32(b"\n", zlib.crc32(body, zlib.crc32(head)))
    return b"".join([b"%08x " % checksum, head, body, b"\n"])
