import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics as reference

import stream_nb as nb
from stream_nb.cli import main


def payments(count, seed):
    rng = random.Random(seed)
    frauds = [int(rng.random() < 0.05) for _ in range(count)]
    rows = [(rng.gauss(fraud, 1), rng.choice("ab" + "c" * 3 * fraud), fraud) for fraud in frauds]
    return pd.DataFrame(rows, columns=["amount", "shop", "fraud"])


def trained(*features):
    model, frame = nb.NaiveBayes(), payments(2000, 0)
    model.learn_many(frame[list(features)], frame["fraud"])
    return model


MODEL, TEST = trained("amount", "shop"), payments(1500, 1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEST.to_csv("test.csv", index=False)
    MODEL.save("both.arrow")
    trained("amount").save("one.arrow")
    return tmp_path


def command(*arguments):
    return CliRunner().invoke(main, ["evaluate", *arguments, "--label", "fraud"])


def test_it_judges_the_decision_and_learns_nothing(folder):
    before = MODEL.to_bytes()
    report = nb.evaluate("test.csv", MODEL, label="fraud", positive="1", threshold=0.07)
    chances = MODEL.predict_proba_many(TEST[["amount", "shop"]])[1]
    assert (report.confusion == reference.confusion_matrix(TEST.fraud, chances >= 0.07)).all()
    assert report.roc_auc == pytest.approx(reference.roc_auc_score(TEST.fraud, chances))
    assert report.log_loss == pytest.approx(reference.log_loss(TEST.fraud, chances))
    assert MODEL.to_bytes() == before


def test_a_frame_and_a_generator_serve_several_models_as_a_file_does(folder):
    models = [MODEL, nb.load("one.arrow")]
    expected = [nb.evaluate("test.csv", model, label="fraud") for model in models]
    assert expected[0] != expected[1]
    assert nb.evaluate(TEST, models, label="fraud") == expected
    assert nb.evaluate(iter(TEST.to_dict("records")), models, label="fraud") == expected


@pytest.mark.slow
def test_models_stand_side_by_side_even_from_a_pipe(folder):
    models = ["--model", "both.arrow", "--model", "one.arrow"]
    shown = command("test.csv", *models, "--plot", "curves.svg").stdout
    assert shown.splitlines()[0].split() == ["both.arrow", "one.arrow"]
    assert (folder / "curves.svg").stat().st_size
    piped = subprocess.run(
        [sys.executable, "-m", "stream_nb", "evaluate", "-", "--label=fraud", "--json", *models],
        input=(folder / "test.csv").read_bytes(),
        capture_output=True,
    )
    reports = json.loads(piped.stdout)
    assert reports == json.loads(command("test.csv", *models, "--json").stdout)
    assert [report["model"] for report in reports] == ["both.arrow", "one.arrow"]
    assert reports[0]["roc_auc"] > reports[1]["roc_auc"]
    assert np.sum(reports[0]["confusion"]) == len(TEST)


def test_a_bad_record_stops_it_until_rejects_are_given(folder):
    with open("test.csv", "a") as file:
        file.write("lots,a,0\n0.5,a,\n")
    arguments = "test.csv", "--model", "both.arrow", "--model", "one.arrow", "--json"
    stopped = command(*arguments)
    assert stopped.exit_code == 1
    assert "line 1502" in stopped.stderr and "--rejects" in stopped.stderr
    done = command(*arguments, "--rejects", "bad.jsonl")
    assert [report["count"] for report in json.loads(done.stdout)] == [1500, 1500]
    assert json.loads((folder / "bad.jsonl").read_text())["line"] == 1502
    assert "1 of 1,502 records have no label" in done.stderr


def test_records_that_only_the_model_refuses_are_rejected(tmp_path):
    model = nb.NaiveBayes({"visits": nb.Poisson()})
    model.learn_one({"visits": 2}, "a")
    records = [{"visits": visits, "y": "a"} for visits in (1, -1, 2, 3, -5)]
    assert nb.evaluate(records, model, label="y", rejects=tmp_path / "bad.jsonl").count == 3
    assert len((tmp_path / "bad.jsonl").read_text().splitlines()) == 2


def test_a_label_that_the_model_lacks_is_an_error_and_a_warning(caplog):
    report = nb.evaluate(
        [{"amount": 0, "fraud": 0}, {"amount": 0, "fraud": 2}], MODEL, label="fraud"
    )
    assert (report.classes, report.accuracy) == ([0, 1, 2], 0.5)
    assert "never learned" in caplog.text


@pytest.mark.parametrize(
    ("records", "settings", "message"),
    [
        ([{"other": 1, "fraud": 0}], {}, "none of the model's features"),
        ([{"amount": 1, "fraud": None}], {}, "no record with a label"),
        ([{"amount": 1, "fraud": 0}], {"positive": "yes"}, "not among the model's classes"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(records, settings, message):
    with pytest.raises(ValueError, match=message):
        nb.evaluate(records, MODEL, label="fraud", **settings)


@pytest.mark.parametrize(
    ("name", "values", "labels"),
    [("x", "pq", (b"a", b"b")), ("x", ((1, 2), (1, 3)), "ab"), (0, "pq", ((1,), (2,)))],
)
def test_keys_keep_their_types(name, values, labels):
    model = nb.NaiveBayes()
    for value, label in zip(values, labels, strict=True):
        model.learn_one({name: value}, label)
    records = [{name: value, "y": label} for value, label in zip(values, labels, strict=True)]
    report = nb.evaluate(records * 2, model, label="y")
    assert (report.classes, report.accuracy) == (list(labels), 1.0)
