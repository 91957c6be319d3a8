"""A followed topic and its predictions, on brokers that die or are far away."""

import contextlib
import json
import threading
import time
from functools import partial

import pytest

import stream_nb as nb
from benchmarks import brokers
from stream_nb.outputs import kafka as sinks
from tests.kafka.topics import Topic, following
from tests.streams.running import events, wait_for

kafka = pytest.importorskip("confluent_kafka")
pytestmark = pytest.mark.slow


@contextlib.contextmanager
def traffic(topic):
    """Send about 200 events a second. The list that is given holds the id of each."""
    sent, stop = [], threading.Event()
    producer = kafka.Producer(topic.cluster.settings | {"enable.idempotence": True})

    def send():
        while not stop.wait(0.005):
            producer.produce(topic.name, json.dumps({"id": len(sent), "x": 1, "y": "a"}))
            sent.append(len(sent))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
    assert producer.flush(60) == 0


def wait_for_checkpoint(run, state, count):
    def has_them():
        assert not run.done(), run.result()
        time.sleep(0.1)
        return (state / "checkpoint.arrow").exists() and (
            nb.load(state).class_counts.get("a", 0) >= count
        )

    wait_for(has_them)


def follow_through(failures, topic, out, state):
    """After each failure, the checkpoints go on. No event is lost, or learned or answered twice."""
    with following(topic.uri, "y", id="id", state=state, out=out.uri, checkpoint_every=0.2) as run:
        with traffic(topic) as sent:
            wait_for_checkpoint(run, state, 20)
            for fail in failures:
                fail()
                wait_for_checkpoint(run, state, len(sent) + 20)
        wait_for_checkpoint(run, state, len(sent))
    assert run.result().learned == len(sent)
    assert sorted(value["id"] for value in out.values()) == sent


def test_a_topic_is_followed_on_a_distant_broker(tmp_path, name):
    with brokers.mock_cluster() as cluster:
        delays = [partial(cluster.call, "broker_set_rtt", 1, ms) for ms in (200, 0)]
        follow_through(delays, Topic(cluster, name), Topic(cluster, "out"), tmp_path)


def test_checkpoints_go_on_though_the_queue_to_a_distant_broker_never_empties(tmp_path, name):
    def records():
        cluster.call("broker_set_rtt", 1, 200)
        saved, deadline = set(), time.monotonic() + 30
        while len(saved) < 5:
            assert time.monotonic() < deadline
            yield {"x": 1, "y": "a"}
            saved.add((tmp_path / "checkpoint.arrow").stat().st_mtime_ns)
            time.sleep(0.005)
        cluster.call("broker_set_rtt", 1, 0)

    with brokers.mock_cluster() as cluster:
        out = Topic(cluster, name)
        summary = nb.run(records(), "y", state=tmp_path, out=out.uri, checkpoint_every=0.1)
        assert len(out.values()) == summary.learned


def test_no_checkpoint_passes_a_prediction_that_was_not_delivered(tmp_path, name, monkeypatch):
    monkeypatch.setattr(sinks, "DELIVERY_SECONDS", 0.5)

    def records():
        yield from events(3)
        cluster.call("broker_set_down", 1)
        yield from events(4)

    with (
        brokers.mock_cluster() as cluster,
        pytest.raises(ConnectionError, match="not delivered in time"),
    ):
        nb.run(records(), "y", state=tmp_path, out=cluster.create(name), checkpoint_every=0)
    assert sum(nb.load(tmp_path / "checkpoint.arrow").class_counts.values()) == 3
    # An iterator cannot be read again, so the journal keeps the record that was taken from it.
    assert sum(nb.load(tmp_path).class_counts.values()) == 4


def test_a_full_queue_holds_the_run_up_and_loses_nothing(topic):
    nb.run(events(500), "y", out=topic.uri, kafka={"queue.buffering.max.messages": 20})
    assert len(topic.values()) == 500


def test_leaders_fail_over_in_the_mock(tmp_path, name):
    with brokers.mock_cluster(3) as cluster:
        topic, out = Topic(cluster, name), Topic(cluster, "out")

        def elect(leader):
            for each in topic, out:
                for partition in range(brokers.PARTITIONS):
                    cluster.call("partition_set_leader", each.name, partition, leader)

        def fail_over(old, new):
            cluster.call("broker_set_down", old)
            elect(new)

        elect(1)
        follow_through([lambda: fail_over(1, 2), lambda: fail_over(2, 3)], topic, out, tmp_path)


def test_a_leader_is_killed_in_a_cluster_of_apache_kafka(tmp_path, name):
    if not brokers.JARS:
        pytest.skip(brokers.NO_JARS)
    with (
        brokers.real_broker() as first,
        brokers.real_broker(2, first) as leader,
        brokers.real_broker(3, first),
    ):
        replicas = {"replica_assignment": [[2, 3, 1], [2, 1, 3], [3, 2, 1], [1, 2, 3]]}
        topic, out = Topic(first, name, **replicas), Topic(first, "out", **replicas)
        follow_through([leader.kill], topic, out, tmp_path)
