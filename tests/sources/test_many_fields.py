"""Ids used as keys never stop a source, and ignored columns may change on resuming."""

import json
import re

import pytest

import stream_nb as nb
from stream_nb.schema import catalog
from stream_nb.scorer import Scorer
from stream_nb.sources import Reader, ReadOptions
from stream_nb.sources.resolving import reader_for, remember, resolve
from tests.sources.reading import records_of, saved

LIMIT = 200


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(catalog, "MAX_COLUMNS", LIMIT)
    monkeypatch.setattr(catalog, "_MOST_LISTED", LIMIT // 2)
    monkeypatch.setattr(catalog, "_MOST_CANDIDATES", LIMIT)


def events(key):
    for i in range(3000):
        yield {"old": i % 5, **key(i * 7919), **({"new": i % 3} if i >= 2500 else {})}


def read_all(tmp_path, form, records, **options):
    if form == "dicts":
        reader = Reader(records, ReadOptions(**options))
        return reader, [reader.read_dict(record)[0] for record in reader.dicts()]
    path = saved(tmp_path, "".join(json.dumps(record) + "\n" for record in records), "a.jsonl")
    reader = Reader(path, ReadOptions(**options))
    return reader, records_of(reader)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["dicts", "file"])
@pytest.mark.parametrize(
    ("key", "remedy"),
    [(lambda i: {"clicks": {f"u{i}": 1}}, "clicks"), (lambda i: {f"user_{i}": 1}, "user_*")],
)
def test_the_columns_that_matter_go_on_being_read(tmp_path, caplog, form, key, remedy):
    reader, read = read_all(tmp_path, form, events(key))
    assert all("old" in x for x in read) and all("new" in x for x in read[2504:])
    assert len(reader.bookmark()()["columns"]["readings"]) <= LIMIT
    (message,) = caplog.messages
    assert re.search(r"ignore='([^']+)", message)[1] == remedy

    caplog.clear()
    reader, read = read_all(tmp_path, form, events(key), ignore=remedy)
    assert {name for x in read for name in x} == {"old", "new"}
    assert len(reader.readings) <= LIMIT and not caplog.messages


def test_a_bag_of_words_has_all_its_keys_read(caplog):
    reader = reader_for(({f"w{i}": 1} for i in range(1000)), nb.MultinomialNB())
    assert all(reader.read_dict(record)[0] == record for record in reader.dicts())
    assert len(reader.readings) <= LIMIT and not caplog.messages


@pytest.mark.parametrize("new_source", [False, True])
def test_options_may_change_on_resuming(new_source):
    record, model = {"a": 1, "b": 2, "c": {"d": 3}, "e": 4}, nb.NaiveBayes()
    first = reader_for(iter(()), model, ReadOptions(ignore=["a", "c"]))
    model.learn_one(first.read_dict(record)[0], "y")
    remember(model, first)
    options = ReadOptions(ignore=["b"], string=["e"])
    model, schema = resolve(model, options)
    second = Reader(iter(()), options, schema=schema)
    second.restore(json.loads(json.dumps(first.bookmark()())), new_source=new_source)
    assert second.read_dict(record)[0] == {"a": 1, "c.d": 3, "e": "4"}

    remember(model, second)
    assert reader_for(iter(()), model).read_dict({"c": {"f": 1}})[0] == {"c.f": 1}
    assert Scorer(model).reader(iter(())).read_dict({"b": 2, "e": 4})[0].keys() == {"e"}


@pytest.mark.parametrize(
    ("events_text", "labels_text", "expected"),
    [
        ("id,x,y\n7,1,0\n", '{"id": 7, "y": 1, "desk": [1]}\n', "7"),
        ('{"id": 7, "x": 1}\n', "id,y,desk\n7,1,a\n", 7),
    ],
)
def test_a_source_of_labels_has_the_ids_of_the_events(tmp_path, events_text, labels_text, expected):
    model = nb.NaiveBayes()
    reader = reader_for(saved(tmp_path, events_text, "events"), model, ReadOptions(id="id"))
    options = ReadOptions(id="id", label="y", numeric="x")
    labels = reader_for(saved(tmp_path, labels_text, "labels"), model, options, labels_of=reader)
    (event,), (label,) = reader, labels
    assert event.ids.to_pylist() == label.ids.to_pylist() == [expected]
    assert event.features.schema.names == ["x"]
    assert (label.labels.to_pylist(), label.features.num_columns) == ([1], 0)
