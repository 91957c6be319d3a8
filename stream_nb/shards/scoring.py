"""What `predict` and `evaluate` share to score files on all cores."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any

from stream_nb.location import Location
from stream_nb.shards.backends import Backend
from stream_nb.shards.pieces import Piece
from stream_nb.shards.plan import cut, files_of

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

    from stream_nb.scorer import Scorer

SPOOL_BYTES = 16 << 20


def listed(source: Any, filesystem: FileSystem | None) -> tuple[Any, list[Location]]:
    """Return a source as a `Reader` takes it, and its files. Records and streams have none."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike | Location):
        return source, []
    one, *others = given = Location.parse_all(source, filesystem)
    if others or (not one.is_stream and (one.is_folder() or one.is_pattern())):
        return given, files_of(given)
    is_file = not one.is_stream and one.has_content()
    return one, [replace(one.files()[0], name=one.name)] if is_file else []


def pieces_of(backend: Backend, files: list[Location], scorer: Scorer) -> list[Piece]:
    """Cut the files into pieces, in their order."""
    wholes = [Piece(file, scorer.options, scorer.schema) for file in files]
    return [piece for own in backend.map(cut, wholes) for piece in own]


class Spool:
    """Holds a piece's output until the earlier ones are written: on disk, once there is much."""

    def __init__(self) -> None:
        self._held: list[Any] = []
        self._size = 0
        self._file: IO[bytes] | None = None

    def add(self, item: Any, size: int) -> None:
        self._size += size
        if self._size <= SPOOL_BYTES:
            self._held.append(item)
        else:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Any]:
        yield from self._held
        if self._file is not None:
            end = self._file.tell()
            self._file.seek(0)
            while self._file.tell() < end:
                yield pickle.load(self._file)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
