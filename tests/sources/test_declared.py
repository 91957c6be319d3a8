"""Columns that a model declares are read alike by `run`, `train` and `predict`."""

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
