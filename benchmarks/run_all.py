"""Runs the benchmarks, each in a process of its own, and writes docs/benchmarks.md and its chart.

Given names, it reruns only those, and keeps the latest results of the rest from build/benchmarks.
"""

import argparse
import ast
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import ROOT, Result, markdown
from matplotlib.figure import Figure

RESULTS = ROOT / "build" / "benchmarks"
SECTIONS = {
    "rows": "One record at a time",
    "text": "Text",
    "batches": "Batches",
    "short_batches": "Short batches",
    "memory": "Memory for a batch",
    "many_classes": "Many classes",
    "adaptive_quality": "AdaptiveBayes: quality",
    "adaptive_speed": "AdaptiveBayes: speed",
    "profiles": "Profiles",
    "run_speed": "stream-nb run",
    "run_wabbit": "Beside Vowpal Wabbit",
    "widths": "Sources with many columns",
    "stream": "A live Stream",
    "waiting": "Millions of waiting events",
    "stream_soak": "A run left running",
    "kills": "Kills",
    "serve": "stream-nb serve",
    "serve_kills": "Kills of the server",
    "kafka_speed": "Kafka",
    "kills_kafka": "Kills on Kafka",
    "spark_streaming": "Spark Structured Streaming",
    "shards": "Shards",
    "nightly": "A nightly job",
    "shards_merge": "Snapshots and merging",
    "shards_spark": "Beside Spark MLlib",
    "scaling": "Growth",
    "soak": "Soak",
}
CHARTED = ["rows", "text", "batches", "adaptive_speed", "run_speed", "run_wabbit"]
CHARTED += ["serve", "kafka_speed", "spark_streaming", "shards_merge", "shards_spark"]
PEERS = ["river", "scikit-learn", "numpy", "pyarrow", "pyspark", "lightgbm", "vowpalwabbit"]

INTRODUCTION = """\
# Benchmarks

`python benchmarks/run_all.py` measures everything here and writes this page. It needs the `test`,
`spark` and `benchmarks` extras, a [Kafka broker](developing.md) and the
[public data sets](developing.md#real-data).

A ratio is how many times faster stream_nb was than the peer in the same run, so one below 1 is a
case that we lose. The two take turns, and a time is the best of several. On a shared virtual
machine, a ratio can still move by a third or more from one run to the next.

The machine: {machine}.

![The main ratios to peers, on a logarithmic scale](benchmarks.png)
"""


def script(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.py")


def results_of(name: str) -> list[Result]:
    return [Result(**row) for row in json.loads((RESULTS / f"{name}.json").read_text())]


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)
    return (
        f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}, "
        f"Python {platform.python_version()}, {versions}"
    )


def page() -> str:
    parts = [INTRODUCTION.format(machine=machine())]
    for name, title in SECTIONS.items():
        method = ast.get_docstring(ast.parse(script(name).read_text(encoding="utf-8")))
        table = markdown(results_of(name))
        parts.append(f"## {title}\n\n{method}\n\n{table}\n\nFrom `benchmarks/{name}.py`.\n")
    return "\n".join(parts)


def chart() -> Figure:
    bars = [
        (f"{result.work}, beside {result.peer}".replace("`", ""), result.ratio)
        for name in CHARTED
        for result in results_of(name)
        if result.ratio
    ]
    names, ratios = zip(*reversed(bars), strict=True)
    figure = Figure(figsize=(11, 0.8 + 0.24 * len(bars)), layout="constrained")
    axes, places = figure.subplots(), range(len(bars))
    for wins, colour, label in (True, "#3b7ea1", "faster"), (False, "#d9822b", "slower"):
        rows = [place for place in places if (ratios[place] >= 1) == wins]
        axes.barh(rows, [ratios[row] - 1 for row in rows], left=1, color=colour, label=label)
    axes.set(xscale="log", xlabel="times faster than the peer", ylim=(-1, len(bars)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(places, [textwrap.fill(name, 100) for name in names], fontsize=8)
    axes.legend(loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in SECTIONS:
        saved = RESULTS / f"{name}.json"
        if not names or name in names or not saved.exists():
            subprocess.run([sys.executable, script(name), "--json", saved], check=True)
    (ROOT / "docs" / "benchmarks.md").write_text(page(), encoding="utf-8")
    chart().savefig(ROOT / "docs" / "benchmarks.png", dpi=90)


if __name__ == "__main__":
    main()
