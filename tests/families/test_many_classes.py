"""Count tables among many classes, which hold and score only the cells that are not zero."""

import copy
import gc
import pickle
import random
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import stream_nb as nb
from stream_nb.stores import tables
from tests.families import test_laws
from tests.support import reference
from tests.support.subjects import Subject
from tests.support.ways import (
    Row,
    assert_same,
    assert_same_scores,
    batch_of,
    by_batch,
    by_row,
    close,
    on_two_threads,
    table_of,
)

COUNTING = ["Categorical", "Multinomial", "Complement", "Bernoulli", "Text"]
LAWS = [
    (law, name)
    for law in vars(test_laws).values()
    if hasattr(law, "hypothesis")
    for name in next(m for m in law.pytestmark if m.args[:1] == ("name",)).args[1]
    if name in COUNTING
]
FAMILIES = [
    nb.Categorical(),
    nb.Categorical(alpha=0),
    nb.Multinomial(),
    nb.Multinomial(alpha=0),
    nb.Complement(alpha=0.25),
    nb.Bernoulli(),
    nb.Bernoulli(alpha=0),
    nb.Text(),
    nb.Text(events="bernoulli"),
    nb.Text(events="complement"),
]
CLASSES = 150
each_family = pytest.mark.parametrize("family", FAMILIES, ids=repr)


@pytest.fixture
def small_grids(monkeypatch):
    """A grid is then left once it has a hundred rows or so."""
    monkeypatch.setattr(tables, "SMALL_GRID", 20_000)


@pytest.fixture
def always_sparse(monkeypatch):
    monkeypatch.setattr(tables, "FEW_CLASSES", 0)
    monkeypatch.setattr(tables, "SMALL_GRID", 0)
    monkeypatch.setattr(tables, "FULL_SHARE", 4)


def is_sparse(model):
    parts = [table for block in model.engine.router.blocks for table in block.tables]
    for _ in range(2):
        parts = gc.get_referents(*parts)
    return any(type(part).__name__ == "SparseRows" for part in parts)


def as_record(family, words):
    if isinstance(family, nb.Categorical):
        return {"x": words[0], "y": words[-1]}
    if isinstance(family, nb.Text):
        return {"x": " ".join(words), "y": words[1]}
    return {word: words.count(word) * 2 for word in words}


def stream(family, count=450, seed=0):
    """Classes arrive one by one. A word is one class's, or a few classes', or any class's."""
    rng, rows = random.Random(seed), []
    for place in range(count):
        label = place if place < CLASSES else rng.randrange(CLASSES)
        own = [f"own{label}n{rng.randrange(3)}" for _ in range(2)]
        words = [*own, f"near{label // 7}", f"common{rng.randrange(2)}"]
        rows.append(Row(as_record(family, words), label, rng.choice([1, 1, 2, 0.5])))
    return rows


def subject_of(family, rows):
    names = dict.fromkeys(name for row in rows for name in row.x)
    return Subject({"numeric": family, "nominal": family}, names)


def queries_of(family, rows):
    mixed = as_record(family, ["own3n0", "own3n1", "own90n2", "unknown", "near0", "common1"])
    return [mixed, rows[5].x, rows[-1].x, {}]


