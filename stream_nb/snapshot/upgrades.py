"""How the snapshots of earlier releases are brought up to date.

To change the format, add a step to the list, which raises its version. A step takes the header of
one version, with its table, and returns that of the next. Steps are never changed or removed:
tests/released holds the files that they have to open.

A view that a snapshot lacks needs no step, and opens empty. Nor does a new setting whose default
is the old behaviour. Pickles name the modules of models and families, so a class that moves has
to stay importable from where it was.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from stream_nb.errors import SnapshotError, brief

Json = dict[str, Any]
Step = Callable[[Json, pa.Table], Json]


_NEVER_IN_A_WORD = re.compile(r"[A-Z!-#%-/:-@\[-^`{-~]")


def _add_reading(header: Json, table: pa.Table) -> Json:
    state = header["state"] and _add_pooling_sets(header["state"])
    reading = {"missing": [], "decimal": [], "columns": {}, "splits_lists": True}
    return header | {"reading": reading, "state": state}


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


def _add_schema_and_marks(header: Json, table: pa.Table) -> Json:
    return _add_openings(_add_marks(_add_schema(_unset_nominal(header), table)))


def _add_openings(header: Json) -> Json:
    """A shard had only a name, which was a phrase unless it was a file's."""
    shards = {
        key: {"name": name, "opening": None if re.match("(a|the) ", name) else []}
        for key, name in header["shards"].items()
    }
    return header | {"shards": shards}


def _unset_nominal(header: Json) -> Json:
    """The default family of strings was written out. It is now None, which reads free text too."""
    settings = header["settings"]
    default = {"family": "Categorical", "alpha": 1, "buckets": None, "max_categories": 100_000}
    if settings["arguments"].get("nominal") != default:
        return header
    return header | {
        "settings": settings | {"arguments": settings["arguments"] | {"nominal": None}}
    }


def _add_marks(header: Json) -> Json:
    """Any vocabulary may hold words as 0.1 spelled them. A clock of timestamps counts seconds."""
    clock = header["clocks"].get("")
    return header | {
        "former_spellings": True,
        "counts_seconds": bool(clock) and clock["counts"] == "time" and 1e8 <= clock["now"] < 1e10,
    }


def _add_schema(header: Json, table: pa.Table) -> Json:
    """A column had a list of its readings, which was empty if it had only been left out."""
    old = header["reading"] or {"missing": [], "decimal": [], "columns": {}, "splits_lists": False}
    columns = {
        name: "mixed" if len(readings) > 1 else "".join(readings) or "ignored"
        for name, readings in old["columns"].items()
    }
    split = sorted(_split_texts(header, table)) if old["splits_lists"] else []
    schema = {
        "columns": columns | dict.fromkeys(split, "split text"),
        "missing": old["missing"],
        "decimals": old["decimal"],
    }
    return {name: part for name, part in header.items() if name != "reading"} | {"schema": schema}


def _split_texts(header: Json, table: pa.Table) -> set[str]:
    """Find the texts whose every word could have come from splitting a list, as release 0.1 did."""
    arguments = header["settings"]["arguments"]
    declared = (arguments.get("features") or {"items": []})["items"]
    families = {name: family for name, family in declared if type(name) is str}
    texts, whole = set(), set()
    for batch in table.select(["family", "feature", "feature_type", "value"]).to_batches(1 << 16):
        for family, name, kind, word in zip(*batch.to_pydict().values(), strict=True):
            if family == "Text" and kind == "str":
                settings = families.get(name) or arguments.get("nominal") or {}
                has_runs = settings.get("ngrams", [1, 1])[1] > 1
                texts.add(name)
                if word and (_NEVER_IN_A_WORD.search(word) or (" " in word and not has_runs)):
                    whole.add(name)
    return texts - whole


HEADER_STEPS: list[Step] = [_add_reading, _add_schema_and_marks]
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


def upgraded_numbers(header: Json, numbers: pa.Array) -> pa.Array:
    """Before format 3 a Poisson's weights had no moments. Its block fills in those that are 0."""
    return numbers.fill_null(0.0) if header["format_version"] < 3 else numbers


def upgraded_header(header: Json, table: pa.Table) -> Json:
    """Return a readable snapshot's header, as this release would have written it."""
    for step in HEADER_STEPS[header["format_version"] - 1 :]:
        header = step(header, table)
    return header
