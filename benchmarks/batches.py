"""1M rows of 20 features, or 200k sparse documents, with 5 classes.

The peer is scikit-learn's `GaussianNB`, `CategoricalNB` or `MultinomialNB`: `fit` (`partial_fit`
for 100 rows) and `predict_proba`. Learning floats waits on memory, and Arrow is slower because it
is read as 20 streams.
"""

import numpy as np
import pyarrow as pa
import scipy.sparse
from harness import Result, best_times, compare, main
from sklearn import naive_bayes

import stream_nb as nb

PEER = "scikit-learn"


def documents(count: int, words: int, labels: np.ndarray) -> scipy.sparse.csr_matrix:
    """60 words each, drawn by Zipf's law from a vocabulary that each class shifts a little."""
    rng = np.random.default_rng(0)
    ranks = np.exp(rng.uniform(0, np.log(words), size=(count, 60))).astype(int)
    columns = rng.permutation(words)[(ranks + labels[:, None]) % words].ravel()
    rows = np.repeat(np.arange(count), 60)
    return scipy.sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape=(count, words))


def learned(name: str, X, y):
    model = getattr(nb, name)()
    model.learn_many(X, y)
    return model


def on_each_thread_count(work: str, ours, peer: str, *theirs) -> list[Result]:
    """Beside the fastest of the peer's ways to do the work."""

    def on(threads):
        nb.set_threads(threads)
        ours()

    one, every, *peers = best_times(lambda: on(1), lambda: on(None), *theirs, rounds=9)
    return [
        compare(work, one, peer, min(peers), column="one thread"),
        compare(work, every, peer, min(peers), column="all threads"),
    ]


def beside_sklearn(name: str, what: str, X, y, ours=None) -> list[Result]:
    """`ours` is the same data in another form, if we are to be given that."""
    ours = X if ours is None else ours
    model, peer = learned(name, ours, y), getattr(naive_bayes, name)().fit(X, y)
    assert np.allclose(np.asarray(model.predict_proba_many(ours)), peer.predict_proba(X), atol=1e-3)
    return [
        *on_each_thread_count(
            f"learn {what}",
            lambda: learned(name, ours, y),
            PEER,
            lambda: peer.fit(X, y),
        ),
        *on_each_thread_count(
            f"probabilities, {what}",
            lambda: model.predict_proba_many(ours),
            PEER,
            lambda: peer.predict_proba(X),
        ),
    ]


def measure(quick: bool) -> list[Result]:
    rows = 100_000 if quick else 1_000_000
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=rows)
    floats = rng.normal(size=(rows, 20)) + rng.normal(size=(5, 20))[y] * 0.3
    table = pa.table({f"x{i}": np.ascontiguousarray(column) for i, column in enumerate(floats.T)})
    codes = (floats * 10).astype(np.int64) % 30
    counts = documents(rows // 5, 50_000, y[: rows // 5])
    results = [
        *beside_sklearn("GaussianNB", "NumPy floats", floats, y),
        *beside_sklearn("GaussianNB", "Arrow floats", floats, y, table),
        *beside_sklearn("CategoricalNB", "NumPy categories", codes, y),
        *beside_sklearn("MultinomialNB", "sparse documents", counts, y[: rows // 5]),
    ]
    results += on_each_thread_count(
        "learn NumPy floats",
        lambda: learned("GaussianNB", floats, y),
        "one pass by NumPy",
        floats.sum,
        floats.max,
    )
    few, peer = floats[:100], naive_bayes.GaussianNB().fit(floats[:100], y[:100])
    model = learned("GaussianNB", few, y[:100])
    ours, theirs = best_times(
        lambda: model.learn_many(few, y[:100]), lambda: peer.partial_fit(few, y[:100])
    )
    results.append(compare("learn 100 rows", ours, PEER, theirs, column="all threads"))
    ours, theirs = best_times(
        lambda: model.predict_proba_many(few), lambda: peer.predict_proba(few)
    )
    results.append(compare("probabilities, 100 rows", ours, PEER, theirs, column="all threads"))
    return results


if __name__ == "__main__":
    main(measure)
