"""Answers from books and from R, by every way of teaching and asking a model."""

import math

import pyarrow.csv
import pytest
from sklearn.metrics import confusion_matrix

import stream_nb as nb
from tests.conftest import ROOT
from tests.support.ways import Row, table_of


@pytest.fixture(scope="module")
def penguins():
    return pyarrow.csv.read_csv(ROOT / "docs" / "penguins.csv").to_pylist()


def measurements(penguins, *names):
    return [Row({name: bird[name] for name in names}, bird["species"]) for bird in penguins]


def confusions(model, rows):
    predicted = [model.predict_one(row.x) for row in rows]
    assert model.predict_many(table_of([row.x for row in rows])).to_pylist() == predicted
    return confusion_matrix([row.y for row in rows], predicted).tolist()


def test_a_light_penguin(way, penguins):
    weighed = [bird for bird in penguins if bird["body_mass_g"] is not None]
    rows = [Row({"heavy": bird["body_mass_g"] > 4200}, bird["species"]) for bird in weighed]
    model = way.learn(nb.NaiveBayes(nominal=nb.Categorical(alpha=0)), rows)
    assert way.probabilities(model, {"heavy": False}) == pytest.approx(
        {"Adelie": 0.652850, "Chinstrap": 0.316062, "Gentoo": 0.031088}, abs=5e-7
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"bill_length_mm": 50}, [0.0001690, 0.3978306, 0.6020004]),
        ({"bill_length_mm": 50, "flipper_length_mm": 195}, [0.0003446, 0.9948681, 0.0047874]),
    ],
)
def test_a_measured_penguin(way, penguins, query, expected):
    model = way.learn(nb.NaiveBayes(), measurements(penguins, *query))
    assert list(way.probabilities(model, query).values()) == pytest.approx(expected, abs=5e-8)


def test_the_penguins_bills(way, penguins):
    rows = measurements(penguins, "bill_length_mm")
    model = way.learn(nb.NaiveBayes(), rows)
    table = model.table("bill_length_mm")
    assert [(round(row["mean"], 3), round(row["std"], 3)) for row in table] == [
        (38.791, 2.663),
        (48.834, 3.339),
        (47.505, 3.082),
    ]
    assert confusions(model, rows) == [[145, 0, 7], [4, 6, 58], [8, 6, 110]]


def test_the_orchard(way):
    orchard = {
        "mango": (300, 200, 0, 250),
        "banana": (400, 350, 350, 200),
        "other": (300, 150, 100, 150),
    }
    rows = [
        Row({"yellow": i < yellow, "long": i < long, "sweet": i >= not_sweet}, fruit)
        for fruit, (pieces, yellow, long, not_sweet) in orchard.items()
        for i in range(pieces)
    ]
    model = way.learn(nb.NaiveBayes(nominal=nb.Categorical(alpha=0)), rows)
    label, probabilities, scores = way.ask(model, {"yellow": True, "long": True, "sweet": False})
    assert label == "banana"
    assert probabilities["mango"] == 0
    assert probabilities == pytest.approx(
        {"banana": 0.859649, "mango": 0, "other": 0.140351}, abs=5e-7
    )
    assert {fruit: math.exp(score) for fruit, score in scores.items()} == pytest.approx(
        {"banana": 0.153125, "mango": 0, "other": 0.025}, rel=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "alpha", "expected"),
    [
        ("house_votes_84", 0, [[238, 29], [13, 155]]),
        ("house_votes_84", 3, [[237, 30], [12, 156]]),
        ("titanic_r", 0, [[1364, 126], [362, 349]]),
    ],
)
def test_the_answers_of_e1071(way, real_data, name, alpha, expected):
    rows = [Row(x, x.pop("label")) for x in real_data(name).to_pylist()]
    model = way.learn(nb.NaiveBayes(nominal=nb.Categorical(alpha)), rows)
    assert confusions(model, rows) == expected
