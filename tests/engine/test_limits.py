"""A model that must go on makes room at its limits, and one that need not still refuses."""

import copy
import random
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.errors import LimitError
from stream_nb.families import block

LIMIT = 64
# How each family is capped, and how a list of values becomes its record.
CAPPED = {
    "categories": ({"features": {"x": nb.Categorical(max_categories=LIMIT)}}, "one"),
    "pairs": ({"nominal": nb.Pairs(max_categories=LIMIT)}, "one"),
    "text": ({"features": {"x": nb.Text(max_words=LIMIT)}}, "text"),
    "presences": ({"features": {"x": nb.Text(events="bernoulli", max_words=LIMIT)}}, "text"),
    "multinomial": ({"numeric": nb.Multinomial(max_words=LIMIT)}, "counts"),
    "complement": ({"numeric": nb.Complement(max_words=LIMIT)}, "counts"),
    "bernoulli": ({"numeric": nb.Bernoulli(max_words=LIMIT)}, "counts"),
}
capped = pytest.mark.parametrize("kind", CAPPED)


def evicting(model):
    model._core.evict_at_limits(True)
    model._core.classes.notices.held = True
    return model


def make(kind, **settings):
    return evicting(nb.NaiveBayes(**CAPPED[kind][0], **settings))


def record(kind, value):
    return {value: 1} if CAPPED[kind][1] == "counts" else {"x": value, "side": "left"}


def rows(kind, count, era="a", seed=0):
    """Half are fresh ids with random labels. The rest are eight values that tell the label."""
    rng = random.Random(seed)
    for i in range(count):
        n = rng.randrange(8)
        value = f"id{era}{seed}n{i}" if rng.random() < 0.5 else f"{era}{n}"
        yield record(kind, value), n % 2


def learn(model, some):
    for x, y in some:
        model.learn_one(x, y)
    return model


def values(model):
    return {row["value"] for name in model.families for row in model.table(name)} - {"left"}


@capped
def test_without_eviction_a_limit_is_an_error_of_its_own(kind):
    with pytest.raises(LimitError, match="limit of 64"):
        learn(nb.NaiveBayes(**CAPPED[kind][0]), rows(kind, 1000))


@pytest.mark.slow
@capped
@pytest.mark.parametrize("half_life", [None, 500])
def test_memory_is_flat_and_common_values_stay(kind, half_life):
    model = learn(make(kind, half_life=half_life), rows(kind, 1000))
    size = sys.getsizeof(model)
    learn(model, rows(kind, 9000, seed=1))
    assert sys.getsizeof(model) < 1.2 * size
    assert len(values(model)) <= LIMIT
    assert [model.predict_one(record(kind, f"a{n}")) for n in range(8)] == [0, 1] * 4
    [notice] = model._core.classes.notices.take()
    assert notice.code.name.endswith("limit")
    assert "limit of 64" in str(notice)


@capped
def test_new_values_get_into_a_table_of_once_common_ones(kind):
    model = learn(make(kind), [(record(kind, f"old{n}"), n % 2) for n in range(LIMIT)] * 100)
    right = []
    for x, y in rows(kind, 3000):
        if not any(str(part).startswith("id") for item in x.items() for part in item):
            right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    assert np.mean(right[-1000:]) > 0.95


@capped
def test_a_reloaded_model_evicts_the_same_keys(kind, tmp_path):
    model = learn(make(kind), rows(kind, 700))
    model.save(tmp_path / "model.arrow")
    twins = [model, evicting(nb.load(tmp_path / "model.arrow")), evicting(copy.copy(model))]
    tables = [learn(twin, rows(kind, 700, "b")).to_arrow() for twin in twins]
    assert tables[0] == tables[1] == tables[2]


@pytest.mark.parametrize("kind", ["categories", "pairs", "text"])
def test_a_batch_evicts_as_its_rows_would(kind):
    xs, ys = zip(*rows(kind, 1500), strict=True)
    model = make(kind)
    model.learn_many(pa.Table.from_pylist(xs), ys)
    assert model.to_arrow() == learn(make(kind), rows(kind, 1500)).to_arrow()


@capped
def test_a_merge_evicts(kind):
    model = learn(make(kind), rows(kind, 500))
    model += learn(make(kind), rows(kind, 500, "b"))
    assert len(values(model)) <= LIMIT
    assert {f"{era}{n}" for era in "ab" for n in range(8)} <= values(model)
    assert sum(model.class_counts.values()) == 1000


def test_a_class_gains_nothing_by_having_had_the_ids():
    model = make("categories")
    for i in range(4000):
        model.learn_one({"x": f"id{i}" if i % 2 else "shared"}, "half ids")
        model.learn_one({"x": "shared"}, "no ids")
    assert model.predict_proba_one({"x": "shared"})["half ids"] == pytest.approx(1 / 3, abs=0.01)


