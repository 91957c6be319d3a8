"""Each view earns trust on the stream that it is for, and the model says why it answered."""

import enum
import math

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb
from tests.adaptive.streams import as_records, hits, mixed, trained


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def beats_textbook(records, labels, least):
    model = nb.AdaptiveBayes()
    assert hits(model, records, labels)[-500:].mean() > least
    assert hits(nb.NaiveBayes(), records, labels)[-500:].mean() < least - 0.2
    return model


def test_correlation(rng):
    labels = rng.integers(2, size=1500)
    u = rng.normal(size=1500)
    v = u * (2 * labels - 1) + rng.normal(scale=0.1, size=1500)
    model = beats_textbook(as_records(np.c_[u, v]), labels.tolist(), 0.93)
    assert model.trust["joint"] > 0.5


def test_dependent_categories(rng):
    bits = rng.integers(2, size=(1000, 2)).astype(bool)
    model = beats_textbook(as_records(bits), (bits[:, 0] ^ bits[:, 1]).tolist(), 0.99)
    assert model.trust["pairs"] > 0.5


def test_many_peaks(rng):
    values = rng.uniform(0, 16, size=(2000, 1))
    beats_textbook(as_records(values), (values[:, 0].astype(int) % 2).tolist(), 0.98)


def test_labels_that_come_in_runs(rng):
    labels = np.repeat(rng.integers(5, size=100), 20).tolist()
    model = beats_textbook(as_records(rng.normal(size=(2000, 2))), labels, 0.88)
    assert model.trust["last labels"] > 0.5


def test_a_finished_model_is_not_stuck_on_its_last_label(rng):
    labels = np.repeat(rng.integers(2, size=200), 20)
    values = rng.normal(labels)[:, None]
    accuracies = {}
    for forgets in True, False:
        model = nb.AdaptiveBayes(forgets=forgets)
        model.learn_many(values[:3000], labels[:3000])
        model = nb.from_bytes((model + model.clone()).to_bytes())
        assert ("last labels" in model.trust) == forgets
        accuracies[forgets] = np.mean(model.predict_many(values[3000:]) == labels[3000:])
    assert accuracies[True] == pytest.approx(accuracies[False], abs=0.005)
    assert min(accuracies.values()) > 0.68


def test_forgets_is_checked():
    with pytest.raises(ValueError, match="forgets must be"):
        nb.AdaptiveBayes(forgets="no")
    with pytest.raises(nb.MergeError, match="forgets"):
        nb.AdaptiveBayes() + nb.AdaptiveBayes(forgets=False)


def test_recovers_when_the_concept_is_reversed(rng):
    values = rng.normal(size=(3600, 2))
    labels = (values[:, 0] > 0) ^ (np.arange(3600) >= 3000)
    beats_textbook(as_records(values), labels.tolist(), 0.93)


def test_follows_a_boundary_that_turns(rng):
    values, angles = rng.normal(size=(8000, 2)), np.linspace(0, 2 * math.pi, 8000)
    labels = values[:, 0] * np.cos(angles) + values[:, 1] * np.sin(angles) > 0
    model = nb.AdaptiveBayes()
    assert hits(model, as_records(values), labels.tolist())[1000:].mean() > 0.93
    assert model.trust["recent joint"] > model.trust["joint"]


def test_data_sorted_by_class_does_not_teach_it_to_repeat_the_last_label():
    records, labels = mixed(3000)
    order = np.argsort(labels, kind="stable")
    model = trained([records[row] for row in order], sorted(labels))
    assert model.trust["last labels"] == 0
    queries, answers = mixed(500, seed=1)
    assert np.mean([model.predict_one(x) == y for x, y in zip(queries, answers, strict=True)]) > 0.7
    model.learn_one(records[0], "a")
    assert model.trust["last labels"] < 0


@pytest.mark.parametrize(
    ("width", "classes", "kept"),
    [
        (16, 4, {"recent joint", "recent pairs"}),
        (17, 2, {"recent pairs"}),
        (16, 8, {"recent pairs"}),
        (16, 9, set()),
    ],
)
def test_quadratic_views_that_forget_are_dropped_sooner(rng, width, classes, kept):
    model = nb.AdaptiveBayes()
    model.learn_many(rng.normal(size=(40, width)), np.arange(40) % classes)
    assert model.trust.keys() & {"recent joint", "recent pairs"} == kept


def test_copies_of_a_feature_do_not_make_it_overconfident(rng):
    labels = rng.integers(2, size=3000)
    hint = labels ^ (rng.random(3000) < 0.25)
    model = trained([dict.fromkeys(range(10), bool(bit)) for bit in hint], labels.tolist())
    assert model.predict_proba_one(dict.fromkeys(range(10), True))[1] == pytest.approx(
        0.75, abs=0.1
    )


