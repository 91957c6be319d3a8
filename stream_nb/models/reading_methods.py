"""How a model's own methods apply its schema, and add to it when a new feature needs that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from stream_nb.errors import RecordError, Refusal, brief
from stream_nb.frames.frame import Frame
from stream_nb.frames.series import NumpySeries, Series, as_series, first_value, sample
from stream_nb.models.editing import has_feature
from stream_nb.models.internals import Internals
from stream_nb.models.reading import method_schema
from stream_nb.models.values import learned_categories
from stream_nb.notices import Notices, to_warnings
from stream_nb.records.nesting import flattened
from stream_nb.schema import Column, Reading, Role, Schema
from stream_nb.schema.catalog import LEFT_OUT_COLUMN
from stream_nb.schema.checks import MOSTLY_UNKNOWN, tell_of_unknown
from stream_nb.schema.inference import SAMPLE_RECORDS
from stream_nb.schema.methods import MethodReader, new_column
from stream_nb.schema.names import respelled
from stream_nb.schema.schema import USUAL, kept
from stream_nb.schema.trials import MOST_TRIALS, Trial, age, is_word, revised_name
from stream_nb.schema.values import as_cell

if TYPE_CHECKING:
    from stream_nb.engine.core import Core
    from stream_nb.models.inputs import Inputs

_MOST_MET = 100_000
_LEAST_ROWS = 10  # Fewer say too little of a column.
_LEAST_LEAKED_ROWS = 100  # In fewer, a feature may equal the label by chance.
_GLANCED, _SAMPLED = 3, 50


@dataclass
class _State:
    """Holds what a model's methods keep between calls. It is never saved or copied."""

    notices: Notices = field(default_factory=lambda: Notices(None))
    reader: MethodReader | None = None


