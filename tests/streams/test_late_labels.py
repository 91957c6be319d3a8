"""Late labels from files and iterables. The room's rules are in test_state_machine.py."""

import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from tests.streams.running import events, learned_by, with_late_labels, write


@pytest.mark.parametrize("delay", [1, 150])
def test_labels_reach_events_of_earlier_blocks(tmp_path, small_blocks, delay):
    records = events(900)
    source = write(tmp_path / "in.jsonl", with_late_labels(records, delay))
    summary = nb.run(source, "y", id="id")
    assert (summary.predicted, summary.learned, summary.waiting) == (900, 900 - delay, delay)
    assert learned_by(summary.model) == learned_by(nb.run(records[:-delay], "y").model)


def test_csv_and_parquet_bring_late_labels_too(tmp_path):
    stream = with_late_labels(events(300), 5)
    columns = {name: [record.get(name) for record in stream] for name in ("id", "x", "c", "y")}
    columns["x"] = [math.nan if x is None else x for x in columns["x"]]
    pq.write_table(pa.table(columns), tmp_path / "in.parquet", row_group_size=100)
    lines = [",".join(str(record.get(name, "")) for name in columns) for record in stream]
    (tmp_path / "in.csv").write_text("\n".join(["id,x,c,y", *lines]))
    expected = nb.run(stream, "y", id="id")
    for name in "in.csv", "in.parquet":
        summary = nb.run(tmp_path / name, "y", id="id")
        assert (summary.learned, summary.log_loss) == (295, expected.log_loss)


def test_a_late_label_is_learned_at_its_events_time():
    records = [{"id": 1, "x": 1, "t": 0}, {"x": 2, "y": "b", "t": 2}, {"id": 1, "y": "a", "t": 9}]
    model = nb.run(records, "y", id="id", time="t", model=nb.NaiveBayes(half_life=1)).model
    assert model.class_counts == pytest.approx({"a": 0.25, "b": 1})


def test_the_baselines_do_not_see_the_future():
    records = [{"id": 1, "x": 1}, {"id": 2, "x": 1}, {"id": 1, "y": "a"}, {"id": 2, "y": "a"}]
    summary = nb.run(records, "y", id="id")
    assert summary.accuracy == summary.majority_accuracy == summary.previous_label_accuracy == 0


def test_an_age_in_time_needs_a_time():
    with pytest.raises(ValueError, match="line 1: the event has no time"):
        nb.run([{"id": 1, "x": 1}], "y", id="id", time="t", max_age=5)


def test_a_column_from_past_the_checkpoint_does_not_lend_its_name(tmp_path):
    waiting = [{"id": key, "a": key % 7} for key in range(1200)]
    with pytest.raises(nb.SourceError, match="'bad'"):
        nb.run([*waiting, {"a": "bad"}, {"unread": 1}], "y", id="id", state=tmp_path)
    rest = [{"id": 5000, "a": 1, "b": 5, "y": "p"}, {"id": 3, "y": "q"}]
    model = nb.run(rest, "y", id="id", state=tmp_path).model
    assert list(model.families) == ["a", "b"]


def test_probabilities_are_judged_only_where_there_was_an_answer():
    stream = nb.Stream()
    for key in range(100):
        stream.predict({"c": "pq"[key % 2]}, id=key)
    stream.label_many(range(100), ["a", "b"] * 50)
    assert stream.summary().log_loss is None and "log loss" not in str(stream.summary())
    chances = [stream.predict({"c": "pq"[key % 2]}, id=key)["ab"[key % 2]] for key in range(10)]
    stream.label_many(range(10), ["a", "b"] * 5)
    summary = stream.summary()
    assert (summary.unanswered, summary.roc_auc, summary.recent.roc_auc) == (100, 1, 1)
    for report in summary, summary.metrics, summary.recent:
        assert report.log_loss == pytest.approx(-math.log(chances[0]))


def test_the_baselines_start_from_the_base_and_keep_to_it_after_a_restart(tmp_path):
    model = nb.NaiveBayes()
    model.learn_many([[0]] * 12, ["rare"] * 2 + ["usual"] * 10)
    for labels in ["usual", "rare", "rare"], ["rare", "usual"]:
        with nb.Stream(model, state=tmp_path) as stream:
            stream.learn_many([[0]] * len(labels), labels)
    summary = stream.summary()
    assert (summary.majority_accuracy, summary.previous_label_accuracy) == (2 / 5, 3 / 5)
