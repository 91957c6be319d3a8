"""The streams that are pinned, each stopped part of the way through its records.

A case's `go(folder, start, end)` takes the stream in `folder`, which has had the records before
`start`, through those before `end`. It returns what the stream then says, as JSON.
"""

import datetime
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import httpx

import stream_nb as nb
from tests.released import cases
from tests.released.cases import FILES, pick
from tests.released.files import as_lines, present, read_lines, write_source

STOPPED_AT = 50  # records of the stream
COUNTS = ["records", "predicted", "learned", "rejected", "waiting", "expired", "replaced"]
COUNTS += ["repeated", "orphans"]
METRICS = ["accuracy", "log_loss", "majority_accuracy", "previous_label_accuracy"]
OF_ONE_RUN = ["source", "resumed_at", "interrupted", "seconds", "records_per_second"]
OF_ONE_RUN += ["journal_bytes"]
BLANK = dict.fromkeys(["id", "t", "x", "z", "colour", "ripe", "body", "y"])


def events():
    """Events, of which most get a late label, some never do, and one is bad."""
    records = []
    for row, (x, y) in enumerate(cases.examples("record_clock", range(60))):
        event = BLANK | x | {"id": f"e{row}", "t": 1000 + row, "y": y if row % 4 == 0 else None}
        records.append((row, event | ({"x": 1e300} if row == 8 else {})))
        if row % 4 and row % 7:
            late = 1.5 + pick(row, 12, 9)
            records.append((row + late, BLANK | {"id": f"e{row}", "y": y}))
    return [record for _, record in sorted(records, key=lambda timed: timed[0])]


def is_label(record):
    return not present(record).keys() - {"id", "t", "y"}


KEPT_LABELS = {}  # by id, labels to send after the stop in place of an event's own


def disorderly():
    """Labels have times. Across the stop, one comes early, one twice and one after its expiry."""
    records, now = events(), 0
    early = {"id": "e38", "y": "c"}
    for place, label in (47, early), (52, {"id": "e2", "y": "a"}), (53, {"id": "e7", "y": "b"}):
        records.insert(place, BLANK | label)
    for record in records:
        record["t"] = now = record["t"] or now + 1 / 16
    for record in filter(is_label, records[STOPPED_AT:]):
        record["y"] = KEPT_LABELS.get(record["id"], record["y"])
    return records


def untidy():
    """Only the records before the stop show the order of the dates, and the decimal mark."""
    records = []
    for place, record in enumerate(events()):
        if not is_label(record):
            hours = datetime.timedelta(hours=6 * (record["t"] - 1000))
            mass = f"{1 + int(record['z'] or 0) % 3}.{100 + place}"
            record |= {
                "t": f"{datetime.datetime(2024, 1, 28) + hours:%d/%m/%Y %H:%M}",
                "x": "tbd" if place % 5 == 4 else mass + ",5" * (place < STOPPED_AT),
                "z": "bad" if record["id"] == "e8" else place % 7,
                "body": record["body"] and f'"say \\"{record["body"]}\\"; twice"',
            }
        records.append(record)
    return records


def nested():
    """Its ids and labels are integers."""
    records = []
    for record in events():
        row, label = int(record["id"][1:]), record["y"] and "abc".index(record["y"])
        x = {} if is_label(record) else cases.nested(row, pick(row, 0, 3)) | {"x": record["x"]}
        records.append(x | {"id": row, "y": label})
    return records


def with_a_gap():
    """At the stop, too few records lie beyond the gap for it to be believed."""
    records = events()
    for record in records[STOPPED_AT - 7 :]:
        record["t"] = record["t"] and record["t"] + 500_000
    return records


def from_a_file(name):
    @contextmanager
    def source(folder, records, start, end):
        yield {"source": write_source(folder / name, records[:end])}

    return source


def from_a_table(name):
    """Such a file cannot grow, and another pyarrow would write other bytes. So it is kept whole."""

    @contextmanager
    def source(folder, records, start, end):
        yield {"source": folder / name if start else write_source(folder / name, records)}

    return source


