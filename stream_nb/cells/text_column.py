"""One column of a batch of text, and what its cells spell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import (
    Kind,
    Markers,
    Tag,
    classify,
    gather,
    number_distinct,
)
from stream_nb.records import arrays

MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# These could be categories, so they are missing only among numbers.
BLANK_MARKERS = ("?", "-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "Null")
_LEAST_ENCODED_ROWS = 1024

Cell = tuple[str, int]  # its text and its tag


@dataclass(frozen=True)
class TextColumn:
    """Cell `i` is `heap[starts[i]:ends[i]]`, and `tags[i]` is what the format says of its type."""

    heap: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    tags: np.ndarray

    @classmethod
    def from_arrow(cls, array: pa.Array) -> TextColumn:
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        literal = is_number_type(kind) or pa.types.is_boolean(kind)
        offsets, heap = arrays.string_parts(array.cast(kind).cast(pa.string()))
        tags = arrays.is_valid(array) * np.uint8(Tag.LITERAL if literal else Tag.STRING)
        return cls(heap, offsets[:-1], offsets[1:], tags)

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> TextColumn:
        texts, tags = zip(*cells, strict=True)
        encoded = [text.encode(errors="replace") for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
        heap = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(heap, offsets[:-1], offsets[1:], np.array(tags, np.uint8))

    @classmethod
    def repeated(cls, text: str, size: int) -> TextColumn:
        """As if every record of a CSV file held this text."""
        heap, starts = np.frombuffer(text.encode(), np.uint8), np.zeros(size, np.int32)
        return cls(heap, starts, starts + len(heap), np.full(size, Tag.BARE, np.uint8))

    def __len__(self) -> int:
        return len(self.tags)

    def __getitem__(self, rows: slice | np.ndarray) -> TextColumn:
        return TextColumn(self.heap, self.starts[rows], self.ends[rows], self.tags[rows])

    def text(self, row: int) -> str:
        return self.heap[self.starts[row] : self.ends[row]].tobytes().decode()

    def cell(self, row: int) -> Cell:
        return self.text(row), int(self.tags[row])

    def only(self, rows: slice) -> TextColumn:
        """Return the column with every other cell absent."""
        tags = np.zeros_like(self.tags)
        tags[rows] = self.tags[rows]
        return TextColumn(self.heap, self.starts, self.ends, tags)

    def strings(self, keep: np.ndarray) -> pa.Array:
        offsets, text = gather(self.heap, self.starts, self.ends, keep.view(np.uint8))
        return arrays.from_offsets(offsets, text, keep)

    def encoded(self) -> tuple[np.ndarray, TextColumn] | None:
        """A code for each cell, and the distinct cells. None unless there are many repeats."""
        if len(self) < _LEAST_ENCODED_ROWS:
            return None
        found = number_distinct(self.heap, self.starts, self.ends, self.tags, len(self) // 2)
        return found and (found[0], self[found[1]])

    def filled_from(self, other: TextColumn) -> TextColumn:
        """These cells, with those of another column of the same batch in the gaps."""
        own = self.tags != Tag.ABSENT
        return TextColumn(
            self.heap,
            np.where(own, self.starts, other.starts),
            np.where(own, self.ends, other.ends),
            np.where(own, self.tags, other.tags),
        )


def is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


@lru_cache(16)
def _markers(missing: tuple[str | None, ...] | None) -> Markers:
    """None, also among the markers, stands for the usual ones."""
    markers = {text: (Kind.MISSING, Kind.MISSING) for text in missing or () if text}
    if missing is None or None in missing:
        # JSON and Arrow have a null of their own, so there the string "NA" can be a value.
        usual = dict.fromkeys(MISSING_MARKERS, (Kind.MISSING, Kind.BLANK))
        markers = usual | dict.fromkeys(BLANK_MARKERS, (Kind.BLANK, Kind.BLANK)) | markers
    return Markers([(text.encode(), *kinds) for text, kinds in markers.items()])


class Literals:
    """A column and the kind of each cell, under one decimal mark and one list of markers."""

    def __init__(
        self, cells: TextColumn, decimal: str | None, missing: Sequence[str | None] | None
    ) -> None:
        markers = _markers(None if missing is None else tuple(missing))
        self.cells = cells
        self.kinds, self._short, self._offsets, self._digits = classify(
            cells.heap, cells.starts, cells.ends, cells.tags, ord(decimal or "\0"), markers
        )

    @cached_property
    def has_value(self) -> np.ndarray:
        return self.kinds > int(Kind.BLANK)

    @cached_property
    def is_number(self) -> np.ndarray:
        return self.kinds >= int(Kind.PADDED)

    @cached_property
    def digits(self) -> pa.Array:
        """The long or unusual numbers as plain text, and null for the other cells."""
        return arrays.from_offsets(self._offsets, self._digits, np.diff(self._offsets) > 0)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The numbers, and NaN for the other cells."""
        if not self._offsets[-1]:
            return self._short
        long = arrays.to_numpy(self.digits.cast(pa.float64()), np.float64, np.nan)
        return np.where(np.isnan(long), self._short, long)

    def texts(self, rows: np.ndarray) -> list[str]:
        """Return the cells where `rows` is true."""
        return self.cells.strings(rows).drop_null().to_pylist()

    def where(self, *kinds: Kind) -> np.ndarray:
        return reduce(np.logical_or, [self.kinds == int(kind) for kind in kinds])
