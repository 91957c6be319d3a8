"""Turns what Schema Registry's serializers wrote into JSON text."""

from __future__ import annotations

import functools
import io
import json
import math
import uuid
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from stream_nb.errors import SourceError, brief, import_extra
from stream_nb.schema.values import as_json_value
from stream_nb.sources.transport.kafka.client import REGISTRY_PREFIX

# A frame names a schema: this byte and an id in four more, or the byte 1 and a GUID. It is in a
# header of the message, or else before the payload.
MAGIC = b"\0"
PREFIX_BYTES = 5
_GUID_FRAME_BYTES = 17
_HIGHEST_ID = 2**31 - 1  # For a higher one, the registry's 404 would look like a proxy's.
_NO_SUCH_SCHEMA = 40403  # Any other 404 may be a proxy's.
# confluent-kafka lets the errors of httpx, or of its successor, through.
_MODULES_OF_OUTAGES = "httpx", "confluent_kafka.schema_registry.error"
_is_decoding = ContextVar("is_decoding", default=False)

Deserializer = Callable[[bytes, Any], Any]


class Unreadable(bytes):
    """This is a value as it came, to be refused in its turn."""

    reason: str


class UnreadableError(Exception):
    pass


class Registry:
    """A registry decodes the keys and values of one topic. It `is_set` if it has an address."""

    def __init__(self, topic: str, settings: Mapping[str, Any]) -> None:
        self._topic = topic
        self._deserializers: dict[tuple[bytes, str], Deserializer | str] = {}  # or why not
        self._payload = io.BytesIO()  # of the latest message
        # Ids are given out in order. Without this, each binary key could cost a request.
        self._lowest_unknown_key_id = math.inf
        own = {
            name.removeprefix(REGISTRY_PREFIX): value
            for name, value in settings.items()
            if name.startswith(REGISTRY_PREFIX)
        }
        self.is_set = bool(own)
        if own:
            self._library = import_extra("confluent_kafka.schema_registry", "kafka")
            self._context = import_extra("confluent_kafka.serialization", "kafka")
            try:
                self._client = self._library.SchemaRegistryClient.new_client(own)
            except (ValueError, TypeError, OSError) as error:
                raise SourceError(
                    f"the {REGISTRY_PREFIX}* settings were refused: {error}"
                ) from None

    def value(self, message: Any) -> bytes:
        """Return a message's value as JSON, or as it came if it names no schema."""
        value = message.value()
        frame, payload = _split(value, message, "value")
        try:
            if frame and self.is_set:
                read = self._read(frame, payload, "value")
                return json.dumps(read, default=as_json_value).encode()
            if not frame or payload.lstrip().startswith(b"{"):
                return payload  # JSON can be read without its schema.
            raise UnreadableError(
                "the value is marked as Schema Registry's are, and is not JSON; for Avro, set "
                f"{REGISTRY_PREFIX}url in the [kafka] settings"
            )
        except UnreadableError as error:
            unreadable = Unreadable(value)
            unreadable.reason = str(error)
            return unreadable

    def key(self, message: Any) -> str:
        """Return a message's key as text. A binary number may begin as a framed key does, so a key
        is decoded only if its schema accounts for every byte."""
        key = message.key() or b""
        if self.is_set and key:
            frame, payload = _split(key, message, "key")
            if frame and (payload is key or 0 < _id_in(frame) < self._lowest_unknown_key_id):
                try:
                    text = json.dumps(self._read(frame, payload, "key"), default=as_json_value)
                    if not self._payload.read(1):
                        return json.loads(text) if text.startswith('"') else text
                except UnreadableError:
                    pass
        return key.decode(errors="backslashreplace")

    def _read(self, frame: bytes, payload: bytes, field: str) -> Any:
        if (frame, field) not in self._deserializers:
            self._deserializers[frame, field] = self._deserializer(frame, field)
        if isinstance(deserialize := self._deserializers[frame, field], str):
            raise UnreadableError(deserialize)
        decoding = _is_decoding.set(True)
        try:
            # Left in its header, the frame would have a payload under six bytes refused.
            context = self._context.SerializationContext(self._topic, field)
            return deserialize(frame + payload, context)
        except Exception as error:  # The decoders raise all kinds for a damaged payload.
            if type(error).__module__.startswith(_MODULES_OF_OUTAGES):
                raise _out_of_reach(error) from None
            cause = brief(str(error) or type(error).__name__)
            raise UnreadableError(f"the value does not fit its schema: {cause}") from None
        finally:
            _is_decoding.reset(decoding)

    def _deserializer(self, frame: bytes, field: str) -> Deserializer | str:
        has_guid = len(frame) == _GUID_FRAME_BYTES
        name: Any = str(uuid.UUID(bytes=frame[1:])) if has_guid else _id_in(frame)
        unknown = f"Schema Registry has no schema {name}"
        if not has_guid and name > _HIGHEST_ID:
            return unknown
        try:
            if has_guid:
                schema = self._client.get_schema_by_guid(name)
            else:  # The subject leads the registry to the context in which the id counts.
                schema = self._client.get_schema(name, f"{self._topic}-{field}")
        except Exception as error:
            if getattr(error, "error_code", None) != _NO_SUCH_SCHEMA:
                raise _out_of_reach(error) from None
            if field == "key" and not has_guid:
                self._lowest_unknown_key_id = min(name, self._lowest_unknown_key_id)
            return unknown
        kind, settings = schema.schema_type or "AVRO", {"schema.id.deserializer": self._unframe}
        if kind == "AVRO":
            avro = import_extra("confluent_kafka.schema_registry.avro", "kafka")
            _tolerate_logical_values()
            return avro.AvroDeserializer(self._client, conf=settings)
        if kind == "JSON":
            schemas = import_extra("confluent_kafka.schema_registry.json_schema", "kafka")
            return schemas.JSONDeserializer(None, None, self._client, conf=settings)
        return f"schema {name} is {brief(kind)}, and only Avro and JSON are read"

    def _unframe(self, *arguments: Any) -> io.BytesIO:
        self._payload = self._library.prefix_schema_id_deserializer(*arguments)
        return self._payload


def _split(part: bytes, message: Any, field: str) -> tuple[bytes, bytes]:
    """Return the frame of a key or a value, which is empty if it has none, and its payload."""
    if frame := dict(message.headers() or ()).get(f"__{field}_schema_id"):
        return frame, part
    return (part[:PREFIX_BYTES], part[PREFIX_BYTES:]) if part.startswith(MAGIC) else (b"", part)


def _id_in(frame: bytes) -> int:
    return int.from_bytes(frame[1:PREFIX_BYTES])


@functools.cache
def _tolerate_logical_values() -> None:
    """Keep a value that Python has no object for, such as a time of Java's `Long.MAX_VALUE`, from
    costing its record. fastavro has one table for the process, so others still get their error."""

    def read(convert: Callable[..., Any], value: Any, *schemas: Any) -> Any:
        try:
            return convert(value, *schemas)
        except (OverflowError, ValueError):
            if not _is_decoding.get():
                raise
            return value if isinstance(value, str) else None

    table = import_extra("fastavro.read", "kafka").LOGICAL_READERS
    table.update({kind: functools.partial(read, convert) for kind, convert in table.items()})


def _out_of_reach(error: Exception) -> SourceError:
    """This is no fault of the record, which must not be rejected for it."""
    return SourceError(f"Schema Registry cannot be read: {error}")
