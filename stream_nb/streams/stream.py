"""`Stream`: a model with a memory of what it has answered."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self, final

import pyarrow as pa

from stream_nb.engine.interrupts import Deferral
from stream_nb.errors import brief
from stream_nb.families.family import whole_setting
from stream_nb.frames.answers import names_of, numbers_by_class
from stream_nb.models.batches import check_dates
from stream_nb.sources import ReadOptions
from stream_nb.streams.assembly import StreamParts
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.entries import Action, EntryWriter, pack_frame
from stream_nb.streams.events import Learner, Replay, weight_among
from stream_nb.streams.forks import Forked, after_fork
from stream_nb.streams.journal import Actions
from stream_nb.streams.options import Settings
from stream_nb.streams.recovery import recover
from stream_nb.streams.starting import start_of
from stream_nb.streams.summary import Summary
from stream_nb.streams.versions import roll_back

if TYPE_CHECKING:
    from stream_nb.frames.frame import Frame
    from stream_nb.models.model import Model

_CLOSED = "the stream is closed"


class _Closed:
    """This takes the place of a closed stream's intake, so that the hot calls need no check."""

    def __getattr__(self, name: str) -> NoReturn:
        raise ValueError(_CLOSED)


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
        state: str | os.PathLike[str] | None = None,
        base: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 1.0,
        profiles: bool | None = None,
        reading: ReadOptions | None = None,
        **options: Any,
    ) -> None:
        settings = Settings(reading or ReadOptions(), profiles, **options)
        written = {} if state is None else settings.written()
        checkpoints = Checkpoints(state, checkpoint_every, partial(recover, given=written))
        try:
            start = start_of(checkpoints, model, base, settings.reading)
            # These are for the job or the server that holds the stream.
            self.parts = parts = StreamParts(checkpoints, settings, start)
            if parts.journal is not None and reading is None:
                parts.journal.begin()
        except BaseException:
            checkpoints.is_consistent = False
            checkpoints.close()
            raise
        self._model, self._weight = parts.model, parts.model.schema.weight
        self._decision = settings.decision
        self._lock: AbstractContextManager[None] = checkpoints.lock
        self._intake: Learner | EntryWriter | _Closed = (
            parts.journal.writer if parts.journal else parts.learner
        )
        after_fork(self, Stream._refuse_calls)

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
            w = 1 if self._weight is None or id is None else weight_among(x, self._weight, 1)
            self._intake.event(self._model.read_record(x, id is not None), None, id, t, False, w)
            probabilities = self._intake.scoreboard.latest_probabilities()
        return self._decision.answer(probabilities)[1] if self._decision.top else probabilities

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
            learner, profiles = self.parts.learner, self.parts.profiles
            explained, shares = self._model.explanation(x, learner.pace.keeps_up()), {}
            if profiles is not None:
                event = learner.as_event(self._model.read_record(x), t)
                shares = profiles.shares(*event, explained, learner.scoreboard.labels)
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
            return self._intake.label(id, y, t)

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
            return self._intake.learn(self._model.read_record(x, True), y, None, t, w)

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
        with Deferral(), self._lock, reading as frame:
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
        with Deferral(), self._lock:
            self._require_open()
            records = list(zip([None] * len(ids), labels, ids, times, strict=True))
            self.parts.learner.check_all(records)
            if self.parts.journal is not None:
                self.parts.journal.append([(Action.LABELS, records, None)])
            return list(map(self.parts.learner.label, ids, labels, times))

    def learn_many(self, X: Any, y: Any, t: Any = None, w: Any = None) -> None:
        """`learn` for each row of a frame, in order. Ctrl-C waits until all are taken.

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
        with Deferral(), self._lock, self._model.frame_to_learn(X, t, y) as frame:
            frame.labelled(y, w)
            if w is None:
                frame.targets[1] = frame.own_weights
            self._take_frame(frame, None, True)
        self._journal_schema()

    def _take_frame(self, frame: Frame, ids: list[Hashable] | None, is_labelled: bool) -> Replay:
        self._require_open()
        check_dates(self._model.core, frame)
        replay = Replay(self.parts.learner, frame, ids, keeps_answers=not is_labelled)
        replay.check(needs_labels=is_labelled)
        if self.parts.journal is not None:
            actions: Actions = [(Action.FRAME, pack_frame(frame), ids)]
            with nullcontext() if is_labelled or ids else suppress(OSError):  # Questions need none.
                self.parts.journal.append([*actions, (Action.ADVANCE, frame.length)])
        replay.advance(frame.length)
        return replay

    def _journal_schema(self) -> None:
        """A frame's new columns join the schema only once it is taken. Any entry brings them."""
        if (
            journal := self.parts.journal
        ) is not None and journal.writer.schema is not self._model.schema:
            with self._lock, suppress(OSError):
                journal.append([])

    def _require_open(self) -> None:
        if isinstance(self._intake, _Closed):
            raise ValueError(_CLOSED)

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
            return self.parts.summary()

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
        self.parts.checkpoints.save()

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
            self._require_open()
            if (versions := self.parts.versions) is not None:
                versions.write_until(versions.learned)
        return self.parts.checkpoints.rewrite(partial(roll_back, to=to), self.parts.take_up_version)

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
            if isinstance(self._intake, _Closed):
                return
            self._intake = _Closed()
            self.parts.finish()
        try:
            self.parts.checkpoints.close()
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
