"""The loop of `run` and `predict`: from the sources, through a consumer, to the outputs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stream_nb.errors import RecordError, SourceError, StateError
from stream_nb.metrics import Answers
from stream_nb.notices import Code, Notices
from stream_nb.options import Option
from stream_nb.outputs.outputs import Outputs
from stream_nb.outputs.progress import Progress
from stream_nb.records import arrays
from stream_nb.rejects import Rejects
from stream_nb.sources import Position, Reader, Rows, saved_count
from stream_nb.streams.checkpoints import Checkpoints, Part, changed_option
from stream_nb.streams.folder import Json
from stream_nb.streams.merging import Cursor, interleave

# A step is short enough to answer a signal soon, and to keep its probabilities in little memory.
STEP_ROWS = 1 << 15
STEP_PROBABILITIES = 1 << 20

SET_ASIDE = Code("set aside in the state", "{reject}; it is set aside in {file}", recurs=True)
PASSED_OVER = Code(
    "passed over", "{reject}; it is passed over, and {option[rejects]} would keep it", recurs=True
)


class Step(Protocol):
    """A step takes some events of one batch, and the labels of a second source among them."""

    labels_done: int

    @property
    def done(self) -> int:
        """This counts the events that are dealt with."""

    def take(self, rejects: Rejects) -> None:
        """After a `SourceError`, the records that are counted as done are whole."""

    def finish(self) -> tuple[np.ndarray, Answers] | None:
        """Return which of the rows that are done were events, and their answers."""


class Consumer(Protocol):
    """A consumer answers a job's records. The job holds the lock of `checkpoints` while it does."""

    checkpoints: Checkpoints
    is_journaled: bool  # Its open readers cannot all give their records again.

    @property
    def records(self) -> int:
        """This counts all that it has been given, in earlier runs too."""

    @property
    def classes(self) -> int:
        """This is the number of probabilities in an answer."""

    @property
    def label_horizon(self) -> float:
        """This is the latest time of a label that cannot expire an event which is still to come."""

    def open_readers(self) -> dict[str, Reader]:
        """Open the "source", and any "label_source"."""

    def look_ahead(self, rows: Rows, rejects: Rejects) -> None:
        """Refuse now a record that is sure to end the job, and would take long to reach."""

    def step(self, events: Rows | None, labels: Rows | None, places: list[int]) -> Step:
        """`places` says how many of the events come before each label."""

    def take(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any, w: Any) -> bool:
        """Take one record, and say whether it was an event. A `RecordError` changes nothing."""

    def latest_answer(self) -> tuple[Hashable, dict[Hashable, float]]:
        """Return the label and the probabilities of the latest event that `take` took."""

    def reject(self) -> None:
        """Count a record that `take` refused, or that could not be read."""

    def keep(self) -> None:
        """Make what has been taken outlast the process. Only then may it be answered."""

    def locate(self, place: Callable[[], str]) -> None:
        """Hear how to say where the record in `take` is."""

    def describe(self) -> Json:
        """Return what a saved summary says of the sources."""

    def tend(self) -> None:
        """Do what falls due between steps. The lock is not held."""

    def progress(self) -> tuple[float | None, int]:
        """Return the recent accuracy and the number of waiting events."""


@dataclass
class SourceState:
    name: str | None
    taken: int
    is_replayable: bool
    is_live: bool
    bookmark: Json