@contextmanager
def from_gzip(folder, records, start, end):
    with gzip.open(folder / "in.jsonl.gz", "at") as file:
        file.writelines(as_lines(records[start:end]))
    yield {"source": folder / "in.jsonl.gz"}


@contextmanager
def from_an_iterable(folder, records, start, end):
    yield {"source": iter(records[start:end])}


@contextmanager
def from_a_pipe(folder, records, start, end):
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.writelines(as_lines(records[start:end]))
    with open(reading) as pipe, mock.patch.object(sys, "stdin", pipe):
        yield {"source": "-"}


@contextmanager
def from_two_files(folder, records, start, end):
    labels = [{name: record[name] for name in ("id", "t", "y")} for record in records[:end]]
    asked = [record | {"y": None} for record in records[:end] if not is_label(record)]
    yield {
        "source": write_source(folder / "in.jsonl", asked),
        "labels": write_source(folder / "labels.csv", [label for label in labels if label["y"]]),
    }


@contextmanager
def from_the_next_file(folder, records, start, end):
    """The run has moved on from its first file, and the command that did so is run again."""
    if not start:
        files = {"state": folder / "state", "rejects": folder / "rejects.jsonl"}
        first = write_source(folder / "first.jsonl", records[:30])
        nb.run(first, "y", id="id", out=folder / "out.jsonl", **files)
    yield {"source": write_source(folder / "in.jsonl", records[30:end]), "new_source": True}


@contextmanager
def from_the_first_release(folder, records, start, end):
    """Release 0.1 began this run, and this one stops it 20 records later."""
    if not start:
        shutil.copytree(FILES / "0.1" / "runs" / "jsonl", folder, dirs_exist_ok=True)
    yield {"source": write_source(folder / "in.jsonl", records[: end and end + 20])}


@contextmanager
def from_a_log(folder, records, start, end):
    """It grows and is rotated while the run is stopped. The run ends at the last event's answer."""
    log, out, stop = folder / "in.jsonl", folder / "out.jsonl", threading.Event()
    if start:
        write_source(log, records[: start + 10]).rename(folder / "in.jsonl.1")
    write_source(log, records[start and start + 10 : end])
    last = f'"{records[:end][-1]["id"]}"'

    def watch():
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not stop.wait(0.02):
            if out.exists() and last in out.read_text():
                break
        stop.set()

    threading.Thread(target=watch).start()
    try:
        yield {"source": log, "follow": True, "stop": stop}
    finally:
        stop.set()


def ending_with_events():
    records = events()
    records.insert(STOPPED_AT - 1, records[0] | {"id": "at the stop", "y": None})
    return [*records, records[0] | {"id": "at the end", "y": None}]


def from_a_topic(partitions, cluster_id="released"):
    """A checkpoint holds its cluster's id, and librdkafka's mock makes a new one each time."""

    @contextmanager
    def source(folder, records, start, end):
        import confluent_kafka

        class Consumer(confluent_kafka.Consumer):
            def list_topics(self, *arguments, **named):
                metadata = super().list_topics(*arguments, **named)
                metadata.cluster_id = cluster_id
                return metadata

        producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = producer.list_topics(timeout=30).brokers.values()
        for place, line in enumerate(as_lines(records[:end])):
            partition, key = partitions[place % len(partitions)], records[place]["id"]
            producer.produce("events", line, key, partition=partition, timestamp=1000 * (place + 1))
        assert producer.flush(60) == 0
        with mock.patch.object(confluent_kafka, "Consumer", Consumer):
            yield {"source": f"kafka://{broker.host}:{broker.port}/events"}

    return source


def outcome(figures, model, out):
    return {
        "counts": {name: figures[name] for name in COUNTS},
        "metrics": {name: figures[name] for name in METRICS},
        "summary": {name: value for name, value in figures.items() if name not in OF_ONE_RUN},
        "resumed_at": figures["resumed_at"],
        "model": answers(model),
        "out": out,
    }


def answers(model):
    return cases.answers(model, "nested" if "tags" in model.families else "record_clock")


