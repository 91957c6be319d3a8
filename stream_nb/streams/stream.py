"""`Stream`: a model with a memory of what it has answered."""

from __future__ import annotations

import copy
import datetime
import math
import os
import threading
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from stream_nb.durations import as_number, has_unit
from stream_nb.engine.core import Lock
from stream_nb.errors import StateError, brief
from stream_nb.frames.answers import names_of, numbers_by_class
from stream_nb.location import redact
from stream_nb.metrics import Decision
from stream_nb.models import NaiveBayes, load
from stream_nb.models.report import require_model
from stream_nb.records.remembered import numeric_markers
from stream_nb.snapshot.arguments import encode
from stream_nb.streams import memory
from stream_nb.streams.advice import LATEST_SECONDS, MANY, Advisor, log
from stream_nb.streams.checkpoint import State, StateFolder, first_change
from stream_nb.streams.events import Learner, Replay, Scoreboard, WaitingRoom
from stream_nb.streams.performance import Performance
from stream_nb.streams.summary import Summary
from stream_nb.streams.timer import Timer

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.sources import Rows

# Whatever feeds a stream can have its own position saved in the same checkpoint. It is called under
# the stream's lock, and what it returns is called afterwards. None declines the checkpoint.
Companion = Callable[[], Callable[[], State] | None]


