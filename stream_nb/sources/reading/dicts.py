"""Reads dicts one at a time, with the names, readings and converters that batches have."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.errors import RecordError, brief
from stream_nb.records.nesting import flattened
from stream_nb.records.remembered import MAX_NAME, numbers_among
from stream_nb.sources.options import Reading
from stream_nb.sources.reading.advice import WATCHED_VALUES
from stream_nb.sources.reading.columns import Columns
from stream_nb.sources.reading.convert import tokens_of
from stream_nb.sources.reading.fields import Field, FieldReader, Fit, Role, read_fields
from stream_nb.sources.reading.plain import (
    Unsettled,
    as_cells,
    is_temporal,
    plain,
    temporal_seconds,
)
from stream_nb.sources.reading.times import seconds_of
from stream_nb.sources.reading.values import SAMPLE_RECORDS

Record = tuple[dict[Hashable, Any], Any, Any, float | None]

_FITS = {
    Reading.NUMERIC: Fit.NUMBERS,
    Reading.INTEGER: Fit.WHOLES,
    Reading.BOOLEAN: Fit.BOOLEANS,
    Reading.CATEGORY: Fit.STRINGS,
    Reading.TEXT: Fit.STRINGS,
    Reading.EMPTY: Fit.UNDECIDED,
}
# After the first records, one in so many is looked at for advice. A prime falls in with no cycle.
_WATCH_EVERY = 251
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_NUMBER = re.compile(rf"{_WHOLE.pattern}(\.[0-9]+)?")


class DictReader(FieldReader):
    """Nothing is settled by a record until all of it has been read, so a bad one leaves no mark."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._names, self._values = columns, columns.names, columns.values
        self._options = options = columns.options
        super().__init__(options.label, options.id, options.time)
        self._roles: dict[Hashable, Role] = {
            options.label: Role.LABEL,
            options.id: Role.ID,
            options.time: Role.TIME,
        }
        self._roles.pop(None, None)
        self._markers = frozenset([*options.markers, *numbers_among(options.markers)])
        self._by_name: dict[Any, Field] = {}
        self._is_marked, self._marked_dates = False, self._values.dates
        self._go_back: Callable[[], None] | None = None
        self._watched = 0
        self._convert_cached = lru_cache(4096, typed=True)(self._convert_as_cell)

    def sample(self, records: Sequence[Any]) -> None:
        """Choose readings from the first records of a list."""
        samples: dict[Hashable, list[Any]] = {}
        for record in islice(records, SAMPLE_RECORDS):
            with contextlib.suppress(RecordError):
                flat = _flat(record) if isinstance(record, Mapping) else {}
                for written, value in flat.items():
                    name = self._name(written, flat)
                    if self._names.is_due(name, 1):
                        self._names.adopt(written, name)
                        samples.setdefault(name, []).append(value)
        for name, values in samples.items():
            if self._names.readings[name] == Reading.EMPTY:
                self._settle(name, *self._choose(name, values))
        self._learn_dates(samples.get(self._options.time, []))
        if samples:
            self._columns.is_sampled = True
            self._columns.require_features()

    def _watch(self, read: Record) -> None:
        self._watched += 1
        self._until_watch = 1 if self._watched < WATCHED_VALUES else _WATCH_EVERY
        self._columns.watch({name: [value] for name, value in read[0].items()}, [read[1]], 1)

    def mark(self) -> None:
        """The names are copied only if a record is about to change them."""
        self._is_marked, self._marked_dates, self._go_back = True, self._values.dates, None

    def undo(self) -> None:
        if self._go_back is not None:
            self._go_back()
            self._values.dates, self._fields, self._by_name = self._marked_dates, {}, {}

    def _read_slowly(self, given: Mapping[Any, Any]) -> Record:
        """For a record that is nested, or has new names, first values or a new form of date."""
        record = _flat(given)
        with contextlib.suppress(Unsettled):
            if (read := read_fields(record, self._fields)) is not None:
                return read
        names, dates = self._names, self._values.dates
        fields: dict[Hashable, Field] = {}
        fresh: dict[Hashable, tuple[Field, Reading, str | None]] = {}
        passed_over = []
        try:
            for written, value in record.items():
                name = self._name(written, record)
                if not names.is_due(name, 1):
                    passed_over.append(name)
                    continue
                reading, advice = names.readings.get(name) or names.preset(name), None
                if name == self._options.time:
                    self._learn_dates([value])
                elif reading != Reading.EMPTY and name in self._by_name:
                    fields[written] = self._by_name[name]
                    continue
                if reading == Reading.EMPTY:
                    reading, advice = self._choose(name, [value])
                if reading == Reading.EMPTY:
                    record[written] = None
                if name not in fresh or fresh[name][1] == Reading.EMPTY:
                    fresh[name] = self._field(name, reading), reading, advice
                fields[written] = fresh[name][0]
            read = read_fields({written: record[written] for written in fields}, fields)
        except RecordError:
            self._values.dates = dates
            raise
        assert read is not None
        self._adopt(fields, fresh, passed_over)
        return read

    def _adopt(
        self,
        fields: dict[Hashable, Field],
        fresh: dict[Hashable, tuple[Field, Reading, str | None]],
        passed_over: list[Hashable],
    ) -> None:
        names = self._names
        is_new = any(written not in names.known for written in fields)
        if self._is_marked and self._go_back is None and (fresh or is_new):
            self._go_back = names.save()
        self._columns.is_sampled = True
        for written, field in fields.items():
            if written not in names.known:
                names.adopt(written, field.name)
        self._fields |= fields
        for name, (field, reading, advice) in fresh.items():
            self._by_name[name] = field
            self._settle(name, reading, advice)
        for name in passed_over:
            names.pass_over(name, 1)
        if names.is_full:
            names.sightings.update({name: each.sightings for name, each in self._by_name.items()})
            self._fields, self._by_name = {}, {}
            self._columns.make_room()

    def _name(self, written: Hashable, record: Mapping[Hashable, Any]) -> Hashable:
        known = self._names.known
        if written in known:
            return known[written]
        if isinstance(written, str) and len(written) > MAX_NAME:
            raise RecordError(f"a field's name is over the limit of {MAX_NAME} bytes", written)
        return self._names.match(
            written,
            lambda name: any(
                other != written and value is not None and known.get(other, other) == name
                for other, value in record.items()
            ),
        )

    def _choose(self, name: Hashable, values: list[Any]) -> tuple[Reading, str | None]:
        values = [value for value in map(plain, values) if value is not None]
        if self._is_free_number(name, values):  # Words and ids as keys make these by the thousand.
            return Reading.NUMERIC, None
        cells = as_cells(values or [None])
        if not self._values.has_value(name, cells).any():
            return Reading.EMPTY, None
        reading, advice = self._values.choose(name, cells)
        if not self._keeps_type(name):
            return reading, advice
        if reading == Reading.CATEGORY and set(map(type, values)) <= {int, float}:
            return Reading.NUMERIC, None
        return Reading.CATEGORY if reading == Reading.TIMESTAMP else reading, None

    def _is_free_number(self, name: Hashable, values: list[Any]) -> bool:
        is_number = len(values) == 1 and type(values[0]) in (int, float)
        return is_number and self._values.is_guessed(name) and values[0] not in self._markers

    def _keeps_type(self, name: Hashable) -> bool:
        """Whether it is a label or a category, and nothing says of what type."""
        options = self._options
        is_key = name == options.label or name in options.categorical or name in options.any_key
        return is_key and name not in self._values.imposed and not options.reading_of(name)

    def _settle(self, name: Hashable, reading: Reading, advice: str | None) -> None:
        self._names.settle(name, reading)
        if advice:
            self._columns.advisor.warn(name, advice)

    def _learn_dates(self, times: list[Any]) -> None:
        if times := [plain(time) for time in times if not is_temporal(time)]:
            converter = self._values.converter(self._options.time, {})
            _, self._values.dates = converter.seconds(as_cells(times), self._values.dates)

    def _field(self, name: Hashable, reading: Reading) -> Field:
        role = self._roles.get(name, Role.FEATURE)
        fit = _FITS.get(reading, Fit.SKIPPED)
        convert: Callable[[Any], Any] = partial(self._convert, name, reading)
        if role == Role.TIME:
            fit = Fit.NUMBERS if self._values.dates.compact is False else Fit.NOTHING
            convert = self._seconds
        elif role == Role.ID:
            convert = partial(self._id, name, reading)
        elif self._keeps_type(name) and fit not in (Fit.SKIPPED, Fit.UNDECIDED):
            fit, convert = Fit.KEYS, partial(self._key, name)
        return Field(name, role, fit, self._markers, convert)

    def _key(self, name: Hashable, value: Any) -> Any:
        value = plain(value)
        if isinstance(value, int | float) and abs(value) != math.inf:
            return None if value in self._markers else value
        reading = Reading.NUMERIC if isinstance(value, float) else Reading.CATEGORY
        return self._convert(name, reading, value)

    def _id(self, name: Hashable, reading: Reading, value: Any) -> Any:
        """An id takes the type of those before it if it can, so that 7 finds "7"."""
        value = plain(value)
        if type(value) is int and reading == Reading.CATEGORY and value.bit_length() < 256:
            return None if value in self._markers else str(value)
        if isinstance(value, str) and reading != Reading.CATEGORY and value[:1].isalpha():
            return None if value in self._markers else value
        try:
            return self._convert(name, reading, value)
        except RecordError:
            if isinstance(value, list):
                raise
            return value

    def _convert(self, name: Hashable, reading: Reading, value: Any) -> Any:
        """The commonest odd values are read here, and the rest as a batch of one."""
        value, options = plain(value), self._options
        if value is None or (isinstance(value, str | int | float) and value in self._markers):
            return None
        if reading == Reading.TEXT and isinstance(value, list | tuple):
            tokens = _tokens(name, value)
            return " ".join(tokens) if name in options.split_lists else tokens
        if isinstance(value, tuple | bytes) and reading == Reading.CATEGORY:
            return value
        if isinstance(value, str) and value and _FITS[reading] == Fit.STRINGS:
            value = value.encode(errors="replace").decode()
            is_kept = reading == Reading.TEXT or name == options.id or name in options.uncomposed
            return value if is_kept else unicodedata.normalize("NFC", value)
        if reading == Reading.NUMERIC and self._is_number(value):
            return None if float(value) in self._markers else float(value)
        if reading == Reading.INTEGER and type(value) in (int, str) and self._is_whole(value):
            return None if int(value) in self._markers else int(value)
        is_short = isinstance(value, int | float) or (isinstance(value, str) and len(value) < 64)
        return (self._convert_cached if is_short else self._convert_as_cell)(name, reading, value)

    def _is_number(self, value: Any) -> bool:
        if isinstance(value, str):
            return bool((_WHOLE if self._values.decimal == "," else _NUMBER).fullmatch(value))
        return type(value) in (int, float) and abs(value) < 1e300

    def _is_whole(self, value: int | str) -> bool:
        return bool(_WHOLE.fullmatch(value)) if isinstance(value, str) else abs(value) < 2**63

    def _convert_as_cell(self, name: Hashable, reading: Reading, value: Any) -> Any:
        faults: dict[int, str] = {}
        array = self._values.converter(name, faults).convert(as_cells([value]), reading)
        if faults:
            raise RecordError(faults[0], None if name in self._roles else name)
        return array[0].as_py()

    def _seconds(self, value: Any) -> float | None:
        if type(value) is datetime:
            return seconds_of(value)
        if is_temporal(value):
            return temporal_seconds(value)
        value, dates = plain(value), self._values.dates
        if value is None or (isinstance(value, str | int | float) and value in self._markers):
            return None
        if self._is_number(value) and dates.compact is False:
            return float(value)
        is_date = isinstance(value, str) and not value.isdecimal()
        if is_date and not math.isnan(seconds := dates.seconds(value)):
            if dates.after_texts([value]) is not dates:
                raise Unsettled
            return seconds
        faults: dict[int, str] = {}
        converter = self._values.converter(self._options.time, faults)
        times, later = converter.seconds(as_cells([value]), dates)
        if later != dates:
            raise Unsettled
        if faults:
            raise RecordError(faults[0])
        return None if math.isnan(times[0]) else float(times[0])


def _flat(record: Mapping[Any, Any]) -> dict[Hashable, Any]:
    if not isinstance(record, Mapping):
        raise RecordError(f"a record must be a dict, not {brief(record)}")
    flat = flattened(record)
    if len(flat) > MAX_COLUMNS:
        raise RecordError(f"the record has over {MAX_COLUMNS:,} different fields")
    return flat


def _tokens(name: Hashable, items: Sequence[Any]) -> list[str]:
    try:
        return tokens_of(item for item in items if item == item)
    except (RecursionError, ValueError, TypeError):
        raise RecordError(f"column {brief(name)} holds a list that is not of words", name) from None
