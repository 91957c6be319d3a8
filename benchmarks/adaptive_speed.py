"""`AdaptiveBayes` beside River's adaptive random forest: predict, then learn, one dict at a time.

Times are CPU time for each record, in one pass.
"""

import statistics
import time

from adaptive_data import FORESTS, new_forest, stream
from harness import Result, compare, main

import stream_nb as nb

PEER = "River ARFClassifier"
TURN = 1000  # records


def seconds_per_record(models: list, records: list[dict], labels: list) -> list[float]:
    """The models take turns, so that a busy moment of the machine slows them alike."""
    pairs, seconds = list(zip(records, labels, strict=True)), [0.0] * len(models)
    for first in range(0, len(pairs), TURN):
        for place, model in enumerate(models):
            start = time.thread_time()
            for x, y in pairs[first : first + TURN]:
                model.predict_proba_one(x)
                model.learn_one(x, y)
            seconds[place] += time.thread_time() - start
    return [total / len(pairs) for total in seconds]


def mean_of(title: str, results: list[Result], aim: str = "") -> Result:
    ratio = statistics.geometric_mean(result.ratio for result in results)
    return Result(f"`AdaptiveBayes`, geometric mean of {title}", "", PEER, "", ratio, aim)


def measure(quick: bool) -> list[Result]:
    results, all_numeric = [], []
    for name in FORESTS:
        X, y = stream(name, 400 if quick else 10_000)
        records = [{k: v for k, v in x.items() if v is not None} for x in X.to_pylist()]
        labels, peer = y.to_pylist(), new_forest(records)
        ours, theirs = seconds_per_record([nb.AdaptiveBayes(), peer], records, labels)
        results.append(compare(f"{name}, {len(labels):,} rows", ours, PEER, theirs))
        if not peer.nominal_attributes:
            all_numeric.append(results[-1])
    return [
        *results,
        mean_of("all eight sets", results, "20x"),
        mean_of("the all-numeric sets, where River runs in Rust", all_numeric),
    ]


if __name__ == "__main__":
    main(measure)
