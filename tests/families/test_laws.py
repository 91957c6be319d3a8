"""The laws that every family obeys, alone and mixed with the others."""

import copy
import dataclasses
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.families.family import FAMILIES
from tests.support import reference
from tests.support.subjects import (
    MODELLING,
    SUBJECTS,
    WEIGHTS,
    arrangements,
    cases,
    cut,
    shuffled,
)
from tests.support.ways import (
    LARGE,
    Row,
    assert_same,
    assert_same_scores,
    assert_sound,
    batch_of,
    by_batch,
    by_row,
    close,
    on_two_threads,
    refusal,
    table_of,
    taken,
)

BAD_VALUES = {
    "numbers": [math.inf, -math.inf, 1e101, set()],
    "counts": [math.inf, "many", set()],
    "categories": [math.inf, set(), ["a list"]],
    "text": [7, b"bytes", [7]],
}


def law(test, names=SUBJECTS):
    return pytest.mark.parametrize("name", names)(given(data=st.data())(test))


def numeric_law(test):
    """For the families that take what a matrix holds."""
    return law(test, [name for name, (own, *_) in MODELLING.items() if own.takes != ("text",)])


def assert_exact(model, subject, rows, queries):
    """Holds a model to the reference, given the rows as `reference.weighed` has them."""
    weights = {label: float(w) for label, w in reference.class_weights(rows).items()}
    assert model.class_counts == pytest.approx(weights, rel=1e-12)
    tables = {name: model.table(name) for name in subject.kinds.keys() & model.families.keys()}
    if trimmed := [name for name, table in tables.items() if table and "left_out" in table[0]]:
        for name in trimmed:
            assert_exact_without_outliers(tables[name], rows, name, model.families[name])
        model = keeping_outliers(model)
    for feature in subject.kinds.keys() & model.families.keys():
        family, table = model.families[feature], model.table(feature)
        for label in weights:
            observed = reference.observations(rows, feature, label)
            assert_exact_rows([row for row in table if row["label"] == label], observed, family)
    for x in queries:
        assert_same_scores(model.joint_log_likelihood(x), reference.scores(subject, rows, x))


def assert_exact_without_outliers(table, rows, name, family):
    """What is left out lies far from the rest, whose statistics are exact."""
    outliers = {(row["label"], value) for row in table for value in row["left_out"]}
    kept = [row for row in rows if (row.y, row.x.get(name)) not in outliers]
    weight, mean, variance = reference.moments(reference.observations(kept, name), 0)
    variance *= weight / sum(w for _, w in reference.observations(rows, name))
    assert all((Fraction(value) - mean) ** 2 > 0.99e6 * variance > 0 for _, value in outliers)
    for row in table:
        assert_exact_rows([row], reference.observations(kept, name, row["label"]), family)


def keeping_outliers(model):
    def keeping(given):
        if isinstance(given, dict):
            return {name: keeping(family) for name, family in given.items()}
        has_setting = hasattr(given, "keep_outliers")
        return dataclasses.replace(given, keep_outliers=True) if has_setting else given

    names = "features", "groups", "numeric", "nominal"
    return model.edit(**{name: keeping(model.arguments[name]) for name in names})


def assert_exact_rows(table, observed, family):
    """What a table says is known from the names of its fields."""
    if any("count" in row for row in table) and "text" not in family.takes:
        assert sum(row["count"] for row in table) == close(float(sum(w for _, w in observed)))
    for row in table:
        if "weight" in row:
            weight, mean, variance = reference.moments(observed, getattr(family, "ddof", 1))
            assert row["weight"] == pytest.approx(float(weight), rel=1e-12)
            slack = 1e-9 * math.sqrt(variance) + 4 * math.ulp(mean)
            assert abs(row.get("mean", row.get("rate")) - mean) <= slack
        if "std" in row:
            assert math.isclose(row["std"], math.sqrt(variance), rel_tol=1e-9)


@law
def test_a_stream_gives_the_exact_answer(name, data):
    subject, rows, queries = data.draw(cases(name))
    assert_exact(by_row(subject(), rows), subject, reference.weighed(rows), queries[:1])


