"""`kill -9` at random moments. Each run is forked after the imports, so kills land in the work."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import Result, main

import stream_nb as nb
from stream_nb.lineage import Lineage
from stream_nb.streams import saved_summary

COUNTS = "records", "predicted", "learned", "rejected", "waiting", "held", "orphans", "repeated"

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["stream_nb.cli.run", "stream_nb.streams", "stream_nb.models.naive_bayes", "confluent_kafka"]
)


@dataclasses.dataclass
class Tally:
    kills: int = 0
    after_progress: int = 0  # Kills of a run whose folder held some of the records.
    rounds: int = 0
    faults: list[str] = dataclasses.field(default_factory=list)


def stream(events: int) -> list[tuple[int, str]]:
    """(id, line) for each event, for its label if that comes late, and for some bad records."""
    choose, timed = random.Random(0), []
    for key in range(events):
        label = choose.randrange(3)
        event = {"id": key, "x": round(choose.gauss(label, 1), 3), "c": "abcd"[key % 2 + label]}
        fate = choose.random()
        if fate < 0.3:
            event["label"] = label
        elif fate < 0.95:
            timed.append((key + choose.uniform(1, events / 10), key, {"id": key, "label": label}))
        elif fate < 0.951:
            event["x"] = "broken"
        timed.append((key, key, event))
    return [(key, json.dumps(record)) for _, key, record in sorted(timed, key=lambda t: t[0])]


def command(arguments: list[str], folder: Path) -> None:
    from stream_nb.cli import main

    with open(folder / "summary.json", "w") as summary, contextlib.redirect_stdout(summary):
        main(arguments, standalone_mode=False)


def attempt(job: list[str], folder: Path, seconds: float | None, until=None) -> bool:
    """Run for at most that long, and say whether the run ended by itself.

    A run that has no end is sent SIGTERM once `until` returns.
    """
    flags = ["--label", "label", "--id", "id", "--checkpoint-every", "0.005", "--json"]
    flags += ["--state", str(folder), "--rejects", str(folder / "rejects.jsonl")]
    folder.mkdir(exist_ok=True)
    process = processes.Process(target=command, args=(["run", *map(str, job), *flags], folder))
    process.start()
    try:
        if until is not None:
            until()
            process.terminate()
        process.join(seconds)
    finally:
        process.kill()
        process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"a run failed with status {process.exitcode}")
    return process.exitcode == 0


def note_kill(folder: Path, tally: Tally) -> None:
    tally.kills += 1
    if (folder / "checkpoint.arrow").exists():
        tally.after_progress += bool(nb.load(folder).class_counts)


def note_faults(folder: Path, found: dict, expected: dict, tally: Tally) -> None:
    tally.faults += [f"{folder.name}: {key}" for key in expected if found[key] != expected[key]]


def rounds(kills: int, folder: Path, jobs, outcome) -> Tally:
    """Finish the same jobs again and again under fire, and compare that with a quiet run."""
    tally, seconds = Tally(), []
    for name in "warm", "quiet":
        for job in jobs(folder / name):
            started = time.perf_counter()
            attempt(job, folder / name, None)
            seconds.append(time.perf_counter() - started)
    expected = outcome(folder / "quiet")
    while tally.kills < kills:
        tally.rounds += 1
        state = folder / f"round{tally.rounds}"
        for job in jobs(state):
            longest = 0.7 * min(seconds)
            while not attempt(job, state, random.uniform(0, longest)):
                note_kill(state, tally)
                longest *= 1.05  # So that a round ends on a busy machine too.
        note_faults(state, outcome(state), expected, tally)
    return tally


def file_outcome(state: Path) -> dict:
    """The model, the output, the rejects and the metrics must be the same to the byte."""
    summary = json.loads((state / "summary.json").read_text())
    return {
        "model": nb.load(state).to_bytes(),
        "output": (state / "out.jsonl").read_bytes(),
        "rejects": (state / "rejects.jsonl").read_bytes(),
        **{key: summary[key] for key in (*COUNTS, "log_loss", "history", "confusion", "recent")},
    }


def write(path: Path, lines: list[str]) -> Path:
    with path.open("a") as file:
        file.write("".join(line + "\n" for line in lines))
    return path


def kill_file_runs(kills: int, events: int, folder: Path) -> Tally:
    source = write(folder / "events.jsonl", [line for _, line in stream(events)])
    return rounds(
        kills, folder, lambda state: [[source, "--out", state / "out.jsonl"]], file_outcome
    )


def kill_holding_runs(kills: int, events: int, folder: Path) -> Tally:
    """Two days, each a file of events and one of labels, some of whose times are wrong."""
    records = [json.loads(line) for _, line in stream(events)]
    days = []
    for day, start in enumerate(range(0, len(records), len(records) // 2 + 1)):
        sides: dict[str, list[str]] = {"events": [], "labels": []}
        for t, record in enumerate(records[start : start + len(records) // 2 + 1], start):
            line = json.dumps(record | {"t": t + 10**9 * (t % 1999 == 1998)})
            sides["events" if "x" in record else "labels"].append(line)
        source, labels = (write(folder / f"{name}{day}.jsonl", sides[name]) for name in sides)
        days.append([source, "--labels", labels, *["--new-source"] * day])
    flags = ["--time", "t", "--max-age", events // 8, "--silence-means", 0, "--half-life", events]

    def jobs(state: Path) -> list[list]:
        return [[*day, *flags, "--out", state / "out.jsonl"] for day in days]

    return rounds(kills, folder, jobs, file_outcome)


def kill_following_runs(kills: int, events: int, folder: Path) -> Tally:
    """A log grows and is rotated, by renaming or by copying, both during runs and between them."""
    lines, choose = [line for _, line in stream(events)], random.Random(0)
    flags, tally = ["--hold-labels", "--max-age", events // 8, "--out"], Tally(rounds=1)
    quiet, state, log = folder / "quiet", folder / "followed", folder / "logs" / "events.jsonl"
    started = time.perf_counter()
    attempt([write(folder / "all.jsonl", lines), *flags, quiet / "out.jsonl"], quiet, None)
    longest = min(time.perf_counter() - started, 0.5)
    job = [log, "--follow", *flags, state / "out.jsonl"]
    ends = [len(lines) * part // (kills + 2) for part in range(kills + 3)]
    log.parent.mkdir()

    def grow(part: int) -> None:
        if part and choose.random() < 0.2:
            old = log.with_name(f"{log.name}-2024{part:04}")
            if choose.random() < 0.5:
                log.rename(old)
            else:
                shutil.copy(log, old)
                log.write_bytes(b"")
        write(log, lines[ends[part] : ends[part + 1]])

    def wait_for(count: int) -> None:
        deadline = time.monotonic() + 120
        while not ((saved := saved_summary(state)) and saved.records >= count):
            if time.monotonic() > deadline:
                raise RuntimeError(f"the run never reached {count:,} records")
            time.sleep(0.1)

    grow(0)
    attempt(job, state, None, until=lambda: wait_for(ends[1]))
    for part in range(1, kills + 1):
        writer = threading.Timer(choose.uniform(0, 1.5 * longest), grow, [part])
        writer.start()
        # Now and then a run lives long enough to leave a renamed file.
        attempt(job, state, choose.uniform(0, longest) + 2.2 * (part % 20 == 10))
        writer.join()
        note_kill(state, tally)
    grow(kills + 1)
    attempt(job, state, None, until=lambda: wait_for(len(lines)))
    found, expected = file_outcome(state), file_outcome(quiet)
    for outcome in found, expected:  # Lines are numbered within each file, and models name theirs.
        model = nb.from_bytes(outcome["model"])
        model.lineage = Lineage()
        outcome["model"] = model.to_bytes()
        outcome["rejects"] = [json.loads(x)["record"] for x in outcome["rejects"].splitlines()]
    note_faults(state, found, expected, tally)
    return tally


def acknowledged_faults(state: Path, acknowledged: int, records: list[dict]) -> list[str]:
    """The folder must be a quiet run's after some prefix that holds all that was acknowledged."""
    if (saved := saved_summary(state)) is None:
        return ["all is lost"] if acknowledged else []
    if not acknowledged <= saved.records <= len(records):
        return [f"{saved.records:,} records are kept of {acknowledged:,} that were acknowledged"]
    quiet = nb.run(iter(records[: saved.records]), "label", id="id", rejects=os.devnull)
    faults = [key for key in COUNTS if getattr(saved, key) != getattr(quiet, key)]
    first, second = (each.model.to_arrow().replace_schema_metadata() for each in (saved, quiet))
    return faults + ["model"] * (first != second)


