"""`Stream` from Python: single records, batches, threads and checkpoints."""

import datetime
import decimal
import gc
import threading
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.streams import folder, saved_summary
from tests.streams.running import events, learned_by, wait_for, with_late_labels, write


def push(stream, records):
    for record in records:
        x = {name: value for name, value in record.items() if name not in ("id", "y")}
        if x:
            stream.predict(x, id=record["id"])
        else:
            stream.label(record["id"], record["y"])


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_a_stream_and_a_run_agree_and_a_restart_changes_nothing(tmp_path, kind):
    records = with_late_labels(events(400), 25)
    expected = nb.run(write(tmp_path / "in.jsonl", records), "y", id="id", model=kind())
    for part in records[:301], records[301:]:
        with nb.Stream(kind(), state=tmp_path / "state") as stream:
            push(stream, part)
    summary = stream.summary()
    assert learned_by(summary.model) == learned_by(expected.model)
    assert (summary.metrics, summary.history) == (expected.metrics, expected.history)
    assert (summary.waiting, summary.resumed_at) == (25, 301)


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.Table.from_pylist])
def test_batches_are_their_rows(frame):
    records, by_row, by_batch = events(60), nb.Stream(), nb.Stream()
    xs, ys = [{"x": r["x"], "c": r["c"]} for r in records], [r["y"] for r in records]
    for x, y in zip(xs[:30], ys[:30], strict=True):
        by_row.learn(x, y)
    answers = [by_row.predict(x, id=key) for key, x in enumerate(xs[30:])]
    fates = [by_row.label(key, y) for key, y in enumerate([*ys[30:], "a"])]

    by_batch.learn_many(frame(xs[:30]), ys[:30])
    probabilities = by_batch.predict_many(frame(xs[30:]), ids=np.arange(30))
    assert by_batch.label_many(np.arange(31), pa.array([*ys[30:], "a"])) == fates
    assert np.asarray(probabilities["b"]).tolist() == [answer["b"] for answer in answers]
    assert by_batch.summary() == by_row.summary()
    assert learned_by(by_batch.model) == learned_by(by_row.model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.learn({"x": "red"}, "a"), "feature 'x'"),
        (lambda s: s.learn({"x": 1}, None), "label None is missing"),
        (lambda s: s.learn({"x": 1}, ["a"]), "not hashable"),
        (lambda s: s.predict({"x": float("inf")}, id=2), "infinite"),
        (lambda s: s.predict({"x": 1}, id=object()), "the id"),
        (lambda s: s.predict({"x": 1}, id=2, t="noon"), "the time"),
        (lambda s: s.label(1, float("nan")), "is missing"),
        (lambda s: s.label(None, "a"), "needs the id"),
        (lambda s: s.label_many([1, 2], ["a", None]), "row 1: the label"),
        (lambda s: s.learn_many(pa.table({"x": [1, np.inf]}), ["new", "a"]), "row 1: feature"),
        (lambda s: s.learn_many(pa.table({"x": [1, 2]}), ["new", None]), "row 1: the label"),
        (lambda s: s.predict_many(pa.table({"x": [1, np.inf]}), ids=[5, 6]), "row 1: feature"),
    ],
)
def test_what_is_refused_changes_nothing(call, message):
    stream = nb.Stream()
    stream.learn({"x": 1.0}, "a")
    stream.predict({"x": 2.0}, id=1)
    before = stream.summary(), stream.model.to_bytes()
    with pytest.raises(nb.RecordError, match=message):
        call(stream)
    assert (stream.summary(), stream.model.to_bytes()) == before
    assert stream.label(1, "b") == "learned"


@pytest.mark.parametrize(
    ("x", "y"),
    [({"x": 1}, datetime.date.max), ({datetime.date.max: 1}, "a"), ({"c": datetime.date.max}, "a")],
)
def test_a_key_that_no_checkpoint_could_hold_is_refused(tmp_path, x, y):
    with nb.Stream(nb.NaiveBayes({"c": nb.Categorical()}), state=tmp_path) as stream:
        stream.learn({"x": 1}, "b")
        with pytest.raises(nb.RecordError, match="cannot be kept in a checkpoint"):
            stream.learn(x, y)
    assert nb.load(tmp_path).classes == ["b"]


