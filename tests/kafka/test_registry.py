"""What Schema Registry's serializers write, with a little registry on loopback."""

import datetime
import json
import struct
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import stream_nb as nb
from stream_nb.sources import Reader
from tests.streams.running import events, learned_by, read

FIELDS = {"x": "double", "c": ["null", "string"], "y": "string"}
MOMENT = {"type": "long", "logicalType": "timestamp-millis"}


def record_schema(fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return json.dumps({"type": "record", "name": "Event", "fields": listed})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.schemas.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        number = len(self.server.schemas)
        self.answer(200, {"id": number, "guid": str(uuid.UUID(int=number))})

    def do_GET(self):
        folder, _, number = self.path.partition("?")[0].rpartition("/")
        schemas, subject = self.server.schemas, self.server.only_for_subject
        self.server.asked.append(self.path)
        if self.server.outage:
            self.answer(*self.server.outage)
        elif folder == "/schemas/guids" and 0 < uuid.UUID(number).int <= len(schemas):
            self.answer(200, schemas[uuid.UUID(number).int - 1])
        elif folder == "/schemas/ids" and 0 < int(number) <= len(schemas) and subject in self.path:
            self.answer(200, schemas[int(number) - 1])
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
        server.schemas, server.asked, server.outage, server.only_for_subject = [], [], None, ""
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.settings = {"schema.registry.url": server.url, "schema.registry.max.retries": 0}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def framed(registry, topic):
    """Serializes values with confluent-kafka's own serializers."""
    from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
    from confluent_kafka.schema_registry.avro import AvroSerializer
    from confluent_kafka.schema_registry.json_schema import JSONSerializer
    from confluent_kafka.serialization import SerializationContext

    def serialize(values, schema=None, field="value", headers=None):
        """The schema is named in `headers`, if that list is given."""
        conf = None if headers is None else {"schema.id.serializer": header_schema_id_serializer}
        client = SchemaRegistryClient({"url": registry.url})
        if schema is None:
            serializer = JSONSerializer('{"title": "Event", "type": "object"}', client, conf=conf)
        else:
            serializer = AvroSerializer(client, schema, conf=conf)
        context = SerializationContext(topic.name, field, headers)
        return [serializer(value, context) for value in values]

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


@pytest.mark.parametrize(("status", "code"), [(503, 50003), (404, 404), (404, None)])
def test_a_registry_that_is_down_loses_no_record(tmp_path, topic, registry, framed, status, code):
    topic.send(framed(events(10), record_schema(FIELDS)))
    flags = {"state": tmp_path, "rejects": tmp_path / "bad", "kafka": registry.settings}
    registry.outage = status, {"error_code": code, "message": "out of order"}
    with pytest.raises(ValueError, match=r"Schema Registry cannot be read.*out of order"):
        nb.run(topic.uri, "y", **flags)
    registry.outage = None
    assert nb.run(topic.uri, "y", **flags).learned == 10


@pytest.mark.parametrize("first", [5, 20_000_000, 2**24 + 0x040000, 2**40, 2**55 + 1])
@pytest.mark.parametrize("step", [1, 2**24 + 1])
@pytest.mark.parametrize("schema", ['"long"', '"string"', record_schema({"n": "int"})])
def test_binary_numbers_are_keys_of_their_own(topic, registry, first, step, schema):
    registry.schemas.append({"schema": schema})
    keys = [struct.pack(">q", first + i * step) for i in range(300)]
    topic.cluster.produce(topic.name, [{"key": key, "value": '{"x": 1}'} for key in keys])
    reader = Reader(topic.uri, nb.sources.ReadOptions(id="kafka.key"), kafka=registry.settings)
    assert len({key for rows in reader for key in rows.ids.to_pylist()} - {None}) == 300
    assert len(registry.asked) < 15


def test_a_prediction_has_the_key_as_it_came(topic, registry, framed):
    name, out, labels = uuid.UUID(int=77), topic.sibling("out"), topic.sibling("labels")
    keys = framed([name], '{"type": "string", "logicalType": "uuid"}', "key")
    keys += [struct.pack(">q", 20_000_000 + i) for i in range(300)]
    topic.cluster.produce(topic.name, [{"key": key, "value": '{"x": 1}'} for key in [*keys, None]])
    topic.cluster.produce(labels.name, [{"key": key, "value": '{"y": "a"}'} for key in keys])
    flags = {"id": "kafka.key", "labels": labels.uri, "out": out.uri, "kafka": registry.settings}
    assert nb.run(topic.uri, "y", **flags).learned == 301
    ids = {message.key(): json.loads(message.value())["id"] for message in out.messages()}
    assert ids.keys() == {*keys, None} and ids[keys[0]] == str(name)


def test_a_schema_in_another_context(topic, registry, framed):
    topic.send(framed(events(10), record_schema(FIELDS)))
    registry.only_for_subject = f"subject={topic.name}-value"
    assert nb.run(topic.uri, "y", kafka=registry.settings).learned == 10


def test_schemas_named_in_the_headers(tmp_path, topic, registry, framed):
    def message(number, record, schema):
        headers = []
        (key,) = framed([number], '"long"', "key", headers)
        (value,) = framed([record], schema, "value", headers)
        return {"key": key, "value": value, "headers": headers, "partition": 0}

    schema = record_schema({"n": "int", "y": "string"})
    # In Avro, 0 is the byte that begins a prefix, and -62 the one that begins JSON.
    sent = [message(n, {"n": n, "y": "a"}, schema) for n in (3, 0, -62)]
    sent.append(message(9, {"n": 9, "y": "b"}, None))
    sent.append({"key": "k", "value": '{"n": 1, "y": "b"}', "headers": {"a": "b"}, "partition": 0})
    topic.cluster.produce(topic.name, sent)
    with pytest.raises(ValueError, match=r"offset 0: .*set schema\.registry\.url"):
        nb.run(topic.uri, "y")
    out = tmp_path / "out.jsonl"
    summary = nb.run(topic.uri, "y", id="kafka.key", out=out, kafka=registry.settings)
    assert summary.model.class_counts == {"a": 3, "b": 2}
    assert [line["id"] for line in read(out)] == ["3", "0", "-62", "9", "k"]


def test_a_time_that_python_cannot_hold_is_missing(topic, registry, framed, monkeypatch):
    # Some releases of fastavro refuse to write what other producers do.
    monkeypatch.delitem(pytest.importorskip("fastavro.write").LOGICAL_WRITERS, "string-uuid")
    day, name = {"type": "int", "logicalType": "date"}, {"type": "string", "logicalType": "uuid"}
    schema = record_schema({"until": MOMENT, "day": day, "name": name})
    records = [{"until": 2**63 - 1, "day": -(2**31), "name": "none"}]
    topic.send(framed(records, schema))
    (rows,) = Reader(topic.uri, kafka=registry.settings)
    assert json.loads(rows.raw(0)) == {"until": None, "day": None, "name": "none"}
    readers = pytest.importorskip("fastavro.read").LOGICAL_READERS
    with pytest.raises(OverflowError):  # The rest of the process keeps fastavro's own way.
        readers["long-timestamp-millis"](2**63 - 1, None, None)
