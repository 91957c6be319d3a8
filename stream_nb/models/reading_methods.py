"""How a model's own methods apply its schema, and add to it when a new feature needs that."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_nb.frames.frame import Frame
from stream_nb.frames.series import NumpySeries, as_series, first_value, sample
from stream_nb.models.editing import has_feature
from stream_nb.models.internals import Internals
from stream_nb.models.reading import method_schema
from stream_nb.models.values import learned_categories
from stream_nb.notices import Code, Notices, to_warnings
from stream_nb.records.nesting import flattened
from stream_nb.schema import Column, Role, Schema
from stream_nb.schema.methods import MethodReader, new_column
from stream_nb.schema.names import respelled
from stream_nb.schema.schema import kept
from stream_nb.schema.spellings import MOSTLY_UNKNOWN, tell_of_unknown

if TYPE_CHECKING:
    from stream_nb.engine.core import Core
    from stream_nb.models.inputs import Inputs

TIMESTAMPS = Code(
    "timestamps",
    "feature {subject!r} holds timestamps and is left out; declare it as Ignore() to confirm that, "
    "or as Categorical()",
)
_MOST_MET = 100_000
_LEAST_ROWS = 10  # Fewer say too little of a column.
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
        self._schema, self._met = Schema(), set()
        self.schema = schema
        # A model with one family for every feature takes each value as it comes.
        layout = self._shown.layout
        block = self._shown.router.blocks[layout.nominal]
        infers = (
            layout.nominal != layout.numeric and block.tables and not block.family.is_vocabulary
        )
        self._nominals = block.tables[0] if infers else None

    def _tell(self, stacklevel: int = 1) -> None:
        for notice in self._state.notices.take():
            to_warnings(notice, stacklevel + 1)

    def _method_reader(self) -> MethodReader:
        while self._read is None or self._state.reader is None:
            schema = self.schema
            reader = MethodReader(method_schema(self, schema))
            if schema is self.schema:  # Another thread may have changed it meanwhile.
                self._state.reader = reader
                self._read = reader.read if reader.has_work else _as_given
        return self._state.reader

    def _meet(self, record: Mapping[Any, Any], known: int) -> bool:
        """Show the schema the features after the `known`, and say whether it has changed.

        The caller holds the lock, and has staged the record.
        """
        flat, names = flattened(record, self._core.ignored), self._nominals.keys
        declared, before = self._arguments["features"] or (), self.schema
        new = {
            name: column
            for name in map(names.__getitem__, range(known, len(names)))
            if (column := new_column(flat.get(name)))
            and not (name in declared or name in before.columns)
        }
        self._add_columns(new)
        return self.schema != before

    def _read_new(self, record: Mapping[Any, Any]) -> dict[Any, Any]:
        flat = flattened(record, self._core.ignored)
        firsts = {n: x for n, x in flat.items() if isinstance(x, str) and n not in self._met}
        if new := self._new_columns(firsts):
            with self._core.lock:
                self._add_columns(new)
            self._tell()
            flat = self.read_record(flat)
        self._note_met(firsts)
        return flat

    def _new_columns(self, firsts: Mapping[Hashable, Any]) -> dict[Hashable, Column]:
        """Return the columns that the schema needs, given the first values of some features."""
        found = {name: column for name, first in firsts.items() if (column := new_column(first))}
        with self._core.lock:
            return {
                name: column
                for name, column in found.items()
                if not (name in self.schema.columns or has_feature(self._core, name))
            }

    def _note_met(self, names: Iterable[Hashable]) -> None:
        if len(self._met) > _MOST_MET:
            self._met.clear()
        self._met.update(names)

    def _add_columns(self, columns: Mapping[Hashable, Column]) -> None:
        if columns:
            self.schema += kept(columns)
        for name, column in columns.items():
            if column.role == Role.IGNORED:
                self._state.notices.add(TIMESTAMPS, name)

    @contextlib.contextmanager
    def frame_to_learn(self, X: Any, t: Any) -> Iterator[Frame]:
        """Yield X as the schema reads it. New columns join the schema once they are learned."""
        frame = self.frame(X, t)
        if self._has_schema:
            _read(frame, self._method_reader())
        firsts = {} if self._nominals is None else self._first_values(frame)
        if new := self._new_columns(firsts) if firsts else {}:
            _read(frame, MethodReader(Schema(new)))
        yield frame
        self._note_met(firsts)
        if new:
            with self._core.lock:
                self._add_columns(new)
            self._tell(4)

    def _first_values(self, frame: Frame) -> dict[Hashable, Any]:
        firsts = {}
        for name, series in frame.named_series:
            if name not in self._met and (first := first_value(series)) is not None:
                is_codes = type(first) is int and frame.is_categorical(name)
                firsts[name] = frame.values_of(name, series) if is_codes else first
        return firsts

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


def _as_given(record: dict[Any, Any]) -> dict[Any, Any]:
    return record


def _read(
    frame: Frame, reader: MethodReader, given_as: Mapping[Hashable, Hashable] | None = None
) -> None:
    """Rename, drop and convert a frame's dense columns. Those that fit are not copied."""
    if not (frame.named_series and reader.has_work):
        return
    ours, read = reader.respelled(dict(frame.named_series)), []
    for written, series in frame.named_series:
        name = ours.get(written, written)
        if reader.is_left_out(name):
            continue
        is_mixed = isinstance(series, NumpySeries) and series.holds_objects
        if (first := first_value(series)) is not None and (is_mixed or reader.changes(name, first)):
            values = frame.values_of((given_as or {}).get(written, written), series)
            series = as_series(reader.read_column(name, values), "column {}", name)
        read.append((name, series))
    frame.use_series(read)
