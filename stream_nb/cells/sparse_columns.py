"""The columns of a batch of text that has many of them, with few cells in each."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from stream_nb.cells.scanners import Scan
from stream_nb.cells.text_column import TextColumn
from stream_nb.records.sparse_records import grouped

_FEWEST_COLUMNS = 32
# With fewer cells than this, taking a column by itself costs more than its cells do.
_CELLS_OF_A_COLUMN = 512
_MOST_GAPS_PER_CELL = 3


def is_sparse(scan: Scan) -> bool:
    least = max(_CELLS_OF_A_COLUMN, scan.rows // (_MOST_GAPS_PER_CELL + 1))
    return scan.width > _FEWEST_COLUMNS and scan.cell_count < least * scan.width


@dataclass(eq=False)
class SparseColumns(MutableMapping[str, Any]):
    """Cell `i` of `text` lies in row `rows[i]` and column `columns[i]`. The rows are in order.

    `listed` gives each name's column, which is made dense when it is looked up. A column that is
    assigned is kept as it is given, in `dense`.
    """

    size: int
    width: int
    listed: dict[str, int]
    rows: np.ndarray
    columns: np.ndarray
    text: TextColumn
    dense: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, scan: Scan, names: list[str], spoilt_rows: list[int]) -> SparseColumns:
        parts = scan.listed()
        if spoilt_rows:
            is_kept = ~np.isin(parts[0], spoilt_rows)
            parts = [part[is_kept] for part in parts]
        rows, columns, *cells = parts
        text = TextColumn(np.frombuffer(scan.heap, np.uint8), *cells)
        listed = dict(zip(names, range(len(names)), strict=True))
        sparse = cls(scan.rows, len(names), listed, rows, columns, text)
        if "" in listed:  # A header may have several such, which count only if they have cells.
            del listed[""]
            for column in np.flatnonzero(sparse.counts).tolist():
                if not names[column]:
                    listed[""] = column
        return sparse

    def __len__(self) -> int:
        return len(self.listed) + len(self.dense)

    def __iter__(self) -> Iterator[str]:
        return chain(self.listed, self.dense)

    def __contains__(self, name: object) -> bool:
        return name in self.listed or name in self.dense

    def __getitem__(self, name: str) -> Any:
        if name in self.dense:
            return self.dense[name]
        cells = self.cells_of(self.listed[name])
        parts = self.text.starts, self.text.ends, self.text.tags
        spread = [np.zeros(self.size, part.dtype) for part in parts]
        for whole, part in zip(spread, parts, strict=True):
            whole[self.rows[cells]] = part[cells]
        return TextColumn(self.text.heap, *spread)

    def __setitem__(self, name: str, column: Any) -> None:
        self.listed.pop(name, None)
        self.dense[name] = column

    def __delitem__(self, name: str) -> None:
        del (self.dense if name in self.dense else self.listed)[name]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many cells each column has."""
        return np.bincount(self.columns, minlength=self.width)

    @cached_property
    def _by_column(self) -> tuple[np.ndarray, np.ndarray]:
        return grouped(self.columns, self.width)

    def cells_of(self, column: int) -> np.ndarray:
        order, bounds = self._by_column
        return order[bounds[column] : bounds[column + 1]]

    def places_among(self, names: Sequence[str]) -> np.ndarray:
        """For each cell, which of these names its column has, or -1."""
        columns = np.fromiter(map(self.listed.get, names, repeat(-1)), np.intp, len(names))
        places = np.full(self.width + 1, -1, np.int32)
        places[columns] = np.arange(len(names))  # Those that are not listed go to the spare end.
        return places.take(self.columns)

    def renamed(self, names: Sequence[str | None]) -> tuple[SparseColumns, dict[int, str]]:
        """The listed columns under these names, less those with none.

        Those of one name are joined. Also gives the rows in which a name then appears twice.
        """
        columns = list(self.listed.values())
        listed: dict[Any, int] = {}
        joined = list(map(listed.setdefault, names, columns))
        listed.pop(None, None)
        result = SparseColumns(self.size, self.width, listed, self.rows, self.columns, self.text)
        if len(listed) + names.count(None) == len(names):
            return result, {}
        into = np.arange(self.width, dtype=self.columns.dtype)
        into[columns] = joined
        return result, result._join(into)

    def _join(self, into: np.ndarray) -> dict[int, str]:
        """Move each column's cells into another. Where two meet, the earlier column's stays."""
        moved = into[self.columns]
        order = np.lexsort((self.columns, moved, self.rows))
        rows, moved = self.rows[order], moved[order]
        is_second = np.zeros(len(order), bool)
        is_second[1:] = (rows[1:] == rows[:-1]) & (moved[1:] == moved[:-1])
        names = {column: name for name, column in self.listed.items()}
        twice = zip(self.columns[order][is_second].tolist(), rows[is_second].tolist(), strict=True)
        self.rows, self.columns = rows[~is_second], moved[~is_second]
        self.text = self.text[order[~is_second]]
        found = [(row, names.get(int(into[column]))) for column, row in sorted(twice, reverse=True)]
        return {row: name for row, name in found if name is not None}
