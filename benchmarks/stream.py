"""The flights as dicts. The bare loop is `predict_proba_one`, then `learn_one`."""

import itertools
import json
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Result, best_time, best_times, duration, main, real_data, resident_bytes

import stream_nb as nb


def per_record(flights: pa.Table, folder: Path) -> list[Result]:
    records = flights.drop_columns(["t", "label_t"]).to_pylist()
    pairs = [({k: v for k, v in r.items() if k != "label"}, r["label"]) for r in records]

    def bare() -> None:
        model = nb.NaiveBayes()
        for x, y in pairs:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    def with_ids(state: Path | None = None) -> None:
        with nb.Stream(state=state) as stream:
            for key, (x, y) in enumerate(pairs):
                stream.predict(x, id=key)
                stream.label(key, y)

    states = (folder / f"state{number}" for number in itertools.count())

    works = {
        "`predict`, then `label`": with_ids,
        "with a state folder, opened and closed": lambda: with_ids(next(states)),
        "`run` on a generator": lambda: nb.run(iter(records), "label"),
        "writing each answer as it comes": (
            lambda: nb.run(iter(records), "label", out=folder / "out.jsonl")
        ),
    }
    loop, *times = best_times(bare, *works.values(), rounds=7)
    return [
        Result(
            name,
            f"{duration(seconds / len(pairs))}: {seconds / loop:.1f} times",
            "the bare loop",
            duration(loop / len(pairs)),
            table="a record",
        )
        for name, seconds in zip(works, times, strict=True)
    ]


def real_delays(flights: pa.Table, folder: Path) -> Result:
    flights = flights.append_column("id", pa.array(range(len(flights))))
    labels = flights.select(["id", "label", "label_t"]).rename_columns(["id", "label", "t"])
    pq.write_table(flights.drop_columns(["label", "label_t"]), folder / "events.parquet")
    pq.write_table(labels.sort_by("t"), folder / "labels.parquet")
    flags = {"id": "id", "time": "t", "labels": folder / "labels.parquet", "state": folder / "s"}
    summary = nb.run(folder / "events.parquet", "label", out=folder / "late.jsonl", **flags)
    assert summary.learned == len(flights)
    return Result(
        f"`run --labels --state --out` on {len(flights):,} flights, real delays",
        f"{summary.records_per_second:,.0f} records a second; accuracy {summary.accuracy:.1%}",
    )


def waiting_checkpoint(events: int, classes: int) -> tuple[int, int]:
    """The folder's size, and the peak memory of saving it and resuming. No class is unlikely."""
    model, random = nb.NaiveBayes(), np.random.default_rng(0)
    model.learn_many(random.normal(size=(50 * classes, 5)), np.arange(50 * classes) % classes)
    with tempfile.TemporaryDirectory() as folder:
        with nb.Stream(model, state=folder) as stream:
            for key, values in enumerate(random.normal(size=(events, 5))):
                stream.predict(dict(enumerate(values.tolist())), id=key)
        del stream
        with nb.Stream(state=folder) as resumed:
            assert resumed.summary().waiting == events
        return sum(path.stat().st_size for path in Path(folder).iterdir()), resident_bytes("VmHWM")


def longest_wait(words: int, folder: Path) -> Result:
    """The worst of three checkpoints, while another thread predicts and labels without a pause."""
    model = nb.NaiveBayes(features={"text": nb.Text()})
    for start in range(0, words, 1000):
        model.learn_one({"text": [f"word{n}" for n in range(start, start + 1000)]}, start % 2000)
    readings, keys = [], itertools.count()
    with nb.Stream(model, state=folder / "words", checkpoint_every=1e6) as stream:
        quiet = best_time(stream.checkpoint, rounds=2)
        for _ in range(3):
            saver, longest = threading.Thread(target=stream.checkpoint), 0.0
            started = latest = time.perf_counter()
            saver.start()
            while saver.is_alive():
                stream.predict({"text": "word1 word2000"}, id=(key := next(keys)))
                stream.label(key, 0)
                longest = max(longest, -latest + (latest := time.perf_counter()))
            readings.append((longest, latest - started))
    longest, busy = map(max, zip(*readings, strict=True))
    return Result(
        f"the longest wait while {words:,} words are checkpointed",
        f"{duration(longest)} (checkpoint: {duration(busy)}, or {duration(quiet)} if idle)",
    )


def only_positives(bank: pa.Table, folder: Path) -> Result:
    """A row a minute. Only those who said yes are labelled, within ten hours."""
    random, records = np.random.default_rng(0), []
    for key, record in enumerate(bank.to_pylist()):
        if record.pop("label") == "yes":
            records.append({"id": key, "t": 60 * key + random.uniform(1, 36_000), "label": "yes"})
        records.append(record | {"id": key, "t": 60 * key})
    source, out = folder / "bank.jsonl", folder / "bank-out.jsonl"
    records.sort(key=lambda record: record["t"])
    source.write_text("".join(json.dumps(record) + "\n" for record in records))
    flags = {"id": "id", "time": "t", "max_age": "12h", "silence_means": "no", "out": out}
    summary = nb.run(source, "label", model=nb.AdaptiveBayes(), **flags)
    lines = map(json.loads, out.read_text().splitlines())
    said = np.array([line["probabilities"].get("yes", 0) for line in lines])
    truth = np.array(bank["label"].to_pylist()) == "yes"
    return Result(
        "bank_marketing, only positives labelled, `--adaptive --silence-means no`",
        f"AUC {summary.roc_auc:.3f}; mean probability {said.mean():.3f}, "
        f"true rate {truth.mean():.3f}",
    )


def measure(quick: bool) -> list[Result]:
    results, events = [], 5000 if quick else 100_000
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if (flights := real_data("flights")) is not None:
            results += per_record(flights[: 2000 if quick else 50_000], folder)
            results.append(real_delays(flights[:events] if quick else flights, folder))
        results.append(longest_wait(100_000 if quick else 2_600_000, folder))
        if (bank := real_data("bank_marketing")) is not None:
            results.append(only_positives(bank, folder))
    for classes in 100, 1000:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            size, peak = alone.submit(waiting_checkpoint, events, classes).result()
        work = f"{events:,} waiting events of 5 floats, {classes:,} classes"
        results.append(Result(work, f"{size / 1e6:.1f} MB saved, {peak / 1e6:,.0f} MB in memory"))
    return results


if __name__ == "__main__":
    main(measure)
