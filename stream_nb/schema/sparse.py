"""Reads many short columns at the cost of their cells: those that are alike are read as one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count, groupby, repeat

import numpy as np
import pyarrow as pa

from stream_nb.cells.sparse_columns import SparseColumns
from stream_nb.records import arrays
from stream_nb.records.sparse_records import NO_POOL, SparseRecords, by_row
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.converting import ARROW_TYPES
from stream_nb.schema.inference import MIXED, sorts
from stream_nb.schema.schema import Reading


def _kinds(catalog: Catalog, names: Sequence[str]) -> np.ndarray:
    """Return, for each name, the place of the first that is read in the same way."""
    firsts: dict[Hashable, int] = {}
    keys = zip(map(catalog.readings.get, names), map(catalog.schema.kinds.get, names), strict=True)
    return np.fromiter(map(firsts.setdefault, keys, count()), np.int32, len(names))


def _cells_by_kind(kinds: np.ndarray, places: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each kind of column, with its cells."""
    of_cells = np.append(kinds, -1).take(places)
    for kind in np.flatnonzero(kinds == np.arange(len(kinds))).tolist():
        yield kind, np.flatnonzero(of_cells == kind)


def choices(
    catalog: Catalog, columns: SparseColumns, names: Sequence[str], sample_size: int
) -> dict[str, tuple[int, Reading]]:
    """Return the first row and the reading of each of these listed columns that has a value."""
    places, chosen = columns.places_among(names), {}
    for kind, cells in _cells_by_kind(_kinds(catalog, names), places):
        converter, column = catalog.converter(names[kind], {}), catalog.schema.column(names[kind])
        cells = cells[converter.has_value(columns.text[cells])]
        cells = cells[np.argsort(places[cells].astype(np.uint16), kind="stable")]
        is_first = np.diff(places[cells], prepend=-1) != 0
        is_sampled = is_first | (columns.rows[cells] < sample_size)
        cells, firsts = cells[is_sampled], np.flatnonzero(is_first[is_sampled])
        if not len(cells):
            continue
        sample = columns.text[cells]
        rows = columns.rows[cells[firsts]]
        bounds = [*firsts.tolist(), len(cells)]
        by_sort: dict[int, Reading] = {}
        for place, start, sort, first, end in zip(
            places[cells[firsts]].tolist(),
            np.where(rows < sample_size, 0, rows).tolist(),
            sorts(converter.classify(sample), firsts, column).tolist(),
            bounds,
            bounds[1:],
            strict=False,
        ):
            reading = by_sort.get(sort) or catalog.infer(names[place], sample[first:end])
            if sort != MIXED:
                by_sort[sort] = reading
            chosen[names[place]] = start, reading
    return chosen


def converted(
    catalog: Catalog,
    columns: SparseColumns,
    names: list[str],
    first_rows: Mapping[Hashable, int],
    faults: dict[int, str],
) -> SparseRecords:
    """The named columns, each from its first row on. Rows that are refused go to `faults`."""
    places, rows, readings = columns.places_among(names), columns.rows, catalog.readings
    if any(first_rows.values()):
        starts = np.fromiter(map(first_rows.get, names, repeat(0)), np.int32, len(names))
        places[rows < np.append(starts, 0).take(places)] = -1
    kinds, pools = _kinds(catalog, names), _Pools(len(names))
    numbers, refused = np.full(len(places), np.nan), list[int]()
    for kind, cells in _cells_by_kind(kinds, places):
        reading, unfit = readings[names[kind]], dict[int, str]()
        array = pa.nulls(0, ARROW_TYPES[reading])
        if len(cells):
            array = catalog.converter(names[kind], unfit).convert(columns.text[cells], reading)
        numbers[cells] = pools.add(kinds == kind, array, reading)
        refused += cells[list(unfit)].tolist()
    # A reason names its column, so the cells at fault are converted again, each with its own.
    for place, run in groupby(sorted(refused, key=places.__getitem__), places.__getitem__):
        name, cells, unfit = names[place], np.array(list(run)), {}
        catalog.converter(name, unfit).convert(columns.text[cells], readings[name])
        for cell, reason in unfit.items():
            faults.setdefault(int(rows[cells[cell]]), reason)
    for name in filter(names.__contains__, columns.dense):
        array = catalog.converter(name, faults).convert(columns[name], readings[name])
        place, first = names.index(name), first_rows.get(name, 0)
        rows = np.append(rows, np.arange(first, columns.size, dtype=rows.dtype))
        places = np.append(places, np.full(columns.size - first, place, places.dtype))
        numbers = np.append(numbers, pools.add(place, array, readings[name])[first:])
    return SparseRecords(
        names, *by_row(columns.size, rows, places, numbers), pools.arrays, pools.of_column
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
