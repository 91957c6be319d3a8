"""Train on a Dask DataFrame, and score one. See docs/clusters.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stream_nb.errors import import_extra
from stream_nb.shards.backends.dask import add_all, check_workers, current_client, tree
from stream_nb.shards.frames import FrameScoring, FrameTraining
from stream_nb.shards.partial import Partial

if TYPE_CHECKING:
    from stream_nb.models.model import Model

__all__ = ["predict", "train"]

_dask = import_extra("dask", "dask")
_pandas = import_extra("pandas", "dask")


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
    >>> import dask.dataframe as dd
    >>> events = dd.from_dict({"mass": [150, 20], "fruit": ["apple", "plum"]}, npartitions=2)
    >>> train(events, label="fruit").class_counts
    {'apple': 1.0, 'plum': 1.0}
    """
    roles = {"label": label, "weight": weight, "time": time}
    training = FrameTraining(model, frame.columns, roles, reading)
    check_workers(current_client())

    def learn_partitions(training: FrameTraining) -> Partial:
        shared, learn = _opaque(training.for_workers()), _dask.delayed(FrameTraining.learn)
        leaves = [learn(shared, [partition]) for partition in frame.to_delayed()]
        total: Partial = tree(leaves, _dask.delayed(add_all)).compute()
        return total

    return training.result(training.total(learn_partitions), "a Dask DataFrame")


def predict(frame: Any, model: Model, **options: Any) -> Any:
    """The frame, lazily, with a column `prediction` and one `probability_CLASS` for each class.

    Parameters
    ----------
    frame
        Its columns are matched to the model's features, and read, as a Parquet file's would be.
    model
        It is not changed.
    **options
        `positive`, `threshold`, `min_probability` and `top` set the decision, as in `nb.predict`.
        Where there is no answer, or a probability is not among the `top`, the cell is null. The
        rest are the fields of `ReadOptions`, and come before what the model remembers.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> events = dd.from_dict({"mass": [150, 20], "fruit": ["apple", "plum"]}, npartitions=2)
    >>> model = train(events, label="fruit")
    >>> predict(events, model).compute()["prediction"].tolist()
    ['apple', 'plum']
    """
    scoring = FrameScoring(model, frame.columns, options)
    check_workers(current_client())
    may_abstain = options.get("min_probability") is not None
    meta = _beside(frame._meta, scoring.schema.empty_table(), may_abstain)
    return frame.map_partitions(_score, _opaque(scoring), may_abstain, meta=meta)


def _opaque(value: object) -> Any:
    """One node of the graph, which Dask neither searches for collections nor copies per task."""
    return _dask.delayed(value, traverse=False)


def _score(partition: Any, scoring: FrameScoring, may_abstain: bool) -> Any:
    scores = pa.Table.from_batches(scoring.scores([partition]), scoring.schema)
    return _beside(partition, scores, may_abstain)


def _beside(partition: Any, scores: pa.Table, may_abstain: bool) -> Any:
    columns = {name: column.array for name, column in scores.to_pandas().items()}
    if may_abstain:  # NumPy's integers and booleans have no null.
        columns["prediction"] = _pandas.arrays.ArrowExtensionArray(scores["prediction"])
    return partition.assign(**columns)
