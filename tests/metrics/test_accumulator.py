"""The accumulator against scikit-learn, and its laws."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as reference

import stream_nb as nb
from stream_nb.metrics import Decision, Metrics, Recent, outcomes_of


def two_classes(log_odds, truth):
    probabilities = np.column_stack([expit(-log_odds), expit(log_odds)])
    return outcomes_of(probabilities, np.arange(2), truth, probabilities.argmax(axis=1))


def sample(count, *, rate=0.3, scale=1.0, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = (rng.random(count) < rate).astype(int)
    return two_classes((rng.normal(size=count) + 1.5 * truth) * scale + shift, truth)


def counted(*parts, kind=Metrics):
    metrics = kind()
    for part in parts:
        metrics.add(part)
    return metrics


@pytest.mark.slow
@pytest.mark.parametrize("count", [300, 60_000])
@pytest.mark.parametrize("rate", [0.5, 0.008])
@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1, 0), (1e-6, 0), (1e-3, -5), (1, 30), (1, -400), (30, 0), (400, 0), (1e-3, -600)],
)
def test_areas_agree_wherever_probabilities_crowd(count, rate, scale, shift):
    outcomes = sample(count, rate=rate, scale=scale, shift=shift)
    metrics = counted(outcomes)
    for code, name in enumerate(["p_first", "p_second"]):
        report, truth = metrics.report([0, 1], code), outcomes["truth"] == code
        for ours, theirs in [
            (report.roc_auc, reference.roc_auc_score),
            (report.average_precision, reference.average_precision_score),
        ]:
            assert ours == pytest.approx(theirs(truth, outcomes[name]), abs=1e-3)


def test_the_threshold_table_is_exact_even_at_a_threshold():
    outcomes = sample(30_000, scale=4)
    outcomes["p_second"][::3] = outcomes["p_second"][::3].round(2)
    for row in counted(outcomes).report(["no", "yes"]).thresholds:
        flagged, truth = outcomes["p_second"] >= row["threshold"], outcomes["truth"] == 1
        assert row["true_positives"] == (flagged & truth).sum()
        assert row["false_positives"] == (flagged & ~truth).sum()
        assert row["recall"] == (flagged & truth).sum() / truth.sum()


def test_counts_agree_with_abstentions_and_a_class_that_the_model_lacks():
    rng = np.random.default_rng(1)
    labels = ["pear", "fig", "plum", "date"]
    truth = rng.integers(4, size=2000)
    codes = np.array([1, 0, 2])  # The model knows fig, pear and plum.
    probabilities = softmax(rng.normal(size=(2000, 3)) + 2 * (truth[:, None] == codes), axis=1)
    likeliest = probabilities.argmax(axis=1)
    decided = Decision(min_probability=0.6).answers(["fig", "pear", "plum"], probabilities).decided
    report = counted(outcomes_of(probabilities, codes, truth, likeliest, decided)).report(labels)

    true = [labels[code] for code in truth]
    said = [labels[codes[place]] if place >= 0 else "none" for place in decided]
    classes = sorted(labels)
    assert report.classes == classes
    assert report.abstained == (probabilities.max(axis=1) < 0.6).sum() > 0
    assert (report.confusion == reference.confusion_matrix(true, said, labels=classes)).all()
    assert report.accuracy == reference.accuracy_score(true, said)
    rates = reference.precision_recall_fscore_support(true, said, labels=classes, zero_division=0)
    for name, theirs in zip(["precision", "recall", "f1", "support"], rates, strict=True):
        assert list(getattr(report, name).values()) == theirs.tolist()
    chances = (probabilities * (truth[:, None] == codes)).sum(axis=1)
    assert report.log_loss == pytest.approx(-np.log(chances.clip(1e-6)).mean())
    gaps, bins = probabilities.max(axis=1) - (codes[likeliest] == truth), probabilities.max(axis=1)
    expected = np.abs(np.bincount((bins * 10).astype(int), gaps)).sum() / 2000
    assert report.calibration_error == pytest.approx(expected)
    assert report.roc_auc is report.thresholds is report.positive is None


LONG = sample(20_000, scale=5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Metrics, Recent])
@given(cuts=st.lists(st.integers(0, len(LONG)), max_size=3))
def test_cutting_and_saving_change_nothing(kind, cuts):
    metrics = kind()
    for part in np.split(LONG, sorted(cuts)):
        metrics = kind.from_state(json.loads(json.dumps(metrics.state())), 2)
        metrics.add(part)
    assert metrics.state() == counted(LONG, kind=kind).state()


@pytest.mark.slow
@given(cut=st.integers(0, len(LONG)))
def test_shards_with_their_own_codes_merge_to_the_whole(cut):
    merged = counted(LONG[cut:])
    merged.merge(pickle.loads(pickle.dumps(counted(LONG[:cut]).recoded([1, 0]))), [1, 0])
    ours, whole = merged.state(), counted(LONG).state()
    assert (ours["pairs"], ours["curves"]) == (whole["pairs"], whole["curves"])
    assert ours["totals"] == pytest.approx(whole["totals"])


def test_the_size_does_not_follow_the_stream_or_the_square_of_the_classes():
    assert len(json.dumps(counted(sample(300_000, scale=20)).state())) < 50_000
    outcomes = sample(10_000)
    outcomes["truth"] = outcomes["decided"] = np.arange(10_000)
    metrics = counted(outcomes)
    assert len(json.dumps(metrics.state())) < 10_000
    report = metrics.report(range(10_000))
    assert len(report.to_dict()["cells"]) == 10_000
    assert len(str(report).splitlines()) < 40


@pytest.mark.parametrize("kind", [Metrics, Recent])
def test_joining_and_dropping_classes(kind):
    outcomes = sample(6)
    outcomes["truth"], outcomes["decided"] = [0, 1, 2, 3, 4, 0], [1, 1, 2, 2, 4, 4]
    report = counted(outcomes, kind=kind).recoded([0, 0, 1, 2, -1]).report("abc")
    assert report.confusion.tolist() == [[2, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert (report.count, report.unanswered) == (5, 1)
    assert counted(outcomes, kind=kind).recoded([0, 0, 1, 1, 1]).report("ab").roc_auc is None


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(["ok", "fraud"], "fraud"), (["yes", "no"], "yes"), ([1, 0], 1), ([True, False], True)],
)
def test_the_positive_class_is_the_affirmative_or_else_the_rarer(labels, positive):
    assert counted(sample(100)).report(labels).positive == positive


def test_nothing_counted_gives_no_figures():
    for kind in Metrics, Recent:
        report = kind.from_state(kind().state()).report([])
        assert report.accuracy is report.log_loss is report.calibration_error is None
        assert json.loads(json.dumps(report.to_dict()))["confusion"] == []
        assert str(report).split() == ["labelled", "records", "0"]


def test_a_damaged_state_is_refused():
    state = counted(sample(50)).state()
    for change in [
        {"totals": [float("nan")] * 5},
        {"calibration": [[1]]},
        {"pairs": [0, "AAAA"]},
        {"pairs": [70, state["pairs"][1]]},
        {"curves": [state["curves"][0]]},
    ]:
        with pytest.raises(ValueError):
            Metrics.from_state(state | change)
    for kind in Metrics, Recent:
        with pytest.raises(ValueError):
            kind.from_state(counted(sample(50), kind=kind).state(), 1)


def test_a_printed_report_says_how_much_went_unanswered_at_the_start():
    events = [{"id": n, "colour": "red"} for n in range(10)]
    labels = [{"id": n, "ripe": True} for n in range(10)]
    records = [events[0], events[1], labels[0], labels[1], *events[2:], *labels[2:]]
    figures = nb.run(records, "ripe", id="id").metrics.figures()
    assert figures["accuracy"] == "80.00%"
    assert figures["unanswered at the start"] == "20.00%"
    assert figures["  accuracy of the rest"] == "100.00%"
