"""The same kills, of a run from one topic to another."""

import json
import tempfile
from pathlib import Path

import brokers
from harness import Result, main
from kills import COUNTS, Tally, results, rounds, stream

import stream_nb as nb


def kill_kafka_runs(kills: int, events: int, folder: Path, cluster: brokers.Cluster) -> Tally:
    """The partitions are merged in one order, so even a repeated prediction must be the same."""
    source = cluster.create(folder.name)
    lines = [line for _, line in stream(events)]
    cluster.produce(
        folder.name,
        ({"value": line, "partition": i % 7 % brokers.PARTITIONS} for i, line in enumerate(lines)),
    )
    settings = folder / "settings.toml"
    settings.write_text(f'[kafka]\n"group.id" = "{folder.name}"\n')

    def jobs(state: Path) -> list[list]:
        out = cluster.create(f"{folder.name}-{state.name}")
        return [[source, "--out", out, "--settings", settings]]

    def outcome(state: Path) -> dict:
        summary = json.loads((state / "summary.json").read_text())
        sent = cluster.consume(f"{folder.name}-{state.name}")
        assert summary["records"] == len(lines)
        return {
            "model": nb.load(state).to_bytes(),
            "output": {(message.key(), message.value()) for message in sent},
            "rejects": (state / "rejects.jsonl").read_bytes(),
            **{key: summary[key] for key in (*COUNTS, "log_loss", "history", "confusion")},
        }

    return rounds(kills, folder, jobs, outcome)


def measure(quick: bool) -> list[Result]:
    name, start = "Apache Kafka", brokers.real_broker
    if not brokers.JARS:
        name, start = "librdkafka's mock cluster", brokers.mock_cluster
    with tempfile.TemporaryDirectory() as folder, start() as cluster:
        tally = kill_kafka_runs(10 if quick else 200, 30_000, Path(folder), cluster)
    return results({f"a run on four partitions of {name}, with late labels": tally})


if __name__ == "__main__":
    main(measure)