def test_a_batch_that_mixes_clocks_is_refused_whole():
    stream = nb.Stream(max_age=5)
    with pytest.raises(nb.RecordError, match="row 1"):
        stream.predict_many(pa.table({"x": [1, 2]}), ids=[1, 2], t=[1.0, None])
    assert stream.summary().records == 0


def test_what_meant_missing_to_its_model_still_does():
    model = nb.run([*events(50), {"x": -999, "y": "a"}], "y", missing=["-999"]).model
    stream, expected = nb.Stream(model), model.predict_proba_one({"c": "q"})
    assert stream.predict({"x": -999, "c": "q"}) == expected
    assert (
        stream.predict_many(pd.DataFrame({"x": [-999], "c": ["q"]})).iloc[0].to_dict() == expected
    )


def test_waiting_events_keep_their_keys_and_values(tmp_path):
    x = {
        **{0: 1.5, ("a", 1): "7", b"k": True, "big": 2**70, "whole": 3, "none": None},
        **{"tags": ["Gold Member", "new"], "user": {"country": "fr"}, "pair": ("a", 1)},
        **{"price": decimal.Decimal("1.25"), "np": np.float32(0.5), "odd": "\ud800 text"},
    }
    ids = [7, "07", 2**80, 0.5, b"7", ("a", 7), uuid.UUID(int=7)]
    model = nb.NaiveBayes(features={"tags": nb.Text(), "odd": nb.Text()})
    with nb.Stream(model.clone(), state=tmp_path) as stream:
        for key in ids:
            given = x | {"tags": list(x["tags"])}
            stream.predict(given, id=key)
            given["tags"].clear()
            given.clear()
    with nb.Stream(state=tmp_path) as stream:
        assert [stream.label(key, ("label", 1)) for key in ids] == ["learned"] * len(ids)
    model.learn_one(x, ("label", 1), w=len(ids))
    assert learned_by(nb.load(tmp_path)) == learned_by(model)


@pytest.mark.parametrize("number", [17, 0, -4, 2**70])
@pytest.mark.parametrize(("of_event", "of_label"), [(int, str), (str, int), (np.str_, int)])
def test_an_id_and_its_text_are_one_as_in_a_run(tmp_path, number, of_event, of_label):
    with nb.Stream(state=tmp_path) as stream:
        stream.predict({"x": 1}, id=of_event(number))
        stream.predict_many([[1]], ids=[of_event(number + 1)])
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label(of_label(number), "a") == "learned"
        assert stream.label_many([of_label(number + 1)], ["a"]) == ["learned"]
        assert stream.label(of_event(number), "a") == "repeated"


@pytest.mark.parametrize("text", ["07", "+7", " 7", "7 ", "\u0667", "-", "-0", "7" * 5000])
def test_other_text_is_an_id_of_its_own(text):
    stream = nb.Stream()
    for key in 7, 0, text:
        stream.predict({"x": 1}, id=key)
    assert [stream.label(key, "a") for key in (text, 7, 0)] == ["learned"] * 3


def test_an_event_that_no_longer_suits_the_model_loses_only_that_value(caplog):
    stream = nb.Stream()
    stream.predict({"size": "large", "colour": "red"}, id=1)
    stream.learn({"size": 3.0}, "a")
    assert stream.label(1, "b") == "learned"
    assert "id 1 is learned without feature 'size'" in caplog.text
    assert [row["count"] for row in stream.model.table("colour")] == [0, 1]


def test_many_classes_wait_in_little_room_and_score_the_same_after_a_restart(tmp_path):
    model, rng = nb.NaiveBayes(), np.random.default_rng(0)
    model.learn_many(rng.normal(size=(3000, 5)), np.arange(3000) % 100)
    X, y = rng.normal(size=(2000, 5)), np.arange(2000) % 100
    expected = -np.log(model.predict_proba_many(X)[np.arange(2000), y].clip(1e-6)).mean()
    with nb.Stream(model, state=tmp_path) as stream:
        stream.predict_many(X, ids=range(2000))
    (waiting,) = tmp_path.glob("waiting-*")
    assert waiting.stat().st_size < 2000 * 600
    assert saved_summary(tmp_path).waiting == 2000
    with nb.Stream(state=tmp_path) as resumed:
        resumed.label_many(range(2000), y)
    assert resumed.summary().log_loss == pytest.approx(expected, rel=1e-6)
    assert not list(tmp_path.glob("waiting-*"))


