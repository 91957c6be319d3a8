"""Every way to learn records and to score them, and messy records to send through those."""

import csv
import json
import pickle
import tempfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.metrics import Decision
from stream_nb.records.nesting import flattened
from stream_nb.serve.answering import AnsweringService
from stream_nb.sklearn import NaiveBayesClassifier
from stream_nb.sources import ReadOptions
from tests.serve.support import client_of, learning

NUMBERS = [-2, 0, 3, 0.5, 1e-7]
# So far out, the last bit of a variance shows in the answer, and faded weights differ in that bit.
FAR_OUT = [-999, 12345.678, 2.5e17]
WORDS = st.sampled_from(["red", "Red", "Köln", "a, b", 'say "hi"', "東京", "x\ny", "=1", "tbd"])
SENTENCES = st.sampled_from(["Gold Member", "gold", "Tea at four?", "tea, TEA", "tbd"])
# CSV has no null of its own, no lists, and no way to say that digits are a string.
NOT_FOR_CSV = st.sampled_from(["", "NA", "null", "7", "true", " red"])
MARKERS = [-999, "tbd", 0]  # False is not 0.
ODD_KEY = 'größe.cm, "net"'
TYPES = {
    "body_mass": pa.float64(),
    "colour": pa.string(),
    "seen": pa.string(),
    "ripe": pa.bool_(),
    "note": pa.string(),
    "tags": pa.list_(pa.string()),
    "user": pa.struct({"age": pa.float64(), "home": pa.struct({"town": pa.string()})}),
    ODD_KEY: pa.float64(),
}
RESPELLED = {"body_mass": "Body Mass", "colour": "COLOUR", "note": "Note", "user": "User"}
TEXTS = {"note": nb.Text(), "tags": nb.Text()}
# Until a column has had a value, "NA" and "" might be holes among numbers, and are not learned.
FIRST = {
    "body_mass": 1,
    "colour": "red",
    "note": "gold",
    "user": {"age": 2, "home": {"town": "Oslo"}},
}
START, STEP = 1_709_285_400, 600
OPENING = 11  # The first ten times are believed.
WRONG_TIMES = {"milliseconds": lambda t: t * 1000, "far ahead": lambda t: t + 10**9}


@dataclass(frozen=True)
class Records:
    """These are some records, with their labels and times, and their names as they are written."""

    features: list
    labels: list
    times: list | None = None
    is_respelled: bool = False
    missing: list | None = None

    def name(self, name):
        return RESPELLED.get(name, name) if self.is_respelled else name

    def dicts(self):
        return [{self.name(name): value for name, value in x.items()} for x in self.features]

    def each(self):
        return zip(self.dicts(), self.labels, self.times or [None] * len(self.labels), strict=True)

    def rows(self):
        return [x | {"y": y} | ({"t": t} if self.times else {}) for x, y, t in self.each()]

    def arrow(self):
        schema = pa.schema({self.name(name): kind for name, kind in TYPES.items()})
        return pa.Table.from_pylist([typed(x, pa.struct(schema)) for x in self.dicts()], schema)

    def pandas(self):
        return pd.DataFrame(self.dicts(), columns=[*map(self.name, TYPES)])

    def polars(self):
        return pl.from_arrow(self.arrow())

    def table(self):
        table = self.arrow().append_column("y", [self.labels])
        return table.append_column("t", [self.times]) if self.times else table

    def options(self):
        options = {"label": "y", "time": "t" if self.times else None}
        return options | ({"missing": self.missing} if self.missing else {})

    def source(self, form, folder):
        if form in ("list", "iterator"):
            return self.rows() if form == "list" else iter(self.rows())
        path, rows = folder / f"records.{form}", json.loads(as_json(self.rows()))
        if form == "parquet":
            pq.write_table(self.table(), path)
        elif form == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            names = self.table().flatten().flatten().column_names
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, names, extrasaction="ignore")
                writer.writeheader()
                writer.writerows(map(flattened, rows))
        return path


def typed(value, kind):
    """Return a value as a column of this type can hold it, where a number's marker is -999."""
    if isinstance(value, dict):
        return {name: typed(each, kind.field(name).type) for name, each in value.items()}
    if value is None or kind != pa.float64():
        return value
    return -999.0 if value == "tbd" else float(value)


def as_json(value):
    return json.dumps(value, default=datetime.isoformat)


def learn_one(model, records, folder):
    for x, y, t in records.each():
        model.learn_one(x, y, t=t)
    return model


def learn_many(library, model, records, folder):
    model.learn_many(library(records), records.labels, t=records.times)
    return model


