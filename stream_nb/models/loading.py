"""Models from snapshots."""

from __future__ import annotations

import pyarrow as pa

from stream_nb.errors import SnapshotError, brief
from stream_nb.location import Location, PathOrUri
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
        model._fill(snapshot)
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


def load(path: PathOrUri) -> Model:
    """The model in a snapshot file, or the latest one in a run's state folder.

    Parameters
    ----------
    path
        A path, or a URI such as `s3://bucket/model.arrow`. A folder can be read while its run is
        live.

    Examples
    --------
    >>> import tempfile
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 130}, "apple")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/fruit.arrow")
    ...     nb.load(f"{folder}/fruit.arrow").class_counts
    {'apple': 1.0}
    """
    location = Location.parse(path)
    try:
        table, data = files.read_snapshot(location)
        model = from_arrow(table)
    except SnapshotError as error:
        raise SnapshotError(f"{location}: {error}") from None
    model.note_snapshot(data, f"the model {location}")
    return model
