import numpy as np
import pytest

import stream_nb as nb
from tests.families.helpers import assert_matches, draw_rows, model_of

FAMILY = nb.JointGaussian()


def rows_of(array):
    return [(dict(enumerate(row)), i % 2, 1) for i, row in enumerate(array.tolist())]


def test_one_feature_is_a_gaussian():
    rows = [({"x": x["still_in_one"]}, label, w) for x, label, w in draw_rows(FAMILY, 40)]
    rows.append(({}, "no observation", 1))
    expected = model_of(nb.Gaussian(), rows).joint_log_likelihood({"x": 0.4})
    assert model_of(FAMILY, rows).joint_log_likelihood({"x": 0.4}) == pytest.approx(expected)


def test_classes_that_differ_only_in_correlation():
    rng = np.random.default_rng(0)
    model = nb.NaiveBayes(groups={"size": nb.JointGaussian(columns=["u", "v"])})
    for sign in [1, -1] * 200:
        u = rng.normal()
        model.learn_one({"u": u, "v": sign * u + rng.normal(0, 0.3)}, sign)
    assert model.predict_proba_one({"u": 1, "v": 1})[1] > 0.99
    assert model.predict_proba_one({"u": 1, "v": -1})[-1] > 0.99


def test_the_table_has_the_sample_correlations():
    array = np.random.default_rng(0).normal(size=(50, 3)).cumsum(axis=1)
    expected = np.corrcoef(array[::2].T)[0]
    row = model_of(FAMILY, rows_of(array)).table(0)[0]
    assert row["correlations"] == pytest.approx({1: expected[1], 2: expected[2]})
    assert row["std"] == pytest.approx(array[::2, 0].std(ddof=1))


@pytest.mark.parametrize("holes", [0, 0.3])
def test_units_do_not_matter(holes):
    rows = draw_rows(FAMILY, 60, holes=holes)
    scales = {"centred": 1e-12, "twin": 3e12, "skewed": -0.7}

    def rescaled(x):
        return {name: value * scales.get(name, 1) for name, value in x.items()}

    plain = model_of(FAMILY, rows)
    scaled = model_of(FAMILY, [(rescaled(x), label, weight) for x, label, weight in rows])
    for x, _, _ in rows:
        expected = plain.predict_proba_one(x)
        assert scaled.predict_proba_one(rescaled(x)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("holes", [0, 0.3])
def test_large_offsets(holes):
    rows = draw_rows(FAMILY, 60, holes=holes)
    rows = [({name: value + 1e12 for name, value in x.items()}, y, w) for x, y, w in rows]
    for model in model_of(FAMILY, rows), model_of(FAMILY, rows[20:]) + model_of(FAMILY, rows[:20]):
        assert_matches(model, FAMILY, rows, [x for x, _, _ in rows[:4]])


@pytest.mark.parametrize("shrinkage", [0, 3])
def test_collinear_features(shrinkage):
    family = nb.JointGaussian(shrinkage)
    array = np.random.default_rng(0).normal(size=(80, 2)) @ [[1, 1, 2, 0], [0, 0, 1, 1]]
    rows = rows_of(array)
    queries = [rows[0][0], {0: 1, 1: -1, 2: 0, 3: 0}, {0: 1, 2: 3}]
    assert_matches(model_of(family, rows), family, rows, queries, tolerance=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "wide"), [(64, False), (70, True)])
def test_a_factor_that_is_kept_up_to_date_equals_a_fresh_one(width, wide):
    array = np.random.default_rng(0).standard_t(4, size=(700, width)).cumsum(axis=1)
    array[:400, 5] = 1
    rows, model = rows_of(array), model_of(FAMILY)
    for x, label, _ in rows:
        model.predict_one(x)
        model.learn_one(x, label)
    queries = [rows[0][0], {name: value for name, value in rows[1][0].items() if name % 9}]
    assert_matches(model, FAMILY, rows, queries, wide=wide)


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [None, 40])
@pytest.mark.parametrize("holed", [[0], [3, 5, 40, 79], range(20)], ids=len)
def test_a_wide_factor_follows_records_with_holes(holed, half_life):
    rng = np.random.default_rng(0)
    array = rng.standard_t(4, size=(400, 80)).cumsum(axis=1)
    array[:, 3], array[:200, 5] = array[:, 2], 1
    rows = rows_of(array * 10.0 ** rng.integers(-9, 9, size=80))
    followed, fresh = (model_of(FAMILY, half_life=half_life) for _ in range(2))
    for i, (x, label, _) in enumerate(rows):
        for name in holed:
            if rng.random() < 0.3:
                del x[name]
        found = followed.joint_log_likelihood(x)
        if i % 25 == 24:
            fresh.to_bytes()  # saving drops the factors
            assert found == pytest.approx(fresh.joint_log_likelihood(x), rel=1e-10)
        for model in followed, fresh:
            model.learn_one(x, label, w=1 + i % 3)


@pytest.mark.parametrize("scale", [1e-148, 1e98])
def test_correlations_count_at_both_ends_of_the_range(scale):
    array = np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=1)
    plain, scaled = rows_of(array), rows_of(array * scale)
    expected = model_of(FAMILY, plain).predict_proba_one(plain[0][0])
    assert model_of(FAMILY, scaled).predict_proba_one(scaled[0][0]) == pytest.approx(expected)


def test_a_feature_whose_squares_underflow_is_skipped_with_one_warning():
    array = np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=1)
    rows = rows_of(array * [1, 1, 1e-308])
    model, query = model_of(FAMILY, rows), rows[0][0]
    with pytest.warns(RuntimeWarning, match="feature 2 is skipped"):
        model.predict_one(query)
    expected = model_of(FAMILY, rows_of(array[:, :2])).predict_proba_one(query)
    assert model.predict_proba_one(query) == pytest.approx(expected)


def test_unlearning_what_was_never_learned_cannot_spoil_probabilities():
    u = np.random.default_rng(0).normal(size=400)
    model = model_of(FAMILY, rows_of(np.column_stack([u, u])))
    model.unlearn_one({0: 3, 1: -3}, 0)
    assert all(np.isfinite(list(model.joint_log_likelihood({0: 1, 1: 2}).values())))


def test_too_wide_a_group_is_refused():
    model = model_of(FAMILY)
    with pytest.raises(nb.RecordError, match="limit of 1,000 in one JointGaussian"):
        model.learn_one(dict.fromkeys(range(1001), 1.0), "a")
    assert model.predict_proba_one({}) == {}
