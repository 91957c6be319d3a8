"""A backlog in several partitions gives what the live stream would have."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.sources import Reader, ReadOptions
from stream_nb.sources.transport.kafka import fetching
from stream_nb.sources.transport.kafka.backlog import Backlog, take_due
from stream_nb.sources.transport.kafka.messages import Messages
from tests.kafka.topics import following
from tests.streams.running import events, learned_by, lines_in, read, wait_for, write

LATE = {"id": "id", "time": "t", "max_age": 60}
SMALL_FETCHES = {"max.partition.fetch.bytes": 1000, "message.max.bytes": 1000}


def timed(count):
    """Events a second apart, and their labels 5.5 seconds later."""
    records = list(enumerate(events(count)))
    asked = [{"id": i, "t": i, "x": record["x"]} for i, record in records]
    return asked, [{"id": i, "t": i + 5.5, "y": record["y"]} for i, record in records]


def in_order(asked, labels):
    return sorted(asked + labels, key=lambda record: record["t"])


def send_by_partition(topic, records, partitions=4):
    """So that the timestamps of the messages are of no help."""
    for partition in range(partitions):
        topic.send(records[partition::partitions], partition)


def test_a_backlog_gives_what_a_file_in_order_does(tmp_path, topic):
    records = in_order(*timed(8000))
    send_by_partition(topic, records)
    summary = nb.run(topic.uri, "y", **LATE)
    whole = nb.run(write(tmp_path / "all.jsonl", records), "y", **LATE)
    assert (summary.learned, summary.log_loss) == (8000, whole.log_loss)
    assert learned_by(summary.model) == learned_by(whole.model)


def test_without_a_time_column_the_timestamps_give_the_order(tmp_path, topic):
    messages = [{"value": f'{{"id": {i}, "x": 1}}', "timestamp": 1 + i} for i in range(300)]
    for partition in 2, 0, 1:
        topic.cluster.produce(
            topic.name, (m | {"partition": partition} for m in messages[partition::3])
        )
    nb.run(topic.uri, "y", id="id", out=tmp_path / "out.jsonl")
    assert [line["id"] for line in read(tmp_path / "out.jsonl")] == list(range(300))


def test_times_may_be_dates_under_another_spelling(topic):
    records = [{"When": f"2024-03-01T09:{i // 60:02}:{i % 60:02}Z", "x": i} for i in range(200)]
    send_by_partition(topic, records)
    batches = Reader(topic.uri, ReadOptions(time="when"))
    assert [x for rows in batches for x in rows.features["x"].to_pylist()] == list(range(200))


@pytest.mark.slow
@pytest.mark.parametrize("follow", [False, True])
def test_a_topic_of_labels_is_merged_too(tmp_path, topic, follow):
    asked, labels = timed(4000)
    label_topic = topic.sibling("labels")
    send_by_partition(topic, asked, 3)  # The fourth is idle.
    send_by_partition(label_topic, labels, 2)
    flags = {"labels": label_topic.uri, "state": tmp_path, "checkpoint_every": 0.05, **LATE}
    if follow:
        with following(topic.uri, "y", **flags) as run:
            wait_for(lambda: getattr(nb.streams.saved_summary(tmp_path), "records", 0) == 8000)
    summary = run.result() if follow else nb.run(topic.uri, "y", **flags)
    assert (summary.learned, summary.expired, summary.orphans) == (4000, 0, 0)


def test_an_idle_partition_and_wrong_times_hold_up_nothing(tmp_path, topic):
    records = [{"id": i, "t": i, "x": 1} for i in range(900)]
    wrong = {100: 4e9, 103: 4e9, 106: 5e9, 500: -4e9, 899: 4e9}
    send_by_partition(topic, [r | {"t": wrong.get(r["id"], r["t"])} for r in records], 3)
    out = tmp_path / "out.jsonl"
    with following(topic.uri, "y", out=out, **LATE):
        wait_for(lambda: lines_in(out) == 900)
    right = [line["id"] for line in read(out) if line["id"] not in wrong]
    assert right == sorted(right)


def test_a_partition_that_is_far_ahead_is_not_held_in_memory(topic, monkeypatch):
    for partition in 3, 2, 1, 0:
        for start in range(0, 2000, 200):  # A fetch brings at least what was sent together.
            first = 2000 * (3 - partition) + start
            topic.send([{"t": t, "x": t} for t in range(first, first + 200)], partition)
    held, add = [], Backlog.add
    monkeypatch.setattr(Backlog, "add", lambda self, new: (add(self, new), held.append(len(self))))
    monkeypatch.setattr(fetching, "BACKLOG_BYTES", 40_000)
    monkeypatch.setattr(fetching, "BATCH_MESSAGES", 100)
    reader = Reader(topic.uri, ReadOptions(time="t"), kafka=SMALL_FETCHES)
    assert [t for rows in reader for t in rows.times] == list(range(8000))
    assert max(held) < 600


@pytest.mark.slow
def test_a_backlog_on_its_way_is_not_idleness(topic):
    for _ in range(10):
        topic.send(events(40))
    slow = SMALL_FETCHES | {"queued.min.messages": 1, "fetch.queue.backoff.ms": 150}
    reader, count = Reader(topic.uri, follow=True, kafka=slow), 0
    with contextlib.closing(reader.batches()) as batches:
        while (rows := next(batches)) is not None or not reader.feed.is_idle:
            count += len(rows or ())
    assert count == 400


def merged(partitions, pieces, skipped=()):
    """The order of delivery takes `pieces` in turn. `skipped` were taken by an earlier run."""
    backlogs, order = [Backlog(number) for number in range(len(partitions))], []
    sent = [sum(p == backlog.number for p, _ in skipped) for backlog in backlogs]
    for number, size in [*pieces, *((backlog.number, 1000) for backlog in backlogs)]:
        times = np.array(partitions[number][sent[number] :][:size], float)
        offsets = sent[number] + np.arange(len(times))
        sent[number] += len(times)
        if len(times):
            same = np.full(len(times), number)
            backlogs[number].add(Messages(same, offsets, same, times, same, same, same, None, None))
        backlogs[number].is_caught_up = sent[number] == len(partitions[number])
        if taken := take_due(backlogs):
            order += zip(taken.partitions.tolist(), taken.offsets.tolist(), strict=True)
    return order


@pytest.mark.slow
@given(st.data())
def test_the_order_depends_on_neither_delivery_nor_resuming(data):
    noise = st.sampled_from([0] * 12 + [-3, 2, -1e9, 1e9, math.nan])
    some = st.integers(0, 90).flatmap(lambda n: st.lists(noise, min_size=n, max_size=n))
    partitions = [[i // 3 + e for i, e in enumerate(data.draw(some))] for _ in range(3)]
    pieces = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 30)), min_size=9)
    whole = merged(partitions, [])
    for number, times in enumerate(partitions):
        assert [offset for p, offset in whole if p == number] == list(range(len(times)))
    done = whole[: data.draw(st.integers(0, len(whole)))]
    assert merged(partitions, data.draw(pieces)) == whole
    assert done + merged(partitions, data.draw(pieces), done) == whole
