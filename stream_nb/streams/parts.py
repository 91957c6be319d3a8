"""The parts of a stream, each with the state that a checkpoint holds of it.

They are restored in the order of this file. Capturing copies only what has changed, so it is quick.
"""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stream_nb.metrics import Decision
from stream_nb.notices import Code, Notices
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.sources import Reader, saved_count
from stream_nb.sources.resolving import remember
from stream_nb.streams.advice import MANY, TIME_IN_DOUBT, review_labels
from stream_nb.streams.checkpoints import Part, changed_option
from stream_nb.streams.folder import Json
from stream_nb.streams.options import Waiting
from stream_nb.streams.performance import Performance
from stream_nb.streams.stored_queues import Row, StoredQueue, stored

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.streams.events import Learner, Pace, Queue

UNKNOWN_POSITIVE = Code("unknown positive", "{error}")
HOLDING_CHANGED = Code("holding changed", "since the checkpoint, {change}")


@dataclass
class ModelState:
    snapshot: Model
    given: Json  # the settings that the stream was begun with, which an edit may since have changed


class ModelPart(Part[ModelState]):
    """The model is never restored in place, as the other parts are built around it."""

    state_type = ModelState

    def __init__(self, model: Model, given: Json, readers: list[Reader]) -> None:
        self.model, self._given, self._readers = model, given, readers
        self.captured: Callable[[], Model | None] = lambda: None  # the copy that is being saved

    def remember_readings(self) -> None:
        for reader in self._readers:
            remember(self.model, reader)

    def prepare(self) -> None:
        """Make the next copy of the model quick. This needs no lock."""
        self.model.core.prepare_copy()

    def capture(self) -> ModelState:
        self.remember_readings()
        self.captured = weakref.ref(snapshot := copy.copy(self.model))
        return ModelState(snapshot, self._given)

    def restore(self, state: ModelState) -> None:
        self._given = self._given or dict(state.given)


@dataclass
class MetricsState:
    records: int
    predicted: int
    rejected: int
    positive: Any
    scoreboard: Json
    performance: Json

    @property
    def learned(self) -> int:
        return saved_count(self.performance["history"]["scored"])


class MetricsPart(Part[MetricsState]):
    """This is the count of the records, and how the answers and the baselines have done."""

    state_type = MetricsState

    def __init__(
        self, learner: Learner, performance: Performance, decision: Decision, notices: Notices
    ) -> None:
        self._learner, self._performance = learner, performance
        self._decision, self._notices = decision, notices

    def review(self, *, is_final: bool = False) -> None:
        """Bring the metrics up to date, and tell what they show. The caller holds the lock."""
        learner, scoreboard = self._learner, self._learner.scoreboard
        scoreboard.flush()
        labels = [
            label
            for label, n in zip(scoreboard.labels, scoreboard.label_counts(), strict=True)
            if n
        ]
        if len(labels) < 2 or is_final or learner.room.counts["orphans"] >= MANY:
            counts = room_counts(learner) | {
                "learned": scoreboard.scored,
                "predicted": learner.predicted,
            }
            review_labels(labels, counts, self._notices, is_final=is_final)
        classes = [label for label in scoreboard.labels if label is not None]
        if is_final and len(classes) > 1:
            try:
                self._decision.require_positive(classes)
            except ValueError as error:
                self._notices.add(UNKNOWN_POSITIVE, error=error)

    def recent_accuracy(self) -> float | None:
        self.review()
        return self._performance.recent.report(self._learner.scoreboard.labels).accuracy

    def figures(self) -> dict[str, Any]:
        """Return the counts and the metrics of a `Summary`."""
        self.review()
        learner = self._learner
        counts = {name: getattr(learner, name) for name in ("records", "predicted", "rejected")}
        scores = self._performance.figures(learner.scoreboard.labels, self._decision.positive)
        return counts | room_counts(learner) | scores

    def capture(self) -> MetricsState:
        self.review()
        learner = self._learner
        return MetricsState(
            *(learner.records, learner.predicted, learner.rejected),
            positive=encode(self._decision.positive),
            scoreboard=learner.scoreboard.state(),
            performance=self._performance.state(),
        )

    def restore(self, state: MetricsState) -> None:
        learner, counts = self._learner, (state.records, state.predicted, state.rejected)
        learner.records, learner.predicted, learner.rejected = map(saved_count, counts)
        learner.scoreboard.restore(state.scoreboard)
        if learner.scoreboard.scored > learner.records:
            raise ValueError("more records were scored than were read")
        self._performance.restore(state.performance, len(learner.scoreboard.labels))


@dataclass
class ClockState:
    clock: Json | None
    suspect: tuple[str, float] | None  # the place and the time of the first record in doubt
    in_doubt: Iterable[Row]  # events that were learned while their times were in doubt
    latest_event_time: float | None
    delays: Json | None


