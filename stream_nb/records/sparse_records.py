"""Records with many columns, as a list of the cells that they have."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, count
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.records import arrays

NO_POOL = -1


@dataclass(frozen=True)
class SparseRecords:
    """Row `i` has the cells from `row_starts[i]` to `row_starts[i + 1]`, in the order of `names`.

    A cell's column is in `places`. Its value is in `numbers`, unless the column has a pool: the
    number is then the value's position there. Columns of one type share a pool. The values of
    dicts are in a pool of Python objects.
    """

    names: list[Any]
    row_starts: np.ndarray
    places: np.ndarray
    numbers: np.ndarray
    pools: list[pa.Array | np.ndarray]
    pool_of: np.ndarray

    @classmethod
    def of(cls, records: Sequence[Mapping[Any, Any]]) -> SparseRecords:
        """Hold flat dicts that have no missing values, with their keys and values as they are."""
        keys = list(chain.from_iterable(records))
        place_of = dict(zip(dict.fromkeys(keys), count()))
        places = np.fromiter(map(place_of.__getitem__, keys), np.int32, len(keys))
        values = np.fromiter(chain.from_iterable(x.values() for x in records), object, len(keys))
        rows = np.repeat(np.arange(len(records)), [*map(len, records)])
        cells = by_row(len(records), rows, places, np.arange(len(keys), dtype=float))
        return cls(list(place_of), *cells, [values], np.zeros(len(place_of), np.int32))

    def __len__(self) -> int:
        return len(self.row_starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> SparseRecords:
        """The rows in a slice, or at an array of indices."""
        firsts = self.row_starts[:-1][rows]
        counts = self.row_starts[1:][rows] - firsts
        row_starts = np.concatenate([[0], np.cumsum(counts)])
        if isinstance(rows, slice) and rows.step is None and len(firsts):
            cells: Any = slice(firsts[0], firsts[0] + row_starts[-1])
        else:
            cells = np.repeat(firsts - row_starts[:-1], counts) + np.arange(row_starts[-1])
        return replace(
            self, row_starts=row_starts, places=self.places[cells], numbers=self.numbers[cells]
        )

    def places_of(self, names: Container[Hashable]) -> list[int]:
        return list(compress(count(), map(names.__contains__, self.names)))

    def without(self, names: Container[Hashable]) -> SparseRecords:
        """The same records, with no cell in those columns."""
        cells = np.flatnonzero(~np.isin(self.places, self.places_of(names)))
        row_starts = cells.searchsorted(self.row_starts)
        return replace(
            self, row_starts=row_starts, places=self.places[cells], numbers=self.numbers[cells]
        )

    def trimmed(self) -> SparseRecords:
        """The same records. If they are a few out of many, they lose the columns that they lack."""
        if 4 * len(self.places) >= len(self.names):
            return self
        used, places = np.unique(self.places, return_inverse=True)
        names = [self.names[place] for place in used.tolist()]
        return replace(self, names=names, places=places, pool_of=self.pool_of[used])

    def columns(self, places: Sequence[int]) -> Iterator[tuple[str, list[Any]]]:
        """The values of those of these columns that have any, without the missing."""
        if not places:
            return
        is_wanted = np.zeros(len(self.names), bool)
        is_wanted[list(places)] = True
        cells = np.flatnonzero(is_wanted[self.places])
        order, bounds = grouped(self.places[cells], len(self.names))
        values, ends = self._values(cells[order]), bounds.tolist()
        for place in places:
            if ends[place] < ends[place + 1]:
                yield self.names[place], values[ends[place] : ends[place + 1]]

    def to_pylist(self) -> list[dict[str, Any]]:
        names = [self.names[place] for place in self.places.tolist()]
        values, starts = self._values(np.arange(len(names))), self.row_starts.tolist()
        spans = map(slice, starts, starts[1:])
        return [dict(zip(names[span], values[span], strict=True)) for span in spans]

    def to_arrays(self) -> list[pa.Array]:
        """Each column, with a null in every gap."""
        rows = np.repeat(np.arange(len(self)), np.diff(self.row_starts))
        shape = len(self.names), len(self)
        numbers, valid = np.zeros(shape), np.zeros(shape, bool)
        numbers[self.places, rows], valid[self.places, rows] = self.numbers, True
        return [
            arrays.from_numpy(own, has)
            if pool == NO_POOL
            else _taken(self.pools[pool], own.astype(np.int32), has)
            for own, has, pool in zip(numbers, valid, self.pool_of.tolist(), strict=True)
        ]

    def _values(self, cells: np.ndarray) -> list[Any]:
        numbers, pool_of = self.numbers[cells], self.pool_of[self.places[cells]]
        values = numbers.astype(object)
        for index, pool in enumerate(self.pools):
            own = np.flatnonzero(pool_of == index)
            at = numbers[own].astype(np.int32)
            is_objects = isinstance(pool, np.ndarray)
            values[own] = pool[at] if is_objects else _objects(pool.take(arrays.from_numpy(at)))
        return values.tolist()


def _taken(pool: pa.Array | np.ndarray, places: np.ndarray, valid: np.ndarray) -> pa.Array:
    """Values that one Arrow column cannot hold become their text."""
    if not isinstance(pool, np.ndarray):
        return pool.take(arrays.from_numpy(places, valid))
    values = [value if has else None for value, has in zip(pool[places], valid, strict=True)]
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])


def _objects(array: pa.Array) -> np.ndarray:
    """Making a Python value is slow, so a dictionary's are made only once."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) < len(array):
        return _objects(array.dictionary)[arrays.to_numpy(array.indices, np.int32, 0)]
    return np.fromiter(array.to_pylist(), object, len(array))


def grouped(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order of keys that are below `limit`, and where in it each key's run starts."""
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(keys.astype(np.min_scalar_type(limit), copy=False), kind="stable")
    return order, np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=limit))])


def by_row(
    size: int, rows: np.ndarray, places: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cells that are not missing, as a CSR matrix. Sums depend on their order."""
    is_kept = ~np.isnan(numbers)
    rows, places, numbers = rows[is_kept], places[is_kept], numbers[is_kept]
    keys = rows.astype(np.int64) << 32 | places
    if np.any(keys[1:] < keys[:-1]):
        order = keys.argsort(kind="stable")  # which gains from the rows being in order
        rows, places, numbers = rows.take(order), places.take(order), numbers.take(order)
    row_starts = rows.searchsorted(np.arange(size, dtype=rows.dtype))
    return np.append(row_starts, len(rows)), places, numbers