@dataclass(frozen=True)
class Run:
    source: Callable
    arguments: Callable = dict
    records: Callable = events
    out: str = "out.jsonl"

    def go(self, folder, start, end, **more):
        out, rejects = folder / self.out, folder / "rejects.jsonl"
        arguments = {"id": "id", "state": folder / "state", "out": out, "rejects": rejects}
        with self.source(folder, self.records(), start, end) as source:
            summary = nb.run(label="y", **arguments | source | self.arguments() | more)
        found = outcome(summary.to_dict(), summary.model, read_lines(out))
        return found | {"rejects": len(read_lines(rejects))}


@dataclass(frozen=True)
class Predict:
    source: Callable
    out: str

    def go(self, folder, start, end):
        out, rejects = folder / self.out, folder / "rejects.jsonl"
        model = cases.shard("record_clock", cases.SAVED)
        records = [record for record in events() if not is_label(record)]
        with self.source(folder, records, start, end) as source:
            files = {"state": folder / "state", "out": out, "rejects": rejects}
            count = nb.predict(model=model, id="id", **files, **source)
        found = {"counts": {"predicted": count}, "out": read_lines(out)}
        return found | {"rejects": len(read_lines(rejects))}


def calls(start, end):
    """Each record as a server's route and body. One has no id, and the bad one is left out."""
    for record in disorderly()[start:end]:
        key, t, y = record.pop("id"), record.pop("t"), record.pop("y")
        x = present(record)
        body = present({"features": x or None, "id": key, "time": t, "label": y})
        if key == "e21":
            del body["id"]
        if key != "e8":
            yield ("label" if not x else "learn" if y else "predict"), body


def odd_id(key):
    number = int(key[1:])
    return [number, key, key.encode(), uuid.UUID(int=number), (key, 1), number + 0.5][number % 6]


@dataclass(frozen=True)
class Calls:
    """A Python `Stream`, whose ids are of every type that it takes."""

    arguments: Callable
    label: Callable = lambda y, key: y
    more_features: Callable = lambda key: {}

    def go(self, folder, start, end):
        replies = []
        with nb.Stream(state=folder / "state", **self.arguments()) as stream:
            for route, body in calls(start, end):
                key, t = body.get("id"), datetime.datetime.fromtimestamp(body["time"], datetime.UTC)
                x = body.get("features", {}) | (self.more_features(key) if key else {})
                if route == "predict":
                    reply = stream.predict(x, key and odd_id(key), t)
                    replies.append({repr(label): chance for label, chance in reply.items()})
                elif route == "label":
                    replies.append(stream.label(odd_id(key), self.label(body["label"], key), t))
                else:
                    replies.append(stream.learn(x, self.label(body["label"], key), t))
        return outcome(stream.summary().to_dict(), stream.model, None) | {"replies": replies}


@contextmanager
def server(folder, flags):
    """It takes a checkpoint only as it starts, and as it is stopped."""
    command = [sys.executable, "-m", "stream_nb", "serve", "--state", str(folder / "state")]
    command += ["--port", "0", "--checkpoint-every", "100000", *flags.split()]
    environment, messages = os.environ | {"STREAM_NB_TOKEN": "released"}, ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            while not (address := re.search(r"http://127.0.0.1:\d+", messages)):
                messages += (line := process.stderr.readline())
                assert line, messages
            headers = {"Authorization": "Bearer released"}
            with httpx.Client(base_url=address[0], headers=headers, trust_env=False) as client:
                client.timeout = 60
                yield process, client
        finally:
            process.kill()


