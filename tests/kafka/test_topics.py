"""Kafka as a source and a sink, against librdkafka's mock cluster on loopback."""

import json
import types

import pytest
from click.testing import CliRunner

import stream_nb as nb
from benchmarks import brokers
from stream_nb.cli import main
from stream_nb.sources.transport.kafka import client
from tests.kafka.topics import Topic, following
from tests.streams.running import events, invoke, lines_in, read, wait_for


def test_each_record_is_learned_once_and_answered_with_its_offset(tmp_path, topic):
    answers = topic.sibling("answers")
    flags = {"state": tmp_path, "out": answers.uri, "rejects": tmp_path / "bad"}
    topic.send(events(40))
    assert nb.run(topic.uri, "y", **flags).learned == 40
    topic.send([*events(8), "not JSON", ""])
    summary = nb.run(topic.uri, "y", **flags)
    assert (summary.resumed_at, summary.learned, summary.rejected) == (40, 48, 1)
    assert nb.run(topic.uri, "y", **flags) == summary
    places = [(value["partition"], value["offset"]) for value in answers.values()]
    assert sorted(places) == [(partition, offset) for partition in range(4) for offset in range(12)]
    assert [(r["partition"], r["offset"]) for r in read(tmp_path / "bad")] == [(0, 12)]


def test_values_may_span_lines_or_be_absent(topic):
    spread = json.dumps(events(1)[0], indent=1)
    topic.send([spread, None, spread.replace("\n", "\r"), "", spread], partition=2)
    assert nb.run(topic.uri, "y").learned == 3


def test_train_gives_the_client_its_settings(tmp_path, topic):
    topic.send(events(8))
    assert sum(nb.train(topic.uri, label="y").class_counts.values()) == 8
    (tmp_path / "s.toml").write_text('[kafka]\n"no.such.setting" = 1\n')
    flags = "--label", "y", "--model", tmp_path / "m", "--settings", tmp_path / "s.toml"
    assert (
        "no.such.setting" in CliRunner().invoke(main, ["train", topic.uri, *map(str, flags)]).stderr
    )


def test_following(tmp_path, topic):
    topic.send(events(1))
    with following(topic.uri, "y", out=tmp_path / "out.jsonl"):
        wait_for(lambda: lines_in(tmp_path / "out.jsonl") == 1)
        topic.send(events(6))
        wait_for(lambda: lines_in(tmp_path / "out.jsonl") == 7)


def test_expired_offsets_are_reported(tmp_path, topic, caplog):
    flags = {"state": tmp_path, "ignore": "padding"}
    topic.send([{"x": 1, "y": "a", "padding": ""}], partition=0)
    nb.run(topic.uri, "y", **flags)
    topic.send([{"x": 1, "y": "a", "padding": "." * 100_000}] * 100, partition=0)
    summary = nb.run(topic.uri, "y", **flags)
    assert summary.expired_offsets > 0
    assert summary.learned + summary.expired_offsets == 101
    assert f"offsets 1 to {summary.expired_offsets} of partition 0 expired" in caplog.text
    assert nb.run(topic.uri, "y", **flags) == summary


def test_another_topic_is_refused(tmp_path, topic):
    topic.send(events(8))
    nb.run(topic.uri, "y", state=tmp_path)
    with pytest.raises(ValueError, match="the checkpoint has read topic"):
        nb.run(f"{topic.uri}2", "y", state=tmp_path)


@pytest.mark.parametrize(("count", "cause"), [(1, "truncated or replaced"), (20, "is in cluster")])
def test_another_cluster_is_refused_until_it_is_a_new_source(tmp_path, topic, count, cause):
    topic.send(events(8))
    nb.run(topic.uri, "y", state=tmp_path)
    with brokers.mock_cluster() as cluster:
        other = Topic(cluster, topic.name)
        other.send(events(count))
        with pytest.raises(ValueError, match=f"{cause}.*new_source=True"):
            nb.run(other.uri, "y", state=tmp_path)
        for _ in range(2):
            assert nb.run(other.uri, "y", state=tmp_path, new_source=True).learned == 8 + count


def test_the_source_is_refused_as_the_output_by_any_address(topic):
    address = topic.cluster.address
    alias = address.replace("127.0.0.1", "localhost")
    for source, out in (f"{address},{alias}", f"{alias},{address}"), (address, alias):
        with pytest.raises(ValueError, match="cannot be both the source and the output"):
            nb.run(f"kafka://{source}/{topic.name}", "y", out=f"kafka://{out}/{topic.name}")


def test_a_topic_of_the_same_name_in_another_cluster_can_be_the_output(topic):
    topic.send(events(5))
    with brokers.mock_cluster() as cluster:
        other = Topic(cluster, topic.name)
        nb.run(topic.uri, "y", out=other.uri, kafka={"acks": 1})
        assert len(other.values()) == 5


