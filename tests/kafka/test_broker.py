"""What only Apache Kafka itself can show. These are skipped without its jars."""

import contextlib
import json

import pytest

import stream_nb as nb
from stream_nb.sources import Reader
from stream_nb.sources.transport.kafka import feed
from tests.kafka.topics import Topic, following
from tests.streams.running import events, lines_in, read, wait_for

kafka = pytest.importorskip("confluent_kafka")
admin = pytest.importorskip("confluent_kafka.admin")


@pytest.fixture
def topic(broker, name):
    return Topic(broker, name)


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    monkeypatch.setattr(feed, "REFRESH_SECONDS", 0.2)


def done(futures):
    return [future.result(60) for future in futures.values()]


def transactional(topic):
    producer = kafka.Producer(topic.cluster.settings | {"transactional.id": topic.name})
    producer.init_transactions(60)

    def begin(label, count, partition=0):
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(topic.name, json.dumps({"x": 1, "y": label}), partition=partition)
        assert producer.flush(60) == 0
        return producer

    return begin


def watermarks(topic):
    with contextlib.closing(kafka.Consumer(topic.cluster.settings | {"group.id": "-"})) as consumer:
        return consumer.get_watermark_offsets(kafka.TopicPartition(topic.name, 0), 30)


def delete_before(topic, offset):
    done(topic.cluster.admin.delete_records([kafka.TopicPartition(topic.name, 0, offset)]))


def recreate(topic):
    done(topic.cluster.admin.delete_topics([topic.name]))
    wait_for(lambda: topic.name not in topic.cluster.admin.list_topics(timeout=30).topics)
    topic.cluster.create(topic.name)


def test_only_committed_transactions_are_learned(tmp_path, topic):
    begin = transactional(topic)
    begin("kept", 3).commit_transaction(60)
    begin("aborted", 5).abort_transaction(60)
    unfinished = begin("late", 2)
    topic.send([{"x": 1, "y": "behind"}], partition=0)
    topic.send([{"x": 1, "y": "beside"}], partition=1)
    assert nb.run(topic.uri, "y", state=tmp_path).model.class_counts == {"kept": 3, "beside": 1}
    with following(topic.uri, "y", state=tmp_path, out=tmp_path / "out.jsonl") as run:
        topic.send([{"x": 1, "y": "beside"}], partition=1)
        wait_for(lambda: lines_in(tmp_path / "out.jsonl") == 1)
        unfinished.commit_transaction(60)
        wait_for(lambda: lines_in(tmp_path / "out.jsonl") == 4)
    assert run.result().model.class_counts == {"kept": 3, "beside": 2, "late": 2, "behind": 1}


def test_a_commit_marker_is_neither_lag_nor_an_expired_record(tmp_path, topic, caplog):
    transactional(topic)("a", 3).commit_transaction(60)
    wait_for(lambda: watermarks(topic) == (0, 4))
    assert topic.committed(topic.name) == {}
    nb.run(topic.uri, "y", state=tmp_path, kafka={"group.id": topic.name})
    assert topic.committed(topic.name)[0] == 4
    delete_before(topic, 4)
    topic.send(events(2), partition=0)
    summary = nb.run(topic.uri, "y", state=tmp_path)
    assert (summary.learned, summary.expired_offsets) == (5, 0)
    assert "expired" not in caplog.text


def test_the_gaps_of_compaction_are_not_losses(tmp_path, broker, name):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = Topic(broker, name, partitions=1, config=config)

    def send(*pairs):
        values = ((key, y and json.dumps({"x": 1, "y": y})) for key, y in pairs)
        broker.produce(name, ({"key": key, "value": value} for key, value in values))

    send(("a", "first"))
    nb.run(topic.uri, "y", state=tmp_path)
    send(("a", "old"), ("b", "old"), ("a", "new"), ("b", None))

    def is_compacted():
        send(("filler", None))  # The segment that is being written is never compacted.
        return not any(b"old" in (message.value() or b"") for message in topic.messages())

    wait_for(is_compacted)
    summary = nb.run(topic.uri, "y", state=tmp_path)
    assert (summary.model.class_counts, summary.expired_offsets) == ({"first": 1, "new": 1}, 0)


