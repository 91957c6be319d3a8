import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb
from tests.alarms.events import FAULTS, active, broken, events, learn


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_field_is_named_for_as_long_as_it_is_broken(fault):
    stream, field = nb.Stream(), FAULTS[fault][0]
    assert learn(stream, events(5100)) == []
    alarms = learn(stream, broken(events(1000, 1), fault))
    assert active(alarms) == [field]
    (alarm,) = (each for each in alarms if each["kind"] == "feature")
    assert 4100 <= alarm["since"] <= 5100
    assert repr(field) in alarm["message"]
    assert active(learn(stream, broken(events(12_000, 2), fault))) == [field]
    alarms = learn(stream, events(1500, 3))
    assert [each["active"] for each in alarms if each["kind"] == "feature"] == [False]
    assert active(learn(stream, events(3000, 4))) == []
    assert active(learn(stream, broken(events(1000, 5), fault))) == [field]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("zeroed", "'age' is stuck at 0; usually "),
        ("nulled", "'town' is missing from 100% of events; usually 0%"),
        ("recoded", "'town' has an unknown value in 100% of events; usually 0"),
        ("constant", "'town' has one of its values in 100% of events; usually 29%"),
        ("rescaled", "'amount' averages 3"),
    ],
)
def test_an_alarm_says_what_changed_in_the_log_and_the_summary(caplog, fault, words):
    stream = nb.Stream()
    learn(stream, events(5000), broken(events(1000, 1), fault))
    assert words in str(stream.summary())
    assert f"alarm: since about event 4,{500 if fault != 'rescaled' else 750}" in caplog.text
    assert json.loads(json.dumps(stream.summary().to_dict()))["alarms"] == stream.summary().alarms


@pytest.mark.parametrize("per_hour", [30, 400, 2500, 4200])
def test_hours_slow_cycles_counters_ids_and_rare_flags_raise_nothing(per_hour):
    table, n, rng = events(65_000), np.arange(65_000), np.random.default_rng(1)
    hours = (n + 3700) // per_hour % 24
    columns = {
        "hour": hours * 1.0,
        "hour name": [f"{hour}h" for hour in hours],
        "warmth": 3 * np.sin(n / 10_000) + rng.normal(0, 3, len(n)),
        "total": np.cumsum(rng.random(len(n))),
        "flag": rng.random(len(n)) < 0.008,
        "rare": pa.array(rng.random(len(n)), mask=rng.random(len(n)) < 0.99),
        "windfall": rng.pareto(1, len(n)) * (rng.random(len(n)) < 0.05),
    }
    for name, column in columns.items():
        table = table.append_column(name, pa.array(column))
    assert [each for each in learn(nb.Stream(), table) if each["kind"] == "feature"] == []


def test_a_label_feed_that_loses_a_class_raises_an_alarm():
    stream = nb.Stream()
    alarms = learn(stream, events(5100), events(2000, 1).filter(pc.field("y") == "no")[:1000])
    (alarm,) = (each for each in alarms if each["kind"] == "labels")
    assert alarm["active"] and 4100 <= alarm["since"] <= 5100
    assert "'yes' makes up 0% of the labels; usually" in alarm["message"]
    assert active(learn(stream, events(1500, 2)), "labels") == []


def test_one_lost_class_among_many_is_named():
    labels = np.random.default_rng(0).integers(30, size=9000)
    labels = np.concatenate([labels[:6000], labels[6000:][labels[6000:] != 7][:1000]])
    alarms = learn(nb.Stream(), pa.table({"x": np.ones(len(labels)), "y": labels}))
    (alarm,) = (each for each in alarms if each["kind"] == "labels")
    assert ", 7 makes up 0% of the labels" in alarm["message"] and alarm["since"] <= 6000


@pytest.mark.parametrize("error", [0.001, 0.05, 0.3])
def test_a_risen_error_raises_an_alarm_and_a_steady_or_fallen_one_does_not(error):
    rng, stream = np.random.default_rng(2), nb.Stream()

    def follow(count, rate):
        x = rng.random(count) < 0.5
        alarms = learn(stream, pa.table({"x": x, "y": x ^ (rng.random(count) < rate)}))
        return [each["kind"] for each in alarms]

    assert follow(100_000, error) == follow(1000, 0) == follow(5000, error) == []
    assert follow(1000, 2 * error + 0.06) == ["error"]


def test_a_change_that_outlasts_what_came_before_becomes_the_usual():
    stream, later = nb.Stream(), broken(events(50_000, 1), "rescaled").drop_columns("visit")
    assert active(learn(stream, events(5000).drop_columns("visit"), later)) == ["amount"]
    assert active(learn(stream, later, later[:5000])) == []


