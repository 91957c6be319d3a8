"""The models as River's checks, pipelines, ensembles and evaluators use them."""

import copy
import inspect
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import (
    base,
    checks,
    compose,
    datasets,
    drift,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    multiclass,
    naive_bayes,
    preprocessing,
)

import stream_nb as nb
from tests.support.ways import Row, assert_same, by_row, close, numbers

PRESETS = [nb.GaussianNB, nb.CategoricalNB, nb.MultinomialNB, nb.BernoulliNB, nb.ComplementNB]
MODELS = [nb.NaiveBayes, *PRESETS]
DOCUMENTS = pd.Series(
    ["tea and jam", "", "jam jam toast", "cheap pills", "pills and more pills", "tea for two"],
    index=list("uvwxyz"),
)
TOPICS = pd.Series(["ham", "ham", "ham", "spam", "spam", "ham"], index=DOCUMENTS.index)


def configured():
    return nb.NaiveBayes(
        {"body": nb.Text(ngrams=2, stop_words=["the"]), 7: nb.Ignore()},
        {"basket": nb.Multinomial(columns=["tea", "jam"])},
        nominal=nb.Categorical(0.5),
        priors="uniform",
        half_life=100,
    )


@pytest.mark.slow
@pytest.mark.parametrize("make", [*MODELS, configured])
def test_rivers_checks_pass_with_no_skips(make):
    model = make()
    assert isinstance(model, base.MiniBatchClassifier)
    assert model._multiclass
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("kind", PRESETS)
def test_a_preset_has_rivers_constructor(kind):
    def defaults(model):
        return {name: p.default for name, p in inspect.signature(model).parameters.items()}

    assert defaults(kind) == defaults(getattr(naive_bayes, kind.__name__))
    assert {name: getattr(kind(), name) for name in defaults(kind)} == defaults(kind)


def test_a_clone_is_empty_and_has_the_settings():
    model = by_row(configured(), numbers(a=[1, 2]))
    assert model.clone().to_bytes() == configured().to_bytes()
    assert model.clone(include_attributes=True).to_bytes() == model.to_bytes()
    assert model.clone({"half_life": 5}).half_life == 5
    assert repr(model) == repr(configured())
    assert "0x" not in repr(model)


def test_a_setting_cannot_be_changed_behind_the_statistics():
    with pytest.raises(AttributeError, match="alpha"):
        nb.MultinomialNB().alpha = 2


@pytest.mark.parametrize("make", [*MODELS, configured])
def test_one_state_has_one_pickle(make):
    model = by_row(make(), numbers(a=[1, 2], b=[5]))
    before = pickle.dumps(model)
    model.predict_one({"x": 2})
    assert pickle.dumps(model) == before
    assert pickle.loads(before).to_bytes() == copy.deepcopy(model).to_bytes() == model.to_bytes()


def test_size_counts_the_compiled_buffers():
    model = by_row(nb.MultinomialNB(), [Row({f"word {i}": 1 for i in range(10_000)}, "a")])
    assert sys.getsizeof(model) > sys.getsizeof(nb.MultinomialNB()) + 10_000 * 8
    assert model._raw_memory_usage >= sys.getsizeof(model)


def test_methods_take_rivers_keywords():
    model, X = nb.NaiveBayes(), pd.DataFrame({"x": [1.0, 2.0]})
    model.learn_one(x={"x": 1.0}, y="a", w=2)
    model.learn_many(X=X, y=pd.Series(["a", "b"]), w=pd.Series([1, 4]))
    assert model.class_counts == {"a": 3, "b": 4}
    assert model.predict_one(x={"x": 1.0}) == model.predict_many(X=X)[0] == "a"
    assert model.predict_proba_one(x={"x": 1.0}) == close(
        dict(model.predict_proba_many(X=X).loc[0])
    )


