"""The waiting room's queues in a state folder, where each segment has an append-only file."""

from __future__ import annotations

import contextlib
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stream_nb.errors import StateError, brief
from stream_nb.location.disk import PRIVATE, create, flush_folder, flush_to_disk
from stream_nb.notices import Code, Notices
from stream_nb.streams.events import Queue

Row = dict[str, Any]

# As the fields of a state name them.
QUEUES = "waiting", "early_labels", "labelled", "settled", "expired", "in_doubt"
SEGMENT_FILE = re.compile(rf"({'|'.join(QUEUES)})-[0-9a-f]{{16}}\.bin")

GIVEN_UP = Code("segment given up", "{subject} is empty, so what it held is given up")


@dataclass
class SegmentFile:
    """A checkpoint covers the first `size` bytes of the file, and any after those mean nothing."""

    name: str = ""
    size: int = 0
    crc32: int = 0
    unsaved: bytes = field(default=b"", repr=False)

    def extended(self) -> dict[str, Any]:
        """Describe the file as it is with what is unsaved."""
        crc32 = zlib.crc32(self.unsaved, self.crc32)
        return {"name": self.name, "size": self.size + len(self.unsaved), "crc32": crc32}

    def write(self, folder: Path) -> None:
        with create(folder / self.name, "r+b" if self.size else "wb", PRIVATE) as file:
            file.seek(self.size)
            file.write(self.unsaved)
            file.truncate()
            flush_to_disk(file)

    def read(self, folder: Path) -> bytes | None:
        """Return None for a file that has been emptied, to give it up."""
        if not SEGMENT_FILE.fullmatch(self.name):
            raise ValueError(f"it names the file {brief(self.name)}")
        path = folder / self.name
        with contextlib.suppress(FileNotFoundError):
            if not (whole := path.read_bytes()):
                return None
            if len(data := whole[: self.size]) == self.size and zlib.crc32(data) == self.crc32:
                return data
        raise damaged(path)


def damaged(path: Path) -> StateError:
    return StateError(
        f"{path.parent} is damaged: {path.name} is missing or has been altered. Put an empty file "
        "in its place to give up what it held, and keep all else"
    )


class StoredQueue:
    """This is a queue as a checkpoint has it. Iterating reads its files, and gives the rows."""

    def __init__(
        self, files: list[SegmentFile], folder: Path = Path(), queue: Queue | None = None
    ) -> None:
        self._files, self._folder, self._queue = files, folder, queue
        self._described: list[dict[str, Any]] = []
        self.is_whole = True

    @classmethod
    def of(cls, queue: Queue) -> Self:
        """Take what has changed since the last checkpoint. The caller holds the stream's lock."""
        segments = queue.segments_to_save()
        for segment in segments:
            segment.file = segment.file or SegmentFile()
            segment.file.unsaved += segment.take_patches()
        return cls([segment.file for segment in segments], queue=queue)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.load())

    def load(self) -> Queue:
        if self._queue is None:
            queue = Queue()
            for file in list(self._files):
                if (patches := file.read(self._folder)) is not None:
                    queue.add_saved(patches, file)
                else:
                    Notices().add(GIVEN_UP, self._folder / file.name)
                    self._files.remove(file)
                    self.is_whole = False
            self._queue = queue
        return self._queue

    def save(self, folder: Path, name: str, new_files: set[str]) -> list[dict[str, Any]]:
        """Append to the files, and describe them. Those that it makes are added to `new_files`."""
        for file in self._files:
            if not file.size:
                file.name = f"{name}-{secrets.token_hex(8)}.bin"
                new_files.add(file.name)
            if file.unsaved:
                file.write(folder)
        if not all(file.size for file in self._files):
            flush_folder(folder)
        self._described = [file.extended() for file in self._files]
        return self._described

    def committed(self) -> list[str]:
        """Hear that a checkpoint names the files as they were saved, and return their names."""
        for file, described in zip(self._files, self._described, strict=True):
            vars(file).update(described, unsaved=b"")
        return [file.name for file in self._files]


def stored(rows: Iterable[Row]) -> StoredQueue:
    """An edit or an upgrade leaves rows where a checkpoint had files."""
    return rows if isinstance(rows, StoredQueue) else StoredQueue.of(Queue(rows))
