"""A few extreme values are left out of the score, however the records arrive."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb

SENTINEL = 2147483647
FAMILIES = [nb.Gaussian(), nb.JointGaussian(), nb.Poisson()]

pytestmark = pytest.mark.filterwarnings("error")
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: type(family).__name__)


def counts(rows, width=1):
    y = np.arange(rows) % 2
    return np.random.default_rng(0).poisson(20 + 10 * y[:, None], (rows, width)).astype(float), y


def learned(family, X, y, w=None, **settings):
    model = nb.NaiveBayes(numeric=family, **settings)
    model.learn_many(X, y, w)
    return model


def figures(model, name=0):
    fields = "weight", "mean", "std", "rate"
    return [row[field] for row in model.table(name) for field in fields if field in row]


def left_out(model, name=0):
    return [row.get("left_out", {}) for row in model.table(name)]


@each_family
@pytest.mark.parametrize(
    ("rows", "width", "at"),
    [(200, 1, 150), (200, 1, 0), (200, 1, 2), (30_000, 1, 25_000), (30_000, 1, 0), (600, 40, 76)],
)
def test_the_model_is_as_if_the_value_were_missing(family, rows, width, at):
    X, y = counts(rows, width)
    X[at, 0] = SENTINEL
    model = learned(family, X, y)
    X[at, 0] = np.nan
    clean = learned(family, X, y)
    assert left_out(model) == [{SENTINEL: 1}, {}]
    assert figures(model) == pytest.approx(figures(clean), rel=1e-9)
    assert np.mean(model.predict_many(X) == clean.predict_many(X)) > 0.99
    assert "2147483647" in repr(nb.inspect(model, [0]))


def test_among_threads_and_weights():
    X, y = counts(300_000, 4)
    X[200_003, 0] = SENTINEL
    assert left_out(learned(None, X, y, np.full(len(y), 2.0))) == [{}, {SENTINEL: 2}]


@each_family
@given(data=st.data())
def test_no_order_or_split_changes_what_is_left_out(family, data):
    ordinary = data.draw(st.sampled_from([[0, 1], [0, 0, 0, 0, 3, 9], range(30, 70)]))
    wild = data.draw(st.lists(st.sampled_from([999_999, 10**9, SENTINEL, 1e30]), max_size=3))
    values = [*np.resize(list(ordinary), 48).tolist(), *wild]
    rows = data.draw(st.permutations([(value, i // 7 % 2) for i, value in enumerate(values)]))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=5)))
    model = nb.NaiveBayes(numeric=family)
    for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        shard = model.clone()
        for value, label in rows[start:stop]:
            shard.learn_one({0: value}, label)
        model = nb.from_bytes(shard.to_bytes()) + model
    clean = learned(family, np.array(values[:48], float)[:, None], np.arange(48) // 7 % 2)
    assert figures(model) == pytest.approx(figures(clean), rel=1e-9)
    assert sum(sum(out.values()) for out in left_out(model)) == len(wild)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (-3.7, 0), (1, 1.7e12)])
def test_units_do_not_matter_and_a_sentinel_may_recur(scale, shift):
    X, y = counts(2000)
    X[::20], X[5] = 99_999, -99_999
    model = learned(None, X * scale + shift, y)
    assert left_out(model) == [{99_999 * scale + shift: 100}, {-99_999 * scale + shift: 1}]


@each_family
@pytest.mark.parametrize("value", [SENTINEL, 1e30])
def test_unlearning_it_gives_the_model_as_before(family, value):
    X, y = counts(200, 2)
    model, before = learned(family, X, y), learned(family, X, y)
    model.learn_one({0: value}, 0)
    model.learn_many(X, y)
    before.learn_many(X, y)
    model.unlearn_one({0: value}, 0)
    assert figures(model) == pytest.approx(figures(before), rel=1e-12)
    assert "left_out" not in model.table(0)[0]
    if value == SENTINEL:
        assert model.predict_proba_many(X) == pytest.approx(before.predict_proba_many(X), abs=1e-6)


@each_family
def test_it_stays_out_while_it_fades(family):
    X, y = counts(8000)
    X[100] = 1e30
    model, clean = (nb.NaiveBayes(numeric=family, half_life=40) for _ in range(2))
    for start in range(0, len(y), 500):
        rows = slice(start, start + 500)
        model.learn_many(X[rows], y[rows])
        clean.learn_many(np.where(X > 1e9, np.nan, X)[rows], y[rows])
        assert figures(model) == pytest.approx(figures(clean), rel=1e-6)


def test_a_class_with_an_outlier_borrows_its_correlations():
    X, y = counts(2000, 2)
    X[:, 1] += X[:, 0]
    X[0, 0] = SENTINEL
    model = learned(nb.JointGaussian(), X, y)
    borrowed, own = (row["correlations"][1] for row in model.table(0))
    assert borrowed == pytest.approx(own) and own > 0.6
    clean = learned(nb.JointGaussian(), X[1:], y[1:])
    assert model.predict_proba_many(X[1:]) == pytest.approx(
        clean.predict_proba_many(X[1:]), abs=0.1
    )


@pytest.mark.parametrize("rows", [30, 5000, 50_000])
def test_heavy_tails_rare_flags_and_far_classes_are_kept(rows):
    rng, y = np.random.default_rng(1), np.arange(rows) % 3
    X = np.column_stack(
        [
            *rng.lognormal(0, 2, (2, rows)),
            rng.pareto(1.5, rows),
            np.arange(rows),
            np.arange(rows) == 7,
            np.where(y == 2, 1e9, rng.normal(size=rows)),
        ]
    )
    model, textbook = learned(None, X, y), learned(nb.Gaussian(keep_outliers=True), X, y)
    for name in range(6):
        assert not any(left_out(model, name))
        assert figures(model, name) == pytest.approx(figures(textbook, name), rel=1e-9)


@each_family
def test_the_textbook_numbers_can_be_had(family):
    (X, y), keeping = counts(100), dataclasses.replace(family, keep_outliers=True)
    X[50] = SENTINEL
    edited = learned(family, X, y).edit(numeric=keeping)
    for model in learned(keeping, X, y), edited:
        assert figures(model)[:2] == pytest.approx([50, X[::2].mean()])


def test_the_drop_in_class_keeps_it():
    model, (X, y) = nb.GaussianNB(), counts(100)
    X[50] = SENTINEL
    model.learn_many(X, y)
    assert figures(model)[:3] == pytest.approx([50, X[::2].mean(), X[::2].std()])


@each_family
def test_an_edit_keeps_it_out(family):
    X, y = counts(200, 2)
    X[50, 1] = SENTINEL
    edited = learned(family, X, y).edit(drop_features=[0], rename_classes={0: 1})
    assert left_out(edited, 1) == [{SENTINEL: 1}]


@pytest.mark.parametrize("levels", [[0, 1], [1, 2, 3, 4, 5], range(7), range(9), [0, 1, 10**7]])
@pytest.mark.parametrize("order", "CF")
def test_a_batch_of_few_values_is_as_row_by_row(levels, order):
    rng = np.random.default_rng(2)
    X, y = np.asarray(rng.choice(levels, (3000, 4)), float, order), rng.integers(3, size=3000)
    X[::50, 0], X[2500, 0] = np.nan, SENTINEL
    model, twin = learned(None, X, y), nb.NaiveBayes()
    for row, label in zip(X.tolist(), y.tolist(), strict=True):
        twin.predict_one(dict(enumerate(row)))
        twin.learn_one(dict(enumerate(row)), label)
    for name in range(4):
        assert left_out(model, name) == left_out(twin, name)
        assert figures(model, name) == pytest.approx(figures(twin, name), rel=1e-9)
    assert any(left_out(model, 1)) == (10**7 in levels)


def test_a_light_outlier_in_a_batch_is_left_out():
    (X, y), w = counts(3000), np.ones(3000)
    X[2500], w[2500] = 100_000, 1e-9
    assert left_out(learned(None, X, y, w)) == [{100_000: 1e-9}, {}]


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.JointGaussian()])
@pytest.mark.parametrize("value", [3.0, 40.0, -300.0, 1e4, -1e9])
def test_a_verdict_that_is_kept_between_records_is_the_one_of_a_fresh_copy(family, value):
    """One class has a flag's few values, and the other has the spread that vouches for them."""
    rng, model, query = np.random.default_rng(0), nb.NaiveBayes(numeric=family), {"x": 0.5}
    for row in range(200):
        model.predict_proba_one(query)
        model.learn_one({"x": rng.normal() if row % 2 else float(rng.integers(2))}, row % 2)
    for label in 0, 1:
        model.predict_proba_one(query)
        model.learn_one({"x": value}, label)
        answer = model.predict_proba_one(query)
        assert answer == nb.from_bytes(model.to_bytes()).predict_proba_one(query)
    assert any(row.get("left_out") for row in model.table("x")) == (abs(value) > 1000)


def test_a_value_that_unlearning_left_alone_can_itself_be_unlearned():
    for values in np.random.default_rng(0).normal(size=(30, 11)).tolist():
        first, *others, last = ({"x": value} for value in values)
        model = nb.NaiveBayes()
        for x in first, *others:
            model.learn_one(x, "a")
        for x in others:
            model.unlearn_one(x, "a")
        model.learn_one(last, "a")
        model.unlearn_one(first, "a")
        assert model.table("x")[0]["mean"] == pytest.approx(last["x"])