def stream_learn(model, records, folder):
    with nb.Stream(model) as stream:
        for x, y, t in records.each():
            stream.learn(x, y, t)
    return stream.model


def stream_label(model, records, folder):
    with nb.Stream(model, state=folder / "state") as stream:
        for key, (x, y, t) in enumerate(records.each()):
            stream.predict(x, key, t)
            stream.label(key, y)
    return nb.load(folder / "state")


def stream_learn_many(model, records, folder):
    with nb.Stream(model) as stream:
        stream.learn_many(records.pandas(), records.labels, records.times)
    return stream.model


def run(form, model, records, folder):
    return nb.run(records.source(form, folder), model=model, **records.options()).model


def train(form, model, records, folder):
    return nb.train(records.source(form, folder), model, jobs=1, **records.options())


def post(client, route, requests):
    headers = {"Content-Type": "application/json"}
    reply = client.post(route, content=as_json(requests), headers=headers)
    if reply.status_code != 200:
        raise nb.RecordError(reply.json()["error"])
    return reply.json()


def serve_learn(model, records, folder):
    options = ReadOptions(missing=records.missing)
    with client_of(learning(folder / "state", model, options)) as client:
        requests = [{"features": x, "label": y, "time": t} for x, y, t in records.each()]
        post(client, "/learn", requests)
        return nb.from_bytes(client.get("/model").content)


def estimator_of(model, names):
    """Return an estimator that has been fitted to these columns, and holds the model."""
    estimator, blank = NaiveBayesClassifier(), pd.DataFrame(0, [0], names)
    estimator.partial_fit(blank, model.classes[:1], classes=model.classes)
    estimator.set_params(features=TEXTS).model_ = model
    return estimator


def partial_fit(model, records, folder):
    X = records.pandas()
    estimator = (
        estimator_of(model, X.columns) if model.classes else NaiveBayesClassifier(features=TEXTS)
    )
    return estimator.partial_fit(X, records.labels).model_


LIBRARIES = {"arrow": Records.arrow, "pandas": Records.pandas, "polars": Records.polars}
FILES = ["csv", "jsonl", "parquet"]
SOURCES = [*FILES, "list", "iterator"]
LEARNERS = {
    "learn_one": learn_one,
    **{f"learn_many {name}": partial(learn_many, each) for name, each in LIBRARIES.items()},
    "Stream.learn": stream_learn,
    "Stream.label": stream_label,
    "Stream.learn_many": stream_learn_many,
    **{f"run {form}": partial(run, form) for form in SOURCES},
    **{f"train {form}": partial(train, form) for form in FILES},
    "serve": serve_learn,
    "sklearn": partial_fit,
}


def by_class(model, answers):
    return pa.table(answers).select(model.classes).to_pylist()


def predict_one(model, records, folder):
    return [model.predict_proba_one(x) for x in records.dicts()]


def predict_many(library, model, records, folder):
    return by_class(model, model.predict_proba_many(library(records)))


def stream_predict(model, records, folder):
    with nb.Stream(model) as stream:
        return [stream.predict(x, t=t) for x, _, t in records.each()]


def stream_predict_many(model, records, folder):
    with nb.Stream(model) as stream:
        return by_class(model, stream.predict_many(records.polars(), t=records.times))


