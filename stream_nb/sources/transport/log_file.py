"""One file of a log: its bytes as they are written, until the writer has left it."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Iterator

from stream_nb.errors import SourceError
from stream_nb.sources.transport import chunks, compression
from stream_nb.sources.transport.feed import POLL_SECONDS
from stream_nb.sources.transport.rotation import Log

# How long a writer may go on appending to a file that has been renamed.
GRACE_SECONDS = 2.0
_TAIL_BYTES = 4096


class Truncated(Exception):
    """The file no longer holds what was read from it."""


class LogFile(io.FileIO):
    """The file at `path`, which is the `log` itself or one that was rotated out of it."""

    def __init__(self, path: str, log: Log) -> None:
        super().__init__(path)
        self.path = path
        self._log = log
        self._status = os.fstat(self.fileno())
        self.inode = self._status.st_ino
        self._listing = log.rotated()
        self._renamed: float | None = None
        self.was_overwritten: bool | None = None
        """Whether a finished file took its place at a stroke. None for as long as it is the log."""
        if self._listing and path == self._listing[-1].path:
            self._renamed = self._status.st_ctime
        elif path != log.path:
            self._renamed = 0.0

    @property
    def is_rotated(self) -> bool:
        return self._renamed is not None

    def has_new_siblings(self) -> bool:
        return set(self._log.rotated()) != set(self._listing)

    def has_grown(self) -> bool:
        return os.fstat(self.fileno()).st_size > self.tell()

    def contents(self) -> Iterator[bytes]:
        """Decompressed chunks, and an empty one whenever there is nothing yet."""
        kind = compression.compression_of(os.pread(self.fileno(), compression.MAGIC_BYTES, 0))
        if kind and self.path != self._log.path:
            return self._unpacked()
        if kind not in (None, "gzip"):
            raise SourceError(f"{self.path} is a {kind} file, which cannot be followed")
        return without_hole(compression.decompressed(self._tail(), self.path))

    def _unpacked(self) -> Iterator[bytes]:
        yield from without_hole(compression.from_packed_file(self, self.path))
        self.seek(0, os.SEEK_END)

    def _tail(self) -> Iterator[bytes]:
        tail = b""
        while True:
            is_last = self._is_abandoned()
            offset, chunk = self.tell(), self.read(chunks.CHUNK_BYTES)
            if os.pread(self.fileno(), len(tail), offset - len(tail)) != tail:
                raise Truncated
            if is_last and not chunk:
                return
            tail = (tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            yield chunk
            if not chunk:
                time.sleep(POLL_SECONDS / 4)

    def _is_abandoned(self) -> bool:
        """Whether the writer has begun a later file, and left this one alone for a while."""
        try:
            current = os.stat(self._log.path)
        except FileNotFoundError:
            current = None
        if current and os.path.samestat(current, self._status):
            self._renamed = None
            return False
        if self.was_overwritten is None:
            is_deleted = not os.fstat(self.fileno()).st_nlink
            self.was_overwritten = is_deleted and bool(current and current.st_size)
        now, listing = time.time(), self._log.rotated()
        later = [file for file in listing if file.inode != self.inode and file not in self._listing]
        has_successor = bool(current and current.st_size) or self._renamed == 0
        if not (has_successor or (later and listing[-1].inode != self.inode)):
            self._renamed = None
            return False
        if self._renamed is None:
            self._renamed = now
        events = self._renamed, os.fstat(self.fileno()).st_mtime
        # The file system may go by another machine's clock, which can be ahead.
        return all(abs(now - event) > GRACE_SECONDS for event in events)


def without_hole(text: Iterator[bytes]) -> Iterator[bytes]:
    """A writer that keeps its offset after a truncation leaves zeros up to there."""
    in_hole = False
    for chunk in text:
        in_hole = in_hole or chunk.startswith(bytes(4))
        rest = chunk.lstrip(b"\0") if in_hole else chunk
        if rest or not chunk:
            yield rest
        if rest:
            break
    yield from text
