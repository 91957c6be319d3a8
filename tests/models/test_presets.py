"""The five presets against scikit-learn's `fit`, on real data."""

import numpy as np
import pytest
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

import stream_nb as nb


def matrix(table):
    return np.column_stack(table.drop_columns("label").columns)


def assert_agrees(ours, theirs, X, table):
    y = table["label"].to_numpy()
    for weights in (None, np.random.default_rng(0).uniform(0.1, 3, len(y))):
        model = ours.clone()
        model.learn_many(X, y, weights)
        theirs.fit(X, y, weights)
        assert model.classes == theirs.classes_.tolist()
        expected = theirs.predict_proba(X)
        np.testing.assert_allclose(model.predict_proba_many(X), expected, rtol=0, atol=1e-9)
        np.testing.assert_allclose(
            model.joint_log_likelihood_many(X), theirs.predict_joint_log_proba(X), rtol=1e-9
        )
        first = X[0] if isinstance(X, np.ndarray) else X[[0]].toarray()[0]
        by_row = model.predict_proba_one(dict(enumerate(first.tolist())))
        np.testing.assert_allclose(list(by_row.values()), expected[0], rtol=0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["weather", "letter", "spambase"])
def test_gaussian(real_data, name):
    table = real_data(name)
    X = matrix(table).astype(float)
    assert_agrees(nb.GaussianNB(), naive_bayes.GaussianNB(var_smoothing=0), X, table)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mushroom", "titanic_r", "letter"])
@pytest.mark.parametrize("alpha", [1, 0.1])
def test_categorical(real_data, name, alpha):
    table = real_data(name)[:5000]
    codes = [np.unique(column.astype(str), return_inverse=True)[1] for column in matrix(table).T]
    X = np.column_stack(codes)
    assert_agrees(nb.CategoricalNB(alpha), naive_bayes.CategoricalNB(alpha=alpha), X, table)


@pytest.fixture(scope="module", params=["sms_spam", "reuters_r8"])
def documents(request, real_data):
    table = real_data(request.param)[:2000]
    return CountVectorizer().fit_transform(table["text"].to_pylist()), table


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "ComplementNB"])
@pytest.mark.parametrize("alpha", [1, 0.1])
def test_counts(documents, name, alpha):
    assert_agrees(getattr(nb, name)(alpha), getattr(naive_bayes, name)(alpha=alpha), *documents)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
def test_fractional_counts(documents, name):
    X = TfidfTransformer().fit_transform(documents[0])
    assert_agrees(getattr(nb, name)(), getattr(naive_bayes, name)(), X, documents[1])


def test_a_threshold(real_data):
    table = real_data("spambase")
    theirs = naive_bayes.BernoulliNB(binarize=0.5)
    assert_agrees(nb.BernoulliNB(true_threshold=0.5), theirs, matrix(table), table)