class Stream:
    """A model that answers events now, and learns them when their labels come.

    It keeps the events that wait, the metrics and the checkpoint. Any thread may call it. A record
    or a batch that is refused raises `RecordError` and changes nothing.

    Parameters
    ----------
    model
        It learns in place. The default is a new `NaiveBayes`. Once `state` holds a checkpoint, the
        model in that is used, and this one only has its settings checked.
    state
        A folder in which to keep checkpoints, and from which to resume.
    base
        A snapshot to start from, unless `state` holds a checkpoint.
    max_waiting
        How many events may wait for a label.
    max_age
        How long an event may wait: in records, or in units of `t` if events have one. It also
        takes a timedelta, or text such as "90s", "15m", "12h" and "7d".
    silence_means
        The label of an event that has none by `max_age`. It implies `hold_labels`.
    hold_labels
        Learn every event at `max_age`, in order, so that quick labels don't outweigh slow ones.
    checkpoint_every
        The seconds between checkpoints, which are further apart if they are slow to write.
    positive, threshold, min_probability
        The decision that the metrics judge: `positive` once its probability reaches `threshold`,
        and no answer below `min_probability`. By default it is the likeliest class.
    top
        Give the probabilities of only so many classes for a single event.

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

    _role = "learning"  # A state folder serves one role only.
    _replays_journal = False
    _applies_markers = True  # of missing values, that its model remembers; else a reader does
    _adaptable: Collection[Hashable] = ()  # features whose families may change on resuming

    def __init__(
        self,
        model: Model | None = None,
        *,
        state: str | os.PathLike[str] | None = None,
        base: str | os.PathLike[str] | None = None,
        max_waiting: int = 100_000,
        max_age: float | str | datetime.timedelta | None = None,
        silence_means: Hashable = None,
        hold_labels: bool = False,
        checkpoint_every: float = 1.0,
        positive: Hashable = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        top: int | None = None,
    ) -> None:
        if model is not None:
            require_model(model)
        self._decision = Decision(positive, threshold, min_probability, top)
        self._limits = max_waiting, as_number("--max-age", max_age)
        self._needs_times, self._silence = has_unit(max_age), silence_means
        self._holds = hold_labels or silence_means is not None
        _check_limits(*self._limits, self._holds, checkpoint_every)
        self._advisor = Advisor(max_waiting, self._holds)
        self._lock, self._saving = Lock(), threading.RLock()
        self._companion: Companion | None = None
        self._on_saved: Callable[[State], None] = lambda state: None
        self._timer: Timer | None = None
        self._unused: State = {}  # A checkpoint from before any record, which binds no settings.
        with ExitStack() as stack:
            self._folder = None
            if state is not None:
                folder = StateFolder(state, replays_journal=self._replays_journal)
                self._folder = stack.enter_context(folder)
            self._open(model, base)
            self._resources = stack.pop_all()
        self._resumed_at = self._saved_at = self._learner.records
        self._started, self._ended = time.perf_counter(), math.inf
        if self._folder is not None:
            self._timer = Timer(self._checkpoint_if_changed, checkpoint_every)

    def _open(self, model: Model | None, base: str | os.PathLike[str] | None) -> None:
        saved, self._resumed = (self._folder and self._folder.load()) or (None, {})
        self._given = {} if model is None else _described(model, self._adaptable)
        if self._folder is not None and saved is not None:
            with self._folder.validating():
                is_used = self._resumed["counts"]["records"]
                if self._resumed["role"] != self._role and (is_used or saved.classes):
                    raise StateError(
                        f"{self._folder.path} is the state of {self._resumed['role']}; "
                        f"use another folder for {self._role}"
                    )
            if is_used or (model is None and base is None and saved.classes):
                model = self._resumed_model(saved, model)
                with self._folder.validating():
                    return self._start(model, self._resumed)
        self._unused, self._resumed = self._resumed, {}
        if base is not None:
            model = load(base)
            if change := first_change(_described(model), self._given):
                raise ValueError(
                    f"{redact(os.fspath(base))} has other settings than those given: {change}. "
                    "Leave out --adaptive, --half-life and --settings to keep its own, or change "
                    "them first with `stream-nb edit --settings`"
                )
            return self._start(self._saved_model(model), None)
        self._start(self._new_model(model), None)

    def _new_model(self, model: Model | None) -> Model:
        return NaiveBayes() if model is None else model

    def _saved_model(self, model: Model) -> Model:
        return model

    def _resumed_model(self, saved: Model, model: Model | None) -> Model:
        """Refuse settings that are neither the checkpoint's, nor those that it was begun with."""
        assert self._folder is not None
        path, state = self._folder.path, self._resumed
        with self._folder.validating():
            begun, holding = state["given"].items(), dict(state["holding"])
        new = {name: value for name, value in self._given.items() if (name, value) not in begun}
        if change := first_change(_described(saved), new):
            raise StateError(
                f"{path} was made with other settings: {change}. Leave them out to go on with the "
                f"model that it holds, or change that with `stream-nb edit {path}`"
            )
        self._given = self._given or dict(begun)
        if holding and (change := first_change(holding, self._holding())):
            log.warning("%s: %s", path, change)
        return self._saved_model(saved)

    def _start(self, model: Model, state: State | None) -> None:
        performance = Performance()
        if state is not None:
            labels = state["board"]["labels"]
            performance = Performance.from_state(state["performance"], len(labels))
        board = Scoreboard(model._core, self._decision, partial(_judge, performance, self._advisor))
        room = WaitingRoom(*self._limits, self._holds)
        learner = Learner(model._core, room, board, self._advisor)
        if self._needs_times:
            learner.require_times()
        learner.is_saved = self._folder is not None
        self._counts_seconds = self._needs_times or has_unit(getattr(model, "half_life", None))
        self._prepare(learner)
        if self._applies_markers and model._reading:
            texts = filter(None, model._reading["missing"])
            learner.markers = frozenset([*texts, *numeric_markers(model._reading)])
        model._core.evict_at_limits(True)
        if state is not None:
            memory.restore(learner, state)
        else:
            self._advisor.review_silence(self._silent_label(), model.classes)
        self._model, self._learner, self._performance = model, learner, performance

    def _silent_label(self) -> Hashable:
        return self._silence

    def _prepare(self, learner: Learner) -> None:
        if self._silence is not None:
            learner.silence_means(self._silence)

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
            learner = self._open_learner()
            learner.event(x, None, id, t)
            probabilities = learner.board.latest_probabilities()
        return self._decision.answer(probabilities)[1] if self._decision.top else probabilities

    def label(self, id: Hashable, y: Hashable, t: Any = None) -> str:
        """Give a waiting event its label, and return what became of the label.

        It is "learned", and the event's earlier prediction is scored; "held" until the event
        reaches `max_age`; "repeated", if the event already had a label; or an "orphan", if no such
        event waits. An orphan is kept, in case its event is still to come.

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
        """
        with self._lock:
            return self._open_learner().label(id, y, t)

    def learn(self, x: Mapping[Any, Any], y: Hashable, t: Any = None) -> str:
        """Take an event that comes with its label: predict it, score that prediction, and learn it.

        Returns "learned". If labels are held it returns "held", or "expired" when `max_waiting`
        events already wait.

        Parameters
        ----------
        x
            The event, as a dict of feature names and values.
        y
            Its label.
        t
            Its time, as a number or a datetime.

        Examples
        --------
        >>> nb.Stream().learn({"colour": "red"}, "cherry")
        'learned'
        """
        with self._lock:
            return self._open_learner().learn(x, y, None, t)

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
        frame = self._model._frame(X, t)
        with self._lock:
            names_of(frame.native, self._model.classes)
            replay = Replay(self._open_learner(), frame, None if ids is None else _listed(ids))
            replay.check(needs_labels=False)
            replay.advance(frame.length)
            _, answers = replay.answers()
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
            learner = self._open_learner()
            learner.check_all(zip([None] * len(ids), labels, ids, times, strict=True))
            return list(map(learner.label, ids, labels, times))

    def learn_many(self, X: Any, y: Any, t: Any = None) -> None:
        """`learn` for each row of a frame, in order.

        Parameters
        ----------
        X
            The events, in any form that a model's `learn_many` takes.
        y
            A column of labels, matched to the rows by position.
        t
            A column of times, or the name of one of X's.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn_many([["red"], ["green"]], ["cherry", "lime"])
        >>> stream.model.classes
        ['cherry', 'lime']
        """
        frame = self._model._frame(X, t).labelled(y)
        with self._lock:
            replay = Replay(self._open_learner(), frame, None, keeps_answers=False)
            replay.check(needs_labels=True)
            replay.advance(frame.length)

    def _take(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any) -> bool:
        """Take a record of a source, and say if it was an event. The caller holds the lock."""
        return self._learner.event(x, y, key, t) is None

    def _replay(self, rows: Rows) -> Replay:
        """The same for a batch of them, which the caller then advances through."""
        frame = self._model._frame(rows.frame, rows.times)
        frame = frame if rows.labels is None else frame.labelled(rows.labels)
        return Replay(self._learner, frame, None if rows.ids is None else rows.ids.to_pylist())

    def _progress(self) -> tuple[int, float | None, int]:
        """The records, the recent accuracy and the waiting events."""
        with self._lock:
            self._review()
            recent = self._performance.recent.report(self._learner.board.labels)
            return self._learner.records, recent.accuracy, self._learner.room.events.size

    def _open_learner(self) -> Learner:
        if self._ended < math.inf:
            raise ValueError("the stream is closed")
        return self._learner

    def summary(self) -> Summary:
        """The counts and metrics so far, with those of the runs that were resumed.

        Examples
        --------
        >>> stream = nb.Stream()
        >>> stream.learn_many([["red"], ["green"], ["red"], ["green"]], ["cherry", "lime"] * 2)
        >>> stream.summary().learned, stream.summary().accuracy
        (4, 0.5)
        """
        return self._summary()

    def _summary(self, **fields: Any) -> Summary:
        with self._lock:
            self._review()
            own = {
                **memory.counts_of(self._learner),
                **self._performance.figures(self._learner.board.labels, self._decision.positive),
                "resumed_at": self._resumed_at,
                "seconds": min(time.perf_counter(), self._ended) - self._started,
            }
        return Summary(model=self._model, **own | fields)

    def _review(self, *, is_final: bool = False) -> None:
        """Bring the metrics up to date, and give any advice. The caller holds the lock."""
        learner, board = self._learner, self._learner.board
        board.flush()
        labels = [label for label, n in zip(board.labels, board.label_counts(), strict=True) if n]
        if len(labels) < 2 or is_final or learner.room.counts["orphans"] >= MANY:
            counts = memory.counts_of(learner) | {"learned": board.scored}
            self._advisor.review_labels(labels, counts, is_final=is_final)
        if self._counts_seconds and learner.clock.now > LATEST_SECONDS:
            self._advisor.not_seconds(learner.clock.now)
        if is_final and learner.clock.suspect_count:
            self._advisor.unproven_time(*learner.suspect, learner.clock.now)
        if is_final and self._decision.positive is not None and len(board.labels) > 1:
            self._advisor.review_decision(self._decision, board.labels)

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
        with self._saving:
            if self._folder is None:
                return
            self._model._core.prepare_copy()
            with self._lock:
                finish = dict if self._companion is None else self._companion()
                if finish is None:
                    return
                model, state = copy.copy(self._model), self._state()
            state |= finish()
            self._folder.save(model, state)
            self._saved_at = state["counts"]["records"]
            self._on_saved(state)

    def _checkpoint_if_changed(self) -> None:
        if self._learner.records != self._saved_at:
            self.checkpoint()

    def _state(self) -> State:
        """The caller holds the lock. What another feeder saved in this folder is kept."""
        self._review()
        return (
            self._resumed
            | memory.capture(self._learner)
            | {
                "role": self._role,
                "given": self._given,
                "holding": self._holding(),
                "positive": encode(self._decision.positive),
                "performance": self._performance.state(),
            }
        )

    def _holding(self) -> State:
        silence = None if self._silence is None else str(self._silence)
        return {"--silence-means": silence, "--hold-labels": self._holds}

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
        with self._lock:
            if self._ended < math.inf:
                return
            self._ended, clock = time.perf_counter(), self._learner.clock
            if self._folder is None and clock.is_gap_likely():
                self._learner.believe_gap()
            self._review(is_final=True)
        with self._resources:
            if self._timer is not None:
                self._timer.stop()
            try:
                self.checkpoint()
            finally:
                self._folder = None
                self._model._core.evict_at_limits(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _judge(performance: Performance, advisor: Advisor, outcomes: np.ndarray) -> None:
    if rise := performance.add(outcomes):
        advisor.error_rose(performance.history.scored, *rise)


def _described(model: Model, without: Collection[Hashable] = ()) -> State:
    settings = model._settings()
    arguments = {f"the model's {name}": value for name, value in settings["arguments"].items()}
    arguments.pop("the model's features", None)
    for name, family in (model._arguments.get("features") or {}).items():
        if name not in without:
            arguments[f"the family of {brief(name)}"] = encode(family)
    return {"the model": settings["model"], **arguments}


def _listed(column: Any) -> list[Any]:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.to_pylist()
    if isinstance(column, str | bytes):
        raise TypeError(f"a column of values is needed, not {brief(column)}")
    return list(column)


def _check_limits(max_waiting: int, max_age: Any, holds: bool, checkpoint_every: float) -> None:
    if not isinstance(max_waiting, int) or not 1 <= max_waiting < 1 << 31:
        raise ValueError(f"--max-waiting must be from 1 to 2**31 - 1, not {brief(max_waiting)}")
    if max_age is not None and not 0 < max_age < math.inf:
        raise ValueError(f"--max-age must be a finite number above 0, not {brief(max_age)}")
    if holds and max_age is None:
        raise ValueError(
            "--silence-means and --hold-labels need --max-age: the time by which labels have come"
        )
    if not checkpoint_every >= 0:
        raise ValueError(f"--checkpoint-every must be at least 0, not {brief(checkpoint_every)}")
