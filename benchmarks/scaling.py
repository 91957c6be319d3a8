"""How many times each cost grew. "By row" is predicting, then learning.

The larger sizes leave the processor's caches, so a linear cost can pass 10.
"""

import functools
import sys

import numpy as np
from harness import Result, best_time, duration, main
from rows import predict_then_learn
from text import work_with_vocabulary

import stream_nb as nb


def floats(rows: int, features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, features)) + rng.normal(size=(classes, features))[y] * 0.1, y


def numeric_costs(rows: int, features: int, classes: int) -> dict[str, float]:
    X, y = floats(rows, features, classes)
    model = nb.NaiveBayes()
    model.learn_many(X, y)
    records = [(dict(enumerate(X[i].tolist())), int(y[i])) for i in range(2000)]
    return {
        "by row": best_time(lambda: predict_then_learn(model, records)) / 2000,
        "`learn_many`": best_time(lambda: nb.NaiveBayes().learn_many(X, y), 3),
        "`predict_proba_many`": best_time(lambda: model.predict_proba_many(X), 3),
        "size": sys.getsizeof(model),
    }


def vocabulary_costs(words: int) -> dict[str, float]:
    model = nb.MultinomialNB()
    for first in range(0, words, 20):
        model.learn_one({f"w{word}": 1 for word in range(first, first + 20)}, first // 20 % 5)
    data, by_row = model.to_bytes(), work_with_vocabulary(nb.MultinomialNB, words, 5000)
    return {
        "by row": best_time(by_row) / 5000,
        "to bytes and back": best_time(model.to_bytes, 3)
        + best_time(lambda: nb.from_bytes(data), 3),
        "merge": best_time(lambda: model + model, 3),
        "size": sys.getsizeof(model),
    }


def one_word_costs(words: int) -> dict[str, float]:
    """In each family that has a vocabulary, of words that are features or that are values."""
    costs = {}
    as_features = nb.Multinomial, nb.Bernoulli, nb.Complement
    for family in *as_features, nb.Text, nb.Categorical:
        model = nb.NaiveBayes(numeric=family(), nominal=family())
        records = [
            ({f"w{i}": 1} if family in as_features else {"x": f"w{i}"}, i % 2) for i in range(words)
        ]
        predict_then_learn(model, records)
        work = functools.partial(predict_then_learn, model, records[:100] * 50)
        costs[f"`{family.__name__}`"] = best_time(work) / 5000
    return costs


def growth(table: str, what: str, small: dict[str, float], large: dict[str, float]) -> list[Result]:
    results = []
    for work, cost in small.items():
        show = (lambda size: f"{size / 1000:,.0f} kB") if "size" in work else duration
        figure = f"{large[work] / cost:.1f}: {show(cost)} to {show(large[work])}"
        results.append(Result(work, figure, column=what, table=table))
    return results


def measure(quick: bool) -> list[Result]:
    nb.set_threads(1)
    rows, words = (5000, 5000) if quick else (200_000, 100_000)
    base = numeric_costs(rows, 50, 10)
    return [
        *growth("floats", "50 to 500 features", base, numeric_costs(rows, 500, 10)),
        *growth("floats", "10 to 100 classes", base, numeric_costs(rows, 50, 100)),
        *growth(
            "floats", f"{rows:,} to {10 * rows:,} rows", base, numeric_costs(10 * rows, 50, 10)
        ),
        *growth(
            "text",
            f"{words:,} to {10 * words:,} words",
            vocabulary_costs(words),
            vocabulary_costs(10 * words),
        ),
        *growth(
            "a one-word record", "100 to 10,000 words", one_word_costs(100), one_word_costs(10_000)
        ),
    ]


if __name__ == "__main__":
    main(measure)
