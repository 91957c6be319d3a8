"""`Stream`: a model with a memory of what it has answered."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, final

import numpy as np
import pyarrow as pa

from stream_nb.alarms.expected import expected_of
from stream_nb.alarms.watch import Watch
from stream_nb.durations import has_unit
from stream_nb.errors import brief
from stream_nb.families.family import whole_setting
from stream_nb.frames.answers import names_of, numbers_by_class
from stream_nb.metrics import Decision
from stream_nb.metrics.labels import find_label
from stream_nb.models import AdaptiveBayes
from stream_nb.models.batches import check_dates
from stream_nb.notices import Code, Notices, to_log
from stream_nb.options import split
from stream_nb.sources import Reader, Reading, ReadOptions
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.entries import Action, EntryWriter, pack_frame
from stream_nb.streams.events import Learner, Replay, Scoreboard, WaitingRoom, weight_among
from stream_nb.streams.folder import Json
from stream_nb.streams.forks import Forked, after_fork
from stream_nb.streams.journal import Actions, Journal
from stream_nb.streams.options import ROOM_BYTES, Waiting
from stream_nb.streams.parts import (
    ClockPart,
    MetricsPart,
    ModelPart,
    ModelState,
    PacePart,
    RoomPart,
)
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesPart
from stream_nb.streams.recovery import recover, written_settings
from stream_nb.streams.starting import Start, start_of
from stream_nb.streams.summary import Summary
from stream_nb.streams.versions import VersionsPart, roll_back

if TYPE_CHECKING:
    from stream_nb.frames.frame import Frame
    from stream_nb.models.model import Model

UNKNOWN_SILENCE = Code(
    "unknown silent label",
    "{about[silence_means]} is not among the model's classes, {classes!r}, so it will be learned "
    "as a new one",
)


@final
class Stream:
    """A model that answers events now, and learns them when their labels come.

    It keeps the events that wait, the metrics and the checkpoint. Any thread may call it, but no
    forked process. A record or a batch that is refused raises `RecordError` and changes nothing.

    Parameters
    ----------
    model
        It learns in place. The default is a new `NaiveBayes`. Once `state` holds a checkpoint, the
        model in that is used, and this one only has its settings checked.
    state
        A folder from which to resume, and in which every call is kept before it returns.
    base
        A snapshot to start from, unless `state` holds a checkpoint.
    checkpoint_every
        The seconds between checkpoints, which are further apart if they are slow to write.
    profiles
        Whether to keep the recent past of each entity, and correct the answers by it. That needs
        events with times. By default it is on for `AdaptiveBayes`, and for a `state` that has them.
    reading
        `run` and `serve` pass this, to fit the model to the way that they read their records.
    **options
        - `max_waiting`: how many events may wait for a label. By default, as many as fit in 1 GiB.
        - `max_age`: how long an event may wait: in records, or in units of `t` if events have one.
          It also takes a timedelta, or text such as "90s", "15m", "12h" and "7d".
        - `silence_means`: the label of an event that has none by `max_age`. It implies the next.
        - `hold_labels`: learn every event at `max_age`, in order, with its latest label.
        - `positive`, `threshold`, `min_probability`: the decision that the metrics judge. It is
          `positive` once its probability reaches `threshold`, and no answer below
          `min_probability`. By default it is the likeliest class.
        - `top`: give the probabilities of only so many classes for a single event.

    Examples
    --------
    >>> with Stream() as stream:
    ...     stream.learn({"colour": "red"}, "cherry")
    ...     stream.predict({"colour": "green"}, id=7)
    ...     stream.label(7, "lime")
    'learned'
    {'cherry': 1.0}
    'learned'
    >>> stream.model.predict_one({"colour": "green"})
    'lime'
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        state: str | os.PathLike[str] | Checkpoints | None = None,
        base: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 1.0,
        profiles: bool | None = None,
        reading: ReadOptions | None = None,
        **options: Any,
    ) -> None:
        # The attributes with no underscore are for the job or the server that holds the stream.
        waiting, self.decision = split(options, Waiting, Decision)
        self.reading = reading or ReadOptions()
        # The records of a source that has no ids cannot be given their labels later.
        holds = waiting.holds(
            labels_come_late=not self.reading.label or self.reading.has_late_labels
        )
        replays = isinstance(state, Checkpoints)  # Its notices were told the first time.
        self.notices, self.readers = Notices(None) if replays else Notices(), list[Reader]()
        options = options | {"profiles": profiles}
        settings = {} if state is None else written_settings(self.reading, options)
        if not isinstance(state, Checkpoints):
            state = Checkpoints(state, checkpoint_every, partial(recover, Stream, given=settings))
        self.checkpoints = checkpoints = state
        self._lock: AbstractContextManager[None] = checkpoints.lock
        try:
            self._model, given, resumes = (
                Start(checkpoints.state("model", ModelState).snapshot, {}, True)
                if replays
                else start_of(checkpoints, model, base, self.reading)
            )
            performance = Performance()
            self.watch = Watch(self._model, (lambda _: None) if replays else to_log)
            self.learner = learner = self._new_learner(waiting, holds, performance)
            self._model_part = ModelPart(self._model, given, self.readers)
            self.metrics = MetricsPart(learner, performance, self.decision, self.notices)
            self.clock = ClockPart(learner, self.notices)
            checkpoints.add("model", self._model_part, resumes=resumes)
            checkpoints.add("metrics", self.metrics, resumes=resumes)
            checkpoints.add("clock", self.clock, resumes=resumes)
            checkpoints.add("pace", PacePart(learner.pace), resumes=resumes)
            checkpoints.add(
                "waiting_room", RoomPart(learner, waiting, self.notices), resumes=resumes
            )
            if not (was_watched := resumes and checkpoints.has("watch")):
                self.watch.expect(expected_of(self._model), learns=True)
            checkpoints.add("watch", self.watch, resumes=was_watched)
            # The scoreboard no longer counts the labels of a class that was dropped.
            self.watch.learned_before = performance.history.scored - learner.scoreboard.scored
            self._profiles = self._add_profiles(profiles, resumes)
            self.versions = self._add_versions(performance, resumes, replays)
            self.journal = self._add_journal(settings)
            self._resumed_at, self._weight = learner.records, self._model.schema.weight
            self._started, self._ended = time.perf_counter(), math.inf
            checkpoints.start(lambda: learner.records, self._model_part.prepare)
            checkpoints.is_consistent = False  # A job or a server has parts of its own to add.
            if self.journal is not None and reading is None:
                self.journal.begin()
        except BaseException:
            checkpoints.is_consistent = False
            checkpoints.close()
            raise
        if not resumes:
            self._check_silence(waiting.silence_means)
            learner.scoreboard.start_from(self._model.class_counts)
        self._intake: Learner | EntryWriter | None = (
            self.journal.writer if self.journal else learner
        )
        after_fork(self, Stream._refuse_calls)

    def _add_versions(
        self, performance: Performance, resumes: bool, replays: bool
    ) -> VersionsPart | None:
        """The state that a stream opens with is always one, as the start of a run is."""
        if self.checkpoints.folder is None:
            return None
        self.learner.scoreboard.flush()
        part = VersionsPart(self._model_part, self.learner, performance.history.scored)
        part.profiles, part.pinned = self._profiles, self.watch.starts
        self.checkpoints.add("versions", part, resumes=resumes and self.checkpoints.has("versions"))
        if not (replays and part.state.versions):
            part.keep()
        part.write_until(math.inf if replays else part.learned)
        return part

    def _add_journal(self, settings: Json) -> Journal | None:
        checkpoints = self.checkpoints
        if checkpoints.folder is None:
            return None
        journal = Journal(checkpoints.folder, checkpoints, self.learner, self._model, settings)
        checkpoints.resources.callback(journal.close)
        checkpoints.add("journal", journal, resumes=checkpoints.has("journal"))
        return journal

    def _new_learner(self, waiting: Waiting, holds: bool, performance: Performance) -> Learner:
        core = self._model.core
        room = WaitingRoom(waiting.max_waiting, ROOM_BYTES, waiting.age, holds)

        def show(outcomes: np.ndarray, seen: int) -> None:
            learned = performance.history.scored + seen
            self.watch.see_outcomes(outcomes[seen:], scoreboard.labels, learned)

        scoreboard = Scoreboard(core, self.decision, show, performance.add, performance.amend)
        learner = Learner(core, room, scoreboard, self.notices)
        learner.watch = self.watch
        if has_unit(waiting.max_age):
            learner.require_times()
            learner.clock.counts_seconds = True
        learner.is_saved = self.checkpoints.folder is not None
        has_readers = self.reading.label is not None
        if waiting.silence_means is not None:
            learner.silence_means(waiting.silence_means, self._typed if has_readers else None)
        core.evict_at_limits(True)
        return learner

    def _add_profiles(self, wanted: bool | None, resumes: bool) -> ProfilesPart | None:
        were_kept = resumes and self.checkpoints.has("profiles")
        if not (were_kept or isinstance(self._model, AdaptiveBayes) if wanted is None else wanted):
            self.checkpoints.drop("profiles")
            return None
        part = ProfilesPart(self._model, self.learner.records)
        self.checkpoints.add("profiles", part, resumes=were_kept)
        self.learner.profiles = part.stage
        return part

    def _typed(self, label: Hashable) -> Hashable:
        """A flag gives text, but "0" has to be the 0 of a column of numbers."""
        known, name = self.learner.scoreboard.labels, self.reading.label or ""
        if not isinstance(label, str):
            return label
        if (place := find_label(label, known)) >= 0:
            return known[place]
        if self.readers[-1].readings.get(name) == Reading.CATEGORY or name in self.reading.string:
            return label
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.0*)?", label):
            return int(label.partition(".")[0])
        return {"true": True, "false": False}.get(label.lower(), label)

    def _check_silence(self, label: Hashable) -> None:
        """A model's one class may be that of the reports, which silence is meant to differ from."""
        classes = self._model.classes
        if label is not None and len(classes) > 1 and find_label(label, classes) < 0:
            self.notices.add(UNKNOWN_SILENCE, label, classes=classes)

    @property
    def model(self) -> Model:
        """The model as it is now. Other threads may predict with it, save it or copy it.

        Examples
        --------
        >>> nb.Stream().model.class_counts
        {}
        """
        return self._model

    def predict(self, x: Mapping[Any, Any], id: Hashable = None, t: Any = None) -> dict[Any, float]:
        """Return the probability of each label for an event.

        Parameters
        ----------
        x
            The event, as a dict of feature names and values.
        id
            With an id, the event then waits for `label`. It is a string, a number, bytes, a UUID
            or a tuple of those.
        t
            The event's time, as a number or a datetime.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn({"colour": "red"}, "cherry")
        'learned'
        >>> stream.predict({"colour": "green"}, id=7)
        {'cherry': 1.0}
        >>> stream.summary().waiting
        1
        """
        with self._lock:
            intake = self._intake or self._open_intake()
            w = 1 if self._weight is None or id is None else weight_among(x, self._weight, 1)
            intake.event(self._model.read_record(x, id is not None), None, id, t, False, w)
            probabilities = intake.scoreboard.latest_probabilities()
        return self.decision.answer(probabilities)[1] if self.decision.top else probabilities

    def explain(self, x: Mapping[Any, Any], t: Any = None) -> dict[Hashable, dict[str, Any]]:
        """Return the terms of each label's score, as `predict` would find them. Nothing changes.

        They are those of the model's `explain_one` and, where profiles correct the answer,
        "profiles", whose names are sentences.

        Parameters
        ----------
        x, t
            The event and its time, as for `predict`.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> status = stream.learn({"colour": "red"}, "cherry")
        >>> stream.explain({"colour": "red"})["cherry"]
        {'prior': 0.0, 'features': {'colour': 0.0}, 'words': {}}
        """
        with self._lock:
            explained, shares = self._model.explanation(x, self.learner.pace.keeps_up()), {}
            if self._profiles is not None:
                event = self.learner.as_event(self._model.read_record(x), t)
                shares = self._profiles.shares(*event, explained, self.learner.scoreboard.labels)
        return {
            y: part | {"profiles": shares[y]} if shares else part for y, part in explained.items()
        }

    def label(self, id: Hashable, y: Hashable, t: Any = None) -> str:
        """Give a waiting event its label, and return what became of the label.

        It is "learned", and the event's earlier prediction is scored; "held" until the event
        reaches `max_age`; "corrected", if it takes the place of a recent event's label;
        "repeated", if the event has had this label or has a later one; or an "orphan", if no such
        event is kept. An orphan waits, in case its event is still to come.

        Parameters
        ----------
        id
            The id that the event was given in `predict`.
        y
            The label.
        t
            The label's own time, if it has one.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> probabilities = stream.predict({"colour": "green"}, id=7)
        >>> stream.label(7, "lime"), stream.label(7, "lime"), stream.label(8, "lime")
        ('learned', 'repeated', 'orphan')
        >>> stream.label(7, "pear"), stream.label(7, "lime"), stream.model.classes
        ('corrected', 'repeated', ['pear'])
        """
        with self._lock:
            return (self._intake or self._open_intake()).label(id, y, t)

    def learn(self, x: Mapping[Any, Any], y: Hashable, t: Any = None, w: float = 1) -> str:
        """Take an event that comes with its label: predict it, score that prediction, and learn it.

        Returns "learned". If labels are held it returns "held", or "expired" when the waiting room
        is full.

        Parameters
        ----------
        x
            The event, as a dict of feature names and values.
        y
            Its label.
        t
            Its time, as a number or a datetime.
        w
            Its weight. The model learns it as if it had come so many times. If it is 1, a column of
            weights that the model remembers is used.

        Examples
        --------
        >>> nb.Stream().learn({"colour": "red"}, "cherry")
        'learned'
        """
        with self._lock:
            w = weight_among(x, self._weight, w)
            return self._open_intake().learn(self._model.read_record(x, True), y, None, t, w)

    def predict_many(self, X: Any, ids: Any = None, t: Any = None) -> Any:
        """`predict` for each row of a frame. The probabilities are in X's own kind of frame.

        Parameters
        ----------
        X
            The events, in any form that a model's `learn_many` takes.
        ids
            A column of ids, under which the events then wait for their labels.
        t
            A column of times, or the name of one of X's.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> stream.predict_many([["red"]], ids=[7]).round(2).tolist()
        [[0.67, 0.33]]
        """
        if ids is None:
            reading: Any = nullcontext(self._model.frame_to_score(X, t))
        else:
            reading = self._model.frame_to_learn(X, t)
        with self._lock, reading as frame:
            names_of(frame.native, self._model.classes)
            frame.targets[1] = None if ids is None else frame.own_weights
            replay = self._take_frame(frame, None if ids is None else _listed(ids), False)
            _, answers = replay.answers()
        self._journal_schema()
        return numbers_by_class(frame.native, answers.labels, answers.probabilities.T)

    def label_many(self, ids: Any, y: Any, t: Any = None) -> list[str]:
        """Call `label` for each id, and return what became of each label.

        Parameters
        ----------
        ids, y, t
            Columns of equal length: the events' ids, their labels and, optionally, the times.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> probabilities = stream.predict_many([["red"], ["green"]], ids=[1, 2])
        >>> stream.label_many([2, 9], ["lime", "lime"])
        ['learned', 'orphan']
        """
        ids, labels = _listed(ids), _listed(y)
        times = [None] * len(ids) if t is None else _listed(t)
        if not len(ids) == len(labels) == len(times):
            raise ValueError("ids, y and t must be of the same length")
        with self._lock:
            self._open_intake()
            records = list(zip([None] * len(ids), labels, ids, times, strict=True))
            self.learner.check_all(records)
            if self.journal is not None:
                self.journal.append([(Action.LABELS, records, None)])
            return list(map(self.learner.label, ids, labels, times))

    def learn_many(self, X: Any, y: Any, t: Any = None, w: Any = None) -> None:
        """`learn` for each row of a frame, in order.

        Parameters
        ----------
        X
            The events, in any form that a model's `learn_many` takes.
        y
            A column of labels, matched to the rows by position.
        t
            A column of times, or the name of one of X's.
        w
            A column of weights, or one for every row.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> stream.model.classes
        ['cherry', 'lime']
        """
        with self._lock, self._model.frame_to_learn(X, t, y) as frame:
            frame.labelled(y, w)
            if w is None:
                frame.targets[1] = frame.own_weights
            self._take_frame(frame, None, True)
        self._journal_schema()

    def _take_frame(self, frame: Frame, ids: list[Hashable] | None, is_labelled: bool) -> Replay:
        self._open_intake()
        check_dates(self._model.core, frame)
        replay = Replay(self.learner, frame, ids, keeps_answers=not is_labelled)
        replay.check(needs_labels=is_labelled)
        if self.journal is not None:
            actions: Actions = [(Action.FRAME, pack_frame(frame), ids)]
            with nullcontext() if is_labelled or ids else suppress(OSError):  # Questions need none.
                self.journal.append([*actions, (Action.ADVANCE, frame.length)])
        replay.advance(frame.length)
        return replay

    def _journal_schema(self) -> None:
        """A frame's new columns join the schema only once it is taken. Any entry brings them."""
        if self.journal is not None and self.journal.writer.schema is not self._model.schema:
            with self._lock, suppress(OSError):
                self.journal.append([])

    def _open_intake(self) -> Learner | EntryWriter:
        if self._intake is None:
            raise ValueError("the stream is closed")
        return self._intake

    def summary(self) -> Summary:
        """The counts and metrics so far, with those of the runs that were resumed.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn_many([["red"], ["green"], ["red"], ["green"]], ["cherry", "lime"] * 2)
        >>> stream.summary().learned, stream.summary().accuracy
        (4, 0.5)
        """
        with self._lock:
            self._model_part.remember_readings()
            figures = self.metrics.figures()
            figures["alarms"] = self.watch.alarms()
            if self._profiles is not None:
                figures["profiles"] = self._profiles.busiest(self.learner.scoreboard.labels)
            if self.versions is not None:
                figures["versions"] = self.versions.state.listed()
        seconds = min(time.perf_counter(), self._ended) - self._started
        return Summary(model=self._model, resumed_at=self._resumed_at, seconds=seconds, **figures)

    def checkpoint(self) -> None:
        """Save everything in the `state` folder, if there is one. Other threads go on meanwhile.

        Examples
        --------
        >>> with nb.Stream(state="checkpointed") as stream:
        ...     status = stream.learn({"colour": "red"}, "cherry")
        ...     stream.checkpoint()
        ...     nb.load("checkpointed").classes
        ['cherry']
        """
        with self._lock:  # which refuses a forked process
            pass
        self.checkpoints.save()

    def rollback(self, to: int) -> int:
        """Go back to an earlier model and profiles, and return the `learned` of that version.

        The waiting events, the metrics and the count of labels learned stay as they are. What is
        left behind becomes the version of that count, so this can be undone. It needs a `state`.

        Parameters
        ----------
        to
            The latest version that had learned at most so many labels is restored.

        Examples
        --------
        >>> with nb.Stream(state="undone") as stream:
        ...     status = stream.learn({"colour": "red"}, "chery")
        ...     stream.rollback(0), stream.model.classes
        ...     stream.rollback(1), stream.model.classes
        (0, [])
        (1, ['chery'])
        """
        to = whole_setting("to", to, 0, 1 << 62)
        with self._lock:
            self._open_intake()
            if self.versions is not None:
                self.versions.write_until(self.versions.learned)
        return self.checkpoints.rewrite(partial(roll_back, to=to), self._take_up_version)

    def _take_up_version(self) -> None:
        model = self.checkpoints.state("model", ModelState).snapshot
        model.core.evict_at_limits(True)
        self.learner.use_core(model.core)
        self._model.take_over(model)
        assert self.versions is not None
        self.versions.profiles = self._profiles = self._add_profiles(bool(self._profiles), True)
        for name in "clock", "waiting_room", "versions":
            self.checkpoints.restore(name)

    def close(self) -> None:
        """Take a last checkpoint, and free the `state` folder. Leaving a `with` block does this.

        Examples
        --------
        >>> stream = nb.Stream(state="closed")
        >>> status = stream.learn({"colour": "red"}, "cherry")
        >>> stream.close()
        >>> nb.load("closed").classes
        ['cherry']
        """
        if isinstance(self._lock, Forked):
            return  # The folder is still the parent's.
        with self._lock:
            if self._ended < math.inf:
                return
            self._ended, self._intake = time.perf_counter(), None
            self.clock.finish()
            self.metrics.review(is_final=True)
            self._model_part.remember_readings()
            if self.versions is not None:
                self.versions.finish()
        try:
            self.checkpoints.close()
        finally:
            self._model.core.evict_at_limits(False)

    def _refuse_calls(self) -> None:
        self._lock = Forked()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _listed(column: Any) -> list[Any]:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.to_pylist()
    if isinstance(column, str | bytes):
        raise TypeError(f"a column of values is needed, not {brief(column)}")
    return list(column)
