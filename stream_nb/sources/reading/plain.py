"""The values of any library as Python's own, and those as the cells that a scanner would give."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import brief
from stream_nb.sources.reading.times import seconds_of

_TEMPORAL = (datetime, timedelta, np.datetime64, np.timedelta64)


class Unsettled(Exception):
    """The record is nested or has something to teach the reader, and must take the slow path."""


def is_temporal(value: Any) -> bool:
    return isinstance(value, _TEMPORAL)


def temporal_seconds(value: Any) -> float | None:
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
    """None, or a bool, int, float, str, bytes, tuple or list. Anything else becomes its text."""
    if value is None or type(value) in (str, int, bool, bytes, tuple, list):
        return value
    if is_temporal(value):
        return None if value != value else str(value)
    if isinstance(value, Decimal):  # A database's numbers would otherwise become categories.
        is_whole = value.is_finite() and value.same_quantum(Decimal(1))
        return None if value.is_nan() else int(value) if is_whole else float(value)
    if isinstance(value, float | np.floating):
        return None if value != value else float(value)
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


def as_cells(values: Sequence[Any]) -> TextColumn:
    """Plain values as JSON's scanner would give them."""
    texts, tags = zip(*map(_cell, values), strict=True)
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    heap = np.frombuffer(b"".join(encoded), np.uint8)
    return TextColumn(heap, offsets[:-1], offsets[1:], np.array(tags, np.uint8))


def _cell(value: Any) -> tuple[str, Tag]:
    if value is None:
        return "", Tag.ABSENT
    if isinstance(value, str):
        return value, Tag.STRING
    if isinstance(value, int | float):
        is_too_long = isinstance(value, int) and value.bit_length() > 1024
        return "Infinity" if is_too_long else json.dumps(value), Tag.LITERAL
    return brief(value), Tag.LIST if isinstance(value, list) else Tag.STRING
