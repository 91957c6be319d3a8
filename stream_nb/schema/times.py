"""Reads the time column as seconds: numbers as they are, and dates as seconds since 1970."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from stream_nb.options import Option

_EPOCH = datetime(1970, 1, 1)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d\d(\d\d)?)"
_DATES = [
    re.compile(rf"{date}(,?[T ](?P<clock>\d\d?:\d\d.{{0,24}}))?", re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        rf"(\w+, )?(?P<day>\d\d?)[ -]{_MONTH}[ -]{_YEAR}",
        rf"(\w+, )?{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_EITHER_ORDER = _DATES[1]
_ANY_DATE = re.compile(
    "|".join(re.sub(r"\?P<\w+>", "?:", date.pattern) for date in _DATES), re.IGNORECASE | re.ASCII
)
_SHORTEST_DATE = len("1/2/19")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?) ?(?P<half>[AP]M)? ?"
    r"(Z|UTC|GMT)?(?P<offset>[-+]\d\d(:?\d\d)?)?",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?", re.ASCII)


@dataclass(frozen=True)
class DateForm:
    """What a time column's values have shown of how they are written. None is not yet known."""

    order: str | None = None
    """Of a date such as 1/2/2019: "day-first" or "month-first"."""
    compact: bool | None = None
    """Whether numbers are dates, such as 20240301."""

    @classmethod
    def given(cls, dates: str | None) -> DateForm:
        return cls(compact=False) if dates == "numbers" else cls(order=dates)

    def after_numbers(self, numbers: list[float]) -> DateForm:
        if self.compact is not None or not numbers:
            return self
        return replace(self, compact=not any(math.isnan(compact_seconds(n)) for n in numbers))

    def after_texts(self, texts: Iterable[str]) -> DateForm:
        for date in filter(None, map(_EITHER_ORDER.fullmatch, () if self.order else texts)):
            first, second = int(date["first"]), int(date["second"])
            if min(first, second) <= 12 < max(first, second) <= 31:
                return replace(self, order="day-first" if first > 12 else "month-first")
        return self

    def read(self, texts: list[str]) -> tuple[list[float], DateForm]:
        """The seconds of each, and the form with what they prove."""
        seconds = [*map(iso_seconds, texts)]
        if not math.isnan(sum(seconds)):
            return seconds, self
        distinct = dict.fromkeys(texts)
        form = self.after_texts(distinct)
        known = {text: form.seconds(text) for text in distinct}
        return [*map(known.__getitem__, texts)], form

    def seconds(self, text: str) -> float:
        """NaN if it is no date, or one whose order is in doubt."""
        seconds = iso_seconds(text)
        if math.isnan(seconds):
            for date in filter(None, (pattern.fullmatch(text) for pattern in _DATES)):
                return iso_seconds(self._in_iso(date))
        return seconds

    def _in_iso(self, date: re.Match[str]) -> str:
        """Or "", if its order is in doubt or its time of day is not understood."""
        if not (clock := _CLOCK.fullmatch(date["clock"] or "0:00")):
            return ""
        if date.re is not _EITHER_ORDER:
            day, month = date["day"], date["month"].lower()
        elif self.order or int(date["first"]) == int(date["second"]):
            day, month = date.group("first", "second")[:: 1 if self.order == "day-first" else -1]
        else:
            return ""
        year = int(date["year"])
        if len(date["year"]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
        return f"{year:04}-{number:02}-{int(day):02}T{_clock_in_iso(clock)}"

    def is_in_doubt(self, text: str) -> bool:
        """Whether it could be read if only the order of day and month were known."""
        return math.isnan(self.seconds(text)) and (
            self.order is None and not math.isnan(replace(self, order="day-first").seconds(text))
        )

    def why_not(self, text: str) -> str:
        if self.is_in_doubt(text):
            orders = f"{Option('dates', 'day-first')} or {Option('dates', 'month-first')}"
            return f"which could have its day or its month first; pass {orders}"
        if self.order and _EITHER_ORDER.fullmatch(text):
            return f"which is not a {self.order} date, as the others are"
        if self.compact and text.isdecimal():
            remedy = f"pass {Option('dates', 'numbers')} if none is a date"
            return f"which is not a date as the times before it were; {remedy}"
        return f"but {Option('time')} takes numbers or dates, such as 2024-03-01T09:30:00Z"


def looks_like_date(text: str) -> bool:
    return len(text) >= _SHORTEST_DATE and _ANY_DATE.fullmatch(text) is not None


def _clock_in_iso(clock: re.Match[str]) -> str:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    return f"{hour:02}{clock['rest']}{clock['offset'] or ''}"


def seconds_of(moment: datetime) -> float:
    """A time is UTC unless it says otherwise."""
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def iso_seconds(text: str) -> float:
    try:
        return seconds_of(datetime.fromisoformat(text))
    except ValueError:
        return math.nan


def compact_seconds(number: float) -> float:
    """The time that 20240301, 202403010930 or 20240301093000 is, or else NaN."""
    parts = _COMPACT.fullmatch(f"{number:.0f}") if number.is_integer() else None
    return iso_seconds(f"{parts[1]}T{parts[2] or '00'}") if parts else math.nan
