"""Reads the time column as seconds: numbers as they are, and dates as seconds since 1970."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

from stream_nb.options import Option

_EPOCH = datetime(1970, 1, 1)
_EITHER_ORDER = re.compile(r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]\d\d.*", re.ASCII)
# The parser would take almost anything, such as the version 1.2.3, the size 10-12 or the code 4M.
_DATE_LIKE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/]\d\d?[-/](\d\d)?|\.\d\d?\.\d\d)\d\d)([T ,].*)?"
    r"|(?=.*[a-z]{3})\D*\d\w*\W.*\d.*",
    re.IGNORECASE | re.ASCII,
)
_LONGEST_DATE = 64
_ZONE_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+])")  # which the parser would turn round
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
        if not math.isnan(seconds):
            return seconds
        date = _EITHER_ORDER.fullmatch(text)
        is_day_first = self.order == "day-first" if date else not text[:4].isdecimal()
        moment = _parsed(text, dayfirst=is_day_first, tzinfos=_known_offset)
        if moment is None:
            return math.nan
        if date and not (self.order or moment.day == moment.month):
            return math.nan
        if date and int(date["first"]) != (moment.day if is_day_first else moment.month):
            return math.nan
        return seconds_of(moment)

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
    return _parsed(text, ignoretz=True) is not None


@cache
def _parser() -> Any:
    """It is slow to import, and many sources have nothing like a date."""
    from dateutil import parser

    class Calendar(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """A year of two digits is read as POSIX has it, and not by today's date."""
            if century_specified or year >= 100:
                return year
            return year + (2000 if year < 69 else 1900)

    return parser.parser(Calendar())


_NO_DATES = datetime(4, 1, 1), datetime(8, 3, 31)


def _parsed(text: str, **settings: Any) -> datetime | None:
    """Return None unless the text gives a day, a month and a year."""
    if len(text) > _LONGEST_DATE or not _DATE_LIKE.fullmatch(text):
        return None
    text = _ZONE_BEFORE_OFFSET.sub("", text)
    try:
        moment = _parser().parse(text, _NO_DATES[0], **settings)
        # The parser fills what is absent from a default, so a second one shows if any is.
        may_lack = moment.year < 1000 or 1 in (moment.month, moment.day)
        if may_lack and moment != _parser().parse(text, _NO_DATES[1], **settings):
            return None
        moment.utcoffset()  # It raises if that is out of range.
    except (ValueError, ArithmeticError):
        return None
    return moment


def _known_offset(zone: str | None, offset: int | None) -> int | None:
    """A name such as CST stands for several zones."""
    if zone and offset is None:
        raise ValueError(zone)
    return offset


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
