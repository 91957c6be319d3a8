"""Train on a Spark DataFrame or a stream, and score either. See docs/clusters.md.

Nothing here uses an RDD or a SparkContext, which Spark Connect lacks. In the examples, `spark`
is your SparkSession.
"""

from __future__ import annotations

import functools
import itertools
import operator
import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stream_nb.errors import brief, import_extra
from stream_nb.options import Option
from stream_nb.shards.backends import require_same_release
from stream_nb.shards.backends.spark import FAN_IN, receiving_errors, sending_errors
from stream_nb.shards.frames import FrameScoring, FrameTraining
from stream_nb.shards.micro_batches import MicroBatches

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.shards.partial import Partial

__all__ = ["predict", "train", "train_stream"]

_types = import_extra("pyspark.sql.pandas.types", "spark")
_cloudpickle = import_extra("pyspark.cloudpickle", "spark")

_Batches = Iterator[pa.RecordBatch]
_RESULTS = "result binary"  # the schema of pickled `Partial`s
_GLOB_CHARACTER = re.compile(r"[][{}*?\\]")  # Spark's readers take any path for a pattern.


def train(
    frame: Any,
    model: Model | None = None,
    *,
    label: str,
    weight: str | None = None,
    time: str | None = None,
    **reading: Any,
) -> Model:
    """Learn each partition where it is, and merge the results as a tree.

    Parameters
    ----------
    frame
        Every column but `label`, `weight` and `time` is a feature.
    model
        Gives the settings, and whatever it has learned is added to. It is not changed. If it was
        trained on files, the frame is read as they were.
    label, weight, time
        The columns that hold each row's class, weight and time.
    **reading
        The fields of `ReadOptions`, such as `ignore=["id"]` or `missing=["-999"]`.

    Examples
    --------
    >>> events = spark.createDataFrame([(150, "apple"), (20, "plum")], ["mass", "fruit"])
    >>> train(events, label="fruit").class_counts
    {'apple': 1.0, 'plum': 1.0}
    """
    if frame.isStreaming:
        raise ValueError("this frame is a stream, which stream_nb.spark.train_stream learns")
    roles = {"label": label, "weight": weight, "time": time}
    training = FrameTraining(model, frame.columns, roles, reading)
    _check(frame, training.reads)
    total = training.total(functools.partial(_learn, frame, as_tree=True))
    return training.result(total, "a Spark DataFrame")


def train_stream(
    frame: Any,
    model: Model | None = None,
    *,
    label: str,
    path: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    weight: str | None = None,
    time: str | None = None,
    **reading: Any,
) -> Any:
    """A `DataStreamWriter` that, once started, learns each micro-batch once and saves the model.

    Parameters
    ----------
    frame
        A streaming frame. Every column but `label`, `weight` and `time` is a feature.
    model
        What to start from, as in `train`. Once `path` holds a model, the query goes on from that.
    label, weight, time
        The columns that hold each row's class, weight and time.
    path
        The path or URI of the snapshot, which Spark's driver replaces after each batch.
    checkpoint
        Spark's `checkpointLocation`. It and the snapshot belong together.
    **reading
        The fields of `ReadOptions`, such as `ignore=["id"]` or `missing=["-999"]`.

    Examples
    --------
    >>> import os
    >>> arrivals, path, checkpoint = map(os.path.abspath, ["in", "model.arrow", "checkpoint"])
    >>> batch = spark.createDataFrame([(150, "apple"), (20, "plum")], ["mass", "fruit"])
    >>> batch.write.parquet(arrivals)
    >>> events = spark.readStream.schema(batch.schema).parquet(arrivals)
    >>> writer = train_stream(events, label="fruit", path=path, checkpoint=checkpoint)
    >>> writer.trigger(availableNow=True).start().awaitTermination()
    >>> nb.load(path).class_counts
    {'apple': 1.0, 'plum': 1.0}
    """
    if not frame.isStreaming:
        raise ValueError("this frame is not a stream, so stream_nb.spark.train learns it")
    roles = {"label": label, "weight": weight, "time": time}
    training = FrameTraining(model, frame.columns, roles, reading)
    batches = MicroBatches(training, os.fspath(path))
    _check(frame, training.reads)
    folder, query = os.fspath(checkpoint), ""
    metadata = _GLOB_CHARACTER.sub(r"\\\g<0>", folder) + "/metadata"

    def add(batch: Any, number: int) -> None:
        nonlocal query
        if not query or number == 0:  # On Connect, a batch cannot tell which query it is from.
            query = batch.sparkSession.read.schema("id string").json(metadata).head().id
        if not batches.add(query, number, functools.partial(_learn, batch, as_tree=False)):
            batch.write.format("noop").mode("append").save()  # A join must still keep its state.

    return frame.writeStream.foreachBatch(add).option("checkpointLocation", folder)


