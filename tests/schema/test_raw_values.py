"""Values as people and their tools write them are read rightly, or else refused, with no flag."""

import csv
import json
import os
import random
import threading
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import naive_bayes

import stream_nb as nb
from stream_nb.sklearn import NaiveBayesClassifier
from stream_nb.sources import Reader, ReadOptions, SourceError
from tests.sources.reading import read, saved


def table(tmp_path, rows, name="data.csv", header="x,y"):
    with open(tmp_path / name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return tmp_path / name


def lines(tmp_path, records):
    return saved(tmp_path, "".join(json.dumps(each) + "\n" for each in records), "data.jsonl")


def piped(tmp_path, path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    return pipe


def means(model, name):
    return {row["label"]: row["mean"] for row in model.table(name)}


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["$7.25", "$1,300.50", "-$4.10", "$-2", "($8.00)"], [7.25, 1300.5, -4.1, -2, -8]),
        (["7,25 €", "1.300,50\u00a0€", "€3"], [7.25, 1300.5, 3]),
        (["£ 12", "¥300", "12.5%", "4 %"], [12, 300, 12.5, 4]),
    ],
)
def test_amounts_are_numbers(tmp_path, texts, numbers):
    assert [x["x"] for x in read(table(tmp_path, [(t, "a") for t in texts]))] == numbers


@pytest.mark.parametrize("texts", [["$", "$$", "%"], ["(a)", "()", "-$"], ["$5$", "%5%", "$05"]])
def test_signs_without_an_amount_are_categories(tmp_path, texts):
    assert [x["x"] for x in read(table(tmp_path, [(t, "a") for t in texts]))] == texts


def test_many_numbers_in_one_unit_are_refused_and_a_few_are_categories(tmp_path):
    with pytest.raises(SourceError, match=r"'0.0 kg'.*categorical='x'"):
        read(table(tmp_path, [(f"{i / 2} kg", "a") for i in range(60)]))
    assert read(table(tmp_path, [("36 mo", "a"), ("60 mo", "a")] * 30))[0]["x"] == "36 mo"


def by_row(records):
    model = nb.NaiveBayes()
    for record in records:
        model.learn_one({"x": record["x"]}, record["y"])
    return model


def by_frames(records, size=None):
    model, size = nb.NaiveBayes(), size or len(records)
    for start in range(0, len(records), size):
        frame = pd.DataFrame(records[start : start + size])
        model.learn_many(frame[["x"]], frame["y"])
    return model


def by_stream(records):
    stream = nb.Stream()
    for record in records:
        stream.learn({"x": record["x"]}, record["y"])
    return stream.model


each_door = pytest.mark.parametrize(
    "learn",
    [
        lambda records, tmp_path: by_row(records),
        lambda records, tmp_path: by_frames(records),
        lambda records, tmp_path: by_frames(records, 10),
        lambda records, tmp_path: by_stream(records),
        lambda records, tmp_path: nb.run(records, "y").model,
        lambda records, tmp_path: nb.run(iter(records), "y").model,
        lambda records, tmp_path: nb.run(lines(tmp_path, records), "y").model,
        lambda records, tmp_path: nb.run(piped(tmp_path, lines(tmp_path, records)), "y").model,
    ],
    ids=["rows", "frame", "frames", "stream", "list", "iterator", "file", "pipe"],
)


@each_door
def test_amounts_in_quotes_are_numbers(tmp_path, learn):
    amounts = [("12.50", "a"), ("", "a"), ("14.50", "a"), ("$90.00", "b"), ("NA", "b")]
    model = learn([{"x": x, "y": y} for x, y in amounts], tmp_path)
    assert means(model, "x") == {"a": 13.5, "b": 90}


@each_door
def test_whole_numbers_in_quotes_prove_to_be_numbers(tmp_path, learn):
    ages = random.Random(0).sample(range(0, 400, 2), 200)
    model = learn([{"x": str(age), "y": age > 200} for age in ages], tmp_path)
    model, unseen = nb.from_bytes(model.to_bytes()), [{"x": "51"}, {"x": 349.0}]
    assert [model.predict_one(x) for x in unseen] == [False, True]
    assert model.predict_many(pd.DataFrame({"X": [51, 349]})).tolist() == [False, True]
    path = table(tmp_path, [(51, False), (349, True)], "asked.csv")
    assert nb.evaluate(path, model, label="y").accuracy == 1


@each_door
@pytest.mark.parametrize(
    "codes", [["1.2", "1.10", "1.1"], ["02139", "94110", "60601"], ["7", "8", "x"]]
)
def test_codes_in_quotes_stay_categories(tmp_path, learn, codes):
    model = learn([{"x": code, "y": "aba"[i]} for i, code in enumerate(codes)] * 20, tmp_path)
    assert list(model.families) == ["x"]
    assert {row["value"] for row in model.table("x")} == set(codes)


