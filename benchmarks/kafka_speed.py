"""A backlog in 4 partitions of Apache Kafka, beside two loops of confluent-kafka.

Each is a whole process with the same client settings, on the broker's machine. River is timed on
20,000 events and scaled up.
"""

import itertools
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import brokers
from harness import Result, best_of_turns, compare, main
from run_speed import CATEGORIES, DISTINCT_ROWS, NUMBERS, records, whole_process

from stream_nb.sources.transport.kafka.feed import DEFAULTS

TOPIC = "backlog"

CONNECT = """
import json, sys, time
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

settings, topic, partitions, left, folder, numbers, categories = json.loads(sys.argv[1])
consumer = Consumer(settings)
consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(partitions)])
"""

ONLY_CONSUMING = f"""{CONNECT}
while left:
    left -= len(consumer.consume(min(left, 10_000), 1))
print(0)
"""

# River has no model for mixed records, so its users add up two, counting the prior once.
AROUND_RIVER = f"""{CONNECT}
import math, os, pickle
from river import metrics, naive_bayes

gaussian, categorical = naive_bayes.GaussianNB(), naive_bayes.CategoricalNB()
accuracy, offsets = metrics.Accuracy(), {{}}
started = saved = time.perf_counter()
while left:
    for message in consumer.consume(min(left, 1000), 1):
        record = json.loads(message.value())
        x = {{name: record[name] for name in numbers if record[name] is not None}}
        z = {{name: record[name] for name in categories}}
        scores = gaussian.joint_log_likelihood(x)
        for label, score in categorical.joint_log_likelihood(z).items():
            scores[label] += score - math.log(gaussian.p_class(label))
        accuracy.update(record["label"], max(scores, key=scores.get, default=None))
        gaussian.learn_one(x, record["label"])
        categorical.learn_one(z, record["label"])
        offsets[message.partition()] = message.offset() + 1
        left -= 1
    if time.perf_counter() - saved > 1:
        with open(folder + "/river.tmp", "wb") as state:
            pickle.dump((gaussian, categorical, accuracy, offsets), state)
        os.replace(folder + "/river.tmp", folder + "/river.pickle")
        saved = time.perf_counter()
print(time.perf_counter() - started)
"""


def fill(broker: brokers.Cluster, topic: str, rows: int) -> str:
    """Make a topic of mixed records as JSON, and give its URI."""
    uri = broker.create(topic)
    values = itertools.cycle(map(json.dumps, records(min(rows, DISTINCT_ROWS))))
    messages = ({"value": next(values), "partition": i % brokers.PARTITIONS} for i in range(rows))
    broker.produce(topic, messages)
    return uri


def ours(uri: str, rows: int, folder: Path) -> tuple[float, float]:
    flags = "--label", "label", "--state", folder / f"state-{time.time_ns()}", "--json"
    seconds, peak, output = whole_process(folder, "-m", "stream_nb", "run", uri, *flags)
    assert json.loads(output)["learned"] == rows
    return seconds, peak


def peer(script: str, broker: brokers.Cluster, rows: int, timed_rows: int, folder: Path) -> float:
    """Its start-up, plus its time on a slice scaled to all the rows."""
    settings = broker.settings | DEFAULTS | {"enable.auto.commit": False}
    arguments = settings, TOPIC, brokers.PARTITIONS, timed_rows, str(folder), NUMBERS, CATEGORIES
    seconds, _, output = whole_process(folder, "-c", script, json.dumps(arguments))
    return seconds + float(output) * (rows / timed_rows - 1)


def measure(quick: bool) -> list[Result]:
    work = "`run --state` on Kafka"
    if not brokers.JARS:
        return [Result(work, brokers.NO_JARS)]
    rows, timed_rows, rounds = (50_000, 1000, 2) if quick else (2_000_000, 20_000, 4)
    with tempfile.TemporaryDirectory() as temporary, brokers.real_broker() as broker:
        folder, uri = Path(temporary), fill(broker, TOPIC, rows)
        (seconds, peak), river, consuming = best_of_turns(
            partial(ours, uri, rows, folder),
            partial(peer, AROUND_RIVER, broker, rows, timed_rows, folder),
            partial(peer, ONLY_CONSUMING, broker, rows, rows, folder),
            rounds=rounds,
        )
    work += f", {rows:,} JSON events"
    return [
        compare(work, seconds, "a loop around River", river),
        compare(work, seconds, "only consuming", consuming),
        Result("its peak memory", f"{peak:.0f} MB"),
    ]


if __name__ == "__main__":
    main(measure)
