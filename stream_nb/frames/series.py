"""One column from any library, ready to be cut into the Columns that compiled code reads."""

from __future__ import annotations

import bisect
import itertools
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Protocol, cast

import numpy as np
import pyarrow as pa

from stream_nb.errors import Refusal, brief
from stream_nb.records.arrays import TICKS, plain_array, to_seconds
from stream_nb.records.columnar import NUMPY_LAYOUTS, Column, column_of_array


def is_a(value: object, module: str, kind: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


class Series(Protocol):
    """A Column is one. The others are converted a cut at a time, or lie in several places."""

    def __len__(self) -> int: ...

    def cut(self, start: int, stop: int) -> Column:
        """Rows that span no seam."""


class NumpySeries:
    def __init__(
        self, values: np.ndarray, mask: np.ndarray | None = None, meanings: Series | None = None
    ) -> None:
        """`mask` is true where a value is missing. With `meanings`, values are places in it."""
        self.values, self.mask = values, mask
        self.dictionary = None if meanings is None else meanings.cut(0, len(meanings))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def holds_objects(self) -> bool:
        return self.values.dtype.hasobject

    def cut(self, start: int, stop: int) -> Column:
        values, mask = self.values, self.mask
        if stop - start < len(values):
            values, mask = values[start:stop], None if mask is None else mask[start:stop]
        if values.dtype not in NUMPY_LAYOUTS:
            if values.dtype.kind == "U" and _suits_arrow(values):
                return arrow_column(pa.array(values, pa.large_string(), mask=mask))
            values = _readable(values)
        column = Column.from_numpy(values, mask)
        return column if self.dictionary is None else column.decoded_by(self.dictionary)


class ArrowSeries:
    def __init__(self, array: pa.Array | pa.ChunkedArray) -> None:
        self.length, self.type = len(array), array.type
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        self.chunks = [chunk for chunk in chunks if len(chunk)]
        self.seams = [*itertools.accumulate(map(len, self.chunks[:-1]))]

    def __len__(self) -> int:
        return self.length

    def cut(self, start: int, stop: int) -> Column:
        if start == stop:
            return Column()
        if stop - start == self.length:
            return arrow_column(self.chunks[0])
        place = bisect.bisect_right(self.seams, start)
        first = self.seams[place - 1] if place else 0
        return arrow_column(self.chunks[place].slice(start - first, stop - start))


def seams_of(series: Series | None) -> Sequence[int]:
    """The rows at which a series goes on in other memory."""
    return series.seams if isinstance(series, ArrowSeries) else ()


def runs_of(series: Series) -> Iterator[Column]:
    return itertools.starmap(series.cut, itertools.pairwise([0, *seams_of(series), len(series)]))


def sample(series: Series, count: int) -> list[Any]:
    """The values of about `count` rows, evenly spaced, without those that are missing."""
    rows = range(0, len(series), max(len(series) // count, 1))
    if isinstance(series, Column):
        return series.values_at(rows)
    return [value for row in rows for value in series.cut(row, row + 1).values_at([0])]


def first_value(series: Series) -> Any:
    """Return the first value that is not missing, or None."""
    start, length, seams = 0, len(series), seams_of(series)
    while start < length:
        stop = min(2 * start + 1, length, *(seam for seam in seams if seam > start)) if start else 1
        try:
            if values := series.cut(start, stop).values_at(range(stop - start)):
                return values[0]
        except Refusal:  # The model will refuse it too, and say where.
            return None
        start = stop
    return None


def _readable(values: np.ndarray) -> np.ndarray:
    """The same values, in a dtype of NUMPY_LAYOUTS."""
    if values.dtype.kind in "mM":
        return objects(values)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    return values if values.dtype in NUMPY_LAYOUTS else values.astype(object)


def _suits_arrow(strings: np.ndarray) -> bool:
    """Arrow would cut a string short at a NUL, and cannot hold a lone surrogate."""
    points = np.ascontiguousarray(strings).view(np.uint32)
    return (
        strings.dtype.isnative
        and np.count_nonzero(points) == np.strings.str_len(strings).sum()
        and not np.any(points >> 11 == 0xD800 >> 11)
    )


def objects(items: Iterable[Any]) -> np.ndarray:
    """An array of the items just as they are, even if they are tuples."""
    return np.fromiter(items, dtype=object)


def arrow_column(array: pa.Array) -> Column:
    if (column := column_of_array(array)) is not None:
        return column
    kind = array.type
    if pa.types.is_dictionary(kind):
        return arrow_column(array.indices).decoded_by(arrow_column(array.dictionary))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return cast(Column, column_of_array(array, arrow_column(array.values)))
    if pa.types.is_decimal(kind):
        # Through text, which rounds as float(Decimal) does.
        return arrow_column(array.cast(pa.string()).cast(pa.float64()))
    if (plain := plain_array(array)).type != kind:
        return arrow_column(plain)
    return Column.from_numpy(objects(array.to_pylist()))


def _from_arrow(array: pa.Array | pa.ChunkedArray) -> Series:
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    column = column_of_array(array) if isinstance(array, pa.Array) else None
    return ArrowSeries(array) if column is None else column


def is_read_in_place(values: np.ndarray) -> bool:
    return type(values) is np.ndarray and values.dtype in NUMPY_LAYOUTS and values.dtype.kind != "O"


def _from_numpy(values: np.ndarray) -> Series:
    return Column.from_numpy(values) if is_read_in_place(values) else NumpySeries(values)


def _pandas_series(series: Any) -> Series:
    if hasattr(series, "levels"):
        return NumpySeries(objects(series))
    if isinstance(series.dtype, np.dtype):
        return _from_numpy(np.asarray(series.values))
    return _from_extension(series.array)


def _from_extension(array: Any) -> Series:
    if hasattr(array, "codes"):
        categories = array.categories
        meanings = _pandas_series(categories)
        if seams_of(meanings):
            meanings = NumpySeries(objects(categories))
        return NumpySeries(array.codes, None, meanings)
    if getattr(array.dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__())
    if hasattr(array.dtype, "numpy_dtype") and hasattr(array, "__arrow_array__"):
        return _from_arrow(pa.array(array))  # nullable numbers: the values are not copied
    return NumpySeries(np.asarray(array))


def has_no_arrow_type(series: Any) -> bool:
    """Say whether a polars series holds Python objects, or 128-bit integers at any depth."""
    name = str(series.dtype)
    return name == "Object" or "Int128" in name


def _from_polars(series: Any) -> Series:
    polars = sys.modules["polars"]
    if has_no_arrow_type(series):
        return NumpySeries(objects(series.to_list()))
    if series.dtype == polars.Array:
        series = series.arr.to_list()
    newest = polars.CompatLevel.newest()  # keeps strings as the views that polars holds
    chunks = [chunk.to_arrow(compat_level=newest) for chunk in series.get_chunks()]
    return _from_arrow(pa.chunked_array(chunks))


def as_series(column: Any, what: str, name: Hashable = None) -> Series:
    """`what` stands for the column in an error, with `name` in place of any braces."""
    if isinstance(column, np.ndarray):
        if column.ndim != 1:
            raise ValueError(
                f"{what.format(brief(name))} must have one dimension, not the shape {column.shape}"
            )
        if type(column) is np.ndarray:
            return _from_numpy(column)
        mask = np.ma.getmaskarray(column) if isinstance(column, np.ma.MaskedArray) else None
        return NumpySeries(np.asarray(column), mask)
    if isinstance(column, (pa.ChunkedArray, pa.Array)):
        return _from_arrow(column)
    if is_a(column, "pandas.api.extensions", "ExtensionArray"):
        return _from_extension(column)
    if is_a(column, "pandas", "Series") or is_a(column, "pandas", "Index"):
        return _pandas_series(column)
    if is_a(column, "polars", "Series"):
        return _from_polars(column)
    if is_a(column, "narwhals", "Series"):
        return as_series(column.to_native(), what, name)
    if (
        isinstance(column, str | bytes | dict | set)
        or hasattr(column, "columns")
        or (not isinstance(column, Iterable))
    ):
        raise TypeError(
            f"{what.format(brief(name))} must be one column, with a value for each row, "
            f"not {brief(column)}"
        )
    return NumpySeries(objects(column))


def in_seconds(series: Series) -> Series:
    """Timestamps and durations as numbers, so that no Python object is made of each."""
    if isinstance(series, NumpySeries) and series.values.dtype.kind in "mM":
        zero = np.zeros((), series.values.dtype)
        return NumpySeries((series.values - zero) / np.timedelta64(1, "s"), series.mask)
    if isinstance(series, ArrowSeries) and series.length and isinstance(series.type, TICKS):
        return NumpySeries(np.concatenate(list(map(to_seconds, series.chunks))))
    return series
