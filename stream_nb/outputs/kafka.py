"""A Kafka topic as a sink."""

from __future__ import annotations

import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.location import redact
from stream_nb.outputs.sinks import Keys, Sink
from stream_nb.sources import KafkaClient

DELIVERY_SECONDS = 60.0
_FLUSH_SECONDS = 0.01
# The partitioner is that of Java's clients, so that a key goes where they would send it.
_DEFAULTS = {"delivery.report.only.error": True, "partitioner": "murmur2_random"}


class KafkaSink(Sink):
    """At least once: a checkpoint waits until the brokers hold every message before it."""

    def __init__(self, address: str, settings: Mapping[str, Any]) -> None:
        self._address = redact(address)
        self._failure: str | None = None
        # Each write has a callback of its own, which the client lets go of once it knows the fate
        # of all the messages. To have it called for every success would cost 40% more CPU.
        self._writes: deque[weakref.ref[Any]] = deque()
        own = {**_DEFAULTS, **settings}
        try:
            self._client = KafkaClient("Producer", address, {"enable.idempotence": True, **own})
        except SourceError:  # Some settings rule that out, such as acks=1.
            self._client = KafkaClient("Producer", address, own)
        self._producer, kafka = self._client.handle, self._client.kafka
        self._refusal = kafka.KafkaException
        try:
            self._client.metadata()
        except self._refusal as error:
            code = error.args[0].code()
            if code == kafka.KafkaError.UNKNOWN_TOPIC_OR_PART:
                if str(own.get("allow.auto.create.topics")).lower() != "true":
                    self._failure = (
                        "there is no such topic; create it, or set allow.auto.create.topics in "
                        "the [kafka] settings"
                    )
            elif code != kafka.KafkaError.LEADER_NOT_AVAILABLE:
                self._failure = error.args[0].str()
        self._raise_failure()

    def _delivered(self, error: Any, message: Any) -> None:
        if error is not None:
            self._failure = error.str()

    def write(self, lines: pa.Array, keys: Keys = None) -> None:
        self._produce(lines.to_pylist(), repeat(None) if keys is None else keys.tolist())

    def write_bytes(self, line: bytes | memoryview, key: object = None) -> None:
        self._produce([bytes(line)], [key])

    def _produce(self, lines: Iterable[str | bytes], keys: Iterable[object]) -> None:
        produce, topic = self._producer.produce, self._client.topic
        while self._writes and self._writes[0]() is None:
            self._writes.popleft()
        delivered = partial(self._delivered)
        self._writes.append(weakref.ref(delivered))
        try:
            for line, key in zip(lines, keys, strict=False):
                if key is not None and not isinstance(key, bytes):
                    key = str(key).encode(errors="replace")
                try:
                    produce(topic, line[:-1], key, -1, delivered)
                except BufferError:
                    self._flush_while(lambda: len(self._producer))
                    produce(topic, line[:-1], key, -1, delivered)
        except self._refusal as error:
            self._failure = error.args[0].str()
        self._producer.poll(0)
        self._raise_failure()

    def sync(self) -> None:
        """Wait only for what was sent before now, as a busy producer's queue never empties."""
        earlier = self._writes.copy()
        self._flush_while(lambda: any(write() for write in earlier))

    def _flush_while(self, is_waiting: Callable[[], object]) -> None:
        deadline = time.monotonic() + DELIVERY_SECONDS
        while is_waiting() and not self._failure:
            self._producer.flush(_FLUSH_SECONDS)
            if time.monotonic() > deadline and is_waiting():
                self._failure = f"{len(self._producer):,} messages were not delivered in time"
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            cause = self._client.explain(self._failure)
            raise ConnectionError(f"{self._address} cannot be written: {cause}")

    def close(self) -> None:
        self._producer.purge()
