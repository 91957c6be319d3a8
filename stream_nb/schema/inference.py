"""Infers a column's reading, and a source's decimal mark, from the first values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Kind, Tag
from stream_nb.cells.text_column import Literals, TextColumn, is_number_type
from stream_nb.records import arrays
from stream_nb.schema.converting import Cells, classify, is_string_type
from stream_nb.schema.schema import Column, Origin, Reading, Role, Schema
from stream_nb.schema.times import looks_like_date

SAMPLE_RECORDS = 1000
MOST_CODES = 32  # A column of codes in quotes has no more different ones than this.
NUMBERS = (Kind.WHOLE, Kind.NUMBER, Kind.PADDED, Kind.UNSURE)
_FEWEST_ROW_NUMBERS = 50
_SHORTEST_POSTCODE = 5
# A number with a unit, or with a thousands separator that we don't read.
_QUANTITY = re.compile(
    r"(?P<before>[A-Z]{3} |[A-Z]{1,2}\$ ?)?-?(\d+(,\d{3})*|\d{1,3}([ '\u2019.]\d{3})+)([.,]\d+)?"
    r"(?P<after> ?[^\W\d]{1,3}| ?\u00b0[CF]?)?"
)
_CODE = re.compile(r"[^<>]*\d[^<>]*")
_SHORT_CODE = re.compile(r"-?\d+(\.0)?|\d{1,2}\.\d|\d\.\d\d")  # as versions and sections have
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_ADDRESS = re.compile(rf"{_OCTET}(\.{_OCTET}){{3}}")
MIXED, _PLAIN_NUMBERS, _BOOLEANS, _WORDS = range(4)


def infer(sample: Cells, column: Column, schema: Schema, decimal: str | None = None) -> Reading:
    """Return the reading of a column that has a value in the sample. All entry points ask here."""
    if column.reading != Reading.EMPTY:
        return column.reading
    if not (column.is_key or isinstance(sample, TextColumn)) and (typed := _of_type(sample.type)):
        is_counter = pa.types.is_integer(sample.type) and _counts_rows(classify(sample, None, ()))
        reading = Reading.ROW_NUMBER if is_counter else typed
    else:
        literals = classify(sample, decimal, schema.markers_of(column))
        reading = _of_keys(literals, column) if column.is_key else _of_values(literals)
    if reading == Reading.ROW_NUMBER and (schema.is_scoring or column.origin != Origin.VALUES):
        reading = Reading.NUMERIC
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
    values = sample.has_value
    if not values.any():
        return Reading.CATEGORY
    if 2 * sample.where(Kind.ARRAY).sum() > values.sum():
        return Reading.IGNORED
    # A mostly numeric column stays numeric, so that its stray words are refused.
    if 2 * sample.where(*NUMBERS).sum() >= values.sum():
        if _has_codes(sample):
            return Reading.CATEGORY
        return Reading.ROW_NUMBER if _counts_rows(sample) else Reading.NUMERIC
    if (sample.where(Kind.TRUE, Kind.FALSE) & (sample.cells.tags != Tag.STRING))[values].all():
        return Reading.BOOLEAN
    texts = Counter(sample.texts(values))
    if _is_mostly(looks_like_date, texts):
        return Reading.TIMESTAMP
    # These are refused as numbers, since as categories they would teach nothing.
    return Reading.NUMERIC if _are_quantities(texts) else Reading.CATEGORY


def _is_mostly(is_so: Callable[[str], object], texts: Counter[str]) -> bool:
    """Stop as soon as that is known, since a test may be slow."""
    counts, total = [0, 0], texts.total()
    for text, count in texts.items():
        counts[bool(is_so(text))] += count
        if 2 * max(counts) > total:
            break
    return 2 * counts[True] > total


def _has_codes(sample: Literals) -> bool:
    """Say whether values that mostly spell numbers are names all the same."""
    if sample.where(Kind.PADDED).any() or _has_addresses(sample):
        return True
    is_number, words = sample.where(*NUMBERS), set(sample.texts(sample.where(Kind.WORD)))
    is_whole = not sample.where(Kind.NUMBER, Kind.UNSURE).any()
    if (sample.cells.tags == Tag.STRING)[is_number].all():
        numbers = set(sample.texts(is_number))
        widths = set(map(len, numbers))
        is_postal = is_whole and len(widths) == 1 and min(widths) >= _SHORTEST_POSTCODE
        is_few = len(numbers) <= MOST_CODES and all(map(_SHORT_CODE.fullmatch, numbers))
        if is_few or is_postal or (is_whole and words):
            return True
    codes = [word for word in words if _CODE.fullmatch(word) and not _is_quantity(word)]
    return is_whole and 2 * len(codes) > len(words)


def _is_quantity(text: str) -> bool:
    """A letter that touches its number, as in "12A", makes a code."""
    found = _QUANTITY.fullmatch(text)
    return found is not None and not (found["after"] or "").isalpha()


def _are_quantities(texts: Collection[str]) -> bool:
    """Say whether these are many numbers in one unit, such as "12.5 kg"."""
    found = filter(None, map(_QUANTITY.fullmatch, filter(_is_quantity, texts)))
    units = Counter(each.group("before", "after") for each in found)
    return max(units.values(), default=0) > max(MOST_CODES, len(texts) / 2)


def _addresses(sample: Literals, among: np.ndarray) -> np.ndarray:
    """An address such as 192.168.100.101 also spells a number with its thousands marked."""
    offsets, text = arrays.string_parts(sample.cells.strings(among))
    found = np.diff(np.flatnonzero(text == ord(".")).searchsorted(offsets)) == 3
    if found.any():
        found[found] = [bool(_ADDRESS.fullmatch(each)) for each in sample.texts(found)]
    return found


def _has_addresses(sample: Literals, count: Callable[[np.ndarray], Any] = np.count_nonzero) -> Any:
    """There is an answer for each of the totals that `count` gives."""
    cells = sample.cells
    is_long = sample.has_value & (cells.ends - cells.starts >= len("1.1.1.1"))
    are_long = 2 * count(is_long) > count(sample.has_value)
    return np.any(are_long) and are_long & (2 * count(_addresses(sample, is_long)) > count(is_long))


def _counts_rows(sample: Literals) -> bool:
    """Say whether each value is a whole number that is 1 more than the last."""
    numbers, is_whole = sample.numbers[sample.has_value], sample.where(Kind.WHOLE)
    if len(numbers) < _FEWEST_ROW_NUMBERS or is_whole.sum() < len(numbers):
        return False
    return bool((np.diff(numbers) == 1).all())


def _of_keys(sample: Literals, column: Column) -> Reading:
    """A format's own types are kept. CSV has none, and gives strings except to a plain label."""
    values = sample.has_value
    tags = sample.cells.tags[values]
    reads_text = column.role == Role.LABEL and column.option != "categorical"
    if values.any() and ((tags == Tag.LITERAL) | (reads_text & (tags == Tag.BARE))).all():
        if sample.where(Kind.TRUE, Kind.FALSE)[values].all():
            return Reading.BOOLEAN
        if (sample.where(Kind.WHOLE) & (np.abs(sample.numbers) < 2**63))[values].all():
            return Reading.INTEGER
    return Reading.CATEGORY


