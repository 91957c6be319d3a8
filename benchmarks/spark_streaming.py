"""A backlog in a real broker on the same machine, in four micro-batches on a warm JVM.

Both queries parse it with `from_json`. Ours also learns each batch and saves the model.
"""

import importlib.util
import os
import tempfile
import time

import brokers
from harness import Result, best_of_turns, compare, main
from kafka_speed import fill
from run_speed import CATEGORIES, NUMBERS

import stream_nb as nb

BATCHES = 4
WARM_UP_ROWS = 100_000


def events(session, address: str, topic: str, rows: int):
    from pyspark.sql import functions

    options = {"kafka.bootstrap.servers": address, "subscribe": topic}
    options |= {"startingOffsets": "earliest", "maxOffsetsPerTrigger": rows // BATCHES}
    messages = session.readStream.format("kafka").options(**options).load()
    columns = [f"{name} double" for name in NUMBERS]
    columns += [f"{name} string" for name in (*CATEGORIES, "label")]
    parsed = functions.from_json(messages.value.cast("string"), ", ".join(columns))
    return messages.select(parsed.alias("event")).select("event.*")


def seconds_to_drain(writer, rows: int) -> float:
    started = time.perf_counter()
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    seconds = time.perf_counter() - started
    assert sum(progress.numInputRows for progress in query.recentProgress) == rows
    return seconds


def discard(frame, rows: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        writer = frame.writeStream.format("noop").option("checkpointLocation", folder)
        return seconds_to_drain(writer, rows)


def learn(frame, rows: int) -> float:
    from stream_nb.spark import train_stream

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.arrow"
        writer = train_stream(frame, label="label", path=path, checkpoint=f"{folder}/spark")
        seconds = seconds_to_drain(writer, rows)
        assert sum(nb.load(path).class_counts.values()) == rows
    return seconds


def measure(quick: bool) -> list[Result]:
    if importlib.util.find_spec("pyspark") is None:
        return [Result("Structured Streaming", "not run: the spark extra is not installed")]
    if not brokers.JARS:
        return [Result("Structured Streaming", f"not run: {brokers.NO_JARS}")]
    from stream_nb.shards.backends.spark import local_session

    sizes = {"warm-up": WARM_UP_ROWS, "backlog": 2_000_000}
    if quick:
        sizes = dict.fromkeys(sizes, 20_000)
    rows, cores = sizes["backlog"], len(os.sched_getaffinity(0))
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"--jars '{brokers.JARS}/spark/*.jar' pyspark-shell"
    with brokers.real_broker() as broker, local_session(cores) as session:
        for topic, size in sizes.items():
            fill(broker, topic, size)
        warm_up, backlog = (events(session, broker.address, *each) for each in sizes.items())
        for sink in discard, learn:
            sink(warm_up, sizes["warm-up"])
        theirs, ours = best_of_turns(
            lambda: discard(backlog, rows), lambda: learn(backlog, rows), rounds=1 if quick else 2
        )
    work = f"`train_stream` on {rows:,} JSON events"
    return [compare(work, ours, "the `noop` sink", theirs)]


if __name__ == "__main__":
    main(measure)