@pytest.fixture
def dense(monkeypatch):
    """Makes an empty model that keeps grids, and scores every cell of them."""

    def make(subject, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(tables, "FEW_CLASSES", 10_000)
            return subject(**settings)

    return make


def assert_same_answers(one, other, queries, tolerance=1e-9):
    """Quicker than comparing a table's every word in every class."""
    for x in queries:
        assert_same_scores(one.joint_log_likelihood(x), other.joint_log_likelihood(x), tolerance)
    ours, theirs = (cells_of(model) for model in (one, other))
    assert ours == pytest.approx(theirs, rel=tolerance, abs=0)


def cells_of(model):
    names = "statistic", "feature", "value", "label", "weight"
    *keys, weights = model.to_arrow().select(names).to_pydict().values()
    return dict(zip(zip(*keys, strict=True), weights, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("law", "name"), LAWS, ids=lambda part: getattr(part, "__name__", part))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.usefixtures("always_sparse")
def test_the_laws_hold_for_tables_that_are_sparse_from_the_start(law, name):
    law(name=name)


@pytest.mark.slow
@pytest.mark.parametrize("law", [law for law, name in LAWS if name == "Multinomial"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_laws_hold_for_tables_that_often_change_layout(law, monkeypatch):
    monkeypatch.setattr(tables, "FEW_CLASSES", 1)
    monkeypatch.setattr(tables, "SMALL_GRID", 0)
    law(name="Multinomial")


@pytest.mark.usefixtures("always_sparse")
def test_adaptive_bayes_agrees_with_a_grid(dense):
    words = stream(nb.Text(), 300)
    rows = [Row(x, y % 20, weight) for x, y, weight, *_ in words]
    model, grid = by_row(nb.AdaptiveBayes(), rows), by_row(dense(nb.AdaptiveBayes), rows)
    assert is_sparse(model)
    assert not is_sparse(grid)
    for twin in model, nb.from_bytes(grid.to_bytes()):
        for x in queries_of(nb.Text(), rows):
            assert twin.predict_proba_one(x) == pytest.approx(grid.predict_proba_one(x), rel=1e-6)


@pytest.mark.slow
@each_family
@pytest.mark.parametrize("half_life", [None, 300])
@pytest.mark.usefixtures("small_grids")
def test_a_stream_is_exact_on_both_sides_of_the_switch(family, half_life):
    rows = stream(family)
    subject, layouts = subject_of(family, rows), []
    model, x = subject(half_life=half_life), queries_of(family, rows)[0]
    for start, stop in (0, 100), (100, len(rows)):
        by_row(model, rows[start:stop])
        layouts.append(is_sparse(model))
        weighed, scores = reference.weighed(rows[:stop], half_life), model.joint_log_likelihood(x)
        weights, scorer = reference.class_weights(weighed), reference.SCORERS[type(family).__name__]
        for label in 3, 4, 90:
            prior = reference.log(weights[label] / sum(weights.values()))
            assert scores[label] == close(
                prior + scorer(family, {*subject.kinds}, weighed, x, label)
            )
    assert layouts == [False, True]


@pytest.mark.slow
@each_family
@pytest.mark.usefixtures("small_grids")
def test_every_way_agrees_with_a_grid(family, dense):
    rows = stream(family)
    subject, queries = subject_of(family, rows), queries_of(family, rows)
    grid, model = by_row(dense(subject), rows), by_row(subject(), rows)
    assert is_sparse(model)
    assert not is_sparse(grid)
    assert model.to_bytes() == grid.to_bytes()
    assert_same_answers(model, grid, queries)
    with on_two_threads():
        tiled = by_batch(subject(), rows * 3)
    assert_same_answers(tiled, grid + grid + grid, queries)
    for twin in copy.copy(model), pickle.loads(pickle.dumps(model)):
        assert is_sparse(twin)
        assert_same_answers(twin, model, queries, tolerance=0)
    X = table_of([row.x for row in rows[::9]]).take(np.arange(2000) % 50)
    np.testing.assert_allclose(*(m.joint_log_likelihood_many(X) for m in (model, grid)), 1e-9)
    assert model.top_features(3) == grid.top_features(3)
    assert nb.inspect(model).features == nb.inspect(grid).features


@pytest.mark.slow
@each_family
@pytest.mark.usefixtures("small_grids")
def test_either_layout_merges_into_either(family, dense):
    rows = stream(family, 900)
    subject, queries = subject_of(family, rows), queries_of(family, rows)
    whole = by_row(dense(subject), rows)
    for first, second in (rows[:20], rows[20:]), (rows[::2], rows[:0:-2]):
        for ours, theirs in (first, second), (second, first):
            for model in by_row(subject(), ours), by_row(dense(subject), ours):
                model += by_row(subject(), theirs)
                assert_same_answers(model, whole, queries)
    small = [by_row(subject(), rows[start : start + 30]) for start in range(0, len(rows), 30)]
    merged = nb.merge(small)
    assert not any(map(is_sparse, small))
    assert is_sparse(merged)
    assert_same_answers(merged, whole, queries)


@pytest.mark.slow
@each_family
@pytest.mark.usefixtures("small_grids")
def test_unlearning_fading_and_editing_agree_with_a_grid(family, dense):
    rows = stream(family)
    subject, queries = subject_of(family, rows), queries_of(family, rows)
    model, kept = by_row(subject(), rows), [row for row in rows[:300] if row.y != 4]
    for row in rows[300:] + [row for row in rows[:300] if row.y == 4]:
        model.unlearn_one(*row)
    grid = by_row(dense(subject), kept)
    assert_same_answers(model, grid, queries)
    with pytest.raises(nb.RecordError, match="cannot unlearn"):
        model.unlearn_one(rows[3].x, 5, 0.5)
    edited = model.edit(drop_classes=[7], rename_classes={8: 9})
    retrained = [row._replace(y=9) if row.y == 8 else row for row in kept if row.y != 7]
    assert is_sparse(edited)
    assert_same_answers(edited, by_row(dense(subject), retrained), queries)
    faded, grid = (by_row(make(subject, half_life=9), rows) for make in (Subject.__call__, dense))
    assert faded.to_bytes() == grid.to_bytes()
    assert_same_answers(faded, grid, queries)


@pytest.mark.parametrize(
    "family",
    [nb.Categorical(max_categories=250), nb.Text(max_words=250), nb.Bernoulli(max_words=250)],
    ids=repr,
)
@pytest.mark.usefixtures("small_grids")
def test_eviction_drops_what_it_would_from_a_grid(family, dense):
    rows = stream(family, 900)
    subject = subject_of(family, rows)
    model, grid = subject(), dense(subject)
    for each in model, grid:
        each._core.evict_at_limits(True)
        each._core.classes.notices.held = True
        by_row(each, rows)
    assert is_sparse(model)
    assert model._core.classes.notices.take()
    assert model.to_bytes() == grid.to_bytes()
    assert_same_answers(model, grid, queries_of(family, rows))


@pytest.mark.slow
@pytest.mark.usefixtures("small_grids")
def test_a_table_that_fills_up_is_a_grid_again(dense):
    words = [f"w{i}" for i in range(200)]
    thin = [Row({word: 1}, place % CLASSES) for place, word in enumerate(words)]
    full = [*(Row(dict.fromkeys(words, 2), label) for label in range(CLASSES)), Row({"new": 1}, 0)]
    model = by_row(nb.MultinomialNB(), thin)
    assert is_sparse(model)
    assert not is_sparse(by_row(model, full))
    assert not is_sparse(nb.from_bytes(model.to_bytes()))
    assert_same(model, by_row(dense(nb.MultinomialNB), thin + full), [{"w1": 2, "new": 1}])


@pytest.mark.parametrize("alpha", [0, 1e-200, 1])
def test_a_small_count_is_not_lost_beside_a_huge_one(alpha, dense):
    rows = [Row({f"w{label}": 1e30, "all": 1}, label) for label in range(CLASSES)]
    model, grid = by_row(nb.MultinomialNB(alpha), rows), dense(nb.MultinomialNB, alpha=alpha)
    for x in {"w0": 1e20, "w1": 1}, {"w1": 1e-9, "w0": 1e12}, {"w0": 1e20, "all": 1}:
        assert_same_scores(
            model.joint_log_likelihood(x), by_row(copy.copy(grid), rows).joint_log_likelihood(x)
        )


@pytest.mark.slow
@pytest.mark.usefixtures("always_sparse")
def test_a_long_sparse_matrix_agrees_with_a_grid(dense):
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=30_000)
    columns = (y[:, None] + np.arange(8)).ravel()
    X = scipy.sparse.csr_array((rng.random(len(columns)), columns, np.arange(len(y) + 1) * 8))
    model, grid = nb.MultinomialNB(), dense(nb.MultinomialNB)
    model.learn_many(X, y)
    for label in range(CLASSES):
        own = X[y == label]
        grid.learn_one(dict(enumerate(own.mean(axis=0))), label, own.shape[0])
    assert is_sparse(model)
    np.testing.assert_allclose(*(m.joint_log_likelihood_many(X) for m in (model, grid)), 1e-9)


def test_top_features_are_the_strongest_cells_of_the_table():
    model = by_row(nb.MultinomialNB(), stream(nb.Multinomial(), 200))
    [name], weights = model.families, np.array([*model.class_counts.values()])
    table = model.table(name)
    likelihoods = np.array([row["likelihood"] for row in table]).reshape(CLASSES, -1)
    strengths = likelihoods * np.log(likelihoods / (weights / weights.sum() @ likelihoods))
    for label, found in model.top_features(12).items():
        expected = [strength for strength in np.sort(strengths[label])[:-13:-1] if strength > 0]
        assert [strength for *_, strength in found] == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("events", ["multinomial", "complement", "bernoulli"])
def test_memory_follows_the_counts_that_are_not_zero(events):
    """A grid of these 37,500 words in 1,500 classes would take 450 MB."""
    rows = [Row({"x": " ".join(f"w{y}n{i}" for i in range(25))}, y) for y in range(1500)]
    X, y, *_ = batch_of(rows * 14)
    tracemalloc.start()
    try:
        model = by_row(nb.NaiveBayes({"x": nb.Text(events=events)}), rows)
        model.learn_many(X, y)
        model._core.prepare_copy()
        model = nb.from_bytes((copy.copy(model) + model).to_bytes()).edit(drop_classes=[0])
        nb.inspect(model)
        model._core.begin_scoring(10**6)
        assert model.predict_many(X[1:600]).to_pylist() == list(range(1, 600))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    assert sys.getsizeof(model) < 6e6
