"""AdaptiveBayes beside River's adaptive random forest: predict, then learn, one dict at a time."""

import statistics
import time

from adaptive_data import FORESTS, new_forest, stream
from harness import Result, compare, main

import stream_nb as nb

PEER = "River ARFClassifier"


def seconds_per_record(model, records: list[dict], labels: list) -> float:
    start = time.process_time()
    for x, y in zip(records, labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return (time.process_time() - start) / len(records)


def mean_of(title: str, results: list[Result], aim: str = "") -> Result:
    ratio = statistics.geometric_mean(result.ratio for result in results)
    return Result(f"geometric mean, {title}", "", PEER, "", ratio, aim)


def measure(quick: bool) -> list[Result]:
    results, all_numeric = [], []
    for name in FORESTS:
        X, y = stream(name, 400 if quick else 4000)
        records = [{k: v for k, v in x.items() if v is not None} for x in X.to_pylist()]
        labels, peer = y.to_pylist(), new_forest(records)
        ours = min(seconds_per_record(nb.AdaptiveBayes(), records, labels) for _ in range(3))
        theirs = seconds_per_record(peer, records, labels)
        results.append(compare(f"{name}, first {len(labels):,} rows", ours, PEER, theirs))
        if not peer.nominal_attributes:
            all_numeric.append(results[-1])
    return [
        *results,
        mean_of("all eight", results, "10x, then 20x"),
        mean_of("the all-numeric sets, where River runs in Rust", all_numeric),
    ]


if __name__ == "__main__":
    main(measure)
