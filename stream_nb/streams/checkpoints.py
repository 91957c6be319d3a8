"""Checkpoints: each part of a stream or a job saves its own state, and all at one moment."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Protocol, TypeVar

from stream_nb.engine.core import Lock
from stream_nb.errors import StateError, brief
from stream_nb.options import Option
from stream_nb.streams.folder import Checkpoint, Json, StateFolder
from stream_nb.streams.timer import Timer

S = TypeVar("S")


class Part(Protocol[S]):
    """A part is anything with a state that has to outlast its process."""

    state_type: type[S]

    def capture(self) -> S | Callable[[], S]:
        """Return the state now, quickly, as the lock is held. A function finishes without it."""

    def restore(self, state: S) -> None:
        """Go on from a state. One of the wrong shape may raise any built-in error."""

    def committed(self, state: S) -> None:
        """Hear that the checkpoint with this state is on disk. Most parts need not act on it."""
        return


class Checkpoints:
    """This saves named parts in a state folder, on a timer and at the end. It may have no folder.

    Whatever changes a part holds `lock`. Nothing is saved unless `is_consistent`, which is False
    until `start`, and which an owner clears while its parts disagree. The saved state of a part
    that is never added is carried over, so that a run and a server can take turns in one folder.

    A path is locked, and given to `recover` before it is loaded. A `StateFolder` is already in its
    caller's hands, and gets no timer.
    """

    def __init__(
        self,
        state: str | os.PathLike[str] | StateFolder | None,
        every: float,
        recover: Callable[[StateFolder], None] = lambda _: None,
    ) -> None:
        if not every >= 0:
            raise ValueError(f"{Option('checkpoint_every')} must be at least 0, not {brief(every)}")
        self.every, self.lock, self.is_consistent = every, Lock(), False
        self.folder = state if isinstance(state, StateFolder | None) else StateFolder(state)
        self.timer: Timer | None = None
        self._parts: dict[str, Part[Any]] = {}
        self._saving = threading.RLock()
        self._has_lock = self.folder is not state
        with ExitStack() as stack:
            if self.folder is not None and self._has_lock:
                recover(stack.enter_context(self.folder))
            self.saved = self.folder.load() if self.folder else None
            self.resources = stack.pop_all()  # They are freed after the last checkpoint.

    def has(self, name: str) -> bool:
        """Say whether there is a saved state of this name, which no part has yet taken over."""
        return self.saved is not None and name in self.saved

    def state(self, name: str, kind: type[S]) -> S:
        """Return a saved state. The folder is damaged if it has none of this name."""
        assert self.saved is not None
        with self.validating():
            return self.saved.state(name, kind)

    def validating(self) -> AbstractContextManager[None]:
        return nullcontext() if self.folder is None else self.folder.validating()

    def add(self, name: str, part: Part[Any], *, resumes: bool) -> None:
        """Save a part from now on. If it `resumes`, it is first given its saved state."""
        if resumes:
            with self.validating():
                part.restore(self.state(name, part.state_type))
        self._parts[name] = part
        self.drop(name)

    def restore(self, name: str) -> None:
        """Give a part that was added its saved state."""
        self.add(name, self._parts[name], resumes=True)

    def drop(self, name: str) -> None:
        """Carry no saved state of this name over into the next checkpoint."""
        if self.saved is not None:
            self.saved.parts.pop(name, None)

    def start(self, changes: Callable[[], int], prepare: Callable[[], None] = lambda: None) -> None:
        """Save whenever `changes` has grown. `prepare` comes first, and is run without the lock."""
        self._changes, self._prepare, self._saved_at = changes, prepare, changes()
        self.is_consistent = True
        if self._has_lock:
            self.timer = Timer(self.save_if_changed, self.every)

    def hurry(self) -> None:
        """Have the timer save soon, whether or not anything has changed."""
        if self.timer is not None and self.is_consistent:
            self._saved_at = -1
            self.timer.hurry()

    def states_of(self, names: Iterable[str]) -> dict[str, Json]:
        """Return the states of some parts that have no tables. The caller holds the lock."""
        captured = {name: self._parts[name].capture() for name in names}
        return {name: vars(each() if callable(each) else each) for name, each in captured.items()}

    def save_if_changed(self) -> None:
        if self._changes() != self._saved_at:
            self.save()

    def save(self) -> None:
        with self._saving:
            if self.folder is None:
                return
            self._prepare()
            with self.lock:
                if not self.is_consistent:
                    return
                write = self._capture(self.folder)
            write()

    def rewrite(
        self, edit: Callable[[StateFolder, Checkpoint], S], take_up: Callable[[], None]
    ) -> S:
        """Edit a new checkpoint on disk, and only then have the parts `take_up` what is saved.

        No call comes in between, so the journal goes on from the one or from the other.
        """
        with self._saving, self.lock:
            if (folder := self.folder) is None:
                raise StateError(f"only an open stream with a {Option('state')} keeps versions")
            self._capture(folder)()
            checkpoint, carried = folder.load(), self.saved
            assert checkpoint is not None
            result = edit(folder, checkpoint)
            folder.save(checkpoint)
            self.is_consistent, self.saved = False, folder.load()
            take_up()
            self.is_consistent, self.saved = True, carried
            return result

    def _capture(self, folder: StateFolder) -> Callable[[], None]:
        """The caller holds the lock, which the function that writes the states does not need."""
        changes = self._changes()
        captured = {name: part.capture() for name, part in self._parts.items()}

        def write() -> None:
            states = {name: each() if callable(each) else each for name, each in captured.items()}
            checkpoint = Checkpoint(None if self.saved is None else self.saved.parts)
            for name, state in states.items():
                checkpoint.put(name, state)
            folder.save(checkpoint)
            self._saved_at = changes
            for name, state in states.items():
                self._parts[name].committed(state)

        return write

    def close(self) -> None:
        """Take a last checkpoint, and free the folder."""
        if self.timer is not None:
            self.timer.stop()
        with self._saving, self.resources:
            try:
                if self.is_consistent:
                    self.save()
            finally:
                self.folder = None


def first_change(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Compare settings. One that a later release adds counts as unchanged while it is unset."""
    for name, value in now.items():
        if (before.get(name) or None) != (value or None):
            return f"{name} was {_shown(before.get(name))} and is now {_shown(value)}"
    return None


def changed_option(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Do the same for options, which are spelled as the user gave them."""
    return first_change(
        *({str(Option(name)): x for name, x in each.items()} for each in (before, now))
    )


def _shown(setting: Any) -> str:
    return json.dumps(setting, default=str)[:200] if setting else "not set"