@pytest.mark.parametrize("late", ["A12", "0042"])
@pytest.mark.parametrize("door", ["pipe", "dicts", "resumed"])
def test_numbers_that_prove_to_be_codes(tmp_path, door, late):
    rows = [(1234, "a"), (77, "b"), *[(late, "b"), (1234, "a"), (77, "b"), (5000, "b")] * 30]
    path, records = table(tmp_path, rows), [{"x": x, "y": y} for x, y in rows]
    if door == "pipe":
        summary = nb.run(piped(tmp_path, path), "y")
    else:
        cut = 2 * (door == "resumed")
        nb.run(iter(records[:cut]), "y", state=tmp_path / "state")
        summary = nb.run(iter(records[cut:]), "y", state=tmp_path / "state")
    assert summary.learned == len(rows)
    assert sum(row["count"] for row in summary.model.table("x (read as category)")) == 120
    assert nb.evaluate(path, summary.model, label="y").accuracy == 1
    assert [summary.model.predict_one({"x": x}) for x in (1234, "77")] == ["a", "b"]


def test_words_that_outnumber_a_first_number_overrule_it(tmp_path):
    records = [{"x": 7, "y": "a"}] + [{"x": "many", "y": "b"}] * 50
    assert nb.run(iter(records), "y", rejects=tmp_path / "rejects.csv").learned == 50


def test_one_code_long_after_the_start_is_a_bad_record():
    records = [{"x": i % 7, "y": "a"} for i in range(1000)] + [{"x": "A12", "y": "a"}]
    with pytest.raises(SourceError, match="line 1001"):
        nb.run(iter(records), "y")


def test_ids_with_a_point_zero_join(tmp_path):
    events = table(tmp_path, [(4, "oak"), (5, "elm")], "events.csv", "id,x")
    labels = table(tmp_path, [("4.0", "a"), ("5.0", "b")], "labels.csv", "id,y")
    assert nb.run(events, "y", id="id", labels=labels).learned == 2


@pytest.mark.parametrize("delimiter", ",;")
def test_addresses_are_categories_and_prove_no_decimal_mark(tmp_path, delimiter):
    text = "x,t\n172.116.200.101,2.125\n172.116.200.250,0.5\n".replace(",", delimiter)
    assert read(saved(tmp_path, text))[0] == {"x": "172.116.200.101", "t": 2.125}


def test_a_point_that_may_mark_thousands_is_refused(tmp_path):
    path = saved(tmp_path, "x;y\n1.250;a\n980;b\n")
    with pytest.raises(SourceError, match="may mark thousands"):
        read(path)
    assert [read(path, decimal=mark)[0]["x"] for mark in ".,"] == [1.25, 1250]


def test_na_among_abbreviations_is_refused_with_both_remedies(tmp_path):
    path = table(tmp_path, [(1, "NA"), (5, "EMEA"), (9, "LATAM")])
    with pytest.raises(SourceError, match=r"line 2: .*string='y'.*missing='NA'"):
        nb.run(path, "y")
    assert nb.run(path, "y", missing="NA").model.classes == ["EMEA", "LATAM"]
    model = nb.run(path, "y", string="y").model
    assert model.classes == ["EMEA", "LATAM", "NA"]
    assert nb.evaluate(path, model, label="y").count == 3
    assert nb.run(table(tmp_path, [(1, "NA"), (5, "male")]), "y").learned == 1


@pytest.mark.parametrize("as_source", [lambda tmp_path, records: iter(records), lines])
def test_labels_have_one_spelling(tmp_path, as_source):
    def run(*labels, **options):
        records = [{"x": 1, "y": label} for label in labels]
        return nb.run(as_source(tmp_path, records), "y", **options).model.class_counts

    assert run(" ripe", "ripe ", "ripe", "a", "A") == {"ripe": 3, "a": 1, "A": 1}
    for other in "Ripe", "ripe.":
        with pytest.raises(SourceError, match=rf"line 2: .*'{other}' beside 'ripe'.*string='y'"):
            run("ripe", other)
    assert run("ripe", "Ripe", " ripe", string="y") == {"ripe": 1, "Ripe": 1, " ripe": 1}


def test_a_refused_record_leaves_no_label_behind():
    reader = Reader(iter(()), ReadOptions(label="y", numeric="x"))
    with pytest.raises(nb.RecordError):
        reader.read_dict({"y": "Ripe", "x": "tbd"})
    assert reader.read_dict({"y": "ripe", "x": 1})[1] == "ripe"


