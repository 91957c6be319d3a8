"""Inputs that have tripped other naive Bayes libraries, by every way of teaching and asking."""

import itertools
import math
import random
import struct

import numpy as np
import pandas as pd
import pytest
from river import compose

import stream_nb as nb
from tests.support.ways import (
    Row,
    assert_same,
    assert_sound,
    by_batch,
    by_row,
    close,
    numbers,
    refusal,
)


def moments(model, label="a"):
    row = next(row for row in model.table("x") if row["label"] == label)
    return row["weight"], row["mean"], row["std"] ** 2


def test_a_class_of_one_row(way):
    label, probabilities, _ = way.ask(
        way.learn(nb.GaussianNB(), numbers(a=[1, 3], b=[8])), {"x": 8}
    )
    assert_sound(probabilities)
    assert label == "b"


@pytest.mark.parametrize("split", range(1, 6))
def test_an_outlier_in_a_later_batch_leaves_other_classes_alone(way, split):
    rows = numbers(a=[1, 3], b=[7, 9]) + numbers(a=[2], b=[1e6])
    model = way.learn(way.learn(nb.GaussianNB(), rows[:split]), rows[split:])
    assert moments(model) == close((3, 2, 2 / 3), 1e-14)


def test_a_constant_class_wins_at_its_constant(way):
    model = way.learn(nb.GaussianNB(), numbers(a=[5, 5, 5], b=[4, 6, 8]))
    assert way.label(model, {"x": 5}) == "a"


@pytest.mark.parametrize("constant", [5, 0.1, 1e9 + 0.3])
def test_a_constant_feature_leaves_the_priors(way, constant):
    model = way.learn(nb.GaussianNB(), numbers(a=[constant], b=[constant] * 3))
    assert way.probabilities(model, {"x": constant}) == close({"a": 0.25, "b": 0.75})


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1, 1e12, 1e90])
@pytest.mark.parametrize(("query", "expected"), [(8, math.exp(-27)), (20, math.exp(-135))])
def test_units_do_not_matter_and_densities_have_no_floor(way, scale, query, expected):
    rows = numbers(a=np.array([1.0, 2, 3]) * scale, b=np.array([7.0, 8, 9]) * scale)
    label, probabilities, _ = way.ask(way.learn(nb.GaussianNB(), rows), {"x": float(query * scale)})
    assert label == "b"
    assert probabilities["a"] == pytest.approx(expected, rel=1e-9, abs=0)  # 1.88e-12, 2.3e-59


def test_a_large_offset_costs_no_precision(way):
    model = way.learn(nb.GaussianNB(), numbers(a=[1e9 + 1, 1e9 + 2, 1e9 + 4]))
    assert moments(model)[2] == close(14 / 9, 1e-14)


def test_nan_is_skipped_but_its_row_counts(way):
    model = way.learn(nb.GaussianNB(), numbers(a=[1, math.nan, 3], b=[7, 9]))
    assert model.class_counts == {"a": 3, "b": 2}
    assert moments(model) == (2, 2, 1)
    assert way.probabilities(model, {"x": math.nan}) == close({"a": 0.6, "b": 0.4})


def test_an_unseen_category_is_no_evidence(way):
    model = way.learn(nb.CategoricalNB(), numbers(a=["red", "red"], b=["blue"]))
    assert way.probabilities(model, {"x": "green"})["a"] == close(2 / 3)


def test_an_unseen_word_is_no_evidence(way):
    model = way.learn(nb.MultinomialNB(), [Row({"tea": 9}, "a"), Row({"jam": 1}, "b")])
    # (10/11) / (10/11 + 1/3)
    assert way.probabilities(model, {"tea": 1, "zzz": 3})["a"] == close(30 / 41)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nb.NaiveBayes, nb.CategoricalNB, nb.MultinomialNB])
def test_predicting_new_features_leaves_the_snapshot(way, kind):
    model = way.learn(kind(), numbers(a=[1, 3], b=[8]))
    before = model.to_bytes()
    for i in range(100 if way.learn is by_row else 5):
        way.ask(model, {"x": 1, f"new {i}": 1})
    assert model.to_bytes() == before


def test_a_batch_and_a_row_share_their_labels(way):
    model = way.learn(nb.GaussianNB(), [Row({"x": 1}, 0), Row({"x": 2}, 1)])
    model.learn_one({"x": 3}, 0)
    assert model.class_counts == {0: 2, 1: 1}
    assert [type(label) for label in model.classes] == [int, int]


def test_empty_models_merge_to_an_empty_one():
    total = nb.GaussianNB() + nb.GaussianNB()
    assert total.to_bytes() == nb.GaussianNB().to_bytes()
    assert (total.predict_one({"x": 1}), total.predict_proba_one({"x": 1})) == (None, {})


def test_merged_moments(way):
    one = way.learn(nb.GaussianNB(), numbers(a=[1, 3]))
    assert moments(one + way.learn(nb.GaussianNB(), numbers(a=[5, 7, 9]))) == close((5, 5, 8))


