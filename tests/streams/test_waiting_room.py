"""The waiting room's size, its segments, and their files."""

import datetime
import enum
import json
import random
import zlib

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.streams import assembly
from tests.streams.test_resuming import rewrite


def sizes(folder, queue="waiting"):
    return {path.name: path.stat().st_size for path in folder.glob(f"{queue}-*")}


def padded(key, size):
    return {"kind": key % 3, "text": ["w" * size]}


def new_model():
    return nb.NaiveBayes(features={"kind": nb.Categorical(), "text": nb.Text()})


@pytest.mark.slow
def test_labels_that_come_after_very_many_events_are_learned():
    stream, count = nb.Stream(), 120_000
    stream.predict_many([[key % 5] for key in range(count)], ids=range(count))
    assert set(stream.label_many(range(0, count, 7), ["a"] * len(range(0, count, 7)))) == {
        "learned"
    }


@pytest.mark.parametrize("holding", [{}, {"hold_labels": True, "max_age": 10**6}])
def test_the_room_is_limited_by_its_size_unless_a_count_is_given(monkeypatch, caplog, holding):
    monkeypatch.setattr(assembly, "ROOM_BYTES", 100_000)

    def waiting(size, **limit):
        stream = nb.Stream(new_model(), **holding, **limit)
        for key in range(300):
            stream.predict(padded(key, size), id=key)
        summary = stream.summary()
        assert summary.waiting + summary.overflowed == 300
        return summary.waiting

    assert waiting(10) == waiting(2000, max_waiting=300) == 300 and not caplog.text
    assert 45 <= waiting(2000) <= 50 and "`max_waiting`" in caplog.text


def test_a_checkpoint_appends_only_what_changed(tmp_path):
    with nb.Stream(new_model(), state=tmp_path, checkpoint_every=1e6) as stream:
        for key in range(2000):
            stream.predict(padded(key, 100), id=key)
        stream.checkpoint()
        (path,) = tmp_path.glob("waiting-*")
        before = path.read_bytes()
        stream.label(1000, "a")
        stream.predict(padded(0, 100), id="new")
    assert path.read_bytes().startswith(before) and 0 < path.stat().st_size - len(before) < 300


@pytest.mark.slow
@pytest.mark.parametrize("holding", [{}, {"hold_labels": True, "max_age": 2500}])
def test_segments_are_reclaimed_in_any_order_of_labels_and_across_restarts(tmp_path, holding):
    """One event in fifty is never labelled, so no segment empties by itself."""
    choose, keys, expected = random.Random(0), [], new_model()
    for start in range(0, 4000, 500):
        with nb.Stream(new_model(), state=tmp_path, checkpoint_every=1e6, **holding) as stream:
            for key in range(start, start + 500):
                stream.predict(padded(key, 20_000), id=f"e{key}")
                keys += [key] * bool(key % 50)
                if len(keys) > 900:
                    key = keys.pop(choose.randrange(len(keys)))
                    if stream.label(f"e{key}", key % 2) != "orphan":
                        expected.learn_one(padded(key, 20_000), key % 2)
            waiting = stream.summary().waiting
        assert sum(sizes(tmp_path).values()) < 1.5 * 20_200 * waiting + (8 << 20)
    with nb.Stream(state=tmp_path) as stream:
        assert stream.model.class_counts == expected.class_counts
        assert sorted(map(str, stream.model.table("kind"))) == sorted(
            map(str, expected.table("kind"))
        )
        statuses = [stream.label(f"e{key}", 0) for key in [*keys, *range(0, 4000, 50)]]
        assert statuses.count("learned") == stream.summary().learned - sum(
            expected.class_counts.values()
        )
        assert stream.summary().waiting == 0
        assert holding or set(statuses) == {"learned"}
    assert not sizes(tmp_path)


def test_objects_with_no_packed_form_wait_as_they_are():
    colour = enum.Enum("Colour", "red green")
    stream = nb.Stream(nb.NaiveBayes(features={"day": nb.Categorical()}))
    expected = stream.model.clone()
    records = [{"day": datetime.date(2020, 1, 1 + n % 9), colour.red: n} for n in range(3000)]
    for key, x in enumerate(records):
        stream.predict(x, id=key)
    for key in random.Random(0).sample(range(3000), 3000):
        stream.label(key, colour(1 + key % 2))
        expected.learn_one(records[key], colour(1 + key % 2))
    assert stream.model.predict_proba_one(records[4]) == expected.predict_proba_one(records[4])


@pytest.mark.parametrize("as_objects", [False, True])
def test_the_rows_of_a_frame_wait_as_their_dicts_would(as_objects):
    rows = [[1.5, "é", True, ["a", "b"]], [None, "b", None, []], [-2.0, None, False, None]] * 2
    if as_objects:
        rows[1][1] = datetime.date(2020, 1, 1)
    names, labels = range(4) if as_objects else "abcd", list("xyxyyx")
    records = [dict(zip(names, row, strict=True)) for row in rows]
    model = nb.NaiveBayes({names[1]: nb.Categorical(), names[3]: nb.Text()})
    by_frame, by_dict = nb.Stream(model), nb.Stream(model.clone())
    frame = np.array(rows, object) if as_objects else pa.Table.from_pylist(records)
    by_frame.predict_many(frame, ids=range(6))
    for key, x in enumerate(records):
        by_dict.predict(x, id=key)
    for stream in by_frame, by_dict:
        assert stream.label_many(range(6), labels) == ["learned"] * 6
    for x in records:
        assert by_frame.explain(x) == by_dict.explain(x)


