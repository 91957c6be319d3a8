"""Local training on rows of 10 floats, on two cores.

The estimate is for 1,000 one-core workers and 10¹² rows. It is worked out from these rates, and
has not been run.
"""

import math
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.csv as csv
import pyarrow.parquet as pq
from harness import Result, best_of_turns, best_time, compare, duration, main
from shards_common import ROW_GROUP, isolated, size, write_parquet

import stream_nb as nb

WORKERS = 1000
RECORDS = 10**12
# Assumed, since one machine cannot measure them.
STORAGE_BYTES_PER_SECOND = 100e6
SCHEDULER_SECONDS_PER_TASK = 1e-3
FAN_IN = 8


def training(source: Path) -> str:
    return f"nb.train({str(source)!r}, label='label')"


def on_one_core_and_two(source: Path, rounds: int) -> list[tuple[float, int]]:
    measures = (partial(isolated, training(source), cores) for cores in (1, 2))
    return best_of_turns(*measures, rounds=rounds)


def parquet(folder: Path, rows: int) -> list[Result]:
    large, small = folder / "large.parquet", folder / "small.parquet"
    write_parquet(large, rows)
    write_parquet(small, rows // 10)
    (one_core, _), (two_cores, peak) = on_one_core_and_two(large, rounds=5)
    small_time, small_peak = isolated(training(small), cores=2, repeats=5)
    folds, _ = isolated(f"nb.cross_validate({str(small)!r}, label='label', folds=10)", 2, 2)
    return [
        compare(f"one Parquet file, {rows:,} rows", two_cores, "itself, one core", one_core),
        Result("its peak memory", size(peak), "itself, a tenth of the rows", size(small_peak)),
        compare("10 folds of that tenth", folds, "itself, a tenth of the rows", small_time),
        *estimate(large, rows, one_core),
    ]


def text(folder: Path, rows: int, files: int = 8) -> Result:
    write_parquet(folder / "rows.parquet", rows)
    table, each = pq.read_table(folder / "rows.parquet"), rows // files
    for file in range(files):
        csv.write_csv(table.slice(file * each, each), folder / f"{file}.csv")
    (one_core, _), (two_cores, _) = on_one_core_and_two(folder / "*.csv", rounds=3)
    return compare(f"{files} CSV files, {rows:,} rows", two_cores, "itself, one core", one_core)


def estimate(path: Path, rows: int, one_core: float) -> list[Result]:
    """What WORKERS cores would need for RECORDS such records.

    Each task reads a row group, learns it, and pays for one save, load and merge. Reading and
    learning take turns on a worker, so their times add up, unless the scheduler takes longer.
    Start-up, stragglers and retries are left out.
    """
    model = nb.train(path, label="label")
    model.lineage = type(model.lineage)()
    snapshot = model.to_bytes()
    hop = best_time(lambda: nb.from_bytes((model + model).to_bytes()))
    data = RECORDS * path.stat().st_size / rows
    tasks = RECORDS / ROW_GROUP  # Each of these row groups is large enough to be a task.
    levels = math.ceil(math.log(tasks, FAN_IN))
    core_seconds = RECORDS * one_core / rows + tasks * hop
    computing, reading = core_seconds / WORKERS, data / WORKERS / STORAGE_BYTES_PER_SECOND
    scheduling, merging = tasks * SCHEDULER_SECONDS_PER_TASK, levels * FAN_IN * hop
    figures = {
        "a core's measured rows a second": f"{rows / one_core:,.0f}",
        "core-hours": f"{core_seconds / 3600:.3g}",
        "computing": duration(computing),
        f"reading {size(data)}, assuming 100 MB/s a worker": duration(reading),
        f"scheduling {tasks:,.0f} tasks, assuming 1 ms each": duration(scheduling),
        f"snapshots sent, of {size(len(snapshot))}": size(tasks * len(snapshot)),
        f"the last {levels} levels of merges": duration(merging),
        "in all, if scheduling keeps up": duration(computing + reading + merging),
        "in all, on one Dask scheduler": duration(max(computing + reading, scheduling) + merging),
    }
    return [Result(what, figure, table="estimate") for what, figure in figures.items()]


def measure(quick: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        on_text = text(Path(folder), 80_000 if quick else 4_000_000)
        on_parquet = parquet(Path(folder), 1_000_000 if quick else 20_000_000)
    return [on_text, *on_parquet]


if __name__ == "__main__":
    main(measure)