@pytest.mark.slow
@law
def test_the_empty_model_is_the_identity(name, data):
    subject, rows, _ = data.draw(cases(name))
    model = by_row(subject(), rows)
    assert (model + subject()).to_bytes() == (subject() + model).to_bytes() == model.to_bytes()


@pytest.mark.slow
@law
def test_merging_commutes_and_leaves_its_operands(name, data):
    subject, rows, queries = data.draw(cases(name))
    a, b = by_row(subject(), rows[::2]), by_row(subject(), rows[1::2])
    assert_same(a + b, b + a, queries)
    assert_same(a, by_row(subject(), rows[::2]), queries, tolerance=0)
    assert_same(b, by_row(subject(), rows[1::2]), queries, tolerance=0)


@pytest.mark.slow
@law
def test_merging_associates(name, data):
    subject, rows, queries = data.draw(cases(name))
    a, b, c = (by_row(subject(), rows[first::3]) for first in range(3))
    assert_same((a + b) + c, a + (b + c), queries)


@law
def test_shards_equal_one_stream(name, data):
    subject, rows, queries = data.draw(cases(name))
    dealt = sorted(rows, key=lambda row: row.y) if data.draw(st.booleans()) else rows
    shards = shuffled(data, [by_row(subject(), run) for run in cut(data, dealt)])
    assert_same(sum(shards), by_row(subject(), rows), queries)


@pytest.mark.slow
@law
def test_a_weight_of_k_equals_k_repeats(name, data):
    subject, rows, queries = data.draw(cases(name, weights=(1, 0, 2, 3, 7)))
    repeated = [Row(row.x, row.y) for row in rows for _ in range(row.w)]
    assert_same(by_row(subject(), rows), by_row(subject(), repeated), queries)


@pytest.mark.slow
@law
def test_a_reloaded_model_learns_on_exactly(name, data):
    subject, rows, queries = data.draw(cases(name, times=data.draw(st.sampled_from([0, 250]))))
    half_life = data.draw(st.sampled_from([None, None, 0.25, 3]))
    reload = data.draw(
        st.sampled_from(
            [
                lambda model: nb.from_bytes(model.to_bytes()),
                lambda model: pickle.loads(pickle.dumps(model)),
                copy.deepcopy,
            ]
        )
    )
    model = subject(half_life=half_life)
    for run in cut(data, rows, most=1):
        model = by_row(reload(model), run)
    assert_same(model, by_row(subject(half_life=half_life), rows), queries, tolerance=0)


@pytest.mark.slow
@law
def test_a_refused_update_changes_nothing(name, data):
    subject, rows, queries = data.draw(cases(name, least=1, weights=(1, 2)))
    known = data.draw(st.integers(0, len(rows) - 1))
    model, (*good, last) = by_row(subject(), rows[:known]), rows[known:]
    feature = data.draw(st.sampled_from(list(subject.kinds)))
    rest = {key: value for key, value in last.x.items() if key != feature}
    spoilt = [Row(rest | {feature: bad}, "new") for bad in BAD_VALUES[subject.kinds[feature]]]
    bad = data.draw(st.sampled_from([*spoilt, last._replace(y=None), last._replace(w=-1)]))
    x, y, w, _ = zip(*good, bad, strict=True)
    X = pd.DataFrame(list(x), dtype=object)
    with refusal(model):
        with pytest.raises(nb.RecordError) as caught:
            data.draw(st.sampled_from([model.learn_many, model.predict_learn_many]))(X, y, w)
        model.learn_one(*bad)
    assert caught.value.row == len(good)
    assert caught.value.feature == (feature if bad in spoilt else None)
    assert_same(by_row(model, rows[known:]), by_row(subject(), rows), queries, tolerance=0)


def assert_batch_answers(model, queries, copies=1):
    X = table_of(queries).take(np.arange(copies * len(queries)) % len(queries))
    scores, probabilities = model.joint_log_likelihood_many(X), model.predict_proba_many(X)
    labels = model.predict_many(X)[-len(queries) :].to_pylist()
    assert labels == [model.predict_one(x) for x in queries]
    for place, x in enumerate(queries if model.classes else (), len(X) - len(queries)):
        for answer, method in [
            (scores, model.joint_log_likelihood),
            (probabilities, model.predict_proba_one),
        ]:
            assert_same_scores(answer.slice(place, 1).to_pylist()[0], method(x), tolerance=1e-8)


