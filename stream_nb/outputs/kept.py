"""Carries a source's own columns into the output, with their values as the source has them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import MISSING_MARKERS, TextColumn
from stream_nb.outputs import lines
from stream_nb.records import arrays
from stream_nb.sources import Rows

_INTEGER = "0|-?[1-9][0-9]{0,17}"
_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
# A longer whole number is an id, whose last digits a float would lose.
_FLOAT = r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_SPELLINGS = {pa.int64(): _INTEGER, pa.float64(): _FLOAT, pa.bool_(): "true|false"}


class Kept(NamedTuple):
    """This is a kept column of a batch. Where it `is_untyped`, its strings may spell numbers."""

    values: pa.Array
    is_untyped: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, name: str, strings: Sequence[str]) -> Kept:
        cells = rows.as_given(name)
        if isinstance(cells, TextColumn):
            is_string = cells.tags == Tag.STRING
            has_value = is_string | ((cells.tags != Tag.ABSENT) & (cells.ends > cells.starts))
            return cls(cells.strings(has_value), None if name in strings else ~is_string)
        return cls(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells)

    def as_csv(self) -> pa.Array:
        return lines.csv_cells(self._plain())

    def as_json(self) -> pa.Array:
        values = self._plain()
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_finite(values), values, pa.nulls(len(values), values.type))
        written = lines.json_values(values)
        if self.values.type.num_fields:
            return values
        if self.is_untyped is None:
            return written
        is_bare = self.is_untyped & _spells(values, f"{_NUMBER}|true|false")
        return pc.if_else(arrays.from_numpy(is_bare), values, written)

    def _plain(self) -> pa.Array:
        """Return the values as numbers, booleans or strings. A list becomes its JSON."""
        values = self.values
        if pa.types.is_temporal(values.type) and not pa.types.is_interval(values.type):
            return values.cast(pa.string())
        if values.type.num_fields or values.type in (pa.binary(), pa.month_day_nano_interval()):
            spell = (lambda x: json.dumps(x, default=str)) if values.type.num_fields else str
            texts = arrays.from_strings(list(map(spell, values.to_pylist())))
            return arrays.from_offsets(*arrays.string_parts(texts), arrays.is_valid(values))
        return values

    def type(self) -> pa.DataType:
        """Choose the type of a table's column that begins with these values."""
        if self.values.null_count == len(self.values) and (
            self.is_untyped is not None or self.values.type == pa.null()
        ):
            return pa.string()
        kinds = (kind for kind in _SPELLINGS if self._as_spelled(kind) is not None)
        return next(kinds, self.values.type)

    def wider(self, kind: pa.DataType) -> pa.DataType:
        """Choose the next type to try for a column that these values do not fit. Text is last."""
        schemas = [pa.schema({"": each}) for each in (kind, self.type())]
        try:
            (both,) = pa.unify_schemas(schemas, promote_options="permissive").types
        except pa.ArrowException:
            return pa.string()
        return pa.string() if kind in (both, pa.string()) else both

    def as_type(self, kind: pa.DataType) -> pa.Array | None:
        """Return the values in a table column's type, or None if that would change any."""
        if self.values.type == kind:
            return self.values
        if pa.types.is_string(self.values.type):
            return self._as_spelled(kind)
        try:
            cast = self.values.cast(kind)
            is_exact = pa.types.is_string(kind) or self.values.type == pa.null()
            return cast if is_exact or cast.cast(self.values.type).equals(self.values) else None
        except pa.ArrowException:
            return None

    def _as_spelled(self, kind: pa.DataType) -> pa.Array | None:
        if self.is_untyped is None or kind not in _SPELLINGS:
            return None
        is_valid = arrays.is_valid(self.values)
        is_value = self.is_untyped & _spells(self.values, _SPELLINGS[kind])
        others = self.values.filter(arrays.from_numpy(is_valid & ~is_value))
        if pc.is_in(others, arrays.from_strings(MISSING_MARKERS)).false_count:
            return None
        places = arrays.from_numpy(np.arange(len(is_value)), is_value)
        return self.values.take(places).cast(kind)


def _spells(texts: pa.Array, pattern: str) -> np.ndarray:
    matches = pc.match_substring_regex(texts, f"^({pattern})$").cast(pa.uint8())
    return arrays.to_numpy(matches, np.uint8, 0).view(bool)