class SourcePart(Part[SourceState]):
    """This is how far a source has been dealt with. One that `is_new` is read from its start."""

    state_type = SourceState

    def __init__(self, reader: Reader, *, is_new: bool) -> None:
        self.reader, self._is_new, self._taken = reader, is_new, 0
        self._cursor: Cursor | None = None

    def open_cursor(self, *, is_merged: bool) -> Cursor:
        self._cursor = Cursor(self.reader, is_merged=is_merged, taken=self._taken)
        return self._cursor

    def capture(self) -> Callable[[], SourceState]:
        reader, cursor = self.reader, self._cursor
        taken, at = (cursor.taken, cursor.bookmark) if cursor else (self._taken, reader.bookmark())
        return lambda: SourceState(
            reader.name, taken, reader.feed.replayable, reader.feed.live, at()
        )

    def restore(self, state: SourceState) -> None:
        self.reader.restore(state.bookmark, new_source=self._is_new)
        self._taken = 0 if self._is_new else saved_count(state.taken)

    def committed(self, state: SourceState) -> None:
        if self._cursor is not None and (position := state.bookmark["position"]) is not None:
            self.reader.feed.acknowledge(position)


@dataclass
class OutputsState:
    files: dict[str, Position]
    follow_journal: bool  # so what came after these positions will not be written again


class OutputsPart(Part[OutputsState]):
    """What a killed run wrote after its checkpoint stays, unless the source `replays` it."""

    state_type = OutputsState

    def __init__(self, outputs: Outputs, *, replays: bool, is_journaled: bool) -> None:
        self._outputs, self._replays, self._is_journaled = outputs, replays, is_journaled

    def capture(self) -> Callable[[], OutputsState]:
        sync = self._outputs.bookmark()  # They reach the disk before the checkpoint names them.
        return lambda: OutputsState(sync(), self._is_journaled)

    def restore(self, state: OutputsState) -> None:
        self._outputs.resume(state.files, replays=self._replays and not state.follow_journal)


@dataclass
class JobState:
    records: int
    roles: dict[str, str | None]
    has_moved_on: bool  # to a new source
    summary: Json


