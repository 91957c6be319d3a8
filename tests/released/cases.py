"""The models that are pinned as Python taught them, and the records that all the cases use."""

from pathlib import Path

import numpy as np
import pyarrow as pa

import stream_nb as nb

FILES = Path(__file__).parent
WORDS = ["tea", "jam", "café", "prize", "win", "the", "£5", "meeting", "茶"]
RESPELLED = ["kırmızı", "ILIK", "elma", "İzmir", "ışık", "เงินฟรี", "bán", "שָׁלוֹם", "bạn"]  # noqa: RUF001
ODD_LABELS = [7, "7", 2.5, False, b"\x00\xff", ("a", 1)]


def pick(row, salt, count):
    """A scattered number below `count`, which no random generator's next version can change."""
    return (row * 7919 + salt * 104729 + 13) ** 3 % 1000003 % count


def numbers(row, kind):
    return {"x": kind + pick(row, 1, 200) / 100, "z": pick(row, 2, 50) / 8 - kind * (row % 2)}


def counts(row, kind):
    return {WORDS[kind + pick(row, salt, 4)]: 1 + pick(row, salt, 3) for salt in (3, 4)}


def categories(row, kind):
    return {"colour": "rgbky"[kind + pick(row, 5, 3)], "ripe": pick(row, 6, 3) > kind}


def text(row, kind):
    return " ".join(WORDS[2 * kind + pick(row, salt, 5)] for salt in range(7, 11)).capitalize()


def mixed(row, kind):
    record = numbers(row, kind) | categories(row, kind) | {"body": text(row, kind)}
    return {name: value for at, (name, value) in enumerate(record.items()) if (row + at) % 11}


def everything(row, kind):
    own = {name: text(row + at, kind) for at, name in enumerate(("title", "tags", "hashed"))}
    for at, name in enumerate(["zip", "code", "links", "size", "id", *"abcdefghij"]):
        own[name] = pick(row, 20 + at, 3 + kind)
    return mixed(row, kind) | own | {"shop": "pq"[row % 2]}


def odd_keys(row, kind):
    return {0: kind + pick(row, 1, 9) / 4, ("t", 1): ODD_LABELS[pick(row, 2, 3) + kind], b"k": "v"}


def scripts(row, kind):
    """Words that 0.1 spelled in other ways."""
    words = " ".join(RESPELLED[2 * kind + pick(row, salt, 5)] for salt in range(7, 10))
    return {"body": words, "marked": words}


def nested(row, kind):
    user = {"home": categories(row, kind), "size": numbers(row, kind)}
    return {"user": user, "tags": [f"{word} Club" for word in counts(row, kind)]}


def every_family():
    return nb.NaiveBayes(
        features={
            "body": nb.Text(ngrams=2, stop_words=["the"]),
            "title": nb.Text(events="bernoulli"),
            "tags": nb.Text(events="complement", alpha=2),
            "hashed": nb.Text(buckets=8),
            "zip": nb.Categorical(alpha=0.5),
            "code": nb.Categorical(buckets=4),
            "links": nb.Poisson(),
            "size": nb.Histogram(bins=3),
            "id": nb.Ignore(),
        },
        groups={
            "basket": nb.Multinomial(columns=["a", "b"]),
            "seen": nb.Bernoulli(threshold=1, columns=["c", "d"]),
            "others": nb.Complement(columns=["e", "f"], buckets=16),
            "shape": nb.JointGaussian(columns=["g", "h"]),
            "together": nb.Pairs(columns=["i", "j", "shop"]),
        },
    )


def other_settings():
    return nb.NaiveBayes(
        {"body": nb.Text(ngrams=(2, 3), max_words=500), "ripe": nb.Categorical(max_categories=9)},
        numeric=nb.Histogram(bins=4, alpha=2),
        nominal=nb.Pairs(bins=3, alpha=2, backoff=5, buckets=32),
        half_life="15m",
    )


