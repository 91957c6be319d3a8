"""How the snapshots of earlier releases are brought up to date.

To change a format, add a step to its list, which raises its version. A step takes the JSON of one
version and returns that of the next. Steps are never changed or removed: tests/released holds the
files that they have to open.

A view that a snapshot lacks needs no step, and opens empty. Nor does a new setting whose default
is the old behaviour. Pickles name the modules of models and families, so a class that moves has
to stay importable from where it was.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stream_nb.errors import SnapshotError, brief
from stream_nb.records.remembered import FIRST_RELEASE

Json = dict[str, Any]
Step = Callable[[Json], Json]


def _add_reading(header: Json) -> Json:
    return header | {"reading": FIRST_RELEASE}


HEADER_STEPS: list[Step] = [_add_reading]
FORMAT_VERSION = len(HEADER_STEPS) + 1

# Today's name for each that older snapshots have in their `family` column.
RENAMED: dict[str | None, str] = {}


def require_readable(header: Json) -> None:
    """Call before anything else is read: a newer format may differ in any other way."""
    version = header["format_version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {brief(version)}")
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"the snapshot has format version {brief(version)}, and was written by stream_nb "
            f"{brief(header.get('written_by'))}. This release reads up to version "
            f"{FORMAT_VERSION}: upgrade to a newer one"
        )


def upgraded_header(header: Json) -> Json:
    """A readable snapshot's header, as this release would have written it."""
    return _through(HEADER_STEPS, header["format_version"], header)


def _through(steps: Sequence[Step], version: int, saved: Json) -> Json:
    for step in steps[version - 1 :]:
        saved = step(saved)
    return saved
