"""Reads and edits a state folder from outside its stream."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from stream_nb.alarms.watch import Watch, WatchState
from stream_nb.errors import StateError
from stream_nb.models import from_arrow
from stream_nb.notices import Code, Notices
from stream_nb.snapshot.arguments import decode
from stream_nb.streams import editing
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.folder import StateFolder
from stream_nb.streams.job import JobState
from stream_nb.streams.parts import MetricsState, ModelState, RoomState
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesPart, ProfilesState
from stream_nb.streams.recovery import recover, replayed
from stream_nb.streams.stream import Stream
from stream_nb.streams.summary import Summary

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
        stream = replayed(Stream, checkpoints)
        fields: dict[str, Any] = {"source": os.fspath(path), "resumed_at": 0, "seconds": 0.0}
        fields |= saved.state("job", JobState).summary if "job" in saved else {}
        if stream is not None:
            return dataclasses.replace(stream.summary(), **fields, model=_as_loaded(stream))
        metrics, performance = saved.state("metrics", MetricsState), Performance()
        labels = list(map(decode, metrics.scoreboard["labels"]))
        performance.restore(metrics.performance, len(labels))
        fields |= saved.state("waiting_room", RoomState).counts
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
        stream = replayed(Stream, checkpoints)
        return None if stream is None else _as_loaded(stream)


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[Checkpoints]:
    with StateFolder(path).reading() as folder, closing(Checkpoints(folder, math.inf)) as saved:
        yield saved


def _as_loaded(stream: Stream) -> Model:
    """A stream's own model evicts at its limits, and may answer live."""
    return from_arrow(stream.summary().model.to_arrow())


def edit_state(
    path: str | os.PathLike[str],
    drop_features: Iterable[Hashable] = (),
    drop_classes: Iterable[Hashable] = (),
    rename_classes: Mapping[Hashable, Hashable] | None = None,
    **settings: Any,
) -> Model:
    """Edit a stopped stream's model. Its metrics, answers and held labels follow the classes."""
    drop_classes = list(drop_classes)
    with StateFolder(path) as folder:
        recover(Stream, folder)
        if (saved := folder.load()) is None or "model" not in saved:
            raise StateError(f"{folder.path} holds no checkpoint of a model")
        with folder.validating():
            state = saved.state("model", ModelState)
        state.snapshot = state.snapshot.edit(
            drop_features, drop_classes, rename_classes, **settings
        )
        saved.put("model", state)
        with folder.validating():
            editing.settle_labels(saved)
        editing.drop_profiles_of(saved, state.snapshot.core.ignored.__contains__)
        if fates := dict.fromkeys(drop_classes) | dict(rename_classes or {}):
            with folder.validating():
                silence = saved.state("waiting_room", RoomState).holding.get("silence_means")
                editing.rename_classes(saved, fates)
            if silence in [*map(str, fates)]:
                Notices().add(SILENCE_EDITED, silence)
        folder.save(saved)
    return state.snapshot
