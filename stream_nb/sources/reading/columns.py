"""Understands the columns of a source: their names, their readings and their values.

A reading is chosen once, from the sample or else from the column's first value, and never
changes. So no reading depends on where the batches after the first are cut.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping
from functools import cache, partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.cells.sparse_columns import SparseColumns
from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import SourceError, brief
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.sources.options import ModelReadOptions, Reading, ReadOptions, asked_for, fold
from stream_nb.sources.reading import sparse
from stream_nb.sources.reading.advice import Advisor
from stream_nb.sources.reading.convert import ARROW_TYPES
from stream_nb.sources.reading.names import Names, covers, instead_of
from stream_nb.sources.reading.times import DateForm
from stream_nb.sources.reading.values import SAMPLE_RECORDS, Choice, Values
from stream_nb.sources.rows import Rows, as_batch
from stream_nb.sources.transport.feed import Column, Feed, RawBatch

if TYPE_CHECKING:
    from stream_nb.sources.reading.expectation import Expectation

# With more features than this, a batch of JSON has only those that its records do.
_MOST_FILLED_IN = 256
_WATCHED = (Reading.NUMERIC, Reading.CATEGORY)


class Columns:
    def __init__(
        self,
        feed: Feed,
        options: ReadOptions,
        imposed: Mapping[Any, Reading],
        only_named: bool,
        check_names: bool = True,
    ) -> None:
        self.feed = feed
        self.options = ModelReadOptions.of(options)
        self.names = Names(self.options, imposed, only_named)
        self.values = Values(self.options, imposed)
        self.advisor = Advisor(feed)
        self.expectation: Expectation | None = None
        self.key_counts: list[int] = []  # The model's, when its spellings were last compared.
        self.last_remembered: object = None  # What a model's memory of them was last made from.
        self.is_sampled = False
        self._checked = not check_names
        self._codes = set(options.categorical).difference(options.string)
        self._first_values: dict[str, int] = {}  # Of the columns chosen in the latest batch.

    def anew(
        self, options: ReadOptions, imposed: Mapping[Any, Reading], only_named: bool
    ) -> Columns:
        """Columns for the rest of the source, which keep what is known of how it is written."""
        columns = Columns(self.feed, options, imposed, only_named, check_names=False)
        columns.values.decimal = self.values.decimal or columns.values.decimal
        columns.values.dates = self.values.dates
        return columns

    def give_labels_to(self, events: Columns) -> None:
        """Agree on the types of ids and labels. A label among the events must not be a feature."""
        self.values.partner, events.values.partner = events.readings, self.readings
        self.advisor.said = events.advisor.said
        events.names.ignore(self.options.label)

    @property
    def readings(self) -> dict[Any, Reading]:
        return self.names.readings

    @property
    def features(self) -> list[Any]:
        return list(self.names.features)

    def bookmark(self) -> Callable[[int], dict[str, Any]]:
        """Gives the state as it would be had the latest batch ended after so many rows."""
        first_values, values = self._first_values, self.values
        names = self.names.bookmark()
        forms = {
            "decimal": values.decimal,
            "dates": [values.dates.order, values.dates.compact],
            "sampled": self.is_sampled,
        }

        def state(done: int) -> dict[str, Any]:
            whole: dict[str, Any] = names() | forms
            later = {name for name, row in first_values.items() if row >= done}
            return whole | {
                "readings": whole["readings"] | dict.fromkeys(later, Reading.EMPTY),
                "features": [name for name in whole["features"] if name not in later],
            }

        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        values = self.values
        self.names.restore(state)
        self.is_sampled = state["sampled"] and self.feed.replayable
        if self.is_sampled:
            values.decimal = self.options.decimal or state["decimal"]
        if values.decimal not in (None, ".", ","):
            raise ValueError(f"{brief(values.decimal)} is not a decimal mark")
        if state["sampled"] and self.options.dates is None:
            values.dates = DateForm(*state.get("dates", [None, False]))

    def read(self, batch: RawBatch) -> Rows:
        columns = self._rename(batch)
        if self.feed.fixed_columns:
            self._check_names()
        first_values = self._first_values = self._choose_readings(columns) if batch.size else {}
        options, readings = self.options, self.readings
        nulls = cache(partial(pa.nulls, batch.size))

        def array(name: str) -> pa.Array:
            reading = readings[name]
            if name not in columns or reading not in ARROW_TYPES:
                return nulls(ARROW_TYPES.get(reading, pa.null()))
            column = _from_row(columns[name], first_values.get(name, 0))
            return self.values.converter(name, batch.faults).convert(column, reading)

        def role(name: str | None) -> pa.Array | None:
            if name is None:
                return None
            values = array(name) if name in readings else pa.nulls(batch.size)
            return values.cast(pa.string()) if pa.types.is_dictionary(values.type) else values

        times = None if options.time is None else np.full(batch.size, np.nan)
        if options.time is not None and options.time in columns and batch.size:
            converter = self.values.converter(options.time, batch.faults)
            times, self.values.dates = converter.seconds(columns[options.time], self.values.dates)
        labels, ids = role(options.label), role(options.id)
        names = self.features  # Sums depend on their order, so it is the same in every batch.
        if len(names) > _MOST_FILLED_IN and not self.feed.fixed_columns:
            names = list(filter(set(columns).__contains__, names))
        seen: Mapping[Hashable, Any] | SparseRecords
        if isinstance(columns, SparseColumns):
            seen = frame = sparse.converted(
                self.values, columns, readings, names, first_values, batch.faults
            )
        else:
            values = {name: array(name) for name in names}
            frame = as_batch(values, batch.size)
            seen = {name: values[name] for name in names if name in columns}
        if batch.size > len(batch.faults):
            if self.feed.fixed_columns or self.feed.looks_ahead:
                self.require_features()
            self.watch(seen, labels, batch.size)
        batch.columns_state = self.bookmark()
        return Rows(self.feed.name, batch, np.arange(batch.size), frame, labels, ids, times)

    def times_ahead(self, batch: RawBatch) -> np.ndarray:
        """Only the times of a batch, with NaN for a bad one. Nothing is settled by this."""
        times, name = np.full(batch.size, np.nan), self.options.time
        folded = fold(name)
        for written in batch.columns:
            if fold(written) == folded:
                column = batch.columns[written]
                seconds, _ = self.values.converter(name, {}).seconds(column, self.values.dates)
                times = np.where(np.isfinite(seconds), seconds, times)
        return times

    def watch(
        self, features: Mapping[Hashable, Any] | SparseRecords, labels: Any, size: int
    ) -> None:
        """Look at some records for what calls for a warning. A column is an array or a list."""
        if isinstance(features, SparseRecords):
            features = self._sample(features)
        if self.expectation is not None:
            self.expectation.watch(self, features, size)
            return
        for name, values in features.items():
            if reading := self._reading_to_watch(name):
                self.advisor.watch(name, reading, values)
            elif name in self._codes and self.readings.get(name) == Reading.CATEGORY:
                self.advisor.watch_codes(name, values)
        if labels is not None and self.options.label not in self.values.imposed:
            self.advisor.watch(self.options.label, None, labels)

    def _sample(self, records: SparseRecords) -> Mapping[Hashable, Any]:
        """The columns that are left to be watched one by one."""
        if self.expectation is not None:
            return self.expectation.sample(records)
        self.advisor.watch_sparse(records, self._reading_to_watch, self.values.imposed)
        codes = set(filterfalse(self.advisor.is_judged, self._codes))
        return dict(records.columns(records.places_of(codes))) if codes else {}

    def _reading_to_watch(self, name: Hashable) -> Reading | None:
        reading = self.readings.get(name)
        return reading if reading in _WATCHED and self.values.is_guessed(name) else None

    def require_features(self) -> None:
        if self.expectation is not None:
            self.expectation.require_features(self)

    def finish(self) -> None:
        """Give the warnings that were waiting for more records."""
        self.advisor.finish()
        if self.is_sampled:
            self._check_names()
            if self.expectation is not None:
                self.expectation.finish(self)

    def make_room(self) -> None:
        if warning := self.names.make_room():
            self.advisor.say("many fields", f"{self.feed.name} {warning}")

    def _rename(self, batch: RawBatch) -> Mapping[str, Column]:
        names, is_fixed = self.names, self.feed.fixed_columns
        if is_fixed and len(batch.columns) > MAX_COLUMNS:
            raise SourceError(f"{self.feed.name} has over the limit of {MAX_COLUMNS:,} columns")
        if names.is_full:
            self.make_room()
        ours = self._our_names(batch)
        columns: MutableMapping[str, Column] = {}
        if isinstance(given := batch.columns, SparseColumns):
            columns, repeats = given.renamed(ours[: len(given.listed)])
            for row, repeated in repeats.items():
                batch.faults.setdefault(row, _twice(repeated))
            ours, given = ours[len(given.listed) :], given.dense
        for name, column in zip(ours, given.values(), strict=True):
            if name in columns:
                column = _joined(name, columns[name], column, batch)
            if name is not None:
                columns[name] = column
        return columns

    def _our_names(self, batch: RawBatch) -> list[Any]:
        """Our name for each of the batch's columns, or None for one that is passed over."""
        names, is_fixed, given = self.names, self.feed.fixed_columns, list(batch.columns)
        ours = list(map(names.known.get, given))
        counts = [] if is_fixed else _counts(batch.columns)
        if None in ours:
            is_beside = partial(self._is_beside, batch, cache(partial(_by_fold, given)))
            for place in [place for place, name in enumerate(ours) if name is None]:
                written = given[place]
                name = names.match(written, partial(is_beside, written))
                if is_fixed or names.is_due(name, counts[place]):
                    names.adopt(written, name)
                    ours[place] = name
                else:
                    names.pass_over(name, counts[place])
        names.count(ours, counts)
        return ours

    def _is_beside(
        self, batch: RawBatch, by_fold: Callable[[], dict[str, list[str]]], written: str, name: str
    ) -> bool:
        """Whether the source has another spelling of the name side by side with this one."""
        columns, known = batch.columns, self.names.known
        return any(
            self.feed.fixed_columns
            or _both(columns[written], columns[other])[np.argmax(columns[written].tags > 0)]
            for other in by_fold()[fold(written)]
            if other != written and known.get(other, other) == name
        )

    def _check_names(self) -> None:
        """Refuse an option that names no column. In JSON the field may just not have come yet."""
        if self._checked:
            return
        self._checked = True
        columns = [name for name in self.readings if isinstance(name, str)]
        for option, name in self.options.named():
            is_imposed = name in self.values.imposed
            if name in self.readings or (is_imposed and option != "label"):
                continue
            if option == "ignore" and covers(name, columns):
                continue
            wanted = asked_for(self.options, option, name)
            may_lack_header = self.feed.delimiter is not None and not self.options.columns
            hint = instead_of(name, list(self.readings), may_lack_header=may_lack_header)
            message = f"{self.feed.name} has no column for {wanted}; {hint}"
            # A model that has classes can still predict the records of a file with no label.
            if self.feed.fixed_columns and (self.options.scoring or not is_imposed):
                raise SourceError(message)
            self.advisor.say(f"no column {name}", message)

    def _choose_readings(self, columns: Mapping[str, Column]) -> dict[str, int]:
        """Choose what can now be chosen. Returns the row from which each late choice holds."""
        sample_size = 0
        if not self.is_sampled:
            self.is_sampled = True
            sample_size = SAMPLE_RECORDS if self.feed.looks_ahead else 1
            self._choose_decimal(columns, sample_size)
        readings, empty = self.readings, Reading.EMPTY
        undecided = [name for name in columns if readings[name] is empty]
        listed: Mapping[str, int] = {}
        choices: dict[str, Choice] = {}
        if undecided and isinstance(columns, SparseColumns):
            listed = columns.listed
            names = list(filter(listed.__contains__, undecided))
            choices = sparse.choices(self.values, columns, names, sample_size)
        for name in filterfalse(listed.__contains__, undecided):
            if choice := self.values.first_choice(name, columns[name], sample_size):
                choices[name] = choice
        chosen = []
        for name in undecided:
            if name in choices:
                start, reading, advice = choices[name]
                if advice:
                    self.advisor.warn(name, advice)
                chosen.append((start, name, reading))
        # The sample's are in the source's order. That of the rest would depend on the batch.
        chosen.sort(key=lambda each: (each[0], each[1] if each[0] or not sample_size else ""))
        for _, name, reading in chosen:
            self.names.settle(name, reading)
        return {name: start for start, name, _ in chosen}

    def _choose_decimal(self, columns: Mapping[str, Column], sample_size: int) -> None:
        if self.feed.delimiter is not None:
            samples = {
                name: column[:sample_size]
                for name, column in columns.items()
                if isinstance(column, TextColumn)
            }
            if warning := self.values.choose_decimal(samples, self.feed.delimiter):
                self.advisor.say("decimal mark", f"{self.feed.name}: {warning}")


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), []).append(name)
    return spellings


