"""Parquet and Arrow files, whose columns have types of their own."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stream_nb.errors import SourceError, brief
from stream_nb.records import arrays
from stream_nb.schema.converting import Cells
from stream_nb.sources.transport.chunks import from_file
from stream_nb.sources.transport.feed import (
    Feed,
    Position,
    RawBatch,
    SourceKind,
    new_source_remedy,
    saved_count,
)

PARQUET_MAGIC = b"PAR1"
ARROW_FILE_MAGIC = b"ARROW1"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"
MAGICS = (PARQUET_MAGIC, ARROW_FILE_MAGIC, ARROW_STREAM_MAGIC)

BATCH_ROWS = 1 << 16
BATCH_BYTES = 16 << 20


class ArrowFeed(Feed):
    kind = SourceKind.TABLE
    fixed_columns = True

    def __init__(
        self, name: str, open_file: Callable[[], pa.NativeFile], row_groups: Sequence[int] | None
    ) -> None:
        self.name = name
        self._open_file = open_file
        self._row_groups = row_groups

    @cached_property
    def _crc32(self) -> int:
        checksum = 0
        with self._open_file() as file:
            for chunk in from_file(file):
                checksum = zlib.crc32(chunk, checksum)
        return checksum

    def check_position(self, position: Position) -> None:
        saved_count(position["crc32"])
        saved_count(position["rows"])

    def batches(self) -> Generator[RawBatch | None, None, None]:
        if self.start and self.start["crc32"] != self._crc32:
            raise SourceError(
                f"{self.name} differs from the source that the checkpoint has read, so it was "
                f"replaced or edited; {new_source_remedy()}"
            )
        skip = self.start["rows"] if self.start else 0
        try:
            with self._open_file() as file:
                for first, batch in self._batches(file, skip):
                    if self.stop.is_set():
                        return
                    done = min(max(skip - first, 0), batch.num_rows)
                    yield _raw_batch(
                        self.name, batch.slice(done), max(first + done, skip), self._position
                    )
        except (pa.ArrowException, OSError) as error:
            raise SourceError(f"{self.name} cannot be read: {error}") from None

    def _batches(self, file: pa.NativeFile, skip: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch with the number of rows before it, after an empty one with the names."""
        magic = file.read(len(ARROW_FILE_MAGIC))
        file.seek(0)
        if magic.startswith(PARQUET_MAGIC):
            yield from self._parquet_batches(file, skip)
            return
        if magic == ARROW_FILE_MAGIC:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(file)
        yield 0, _empty(reader.schema)
        yield from _numbered(map(_validated, batches))

    def _parquet_batches(
        self, file: pa.NativeFile, skip: int
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        from stream_nb.sources.transport.parquet import RowGroups

        groups = RowGroups(file, min(self.wanted or BATCH_ROWS, BATCH_ROWS), BATCH_BYTES)
        firsts = np.cumsum([0, *groups.sizes]).tolist()
        chosen = range(len(groups.sizes)) if self._row_groups is None else self._row_groups
        total, done = sum(groups.sizes[i] for i in chosen), 0
        yield 0, _empty(groups.schema)
        for i in chosen:
            if firsts[i + 1] > max(skip, firsts[i]):
                for first, batch in _numbered(groups.batches(i), firsts[i]):
                    self.fraction_read = (done + first - firsts[i] + len(batch)) / total
                    yield first, batch
            done += groups.sizes[i]

    def _position(self, rows: int) -> Position:
        return {"rows": rows, "crc32": self._crc32}


class FrameFeed(Feed):
    """Arrow batches that are already in memory."""

    name = "the frame"
    kind = SourceKind.PIPE
    fixed_columns = True
    replayable = False

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def batches(self) -> Generator[RawBatch | None, None, None]:
        yield _raw_batch(self.name, _empty(self._reader.schema), 0, lambda rows: {})
        for first, batch in _numbered(self._reader):
            if self.stop.is_set():
                return
            yield _raw_batch(self.name, batch, first, lambda rows: {})


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)
    return batch


def _numbered(
    batches: Iterable[pa.RecordBatch], first: int = 0
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Slices that stay small once their repeated strings are spelled out, each with its place."""
    for batch in batches:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            part = batch.slice(start, BATCH_ROWS)
            cuts = [0, part.num_rows]
            if sizes := [size for size in map(_spelled_sizes, part.columns) if size is not None]:
                portions = np.cumsum(sum(sizes)) // BATCH_BYTES
                cuts[1:1] = (np.flatnonzero(np.diff(portions)) + 1).tolist()
            for begin, end in pairwise(cuts):
                yield first + start + begin, part.slice(begin, end - begin)
        first += batch.num_rows


def _spelled_sizes(column: pa.Array) -> np.ndarray | None:
    """The bytes of each value, where long ones may share their storage."""
    if pa.types.is_string_view(column.type) and column.buffers()[1] is not None:
        views = np.frombuffer(column.buffers()[1], np.int32, 4 * (column.offset + len(column)))
        return np.where(arrays.is_valid(column), views[4 * column.offset :: 4], 0)
    if not pa.types.is_dictionary(column.type):
        return None
    strings = arrays.plain_array(column.dictionary)
    if not pa.types.is_string(strings.type) or not len(strings):
        return None
    lengths = np.diff(arrays.string_parts(strings)[0]).astype(np.int64)
    if lengths.max() * len(column) <= BATCH_BYTES:
        return None
    return lengths[arrays.to_numpy(column.indices.cast(pa.int64()), np.int64, 0)]


def _raw_batch(
    source: str, batch: pa.RecordBatch, first: int, position: Callable[[int], Position]
) -> RawBatch:
    """`first` is the number of rows before the batch, and `position` counts them too."""

    names, given = batch.schema.names, list(map(arrays.plain_array, batch.columns))

    def raw(row: int) -> str:
        values = (array[row].as_py() for array in given)
        return json.dumps(dict(zip(names, values, strict=True)), default=str)

    columns: dict[str, Cells] = {}
    for name, array in _flattened(names, given):
        if columns.setdefault(name, array) is not array:
            raise SourceError(f"{source} has two columns named {brief(name)}")
    places = {"row": np.arange(first + 1, first + 1 + batch.num_rows)}
    return RawBatch(batch.num_rows, columns, places, raw, lambda done: position(first + done))


def _empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _flattened(names: list[str], arrays: list[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    for name, array in zip(names, arrays, strict=True):
        if pa.types.is_struct(array.type):
            yield from _flattened([f"{name}.{f.name}" for f in array.type], array.flatten())
        elif not name.startswith("__index_level_"):  # The row numbers that pandas saves.
            yield name, array
