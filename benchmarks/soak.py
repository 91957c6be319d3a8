"""10⁸ records, for leaks and numerical drift.

One model predicts and learns by row, from a cycle of 100,000 numbers 10⁹ deviations from zero, and
is compared with exact fractions. One with a half-life learns batches of new categories.
"""

import math
import sys
from fractions import Fraction

import numpy as np
import pyarrow as pa
from harness import Result, main, resident_bytes
from rows import predict_then_learn

import stream_nb as nb

CYCLE = 100_000
HALF_LIFE = 1000


def by_row(cycles: int) -> list[Result]:
    numbers = (1e9 + np.random.default_rng(0).normal(size=CYCLE)).tolist()
    records = [({"x": x, "colour": f"c{i % 7}"}, i % 2) for i, x in enumerate(numbers)]
    model, sizes = nb.NaiveBayes(numeric=nb.Gaussian(ddof=0)), []
    for cycle in range(1, cycles + 1):
        predict_then_learn(model, records)
        if cycle in (cycles // 100, cycles // 10, cycles):
            sizes.append(f"{resident_bytes() / 1e6:.1f} MB at {cycle * CYCLE:,}")
    exact = [Fraction(x) for x in numbers[::2]]
    mean = sum(exact) / len(exact)
    variance = sum((x - mean) ** 2 for x in exact) / len(exact)
    row = next(row for row in model.to_arrow().to_pylist() if row["m2"] and row["label"] == "0")
    mean_error = abs(Fraction(row["mean"]) + Fraction(row["mean_low"]) - mean) / math.sqrt(variance)
    variance_error = abs(Fraction(row["m2"]) / Fraction(row["weight"]) / variance - 1)
    return [
        Result("by row: resident memory", "; ".join(sizes)),
        Result("by row: error of the mean, in deviations", f"{mean_error:.0e}"),
        Result("by row: relative error of the variance", f"{float(variance_error):.0e}"),
        Result("by row: error of the count", f"{row['weight'] - cycles * len(exact):g}"),
    ]


def forgetting(cycles: int) -> list[Result]:
    numbers, y = np.random.default_rng(0).normal(size=CYCLE), np.arange(CYCLE) % 2
    model = nb.NaiveBayes({"id": nb.Categorical(max_categories=10**6)}, half_life=HALF_LIFE)
    sizes = []
    for cycle in range(1, cycles + 1):
        model.learn_many(pa.table({"x": numbers, "id": np.arange(CYCLE) + cycle * CYCLE}), y)
        if cycle in (cycles // 100, cycles // 10, cycles):
            sizes.append(f"{sys.getsizeof(model) / 1e6:.1f} MB at {cycle * CYCLE:,}")
    error = abs(sum(model.class_counts.values()) * -math.expm1(-math.log(2) / HALF_LIFE) - 1)
    return [
        Result("forgetting: model's size", "; ".join(sizes)),
        Result("forgetting: relative error of the total weight", f"{error:.0e}"),
    ]


def measure(quick: bool) -> list[Result]:
    cycles = 100 if quick else 1000
    return [*by_row(cycles), *forgetting(cycles)]


if __name__ == "__main__":
    main(measure)
