"""Kills real runs with SIGKILL at random moments, and checks that nothing is lost or repeated.

Each run is the command line in a process of its own, forked from one that has done the imports,
so that the kills land in the work and not in Python's start-up.
"""

import collections
import contextlib
import dataclasses
import json
import multiprocessing
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Result, main

import stream_nb as nb

BROKER = """
import sys, confluent_kafka
cluster = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = cluster.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""
PARTITIONS = 4  # Of every topic in the mock cluster.
COUNTS = "records", "predicted", "learned", "rejected", "waiting", "orphans", "repeated"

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


@contextlib.contextmanager
def mock_cluster():
    """The address of librdkafka's mock cluster, which listens on loopback."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", BROKER], **pipes) as broker:
        try:
            yield broker.stdout.readline().strip()
        finally:
            broker.kill()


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


def attempt(source: str, out: str, folder: Path, seconds: float | None) -> bool:
    """Run for at most that long, and say whether the run ended by itself."""
    flags = ["--label", "label", "--id", "id", "--checkpoint-every", "0", "--json", "--out", out]
    flags += ["--state", str(folder), "--rejects", str(folder / "rejects.jsonl")]
    folder.mkdir(exist_ok=True)
    process = processes.Process(target=command, args=(["run", source, *flags], folder))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"a run failed with status {process.exitcode}")
    return process.exitcode == 0


def kill_until_done(source: str, out: str, folder: Path, longest: float, tally: Tally) -> None:
    while not attempt(source, out, folder, random.uniform(0, longest)):
        tally.kills += 1
        if (folder / "checkpoint.arrow").exists():
            tally.after_progress += bool(nb.load(folder).class_counts)
        longest *= 1.05  # So that a round ends on a busy machine too.


def rounds(kills: int, folder: Path, prepare, outcome) -> Tally:
    """Finish the same job again and again under fire, and compare it with a quiet run."""
    tally, seconds = Tally(), []
    for name in "warm", "quiet":
        source, out = prepare(folder / name)
        started = time.perf_counter()
        attempt(source, out, folder / name, None)
        seconds.append(time.perf_counter() - started)
    expected = outcome(folder / "quiet")
    while tally.kills < kills:
        tally.rounds += 1
        state = folder / f"round{tally.rounds}"
        kill_until_done(*prepare(state), state, 0.7 * min(seconds), tally)
        found = outcome(state)
        tally.faults += [f"{state.name}: {key}" for key in expected if found[key] != expected[key]]
    return tally


def kill_file_runs(kills: int, events: int, folder: Path) -> Tally:
    """The model, the output, the rejects and the metrics must be the same to the byte."""
    source = folder / "events.jsonl"
    source.write_text("".join(line + "\n" for _, line in stream(events)))

    def outcome(state: Path) -> dict:
        summary = json.loads((state / "summary.json").read_text())
        return {
            "model": nb.load(state).to_bytes(),
            "output": (state / "out.jsonl").read_bytes(),
            "rejects": (state / "rejects.jsonl").read_bytes(),
            **{key: summary[key] for key in (*COUNTS, "accuracy", "log_loss", "history")},
        }

    return rounds(kills, folder, lambda state: (str(source), str(state / "out.jsonl")), outcome)


def produce(address: str, topic: str, messages) -> None:
    """Send (key, value) pairs. Equal keys share a partition, which keeps their order."""
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": address, "log_level": 0, "enable.idempotence": True})
    for key, value in messages:
        producer.produce(topic, value, partition=key % PARTITIONS)
    assert producer.flush(60) == 0


def consume(address: str, topic: str) -> list[dict]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    settings = {"group.id": "check", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    values, unfinished = [], set(range(PARTITIONS))
    with contextlib.closing(Consumer({"bootstrap.servers": address, **settings})) as consumer:
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unfinished])
        while unfinished:
            message = consumer.poll(30)
            if message.error():
                unfinished.discard(message.partition())
            else:
                values.append(json.loads(message.value()))
    return values


def kill_kafka_runs(kills: int, events: int, folder: Path, address: str) -> Tally:
    """Partitions interleave as they arrive, so only what no order changes can be compared."""
    produce(address, folder.name, stream(events))
    topic = f"kafka://{address}/{folder.name}"

    def outcome(state: Path) -> dict:
        summary, model = json.loads((state / "summary.json").read_text()), nb.load(state)
        sent = consume(address, f"{folder.name}-{state.name}")
        moments = [(row["weight"], round(row["mean"], 9)) for row in model.table("x")]
        return {
            "classes": model.class_counts,
            "categories": {(row["label"], row["value"]): row["count"] for row in model.table("c")},
            "moments": moments,
            "sink": {(value["partition"], value["offset"], value["id"]) for value in sent},
            "rejects": collections.Counter((state / "rejects.jsonl").read_text().splitlines()),
            **{key: summary[key] for key in COUNTS},
        }

    return rounds(kills, folder, lambda state: (topic, f"{topic}-{state.name}"), outcome)


def measure(quick: bool) -> list[Result]:
    kills = 10 if quick else 200
    with tempfile.TemporaryDirectory() as folder:
        tallies = {"a file": kill_file_runs(kills, 60_000, Path(folder))}
    with tempfile.TemporaryDirectory() as folder, mock_cluster() as address:
        tallies["Kafka"] = kill_kafka_runs(kills, 15_000, Path(folder), address)
    if faults := [f"{name}, {fault}" for name, tally in tallies.items() for fault in tally.faults]:
        raise SystemExit(f"these differ from an uninterrupted run: {', '.join(faults)}")
    return [
        Result(
            f"`kill -9` of a run on {name}, with late labels",
            f"{tally.kills} kills in {tally.rounds} jobs ({tally.after_progress} after some "
            "learning was saved): nothing lost or learned twice",
            aim="200 kills",
        )
        for name, tally in tallies.items()
    ]


if __name__ == "__main__":
    main(measure)
