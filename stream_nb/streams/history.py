"""Replays history as it really came: each record's label is kept back until its own time."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_nb.engine.engine import convert_times
from stream_nb.errors import brief
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.sources import Rows
from stream_nb.streams.checkpoints import Part
from stream_nb.watermark import due_times

_FIRST_ID = -(1 << 62)  # far from any that a live source may use later
_PENDING = np.dtype([("time", np.float64), ("id", np.int64), ("label", object)])


class Schedule(NamedTuple):
    """This orders a step's own labels, and those that were pending, among its events."""

    ids: np.ndarray  # of the events
    faults: dict[int, str]
    labels: np.ndarray
    places: np.ndarray  # how many of the events come before each label


@dataclass
class HistoryState:
    times: list[float]
    ids: list[int]
    labels: list[Any]


class History(Part[HistoryState]):
    """This holds the labels that have been read, and whose times have not yet come."""

    state_type = HistoryState

    def __init__(self) -> None:
        self.pending = np.empty(0, _PENDING)

    def schedule(self, rows: Rows, records: int) -> Schedule:
        """The stream has had so many `records`. An event comes before a label of the same time."""
        assert rows.times is not None and rows.label_times is not None and rows.labels is not None
        own, due = np.empty(len(rows), _PENDING), due_times(rows.times)
        own["time"] = convert_times(rows.label_times, due[-1], False)
        own["id"] = ids = _FIRST_ID + records + np.arange(len(rows))
        own["label"] = np.fromiter(arrays.to_list(rows.labels), object, len(rows))
        has_label, has_time = np.not_equal(own["label"], np.array(None)), ~np.isnan(own["time"])
        faults = {
            row: f"the label {brief(own['label'][row])} has no time for {Option('label_time')}"
            for row in np.flatnonzero(has_label & ~has_time).tolist()
        }
        labels = np.concatenate([self.pending, own[has_label & has_time]])
        places = np.maximum(due.searchsorted(labels["time"], "right"), labels["id"] - ids[0] + 1)
        order = np.lexsort((labels["id"], labels["time"], places))
        return Schedule(ids, faults | rows.faults, labels[order], places[order])

    def release(self, give: Callable[[int, Hashable, float], object]) -> None:
        """Give the stream every label that is left, as the history has ended."""
        pending, self.pending = self.pending, self.pending[:0]
        for time, key, label in pending[np.lexsort((pending["id"], pending["time"]))].tolist():
            give(key, label, time)

    def capture(self) -> Callable[[], HistoryState]:
        times, ids, labels = (self.pending[name] for name in ("time", "id", "label"))
        return lambda: HistoryState(times.tolist(), ids.tolist(), encode(labels.tolist()))

    def restore(self, state: HistoryState) -> None:
        rows = zip(state.times, state.ids, map(decode, state.labels), strict=True)
        self.pending = np.array(list(rows), _PENDING)
