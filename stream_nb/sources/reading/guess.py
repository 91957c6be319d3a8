"""Chooses a column's reading, and a source's decimal mark, from the first values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Kind, Tag
from stream_nb.cells.text_column import Literals, TextColumn, is_number_type
from stream_nb.records import arrays
from stream_nb.sources.options import Reading
from stream_nb.sources.reading.convert import is_string_type
from stream_nb.sources.reading.times import looks_like_date

# A number with a currency, a unit or a thousands separator that we don't read.
NUMBER_LIKE = re.compile(r"[^\w<>]{0,3}\d[\d.,'\s]*([eE][-+]?\d+)?(\s?[^\w+]{1,2}|\s[^\W\d]{1,3})?")
_CODE = re.compile(r"[^<>]*\d[^<>]*")
_NUMBERS = (Kind.WHOLE, Kind.NUMBER, Kind.PADDED, Kind.UNSURE)
MIXED, _PLAIN_NUMBERS, _BOOLEANS, _WORDS = range(4)


def reading_of_type(kind: pa.DataType) -> Reading | None:
    """The reading of an Arrow column, or None where its values must decide."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if is_number_type(kind):
        return Reading.NUMERIC
    if pa.types.is_boolean(kind):
        return Reading.BOOLEAN
    if pa.types.is_temporal(kind):
        return Reading.TIMESTAMP
    return None if is_string_type(kind) else Reading.IGNORED


def feature_reading(sample: Literals) -> Reading:
    """The reading of a column that no option names, given at least one value."""
    values = ~sample.where(Kind.MISSING, Kind.BLANK)
    unquoted = sample.cells.tags != Tag.STRING
    if 2 * sample.where(Kind.ARRAY).sum() > values.sum():
        return Reading.IGNORED
    # A mostly numeric column stays numeric, so that its stray words are reported.
    if is_mostly_numbers(sample):
        is_codes = sample.where(Kind.PADDED).any() or code_among_numbers(sample)
        return Reading.CATEGORY if is_codes else Reading.NUMERIC
    if (sample.where(Kind.TRUE, Kind.FALSE) & unquoted)[values].all():
        return Reading.BOOLEAN
    texts = sample.cells.strings(values).drop_null().to_pylist()
    stamps = sum(count for text, count in Counter(texts).items() if looks_like_date(text))
    return Reading.TIMESTAMP if 2 * stamps > len(texts) else Reading.CATEGORY


def sorts(sample: Literals) -> np.ndarray:
    """A code for each value. Columns wholly of one code get one reading, unless it is MIXED."""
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


def is_mostly_numbers(sample: Literals) -> bool:
    numbers = sample.where(*_NUMBERS) & (sample.cells.tags != Tag.STRING)
    return bool(2 * numbers.sum() >= (sample.kinds > int(Kind.BLANK)).sum())


def code_among_numbers(sample: Literals) -> str | None:
    """A value such as "A/5 211" or "3+", if whole numbers and such codes are most of a column."""
    is_word = sample.where(Kind.WORD)
    if not is_word.any() or sample.where(Kind.NUMBER, Kind.UNSURE).any():
        return None
    words = set(sample.cells.strings(is_word).drop_null().to_pylist())
    codes = [word for word in words if _CODE.fullmatch(word) and not NUMBER_LIKE.fullmatch(word)]
    return min(codes) if 2 * len(codes) > len(words) else None


def key_reading(sample: Literals, *, from_text: bool) -> Reading:
    """Whether labels, ids or categories are strings, integers or booleans.

    A format's own types are kept. CSV has none, and gives strings unless `from_text`.
    """
    values = ~sample.where(Kind.MISSING, Kind.BLANK)
    tags = sample.cells.tags[values]
    if values.any() and ((tags == Tag.LITERAL) | (from_text & (tags == Tag.BARE))).all():
        if sample.where(Kind.TRUE, Kind.FALSE)[values].all():
            return Reading.BOOLEAN
        if (sample.where(Kind.WHOLE) & (np.abs(sample.numbers) < 2**63))[values].all():
            return Reading.INTEGER
    return Reading.CATEGORY


def decimal_marks(samples: Iterable[TextColumn]) -> tuple[set[str], bool]:
    """The decimal marks that the numbers prove, and whether any could be read both ways."""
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
