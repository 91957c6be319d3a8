"""Columns that a model declares are read alike by `run`, `train` and `predict`."""

import json
from functools import partial

import pytest

import stream_nb as nb
from tests.sources.reading import saved

LEARNERS = [nb.run, partial(nb.train, jobs=1)]


def codes(folder, suffix=""):
    return saved(folder, "y,z\n" + f"a,1{suffix}\nb,2{suffix}\n" * 20, f"codes{suffix}.csv")


def test_an_absent_feature_is_not_blamed_on_a_flag(tmp_path, caplog):
    model = nb.NaiveBayes(features={"zz": nb.Poisson()})
    with pytest.raises(nb.SourceError, match="the declared feature 'zz'; did you mean 'z'"):
        nb.run(codes(tmp_path), "y", model=model)
    nb.train(codes(tmp_path), model, label="y", jobs=1)
    assert "the declared feature 'zz'; did you mean 'z'" in caplog.text


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_flag_must_suit_the_family(tmp_path, learn):
    learn(codes(tmp_path), label="y", model=nb.NaiveBayes(nominal=nb.Text()), text="z")
    model = nb.NaiveBayes(features={"z": nb.Categorical()})
    with pytest.raises(ValueError, match="does not declare 'z' as Text"):
        learn(codes(tmp_path), label="y", model=model, text="z")


def predictions(path, model, **reading):
    out = path.with_suffix(".jsonl")
    nb.predict(path, model, out, **reading)
    return [json.loads(line)["prediction"] for line in out.read_text().splitlines()]


def test_hashed_codes_of_unknown_type_warn(tmp_path, caplog):
    empty = nb.NaiveBayes(features={"z": nb.Categorical(buckets=4096)})
    model = nb.train(codes(tmp_path), empty, label="y", jobs=1)
    assert predictions(codes(tmp_path), model, string="z") == ["a", "b"] * 20
    predictions(codes(tmp_path), model, numeric="z")
    assert predictions(codes(tmp_path), model) == ["a", "b"] * 20
    assert not caplog.text
    empty.learn_one({"z": "1"}, "a")  # Only a model that learned from a source remembers.
    predictions(codes(tmp_path), empty)
    assert "wrong until you pass string='z'" in caplog.text


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize(("learned", "given"), [("", ".0"), (".0", ""), (".0", ".0")])
def test_codes_that_pandas_wrote_as_floats_are_the_codes(tmp_path, caplog, learn, learned, given):
    result = learn(codes(tmp_path, learned), label="y", categorical="z")
    model = getattr(result, "model", result)
    assert {row["value"] for row in model.table("z")} == {"1", "2"}
    assert predictions(codes(tmp_path, given), model) == ["a", "b"] * 20
    assert not caplog.text


def test_codes_that_were_learned_as_written_are_read_so(tmp_path, caplog):
    model = nb.run(codes(tmp_path, ".0"), "y", categorical="z", string="z").model
    assert predictions(codes(tmp_path, ".0"), model) == ["a", "b"] * 20
    assert not caplog.text
    predictions(codes(tmp_path), model)
    assert "such as '1', are unknown" in caplog.text and "such as '1.0'" in caplog.text
