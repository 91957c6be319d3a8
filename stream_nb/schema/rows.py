"""The row executor, which reads dicts one at a time as a batch of them would be read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import islice
from typing import Any

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.errors import RecordError, brief
from stream_nb.records.nesting import flattened
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.checks import JUDGED_VALUES, Checks
from stream_nb.schema.fields import Field, FieldReader, Unsettled, read_fields
from stream_nb.schema.inference import SAMPLE_RECORDS
from stream_nb.schema.names import MAX_NAME
from stream_nb.schema.schema import Reading
from stream_nb.schema.trials import age
from stream_nb.schema.values import ValueConverter, as_cell, as_cells, plain

Record = tuple[dict[Hashable, Any], Any, Any, float | None]  # features, label, id and time

# After the first records, one in so many is checked. A prime falls in with no cycle.
_WATCH_EVERY = 251


class RowExecutor(FieldReader):
    """Settles nothing by a record until all of it has been read, so a bad one leaves no mark."""

    def __init__(self, catalog: Catalog, checks: Checks) -> None:
        schema = catalog.schema
        super().__init__(schema.label, schema.id, schema.time, catalog.trials)
        self._catalog, self._checks, self._values = catalog, checks, ValueConverter(catalog)
        self._by_name: dict[Any, Field] = {}
        self._is_marked, self._marked_dates = False, catalog.dates
        self._go_back: Callable[[], None] | None = None
        self._watched = self._marked_labels = 0

    def sample(self, records: Sequence[Any]) -> None:
        """Choose readings from the first records of a list."""
        catalog = self._catalog
        samples: dict[Hashable, list[Any]] = {}
        for record in islice(records, SAMPLE_RECORDS):
            with contextlib.suppress(RecordError):
                for written, value in (flat := _flat(record)).items():
                    name = self._name(written, flat)
                    if name in samples and catalog.spelled.get(written) == name:
                        samples[name].append(value)
                    elif catalog.is_due(name, 1):
                        catalog.adopt(written, name)
                        samples.setdefault(name, []).append(value)
        for name, values in samples.items():
            if catalog.readings[name] == Reading.EMPTY:
                catalog.choose(name, self._infer(name, values), None)
        self._values.learn_dates(samples.get(catalog.schema.time, []))
        if samples:
            catalog.is_sampled = True
            self._checks.require_features()

    def read_weight(self, record: Mapping[Any, Any]) -> float | None:
        """Return the weight of a record that has been read, or None if it is missing."""
        catalog = self._catalog
        if not catalog.has_weights:
            return 1
        for written, value in _flat(record).items():
            if catalog.spelled.get(written) == catalog.schema.weight and value is not None:
                return self._values.convert(catalog.schema.weight, Reading.NUMERIC, value)
        return None

    def mark(self) -> None:
        """Note the point that `undo` goes back to. The catalog is copied only if it changes."""
        self._is_marked, self._marked_dates, self._go_back = True, self._catalog.dates, None
        self._marked_labels = len(self._catalog.labels.met)

    def undo(self) -> None:
        """Forget what has been settled since `mark`, as for records that were refused."""
        self._catalog.labels.keep_first(self._marked_labels)
        if self._go_back is not None:
            self._go_back()
            self._catalog.dates, self._fields, self._by_name = self._marked_dates, {}, {}

    def _watch(self, read: Record) -> None:
        self._watched += 1
        self._until_watch = 1 if self._watched < 5 * JUDGED_VALUES else _WATCH_EVERY
        self._checks.watch({name: [value] for name, value in read[0].items()}, 1)

    def _read_slowly(self, given: Mapping[Any, Any]) -> Record:
        """Read a record that is nested, or has new names, first values or a new form of date."""
        record = _flat(given)
        if self._catalog.trials:
            self._try_readings(record)
        with contextlib.suppress(Unsettled):
            if (read := read_fields(record, self._fields)) is not None:
                return read
        catalog, dates = self._catalog, self._catalog.dates
        fields: dict[Hashable, Field] = {}
        fresh: dict[Hashable, tuple[Field, Reading, Any]] = {}
        passed_over = []
        try:
            for written, value in record.items():
                name = self._name(written, record)
                if not catalog.is_due(name, 1):
                    passed_over.append(name)
                    continue
                reading = catalog.readings.get(name) or catalog.preset(name)
                if name == catalog.schema.time:
                    self._values.learn_dates([value])
                elif reading != Reading.EMPTY and name in self._by_name:
                    fields[written] = self._by_name[name]
                    continue
                if reading == Reading.EMPTY:
                    reading = self._infer(name, [value])
                if reading == Reading.EMPTY:
                    record[written] = None
                if name not in fresh or fresh[name][1] == Reading.EMPTY:
                    fresh[name] = self._values.field(name, reading), reading, value
                fields[written] = fresh[name][0]
            read = read_fields({written: record[written] for written in fields}, fields)
        except RecordError:
            catalog.dates = dates
            raise
        assert read is not None
        self._adopt(fields, fresh, passed_over)
        return read

    def _try_readings(self, record: Mapping[Hashable, Any]) -> None:
        catalog = self._catalog
        for written, value in record.items():
            trial = catalog.trials.get(name := self._name(written, record))
            if trial and value is not None and (reading := trial.verdict(as_cell(plain(value)))):
                if self._is_marked and self._go_back is None:
                    self._go_back = catalog.save()
                catalog.revise(name, reading)
                self._fields = {}
        age(catalog.trials, 1)

    def _adopt(
        self,
        fields: dict[Hashable, Field],
        fresh: dict[Hashable, tuple[Field, Reading, Any]],
        passed_over: list[Hashable],
    ) -> None:
        catalog = self._catalog
        new = [written for written in fields if written not in catalog.spelled]
        if self._is_marked and self._go_back is None and (fresh or new):
            self._go_back = catalog.save()
        catalog.is_sampled = True
        for written in new:
            catalog.adopt(written, fields[written].name)
        self._fields |= fields
        for name, (field, reading, value) in fresh.items():
            self._by_name[name] = field
            if catalog.readings[name] == Reading.EMPTY != reading:
                catalog.choose(name, reading, first := as_cell(plain(value)))
                if trial := catalog.trials.get(name):
                    trial.verdict(first)
                    trial.records_left -= 1
        for name in passed_over:
            catalog.pass_over(name, 1)
        if catalog.is_full:
            catalog.sightings.update({name: each.sightings for name, each in self._by_name.items()})
            self._fields, self._by_name = {}, {}
            catalog.make_room()

    def _name(self, written: Hashable, record: Mapping[Hashable, Any]) -> Hashable:
        spelled = self._catalog.spelled
        if written in spelled:
            return spelled[written]
        if isinstance(written, str) and len(written) > MAX_NAME:
            raise RecordError(f"a field's name is over the limit of {MAX_NAME} bytes", written)
        return self._catalog.match(
            written,
            lambda name: any(
                other != written and value is not None and spelled.get(other, other) == name
                for other, value in record.items()
            ),
        )

    def _infer(self, name: Hashable, given: list[Any]) -> Reading:
        values = [value for value in map(plain, given) if value is not None]
        column = self._catalog.schema.column(name)
        is_number = len(values) == 1 and type(values[0]) in (int, float)
        if is_number and column.is_inferred and not self._values.is_marker(values[0]):
            return Reading.NUMERIC  # Words and ids as keys make these by the thousand.
        cells = as_cells(values or [None])
        if not self._catalog.converter(name, {}).has_value(cells).any():
            return Reading.EMPTY
        reading = self._catalog.infer(name, cells)
        is_numbers = reading == Reading.CATEGORY and set(map(type, values)) <= {int, float}
        return Reading.NUMERIC if column.keeps_type and is_numbers else reading


def _flat(record: Mapping[Any, Any]) -> dict[Hashable, Any]:
    if not isinstance(record, Mapping):
        raise RecordError(f"a record must be a dict, not {brief(record)}")
    flat = flattened(record)
    if len(flat) > MAX_COLUMNS:
        raise RecordError(f"the record has over {MAX_COLUMNS:,} different fields")
    return flat
