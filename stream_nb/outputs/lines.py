"""Columns of text for JSON Lines and CSV, built a batch at a time.

Arrow writes no JSON, and its CSV writer quotes every string or none.
"""

from __future__ import annotations

import json
import re
from collections.abc import Hashable
from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.metrics.labels import label_text
from stream_nb.outputs.formatting import decimals, join
from stream_nb.records import arrays

# A spreadsheet takes these for the start of a formula, in their full-width forms too.
_FORMULA = "^(\\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
_NUMBER = r"^[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"  # which is no formula
_NEEDS_QUOTES = '[",;\t\r\n]'

Spans = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, ends, and the text that they are in


@lru_cache(1024)
def _constant(text: str) -> Spans:
    """It is padded, as `join` is quicker where it may read past a cell's end."""
    encoded = text.encode()
    bounds = np.array([0, len(encoded)], np.int32)
    return bounds[:1], bounds[1:], np.frombuffer(encoded + bytes(32), np.uint8)


def _cells(strings: pa.Array, nulls: str) -> Spans:
    offsets, text = arrays.string_parts(strings)
    if not strings.null_count:
        return offsets[:-1], offsets[1:], text
    valid, filled = arrays.is_valid(strings), np.concatenate([text, _constant(nulls)[2]])
    starts = np.where(valid, offsets[:-1], len(text))
    return starts, np.where(valid, offsets[1:], len(text) + len(nulls)), filled


def concatenated(*parts: str | pa.Array, nulls: str | None = "") -> pa.Array:
    """The parts joined row by row. A null is written as `nulls`, or else makes its row null."""
    columns = [part for part in parts if not isinstance(part, str)]
    pieces: list[Spans] = []
    for is_fixed, group in groupby(parts, lambda part: isinstance(part, str)):
        run = list(group)
        pieces += [_constant("".join(run))] if is_fixed else [_cells(c, nulls or "") for c in run]
    masks = [arrays.is_valid(column) for column in columns if nulls is None and column.null_count]
    valid = np.logical_and.reduce(masks) if masks else None
    return arrays.from_offsets(*join(pieces, len(columns[0])), valid)


def numbers(values: np.ndarray) -> pa.Array:
    """The shortest text that reads back as each number, and null for NaN."""
    if values.dtype != np.float64:
        return arrays.from_numpy(values).cast(pa.string())
    return arrays.from_offsets(*decimals(values), values == values)


def json_values(values: pa.Array) -> pa.Array:
    """Strings, integers or booleans as JSON, all in ASCII. Nulls stay null."""
    text = values.cast(pa.string())
    if not pa.types.is_string(values.type) and not pa.types.is_large_string(values.type):
        return text
    quoted = concatenated('"', text, '"', nulls=None)
    awkward = pc.match_substring_regex(text, r'[^ -~]|["\\]')
    if not awkward.true_count:
        return quoted
    escaped = arrays.from_strings(list(map(json.dumps, text.filter(awkward).to_pylist())))
    return pc.replace_with_mask(quoted, awkward, escaped)


def csv_cells(values: pa.Array) -> pa.Array:
    """Values as CSV cells. Text that could be taken for a formula gets a leading apostrophe."""
    text = values.cast(pa.string())
    if not pa.types.is_string(values.type) and not pa.types.is_large_string(values.type):
        return text
    risky = pc.match_substring_regex(text, _FORMULA)
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(risky, concatenated("'", text), text)
    awkward = pc.match_substring_regex(text, _NEEDS_QUOTES)
    if awkward.true_count:
        quoted = concatenated('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(awkward, quoted, text)
    return text


def csv_cell(value: Hashable) -> str:
    """`csv_cells` for one value, where Arrow's kernels would take a hundred times as long."""
    if value is None or isinstance(value, int | float):
        return "" if value is None else label_text(value)
    text = label_text(value)
    text = "'" + text if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(_NEEDS_QUOTES, text) else text


def csv_lines(columns: list[pa.Array], delimiter: str) -> pa.Array:
    parts = [part for column in columns for part in (delimiter, column)]
    return concatenated(*parts[1:], "\n")


def json_lines(fields: dict[str, pa.Array]) -> pa.Array:
    """One object for each row, from columns that are JSON already, whole or as lists of parts."""
    parts: list[str | pa.Array] = []
    for name, column in fields.items():
        parts += [f",{json.dumps(name)}:", *(column if isinstance(column, list) else [column])]
    return concatenated("{" + parts[0][1:], *parts[1:], "}\n", nulls="null")