def unreplayable_rounds(kills: int, records: list[dict], folder: Path, attempt_from) -> Tally:
    """Send records that cannot be read again, going on after each kill from what the folder kept.

    `attempt_from(state, start)` kills its process, and returns how many of all the records it had
    acknowledged.
    """
    tally = Tally()
    while tally.kills < kills:
        tally.rounds += 1
        state, kept = folder / f"round{tally.rounds}", 0
        while kept < len(records) and tally.kills < kills:
            acknowledged = attempt_from(state, kept)
            note_kill(state, tally)
            faults = acknowledged_faults(state, acknowledged, records)
            tally.faults += [f"{state.name}: {fault}" for fault in faults]
            kept = getattr(saved_summary(state), "records", 0)
    return tally


def kill_when(process, has_reached) -> None:
    """One kill in five comes at once, and so may land in the replay of the one before."""
    deadline = time.monotonic() + (120 if random.random() < 0.8 else random.uniform(0, 0.1))
    while process.is_alive() and not has_reached() and time.monotonic() < deadline:
        time.sleep(0.001)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"a process failed with status {process.exitcode}")


def good_records(events: int) -> list[dict]:
    return [json.loads(line) for _, line in stream(events) if "broken" not in line]


def program(state: Path, source: Path, start: int, returned) -> None:
    """A program that never closes its stream, and counts the calls that have returned."""
    live = nb.Stream(state=state, checkpoint_every=0.05)
    for line in source.read_text().splitlines()[start:]:
        record = json.loads(line)
        key, y = record.pop("id", None), record.pop("label", None)
        if not record:
            live.label(key, y)
        elif y is None:
            live.predict(record, id=key)
        else:
            live.learn(record, y)
        returned.value += 1


