"""What the batch methods are given, as named columns that can be cut into Batches."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Collection, Hashable, Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError, Refusal, brief
from stream_nb.frames.nesting import is_nested, spread
from stream_nb.frames.series import (
    ArrowSeries,
    NumpySeries,
    Series,
    as_series,
    first_value,
    in_seconds,
    is_a,
    is_read_in_place,
    objects,
    runs_of,
    sample,
)
from stream_nb.frames.sparse import PandasSparse, ScipySparse, Sparse, is_sparse_array
from stream_nb.records.columnar import Batch, Column, columns_of_batch
from stream_nb.stores.keys import KeyTable

# Cuts keep any copies small, and let Ctrl-C be heard between them.
_CUTS = 16
_LEAST_CUT_ROWS = 1024
_LEAST_CUT_CELLS = 1 << 20


class Frame:
    """X, and optionally its labels, weights and times. Rows are matched by position."""

    listed_numbers = 0  # how many columns of numbers a reader has given cell by cell

    def __init__(self, X: Any, ignored: Collection[Hashable] = (), time: Any = None) -> None:
        """`time` is a column, the name of one of X's, or None."""
        self.native = X = X.to_native() if is_a(X, "narwhals", "DataFrame") else X
        self.sparse: Sparse | None = None
        self.targets: list[Series | None] = [None, None, None]
        self.own_weights: Series | None = None  # the column that a schema takes for weights
        self._table = pa.table(X) if _is_other_table(X) else X
        names, columns, self.length = _columns_of(self._table)
        if isinstance(time, str | int):
            if time not in names or not columns:
                raise ValueError(f"t names the column {brief(time)}, which X does not have")
            ignored, time = {*ignored, time}, columns[names.index(time)]
        given = None if time is None else self._target(time, "t")
        self.targets[2] = None if given is None else in_seconds(given)
        self.has_dates = given is not None and (
            self.targets[2] is not given or isinstance(first_value(given), date | np.datetime64)
        )
        self.given_names, self._given = names, (names, columns)
        self.named_series: list[tuple[Hashable, Series]] = []
        if _is_scipy_sparse(X):
            self.names: range | KeyTable = range(X.shape[1])
            self.dense: list[Series] = []
            self.sparse = ScipySparse(X)
            return
        dense: list[tuple[Hashable, Series]] = []
        sparse = []
        for name, column in zip(names, columns, strict=True):
            if name in ignored:
                continue
            if isinstance(column, Column):
                dense.append((name, column))
            elif not isinstance(column, np.ndarray) and is_sparse_array(column):
                sparse.append((name, column))
            elif is_nested(series := as_series(column, "column {}", name)):
                dense += spread(name, series, ignored)
            else:
                dense.append((name, series))
        self.sparse = PandasSparse([array for _, array in sparse]) if sparse else None
        self._sparse_names = [name for name, _ in sparse]
        self.use_series(dense)

    def use_series(self, named: list[tuple[Hashable, Series]]) -> None:
        """Take these as the dense columns."""
        self.named_series, self.dense = named, [series for _, series in named]
        names, kept = self._given[0], [name for name, _ in named] + self._sparse_names
        is_positional = isinstance(names, range) and kept == list(names)
        self.names = range(len(names)) if is_positional else keys_of(kept)
        self.given_names = kept or names

    def values_of(self, name: Hashable, series: Series) -> pa.Array | np.ndarray:
        """Return a dense column as one Arrow array, or else as Python objects."""
        if isinstance(series, ArrowSeries):
            return pa.chunked_array(series.chunks, series.type).combine_chunks()
        if isinstance(series, NumpySeries) and series.holds_objects:
            mask = series.mask
            return series.values if mask is None else np.where(mask, objects([None]), series.values)
        column = self._given_column(name)
        try:
            array = column.to_arrow() if is_a(column, "polars", "Series") else column
            array = array if isinstance(array, pa.Array | pa.ChunkedArray) else pa.array(array)
        except (pa.ArrowException, TypeError, ValueError):
            return objects(column)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def is_categorical(self, name: Hashable) -> bool:
        column: Any = self._given_column(name) if name in self._given[0] else None
        is_arrow = isinstance(column, pa.Array | pa.ChunkedArray)
        return pa.types.is_dictionary(column.type) if is_arrow else hasattr(column, "codes")

    def _given_column(self, name: Hashable) -> Any:
        names, columns = self._given
        if isinstance(self._table, pa.Table | pa.RecordBatch):
            return self._table[name]
        column = columns[place := names.index(name)]
        return np.asarray(self._table)[:, place] if isinstance(column, Column) else column

    def labelled(self, y: Any, w: Any = None) -> Frame:
        if w is not None and isinstance(w, numbers.Real):
            w = np.broadcast_to(np.array(w), self.length)
        self.targets[0] = self._target(y, "y")
        self.targets[1] = None if w is None else self._target(w, "w")
        return self

    def _target(self, column: Any, what: str) -> Series:
        series = column if isinstance(column, Column) else as_series(column, what)
        if len(series) != self.length:
            raise ValueError(f"X has {self.length:,} rows, but {what} has {len(series):,}")
        return series

    @property
    def cells(self) -> int:
        """A measure of the work in the frame."""
        return self.length * (len(self.dense) + 1) + (self.sparse.stored if self.sparse else 0)

    def is_blank(self) -> bool:
        """Whether no value at all was given. This can take a pass over the rows."""
        if not (self.length and self.given_names):
            return True
        if self.sparse or not self.dense:  # The columns are sparse, or all ignored.
            return False
        if any(sample(series, 1) for series in self.dense):
            return False
        return not any(run.values_at(range(len(run))) for s in self.dense for run in runs_of(s))

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        stop = self.length if stop is None else stop
        step = max(
            self.length // _CUTS,
            self.length * _LEAST_CUT_CELLS // (self.cells + 1),
            _LEAST_CUT_ROWS,
        )
        cuts = {start, stop}
        if not self.sparse or self.sparse.is_copied:
            cuts.update(range(start, stop, step))
        for series in [*self.dense, *self.targets]:
            if type(series) is ArrowSeries:
                cuts.update(seam for seam in series.seams if start < seam < stop)
        for first, end in itertools.pairwise(sorted(cuts)):
            yield Batch(
                first,
                end - first,
                self.names,
                [series.cut(first, end) for series in self.dense],
                self.sparse.cut(first, end) if self.sparse else None,
                *[None if each is None else each.cut(first, end) for each in self.targets],
            )