def test_a_known_id_does_not_point_to_the_rare_class():
    model = learn(make("categories"), (({"x": i}, i % 20 == 0) for i in range(10_000)))
    common = next(value for value in values(model) if value % 20)
    assert model.predict_proba_one({"x": common})[True] < 0.1


def test_evicted_words_do_not_count_against_their_class():
    model = make("text")
    for i in range(4000):
        model.learn_one({"x": f"hello id{i}"}, "ids")
        model.learn_one({"x": "hello"}, "none")
    assert model.predict_proba_one({"x": "hello " * 3})["ids"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "family",
    [nb.Gaussian(), nb.Poisson(), nb.Categorical(), nb.Histogram(), nb.Pairs(bins=3)],
    ids=repr,
)
def test_endless_feature_names(family, monkeypatch, tmp_path):
    monkeypatch.setattr(block, "MAX_FEATURES", LIMIT)
    monkeypatch.setattr("stream_nb.families.binned_blocks.MAX_HISTOGRAMS", LIMIT)
    monkeypatch.setattr("stream_nb.families.binned_blocks.MAX_PAIRED", LIMIT)
    check_endless_names(evicting(nb.NaiveBayes(numeric=family)), tmp_path)


def test_endless_feature_names_in_a_joint_gaussian(monkeypatch, tmp_path):
    monkeypatch.setattr("stream_nb.families.moment_blocks.MAX_FEATURES", LIMIT)
    check_endless_names(evicting(nb.NaiveBayes(numeric=nb.JointGaussian())), tmp_path)


def check_endless_names(model, tmp_path):
    sizes = []
    for i in range(1500):
        x = {f"key{i}": 1, "size": 1 + i % 2 * 20 + i % 3}
        answer = model.predict_one(x)
        model.learn_one(x, i % 2)
        assert i < 20 or answer == i % 2
        sizes.append(sys.getsizeof(model) if i % 500 == 499 else 0)
    assert sizes[-1] < 1.2 * sizes[499]
    assert len(model.families) <= LIMIT
    assert len(model._core.classes.notices.take()) == 1
    model.save(tmp_path / "model.arrow")
    loaded = nb.load(tmp_path / "model.arrow")
    assert loaded.predict_proba_one(x) == pytest.approx(model.predict_proba_one(x))


def test_words_below_a_threshold_do_not_sway_a_resumed_run(tmp_path):
    rng = random.Random(0)
    some = [({rng.randrange(300): rng.choice([1, 9])}, i % 2) for i in range(1000)]
    model = evicting(nb.NaiveBayes(numeric=nb.Bernoulli(threshold=5, max_words=LIMIT)))
    learn(model, some[:100]).save(tmp_path / "model.arrow")
    resumed = evicting(nb.load(tmp_path / "model.arrow"))
    assert learn(resumed, some[100:]).to_arrow() == learn(model, some[100:]).to_arrow()


def test_words_that_are_never_present_do_not_pile_up():
    model = evicting(nb.NaiveBayes(numeric=nb.Bernoulli(threshold=5, max_words=LIMIT)))
    learn(model, (({f"id{i}": 1, "tea": 9}, 0) for i in range(5000)))
    assert sys.getsizeof(model) < 50_000


@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_large_copy_is_whole_and_its_own(is_prepared):
    model = nb.NaiveBayes({"x": nb.Text()})
    for start in 0, 30_000:
        if is_prepared:
            model._core.prepare_copy()  # and the model then outgrows what was prepared
        texts = [f"longer_word_{i} {i}" for i in range(start, start + 30_000)]
        model.learn_many(pa.table({"x": texts}), [0, 1] * 15_000)
    twin, before = copy.copy(model), model.to_arrow()
    assert twin.to_arrow() == before
    for each in twin, model:
        assert model.to_arrow() == before
        each.learn_one({"x": "longer_word_7 and something new"}, 2)
    assert twin.to_arrow() == model.to_arrow()


def test_tracemalloc_sees_the_tables():
    """The tests of memory rely on it."""
    model = learn(nb.NaiveBayes(), (({"x": f"id{i}"}, 0) for i in range(20_000)))
    tracemalloc.start()
    twin = copy.copy(model)
    traced = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert traced > sys.getsizeof(twin) > 500_000


@pytest.mark.parametrize("family", [nb.Ignore(), nb.Categorical(max_categories=1000)], ids=repr)
def test_the_remedies_for_a_full_feature(family):
    model = learn(evicting(nb.NaiveBayes({"x": family})), rows("categories", 1000))
    assert not model._core.classes.notices.take()
    assert sum(model.class_counts.values()) == 1000