class Job(Part[JobState]):
    """A job takes its sources through a consumer to its outputs, and resumes where it stopped.

    `roles` are the options that name a column and may not change, except with `new_source`.
    """

    state_type = JobState

    def __init__(
        self,
        consumer: Consumer,
        outputs: Outputs,
        stop: threading.Event,
        roles: dict[str, str | None],
        *,
        new_source: bool,
    ) -> None:
        self._consumer, self._outputs, self._stop = consumer, outputs, stop
        self._roles, self._has_moved_on = roles, new_source
        self._checkpoints = checkpoints = consumer.checkpoints
        checkpoints.is_consistent = False  # until the source has been checked
        if checkpoints.timer is not None:
            checkpoints.timer.warns = False  # A failure ends the job instead.
        with checkpoints.validating():
            self._resumes = (
                checkpoints.has("job") and checkpoints.state("job", JobState).records > 0
            )
        self.starts_over = False  # with a source that it could have resumed
        renewed = self._sources_to_renew() if new_source and self._resumes else []
        self._sources: dict[str, SourcePart] = {}
        for name, reader in consumer.open_readers().items():
            checkpoints.resources.callback(reader.feed.close)
            self._sources[name] = SourcePart(reader, is_new=name in renewed)
        self.reader = self._sources["source"].reader
        self._warns_of_rejects = "rejects" not in outputs.targets
        if self._warns_of_rejects and self._must_go_on():
            outputs.set_aside_in(None if checkpoints.folder is None else checkpoints.folder.path)
        self._rejects, self._notices = Rejects(allowed="rejects" in outputs.targets), Notices()
        self._add_parts(renewed)
        self._records_before = consumer.records

    def _must_go_on(self) -> bool:
        """A followed source would only meet its bad record again, and a pipe would lose the rest.

        A pipe with no state may well have an end, and be mended and run again.
        """
        has_state = self._checkpoints.folder is not None
        readers = [source.reader for source in self._sources.values()]
        return any(reader.feed.live and (has_state or reader.feed.replayable) for reader in readers)

    @property
    def has_rejected_most(self) -> bool:
        return 2 * self._rejects.count > self._consumer.records - self._records_before

    def _sources_to_renew(self) -> list[str]:
        """A source that is still the checkpoint's goes on where it was, if the option is there for
        the other, or because the command that moved on is being run again after a crash."""
        readers = self._consumer.open_readers()
        changed = [name for name, reader in readers.items() if not self._goes_on(name, reader)]
        is_repeated = self._checkpoints.state("job", JobState).has_moved_on
        self.starts_over = not (changed or is_repeated)
        return list(readers) if self.starts_over else changed

    def _goes_on(self, name: str, reader: Reader) -> bool:
        """The reader is used up in finding this out."""
        if (saved := self._saved_source(name)) is None or saved.name != reader.name:
            return False
        try:
            reader.restore(saved.bookmark)
            if reader.feed.replayable and not reader.feed.live:
                with closing(reader.batches(ahead=False)) as batches:
                    next((rows for rows in batches if rows), None)
        except (SourceError, StateError):
            return False  # It has the same name, but other records.
        return True

    def _saved_source(self, name: str) -> SourceState | None:
        return self._checkpoints.state(name, SourceState) if self._checkpoints.has(name) else None

    def _add_parts(self, renewed: Collection[str]) -> None:
        checkpoints, reader, saved = self._checkpoints, self.reader, self._saved_source("source")
        checkpoints.add("job", self, resumes=self._resumes and not renewed)
        replays = reader.feed.replayable and saved is not None and saved.is_replayable
        # Even before its first record, a followed log knows which of its old files are history.
        follows = (
            replays and reader.feed.live and saved and saved.is_live and saved.name == reader.name
        )
        for name, source in self._sources.items():
            if name == "source":
                checkpoints.add(name, source, resumes=self._resumes or bool(follows))
            else:
                checkpoints.add(name, source, resumes=self._resumes and checkpoints.has(name))
        replays = replays and "source" not in renewed
        outputs = OutputsPart(
            self._outputs, replays=replays, is_journaled=self._consumer.is_journaled
        )
        checkpoints.add("outputs", outputs, resumes=self._resumes)

    def capture(self) -> JobState:
        consumer = self._consumer
        return JobState(consumer.records, self._roles, self._has_moved_on, consumer.describe())

    def restore(self, state: JobState) -> None:
        assert self._checkpoints.folder is not None
        if change := changed_option(state.roles, self._roles):
            raise StateError(
                f"{self._checkpoints.folder.path} was made with other settings: {change}; run the "
                f"same command as before or, if this is another source, pass "
                f"{Option('new_source', True)}"
            )

    def work(self, *, shows_progress: bool) -> None:
        """Take records until the sources end, or `stop` is set."""
        checkpoints = self._checkpoints
        if not self._consumer.records:  # So that the folder can be loaded from the start.
            checkpoints.is_consistent = True
            checkpoints.save()
            checkpoints.is_consistent = False
        with Progress(shows_progress, logged=self.reader.feed.live) as self._progress:
            if (
                self.reader.takes_dicts
                and len(self._sources) == 1
                and not self._roles.get("label_time")
            ):
                self._take_dicts()
            else:
                self._take_batches()
            if not self._stop.is_set():
                self._open_outputs()
            self._outputs.wait()

    def _open_outputs(self) -> None:
        """Until now the source had not been checked, so nothing was touched or saved."""
        if not self._outputs.is_open:
            self._outputs.open(is_saved=self._checkpoints.folder is not None)
            self._checkpoints.is_consistent = True
            if self._consumer.records:
                self._checkpoints.save()  # It names any new file before that is written to.

    def _between_steps(self) -> None:
        checkpoints, consumer = self._checkpoints, self._consumer
        if checkpoints.timer is not None and checkpoints.timer.failure is not None:
            raise checkpoints.timer.failure
        if not checkpoints.every:
            checkpoints.save_if_changed()
        consumer.tend()
        if self._progress.is_due():
            self._progress.show(
                self.reader.feed.fraction_read, consumer.records, *consumer.progress()
            )

    def _write_rejects(self) -> None:
        if self._outputs.rejects is not None:
            for reject in self._rejects.held if self._warns_of_rejects else ():
                code = PASSED_OVER if self._checkpoints.folder is None else SET_ASIDE
                self._notices.add(code, reject=reject, file=self._outputs.targets["rejects"])
            self._rejects.write(self._outputs.rejects, names_source=len(self._sources) > 1)

    def _take_dicts(self) -> None:
        consumer, checkpoints = self._consumer, self._checkpoints
        outputs, reader, line = self._outputs, self.reader, 0
        consumer.locate(lambda: f"{reader.name}, line {line}")
        has_weights = reader.catalog.schema.weight is not None
        for line, record in enumerate(reader.dicts(), 1):
            if line == 1:
                self._open_outputs()
            with checkpoints.lock:
                checkpoints.is_consistent = False
                try:
                    x, y, key, t = reader.read_dict(record)
                    is_event = consumer.take(
                        x, y, key, t, reader.read_weight(record) if has_weights else 1
                    )
                except RecordError as error:
                    checkpoints.is_consistent = not self._rejects.allowed
                    self._rejects.add_dict(reader.name, line, record, error.reason)
                    consumer.reject()
                    consumer.keep()
                    self._write_rejects()
                else:
                    consumer.keep()
                    if is_event and outputs.predictions is not None:
                        outputs.write_answer(line, key, x, *consumer.latest_answer())
                checkpoints.is_consistent = True
            self._between_steps()

    def _take_batches(self) -> None:
        with ExitStack() as stack:
            cursors = [
                stack.enter_context(closing(source.open_cursor(is_merged=len(self._sources) > 1)))
                for source in self._sources.values()
            ]
            while not all(cursor.has_ended for cursor in cursors):
                is_ready = all(cursor.fill() for cursor in cursors)
                # What cannot be read again is dealt with first. Its reader then ends by itself.
                if self.reader.feed.replayable and self._stop.is_set():
                    return
                if not (
                    is_ready and any(cursor.left for cursor in cursors) and self._step(*cursors)
                ):
                    self._outputs.wait()
                    self._pass_empty_batches(cursors)
                self._between_steps()

    def _pass_empty_batches(self, cursors: list[Cursor]) -> None:
        with self._checkpoints.lock:
            for cursor in cursors:
                if cursor.rows is not None and not len(cursor.rows):
                    cursor.advance(0)

    def _step(self, events: Cursor, labels: Cursor | None = None) -> bool:
        """Take the records that are due, and say whether there were any."""
        self._open_outputs()
        classes = self._consumer.classes
        if events.rows is not None and events.rows.labels is not None:
            classes += arrays.most_distinct(events.rows.labels[events.done :][:STEP_ROWS])
            if not events.done:
                self._consumer.look_ahead(events.rows, self._rejects)
        most = min(max(64, STEP_PROBABILITIES // max(classes, 1)), STEP_ROWS)
        count, places = interleave(events, labels, most, self._consumer.label_horizon)
        if not count and not places:
            return False
        rows, refusal = _next_rows(events, count), None
        with self._checkpoints.lock:
            self._checkpoints.is_consistent = False
            step = self._consumer.step(rows, _next_rows(labels, len(places)), places)
            try:
                step.take(self._rejects)
            except SourceError as error:
                refusal = error  # All before the bad record is whole, and is kept.
            answers = step.finish()
            if rows is not None:
                events.advance(step.done)
            if labels is not None and step.labels_done:
                labels.advance(step.labels_done)
            self._consumer.keep()
            if rows is not None and answers is not None:
                self._outputs.write_answers(rows, *answers)
            self._write_rejects()
            self._checkpoints.is_consistent = True
        if refusal is not None:
            raise refusal
        return True


def _next_rows(cursor: Cursor | None, count: int) -> Rows | None:
    if cursor is None or not (count and cursor.rows):
        return None
    return cursor.rows[cursor.done : cursor.done + count]
