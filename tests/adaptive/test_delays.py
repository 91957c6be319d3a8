"""A model is right for the delay of its labels, and once it has stopped learning."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from tests.adaptive.streams import as_records, mixed, trained


def in_runs(count=6000):
    """The last label says more than the feature does, but only of the next few records."""
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.integers(2, size=count // 20), 20)
    return as_records(rng.normal(labels)[:, None]), labels.tolist()


RECORDS, LABELS = in_runs()
BEST_WITHOUT_RUNS = 0.69  # for two normals that are one standard deviation apart


def late_hits(model, delay, records=RECORDS, labels=LABELS):
    right = []
    with nb.Stream(model) as stream:
        for row, x in enumerate(records):
            answer = stream.predict(x, id=row)
            right.append(max(answer, key=answer.get, default=None) == labels[row])
            if row >= delay:
                stream.label(row - delay, labels[row - delay])
    return np.array(right)


def test_a_stream_with_prompt_labels_is_the_bare_loop():
    model = nb.AdaptiveBayes()
    assert late_hits(model, 0).mean() > 0.93
    assert model.to_bytes() == trained(RECORDS, LABELS).to_bytes()


@pytest.mark.parametrize("delay", [50, 500])
def test_a_stream_with_late_labels_stops_trusting_the_last_one(delay):
    model = nb.AdaptiveBayes()
    assert late_hits(model, delay)[2000:].mean() > BEST_WITHOUT_RUNS - 0.03
    assert abs(model.trust["last labels"]) < 0.05


def test_a_model_trained_on_history_takes_up_the_delay_of_a_live_stream():
    model = trained(RECORDS, LABELS)
    assert model.trust["last labels"] > 0.3
    assert late_hits(model, 200)[600:2000].mean() > BEST_WITHOUT_RUNS - 0.04


def test_with_late_labels_it_keeps_up_with_a_class_that_grows_more_common():
    rng, model, chances = np.random.default_rng(0), nb.AdaptiveBayes(), []
    labels = (rng.random(12_000) < np.linspace(0.02, 0.2, 12_000)).tolist()
    with nb.Stream(model) as stream:
        for row, x in enumerate(as_records(rng.normal(labels)[:, None])):
            chances.append(stream.predict(x, id=row).get(True, 0))
            if row >= 200:
                stream.label(row - 200, labels[row - 200])
    assert np.mean(chances[6000:]) == pytest.approx(np.mean(labels[6000:]), abs=0.012)
    totals = {y: e["prior"] + e["features"][0] for y, e in model.explain_one(x).items()}
    assert totals == pytest.approx(model.joint_log_likelihood(x))


@pytest.mark.parametrize("forgets", [True, False])
def test_a_storm_at_the_end_of_training_is_not_taken_for_the_climate(forgets):
    rng = np.random.default_rng(0)
    labels = rng.random(9000) < np.r_[np.full(5700, 0.2), np.full(300, 0.9), np.full(3000, 0.2)]
    table = pa.table({"x": rng.normal(labels)})
    model = nb.AdaptiveBayes(forgets=forgets)
    model.learn_many(table[:6000], labels[:6000])
    chances = model.predict_proba_many(table[6000:])["True"]
    assert np.mean(chances) == pytest.approx(0.2, abs=0.06)


def test_views_that_rest_wake_when_the_concept_changes():
    values = np.random.default_rng(0).normal(size=(20_000, 3))
    labels = (values[:, 0] + 0.4 * values[:, 2] > 0).tolist()
    model, examples = nb.AdaptiveBayes(), zip(as_records(values[:, :2]), labels, strict=True)
    for row, (x, y) in enumerate(examples):
        model.learn_one(x, y)
        if row > 1000 and model.trust["recent"] == 0:
            break
    assert model.trust["recent"] == 0
    for x, y in itertools.islice(examples, 30):
        model.learn_one(x, not y)
    assert model.trust["recent"] != 0


def test_a_stream_resumes_with_its_waiting_forecasts(tmp_path):
    records, labels = mixed(400)

    def feed(stream, rows):
        for row in rows:
            stream.predict(records[row], id=row)
            if row >= 30:
                stream.label(row - 30, labels[row - 30])

    with nb.Stream(nb.AdaptiveBayes()) as whole:
        feed(whole, range(400))
    for rows in range(200), range(200, 400):
        with nb.Stream(nb.AdaptiveBayes(), state=tmp_path) as resumed:
            feed(resumed, rows)
    assert resumed.model.trust == whole.model.trust
