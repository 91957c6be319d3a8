"""A released model still knows how its data was read, and which files it holds."""

import pytest

import stream_nb as nb
from tests.released import readings
from tests.released.cases import SAVED
from tests.released.readings import CASES
from tests.released.recorded import RECORDED, assert_answers, opened, pinned

EVERY_CASE = pytest.mark.parametrize(("release", "name"), pinned("readings"))


@pytest.fixture(params=["arrow", "pickle"])
def model(request, release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return opened(release, name, request.param)


@pytest.mark.slow
@EVERY_CASE
def test_it_reads_as_it_did_and_again_once_saved_anew(release, name, model):
    case, recorded = CASES[name], RECORDED[release]["readings"][name]
    assert_answers(case.answers(model), recorded["saved"])
    assert_answers(case.answers(nb.from_bytes(model.to_bytes())), recorded["saved"])


@pytest.mark.slow
@EVERY_CASE
def test_it_merges_with_a_new_shard_that_had_the_same_flags(release, name, model):
    case, recorded = CASES[name], RECORDED[release]["readings"][name]
    assert_answers(case.answers(model + case.shard()), recorded["merged"])


@pytest.mark.slow
@EVERY_CASE
@pytest.mark.parametrize("learn", [readings.by_run, readings.by_train])
def test_it_learns_another_file_without_its_flags(release, name, model, learn):
    case, recorded = CASES[name], RECORDED[release]["readings"][name]
    # Release 0.2's `train` merged into an adaptive base, where it now goes on as `run` does.
    expected = recorded["by_run" if name == "run_adaptive" else learn.__name__]
    assert_answers(case.answers(case.taught(learn, model)), expected)


@pytest.mark.parametrize(
    ("release", "name"),
    [case for case in pinned("readings") if case[1] in ("train_european", "train_and_run")],
)
def test_it_refuses_a_file_that_it_holds(name, model):
    case = CASES[name]
    renamed = case.source(SAVED).rename(f"renamed{case.suffix}")
    for holder in model, nb.from_bytes(model.to_bytes()):
        with pytest.raises(nb.MergeError, match="renamed"):
            readings.by_train(renamed, holder)
