"""To the rest of the package, every family is frozen settings that can make a Block."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from stream_nb.errors import Refusal, brief
from stream_nb.stores.keys import KeyTable
from stream_nb.stores.spelling import key_order

if TYPE_CHECKING:
    from stream_nb.families.block import Block
    from stream_nb.stores.classes import Classes

# Every family by its name in snapshots and settings files. Subclassing Family adds one.
FAMILIES: dict[str, type[Family]] = {}


class Family:
    """A family says how a feature, or a group, is modelled. Subclasses are frozen dataclasses."""

    # The values that it models, from "numbers", "counts", "categories" and "text".
    takes: ClassVar[tuple[str, ...]] = ()
    # Whether it models several features together, and so may be given `columns`.
    is_group: ClassVar[bool] = False
    # Whether it counts words, up to `max_words`: those of a text, or features that are each one.
    has_words: ClassVar[bool] = False
    # Whether each feature is a word, so that absent and zero mean the same.
    is_vocabulary: ClassVar[bool] = False
    # Whether a number below 0 is refused.
    refuses_negatives: ClassVar[bool] = False
    # Its compiled state, unless it writes `make_block`.
    _block: ClassVar[type[Block]]
    # Settings that are None in a family that lacks them.
    columns: Iterable[Hashable] | None = None
    buckets: int | None = None

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            FAMILIES.setdefault(cls.__name__, cls)

    def make_block(self, name: Hashable, classes: Classes) -> Block:
        """Make the empty compiled state of one use of this family."""
        return self._block(self, name, classes)

    def to_settings(self) -> dict[str, Any]:
        """Return the mapping that `from_settings` takes."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {"family": type(self).__name__} | {f.name: getattr(self, f.name) for f in fields}

    def _set(self, **settings: Any) -> None:
        """Store checked settings, from `__post_init__`."""
        for name, value in settings.items():
            object.__setattr__(self, name, value)


def from_settings(settings: Mapping[str, Any]) -> Family:
    """Make the family that a mapping such as {"family": "Text", "ngrams": 2} describes."""
    arguments = dict(settings)
    name = arguments.pop("family", None)
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"unknown family {brief(name)}: choose from {', '.join(sorted(FAMILIES))}")
    return FAMILIES[name](**arguments)


def real_setting(name: str, value: Any, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {brief(value)}")
    if not 0 <= value <= 1e50 or math.isnan(value) or (positive and not float(value)):  # type: ignore[operator]
        least = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be {least} and at most 1e50, not {brief(value)}")
    return float(value)


def whole_setting(name: str, value: Any, least: int = 1, most: int = 1 << 29) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {brief(value)}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {brief(value)}")
    return int(value)


def flag_setting(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {brief(value)}")


def buckets_setting(buckets: Any) -> int | None:
    return None if buckets is None else whole_setting("buckets", buckets)


def keys_setting(name: str, keys: Iterable[Hashable]) -> list[Hashable]:
    """Return distinct keys, in their given order and as a model would return them."""
    try:
        table = KeyTable.of(keys)
    except Refusal as refusal:
        reason, key = refusal.args
        raise ValueError(f"{name}: {brief(key)} {reason}") from None
    return [table[index] for index in range(len(table))]


def columns_setting(columns: Any) -> tuple[Hashable, ...] | None:
    """Return a group's features. They are sorted, since their order means nothing."""
    if columns is None:
        return None
    if isinstance(columns, str | bytes) or not isinstance(columns, Iterable):
        raise TypeError(f"columns must be a list of feature names, not {brief(columns)}")
    return tuple(sorted(keys_setting("columns", columns), key=key_order))