def kill_stream_programs(kills: int, events: int, folder: Path) -> Tally:
    records = good_records(events)
    for record in records:
        if record.keys() >= {"x", "label"}:
            del record["id"]  # `learn` takes none.
    source = write(folder / "calls.jsonl", list(map(json.dumps, records)))

    def attempt_from(state: Path, start: int) -> int:
        returned = processes.RawValue("q", start)
        end = start + random.randrange(len(records) // 4)
        process = processes.Process(target=program, args=(state, source, start, returned))
        process.start()
        kill_when(process, lambda: returned.value > end)
        return returned.value

    return unreplayable_rounds(kills, records, folder, attempt_from)


def piped_command(pipe, state: Path) -> None:
    os.dup2(pipe.fileno(), 0)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    flags = ["--label", "label", "--id", "id", "--checkpoint-every", "0.05", "--state", state]
    command(["run", "-", *map(str, flags), "--out", str(state / "out.jsonl")], state)


def kill_piped_runs(kills: int, events: int, folder: Path) -> Tally:
    """The pipe is fed as fast as it takes, and a record is acknowledged once it has its line."""
    records = good_records(events)
    lines = [json.dumps(record).encode() + b"\n" for record in records]
    places = {record["id"]: place for place, record in enumerate(records) if "x" in record}

    def feed(pipe, start: int) -> None:
        with pipe, contextlib.suppress(BrokenPipeError):
            for first in range(start, len(lines), 100):
                os.write(pipe.fileno(), b"".join(lines[first : first + 100]))

    def attempt_from(state: Path, start: int) -> int:
        state.mkdir(exist_ok=True)
        (out := state / "out.jsonl").touch()
        end = out.stat().st_size + random.randrange(25 * events)
        theirs, ours = processes.Pipe(duplex=False)
        with theirs:
            (process := processes.Process(target=piped_command, args=(theirs, state))).start()
        (feeder := threading.Thread(target=feed, args=(ours, start))).start()
        kill_when(process, lambda: out.stat().st_size > end)
        feeder.join()
        answered = [places[json.loads(line)["id"]] for line in out.read_text().split("\n")[:-1]]
        if answered != sorted(set(answered)):
            raise RuntimeError("a record was answered twice")
        return max([start, *(place + 1 for place in answered[-1:])])

    return unreplayable_rounds(kills, records, folder, attempt_from)


def results(tallies: dict[str, Tally]) -> list[Result]:
    if faults := [f"{name}, {fault}" for name, tally in tallies.items() for fault in tally.faults]:
        raise SystemExit(f"these differ from an uninterrupted run: {', '.join(faults)}")
    return [
        Result(name, str(figure), column=column, table="killed")
        for name, tally in tallies.items()
        for column, figure in [
            ("kills", tally.kills),
            ("after learning was saved", tally.after_progress),
            ("lost or learned twice", len(tally.faults)),
        ]
    ]


def measure(quick: bool) -> list[Result]:
    tallies = {}
    for name, kill in {
        "a run on a file with late labels": kill_file_runs,
        "a run on events and `--labels` with silence, then a `--new-source`": kill_holding_runs,
        "a run on a rotating log with held labels": kill_following_runs,
        "a program that calls a `Stream`": kill_stream_programs,
        "a run on a pipe at full speed": kill_piped_runs,
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            tallies[name] = kill(10 if quick else 200, 60_000, Path(folder))
    return results(tallies)


if __name__ == "__main__":
    main(measure)
