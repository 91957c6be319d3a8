"""What a model says of records that it takes all the same, and when it keeps quiet."""

import datetime
import signal
import sys

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb

SENTINEL = 2147483647
NOW = 1.7e9
DAY = 86_400

pytestmark = pytest.mark.filterwarnings("error")


def held(model):
    model._core.classes.notices.held = True
    return model


def notices(model):
    return model._core.classes.notices.take()


def counts(rows, at, width=1):
    y = np.arange(rows) % 2
    X = np.random.default_rng(0).poisson(20 + 10 * y[:, None], (rows, width)).astype(float)
    X[at, -1] = SENTINEL
    return X, y


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.JointGaussian(), nb.Poisson()], ids=repr)
@pytest.mark.parametrize(
    ("rows", "width", "at"),
    [(200, 1, 150), (200, 1, 5), (30_000, 1, 25_001), (30_000, 1, 700), (600, 40, 77)],
)
def test_an_outlier_is_named_with_its_row(family, rows, width, at):
    model = held(nb.NaiveBayes(numeric=family))
    model.learn_many(*counts(rows, at, width))
    [notice] = notices(model)
    assert (notice.code.name, notice.subject, notice.facts["row"]) == ("outlier", width - 1, at)
    assert str(SENTINEL) in str(notice)


def test_an_outlier_in_a_later_thread_and_among_weights():
    X, y = counts(300_000, 200_003, 4)
    model = held(nb.NaiveBayes())
    model.learn_many(X, y, w=np.full(len(y), 2.0))
    assert [notice.facts["row"] for notice in notices(model)] == [200_003]


@pytest.mark.parametrize("rows", [200, 30_000])
def test_an_outlier_that_comes_first(rows):
    model = held(nb.NaiveBayes())
    model.learn_many(*counts(rows, 0))
    [notice] = notices(model)
    assert "21474" in str(notice).replace(".", "")


def test_an_outlier_in_a_shard_of_its_own():
    model, shard = held(nb.NaiveBayes()), nb.NaiveBayes()
    X, y = counts(100, 99)
    model.learn_many(X[:99], y[:99])
    shard.learn_many(X[99:], y[99:])
    model += shard
    assert [notice.code.name for notice in notices(model)] == ["outlier"]


def learned_from(values):
    model = held(nb.NaiveBayes())
    model.learn_many(values[:, None], np.zeros(len(values), int))
    return model


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1, 5])
@pytest.mark.parametrize("small_first", [False, True])
def test_a_large_shard_whose_mean_is_a_standard_error_off_has_no_outlier(spread, small_first):
    """Chance often puts it there, and so would one value that made all of its variance."""
    rows = 2_000_000
    large = learned_from(spread * (np.resize([-1.0, 1.0], rows) + rows**-0.5))
    small = learned_from(np.resize([-1.0, 1.0], 1000))
    model, shard = (small, large) if small_first else (large, small)
    model += shard
    assert not notices(model)


def test_an_outlier_is_found_again_in_the_sum_of_a_large_shard():
    values = np.random.default_rng(0).normal(size=200_000)
    values[7] = SENTINEL
    model, shard = learned_from(values[-1000:]), learned_from(values[:-1000])
    notices(shard)  # They were told where it was trained.
    model += shard
    [notice] = notices(model)
    assert "near 2.14748e+09" in str(notice)


def test_learn_one_warns_once_and_keeps_the_textbook_numbers():
    model, (X, _) = nb.NaiveBayes(), counts(100, 99)
    for value in X[:99, 0]:
        model.learn_one({"age": value}, "a")
    with pytest.warns(RuntimeWarning, match=f"'age': the value {SENTINEL}.*Histogram"):
        model.learn_one({"age": SENTINEL}, "a")
    assert model.table("age")[0]["mean"] == pytest.approx(X.mean())
    model.learn_one({"age": 1e30}, "a")


def test_a_histogram_takes_the_outlier_in_its_stride():
    model, (X, y) = nb.NaiveBayes(numeric=nb.Histogram()), counts(2000, 50)
    model.learn_many(X, y)
    assert np.mean(model.predict_many(X) == y) > 0.8


@pytest.mark.parametrize("rows", [5000, 50_000])
def test_heavy_tails_are_no_outliers(rows):
    rng, model = np.random.default_rng(1), held(nb.NaiveBayes())
    X = np.column_stack([rng.lognormal(0, 2, (rows, 2)), rng.pareto(1.5, rows), np.arange(rows)])
    model.learn_many(X, np.arange(rows) % 3)
    assert not notices(model)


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


def test_counts_of_words_given_to_gaussian():
    bags = [{f"word{i}": 1, f"word{i // 2}": 2 - i % 2, "the": 3} for i in range(600)]
    model, counting, measuring = nb.NaiveBayes(), nb.MultinomialNB(), nb.NaiveBayes()
    with pytest.warns(RuntimeWarning, match=r"Text\(\).*MultinomialNB") as caught:
        for bag in bags:
            model.learn_one(bag, 0)
    assert len(caught) == 1
    for i, bag in enumerate(bags):
        counting.learn_one(bag, 0)
        measuring.learn_one({f"sensor{i}": np.sin(i)}, 0)


def test_dropping_the_swamped_feature_keeps_the_rest():
    model, (X, y) = held(nb.NaiveBayes()), counts(2000, 50, width=2)
    model.learn_many(X, y)
    [notice] = notices(model)
    clean = nb.NaiveBayes()
    clean.learn_many(X[:, :1], y)
    edited = model.edit(drop_features=[notice.subject])
    assert edited.predict_proba_one({0: 27, 1: 27}) == clean.predict_proba_one({0: 27})


@pytest.mark.parametrize("method", ["learn_many", "predict_learn_many"])
def test_a_batch_warns_with_the_row(method):
    with pytest.warns(RuntimeWarning, match=f"row 25001: feature 0: the value {SENTINEL}"):
        getattr(nb.NaiveBayes(), method)(*counts(30_000, 25_001))


@pytest.mark.parametrize("half_life", [7, 3600])
def test_a_value_is_no_outlier_beside_records_that_have_faded(half_life):
    rng, model = np.random.default_rng(0), held(nb.NaiveBayes(half_life=half_life))
    times = NOW + rng.uniform(0, 30 * DAY, 400)
    for t in times, np.sort(times) + 30 * DAY:
        model.learn_many(rng.normal(size=(400, 5)), np.arange(400) % 2, t=t)
    assert "outlier" not in [notice.code.name for notice in notices(model)]
