"""What a user should know, though the result stands, and the one collector that tells it."""

from __future__ import annotations

import logging
import string
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from stream_nb.errors import brief
from stream_nb.options import Option

MAX_SUBJECTS = 100  # of one code, since new features may never stop coming

log = logging.getLogger("stream_nb")


@dataclass(frozen=True)
class Code:
    """One cause of a notice. It is a constant of the module that detects it.

    The template names the notice's `subject` and facts, and `!r` keeps a user's value short and
    safe to print. `{option[ignore]}` names an option, and `{about[ignore]}` gives it the subject.
    A cause that `recurs` is told again the 10th time, the 100th and so on.
    """

    name: str
    template: str
    recurs: bool = False


@dataclass(frozen=True)
class Notice:
    """A cause, what it is about, and where that was met. It is worded only when it is told."""

    code: Code
    subject: Hashable = None
    place: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)
    times: int = 1

    def __str__(self) -> str:
        fields = {"subject": self.subject, "option": _Options(), "about": _Options(self.subject)}
        text = _Wording().vformat(self.code.template, (), {**fields, **self.facts})
        again = f" (this has now happened {self.times:,} times)" if self.times > 1 else ""
        return (f"{self.place}: " if self.place else "") + text + again


class _Options:
    def __init__(self, *values: Hashable) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Option:
        return Option(name, *self._values)


class _Wording(string.Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return brief(value) if conversion == "r" else super().convert_field(value, conversion)


def to_log(notice: Notice) -> None:
    """Tell it as jobs and streams do."""
    log.warning("%s", notice)


def to_warnings(notice: Notice, stacklevel: int = 1) -> None:
    """Tell it as a model's own methods do."""
    warnings.warn(str(notice), RuntimeWarning, stacklevel + 1)


class Notices:
    """Collects notices, and tells each code once for each subject.

    With no `tell` it keeps them, as on a worker or under a lock, until they are taken or added to
    another collector.
    """

    def __init__(self, tell: Callable[[Notice], None] | None = to_log) -> None:
        self._tell = tell
        self._times: dict[str, dict[Hashable, int]] = {}
        self._kept: list[Notice] = []

    def add(self, code: Code, subject: Hashable = None, place: str = "", **facts: Any) -> None:
        subjects = self._times.setdefault(code.name, {})
        if subject not in subjects and len(subjects) >= MAX_SUBJECTS:
            return
        times = subjects[subject] = subjects.get(subject, 0) + 1
        if times == 1 or (code.recurs and str(times).rstrip("0") == "1"):
            (self._tell or self._kept.append)(Notice(code, subject, place, facts, times))

    def has(self, code: Code, subject: Hashable = None) -> bool:
        return subject in self._times.get(code.name, ())

    def __iter__(self) -> Iterator[Notice]:
        """The notices that are kept, and so have not been told."""
        return iter(self._kept)

    def take(self) -> list[Notice]:
        kept, self._kept = self._kept, []
        return kept

    def update(self, other: Notices) -> None:
        for notice in other:
            self.tell_once(notice)

    def tell_once(self, notice: Notice) -> None:
        if not self.has(notice.code, notice.subject):
            self.add(notice.code, notice.subject, notice.place, **notice.facts)

    def __iadd__(self, other: Notices) -> Notices:
        self.update(other)
        return self
