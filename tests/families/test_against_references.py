"""However a model came by its records, it scores as the reference that kept them all."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from tests.families.helpers import assert_matches, draw_rows, model_of

FAMILIES = [nb.Histogram(bins=24), nb.JointGaussian(), nb.Pairs(bins=5)]
pytestmark = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: type(family).__name__)
with_and_without_holes = pytest.mark.parametrize("holes", [0, 0.3])


def queries(family):
    rows = draw_rows(family, 2, seed=98) + draw_rows(family, 3, seed=99, holes=0.4)
    return [x for x, _, _ in rows] + [{"centred": -40, "skewed": 1e5, "unknown": 1}]


@pytest.mark.slow
@with_and_without_holes
@pytest.mark.parametrize("classes", [2, 3, 11])
def test_rows(family, holes, classes):
    rows = draw_rows(family, 70, classes=classes, holes=holes, weights=(0.25, 1, 3))
    assert_matches(model_of(family, rows), family, rows, queries(family))


@pytest.mark.slow
@with_and_without_holes
def test_each_prediction_reflects_the_last_update(family, holes):
    rows, model = draw_rows(family, 20, holes=holes), model_of(family)
    for count, (x, label, _) in enumerate(rows, 1):
        model.learn_one(x, label)
        assert_matches(model, family, rows[:count], queries(family)[1:3])


@pytest.mark.slow
@with_and_without_holes
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 0, 1]])
def test_shards(family, holes, order):
    rows = sorted(draw_rows(family, 80, holes=holes, weights=(0.5, 2)), key=lambda row: row[1])
    shards = [rows[:3], [], rows[3:50], rows[50:]]
    merged = nb.merge(model_of(family, shards[i]) for i in order)
    assert_matches(merged, family, rows, queries(family))


def test_shards_and_streams_whose_features_differ(family):
    rows = draw_rows(family, 60)
    for x, _, _ in rows[:30]:
        del x["twin"]
    for x, _, _ in rows[30:]:
        del x["heaped"]
    first, second = model_of(family, rows[:30]), model_of(family, rows[30:])
    for model in first + second, second + first, model_of(family, rows):
        assert_matches(model, family, rows, queries(family))


@with_and_without_holes
def test_batches(family, holes):
    rows = draw_rows(family, 70, holes=holes, weights=(1, 2))
    for x, _, _ in rows:
        x.pop("mixed", None)
    names = sorted({name for x, _, _ in rows for name in x})
    table = pa.table({name: [x.get(name) for x, _, _ in rows] for name in names})
    model = model_of(family)
    for span in slice(0, 9), slice(9, 70):
        _, labels, weights = zip(*rows[span], strict=True)
        model.learn_many(table[span], np.array(labels), w=np.array(weights))
    assert_matches(model, family, rows, queries(family))
    by_row = [[model.predict_proba_one(x)[label] for label in range(3)] for x, _, _ in rows]
    np.testing.assert_allclose(np.column_stack(model.predict_proba_many(table).columns), by_row)


@with_and_without_holes
def test_a_reloaded_model_goes_on_to_the_bit(family, holes):
    rows = draw_rows(family, 90, holes=holes, weights=(0.1, 1))
    original = model_of(family, rows[:40])
    reloaded = pickle.loads(pickle.dumps(original))
    for x, label, weight in rows[40:]:
        assert reloaded.joint_log_likelihood(x) == original.joint_log_likelihood(x)
        original.learn_one(x, label, w=weight)
        reloaded.learn_one(x, label, w=weight)


@pytest.mark.slow
@with_and_without_holes
def test_forgetting_is_weighting_by_age(family, holes):
    rows = draw_rows(family, 60, holes=holes)
    times = np.random.default_rng(0).uniform(0, 100, len(rows)).tolist()
    shards = [model_of(family, half_life=10) for _ in range(3)]
    for i, ((x, label, _), time) in enumerate(zip(rows, times, strict=True)):
        for model in shards[2], shards[i % 2]:
            model.learn_one(x, label, t=time)
            model.predict_one(x)
    aged = [(x, y, 2 ** ((t - max(times)) / 10)) for (x, y, _), t in zip(rows, times, strict=True)]
    for model in shards[2], shards[0] + shards[1], nb.from_bytes(shards[2].to_bytes()):
        assert_matches(model, family, aged, queries(family))


def test_what_has_faded_is_dropped(family):
    model = model_of(family, half_life=1)
    for x, label, _ in draw_rows(family, 30):
        model.learn_one({"old": x["skewed"]} | x, label, t=0)
    rows = draw_rows(family, 40, seed=1, holes=0.2)
    for x, label, _ in rows:
        model.learn_one(x, label, t=1e6)
    assert "old" not in model.families
    assert_matches(model, family, rows, queries(family))


@pytest.mark.slow
@with_and_without_holes
def test_unlearning(family, holes):
    rows = draw_rows(family, 60, holes=holes)
    mistakes = [(x, (label + 1) % 4, 2) for x, label, _ in rows[:12]]
    mistakes += [({"stray": 1.5} | rows[0][0], 0, 1)]
    model = model_of(family, mistakes[::-1] + rows)
    for x, label, weight in mistakes:
        model.predict_one(x)
        model.unlearn_one(x, label, w=weight)
    assert "stray" not in model.families
    for each in model, nb.from_bytes(model.to_bytes()):
        assert_matches(each, family, rows, queries(family), tolerance=1e-8)


def test_a_refused_record_leaves_no_trace(family):
    rows = draw_rows(family, 30)
    model = model_of(family, rows)
    before = model.to_bytes()
    with pytest.raises(nb.RecordError, match="twin"):
        model.learn_one({f"new{i}": i for i in range(20)} | {"twin": np.inf}, "new")
    with pytest.raises(nb.RecordError, match="cannot unlearn"):
        model.unlearn_one(rows[0][0] | {"centred": 1e9}, rows[0][1])
    assert model.to_bytes() == before
    assert_matches(model, family, rows, queries(family))


@with_and_without_holes
def test_explanations_add_up(family, holes):
    model = model_of(family, draw_rows(family, 60, holes=holes))
    for query in queries(family):
        totals = {
            label: parts["prior"] + sum(parts["features"].values())
            for label, parts in model.explain_one(query).items()
        }
        assert totals == pytest.approx(model.joint_log_likelihood(query), rel=1e-11)


def test_the_telling_feature_comes_first(family):
    rng = np.random.default_rng(0)
    rows = [({"noise": rng.normal(), "tell": rng.normal(i % 2 * 5)}, i % 2, 1) for i in range(400)]
    top = model_of(family, rows).top_features(1)
    assert [top[label][0][0] for label in (0, 1)] == ["tell", "tell"]


@pytest.mark.filterwarnings("ignore:.*squares underflow")
def test_extreme_values_and_weights_give_probabilities(family):
    extremes = [0.0, 5e-324, -1e-300, 1e-160, 1.0, 1e100, -1e100]
    rng, model = np.random.default_rng(0), model_of(family)
    for _ in range(300):
        x = {name: rng.choice(extremes) * rng.random() for name in "abcd" if rng.random() < 0.9}
        model.learn_one(x, int(rng.integers(6)), w=rng.choice([1e-300, 1e-9, 1, 1e50]))
        probabilities = model.predict_proba_one({name: rng.choice(extremes) for name in "abc"})
        assert sum(probabilities.values()) == pytest.approx(1)
    assert nb.from_bytes(model.to_bytes()).predict_proba_one(x) == model.predict_proba_one(x)