def _counts(columns: Mapping[str, Column]) -> list[int]:
    if not isinstance(columns, SparseColumns):
        return list(map(_count, columns.values()))
    listed = columns.counts[np.fromiter(columns.listed.values(), np.intp, len(columns.listed))]
    return [*np.maximum(listed, 1).tolist(), *map(_count, columns.dense.values())]


def _count(column: Column) -> int:
    """How many records have the column. One that is only ever null has still been met."""
    return max(int(np.count_nonzero(column.tags)), 1) if isinstance(column, TextColumn) else 1


def _both(one: TextColumn, other: TextColumn) -> np.ndarray:
    return (one.tags > 0) & (other.tags > 0)


def _joined(name: str, one: Column, other: Column, batch: RawBatch) -> Column:
    """Two spellings of a JSON field, as one column."""
    for row in np.flatnonzero(_both(one, other)).tolist():
        batch.faults.setdefault(row, _twice(name))
    return one.filled_from(other)


def _twice(name: str) -> str:
    return f"the field {brief(name)} appears twice"


def _from_row(column: Column, first: int) -> Column:
    """The column without its cells before `first`, which were read while it counted as empty."""
    if not first or not isinstance(column, TextColumn):
        return column
    tags = column.tags.copy()
    tags[:first] = 0
    return TextColumn(column.heap, column.starts, column.ends, tags)