class ReadingMethods(Internals):
    _state: _State

    def _use_core(self, core: Core, schema: Schema) -> None:
        self._core, self._state, self._read = core, _State(), None
        self._schema, self._met, self._trials = Schema(), set(), {}
        self.schema = schema
        # A model with one family for every feature takes each value as it comes.
        layout = self.engine.layout
        block = self.engine.router.blocks[layout.nominal]
        infers = (
            layout.nominal != layout.numeric and block.tables and not block.family.is_vocabulary
        )
        self._nominals = block.tables[0] if infers else None

    def take_over(self, other: Internals) -> None:
        """Become a model of the same settings, whose core has been given this one's lock."""
        with self._core.lock:
            self._use_core(other.core, self.schema)
            self.lineage = other.lineage

    def _tell(self, stacklevel: int = 1) -> None:
        for notice in self._state.notices.take():
            to_warnings(notice, stacklevel + 1)

    def _method_reader(self) -> MethodReader:
        while self._read is None or self._state.reader is None:
            schema = self.schema
            reader = MethodReader(method_schema(self, schema))
            if schema is self.schema:  # Another thread may have changed it meanwhile.
                self._state.reader = reader
                self._read = reader.read
                self._has_schema = self._has_schema and reader.has_work
        return self._state.reader

    def _meet(self, record: Mapping[Any, Any], known: int) -> bool:
        """Show the schema the features after the `known`, and say whether it has changed.

        The caller holds the lock, and has staged the record.
        """
        flat, names = flattened(record, self._core.ignored), self._nominals.keys
        declared, before = self._arguments["features"] or (), self.schema
        staged = {names[row] for row in range(known, len(names))}.difference(declared)
        firsts = {name: [flat.get(name)] for name in [*staged, *self._trials]}
        self._add_columns(self._new_columns(firsts, 1, staged))
        return self.schema != before

    def _read_new(self, record: Mapping[Any, Any]) -> dict[Any, Any]:
        flat = flattened(record, self._core.ignored)
        firsts = {n: [x] for n, x in flat.items() if isinstance(x, str) and self._is_open(n)}
        with self._core.lock:
            self._add_columns(new := self._new_columns(firsts, 1))
        if new:
            self._tell()
            flat = self.read_record(flat)
        self._note_met(firsts)
        return flat

    def _is_open(self, name: Hashable) -> bool:
        return name not in self._met or name in self._trials

    def _new_columns(
        self, firsts: Mapping[Hashable, Any], records: int, staged: Container[Hashable] = ()
    ) -> dict[Hashable, Column]:
        """Return the columns that the schema needs, given values of features that are new or on
        trial. The caller holds the lock, and the core has a row for those that are `staged`."""
        new, layout, trials = {}, self.engine.layout, self._trials
        numeric, nominal = layout.parts[layout.numeric][1], layout.parts[layout.nominal][1]
        takes_numbers = "categories" in nominal.takes and not numeric.is_vocabulary
        for name, values in firsts.items():
            if name not in trials:
                column = new_column(values, takes_numbers)
                is_due = takes_numbers and type(name) is str and _may_be_numbers(values)
                if not (column or is_due) or name in self.schema.columns:
                    continue
                if name not in staged and has_feature(self._core, name):
                    continue
                if column:
                    new[name] = column
                elif len(trials) < MOST_TRIALS:
                    trials[name] = Trial(Reading.CATEGORY, USUAL)
            if name in trials and (reading := _verdict(trials[name], values)):
                new[revised_name(name, reading)] = Column(reading=reading)
                del trials[name]
        age(trials, records)
        return new

    def _note_met(self, names: Iterable[Hashable]) -> None:
        if len(self._met) > _MOST_MET:
            self._met.clear()
        self._met.update(names)

    def _add_columns(self, columns: Mapping[Hashable, Column]) -> None:
        if columns:
            self.schema += kept(columns)
        for name, column in columns.items():
            if column.role == Role.IGNORED:
                self._state.notices.add(LEFT_OUT_COLUMN, name, what="timestamps")

    @contextlib.contextmanager
    def frame_to_learn(self, X: Any, t: Any, y: Any = None) -> Iterator[Frame]:
        """Yield X as the schema reads it. New columns join the schema once they are learned."""
        frame = self.frame(X, t)
        if self._has_schema:
            _read(frame, self._method_reader())
        if self._nominals is None or (self._met.issuperset(frame.given_names) and not self._trials):
            yield frame
            return
        firsts = self._first_values(frame)
        if firsts and isinstance(y, Sized):
            self._refuse_label(frame, firsts, y)
        with self._core.lock:
            new = self._new_columns(firsts, frame.length) if firsts else {}
        if new:
            _read(frame, MethodReader(USUAL.with_columns(new)))
        yield frame
        self._note_met(firsts)
        if new:
            with self._core.lock:
                self._add_columns(new)
            self._tell(4)

    def _first_values(self, frame: Frame) -> dict[Hashable, Any]:
        """Only a column that may hold numbers in strings has more than one value looked at."""
        firsts: dict[Hashable, Any] = {}
        for name, series in frame.named_series:
            if self._is_open(name) and (first := first_value(series)) is not None:
                firsts[name] = [first]
                if type(first) is int and frame.is_categorical(name):
                    firsts[name] = frame.values_of(name, series)
                elif _may_be_numbers([first]):
                    firsts[name] = sample(series, SAMPLE_RECORDS)
        return firsts

    def _refuse_label(self, frame: Frame, names: Container[Hashable], y: Any) -> None:
        """Refuse a new column that is the label itself, and will be absent when it matters."""
        labels, declared = frame.labelled(y).targets[0], self._arguments["features"] or ()
        assert labels is not None
        is_long = frame.length >= _LEAST_LEAKED_ROWS and len(frame.named_series) > 1
        label_name, sampled = getattr(y, "name", None), cache(partial(sample, labels))
        for name, series in frame.named_series:
            is_named = isinstance(name, str) and name == label_name
            if name in names and name not in declared and (is_named or is_long):
                is_same = _has_samples(series, sampled)
                if is_same and (is_named or len(set(sampled(SAMPLE_RECORDS))) > 1):
                    raise RecordError(
                        f"column {brief(name)} of X is the label itself; drop it, or declare it "
                        "in `features` if it really is known beforehand",
                        name,
                    )

    def frame_to_score(self, X: Any, t: Any = None, inputs: Inputs | None = None) -> Frame:
        """Return X as the schema reads it, with its names matched as a file's are."""
        frame, expected = self.frame(X, t), (inputs or self.inputs()).expected
        if ours := respelled(frame.given_names if frame.named_series else (), expected):
            frame.use_series([(ours.get(name, name), each) for name, each in frame.named_series])
        if self._has_schema:
            _read(frame, self._method_reader(), {name: given for given, name in ours.items()})
        return frame

    def pass_records_through(self) -> None:
        """Stop applying the schema in this copy's methods, as a reader now does that."""
        self._has_schema = False

    def _check_categories(self, frame: Frame, inputs: Inputs) -> None:
        """Only a column that fails a glance, and then a sample, has its categories listed."""
        engine = self.engine
        for name, series in frame.named_series if frame.length >= _LEAST_ROWS else ():
            family = inputs.families.get(name)
            is_listed = family and family.takes == ("categories",) and not family.buckets
            if not is_listed or self._state.notices.has(MOSTLY_UNKNOWN, name):
                continue
            for count in _GLANCED, _SAMPLED:
                values = sample(series, count)
                with self._core.lock:
                    known = sum(engine.knows_any({name: value}) for value in values)
                if 2 * known >= len(values):
                    break
            else:
                categories = set(learned_categories(self).get(name, ()))
                tell_of_unknown(self._state.notices, name, values, categories)


def _may_be_numbers(values: Any) -> bool:
    first = next(iter(values), None)
    return isinstance(first, str) and not is_word(as_cell(first))


def _verdict(trial: Trial, values: Iterable[Any]) -> Reading | None:
    cells = (as_cell(value) for value in values if isinstance(value, str))
    return next(filter(None, map(trial.verdict, cells)), None)


def _has_samples(series: Series, sampled: Callable[[int], list[Any]]) -> bool:
    try:
        return all(sample(series, count) == sampled(count) for count in (4, SAMPLE_RECORDS))
    except (Refusal, ValueError):  # The model will refuse it too, and say where.
        return False


def _read(
    frame: Frame, reader: MethodReader, given_as: Mapping[Hashable, Hashable] | None = None
) -> None:
    """Rename, drop and convert a frame's dense columns. Those that fit are not copied."""
    if not frame.named_series:
        return
    ours, read = reader.respelled(dict(frame.named_series)), []
    for written, series in frame.named_series:
        name = reader.field(ours.get(written, written)).name
        if name == reader.weight:
            frame.own_weights = series
        if reader.is_left_out(name):
            continue
        is_mixed = isinstance(series, NumpySeries) and series.holds_objects
        if (first := first_value(series)) is not None and (is_mixed or reader.changes(name, first)):
            values = frame.values_of((given_as or {}).get(written, written), series)
            series = as_series(reader.read_column(name, values), "column {}", name)
        read.append((name, series))
    frame.use_series(read)
