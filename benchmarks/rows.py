"""Dicts of 20 features with 5 classes.

River's Rust naive Bayes is `HoeffdingTreeClassifier(leaf_prediction="nb", grace_period=10**9)`.
Over half of our time is CPython's: the loop, walking the dict and building the answer.
"""

import json

import numpy as np
from harness import Result, best_times, compare, main
from river import naive_bayes, tree

import stream_nb as nb

FEATURES = [f"feature_{i}" for i in range(20)]


def stream(rows: int, *, strings: bool = False) -> list[tuple[dict, int]]:
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=rows)
    values = rng.normal(size=(rows, 20)) + rng.normal(size=(5, 20))[labels] * 0.3
    if strings:
        names = np.array([f"value_{i}" for i in range(30)], dtype=object)
        values = names[(values * 10).astype(int) % 30]
    records = [dict(zip(FEATURES, row, strict=True)) for row in values.tolist()]
    return list(zip(records, labels.tolist(), strict=True))


def reparsed(records):
    """The same records, each with keys of its own, as `json.loads` makes them."""
    return [(json.loads(json.dumps(x)), y) for x, y in records]


def learn(model, records):
    for x, y in records:
        model.learn_one(x, y)


def predict_then_learn(model, records):
    for x, y in records:
        model.predict_proba_one(x)
        model.learn_one(x, y)


def per_record(work, makers, records, quick: bool) -> list[float]:
    """Seconds for each record, with a new model from each maker."""
    passes = [lambda make=make: work(make(), records) for make in makers]
    return [seconds / len(records) for seconds in best_times(*passes, rounds=1 if quick else 9)]


def forgetting():
    return nb.NaiveBayes(half_life=1000)


def rust_naive_bayes():
    return tree.HoeffdingTreeClassifier(leaf_prediction="nb", grace_period=10**9)


def measure(quick: bool) -> list[Result]:
    rows = 1000 if quick else 10_000
    floats, strings = stream(rows), stream(rows, strings=True)
    gaussian = "River `GaussianNB`", naive_bayes.GaussianNB
    categorical = "River `CategoricalNB`", naive_bayes.CategoricalNB
    rust = "River's Rust naive Bayes", rust_naive_bayes
    both = predict_then_learn
    cases = [
        ("learn, floats", learn, floats, gaussian),
        ("learn, floats", learn, floats, rust),
        ("predict then learn, floats", both, floats, gaussian),
        ("predict then learn, floats", both, floats, rust),
        ("predict then learn, strings", both, strings, categorical),
        ("learn, floats from `json.loads`", learn, reparsed(floats), gaussian),
        ("predict then learn, floats from `json.loads`", both, reparsed(floats), gaussian),
        ("predict then learn, floats from `json.loads`", both, reparsed(floats), rust),
        ("predict then learn, strings from `json.loads`", both, reparsed(strings), categorical),
    ]
    results = []
    for name, work, records, (peer, make_peer) in cases:
        ours, theirs = per_record(work, [nb.NaiveBayes, make_peer], records, quick)
        results.append(compare(name, ours, peer, theirs))
    ours, theirs = per_record(both, [forgetting, rust_naive_bayes], floats, quick)
    results.append(compare("predict then learn, floats, `half_life`", ours, rust[0], theirs))
    return results


if __name__ == "__main__":
    main(measure)
