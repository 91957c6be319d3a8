"""The main job: predict each record, then learn it."""

import collections
import csv
import json
import math
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from tests.sources.reading import PENGUINS
from tests.streams.running import events, invoke, learned_by, read, write


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [None, 20])
def test_a_run_is_the_loop_that_one_would_write(tmp_path, small_blocks, half_life):
    records = events(500)
    for record in records[::7]:
        del record["y"]
    model, lines, hits, loss = nb.NaiveBayes(half_life=half_life), [], collections.Counter(), 0
    counts, majority, previous = collections.Counter(), None, None
    for record in records:
        x, y = {"x": record["x"], "c": record["c"]}, record.get("y")
        guess, probabilities = model.predict_one(x), model.predict_proba_one(x)
        lines.append({"prediction": guess, "probabilities": probabilities})
        if y:
            hits.update(model=guess == y, majority=majority == y, previous=previous == y)
            loss -= math.log(max(probabilities.get(y, 0), 1e-6)) if probabilities else 0
            model.learn_one(x, y)
            counts[y] += 1
            majority, previous = y if counts[y] > counts[majority] else majority, y

    source, out = write(tmp_path / "in.jsonl", records), tmp_path / "out.jsonl"
    summary = nb.run(source, "y", model=model.clone(), out=out)
    assert read(out) == lines
    assert learned_by(summary.model) == learned_by(model)
    assert (summary.records, summary.predicted, summary.learned) == (500, 500, 428)
    assert summary.accuracy == hits["model"] / 428 == summary.history[-1].cumulative_accuracy
    assert summary.majority_accuracy == hits["majority"] / 428
    assert summary.previous_label_accuracy == hits["previous"] / 428
    assert (summary.unanswered, summary.log_loss) == (1, pytest.approx(loss / 427))
    assert [window.scored for window in summary.history] == list(range(4, 429, 4))


@pytest.mark.parametrize(
    ("name", "textbook"), [("electricity", 0.727), ("adult", 0.832), ("bank_marketing", 0.892)]
)
def test_real_data(tmp_path, real_data, name, textbook):
    pq.write_table(real_data(name), tmp_path / "data.parquet")
    assert nb.run(tmp_path / "data.parquet", "label").accuracy > textbook - 0.01


def test_the_command_shows_its_columns_and_scores():
    result = invoke(PENGUINS, "--label", "species")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert (result.exit_code, result.stderr) == (0, "")
    assert lines[0].endswith("penguins.csv: 344 records, 344 learned")
    assert {
        "species label Adelie, Chinstrap, Gentoo",
        "island category Categorical",
        "body_mass_g numeric Gaussian",
        "always the previous label 99.1%",
    } <= set(lines)


def test_json_model_and_out(tmp_path):
    files = "--model", tmp_path / "model.arrow", "--out", tmp_path / "out.csv"
    summary = json.loads(invoke(PENGUINS, "--label", "species", "--json", *files).stdout)
    with open(PENGUINS) as source, open(tmp_path / "out.csv") as out:
        pairs = list(zip(csv.DictReader(source), csv.DictReader(out), strict=True))
    assert summary["accuracy"] == sum(a["species"] == b["prediction"] for a, b in pairs) / 344
    assert (summary["records"], summary["learned"], summary["rejected"]) == (344, 344, 0)
    assert nb.load(tmp_path / "model.arrow").class_counts["Gentoo"] == 124


def test_flags_and_settings_choose_the_families(tmp_path):
    record = {"y": "a", "body": "tea and jam", "zip": 90210, "visits": 2, "tea": 1, "key": 7}
    (tmp_path / "settings.toml").write_text(
        'priors = "uniform"\n[features]\nvisits = "Poisson"\n'
        '[groups.basket]\nfamily = "Multinomial"\ncolumns = ["tea", "jam"]\n'
    )
    result = invoke(
        *(write(tmp_path / "in.jsonl", [record]), "--label", "y", "--text", "body"),
        *("--categorical", "zip", "--ignore", "key", "--half-life", 10),
        *("--settings", tmp_path / "settings.toml", "--model", tmp_path / "model.arrow"),
    )
    assert result.exit_code == 0, result.stderr
    model = nb.load(tmp_path / "model.arrow")
    assert (model.priors, model.half_life) == ("uniform", 10)
    assert {name: type(family).__name__ for name, family in model.families.items()} == {
        "body": "Text",
        "zip": "Categorical",
        "visits": "Poisson",
        "basket": "Multinomial",
    }


