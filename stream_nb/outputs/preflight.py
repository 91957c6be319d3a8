"""The one check of a command's inputs and outputs, made before any work and any write."""

from __future__ import annotations

import csv
import json
import os
import re
import stat
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.location import LocalPath, Location, PathOrUri, Topic, local_path
from stream_nb.location.disk import SHARED
from stream_nb.options import Option
from stream_nb.outputs.tables import holds_predictions, is_table
from stream_nb.outputs.writers import PREDICTION_FIELDS, REJECT_FIELDS, delimiter_of
from stream_nb.snapshot.files import CHECKPOINT
from stream_nb.sources import ARROW_FILE_MAGIC, is_same_topic

_LINES = {"out": (PREDICTION_FIELDS, "predictions"), "rejects": (REJECT_FIELDS, "rejected records")}
_FIRST_LINE_BYTES = 16 << 20
# These are read whole before the other is written.
_MAY_COINCIDE = ({"base", "model"}, {"snapshot", "model"}, {"base", "checkpoint"})


def check_files(
    inputs: Mapping[str, Any],
    *,
    state: PathOrUri | None = None,
    kafka: Mapping[str, Any] | None = None,
    keep: Collection[str] = (),
    **outputs: PathOrUri | None,
) -> dict[str, Location]:
    """Refuse outputs that cannot be written, or that would destroy data or feed an input.

    `inputs` gives each role, such as "source", a location or a list of globs and folders. Anything
    else, such as records or None, is passed over. The outputs are `out`, `rejects`, `model`,
    `plot` and `cache`. Write to the locations that are returned, which are no more readable than
    the inputs. An earlier `out` may have the columns to `keep`.
    """
    read = [(role, file) for role, given in inputs.items() for file in _files_of(given)]
    mode = _widest_mode([file for role, file in read if role != "settings"])
    written = {
        option: replace(Location.parse(where, stores=option in ("model", "cache")), mode=mode)
        for option, where in outputs.items()
        if where is not None
    }
    folder = None if state is None else local_path(state)
    kept = [] if folder is None else [("checkpoint", folder / CHECKPOINT)]
    roles = [("output" if option == "out" else option, file) for option, file in written.items()]
    _refuse_clashes([*read, *kept, *roles], kafka or {})
    for option, target in written.items():
        if option in _LINES and target.is_stream:
            continue
        if isinstance(target, Topic):
            local_path(target)
        if option == "cache":
            continue
        is_rewritten = option in _LINES and os.path.isfile(target.path)  # in place
        if not (is_rewritten or _is_in_new_folder(target, folder)):
            target.require_writable()
        if what := _obstacle(option, target, keep):
            raise ValueError(
                f"{Option(option, target.name)} would overwrite {what}; name another, or delete it"
            )
    return written


def _files_of(given: Any) -> Iterator[Location]:
    """A state folder stands for its checkpoint. A missing input is left to whatever reads it."""
    is_list = isinstance(given, list | tuple)
    for where in takewhile(_is_location, given if is_list else [given]):
        location = Location.parse(where)
        if not isinstance(location, LocalPath) or location.is_stream:
            yield location
        elif (location / CHECKPOINT).has_content():
            yield location / CHECKPOINT
        elif is_list and not location.has_content():
            with suppress(SourceError):
                yield from location.files()
        else:
            yield location


def _is_location(given: object) -> bool:
    return isinstance(given, str | os.PathLike | Location)


def _widest_mode(inputs: list[Location]) -> int:
    """Leave out the permissions of whoever cannot read every local file among the inputs."""
    mode = SHARED
    for path in (location.path for location in inputs if isinstance(location, LocalPath)):
        with suppress(OSError):
            status = os.stat(0 if path == "-" else path)
            if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IROTH:
                is_our_group = status.st_mode & stat.S_IRGRP and status.st_gid == os.getegid()
                mode &= 0o660 if is_our_group else 0o600
    return mode


def _refuse_clashes(roles: list[tuple[str, Location]], kafka: Mapping[str, Any]) -> None:
    holders: dict[Hashable, dict[str, None]] = {}
    topics: list[str] = []
    for role, location in roles:
        if isinstance(location, Topic):
            topics.append(address := location.path)
            identity: Hashable = next(t for t in topics if is_same_topic(t, address, kafka))
        elif location.is_stream:
            continue
        else:
            identity = location.identity()
        for other in holders.setdefault(identity, {}):
            if other != role and {other, role} not in _MAY_COINCIDE:
                raise ValueError(f"{location} cannot be both the {other} and the {role}")
        holders[identity][role] = None


def _is_in_new_folder(target: Location, state: Location | None) -> bool:
    """The state folder is made before any output is."""
    parent = os.path.dirname(os.path.abspath(target.path))
    return state is not None and not state.is_folder() and parent == os.path.abspath(state.path)


def _other_than_lines(
    target: Location, fields: re.Pattern[str], kind: str, keep: Collection[str]
) -> str | None:
    delimiter = delimiter_of(target) or ","
    if not os.path.exists(target.path):
        return None
    with open(target.path, "r+b") as file:  # which also shows that it may be written
        line = file.readline(_FIRST_LINE_BYTES).decode(errors="replace")
    try:
        names = list(json.loads(line).keys())
    except (ValueError, AttributeError, RecursionError):
        names = []
        with suppress(csv.Error):
            names = next(csv.reader([line], delimiter=delimiter))
    own = [name for name in names if name not in keep and name.removeprefix("'") not in keep]
    is_earlier = not line or fields.fullmatch(",".join(own)) or fields.fullmatch(",".join(names))
    return None if is_earlier else f"a file that does not hold {kind}"


def _other_than_model(target: Location) -> str | None:
    if not target.has_content():
        return None
    with target.open() as file:
        try:
            keys = pa.ipc.open_file(file).schema.metadata or {}
        except (pa.ArrowException, OSError):
            is_torn = file.read_at(len(ARROW_FILE_MAGIC), 0) == ARROW_FILE_MAGIC
            keys = {b"stream_nb"} if is_torn else {}
    if b"stream_nb.run" in keys:
        return "a run's checkpoint"
    return None if b"stream_nb" in keys else "a file that is not a model"


def _obstacle(option: str, target: Location, keep: Collection[str]) -> str | None:
    """Say what is in an output's way, unless that is an earlier output of its kind."""
    if option == "model":
        return _other_than_model(target)
    if option == "out" and is_table(target):
        is_free = not target.has_content() or holds_predictions(target)
        return None if is_free else "a file that does not hold predictions"
    return _other_than_lines(target, *_LINES[option], keep) if option in _LINES else None
