"""Adds snapshot files together, holding one at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from pyarrow import fs

from stream_nb.errors import MergeError, brief
from stream_nb.lineage import Lineage
from stream_nb.loading import load
from stream_nb.location import LocalPath, Location, PathsOrUris
from stream_nb.models import merge
from stream_nb.notices import Code, Notices
from stream_nb.options import Option
from stream_nb.schema import fold
from stream_nb.schema.labels import plain_spelling
from stream_nb.snapshot.files import CHECKPOINT

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.model import Model

TWINS = Code(
    "twins in a merge",
    "{first!r} and {second!r} are two {subject} in the merged model; if they are meant as one, "
    "train their files in one job or with the same reading options",
)
_CHECKPOINT = f"/{CHECKPOINT}"


def merge_snapshots(
    snapshots: PathsOrUris,
    *,
    filesystem: fs.FileSystem | None = None,
    allow_duplicates: bool = False,
) -> Model:
    """Return the sum of saved models, which are loaded one at a time.

    Raises `MergeError`, naming the file, where settings or features conflict.

    Parameters
    ----------
    snapshots
        Paths, globs, folders or URIs; or paths within `filesystem`.
    filesystem
        The `pyarrow.fs.FileSystem` that holds the paths.
    allow_duplicates
        Count a shard again that two snapshots hold. Otherwise it raises `MergeError`.

    Examples
    --------
    >>> import tempfile
    >>> import stream_nb as nb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for fruit, mass in ("apple", 150), ("plum", 20):
    ...         model = nb.NaiveBayes()
    ...         model.learn_one({"mass": mass}, fruit)
    ...         model.save(f"{folder}/{fruit}.arrow")
    ...     merge_snapshots(folder).classes
    ['apple', 'plum']
    """
    files = [
        file for each in Location.parse_all(snapshots, filesystem) for file in _snapshots(each)
    ]
    held, holders = Lineage(), dict[str, str]()
    families: dict[Hashable, tuple[Family, str]] = {}
    conflicts: list[str] = []
    loaded: list[str] = []

    def models() -> Iterator[Model]:
        for file in files:
            model = load(_with_journal(file))
            loaded.append(file.path)
            for shard in () if allow_duplicates else model.lineage:
                if twin := held.find(shard):
                    raise MergeError(
                        f"it holds {shard.name}, and so does {holders[twin.key]}; "
                        f"pass {Option('allow_duplicates')} to count that twice"
                    )
            for shard in model.lineage:
                held.add(shard)
                holders[shard.key] = file.path
            for name, family in model.families.items():
                first, holder = families.setdefault(name, (family, file.path))
                if not set(first.takes) & set(family.takes) and first != family:
                    conflicts.append(f"{brief(name)} is {first} in {holder}")
            yield model

    try:
        total = merge(models(), allow_duplicates=allow_duplicates)
    except MergeError as error:
        other = f" ({conflicts[-1]})" if conflicts else ""
        raise MergeError(f"{loaded[-1]} cannot be merged: {error}{other}") from None
    if len(files) > 1:
        notices = Notices()
        _note_twins(notices, "classes", total.classes, plain_spelling)
        _note_twins(notices, "features", total.families, lambda name: fold(str(name)))
    return total


def _note_twins(
    notices: Notices, what: str, keys: Iterable[Hashable], look: Callable[[Hashable], str]
) -> None:
    """Jobs that ran apart could not agree on one reading and one spelling of each column."""
    seen: dict[str, Hashable] = {}
    for key in keys:
        if (twin := seen.setdefault(look(key), key)) != key:
            notices.add(TWINS, what, first=twin, second=key)


def _snapshots(location: Location) -> list[Location]:
    """Of a run's state folder, only the checkpoint is a snapshot."""
    files = location.files()
    states = {f.path.removesuffix(_CHECKPOINT) for f in files if f.path.endswith(_CHECKPOINT)}
    return [
        file
        for file in files
        if file.path.endswith(_CHECKPOINT) or file.path.rpartition("/")[0] not in states
    ]


def _with_journal(file: Location) -> Location:
    """A checkpoint stands for its folder, whose journal may hold more."""
    is_state = isinstance(file, LocalPath) and file.path.endswith(_CHECKPOINT)
    return file.at(file.path.removesuffix(_CHECKPOINT)) if is_state else file
