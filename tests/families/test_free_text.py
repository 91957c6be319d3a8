"""Undeclared strings are scored by their words if they are free text, and else as categories."""

import numpy as np
import pyarrow as pa
import pytest

import stream_nb as nb

pytestmark = pytest.mark.filterwarnings("error")

STATUSES = ["Married, two children", "Single, no children", "New York", "Widowed, one grown child"]


def messages(count, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    words = rng.integers(60, size=(count, 6)) + 25 * y[:, None]
    return pa.table({"body": [" ".join(f"w{word}" for word in row) for row in words]}), y


def by_row(model, X, y):
    for x, label in zip(X.to_pylist(), y.tolist(), strict=True):
        model.learn_one(x, label)
    return model


def by_batch(model, X, y):
    model.learn_many(X, y)
    return model


def by_shard(model, X, y):
    shards = [by_batch(model.clone(), X[i : i + 70], y[i : i + 70]) for i in range(0, len(y), 70)]
    return sum(nb.from_bytes(shard.to_bytes()) for shard in shards[::-1])


def scores(model, X):
    return np.array(model.joint_log_likelihood_many(X).columns)


@pytest.mark.parametrize(
    ("learn", "count"),
    [
        *((learn, count) for learn in (by_row, by_batch, by_shard) for count in (100, 2100)),
        (by_batch, 25_000),
    ],
)
def test_free_text_scores_as_declared_text(learn, count):
    (X, y), (unseen, _) = messages(count), messages(50, seed=1)
    model, declared = (
        learn(nb.NaiveBayes(), X, y),
        by_batch(nb.NaiveBayes({"body": nb.Text()}), X, y),
    )
    assert model.families == {"body": nb.Text()}
    for queries in unseen, X[:50]:
        assert scores(model, queries) == pytest.approx(scores(declared, queries))
    assert model.explain_one(X[:1].to_pylist()[0])[0]["words"]
    assert {found[:2] for found in model.top_features(1)[0]} == {declared.top_features(1)[0][0][:2]}
    held = model.to_arrow()["value"].to_pylist()
    assert (X["body"][0].as_py() in held) == (count < 2000)


@pytest.mark.parametrize("learn", [by_row, by_batch, by_shard])
def test_phrases_that_recur_stay_categories(learn):
    rng = np.random.default_rng(0)
    places = [f"{n} Street and Avenue {n + 30}" for n in range(30)]
    X = pa.table({"status": rng.choice(STATUSES, 600), "place": rng.choice(places, 600)})
    y = rng.integers(2, size=600)
    model, plain = (
        learn(nb.NaiveBayes(), X, y),
        learn(nb.NaiveBayes(nominal=nb.Categorical()), X, y),
    )
    assert model.families == plain.families
    assert model.top_features() == plain.top_features()
    assert scores(model, X) == pytest.approx(scores(plain, X))


def test_a_dictionary_column_gives_its_words_for_every_row():
    X, y = messages(40)
    X, y = X.take(np.arange(120) % 40), np.tile(y, 3)
    coded = pa.table({"body": X["body"].dictionary_encode()})
    model, twin = by_batch(nb.NaiveBayes(), coded, y), by_row(nb.NaiveBayes(), X, y)
    assert model.families == {"body": nb.Text()}
    assert model.to_bytes() == twin.to_bytes()


@pytest.mark.parametrize(
    "model",
    [
        nb.NaiveBayes({"body": nb.Categorical()}),
        nb.NaiveBayes(nominal=nb.Categorical()),
        nb.CategoricalNB(),
    ],
)
def test_a_declared_category_stays_one(model):
    assert by_row(model.clone(), *messages(100)).families == {"body": nb.Categorical()}


def test_predicting_while_learning_is_as_row_by_row():
    X, y = messages(2100)
    model, expected = nb.NaiveBayes(), []
    for x, label in zip(X.to_pylist(), y.tolist(), strict=True):
        expected.append(model.predict_proba_one(x).get(0, np.nan))
        model.learn_one(x, label)
    found = nb.NaiveBayes().predict_learn_many(X, y)["0"].to_numpy()
    assert found == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("count", [100, 2100])
def test_unlearning_gives_the_model_as_before(count):
    model = by_batch(nb.NaiveBayes(), *messages(count))
    before = model.to_bytes()
    model.learn_one({"body": "w1 and something new"}, 0)
    model.unlearn_one({"body": "w1 and something new"}, 0)
    assert model.to_bytes() == before


@pytest.mark.slow
def test_more_texts_than_the_limit_on_categories():
    model = by_batch(nb.NaiveBayes(half_life=1e9), *messages(110_000))
    assert model.families == {"body": nb.Text()}


def test_an_edit_makes_categories_only_of_phrases_that_were_kept():
    few, many = (by_batch(nb.NaiveBayes(), *messages(count)) for count in (100, 2100))
    assert few.edit(nominal=nb.Categorical()).families == {"body": nb.Categorical()}
    assert many.edit(priors="uniform").table("body") == many.table("body")
    with pytest.raises(ValueError, match="learned as free text"):
        many.edit(features={"body": nb.Categorical()})


def test_a_run_learns_it_with_no_warning(caplog):
    X, y = messages(300)
    texts = [*X["body"].to_pylist()[2:], "Call me at noon", "call me at noon"]
    records = [{"body": text, "y": label} for text, label in zip(texts, y.tolist(), strict=True)]
    assert nb.run(records, "y").metrics.accuracy > 0.85
    assert not caplog.records


@pytest.mark.parametrize("distinct", [40, 3000])
@pytest.mark.parametrize("is_coded", [False, True])
def test_a_long_batch_of_recurring_phrases_is_as_row_by_row(distinct, is_coded):
    rng = np.random.default_rng(3)
    X = messages(distinct)[0].take(rng.integers(distinct, size=9000))
    y, w = rng.integers(3, size=9000), rng.integers(3, size=9000) if is_coded else np.ones(9000)
    model, twin = nb.NaiveBayes(), nb.NaiveBayes()
    model.learn_many(pa.table({"body": X["body"].dictionary_encode()}) if is_coded else X, y, w)
    for x, label, weight in zip(X.to_pylist(), y.tolist(), w.tolist(), strict=True):
        twin.learn_one(x, label, weight)
    cells = [sorted(map(repr, each.to_arrow().to_pylist())) for each in (model, twin)]
    assert cells[0] == cells[1]
    for each in model, twin:
        by_batch(each, *messages(3000, seed=4))
    assert scores(model, X[:50]) == pytest.approx(scores(twin, X[:50]))


def test_the_default_merges_with_plain_categories_unless_it_holds_free_text():
    """An old snapshot does not show whether its `nominal=Categorical()` was given."""
    default, plain = nb.NaiveBayes(), nb.NaiveBayes(nominal=nb.Categorical())
    for model in default, plain:
        model.learn_many([["red"], ["green"]], ["cherry", "lime"])
    for total in default + plain, plain + default:
        assert total.predict_proba_one({0: "red"})["cherry"] == pytest.approx(3 / 4)
    for number in range(300):
        default.learn_one({"body": f"please call me about order {number} today"}, "lime")
    with pytest.raises(nb.MergeError, match="differ in nominal"):
        plain + default