def test_a_feature_that_stops_telling_loses_trust(rng):
    labels = rng.integers(2, size=4000)
    good = labels ^ (rng.random(4000) < 0.2)
    stale = np.where(np.arange(4000) < 2000, labels, rng.integers(2, size=4000))
    records = [{"good": bool(a), "stale": bool(b)} for a, b in zip(good, stale, strict=True)]
    trust = trained(records, labels.tolist()).feature_trust["categories"]
    assert trust["stale"] < trust["good"] - 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "classes", "kept"),
    [(32, 2, {"joint", "pairs"}), (33, 2, {"joint"}), (32, 20, {"joint"}), (65, 2, set())],
)
def test_quadratic_views_are_dropped_on_wide_records(rng, width, classes, kept):
    model = nb.AdaptiveBayes()
    model.learn_many(rng.normal(size=(40, width)), np.arange(40) % classes)
    assert model.trust.keys() & {"joint", "pairs"} == kept
    assert set(model.to_arrow()["view"].to_pylist()) & {"joint", "pairs"} == kept
    twin, x = nb.from_bytes(model.to_bytes()), {0: 0.5, 1: 0.1}
    twin.learn_one(x, 0)
    model.learn_one(x, 0)
    assert twin.predict_proba_one(x) == model.predict_proba_one(x)


def test_strings_are_shown_as_what_they_mostly_are():
    records = [
        {
            "city": city,
            "body": f"a long walk in {city}",
            "tags": ["x", "y", "z"],
            "zh": "今天天气好",
        }
        for city in ("New York", "Paris", "Rome")
    ]
    model = trained(records, "aba")
    kinds = {name: type(family).__name__ for name, family in model.families.items()}
    assert kinds == {"city": "Categorical", "body": "Text", "tags": "Text", "zh": "Text"}
    assert {row["value"] for row in model.table("city")} == {"New York", "Paris", "Rome"}
    assert model.predict_one({"body": "off to PARIS!"}) == "b"


@pytest.mark.slow
def test_ids_are_neither_refused_nor_kept_without_end():
    model, count = nb.AdaptiveBayes({"flag": nb.Categorical()}), 100_500
    flags = np.arange(count) * 7919 % 13 < 6
    table = pa.table({"id": [f"e{row}" for row in range(count)], "flag": flags})
    with pytest.warns(RuntimeWarning, match="'id' has passed its limit of 100,000"):
        model.learn_many(table, flags)
    assert 50_000 < len({row["value"] for row in model.table("id")}) <= 100_000
    model.learn_many(pa.table({"id": ["newcomer", "stranger"] * 500}), [True, False] * 500)
    assert model.predict_one({"id": "newcomer"}) and not model.predict_one({"id": "stranger"})
    assert model.predict_proba_one({"id": "another", "flag": True})[True] > 0.99


def test_declared_features():
    Size = enum.Enum("Size", "SMALL LARGE")
    features = {
        "zip": nb.Categorical(),
        "size": nb.Categorical(),
        "tag": nb.Text(),
        "id": nb.Ignore(),
    }
    records = [{"zip": 2 - i, "size": Size(i + 1), "tag": f"t{i}-x", "id": {}} for i in (0, 1)]
    model = trained(records, "ab", features=features)
    assert model.families.keys() == {"zip", "size", "tag"}
    for query in {"zip": 1}, {"size": Size.LARGE}, {"tag": "T1"}:
        assert model.predict_one(query) == "b"


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.Text(events="bernoulli")])
def test_other_families_cannot_be_declared(family):
    with pytest.raises(ValueError, match=r"features\['x'\] must be"):
        nb.AdaptiveBayes({"x": family})


def test_the_unknown_is_no_evidence():
    model = trained(*mixed(300))
    unknown = {"new": 1.5, "other": "x", "colour": "mauve", "note": "zzz yyy", "size": math.nan}
    assert model.joint_log_likelihood(unknown) == model.joint_log_likelihood({})


@pytest.mark.parametrize("count", [1, 3, 500])
def test_explanations_add_up_to_the_scores(count):
    model = trained(*mixed(count))
    for x in [*mixed(30, seed=1)[0], {}, {"size": 1e100, "mass": -1e100}]:
        explained = model.explain_one(x)
        totals = {
            y: part["prior"] + sum(part["features"].values()) for y, part in explained.items()
        }
        assert totals == pytest.approx(model.joint_log_likelihood(x), abs=1e-8)
        assert all(part["features"].keys() <= x.keys() for part in explained.values())


def test_an_explanation_points_to_the_word_that_decided():
    model = trained(*mixed(500))
    words = {y: part["words"] for y, part in model.explain_one({"note": "so sour"}).items()}
    assert words["b"]["note", "sour"] > words["a"]["note", "sour"] + 0.5
    assert "sour" in model.debug_one({"note": "so sour"})


def test_an_untrained_model_has_no_answer():
    model = nb.AdaptiveBayes()
    assert model.predict_proba_one({"x": 1}) == model.explain_one({"x": 1}) == {}
    assert model.predict_one({"x": 1}) is None


@pytest.mark.parametrize(("classes", "is_kept"), [(10, True), (11, False)])
def test_the_shortest_memory_leaves_out_numbers_among_many_classes(classes, is_kept):
    model = nb.AdaptiveBayes()
    for row in range(2000):
        model.learn_one({"size": row % 7 + 0.5, "colour": "rgb"[row % 3]}, row % classes)
    held = {row["feature"] for row in model.to_arrow().to_pylist() if row["view"] == "recent"}
    assert "colour" in held
    assert ("size" in held) == is_kept