def test_each_answer_is_a_new_dict():
    model = nb.NaiveBayes()
    model.predict_proba_one({})["stray"] = 1
    assert model.predict_proba_one({}) == {}
    model.learn_one({}, "a")
    model.predict_proba_one({})["a"] = 0
    assert model.predict_proba_one({}) == {"a": 1}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: ensemble.BaggingClassifier(model, 3, seed=1),
        lambda model: ensemble.ADWINBaggingClassifier(model, 3, seed=1),
        lambda model: ensemble.LeveragingBaggingClassifier(model, 3, seed=1),
        lambda model: ensemble.AdaBoostClassifier(model, 3, seed=1),
        lambda model: ensemble.SRPClassifier(model, 3, seed=1),
        lambda model: ensemble.VotingClassifier([model, nb.CategoricalNB(), nb.GaussianNB()]),
        lambda model: ensemble.StackingClassifier([model, nb.GaussianNB()], nb.GaussianNB()),
        lambda model: multiclass.OneVsRestClassifier(model),
        lambda model: drift.DriftRetrainingClassifier(model, drift.binary.DDM()),
    ],
)
def test_a_wrapped_model_learns(wrap):
    stream = datasets.Phishing().take(400)
    accuracy = evaluate.progressive_val_score(stream, wrap(nb.NaiveBayes()), metrics.Accuracy())
    assert accuracy.get() > 0.75  # the commoner class has 0.56


def test_a_drift_wrapper_starts_afresh():
    wrapper = drift.DriftRetrainingClassifier(nb.NaiveBayes(), drift.binary.DDM())
    for i in range(1000):
        wrapper.learn_one({"x": str(i % 2)}, (i % 2 == 1) ^ (i >= 700) ^ (i % 23 == 0))
    assert sum(wrapper.model.class_counts.values()) <= 310
    assert wrapper.predict_one({"x": "0"}) is True


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nb.MultinomialNB, nb.BernoulliNB, nb.ComplementNB])
@pytest.mark.parametrize(
    "extractor",
    [
        feature_extraction.BagOfWords(),
        feature_extraction.BagOfWords(ngram_range=(1, 2)),
        feature_extraction.TFIDF(),
    ],
    ids=["words", "pairs", "tfidf"],
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_text_pipeline_by_row_and_by_batch(kind, extractor, library):
    def native(series):
        return series if library == "pandas" else pl.Series(series.tolist())

    looped, batched = (extractor.clone() | kind() for _ in range(2))
    for span in (slice(0, 1), slice(1, 2), slice(2, 6)):  # the second has no words at all
        batched.learn_many(native(DOCUMENTS[span]), native(TOPICS[span]))
        for document in DOCUMENTS[span]:
            looped[0].learn_one(document)
        for document, topic in zip(DOCUMENTS[span], TOPICS[span], strict=True):
            looped[1].learn_one(looped[0].transform_one(document), topic)
    expected = [list(looped.predict_proba_one(document).values()) for document in DOCUMENTS]
    np.testing.assert_allclose(batched.predict_proba_many(native(DOCUMENTS)).to_numpy(), expected)
    assert list(batched.predict_many(native(DOCUMENTS))) == list(map(looped.predict_one, DOCUMENTS))
    if library == "pandas":
        assert batched.predict_many(DOCUMENTS).index.equals(DOCUMENTS.index)
        assert_same(batched[1], looped[1], [])


@pytest.mark.parametrize("extractor", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
def test_a_text_pipeline_finds_spam(real_data, extractor):
    messages = real_data("sms_spam")[:1500].to_pylist()
    stream = [(message["text"], message["label"]) for message in messages]
    pipeline = extractor() | nb.MultinomialNB(alpha=0.1)
    assert evaluate.progressive_val_score(stream, pipeline, metrics.Accuracy()).get() > 0.93


def test_words_in_a_union_with_a_dense_column():
    X = pd.DataFrame({"text": DOCUMENTS, "size": [1.0, 0.0, 2.0, 9.0, 8.0, 3.0]})
    union = feature_extraction.BagOfWords(on="text") + compose.Select("size")
    looped, batched = (
        union.clone() | nb.NaiveBayes({"size": nb.Gaussian()}, numeric=nb.Multinomial())
        for _ in range(2)
    )
    batched.learn_many(X, TOPICS)
    for x, topic in zip(X.to_dict("records"), TOPICS, strict=True):
        looped.learn_one(x, topic)
    assert_same(batched[1], looped[1], [{"tea": 1, "size": 2}])
    assert batched.predict_many(X).tolist() == TOPICS.tolist()
