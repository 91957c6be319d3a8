"""How a stream's events wait for their labels."""

from __future__ import annotations

import datetime
import math
from collections.abc import Hashable
from dataclasses import dataclass

from stream_nb.durations import as_number
from stream_nb.errors import brief
from stream_nb.options import Option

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

    def holds(self, *, labels_come_late: bool) -> bool:
        """Say whether events are learned only at their age, which they must then have."""
        holds = self.hold_labels or (self.silence_means is not None and labels_come_late)
        if holds and self.max_age is None:
            raise ValueError(
                f"{Option('silence_means')} and {Option('hold_labels')} need {Option('max_age')}: "
                "the time by which labels have come"
            )
        return holds
