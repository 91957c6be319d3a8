"""Infers a column's reading, and a source's decimal mark, from the first values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Kind, Tag
from stream_nb.cells.text_column import Literals, TextColumn, is_number_type
from stream_nb.records import arrays
from stream_nb.schema.converting import Cells, classify, is_string_type
from stream_nb.schema.schema import Column, Reading, Role, Schema
from stream_nb.schema.times import looks_like_date

SAMPLE_RECORDS = 1000
# A number with a currency, a unit or a thousands separator that we don't read.
NUMBER_LIKE = re.compile(r"[^\w<>]{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?(\s?[^\w+]{1,2}|\s[^\W\d]{1,3})?")
_CODE = re.compile(r"[^<>]*\d[^<>]*")
_NUMBERS = (Kind.WHOLE, Kind.NUMBER, Kind.PADDED, Kind.UNSURE)
MIXED, _PLAIN_NUMBERS, _BOOLEANS, _WORDS = range(4)


def infer(sample: Cells, column: Column, schema: Schema, decimal: str | None = None) -> Reading:
    """Return the reading of a column that has a value in the sample. All entry points ask here."""
    if column.reading != Reading.EMPTY:
        return column.reading
    if not (column.is_key or isinstance(sample, TextColumn)) and (typed := _of_type(sample.type)):
        reading = typed
    else:
        literals = classify(sample, decimal, schema.markers_of(column))
        reading = _of_keys(literals, column) if column.is_key else _of_values(literals)
    if schema.is_scoring and column == Column():  # It can only be the count of a word.
        return reading if reading in (Reading.NUMERIC, Reading.BOOLEAN) else Reading.IGNORED
    return reading


def _of_type(kind: pa.DataType) -> Reading | None:
    """Return None where the values must decide."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
        if pa.types.is_integer(kind):  # Whoever made it a categorical has said that they are codes.
            return Reading.CATEGORY
    if is_number_type(kind):
        return Reading.NUMERIC
    if pa.types.is_boolean(kind):
        return Reading.BOOLEAN
    if pa.types.is_temporal(kind):
        return Reading.TIMESTAMP
    return None if is_string_type(kind) else Reading.IGNORED


def _of_values(sample: Literals) -> Reading:
    values = ~sample.where(Kind.MISSING, Kind.BLANK)
    unquoted = sample.cells.tags != Tag.STRING
    if not values.any():
        return Reading.CATEGORY
    if 2 * sample.where(Kind.ARRAY).sum() > values.sum():
        return Reading.IGNORED
    # A mostly numeric column stays numeric, so that its stray words are reported.
    if 2 * (sample.where(*_NUMBERS) & unquoted).sum() >= values.sum():
        is_codes = sample.where(Kind.PADDED).any() or _has_codes(sample)
        return Reading.CATEGORY if is_codes else Reading.NUMERIC
    if (sample.where(Kind.TRUE, Kind.FALSE) & unquoted)[values].all():
        return Reading.BOOLEAN
    texts = sample.cells.strings(values).drop_null().to_pylist()
    stamps = sum(count for text, count in Counter(texts).items() if looks_like_date(text))
    return Reading.TIMESTAMP if 2 * stamps > len(texts) else Reading.CATEGORY


def _has_codes(sample: Literals) -> bool:
    """Say whether whole numbers are mixed with values such as "A/5 211" or "3+"."""
    is_word = sample.where(Kind.WORD)
    if not is_word.any() or sample.where(Kind.NUMBER, Kind.UNSURE).any():
        return False
    words = set(sample.cells.strings(is_word).drop_null().to_pylist())
    codes = [word for word in words if _CODE.fullmatch(word) and not NUMBER_LIKE.fullmatch(word)]
    return 2 * len(codes) > len(words)


def _of_keys(sample: Literals, column: Column) -> Reading:
    """A format's own types are kept. CSV has none, and gives strings except to a plain label."""
    values = ~sample.where(Kind.MISSING, Kind.BLANK)
    tags = sample.cells.tags[values]
    reads_text = column.role == Role.LABEL and column.option != "categorical"
    if values.any() and ((tags == Tag.LITERAL) | (reads_text & (tags == Tag.BARE))).all():
        if sample.where(Kind.TRUE, Kind.FALSE)[values].all():
            return Reading.BOOLEAN
        if (sample.where(Kind.WHOLE) & (np.abs(sample.numbers) < 2**63))[values].all():
            return Reading.INTEGER
    return Reading.CATEGORY


def sorts(sample: Literals, column: Column) -> np.ndarray:
    """Return a code for each value. Samples wholly of one code, bar MIXED, get one reading."""
    if not column.is_inferred:
        return np.full(len(sample.cells), MIXED if column.reading == Reading.EMPTY else _WORDS)
    is_quoted = sample.cells.tags == Tag.STRING
    found = np.full(len(is_quoted), MIXED, np.uint8)
    found[sample.where(Kind.WHOLE, Kind.NUMBER)] = _PLAIN_NUMBERS
    found[sample.where(Kind.TRUE, Kind.FALSE)] = _BOOLEANS
    if (is_word := is_quoted | sample.where(Kind.WORD)).any():
        words = sample.cells.strings(is_word).drop_null().dictionary_encode()
        is_date = np.array([*map(looks_like_date, words.dictionary.to_pylist())])
        codes = np.where(is_date, MIXED, _WORDS)
        found[is_word] = codes[arrays.to_numpy(words.indices, np.int32, 0)]
    return found


def decimal_marks(samples: Iterable[TextColumn]) -> tuple[set[str], bool]:
    """Return the decimal marks that the numbers prove, and whether any could be read both ways."""
    proven, doubtful = set(), False
    for cells in samples:
        point, comma = Literals(cells, ".", None), Literals(cells, ",", None)
        values = (cells.tags == Tag.BARE) & ~point.where(Kind.MISSING, Kind.BLANK)
        if 2 * point.where(*_NUMBERS)[values].sum() < values.sum():
            continue
        if (values & point.is_number & ~comma.is_number).any():
            proven.add(".")
        if (values & comma.is_number & ~point.is_number).any():
            proven.add(",")
        both = values & point.is_number & comma.is_number
        doubtful |= bool((point.numbers != comma.numbers)[both].any())
    return proven, doubtful