def test_files_may_not_spell_a_label_in_two_ways(tmp_path):
    files = [table(tmp_path, [(1, y)], f"{i}.csv") for i, y in enumerate(["ripe", "RIPE"])]
    with pytest.raises(ValueError, match="string='y'"):
        nb.train(files, label="y", jobs=1)
    assert len(nb.train(files, label="y", string="y", jobs=1).classes) == 2


@pytest.mark.parametrize(
    "text",
    [
        "Thu Jul  4 21:05:00 2019",
        "Thursday, July 4th, 2019 9:05 PM",
        "Thu Jul 04 2019 23:05:00 GMT+0200",
        "04JUL2019 21:05",
    ],
)
def test_dates_in_words(tmp_path, text):
    path = table(tmp_path, [(text, "a")])
    assert read(path, label="y") == [{"y": "a"}]
    (rows,) = Reader(path, ReadOptions(time="x"))
    assert rows.times.tolist() == [datetime(2019, 7, 4, 21, 5, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize("text", ["1.2.3", "10-12", "May", "May 2019", "4 of 12", "Room 4 of 2019"])
def test_what_is_not_a_whole_date_is_a_category(tmp_path, text):
    assert read(table(tmp_path, [(text, "a")]), label="y")[0]["x"] == text


@pytest.mark.parametrize(
    ("family", "theirs", "priors"),
    [
        (nb.Multinomial(), naive_bayes.MultinomialNB(), None),
        (nb.Bernoulli(), naive_bayes.BernoulliNB(), None),
        (nb.Complement(), naive_bayes.ComplementNB(), "uniform"),
    ],
)
@pytest.mark.parametrize("rows", [12, 30_000])
def test_booleans_among_counts_are_counts(family, theirs, priors, rows):
    generator = np.random.default_rng(0)
    X, y = pd.DataFrame(generator.random((rows, 3)) < [0.3, 0.5, 0.8]), np.arange(rows) % 3 == 0
    ours = NaiveBayesClassifier(numeric=family, priors=priors).fit(X, y)
    assert ours.predict_proba(X[:9]) == pytest.approx(theirs.fit(X, y).predict_proba(X[:9]))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_column_that_numbers_the_rows_is_left_out(tmp_path, form):
    frame = pd.DataFrame({"n": range(1, 81), "x": [3, 8] * 40, "y": ["a"] * 40 + ["b"] * 40})
    parts = [tmp_path / f"{part}.{form}" for part in range(2)]
    for path, part in zip(parts, (frame[:70], frame[70:]), strict=True):
        part.to_csv(path, index=False) if form == "csv" else pq.write_table(pa.table(part), path)
    assert list(nb.run(parts[0], "y").model.families) == ["x"]
    assert list(nb.train(parts, label="y", jobs=1).families) == ["x"]
    assert "n" in nb.run(parts[0], "y", numeric="n").model.families


def test_the_label_left_in_x_is_refused():
    X = pd.DataFrame({"x": range(120), "y": ["a", "b"] * 60})
    for rows, y in (X[:4], X["y"][:4]), (X, X["y"].to_numpy()), (pa.table(X), pa.table(X)["y"]):
        with pytest.raises(nb.RecordError, match="column 'y' of X is the label"):
            NaiveBayesClassifier().fit(rows, y)
    assert (
        "y" in NaiveBayesClassifier(features={"y": nb.Categorical()}).fit(X, X["y"]).model_.families
    )


@pytest.mark.parametrize("last", [(7, "Total", ""), (7, 2, "Grand total:")])
def test_a_row_of_totals_is_a_bad_record(tmp_path, last):
    rows = [(3, 0, "oak"), (2, 1, "elm"), (2, 1, "oak")]
    path = table(tmp_path, [*rows, last], header="x,y,tree")
    with pytest.raises(SourceError, match="line 5: the row holds the totals"):
        nb.run(path, "y")
    assert nb.run(path, "y", rejects=tmp_path / "rejects.csv").learned == 3


def test_total_may_be_a_class_or_have_no_label(tmp_path):
    rows = [(2, "a", "oak"), (1, "b", "elm"), (3, "", "Total")]
    assert nb.run(table(tmp_path, rows, header="x,y,tree"), "y").learned == 2
    assert nb.run(table(tmp_path, [(2, "total"), (1, "part"), (9, "total")]), "y").learned == 3


def test_many_codes_that_end_in_one_letter_stay_categories():
    seats = [{"seat": f"{row}A", "y": row % 2} for row in range(60)]
    assert nb.run(seats, "y").columns["seat"] == "category"
