"""Takes a source's batches in steps, and merges a second source of labels with it by time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from stream_nb.engine.engine import convert_times
from stream_nb.sources import Reader, Rows
from stream_nb.watermark import LOOKAHEAD, due_times, merge_due


class Cursor:
    """A reader, and how far its records have been dealt with."""

    def __init__(self, reader: Reader, *, is_merged: bool, taken: int = 0) -> None:
        self.reader, self.taken = reader, taken
        self.rows: Rows | None = None
        self.done = 0  # Of those rows.
        self.has_ended = False
        self.bookmark: Callable[[], dict[str, Any]] = reader.bookmark()
        self._batches = reader.batches()
        self._upcoming: deque[Rows] = deque()
        self._wanted = LOOKAHEAD if is_merged else 0
        self._keys: np.ndarray | None = None

    @property
    def left(self) -> int:
        return 0 if self.rows is None else len(self.rows) - self.done

    def fill(self) -> bool:
        """Read on if need be. False if nothing can be decided yet, as more is on its way."""
        while not self.left and not self.has_ended:
            is_idle = False
            if not self._upcoming or self._following() < self._wanted:
                rows = next(self._batches, StopIteration)
                if isinstance(rows, Rows):
                    self._upcoming.append(rows)
                    continue
                if rows is None and not self.reader.feed.is_idle:
                    return False
                is_idle = rows is None
            if not self._upcoming:
                self.has_ended = not is_idle
                break
            self.rows, self.done, self._keys = self._upcoming.popleft(), 0, None
            if not self.left:
                return False  # An empty batch may still move the bookmark.
        return True

    def _following(self) -> int:
        return sum(map(len, islice(self._upcoming, 1, None)))

    def advance(self, count: int) -> None:
        if self.rows is not None:
            self.done += count
            self.taken += count
            self.bookmark = self.reader.bookmark(self.rows, self.done)

    def keys(self, most: int) -> np.ndarray:
        """When each of the next records is due: by its time or, without one, by its number."""
        count = min(self.left, most)
        if self.rows is None or self.rows.times is None or not count:
            return self.taken + np.arange(count, dtype=float)
        if self._keys is None:
            parts = [rows.times for rows in (self.rows, *self._upcoming) if rows.times is not None]
            self._keys = due_times(np.concatenate(parts))
        return self._keys[self.done : self.done + count]

    def close(self) -> None:
        self._batches.close()


def interleave(
    events: Cursor, labels: Cursor | None, most: int, horizon: float
) -> tuple[int, list[int]]:
    """How many events to take next, and for each label to take, how many of them come before it.

    While the events are idle, the labels go ahead of them, but no further than the time `horizon`.
    """
    if labels is None or not labels.left:
        return min(events.left, most), []
    due = [events.keys(most), labels.keys(most)]
    if events.left:  # One source may write its timestamps in a smaller unit than the other.
        due = [convert_times(due[n], due[1 - n][-1], False) for n in (0, 1)]
    elif not events.has_ended and horizon < math.inf:
        times = convert_times(due[1], horizon, False) if math.isfinite(horizon) else due[1]
        return 0, [0] * int(np.searchsorted(times, horizon, "right"))
    (count, _), order = merge_due(due, awaited=[0, 1] if events.left else [1])
    positions = np.flatnonzero(order >= count)
    return count, (positions - np.arange(len(positions))).tolist()
