"""What a forked child does with its copies of the parent's streams and locks."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from stream_nb.errors import StateError

T = TypeVar("T")

_DUTIES = weakref.WeakKeyDictionary[Any, Callable[[Any], object]]()


def after_fork(owner: T, duty: Callable[[T], object]) -> None:
    """Have each child call `duty` on its copy of `owner`, for as long as that lives."""
    _DUTIES[owner] = duty


def _in_child() -> None:
    for owner, duty in list(_DUTIES.items()):
        duty(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)


class Forked(AbstractContextManager[None]):
    """This takes the place of a stream's lock in a child, where no thread might ever free that."""

    def __enter__(self) -> None:
        raise StateError(
            "this stream was opened before the process was forked, so what it learned here would "
            "be lost. Processes cannot share a stream: have them all call one `stream-nb serve`"
        )

    def __exit__(self, *_: object) -> None:
        pass