def predict(form, model, records, folder):
    nb.predict(records.source(form, folder), model, folder / "out.jsonl")
    lines = (folder / "out.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["probabilities"] for line in lines]


def evaluate(form, model, records, folder):
    report = nb.evaluate(records.source(form, folder), model, label="y", jobs=1)
    return [{"count": report.count, "accuracy": report.accuracy, "log_loss": report.log_loss}]


def serve_predict(learns, model, records, folder):
    if learns:
        service = learning(folder / "state", model)
    else:
        model.save(folder / "model.arrow")
        service = AnsweringService(folder / "model.arrow", ReadOptions(), Decision(), False)
    with client_of(service) as client:
        requests = [{"features": x, "time": t} for x, _, t in records.each()]
        return [answer["probabilities"] for answer in post(client, "/predict", requests)]


def predict_proba(model, records, folder):
    estimator = estimator_of(model, (X := records.arrow()).column_names)
    return [dict(zip(estimator.classes_, row, strict=True)) for row in estimator.predict_proba(X)]


SCORERS = {
    "predict_one": predict_one,
    **{f"predict_many {name}": partial(predict_many, each) for name, each in LIBRARIES.items()},
    "Stream.predict": stream_predict,
    "Stream.predict_many": stream_predict_many,
    **{f"predict {form}": partial(predict, form) for form in SOURCES},
    **{f"evaluate {form}": partial(evaluate, form) for form in SOURCES},
    "serve": partial(serve_predict, False),
    "serve with a state": partial(serve_predict, True),
    "sklearn": predict_proba,
}


def some_records(numbers, *, for_csv):
    words = WORDS if for_csv else WORDS | NOT_FOR_CSV
    home = st.fixed_dictionaries({}, optional={"town": words})
    fields = {
        "colour": words,
        "seen": st.just("2024-03-01T09:30:00Z"),
        "ripe": st.booleans(),
        "note": SENTENCES,
        "user": st.fixed_dictionaries({}, optional={"age": numbers, "home": home}),
        ODD_KEY: numbers,
    }
    if not for_csv:
        fields["tags"] = st.lists(SENTENCES | st.none(), max_size=3)
    record = st.fixed_dictionaries(
        {"body_mass": numbers},
        optional={name: values | st.none() for name, values in fields.items()},
    )
    pairs = st.lists(st.tuples(record, st.sampled_from("abc")), min_size=2, max_size=8)
    return pairs.map(lambda pairs: Records(*map(list, zip(*pairs, strict=True))))


def tidied(records, markers):
    """Return the records as they are meant: flat, and with no hole, marker or timestamp."""

    def fields(record, prefix=""):
        for name, value in record.items():
            if isinstance(value, dict):
                yield from fields(value, f"{prefix}{name}.")
            elif value is False or not (value is None or value in markers or name == "seen"):
                yield prefix + name, value

    return replace(
        records, features=[{"body_mass": None} | dict(fields(x)) for x in records.features]
    )


def draw_times(draw, count):
    """Return times as they are written, and as they are meant.

    They stand still from the wrong one on, so that a stream's latest good time is also a shard's.
    """
    place = draw(st.integers(OPENING, count - 2))
    meant = [START + STEP * min(each, place - 1) for each in range(count)]
    written = list(meant)
    if wrong := draw(st.sampled_from([*WRONG_TIMES, None])):
        written[place] = WRONG_TIMES[wrong](meant[place])
    if wrong != "milliseconds" and draw(st.booleans()):
        written = [datetime.fromtimestamp(t, UTC) for t in written]
    return written, meant


def assert_same_statistics(model, reference):
    assert model.class_counts == pytest.approx(reference.class_counts)
    assert model.families == reference.families
    for name in reference.families:
        assert model.table(name) == [pytest.approx(row) for row in reference.table(name)]


def check_one_reading(draw, learner, scorer, learners=LEARNERS, scorers=SCORERS):
    """Messy records, by these entry points, must give the answers that tidy ones give by row."""
    takes_options = not learner.startswith(("learn_", "Stream", "sklearn"))
    markers = draw(st.sampled_from([MARKERS, []]))
    is_resumed = draw(st.booleans()) or bool(markers and not takes_options)
    is_timed = draw(st.booleans()) and learner != "sklearn"  # `fit` takes no times.
    numbers = st.sampled_from([*NUMBERS, *markers, *([] if is_timed else FAR_OUT)])
    messy = some_records(numbers, for_csv="csv" in learner + scorer)
    learned, asked, opening = draw(messy), draw(messy), OPENING if is_timed else 1
    learned = Records([FIRST] * opening + learned.features, ["a"] * opening + learned.labels)
    meant, missing = tidied(learned, markers), [*map(str, markers)] or None
    model, reference = (nb.NaiveBayes(TEXTS, half_life="1h" if is_timed else None) for _ in "ab")
    if is_timed:
        written, times = draw_times(draw, len(learned.labels))
        learned, meant = replace(learned, times=written), replace(meant, times=times)
        asked = replace(asked, times=[times[-1]] * len(asked.labels))
    if is_resumed:  # The model then has its markers and its names from an earlier job.
        first = Records([FIRST], ["a"], [START] if is_timed else None, missing=missing)
        model = run("list", model, first, None)
        learn_one(reference, first, None)
        learned = replace(learned, is_respelled=draw(st.booleans()))
    else:
        learned = replace(learned, missing=missing)
    learn_one(reference, meant, None)
    # With no schema, a model takes the names of a single record as they are.
    is_exact = not (takes_options or is_resumed) and scorer in ("predict_one", "Stream.predict")
    shown = replace(asked, is_respelled=draw(st.booleans()) and not is_exact)

    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        model = pickle.loads(pickle.dumps(learners[learner](model, learned, Path(one))))
        assert_same_statistics(model, reference)
        answers = scorers[scorer](model, shown, Path(other))
    judge = partial(evaluate, "list") if scorer.startswith("evaluate") else predict_one
    expected = judge(reference, tidied(asked, markers), None)
    assert answers == [pytest.approx(each, abs=1e-9) for each in expected]
