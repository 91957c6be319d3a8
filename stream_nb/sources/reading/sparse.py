"""Reads many short columns at the cost of their cells: those that are alike are read as one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count, groupby, repeat

import numpy as np
import pyarrow as pa

from stream_nb.cells.sparse_columns import SparseColumns
from stream_nb.records import arrays
from stream_nb.records.sparse_records import NO_POOL, SparseRecords
from stream_nb.sources.options import Reading
from stream_nb.sources.reading.convert import ARROW_TYPES
from stream_nb.sources.reading.guess import MIXED
from stream_nb.sources.reading.values import Choice, Values


def _kinds(
    values: Values, names: Sequence[str], readings: Mapping[Hashable, Reading]
) -> np.ndarray:
    """For each name, the place of the first that is read in the same way."""
    traits = [map(each.__contains__, names) for each in values.distinctions]
    firsts: dict[Hashable, int] = {}
    keys = zip(map(readings.get, names), *traits, strict=True)
    return np.fromiter(map(firsts.setdefault, keys, count()), np.int32, len(names))


def _cells_by_kind(kinds: np.ndarray, places: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each kind of column, with its cells."""
    of_cells = np.append(kinds, -1).take(places)
    for kind in np.flatnonzero(kinds == np.arange(len(kinds))).tolist():
        yield kind, np.flatnonzero(of_cells == kind)


def choices(
    values: Values, columns: SparseColumns, names: Sequence[str], sample_size: int
) -> dict[str, Choice]:
    """What `Values.first_choice` gives for each of these listed columns that has a value."""
    places, chosen = columns.places_among(names), {}
    for kind, cells in _cells_by_kind(_kinds(values, names, values.imposed), places):
        cells = cells[values.has_value(names[kind], columns.text[cells])]
        cells = cells[np.argsort(places[cells].astype(np.uint16), kind="stable")]
        is_first = np.diff(places[cells], prepend=-1) != 0
        is_sampled = is_first | (columns.rows[cells] < sample_size)
        cells, firsts = cells[is_sampled], np.flatnonzero(is_first[is_sampled])
        if not len(cells):
            continue
        sample = columns.text[cells]
        sorts = values.sorts(names[kind], sample)
        least, most = np.minimum.reduceat(sorts, firsts), np.maximum.reduceat(sorts, firsts)
        rows = columns.rows[cells[firsts]]
        bounds = [*firsts.tolist(), len(cells)]
        by_sort: dict[int, tuple[Reading, str | None]] = {}
        for place, start, sort, first, end in zip(
            places[cells[firsts]].tolist(),
            np.where(rows < sample_size, 0, rows).tolist(),
            np.where(least == most, least, MIXED).tolist(),
            bounds,
            bounds[1:],
            strict=False,
        ):
            choice = by_sort.get(sort) or values.choose(names[place], sample[first:end])
            if sort != MIXED and choice[1] is None:
                by_sort[sort] = choice
            chosen[names[place]] = (start, *choice)
    return chosen


def converted(
    values: Values,
    columns: SparseColumns,
    readings: Mapping[Hashable, Reading],
    names: list[str],
    first_rows: Mapping[str, int],
    faults: dict[int, str],
) -> SparseRecords:
    """The named columns, each from its first row on. Rows that are refused go to `faults`."""
    places, rows = columns.places_among(names), columns.rows
    if any(first_rows.values()):
        starts = np.fromiter(map(first_rows.get, names, repeat(0)), np.int32, len(names))
        places[rows < np.append(starts, 0).take(places)] = -1
    kinds, pools = _kinds(values, names, readings), _Pools(len(names))
    numbers, refused = np.full(len(places), np.nan), list[int]()
    for kind, cells in _cells_by_kind(kinds, places):
        reading, unfit = readings[names[kind]], dict[int, str]()
        array = pa.nulls(0, ARROW_TYPES[reading])
        if len(cells):
            array = values.converter(names[kind], unfit).convert(columns.text[cells], reading)
        numbers[cells] = pools.add(kinds == kind, array, reading)
        refused += cells[list(unfit)].tolist()
    # A reason names its column, so the cells at fault are converted again, each with its own.
    for place, run in groupby(sorted(refused, key=places.__getitem__), places.__getitem__):
        name, cells, unfit = names[place], np.array(list(run)), {}
        values.converter(name, unfit).convert(columns.text[cells], readings[name])
        for cell, reason in unfit.items():
            faults.setdefault(int(rows[cells[cell]]), reason)
    for name in filter(names.__contains__, columns.dense):
        array = values.converter(name, faults).convert(columns[name], readings[name])
        place, first = names.index(name), first_rows.get(name, 0)
        rows = np.append(rows, np.arange(first, columns.size, dtype=rows.dtype))
        places = np.append(places, np.full(columns.size - first, place, places.dtype))
        numbers = np.append(numbers, pools.add(place, array, readings[name])[first:])
    return SparseRecords(
        names, *_by_row(columns.size, rows, places, numbers), pools.arrays, pools.of_column
    )


class _Pools:
    def __init__(self, width: int) -> None:
        self.arrays: list[pa.Array] = []
        self.of_column = np.full(width, NO_POOL, np.int32)

    def add(self, places: np.ndarray | int, array: pa.Array, reading: Reading) -> np.ndarray:
        """Take the values of those columns. Returns the cells' numbers, NaN for the missing."""
        if reading == Reading.NUMERIC:
            self.of_column[places] = NO_POOL
            return arrays.to_numpy(array, np.float64, np.nan)
        self.of_column[places] = len(self.arrays)
        self.arrays.append(array)
        return np.where(arrays.is_valid(array), np.arange(len(array)), np.nan)


def _by_row(
    size: int, rows: np.ndarray, places: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that are not missing, as a CSR matrix. Sums depend on the order within a row."""
    is_kept = ~np.isnan(numbers)
    rows, places, numbers = rows[is_kept], places[is_kept], numbers[is_kept]
    if np.any((rows[1:] < rows[:-1]) | ((rows[1:] == rows[:-1]) & (places[1:] < places[:-1]))):
        order = np.lexsort((places.astype(np.uint16), rows))
        rows, places, numbers = rows.take(order), places.take(order), numbers.take(order)
    row_starts = rows.searchsorted(np.arange(size, dtype=rows.dtype))
    return np.append(row_starts, len(rows)), places, numbers
