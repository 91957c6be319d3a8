"""The guard for the times of shards, which judges alike however the records are ordered and split.

A model forgets from its latest time, so one record from the far future would make all the others
weigh nothing. Only the latest times can do that, and they are all that is kept. The thresholds are
those of the engine's guard for ordered records.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stream_nb.engine.engine import (
    GAP_QUORUM,
    HARMLESS_HALF_LIVES,
    PACE_STEPS,
    Clock,
    convert_times,
    longest_usual_step,
    units_of,
)
from stream_nb.notices import Code, Notices

_KEPT = GAP_QUORUM + PACE_STEPS

WILD_TIMES = Code(
    "wild times",
    "{records}: a time so far ahead would make the model forget all the rest, so such a record is "
    "learned as of the latest time before the jump",
)


class Times:
    """Holds the latest distinct times of some records, in rising order, with their counts."""

    def __init__(self) -> None:
        self.values, self.counts = np.empty(0), np.empty(0, np.int64)
        # How many times are written in each unit, and their sum.
        self.units: Counter[float] = Counter()
        self.sums: Counter[float] = Counter()
        self.wild: list[str] = []

    def add(self, times: np.ndarray) -> None:
        times = times[np.isfinite(times)]
        units = units_of(times)
        for unit in np.unique(units).tolist():
            self.units[unit] += int(np.count_nonzero(units == unit))
            self.sums[unit] += times.sum(where=units == unit)
        if len(self.values) == _KEPT:
            times = times[times >= self.values[0]]
        self._keep(*np.unique(times, return_counts=True))

    def __iadd__(self, other: Times) -> Times:
        self.units += other.units
        self.sums += other.sums
        self.wild += other.wild
        if len(other.values):
            self._keep(other.values, other.counts)
        return self

    def _keep(self, values: np.ndarray, counts: np.ndarray) -> None:
        values, places = np.unique(np.append(self.values, values[-_KEPT:]), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, counts[-_KEPT:])).astype(np.int64)
        self.values, self.counts = values[-_KEPT:], counts[-_KEPT:]

    def report(self, notices: Notices) -> None:
        if self.wild:
            notices.add(WILD_TIMES, records="; ".join(sorted(self.wild)))


@dataclass(frozen=True)
class Timing:
    """Says how a model that forgets takes the times of its records."""

    half_life: float
    counts_seconds: bool = False
    clock: float = -math.inf
    """The time that the base model has reached, which is believed already."""
    typical: float = -math.inf
    """A time in the unit that all are to have, once that is known."""
    horizon: float = math.inf
    """A later record is learned as of this time."""

    @classmethod
    def of(cls, clock: Clock) -> Timing | None:
        """A model that does not forget has none."""
        if not clock.half_life:
            return None
        timing = cls(clock.half_life, clock.counts_seconds)
        if clock.counting == "time":
            return replace(timing, clock=clock.now, typical=clock.now)
        return timing

    def apply(self, times: np.ndarray, seen: Times, locate: Callable[[int], object]) -> np.ndarray:
        """Give the times to learn by, and add them to those that have been seen."""
        times = convert_times(times, self.typical, self.counts_seconds)
        seen.add(times)
        is_wild = (times > self.horizon) & (times < math.inf)
        for row in np.flatnonzero(is_wild).tolist():
            seen.wild.append(f"{locate(row)}the time {times[row]:.15g}")
        return np.where(is_wild, self.horizon, times)

    def revised(self, seen: Times) -> Timing:
        """Say how the records should have been learned, given the times that they showed."""
        for unit, count in seen.units.most_common(1):
            is_mixed = 0 < unit < max(seen.units) and 2 * count > seen.units.total()
            if is_mixed and self.typical == -math.inf:
                return replace(self, typical=seen.sums[unit] / count)
        return replace(self, horizon=self._latest_believed(seen))

    def _latest_believed(self, seen: Times) -> float:
        """Too few records beyond an unusual gap are wrong, if enough lie before it."""
        values, counts = seen.values, seen.counts
        if self.clock > -math.inf:
            place = np.searchsorted(values, self.clock, "right")
            values, counts = np.insert(values, place, self.clock), np.insert(counts, place, 0)
        gaps, beyond = np.diff(values), np.cumsum(counts[::-1])[::-1][1:]
        before = seen.units.total() - beyond
        tolerance = HARMLESS_HALF_LIVES * self.half_life
        is_open = (beyond < GAP_QUORUM) & (before >= GAP_QUORUM) & (values[:-1] >= self.clock)
        for at in np.flatnonzero(is_open):
            pace = gaps[:at][-PACE_STEPS:].mean() if at else math.nan
            if gaps[at] > longest_usual_step(tolerance, pace, before[at] + 1):
                return float(values[at])
        return math.inf
