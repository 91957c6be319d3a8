"""CPU time to predict then learn a dict, over at most 10,000 rows, beside `ARFClassifier`.

Means are geometric. River runs in Rust on the all-numeric sets. On text, each side is a whole
process that writes no predictions.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow as pa
from adaptive_data import stream
from adaptive_peers import as_records, classes_and_codes, new_forest, vowpal_arguments, vowpal_line
from harness import Result, best_times, compare, main
from pyarrow import csv

import stream_nb as nb

PEER = "River's forest"
TURN = 1000  # records
SETS = ["electricity", "weather", "bank_marketing", "outdoor"]
SETS += ["adult", "mushroom", "letter", "spambase"]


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


def mean_of(title: str, results: list[Result]) -> Result:
    ratio = statistics.geometric_mean(result.ratio for result in results)
    return Result(f"mean of {title}", "", PEER, "", ratio)


def on_text(copies: int, rounds: int) -> Result:
    table = stream("banking77")
    classes, codes = classes_and_codes(table)
    pairs = zip(codes, as_records(table), strict=True)
    lines = "".join(f"{code + 1} {vowpal_line(x)}\n" for code, x in pairs)
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = Path(folder, "texts.csv"), Path(folder, "texts.vw")
        csv.write_csv(pa.concat_tables([table] * copies), our_file)
        their_file.write_text(lines * copies)
        commands = [
            ["stream_nb", "run", our_file, "--label", "label", "--text", "text", "--adaptive"],
            ["vowpalwabbit", "-d", their_file, *vowpal_arguments(len(classes), True).split()],
        ]
        run = partial(subprocess.run, check=True, capture_output=True)
        ours, theirs = best_times(
            *(partial(run, [sys.executable, "-m", *command]) for command in commands), rounds=rounds
        )
    work = f"`run --adaptive` on {copies} copies of banking77"
    return compare(work, ours, "Vowpal Wabbit", theirs, table="text")


def measure(quick: bool) -> list[Result]:
    results, all_numeric = [], []
    for name in SETS:
        table = stream(name, 400 if quick else 10_000)
        records, labels = as_records(table), table["label"].to_pylist()
        peer = new_forest(records)
        ours, theirs = seconds_per_record([nb.AdaptiveBayes(), peer], records, labels)
        results.append(compare(name, ours, PEER, theirs))
        if not peer.nominal_attributes:
            all_numeric.append(results[-1])
    return [
        *results,
        mean_of("all", results),
        mean_of("the all-numeric", all_numeric),
        on_text(copies=1 if quick else 20, rounds=1 if quick else 3),
    ]


if __name__ == "__main__":
    main(measure)