def test_a_trained_model_gets_values_of_the_types_that_it_knows(tmp_path):
    model = nb.NaiveBayes(features={"zip": nb.Categorical()})
    model.learn_one({"zip": 90210, "floor": "1"}, "1")
    (tmp_path / "in.csv").write_text("zip,floor,y\n90210,1,1\n")
    nb.run(tmp_path / "in.csv", "y", model=model)
    assert model.class_counts == {"1": 2}
    assert [(row["value"], row["count"]) for row in model.table("zip")] == [(90210, 2)]
    assert [(row["value"], row["count"]) for row in model.table("floor")] == [("1", 2)]


def test_a_family_of_both_kinds_keeps_its_digits_as_categories(tmp_path):
    model = nb.NaiveBayes(groups={"both": nb.Pairs(columns=["floor", "size", "unseen"])})
    model.learn_one({"floor": "1", "size": 2.5}, "a")
    (tmp_path / "in.csv").write_text("floor,size,y\n1,3,a\n")
    columns = nb.run(tmp_path / "in.csv", "y", model=model).columns
    assert (columns["floor"], columns["size"]) == ("category", "numeric")


def test_a_model_must_declare_its_text():
    with pytest.raises(ValueError, match=r"features=\{'c': Text\(\)\}"):
        nb.run(events(3), "y", model=nb.NaiveBayes(), text="c")


def test_event_time_is_the_clock():
    records = [{"x": 1, "y": "a", "at": "2024-03-01T09:00"}, {"y": "b", "at": "2024-03-01T11:00"}]
    model = nb.run(records, "y", model=nb.NaiveBayes(half_life=3600), time="at").model
    assert model.class_counts == pytest.approx({"a": 0.25, "b": 1})


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.csv --label y", 1, "absent.csv: No such file"),
        ("in.jsonl --label z", 1, "no record has the label 'z'"),
        ("in.jsonl --label y --out in.jsonl", 1, "both the source and the output"),
        ("in.jsonl --label y --model in.jsonl", 1, "both the source and the model"),
        ("in.jsonl --label y --out out.parquet", 1, "not as .parquet"),
        ("in.jsonl --label y --model absent/model.arrow", 1, "there is no folder absent"),
        ("in.jsonl --label y --max-age 3", 1, "needs --id"),
        ("in.jsonl --label y --settings in.jsonl", 1, "not valid TOML"),
        ("in.jsonl --label y --text c --ignore c", 2, "both --text and --ignore"),
        ("in.jsonl --label y --adaptive --half-life 3", 2, "takes no half_life"),
        ("in.jsonl --label y --plot x.jpg", 2, "--plot takes"),
        ("in.jsonl --label y --plot picture", 2, "--plot takes"),
    ],
)
def test_refusals(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in.jsonl", events(3))
    result = invoke(*arguments.split())
    assert result.exit_code == status
    assert message in result.stderr
    assert read(tmp_path / "in.jsonl") == events(3)


def test_a_run_that_cannot_start_keeps_an_earlier_output(tmp_path):
    (tmp_path / "out.csv").write_text("precious")
    assert invoke(PENGUINS, "--label", "typo", "--out", tmp_path / "out.csv").exit_code == 1
    assert (tmp_path / "out.csv").read_text() == "precious"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["run", "--help"], {"numpy", "pyarrow", "river"}),
        (["run", str(PENGUINS), "--label", "species", "--out", "-"], {"pandas", "matplotlib"}),
    ],
)
def test_nothing_heavy_is_imported(arguments, unwanted):
    script = (
        f"import sys; from stream_nb.cli import main; main({arguments}, standalone_mode=False); "
        "print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert not unwanted.intersection(output.decode().splitlines()[-1].split())


def test_too_many_classes_are_refused_before_they_are_learned(tmp_path):
    base = nb.NaiveBayes()
    base.learn_many(pa.table({"x": [1.0] * 100}), [f"old {i}" for i in range(100)])
    labels = ["old 0", "", *(f"new {i}" for i in range(9950))]
    (tmp_path / "in.csv").write_text("x,y\n" + "".join(f"1,{label}\n" for label in labels))
    with pytest.raises(ValueError, match=r"line 9904: the label 'new 9900' is past the limit"):
        nb.run(tmp_path / "in.csv", "y", model=base, state=tmp_path / "state")
    assert len(nb.load(tmp_path / "state").classes) == 100