class ClockPart(Part[ClockState]):
    """This is the stream's time, and the records whose times it doubts."""

    state_type = ClockState

    def __init__(self, learner: Learner, notices: Notices) -> None:
        self._learner, self._notices = learner, notices

    def finish(self) -> None:
        """Settle, or else tell of, the times that are in doubt when the stream ends."""
        learner, clock = self._learner, self._learner.clock
        if not learner.is_saved and clock.is_gap_likely():
            learner.believe_gap()
        if clock.suspect_count:
            place, time = learner.suspect
            self._notices.add(TIME_IN_DOUBT, None, place, time=time, now=clock.now)

    def capture(self) -> ClockState:
        learner, latest = self._learner, self._learner.latest_event_time
        return ClockState(
            clock=learner.clock.state(),
            suspect=learner.suspect,
            in_doubt=StoredQueue.of(learner.in_doubt),
            latest_event_time=latest if math.isfinite(latest) else None,
            delays=learner.delays.state(),
        )

    def restore(self, state: ClockState) -> None:
        learner = self._learner
        if state.clock is not None:
            learner.clock.restore(state.clock)
        place, time = state.suspect or ("a record", 0.0)
        learner.suspect = str(place), float(time)
        learner.in_doubt = _checked(state.in_doubt, learner)
        if state.latest_event_time is not None:
            learner.latest_event_time = state.latest_event_time
        learner.delays.restore(state.delays)


@dataclass
class PaceState:
    unlabelled: int | None  # None before the first label
    lag: float


class PacePart(Part[PaceState]):
    """This is how the labels have been coming, which decides whether a model answers live."""

    state_type = PaceState

    def __init__(self, pace: Pace) -> None:
        self._pace = pace

    def capture(self) -> PaceState:
        unlabelled = self._pace.unlabelled
        return PaceState(None if math.isinf(unlabelled) else int(unlabelled), self._pace.lag)

    def restore(self, state: PaceState) -> None:
        if not 0 <= state.lag < math.inf:
            raise ValueError("the lag of the labels is out of range")
        self._pace.lag = state.lag
        if state.unlabelled is not None:
            self._pace.unlabelled = saved_count(state.unlabelled)


@dataclass
class RoomState:
    counts: dict[str, int]
    holding: Json  # the options that said when an event is learned
    is_timed: bool | None
    known_fields: list[Any]
    common_fields: list[Any]
    waiting: Iterable[Row]
    early_labels: Iterable[Row]
    labelled: Iterable[Row]
    settled: Iterable[Row]
    expired: Iterable[Row]


class RoomPart(Part[RoomState]):
    """This is the waiting room: its events, the labels that came early, and those that left."""

    state_type = RoomState

    def __init__(self, learner: Learner, waiting: Waiting, notices: Notices) -> None:
        self._learner, self._notices, holds = learner, notices, learner.room.holds
        silence = (
            str(waiting.silence_means) if holds and waiting.silence_means is not None else None
        )
        self._holding = {"silence_means": silence, "hold_labels": holds}

    def capture(self) -> RoomState:
        room = self._learner.room
        return RoomState(
            counts=room_counts(self._learner),
            holding=self._holding,
            is_timed=self._learner.is_timed,
            known_fields=encode(list(room.known_fields)),
            common_fields=encode(list(room.common_fields)),
            waiting=StoredQueue.of(room.events),
            early_labels=StoredQueue.of(room.early_labels),
            labelled=StoredQueue.of(room.labelled),
            settled=StoredQueue.of(room.settled),
            expired=StoredQueue.of(room.expired),
        )

    def restore(self, state: RoomState) -> None:
        learner, room = self._learner, self._learner.room
        counts = {name: saved_count(count) for name, count in state.counts.items()}
        room.known_fields = set(map(decode, state.known_fields))
        room.common_fields = set(map(decode, state.common_fields))
        queues = state.waiting, state.early_labels, state.labelled, state.settled, state.expired
        room.events, room.early_labels, room.labelled, room.settled, room.expired = (
            _checked(rows, learner) for rows in queues
        )
        if not (isinstance(state.waiting, StoredQueue) and state.waiting.is_whole):
            counts["expired"] += max(counts["waiting"] - room.events.size, 0)
        elif room.events.size != counts["waiting"]:
            raise ValueError("the waiting events are not those that were counted")
        room.counts = {name: counts[name] for name in room.counts}
        if learner.is_timed is None and room.events.size and state.is_timed is not None:
            learner.is_timed = bool(state.is_timed)
        if state.holding and (change := changed_option(state.holding, self._holding)):
            self._notices.add(HOLDING_CHANGED, change=change)
        if room.events.labelled_count and not room.holds:
            learner.release_labels()


def room_counts(learner: Learner) -> dict[str, int]:
    room = learner.room
    return {"waiting": room.events.size, "held": room.events.labelled_count, **room.counts}


def _checked(rows: Iterable[Row], learner: Learner) -> Queue:
    queue = stored(rows).load()
    queue.check(len(learner.scoreboard.labels), learner.records)
    return queue
