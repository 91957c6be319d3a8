"""A model's schema holds through its own methods, a stream, and the jobs."""

import csv
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.schema import Schema
from tests.sources.reading import saved

FRAMES = [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist]
each_library = pytest.mark.parametrize("frame", FRAMES)
ORCHARD = [
    {"tree": {"age": age}, "soil": soil, "plot": plot, "is_wet": age > 8, "y": y}
    for age, soil, plot, y in [
        *[(3, "clay", "11", "pear"), (5, "clay", "11", "pear"), (-999, "tbd", "12", "pear")],
        *[(20, "sand", "12", "plum"), (24, "sand", "12", "plum"), (22, "clay", "13", "plum")],
    ]
]
ASKED = st.fixed_dictionaries(
    {},
    optional={
        "tree": st.fixed_dictionaries({"age": st.sampled_from([4, 21.5, -999, "7", "tbd", 0])}),
        "SOIL": st.sampled_from(["clay", "tbd", "peat", None]),
        "plot": st.sampled_from(["11", 12, -999]),
        "is_wet": st.booleans(),
        "other": st.just("x"),
    },
).filter(lambda record: record.keys() - {"other"})


@pytest.fixture(scope="module")
def orchard():
    model = nb.run(ORCHARD, "y", missing=["-999", "tbd", "0"], string="plot").model
    return pickle.loads(pickle.dumps(model))


def through_predict(records, model, folder, **options):
    nb.predict(records, model, folder / "out.jsonl", **options)
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


@given(record=ASKED)
def test_every_method_answers_as_predict_does(orchard, tmp_path_factory, record):
    (line,) = through_predict([record], orchard, tmp_path_factory.getbasetemp())
    expected = pytest.approx(line["probabilities"])
    assert orchard.predict_proba_one(record) == expected
    stream = nb.Stream(pickle.loads(pickle.dumps(orchard)))
    assert stream.predict(record) == expected
    for frame in FRAMES:
        for ask in orchard.predict_proba_many, stream.predict_many:
            answers = ask(frame([record]))
            assert {y: pa.table(answers)[y][0].as_py() for y in orchard.classes} == expected


@each_library
def test_a_frames_names_match_whatever_their_case(frame):
    model = nb.NaiveBayes()
    model.learn_many(frame([{"body_mass": m, "z": 1} for m in (1, 2, 8, 9)]), list("aabb"))
    asked = frame([{"Body Mass": 1.5, "z": 1}, {"Body Mass": 8.5, "z": 1}])
    assert [str(y) for y in model.predict_many(asked)] == ["a", "b"]


def test_a_vocabularys_words_stay_exact():
    model = nb.run(
        [{"tea": 3, "y": "a"}, {"Jam": 3, "y": "b"}], "y", model=nb.MultinomialNB()
    ).model
    assert model.predict_proba_one({"jam": 5}) == model.predict_proba_one({})
    assert model.predict_proba_many(pd.DataFrame({"jam": [5]}))["a"][0] == pytest.approx(0.5)


DATED = [{"day": f"2024-03-0{i}", "at": {"on": "1 Mar 2024"}, "kind": "xy"[i % 2]} for i in (1, 2)]


def by_row(model):
    for x in DATED:
        model.learn_one(x, "a")


def by_stream(model):
    stream = nb.Stream(model)
    stream.predict(DATED[0], id=1)
    stream.label(1, "a")
    stream.learn(DATED[1], "a")


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
@pytest.mark.parametrize(
    "learn",
    [
        by_row,
        by_stream,
        lambda model: model.learn_many(pl.DataFrame(DATED), ["a", "a"]),
        lambda model: nb.Stream(model).learn_many(pd.DataFrame(DATED), ["a", "a"]),
    ],
)
def test_dates_in_strings_are_left_out_as_run_leaves_them(kind, learn):
    expected = nb.run([x | {"y": "a"} for x in DATED], "y", model=kind()).model
    with pytest.warns(RuntimeWarning, match="holds timestamps"):
        learn(model := kind())
    assert model.families.keys() == expected.families.keys() == {"kind"}
    learn(declared := kind({"day": nb.Categorical(), "at": nb.Ignore()}))
    assert declared.families.keys() == {"day", "kind"}


