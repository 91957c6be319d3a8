"""Chooses each column's reading and converts its values, for batches and for dicts alike."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Kind
from stream_nb.cells.text_column import Literals, TextColumn
from stream_nb.errors import brief
from stream_nb.records import arrays
from stream_nb.sources.options import ModelReadOptions, Reading, flag
from stream_nb.sources.reading import advice, guess
from stream_nb.sources.reading.convert import (
    ARROW_TYPES,
    Converter,
    classify,
    empty_strings,
    is_list_type,
    is_string_type,
)
from stream_nb.sources.reading.times import DateForm
from stream_nb.sources.transport.feed import Column

SAMPLE_RECORDS = 1000
# The row from which a reading holds, the reading, and any advice about it.
Choice = tuple[int, Reading, str | None]


class Values:
    """What is known of how a source writes its values. Choosing a reading changes none of it."""

    def __init__(self, options: ModelReadOptions, imposed: Mapping[Hashable, Reading]) -> None:
        self.options = options
        self.declared = {name for _, name in options.named()}
        self.imposed = {name: Reading(r) for name, r in imposed.items() if r != Reading.EMPTY}
        self.decimal = options.decimal or options.usual_decimal
        self.dates = DateForm.given(options.dates)
        # The readings of a source whose ids and labels are matched with this one's.
        self.partner: Mapping[Hashable, Reading] = {}

    def converter(self, name: Hashable, faults: dict[int, str]) -> Converter:
        return Converter(name, faults, self.options, self.decimal)

    def _classify(self, name: Hashable, column: Column) -> Literals:
        return classify(column, self.decimal, self.options.missing_in(name))

    def is_guessed(self, name: Hashable) -> bool:
        return name not in self.declared and name not in self.imposed

    @cached_property
    def distinctions(self) -> list[frozenset[Hashable]]:
        """Besides its reading, a column's name bears on its values only by being in these."""
        options = self.options
        for_values = [options.unmarked, options.uncomposed, options.split_lists, options.from_model]
        for_readings = [options.learned if options.scoring else (), self.declared]
        flags = [options.numeric, options.text, options.string, {options.label, options.id}]
        sets = [frozenset(names) - {None} for names in [*for_values, *for_readings, *flags]]
        return list(dict.fromkeys(filter(None, sets)))

    def has_value(self, name: Hashable, column: Column) -> np.ndarray:
        if not isinstance(column, TextColumn):
            present = arrays.is_valid(column)
            if pa.types.is_floating(column.type):
                numbers = arrays.to_numpy(column.cast(pa.float64()), np.float64, np.nan)
                present = ~np.isnan(numbers)
        elif self.is_guessed(name):
            present = self._classify(name, column).kinds > int(Kind.BLANK)
        else:
            present = self._classify(name, column).kinds > int(Kind.MISSING)
            if name not in (self.options.label, self.options.id):
                present |= empty_strings(column)
        return present

    def first_choice(self, name: Hashable, column: Column, sample_size: int) -> Choice | None:
        """From the column's values among the first rows, or else its first value, if it has any."""
        present = self.has_value(name, column)
        if not present.any():
            return None
        first = int(present.argmax())
        start = 0 if first < sample_size else first
        return start, *self.choose(name, column[start : max(sample_size, first + 1)])

    def sorts(self, name: Hashable, sample: TextColumn) -> np.ndarray:
        """As `guess.sorts`, for any column that `distinctions` don't tell from this one."""
        if self.options.reading_of(name) or name in self.imposed:
            return np.full(len(sample), guess.MIXED + 1)
        if name in self.declared:
            return np.full(len(sample), guess.MIXED)
        return guess.sorts(self._classify(name, sample))

    def choose_decimal(self, samples: Mapping[str, TextColumn], delimiter: str) -> str | None:
        """What a file proves comes before what the model remembers. Returns any warning."""
        options = self.options
        if options.decimal is not None:
            return None
        candidates = samples.keys() - self.declared.difference(options.numeric)
        proven, doubtful = guess.decimal_marks(samples[name] for name in candidates)
        if len(proven) == 1:
            (self.decimal,) = proven
        elif doubtful and self.decimal != "," and delimiter == ";":
            return (
                "numbers such as 1.234 are read with a decimal point; "
                "pass --decimal , if the point marks thousands"
            )
        elif doubtful and self.decimal == "," and delimiter == "," and len(samples) > 1:
            return (
                "numbers such as 1.234 are read with a decimal comma, as the model's were; "
                "pass --decimal . if the point is the decimal mark"
            )
        return None

    def choose(self, name: Hashable, sample: Column) -> tuple[Reading, str | None]:
        """The reading of a column that has a value in the sample, and any advice about it."""
        options = self.options
        if settled := options.reading_of(name) or self.imposed.get(name):
            return settled, None
        if name in (options.id, options.label) and self.partner.get(name) in ARROW_TYPES:
            return self.partner[name], None
        if name in self.declared:
            from_text = name == options.label and name not in options.categorical
            return guess.key_reading(self._classify(name, sample), from_text=from_text), None
        reading, warning = self._guess(name, sample)
        if options.scoring and name not in options.learned:  # It can only be a word's count.
            is_count = reading in (Reading.NUMERIC, Reading.BOOLEAN)
            return reading if is_count else Reading.IGNORED, None
        return reading, warning

    def _guess(self, name: Hashable, sample: Column) -> tuple[Reading, str | None]:
        if not isinstance(sample, TextColumn) and (typed := guess.reading_of_type(sample.type)):
            return typed, _on_type(name, typed, sample.type)
        literals = self._classify(name, sample)
        has_value = literals.kinds > int(Kind.BLANK)
        reading = guess.feature_reading(literals) if has_value.any() else Reading.CATEGORY
        if reading == Reading.TIMESTAMP:
            texts = literals.cells.strings(has_value).drop_null().to_pylist()
            return reading, advice.on_timestamps(name, texts)
        if reading == Reading.IGNORED:
            return reading, _on_type(name, reading, pa.list_(pa.string()))
        code = guess.is_mostly_numbers(literals) and guess.code_among_numbers(literals)
        return reading, advice.on_codes(name, code) if code else None


def _on_type(name: Hashable, reading: Reading, kind: pa.DataType) -> str | None:
    if reading == Reading.TIMESTAMP:
        is_moment = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        return advice.on_timestamps(name, [] if is_moment else None)
    if reading != Reading.IGNORED:
        return None
    if is_list_type(kind) and (
        is_string_type(kind.value_type) or pa.types.is_integer(kind.value_type)
    ):
        return f"holds lists and is left out; pass {flag('text', name)} to learn from their items"
    return f"is left out, since its type is {brief(str(kind))}"
