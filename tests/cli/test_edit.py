"""`stream-nb edit`, and what `--model` and `inspect` say of a run."""

import json
import os

import numpy as np
import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def saved(path, labels):
    model = nb.NaiveBayes()
    model.learn_many(np.arange(2.0 * len(labels)).reshape(-1, 2), labels)
    model.save(path)
    return path


@pytest.mark.parametrize(
    ("labels", "flags", "left"),
    [
        ([0, 1, 2], ["--rename-class", "0=1", "--drop-class", "2"], {1: 2}),
        ([0, 1], ["--rename-class", "0=5"], {1: 1, 5: 1}),
        (["0", "1"], ["--rename-class", "0=5"], {"1": 1, "5": 1}),
        ([True, False], ["--rename-class", "True=yes", "--drop-class", "false"], {"yes": 1}),
        ([0.5, 2.0], ["--drop-class", "2"], {0.5: 1}),
        (["<=50K", "<=50K."], ["--rename-class", "<=50K.=<=50K"], {"<=50K": 2}),
    ],
)
def test_text_finds_keys_of_any_type(tmp_path, labels, flags, left):
    path = saved(tmp_path / "model.arrow", labels)
    assert invoke("edit", path, "--drop-feature", "0", *flags).exit_code == 0
    model = nb.load(path)
    assert repr(model.classes) == repr(list(left))
    assert (model.class_counts, list(model.families)) == (left, [1])


def test_settings_go_to_a_new_file(tmp_path):
    path, settings = saved(tmp_path / "model.arrow", [0, 1]), tmp_path / "new.toml"
    before = path.read_bytes()
    settings.write_text('priors = {0 = 0.9, 1 = 0.1}\n[features]\n1 = "Ignore"')
    result = invoke("edit", path, "--settings", settings, "--model", tmp_path / "new", "--json")
    assert json.loads(result.stdout) == {"classes": 2, "features": 1}
    assert nb.load(tmp_path / "new").predict_proba_one({})[0] == pytest.approx(0.9)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "nothing to do"),
        (["--rename-class", "a"], 2, "OLD=NEW"),
        (["--rename-class", "a=x", "--rename-class", "a=y"], 2, "twice"),
        (["--drop-class", "c"], 1, "no class 'c'"),
        (["--drop-feature", "mass"], 1, "'mass'"),
    ],
)
def test_a_slip_changes_nothing(tmp_path, flags, status, message):
    path = saved(tmp_path / "model.arrow", ["a", "b"])
    before, result = path.read_bytes(), invoke("edit", path, *flags)
    assert (result.exit_code, path.read_bytes()) == (status, before)
    assert message in result.stderr


@pytest.fixture
def run(tmp_path):
    (tmp_path / "in.csv").write_text("x,c,y\n1,p,a\n2,q,b\n3,p,c\n")
    return lambda *flags: invoke("run", tmp_path / "in.csv", "--label", "y", *flags)


def test_a_stopped_run_is_edited_and_goes_on(tmp_path, run):
    state = tmp_path / "state"
    run("--state", state)
    assert invoke("edit", state, "--drop-feature", "c", "--rename-class", "c=a").exit_code == 0
    with open(tmp_path / "in.csv", "a") as file:
        file.write("4,q,b\n")
    assert run("--state", state).exit_code == 0
    model = nb.load(state)
    assert (model.class_counts, list(model.families)) == ({"a": 2, "b": 2}, ["x"])


def test_inspect_shows_a_runs_summary(tmp_path, run):
    run("--state", tmp_path / "state", "--model", tmp_path / "model.arrow")
    assert json.loads(invoke("inspect", tmp_path / "state", "--json").stdout)["run"]["learned"] == 3
    assert "accuracy" in invoke("inspect", tmp_path / "state").stdout.lower()
    assert "run" not in json.loads(invoke("inspect", tmp_path / "model.arrow", "--json").stdout)


def test_replacing_a_trained_model_names_base(tmp_path, run):
    path, other = tmp_path / "model.arrow", saved(tmp_path / "other.arrow", ["a", "b"])
    assert "--base" not in run("--model", path).stderr
    assert f"--base {other}" in run("--model", other).stderr
    assert "--base" not in run("--model", path, "--base", path, "--allow-duplicates").stderr
    assert sum(nb.load(path).class_counts.values()) == 6


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to any folder")
def test_a_read_only_folder_fails_before_the_run(tmp_path, run):
    (tmp_path / "locked").mkdir(0o500)
    result = run("--model", tmp_path / "locked" / "model.arrow", "--out", tmp_path / "out.csv")
    assert "cannot be written" in result.stderr
    assert not (tmp_path / "out.csv").exists()
