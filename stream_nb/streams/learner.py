"""Predicts each record, scores the prediction once the label is known, and learns it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.records import arrays
from stream_nb.sources import Rows
from stream_nb.sources.rows import take_rows
from stream_nb.streams.events import Events, EventStore, has_features, stacked, stacked_features
from stream_nb.streams.matching import Matcher, Role
from stream_nb.streams.metrics import Metrics

if TYPE_CHECKING:
    from stream_nb.models.batches import Scored
    from stream_nb.models.model import Model


class Learner:
    """For a stream without ids, where a label comes with its event or never."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.metrics = Metrics()

    def step(self, rows: Rows, numbers: np.ndarray) -> tuple[Scored, np.ndarray]:
        """Deal with the records of these numbers, and say which of them were predicted.

        A RecordError leaves everything as it was.
        """
        scored = self.model._replay(rows.features, rows.labels, t=rows.times)
        truth, guesses, probabilities = self.metrics.follow(scored)
        known = np.flatnonzero(truth >= 0)
        self.metrics.score(truth[known], guesses[known], probabilities[known, truth[known]])
        return scored, np.arange(len(rows))

    def late_counts(self) -> dict[str, int]:
        return {}

    def state(self) -> dict[str, Any]:
        return {"metrics": self.metrics.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.metrics.restore(state["metrics"])

    def fit_to_source(self, records: int, features: list[str]) -> None:
        """Raise unless the state could have come from so many records, with these features."""
        if self.metrics.scored > records:
            raise ValueError("more records were scored than were read")


class LateLabelLearner(Learner):
    """Keeps each unlabelled event in a waiting room until a record brings its id and label."""

    def __init__(self, model: Model, max_waiting: int, max_age: float | None) -> None:
        super().__init__(model)
        self._max_waiting, self._max_age = max_waiting, max_age
        self._matcher = Matcher(max_waiting, max_age)
        self._store = EventStore(Events.none())

    def step(self, rows: Rows, numbers: np.ndarray) -> tuple[Scored, np.ndarray]:
        assert rows.ids is not None and rows.labels is not None
        roles = _roles(rows)
        times = numbers.astype(float) if rows.times is None else rows.times
        matches = self._matcher.match(
            rows.ids.to_pylist(), roles, numbers, self._moments(times, roles)
        )
        is_event = roles != Role.LATE_LABEL
        earlier = self._store.find(np.sort(matches[(matches >= 0) & (matches < numbers[0])]))
        # Each record's event, as a row of the earlier events followed by this batch.
        origins = np.searchsorted(
            np.concatenate([earlier.numbers, numbers]), np.where(matches >= 0, matches, numbers)
        )
        features, labels = rows.features, rows.labels
        if not is_event.all():
            features = take_rows(stacked_features([earlier.features, features]), origins)
            labels = labels.take(arrays.from_numpy(np.arange(len(rows)), is_event | (matches >= 0)))
        t = None if rows.times is None else np.concatenate([earlier.times, times])[origins]
        try:
            scored = self.model._replay(features, labels, t=t, predict=is_event)
        except RecordError:
            self._matcher.undo()
            raise
        self._matcher.commit()

        truth, guesses, probabilities = self.metrics.follow(scored)
        known = np.flatnonzero(truth >= 0)
        self.metrics.score(
            truth[known],
            np.concatenate([earlier.guesses, guesses])[origins[known]],
            stacked([earlier.probabilities, probabilities])[origins[known], truth[known]],
        )
        waiting = np.flatnonzero((roles == Role.UNLABELLED) & ~np.isin(numbers, matches))
        if len(waiting):
            self._keep(Events(numbers, times, guesses, probabilities, rows.features).take(waiting))
        return scored, np.flatnonzero(is_event)

    def _moments(self, times: np.ndarray, roles: np.ndarray) -> np.ndarray:
        if self._max_age is None:
            return np.zeros(len(times))
        ageless = np.isinf(times) | (np.isnan(times) & (roles == Role.UNLABELLED))
        if ageless.any():
            raise RecordError("the event has no time for --max-age", row=int(ageless.argmax()))
        return np.ascontiguousarray(times)

    def _keep(self, events: Events) -> None:
        self._store.add(events)
        if len(self._store) > 1.5 * len(self._matcher) + 64:
            self._store = EventStore(self._waiting_events())

    def _waiting_events(self) -> Events:
        return self._store.find(self._matcher.numbers())

    def late_counts(self) -> dict[str, int]:
        return {"waiting": len(self._matcher), **self._matcher.counts}

    def state(self) -> dict[str, Any]:
        room = {"ids": self._matcher.state(), "events": self._waiting_events().state()}
        return super().state() | room

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._matcher = Matcher(self._max_waiting, self._max_age, state["ids"])
        events = Events.from_state(state["events"])
        if not np.array_equal(events.numbers, np.unique(self._matcher.numbers())):
            raise ValueError("the waiting ids and events differ")
        self._store = EventStore(events)

    def fit_to_source(self, records: int, features: list[str]) -> None:
        super().fit_to_source(records, features)
        events = self._waiting_events()
        if ((events.numbers < 0) | (events.numbers >= records)).any():
            raise ValueError("an event waits that was never read")
        # A block that was cut short may have had further columns. They hold nothing yet, and
        # the resumed source may bring others in their place.
        names = events.features.schema.names[: len(features)]
        if names != features[: len(names)]:
            raise ValueError("the waiting events do not match the columns")
        self._store = EventStore(replace(events, features=events.features.select(names)))


def _roles(rows: Rows) -> np.ndarray:
    roles = np.where(has_features(rows.features), Role.LABELLED, Role.LATE_LABEL).astype(np.uint8)
    roles[~arrays.is_valid(rows.labels)] = Role.UNLABELLED
    roles[~arrays.is_valid(rows.ids)] = Role.ANONYMOUS
    return roles
