"""What a run meets when nobody is watching. Each remedy that a message names is followed."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stream_nb as nb
from tests.streams.running import (
    as_lines,
    events,
    invoke,
    learned_by,
    read,
    wait_for,
    with_late_labels,
    write,
)


def timed(count, step=60, start=1_700_000_000):
    return [record | {"t": start + step * n} for n, record in enumerate(events(count))]


def late(records, delay):
    """Each label comes with the time of the event before it."""
    stream, now = [], None
    for record in with_late_labels(records, delay):
        now = record.get("t", now)
        stream.append(record | {"t": now})
    return stream


def fraud(count, seed=0):
    """A row a minute. One in ten is fraud, and only those are labelled, within half an hour."""
    choose, records = random.Random(seed), []
    for key in range(count):
        is_fraud = choose.random() < 0.1
        records.append({"id": key, "t": 60 * key, "amount": choose.gauss(2 * is_fraud, 1)})
        if is_fraud:
            records.append({"id": key, "t": 60 * key + choose.randrange(1, 1800), "y": "fraud"})
    return sorted(records, key=lambda record: record["t"])


def summary_of(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout), result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [[0], [1], [200], [200, 201, 202], [50, 300], [599]])
@pytest.mark.parametrize("jump", [1_700_000_000_000, 7 * 86_400])
def test_wrong_times_move_neither_clock(caplog, wrong, jump):
    def outcome(records):
        model = nb.NaiveBayes(half_life=3600)
        return nb.run(late(records, 5), "y", id="id", time="t", max_age="1h", model=model)

    clean = outcome(timed(600))
    assert not caplog.text
    records = timed(600)
    for n in wrong:
        records[n]["t"] += jump
    spoilt = outcome(records)
    assert "far ahead" in caplog.text
    assert spoilt.learned >= clean.learned - 10
    assert spoilt.model.class_counts == pytest.approx(clean.model.class_counts, rel=0.06)


def test_a_wrong_time_is_named_by_its_line(tmp_path):
    records = timed(300)
    records[99]["t"] += 365 * 86_400
    flags = "--label", "y", "--time", "t", "--half-life", "1d"
    _, warnings = summary_of(write(tmp_path / "in.jsonl", records), *flags)
    assert "in.jsonl, line 100: the time" in warnings


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_any_number_of_times_in_a_smaller_unit_cost_nothing(caplog, unit):
    records, flags = timed(300), {"label": "y", "time": "t"}
    expected = nb.run(records, model=nb.NaiveBayes(half_life="1d"), **flags).model
    for record in records[100:130]:
        record["t"] *= unit
    model = nb.run(records, model=expected.clone(), **flags).model
    assert not caplog.text
    assert model.class_counts == pytest.approx(expected.class_counts)


@pytest.mark.parametrize("wrong", [0, 1, 5])
def test_a_wrong_time_costs_a_short_stream_no_other_label(wrong):
    records = timed(15)
    records[wrong]["t"] += 7 * 86_400
    stream = with_late_labels(records, 3)
    assert nb.run(stream, "y", id="id", time="t", max_age="1d").learned >= 12 - wrong


def test_a_short_stream_follows_a_modest_jump_at_once_and_a_long_one_at_its_end():
    with nb.Stream(max_age="1h", silence_means="no") as stream:
        for key, t in enumerate([0, 60, 120, 7200]):
            stream.predict({"x": 1}, id=key, t=t)
        assert stream.summary().learned == 3
        for t in 1e7, 1e7 + 60:
            stream.predict({"x": 1}, id=t, t=t)
        assert stream.summary().learned == 3
    assert stream.summary().learned == 4


def test_a_long_run_of_wrong_times_is_undone(caplog):
    records = timed(600)
    for record in records[200:230]:
        record["t"] += 365 * 86_400
    model = nb.run(records, "y", time="t", model=nb.NaiveBayes(half_life=3600)).model
    assert "goes back" in caplog.text
    assert sum(model.class_counts.values()) == pytest.approx(87, abs=3)


@pytest.mark.parametrize("restart", [None, 204])
def test_a_real_gap_is_followed_exactly(tmp_path, caplog, restart):
    records = timed(200) + timed(30, start=1_700_000_000 + 30 * 86_400)
    expected = nb.NaiveBayes(half_life="7d")
    for record in records:
        expected.learn_one({"x": record["x"], "c": record["c"]}, record["y"], t=record["t"])
    for part in (records[:restart], records[restart:])[: 1 + bool(restart)]:
        caplog.clear()
        model = nb.run(part, "y", time="t", model=expected.clone(), state=tmp_path).model
    assert model.class_counts == pytest.approx(expected.class_counts)
    assert model.predict_proba_one({"x": 1}) == pytest.approx(expected.predict_proba_one({"x": 1}))
    assert not caplog.text


def test_a_half_life_of_seconds_is_offered_in_days(tmp_path):
    source, flags = write(tmp_path / "in.jsonl", timed(500, 3600)), ("--label", "y", "--time", "t")
    assert "7d" in summary_of(source, *flags, "--half-life", 7)[1]
    assert not summary_of(source, *flags, "--half-life", "7d")[1]
    dated = [{"t": "2024-03-01T09:30:00Z", "x": 1, "y": "a"}]
    refusal = invoke(write(tmp_path / "dated.jsonl", dated), *flags, "--half-life", 7)
    assert refusal.exit_code and "--half-life 7d" in refusal.stderr
    with pytest.raises(ValueError, match="half_life='7d'"):
        nb.run(dated, "y", time="t", model=nb.NaiveBayes(half_life=7))
    assert "needs --time" in invoke(source, "--label", "y", "--half-life", "7d").stderr


def test_only_positives_then_silence_on_the_same_state(tmp_path):
    records, source = fraud(4000), tmp_path / "in.jsonl"
    flags = source, "--label", "y", "--id", "id", "--time", "t", "--state", tmp_path / "state"
    write(source, records[:2000])
    assert "--silence-means" in summary_of(*flags)[1]
    write(source, records)
    summary, _ = summary_of(*flags, "--silence-means", "fine", "--max-age", "1h")
    counts = nb.load(tmp_path / "state").class_counts
    assert counts["fraud"] / sum(counts.values()) == pytest.approx(0.1, abs=0.015)
    assert summary["learned"] + summary["waiting"] == 4000
    assert summary["silent"] == counts["fine"]


def test_a_full_room_keeps_the_classes_in_proportion(caplog):
    flags = {"id": "id", "time": "t", "max_age": "1h", "silence_means": "fine"}
    summary = nb.run(fraud(9000), "y", max_waiting=20, **flags)
    assert "`max_waiting`" in caplog.text and summary.overflowed > 5000
    assert summary.model.class_counts["fraud"] / summary.learned == pytest.approx(0.1, abs=0.015)
    assert nb.run(fraud(9000), "y", max_waiting=100, **flags).overflowed == 0


def test_a_label_after_silence_corrects_it():
    flags = {"id": "id", "time": "t", "silence_means": "fine"}
    summary = nb.run(fraud(500), "y", max_age="10m", **flags)
    reported = sum("y" in record for record in fraud(500))
    assert summary.corrected > 0 == summary.orphans
    assert summary.model.class_counts["fraud"] + summary.held == reported
    assert summary.silent == summary.model.class_counts["fine"]


@pytest.mark.parametrize(
    ("written", "silence", "classes"),
    [
        ("1", "0", [0, 1]),
        ("1.0", "0.0", [0, 1]),
        ("true", "false", [False, True]),
        ("fraud", "0", ["0", "fraud"]),
    ],
)
@pytest.mark.parametrize("waits", [True, False])
def test_silence_has_the_type_of_the_other_labels(tmp_path, written, silence, classes, waits):
    lines = [f"{key},{key % 5},{written * (key % 5 == 4)}" for key in range(50)]
    (tmp_path / "in.csv").write_text("\n".join(["id,x,y", *lines]))
    flags = ("--id", "id", "--max-age", 2) if waits else ("--ignore", "id")
    summary, _ = summary_of(tmp_path / "in.csv", "--label", "y", "--silence-means", silence, *flags)
    assert list(map(repr, summary["classes"])) == list(map(repr, classes))


@pytest.mark.parametrize("waiting", [{"id": "id", "max_age": 5}, {"ignore": "id"}])
@pytest.mark.parametrize(
    ("classes", "silence", "is_told"),
    [
        (["fine", "fraud"], "ok", True),
        (["fine", "fraud"], "fine", False),
        ([0, 1], "0", False),
        (["fraud"], "fine", False),
    ],
)
def test_a_silent_label_that_a_trained_model_lacks_is_told(
    caplog, waiting, classes, silence, is_told
):
    model = nb.NaiveBayes()
    for label in classes:
        model.learn_one({"amount": 1.0}, label)
    nb.run([{"id": 1, "amount": 2.0}], "y", model=model, silence_means=silence, **waiting)
    assert ("is not among the model's classes" in caplog.text) == is_told


def test_a_label_may_come_first_and_with_notes():
    records = [
        {"id": 1, "subject": "refund"},
        {"id": 2, "y": "sales", "desk": "bo"},
        {"id": 1, "y": "billing", "desk": "ann"},
        {"id": 2, "subject": "quote"},
        {"id": 1, "y": "billing", "desk": "bo"},
    ]
    summary = nb.run(records, "y", id="id")
    assert (summary.learned, summary.orphans, summary.repeated, summary.replaced) == (2, 0, 1, 0)
    assert list(summary.model.families) == ["subject"]


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [None, "events", "labels"])
def test_labels_of_their_own_give_what_one_file_would(tmp_path, small_blocks, wrong):
    records = fraud(1500)
    own = {"events": [r for r in records if "y" not in r]}
    own["labels"] = [r | {"by": "bank"} for r in records if "y" in r]
    if wrong:
        own[wrong][40] = own[wrong][40] | {"t": 1e12}
    lines = [f"{r['id']},{r['y']},{r['t']},{r['by']}" for r in own["labels"]]
    (tmp_path / "labels.csv").write_text("\n".join(["id,y,t,by", *lines, "7,fraud,never,bank"]))
    flags = {"id": "id", "time": "t", "max_age": "1h", "silence_means": "fine"}
    merged = nb.run(
        *(write(tmp_path / "events.jsonl", own["events"]), "y"),
        **{"labels": tmp_path / "labels.csv", "rejects": tmp_path / "bad.jsonl", **flags},
    )
    expected = nb.run(sorted(records, key=lambda r: (r["t"], "y" in r)), "y", **flags)
    assert merged.model.class_counts == expected.model.class_counts
    assert wrong or merged.metrics == expected.metrics
    assert [line["file"] for line in read(tmp_path / "bad.jsonl")] == [str(tmp_path / "labels.csv")]


@pytest.mark.slow
def test_labels_wait_for_a_followed_log_of_events_that_lags(tmp_path):
    records, stop = fraud(600), threading.Event()
    stream = [r for r in records if "y" not in r]
    flags = {"id": "id", "time": "t", "max_age": "1h", "silence_means": "fine"}
    flags["labels"] = write(tmp_path / "labels.jsonl", [r for r in records if "y" in r])
    source, state = write(tmp_path / "events.jsonl", stream[:200]), tmp_path / "state"

    def saved():
        return nb.streams.saved_summary(state) if (state / "checkpoint.arrow").exists() else None

    with ThreadPoolExecutor(1) as pool:
        live = {"follow": True, "state": state, "checkpoint_every": 0.01, "stop": stop}
        running = pool.submit(nb.run, source, "y", **flags, **live)
        try:
            wait_for(lambda: (summary := saved()) and summary.orphans)
            with open(source, "a") as log:
                log.write(as_lines(stream[200:]))
            wait_for(lambda: saved().records == len(records))
        finally:
            stop.set()
    followed, afterwards = running.result(), nb.run(source, "y", **flags)
    assert (followed.orphans, followed.held) == (0, afterwards.held)
    assert followed.model.class_counts == afterwards.model.class_counts


def test_an_id_column_warns_once_and_can_be_ignored_on_resuming(tmp_path):
    records = [r | {"user": f"u{n}"} for n, r in enumerate(events(900))]
    (tmp_path / "s.toml").write_text('nominal = {family = "Categorical", max_categories = 100}')
    source, state = write(tmp_path / "in.jsonl", with_late_labels(records, 9)[:999]), tmp_path / "s"
    flags = (
        source,
        "--label",
        "y",
        "--id",
        "id",
        "--state",
        state,
        "--settings",
        tmp_path / "s.toml",
    )
    summary, warnings = summary_of(*flags)
    assert warnings.count("limit of 100") == 1 and summary["learned"] > 480
    write(source, with_late_labels(records, 9))
    summary, _ = summary_of(*flags, "--ignore", "user", "--max-waiting", 50)
    expected = nb.run(source, "y", id="id", ignore="user").model
    assert summary["learned"] == 891
    assert learned_by(nb.load(state)) == learned_by(expected)


@pytest.mark.parametrize(
    "remedy", [("--categorical", "x"), ("--missing", "n/k"), ("--ignore", "x")]
)
def test_a_word_among_numbers_has_remedies_that_keep_the_state(tmp_path, remedy):
    lines = [f"{n % 7},{'pq'[n % 2]},{'ab'[n % 2]}" for n in range(1200)]
    (tmp_path / "in.csv").write_text("\n".join(["x,c,y", *lines, "n/k,p,a", "3,q,b"]))
    flags = tmp_path / "in.csv", "--label", "y", "--state", tmp_path / "state"
    assert "line 1202" in invoke(*flags).stderr
    summary, _ = summary_of(*flags, *remedy)
    assert (summary["resumed_at"], summary["learned"]) == (1200, 1202)
    assert sum(row["count"] for row in nb.load(tmp_path / "state").table("c")) == 1202


def test_an_outlier_costs_no_more_than_its_own_record(tmp_path):
    records = events(400)
    records[250]["x"] = 2147483647
    flags = write(tmp_path / "in.jsonl", records), "--label", "y"
    plain, warnings = summary_of(*flags)
    marked, _ = summary_of(*flags, "--missing", 2147483647)
    assert abs(plain["accuracy"] - marked["accuracy"]) < 1.5 / 400 and not warnings


def test_a_new_source_keeps_the_waiting_events_and_is_read_once(tmp_path):
    stream, flags = with_late_labels(events(200), 30), {"id": "id", "state": tmp_path / "state"}
    flags["out"], night = tmp_path / "out.jsonl", tmp_path / "night.jsonl"
    nb.run(write(tmp_path / "first.jsonl", stream[:100]), "y", **flags)
    with pytest.raises(ValueError, match="new_source=True"):
        nb.run(write(night, stream[100:250]), "y", **flags)
    for part in stream[100:250], stream[100:250], stream[250:]:
        summary = nb.run(write(night, part), "y", new_source=True, **flags)
    assert summary.metrics == nb.run(stream, "y", id="id", out=tmp_path / "whole.jsonl").metrics
    assert read(flags["out"]) == read(tmp_path / "whole.jsonl")
    assert nb.run(night, "y", **flags).records == len(stream)


def test_the_next_file_of_labels_finds_the_events_that_wait(tmp_path):
    source = write(tmp_path / "events.jsonl", [{"id": n, "x": n} for n in range(6)])
    flags = {"id": "id", "state": tmp_path / "state", "out": tmp_path / "out.jsonl"}
    for day in 0, 1, 1, 2:
        labels = write(tmp_path / f"{day}.jsonl", [{"id": 2 * day + n, "y": n} for n in (0, 1)])
        summary = nb.run(source, "y", labels=labels, new_source=bool(day), **flags)
    assert (summary.records, summary.learned, len(read(flags["out"]))) == (12, 6, 6)


def test_labels_that_would_be_passed_over_or_misread_are_told(tmp_path, caplog):
    source = write(tmp_path / "events.jsonl", [{"id": 1, "x": 1, "y": "a"}])
    nb.run(source, "y", id="id", labels=write(tmp_path / "labels.jsonl", [{"id": 1, "y": "b"}]))
    assert "labels of its own" in caplog.text
    records = [{"id": 1, "at": 5, "colour": "red"}, {"id": 1, "at": 6, "y": "a"}]
    nb.run(records, "y", id="id")
    assert "both have ['at']" in caplog.text
    assert list(nb.run(records, "y", id="id", ignore="at").model.families) == ["colour"]


def test_held_labels_are_learned_when_holding_ends(tmp_path):
    assert nb.run(events(9), "y", id="id", max_age=20, hold_labels=True, state=tmp_path).held == 9
    assert nb.run([], "y", id="id", state=tmp_path).learned == 9


def test_a_base_that_the_source_has_nothing_for_is_told(snapshot, caplog):
    nb.run(events(9), "y", base=snapshot)
    assert "none of the model's features" in caplog.text


def test_labels_that_find_no_event_are_told(tmp_path, caplog):
    source = write(tmp_path / "events.jsonl", [{"id": f"t{n}", "x": n} for n in range(20)])
    for prefix in "T", "t":
        caplog.clear()
        labels = [{"id": f"{prefix}{n}", "y": n % 2} for n in range(20)] + [{"id": "t0"}]
        nb.run(source, "y", id="id", labels=write(tmp_path / "labels.jsonl", labels))
        assert ("20 labels have found no event" in caplog.text) == (prefix == "T")


def test_a_label_from_long_ago_hurries_no_other(tmp_path):
    source = write(tmp_path / "in.jsonl", [{"id": n, "t": 60 * n, "x": 1} for n in range(1, 400)])
    labels = [{"id": n, "t": 60 * n + 600, "y": n % 3} for n in range(20, 400, 20)]
    labels[7]["t"] = 0
    flags = {"id": "id", "time": "t", "max_age": "1h", "labels": write(tmp_path / "l", labels)}
    assert nb.run(source, "y", **flags).learned >= len(labels) - 1


def test_numbers_that_become_text_stay_the_same_labels_and_ids(tmp_path):
    source, first = tmp_path / "in.jsonl", [{"id": 1, "x": 1}, {"id": 2, "x": 2, "y": 0}]
    flags = source, "--label", "y", "--id", "id", "--state", tmp_path / "s", "--out", tmp_path / "o"
    summary_of(write(source, first), *flags[1:])
    write(source, [*first, {"id": "e3", "x": 3, "y": "other"}, {"id": 1, "y": 0}])
    assert "--string" in invoke(*flags).stderr
    summary, _ = summary_of(*flags, "--string", "y", "--string", "id")
    assert nb.load(tmp_path / "s").class_counts == summary["support"] == {"0": 2, "other": 1}


def test_a_clock_that_needs_other_flags_names_them(tmp_path):
    nb.run(timed(9), "y", time="t", model=nb.NaiveBayes(half_life="1d")).model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="`time`"):
        nb.run(events(9), "y", base=tmp_path / "m")


def test_a_base_goes_live_and_a_trained_model_is_not_replaced_in_silence(tmp_path):
    source, base = write(tmp_path / "in.jsonl", events(100)), tmp_path / "base.arrow"
    flags = source, "--label", "y", "--model", base
    summary_of(*flags)
    refused = invoke(write(tmp_path / "other.jsonl", events(9)), *flags[1:])
    assert refused.exit_code == 1 and "--base" in refused.stderr
    again = "--base", base, "--ignore", "c", "--allow-duplicates"
    assert "--base" not in summary_of(*flags, *again)[1]
    assert sum(nb.load(base).class_counts.values()) == 200
    assert list(nb.load(base).families) == ["x"]
    assert "other settings" in invoke(*flags, "--base", base, "--adaptive").stderr


def test_other_settings_name_the_edit_that_changes_them(tmp_path):
    source, state = write(tmp_path / "in.jsonl", events(80)[:50]), tmp_path / "state"
    nb.run(source, "y", state=state, model=nb.NaiveBayes(half_life=10))
    write(source, events(80))
    with pytest.raises(nb.StateError, match="stream-nb edit"):
        nb.run(source, "y", state=state, model=nb.NaiveBayes(half_life=99))
    nb.streams.edit_state(state, half_life=99)
    for model in nb.NaiveBayes(half_life=10), nb.NaiveBayes(half_life=99), None:
        summary = nb.run(source, "y", state=state, model=model)
        assert (summary.model.half_life, summary.learned) == (99, 80)


def test_held_labels_and_metrics_follow_an_edit(tmp_path):
    flags = {"state": tmp_path, "max_age": 20, "hold_labels": True}
    with nb.Stream(**flags) as stream:
        for record in events(100):
            stream.learn({"x": record["x"]}, record["y"])
    nb.streams.edit_state(tmp_path, drop_classes=["a"], rename_classes={"b": "d", "c": "d"})
    with nb.Stream(**flags) as stream:
        for _ in range(30):
            stream.predict({"x": 1})
    kept = sum(record["y"] != "a" for record in events(100))
    assert stream.model.class_counts == stream.summary().support == {"d": kept}


@pytest.mark.parametrize(("classes", "positive"), [("ab", "b"), ([0, 1], "1")])
def test_the_positive_class_follows_an_edit(tmp_path, classes, positive):
    with nb.Stream(state=tmp_path, positive=positive) as stream:
        for n in range(30):
            stream.learn({"x": n % 3}, classes[n % 3 > 0])
    before = nb.streams.saved_summary(tmp_path)
    nb.streams.edit_state(tmp_path, rename_classes={classes[1]: "wanted"})
    after = nb.streams.saved_summary(tmp_path)
    assert (after.positive, after.roc_auc) == ("wanted", before.roc_auc)


def test_a_rise_in_the_error_is_told_as_it_begins_and_ends(tmp_path):
    records = [{"x": n % 2, "y": "ab"[(n + (3000 < n < 4500)) % 2]} for n in range(9000)]
    _, warnings = summary_of(write(tmp_path / "in.jsonl", records), "--label", "y")
    assert [
        line.partition(":")[2].split(":")[0].strip()
        for line in warnings.splitlines()
        if "recent error" in line
    ] == ["alarm", "alarm ended"]
