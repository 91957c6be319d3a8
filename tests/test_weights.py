"""A column of weights counts each record so many times, through every entry point."""

import contextlib
import json
import shutil
from csv import DictReader

import msgspec
import pyarrow as pa
import pytest
from pyarrow import csv

import stream_nb as nb
from stream_nb.errors import RecordError, SourceError
from stream_nb.serve.learning import LearningService
from stream_nb.sources import ReadOptions
from tests.shards.support import assert_same_answers, one_stream, records

TABLE = records(90).append_column("n", pa.array([1, 2.5, 0] * 30))


def by_train(source, base=None, **options):
    return nb.train(source, base and nb.load(base), label="label", **options)


def by_run(source, base=None, **options):
    return nb.run(source, "label", base=base, **options).model


def by_dicts(source, base=None, **options):
    with open(source) as file:
        rows = [{n: cell(text) for n, text in row.items()} for row in DictReader(file)]
    return by_run(rows, base, **options)


def cell(text):
    with contextlib.suppress(ValueError):
        return json.loads(text or "null")
    return text


LEARNERS = [by_train, by_run, by_dicts]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(TABLE[:50], "first.csv")
    csv.write_csv(TABLE[50:], "second.csv")


@pytest.mark.parametrize("first", LEARNERS)
@pytest.mark.parametrize("second", LEARNERS)
def test_the_model_remembers_the_column(first, second):
    first("first.csv", weight="n").save("base.arrow")
    model = second("second.csv", "base.arrow")
    assert_same_answers(model, one_stream(TABLE, weight="n"), TABLE.drop_columns("n"))


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_feature_that_becomes_the_weight_is_dropped(learn):
    learn("first.csv").save("base.arrow")
    assert "n" not in learn("second.csv", "base.arrow", weight="n").families


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize("bad", ["-1", "heavy", "inf", ""])
def test_a_bad_weight_is_a_bad_record(learn, bad, tmp_path):
    (tmp_path / "bad.csv").write_text(f"x,n,label\n1,2,a\n2,{bad},b\n3,3,a\n")
    with pytest.raises(SourceError, match="line 2" if learn is by_dicts else "line 3"):
        learn("bad.csv", weight="n")
    assert learn("bad.csv", weight="n", rejects="bad.jsonl").class_counts == {"a": 5}


@pytest.mark.parametrize("learn", [by_train, by_run])
def test_the_column_must_be_there(learn):
    with pytest.raises(SourceError, match="no column for weight='count'"):
        learn("first.csv", weight="count")


@pytest.mark.parametrize("form", ["dicts", "file", "two files"])
def test_an_event_keeps_its_weight_while_it_waits(form, tmp_path):
    events = [{"id": n, "x": n, "n": n} for n in (2, 0, 5)]
    labels = [{"id": 5, "label": "b"}, {"id": 0, "label": "c"}, {"id": 2, "label": "a"}]

    def saved(name, lines):
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return name

    source, more = events + labels, {}
    if form == "file":
        source = saved("all.jsonl", source)
    elif form == "two files":
        source, more = saved("events.jsonl", events), {"labels": saved("labels.jsonl", labels)}
    summary = nb.run(source, "label", id="id", weight="n", **more)
    assert summary.model.class_counts == {"a": 2, "b": 5}
    assert (summary.predicted, summary.learned, summary.columns["n"]) == (3, 2, "weight")


def test_a_streams_weights_outlast_its_process():
    with nb.Stream(state="state", checkpoint_every=1e6) as stream:
        stream.learn({"x": 1}, "a", w=2.5)
        stream.learn({"x": 1}, "c", w=0)
        stream.learn_many(pa.table({"x": [2, 3]}), ["a", "b"], w=[1, 4])
        for bad in -1, None, "2", float("inf"):
            with pytest.raises(RecordError, match="weight"):
                stream.learn({"x": 1}, "a", w=bad)
            with pytest.raises(RecordError, match="weight"):
                stream.learn_many(pa.table({"x": [2, 3]}), ["a", "a"], w=[1, bad])
        shutil.copytree("state", "killed")
        assert stream.model.class_counts == nb.load("killed").class_counts == {"a": 3.5, "b": 4}


def test_a_request_has_a_weight():
    service = LearningService(None, ReadOptions(), state="state", checkpoint_every=1e6)
    with contextlib.closing(service):
        example = {"features": {"x": 1}, "label": "a"}
        service.take("learn", json.dumps([example, example | {"weight": 2.5}]).encode())
        with pytest.raises(msgspec.ValidationError, match="weight"):
            service.take("learn", json.dumps([example, example | {"weight": -1}]).encode())
        shutil.copytree("state", "killed")
        assert service.model.class_counts == nb.load("killed").class_counts == {"a": 3.5}


def test_a_stream_and_a_server_know_the_weight_and_the_label_in_a_record():
    record = {"x": 1, "n": 2, "kind": "a"}
    nb.run([record], "kind", weight="n").model.save("base.arrow")
    with nb.Stream(base="base.arrow", state="stream", checkpoint_every=1e6) as stream:
        stream.learn(record, "b")
        stream.learn(record, "c", w=5)
        stream.learn({"x": 1}, "d")
        stream.predict(record | {"n": "3"}, id=1)
        stream.predict_many(pa.Table.from_pylist([record]), ids=[2])
        stream.label_many([1, 2], ["e", "f"])
        stream.learn_many(pa.Table.from_pylist([record]), ["g"])
        with pytest.raises(RecordError, match="weight"):
            stream.predict(record | {"n": -1}, id=3)
        for model in stream.model, nb.load(shutil.copytree("stream", "killed")):
            assert model.class_counts == {"a": 2, "b": 2, "c": 5, "d": 1, "e": 3, "f": 2, "g": 2}
            assert list(model.families) == ["x"]
    service = LearningService(None, ReadOptions(), state="served", base="base.arrow")
    with contextlib.closing(service):
        service.take("learn", json.dumps({"features": record, "label": "b"}).encode())
        service.take("predict", json.dumps({"features": record, "id": 1}).encode())
        service.take("label", json.dumps({"id": 1, "label": "c"}).encode())
        with pytest.raises(RecordError, match="weight"):
            service.take("predict", json.dumps({"features": {"n": -1}, "id": 2}).encode())
        for model in service.model, nb.load(shutil.copytree("served", "also killed")):
            assert model.class_counts == {"a": 2, "b": 2, "c": 2}
            assert list(model.families) == ["x"]
