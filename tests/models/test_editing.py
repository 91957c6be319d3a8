"""An edit gives the model that retraining would, or is refused by name."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_nb as nb

NUMBER = st.integers(-20, 20).map(lambda n: n / 4)
COUNT = st.integers(0, 3)
CATEGORY = st.sampled_from(["red", "blue", "7", True])
TEXT = st.lists(st.sampled_from(["tea", "jam", "bun"]), max_size=3).map(" ".join)
# Each family, the values that it takes, and settings that apply when scoring.
FAMILIES = [
    (nb.Gaussian(), NUMBER, {"ddof": 0}),
    (nb.Poisson(), COUNT, {}),
    (nb.Histogram(), NUMBER, {"alpha": 1}),
    (nb.Categorical(), CATEGORY, {"alpha": 0.2, "max_categories": 4}),
    (nb.Categorical(buckets=3), CATEGORY, {"alpha": 3}),
    (nb.Text(ngrams=2), TEXT, {"alpha": 2, "events": "complement"}),
    (nb.Text(events="bernoulli", buckets=5), TEXT, {"alpha": 2}),
    (nb.Multinomial(), COUNT, {"alpha": 0.3, "max_words": 3}),
    (nb.Complement(), COUNT, {"alpha": 0.3}),
    (nb.Bernoulli(threshold=1), COUNT, {"alpha": 0.3}),
    (nb.JointGaussian(), NUMBER, {"shrinkage": 1}),
    (nb.Pairs(bins=64), NUMBER | CATEGORY, {"alpha": 2, "backoff": 5}),
]
NAMES, LABELS = ["a", "b", 3], ["p", "q", 1, ("r", 2)]


def trained(model, rows):
    for x, y, *rest in rows:
        model.learn_one(x, y, *rest)
    return model


def assert_same(edited, retrained, queries):
    assert edited.class_counts == pytest.approx(retrained.class_counts)
    assert set(edited.families) == set(retrained.families)
    for model in edited, nb.from_bytes(edited.to_bytes()):
        for x in queries:
            expected = retrained.predict_proba_one(x)
            assert model.predict_proba_one(x) == pytest.approx(expected, abs=1e-7)


def arguments(family, placing, dropped=()):
    names = [name for name in NAMES if name not in dropped]
    ignored = dict.fromkeys(dropped, nb.Ignore())
    if placing == "undeclared":
        return {"features": ignored, "numeric": family, "nominal": family}
    if placing == "grouped" and family.is_group:
        groups = {"g": dataclasses.replace(family, columns=names)} if names else None
        return {"features": ignored, "groups": groups}
    return {"features": dict.fromkeys(names, family) | ignored}


@pytest.mark.slow
@pytest.mark.parametrize("placing", ["undeclared", "declared", "grouped"])
@pytest.mark.parametrize(("family", "values", "changes"), FAMILIES, ids=lambda f: repr(f)[:12])
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_an_edit_is_retraining(family, values, changes, placing, data):
    records = st.dictionaries(st.sampled_from(NAMES), values)
    row = st.tuples(records, st.sampled_from(LABELS), st.sampled_from([1, 2.5]))
    rows = data.draw(st.lists(row, min_size=1, max_size=14))
    model = trained(nb.NaiveBayes(**arguments(family, placing)), rows)
    before = model.to_bytes()

    seen = [name for name in NAMES if any(x.get(name, 0) not in (0, 1, "") for x, *_ in rows)]
    dropped = [name for name in seen if data.draw(st.booleans())]
    fates = {y: data.draw(st.sampled_from([y, None, "p", "new"])) for y in model.classes}
    family = dataclasses.replace(family, **changes) if data.draw(st.booleans()) else family
    priors = data.draw(st.sampled_from([None, "uniform"]))
    edited = model.edit(
        dropped,
        [y for y, fate in fates.items() if fate is None],
        {y: fate for y, fate in fates.items() if fate is not None},
        **arguments(family, placing),
        priors=priors,
    )

    retrained = nb.NaiveBayes(**arguments(family, placing, dropped), priors=priors)
    trained(retrained, [(x, fates[y], w) for x, y, w in rows if fates[y] is not None])
    queries = [x for x, *_ in rows[:4]]
    assert_same(edited, retrained, queries)
    assert_same(edited + retrained, retrained + retrained, queries)
    assert_same(trained(edited, rows), trained(retrained, rows), queries)
    assert model.to_bytes() == before


ROWS = [
    ({"x": i * 1.5 % 7, "colour": "rgb"[i % 3], "n": i % 4, "m": i % 5}, "abc"[i * i % 7 % 3])
    for i in range(40)
]
QUERIES = [x for x, _ in ROWS[:5]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"features": {"colour": nb.Categorical(5), "x": nb.Gaussian(0)}}),
        ({"features": {"colour": nb.Categorical(5), "x": nb.Gaussian(0)}}, {"features": None}),
        ({}, {"features": {"x": nb.Ignore()}}),
        ({}, {"nominal": nb.Ignore()}),
        ({}, {"priors": {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}}),
        ({"numeric": nb.Multinomial()}, {"numeric": nb.Complement()}),
        ({"numeric": nb.Multinomial(buckets=2)}, {"numeric": nb.Multinomial(3, buckets=2)}),
        ({"numeric": nb.Bernoulli()}, {"groups": {"g": nb.Bernoulli(2, columns=["n", "m"])}}),
        ({"numeric": nb.JointGaussian()}, {"groups": {"g": nb.JointGaussian(columns=["n", "m"])}}),
    ],
)
def test_features_move_between_blocks(before, after):
    edited = trained(nb.NaiveBayes(**before), ROWS).edit(**after)
    assert_same(edited, trained(nb.NaiveBayes(**before | after), ROWS), QUERIES)


@pytest.mark.parametrize("kind", [nb.MultinomialNB, nb.BernoulliNB, nb.ComplementNB])
def test_a_preset_drops_a_word_and_stays_a_preset(kind):
    edited = trained(kind(), [({"n": x["n"], "m": x["m"], "x": x["x"]}, y) for x, y in ROWS])
    edited = edited.edit(["m"], alpha=0.1)
    retrained = trained(kind(0.1), [({"n": x["n"], "x": x["x"]}, y) for x, y in ROWS])
    assert_same(edited + kind(0.1), retrained, [{"n": 2, "m": 1, "x": 1}])


def test_a_group_is_dropped_by_its_name_even_if_hashed():
    model = nb.NaiveBayes(groups={"g": nb.Multinomial(columns=["n", "m"], buckets=4)})
    retrained = nb.NaiveBayes({"n": nb.Ignore(), "m": nb.Ignore()})
    assert_same(trained(model, ROWS).edit("g") + retrained, trained(retrained, ROWS), QUERIES)


def test_fixed_priors_follow_their_classes():
    model = trained(nb.NaiveBayes(priors={"a": 0.1, "b": 0.2, "c": 0.5, "d": 0.2}), ROWS)
    edited = model.edit(drop_classes=["c"], rename_classes={"a": "b"})
    assert edited.priors == pytest.approx({"b": 0.6, "d": 0.4})


def test_classes_swap_and_what_is_dropped_stays_so():
    model = trained(nb.NaiveBayes(), ROWS)
    edited = model.edit(["x"], rename_classes={"a": "b", "b": "a"}).edit(features={})
    assert edited.class_counts["a"] == model.class_counts["b"] != model.class_counts["a"]
    assert "x" not in trained(edited, ROWS).families


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_model_that_forgets_is_edited_exactly(is_timed):
    rows = [(x, y, 1, 1e9 + at if is_timed else None) for at, (x, y) in enumerate(ROWS)]
    edited = trained(nb.NaiveBayes(half_life=9), rows[:30]).edit(["x"], (), {"a": "b"})
    rows = [(x, "b" if y == "a" else y, *rest) for x, y, *rest in rows]
    retrained = trained(nb.NaiveBayes({"x": nb.Ignore()}, half_life=9), rows)
    assert_same(trained(edited, rows[30:]), retrained, QUERIES)


@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize(("old", "new"), [(7, 2), (7, None), (None, 2)])
def test_a_new_half_life_applies_from_then_on(old, new, is_timed):
    times = [1e9 + 13 + at if is_timed else None for at in range(43)]
    model = trained(
        nb.NaiveBayes(half_life=old),
        [(*row, 1, t) for row, t in zip(ROWS, times[:40], strict=True)],
    )
    edited = model.edit(half_life=new)
    assert_same(edited, model, QUERIES)
    edited = trained(nb.from_bytes(edited.to_bytes()), [({}, "z", 1, t) for t in times[40:]])
    # Where there was no clock, the past is as old as the first record that has a time.
    age = 2 if is_timed and old is None else 3
    faded = model.class_counts["a"] * (0.5 ** (age / new) if new else 1)
    assert edited.class_counts["a"] == pytest.approx(faded)


@pytest.mark.parametrize(
    ("made_with", "edit", "message"),
    [
        ({}, {"drop_features": ["color"]}, "feature 'color'"),
        ({}, {"drop_classes": ["z"]}, "no class 'z'"),
        ({}, {"drop_classes": ["a"], "rename_classes": {"a": "b"}}, "both dropped and renamed"),
        ({}, {"rename_classes": {"a": None}}, "renamed to None"),
        ({}, {"alpha": 2}, "no setting 'alpha'"),
        ({}, {"priors": {"a": 0.5, "b": 0.5}}, "class 'c'"),
        ({}, {"numeric": nb.Histogram()}, "'x'.*family 'Gaussian', not 'Histogram'"),
        ({}, {"nominal": nb.Categorical(buckets=9)}, "'colour'.*buckets"),
        ({}, {"nominal": nb.Categorical(max_categories=2)}, "'colour'.*limit of 2"),
        ({"features": {"n": nb.Categorical()}}, {"features": None}, "'n'.*stay declared"),
        ({"features": {"n": nb.Ignore()}}, {"features": {"n": nb.Poisson()}}, "'n'.*ignored"),
        ({"nominal": nb.Ignore()}, {"nominal": nb.Categorical()}, "'nominal'.*ignored"),
        ({"nominal": nb.Text()}, {"nominal": nb.Text(ngrams=2)}, "'colour'.*ngrams"),
        ({"numeric": nb.Multinomial(buckets=9)}, {"drop_features": ["n"]}, "'n'.*hashed"),
        ({"numeric": nb.Histogram(bins=3)}, {"drop_classes": ["a"]}, "'a'.*bins of feature"),
        ({"half_life": 5}, {"drop_classes": ["a"]}, "'a'.*half_life"),
        (
            {"numeric": nb.JointGaussian(), "groups": {"g": nb.JointGaussian(columns=["n"])}},
            {"groups": None},
            "not learned together",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(made_with, edit, message):
    with pytest.raises(ValueError, match=message):
        trained(nb.NaiveBayes(**made_with), ROWS).edit(**edit)


def test_the_remedies_for_a_class_that_cannot_be_dropped_work():
    binned = trained(nb.NaiveBayes({"x": nb.Histogram(bins=3)}), ROWS)
    forgetting = trained(nb.NaiveBayes(half_life=5), ROWS).edit(half_life=None)
    assert binned.edit(["x"], ["a"]).classes == forgetting.edit((), ["a"]).classes == ["b", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("forgets", [True, False])
def test_an_adaptive_model_is_edited_and_goes_on(forgets):
    rows = [(x | {"note": f"a {x['colour']} one"}, y) for x, y in ROWS * 3]
    model = trained(nb.AdaptiveBayes(forgets=forgets), rows)
    renamed = model.edit(rename_classes={"a": "z"})
    for x, _ in rows[:5]:
        assert renamed.predict_proba_one(x)["z"] == pytest.approx(model.predict_proba_one(x)["a"])

    edited = nb.from_bytes(model.edit(["x", "note"], ["c"], {"a": "b"}).to_bytes())
    assert edited.class_counts == {"b": model.class_counts["a"] + model.class_counts["b"]}
    assert not {"x", "note"} & set(edited.to_arrow()["feature"].to_pylist())
    assert trained(edited, rows).classes == ["a", "b", "c"]
    assert set(edited.families) == {"colour", "n", "m"}
