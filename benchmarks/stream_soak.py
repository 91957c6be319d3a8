"""`run --follow` on a growing log, half events and half late labels.

The unruly log has a column with a new id in each event (the clean one has 100 values), a time in
milliseconds every 5,000 records, and a rotation every million.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Result, duration, main

from stream_nb.streams import saved_summary

PARTS, DELAY = 10, 500


def write_part(path: Path, first: int, count: int, *, is_unruly: bool) -> None:
    """Events from the `first` on, each followed by the label of an earlier one."""

    def label(key: int) -> int:
        return key * 2_654_435_761 % 1000 // 334

    noise = np.random.default_rng(first).normal(size=(count, 2)).round(3).tolist()
    with path.open("w") as file:
        for key, (a, b) in enumerate(noise, first):
            t, y = 1_700_000_000 + key, label(key)
            stamp = t * 1000 if is_unruly and key % 2500 == 2499 else t
            session = key if is_unruly else key % 100
            file.write(
                f'{{"id":{key},"t":{stamp},"a":{a + y:.3f},"b":{b - y:.3f},'
                f'"c":"c{(key % 3 + y) % 4}","session":"s{session:08}"}}\n'
                f'{{"id":{key - DELAY},"t":{t},"label":{label(key - DELAY)}}}\n'
            )


def resident_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6


def soak(records: int, *, is_unruly: bool) -> tuple[dict, float, list[float]]:
    """The summary, the seconds until it had caught up, and its memory after each part."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, count = Path(temporary), records // PARTS // 2
        log, state = folder / "logs" / "events.jsonl", folder / "state"
        log.parent.mkdir()
        log.touch()
        for part in range(PARTS):
            write_part(folder / f"part{part}", part * count, count, is_unruly=is_unruly)
        flags = "--label label --id id --time t --max-age 1h --half-life 1d --follow --json"
        command = [sys.executable, "-m", "stream_nb", "run", log, "--state", state, *flags.split()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            try:
                wait_for(run, state, 0)
                started, memory = time.perf_counter(), []
                for part in range(PARTS):
                    if is_unruly and part:
                        log.rename(log.with_name(f"{log.name}-2024{part:04}"))
                    with log.open("ab") as file:
                        file.write((folder / f"part{part}").read_bytes())
                    # The writer stays a part ahead, so that the run is never idle.
                    wait_for(run, state, 2 * count * max(part - 1, 0))
                    memory.append(resident_megabytes(run.pid))
                wait_for(run, state, records)
                seconds = time.perf_counter() - started
                memory.append(resident_megabytes(run.pid))
            finally:
                run.terminate()
            return json.loads(run.stdout.read()), seconds, memory


def wait_for(run: subprocess.Popen, state: Path, records: int) -> None:
    while not ((saved := saved_summary(state)) and saved.records >= records):
        if run.poll() is not None:
            raise RuntimeError("the run has ended")
        time.sleep(0.25)


def measure(quick: bool) -> list[Result]:
    records = 200_000 if quick else 10_000_000
    clean, clean_seconds, _ = soak(records, is_unruly=False)
    unruly, seconds, memory = soak(records, is_unruly=True)
    assert unruly["records"] == clean["records"] == records
    peer = "the clean stream"
    return [
        Result(
            f"accuracy over {records:,} unruly records",
            *(f"{unruly['accuracy']:.2%}", peer, f"{clean['accuracy']:.2%}"),
        ),
        Result(
            "their time",
            f"{duration(seconds)}: {seconds / clean_seconds:.2f} times",
            *(peer, duration(clean_seconds)),
        ),
        Result(
            "memory after each third",
            "; ".join(f"{memory[part]:.0f} MB" for part in (4, 8, -1)),
        ),
    ]


if __name__ == "__main__":
    main(measure)