def test_merged_counts_are_smoothed_once(way):
    rows = numbers(a=["red"], b=["blue"])
    total = way.learn(nb.CategoricalNB(), rows) + way.learn(nb.CategoricalNB(), rows)
    assert {"label": "a", "value": "red", "count": 2, "likelihood": 3 / 4} in total.table("x")


def test_a_first_weight_of_zero(way):
    rows = [Row({"x": 9}, "a", 0), Row({"x": 1}, "a"), Row({"x": 3}, "a")]
    assert moments(way.learn(nb.GaussianNB(), rows)) == (2, 2, 1)


def test_a_weight_of_three_is_three_copies(way):
    rows = numbers(a=[1, 3], b=[7, 9])
    weighted = way.learn(nb.NaiveBayes(), [*rows, Row({"x": 4}, "a", 3)])
    assert_same(weighted, by_row(nb.NaiveBayes(), rows + numbers(a=[4, 4, 4])), [{"x": 5}])


def test_a_pipeline_passes_the_weight_on():
    pipeline = compose.Select("x") | nb.NaiveBayes()
    pipeline.learn_one({"x": 1, "dropped": 5}, "a")
    pipeline.learn_one({"x": 4}, "a", w=3)
    assert_same(pipeline[-1], by_row(nb.NaiveBayes(), numbers(a=[1, 4, 4, 4])), [{"x": 5}])


def test_no_smoothing(way):
    rows = [Row({"u": 2}, "a"), Row({"v": 2}, "b", 3)]
    model = way.learn(nb.MultinomialNB(alpha=0), rows)
    assert way.probabilities(model, {"v": 1}) == {"a": 0, "b": 1}
    assert way.probabilities(model, {"u": 0, "v": 1}) == {"a": 0, "b": 1}
    label, probabilities, scores = way.ask(model, {"u": 1, "v": 1})
    assert scores == {"a": -math.inf, "b": -math.inf}
    assert (label, probabilities) == ("b", close({"a": 0.25, "b": 0.75}))


def test_a_negative_count_refuses_the_whole_record(way):
    model = by_row(nb.MultinomialNB(), [Row({"v": 1}, "a")])
    with refusal(model, match="'u'.*-3.*negative"):
        way.learn(model, [Row({"v": 5, "u": -3}, "a")])


def test_unlearning_more_than_was_learned(way):
    model = way.learn(nb.MultinomialNB(), [Row({"tea": 1}, "a")])
    with refusal(model, match="tea"):
        model.unlearn_one({"tea": 2}, "a")


@pytest.mark.parametrize("kind", [nb.MultinomialNB, nb.BernoulliNB, nb.ComplementNB])
def test_only_an_empty_document(way, kind):
    assert way.probabilities(way.learn(kind(), [Row({}, "a")]), {"tea": 1}) == {"a": 1}


def test_a_word_and_a_field_of_one_name_stay_apart(way):
    rows = [Row({"note": "amount", "amount": 5}, "a"), Row({"note": "due", "amount": 9}, "b")]
    model = way.learn(nb.NaiveBayes({"note": nb.Text()}, numeric=nb.Multinomial()), rows)
    counts = {
        name: {row["value"]: row["count"] for row in model.table(name) if row["label"] == "a"}
        for name in model.families
    }
    assert counts == {"note": {"amount": 1, "due": 0}, "numeric": {"amount": 5}}


def test_each_flipped_bit_of_a_statistic_is_refused(way):
    data = way.learn(nb.GaussianNB(), numbers(a=[1.25, 3.5], b=[7, 9])).to_bytes()
    start = data.index(struct.pack("<d", 2.375))
    for bit in random.Random(0).sample(range(64), 16):
        damaged = bytearray(data)
        damaged[start + bit // 8] ^= 1 << bit % 8
        with pytest.raises(nb.SnapshotError, match="checksum"):
            nb.from_bytes(bytes(damaged))


def test_ties_go_to_the_first_label_however_it_arrived(way):
    for labels in ("ba", "ab"):
        model = way.learn(nb.NaiveBayes(), [Row({"x": "same"}, label) for label in labels])
        assert way.label(model, {"x": "same"}) == "a"


def test_scores_within_rounding_tie(way):
    model = way.learn(nb.NaiveBayes(), [Row({}, "b", 1 + 1e-12), Row({}, "a")])
    assert way.label(model, {}) == "a"


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.JointGaussian()])
def test_a_weight_that_adds_up_to_two_has_one_variance(family):
    """At a weight of 2 the divisor drops to 1, and rounding must not decide on which side it is."""
    weights = [0.1, 0.7, 0.6, 0.3, 0.3]
    rows = [Row({"x": float(i)}, "a", w) for i, w in enumerate(weights)]
    found = [
        moments(by_row(nb.NaiveBayes(numeric=family), order))[2]
        for order in itertools.permutations(rows)
    ]
    assert min(found) == close(max(found))


def test_columns_are_matched_by_name():
    model = by_batch(nb.GaussianNB(), [Row({"p": p, "q": -p}, p > 2) for p in (1, 2, 5, 6)])
    assert model.predict_many(pd.DataFrame({"q": [-1, -6], "p": [1, 6]})).tolist() == [False, True]
