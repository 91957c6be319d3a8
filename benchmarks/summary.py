"""The summary and the chart of the benchmarks' page.

Both are read from the sections' tables, since a section that is not rerun has no other record.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from harness import Result, markdown
from matplotlib.figure import Figure

BESIDE_PEERS = ["rows", "text", "batches", "adaptive_speed", "run_speed", "run_wabbit", "serve"]
BESIDE_PEERS += ["kafka_speed", "spark_streaming", "nightly", "shards_merge", "shards_spark"]
# Each has its conditions, then the section, the start of the row's name and the peer.
HEADLINES = [
    ("learn a dict of 20 floats", "rows", "learn, floats", "River `GaussianNB`"),
    ("predict, then learn it", "rows", "predict then learn, floats", "River's Rust naive Bayes"),
    (
        "`AdaptiveBayes` by row, mean of eight sets",
        "adaptive_speed",
        "mean of all",
        "River's forest",
    ),
    (
        "learn 1M rows of 20 floats, on one thread and on all",
        "batches",
        "learn NumPy floats",
        "scikit-learn",
    ),
    ("`run --out` on 2M flights", "run_wabbit", "`run --out`", "Vowpal Wabbit"),
    ("`serve`: predict, then label, durably", "serve", "predict, then label", "River and SQLite"),
    ("`train` on 10M rows of Parquet", "shards_spark", "locally", "MLlib"),
]


class Cell(NamedTuple):
    """One figure of a table, beside the first of its row, which is ours."""

    table: str
    work: str
    heading: str
    text: str
    ours: str

    @property
    def ratios(self) -> list[str]:
        return re.findall(r"([\d.]+x)[,)]", self.text)


def cells(section: str) -> Iterator[Cell]:
    for table in re.findall(r"(?:^\|.*\n?)+", section, re.M):
        header, _, *rows = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        title, *headings = map(str.strip, header)
        for row in rows:
            work, *texts = map(str.strip, row)
            for heading, text in zip(headings, texts, strict=True):
                if text:
                    yield Cell(title, work, heading, text, texts[0])


def speeds(sections: dict[str, str]) -> list[tuple[str, Cell]]:
    """Each comparison of our speed with a peer's, with the name of its section."""
    found = [(name, cell) for name in BESIDE_PEERS for cell in cells(sections.get(name, ""))]
    return [(name, c) for name, c in found if c.ratios and not c.heading.startswith("itself")]


def least_ratio(cell: Cell) -> float:
    return min(float(ratio.removesuffix("x")) for ratio in cell.ratios)


def headline(sections: dict[str, str], words: str, name: str, work: str, peer: str) -> Result:
    cell = next(c for c in cells(sections[name]) if c.work.startswith(work) and c.heading == peer)
    return Result(words, f"{', '.join(cell.ratios)} {peer}", column="times the speed of")


def log_loss(figure: str) -> float:
    return float(figure.split("/")[1])


def quality_losses(section: str) -> str:
    """The means in which a peer has a lower log loss than ours."""
    means = [cell for cell in cells(section) if cell.work == "**mean**" and "/" in cell.text]
    lost = [cell for cell in means if log_loss(cell.text) < log_loss(cell.ours)]
    return "; ".join(f"{cell.table} ({cell.heading})" for cell in lost) or "none"


def summary(sections: dict[str, str]) -> str:
    """`sections` has the text of each, by the name of its script."""
    results = [headline(sections, *row) for row in HEADLINES]
    losses = [cell for cell in cells(sections["profiles"]) if cell.table == "log loss"]
    shown = [cell for cell in losses if cell.heading in ("`AdaptiveBayes`", "engineered LightGBM")]
    results += [
        Result(c.work, c.text, column=c.heading, table="log loss, with late labels") for c in shown
    ]
    behind = [c.work for c in shown if "LightGBM" in c.heading and float(c.text) < float(c.ours)]
    slower = [
        f"\n  - {cell.work}, beside {cell.heading} ({least_ratio(cell):g}x)"
        for _, cell in speeds(sections)
        if least_ratio(cell) < 1
    ]
    return (
        f"{markdown(results)}\n\nWhere we lose:\n\n"
        f"- In speed:{''.join(slower) or ' nowhere.'}\n"
        f"- In log loss, to engineered LightGBM: {', '.join(behind) or 'nowhere'}.\n"
        f"- In mean log loss, on raw columns: {quality_losses(sections['adaptive_quality'])}."
    )


def chart(sections: dict[str, str]) -> Figure:
    bars = [
        (f"{name}: {cell.work}, beside {cell.heading}".replace("`", ""), least_ratio(cell))
        for name, cell in speeds(sections)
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
