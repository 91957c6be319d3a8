"""`run --state --out` on mixed rows, as a whole process.

The peer is the River script that it replaces, timed on 20,000 rows and scaled up.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Result, best_of_turns, compare, main

NUMBERS = [f"n{i}" for i in range(10)]
CATEGORIES = [f"c{i}" for i in range(5)]
DISTINCT_ROWS = 100_000

# River has no model for mixed records, so its users add up two, counting the prior once.
RIVER_SCRIPT = """
import csv, json, math, os, pickle, sys, time
from river import metrics, naive_bayes

source, folder, numbers, categories = sys.argv[1], sys.argv[2], *map(json.loads, sys.argv[3:])
gaussian, categorical = naive_bayes.GaussianNB(), naive_bayes.CategoricalNB()
accuracy = metrics.Accuracy()
started = saved = time.perf_counter()
with open(source) as file, open(folder + "/river.jsonl", "w") as out:
    records = csv.DictReader(file) if source.endswith(".csv") else map(json.loads, file)
    for record in records:
        x = {name: float(record[name]) for name in numbers if record[name] not in ("", None)}
        z = {name: record[name] for name in categories}
        scores = gaussian.joint_log_likelihood(x)
        for label, score in categorical.joint_log_likelihood(z).items():
            scores[label] += score - math.log(gaussian.p_class(label))
        best = max(scores, key=scores.get, default=None)
        odds = {label: math.exp(score - scores[best]) for label, score in scores.items()}
        total = sum(odds.values())
        probabilities = {label: value / total for label, value in odds.items()}
        out.write(json.dumps({"prediction": best, "probabilities": probabilities}) + "\\n")
        accuracy.update(record["label"], best)
        gaussian.learn_one(x, record["label"])
        categorical.learn_one(z, record["label"])
        if time.perf_counter() - saved > 1:
            with open(folder + "/river.tmp", "wb") as state:
                pickle.dump((gaussian, categorical, accuracy), state)
            os.replace(folder + "/river.tmp", folder + "/river.pickle")
            saved = time.perf_counter()
print(time.perf_counter() - started)
"""

# A child's peak memory starts from its parent's size, so a small parent has to start it.
MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def records(count: int):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=count)
    numbers = (random.normal(size=(count, len(NUMBERS))) + 0.4 * labels[:, None]).round(3)
    numbers[random.random(numbers.shape) < 0.02] = np.nan
    categories = random.integers(12, size=(count, len(CATEGORIES))) + labels[:, None]
    for label, x, z in zip(labels.tolist(), numbers.tolist(), categories.tolist(), strict=True):
        yield (
            {
                name: value if value == value else None
                for name, value in zip(NUMBERS, x, strict=True)
            }
            | {name: f"kind{code}" for name, code in zip(CATEGORIES, z, strict=True)}
            | {"label": ("low", "middle", "high")[label]}
        )


def write_source(path: Path, rows: int) -> Path:
    sample = list(records(min(rows, DISTINCT_ROWS)))
    if path.suffix == ".csv":
        header = ",".join(sample[0]) + "\n"
        lines = [",".join("" if v is None else str(v) for v in row.values()) for row in sample]
    else:
        header, lines = "", map(json.dumps, sample)
    with path.open("w") as file:
        file.write(header)
        file.writelines(itertools.repeat("\n".join(lines) + "\n", rows // len(sample)))
    return path


def whole_process(folder: Path, *arguments) -> tuple[float, float, str]:
    """The seconds, the peak megabytes and the output of a Python process.

    Bytecode is cached in the folder, as an install would have it, so time a second run.
    """
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    command = [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
    printed = subprocess.check_output(command, text=True, env=environment)
    output, _, last = printed.rstrip().rpartition("\n")
    seconds, peak = map(float, last.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), output


def ours(source: Path, rows: int, out: str) -> tuple[float, float]:
    state = source.with_name(f"state-{time.time_ns()}")
    flags = "--label", "label", "--state", state, "--out", out, "--json"
    seconds, peak, output = whole_process(source.parent, "-m", "stream_nb", "run", source, *flags)
    assert json.loads(output)["learned"] == rows
    return seconds, peak


def river(folder: Path, suffix: str, rows: int, timed_rows: int) -> float:
    """Its start-up, plus its time on a slice scaled to all the rows."""
    source = write_source(folder / f"slice{suffix}", timed_rows)
    names = json.dumps(NUMBERS), json.dumps(CATEGORIES)
    seconds, _, output = whole_process(folder, "-c", RIVER_SCRIPT, source, folder, *names)
    return seconds + float(output) * (rows / timed_rows - 1)


def measure(quick: bool) -> list[Result]:
    rows, timed_rows, rounds = (100_000, 1000, 2) if quick else (1_000_000, 20_000, 7)
    results = []
    for name, suffix in ("CSV", ".csv"), ("JSON Lines", ".jsonl"):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            source, out = write_source(folder / f"all{suffix}", rows), str(folder / "out.jsonl")
            (seconds, peak), theirs = best_of_turns(
                partial(ours, source, rows, out),
                partial(river, folder, suffix, rows, timed_rows),
                rounds=rounds,
            )
            results.append(compare(f"{rows:,} rows of {name}", seconds, "a River script", theirs))
            _, later_peak = ours(write_source(source, 10 * rows), 10 * rows, os.devnull)
            for count, megabytes in (rows, peak), (10 * rows, later_peak):
                headings = {"column": f"{count:,} rows", "table": "peak memory"}
                results.append(Result(name, f"{megabytes:.0f} MB", **headings))
    return results


if __name__ == "__main__":
    main(measure)
