"""Rows, batches, copies and snapshots all give one model, and a refusal changes nothing."""

import copy
import itertools
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks

import stream_nb as nb
from tests.adaptive.streams import mixed, trained

RECORDS, LABELS = mixed(400)
TABLE = pa.Table.from_pylist(RECORDS)


@pytest.mark.slow
def test_passes_rivers_checks_with_no_skips():
    assert not nb.AdaptiveBayes()._unit_test_skips()
    checks.check_estimator(nb.AdaptiveBayes())


@pytest.mark.slow
@given(st.lists(st.integers(0, 400), max_size=4))
def test_batches_of_any_size_learn_what_rows_do(cuts):
    model, edges = nb.AdaptiveBayes(), [0, *sorted(cuts), 400]
    for start, stop in itertools.pairwise(edges):
        model.learn_many(TABLE[start:stop], LABELS[start:stop])
    assert model.to_bytes() == trained(RECORDS, LABELS).to_bytes()


def test_predict_learn_many_is_the_loop_bit_for_bit():
    model, expected = nb.AdaptiveBayes(), []
    for x, y in zip(RECORDS, LABELS, strict=True):
        answer = model.predict_proba_one(x)
        expected.append([answer.get(label, math.nan) for label in "abc"])
        model.learn_one(x, y)
    answers = nb.AdaptiveBayes().predict_learn_many(TABLE, LABELS)
    np.testing.assert_array_equal(np.column_stack(list(answers.to_pydict().values())), expected)


def test_a_batch_is_predicted_as_its_rows_are():
    model, (queries, _) = trained(RECORDS, LABELS), mixed(300, seed=1)
    answers = model.predict_proba_many(pa.Table.from_pylist(queries)).to_pylist()
    for x, answer in zip(queries, answers, strict=True):
        assert answer == pytest.approx(model.predict_proba_one(x), abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("lag", [0, 1])
def test_predicting_changes_nothing(lag):
    model = nb.AdaptiveBayes()
    for row, (x, y) in enumerate(zip(RECORDS, LABELS, strict=True)):
        model.predict_one(RECORDS[row - lag] | {f"new {row}": 1.0})
        model.learn_one(x, y)
    assert model.to_bytes() == trained(RECORDS, LABELS).to_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "revive",
    [
        lambda model: nb.from_bytes(model.to_bytes()),
        lambda model: pickle.loads(pickle.dumps(model)),
        copy.deepcopy,
    ],
)
@pytest.mark.parametrize("cut", [0, 1, 7, 250])
def test_a_revived_model_goes_on_exactly(revive, cut):
    features = {"id": nb.Ignore(), "flag": nb.Categorical(alpha=2)}
    model = trained(RECORDS[:cut], LABELS[:cut], features=features)
    twin = revive(model)
    for x, y in zip(RECORDS[cut:], LABELS[cut:], strict=True):
        assert twin.predict_proba_one(x) == model.predict_proba_one(x)
        model.learn_one(x, y)
        twin.learn_one(x, y)
    assert twin.trust == model.trust


@pytest.mark.slow
@pytest.mark.parametrize(
    "bad", [{"size": "large"}, {"size": math.inf}, {"colour": 3}, {"note": [1]}, {"when": set()}]
)
def test_a_refused_record_is_named_and_changes_nothing(bad):
    model = trained(RECORDS[:50], LABELS[:50])
    before = model.to_bytes()
    with pytest.raises(nb.RecordError, match=next(iter(bad))):
        model.learn_one({"fresh": 1.0, "words": "never seen"} | bad, "new label")
    assert model.to_bytes() == before
    model.learn_many(TABLE[50:], LABELS[50:])
    assert model.to_bytes() == trained(RECORDS, LABELS).to_bytes()


def test_a_refused_batch_changes_nothing():
    model = trained(RECORDS[:50], LABELS[:50])
    before = model.to_bytes()
    with pytest.raises(nb.RecordError, match="row 2"):
        model.learn_many(pa.table({"size": [1.0, 2.0, math.inf]}), ["a", "new", "b"])
    assert model.to_bytes() == before


def test_unlearning_is_refused():
    model = trained(RECORDS, LABELS)
    before = model.to_bytes()
    with pytest.raises(nb.RecordError, match="cannot unlearn"):
        model.unlearn_one(RECORDS[0], LABELS[0])
    assert model.to_bytes() == before


def test_weights_count_in_the_statistics_and_zero_is_nothing():
    model = nb.AdaptiveBayes()
    for size, label, weight in (9, "c", 0), (1, "a", 3), (5, "a", 1), (2, "b", 1e50), (2, "a", 0):
        model.learn_one({"size": size}, label, weight)
    assert model.class_counts == {"a": 4, "b": 1e50}
    assert model.table("size")[0]["mean"] == 2


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from("uvw"), st.floats(-1e100, 1e100)),
            st.integers(0, 2),
            st.sampled_from([1, 1e-30, 1e50]),
        ),
        min_size=1,
        max_size=30,
    )
)
def test_probabilities_are_finite_whatever_the_scale(rows):
    model = nb.AdaptiveBayes()
    for x, y, w in rows:
        model.learn_one(x, y, w)
        assert sum(model.predict_proba_one(rows[-1][0]).values()) == pytest.approx(1)
    assert all(map(math.isfinite, model.trust.values()))
    assert nb.from_bytes(model.to_bytes()).trust == model.trust


@pytest.mark.slow
def test_features_that_come_and_go_keep_their_own_statistics():
    """Long enough for the views that forget to drop features and move the rest."""
    rng, model = np.random.default_rng(0), nb.AdaptiveBayes()
    for row in range(3000):
        label = int(rng.integers(2))
        names = rng.permutation(3) + row // 600
        x = {f"n{k}": rng.normal(label * k) for k in names} | {f"c{names[0]}": str(label)}
        if row % 500 == 499:
            assert nb.from_bytes(model.to_bytes()).predict_proba_one(x) == pytest.approx(
                model.predict_proba_one(x), abs=1e-12
            )
        model.learn_one(x, label)


@pytest.mark.slow
def test_readers_in_other_threads_do_not_disturb_learning():
    model, done = nb.AdaptiveBayes(), threading.Event()
    model.learn_many(TABLE[:10], LABELS[:10])

    def read(work):
        while not done.is_set():
            work()

    def check_snapshot():
        twin = nb.from_bytes(model.to_bytes())
        count = int(sum(twin.class_counts.values()))
        assert twin.trust == trained(RECORDS[:count], LABELS[:count]).trust

    works = [
        lambda: model.predict_proba_many(TABLE),
        lambda: model.explain_one(RECORDS[0]),
        check_snapshot,
    ]
    with ThreadPoolExecutor(len(works)) as threads:
        readers = [threads.submit(read, work) for work in works]
        try:
            for start in range(10, 400, 10):
                model.predict_one(RECORDS[start])
                model.learn_one(RECORDS[start], LABELS[start])
                model.learn_many(TABLE[start + 1 : start + 10], LABELS[start + 1 : start + 10])
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert model.to_bytes() == trained(RECORDS, LABELS).to_bytes()
