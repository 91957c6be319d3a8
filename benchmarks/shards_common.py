"""What the benchmarks of shards share. It measures nothing itself."""

import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FEATURES = [f"x{i}" for i in range(10)]
CLASSES = 5
ROW_GROUP = 250_000

# VmHWM is this program's own peak, where getrusage would give its parent's if that were higher.
_ISOLATED = """
import json, os, time
os.sched_setaffinity(0, {cores})
import stream_nb as nb
nb.NaiveBayes, nb.train, nb.merge_snapshots
times = []
for _ in range({repeats}):
    start = time.perf_counter()
    {statement}
    times.append(time.perf_counter() - start)
with open("/proc/self/status") as status:
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(json.dumps([min(times), peak * 1024]))
"""


def write_parquet(path, rows: int, seed: int = 0) -> None:
    """Ten float64 features and an integer label, in Snappy Parquet."""
    rng = np.random.default_rng(seed)
    schema = pa.schema([*((name, pa.float64()) for name in FEATURES), ("label", pa.int64())])
    with pq.ParquetWriter(path, schema, use_dictionary=["label"]) as writer:
        for start in range(0, rows, ROW_GROUP):
            labels = rng.integers(CLASSES, size=min(ROW_GROUP, rows - start))
            columns = rng.standard_normal((len(FEATURES), len(labels))) + 0.2 * labels
            writer.write_table(pa.table([*columns, labels], schema=schema))


def isolated(statement: str, cores: int, repeats: int = 3) -> tuple[float, int]:
    """The best time in seconds and the peak memory in bytes, in a new process on so many cores."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    program = _ISOLATED.format(cores=chosen, repeats=repeats, statement=statement)
    output = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    return tuple(json.loads(output.stdout))


def size(count: float) -> str:
    for scale, unit in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"):
        if count >= scale:
            return f"{count / scale:.3g} {unit}"
    return f"{count / 1e3:.3g} kB"