def test_added_partitions_are_read_from_their_start(tmp_path, broker, topic):
    def add(partition):
        done(broker.admin.create_partitions([admin.NewPartitions(topic.name, partition + 1)]))
        broker.wait_for_leaders(topic.name, partition + 1)
        topic.send(events(3), partition)

    flags = {"state": tmp_path, "out": tmp_path / "out.jsonl"}
    topic.send(events(4))
    nb.run(topic.uri, "y", **flags)
    add(4)
    with following(topic.uri, "y", **flags):
        wait_for(lambda: lines_in(flags["out"]) == 7)
        add(5)
        wait_for(lambda: lines_in(flags["out"]) == 10)
    assert [line["partition"] for line in read(flags["out"])][4:] == [4, 4, 4, 5, 5, 5]


def test_what_retention_took_is_counted_once(tmp_path, broker, name, caplog):
    topic = Topic(broker, name, partitions=1)
    topic.send(events(2), partition=0)
    nb.run(topic.uri, "y", state=tmp_path)
    topic.send(events(5), partition=0)
    brief = admin.ConfigEntry(
        "retention.ms", "1", incremental_operation=admin.AlterConfigOpType.SET
    )
    resource = admin.ConfigResource("topic", name, incremental_configs=[brief])
    done(broker.admin.incremental_alter_configs([resource]))
    wait_for(lambda: watermarks(topic) == (7, 7))
    for _ in range(2):
        summary = nb.run(topic.uri, "y", state=tmp_path)
        assert (summary.learned, summary.expired_offsets) == (2, 5)
    assert caplog.text.count("offsets 2 to 6 of partition 0 expired") == 1


def test_records_that_expire_during_a_run_are_counted(topic):
    for _ in range(20):
        topic.send([{"x": "." * 50}] * 30, partition=0)
    slow = {"max.partition.fetch.bytes": 1000, "queued.min.messages": 1}
    reader = Reader(topic.uri, kafka=slow)
    with contextlib.closing(reader.batches(ahead=False)) as batches:
        count = len(next(filter(None, batches)))
        delete_before(topic, 590)
        count += sum(map(len, filter(None, batches)))
    assert 0 < reader.feed.expired_offsets == 600 - count


def test_a_recreated_topic_is_refused_until_it_is_a_new_source(tmp_path, topic):
    topic.send(events(4))
    nb.run(topic.uri, "y", state=tmp_path)
    recreate(topic)
    topic.send(events(40))
    with pytest.raises(ValueError, match=r"deleted and made again.*new_source=True"):
        nb.run(topic.uri, "y", state=tmp_path)
    assert nb.run(topic.uri, "y", state=tmp_path, new_source=True).learned == 44


def test_a_topic_that_is_recreated_while_it_is_followed_ends_the_run(tmp_path, topic):
    topic.send(events(4))
    with (
        pytest.raises(ValueError, match="new_source=True"),
        following(topic.uri, "y", out=tmp_path / "out.jsonl") as run,
    ):
        wait_for(lambda: lines_in(tmp_path / "out.jsonl") == 4)
        recreate(topic)
        wait_for(run.done)


def test_a_misspelt_topic_is_not_created_unless_that_is_asked(broker, name):
    with pytest.raises(ValueError, match="Unknown topic"):
        nb.run(broker.uri(name), "y")
    with pytest.raises(ConnectionError, match=r"no such topic.*allow\.auto\.create\.topics"):
        nb.run(events(3), "y", out=broker.uri(name))
    assert name not in broker.admin.list_topics(timeout=30).topics
    nb.run(events(3), "y", out=broker.uri(name), kafka={"allow.auto.create.topics": True})
    assert len(broker.consume(name)) == 3