def predict(frame: Any, model: Model, **options: Any) -> Any:
    """The frame, lazily, with a column `prediction` and one `probability_CLASS` for each class.

    Parameters
    ----------
    frame
        It may be a stream. Its columns are matched to the model's features, and read, as a Parquet
        file's would be.
    model
        It is not changed.
    **options
        `positive`, `threshold`, `min_probability` and `top` set the decision, as in `nb.predict`.
        Where there is no answer, or a probability is not among the `top`, the cell is null. The
        rest are the fields of `ReadOptions`, and come before what the model remembers.

    Examples
    --------
    >>> events = spark.createDataFrame([(150, "apple"), (20, "plum")], ["mass", "fruit"])
    >>> model = train(events, label="fruit")
    >>> [row.prediction for row in predict(events, model).collect()]
    ['apple', 'plum']
    """
    minds_case = frame.sparkSession.conf.get("spark.sql.caseSensitive").lower() == "true"
    scoring = FrameScoring(model, frame.columns, options, str if minds_case else str.lower)
    _check(frame, scoring.reads)
    fields = [*frame.schema, *_types.from_arrow_schema(scoring.schema)]
    return _map_batches(frame, functools.partial(_beside, scoring), type(frame.schema)(fields))


def _check(frame: Any, reads: Callable[[str], bool]) -> None:
    for name, kind in _leaves(frame.schema):
        if kind in ("map", "variant") and reads(name):
            raise ValueError(
                f"the column {brief(name)} is a {kind.upper()}, which cannot be read: select its "
                f"fields as columns, or pass {Option('ignore', name)}"
            )
    _check_workers(frame.sparkSession)


def _leaves(struct: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each column's dotted name, and the name of its type or of its elements' type."""
    for field in struct:
        kind = field.dataType
        if kind.typeName() == "struct":
            yield from _leaves(kind, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, getattr(kind, "elementType", kind).typeName()


def _check_workers(session: Any) -> None:
    """Spark cannot address each executor, so a task for each core stands in for that."""

    def ask(release: Callable[[], str]) -> Iterable[str]:
        def answer(batches: _Batches) -> _Batches:
            for _ in batches:  # Spark would not reuse a worker that left its input unread.
                yield pa.record_batch({"release": [release()]})

        answers = session.range(10_000).mapInArrow(answer, "release string")
        return [row.release for row in answers.collect()]

    require_same_release(ask)


def _learn(frame: Any, training: FrameTraining, *, as_tree: bool) -> Partial:
    """Each partition's result, added up by the driver, and in a tree first by the executors."""
    sent = training.for_workers()

    def total(results: Iterable[bytes]) -> Partial:
        return functools.reduce(operator.iadd, map(pickle.loads, results), sent.empty())

    def add_up(batches: _Batches) -> Partial:
        return total(result.as_py() for batch in batches for result in batch["result"])

    results = _map_batches(frame, functools.partial(_pickled, sent.learn), _RESULTS)
    if as_tree:
        groups = results.selectExpr("result", f"spark_partition_id() % {FAN_IN} AS branch")
        results = groups.repartition("branch").mapInArrow(
            functools.partial(_pickled, add_up), _RESULTS
        )
    with receiving_errors():
        return total(row.result for row in results.collect())


def _pickled(task: Callable[[_Batches], Partial], batches: _Batches) -> _Batches:
    with sending_errors():
        yield pa.record_batch({"result": [_cloudpickle.dumps(task(batches))]})


def _map_batches(frame: Any, function: Callable[[_Batches], _Batches], schema: Any) -> Any:
    """`mapInArrow`, which by itself takes a name such as `Sepal.Length` for a struct's field."""
    names = frame.columns
    numbered = frame.toDF(*(f"column_{place}" for place in range(len(names))))
    return numbered.mapInArrow(
        lambda batches: function(batch.rename_columns(names) for batch in batches), schema
    )


def _beside(scoring: FrameScoring, batches: _Batches) -> _Batches:
    """Each batch with its own scores, which come cut in other places."""
    kept, scored = itertools.tee(batches)
    scores, waiting = scoring.scores(scored), scoring.schema.empty_table()
    for batch in kept:
        while len(waiting) < len(batch):
            waiting = pa.concat_tables([waiting, pa.table(next(scores))])
        own, waiting = waiting[: len(batch)], waiting[len(batch) :]
        columns = [*batch.columns, *(column.combine_chunks() for column in own.columns)]
        yield pa.record_batch(columns, names=batch.schema.names + own.column_names)
