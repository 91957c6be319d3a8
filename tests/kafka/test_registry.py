"""What Schema Registry's serializers write, with a little registry on loopback."""

import datetime
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import stream_nb as nb
from tests.streams.running import events, learned_by, read

FIELDS = {"x": "double", "c": ["null", "string"], "y": "string"}
MOMENT = {"type": "long", "logicalType": "timestamp-millis"}


def record_schema(fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return json.dumps({"type": "record", "name": "Event", "fields": listed})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.schemas.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.answer(200, {"id": len(self.server.schemas)})

    def do_GET(self):
        folder, _, number = self.path.partition("?")[0].rpartition("/")
        if self.server.is_down:
            self.answer(503, {"error_code": 50003, "message": "out of order"})
        elif folder == "/schemas/ids" and 0 < int(number) <= len(self.server.schemas):
            self.answer(200, self.server.schemas[int(number) - 1])
        else:
            self.answer(404, {"error_code": 40403, "message": "not found"})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.is_down = [], False
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.settings = {"schema.registry.url": server.url, "schema.registry.max.retries": 0}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def framed(registry, topic):
    """Serializes values with confluent-kafka's own serializers."""
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroSerializer
    from confluent_kafka.schema_registry.json_schema import JSONSerializer
    from confluent_kafka.serialization import SerializationContext

    def serialize(values, schema=None, field="value"):
        client = SchemaRegistryClient({"url": registry.url})
        if schema is None:
            serializer = JSONSerializer('{"title": "Event", "type": "object"}', client)
        else:
            serializer = AvroSerializer(client, schema)
        return [serializer(value, SerializationContext(topic.name, field)) for value in values]

    return serialize


@pytest.mark.slow
def test_avro_json_and_plain_values_are_read_alike(topic, registry, framed):
    records, out = events(30), topic.sibling("out")
    avro = framed(records[:10], record_schema(FIELDS))
    topic.send([*avro, *framed(records[10:20]), *records[20:]], partition=0)
    summary = nb.run(topic.uri, "y", out=out.uri, kafka=registry.settings)
    plain = topic.sibling("plain")
    plain.send(records, partition=0)
    assert learned_by(summary.model) == learned_by(nb.run(plain.uri, "y").model)
    assert len(out.values()) == summary.learned == 30


@pytest.mark.slow
def test_json_needs_no_registry(topic, framed):
    topic.send(framed(events(10)))
    assert nb.run(topic.uri, "y").learned == 10


def test_avro_names_the_setting_that_it_needs(tmp_path, topic, registry, framed):
    topic.send(framed(events(10), record_schema(FIELDS)))
    with pytest.raises(ValueError, match=r"offset 0: .*set schema\.registry\.url"):
        nb.run(topic.uri, "y", state=tmp_path)
    assert nb.run(topic.uri, "y", state=tmp_path, kafka=registry.settings).learned == 10


def test_avro_keys_and_times(tmp_path, topic, registry, framed):
    start, minute = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC), datetime.timedelta(0, 60)
    records = [{"x": 1.0, "at": start + i * minute} for i in range(6)]
    values = framed(records, record_schema({"x": "double", "at": MOMENT}))
    keys = framed(range(6), '"long"', "key")
    messages = [{"key": keys[i], "value": values[i], "partition": 1 - i % 2} for i in range(6)]
    topic.cluster.produce(topic.name, messages)
    out = tmp_path / "out.jsonl"
    nb.run(topic.uri, "y", id="kafka.key", time="at", out=out, kafka=registry.settings)
    assert [line["id"] for line in read(out)] == list("012345")


def test_a_damaged_value_is_rejected_alone(tmp_path, topic, registry, framed):
    (good,) = framed(events(1), record_schema(FIELDS))
    registry.schemas.append({"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"})
    topic.send([good[:8], b"\0\0\0\0\x09abc", b"\0\0\0\0\x02abc", b"\0", good], partition=0)
    summary = nb.run(topic.uri, "y", rejects=tmp_path / "bad", kafka=registry.settings)
    assert (summary.learned, summary.rejected) == (1, 4)
    causes = "does not fit its schema", "no schema 9", "only Avro and JSON", "no schema 0"
    for cause, reject in zip(causes, read(tmp_path / "bad"), strict=True):
        assert cause in reject["reason"]


def test_a_registry_that_is_down_loses_no_record(tmp_path, topic, registry, framed):
    topic.send(framed(events(10), record_schema(FIELDS)))
    flags = {"state": tmp_path, "rejects": tmp_path / "bad", "kafka": registry.settings}
    registry.is_down = True
    with pytest.raises(ValueError, match=r"Schema Registry cannot be read.*out of order"):
        nb.run(topic.uri, "y", **flags)
    registry.is_down = False
    assert nb.run(topic.uri, "y", **flags).learned == 10
