"""Times mean the same through every entry point, and a wrong one costs no model."""

import datetime
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb

START, HOUR, DAY = 1.7e9, 3600, 86_400
STEADY = START + 20.0 * np.arange(300)

pytestmark = pytest.mark.filterwarnings("ignore:.*far ahead")


def table_at(times):
    """Each record has a class of its own, so the class weights show what each one weighs."""
    numbers = np.arange(len(times))
    return pa.table({"x": numbers % 7 / 2, "y": numbers, "t": np.asarray(times, float)})


def by_learn_one(model, table, folder):
    for row in table.to_pylist():
        model.learn_one({"x": row["x"]}, row["y"], t=row["t"])
    return model


def by_learn_many(model, table, folder):
    model.learn_many(table.select(["x"]), table["y"], t=table["t"])
    return model


def by_stream(model, table, folder):
    with nb.Stream(model) as stream:
        for row in table.to_pylist():
            stream.learn({"x": row["x"]}, row["y"], t=row["t"])
    return stream.model


def by_run(model, table, folder):
    pq.write_table(table, folder / "all.parquet")
    return nb.run(folder / "all.parquet", "y", time="t", model=model).model


def by_train(model, table, folder):
    for start in range(0, len(table), 74):
        pq.write_table(table.slice(start, 74), folder / f"{start}.parquet")
    return nb.train(folder, model, label="y", time="t", jobs=1)


ENTRY_POINTS = [by_learn_one, by_learn_many, by_stream, by_run]
ENTRY_POINTS.append(pytest.param(by_train, marks=pytest.mark.slow))
everywhere = pytest.mark.parametrize("learn", ENTRY_POINTS)


def weights(model):
    return np.array([weight for _, weight in sorted(model.class_counts.items())])


def faded(times, half_life=HOUR):
    return 0.5 ** ((max(times) - times) / half_life)


@everywhere
@pytest.mark.parametrize("half_life", ["1h", HOUR])
@pytest.mark.parametrize(
    ("rows", "unit"), [([1], 1e3), ([150], 1e3), ([299], 1e6), (range(90, 200), 1e9)], ids=str
)
def test_times_in_a_smaller_unit_are_converted(tmp_path, caplog, learn, half_life, rows, unit):
    times = STEADY.copy()
    times[list(rows)] *= unit
    model = learn(nb.NaiveBayes(half_life=half_life), table_at(times), tmp_path)
    assert weights(model) == pytest.approx(faded(STEADY))
    assert "the time" not in caplog.text


@everywhere
@pytest.mark.parametrize(("half_life", "error"), [("1h", 1e-9), (HOUR, 0.004)])
def test_the_first_time_may_be_the_one_in_milliseconds(tmp_path, learn, half_life, error):
    """With no unit to go by, an ordered record then counts as of the second."""
    times = np.append(STEADY[0] * 1000, STEADY[1:])
    model = learn(nb.NaiveBayes(half_life=half_life), table_at(times), tmp_path)
    assert weights(model) == pytest.approx(faded(STEADY), rel=error)


@everywhere
@pytest.mark.parametrize("half_life", ["1h", HOUR * 1000])
def test_milliseconds_throughout_suit_a_unit_or_a_bare_number_of_them(tmp_path, learn, half_life):
    model = learn(nb.NaiveBayes(half_life=half_life), table_at(STEADY * 1000), tmp_path)
    assert weights(model) == pytest.approx(faded(STEADY))


@everywhere
def test_a_counter_is_not_taken_for_timestamps(tmp_path, learn):
    nanoseconds = np.append(5e9, 2e11 + 1e9 * np.arange(50))
    model = learn(nb.NaiveBayes(half_life=6e11), table_at(nanoseconds), tmp_path)
    assert weights(model) == pytest.approx(faded(nanoseconds, 6e11))


