"""Ten rows of 10 floats and 5 strings. A batch has a fixed cost for each column."""

import numpy as np
import pyarrow as pa
from harness import Result, best_times, compare, main

import stream_nb as nb

ROWS, REPEATS = 10, 20


def mixed(rows: int) -> tuple[pa.Table, pa.Array]:
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.normal(size=rows) for i in range(10)}
    columns |= {f"s{i}": [f"v{code}" for code in random.integers(5, size=rows)] for i in range(5)}
    return pa.table(columns), pa.array(["abc"[row % 3] for row in range(rows)])


def repeated(method, *calls):
    return lambda: [method(*call) for call in calls * REPEATS]


def measure(quick: bool) -> list[Result]:
    model = nb.NaiveBayes()
    model.learn_many(*mixed(300))
    X, y = mixed(ROWS)
    frames = {"Arrow": (X, y), "pandas": (X.to_pandas(), y.to_pandas())}
    pairs = list(zip(X.to_pylist(), y.to_pylist(), strict=True))
    results = []
    for work, one, many, arguments in [
        ("learn", model.learn_one, model.learn_many, 2),
        ("probabilities", model.predict_proba_one, model.predict_proba_many, 1),
    ]:
        dicts, *times = best_times(
            repeated(one, *(pair[:arguments] for pair in pairs)),
            *(repeated(many, frame[:arguments]) for frame in frames.values()),
            rounds=1 if quick else 9,
        )
        results += [
            compare(work, seconds / REPEATS, "itself, ten dicts", dicts / REPEATS, column=kind)
            for kind, seconds in zip(frames, times, strict=True)
        ]
    return results


if __name__ == "__main__":
    main(measure)
