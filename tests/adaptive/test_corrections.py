"""The views that count errors: tiles for curved boundaries, and phrases for text."""

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from tests.adaptive.streams import as_records, hits, mixed, trained


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e3, 1e12), (1e60, 0)])
def test_tiles_follow_a_boundary_that_no_pair_of_features_shows(scale, offset):
    values = np.random.default_rng(0).normal(size=(3000, 3))
    labels, model = (values.prod(axis=1) > 0).tolist(), nb.AdaptiveBayes()
    assert hits(model, as_records(values * scale + offset), labels)[-500:].mean() > 0.85
    assert max(model.trust, key=model.trust.get) == "tiles"


def test_the_order_of_a_records_features_does_not_matter():
    records, labels = mixed(300)
    backwards = [dict(reversed(x.items())) for x in records]
    assert trained(backwards, labels).trust["tiles"] == pytest.approx(
        trained(records, labels).trust["tiles"], abs=1e-3
    )


def test_phrases_tell_texts_with_the_same_words_apart():
    texts = {"the dog bit the man": "usual", "the man bit the dog": "news"}
    picks = np.random.default_rng(0).choice(list(texts), 300).tolist()
    model = trained([{"text": text} for text in picks], [texts[text] for text in picks])
    assert model.predict_proba_one({"text": "a man bit someone"})["news"] > 0.7
    assert model.predict_proba_one({"text": "a dog bit someone"})["usual"] > 0.7
    words = {y: part["words"] for y, part in model.explain_one({"text": "man bit"}).items()}
    assert words["news"]["text", "man"] > words["usual"]["text", "man"]


def sums(model, view):
    """The sizes of the errors and their signed totals, by pattern and class."""
    rows = model.to_arrow().to_pylist()
    rows = [row for row in rows if (row["view"], row["statistic"]) == (view, "errors")]
    return {
        (row["value"], row["label"]): row["weight"]
        + 1j * row["mean"] * (row["weight"] + 0.3) ** 0.5
        for row in rows
    }


@pytest.mark.slow
def test_corrections_merge_by_addition():
    one, other = trained(*mixed(150)), trained(*mixed(150, seed=1))
    ours, theirs = sums(one, "phrases"), sums(other, "phrases")
    assert ours.keys() & theirs.keys() and ours.keys() != theirs.keys()
    expected = {key: ours.get(key, 0) + theirs.get(key, 0) for key in ours | theirs}
    assert sums(one + other, "phrases") == pytest.approx(expected)


@pytest.mark.slow
def test_they_are_dropped_with_very_many_classes():
    model, rows = nb.AdaptiveBayes(), np.arange(450)
    table = pa.table({"x": rows % 7, "text": [f"word {row % 5}" for row in rows]})
    for classes, kept in (100, {"tiles", "phrases"}), (101, {"phrases"}), (201, set()):
        model.learn_many(table, rows % classes)
        assert nb.from_bytes(model.to_bytes()).trust.keys() & {"tiles", "phrases"} == kept
