"""Data to shard, and the single stream that the shards must agree with."""

import gzip
import importlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq
import pytest

import stream_nb as nb


def records(size, seed=0):
    """Numbers far from zero, numbers with holes, categories and booleans, in three classes."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=size)
    return pa.table(
        {
            "width": 1e6 + rng.normal(kind, 1.5),
            "depth": pa.array(rng.normal(-kind, 2), mask=rng.random(size) < 0.2),
            "colour": np.array(["red", "green", "blue", "grey"])[kind + rng.integers(2, size=size)],
            "wet": rng.random(size) < 0.2 + 0.2 * kind,
            "label": np.array(["ash", "elm", "oak"])[kind],
        }
    )


def write_sorted_shards(table, folder):
    ash, elm, oak = (table.filter(pc.field("label") == name) for name in ("ash", "elm", "oak"))
    pq.write_table(table[:0], folder / "0-empty.parquet")
    pq.write_table(ash, folder / "1-ash.parquet", row_group_size=100)
    csv.write_csv(table[:0], folder / "2-empty.csv")
    csv.write_csv(elm[:500], folder / "3-elm.csv")
    lines = "".join(json.dumps(row) + "\n" for row in elm[500:].to_pylist())
    (folder / "4-elm.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (folder / "5-empty.jsonl").touch()
    with pa.ipc.new_file(folder / "6-oak.arrow", oak.schema) as writer:
        writer.write_table(oak[:300])
    for start in range(300, len(oak), 90):  # Enough of them for a tree of two levels.
        pq.write_table(oak[start : start + 90], folder / f"7-oak-{start}.parquet")
    return folder


def one_stream(table, model=None, weight=None, time=None):
    model = nb.NaiveBayes() if model is None else model
    for x in table.to_pylist():
        y, w, t = x.pop("label"), x.pop(weight, 1.0), x.pop(time, None)
        model.learn_one(x, y, w=w, t=t)
    return model


def assert_same_answers(model, expected, table):
    assert model.class_counts == pytest.approx(expected.class_counts, rel=1e-12)
    assert model.families == expected.families
    for x in table.drop_columns("label")[:100].to_pylist():
        wanted = expected.predict_proba_one(x)
        assert model.predict_proba_one(x) == pytest.approx(wanted, abs=1e-9)


def cli(*arguments, **options):
    command = [sys.executable, "-m", "stream_nb", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def require(module, extra, program=None):
    """Skip a test module whose engine is absent, unless every engine is meant to be there."""
    if importlib.util.find_spec(module) is None:
        reason = f"{module} is not installed: the '{extra}' extra brings it"
    elif program and not shutil.which(program) and "JAVA_HOME" not in os.environ:
        reason = f"{module} needs {program}, which is not installed"
    else:
        return importlib.import_module(module)
    if os.environ.get("STREAM_NB_REQUIRE_ENGINES") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
