"""A stream that an earlier release stopped goes on to the result of one that never stopped."""

import copy
import csv
import dataclasses
import json
import math
import shutil

import pytest

import stream_nb as nb
from tests.released import states
from tests.released.cases import FILES
from tests.released.recorded import RECORDED, assert_answers, assert_holds, pinned
from tests.released.states import CASES, STOPPED_AT

# Release 0.2 passed over these events' later labels, which would now correct them. So that the
# results can be compared, those labels are sent as repeats of what it kept.
KEPT_LABELS = {
    **{name: {"e38": "c"} for name in ("labels", "stream", "serve")},
    "held": {},
    "silence": dict.fromkeys(["e26", "e27", "e50", "e54"], "a"),
    "stream_held": {"e27": "a", "e50": "a"},
    "serve_journal": {"e2": "b", "e7": "a"},
}


def with_one_status(outcome):
    """A label after silence was an orphan, and one that replaced a held label was repeated."""
    outcome = json.loads(json.dumps(outcome).replace('"orphan"', '"repeated"'))
    outcome["summary"]["silent"] -= outcome["summary"]["orphans"]  # It now ends the silence.
    corrected = outcome["summary"].pop("corrected", 0)
    for counts in outcome["counts"], outcome["summary"]:
        counts["repeated"] += counts.pop("orphans") + corrected
    return outcome


def of_kinds(*kinds):
    return [case for case in pinned("runs") if isinstance(CASES[case[1]], kinds)]


def marked(release, name):
    is_slow = name.startswith(("kafka", "serve", "followed"))
    return pytest.param(release, name, marks=[pytest.mark.slow] * is_slow)


@pytest.fixture
def folder(release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FILES / release / "runs" / name, tmp_path / name).relative_to(tmp_path)


def predictions(lines):
    """Each line as flat fields, so that its numbers can be compared nearly."""
    if lines[0].startswith("{"):
        return [row.pop("probabilities") | row for row in map(json.loads, lines)]
    rows = csv.DictReader(lines, delimiter="\t" if "\t" in lines[0] else ",")
    chances = ("probability", "P(")
    return [{k: float(v or 0) if k.startswith(chances) else v for k, v in r.items()} for r in rows]


def of_answers_only(whole):
    """Release 0.2 counted each unanswered record in the log loss, as if it had been given 1e-6."""
    whole = copy.deepcopy(whole)
    if "log_loss" in (summary := whole.get("summary", {})):
        for report in summary, summary["recent"]:
            count, unanswered = report["count"], report["unanswered"]
            loss = report["log_loss"] * count + unanswered * math.log(1e-6)
            report["log_loss"] = loss / (count - unanswered)
        whole["metrics"]["log_loss"] = summary["log_loss"]
    return whole


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), of_kinds(states.Run, states.Calls))
def test_its_model_opens_and_merges(release, name, folder):
    model = nb.load(folder / "state")
    assert_answers(states.answers(model), RECORDED[release]["runs"][name]["stopped"])
    shard = model.clone()
    shard.learn_one({"x": 1.0}, "new", t=1000 if name in ("forgetting", "gap", "stream") else None)
    merged = (model + shard).classes
    assert "new" in merged and [label for label in merged if label != "new"] == model.classes


@pytest.mark.parametrize(("release", "name"), [marked(*case) for case in pinned("runs")])
def test_it_resumes(release, name, folder, monkeypatch):
    monkeypatch.setattr(states, "KEPT_LABELS", KEPT_LABELS.get(name, {}))
    if name.startswith("kafka"):
        pytest.importorskip("confluent_kafka")
    recorded = RECORDED[release]["runs"][name]
    found, whole = CASES[name].go(folder, STOPPED_AT, None), of_answers_only(recorded["whole"])
    if name in ("held", "silence", "stream_held", "serve_journal"):
        found, whole = with_one_status(found), with_one_status(whole)
    if isinstance(CASES[name], states.Run | states.Calls):
        assert found["resumed_at"] == recorded["stopped_at"]
    assert (found["counts"], found.get("rejects")) == (whole["counts"], whole.get("rejects"))
    lines, whole_lines = (
        predictions(each["out"]) if each["out"] else [] for each in (found, whole)
    )
    assert [line["id"] for line in lines] == [line["id"] for line in whole_lines]
    if (release, name) == ("0.1", "adaptive"):  # It takes up the views that it lacked.
        assert found["model"]["weights"] == whole["model"]["weights"]
        assert found["metrics"] == pytest.approx(whole["metrics"], abs=0.1)
        return
    assert lines == [pytest.approx(line, abs=1e-6) for line in whole_lines]
    if "model" in whole:
        assert found["metrics"] == pytest.approx(whole["metrics"], rel=1e-6)
        assert_answers(found["model"], whole["model"])
    assert_holds(found, {part: whole[part] for part in ("summary", "replies") if part in whole})


@pytest.mark.parametrize(("release", "name"), [("0.1", "jsonl"), ("0.2", "jsonl")])
def test_any_label_for_an_id_that_it_learned_is_repeated(name, folder):
    with nb.Stream(state=folder / "state") as stream:
        before = stream.model.class_counts
        assert stream.label_many(["e2"] * 3, list("abc")) == ["repeated"] * 3
        assert stream.model.class_counts == before


@pytest.mark.parametrize(("release", "name"), [("0.2", "jsonl")])
def test_it_still_refuses_other_settings_and_another_file(name, folder):
    with pytest.raises(nb.StateError, match="other settings"):
        CASES[name].go(folder, STOPPED_AT, None, id="colour")
    with pytest.raises(nb.StateError, match="other settings"):
        CASES[name].go(folder, STOPPED_AT, None, model=nb.NaiveBayes(half_life=5))
    other = dataclasses.replace(CASES[name], records=states.disorderly)
    with pytest.raises((nb.SourceError, nb.StateError), match=r"new.source"):
        other.go(folder, STOPPED_AT, None)


@pytest.mark.parametrize(("release", "name"), [marked("0.2", "kafka")])
def test_it_still_refuses_another_cluster(name, folder):
    pytest.importorskip("confluent_kafka")
    other = dataclasses.replace(CASES[name], source=states.from_a_topic([1], "elsewhere"))
    with pytest.raises((nb.SourceError, nb.StateError), match="elsewhere"):
        other.go(folder, STOPPED_AT, None)
