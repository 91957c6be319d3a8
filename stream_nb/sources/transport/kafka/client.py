"""A connection to the brokers of one topic."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream_nb.errors import SourceError, brief, import_extra
from stream_nb.location.uris import KAFKA_SCHEME, redact

BROKER_SECONDS = 15.0
REGISTRY_PREFIX = "schema.registry."
_NO_TOPIC_ID = "A" * 22  # Brokers before Kafka 2.8 give zeros.


class KafkaClient:
    """A "Consumer" or a "Producer" for kafka://BROKERS/TOPIC. `handle` is confluent-kafka's own."""

    def __init__(self, kind: str, address: str, settings: Mapping[str, Any]) -> None:
        self.kafka = import_extra("confluent_kafka", "kafka")
        brokers, self.topic = _parse(address, settings)
        self.errors: list[str] = []  # The latest, which may be why a request fails.
        self._settings = {
            "log_level": 0,
            "allow.auto.create.topics": False,
            "error_cb": _remembering(self.errors, self.kafka.KafkaError._ALL_BROKERS_DOWN),
            **{name: x for name, x in settings.items() if not name.startswith(REGISTRY_PREFIX)},
            "bootstrap.servers": brokers,
        }
        self._admin: Any = None
        try:
            self.handle = getattr(self.kafka, kind)(self._settings)
        except self.kafka.KafkaException as error:
            raise SourceError(f"the Kafka settings were refused: {error.args[0].str()}") from None

    def metadata(self, seconds: float | None = None) -> Any:
        """That of the cluster, with the topic's."""
        metadata = self.handle.list_topics(self.topic, seconds or BROKER_SECONDS)
        if error := metadata.topics[self.topic].error:
            raise self.kafka.KafkaException(error)
        return metadata

    def topic_id(self, metadata: Any, seconds: float | None = None) -> str | None:
        """What tells the topic from an earlier one of its name, if the brokers say."""
        if metadata.controller_id not in metadata.brokers:
            return None  # An admin client would wait for one.
        if self._admin is None:
            self._admin = import_extra("confluent_kafka.admin", "kafka").AdminClient(self._settings)
        self._admin.poll(0)  # Serves its callbacks, such as for a new token.
        topics = self.kafka.TopicCollection([self.topic])
        answers = self._admin.describe_topics(topics, request_timeout=seconds or BROKER_SECONDS)
        topic_id = str(answers[self.topic].result().topic_id)
        return None if topic_id == _NO_TOPIC_ID else topic_id

    def watermarks(self, partitions: Iterable[int]) -> dict[int, tuple[int, int]]:
        """The first offset of each partition and its end, in two requests for them all."""
        numbers = list(partitions)

        def offsets(end: int) -> dict[int, int]:
            asked = [self.place(number, end) for number in numbers]
            answers = self.handle.offsets_for_times(asked, BROKER_SECONDS)
            if error := next((place.error for place in answers if place.error), None):
                raise self.kafka.KafkaException(error)
            return {place.partition: place.offset for place in answers}

        lows, highs = offsets(self.kafka.OFFSET_BEGINNING), offsets(self.kafka.OFFSET_END)
        return {number: (lows[number], highs[number]) for number in numbers}

    def place(self, partition: int, offset: int = -1, epoch: int = -1) -> Any:
        return self.kafka.TopicPartition(self.topic, partition, offset, leader_epoch=epoch)

    def close(self) -> None:
        """For a consumer. An admin client closes when it is dropped."""
        self._admin = None
        self.handle.close()

    def explain(self, failure: str) -> str:
        """A failure with its cause, such as a refused connection."""
        self.handle.poll(0)
        return "; ".join(dict.fromkeys([failure, *self.errors]))


def _remembering(errors: list[str], all_brokers_down: int) -> Callable[[Any], None]:
    def remember(error: Any) -> None:
        if error.code() != all_brokers_down or not errors:
            errors[:] = [error.str()]

    return remember


def _parse(address: str, settings: Mapping[str, Any]) -> tuple[str, str]:
    """The brokers and the topic."""
    if "@" in address:
        raise SourceError(
            f"{redact(address)}: give sasl.username and sasl.password in the [kafka] settings, "
            "not in the address"
        )
    parts = re.fullmatch(rf"{KAFKA_SCHEME}([^/]*)/([\w.-]+)", address)
    if not parts or not (parts[1] or "bootstrap.servers" in settings):
        raise SourceError(
            f"{brief(redact(address))} is not of the form {KAFKA_SCHEME}HOST:PORT/TOPIC"
        )
    return parts[1] or settings["bootstrap.servers"], parts[2]


def is_same_topic(one: str, other: str, settings: Mapping[str, Any]) -> bool:
    """A cluster has many addresses, so the brokers are asked if theirs leave it in doubt."""
    (brokers, topic), (other_brokers, other_topic) = _parse(one, settings), _parse(other, settings)
    if topic != other_topic:
        return False
    if set(brokers.split(",")) & set(other_brokers.split(",")):
        return True
    return _cluster_id(one, settings) == _cluster_id(other, settings)


def _cluster_id(address: str, settings: Mapping[str, Any]) -> str:
    client = KafkaClient("Producer", address, settings)
    try:
        return client.handle.list_topics(client.topic, BROKER_SECONDS).cluster_id
    except client.kafka.KafkaException as error:
        cause = client.explain(error.args[0].str())
        raise SourceError(f"{address} cannot be reached: {cause}") from None