@pytest.mark.slow
@settings(max_examples=8)
@given(st.sampled_from(list(FAULTS)), st.lists(st.integers(1, 4200), max_size=4), st.booleans())
def test_rows_batches_and_restarts_give_the_same_alarms(tmp_path_factory, fault, cuts, waits):
    parts = events(3100), broken(events(1100, 1), fault)
    table = pa.concat_tables(parts, promote_options="permissive")
    folder, edges = tmp_path_factory.mktemp("state"), [0, *sorted(set(cuts)), len(table)]
    for turn, (start, stop) in enumerate(itertools.pairwise(edges)):
        with nb.Stream(state=folder) as stream:
            if turn % 2:
                learn(stream, table[start:stop])
            for key, x in enumerate([] if turn % 2 else table[start:stop].to_pylist(), start):
                y = x.pop("y")
                if waits:
                    stream.predict(x, id=key)
                    stream.label(key, y)
                else:
                    stream.learn(x, y)
    expected = learn(nb.Stream(), table)
    assert active(expected) == [FAULTS[fault][0]]
    for ours, theirs in zip(nb.streams.saved_summary(folder).alarms, expected, strict=True):
        assert ours | {"since": 0} == theirs | {"since": 0}
        assert 0 <= theirs["since"] - ours["since"] <= waits


