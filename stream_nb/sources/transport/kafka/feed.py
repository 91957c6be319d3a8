"""A Kafka topic as a feed.

Every partition is assigned by hand, at the offsets in the checkpoint. No consumer group is
joined, so no rebalance can move a partition away from the model that has learned it.
"""

from __future__ import annotations

import re
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stream_nb.errors import SourceError, brief, import_extra
from stream_nb.location import redact
from stream_nb.notices import Code
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.transport.feed import Feed, Position, RawBatch, SourceKind, new_source_remedy
from stream_nb.sources.transport.kafka.backlog import take_due
from stream_nb.sources.transport.kafka.client import KafkaClient
from stream_nb.sources.transport.kafka.fetching import Fetcher, Partition
from stream_nb.sources.transport.kafka.messages import Decoder, Messages
from stream_nb.sources.transport.kafka.offsets import Committer, Offsets
from stream_nb.sources.transport.kafka.registry import Registry

REFRESH_SECONDS = 5.0
SILENCE_SECONDS = 60.0
_GLANCE_SECONDS = 1.0  # Reading waits for a refresh, so one that is slow is left for next time.

# The client insists on a group's name, though it joins none.
DEFAULTS = {"group.id": "stream-nb", "fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10}
# Exactly-once learning rests on these.
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
}
# Only the client's words say where a rewritten log parts from the one that was read.
_TRUNCATION = re.compile(r"log truncation detected.*end offset is (\d+)")

RETRYING = Code("kafka retry", "{cause}; still trying", recurs=True)
EXPIRED = Code("kafka expiry", "{subject} expired before they were read")
TRUNCATED = Code(
    "kafka truncation",
    "the log was truncated, and {subject} were lost after they were read. What was learned from "
    "them stays, and what now has those offsets is read too",
)