def test_an_event_keeps_its_weight(tmp_path):
    holding = {"state": tmp_path, "hold_labels": True, "max_age": 2}
    with nb.Stream(**holding) as stream:
        stream.parts.learner.learn({"x": 1}, "a", None, None, 2.5)
        with pytest.raises(nb.RecordError, match="weight"):
            stream.parts.learner.learn({"x": 1}, "a", None, None, -1)
    with nb.Stream(state=tmp_path) as stream:
        stream.parts.learner.learn({"x": 1}, "b", None, None, 0.5)
    assert stream.model.class_counts == {"a": 2.5, "b": 0.5}


@pytest.fixture
def folder(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        for key in range(6):
            stream.predict({"x": key, "c": "pq"[key % 2]}, id=f"e{key}", t=key)
            stream.learn({"x": key}, "ab"[key % 2])
        stream.checkpoint()
        stream.label("e1", "a")
    return tmp_path


@pytest.mark.parametrize(("queue", "waiting"), [("waiting", 0), ("labelled", 5)])
def test_a_damaged_segment_is_named_and_its_remedy_keeps_the_rest(folder, caplog, queue, waiting):
    (path,) = folder.glob(f"{queue}-*")
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    with pytest.raises(nb.StateError, match=f"{path.name}.*empty file"):
        nb.Stream(state=folder)
    path.write_bytes(b"")
    for _ in range(2):
        with nb.Stream(state=folder) as stream:
            summary = stream.summary()
        assert (summary.learned, summary.waiting, summary.expired) == (7, waiting, 5 - waiting)
    assert caplog.text.count(path.name) == 1


def test_what_a_crash_left_after_the_checkpoint_is_passed_over(folder):
    (path,) = folder.glob("waiting-*")
    path.write_bytes(path.read_bytes() + b"half a patch" * 50)
    for key in "e0", "e5":
        with nb.Stream(state=folder) as stream:
            assert stream.label(key, "a") == "learned"


@pytest.mark.slow
def test_any_altered_byte_with_the_right_checksum_is_refused_or_harmless(folder):
    (path,) = folder.glob("waiting-*")
    files, choose = {each: each.read_bytes() for each in folder.iterdir()}, random.Random(0)
    refused = 0
    for place in choose.sample(range(len(files[path])), 60):
        for each, data in files.items():
            each.write_bytes(data)
        altered = bytearray(files[path])
        altered[place] ^= choose.choice([1, 8, 128, 255])
        path.write_bytes(altered)

        def reseal(text, altered=altered):
            state = json.loads(text)
            state["waiting_room"]["waiting"][0]["crc32"] = zlib.crc32(altered)
            return json.dumps(state).encode()

        rewrite(folder, b"stream_nb.run", reseal, reseal=True)
        try:
            stream = nb.Stream(state=folder)
        except nb.StateError:
            refused += 1
            continue
        with stream:
            stream.label_many([f"e{key}" for key in range(6)], list("ababab"))
    assert 10 < refused < 60


def test_a_question_that_does_not_wait_moves_no_clock():
    stream = nb.Stream(max_age="1h")
    for key in range(200):
        stream.predict({"x": 1}, id=key, t=key)
    for _ in range(30):
        stream.predict({"x": 1}, t=86_400)
    stream.predict_many([[1]] * 30, t=[86_400] * 30)
    assert set(stream.label_many(range(200), ["a"] * 200, t=[300] * 200)) == {"learned"}


def share_of_slow_class(delays, state=None, half_life=50):
    """Every third event is of the slow class. The share is taken while events still come."""
    due, flags = {}, {"state": state}
    for start in 0, 1000:
        if state or not start:
            stream = nb.Stream(nb.NaiveBayes(half_life=half_life), **flags)
        for t in range(start, start + 1000):
            stream.predict({"x": 1}, id=t, t=t)
            due.setdefault(t + delays(t % 3 == 0), []).append(t)
            for key in due.pop(t, []):
                stream.label(key, "slow" if key % 3 == 0 else "quick")
        if state:
            stream.close()
    counts = stream.model.class_counts
    return counts["slow"] / sum(counts.values())


@pytest.mark.parametrize("spread", [0, 1])
def test_a_class_whose_labels_are_slower_keeps_its_share(tmp_path, spread):
    def delays():
        choose = random.Random(0)
        return lambda is_slow: (300 + spread * choose.randrange(-200, 200)) if is_slow else 2

    share = share_of_slow_class(delays())
    assert share == pytest.approx(1 / 3, abs=0.05)
    assert share_of_slow_class(delays(), tmp_path) == pytest.approx(share)


@pytest.mark.parametrize("order", ["same", "shuffled", "by class"])
def test_labels_that_come_all_at_once_count_from_their_events(order):
    stream, keys = nb.Stream(nb.NaiveBayes(half_life=50)), list(range(600))
    expected = stream.model.clone()
    labels = ["old" if key < 300 and key % 9 else "new" for key in keys]
    for key in keys:
        stream.predict({"x": 1}, id=key, t=key)
        expected.learn_one({"x": 1}, labels[key], t=key)
    if order == "shuffled":
        random.Random(0).shuffle(keys)
    for key in sorted(keys, key=labels.__getitem__) if order == "by class" else keys:
        stream.label(key, labels[key])
    assert stream.model.class_counts == pytest.approx(expected.class_counts)
