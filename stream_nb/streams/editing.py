"""Changes to a checkpoint, which keep its other parts in agreement with a changed model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from stream_nb.alarms.watch import Watch, WatchState
from stream_nb.metrics.labels import find_label, label_text
from stream_nb.metrics.outcomes import mapped
from stream_nb.models.forgetting import Forgotten
from stream_nb.notices import Code, Notices
from stream_nb.records.nesting import flattened
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.streams.folder import Checkpoint, StateFolder, Version
from stream_nb.streams.parts import ClockState, MetricsState, ModelState, RoomState
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesPart, ProfilesState
from stream_nb.streams.stored_queues import Row, stored

Holds = Callable[[Hashable, Any], bool]

VERSION_LOST = Code(
    "version lost", "the version of {subject:,} labels cannot be edited, and is deleted: {error}"
)


def drop_features(checkpoint: Checkpoint, is_lost: Callable[[Hashable], bool]) -> None:
    """Take from the events, the watch and the profiles the features that are lost."""
    names = set[Hashable]()
    for fields, name in checkpoint.queues():
        fields[name] = stored(fields[name])
        names.update(*fields[name].load().names())
    # An event may wait unflattened, and then shows only the outer name of a nested feature.
    model = checkpoint.state("model", ModelState).snapshot
    known = (name for name in [*model.families, *model.core.ignored] if isinstance(name, str))
    nested = (x for x in known if names.intersection(accumulate(x.split("."), "{}.{}".format)))
    if any(map(is_lost, chain(names, nested))):
        _scrub_events(checkpoint, lambda name, _: is_lost(name))
    _edit_watch(checkpoint, lambda watch: watch.drop_features(is_lost))
    drop_profiles_of(checkpoint, is_lost)


def drop_values(checkpoint: Checkpoint, forgotten: Forgotten) -> None:
    """Scrub each part but the model of some values.

    The checkpoint may be a version, which has only some of the parts.
    """
    _scrub_events(checkpoint, forgotten.holds)
    _edit_watch(checkpoint, lambda watch: watch.forget_values(forgotten.values.__contains__))
    if "profiles" in checkpoint:
        profiles = ProfilesPart(checkpoint.state("model", ModelState).snapshot)
        profiles.restore(checkpoint.state("profiles", ProfilesState))
        profiles.stage.forget(forgotten.holds)
        checkpoint.put("profiles", profiles.capture()())


def _edit_watch(checkpoint: Checkpoint, edit: Callable[[Watch], None]) -> None:
    if "watch" in checkpoint:
        watch = Watch(checkpoint.state("model", ModelState).snapshot, lambda _: None)
        watch.restore(checkpoint.state("watch", WatchState))
        edit(watch)
        checkpoint.put("watch", watch.capture()())


def _scrub_events(checkpoint: Checkpoint, holds: Holds) -> None:
    """Every queue is written anew, since its files also hold the events that have left it."""
    ignored = checkpoint.state("model", ModelState).snapshot.core.ignored

    def scrubbed(features: dict[Any, Any]) -> dict[Any, Any]:
        return {name: x for name, x in flattened(features, ignored).items() if not holds(name, x)}

    for fields, name in checkpoint.queues():
        fields[name] = stored(
            row | {"features": row["features"] and scrubbed(row["features"])}
            for row in fields[name]
        )


def settle_labels(checkpoint: Checkpoint) -> None:
    """Let no learned event be corrected, as the model may no longer hold it as it was."""
    room = checkpoint.state("waiting_room", RoomState)
    room.settled = stored(row | {"features": None} for row in chain(room.settled, room.labelled))
    room.labelled = ()
    checkpoint.put("waiting_room", room)


def edit_versions(
    folder: StateFolder, checkpoint: Checkpoint, edit: Callable[[Checkpoint], None]
) -> None:
    """Have each version follow the edit that a checkpoint has had, as it is next saved."""
    has_profiles = "profiles" in checkpoint

    def edited(version: Version) -> Checkpoint | None:
        try:
            parts = folder.load_version(version)
            if not has_profiles:  # Its codes of the classes may be out of date.
                parts.parts.pop("profiles", None)
            edit(parts)
        except ValueError as error:
            Notices().add(VERSION_LOST, version.learned, error=error)
            return None
        return parts

    if state := checkpoint.parts.get("versions"):
        state["versions"] = [replace(v, unsaved=partial(edited, v)) for v in state["versions"]]


def drop_profiles_of(checkpoint: Checkpoint, is_lost: Callable[[Hashable], bool]) -> None:
    """The profiles weigh their columns together, so they begin again if one of those is lost."""
    if "profiles" in checkpoint and any(
        map(is_lost, checkpoint.state("profiles", ProfilesState).columns)
    ):
        del checkpoint.parts["profiles"]


def write_ids_as_text(checkpoint: Checkpoint) -> None:
    """A whole number and its text are one id already."""
    room = checkpoint.state("waiting_room", RoomState)
    for name in "waiting", "early_labels", "labelled", "settled", "expired":
        setattr(room, name, rows := stored(getattr(room, name)))
        if not set(map(type, rows.load().ids())) <= {int, str}:
            setattr(room, name, map(_with_id_as_text, rows))
    checkpoint.put("waiting_room", room)


def _with_id_as_text(row: Row) -> Row:
    return row if row["id"] is None else row | {"id": label_text(row["id"])}


def rename_classes(checkpoint: Checkpoint, fates: Mapping[Hashable, Hashable]) -> None:
    """`fates` has the new name of each class that changes, or None where it is dropped."""
    settle_labels(checkpoint)
    metrics = checkpoint.state("metrics", MetricsState)
    room, clock = checkpoint.state("waiting_room", RoomState), checkpoint.state("clock", ClockState)
    recoding = _Recoding(list(map(decode, metrics.scoreboard["labels"])), fates)
    classes = len(metrics.scoreboard["labels"])
    recoding.change_metrics(metrics)
    _edit_watch(checkpoint, Watch.forget_classes)
    drop_profiles_of(checkpoint, lambda _: len(metrics.scoreboard["labels"]) < classes)
    room.waiting = stored(recoding.events(room.waiting))
    room.early_labels = recoding.events(room.early_labels)
    clock.in_doubt = recoding.events(clock.in_doubt)
    clock.delays = clock.delays and clock.delays | {"lags": []}
    waiting = room.waiting.load()
    room.counts = room.counts | {"waiting": waiting.size, "held": waiting.labelled_count}
    for name, state in ("metrics", metrics), ("waiting_room", room), ("clock", clock):
        checkpoint.put(name, state)


class _Recoding:
    """This maps the scoreboard's codes of the labels to those that they have after an edit."""

    def __init__(self, labels: list[Hashable], fates: Mapping[Hashable, Hashable]) -> None:
        self._fates, self._old = fates, labels
        renamed = [fates.get(label, label) for label in labels]
        self._new = [label for label in dict.fromkeys(renamed) if label is not None]
        codes = {label: code for code, label in enumerate(self._new)}
        self._codes = np.array([codes.get(label, -1) for label in renamed], np.int32)

    def _joined(self, by_old_code: np.ndarray) -> np.ndarray:
        """Add up the columns of the classes that become one, and leave out the dropped ones."""
        sums = np.zeros((len(by_old_code), len(self._new) + 1))  # The last is for the code -1.
        for row, old in zip(sums, by_old_code, strict=True):
            np.add.at(row, self._codes[: len(old)], old.astype(float))
        return sums[:, :-1]

    def _code(self, old: int) -> int:
        return int(mapped(np.array([old]), self._codes)[0])

    def change_metrics(self, metrics: MetricsState) -> None:
        performance, scoreboard = Performance(), metrics.scoreboard
        performance.restore(metrics.performance, len(self._old))
        performance.recode(self._codes)
        metrics.performance = performance.state()
        metrics.scoreboard = {
            "labels": encode(self._new),
            "counts": self._joined(np.array([scoreboard["counts"]]))[0].astype(np.int64).tolist(),
            "head_starts": self._joined(np.array([scoreboard["head_starts"]]))[0].tolist(),
            **{name: self._code(scoreboard[name]) for name in ("majority", "previous")},
        }
        positive, changed = decode(metrics.positive), list(self._fates)
        if positive is not None and (place := find_label(positive, changed)) >= 0:
            metrics.positive = encode(self._fates[changed[place]])

    def events(self, rows: Iterable[Row]) -> Iterable[Row]:
        """An event whose label is dropped goes with it."""
        kept = (row for row in rows if self._fates.get(row["label"], True) is not None)
        return map(self._event, kept)

    def _event(self, row: Row) -> Row:
        said = row["probabilities"]
        classes = int(self._codes[: said.shape[1]].max(initial=-1)) + 1
        return row | {
            "label": self._fates.get(row["label"], row["label"]),
            "former": [self._fates.get(label, label) for label in row["former"]],
            "probabilities": self._joined(said)[:, :classes],
            "guesses": {name: self._code(code) for name, code in row["guesses"].items()},
        }