def test_a_source_of_many_fields_is_watched(tmp_path):
    records = [*events(4000).to_pylist(), *broken(events(1000, 1), "zeroed").to_pylist()]
    lines = [json.dumps(x | {f"extra{n % 900}": 1}) for n, x in enumerate(records)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    assert active(nb.run(tmp_path / "in.jsonl", label="y").alarms) == ["age"]
    assert active(nb.run(records, label="y").alarms) == ["age"]


def test_odd_values_and_the_words_of_a_vocabulary_are_no_trouble():
    model = nb.NaiveBayes({"tags": nb.Text(), "code": nb.Categorical()}, numeric=nb.Multinomial())
    stream = nb.Stream(model)
    for n in range(4000):
        odd = [b"x", (1, 2), 2**70, "é" * 99, True, 1.5][n % 6]
        stream.learn({"tags": ["a", "b"], "code": odd, (1, 2): "x", f"w{n // 3000}": 1}, (n % 2, 0))
    assert stream.summary().alarms == []


def test_numpy_scalars_are_watched_and_saved_as_plain_values(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        for n in range(5000):
            stream.predict({"n": np.int64(n % 50 * (n < 4000)), "s": np.str_(n % 3)})
    (alarm,) = nb.streams.saved_summary(tmp_path).alarms
    assert "'n' is stuck at 0" in alarm["message"]


def test_an_edit_of_the_classes_or_the_features_raises_no_alarm(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        learn(stream, events(5000))
    nb.streams.edit_state(tmp_path, drop_features=["town"])
    with nb.Stream(state=tmp_path) as stream:
        assert learn(stream, events(1500, 1).drop_columns("town")) == []
    nb.streams.edit_state(tmp_path, rename_classes={"yes": "old"})
    later = events(1500, 2).drop_columns("town")
    later = later.set_column(3, "y", pc.replace_substring(later["y"], "yes", "old"))
    with nb.Stream(state=tmp_path) as stream:
        assert learn(stream, later) == []


def test_an_edit_of_the_classes_keeps_the_alarms_on_features(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        learn(stream, events(5000), broken(events(1000, 1), "zeroed"))
    nb.streams.edit_state(tmp_path, drop_classes=["yes"])
    assert active(nb.streams.saved_summary(tmp_path).alarms) == ["age"]


def test_a_feature_is_watched_again_after_it_has_forgotten_a_value(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        learn(stream, events(5240))
    nb.streams.edit_state(tmp_path, drop_values={"town": ["town9"]})
    with nb.Stream(state=tmp_path) as stream:
        assert learn(stream, events(3000, 1)) == []
        assert active(learn(stream, broken(events(1000, 2), "nulled"))) == ["town"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_stream_that_starts_from_a_model_compares_its_first_events_with_that(tmp_path, fault):
    first = nb.Stream()
    learn(first, events(5000))
    first.model.save(tmp_path / "base.arrow")
    assert learn(nb.Stream(base=tmp_path / "base.arrow"), events(5000, 1)) == []
    with nb.Stream(base=tmp_path / "base.arrow", state=tmp_path / "state") as stream:
        (alarm,) = learn(stream, broken(events(1000, 1), fault))
        assert alarm["feature"] == FAULTS[fault][0] and "from the start" in alarm["message"]
        assert active(learn(stream, broken(events(4000, 2), fault))) == [FAULTS[fault][0]]
        assert stream.rollback(alarm["since"]) == 0
        assert active(learn(stream, events(1500, 3))) == []
        assert active(learn(stream, events(4000, 4))) == []


def test_a_stream_that_starts_from_a_model_misses_a_class_that_never_comes():
    first = nb.Stream()
    learn(first, events(5000))
    stream = nb.Stream(first.model)
    alarms = learn(stream, events(2000, 1).filter(pc.field("y") == "no")[:1000])
    (alarm,) = (each for each in alarms if each["kind"] == "labels")
    assert "start, 'yes' makes up 0% of the labels; the model learned 2" in alarm["message"]
    assert active(learn(stream, events(1500, 2)), "labels") == []


def test_a_new_class_among_the_labels_is_named():
    labels = np.append(np.resize(["a", "b"], 5000), np.resize(["a", "b", "c"], 1000))
    alarms = learn(nb.Stream(), pa.table({"x": np.ones(6000), "y": labels}))
    (alarm,) = (each for each in alarms if each["kind"] == "labels")
    assert "'c' makes up 33% of the labels; usually 0%" in alarm["message"]


def messages(usual, recent):
    stream = nb.Stream()
    for column in usual, recent:
        stream.learn_many(pa.table({"x": column}), np.zeros(len(column), int))
    assert stream.parts.watch.pictures()
    return [alarm["message"].partition(", ")[2] for alarm in stream.summary().alarms]


@pytest.mark.parametrize(
    ("usual", "recent", "words"),
    [
        ((28_000, 52_000), [12_345], "is stuck at 12,345; usually 40,000 ± 12,000"),
        ((2800, 5200), [0.3], "is stuck at 0.3; usually 4,000 ± 1,200"),
        ((0.28, 0.52), [-999], "is stuck at -999; usually 0.4 ± 0.12"),
        ((1e18, 1e18 + 2048), [0], "is stuck at 0; usually 1e+18 ± 1,000"),
        ((28, 52), [0.028, 0.052], "averages 0.04 ± 0.012; usually 40 ± 12"),
        ((28, 52), [28e-6, 52e-6], "averages 0.00004; usually 40 ± 12"),
        ((28, 52), [28e9, 52e9], "averages 40,000,000,000 ± 12,000,000,000; usually 40 ± 12"),
        ((True, False), [False], "is False in 100% of events; usually 50%"),
    ],
)
def test_an_alarms_figures_are_true_at_any_scale(usual, recent, words):
    assert messages(np.resize(usual, 5000), np.resize(recent, 1000)) == [f"'x' {words}"]


def test_a_rescaled_number_is_found_despite_its_long_tail():
    for seed in range(5):
        amounts = np.random.default_rng(seed).lognormal(3, 0.9, 7000)
        assert len(messages(amounts[:6000], amounts[6000:] * 1.5)) == 1


def test_the_alarm_of_a_slight_fault_lasts_as_long_as_the_fault():
    numbers, stream = np.random.default_rng(0).normal(size=30_000), nb.Stream()
    numbers[6000:] += 0.33
    (alarm,) = learn(stream, pa.table({"x": numbers, "y": np.zeros(len(numbers), int)}))
    assert alarm["active"]


def test_a_recoded_column_of_many_values_is_found():
    codes = np.random.default_rng(0).integers(1000, size=7000).astype(str)
    (message,) = messages(np.char.add("a", codes[:6000]), np.char.add("A", codes[6000:]))
    assert "unknown value" in message


def test_a_lost_class_is_named_though_it_is_rare_and_a_commoner_one_pauses():
    labels = np.full(27_000, "usual")
    labels[1:20_000:300], labels[:24_500:200] = "rare", "other"
    (alarm,) = learn(nb.Stream(), pa.table({"x": np.ones(len(labels)), "y": labels}))
    assert "'rare' makes up 0%" in alarm["message"] and 19_500 <= alarm["since"] <= 20_000


def test_a_rollback_to_an_alarms_start_undoes_its_cause(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        learn(stream, *(events(500, n) for n in range(12)))
        for n in range(60):
            alarms = learn(stream, broken(events(500, n), "zeroed"))
            stream.checkpoint()
        (since,) = (alarm["since"] for alarm in alarms if alarm["feature"] == "age")
        assert since - 1000 <= stream.rollback(since) <= since
        assert min(row["mean"] for row in stream.model.table("age")) > 30


def test_an_alarm_counts_the_labels_of_a_dropped_class(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        learn(stream, events(9000))
    nb.streams.edit_state(tmp_path, drop_classes=["no"])
    with nb.Stream(state=tmp_path) as stream:
        alarms = learn(stream, events(4000, 1), broken(events(1000, 2), "nulled"))
    assert [each["since"] for each in alarms if each["feature"]] == [12_501]