def test_predictions_are_keyed_by_their_id(topic):
    records = [record | {"id": f"é{i}"} for i, record in enumerate(events(6))]
    topic.send(records)
    for name, source in ("batches", topic.uri), ("dicts", iter(records)):
        answers = topic.sibling(name)
        nb.run(source, "y", id="id", out=answers.uri)
        sent = {m.key().decode(): json.loads(m.value())["id"] for m in answers.messages()}
        assert sent == {record["id"]: record["id"] for record in records}


def test_the_key_and_the_timestamp_can_be_the_id_and_the_time(tmp_path, topic):
    start = 1_700_000_000_000
    messages = [("7", 0, {"x": 1}), ("8", 500, {"x": 2}), (None, 600, {"x": 3})]
    messages += [("7", 59_900, {"y": "a"}), ("8", 60_600, {"y": "b"})]
    topic.cluster.produce(
        topic.name,
        ({"key": key, "timestamp": start + ms, "value": json.dumps(x)} for key, ms, x in messages),
    )
    roles = {"id": "kafka.key", "time": "kafka.timestamp"}
    summary = nb.run(topic.uri, "y", max_age="60s", out=tmp_path / "out.jsonl", **roles)
    assert (summary.model.class_counts, summary.expired) == ({"a": 1}, 1)
    assert [line["id"] for line in read(tmp_path / "out.jsonl")] == ["7", "8", None]
    assert {name for name, how in summary.columns.items() if how == "numeric"} == {"x"}


def test_a_key_meets_the_same_id_in_a_topic_of_labels(topic):
    labels = topic.sibling("labels")
    topic.cluster.produce(topic.name, [{"key": b"\xff\0", "value": '{"x": 1}'}])
    topic.cluster.produce(labels.name, [{"key": b"\xff\0", "value": '{"y": "a"}'}])
    assert nb.run(topic.uri, "y", id="kafka.key", labels=labels.uri).learned == 1


def test_offsets_are_committed_only_to_a_named_group_and_never_read_back(tmp_path, topic):
    topic.send(events(10))
    nb.run(topic.uri, "y", state=tmp_path / "unnamed")
    assert topic.committed("stream-nb") == {}
    for folder in "first", "second":
        summary = nb.run(topic.uri, "y", state=tmp_path / folder, kafka={"group.id": "named"})
        assert (summary.learned, topic.committed("named")) == (10, {0: 3, 1: 3, 2: 2, 3: 2})
    with following(topic.uri, "y", state=tmp_path / "first", kafka={"group.id": "named"}):
        topic.send(events(1))
        wait_for(lambda: topic.committed("named")[0] == 4)
        assert nb.load(tmp_path / "first").class_counts != summary.model.class_counts


@pytest.mark.parametrize("is_fatal", [False, True])
def test_only_a_fatal_error_ends_a_run(topic, monkeypatch, is_fatal):
    import confluent_kafka as kafka

    error = kafka.KafkaError(kafka.KafkaError.REQUEST_TIMED_OUT, fatal=is_fatal)
    failures = [types.SimpleNamespace(error=lambda: error)]

    class Failing(kafka.Consumer):
        def consume(self, *arguments):
            return [failures.pop()] if failures else super().consume(*arguments)

    topic.send(events(10))
    monkeypatch.setattr(kafka, "Consumer", Failing)
    if is_fatal:
        with pytest.raises(ValueError, match=r"cannot be read.*timed out"):
            nb.run(topic.uri, "y")
    else:
        assert nb.run(topic.uri, "y").learned == 10
    assert not failures


def test_the_clients_own_settings_reach_it(tmp_path, topic):
    (tmp_path / "settings.toml").write_text('[kafka]\nsecurity.protocol = "sasl_tls"\n')
    result = invoke(topic.uri, "--label", "y", "--settings", tmp_path / "settings.toml")
    assert result.exit_code == 1
    assert "settings were refused" in result.stderr and "security.protocol" in result.stderr


@pytest.mark.slow
def test_a_failed_handshake_is_named(topic, monkeypatch):
    monkeypatch.setattr(client, "BROKER_SECONDS", 1)
    tls = {"security.protocol": "ssl"}  # which the mock cluster does not speak
    with pytest.raises(ValueError, match=r"(?i)cannot be read.*ssl"):
        nb.run(topic.uri, "y", kafka=tls)
    with pytest.raises(ConnectionError, match=r"(?i)cannot be written.*ssl"):
        nb.run(events(1), "y", out=topic.uri, kafka=tls)


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path, kills_kafka, mock):
    tally = kills_kafka.kill_kafka_runs(6, 5000, tmp_path, mock)
    assert tally.kills >= 6 and not tally.faults
