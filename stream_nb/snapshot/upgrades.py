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
    state = header["state"] and _add_pooling_sets(header["state"])
    return header | {"reading": FIRST_RELEASE, "state": state}


def _add_pooling_sets(state: Json) -> Json:
    """Release 0.1 had one set of weights, which was fitted as if the later views' were 0."""
    rows = state["weights"]
    for records in [row[4] for row in rows if row[:2] == ["error", '"usual"']]:
        later = ("tiles", "keywords", "phrases")
        rows = [*rows, *(["view", f'"{view}"', 0, 0, records] for view in later)]
    blend = {"losses": [0] * 5, "lasting_losses": [0] * 4, "delay": 0, "records": 0}
    return {
        "weights": rows,
        "sets": [[[value] * 6, [squares] * 4, 0, 0, 0] for _, _, value, squares, _ in rows],
        "blend": blend | {name: {"lagged": 0, "squares": 0} for name in ("overall", "recent")},
    }


def _add_marks(header: Json) -> Json:
    """Any vocabulary may hold words as 0.1 spelled them. A clock of timestamps counts seconds."""
    clock = header["clocks"].get("")
    return header | {
        "former_spellings": True,
        "counts_seconds": bool(clock) and clock["counts"] == "time" and 1e8 <= clock["now"] < 1e10,
    }


HEADER_STEPS: list[Step] = [_add_reading, _add_marks]
FORMAT_VERSION = len(HEADER_STEPS) + 1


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
