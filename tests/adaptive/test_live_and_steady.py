"""A model answers live only while its labels are prompt, and otherwise alike through every door."""

import copy
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from river import evaluate, metrics, preprocessing

import stream_nb as nb
from tests.adaptive.streams import hits, trained
from tests.adaptive.test_delays import BEST_WITHOUT_RUNS, LABELS
from tests.adaptive.test_delays import RECORDS as NUMBERED

RECORDS = [{"x": x[0]} for x in NUMBERED]
REST = RECORDS[3000:3400]


@pytest.fixture
def live():
    model = nb.AdaptiveBayes()
    assert hits(model, RECORDS[:3000], LABELS[:3000]).mean() > 0.93
    return model


def steady_chances(model, records=REST):
    return model.predict_proba_many(pa.Table.from_pylist(records))["1"].to_pylist()


def is_steady(model, x, answer=None):
    answer = answer or model.predict_proba_one(x)
    return answer[1] == pytest.approx(steady_chances(model, [x])[0], abs=1e-12)


def in_rivers_loop(model, delay, records=RECORDS):
    pairs = zip(records, LABELS, strict=True)
    return evaluate.progressive_val_score(pairs, model, metrics.Accuracy(), delay=delay).get()


def test_a_model_that_has_stopped_learning_is_not_stuck_on_the_last_label(live):
    chances = np.array(steady_chances(live, RECORDS[3000:]))
    assert np.mean((chances > 0.5) == LABELS[3000:]) > BEST_WITHOUT_RUNS - 0.03


@pytest.mark.parametrize(
    "revive",
    [
        lambda model: nb.from_bytes(model.to_bytes()),
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.clone(include_attributes=True),
        lambda model: model.__iadd__(nb.AdaptiveBayes()),
        copy.copy,
    ],
)
def test_a_revived_or_merged_model_is_steady_until_it_learns_again(live, revive):
    expected, twin = steady_chances(live), revive(live)
    assert [twin.predict_proba_one(x)[1] for x in REST] == pytest.approx(expected, abs=1e-12)
    twin.learn_one(REST[-1], LABELS[3399])
    assert not is_steady(twin, RECORDS[3400])


def test_a_new_stream_or_run_answers_steady(live, tmp_path):
    expected = pytest.approx(steady_chances(live), abs=1e-12)
    live.save(base := tmp_path / "model.arrow")
    with nb.Stream(live) as stream:
        assert [stream.predict(x, id=row)[1] for row, x in enumerate(REST)] == expected
    rest = pa.Table.from_pylist(REST).append_column("y", pa.nulls(len(REST), pa.int64()))
    pq.write_table(rest, tmp_path / "rest.parquet")
    nb.run(tmp_path / "rest.parquet", "y", base=base, out=(out := tmp_path / "out.jsonl"))
    lines = map(json.loads, out.read_text().splitlines())
    assert [line["probabilities"]["1"] for line in lines] == expected


def test_a_second_question_ends_live_answers_but_a_repeated_one_does_not(live):
    before, first = live.to_bytes(), live.predict_proba_one(REST[0])
    assert not is_steady(live, REST[0], first)
    assert live.predict_proba_one(dict(REST[0])) == first
    assert is_steady(live, REST[1]) and is_steady(live, REST[0])
    assert live.to_bytes() == before


def test_explanations_add_up_to_live_and_to_steady_scores(live):
    for x in REST[:2]:
        totals = {y: e["prior"] + e["features"]["x"] for y, e in live.explain_one(x).items()}
        assert totals == pytest.approx(live.joint_log_likelihood(x))
        assert is_steady(live, x) == (x is REST[1])


def test_a_label_may_come_twice_but_one_that_was_not_asked_for_is_not_prompt(live):
    live.predict_one(REST[0])
    live.learn_one(REST[0], 1)
    live.learn_one(REST[0], 1)
    assert not is_steady(live, REST[1])
    live.learn_one(REST[1], 1)
    live.learn_one(REST[2], 1)
    assert is_steady(live, REST[3])


@pytest.mark.parametrize("delay", [3, 100])
@pytest.mark.parametrize("kind", ["number", "coin", "rare flag"])
def test_late_labels_in_rivers_loop_need_no_setting(kind, delay):
    """Where records repeat, a late label often looks like the answer to the latest question."""
    cut = {"coin": 0.5, "rare flag": 2.3}.get(kind)
    records = RECORDS if cut is None else [{"x": x["x"] > cut} for x in RECORDS]
    own, plain = (
        in_rivers_loop(nb.AdaptiveBayes(forgets=forgets), delay, records)
        for forgets in (True, False)
    )
    assert own > plain - 0.005
    if kind == "number":
        assert min(own, plain) > in_rivers_loop(nb.NaiveBayes(), delay) - 0.015


def test_labels_are_prompt_behind_a_scaler_that_changes_each_record_as_it_learns():
    assert in_rivers_loop(preprocessing.StandardScaler() | nb.AdaptiveBayes(), None) > 0.93


def test_a_stream_answers_steady_once_its_labels_stall_and_live_when_they_return(live):
    with nb.Stream(live) as stream:
        stream.learn(REST[0], 1)
        answers = [is_steady(live, x, stream.predict(x)) for x in REST[1:5]]
        assert answers == [False, True, True, True]
        stream.learn(REST[5], 1)
        assert not is_steady(live, REST[6], stream.predict(REST[6]))


def test_a_stream_that_labels_a_sample_promptly_answers_all_of_it_live():
    right = []
    with nb.Stream(nb.AdaptiveBayes()) as stream:
        for row, (x, y) in enumerate(zip(RECORDS, LABELS, strict=True)):
            answer = stream.predict(x, id=row)
            right.append(max(answer, key=answer.get, default=None) == y)
            if row % 3 == 0:
                stream.label(row, y)
    assert np.mean(right[2000:]) > 0.85


@pytest.mark.parametrize("cut", [5, 100, 152, 190])
def test_a_resumed_stream_is_live_or_steady_as_an_unbroken_one_is(cut, tmp_path):
    def feed(rows, state=None):
        answers = []
        with nb.Stream(trained(RECORDS[:600], LABELS[:600]), state=state) as stream:
            for row in rows:
                answers.append(stream.predict(RECORDS[600 + row], id=row))
                stream.model.predict_one(RECORDS[cut if state else 0])
                if 10 <= row < 150 or row >= 200:
                    stream.label(row - 10, LABELS[590 + row])
        return answers

    assert feed(range(cut), tmp_path) + feed(range(cut, 230), tmp_path) == feed(range(230))