# By name: what makes the empty model, what makes a record, and the labels.
MODELS = {
    "every_family": (every_family, everything, "abc"),
    "odd_keys": (lambda: nb.NaiveBayes({("t", 1): nb.Categorical()}), odd_keys, ODD_LABELS),
    "priors": (lambda: nb.NaiveBayes(priors={0: 0.5, 1: 0.3, 2: 0.2}), mixed, range(3)),
    "record_clock": (lambda: nb.NaiveBayes(half_life=2, priors="uniform"), mixed, "abc"),
    "time_clock": (lambda: nb.NaiveBayes({"body": nb.Text()}, half_life=90), mixed, "abc"),
    "gaussian": (nb.GaussianNB, numbers, "abc"),
    "categorical": (lambda: nb.CategoricalNB(0.5), categories, "abc"),
    "multinomial": (nb.MultinomialNB, counts, "abc"),
    "bernoulli": (lambda: nb.BernoulliNB(2, true_threshold=1), counts, [True, False]),
    "complement": (nb.ComplementNB, counts, "abc"),
    "adaptive": (nb.AdaptiveBayes, mixed, "abc"),
    "adaptive_lasting": (lambda: nb.AdaptiveBayes({"body": nb.Text()}, False), mixed, range(3)),
    "scripts": (
        lambda: nb.NaiveBayes({"body": nb.Text(), "marked": nb.Text(keep_marks=True)}),
        scripts,
        "abc",
    ),
    "hashed_scripts": (
        lambda: nb.NaiveBayes({"body": nb.Text(buckets=64), "marked": nb.Ignore()}),
        scripts,
        "abc",
    ),
    "nested": (lambda: nb.NaiveBayes({"tags": nb.Text()}), nested, "abc"),
    "other_settings": (other_settings, mixed, "abc"),
}
TIMED = ["time_clock", "other_settings"]
SAVED, LATER, ASKED = range(60), range(60, 90), range(90, 96)


def examples(name, rows):
    _, record, labels = MODELS[name]
    kinds = [pick(row, 0, len(labels)) for row in rows]
    return [(record(row, kind % 3), labels[kind]) for row, kind in zip(rows, kinds, strict=True)]


def taught(model, name, rows):
    for row, (x, y) in zip(rows, examples(name, rows), strict=True):
        model.learn_one(x, y, t=1e9 + 30 * row if name in TIMED else None)
    return model


def shard(name, rows):
    return taught(MODELS[name][0](), name, rows)


def answers(model, name):
    """What a model says, as JSON. The labels are spelled so that their types show."""
    if hasattr(model, "_frozen"):  # Release 0.2 gave its steady answers, as in `predict`, by this.
        model = model._frozen()
    asked = [model.predict_proba_one(x) for x, _ in examples(name, ASKED)]
    return {
        "classes": [repr(label) for label in model.classes],
        "weights": list(model.class_counts.values()),
        "probabilities": [[answer[label] for label in model.classes] for answer in asked],
    }


def as_table(rows):
    pairs = examples("priors", rows)
    records = [{"x": None, "z": None, "colour": None} | x for x, _ in pairs]
    return pa.Table.from_pylist(records), [y for _, y in pairs]


def as_array(rows):
    pairs = examples("gaussian", rows)
    return np.array([list(x.values()) for x, _ in pairs]), [y for _, y in pairs]


# By name: the class in `stream_nb.sklearn`, its parameters, and what makes its X and y.
ESTIMATORS = {
    "estimator": (
        "NaiveBayesClassifier",
        {"features": {"body": nb.Text()}, "numeric": nb.Gaussian(ddof=0)},
        as_table,
    ),
    "array_estimator": (
        "NaiveBayesClassifier",
        {"numeric": nb.JointGaussian(shrinkage=5), "priors": [0.5, 0.3, 0.2]},
        as_array,
    ),
    "adaptive_estimator": ("AdaptiveBayesClassifier", {}, as_array),
}


def fitted(name, rows):
    from stream_nb import sklearn

    kind, parameters, data = ESTIMATORS[name]
    return getattr(sklearn, kind)(**parameters).fit(*data(rows))
