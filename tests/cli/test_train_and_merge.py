"""`stream-nb train` and `stream-nb merge`."""

import json

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from tests.conftest import ROOT
from tests.shards.support import assert_same_answers, cli, one_stream

PENGUINS = ROOT / "docs" / "penguins.csv"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.mark.slow
def test_train_then_merge_or_add_to_a_base(run, shards, table):
    run("train --label label --model early.arrow", f"{shards}/[0-3]*")
    run("train --label label --model late.arrow --jobs 1", f"{shards}/[4-7]*")
    merged = run("merge early.arrow late.arrow --model merged.arrow --json")
    run("train --label label --base early.arrow --model early.arrow", f"{shards}/[4-7]*")
    assert json.loads(merged.stdout)["weight"] == len(table)
    for name in "merged.arrow", "early.arrow":
        assert_same_answers(nb.load(name), one_stream(table), table)
    repeat = run("merge merged.arrow late.arrow --model twice.arrow", status=1)
    assert "--allow-duplicates" in repeat.stderr
    run("merge merged.arrow late.arrow --model twice.arrow --allow-duplicates")
    assert sum(nb.load("twice.arrow").class_counts.values()) > len(table)


def test_summaries(run):
    summary = json.loads(run("train --label species --model m --json", PENGUINS).stdout)
    assert (summary["records"], summary["learned"], summary["accuracy"]) == (344, 344, None)
    assert summary["columns"]["bill_length_mm"] == "numeric"
    summary = json.loads(run("train --label species --folds 5 --json", PENGUINS).stdout)
    assert [sum(row) for row in summary["confusion"]] == [152, 68, 124]
    assert 0.95 < summary["accuracy"] < 1
    text = run("train --label species --folds 5", PENGUINS).stdout
    assert "Learned 344 of 344 records" in text
    assert f"accuracy {summary['accuracy']:.2%}" in text


def test_a_corrupt_shard_leaves_the_output_untouched(run, shards, tmp_path):
    run("train --label label --model model.arrow", shards)
    before = (tmp_path / "model.arrow").read_bytes()
    (tmp_path / "cut.parquet").write_bytes((shards / "1-ash.parquet").read_bytes()[:-50])
    failure = run("train cut.parquet --label label --model model.arrow", shards, status=1)
    assert "cut.parquet" in failure.stderr
    assert "cut.parquet" in run("merge cut.parquet --model model.arrow", status=1).stderr
    assert (tmp_path / "model.arrow").read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("", 2, "Missing option '--model'"),
        ("--model absent/m", 1, "there is no folder absent"),
        ("--model data.csv", 1, "cannot be both the source and the model"),
        ("--model m --half-life 5", 1, "--half-life needs --time"),
        ("--model m --base base.arrow --settings uniform.toml", 1, "has other settings"),
    ],
)
def test_refusals(run, tmp_path, flags, status, message):
    (tmp_path / "data.csv").write_text("x,y\n1,a\n")
    (tmp_path / "uniform.toml").write_text('priors = "uniform"')
    nb.NaiveBayes().save("base.arrow")
    assert message in run(f"train data.csv --label y {flags}", status=status).stderr
    assert (tmp_path / "data.csv").read_text() == "x,y\n1,a\n"
    assert not (tmp_path / "m").exists()


@pytest.mark.slow
def test_standard_input_is_one_shard(tmp_path):
    path = tmp_path / "model.arrow"
    result = cli("train", "-", "--label", "species", "--model", path, input=PENGUINS.read_text())
    assert result.returncode == 0, result.stderr
    model = nb.load(path)
    assert model.class_counts == {"Adelie": 152, "Chinstrap": 68, "Gentoo": 124}
    with pytest.raises(nb.MergeError):
        model + model


def test_a_base_that_train_did_not_make_cannot_be_merged_again(run, shards, table):
    one_stream(table[:10]).save("base.arrow")
    run("train --label label --base base.arrow --model more.arrow", shards)
    assert "base.arrow" in run("merge more.arrow base.arrow --model m", status=1).stderr


@pytest.mark.slow
def test_adaptive_shards_are_trained_added_to_and_validated(run, table, tmp_path):
    for part in range(3):
        pq.write_table(table.slice(800 * part, 800), tmp_path / f"{part}.parquet")
    first = run("train [01].parquet --label label --adaptive --model m --folds 3 --json")
    run("train 2.parquet --label label --base m --model m")
    model, unseen = nb.load("m"), table[2400:]
    assert isinstance(model, nb.AdaptiveBayes)
    assert model.class_counts == one_stream(table[:2400]).class_counts

    def accuracy(model):
        predicted = model.predict_many(unseen.drop_columns("label"))
        return pc.mean(pc.equal(predicted, unseen["label"])).as_py()

    single = accuracy(one_stream(table[:2400], nb.AdaptiveBayes()))
    assert accuracy(model) == pytest.approx(single, abs=0.03)
    assert json.loads(first.stdout)["accuracy"] == pytest.approx(single, abs=0.06)


def test_train_lists_its_classes_and_counts_its_rejects(run, tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1,low\n2,high\n3,high\n4,high,extra\n")
    line = "train data.csv --label y --model m --rejects"
    assert "2 classes: high (2), low (1)" in run(line, "bad.csv").stdout
    summary = json.loads(run(line, "bad.csv", "--json").stdout)
    assert (summary["records"], summary["learned"], summary["rejected"]) == (4, 3, 1)
    assert "cannot be both the model and the rejects" in run(line, "m", status=1).stderr


def test_a_feature_of_the_base_can_be_learned_afresh_or_dropped(run, tmp_path):
    (tmp_path / "old.csv").write_text("size,x,y\n38,1,a\n40,2,b\n")
    (tmp_path / "new.csv").write_text("size,x,y\n38,1,a\n42,3,a\n44,3,a\nXL,2,b\n")
    run("train old.csv --label y --model base")
    line = "train new.csv --label y --base base --model"
    assert "--categorical size" in run(line, "m", status=1).stderr
    assert "learned afresh" in run(line, "m", "--categorical", "size").stderr
    assert nb.load("m").families == {"size": nb.Categorical(), "x": nb.Gaussian()}
    run(line, "dropped", "--ignore", "size")
    assert list(nb.load("dropped").families) == ["x"]


def test_a_half_life_with_a_unit_and_named_columns(run, tmp_path):
    (tmp_path / "data.csv").write_text("2024-03-01,1,a\n2024-03-08,2,b\n")
    line = "train data.csv --columns day,x,y --label y --model m --half-life 7d"
    assert "needs --time" in run(line, status=2).stderr
    run(line, "--time", "day")
    assert nb.load("m").class_counts == pytest.approx({"a": 0.5, "b": 1})


def test_a_base_takes_a_new_text_column(run, tmp_path):
    (tmp_path / "old.csv").write_text("x,y\n1,a\n2,b\n")
    (tmp_path / "new.csv").write_text("x,note,y\n1,very ripe,a\n2,still green,b\n")
    run("train old.csv --label y --model base")
    run("train new.csv --label y --base base --text note --model m")
    for model in nb.load("m"), nb.train("new.csv", nb.load("base"), label="y", text=["note"]):
        assert model.families == {"x": nb.Gaussian(), "note": nb.Text()}
        assert (model.class_counts, model.predict_one({"note": "green"})) == ({"a": 2, "b": 2}, "b")
