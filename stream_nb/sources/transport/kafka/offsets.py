"""How far a topic has been read, as a checkpoint keeps it and as a consumer group shows it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stream_nb.notices import Code, Notices
from stream_nb.sources.transport.feed import POLL_SECONDS, Position, saved_count
from stream_nb.sources.transport.kafka.client import KafkaClient
from stream_nb.sources.transport.kafka.messages import Messages

COMMIT_SECONDS = 5.0
NOT_COMMITTED = Code(
    "kafka commit",
    "the offsets were not committed to group {subject!r}: {cause}. The checkpoint holds them, so "
    "only the lag that is shown will be wrong",
    recurs=True,
)


@dataclass(frozen=True)
class Offsets:
    """Offsets say how far a topic has been read. The names are part of the state format."""

    topic: str
    cluster_id: str | None = None
    topic_id: str | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    """One past the latest message taken from each partition."""
    epochs: dict[int, int] = field(default_factory=dict)
    """That message's leader epoch, by which the brokers can tell if its log was since rewritten."""
    passed: dict[int, int] = field(default_factory=dict)
    """A later offset, before which there were only markers and aborted transactions."""

    @classmethod
    def of(cls, position: Position) -> Offsets:
        if not isinstance(position["topic"], str):
            raise ValueError("the topic has no name")
        pairs = position["offsets"], position["epochs"], position["passed"]
        counts = [{saved_count(number): saved_count(n) for number, n in each} for each in pairs]
        return cls(position["topic"], position["cluster_id"], position["topic_id"], *counts)

    def position(self) -> Position:
        return {n: sorted(x.items()) if isinstance(x, dict) else x for n, x in vars(self).items()}

    def reached(self, partition: int) -> int:
        return max(self.offsets[partition], self.passed.get(partition, 0))

    def after(self, messages: Messages) -> Offsets:
        latest = np.full(messages.partitions.max(initial=0) + 1, -1)
        np.maximum.at(latest, messages.partitions, np.arange(len(messages)))
        last = messages[latest[latest >= 0]]
        numbers = last.partitions.tolist()
        epochs = self.epochs | dict(zip(numbers, last.epochs.tolist(), strict=True))
        return replace(
            self,
            offsets=self.offsets | dict(zip(numbers, (last.offsets + 1).tolist(), strict=True)),
            epochs={number: epoch for number, epoch in epochs.items() if epoch >= 0},
        )

    def moved(self, partition: int, offset: int) -> Offsets:
        """With a partition at an offset that reading did not bring it to."""
        return replace(
            self,
            offsets=self.offsets | {partition: offset},
            epochs={number: n for number, n in self.epochs.items() if number != partition},
            passed={number: n for number, n in self.passed.items() if number != partition},
        )


class Committer:
    """Shows a checkpoint's offsets to whatever watches a group's lag. They are never read back.

    It has a client of its own, since the last checkpoint comes after the reading has ended.
    """

    def __init__(self, address: str, settings: Mapping[str, Any], notices: Notices) -> None:
        self._unanswered = 0
        self._failed = partial(notices.add, NOT_COMMITTED, settings["group.id"])
        # A commit that finds no broker holds up closing until the session would have timed out.
        patience = {"session.timeout.ms": int(1000 * COMMIT_SECONDS), "group.protocol": "classic"}
        own = {**settings, **patience, "on_commit": self._answered}
        self._client = KafkaClient("Consumer", address, own)

    def commit(self, offsets: Offsets) -> None:
        places = [self._client.place(number, offsets.reached(number)) for number in offsets.offsets]
        self._client.handle.commit(offsets=places, asynchronous=True)
        self._unanswered += 1
        self._listen(0)

    def _listen(self, seconds: float) -> None:
        event = self._client.handle.poll(seconds)
        if event is not None and event.error():  # such as a lack of rights to the group
            self._failed(cause=event.error().str())

    def _answered(self, error: Any, places: list[Any]) -> None:
        self._unanswered -= 1
        if error := error or next((place.error for place in places if place.error), None):
            self._failed(cause=error.str())

    def close(self) -> None:
        deadline = time.monotonic() + COMMIT_SECONDS
        while self._unanswered and time.monotonic() < deadline:
            self._listen(POLL_SECONDS / 10)
        if self._unanswered:
            self._failed(cause=self._client.explain("no answer came in time"))
        self._client.close()