def test_a_refused_frame_adds_nothing_to_the_schema():
    model = nb.NaiveBayes()
    with pytest.raises(nb.RecordError):
        model.learn_many(pd.DataFrame({"day": ["2024-03-01"], "x": [np.inf]}), ["a"])
    assert model.schema == Schema()


@pytest.mark.parametrize("as_given", [lambda X: X, pa.table])
def test_a_categorical_of_integers_is_a_category(as_given):
    X = pd.DataFrame({"code": pd.Categorical([1, 3, 2, 2] * 5)})
    model = nb.NaiveBayes()
    model.learn_many(as_given(X), list("aabb") * 5)
    model = nb.from_bytes(model.to_bytes())
    assert isinstance(model.families["code"], nb.Categorical)
    assert [model.predict_one({"code": code}) for code in (1, 2, 3)] == list("aba")
    assert model.predict_many(pd.DataFrame({"code": [1, 2, 3]})).tolist() == list("aba")


@pytest.mark.parametrize("labels", [(b"no", b"yes"), (("a", 1), ("a", 2)), (7, "7"), (0.5, 1.5)])
@pytest.mark.parametrize("as_source", [list, iter])
def test_the_keys_of_dicts_keep_their_types(labels, as_source):
    records = [{0: float(i), "cell": (i, "x"), "y": y} for i, y in enumerate(labels)] * 3
    model = nb.NaiveBayes()
    for record in records:
        model.learn_one({name: record[name] for name in (0, "cell")}, record["y"])
    for name in 0, "cell":
        asked = [{name: record[name], "y": record["y"]} for record in records]
        assert nb.evaluate(as_source(asked), model, label="y").accuracy == 1


def test_a_source_of_labels_leaves_the_events_names_alone():
    events, labels = [{"id": 1, 0: 2.5}], [{"id": 1, "y": b"spam"}]
    model = nb.run(events, "y", id="id", labels=labels).model
    assert (list(model.families), model.classes) == ([0], [b"spam"])


@pytest.mark.parametrize("form", ["csv", "dicts"])
def test_an_id_that_is_a_feature_stays_one(tmp_path, form):
    text = "isle,size,y\nnorth,1,a\nnorth,2,a\nsouth,2,b\nsouth,3,b\n"
    model = nb.run(path := saved(tmp_path, text), "y").model
    source = path if form == "csv" else list(csv.DictReader(text.splitlines()))
    plain = [line["probabilities"] for line in through_predict(source, model, tmp_path)]
    for name, ids in ("isle", ["north"] * 2 + ["south"] * 2), ("size", list("1223")):
        lines = through_predict(source, model, tmp_path, id=name)
        assert [line["probabilities"] for line in lines] == plain
        assert [line["id"] for line in lines] == ids


def test_a_base_takes_a_new_text_column(tmp_path):
    base = nb.train(saved(tmp_path, "x,y\n1,a\n2,b\n", "old.csv"), label="y", jobs=1)
    path = saved(tmp_path, "x,note,y\n1,ripe and red,a\n2,still green,b\n")
    model = nb.train(path, base, label="y", text="note", jobs=1)
    assert "ripe" in {row["value"] for row in model.table("note")}


def test_the_weight_stays_the_weight(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    import stream_nb.dask

    frame = dd.from_pandas(pd.DataFrame({"x": [1, 2], "w": [3, 1], "y": ["a", "b"]}), 1)
    base = nb.from_bytes(stream_nb.dask.train(frame, label="y", weight="w").to_bytes())
    path = saved(tmp_path, "x,w,y\n1,10,a\n2,0.5,b\n")
    model = nb.train(path, base, label="y", jobs=1)
    assert (list(model.families), model.class_counts) == (["x"], {"a": 13, "b": 1.5})
    assert list(nb.run(path, "y", model=base).model.families) == ["x"]
