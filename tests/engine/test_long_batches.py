"""Batches long enough for the kernels that only pay on many rows, beside the loop."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

import stream_nb as nb

ROWS = 3000


def looped(model, X, y, w):
    for x, label, weight in zip(X.tolist(), y.tolist(), w.tolist(), strict=True):
        model.learn_one(dict(enumerate(x)), label, weight)
    return model


def assert_same_answers(batched, loop, X, given):
    expected = [list(loop.predict_proba_one(dict(enumerate(x))).values()) for x in X.tolist()]
    assert batched.class_counts == pytest.approx(loop.class_counts)
    np.testing.assert_allclose(batched.predict_proba_many(given), expected, rtol=0, atol=1e-9)


def counts(rng):
    X = rng.poisson(0.7, size=(ROWS, 30)).astype(float)
    X[:, 4], X[:20, 5] = 0, np.nan
    return X


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 9, 400])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "family", [nb.Multinomial(), nb.Multinomial(0), nb.Complement(), nb.Multinomial(buckets=7)]
)
def test_sparse_counts(family, is_weighted, classes):
    rng = np.random.default_rng(0)
    X, y = counts(rng), rng.integers(classes, size=ROWS)
    w = rng.choice([0, 0.5, 3], ROWS) if is_weighted else np.ones(ROWS)
    batched, loop = (nb.NaiveBayes(numeric=family, nominal=family) for _ in range(2))
    sparse = scipy.sparse.csr_array(X)
    batched.learn_many(sparse, y, w if is_weighted else None)
    assert_same_answers(batched, looped(loop, X, y, w), X, sparse)


@pytest.mark.parametrize("bad", [-1, np.inf])
def test_a_bad_sparse_count_is_named(bad):
    X, y, model = counts(np.random.default_rng(0)), np.arange(ROWS) % 2, nb.MultinomialNB()
    model.learn_many(scipy.sparse.csr_array(X), y)
    before, X[2500, 4] = model.to_bytes(), bad
    with pytest.raises(nb.RecordError, match="row 2500: feature 4"):
        model.learn_many(scipy.sparse.csr_array(X), y)
    with pytest.raises(nb.RecordError, match="row 2500: feature 4"):
        model.predict_many(scipy.sparse.csr_array(X))
    assert model.to_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [3, 9, 70])
def test_numbers_near_zero_and_far_from_it(width, order):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=ROWS)
    offsets = np.resize([0, 900, 0, 1e9, 0, 0, 0], width)
    X = np.array(rng.normal(size=(ROWS, width)) + 0.1 * y[:, None] + offsets, order=order)
    X[1500, 0] = np.nan
    batched = nb.NaiveBayes()
    batched.learn_many(X, y)
    assert_same_answers(batched, looped(nb.NaiveBayes(), X, y, np.ones(ROWS)), X, X)


@pytest.mark.parametrize("classes", [3, 200])
def test_categories_with_late_newcomers_and_holes(classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(ROWS, 40)).astype(float), rng.integers(classes, size=ROWS)
    X[2000, 1], X[2100, 2], X[2200, 3] = 9, np.nan, 1000
    batched = nb.CategoricalNB()
    batched.learn_many(X, y)
    assert_same_answers(batched, looped(nb.CategoricalNB(), X, y, np.ones(ROWS)), X, X)


def test_a_list_in_an_unknown_feature_is_no_evidence():
    model = nb.NaiveBayes()
    model.learn_one({"a": 1}, "p")
    assert model.predict_one({"a": 1, "tags": ["x"]}) == "p"
    assert model.predict_many(pa.table({"a": [1], "tags": [["x"]]})).to_pylist() == ["p"]
    with pytest.raises(nb.RecordError, match=r"'tags'.*Text\(\)"):
        model.learn_one({"a": 1, "tags": ["x"]}, "p")