def sorts(sample: Literals, firsts: np.ndarray, column: Column) -> np.ndarray:
    """Return a code for each run of values. Runs of one code, bar MIXED, get one reading."""
    if not column.is_inferred:
        return np.full(len(firsts), MIXED if column.reading == Reading.EMPTY else _WORDS)
    is_quoted = sample.cells.tags == Tag.STRING
    found = np.full(len(is_quoted), MIXED, np.uint8)
    found[sample.where(Kind.WHOLE, Kind.NUMBER) & ~is_quoted] = _PLAIN_NUMBERS
    if (is_large := sample.where(Kind.WHOLE) & (sample.numbers >= 1e9)).any():
        found[_addresses(sample, is_large)] = MIXED  # as they are read under a decimal comma
    found[sample.where(Kind.TRUE, Kind.FALSE) & ~is_quoted] = _BOOLEANS
    if (is_word := sample.where(Kind.WORD)).any():
        words = sample.cells.strings(is_word).drop_null().dictionary_encode()
        texts = words.dictionary.to_pylist()
        is_odd = [looks_like_date(text) or bool(_QUANTITY.fullmatch(text)) for text in texts]
        codes = np.where(is_odd, MIXED, _WORDS)
        found[is_word] = codes[arrays.to_numpy(words.indices, np.int32, 0)]
    least, most = np.minimum.reduceat(found, firsts), np.maximum.reduceat(found, firsts)
    sizes = np.diff(firsts, append=len(found))
    may_count_rows = sample.numbers[firsts] + (sizes - 1) == sample.numbers[firsts + sizes - 1]
    may_count_rows &= sizes >= _FEWEST_ROW_NUMBERS
    return np.where((least == most) & ~may_count_rows, least, MIXED)


def decimal_marks(
    samples: Iterable[tuple[TextColumn, np.ndarray]], delimiter: str
) -> tuple[set[str], bool]:
    """Return the decimal marks that the numbers prove, and whether any could be read both ways.

    A sample holds cells of any number of columns, and says which column each is from.
    """
    proven, doubtful = set(), False
    for cells, columns in samples:
        point, comma = Literals(cells, ".", None), Literals(cells, ",", None)
        values, count = (cells.tags == Tag.BARE) & point.has_value, partial(np.bincount, columns)
        are_words = 2 * count(values & point.where(*NUMBERS)) < count(values)
        values &= ~(are_words | _has_addresses(point, count))[columns]
        if (values & point.is_number & ~comma.is_number).any():
            proven.add(".")
        # Between commas, 555.123.456 is more likely a code than a sign of decimal commas.
        texts = point.texts(values & comma.is_number & ~point.is_number)
        if any(delimiter != "," or "," in text for text in texts):
            proven.add(",")
        both = values & point.is_number & comma.is_number
        doubtful |= bool((point.numbers != comma.numbers)[both].any())
    return proven, doubtful
