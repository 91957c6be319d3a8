"""Changes to a checkpoint, which keep its other parts in agreement with a changed model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from stream_nb.metrics.labels import find_label, label_text
from stream_nb.metrics.outcomes import mapped
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.streams.events import probabilities_of
from stream_nb.streams.folder import Checkpoint
from stream_nb.streams.parts import ClockState, MetricsState, RoomState
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesState
from stream_nb.streams.stored_events import Row

_GUESSES = "likeliest", "decided", "majority", "previous"


def drop_values(checkpoint: Checkpoint, is_lost: Callable[[Hashable], bool]) -> None:
    """Take from each waiting event the features that are lost."""
    room = checkpoint.state("waiting_room", RoomState)
    room.waiting = (
        row | {"features": {name: x for name, x in row["features"].items() if not is_lost(name)}}
        for row in room.waiting
    )
    checkpoint.put("waiting_room", room)
    drop_profiles_of(checkpoint, is_lost)


def drop_profiles_of(checkpoint: Checkpoint, is_lost: Callable[[Hashable], bool]) -> None:
    """The profiles weigh their columns together, so they begin again if one of those is lost."""
    if "profiles" in checkpoint and any(
        map(is_lost, checkpoint.state("profiles", ProfilesState).columns)
    ):
        del checkpoint.parts["profiles"]


def write_ids_as_text(checkpoint: Checkpoint) -> None:
    def text(key: Hashable) -> str | None:
        return None if key is None else label_text(key)

    room = checkpoint.state("waiting_room", RoomState)
    room.waiting = (row | {"id": text(row["id"])} for row in room.waiting)
    room.early_labels = (row | {"id": text(row["id"])} for row in room.early_labels)
    room.labelled = ((text(key), was_silent) for key, was_silent in room.labelled)
    room.expired = ((text(key), was_silent) for key, was_silent in room.expired)
    checkpoint.put("waiting_room", room)


def rename_classes(checkpoint: Checkpoint, fates: Mapping[Hashable, Hashable]) -> None:
    """`fates` has the new name of each class that changes, or None where it is dropped."""
    metrics = checkpoint.state("metrics", MetricsState)
    room, clock = checkpoint.state("waiting_room", RoomState), checkpoint.state("clock", ClockState)
    recoding = _Recoding(list(map(decode, metrics.scoreboard["labels"])), fates)
    classes = len(metrics.scoreboard["labels"])
    recoding.change_metrics(metrics)
    drop_profiles_of(checkpoint, lambda _: len(metrics.scoreboard["labels"]) < classes)
    room.waiting = waiting = recoding.events(room.waiting)
    room.early_labels = recoding.events(room.early_labels)
    clock.in_doubt = recoding.events(clock.in_doubt)
    held = sum(row["label"] is not None for row in waiting)
    room.counts = room.counts | {"waiting": len(waiting), "held": held}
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
            **{name: self._code(scoreboard[name]) for name in ("majority", "previous")},
        }
        positive, changed = decode(metrics.positive), list(self._fates)
        if positive is not None and (place := find_label(positive, changed)) >= 0:
            metrics.positive = encode(self._fates[changed[place]])

    def events(self, rows: Iterable[Row]) -> list[Row]:
        """An event whose label is dropped goes with it."""
        kept = (row for row in rows if self._fates.get(row["label"], True) is not None)
        return list(map(self._event, kept))

    def _event(self, row: Row) -> Row:
        known = row["classes"]
        classes = int(self._codes[:known].max(initial=-1)) + 1
        said = self._joined(probabilities_of(row)[:, :known])
        return row | {
            "label": self._fates.get(row["label"], row["label"]),
            "classes": classes,
            "probabilities": said[:, :classes].tobytes(),
            "is_rounded": False,
            **{name: self._code(row[name]) for name in _GUESSES},
        }
