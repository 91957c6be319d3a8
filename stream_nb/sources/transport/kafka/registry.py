"""Turns what Schema Registry's serializers wrote into JSON text."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from stream_nb.errors import SourceError, brief, import_extra
from stream_nb.sources.transport.chunks import as_json_value
from stream_nb.sources.transport.kafka.client import REGISTRY_PREFIX

# A framed message is this byte, its schema's id in four more, and then the payload.
MAGIC = b"\0"
PREFIX_BYTES = 5
_NOT_FOUND = 404


class Unreadable(bytes):
    """A value as it came, to be refused in its turn."""

    reason: str


class UnreadableError(Exception):
    pass


class Registry:
    def __init__(self, topic: str, settings: Mapping[str, Any]) -> None:
        self._topic = topic
        self._readers: dict[bytes, Callable[[bytes, Any], Any] | str] = {}  # Or why there is none.
        self._client: Any = None
        own = {
            name.removeprefix(REGISTRY_PREFIX): value
            for name, value in settings.items()
            if name.startswith(REGISTRY_PREFIX)
        }
        if own:
            self._library = import_extra("confluent_kafka.schema_registry", "kafka")
            self._context = import_extra("confluent_kafka.serialization", "kafka")
            try:
                self._client = self._library.SchemaRegistryClient.new_client(own)
            except (ValueError, TypeError, OSError) as error:
                raise SourceError(
                    f"the {REGISTRY_PREFIX}* settings were refused: {error}"
                ) from None

    def value(self, framed: bytes) -> bytes:
        try:
            if self._client is not None:
                return json.dumps(self._read(framed, "value"), default=as_json_value).encode()
            if framed[PREFIX_BYTES:].lstrip().startswith(b"{"):
                return framed[PREFIX_BYTES:]  # JSON can be read without its schema.
            raise UnreadableError(
                "the value begins as Schema Registry's do, and is not JSON; for Avro, set "
                f"{REGISTRY_PREFIX}url in the [kafka] settings"
            )
        except UnreadableError as error:
            value = Unreadable(framed)
            value.reason = str(error)
            return value

    def key(self, key: bytes) -> str:
        """A key of other bytes, such as a binary number, still serves as an id."""
        if self._client is not None and key.startswith(MAGIC):
            try:
                read = self._read(key, "key")
                return read if isinstance(read, str) else json.dumps(read, default=as_json_value)
            except UnreadableError:
                pass
        return key.decode(errors="backslashreplace")

    def _read(self, framed: bytes, field: str) -> Any:
        prefix = framed[:PREFIX_BYTES]
        if prefix not in self._readers:
            self._readers[prefix] = self._reader(int.from_bytes(prefix))
        if isinstance(reader := self._readers[prefix], str):
            raise UnreadableError(reader)
        try:
            return reader(framed, self._context.SerializationContext(self._topic, field))
        except Exception as error:  # The decoders raise all kinds for a damaged payload.
            if isinstance(error, self._library.SchemaRegistryError) or _is_from_http(error):
                raise _out_of_reach(error) from None
            cause = brief(str(error) or type(error).__name__)
            raise UnreadableError(f"the value does not fit its schema: {cause}") from None

    def _reader(self, schema_id: int) -> Callable[[bytes, Any], Any] | str:
        try:
            kind = self._client.get_schema(schema_id).schema_type or "AVRO"
        except Exception as error:
            if getattr(error, "http_status_code", None) == _NOT_FOUND:
                return f"Schema Registry has no schema {schema_id}"
            raise _out_of_reach(error) from None
        if kind == "AVRO":
            avro = import_extra("confluent_kafka.schema_registry.avro", "kafka")
            return avro.AvroDeserializer(self._client)
        if kind == "JSON":
            schemas = import_extra("confluent_kafka.schema_registry.json_schema", "kafka")
            return schemas.JSONDeserializer(None, schema_registry_client=self._client)
        return f"schema {schema_id} is {brief(kind)}, and only Avro and JSON are read"


def _is_from_http(error: Exception) -> bool:
    """confluent-kafka lets the errors of httpx, or of its successor, through."""
    return type(error).__module__.startswith("httpx")


def _out_of_reach(error: Exception) -> SourceError:
    """This is no fault of the record, which must not be rejected for it."""
    return SourceError(f"Schema Registry cannot be read: {error}")