@dataclass(frozen=True)
class Serve:
    """A server that is killed at the end. It was stopped cleanly after `checkpointed` records."""

    flags: str
    checkpointed: int = 0

    def go(self, folder, start, end):
        replies = []
        if start < self.checkpointed:
            with server(folder, self.flags) as (process, client):
                replies += self.post(client, start, self.checkpointed)
                process.terminate()
                process.communicate()
            start = self.checkpointed
        with server(folder, self.flags) as (_, client):
            replies += self.post(client, start, end)
            figures, model = client.get("/summary").json(), client.get("/model").content
        found = outcome(figures, nb.from_bytes(model), None) | {"replies": replies}
        return {name: value for name, value in found.items() if name != "resumed_at"}

    def post(self, client, start, end):
        """Every other body is a list, and every third event has a marker and a nested field."""
        replies = []
        for route, body in calls(start, end):
            number = int(body.get("id", "e1")[1:])
            if "features" in body and not number % 3:
                body["features"] |= {"z": -999, "shop": {"code": number % 2}}
            content = json.dumps([body] if number % 2 else body, indent=1, ensure_ascii=False)
            headers = {"Content-Type": "application/json"}
            reply = client.post(route, content=content, headers=headers)
            replies.append(reply.raise_for_status().json())
        return replies


AGED = {"time": "t", "max_age": 12}
DECISION = {"positive": "b", "threshold": 0.3, "min_probability": 0.35, "top": 2}
IN_JSONL = from_a_file("in.jsonl")
READING = "--text body --missing -999 --categorical shop.code --ignore ripe"
CASES = {
    "csv": Run(from_a_file("in.csv"), lambda: {"text": ["body"], "missing": ["?"]}, out="out.csv"),
    "jsonl": Run(IN_JSONL, lambda: AGED),
    "parquet": Run(from_a_table("in.parquet"), lambda: {"max_waiting": 8, "ignore": ["t"]}),
    "adaptive": Run(IN_JSONL, lambda: {"model": nb.AdaptiveBayes(), "ignore": ["t"]}),
    "forgetting": Run(IN_JSONL, lambda: {"model": nb.NaiveBayes(half_life=20), "time": "t"}),
    "iterable": Run(from_an_iterable),
    "pipe": Run(from_a_pipe),
    "kafka": Run(from_a_topic([1])),
    "kafka_partitions": Run(
        from_a_topic([0, 2, 3]),
        lambda: AGED | {"id": "kafka.key", "time": "kafka.timestamp", "ignore": ["id", "t"]},
    ),
    "arrow": Run(from_a_table("in.arrow"), lambda: AGED),
    "gzip": Run(from_gzip),
    "killed": Run(IN_JSONL, lambda: AGED),
    "held": Run(IN_JSONL, lambda: AGED | DECISION | {"hold_labels": True}, disorderly),
    "silence": Run(
        from_a_file("in.csv"),
        lambda: DECISION | {"max_age": 9, "silence_means": "a", "ignore": ["t"]},
        disorderly,
        "out.tsv",
    ),
    "labels": Run(from_two_files, lambda: AGED, disorderly),
    "untidy": Run(
        from_a_file("in.txt"),
        lambda: {"time": "t", "max_age": "2d", "text": "body", "missing": "tbd"},
        untidy,
    ),
    "nested": Run(IN_JSONL, lambda: {"text": "tags", "ignore": "user.size"}, nested),
    "gap": Run(IN_JSONL, lambda: AGED | {"model": nb.NaiveBayes(half_life=20)}, with_a_gap),
    "followed": Run(from_a_log, dict, ending_with_events),
    "moved_on": Run(from_the_next_file),
    "begun_by_0.1": Run(from_the_first_release, lambda: AGED),
    "predict_csv": Predict(from_a_file("in.csv"), "out.csv"),
    "predict_pipe": Predict(from_a_pipe, "out.jsonl"),
    "stream": Calls(
        lambda: {"model": nb.NaiveBayes({"body": nb.Text()}, half_life="1m"), "max_age": "12s"},
        lambda y, key: cases.ODD_LABELS[2 * "abc".index(y) + int(key[1:]) % 2],
        lambda key: {0: int(key[1:]) % 5, ("t", 1): key[-1].encode(), "in": {"ner": key[-1]}},
    ),
    "stream_held": Calls(lambda: DECISION | {"max_age": 8, "silence_means": "a", "max_waiting": 9}),
    "stream_many_classes": Calls(dict, lambda y, key: int(key[1:]) % 25),
    "serve": Serve(f"{READING} --max-age 12 --half-life 40", checkpointed=30),
    "serve_journal": Serve(f"{READING} --max-age 12 --silence-means a --positive b"),
}
