import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import stream_nb as nb
from stream_nb.location import Location
from stream_nb.shards import plan
from stream_nb.shards.folds import fold_of
from tests.shards.support import assert_same_answers, one_stream, records


@pytest.mark.parametrize("folds", [2, 5])
def test_it_is_what_training_each_fold_from_scratch_gives(tmp_path, monkeypatch, folds):
    table, path = records(400), tmp_path / "trees.parquet"
    labels = ["yew", *table["label"].to_pylist()[1:]]  # No other fold can know of it.
    table = table.drop_columns("label").append_column("label", pa.array(labels))
    pq.write_table(table, path, row_group_size=50)
    monkeypatch.setattr(plan, "PIECE_ROWS", 100)
    report = nb.cross_validate(path, label="label", folds=folds)

    dealt = fold_of(Location.parse(str(path)).files()[0].fingerprint(), np.arange(1, 401), folds)
    truth, predicted, losses, accuracies = [], [], [], []
    for fold in range(folds):
        model, held_out = one_stream(table.filter(dealt != fold)), table.filter(dealt == fold)
        for x in held_out.to_pylist():
            truth.append(x.pop("label"))
            predicted.append(model.predict_one(x))
            losses.append(-np.log(max(model.predict_proba_one(x).get(truth[-1], 0), 1e-6)))
        size = len(held_out)
        accuracies.append(metrics.accuracy_score(truth[-size:], predicted[-size:]))

    assert report.classes == ["ash", "elm", "oak", "yew"]
    assert report.confusion.tolist() == metrics.confusion_matrix(truth, predicted).tolist()
    assert report.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert report.log_loss == pytest.approx(np.mean(losses))
    assert report.fold_accuracies == pytest.approx(accuracies)
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for ours, theirs in zip([report.precision, report.recall, report.f1], expected, strict=False):
        assert list(ours.values()) == pytest.approx(theirs)
    assert_same_answers(report.model, one_stream(table), table)


def test_each_record_is_learned_once(shards, table):
    learned = []

    class Counting(nb.NaiveBayes):
        def learn_read(self, X, y, w=None, t=None):
            learned.append(len(y))
            super().learn_read(X, y, w, t)

    nb.cross_validate(shards, Counting(), label="label", folds=10)
    assert sum(learned) == len(table)


@pytest.mark.parametrize("period", [2, 5, 64])
def test_folds_do_not_follow_a_period_in_the_data(period):
    dealt = fold_of("ab" * 16, np.arange(0, 10_000 * period, period), 4)
    assert np.bincount(dealt.astype(int)) == pytest.approx([2500] * 4, rel=0.1)


def test_the_report_keeps_a_label_from_driving_the_terminal(tmp_path):
    pq.write_table(pa.table({"x": range(60), "label": ["\x1b[2J", "b"] * 30}), tmp_path / "1")
    text = str(nb.cross_validate(tmp_path, label="label", folds=2))
    assert "\x1b" not in text
    assert "[2J" in text


def test_too_few_records_or_folds_are_refused(tmp_path):
    (tmp_path / "1.csv").write_text("x,label\n1,a\n2,b\n")
    with pytest.raises(ValueError, match="2 records are too few for 3 folds"):
        nb.cross_validate(tmp_path, label="label", folds=3)
    with pytest.raises(ValueError, match="folds must be from 2"):
        nb.cross_validate(tmp_path, label="label", folds=1)


def drifting(size=400):
    """The meaning of the colours is swapped half way, and the rows are in no order of time."""
    t = np.random.default_rng(0).permutation(size)
    colours = np.array(["red", "blue"])[t % 2]
    return pa.table({"t": t, "colour": colours, "label": (t % 2 == 0) ^ (t >= size // 2)})


def test_with_a_time_each_period_is_tested_on_those_before_it(tmp_path):
    table = drifting()
    for part in range(2):
        pq.write_table(table.slice(200 * part, 200), tmp_path / f"{part}.parquet")
    report = nb.cross_validate(tmp_path, label="label", time="t", folds=3)
    assert [period["start"] for period in report.periods] == [100, 200, 300]
    for period in report.periods:
        before, t = period["start"], table["t"].to_numpy()
        model = one_stream(table.filter(t < before).drop_columns("t"))
        own = nb.evaluate(table.filter((before <= t) & (t < before + 100)), model, label="label")
        expected = {"count": 100, "accuracy": own.accuracy, "log_loss": own.log_loss}
        assert period == pytest.approx({"start": before, **expected})
    assert report.fold_accuracies == [1, 0, 0]
    assert (report.count, report.fold_kind) == (300, "forward")
    assert "3 forward folds" in str(report)
    assert sum(report.model.class_counts.values()) == 400
    assert "3 random folds" in str(nb.cross_validate(tmp_path, label="label", folds=3))


def test_an_adaptive_model_does_not_see_the_future_either(tmp_path):
    pq.write_table(drifting(), tmp_path / "1.parquet")
    report = nb.cross_validate(tmp_path, nb.AdaptiveBayes(), label="label", time="t", folds=3)
    assert report.fold_accuracies[:2] == [1, 0]


def test_records_of_one_time_stay_in_one_period(tmp_path):
    days = ["2024-03-01"] * 90 + ["2024-03-02", "2024-03-03"] * 4 + [""]
    lines = [f"{day},{number % 2},{number % 2}\n" for number, day in enumerate(days)]
    (tmp_path / "1.csv").write_text("t,x,label\n" + "".join(lines))
    report = nb.cross_validate(tmp_path, label="label", time="t", folds=2)
    assert [period["count"] for period in report.periods] == [4, 5]
    assert "2024-03-02 00:00:00" in str(report)
    with pytest.raises(ValueError, match="needs 4 periods, but the records have only 3"):
        nb.cross_validate(tmp_path, label="label", time="t", folds=3)
