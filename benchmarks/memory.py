"""The rise in a fresh process's peak memory beyond the input and result, as a share of the input.

A batch has a million rows, or 200,000 if sparse.
"""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from batches import documents
from harness import Result, main, resident_bytes

import stream_nb as nb


def make_input(kind: str, y: np.ndarray) -> tuple[object, int]:
    """A frame, and its size in bytes."""
    if kind == "SciPy sparse":
        X = documents(len(y), 50_000, y)
        return X, X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    numbers = np.random.default_rng(0).normal(size=(len(y), 20))
    if kind == "NumPy float32":
        return numbers.astype(np.float32), numbers.nbytes // 2
    columns = {f"x{i}": pa.array(column) for i, column in enumerate(numbers.T[:10])}
    for i, column in enumerate(numbers.T[10:]):
        columns[f"c{i}"] = pa.array((column * 5).astype(int)).cast(pa.string())
    table = pa.table(columns)
    if kind == "pandas, mixed":
        X = pd.DataFrame(table.to_pandas())
        return X, int(X.memory_usage(deep=True).sum())
    return pl.from_arrow(table) if kind == "polars, mixed" else table, table.nbytes


def peak_rise(work) -> int:
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)  # or else freed memory could be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes()
    work()
    return resident_bytes("VmHWM") - before


def shares(kind: str, rows: int) -> tuple[float, float]:
    y = np.random.default_rng(1).integers(5, size=rows)
    X, size = make_input(kind, y)
    model = nb.MultinomialNB() if kind == "SciPy sparse" else nb.NaiveBayes()
    learning = peak_rise(lambda: model.learn_many(X, y))
    scoring = peak_rise(lambda: model.predict_proba_many(X)) - rows * 5 * 8
    return learning / size, max(scoring, 0) / size


def measure(quick: bool) -> list[Result]:
    results, context = [], multiprocessing.get_context("spawn")
    for kind in "NumPy float32", "Arrow, mixed", "pandas, mixed", "polars, mixed", "SciPy sparse":
        rows = (100_000 if quick else 1_000_000) // (5 if kind == "SciPy sparse" else 1)
        with ProcessPoolExecutor(1, context) as pool:
            learning, scoring = pool.submit(shares, kind, rows).result()
        results.append(Result(kind, f"{learning:.1%}", column="learn"))
        results.append(Result(kind, f"{scoring:.1%}", column="predict"))
    return results


if __name__ == "__main__":
    main(measure)
