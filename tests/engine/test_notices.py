"""What a model says of records that it takes all the same, and when it keeps quiet."""

import datetime
import signal
import sys

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb

NOW = 1.7e9
DAY = 86_400

pytestmark = pytest.mark.filterwarnings("error")


def held(model):
    model._core.classes.notices.held = True
    return model


def notices(model):
    return model._core.classes.notices.take()


def learn_at(times, half_life):
    model = held(nb.NaiveBayes(half_life=half_life))
    model.learn_many(pa.table({"x": ["a"] * len(times)}), [0] * len(times), t=np.asarray(times))
    return model


def test_a_wrong_time_is_told_once_the_next_record_has_shown_it():
    times = NOW + 60.0 * np.arange(100)
    times[40] += 7 * DAY
    [notice] = notices(learn_at(times, "1h"))
    assert (notice.code.name, notice.facts["row"]) == ("wrong time", 41)
    assert f"{times[40]:.0f}" in str(notice)


def test_days_given_as_seconds():
    times = NOW + np.random.default_rng(0).exponential(1000, 500).cumsum()
    [notice] = notices(learn_at(times, 7))
    assert notice.code.name == "short half-life"
    assert "7d" in str(notice)
    assert learn_at(times, "7d").class_counts[0] > 300


def test_real_gaps_and_late_events_are_not_remarked_on():
    hours = NOW + 60.0 * np.arange(480)
    working_days = np.concatenate([hours + day * DAY for day in range(30) if day % 7 < 5])
    assert not notices(learn_at(working_days, "10m"))
    assert not notices(learn_at([*hours, *hours + 30 * DAY], "1d"))
    assert not notices(learn_at(np.random.default_rng(0).permutation(hours), "12h"))


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("15m", 900), ("7d", 7 * DAY)])
def test_a_half_life_with_a_unit(text, seconds):
    expected = learn_at([0, 50], datetime.timedelta(seconds=seconds))
    assert learn_at([0, 50], text).to_arrow() == expected.to_arrow()


def test_rewinding_keeps_the_present_worth(tmp_path):
    model = learn_at([NOW * 1000, NOW * 1000 + 100], 100)
    model._core.rewind(NOW)
    assert (model._core.clock.now, model._core.clock.counting) == (NOW, "time")
    assert model.class_counts == pytest.approx({0: 1.5})
    model.save(tmp_path / "model.arrow")
    for each in model, nb.load(tmp_path / "model.arrow"):
        each.learn_one({"x": "a"}, 1, t=NOW + 2000)
        assert each.class_counts == pytest.approx({0: 1.5 / 2**20, 1: 1})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_leaves_the_first_rows_learned():
    X, y = np.random.default_rng(0).normal(size=(400_000, 8)), np.arange(400_000) % 2
    model, twin = nb.AdaptiveBayes(), nb.AdaptiveBayes()

    def interrupt_once_learning(*_):
        if model._core.classes.counts():
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGVTALRM, interrupt_once_learning)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            model.learn_many(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    learned = int(sum(model.class_counts.values()))
    assert 0 < learned < len(y) / 2
    assert caught.value.__notes__ == [f"The first {learned} rows were learned."]
    twin.learn_many(X[:learned], y[:learned])
    assert model.to_arrow() == twin.to_arrow()


BAGS = [{f"word{i}": 1, f"word{i // 4}": 1 + i % 2, f"often{i % 3}": 3} for i in range(600)]


def test_counts_of_words_are_refused_by_the_default_family_of_numbers():
    model = nb.NaiveBayes()
    with pytest.raises(nb.RecordError, match=r"MultinomialNB.*numeric=Gaussian"):
        for bag in BAGS:
            before = model.to_bytes()
            model.learn_one(bag, 0)
    assert model.to_bytes() == before
    for model in nb.MultinomialNB(), nb.GaussianNB(), nb.NaiveBayes(numeric=nb.Gaussian()):
        for bag in BAGS:
            model.learn_one(bag, 0)


@pytest.mark.parametrize(
    "record",
    [
        lambda i: {f"sensor{i}": np.sin(i)},
        lambda i: {f"film{i}": 1 + i % 5, f"film{i // 2}": 4},
        lambda i: {f"tag{i}": 1, "age": 20 + i % 50},
        lambda i: {f"tag{i}": 1, "colour": "red"},
    ],
)
def test_other_sparse_numbers_are_learned(record):
    model = nb.NaiveBayes()
    for i in range(600):
        model.learn_one(record(i), 0)
    assert model.class_counts == {0: 600}
