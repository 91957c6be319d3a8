"""Each row is predicted and then learned. A figure is accuracy % / log loss, unless it says.

Sets in time order run whole and in order; the others are shuffled with seed 0 and cut to 20,000
rows. No prediction counts as wrong, and log loss clips at 1e-6. The two forests are River's
`ARFClassifier` with its defaults, and with 30 trees, `max_features=0.6` and one-hot input; their
figures on the first eight sets were recorded once, in the same way. One set of defaults serves all.
It was chosen on the sets that are not marked as held out.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from adaptive_data import FORESTS, IN_TIME_ORDER, new_forest, stream
from harness import Result, main
from river import datasets
from river.datasets import synth
from sklearn import datasets as sklearn_datasets

import stream_nb as nb
from stream_nb.adaptive.pool import Pool


class Run(NamedTuple):
    """By row: whether the prediction was right, its probability, and that of the true class."""

    right: np.ndarray
    confidence: np.ndarray
    truth: np.ndarray

    @property
    def accuracy(self) -> float:
        return 100 * self.right.mean()

    @property
    def log_loss(self) -> float:
        return -np.log(np.maximum(self.truth, 1e-6)).mean()

    @property
    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy, in 15 bins of equal width."""
        bins = np.minimum(self.confidence * 15, 14).astype(int)
        return np.abs(np.bincount(bins, self.right - self.confidence)).sum() / len(bins)

    def __str__(self) -> str:
        return f"{self.accuracy:.1f} / {self.log_loss:.3f}"


def run(model, X: pa.Table, y) -> Run:
    answer = model.predict_learn_many(X, y)
    probabilities = np.nan_to_num(np.column_stack([column.to_numpy() for column in answer.columns]))
    truth = np.array([model.classes.index(label) for label in y.to_pylist()])
    confidence = probabilities.max(axis=1)
    right = (probabilities.argmax(axis=1) == truth) & (confidence > 0)
    return Run(right, confidence, probabilities[np.arange(len(truth)), truth])


def run_forest(X: pa.Table, y) -> Run:
    records, rows = X.to_pylist(), []
    model = new_forest(records)
    for x, label in zip(records, y.to_pylist(), strict=True):
        answer = model.predict_proba_one(x)
        best = max(answer, key=answer.get, default=None)
        rows.append((best == label, answer.get(best, 0.0), answer.get(label, 0.0)))
        model.learn_one(x, label)
    return Run(*map(np.array, zip(*rows, strict=True)))


def as_table(pairs):
    records, labels = zip(*pairs, strict=True)
    records = [{str(name): value for name, value in x.items()} for x in records]
    return pa.Table.from_pylist(records), pa.array(labels)


def means(runs) -> str:
    accuracy, log_loss = np.mean([(each.accuracy, each.log_loss) for each in runs], axis=0)
    return f"{accuracy:.2f} / {log_loss:.3f}"


def against_forests(sets) -> list[Result]:
    runs = {name: run(nb.AdaptiveBayes(), X, y) for name, (X, y) in sets.items()}
    results, lower = [], 0
    for name, ours in runs.items():
        accuracies, losses = zip(*FORESTS[name], strict=True)
        lower += ours.log_loss < min(losses)
        work, labels = name, sets[name][1].to_numpy()
        if name in IN_TIME_ORDER:
            work += f" (the previous label scores {100 * np.mean(labels[1:] == labels[:-1]):.1f})"
        theirs, aim = f"{max(accuracies)} / {min(losses)}", f"{max(accuracies) - 0.5:.1f}"
        results.append(Result(work, str(ours), "the better of two forests", theirs, aim=aim))
    error = np.mean([each.calibration_error for each in runs.values()])
    textbook = means(run(nb.NaiveBayes(), X, y) for X, y in sets.values())
    return [
        *results,
        Result("mean of the eight", means(runs.values()), "NaiveBayes()", textbook, aim="90.0"),
        Result("sets with a log loss below both forests'", f"{lower} of 8", aim="7"),
        Result("mean expected calibration error", f"{error:.3f}", aim="under 0.03"),
    ]


def on_text(texts) -> list[Result]:
    return [
        Result(
            name,
            str(run(nb.AdaptiveBayes(), X, y)),
            "NaiveBayes(nominal=Text())",
            str(run(nb.NaiveBayes(nominal=nb.Text()), X, y)),
            aim="as accurate, lower log loss",
        )
        for name, (X, y) in texts.items()
    ]


def river_sets(rows: int) -> dict:
    sources = [
        datasets.Phishing(),
        datasets.Bananas(),
        datasets.ImageSegments(),
        synth.Hyperplane(seed=1, mag_change=0.01, n_drift_features=5),
        synth.RandomRBFDrift(seed_model=1, seed_sample=1, n_classes=4, change_speed=1e-4),
        synth.LED(seed=1, noise_percentage=0.1, irrelevant_features=True),
    ]
    return {type(source).__name__: as_table(source.take(rows)) for source in sources}


