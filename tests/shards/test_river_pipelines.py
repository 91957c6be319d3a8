"""Models at the end of River pipelines merge if, and only if, every shard saw the same features."""

import pytest
from river import compose, feature_extraction, preprocessing

import stream_nb as nb

MESSAGES = [
    ({"body": "cheap pills now", "id": 1}, "spam"),
    ({"body": "cheap cheap watches", "id": 2}, "spam"),
    ({"body": "see you at lunch", "id": 3}, "ham"),
    ({"body": "lunch is cheap now", "id": 4}, "ham"),
]
LOW = [({"x": x}, "low") for x in (1.0, 2.0, 3.0, 4.0)]
HIGH = [({"x": x}, "high") for x in (101.0, 102.0, 103.0, 104.0)]


def learned(pipeline, records):
    for x, y in records:
        pipeline.learn_one(x, y)
    return pipeline


def test_stateless_steps_merge_exactly():
    def steps():
        return compose.Discard("id") | feature_extraction.BagOfWords(on="body", ngram_range=(1, 2))

    whole = learned(steps() | nb.MultinomialNB(), MESSAGES)
    parts = [learned(steps() | nb.MultinomialNB(), part) for part in (MESSAGES[:2], MESSAGES[2:])]
    merged = steps() | nb.merge(part[-1] for part in parts)
    for x, _ in MESSAGES:
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x), abs=1e-12)


def test_a_scaler_fitted_per_shard_erases_the_difference_between_shards():
    parts = [learned(preprocessing.StandardScaler() | nb.GaussianNB(), p) for p in (LOW, HIGH)]
    merged = parts[0][0] | nb.merge(part[-1] for part in parts)
    assert merged.predict_proba_one({"x": 2.0})["low"] == pytest.approx(0.5)


def test_without_the_scaler_the_same_shards_merge():
    merged = nb.merge(learned(nb.GaussianNB(), part) for part in (LOW, HIGH))
    assert merged.predict_proba_one({"x": 2.0})["low"] == pytest.approx(1)
