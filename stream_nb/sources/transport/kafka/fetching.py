"""Fetches each partition into its backlog, and knows whether more of it is on its way."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_nb.sources.transport.feed import POLL_SECONDS
from stream_nb.sources.transport.kafka.backlog import Backlog
from stream_nb.sources.transport.kafka.client import BROKER_SECONDS, KafkaClient
from stream_nb.sources.transport.kafka.messages import Decoder, Messages
from stream_nb.watermark import LOOKAHEAD

BATCH_MESSAGES = 10_000
# So few of the client's objects stay in the cache, and are gone before they set off the collector.
DELIVERY_MESSAGES = 500
# Beyond this, the partitions that are furthest ahead are not fetched until the others catch up.
BACKLOG_BYTES = 64 << 20
# After an outage, the first partition to deliver must not be taken for the only one with news.
LINGER_SECONDS = 0.02
# A partition that grows and delivers nothing for this long is behind an open transaction.
TRANSACTION_SECONDS = 0.5


class Partition(Backlog):
    def __init__(self, number: int, offset: int, epoch: int, high: int, *, follow: bool) -> None:
        super().__init__(number)
        self.offset, self.epoch = offset, epoch  # from which to fetch
        self.high = high  # the latest end that is known
        self.end = math.inf if follow else high
        self.is_fetched = False
        self.reset = ""  # Why the brokers would not go on from `offset`.
        self.eof: int | None = None  # Where the client found the end, if nothing has come since.
        self.is_blocked = False  # by an open transaction
        self.level_at = -math.inf  # When it was last known to have been fetched to its end.

    def receive(self, messages: Messages) -> None:
        """Fetching anew may bring some again."""
        self.eof, self.is_blocked = None, False
        first, last = np.searchsorted(messages.offsets, [self.offset, self.end])
        if first < last:
            self.add(messages[first:last])
            self.offset = int(messages.offsets[last - 1]) + 1
            self.epoch = int(messages.epochs[last - 1])
        if last < len(messages):
            self.eof = int(self.end)

    @property
    def has_ended(self) -> bool:
        return self.end < math.inf and (self.offset == self.end or self.eof is not None)


class Fetcher:
    def __init__(self, client: KafkaClient, decoder: Decoder, *, follow: bool) -> None:
        self.partitions: dict[int, Partition] = {}
        self.quiet_seconds = 0.0
        self._client, self._consumer, self._decoder = client, client.handle, decoder
        self._follow, self._linger = follow, LINGER_SECONDS if follow else 0

    def take_up(self, partition: Partition) -> None:
        """It replaces any earlier one of its number."""
        if partition.number in self.partitions:
            self._stop([self.partitions[partition.number]])
        self.partitions[partition.number] = partition

    def fetch(self) -> None:
        """Take what has come, or else wait a moment for it."""
        self._steer()
        started = time.monotonic()
        received, errors = self._decoder.read(self._deliveries(), BATCH_MESSAGES)
        self.quiet_seconds += time.monotonic() - started
        for number, messages in received.by_partition():
            self.partitions[number].receive(messages)
            self.quiet_seconds = 0
        for event in errors:
            self._take_error(event)
        for partition in self.partitions.values():
            self._review(partition, is_drained=len(received) + len(errors) < BATCH_MESSAGES)

    def _deliveries(self) -> Iterator[list[Any]]:
        if (first := self._consumer.poll(POLL_SECONDS)) is None:
            return
        yield [first]
        deadline = time.monotonic() + self._linger
        for count in range(1, BATCH_MESSAGES, DELIVERY_MESSAGES):
            wanted = min(DELIVERY_MESSAGES, BATCH_MESSAGES - count)
            events = self._consumer.consume(wanted, max(deadline - time.monotonic(), 0))
            is_last = len(events) < wanted
            yield events
            if is_last:
                return

    def _take_error(self, event: Any) -> None:
        error, codes = event.error(), self._client.kafka.KafkaError
        # The client goes on after these by skipping the messages.
        loses_messages = codes._BAD_COMPRESSION, codes._BAD_MSG, codes._NOT_IMPLEMENTED
        is_denied = error.code() == codes.TOPIC_AUTHORIZATION_FAILED and not self._follow
        if error.code() == codes._PARTITION_EOF:
            partition = self.partitions[event.partition()]
            if event.offset() >= partition.offset:
                partition.eof = int(min(event.offset(), partition.end))
        elif error.code() == codes._AUTO_OFFSET_RESET:
            partition = self.partitions[event.partition()]
            partition.reset, partition.eof = error.str(), None
        elif error.fatal() or error.code() in loses_messages or is_denied:
            raise self._client.kafka.KafkaException(error)
        elif error.code() != codes.GROUP_AUTHORIZATION_FAILED:  # Reading needs no group.
            self._client.errors[:] = [error.str()]

    def _review(self, partition: Partition, *, is_drained: bool) -> None:
        partition.is_cut_off = bool(partition.reset)
        if not self._follow:
            partition.is_caught_up = partition.has_ended
            return
        # Each answer to a fetch says where its partitions end, before their messages are seen.
        place = self._client.place(partition.number)
        _, high = self._consumer.get_watermark_offsets(place, cached=True)
        partition.high = high if high >= 0 else partition.high
        is_level = max(partition.offset, partition.eof or 0) >= partition.high
        if is_level:
            partition.level_at, partition.is_blocked = time.monotonic(), False
        elif partition.eof is not None and is_drained:
            partition.is_blocked = time.monotonic() - partition.level_at > TRANSACTION_SECONDS
        partition.is_caught_up = (is_level or partition.is_blocked) and not partition.reset

    def _steer(self) -> None:
        """Stopping a partition throws away what the client has fetched of it, so that is rare."""
        partitions = self.partitions.values()
        share = BACKLOG_BYTES / len(partitions)
        is_full = sum(partition.bytes for partition in partitions) > BACKLOG_BYTES
        stopped, started = [], []
        for partition in partitions:
            is_over = partition.has_ended or partition.reset
            is_short = len(partition) <= LOOKAHEAD
            if partition.is_fetched:
                if is_over or (is_full and partition.bytes > share and not is_short):
                    stopped.append(partition)
            elif not is_over and (partition.bytes < share / 2 or is_short):
                started.append(partition)
        self._stop(stopped)
        self._start(started)

    def _stop(self, partitions: Iterable[Partition]) -> None:
        if fetched := [partition for partition in partitions if partition.is_fetched]:
            self._consumer.incremental_unassign([self._client.place(p.number) for p in fetched])
        for partition in fetched:
            partition.is_fetched = False

    def _start(self, partitions: list[Partition]) -> None:
        places = [self._client.place(p.number, p.offset, p.epoch) for p in partitions]
        if places:
            self._consumer.incremental_assign(places)
        for partition, place in zip(partitions, places, strict=True):
            partition.is_fetched = True
            if partition.epoch >= 0:
                self._validate(place)

    def _validate(self, place: Any) -> None:
        """Only a seek has the client check an epoch, and it must wait for the assignment."""
        kafka, deadline = self._client.kafka, time.monotonic() + BROKER_SECONDS
        while True:
            try:
                return self._consumer.seek(place)
            except kafka.KafkaException as error:
                if error.args[0].code() != kafka.KafkaError._STATE or time.monotonic() > deadline:
                    raise
            time.sleep(0.001)