def held_out_sets(rows: int) -> dict:
    """No default was chosen by its test-then-train score on these."""
    sets = {name: stream(name, rows) for name in ("house_votes_84", "titanic_r")}
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(sklearn_datasets, f"load_{name}")(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))[:rows]
        sets[name] = as_table((dict(enumerate(X[row])), y[row]) for row in order)
    for source in synth.Waveform(seed=1), synth.Mixed(seed=1), synth.RandomTree(1, 1):
        sets[type(source).__name__] = as_table(source.take(rows))
    return {f"{name} (held out)": data for name, data in sets.items()}


def beside_forest(sets) -> list[Result]:
    return [
        Result(name, str(run(nb.AdaptiveBayes(), X, y)), "ARFClassifier", str(run_forest(X, y)))
        for name, (X, y) in sets.items()
    ]


def drifting(half: int) -> dict:
    """Streams that change concept midway: at once, or over a fifth of their length."""
    concepts = {
        "SEA": lambda new: synth.SEA(variant=2 + new, noise=0.1, seed=new),
        "Sine": lambda new: synth.Sine(classification_function=2 * new, seed=new),
        "Agrawal": lambda new: synth.Agrawal(classification_function=2 + 4 * new, seed=new),
    }
    streams = {}
    for (name, concept), kind in itertools.product(concepts.items(), ["abrupt", "gradual"]):
        width = 1 if kind == "abrupt" else 0.4 * half
        is_new = np.random.default_rng(0).random(2 * half) < (np.arange(2 * half) - half) / width
        sources = iter(concept(0)), iter(concept(1))
        streams[f"{name}, {kind}"] = as_table(next(sources[int(new)]) for new in is_new)
    return streams


def recovery(streams) -> list[Result]:
    def windows(each: Run) -> str:
        tenths = [100 * part.mean() for part in np.array_split(each.right, 10)]
        return " → ".join(f"{tenths[place]:.1f}" for place in (4, 5, 7, 9))

    return [
        Result(
            f"{name} drift: accuracy in tenths 5, 6, 8 and 10 of {len(y):,} rows",
            windows(run(nb.AdaptiveBayes(), X, y)),
            "ARFClassifier",
            windows(run_forest(X, y)),
        )
        for name, (X, y) in streams.items()
    ]


def contributions(sets) -> list[Result]:
    def runs_without(*views: str) -> dict[str, Run]:
        models = {name: nb.AdaptiveBayes() for name in sets}
        for model in models.values():
            model._core = Pool({}, without=views)
        return {name: run(models[name], X, y) for name, (X, y) in sets.items()}

    whole, results = runs_without(), []
    for view in Pool({}).views:
        runs = runs_without(view.name)
        worst = min(sets, key=lambda name: runs[name].accuracy - whole[name].accuracy)
        loss = whole[worst].accuracy - runs[worst].accuracy
        work = f"{len(sets)} streams without the view '{view.name}' ({worst} loses {loss:.1f})"
        results.append(Result(work, means(runs.values()), "every view", means(whole.values())))
    return results


def with_late_labels(sets) -> list[Result]:
    def accuracy(model, X: pa.Table, y) -> str:
        step, right = len(y) // 8, []
        for start in range(step, len(y), step):
            model.learn_many(X.slice(start - step, step), y.slice(start - step, step))
            predicted = model.predict_many(X.slice(start, step)).to_pylist()
            right += list(np.array(predicted) == y.slice(start, step).to_numpy())
        return f"{100 * np.mean(right):.1f}"

    return [
        Result(
            f"{name}, labels an eighth at a time: accuracy by default, and with forgets=False",
            ", ".join(accuracy(nb.AdaptiveBayes(forgets=on), X, y) for on in (True, False)),
            "NaiveBayes()",
            accuracy(nb.NaiveBayes(), X, y),
        )
        for name, (X, y) in sets.items()
    ]


def from_shards(sets) -> list[Result]:
    results = []
    for name, (X, y) in sets.items():
        cut = len(y) * 3 // 4

        def accuracy(shards: int, X=X, y=y, cut=cut) -> str:
            models = [nb.AdaptiveBayes() for _ in range(shards)]
            for model, rows in zip(models, np.array_split(np.arange(cut), shards), strict=True):
                model.learn_many(X.take(rows), y.take(rows))
            predicted = nb.merge(models).predict_many(X.slice(cut))
            return f"{100 * np.mean(np.array(predicted.to_pylist()) == y[cut:].to_numpy()):.1f}"

        work = f"{name} from 2, 8 and 32 shards: accuracy on a held-out quarter"
        ours = ", ".join(map(accuracy, (2, 8, 32)))
        results.append(Result(work, ours, "one stream", accuracy(1), aim="within 1"))
    return results


def measure(quick: bool) -> list[Result]:
    most = 500 if quick else None
    sets = {name: stream(name, most) for name in FORESTS}
    texts = {name: stream(name, most) for name in ("sms_spam", "reuters_r8")}
    others, drifts = river_sets(most or 5000), drifting(250 if quick else 5000)
    return [
        *against_forests(sets),
        *on_text(texts),
        *beside_forest(others | held_out_sets(most or 5000)),
        *recovery(drifts),
        *contributions(sets | texts | others | drifts),
        *with_late_labels({name: data for name, data in sets.items() if name in IN_TIME_ORDER}),
        *from_shards({name: data for name, data in sets.items() if name not in IN_TIME_ORDER}),
    ]


if __name__ == "__main__":
    main(measure)
