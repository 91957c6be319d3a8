import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import datasets, naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import stream_nb as nb
from stream_nb.sklearn import AdaptiveBayesClassifier, NaiveBayesClassifier
from tests.conftest import ROOT

NUMERIC = [
    nb.Bernoulli(),
    nb.Categorical(),
    nb.Complement(),
    nb.Histogram(),
    nb.JointGaussian(),
    nb.Multinomial(),
    nb.Pairs(),
    nb.Poisson(),
]


@pytest.fixture
def penguins():
    X = pd.read_csv(ROOT / "docs" / "penguins.csv")
    return X, X.pop("species")


@pytest.mark.slow
@pytest.mark.parametrize("numeric", [None, *NUMERIC], ids=lambda family: type(family).__name__)
def test_scikit_learns_checks(numeric):
    estimator = NaiveBayesClassifier(numeric=numeric)
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    unpassed = {result["check_name"] for result in results if result["status"] != "passed"}
    assert len(results) > 50 and unpassed <= {"check_array_api_input"}  # which is next
    estimator_checks.check_dataframe_column_names_consistency("NaiveBayesClassifier", estimator)


@pytest.mark.slow
def test_the_check_that_needs_scipy_started_for_the_array_api():
    script = (
        "from sklearn.utils.estimator_checks import check_estimator;"
        "from stream_nb.sklearn import NaiveBayesClassifier;"
        "print({result['status'] for result in check_estimator(NaiveBayesClassifier())})"
    )
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == "{'passed'}"


@pytest.mark.parametrize(
    "family, peer, load",
    [
        (nb.Gaussian(ddof=0), naive_bayes.GaussianNB(var_smoothing=0), datasets.load_wine),
        (nb.Multinomial(), naive_bayes.MultinomialNB(), datasets.load_digits),
        (nb.Bernoulli(), naive_bayes.BernoulliNB(), datasets.load_digits),
        (nb.Complement(), naive_bayes.ComplementNB(), datasets.load_digits),
    ],
    ids=["gaussian", "multinomial", "bernoulli", "complement"],
)
def test_it_agrees_with_scikit_learn(family, peer, load):
    X, y = load(return_X_y=True)
    X, weights = X[:, X.any(axis=0)], np.random.default_rng(0).uniform(0.5, 2, len(y))
    priors = "uniform" if isinstance(family, nb.Complement) else None
    ours = NaiveBayesClassifier(numeric=family, priors=priors).fit(X, y, weights)
    peer.fit(X, y, weights)
    for method in ("predict", "predict_proba", "predict_log_proba"):
        expected = getattr(peer, method)(X)
        np.testing.assert_allclose(getattr(ours, method)(X), expected, rtol=1e-9, atol=1e-9)
    prior = np.log(1 / len(ours.classes_)) if priors else 0  # which ComplementNB leaves out
    expected = peer.predict_joint_log_proba(X) + prior
    np.testing.assert_allclose(ours.predict_joint_log_proba(X), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, y: (X.convert_dtypes(), y.astype("category")),
        lambda X, y: (pl.from_pandas(X), pl.from_pandas(y)),
        lambda X, y: (pa.Table.from_pandas(X), pa.chunked_array([pa.array(y.tolist())])),
        lambda X, y: (X.to_numpy(), y.to_numpy(object)),
        lambda X, y: (X.to_numpy().tolist(), y.tolist()),
    ],
    ids=["pandas", "polars", "arrow", "numpy", "lists"],
)
def test_mixed_columns_with_holes(penguins, convert):
    X, y = convert(*penguins)
    model = nb.NaiveBayes()
    model.learn_many(*penguins)
    estimator = NaiveBayesClassifier().fit(X, y)
    assert estimator.classes_.tolist() == model.classes
    np.testing.assert_allclose(estimator.predict_proba(X), model.predict_proba_many(penguins[0]))
    assert estimator.predict(X).tolist() == model.predict_many(penguins[0]).tolist()


