"""A track in words and in a picture.

A message names no category, since it goes where no token is needed. A picture does.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.alarms.tracks import EDGES, Role
from stream_nb.errors import brief
from stream_nb.tables import short_names

Tally = dict[str, Any]

_KINDS = {Role.PREDICTIONS: "predictions", Role.LABELS: "labels", Role.ERRORS: "error"}
_BARS, _WIDTH = 10, 64
_LEAST_SHARE = 0.005  # A rarer value, such as an id or a whole text, gets no bar of its own.


@dataclass
class View:
    """This is a track at one moment. The "worst" tallies are those of its latest alarm."""

    role: Role
    name: Hashable
    values: list[Hashable]
    centre: float
    unit: float
    recent: Tally
    usual: Tally
    is_alarmed: bool
    causes: list[str]
    is_off_model: bool
    worst_recent: Tally
    worst_usual: Tally
    lost_class: int
    absent: int  # the labels before the window that have lacked that class
    events_before: int  # that came before the window
    learned_before: int

    @property
    def subject(self) -> dict[str, Any]:
        kind = _KINDS.get(self.role, "feature")
        return {"kind": kind, "feature": self.name if kind == "feature" else None}

    @property
    def since(self) -> int:
        """This is how many labels had been learned before the alarm's cause."""
        gap = self.absent if "lost class" in self.causes else 0
        return max(self.learned_before - gap, 0)

    def change(self) -> str:
        recent, usual = self.worst_recent, self.worst_usual
        before = "the model learned" if self.is_off_model else "usually"
        subject = brief(self.name) if self.subject["kind"] == "feature" else "the prediction"

        def shares(now: float, then: float, of: str = "events") -> str:
            return f"{_percent(now)} of {of}; {before} {_percent(then)}"

        if self.role == Role.ERRORS:
            now, then = _shares("total", recent, usual)
            return f"the recent error has risen to {shares(now, then, 'labels')}"
        if "missing" in self.causes:
            missing = (1 - each["present"] / each["events"] for each in (recent, usual))
            return f"{subject} is missing from {shares(*missing)}"
        if self.role == Role.NUMBER and recent["changes"] <= 1 and not self._spread(recent):
            return f"{subject} is stuck at {self._level(recent)}; {before} {self._level(usual)}"
        if "level" in self.causes:
            return f"{subject} averages {self._level(recent)}; {before} {self._level(usual)}"
        if "unknown" in self.causes and self.subject["kind"] == "feature":
            return f"{subject} has an unknown value in {shares(*_shares('unknown', recent, usual))}"
        if self.causes == ["repeats"]:
            repeats = (1 - share for share in _shares("changes", recent, usual))
            return f"{subject} repeats the value before it in {shares(*repeats)}"
        now, then = _shares("bins", recent, usual)
        if self.role == Role.NUMBER:
            now, then = now.cumsum(), then.cumsum()
        moved = np.arcsin(np.sqrt(now.clip(0, 1))) - np.arcsin(np.sqrt(then.clip(0, 1)))
        place = int(np.maximum(moved, -0.9 * moved).argmax())  # Of two classes, one has grown.
        place = self.lost_class if "lost class" in self.causes else place
        figures = now[place], then[place]
        if self.role == Role.NUMBER:
            return f"{subject} is below {self._edge(place + 1)} in {shares(*figures)}"
        if self.role == Role.CATEGORY:
            return f"{subject} {self._has_category(place)} in {shares(*figures)}"
        label = brief(self.values[place]) if place < len(self.values) else "a rare class"
        return f"{label} makes up {shares(*figures, 'the ' + self.subject['kind'])}"

    def _has_category(self, place: int) -> str:
        if place >= len(self.values):
            return "has a rare value"
        value = self.values[place]
        return f"is {value}" if isinstance(value, bool) else "has one of its values"

    def _spread(self, tally: Tally) -> float:
        """One that is lost in the rounding of the squares is 0."""
        mean, square = tally["total"] / tally["present"], tally["squares"] / tally["present"]
        variance = square - mean * mean
        return self.unit * math.sqrt(variance) if variance > 1e-12 * square else 0

    def _level(self, tally: Tally) -> str:
        mean = self.centre + self.unit * tally["total"] / tally["present"]
        if spread := self._spread(tally):
            return f"{_figure(mean, spread)} ± {_figure(spread, spread)}"
        return _figure(mean, 1e-11 * max(abs(mean), abs(self.centre)))

    def _edge(self, place: int) -> str:
        return _figure(self.centre + self.unit * float(EDGES[place]), self.unit)

    def picture(self) -> dict[str, Any] | None:
        """Return the usual and the recent share of each of a few bins, once there are both."""
        tallies = self.usual, self.recent
        if self.role == Role.ERRORS or not all(each["events"] for each in tallies):
            return None
        shares = np.array([np.divide(each["bins"], each["events"]) for each in tallies])
        bars = self._ranges(shares) if self.role == Role.NUMBER else self._categories(shares)
        bars["missing"] = 1 - shares.sum(axis=1)
        bars = {title: pair for title, pair in bars.items() if pair.max() > 1e-9}
        usual, recent = np.array([*bars.values()]).T.tolist()
        return self.subject | {"bins": [*bars], "usual": usual, "recent": recent}

    def _ranges(self, shares: np.ndarray) -> dict[str, np.ndarray]:
        """Neighbouring bins are joined until each bar has about the same mass."""
        mass = shares.sum(axis=0).cumsum()
        starts = np.searchsorted(mass, np.arange(_BARS) * mass[-1] / _BARS, side="right")
        starts[1:] += starts[1:] == starts[:-1]  # A bin that fills two bars is not joined.
        starts = np.unique(starts[starts < len(mass)]).tolist()
        titles = [f"from {self._edge(start)}" for start in starts]
        titles[:1] = [f"below {self._edge(starts[1])}" if len(starts) > 1 else "any value"]
        bars: dict[str, np.ndarray] = {}
        for title, start, stop in zip(titles, starts, [*starts[1:], None], strict=False):
            bars[title] = bars.get(title, 0) + shares[:, start:stop].sum(axis=1)
        return bars

    def _categories(self, shares: np.ndarray) -> dict[str, np.ndarray]:
        heights = shares.max(axis=0)[: len(self.values)] * [x is not None for x in self.values]
        places = np.argsort(-heights, kind="stable")[: min(_BARS, sum(heights >= _LEAST_SHARE))]
        # No value may read as another does, or as one of the bars that follow.
        titles = short_names([*(self.values[at] for at in places), "all others", "missing"], _WIDTH)
        bars = {title: shares[:, place] for title, place in zip(titles, places, strict=False)}
        return bars | {"all others": shares.sum(axis=1) - sum(bars.values())}


def _shares(name: str, *tallies: Tally) -> list[Any]:
    return [np.divide(tally[name], tally["present"]) for tally in tallies]


def _percent(share: float) -> str:
    decimals = 0 if share >= 0.1 or share < 0.00005 else 1 if share >= 0.001 else 2
    return f"{share:.{decimals}%}"


def _figure(number: float, scale: float) -> str:
    """Round it to the first two digits of `scale`. Only an extreme number gets an exponent."""
    number = round(number, 1 - math.floor(math.log10(scale or 1))) + 0
    if 1e-9 < abs(number) < 1e-4:
        return np.format_float_positional(number)
    return f"{number:,.15g}"
