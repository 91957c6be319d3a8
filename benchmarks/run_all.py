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
from pathlib import Path

from harness import ROOT, Result, markdown
from summary import chart, summary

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
    "alarms": "Alarms",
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
PEERS = ["river", "scikit-learn", "numpy", "pyarrow", "pyspark", "lightgbm", "vowpalwabbit"]

INTRODUCTION = """\
# Benchmarks

These are the headlines. Each section below gives its method, its commit and its processor.

{summary}

A ratio such as (3x) is how many times faster stream_nb was than that peer in the same run. The two
take turns, and a time is the best of several. On a shared virtual machine, a ratio can still move
by a third or more. Where we were timed once beside each peer, both of our times are given.

`python benchmarks/run_all.py` writes this page. It needs the `test`, `spark` and `benchmarks`
extras, a [Kafka broker](developing.md) and the [public data sets](developing.md#real-data).
The peers: {peers}.

![The ratios to peers, on a logarithmic scale](benchmarks.png)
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


def published() -> dict[str, str]:
    """The text of each section on the page, by the name of its script."""
    found = re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE.read_text(encoding="utf-8"), re.M)
    texts = {title: text.strip() for title, text in found}
    return {name: texts[title] for name, title in SECTIONS.items() if title in texts}


def publish(names: list[str]) -> None:
    """Put the latest results of these benchmarks on the page, and redo its summary and chart."""
    texts = published() | {name: section(name) for name in names}
    sections = {name: texts[name] for name in SECTIONS if name in texts}
    versions = ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)
    peers = f"Python {platform.python_version()}, {versions}"
    parts = [INTRODUCTION.format(summary=summary(sections), peers=peers)]
    parts += [f"## {SECTIONS[name]}\n\n{text}\n" for name, text in sections.items()]
    PAGE.write_text("\n".join(parts), encoding="utf-8")
    chart(sections).savefig(PAGE.with_suffix(".png"), dpi=90)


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
