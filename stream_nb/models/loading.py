"""Models from snapshots."""

from __future__ import annotations

import pyarrow as pa

from stream_nb.errors import brief
from stream_nb.models.model import KINDS, Model
from stream_nb.snapshot import files
from stream_nb.snapshot.arguments import decode
from stream_nb.snapshot.reading import Snapshot, refusing_damage


def from_arrow(table: pa.Table) -> Model:
    """The model that `to_arrow` described. Raises SnapshotError if the table has been altered.

    Parameters
    ----------
    table
        A snapshot, with the metadata of its schema.

    Examples
    --------
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 130}, "apple")
    >>> nb.from_arrow(model.to_arrow()).class_counts
    {'apple': 1.0}
    """
    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    if not isinstance(table, pa.Table):
        raise TypeError(f"a snapshot is an Arrow table, not {type(table).__name__}")
    with refusing_damage():
        snapshot = Snapshot(table)
        settings = snapshot.header["settings"]
        if (kind := KINDS.get(settings["model"])) is None:
            raise ValueError(f"it holds an unknown kind of model, {brief(settings['model'])}")
        model = kind(**{name: decode(value) for name, value in settings["arguments"].items()})
        model.fill(snapshot)
        return model


def from_bytes(data: bytes) -> Model:
    """The model that `to_bytes` wrote.

    Parameters
    ----------
    data
        The content of a snapshot file.

    Examples
    --------
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 130}, "apple")
    >>> nb.from_bytes(model.to_bytes()).class_counts
    {'apple': 1.0}
    """
    return from_arrow(files.table_from_bytes(data))