def _is_scipy_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def _is_other_table(X: Any) -> bool:
    """Say whether X is a table of some other library, which Arrow can take in."""
    if isinstance(X, pa.Table | pa.RecordBatch | np.ndarray) or is_a(X, "pandas", "DataFrame"):
        return False
    is_streamed = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "dtype")
    return is_streamed and not is_a(X, "polars", "DataFrame")


def _arrow_columns(X: pa.Table | pa.RecordBatch) -> tuple[list[str], list[Any]]:
    batches = X.to_batches() if isinstance(X, pa.Table) else [X]
    if len(batches) != 1:
        return X.schema.names, X.columns
    names, columns = columns_of_batch(batches[0])
    return names, [X.column(i) if each is None else each for i, each in enumerate(columns)]


def _pandas_arrays(X: Any) -> list[Any]:
    """Making a Series of a column costs more than learning a hundred of its rows."""
    if hasattr(X, "_iter_column_arrays"):  # Not public, so it may go.
        return list(X._iter_column_arrays())
    return [column.array for _, column in X.items()]


def _columns_of(X: Any) -> tuple[Sequence[Hashable], Sequence[Any], int]:
    """The names, the columns and the number of rows. A SciPy matrix gives no columns."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        return *_arrow_columns(X), X.num_rows
    if is_a(X, "pandas", "DataFrame"):
        return X.columns.tolist(), _pandas_arrays(X), len(X)
    if is_a(X, "polars", "DataFrame"):
        return X.columns, X.get_columns(), X.height
    if _is_scipy_sparse(X):
        return range(X.shape[-1]), (), X.shape[0]
    if isinstance(X, list | tuple) and all(isinstance(row, list | tuple) for row in X):
        X = np.array(X, dtype=object) if X else np.empty((0, 0))
    if isinstance(X, np.ndarray):
        X = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
        if X.dtype.names and X.ndim == 1:
            return X.dtype.names, [X[name] for name in X.dtype.names], len(X)
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, not the shape {X.shape}")
        columns = map(Column.from_numpy, X.T) if is_read_in_place(X) else X.T
        return range(X.shape[1]), list(columns), len(X)
    raise TypeError(
        "X must be an Arrow table or record batch, a pandas or polars DataFrame, a NumPy array "
        f"or a SciPy sparse matrix, not {type(X).__name__}"
    )


def keys_of(names: Sequence[Hashable]) -> KeyTable:
    try:
        return KeyTable.of(names)
    except Refusal as refusal:
        reason, name = refusal.args
        raise RecordError(f"the column name {brief(name)} {reason}", name) from None
