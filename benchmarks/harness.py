"""What the benchmarks share: timing, real data and the form of a result."""

import argparse
import dataclasses
import gc
import json
import math
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAM_NB_DATA", ROOT.parent / "shared" / "data"))
TURN_SECONDS = 0.2


@dataclasses.dataclass
class Result:
    """Our figure for some work, and a peer's. Both have their units, and are ready to print."""

    work: str
    ours: str
    peer: str = ""  # begins with "itself" where the comparison is with stream_nb
    theirs: str = ""
    ratio: float | None = None  # how many times faster than the peer we were, in the same run
    column: str = "stream_nb"  # the heading over our figure
    table: str = "work"  # the heading over the work; results that share it share a table


def duration(seconds: float) -> str:
    for size, unit in (1, "s"), (1e-3, "ms"), (1e-6, "µs"):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def compare(work: str, ours: float, peer: str, theirs: float, **headings: str) -> Result:
    """A result from two times in seconds."""
    return Result(work, duration(ours), peer, duration(theirs), theirs / ours, **headings)


def best_of_turns(*measures: Callable, rounds: int) -> list:
    """The least reading of each measure. They take turns, so that a slow spell falls on all."""
    turns = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(readings) for readings in zip(*turns, strict=True)]


def time_one_turn(work: Callable[[], object]) -> float:
    """Short work repeats, as a busy moment could outlast a few runs of it."""
    gc.collect()
    best, end = math.inf, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        work()
        best = min(best, time.perf_counter() - start)
    return best


def best_times(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The shortest run of each work, in seconds: the one least disturbed by the machine."""
    return best_of_turns(*(partial(time_one_turn, work) for work in works), rounds=rounds)


def best_time(work: Callable[[], object], rounds: int = 5) -> float:
    return best_times(work, rounds=rounds)[0]


def resident_bytes(field: str = "VmRSS") -> int:
    """This process's memory on Linux: as it is, or at its peak with "VmHWM"."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def real_data(name: str):
    """A public data set as an Arrow table, or None where the data folder is absent."""
    import pyarrow.parquet as pq

    path = DATA / f"{name}.parquet"
    return pq.read_table(path) if path.exists() else None


def cell(results: list[Result], heading: str) -> str:
    """The figures that one work has under a heading. A peer's is followed by our ratios to it."""
    beside = [result for result in results if result.peer == heading]
    figures = [result.ours for result in results if result.column == heading]
    figures += [result.theirs for result in beside]
    ratios = ", ".join(f"{float(f'{r.ratio:.3g}'):g}x" for r in beside if r.ratio is not None)
    return f"{'; '.join(dict.fromkeys(figures))} {ratios and f'({ratios})'}".strip()


def table(results: list[Result]) -> str:
    """A row for each work, and a column for each of our ways to do it and for each peer."""
    headings = dict.fromkeys([r.column for r in results] + [r.peer for r in results if r.peer])
    lines = [[results[0].table, *headings]]
    for work in dict.fromkeys(result.work for result in results):
        row = [result for result in results if result.work == work]
        lines.append([work, *(cell(row, heading) for heading in headings)])
    rows = ["| " + " | ".join(text.replace("|", "\\|") for text in line) + " |" for line in lines]
    rows.insert(1, "|---" * len(lines[0]) + "|")
    return "\n".join(rows)


def markdown(results: list[Result]) -> str:
    titles = dict.fromkeys(result.table for result in results)
    return "\n\n".join(table([r for r in results if r.table == title]) for title in titles)


def main(measure: Callable[[bool], list[Result]]) -> None:
    parser = argparse.ArgumentParser(description=measure.__globals__["__doc__"])
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the script")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    results = measure(arguments.quick)
    print(markdown(results))
    if arguments.json:
        arguments.json.write_text(json.dumps([dataclasses.asdict(result) for result in results]))
