"""The waiting room, against a plain loop over dicts."""

import collections
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.streams import job
from tests.streams.running import events, read, with_late_labels, write

IDS, LABELS = st.integers(0, 5), st.sampled_from("ab")
TIMES = st.integers(0, 12)
EVENTS = st.fixed_dictionaries(
    {"n": st.integers(-1, 6), "at": TIMES},
    optional={"id": IDS, "y": LABELS, "c": st.sampled_from("pq")},
)
WAITING = st.fixed_dictionaries({"n": st.integers(0, 6), "at": TIMES, "id": IDS})
LATE_LABELS = st.fixed_dictionaries({"id": IDS, "y": LABELS}, optional={"at": TIMES})
COUNTS = "learned", "rejected", "expired", "orphans", "repeated", "replaced"


def by_hand(records, model, max_waiting, max_age, timed):
    waiting, labelled, lines, clock = {}, {}, [], -math.inf
    counts = collections.Counter()

    def expire():
        while waiting and (len(waiting) > max_waiting or is_stale(next(iter(waiting.values())))):
            del waiting[next(iter(waiting))]
            counts["expired"] += 1

    def is_stale(event):
        return max_age is not None and clock - event["at"] > max_age

    def learn(key, event, y):
        counts.update(learned=1, hits=event["prediction"] == y)
        counts["loss"] -= math.log(max(event["probabilities"].get(y, 0), 1e-6))
        model.learn_one(event["x"], y)
        if key is not None:
            labelled.pop(key, None)
            labelled[key] = True
            if len(labelled) > max_waiting:
                del labelled[next(iter(labelled))]

    for number, record in enumerate(records):
        key, y = record.get("id"), record.get("y")
        x = {name: record[name] for name in ("n", "c") if name in record}
        if x.get("n", 0) < 0:
            counts["rejected"] += 1
            continue
        at = record.get("at", -math.inf) if timed else number
        if at > clock:
            clock = at
            expire()
        event = waiting.pop(key, None)
        if x:
            counts["replaced"] += event is not None
            line = {"prediction": model.predict_one(x), "probabilities": model.predict_proba_one(x)}
            lines.append({"id": key, **line})
            if y:
                learn(key, {"x": x, **line}, y)
            elif key is not None:
                waiting[key] = {"x": x, "at": at, **line}
                expire()
        elif event and not is_stale(event):
            learn(key, event, y)
        else:
            counts["repeated" if key in labelled and not event else "orphans"] += 1
            counts["expired"] += event is not None
    return lines, counts, len(waiting)


@settings(max_examples=100)
@given(
    st.lists(EVENTS | WAITING | LATE_LABELS, min_size=8, max_size=40),
    st.integers(1, 6),
    st.none() | st.integers(1, 8),
    st.booleans(),
    st.sampled_from([1, 3, 1000]),
)
def test_any_stream_in_any_steps(tmp_path_factory, records, max_waiting, max_age, timed, step):
    folder, model = tmp_path_factory.getbasetemp(), nb.NaiveBayes(features={"n": nb.Poisson()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "STEP_ROWS", step)
        summary = nb.run(
            *(records, "y"),
            **{"model": model.clone(), "id": "id", "time" if timed else "ignore": "at"},
            **{"max_waiting": max_waiting, "max_age": max_age},
            **{"out": folder / "late.jsonl", "rejects": folder / "late-rejects.jsonl"},
        )
    lines, counts, waiting = by_hand(records, model, max_waiting, max_age, timed)
    assert read(folder / "late.jsonl") == lines
    assert {name: getattr(summary, name) for name in COUNTS} == {n: counts[n] for n in COUNTS}
    assert summary.waiting == waiting
    assert summary.model.to_bytes() == model.to_bytes()
    if counts["learned"]:
        assert summary.accuracy == counts["hits"] / counts["learned"]
        assert summary.log_loss == pytest.approx(counts["loss"] / counts["learned"])


@pytest.mark.parametrize("delay", [1, 150])
def test_labels_reach_events_of_earlier_blocks(tmp_path, small_blocks, delay):
    records = events(900)
    source = write(tmp_path / "in.jsonl", with_late_labels(records, delay))
    summary = nb.run(source, "y", id="id")
    assert (summary.predicted, summary.learned, summary.waiting) == (900, 900 - delay, delay)
    assert summary.model.to_bytes() == nb.run(records[:-delay], "y").model.to_bytes()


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
