"""The snapshots and pickles of every release open, go on learning and merge."""

import pickle

import numpy as np
import pytest

import stream_nb as nb
from tests.released import cases
from tests.released.cases import ASKED, LATER
from tests.released.recorded import RECORDED, assert_answers, opened, pinned

# These answer as they did only until they learn. An adaptive model of 0.1 takes up the views and
# weights that it lacked, and hashed text of 0.2 learned some words in two spellings.
MOVING = [("0.1", "adaptive"), ("0.1", "adaptive_lasting"), ("0.2", "hashed_scripts")]
STEADY = [case for case in pinned("models") if case not in MOVING]
ESTIMATORS = [(r, name) for r in RECORDED for name in cases.ESTIMATORS if name in RECORDED[r]]


@pytest.fixture(params=["arrow", "pickle"])
def model(request, release, name):
    return opened(release, name, request.param)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), pinned("models"))
def test_it_answers_as_it_did_and_again_once_saved_anew(release, name, model):
    recorded = RECORDED[release]["models"][name]["saved"]
    assert type(model) is type(cases.MODELS[name][0]())
    assert_answers(cases.answers(model, name), recorded)
    assert_answers(cases.answers(nb.from_bytes(model.to_bytes()), name), recorded)
    assert_answers(cases.answers(pickle.loads(pickle.dumps(model)), name), recorded)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), STEADY)
def test_it_merges_and_learns_as_it_did(release, name, model):
    recorded, shard = RECORDED[release]["models"][name], cases.shard(name, LATER)
    assert_answers(cases.answers(model + shard, name), recorded["merged"])
    assert_answers(cases.answers(cases.taught(model, name, LATER), name), recorded["taught"])


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), MOVING)
def test_it_merges_and_learns_no_worse_than_it_did(release, name, model):
    shard = cases.shard(name, LATER)
    results = [("merged", model + shard), ("merged", shard + model)]
    for step, result in [*results, ("taught", cases.taught(model, name, LATER))]:
        found = cases.answers(nb.from_bytes(result.to_bytes()), name)
        recorded = RECORDED[release]["models"][name][step]
        assert_answers(found, cases.answers(result, name))
        assert (found["classes"], found["weights"]) == (recorded["classes"], recorded["weights"])
        assert chance_of_truth(found, name) > chance_of_truth(recorded, name) - 0.05


def chance_of_truth(answers, name):
    places = [answers["classes"].index(repr(y)) for _, y in cases.examples(name, ASKED)]
    return np.mean([row[at] for row, at in zip(answers["probabilities"], places, strict=True)])


@pytest.mark.parametrize(("release", "name"), ESTIMATORS)
def test_a_scikit_learn_estimator_answers_merges_and_learns_as_it_did(release, name):
    pytest.importorskip("sklearn")
    estimator, recorded = opened(release, name, "pickle"), RECORDED[release][name]
    _, parameters, data = cases.ESTIMATORS[name]
    asked, _ = data(ASKED)
    np.testing.assert_allclose(estimator.predict_proba(asked), recorded["saved"], atol=1e-9)
    assert {key: estimator.get_params()[key] for key in parameters} == parameters
    merged = (estimator + cases.fitted(name, LATER)).predict_proba(asked)
    # Release 0.1 recorded no merge, and for its estimator that is the same as learning.
    np.testing.assert_allclose(merged, recorded.get("merged", recorded["taught"]), atol=1e-9)
    estimator.partial_fit(*data(LATER))
    np.testing.assert_allclose(estimator.predict_proba(asked), recorded["taught"], atol=1e-9)
