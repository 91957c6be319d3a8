"""Reads and edits a state folder from outside its stream."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_nb.alarms.watch import Watch, WatchState
from stream_nb.errors import StateError
from stream_nb.families import Ignore
from stream_nb.location.disk import PRIVATE, atomic_writer
from stream_nb.models import from_arrow
from stream_nb.models.editing import as_keys, columns_named
from stream_nb.models.forgetting import Forgotten
from stream_nb.notices import Code, Notices
from stream_nb.outputs.outputs import OWN_REJECTS
from stream_nb.snapshot.arguments import decode
from stream_nb.streams import editing
from stream_nb.streams.assembly import StreamParts
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.folder import Checkpoint, StateFolder
from stream_nb.streams.job import JobState
from stream_nb.streams.parts import MetricsState, ModelState, RoomState
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesPart, ProfilesState
from stream_nb.streams.recovery import recover, replayed
from stream_nb.streams.summary import Summary
from stream_nb.streams.versions import VersionsState, roll_back

if TYPE_CHECKING:
    from stream_nb.models.model import Model

SILENCE_EDITED = Code(
    "silent label edited", "silence has meant {subject!r}: change {option[silence_means]} to match"
)


def saved_summary(path: str | os.PathLike[str]) -> Summary | None:
    """Return the summary of a stream, with all that its journal holds, even while it is live.

    Anything but the folder of a stream gives None.
    """
    if not os.path.isdir(path):
        return None
    with _reading(path) as checkpoints, checkpoints.validating():
        if (saved := checkpoints.saved) is None or "model" not in saved:
            return None
        stream = replayed(checkpoints)
        fields: dict[str, Any] = {"source": os.fspath(path), "resumed_at": 0, "seconds": 0.0}
        fields |= saved.state("job", JobState).summary if "job" in saved else {}
        if stream is not None:
            return dataclasses.replace(stream.summary(), **fields, model=_as_loaded(stream))
        metrics, performance = saved.state("metrics", MetricsState), Performance()
        labels = list(map(decode, metrics.scoreboard["labels"]))
        performance.restore(metrics.performance, len(labels))
        fields |= saved.state("waiting_room", RoomState).counts
        fields["versions"] = VersionsState(**saved.parts.get("versions", {})).listed()
        model = saved.state("model", ModelState).snapshot
        if "watch" in saved:
            watch = Watch(model, lambda _: None)
            watch.restore(saved.state("watch", WatchState))
            fields["alarms"] = watch.alarms()
        if "profiles" in saved:
            profiles = ProfilesPart(model)
            profiles.restore(saved.state("profiles", ProfilesState))
            fields["profiles"] = profiles.busiest(labels)
        return Summary(
            model=model,
            records=metrics.records,
            predicted=metrics.predicted,
            rejected=metrics.rejected,
            **fields,
            **performance.figures(labels, decode(metrics.positive)),
        )


def journaled_model(path: str | os.PathLike[str]) -> Model | None:
    """Return a folder's model as its journal leaves it, or None if that adds nothing."""
    with _reading(path) as checkpoints:
        stream = replayed(checkpoints)
        return None if stream is None else _as_loaded(stream)


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[Checkpoints]:
    with StateFolder(path).reading() as folder, closing(Checkpoints(folder, math.inf)) as saved:
        yield saved


def _as_loaded(stream: StreamParts) -> Model:
    """A stream's own model evicts at its limits, and may answer live."""
    return from_arrow(stream.summary().model.to_arrow())


@contextmanager
def _stopped(path: str | os.PathLike[str]) -> Iterator[tuple[StateFolder, Checkpoint]]:
    """Lock a folder, and give its checkpoint with all that its journal held."""
    with StateFolder(path) as folder:
        recover(folder)
        if (saved := folder.load()) is None or "model" not in saved:
            raise StateError(f"{folder.path} holds no checkpoint of a model")
        yield folder, saved


def rollback_state(path: str | os.PathLike[str], to: int) -> tuple[int, int]:
    """Do as `Stream.rollback` to a stopped stream. Return the version, and the one to undo it."""
    with _stopped(path) as (folder, saved):
        restored = roll_back(folder, saved, to)
        folder.save(saved)
        return restored, saved.state("metrics", MetricsState).learned


def edit_state(
    path: str | os.PathLike[str],
    drop_features: Iterable[Hashable] = (),
    drop_classes: Iterable[Hashable] = (),
    rename_classes: Mapping[Hashable, Hashable] | None = None,
    drop_values: Mapping[Any, Iterable[Hashable]] | None = None,
    **settings: Any,
) -> Model:
    """Edit a stopped stream's model. Its events, metrics, profiles and versions follow."""
    drop_classes, renamed = as_keys(drop_classes), dict(rename_classes or {})
    with _stopped(path) as (folder, saved):
        with folder.validating():
            model = saved.state("model", ModelState).snapshot
            room = saved.state("waiting_room", RoomState)
            fields = list(map(decode, room.known_fields))
        dropped = dict.fromkeys(columns_named(model.core, model.arguments, drop_features), Ignore())
        forgotten = Forgotten(model, drop_values, fields) if drop_values else None

        def edit(checkpoint: Checkpoint) -> None:
            state = checkpoint.state("model", ModelState)
            # A version may be from before a class came. Fixed priors name them all.
            priors = state.snapshot.arguments.get("priors")
            known = {*state.snapshot.classes, *(priors if isinstance(priors, dict) else ())}
            gone = [y for y in drop_classes if y in known or checkpoint is saved]
            names = {y: new for y, new in renamed.items() if y in known or checkpoint is saved}
            state.snapshot = state.snapshot.edited(dropped, gone, names, settings, forgotten)
            checkpoint.put("model", state)
            with folder.validating():
                editing.drop_features(checkpoint, state.snapshot.core.ignored.__contains__)
                if forgotten is not None:
                    editing.drop_values(checkpoint, forgotten)

        edit(saved)
        with folder.validating():
            editing.settle_labels(saved)
        if fates := dict.fromkeys(drop_classes) | renamed:
            with folder.validating():
                editing.rename_classes(saved, fates)
            if (silence := room.holding.get("silence_means")) in [*map(str, fates)]:
                Notices().add(SILENCE_EDITED, silence)
        editing.edit_versions(folder, saved, edit)
        folder.save(saved, waits=True)
        folder.delete(folder.journals().values(), waits=True)
        if forgotten is not None and forgotten.values:
            _drop_lines(folder.path / OWN_REJECTS, forgotten.pattern)
    return saved.state("model", ModelState).snapshot


def _drop_lines(path: Path, pattern: re.Pattern[str]) -> None:
    if path.exists():
        with open(path, "rb") as lines, atomic_writer(path, PRIVATE) as kept:
            kept.writelines(x for x in lines if not pattern.search(x.decode(errors="replace")))