@everywhere
@pytest.mark.parametrize("row", [20, 150, 299])
def test_a_time_that_is_a_year_ahead_costs_no_other_record(tmp_path, learn, row):
    times = STEADY + 365 * DAY * (np.arange(300) == row)
    model = learn(nb.NaiveBayes(half_life="1h"), table_at(times), tmp_path)
    assert np.delete(weights(model), row) == pytest.approx(faded(np.delete(STEADY, row)))
    assert faded(STEADY)[row - 1] * 0.999 < weights(model)[row] < 1.001


@everywhere
@pytest.mark.parametrize("row", [0, 4])
def test_an_early_wrong_time_is_outvoted(tmp_path, learn, row):
    times = STEADY + 365 * DAY * (np.arange(300) == row)
    model = learn(nb.NaiveBayes(half_life="1h"), table_at(times), tmp_path)
    assert weights(model)[15:] == pytest.approx(faded(STEADY)[15:])


@everywhere
def test_a_real_gap_is_followed_exactly(tmp_path, learn):
    times = STEADY + 5 * HOUR * (np.arange(300) >= 145)
    model = learn(nb.NaiveBayes(half_life="1h"), table_at(times), tmp_path)
    assert weights(model) == pytest.approx(faded(times))
    assert [row["mean"] for row in model.table("x")] == pytest.approx(np.arange(300) % 7 / 2)


@everywhere
def test_a_bare_half_life_of_days_is_refused_on_dates(tmp_path, learn):
    numbers = table_at(STEADY[:5])
    dates = numbers.set_column(2, "t", numbers["t"].cast(pa.int64()).cast(pa.timestamp("s")))
    with pytest.raises(ValueError, match=r"half_life='7d' for days, or half_life='7s'"):
        learn(nb.NaiveBayes(half_life=7), dates, tmp_path)
    for half_life, table in (7, numbers), ("7s", dates):
        model = learn(nb.NaiveBayes(half_life=half_life), table, tmp_path)
        assert weights(model) == pytest.approx(faded(STEADY[:5], 7))


@pytest.mark.parametrize("half_life", ["7d", datetime.timedelta(days=7)])
@pytest.mark.parametrize(
    "copy",
    [
        lambda model: model,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: nb.from_bytes(model.to_bytes()),
        lambda model: nb.from_bytes(model.to_bytes()).clone(),
    ],
)
def test_a_half_life_with_a_unit_never_counts_records(half_life, copy):
    model = copy(nb.NaiveBayes(half_life=half_life))
    for learn in (
        lambda: model.learn_one({"x": 1}, "a"),
        lambda: model.learn_many([[1]], ["a"]),
        lambda: nb.Stream(model).learn({"x": 1}, "a"),
    ):
        with pytest.raises(nb.RecordError, match="has a unit"):
            learn()
    assert not model.classes


@pytest.mark.parametrize("first", [None, START * 1000])
def test_an_edit_to_a_half_life_with_a_unit_counts_seconds_from_then_on(first):
    model = nb.NaiveBayes(half_life=1000)
    model.learn_one({}, "old", t=first)
    edited = model.edit(half_life="1h")
    for t in START, (START + HOUR) * 1000:
        edited.learn_one({}, "new", t=t)
    assert edited.class_counts == pytest.approx({"old": 0.5, "new": 1.5})


def test_an_age_with_a_unit_suits_milliseconds():
    with nb.Stream(max_age="1h") as stream:
        stream.predict({"x": 1}, id=1, t=START * 1000)
        assert stream.label(1, "a", t=(START + 600) * 1000) == "learned"


@pytest.mark.parametrize("units", [(1, 1000), (1000, 1)])
def test_events_and_labels_may_have_different_units(units):
    events = [{"id": n, "x": 1, "t": t * units[0]} for n, t in enumerate(STEADY.tolist())]
    labels = [
        {"id": n, "y": n % 2, "t": (t + 90) * units[1]} for n, t in enumerate(STEADY.tolist())
    ]
    summary = nb.run(events, "y", labels=labels, id="id", time="t", max_age="2m")
    assert (summary.learned, summary.expired) == (300, 0)