class KafkaFeed(Feed):
    kind = SourceKind.KAFKA
    looks_ahead = False

    def __init__(
        self, address: str, options: ReadOptions, settings: Mapping[str, Any], follow: bool
    ) -> None:
        self._failure = import_extra("confluent_kafka", "kafka").KafkaException
        self.name, self.live = redact(address), follow
        self._address, self._options = address, options
        self._settings = {**DEFAULTS, **settings, **_FIXED}
        self._commits = "group.id" in settings
        self._committer: Committer | None = None
        self._is_checked = False  # to be the topic of the checkpoint
        self._has_moved = False  # since the latest batch, though no record was read

    def check_position(self, position: Position) -> None:
        Offsets.of(position)

    def acknowledge(self, position: Position) -> None:
        if self._commits and self._is_checked:
            self._committer = self._committer or Committer(
                self._address, self._settings, self.notices
            )
            self._committer.commit(Offsets.of(position))

    def close(self) -> None:
        if self._committer is not None:
            self._committer.close()

    def batches(self) -> Generator[RawBatch | None, None, None]:
        client = self._client = KafkaClient("Consumer", self._address, self._settings)
        try:
            self._offsets = Offsets.of(self.start) if self.start else Offsets(client.topic)
            if self._offsets.topic != client.topic:
                raise SourceError(
                    f"the checkpoint has read topic {brief(self._offsets.topic)}, not "
                    f"{brief(client.topic)}; {new_source_remedy()}"
                )
            registry = Registry(client.topic, self._settings)
            self._decoder = Decoder(registry, self._options, self.times_of)
            self._fetcher = Fetcher(client, self._decoder, follow=self.live)
            self._survey()
            self._is_checked = True
            yield from self._read()
        except self._failure as error:
            cause = client.explain(error.args[0].str())
            raise SourceError(f"{self.name} cannot be read: {cause}") from None
        finally:
            client.close()

    def _read(self) -> Iterator[RawBatch | None]:
        fetcher, errors = self._fetcher, self._client.errors
        partitions, refreshed = fetcher.partitions.values(), time.monotonic()
        while not self.stop.is_set():
            fetcher.fetch()
            messages = take_due(partitions)
            if messages is not None:
                yield from self._batches(messages)
            for partition in list(partitions):
                if not len(partition):
                    self._move_on(partition)
            if self._has_moved:
                self._has_moved = False
                yield self._empty_batch()
            self.is_idle = all(p.is_caught_up and not len(p) for p in partitions)
            if self.is_idle and not self.live:
                return
            if messages is None:
                yield None
            if self.live and errors:
                self.notices.add(RETRYING, place=self.name, cause=errors.pop())
            if self.live and time.monotonic() - refreshed > REFRESH_SECONDS:
                self._refresh()
                refreshed = time.monotonic()
            if not self.live and fetcher.quiet_seconds > SILENCE_SECONDS:
                raise SourceError(f"{self.name} stopped answering: {'; '.join(errors)}")

    def _batches(self, messages: Messages) -> Iterator[RawBatch]:
        for batch, covered, lines in self._decoder.batches(messages):
            batch.position = partial(_position, self._offsets, covered, lines)
            batch.expired_offsets = self.expired_offsets
            self._offsets = self._offsets.after(covered)
            yield batch

    def _empty_batch(self) -> RawBatch:
        position = self._offsets.position()
        places = dict.fromkeys(("partition", "offset"), np.empty(0, np.int64))
        return RawBatch(0, {}, places, str, lambda _: position, {}, self.expired_offsets)

    def _refresh(self) -> None:
        try:
            self._survey(_GLANCE_SECONDS)
        except self._failure as error:
            self.notices.add(RETRYING, place=self.name, cause=error.args[0].str())

    def _survey(self, seconds: float | None = None) -> None:
        """Check that the topic is the one that was read, and take up any new partition."""
        client, saved = self._client, self._offsets
        metadata = client.metadata(seconds)
        cluster_id, topic_id = metadata.cluster_id, client.topic_id(metadata, seconds)
        numbers = metadata.topics[client.topic].partitions.keys()
        new = sorted(numbers - self._fetcher.partitions.keys())
        watermarks = client.watermarks(new) if new else {}
        if gone := saved.offsets.keys() - numbers:
            raise self._replaced(min(gone))
        for number, (_, high) in watermarks.items():
            # In the very same topic, the brokers can say by the epoch where its log was cut.
            can_recover = topic_id and topic_id == saved.topic_id and number in saved.epochs
            if saved.offsets.get(number, 0) > high and not can_recover:
                raise self._replaced(number)
        if saved.cluster_id not in (None, cluster_id):
            raise SourceError(
                f"{self.name} is in cluster {brief(cluster_id)}, and the checkpoint has read a "
                f"topic of that name in cluster {brief(saved.cluster_id)}; {new_source_remedy()}"
            )
        if topic_id and saved.topic_id not in (None, topic_id):
            raise SourceError(
                f"{self.name} was deleted and made again, so it has replaced the topic that the "
                f"checkpoint has read (its id is {topic_id}, not {saved.topic_id}); "
                f"{new_source_remedy()}"
            )
        self._offsets = replace(saved, cluster_id=cluster_id, topic_id=topic_id or saved.topic_id)
        for number, (low, high) in watermarks.items():
            self._take_up(number, low, high)

    def _take_up(self, number: int, low: int, high: int) -> None:
        if number not in self._offsets.offsets:
            self._offsets = self._offsets.moved(number, low)
        if self._offsets.offsets[number] < low:
            if (reached := self._offsets.reached(number)) < low:
                self.expired_offsets += low - reached
                gap = f"offsets {reached} to {low - 1} of partition {number}"
                self.notices.add(EXPIRED, gap, self.name)
            self._offsets, self._has_moved = self._offsets.moved(number, low), True
        offset, epoch = self._offsets.offsets[number], self._offsets.epochs.get(number, -1)
        self._fetcher.take_up(Partition(number, offset, epoch, high, follow=self.live))

    def _move_on(self, partition: Partition) -> None:
        """Once its backlog is taken, a partition's offset can pass what holds no messages."""
        number, offsets = partition.number, self._offsets
        if partition.reset:
            try:
                self._recover(partition)
            except self._failure as error:
                if not self.live:
                    raise
                self.notices.add(RETRYING, place=self.name, cause=error.args[0].str())
        elif partition.eof is not None and partition.eof > offsets.reached(number):
            self._offsets = replace(offsets, passed=offsets.passed | {number: partition.eof})
            self._has_moved = True

    def _recover(self, partition: Partition) -> None:
        """The brokers no longer have the offset: it has expired, or their log was cut short."""
        self._survey()
        number = partition.number
        low, high = self._client.watermarks([number])[number]
        if cut := _TRUNCATION.search(partition.reset):
            lost = f"offsets {cut[1]} to {partition.offset - 1} of partition {number}"
            self.notices.add(TRUNCATED, lost, self.name)
            self._offsets, self._has_moved = self._offsets.moved(number, int(cut[1])), True
        elif partition.offset > high:
            raise self._replaced(number)
        elif partition.offset >= low and "truncation" in partition.reset.lower():
            raise SourceError(
                f"{self.name}, partition {number}: {partition.reset}; {new_source_remedy()}"
            )
        self._take_up(number, low, high)

    def _replaced(self, partition: int) -> SourceError:
        return SourceError(
            f"{self.name}: partition {partition} ends before the offset that the checkpoint has "
            f"read, so the topic was truncated or replaced; {new_source_remedy()}"
        )


def _position(before: Offsets, covered: Messages, lines: np.ndarray, done: int) -> Position:
    return before.after(covered[: lines[done]] if done < len(lines) else covered).position()