def test_threads_lose_nothing_while_checkpoints_are_taken(tmp_path):
    def work(name):
        for key in range(1500):
            stream.predict({"x": key % 7}, id=(name, key))
            assert stream.label((name, key), key % 2) == "learned"

    with nb.Stream(state=tmp_path, checkpoint_every=0) as stream:
        threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            stream.checkpoint()
            saved = saved_summary(tmp_path)
            assert saved.learned == sum(saved.model.class_counts.values())
            assert saved.learned + saved.waiting == saved.predicted
    assert nb.load(tmp_path).class_counts == {0: 2250, 1: 2250}


def test_answers_go_on_while_a_checkpoint_is_written(tmp_path, monkeypatch):
    writing, answered, write_table = threading.Event(), threading.Event(), folder.write_table

    def slowly(*arguments):
        writing.set()
        assert answered.wait(30)
        write_table(*arguments)

    with nb.Stream(state=tmp_path, checkpoint_every=1000) as stream:
        monkeypatch.setattr(folder, "write_table", slowly)
        stream.learn({"x": 1}, "a")
        saver = threading.Thread(target=stream.checkpoint)
        saver.start()
        assert writing.wait(30)
        stream.learn({"x": 2}, "b")
        answered.set()
        saver.join()
        assert nb.load(tmp_path / "checkpoint.arrow").classes == ["a"]
        assert nb.load(tmp_path).classes == ["a", "b"]


def test_the_timer_saves_an_idle_stream_and_outlasts_a_failure(tmp_path, monkeypatch, caplog):
    def full_disk(*_):
        raise OSError("No space left on device")

    with nb.Stream(state=tmp_path, checkpoint_every=0.01) as stream:
        with monkeypatch.context() as patch:
            patch.setattr(folder, "write_table", full_disk)
            stream.predict({"x": 1}, id=1)
            wait_for(lambda: "No space left" in caplog.text)
            with pytest.raises(OSError, match="No space"):
                stream.checkpoint()
        wait_for(lambda: not list(tmp_path.glob("journal-*")))
        assert saved_summary(tmp_path).waiting == 1
    assert len(list(tmp_path.glob("waiting-*"))) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_folder_serves_one_stream_at_a_time(tmp_path):
    stream = nb.Stream(state=tmp_path)
    with pytest.raises(nb.StateError, match="in use"):
        nb.Stream(state=tmp_path)
    del stream
    gc.collect()
    with nb.Stream(state=tmp_path) as stream:
        pass
    with pytest.raises(ValueError, match="closed"):
        stream.predict({})


def test_a_base_is_used_until_there_is_a_checkpoint(tmp_path, snapshot):
    for weight in 345, 346:
        with nb.Stream(state=tmp_path / "state", base=snapshot) as stream:
            stream.learn({"island": "Dream"}, "Adelie")
        assert sum(stream.model.class_counts.values()) == weight
        snapshot.unlink(missing_ok=True)


def test_ages_take_units_and_datetimes():
    noon = datetime.datetime(2024, 3, 1, 12)
    stream = nb.Stream(max_age="90m", silence_means="no")
    for minutes in range(0, 121, 30):
        stream.predict({"x": 1}, id=minutes, t=noon + datetime.timedelta(minutes=minutes))
    assert stream.model.class_counts == {"no": 1}
    with pytest.raises(nb.RecordError, match="no time"):
        stream.predict({"x": 1}, id=1)
    with pytest.raises(ValueError, match="need `max_age`"):
        nb.Stream(hold_labels=True)


@pytest.mark.parametrize("name", ["max_ages", "delimiter"])
def test_an_option_that_it_has_no_use_for_is_refused(name):
    with pytest.raises(TypeError, match=name):
        nb.Stream(**{name: ";"})


def test_the_metrics_judge_the_decision():
    stream = nb.Stream(positive="b", threshold=0.2)
    stream.learn({}, "b")
    for y in "aaa":
        stream.learn({}, y)
    assert stream.predict({}, id=1) == pytest.approx({"a": 0.75, "b": 0.25})
    stream.label(1, "b")
    assert stream.summary().confusion.tolist() == [[0, 3], [0, 1]]
