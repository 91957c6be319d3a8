"""Matches the names of columns, whatever their case, padding and separators."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable
from typing import Any

from stream_nb.errors import brief
from stream_nb.options import Option

MAX_NAME = 1024

_SEPARATORS = re.compile(r"[\s_-]+")


def fold(name: Any) -> Any:
    """Return what is left of a column's name without its case, padding and word separators."""
    if not isinstance(name, str):
        return name
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).replace("\ufeff", "")
    elif name.isidentifier() and "__" not in name:
        return name.lower()
    return _SEPARATORS.sub("_", name.strip().casefold())


class Patterns:
    """Each pattern names a column, a nested object with all its fields, or a prefix and `*`."""

    def __init__(self, patterns: Iterable[Hashable]) -> None:
        self._exact = set(patterns)
        texts = [fold(pattern) for pattern in self._exact if isinstance(pattern, str)]
        self._prefixes = tuple(text[:-1] if text.endswith("*") else f"{text}." for text in texts)

    def match(self, name: Hashable) -> bool:
        is_covered = (
            self._prefixes and isinstance(name, str) and fold(name).startswith(self._prefixes)
        )
        return bool(is_covered) or name in self._exact


def respelled(given: Collection[Hashable], ours: Collection[Hashable]) -> dict[Hashable, Hashable]:
    """Return our name for each given one that spells it in another way, and has no rival."""
    present = set(given)
    if not (absent := {fold(name): name for name in ours if name not in present}):
        return {}
    present.difference_update(ours)
    strangers = filter(present.__contains__, given)
    return {name: absent.pop(fold(name)) for name in strangers if fold(name) in absent}


def instead_of(name: Hashable, columns: list[Any], *, may_lack_header: bool = False) -> str:
    """Say what someone may have meant who has named a column that is not there."""
    texts = [column for column in columns if isinstance(column, str)]
    if near := difflib.get_close_matches(str(name), texts, 1):
        return f"did you mean {brief(near[0])}?"
    header = f"; if the file has no header, name its columns with {Option('columns', 'A,B,C')}"
    return f"it has {', '.join(map(brief, columns[:20])) or 'none'}" + header * may_lack_header