def test_tls_with_scram_and_acls(tmp_path, broker, topic, caplog):
    scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
    user = admin.UserScramCredentialUpsertion("classifier", scram, b"correct horse")
    done(broker.admin.alter_user_scram_credentials([user]))
    settings = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "classifier",
        "sasl.password": "correct horse",
        "ssl.ca.location": str(broker.certificate),
    }
    out = topic.sibling("out")
    source, sink = (f"kafka://{broker.secure_address}/{each.name}" for each in (topic, out))

    def allow(operation, kind, name):
        binding = admin.AclBinding(
            kind, name, "literal", "User:classifier", "*", operation, "allow"
        )
        done(broker.admin.create_acls([binding]))
        same = admin.AclBindingFilter(kind, name, "literal", None, None, operation, "allow")
        wait_for(lambda: broker.admin.describe_acls(same).result(60))

    def run(**more):
        return nb.run(source, "y", state=tmp_path, out=sink, kafka=settings | more)

    topic.send(events(8))
    assert topic.committed("secure") == {}
    allow("describe", "topic", topic.name)
    with pytest.raises(ValueError, match=r"cannot be read.*authorization failed"):
        run()
    allow("read", "topic", topic.name)
    with pytest.raises(ConnectionError, match=r"cannot be written.*authorization failed"):
        run()
    allow("write", "topic", out.name)
    assert run().learned == len(out.values()) == 8  # with no right to any group
    assert b"correct horse" not in (tmp_path / "checkpoint.arrow").read_bytes()
    topic.send(events(4))
    assert run(**{"group.id": "secure"}).learned == 12
    assert "not committed to group 'secure'" in caplog.text
    assert "Group authorization failed" in caplog.text
    allow("read", "group", "secure")
    run(**{"group.id": "secure"})
    assert topic.committed("secure") == dict.fromkeys(range(4), 3)


def test_kills_at_random_moments(tmp_path, kills_kafka, broker):
    tally = kills_kafka.kill_kafka_runs(4, 5000, tmp_path, broker)
    assert tally.kills >= 4 and not tally.faults


def test_a_backlog_in_many_partitions_is_merged(broker, name):
    topic = Topic(broker, name, partitions=64)
    records = [{"id": i, "t": i, "x": 1} for i in range(3000)]
    records += [{"id": i, "t": i + 5.5, "y": "ab"[i % 2]} for i in range(3000)]
    records.sort(key=lambda record: record["t"])
    sent = ({"value": json.dumps(record), "partition": i % 63} for i, record in enumerate(records))
    broker.produce(name, sent)
    assert nb.run(topic.uri, "y", id="id", time="t", max_age=10).learned == 3000


def test_a_restart_is_outlived_and_a_log_that_it_cut_short_is_noticed(
    tmp_path, broker, name, caplog
):
    """Both in one test, as a restart is slow."""
    steady, cut = Topic(broker, name), Topic(broker, f"{name}-cut", partitions=1)
    cut.send([{"x": 1, "y": "kept"}] * 3, partition=0)
    (segment,) = (broker.logs / f"{cut.name}-0").glob("*.log")
    size = segment.stat().st_size
    cut.send([{"x": 1, "y": "lost"}] * 4, partition=0)
    nb.run(cut.uri, "y", state=tmp_path / "cut")
    steady.send(events(8))
    out, group = tmp_path / "out.jsonl", {"group.id": name, "reconnect.backoff.max.ms": 200}
    with following(steady.uri, "y", out=out, state=tmp_path, kafka=group) as run:
        wait_for(lambda: lines_in(out) == 8)
        broker.stop()
        with segment.open("r+b") as file:  # as if a replica that was behind had taken over
            file.truncate(size)
        (broker.logs / ".kafka_cleanshutdown").unlink(missing_ok=True)
        broker.start()
        broker.wait_for_leaders(name, 4)
        steady.send(events(8))
        wait_for(lambda: lines_in(out) == 16)
    assert run.result().learned == 16 and 1 <= caplog.text.count("still trying") <= 4

    broker.wait_for_leaders(cut.name, 1)
    cut.send([{"x": 1, "y": "new"}] * 6, partition=0)
    for _ in range(2):
        summary = nb.run(cut.uri, "y", state=tmp_path / "cut")
        assert summary.model.class_counts == {"kept": 3, "lost": 4, "new": 6}
    assert caplog.text.count("truncated, and offsets 3 to 6 of partition 0 were lost") == 1