def test_batches_and_shards_that_saw_different_classes_equal_one_fit(penguins):
    X, y = penguins
    expected = NaiveBayesClassifier().fit(X, y).predict_proba(X)
    parts = [(X[at : at + 70], y[at : at + 70]) for at in range(280, -1, -70)]
    streamed, shards = NaiveBayesClassifier(), [NaiveBayesClassifier().fit(*part) for part in parts]
    for part in parts:
        streamed.partial_fit(*part)
    for estimator in (streamed, sum(shards)):
        np.testing.assert_allclose(estimator.predict_proba(X), expected, atol=1e-9)
    assert shards[0].classes_.tolist() == shards[0].model_.classes == ["Chinstrap"]


def test_a_class_named_in_advance_has_a_column_of_zeros():
    estimator = NaiveBayesClassifier().partial_fit([[1], [2]], [5, 5], classes=[3, 5])
    assert estimator.predict_proba([[1]]).tolist() == [[0, 1]]
    assert estimator.predict([[1]]).tolist() == [5]


def test_a_refused_batch_changes_nothing():
    estimator = NaiveBayesClassifier().fit([[1], [2]], ["a", "b"])
    before = estimator.model_.to_bytes()
    for X, y, cause in [
        ([[1], [np.inf]], ["c", "c"], "row 1"),
        ([[1], [2]], [1, 2], "string and number"),
        ([[1], [2]], ["c", None], "None"),
        ([[1], [2]], pd.Series(["c", None], dtype="string"), "NA"),
        ([[1], [2]], np.array([1, 2], "M8[ns]"), "not a string or a number"),
        ([[1], [2]], [0.5, 1.7], "continuous"),
        ([[1, 2]], ["c"], "2 features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            estimator.partial_fit(X, y)
    with pytest.raises(ValueError, match="parameters have changed"):
        estimator.set_params(numeric__ddof=0).partial_fit([[1]], ["c"])
    assert (estimator.model_.to_bytes(), estimator.classes_.tolist()) == (before, ["a", "b"])


def test_merges_that_make_no_sense_are_refused(penguins):
    X, y = penguins
    fitted = NaiveBayesClassifier().fit(X, y)
    with pytest.raises(nb.MergeError, match="columns"):
        fitted + NaiveBayesClassifier().fit(X[["island"]], y)
    with pytest.raises(nb.MergeError, match="nominal"):
        fitted + NaiveBayesClassifier(nominal=nb.Categorical(alpha=2)).fit(X, y)
    with pytest.raises(NotFittedError):
        fitted + NaiveBayesClassifier()


def test_a_grid_search_reaches_a_familys_settings():
    # Only the order of the words tells the classes apart.
    X, y = pd.DataFrame({"body": ["dog bites man", "man bites dog"] * 10}), [0, 1] * 10
    estimator = NaiveBayesClassifier(features={"body": nb.Text()})
    search = GridSearchCV(estimator, {"features__body__ngrams": [1, 2]}).fit(X, y)
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, 1.0]
    assert estimator.features == {"body": nb.Text()}
    with pytest.raises(ValueError, match="nominal__alfa"):
        clone(estimator).set_params(nominal__alfa=2)


def test_a_pipeline_with_weights_in_a_grid_search():
    texts = ["free prize now", "lunch at noon", "free lunch now", "noon prize"] * 5
    y, weights = [1, 0, 1, 0] * 5, np.arange(1.0, 21)
    scores = []
    for last, name in [
        (NaiveBayesClassifier(numeric=nb.Multinomial()), "numeric__alpha"),
        (naive_bayes.MultinomialNB(), "alpha"),
    ]:
        step = type(last).__name__.lower()
        grid = {f"{step}__{name}": [0.1, 10]}
        search = GridSearchCV(make_pipeline(TfidfVectorizer(), last), grid, scoring="neg_log_loss")
        search.fit(texts, y, **{f"{step}__sample_weight": weights})
        scores.append(search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(*scores)


@pytest.mark.slow
def test_it_can_be_calibrated_and_cross_validated(penguins):
    calibrated = CalibratedClassifierCV(NaiveBayesClassifier())
    assert cross_val_score(calibrated, *penguins, cv=3).mean() > 0.9


def test_a_declared_column_that_is_not_there_is_refused(penguins):
    X, y = penguins
    with pytest.raises(ValueError, match="'year'"):
        NaiveBayesClassifier(features={"year": nb.Categorical()}).fit(X.to_numpy(), y)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_fit_does_not_copy_its_input(is_sparse):
    X, y = np.random.default_rng(0).random((50_000, 40), np.float32), np.arange(50_000) % 3
    given = sparse.csr_array(X) if is_sparse else X
    tracemalloc.start()
    try:
        NaiveBayesClassifier(numeric=nb.Multinomial()).fit(given, y)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_without_scikit_learn_the_extra_is_named():
    script = "import sys; sys.modules['sklearn'] = None; import stream_nb.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'sklearn' extra" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_adaptive_estimator_passes_scikit_learns_checks():
    estimator = AdaptiveBayesClassifier()
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    unpassed = {result["check_name"] for result in results if result["status"] != "passed"}
    assert len(results) > 40 and unpassed <= {"check_array_api_input"}
    estimator_checks.check_dataframe_column_names_consistency("AdaptiveBayesClassifier", estimator)


def test_the_adaptive_estimator_is_the_model_that_does_not_forget(penguins):
    order = np.random.default_rng(1).permutation(len(penguins[1]))
    X, y = (each.iloc[order] for each in penguins)
    model = nb.AdaptiveBayes({"year": nb.Ignore()}, forgets=False)
    model.learn_many(X, y)
    estimator = AdaptiveBayesClassifier(features={"year": nb.Ignore()}).fit(X, y)
    np.testing.assert_array_equal(estimator.predict_proba(X), model.predict_proba_many(X))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_the_adaptive_estimator_learns_its_weights_from_rows_sorted_by_class(kind):
    X, y = datasets.make_moons(1200, noise=0.1, shuffle=False, random_state=0)
    estimator = AdaptiveBayesClassifier().fit(kind(X[::2]), y[::2])
    assert estimator.score(kind(X[1::2]), y[1::2]) > 0.98


def test_priors_in_class_order_survive_the_renumbering_of_labels():
    X, codes = datasets.load_iris(return_X_y=True)
    y, priors = np.array(["c", "a", "b"])[codes], [0.1, 0.7, 0.2]
    ours = NaiveBayesClassifier(numeric=nb.Gaussian(ddof=0), priors=priors)
    theirs = naive_bayes.GaussianNB(var_smoothing=0, priors=priors)
    for use in (
        lambda each: cross_val_predict(each, X, y, method="predict_proba"),
        lambda each: VotingClassifier([("a", each)], voting="soft").fit(X, y).predict_proba(X),
        lambda each: StackingClassifier([("a", each)]).fit(X, y).predict_proba(X),
        lambda each: BaggingClassifier(each, 3, random_state=0).fit(X, y).predict_proba(X),
    ):
        np.testing.assert_allclose(use(ours), use(theirs), atol=1e-6)


def test_priors_in_class_order_need_every_class_from_the_first_batch():
    estimator = NaiveBayesClassifier(priors=np.array([0.25, 0.75]))
    with pytest.raises(ValueError, match=r"2 priors .* as classes"):
        estimator.partial_fit([[1.0]], ["b"])
    estimator.partial_fit([[1.0]], ["b"], classes=["a", "b"]).partial_fit([[1.0]], ["a"])
    np.testing.assert_allclose(estimator.predict_proba([[1.0]]), [[0.25, 0.75]])
