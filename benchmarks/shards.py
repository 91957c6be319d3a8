"""Local training: two cores beside one, memory at ten times the rows, and an estimate at scale.

The estimate is for 1,000 one-core workers and 10¹² such records. The script works it out
from the rates and sizes measured here, and has not been run.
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
    work = f"train on one Parquet file of {rows:,} x 10 floats, two cores"
    return [
        compare(work, two_cores, "one core", one_core),
        Result(
            "peak memory of that process",
            size(peak),
            "a tenth of the rows",
            size(small_peak),
        ),
        compare("10-fold cross-validation on that tenth", folds, "training once", small_time),
        *estimate(large, rows, one_core),
    ]


def text(folder: Path, rows: int, files: int = 8) -> Result:
    write_parquet(folder / "rows.parquet", rows)
    table, each = pq.read_table(folder / "rows.parquet"), rows // files
    for file in range(files):
        csv.write_csv(table.slice(file * each, each), folder / f"{file}.csv")
    (one_core, _), (two_cores, _) = on_one_core_and_two(folder / "*.csv", rounds=3)
    work = f"train on {files} CSV files, {rows:,} x 10 floats in all, two cores"
    return compare(work, two_cores, "one core", one_core)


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
        "one core's measured records per second": f"{rows / one_core:,.0f}",
        "core-hours to read, learn and merge": f"{core_seconds / 3600:.3g}",
        "time, if only the cores limit it": duration(computing),
        f"time to read {size(data)} at an assumed 100 MB/s per worker": duration(reading),
        f"time for Dask to schedule {tasks:,.0f} tasks at an assumed 1 ms each": duration(
            scheduling
        ),
        f"statistics sent, as snapshots of {size(len(snapshot))}": size(tasks * len(snapshot)),
        f"time for the {levels} levels of merges after the last task": duration(merging),
        "the whole job, where scheduling keeps up": duration(computing + reading + merging),
        "the whole job, on one Dask scheduler": duration(
            max(computing + reading, scheduling) + merging
        ),
    }
    return [Result(f"estimate: {what}", figure) for what, figure in figures.items()]


def measure(quick: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        on_text = text(Path(folder), 80_000 if quick else 4_000_000)
        on_parquet = parquet(Path(folder), 1_000_000 if quick else 20_000_000)
    return [on_text, *on_parquet]


if __name__ == "__main__":
    main(measure)
