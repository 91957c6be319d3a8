"""Whole commands that predict and then learn each of the flights, repeated, and write each answer.

stream_nb reads CSV, infers its types, and writes JSON Lines with every probability in full. Vowpal
Wabbit's logistic regression reads its own format, made beforehand, and writes one probability of
six digits. It has its default settings and its parsing thread, and starts through Python.

A busy host slows us more than it. Three runs of one build gave 3.9x to 5.4x, and 0.63x to 0.79x.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
from adaptive_data import FLIGHT_TIMES, whole
from adaptive_peers import as_records, classes_and_codes, vowpal_line
from harness import Result, best_of_turns, compare, main
from pyarrow import csv
from run_speed import whole_process

PEER = "Vowpal Wabbit"


def write_sources(folder: Path, rows: int) -> tuple[Path, Path]:
    table = whole("flights").drop_columns(FLIGHT_TIMES).slice(0, rows)
    copies = -(-rows // len(table))
    our_file, their_file = folder / "flights.csv", folder / "flights.vw"
    repeated = pa.concat_tables([table] * copies).slice(0, rows)
    csv.write_csv(repeated, our_file, csv.WriteOptions(quoting_style="none"))
    pairs = zip(classes_and_codes(table)[1], as_records(table), strict=True)
    lines = [f"{2 * code - 1} {vowpal_line(x)}\n" for code, x in pairs]
    their_file.write_text("".join((lines * copies)[:rows]))
    return our_file, their_file


def timed(out: Path, rows: int, *arguments) -> tuple[float, str]:
    """The seconds and the output of a command that has to write a line to `out` for each row."""
    seconds, _, printed = whole_process(out.parent, "-m", *arguments)
    with out.open("rb") as lines:
        assert sum(1 for _ in lines) == rows
    out.unlink()
    return seconds, printed


def ours(source: Path, rows: int, *flags: str) -> float:
    out = source.with_suffix(".jsonl")
    command = "stream_nb", "run", source, "--label", "label", "--out", out, "--json"
    seconds, printed = timed(out, rows, *command, *flags)
    assert json.loads(printed)["learned"] == rows
    return seconds


def theirs(source: Path, rows: int) -> float:
    out = source.with_suffix(".txt")
    flags = "--loss_function", "logistic", "--link", "logistic", "--quiet"
    return timed(out, rows, "vowpalwabbit", "-d", source, "-p", out, *flags)[0]


def measure(quick: bool) -> list[Result]:
    rows, rounds = (20_000, 1) if quick else (2_000_000, 5)
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = write_sources(Path(folder), rows)
        plain, adaptive, peer = best_of_turns(
            partial(ours, our_file, rows),
            partial(ours, our_file, rows, "--adaptive"),
            partial(theirs, their_file, rows),
            rounds=rounds,
        )
    return [
        compare(f"`run --out` on {rows:,} flights", plain, PEER, peer),
        compare("`run --adaptive --out`", adaptive, PEER, peer),
    ]


if __name__ == "__main__":
    main(measure)
