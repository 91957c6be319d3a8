"""Train by any path and score by any other: the answers agree."""

import csv
import json
import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.records.nesting import flattened

NUMBERS = st.sampled_from([-999, -2, 0, 3, 0.5, 1e-7, 12345.678, 2.5e17])
WORDS = st.sampled_from(["red", "Red", "Köln", "a, b", 'say "hi"', "東京", "x\ny", "=1"])
SENTENCES = st.sampled_from(["Gold Member", "gold", "Tea at four?", "tea, TEA"])
# CSV has no null of its own, no lists, and no way to say that digits are a string.
NOT_FOR_CSV = st.sampled_from(["", "NA", "null", "7", "true", " red"])
# Until a column has had a value, "NA" and "" might be holes among numbers, and are not learned.
FIRST = {"mass": 1, "colour": "red", "user": {"home": {"town": "Oslo"}}, "y": "a"}
SCHEMA = {
    "mass": pa.float64(),
    "colour": pa.string(),
    "ripe": pa.bool_(),
    "note": pa.string(),
    "tags": pa.list_(pa.string()),
    "user": pa.struct({"age": pa.float64(), "home": pa.struct({"town": pa.string()})}),
    "y": pa.string(),
}


def records(*, for_csv):
    words = WORDS if for_csv else WORDS | NOT_FOR_CSV
    home = st.fixed_dictionaries({}, optional={"town": words})
    fields = {
        "colour": words,
        "ripe": st.booleans(),
        "note": SENTENCES,
        "user": st.fixed_dictionaries({}, optional={"age": NUMBERS, "home": home}),
    }
    if not for_csv:
        fields["tags"] = st.lists(SENTENCES | st.none(), max_size=3)
    record = st.fixed_dictionaries(
        {"mass": NUMBERS, "y": st.sampled_from("abc")},
        optional={name: values | st.none() for name, values in fields.items()},
    )
    return st.lists(record, min_size=2, max_size=8)


def table(rows):
    rows = [row | {"mass": float(row["mass"])} for row in rows]
    rows = json.loads(json.dumps(rows), parse_int=float)
    return pa.Table.from_pylist(rows, pa.schema(SCHEMA))


def as_source(form, rows, stem):
    path = stem.with_suffix(f".{form}")
    if form == "list":
        return rows
    if form == "iterator":
        return iter(rows)
    if form == "parquet":
        pq.write_table(table(rows), path)
    elif form == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        names = ["mass", "colour", "ripe", "note", "tags", "user.age", "user.home.town", "y"]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, names, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(map(flattened, rows))
    return path


FRAMES = {
    "arrow": lambda rows: table(rows).drop_columns("y"),
    "pandas": lambda rows: pd.DataFrame(rows).drop(columns="y"),
    "polars": lambda rows: pl.from_arrow(table(rows)).drop("y"),
}
FILES = ["csv", "jsonl", "parquet"]
SCORERS = ["dicts", *FRAMES, *FILES, "list", "iterator"]
TRAINERS = [*SCORERS, *(f"train {form}" for form in FILES)]


def features_of(row):
    return {name: value for name, value in row.items() if name != "y"}


def trained(path, model, rows, folder):
    if path == "dicts":
        for row in rows:
            model.learn_one(features_of(row), row["y"])
    elif path in FRAMES:
        model.learn_many(FRAMES[path](rows), [row["y"] for row in rows])
    elif path.startswith("train"):
        model = nb.train(as_source(path.split()[1], rows, folder / "a"), model, label="y", jobs=1)
    else:
        nb.run(as_source(path, rows, folder / "a"), "y", model=model)
    return pickle.loads(pickle.dumps(model))


def scored(path, model, rows, folder):
    if path == "dicts":
        return [model.predict_proba_one(features_of(row)) for row in rows]
    if path in FRAMES:
        answers = model.predict_proba_many(FRAMES[path](rows))
        return pa.table(answers).select(model.classes).to_pylist()
    nb.predict(as_source(path, rows, folder / "b"), model, folder / "out.jsonl")
    lines = (folder / "out.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["probabilities"] for line in lines]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("trainer", TRAINERS)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_any_path_agrees_with_any_other(tmp_path_factory, trainer, data):
    folder = tmp_path_factory.mktemp("paths")
    scorer = data.draw(st.sampled_from(SCORERS))
    rows = records(for_csv="csv" in trainer or scorer == "csv")
    learned, asked = [FIRST, *data.draw(rows)], data.draw(rows)
    texts = {"note": nb.Text(), "tags": nb.Text()}
    reference = trained("dicts", nb.NaiveBayes(texts), learned, folder)
    model = trained(trainer, nb.NaiveBayes(texts), learned, folder)
    for answer, expected in zip(
        scored(scorer, model, asked, folder), scored("dicts", reference, asked, folder), strict=True
    ):
        assert answer == pytest.approx(expected, abs=1e-9)
