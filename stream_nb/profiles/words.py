"""Puts profiles into words, such as "origin EWR: 62% late in the last hour, usually 24%"."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream_nb.profiles.stage import Profiles
from stream_nb.records.nesting import flattened
from stream_nb.tables import counted, short, short_name_of

Profile = Mapping[str, Any]

_BUSIEST = 10
_TELLING_LABELS = 3  # A rate is given for the shortest span that has this many.
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Words:
    """This describes the profiles as of a time. `labels` are the classes, by their codes."""

    def __init__(
        self, profiles: Profiles, labels: Sequence[Hashable], time: float | None = None
    ) -> None:
        pace, self._half_lives, self._label_counts = profiles.scales()
        self._profiles, self._labels = profiles, labels
        self._time, self._second = pace["now"] if time is None else time, pace["second"]

    def shares(self, features: dict[Hashable, Any], scores: np.ndarray) -> list[dict[str, float]]:
        """For each class, return what the profiles add to the model's own score, part by part."""
        features, own = flattened(features), scores - np.logaddexp.reduce(scores)
        fields, known = self._profiles.fields, self._profiles.of_event(features)
        start, by_owner, odds, calendar = self._profiles.shares(features, self._time, np.exp(own))
        with np.errstate(invalid="ignore"):  # where the model rules a class out
            own = np.nan_to_num(start - own, neginf=0) + odds
        parts = [
            {"the model's usual error at these odds": own[code], "hour and weekday": calendar[code]}
            for code in range(len(scores))
        ]
        for owner, group in zip(*np.nonzero(by_owner.any(axis=2)), strict=True):
            columns = [name for name in fields.columns_of(owner) if name in features]
            entity = _entity({name: features[name] for name in columns})
            for code, share in enumerate(by_owner[owner, group]):
                title = f"{entity}: {self._account(known.get(owner), group, code, features)}"
                parts[code][title] = parts[code].get(title, 0.0) + share
        return [{title: float(share) for title, share in each.items()} for each in parts]

    def busiest(self) -> Iterator[str]:
        """Describe the entities with most events lately, by the class that is most above usual."""
        busiest = list(self._profiles.busiest(_BUSIEST))
        values = short_name_of(value for _, value, _ in busiest)
        for owner, value, profile in busiest:
            (name,) = self._profiles.fields.columns_of(owner)
            codes = [code for code in profile["classes"] if code >= 0]
            codes = [code for code in codes if self._labels[code] is not None]
            if codes:
                code = max(codes, key=lambda code: self._rate(profile, code)[0] - self._usual(code))
                yield f"{short(name)} {values[value]}: {self._on_labels(profile, code)}"

    def _account(
        self, profile: Profile | None, group: int, code: int, features: Mapping[Hashable, Any]
    ) -> str:
        if profile is None or profile["seen_at"] == -np.inf:
            return "not seen before"
        if group == 0:
            return self._on_labels(profile, code)
        if group == 1:
            absence = max(self._time - profile["seen_at"], 0)
            events = round(profile["events"][0] * 0.5 ** (absence / self._half_lives[0]))
            if not events:
                return f"last seen {self._span(absence)} ago"
            return f"{counted(events, 'event')} {self._lately(0)}"
        name, spread = self._profiles.fields.numbers[group - 2], profile["numbers"][group - 2]
        usual = f"usually {spread['mean']:,.4g}" if spread["weight"] else "its first"
        return f"{short(name)} {short(features[name])}, {usual}"

    def _on_labels(self, profile: Profile, code: int) -> str:
        rate, scale = self._rate(profile, code)
        label = short(self._labels[code])
        return f"{rate:.0%} {label} {self._lately(scale)}, usually {self._usual(code):.0%}"

    def _rate(self, profile: Profile, code: int) -> tuple[float, int]:
        """Return a class's share of an entity's labels, and the half-life that it is for."""
        elapsed = max(self._time - profile["labelled_at"], 0)
        labels = profile["labels"] * np.exp2(-elapsed / np.array(self._half_lives))
        scale = int(np.argmax([*(labels[:-1] >= _TELLING_LABELS), True]))
        counts = dict(zip(profile["classes"], profile["counts"], strict=True))
        return counts[code][scale] / profile["labels"][scale] if code in counts else 0, scale

    def _usual(self, code: int) -> float:
        return sum(self._label_counts[code : code + 1]) / sum(self._label_counts)

    def _lately(self, scale: int) -> str:
        """A faded count is that of a window of the half-life over ln 2."""
        return f"in the last {self._span(self._half_lives[scale] / np.log(2)).removeprefix('1 ')}"

    def _span(self, length: float) -> str:
        if not self._second:
            return f"{length:,.3g} units of time"
        seconds = length / self._second
        for unit, size in _UNITS.items():
            if seconds >= 0.75 * size:
                return counted(round(seconds / size), unit)
        return f"{seconds:.2g} seconds"


def _entity(values: Mapping[Hashable, Any]) -> str:
    return ", ".join(f"{short(name)} {short(x)}" for name, x in values.items()) or "all events"
