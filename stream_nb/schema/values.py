"""Converts one Python value to its column's reading, as `Converter` does a column of cells."""

from __future__ import annotations

import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import Cell, TextColumn
from stream_nb.errors import RecordError, brief
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.converting import tokens_of
from stream_nb.schema.fields import Field, Fit, Slot, Unsettled
from stream_nb.schema.schema import WITH_VALUES, Reading, Role
from stream_nb.schema.times import seconds_of

_FITS = {
    Reading.NUMERIC: Fit.NUMBERS,
    Reading.INTEGER: Fit.WHOLES,
    Reading.BOOLEAN: Fit.BOOLEANS,
    Reading.CATEGORY: Fit.STRINGS,
    Reading.TEXT: Fit.STRINGS,
    Reading.EMPTY: Fit.UNDECIDED,
}
_TEMPORAL = (datetime, timedelta, np.datetime64, np.timedelta64)
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_NUMBER = re.compile(rf"{_WHOLE.pattern}(\.[0-9]+)?")


class ValueConverter:
    """Makes the `Field` of each column. The commonest odd values are read here, and the rest as a
    batch of one."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, schema = catalog, catalog.schema
        self.markers = frozenset([*schema.markers, *schema.numeric_markers()])
        self._as_cached_cell = lru_cache(4096, typed=True)(self._as_cell)

    def is_marker(self, value: Any) -> bool:
        return type(value) in (str, int, float) and value in self.markers  # False is not 0

    @staticmethod
    def fit(reading: Reading) -> Fit:
        return _FITS.get(reading, Fit.SKIPPED)

    def field(self, name: Hashable, reading: Reading) -> Field:
        schema = self._catalog.schema
        column = schema.column(name)
        slot, fit = Slot.FEATURE, self.fit(reading)
        convert: Callable[[Any], Any] = partial(self.convert, name, reading)
        if column.role == Role.TIME:
            is_plain = self._catalog.dates.compact is False
            slot, fit, convert = Slot.TIME, Fit.NUMBERS if is_plain else Fit.NOTHING, self._seconds
        elif column.role == Role.ID:
            slot, convert = Slot.ID, partial(self._id, name, reading)
        elif column.role == Role.WEIGHT:
            fit = Fit.SKIPPED
        elif column.keeps_type and reading in WITH_VALUES:
            fit, convert = Fit.KEYS, partial(self._key, name)
        if column.role == Role.LABEL:
            slot = Slot.LABEL
        elif column.role == Role.FEATURE and name == schema.id:
            slot = Slot.FEATURE_AND_ID
        if slot != Slot.LABEL:
            return Field(name, slot, fit, self.markers, convert)
        field = Field(name, slot, fit, self.markers, partial(self._label, convert))
        field.met = self._catalog.labels.met
        return field

    def _label(self, convert: Callable[[Any], Any], value: Any) -> Any:
        label = convert(value)
        return self._catalog.labels.read(label) if isinstance(label, str) else label

    def _key(self, name: Hashable, value: Any) -> Any:
        value = plain(value)
        if isinstance(value, int | float) and abs(value) != math.inf:
            return None if self.is_marker(value) else value
        reading = Reading.NUMERIC if isinstance(value, float) else Reading.CATEGORY
        return self.convert(name, reading, value)

    def _id(self, name: Hashable, reading: Reading, value: Any) -> Any:
        """An id takes the type of those before it if it can, so that 7 finds "7"."""
        value = plain(value)
        if type(value) is int and reading == Reading.CATEGORY and value.bit_length() < 256:
            return None if value in self.markers else str(value)
        if isinstance(value, str) and reading != Reading.CATEGORY and value[:1].isalpha():
            return None if value in self.markers else value
        try:
            return self.convert(name, reading, value)
        except RecordError:
            if isinstance(value, list):
                raise
            return value

    def convert(self, name: Hashable, reading: Reading, value: Any) -> Any:
        value, column = plain(value), self._catalog.schema.column(name)
        if value is None or self.is_marker(value):
            return None
        if reading == Reading.TEXT and isinstance(value, list | tuple):
            tokens = _tokens(name, value)
            return " ".join(tokens) if column.splits_lists else tokens
        if isinstance(value, tuple | bytes) and reading == Reading.CATEGORY:
            return value
        if isinstance(value, str) and value and _FITS[reading] == Fit.STRINGS:
            value = value.encode(errors="replace").decode()
            is_kept = reading == Reading.TEXT or not column.composes_accents
            return value if is_kept else unicodedata.normalize("NFC", value)
        if reading == Reading.NUMERIC and self._is_number(value):
            return None if float(value) in self.markers else float(value)
        if reading == Reading.INTEGER and type(value) in (int, str) and _is_whole(value):
            return None if int(value) in self.markers else int(value)
        is_short = isinstance(value, int | float) or (isinstance(value, str) and len(value) < 64)
        return (self._as_cached_cell if is_short else self._as_cell)(name, reading, value)

    def _is_number(self, value: Any) -> bool:
        if isinstance(value, str):
            return bool((_WHOLE if self._catalog.decimal == "," else _NUMBER).fullmatch(value))
        return type(value) in (int, float) and abs(value) < 1e300

    def _as_cell(self, name: Hashable, reading: Reading, value: Any) -> Any:
        faults: dict[int, str] = {}
        array = self._catalog.converter(name, faults).convert(as_cells([value]), reading)
        if faults:
            if (role := self._catalog.schema.column(name).role) != Role.FEATURE:
                raise RecordError(faults[0], role=role.value)
            raise RecordError(faults[0], name)
        return array[0].as_py()

    def learn_dates(self, times: Sequence[Any]) -> None:
        """Note what these times show of their form."""
        catalog = self._catalog
        if times := [plain(time) for time in times if not isinstance(time, _TEMPORAL)]:
            converter = catalog.converter(catalog.schema.time, {})
            _, catalog.dates = converter.seconds(as_cells(times), catalog.dates)

    def _seconds(self, value: Any) -> float | None:
        if isinstance(value, _TEMPORAL):
            return _temporal_seconds(value)
        value, dates = plain(value), self._catalog.dates
        if value is None or self.is_marker(value):
            return None
        if self._is_number(value) and dates.compact is False:
            return float(value)
        is_date = isinstance(value, str) and not value.isdecimal()
        if is_date and not math.isnan(seconds := dates.seconds(value)):
            if dates.after_texts([value]) is not dates:
                raise Unsettled
            return seconds
        faults: dict[int, str] = {}
        converter = self._catalog.converter(self._catalog.schema.time, faults)
        times, later = converter.seconds(as_cells([value]), dates)
        if later != dates:
            raise Unsettled
        if faults:
            raise RecordError(faults[0], role="time")
        return None if math.isnan(times[0]) else float(times[0])


def _is_whole(value: int | str) -> bool:
    return bool(_WHOLE.fullmatch(value)) if isinstance(value, str) else abs(value) < 2**63


def _tokens(name: Hashable, items: Sequence[Any]) -> list[str]:
    try:
        return tokens_of(item for item in items if item == item)
    except (RecursionError, ValueError, TypeError):
        raise RecordError(f"column {brief(name)} holds a list that is not of words", name) from None


def _temporal_seconds(value: Any) -> float | None:
    if value != value:  # NaT
        return None
    if isinstance(value, datetime):
        return seconds_of(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    return float(value / np.timedelta64(1, "s"))


def plain(value: Any) -> Any:
    """Return None, or a bool, int, float, str, bytes, tuple or list. The rest become their text."""
    if value is None or type(value) in (str, int, bool, bytes, tuple, list):
        return value
    if isinstance(value, float | np.floating):
        return None if value != value else float(value)
    if isinstance(value, _TEMPORAL):
        return None if value != value else str(value)
    if isinstance(value, Decimal):  # A database's numbers would otherwise become categories.
        is_whole = value.is_finite() and value.same_quantum(Decimal(1))
        return None if value.is_nan() else int(value) if is_whole else float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        raise Unsettled
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, int):
        return int(value)
    if isinstance(value, tuple | list):
        return value
    pandas = sys.modules.get("pandas")
    return None if pandas is not None and value is pandas.NA else str(value)


def as_json_value(value: Any) -> Any:
    """Return what `json` can write in place of a value that it cannot."""
    if isinstance(value, Mapping):
        return dict(value)
    return repr(value) if isinstance(value, bytes) else plain(value)


def as_cells(values: Sequence[Any]) -> TextColumn:
    """Return plain values as the cells that a scanner gives, for inference and for rare values."""
    return TextColumn.of([*map(as_cell, values)])


def as_cell(value: Any) -> Cell:
    if value is None:
        return "", Tag.ABSENT
    if isinstance(value, str):
        return value, Tag.STRING
    if type(value) is float and math.isfinite(value):
        return repr(value), Tag.LITERAL
    if isinstance(value, int | float):
        is_too_long = isinstance(value, int) and value.bit_length() > 1024
        return "Infinity" if is_too_long else json.dumps(value), Tag.LITERAL
    return brief(value), Tag.LIST if isinstance(value, list) else Tag.STRING
