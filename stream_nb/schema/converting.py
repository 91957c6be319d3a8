"""Turns a column into the Arrow array that its reading calls for, refusing cells that don't fit."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Kind, Tag
from stream_nb.cells.text_column import Literals, TextColumn, is_number_type
from stream_nb.errors import brief
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.schema.schema import Origin, Reading, Role, Schema
from stream_nb.schema.times import DateForm, compact_seconds

Cells: TypeAlias = TextColumn | pa.Array

POINT_ZERO = re.compile(r"-?\d+[.,]0")
ARROW_TYPES = {
    Reading.NUMERIC: pa.float64(),
    Reading.CATEGORY: pa.string(),
    Reading.INTEGER: pa.int64(),
    Reading.BOOLEAN: pa.bool_(),
    Reading.TEXT: pa.string(),
}
_TOKENS = pa.list_(pa.string())
_COMPACT_SAMPLE = 1000


def is_string_type(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_list_type(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def empty_strings(cells: TextColumn) -> np.ndarray:
    """A format that has a null of its own can also hold "", which is then a value."""
    return (cells.tags == Tag.STRING) & (cells.starts == cells.ends)


def classify(column: Cells, decimal: str | None, missing: Sequence[str | None]) -> Literals:
    if isinstance(column, TextColumn):
        return Literals(column, decimal, missing)
    if pa.types.is_floating(column.type):
        missing = ("nan", *missing)
    return Literals(TextColumn.from_arrow(column), decimal, missing)


class Converter:
    """Converts the column `name`, and adds the rows that it refuses to `faults`."""

    def __init__(
        self, name: Hashable, schema: Schema, decimal: str | None, faults: dict[int, str]
    ) -> None:
        self._name, self._schema, self._decimal, self._faults = name, schema, decimal, faults
        self._column, self._markers = schema.column(name), schema.markers
        self._is_feature = self._column.role == Role.FEATURE

    def has_value(self, column: Cells) -> np.ndarray:
        """Say which cells could settle a reading. Until then "?" may be a hole in numbers."""
        if not isinstance(column, TextColumn):
            if not pa.types.is_floating(column.type):
                return arrays.is_valid(column)
            return ~np.isnan(arrays.to_numpy(arrays.as_doubles(column), np.float64, np.nan))
        if self._column.is_inferred:
            return self.classify(column).has_value
        present = self.classify(column).kinds > int(Kind.MISSING)
        return present | empty_strings(column) if self._is_feature else present

    def convert(self, column: Cells, reading: Reading) -> pa.Array:
        match reading:
            case Reading.NUMERIC:
                return self._numbers(column)
            case Reading.INTEGER:
                return self._integers(column)
            case Reading.BOOLEAN:
                return self._booleans(column)
            case Reading.TEXT:
                return self._text(column)
            case _:
                return self._strings(column)

    def classify(self, column: Cells) -> Literals:
        return classify(column, self._decimal, self._schema.markers_of(self._column))

    def _refuse(self, literals: Literals, rows: np.ndarray, why: Callable[[str], str]) -> None:
        for row in rows.nonzero()[0].tolist():
            if row not in self._faults:
                text = literals.cells.text(row)
                self._faults[row] = f"column {brief(self._name)} holds {brief(text)}, {why(text)}"

    def _option(self, name: str) -> Option:
        return Option(name, self._name)

    def _as_missing(self, text: str) -> Option:
        """The option replaces the markers, so those in use are named again."""
        return Option("missing", *self._markers, text)

    @property
    def _is_fixed(self) -> bool:
        """No option changes the kind of a column that is declared, or is only being scored."""
        return self._schema.is_scoring or self._column.origin == Origin.SETTINGS

    def _remedy(self, text: str, for_learning: str) -> str:
        if not self._is_fixed:
            return for_learning
        remedy = f"the model needs that, so correct the value, or pass {self._as_missing(text)}"
        return f"{remedy} or {self._option('ignore')}" if self._is_feature else remedy

    def _refuse_lists(self, literals: Literals, what: str) -> None:
        def why(_: str) -> str:
            remedy = f"; pass {self._option('ignore')}" if self._is_feature else ""
            if remedy and not self._is_fixed:
                remedy += f" or {self._option('text')}"
            return f"which is a list, but is read as {what}{remedy}"

        self._refuse(literals, literals.where(Kind.ARRAY), why)

    def _is_marker(self, numbers: np.ndarray) -> np.ndarray:
        """By value, since pandas writes -999 as -999.0 in a column with holes."""
        return np.isin(numbers, self._schema.numeric_markers(self._decimal))

    def _is_plain(
        self, column: Cells, is_type: Callable[[pa.DataType], bool]
    ) -> TypeGuard[pa.Array]:
        """Whether it has the type that is wanted, and no marker needs to be looked for."""
        return not isinstance(column, TextColumn) and is_type(column.type) and not self._markers

    def _numbers(self, column: Cells) -> pa.Array:
        if not isinstance(column, TextColumn) and is_number_type(column.type):
            column = arrays.as_doubles(column)
            if not self._markers:
                return column
            numbers = arrays.to_numpy(column, np.float64, np.nan)
            return arrays.from_numpy(numbers, ~np.isnan(numbers) & ~self._is_marker(numbers))
        literals = self.classify(column)
        numbers, valid = literals.numbers, literals.is_number
        if (literals.has_value & (literals.kinds < int(Kind.WHOLE))).any():
            self._refuse_lists(literals, "numbers")
            unfit = literals.where(Kind.WORD)
            booleans = literals.where(Kind.TRUE, Kind.FALSE)
            if self._column.origin == Origin.SETTINGS:  # A declared family takes them as 0 and 1.
                numbers = np.where(booleans, literals.where(Kind.TRUE), numbers)
                valid = valid | booleans
            else:
                unfit |= booleans
            self._refuse_non_numbers(literals, unfit)
        if self._markers:
            valid = valid & ~self._is_marker(numbers)
        self._refuse(literals, np.isinf(numbers) & valid, lambda _: "which is not a finite number")
        return arrays.from_numpy(numbers, valid)

    def _refuse_non_numbers(self, literals: Literals, unfit: np.ndarray) -> None:
        categorical = self._option("categorical")
        is_named = self._column.origin in (Origin.OPTION, Origin.SETTINGS)

        def why(text: str) -> str:
            remedy = (
                f"pass {categorical} to learn it afresh as categories, or {self._as_missing(text)}"
            )
            if is_named:
                remedy = f"correct the value, or pass {self._as_missing(text)}"
            return f"but is read as numbers; {self._remedy(text, remedy)}"

        self._refuse(literals, unfit, why)
        self._refuse(
            literals,
            literals.where(Kind.UNSURE),
            lambda _: (
                "whose decimal mark is in doubt; "
                f"pass {Option('decimal', ',')} or {Option('decimal', '.')}"
            ),
        )
        if not is_named and not self._schema.is_scoring:
            self._refuse(
                literals,
                literals.where(Kind.PADDED),
                lambda _: (
                    "which has a leading zero as codes do, but is read as numbers; "
                    f"pass {categorical} or {self._option('numeric')}"
                ),
            )

    def _integers(self, column: Cells) -> pa.Array:
        if self._is_plain(column, pa.types.is_signed_integer):
            return column.cast(pa.int64())
        literals = self.classify(column)
        valid = literals.where(Kind.WHOLE)
        small = np.abs(literals.numbers) < 2**53
        values = np.where(small, literals.numbers, 0).astype(np.int64)
        for row in np.flatnonzero(valid & ~small):
            digits = literals.digits[row].as_py().partition(".")[0]
            valid[row] = len(digits) <= 20 and -(2**63) <= int(digits) < 2**63
            values[row] = int(digits) if valid[row] else 0
        self._refuse_other_keys(literals, valid, "64-bit whole numbers")
        if self._markers:
            valid &= ~self._is_marker(literals.numbers)
        return arrays.from_numpy(values, valid)

    def _booleans(self, column: Cells) -> pa.Array:
        if not isinstance(column, TextColumn) and pa.types.is_boolean(column.type):
            return column
        literals = self.classify(column)
        valid = literals.where(Kind.TRUE, Kind.FALSE)
        self._refuse_other_keys(literals, valid, "true or false")
        return arrays.from_numpy(literals.where(Kind.TRUE), valid)

    def _refuse_other_keys(self, literals: Literals, valid: np.ndarray, what: str) -> None:
        others = ~valid & literals.has_value

        def why(text: str) -> str:
            return f"but is read as {what}; " + self._remedy(text, f"pass {self._option('string')}")

        if others.any():
            self._refuse_lists(literals, what)
            self._refuse(literals, others, why)

    def _strings(self, column: Cells) -> pa.Array:
        # Typed strings are learned as they are, as a frame's would be.
        is_typed = not isinstance(column, TextColumn) and is_string_type(column.type)
        composes = (self._schema.is_scoring or not is_typed) and self._column.composes_accents
        if not self._is_plain(column, is_string_type):
            column = self._categories(column)
        return _composed(column) if composes else column

    def _categories(self, column: Cells) -> pa.Array:
        """A dictionary array where cells repeat. A list is refused by its row, so it has none."""
        indices = None
        if not isinstance(column, TextColumn):
            if pa.types.is_dictionary(column.type):
                indices, column = column.indices, column.dictionary
        elif self._column.role != Role.ID:
            encoded = column.encoded()
            if encoded and encoded[1].tags.max() < int(Tag.LIST):
                indices, column = arrays.from_numpy(encoded[0]), encoded[1]
        literals = self.classify(column)
        self._refuse_lists(literals, "categories")
        is_copied = self._column.role == Role.ID and self._schema.is_scoring  # to the output
        trims = not (self._column.is_verbatim or is_copied)
        values = self._present_strings(literals, _trimmed(literals) if trims else literals.cells)
        if indices is None:
            return values
        return arrays.plain_array(pa.DictionaryArray.from_arrays(indices, values, safe=False))

    def _present_strings(self, literals: Literals, cells: TextColumn) -> pa.Array:
        is_present = literals.kinds != 0
        if (
            self._is_feature
            and np.count_nonzero(is_present) < len(is_present)
            and "" not in self._markers
        ):
            is_present |= empty_strings(literals.cells)
        if self._markers:
            is_present &= ~self._is_marker(literals.numbers) | (literals.cells.tags == Tag.STRING)
        return cells.strings(is_present)

    def _text(self, column: Cells) -> pa.Array:
        if not isinstance(column, TextColumn) and is_list_type(column.type):
            is_codes = pa.types.is_integer(column.type.value_type)
            return column.cast(_TOKENS) if is_codes else column
        if self._is_plain(column, is_string_type):
            return column.cast(pa.string())
        literals = self.classify(column)
        strings = self._present_strings(literals, literals.cells)
        is_list = literals.where(Kind.ARRAY)
        if not is_list.any():
            return strings
        texts = strings.to_pylist()
        tokens: list[list[str] | None] = [None] * len(texts)
        for row in np.flatnonzero(is_list).tolist():
            items = json.loads(texts[row], strict=False, parse_int=str, parse_float=str)
            tokens[row] = tokens_of(items)
        if self._column.splits_lists:
            pairs = zip(texts, tokens, strict=True)
            return pa.array(
                [t if each is None else " ".join(each) for t, each in pairs], pa.string()
            )
        lists = pa.array(tokens, _TOKENS)
        if lists.null_count == strings.null_count:
            return lists
        return pa.UnionArray.from_sparse(arrays.from_numpy(is_list.view(np.int8)), [strings, lists])

    def seconds(self, column: Cells, form: DateForm) -> tuple[np.ndarray, DateForm]:
        """The times, with NaN where there is none, and what is now known of their form."""
        if not isinstance(column, TextColumn) and pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        if not isinstance(column, TextColumn) and isinstance(column.type, arrays.TICKS):
            return arrays.to_seconds(column), form
        if self._is_plain(column, pa.types.is_integer) and form.compact is False:
            return arrays.to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan), form
        literals = self.classify(column)
        seconds, is_number = literals.numbers.copy(), literals.is_number
        present = literals.has_value.copy()
        if self._markers:
            present &= ~self._is_marker(seconds)
            seconds[~present], is_number = np.nan, is_number & present
        if form.compact is None:
            form = form.after_numbers(seconds[is_number][:_COMPACT_SAMPLE].tolist())
        if form.compact:
            distinct, places = np.unique(seconds[is_number], return_inverse=True)
            seconds[is_number] = np.array([*map(compact_seconds, distinct.tolist())])[places]
        if (written := present & ~is_number).any():
            seconds[written], form = form.read(literals.texts(written))
        self._refuse(literals, present & ~np.isfinite(seconds), form.why_not)
        return seconds, form


def tokens_of(items: Iterable[Any]) -> list[str]:
    """A list's items as text. Half of a surrogate pair becomes "?", as in any JSON string."""
    return [str(item).encode(errors="replace").decode() for item in items if item is not None]


def _trimmed(literals: Literals) -> TextColumn:
    """Make 2.0 the category 2, since pandas adds ".0" in a column of codes that has holes."""
    cells = literals.cells
    is_whole = literals.where(Kind.WHOLE) & (cells.tags != int(Tag.STRING))
    if not len(rows := np.flatnonzero(is_whole & (cells.ends - cells.starts > 2))):
        return cells
    ends = cells.ends.copy()
    ends[rows] -= 2 * np.isin(cells.heap[ends[rows] - 2], list(b".,"))
    return TextColumn(cells.heap, cells.starts, ends, cells.tags)


def _composed(strings: pa.Array) -> pa.Array:
    """The strings in NFC, so that an accent is one value however it was typed."""
    if pa.types.is_dictionary(strings.type):
        values = _composed(strings.dictionary)
        return pa.DictionaryArray.from_arrays(strings.indices, values, safe=False)
    if not pa.types.is_string(strings.type) or strings.null_count == len(strings):
        return strings
    if arrays.string_parts(strings)[1].max(initial=0) < 0x80:
        return strings
    encoded = strings.dictionary_encode()
    values = [unicodedata.normalize("NFC", value) for value in encoded.dictionary.to_pylist()]
    return arrays.from_strings(values).take(encoded.indices)
