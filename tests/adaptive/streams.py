import numpy as np

import stream_nb as nb

WORDS = {
    "a": ["red", "ripe", "sweet"],
    "b": ["green", "hard", "sour"],
    "c": ["blue", "soft", "dry"],
}


def mixed(count, seed=0):
    """Numbers, categories, text and an id, with holes, for three classes that overlap."""
    rng = np.random.default_rng(seed)
    records, labels = [], []
    for row in range(count):
        place = int(rng.integers(3))
        label, hint = "abc"[place], "abc"[place if rng.random() < 0.6 else rng.integers(3)]
        size = float(rng.normal(place))
        x = {
            "size": size,
            "mass": size + float(rng.normal(scale=0.5 + place)),
            "colour": WORDS[hint][0],
            "flag": bool(rng.random() < 0.3 + 0.2 * place),
            "note": " ".join(rng.choice([*WORDS[label], *WORDS[hint], *WORDS["a"], f"w{row}"], 3)),
            "id": f"{seed}-{row}",
        }
        records.append({name: value if rng.random() < 0.9 else None for name, value in x.items()})
        labels.append(label)
    return records, labels


def trained(records, labels, **settings):
    model = nb.AdaptiveBayes(**settings)
    for x, y in zip(records, labels, strict=True):
        model.learn_one(x, y)
    return model


def hits(model, records, labels):
    """Whether each record was predicted rightly before it was learned."""
    right = []
    for x, y in zip(records, labels, strict=True):
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return np.array(right)


def as_records(array):
    return [dict(enumerate(row)) for row in array.tolist()]
