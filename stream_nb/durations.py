"""Lengths of time, as a half-life or an age is given."""

from __future__ import annotations

import datetime
import re
from typing import Any

from stream_nb.errors import brief

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class Seconds(float):
    """A length of time that was given with a unit, and so cannot count records."""


def has_unit(duration: object) -> bool:
    """Whether it is a length of time. A bare number may count records instead."""
    return isinstance(duration, str | datetime.timedelta | Seconds)


def as_number(name: str, duration: Any) -> Any:
    """The seconds in a timedelta, or in text such as "15m". Anything else is left as it is."""
    if isinstance(duration, datetime.timedelta):
        return duration.total_seconds()
    if not isinstance(duration, str):
        return duration
    if not (parts := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd])", duration.strip())):
        raise ValueError(
            f"{name} must be a number, or a time such as 90s, 15m, 12h or 7d, not {brief(duration)}"
        )
    return float(parts[1]) * UNITS[parts[2]]
