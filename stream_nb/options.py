"""Options: how a function's keywords become small frozen objects, and how a message names one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from stream_nb.errors import brief


def split(keywords: Mapping[str, Any], *kinds: type) -> tuple[Any, ...]:
    """Make one of each dataclass from the keywords that are its fields. Refuse any other."""
    rest, made = dict(keywords), []
    for kind in kinds:
        own = [field.name for field in dataclasses.fields(kind) if field.name in rest]
        made.append(kind(**{name: rest.pop(name) for name in own}))
    if rest:
        raise TypeError(f"unexpected keyword argument {brief(next(iter(rest)))}")
    return tuple(made)


class Option:
    """An option that a message names, with any values that it suggests.

    It becomes text in the spelling of the entry point: an argument for Python, and a flag for the
    command.
    """

    def __init__(self, name: str, *values: Hashable) -> None:
        self.name, self.values = name, values

    def __str__(self) -> str:
        return _spelling(self)


Spelling = Callable[[Option], str]


def as_argument(option: Option) -> str:
    if not option.values:
        return f"`{option.name}`"
    shown = ", ".join(map(brief, option.values))
    return f"{option.name}={shown}" if len(option.values) == 1 else f"{option.name}=[{shown}]"


# One for the process, and not a context variable, so that reading threads share it.
_spelling: Spelling = as_argument


def spelling() -> Spelling:
    """The spelling in use, which a job passes on to its workers."""
    return _spelling


@contextmanager
def spelled(way: Spelling) -> Iterator[None]:
    global _spelling
    before, _spelling = _spelling, way
    try:
        yield
    finally:
        _spelling = before
