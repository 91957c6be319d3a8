"""A stream as the consumer of a job."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError, SourceError, brief
from stream_nb.metrics import Answers
from stream_nb.notices import Code
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.rejects import Rejects
from stream_nb.schema.checks import NO_FEATURES
from stream_nb.sources import Reader, Rows, Source
from stream_nb.sources.resolving import reader_for
from stream_nb.stores.classes import MAX_CLASSES, TOO_MANY_CLASSES
from stream_nb.streams.entries import Action, pack_frame
from stream_nb.streams.events import Replay
from stream_nb.streams.folder import Json
from stream_nb.streams.history import History
from stream_nb.streams.journal import Actions

if TYPE_CHECKING:
    from stream_nb.streams.assembly import StreamParts

OWN_LABELS = Code(
    "own labels", "{subject} has labels of its own, but only those of {option[labels]} are learned"
)


class Feeder:
    """This reads a run's sources as its stream's model needs them, and has the stream take them."""

    def __init__(
        self, stream: StreamParts, source: Source, labels: Source | None, **reader_arguments: Any
    ) -> None:
        self._stream, self._learner, self.checkpoints = stream, stream.learner, stream.checkpoints
        self._source, self._labels, self._arguments = source, labels, reader_arguments
        self._is_checked, self._awaits_times = False, stream.model.core.reads_time
        self.is_journaled, self._taken = False, 0
        self._actions: Actions = []  # since `keep`
        self._expected = stream.model.inputs()
        self._history = History()
        if stream.reading.label_time is not None or self.checkpoints.has("history"):
            self.checkpoints.add("history", self._history, resumes=self.checkpoints.has("history"))
        model = stream.model
        if stream.reading.time is not None:
            self._learner.require_times()
        elif model.core.reads_time and model.engine.clock.counting == "time":
            raise ValueError(
                f"the model's half-life counts time, so name its column with {Option('time')}"
            )

    @property
    def records(self) -> int:
        return self._learner.records

    @property
    def classes(self) -> int:
        return self._stream.model.core.classes.count

    @property
    def label_horizon(self) -> float:
        age = self._learner.room.max_age
        return self._learner.latest_event_time + age if math.isfinite(age) else math.inf

    def open_readers(self) -> dict[str, Reader]:
        model, options, labels = self._stream.model, self._stream.reading, self._labels
        own = options if labels is None else dataclasses.replace(options, label=None)
        readers = {"source": reader_for(self._source, model, own, **self._arguments)}
        if labels is not None:
            readers["label_source"] = reader_for(
                labels, model, options, labels_of=readers["source"], **self._arguments
            )
        if options.label_time and self.checkpoints.folder and not readers["source"].feed.replayable:
            raise ValueError(
                f"{Option('label_time')} with {Option('state')} needs a source that can be read "
                "again, such as a file"
            )
        self._stream.readers[:] = readers.values()
        self._parts = ["job", *readers]
        self.is_journaled = self._stream.journal is not None and not all(
            reader.feed.replayable for reader in readers.values()
        )
        return readers

    def look_ahead(self, rows: Rows, rejects: Rejects) -> None:
        """Each record costs as much as there are classes, so their limit is a minute away."""
        if rejects.allowed or rows.labels is None:
            return
        if self.classes + arrays.most_distinct(rows.labels) <= MAX_CLASSES:
            return
        known = {None, *self._stream.model.classes}
        if len(known.union(arrays.encoded(rows.labels)[0])) - 1 > MAX_CLASSES:
            for row, label in enumerate(arrays.to_list(rows.labels)):
                known.add(label)
                if row in rows.faults:
                    return  # The run ends there.
                if len(known) - 1 > MAX_CLASSES:
                    reason = TOO_MANY_CLASSES.format(limit=f"{MAX_CLASSES:,}")
                    rejects.add(rows, row, f"the label {brief(label)} {reason}")

    def step(self, events: Rows | None, labels: Rows | None, places: list[int]) -> _Step:
        self._check_dates(None if events is None else events.times)
        self._expect_labels(len(events or ()))
        if events is not None and events.label_times is not None:
            return _HistoryStep(self._stream, events, self._history)
        self.end_history()
        journaled = self._actions if self.is_journaled else None
        return _Step(self._stream, events, labels, places, journaled)

    def _expect_labels(self, step: int) -> None:
        """Tell the versions how far off the end is. A file is read ahead, so it is no nearer."""
        feed, versions = self._stream.readers[0].feed, self._stream.versions
        if versions is not None and not feed.live and (read := feed.fraction_read):
            left = (self._taken + step) / read - self._taken
            share = (versions.learned + 1) / (self.records + 1)
            versions.expected = versions.learned + int(left * share)
        self._taken += step

    def end_history(self) -> None:
        """Learn the labels that came after its last event. The caller holds the lock."""
        if len(self._history.pending):
            self._history.release(self._learner.label)

    def take(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any, w: Any) -> bool:
        if self._awaits_times:
            self._check_dates(t)
        is_event = self._learner.event(x, y, key, t, False, w) is None
        if self.is_journaled:
            self._actions.append((Action.EVENTS, [(x, y, key, t)], [w]))
        return is_event

    def keep(self) -> None:
        """Of two sources, one may be read again, so its place goes into the same entry."""
        journal, readers = self._stream.journal, self._stream.readers
        if self.is_journaled and journal is not None:
            states = journal.changed_readings(readers, self._parts, always=len(readers) > 1)
            journal.append(states + self._actions)
        self._actions.clear()

    def _check_dates(self, times: np.ndarray | float | None) -> None:
        if self._awaits_times and times is not None:
            self._stream.readers[0].check_dates(self._stream.model.engine.clock, times)
            self._awaits_times = not np.isfinite(times).any()

    def latest_answer(self) -> tuple[Hashable, dict[Hashable, float]]:
        return (
            self._learner.scoreboard.latest_decision(),
            self._learner.scoreboard.latest_probabilities(),
        )

    def reject(self) -> None:
        self._learner.reject()
        self._actions.append((Action.REJECT,))

    def locate(self, place: Callable[[], str]) -> None:
        self._learner.place = place

    def describe(self) -> Json:
        fields = self.summary_fields()
        return fields | {"columns": {str(name): how for name, how in fields["columns"].items()}}

    def summary_fields(self) -> dict[str, Any]:
        options, (reader, *label_reader) = self._stream.reading, self._stream.readers
        roles: dict[Hashable, str] = {
            options.label: "label",
            options.id: "id",
            options.time: "time",
        }
        roles[reader.catalog.schema.weight] = "weight"
        readings = reader.readings | ({options.label: "label"} if label_reader else {})
        return {
            "source": reader.name,
            "columns": {name: roles.get(name, str(how)) for name, how in readings.items()},
            "expired_offsets": sum(each.feed.expired_offsets for each in self._stream.readers),
        }

    def tend(self) -> None:
        if self._is_checked and self._labels is None:
            return
        reader = self._stream.readers[0]
        if not self._is_checked and reader.catalog.features:
            self._is_checked = True
            try:
                if self._expected.families:
                    self._expected.require(reader.catalog.features, reader.name)
            except ValueError as error:
                self._stream.notices.add(NO_FEATURES, message=error)
        if self._labels is not None and self._stream.reading.label in reader.catalog.spelled:
            self._stream.notices.add(OWN_LABELS, reader.name)

    def progress(self) -> tuple[float | None, int]:
        with self.checkpoints.lock:
            return self._stream.metrics.recent_accuracy(), self._learner.room.events.size


class _Step:
    """A stream stops at the very row that it refuses, so no bad row has to be searched for.

    What it does is added to `actions`, for the journal.
    """

    def __init__(
        self,
        stream: StreamParts,
        events: Rows | None,
        labels: Rows | None = None,
        places: Sequence[int] = (),
        actions: Actions | None = None,
        faults: Mapping[int, str] | None = None,
    ) -> None:
        self._stream, self._learner, self._actions = stream, stream.learner, actions
        self._refused: set[int] = set()
        self._events, self._labels, self._places = events, labels, places
        self._replay, self.labels_done = None, 0
        if events is not None:
            frame = stream.model.frame(events.frame, events.times)
            if events.labels is not None or events.weights is not None:
                labels_or_none = pa.nulls(len(events)) if events.labels is None else events.labels
                frame = frame.labelled(labels_or_none, events.weights)
            ids = None if events.ids is None else arrays.to_list(events.ids)
            self._replay = Replay(self._learner, frame, ids)
            if actions is not None:
                self._note(Action.FRAME, pack_frame(frame), ids)
            self._faults = sorted((faults or events.faults).items(), reverse=True)

    @property
    def done(self) -> int:
        return 0 if self._replay is None else self._replay.done

    def take(self, rejects: Rejects) -> None:
        if self._labels:
            self._take_labels(self._labels, rejects)
        self._take_events(len(self._events or ()), rejects)

    def _take_labels(self, rows: Rows, rejects: Rejects) -> None:
        assert rows.ids is not None and rows.labels is not None
        times = [None] * len(rows) if rows.times is None else rows.times.tolist()
        columns = self._places, arrays.to_list(rows.ids), arrays.to_list(rows.labels), times
        learner, faults, reached = self._learner, rows.faults, -1
        for place, key, y, t in zip(*columns, strict=True):
            if place > reached:
                self._take_events(reached := place, rejects)
                learner.place = self._place_of_label
            try:
                if self.labels_done in faults:
                    raise RecordError(faults[self.labels_done])
                if y is None:  # as for an event that is listed but not yet reviewed
                    learner.records += 1
                    self._note(Action.PASS)
                else:
                    learner.label(key, y, t)
                    if self._actions is not None:
                        self._note(Action.LABELS, [(None, y, key, t)], None)
            except RecordError as error:
                rejects.add(rows, self.labels_done, error.reason)
                learner.reject()
                self._note(Action.REJECT)
            self.labels_done += 1

    def _note(self, *action: Any) -> None:
        if self._actions is not None:
            self._actions.append(action)

    def _take_events(self, stop: int, rejects: Rejects) -> None:
        replay, rows = self._replay, self._events
        while replay is not None and rows is not None and replay.done < stop:
            self._learner.place, faults = self._place_of_event, self._faults
            try:
                replay.advance(min(stop, faults[-1][0]) if faults else stop)
                if faults and replay.done == faults[-1][0] < stop:
                    raise RecordError(faults.pop()[1])
            except RecordError as error:
                self._note(Action.ADVANCE, replay.done)
                rejects.add(rows, replay.done, error.reason)
                self._learner.reject()
                self._refused.add(replay.done)
                replay.skip()
                self._note(Action.SKIP)
            else:
                self._note(Action.ADVANCE, replay.done)

    def _place_of_event(self) -> str:
        assert self._events is not None
        return self._events.where(self.done)

    def _place_of_label(self) -> str:
        assert self._labels is not None
        return self._labels.where(self.labels_done)

    def finish(self) -> tuple[np.ndarray, Answers] | None:
        self._learner.place = None
        self._stream.metrics.review()
        return None if self._replay is None else self._replay.answers()


class _HistoryStep(_Step):
    """Its events wait under ids of their own, and their labels come among later events."""

    def __init__(self, stream: StreamParts, events: Rows, history: History) -> None:
        self._history, self._given = history, 0
        self._schedule = schedule = history.schedule(events, stream.learner.records)
        unlabelled = dataclasses.replace(events, labels=None, ids=arrays.from_numpy(schedule.ids))
        super().__init__(stream, unlabelled, faults=schedule.faults)

    def take(self, rejects: Rejects) -> None:
        ids, _, labels, places = self._schedule
        first, due = int(ids[0]), places < len(ids)
        for place, (t, key, y) in zip(places[due].tolist(), labels[due].tolist(), strict=True):
            self._take_events(place, rejects)
            self._given += 1
            try:
                if key - first not in self._refused:
                    self._learner.label(key, y, t)
            except RecordError as error:
                raise SourceError(f"before {self._place_of_event()}: {error.reason}") from None
        self._take_events(len(ids), rejects)

    def finish(self) -> tuple[np.ndarray, Answers] | None:
        left = self._schedule.labels[self._given :]
        rows = left["id"] - self._schedule.ids[0]
        self._history.pending = left[(rows < self.done) & ~np.isin(rows, list(self._refused))]
        return super().finish()
