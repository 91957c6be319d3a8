"""Tasks on Spark, which schedules and retries them. Records never pass through the JVM."""

from __future__ import annotations

import json
import operator
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from stream_nb.errors import MergeError, RecordError, SourceError, import_extra
from stream_nb.shards.backends import Advance, Item, Total, Work, require_same_release, unwatched

sql = import_extra("pyspark.sql", "spark")

_TASKS_PER_CORE = 2  # A Spark task costs far more to start than a piece does.
_MOST_PIECES_PER_TASK = 32
FAN_IN = 16
_POLL_SECONDS = 0.2

# Spark hands a worker's exception to the driver as text, deep within a Java stack trace.
_CARRIED = (SourceError, MergeError, RecordError, ValueError, TypeError, OSError)
_ENVELOPE = re.compile(r"stream_nb failed: (\[\d+, \".*\"\])")


@contextmanager
def sending_errors() -> Iterator[None]:
    """On a worker, wrap an error so that `receiving_errors` can raise it again."""
    try:
        yield
    except _CARRIED as error:
        kind = next(i for i, kind in enumerate(_CARRIED) if isinstance(error, kind))
        raise RuntimeError(f"stream_nb failed: {json.dumps([kind, str(error)])}") from None


@contextmanager
def receiving_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (envelope := _ENVELOPE.search(str(error))) is None:
            raise
        kind, message = json.loads(envelope[1])
        raise _CARRIED[kind](message) from None


def _sending(function: Callable[..., Item], *arguments: Any) -> Item:
    with sending_errors():
        return function(*arguments)


def _tree_sum(results: Any) -> Any:
    """Add up an RDD on the executors. Each task has unpickled its own operands."""
    depth = 1
    while FAN_IN**depth < results.getNumPartitions():
        depth += 1
    with receiving_errors():
        return results.treeReduce(partial(_sending, operator.iadd), depth)


class Spark:
    def __init__(self, session: Any) -> None:
        self._context = session.sparkContext
        # Spark cannot address each executor, so a task for each core stands in for that.
        cores = self._context.parallelize(range(self._context.defaultParallelism))
        require_same_release(lambda release: cores.map(release).collect())

    def map(self, task: Callable[[Work], Item], pieces: Sequence[Work]) -> list[Item]:
        spread = self._context.parallelize(
            pieces, min(len(pieces), self._context.defaultParallelism)
        )
        with receiving_errors():
            return spread.map(partial(_sending, task)).collect()

    def total(
        self, task: Callable[[Work, Advance], Total], pieces: Sequence[Work], advance: Advance
    ) -> Total:
        done = self._context.accumulator(0)

        def counted(piece: Work) -> Total:
            result = _sending(task, piece, unwatched)
            done.add(piece.size)
            return result

        wanted = _TASKS_PER_CORE * self._context.defaultParallelism
        tasks = min(len(pieces), max(wanted, len(pieces) // _MOST_PIECES_PER_TASK))
        hands = [pieces[i::tasks] for i in range(tasks)]  # Dealt in turn, as they come by size.
        with _reporting(done, advance):
            return _tree_sum(self._context.parallelize(hands, tasks).flatMap(iter).map(counted))


@contextmanager
def _reporting(accumulator: Any, advance: Advance) -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        reported, last = 0, False
        while not last:
            last = ended.wait(_POLL_SECONDS)
            done = accumulator.value
            advance(done - reported)
            reported = done

    reporter = threading.Thread(target=report)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()


def local_session(cores: int) -> Any:
    """A session on this machine and this Python, which listens on loopback only."""
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
    builder = sql.SparkSession.builder.appName("stream_nb").master(f"local[{cores}]")
    with patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable):
        return builder.config(map=settings).getOrCreate()


@contextmanager
def start(jobs: int, cluster: str | None) -> Iterator[Spark]:
    if sql.is_remote():
        raise ValueError(
            "Spark Connect cannot run tasks on files: read them as a DataFrame, and pass it to "
            "stream_nb.spark.train"
        )
    if (running := sql.SparkSession._instantiatedSession) is not None:
        if cluster not in (None, master := running.sparkContext.master):
            raise ValueError(f"this process already has a Spark session, on {master}")
        yield Spark(running)
        return
    if cluster is None:
        session = local_session(jobs)
    else:
        session = sql.SparkSession.builder.appName("stream_nb").master(cluster).getOrCreate()
    try:
        yield Spark(session)
    finally:
        session.stop()
