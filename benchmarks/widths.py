"""Wide sources beside narrow ones, with numbers and two classes, in a process that has started.

`run` and `predict` write every answer, and `train` has one worker. JSON records have 10 fields,
drawn evenly from the keys, and the one wide record is the 2,001st. The wider CSV has 10 times the
cells, so 0.1x is in proportion.
"""

import json
import random
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from click.testing import CliRunner
from harness import Result, best_times, compare, main

from stream_nb import cli


def record(choose: random.Random, keys: Iterable[int]) -> dict:
    label = choose.randrange(2)
    return {f"k{key}": round(choose.gauss(label, 2), 2) for key in keys} | {"y": "ab"[label]}


def drawn_keys(rows: int, keys: int) -> Iterator[str]:
    choose = random.Random(0)
    for _ in range(rows):
        yield json.dumps(record(choose, choose.sample(range(keys), 10)))


def one_wide_record(rows: int, keys: int) -> Iterator[str]:
    choose = random.Random(0)
    for row in range(rows):
        yield json.dumps(record(choose, range(keys if row == 2000 else 10)))


def table(rows: int, columns: int) -> Iterator[str]:
    choose = random.Random(0)
    yield ",".join(record(choose, range(columns)))
    for _ in range(rows):
        yield ",".join(map(str, record(choose, range(columns)).values()))


def call(command: str, source: Path) -> None:
    model, out = source.with_suffix(".arrow"), source.with_suffix(".out.jsonl")
    arguments = {
        "train": [source, "--label", "y", "--model", model, "--jobs", 1],
        "predict": [source, "--model", model, "--out", out],
        "run": [source, "--label", "y", "--out", out],
    }[command]
    (model if command == "train" else out).unlink(missing_ok=True)
    done = CliRunner().invoke(cli.main, [command, *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def measure(quick: bool) -> list[Result]:
    records, ordinary, rows, rounds = (5000, 5000, 20, 1) if quick else (200_000, 60_000, 1000, 3)
    cases = [
        (f"{records:,} JSON records out of {{:,}} keys", drawn_keys, records, 5000, 20),
        (f"{ordinary:,} JSON records, one with {{:,}} keys", one_wide_record, ordinary, 9000, 10),
        (f"{rows:,} CSV rows of {{:,}} columns", table, rows, 9000, 900),
    ]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for title, lines, count, *widths in cases:
            suffix = "csv" if lines is table else "jsonl"
            sources = [Path(folder, f"{width}.{suffix}") for width in widths]
            for source, width in zip(sources, widths, strict=True):
                source.write_text("".join(f"{line}\n" for line in lines(count, width)))
            work, peer = title.format(widths[0]), f"itself, with {widths[1]}"
            for command in "train", "predict", "run":
                calls = [partial(call, command, source) for source in sources]
                wide, narrow = best_times(*calls, rounds=rounds)
                results.append(compare(f"`{command}`", wide, peer, narrow, table=work))
    return results


if __name__ == "__main__":
    main(measure)
