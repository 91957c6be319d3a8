"""Merging snapshots of 2,000 words each, and a large model beside River's pickled one."""

import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Result, best_of_turns, best_times, compare, main
from river import naive_bayes
from shards_common import isolated, size

import stream_nb as nb

LABELS = ["ham", "spam"]


def learned(model, words: np.ndarray):
    """Every word is in the first class, and half of them in the second."""
    for label, own in zip(LABELS, (words, words[::2]), strict=True):
        for document in np.array_split(own, max(len(own) // 1000, 1)):
            model.learn_one({f"word{word}": 1 + word % 7 for word in document.tolist()}, label)
    return model


def many_snapshots(folder: Path, count: int) -> list[Result]:
    """With a shared vocabulary the sum stays small. With new words in each, it grows."""
    rng, results = np.random.default_rng(0), []
    for kind, vocabulary in ("shared", 10_000), ("mostly new", 10**9):
        for number in range(count):
            words = rng.choice(vocabulary, 2000, replace=False)
            part = "first" if number < count // 10 else "rest"
            (folder / kind / part).mkdir(parents=True, exist_ok=True)
            learned(nb.MultinomialNB(), words).save(folder / kind / part / f"{number}.arrow")
        merges = (
            partial(isolated, f"nb.merge_snapshots({str(source)!r})", cores=1)
            for source in (folder / kind / "first", folder / kind)
        )
        (few, few_peak), (many, peak) = best_of_turns(*merges, rounds=3)
        total = sum(file.stat().st_size for file in (folder / kind).rglob("*.arrow"))
        work, tenth = f"{kind} words ({size(total)}), each", "itself, a tenth of them"
        title = f"{count:,} snapshots"
        results += [
            compare(work, many / count, tenth, few / (count // 10), table=title),
            Result(f"{kind} words, peak memory", size(peak), tenth, size(few_peak), table=title),
        ]
    return results


def add_rivers(total, other):
    """River has no merge, so this is the one that its users would write."""
    total.class_counts.update(other.class_counts)
    total.class_totals.update(other.class_totals)
    for word, counts in other.feature_counts.items():
        own = total.feature_counts[word]
        for label, count in counts.items():
            own[label] += count
    return total


def large_model(folder: Path, words: int) -> list[Result]:
    rng = np.random.default_rng(0)
    vocabularies = [rng.permutation(words), rng.permutation(words) + words // 2]
    snapshots = [folder / f"{i}.arrow" for i in range(2)]
    pickles = [folder / f"{i}.pickle" for i in range(2)]

    def dump(model, path):
        with open(path, "wb") as file:
            pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)
            file.flush()
            os.fsync(file.fileno())  # As `save` does.

    def unpickle(path):
        return pickle.loads(path.read_bytes())

    for vocabulary, snapshot, path in zip(vocabularies, snapshots, pickles, strict=True):
        ours = learned(nb.MultinomialNB(), vocabulary)
        theirs = learned(naive_bayes.MultinomialNB(), vocabulary)
        ours.save(snapshot)
        dump(theirs, path)
    saving = best_times(lambda: ours.save(snapshot), lambda: dump(theirs, path), rounds=3)
    theirs = None  # Its million objects would slow the collector while the next are timed.
    loading = best_times(lambda: nb.load(snapshot), lambda: unpickle(path), rounds=3)
    merging = best_times(
        lambda: nb.merge_snapshots(snapshots), lambda: add_rivers(*map(unpickle, pickles)), rounds=3
    )
    title, sizes = f"{words:,} words", (size(file.stat().st_size) for file in (snapshot, path))
    times = {"save": saving, "load": loading, "merge two files": merging}
    return [
        *(compare(work, own, "River", peer, table=title) for work, (own, peer) in times.items()),
        Result("file size", next(sizes), "River", next(sizes), table=title),
    ]


def measure(quick: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        return [
            *many_snapshots(Path(folder), 50 if quick else 1000),
            *large_model(Path(folder), 50_000 if quick else 1_000_000),
        ]


if __name__ == "__main__":
    main(measure)
