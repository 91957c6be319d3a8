"""`load`: the model in a snapshot, or in a state folder with all that its journal holds."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stream_nb.errors import SnapshotError
from stream_nb.location import LocalPath, Location, PathOrUri
from stream_nb.models import from_arrow
from stream_nb.snapshot.files import SPARE, journals_in, read_snapshot, snapshot_file

if TYPE_CHECKING:
    from stream_nb.models.model import Model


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
    if _journals(location):
        # A stream sets itself up with `load`, and is seldom needed here.
        from stream_nb.streams.stopped import journaled_model

        if (model := journaled_model(location.path)) is not None:
            model.note_snapshot(model.to_bytes(), f"the model {location}")
            return model
    try:
        table, data = read_snapshot(location)
        model = from_arrow(table)
    except SnapshotError as error:
        has_spare = location.is_folder() and (location / SPARE).has_content()
        remedy = f". If that is damaged, copy {location / SPARE} over it" if has_spare else ""
        raise SnapshotError(f"{snapshot_file(location)}: {error}{remedy}") from None
    model.note_snapshot(data, f"the model {location}")
    return model


def version_of(location: Location) -> Hashable:
    """Return what changes whenever `load` would give another model, but for a stream's own calls.

    Those go into a map of the journal, which may leave its size and its date as they were.
    """
    journals = []
    for file in _journals(location):
        with suppress(FileNotFoundError):  # A checkpoint has just taken it over.
            journals.append(Location.parse(file).version())
    return snapshot_file(location).version(), *journals


def _journals(location: Location) -> list[Path]:
    is_folder = isinstance(location, LocalPath) and location.is_folder()
    return list(journals_in(Path(location.path)).values()) if is_folder else []