@law
def test_batches_equal_the_loop(name, data):
    subject, rows, queries = data.draw(cases(name))
    model = subject()
    for run in cut(data, rows):
        by_batch(model, run)
    assert_same(model, by_row(subject(), rows), queries)
    assert_batch_answers(model, queries)


@pytest.mark.slow
@law
def test_a_large_batch_equals_the_loop(name, data):
    subject, rows, queries = data.draw(cases(name, least=1))
    if data.draw(st.booleans()):  # columns with no holes have a way of their own
        full = subject.record(bytes(len(subject.kinds)))
        rows, queries = [row._replace(x=full | row.x) for row in rows], [full | queries[0]]
    copies = LARGE // 2 // len(rows) + 1
    model = subject()
    with on_two_threads():
        model.learn_many(*taken(batch_of(rows), np.repeat(np.arange(len(rows)), copies)))
        assert_batch_answers(model, queries, LARGE // 2 // len(queries))
    assert_same(model, by_row(subject(), [row._replace(w=row.w * copies) for row in rows]), queries)


@pytest.mark.slow
@numeric_law
def test_sparse_equals_dense(name, data):
    family = data.draw(st.sampled_from(MODELLING[name]))
    cells = data.draw(st.binary(min_size=8, max_size=80))
    dense = np.array([0, 0, 0, 1, 2, 5, 0, 30])[np.frombuffer(cells, np.uint8) % 8]
    dense = dense[: len(dense) // 4 * 4].reshape(-1, 4)
    is_large = data.draw(st.booleans())
    dense = np.resize(dense, (LARGE // 2, 4)) if is_large else dense
    X, y = dense[:, 1:].astype(data.draw(st.sampled_from([float, np.int32]))), dense[:, 0]
    sparse = data.draw(
        st.sampled_from(
            [
                scipy.sparse.csr_array,
                scipy.sparse.csc_matrix,
                lambda X: pd.DataFrame(X).astype(pd.SparseDtype(X.dtype, 0)),
            ]
        )
    )(X)
    one, other = (nb.NaiveBayes(numeric=family, nominal=family) for _ in range(2))
    with on_two_threads():
        one.learn_many(X, y)
        other.learn_many(sparse, y)
    assert_same(one, other, [dict(enumerate(X[0].tolist()))])
    np.testing.assert_allclose(
        one.joint_log_likelihood_many(sparse), one.joint_log_likelihood_many(X), 1e-9, 1e-9
    )


@pytest.mark.slow
@law
def test_predict_learn_many_is_the_row_loop(name, data):
    subject, rows, queries = data.draw(cases(name, times=data.draw(st.sampled_from([0, 250]))))
    half_life = data.draw(st.sampled_from([None, None, 0.25, 3]))
    looped, batched = subject(half_life=half_life), subject(half_life=half_life)
    expected, got = [], []
    for row in rows:
        expected.append(looped.predict_proba_one(row.x))
        looped.learn_one(*row)
    for run in cut(data, rows):
        answer = batched.predict_learn_many(*batch_of(run)).to_pylist() or [{}] * len(run)
        got += [{label: p for label, p in row.items() if not math.isnan(p)} for row in answer]
    assert got == [close(probabilities, 1e-12) for probabilities in expected]
    assert_same(batched, looped, queries, tolerance=1e-12)


@pytest.mark.slow
@law
def test_explanations_add_up(name, data):
    subject, rows, queries = data.draw(cases(name))
    model = by_row(subject(), rows)
    for x in queries:
        explained, scores = model.explain_one(x), model.joint_log_likelihood(x)
        assert list(explained) == list(scores)
        for label, parts in explained.items():
            shares = [parts["prior"], *parts["features"].values()]
            slack = 1e-9 * (1 + sum(abs(share) for share in shares if math.isfinite(share)))
            assert math.isclose(sum(shares), scores[label], abs_tol=slack)


@pytest.mark.slow
@law
def test_predicting_changes_nothing(name, data):
    subject, rows, queries = data.draw(cases(name))
    half_life = data.draw(st.sampled_from([None, None, 3]))
    model, records = subject(half_life=half_life), copy.deepcopy(queries)
    for place, row in enumerate(rows):
        model.learn_one(*row)
        if model.classes:
            assert_sound(model.predict_proba_one(queries[place % len(queries)]))
    model.explain_one(queries[0])
    model.top_features()
    model.predict_proba_many(table_of(queries))
    undisturbed = by_row(subject(half_life=half_life), rows)
    assert queries == records
    assert model.to_bytes() == undisturbed.to_bytes()
    assert_same(model, undisturbed, queries, tolerance=0)


@pytest.mark.slow
@law
def test_holes_and_unknown_features_are_no_evidence(name, data):
    subject, rows, queries = data.draw(cases(name))
    hole = data.draw(st.sampled_from([None, math.nan, pd.NA, np.float32("nan")]))
    holes = dict.fromkeys(subject.kinds, hole)
    model = by_row(subject(), [row._replace(x=holes | row.x) for row in rows])
    assert_same(model, by_row(subject(), rows), queries)
    for x in queries:
        assert_same_scores(model.joint_log_likelihood(holes | x), model.joint_log_likelihood(x))
        if "features" in subject.settings:
            strangers = x | {"new number": 3.5, "new word": "tea"}
            assert model.joint_log_likelihood(strangers) == model.joint_log_likelihood(x)


def can_lose_detail(subject):
    """A grid that has grown coarser stays so."""
    settings = subject.settings
    families = [*settings.get("features", {}).values(), *settings.get("groups", {}).values()]
    return any(getattr(family, "bins", 99) < 12 for family in [*families, settings.get("numeric")])


@pytest.mark.slow
@law
def test_unlearning_undoes_learning(name, data):
    subject, rows, queries = data.draw(
        cases(name, weights=WEIGHTS[:-1]).filter(lambda case: not can_lose_detail(case.subject))
    )
    # Each class keeps some spread, as a spread of 0 comes back only to within rounding.
    records = [subject.record(bytes([choice] * len(subject.kinds))) for choice in (0, 4, 12)]
    anchors = [Row(x, label) for label in sorted({row.y for row in rows}) for x in records]
    model, rows = by_row(subject(), rows + anchors), anchors + shuffled(data, rows)
    kept = data.draw(st.integers(len(anchors), len(rows)))
    for row in rows[kept:]:
        model.unlearn_one(*row)
    assert_same(model, by_row(subject(), rows[:kept]), queries, tolerance=1e-5)


@pytest.mark.slow
@law
def test_unlearning_a_new_class_leaves_no_trace(name, data):
    subject, rows, queries = data.draw(
        cases(name, least=1).filter(lambda case: not can_lose_detail(case.subject))
    )
    model = by_row(subject(), [rows[0]._replace(y="mistaken"), *rows[1:]])
    model.unlearn_one(*rows[0]._replace(y="mistaken"))
    assert_same(model, by_row(subject(), rows[1:]), queries)


@pytest.mark.slow
@law
def test_forgetting_by_time_ignores_order_and_sharding(name, data):
    # The times cross an origin, but span too few half-lives for anything to be dropped.
    subject, rows, queries = data.draw(cases(name, times=60))
    half_life = data.draw(st.sampled_from([3, 7.3, 1000]))
    shards = [by_row(subject(half_life=half_life), run) for run in cut(data, shuffled(data, rows))]
    in_order = by_batch(subject(half_life=half_life), sorted(rows, key=lambda row: row.t))
    assert_same(nb.merge(shards), in_order, queries)
    assert_exact(in_order, subject, reference.weighed(rows, half_life), queries[:1])


@pytest.mark.slow
@law
def test_forgetting_by_records_gives_the_exact_answer(name, data):
    subject, rows, queries = data.draw(cases(name))
    half_life = data.draw(st.sampled_from([1.3, 10]))
    model = by_row(subject(half_life=half_life), rows)
    assert_exact(model, subject, reference.weighed(rows, half_life), queries[:1])


def test_every_family_that_models_something_is_a_subject():
    exported = [getattr(nb, name) for name in FAMILIES]
    together = arrangements("all together")[0].settings
    used = {type(family) for part in together.values() for family in part.values()}
    assert used == set(exported) - {nb.Ignore}
