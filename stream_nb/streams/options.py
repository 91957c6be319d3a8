"""A stream's settings, such as how its events wait for their labels."""

from __future__ import annotations

import datetime
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from stream_nb.durations import Seconds, as_number, has_unit
from stream_nb.errors import brief
from stream_nb.metrics import Decision
from stream_nb.options import Option, split
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.sources import ReadOptions

ROOM_BYTES = 1 << 30  # of packed events that may wait, unless `max_waiting` is given


@dataclass(frozen=True)
class Waiting:
    """These options limit the wait for a label, and say when an event is learned.

    `Stream` describes each.
    """

    max_waiting: int | None = None
    max_age: float | str | datetime.timedelta | None = None
    silence_means: Hashable = None
    hold_labels: bool = False

    def __post_init__(self) -> None:
        if self.max_waiting is not None and not (
            isinstance(self.max_waiting, int) and 1 <= self.max_waiting < 1 << 31
        ):
            raise ValueError(
                f"{Option('max_waiting')} must be from 1 to 2**31 - 1, "
                f"not {brief(self.max_waiting)}"
            )
        if self.age is not None and not 0 < self.age < math.inf:
            raise ValueError(
                f"{Option('max_age')} must be a finite number above 0, not {brief(self.age)}"
            )

    @property
    def age(self) -> float | None:
        """This is `max_age` as a number, in seconds if it has a unit."""
        return as_number(str(Option("max_age")), self.max_age)


class Settings:
    """These are a stream's keyword arguments, once checked. A journal is replayed with its own."""

    def __init__(self, reading: ReadOptions, profiles: bool | None = None, **options: Any) -> None:
        self.reading, self.profiles, self._options = reading, profiles, options
        self.waiting, self.decision = split(options, Waiting, Decision)
        # The records of a source that has no ids cannot be given their labels later.
        labels_come_late = not reading.label or reading.has_late_labels
        # Whether events are learned only at their age, which they must then have.
        self.holds = self.waiting.hold_labels or (
            self.waiting.silence_means is not None and labels_come_late
        )
        if self.holds and self.waiting.max_age is None:
            raise ValueError(
                f"{Option('silence_means')} and {Option('hold_labels')} need {Option('max_age')}: "
                "the time by which labels have come"
            )

    def written(self) -> dict[str, Any]:
        """Return them as JSON."""
        options, age = self._options | {"profiles": self.profiles}, self.waiting.age
        return {
            "reading": {name: encode(value) for name, value in vars(self.reading).items()},
            "options": {name: encode(x) for name, x in options.items() if name != "max_age"},
            "max_age": None if age is None else float(age),
            "has_unit": has_unit(self.waiting.max_age),
            "are_known": True,
        }

    @classmethod
    def read(cls, written: dict[str, Any]) -> Settings:
        reading, options = (
            {name: decode(value) for name, value in written[group].items()}
            for group in ("reading", "options")
        )
        age = Seconds(written["max_age"]) if written["has_unit"] else written["max_age"]
        return cls(ReadOptions(**reading), max_age=age, **options)
