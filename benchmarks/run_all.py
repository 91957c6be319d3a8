"""Runs the benchmarks, each in a process of its own, and writes docs/benchmarks.md and its chart.

Given names, it reruns only those, and the page keeps its other sections as they are.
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
PAGE = ROOT / "docs" / "benchmarks.md"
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

Each section names the code and the processor that it was measured on. The peers: {peers}.

![The main ratios to peers, on a logarithmic scale](benchmarks.png)
"""


def script(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.py")


def results_of(name: str) -> list[Result]:
    return [Result(**row) for row in json.loads((RESULTS / f"{name}.json").read_text())]


def section(name: str) -> str:
    method = ast.get_docstring(ast.parse(script(name).read_text(encoding="utf-8")))
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}"
    code = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    origin = f"From `benchmarks/{name}.py`, at commit {code.strip()} on {machine}."
    return f"{method}\n\n{markdown(results_of(name))}\n\n{origin}"


def publish(names: list[str]) -> None:
    """Put the latest results of these benchmarks on the page, and draw its chart again."""
    found = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE.read_text(encoding="utf-8"), re.M)
    sections = {title: text.strip() for title, text in found}
    sections |= {SECTIONS[name]: section(name) for name in names}
    versions = ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)
    parts = [INTRODUCTION.format(peers=f"Python {platform.python_version()}, {versions}")]
    parts += [
        f"## {title}\n\n{sections[title]}\n" for title in SECTIONS.values() if title in sections
    ]
    PAGE.write_text("\n".join(parts), encoding="utf-8")
    tables = "\n".join(sections[SECTIONS[name]] for name in CHARTED)
    chart(tables).savefig(PAGE.with_suffix(".png"), dpi=90)


def chart(tables: str) -> Figure:
    rows = re.findall(r"^\| (.*?) \| .*? \| (.*) \| .* \| ([\d.]+)x \|$", tables, re.M)
    bars = [(re.sub(r"[`\\]", "", f"{work}, beside {peer}"), float(x)) for work, peer, x in rows]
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
    for name in names or SECTIONS:
        saved = RESULTS / f"{name}.json"
        subprocess.run([sys.executable, script(name), "--json", saved], check=True)
    publish(names or list(SECTIONS))


if __name__ == "__main__":
    main()
