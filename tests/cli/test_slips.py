"""Slips that a new user makes. Each gets a plain message, and loses nothing."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import feather

import stream_nb as nb
from stream_nb.cli import main

SAVERS = ["run a.csv --label y", "train a.csv --label y", "merge m.arrow"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("x,y\n1,p\n2,q\n")
    nb.run("a.csv", "y", state="state").model.save("m.arrow")


def command(line):
    return CliRunner().invoke(main, line.split())


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("run a.csv --label x --label y", "--label"),
        ("train a.csv --label=x --model n.arrow --label y", "--label"),
        ("predict a.csv --model m.arrow --top 1 --top 2", "--top"),
        ("edit m.arrow --drop-class p --model one.arrow --model two.arrow", "--model"),
    ],
)
def test_a_second_value_for_a_flag_that_takes_one_is_a_usage_error(line, flag):
    done = command(line)
    assert done.exit_code == 2 and f"{flag} takes one value" in done.stderr


def test_a_switch_or_a_flag_for_columns_may_be_repeated():
    assert command("run a.csv --label y --json --json --missing a --missing b").exit_code == 0


def assert_refused(line, message, kept):
    before = Path(kept).read_bytes()
    result = command(line)
    assert result.exit_code == 1
    assert message in result.output
    assert Path(kept).read_bytes() == before


@pytest.mark.parametrize("saver", SAVERS)
def test_a_model_replaces_only_a_model(saver):
    Path("b.csv").write_text("x,y\n3,p\n")
    feather.write_feather(pa.table({"x": [1]}), "data.arrow")
    for path in "b.csv", "data.arrow", "state/checkpoint.arrow":
        assert_refused(f"{saver} --model {path}", "would overwrite", path)
    nb.NaiveBayes().save("old.bin")
    Path("torn.arrow").write_bytes(Path("m.arrow").read_bytes()[:100])
    for path in "old.bin", "torn.arrow":
        assert command(f"{saver} --model {path}").exit_code == 0
        assert nb.load(path).classes == ["p", "q"]


@pytest.mark.parametrize("name", ["run", "train"])
def test_an_empty_source_keeps_a_trained_model(name):
    Path("empty.csv").write_text("x,y\n")
    message = "--base m.arrow" if name == "run" else "nothing was learned"
    assert_refused(f"{name} empty.csv --label y --model m.arrow", message, "m.arrow")
    nb.NaiveBayes().save("blank.arrow")
    line = f"{name} empty.csv --label y --base blank.arrow --model m.arrow"
    assert_refused(line, message, "m.arrow")
    Path("a.csv").write_text("x,y\n")
    assert_refused(f"{name} a.csv --label y --model m.arrow", "nothing was learned", "m.arrow")
    for _ in range(2):
        assert command(f"{name} empty.csv --label y --model new.arrow").exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        *(f"run a.csv --label y --{flag} URI.jsonl" for flag in ("state", "out", "rejects")),
        "predict a.csv --model m.arrow --out URI.csv",
        "inspect m.arrow --plot URI.png",
    ],
)
def test_a_uri_is_not_taken_for_a_local_path(line):
    result = command(line.replace("URI", "mock://key:secret@bucket/name"))
    assert result.exit_code == 1
    assert "mock://... is a URI" in result.output
    assert "secret" not in result.output
    assert not Path("mock:").exists()


def test_a_new_runs_model_cannot_be_its_checkpoint():
    line = "run a.csv --label y --state new --model new/checkpoint.arrow"
    assert "both the checkpoint and the model" in command(line).output


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("run a.csv --label y", "both the settings"),
        ("predict a.csv --model m.arrow", "s.toml would overwrite a file that does not hold"),
    ],
)
def test_the_output_cannot_be_the_settings(start, cause):
    Path("s.toml").write_text('priors = "uniform"')
    assert_refused(f"{start} --settings s.toml --out s.toml", cause, "s.toml")


def test_the_settings_can_turn_adaptive_forgetting_off():
    Path("s.toml").write_text("forgets = false")
    line = "train a.csv --label y --settings s.toml --model m.arrow"
    assert "needs --adaptive" in command(line).output
    assert command(f"{line} --adaptive").exit_code == 0
    assert nb.load("m.arrow").forgets is False


def test_a_missing_model_is_named():
    assert "Error: nope: No such file" in command("inspect nope").output
    assert "folder has no checkpoint.arrow" in command("inspect .").output


def test_run_says_what_it_takes():
    for table in pd.read_csv("a.csv"), pa.table({"y": [1]}), {"y": [1]}:
        with pytest.raises(TypeError, match="a path or an iterable of dicts"):
            nb.run(table, "y")
    with pytest.raises(TypeError, match="pass what `load` returns"):
        nb.run("a.csv", "y", model="m.arrow")
    with pytest.raises(TypeError, match="pass what `load` returns"):
        nb.train("a.csv", "m.arrow", label="y")
    with pytest.raises(nb.SourceError, match="no column"):
        nb.run("a.csv", "z")


def test_decimals_are_numbers_in_run_as_in_learn_one():
    model = nb.run([{"x": Decimal("1.5"), "y": Decimal(2**60 + 1)}], "y").model
    assert model.families == {"x": nb.Gaussian()}
    assert model.classes == [2**60 + 1]


@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.AdaptiveBayes])
def test_names_against_positions_are_refused(kind):
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    for learned, asked in (frame, frame.to_numpy()), (frame.to_numpy(), frame):
        model = kind()
        model.learn_many(learned, ["p", "q"])
        with pytest.raises(nb.RecordError, match="not by position"):
            model.predict_many(asked)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "family", [nb.Gaussian, nb.Multinomial, nb.Bernoulli, nb.Histogram, nb.JointGaussian, nb.Pairs]
)
def test_matching_columns_do_not_warn(family):
    frame = pd.DataFrame({"x": [1.0, 0.0], "z": [0.0, 3.0]})
    for X in frame, frame.to_numpy():
        model = nb.NaiveBayes(numeric=family())
        model.learn_many(X, ["p", "q"])
        assert len(model.predict_many(X)) == 2


@pytest.mark.parametrize("name", ["run", "train"])
def test_toml_priors_fit_labels_that_are_digits(name):
    Path("digits.csv").write_text("x,y\n1,0\n2,1\n")
    Path("s.toml").write_text("[priors]\n0 = 0.25\n1 = 0.75")
    assert command(f"{name} digits.csv --label y --settings s.toml --model n.arrow").exit_code == 0
    assert nb.load("n.arrow").predict_proba_one({}) == pytest.approx({"0": 0.25, "1": 0.75})
