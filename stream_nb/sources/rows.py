"""Records that have been read, ready for a model."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import MAX_DENSE_CELLS
from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import SourceError
from stream_nb.records import arrays
from stream_nb.records.nesting import flattened
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema import fold
from stream_nb.schema.converting import Cells
from stream_nb.schema.values import as_cells, plain
from stream_nb.sources.transport.feed import RawBatch


@dataclass(frozen=True)
class Rows:
    """Consecutive records of a source, as a `Reader` gives them.

    `features` has the columns to learn from. `labels`, `ids` and `times` are None where the
    option was not given, and hold null (or NaN) where a record has no value. `place(row)` says
    where a record is in the source. `frame` is `features` as a model's batch methods take it
    fastest: where there are many columns, it has only the cells that hold a value. It also
    keeps what Arrow cannot of dicts, such as a tuple or the name 0. Labels and ids of such types
    are NumPy arrays of objects. `weights` is None unless the model remembers a column of them.

    Examples
    --------
    >>> from stream_nb.sources import Reader, ReadOptions
    >>> for rows in Reader([{"mass": 150, "kind": "apple"}], ReadOptions(label="kind")):
    ...     print(rows.features.to_pydict(), rows.labels.to_pylist(), rows.ids)
    {'mass': [150.0]} ['apple'] None
    """

    source: str
    batch: RawBatch
    _indices: np.ndarray
    frame: pa.RecordBatch | SparseRecords
    labels: pa.Array | np.ndarray | None
    ids: pa.Array | np.ndarray | None
    times: np.ndarray | None
    weights: pa.Array | None = None
    label_times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, rows: slice | np.ndarray) -> Rows:
        """The rows in a slice, or at an array of indices."""

        def pick(array: Any) -> Any:
            if array is None:
                return None
            if isinstance(rows, slice) or isinstance(array, np.ndarray):
                return array[rows]
            return array.take(arrays.from_numpy(rows))

        indices = self._indices[rows]
        if isinstance(rows, slice) or isinstance(self.frame, SparseRecords):
            frame = self.frame[rows]
        else:
            frame = _take_rows(self.frame, rows)
        parts = map(pick, (self.labels, self.ids, self.times, self.weights, self.label_times))
        return Rows(self.source, self.batch, indices, frame, *parts)

    @cached_property
    def features(self) -> pa.RecordBatch:
        if not isinstance(self.frame, SparseRecords):
            return self.frame
        columns = zip(map(str, self.frame.names), self.frame.to_arrays(), strict=True)
        return arrays.as_batch(dict(columns), len(self))

    @property
    def cells(self) -> int:
        """How many `frame` holds."""
        if isinstance(self.frame, SparseRecords):
            return len(self.frame.places)
        return self.frame.num_columns * len(self)

    def in_parts(self) -> Iterator[Rows]:
        """The same rows, so few at a time that their `features` take little memory."""
        width = len(self.frame.names) if isinstance(self.frame, SparseRecords) else 0
        step = MAX_DENSE_CELLS // (width + 1) + 1
        for start in range(0, len(self), step):
            yield self if len(self) <= step else self[start : start + step]

    @cached_property
    def faults(self) -> dict[int, str]:
        """The bad records among these rows, each with the reason."""
        faults = self.batch.faults
        rows = np.flatnonzero(np.isin(self._indices, list(faults))).tolist() if faults else []
        return {row: faults[self._indices[row]] for row in rows}

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Where each record is: its "line" or "row", from 1, or its "partition" and "offset"."""
        return {unit: numbers[self._indices] for unit, numbers in self.batch.places.items()}

    @property
    def keys(self) -> np.ndarray | None:
        """These are the bytes of each Kafka message's key, if the keys are the ids."""
        return None if self.batch.keys is None else self.batch.keys[self._indices]

    def as_given(self, name: str) -> Cells:
        """Return a column as the source has it, with nulls if it has none of that name."""
        batch, indices = self.batch, self._indices
        if batch.records is not None:
            records = (flattened(batch.records[index]) for index in indices)
            return as_cells([plain(x.get(_spelled(name, x))) for x in records])
        if (cells := batch.columns.get(_spelled(name, batch.columns))) is None:
            return pa.nulls(len(self))
        if isinstance(cells, TextColumn):
            return cells[indices]
        is_whole = np.array_equal(indices, np.arange(batch.size))
        return cells if is_whole else cells.take(arrays.from_numpy(indices))

    def place(self, row: int) -> dict[str, int]:
        index = self._indices[row]
        return {unit: int(numbers[index]) for unit, numbers in self.batch.places.items()}

    def raw(self, row: int) -> str:
        """The record as the source has it."""
        return self.batch.raw(int(self._indices[row]))

    def where(self, row: int) -> str:
        """Name the source, and the record's place in it."""
        return ", ".join([self.source, *(f"{unit} {at}" for unit, at in self.place(row).items())])

    def error(self, row: int, reason: str) -> SourceError:
        """An error that says where the row is, such as for a `RecordError` from the model."""
        return SourceError(f"{self.where(row)}: {reason}")


def _spelled(name: str, names: Collection[Any]) -> Any:
    return name if name in names else next((n for n in names if fold(n) == fold(name)), name)


def _take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return (
        batch.take(arrays.from_numpy(rows)) if batch.num_columns else arrays.as_batch({}, len(rows))
    )
