"""10 million rows in 100 Parquet files, without Python's start-up.

The scikit-learn script goes file by file, with pyarrow's default settings. The bare copy has the
quicker ones of `predict`.
"""

import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Result, best_of_turns, compare, main
from shards_common import FEATURES, isolated, write_parquet
from sklearn.naive_bayes import GaussianNB

import stream_nb as nb
from stream_nb.outputs.tables import parquet_settings

FILES = 100
KEPT = ["x0", "label"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cached(folder: Path, rows: int, rounds: int) -> Result:
    train, seeds = partial(nb.train, folder / "data", label="label"), itertools.count(FILES)
    train(cache=folder / "cache")

    def after_a_change() -> float:
        write_parquet(folder / "data" / "050.parquet", rows, next(seeds))
        return seconds(partial(train, cache=folder / "cache"))

    ours, afresh = best_of_turns(after_a_change, partial(seconds, train), rounds=rounds)
    kept, fresh = train(cache=folder / "cache"), train()
    assert kept.class_counts == fresh.class_counts
    assert np.isclose(kept.table("x0")[0]["mean"], fresh.table("x0")[0]["mean"], 0, 1e-12)
    return compare("`train --cache` after one file changes", ours, "itself, afresh", afresh)


def rewrite(folder: Path, answer: Callable[[pa.Table], dict], settings: Callable) -> None:
    """Write the kept columns of each file beside its answers."""
    writer = None
    for path in sorted((folder / "data").iterdir()):
        table = pq.read_table(path)
        out = pa.table({name: table[name] for name in KEPT} | answer(table))
        fields = [field.with_nullable(not field.name.startswith("P(")) for field in out.schema]
        out = pa.table(out.columns, schema=pa.schema(fields))
        writer = writer or pq.ParquetWriter(folder / "peer.parquet", out.schema, **settings(out))
        writer.write_table(out)
    writer.close()


def scored(folder: Path, rounds: int) -> list[Result]:
    first = pq.read_table(folder / "data" / "000.parquet")
    peer = GaussianNB().fit(matrix(first), first["label"].to_numpy())
    model = nb.train(folder / "data" / "000.parquet", label="label")
    model.save(folder / "model.arrow")

    def by_sklearn(table: pa.Table) -> dict:
        chances = peer.predict_proba(matrix(table))
        own = {"prediction": peer.classes_[chances.argmax(1)], "probability": chances.max(1)}
        return own | {f"P({name})": p for name, p in zip(peer.classes_, chances.T, strict=True)}

    def copied(table: pa.Table) -> dict:
        """These are as many columns, of the same types, at no cost."""
        names = ["probability", *(f"P({name})" for name in peer.classes_)]
        return {"prediction": table["label"]} | dict(zip(names, table.columns[1:], strict=False))

    works = (
        partial(nb.predict, folder / "data", model, folder / "out.parquet", keep=KEPT),
        partial(rewrite, folder, copied, parquet_settings),
        partial(rewrite, folder, by_sklearn, lambda table: {}),
    )
    ours, bare, script = best_of_turns(*(partial(seconds, work) for work in works), rounds=rounds)
    mine, theirs = (pq.read_table(folder / name) for name in ("out.parquet", "peer.parquet"))
    assert mine.schema.names == theirs.schema.names and mine["x0"].equals(theirs["x0"])
    assert (mine["prediction"].to_numpy() == theirs["prediction"].to_numpy()).mean() > 0.99
    work = "`predict` to Parquet, keeping two columns"
    return [
        compare(work, ours, "pyarrow and scikit-learn", script),
        compare(work, ours, "only reading and writing", bare),
    ]


def matrix(table: pa.Table) -> np.ndarray:
    return np.column_stack([table[name].to_numpy() for name in FEATURES])


def on_two_cores(folder: Path, rounds: int) -> list[Result]:
    data, model, out = (repr(str(folder / x)) for x in ("data", "model.arrow", "out.parquet"))
    statements = {
        "`predict`": f"nb.predict({data}, {model}, {out}, keep={KEPT})",
        "`train`": f"nb.train({data}, label='label')",
    }
    results = []
    for name, statement in statements.items():
        measures = (partial(isolated, statement, cores, 2) for cores in (1, 2))
        (one, _), (two, _) = best_of_turns(*measures, rounds=rounds)
        results.append(compare(name, two, "itself, one core", one, table="two cores"))
    return results


def measure(quick: bool) -> list[Result]:
    rows, rounds = (1000, 1) if quick else (100_000, 3)
    with tempfile.TemporaryDirectory() as name:
        (data := (folder := Path(name)) / "data").mkdir()
        for file in range(FILES):
            write_parquet(data / f"{file:03}.parquet", rows, file)
        return [
            cached(folder, rows, rounds),
            *scored(folder, rounds),
            *on_two_cores(folder, rounds),
        ]


if __name__ == "__main__":
    main(measure)
