"""Changes to a checkpoint, which keep its other parts in agreement with a changed model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain

import numpy as np

from stream_nb.metrics.labels import find_label, label_text
from stream_nb.metrics.outcomes import mapped
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.streams.folder import Checkpoint
from stream_nb.streams.parts import ClockState, MetricsState, RoomState
from stream_nb.streams.performance import Performance
from stream_nb.streams.profiling import ProfilesState
from stream_nb.streams.stored_queues import Row, stored


def drop_values(checkpoint: Checkpoint, is_lost: Callable[[Hashable], bool]) -> None:
    """Take from each waiting or learned event the features that are lost."""

    def kept(row: Row) -> Row:
        features = row["features"] and {n: x for n, x in row["features"].items() if not is_lost(n)}
        return row | {"features": features}

    room = checkpoint.state("waiting_room", RoomState)
    for name in "waiting", "labelled":
        setattr(room, name, rows := stored(getattr(room, name)))
        if any(map(is_lost, chain.from_iterable(rows.load().names()))):
            setattr(room, name, map(kept, rows))
    checkpoint.put("waiting_room", room)
    drop_profiles_of(checkpoint, is_lost)


def settle_labels(checkpoint: Checkpoint) -> None:
    """Let no learned event be corrected, as the model may no longer hold it as it was."""
    room = checkpoint.state("waiting_room", RoomState)
    room.settled = stored(row | {"features": None} for row in chain(room.settled, room.labelled))
    room.labelled = ()
    checkpoint.put("waiting_room", room)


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
