"""Takes a stream from its last checkpoint through the journal that followed it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from stream_nb.errors import RecordError, StateError, brief
from stream_nb.notices import Code, Notices
from stream_nb.schema import Schema
from stream_nb.snapshot.state_upgrades import FORMER_JOURNAL, former_requests
from stream_nb.sources import Reading
from stream_nb.sources.resolving import reader_for
from stream_nb.streams.assembly import StreamParts
from stream_nb.streams.checkpoints import Checkpoints
from stream_nb.streams.entries import Action, PackedFrame, read_entries
from stream_nb.streams.events import Replay
from stream_nb.streams.folder import Json, StateFolder
from stream_nb.streams.journal import Actions, JournalState
from stream_nb.streams.options import Settings

if TYPE_CHECKING:
    from stream_nb.frames.frame import Frame

Record = tuple[Any, Any, Any, Any]  # features (None for a late label), label, id and time

DAMAGED_ENTRY = Code(
    "damaged entry",
    "{subject} is damaged, so one call or request in it is lost; all that is whole is kept",
)


def _settings_of(written: Json, given: Json | None) -> Settings:
    """Return the settings that a journal was written with.

    The server of release 0.2 kept only some. If it is started again, the `given` ones are its own.
    """
    if not written["are_known"] and given:
        is_server = given["reading"]["label"] == written["reading"]["label"]
        written = given if is_server else written
    return Settings.read(written)


def replayed(saved: Checkpoints, given: Json | None = None) -> StreamParts | None:
    """Return a folder's stream as its journal leaves it, or None if that adds nothing.

    It has the settings that the journal was written with. It has saved nothing.
    """
    if saved.folder is None or not saved.has("journal"):
        return None
    with saved.validating():
        state = saved.state("journal", JournalState)
        entries = _journaled(saved.folder, state)
        if (first := next(entries, None)) is None:
            return None
        stream = StreamParts(saved, _settings_of(state.settings, given), None)
        assert saved.saved is not None
        player = Player(stream, saved.saved.parts)
        with saved.lock:
            for path, actions in itertools.chain([first], entries):
                try:
                    player.play(actions)
                except (ValueError, TypeError, LookupError) as error:
                    raise StateError(
                        f"{path} cannot be replayed: {brief(error)}. Move it away to give up what "
                        "it holds, and keep all else"
                    ) from None
    return stream


def recover(folder: StateFolder, given: Json | None = None) -> None:
    """Bring what the journal of a locked folder holds into its checkpoint."""
    if folder.journals():
        with contextlib.closing(Checkpoints(folder, math.inf)) as checkpoints:
            checkpoints.is_consistent = replayed(checkpoints, given) is not None


def _journaled(folder: StateFolder, state: JournalState) -> Iterator[tuple[Path, Actions]]:
    """Yield the file and the actions of each whole entry that the checkpoint does not cover."""
    notices = Notices()
    for number, path in folder.journals().items():
        if number < state.first:
            continue
        entries: Iterator[Actions | None]
        if path.suffix == FORMER_JOURNAL:
            requests = former_requests(path.read_bytes())
            entries = (each and [(Action.FORMER_REQUEST, *each)] for each in requests)
        else:
            entries = read_entries(path.read_bytes(), state.covered * (number == state.first))
        for actions in entries:
            if actions is None:
                notices.add(DAMAGED_ENTRY, path)
            else:
                yield path, actions


class Player:
    """This does each action of a journal again. Records were read before they were written.

    `weights` is None where each record weighs 1.
    """

    def __init__(self, stream: StreamParts, parts: dict[str, Json]) -> None:
        self._stream, self._learner, self._parts = stream, stream.learner, parts
        self._replay: Replay | None = None
        self._reader = reader_for(iter(()), stream.model, stream.reading, notices=stream.notices)
        if "requests" in parts:
            self._reader.restore(parts["requests"]["bookmark"])
        stream.readers.append(self._reader)
        self._methods: dict[int, Callable[..., None]] = {
            action: getattr(self, f"_{action.name.lower()}") for action in Action
        }

    def play(self, actions: Actions) -> None:
        for action, *arguments in actions:
            with contextlib.suppress(RecordError):  # only if an entry before it was lost
                self._methods[action](*arguments)

    def _events(self, records: list[Record], weights: list[float] | None) -> None:
        for record, weight in zip(records, weights or itertools.repeat(1), strict=False):
            self._learner.event(*record, weight=weight)

    def _labels(self, records: list[Record], weights: list[float] | None) -> None:
        self._learner.label_all(records)

    def _learn(self, records: list[Record], weights: list[float] | None) -> None:
        for (x, y, key, t), weight in zip(records, weights or itertools.repeat(1), strict=False):
            self._learner.learn(x, y, key, t, weight)

    def _frame(self, frame: tuple[Any, ...], ids: list[Hashable] | None) -> None:
        rows = cast("Frame", PackedFrame(*frame))
        self._replay = Replay(self._learner, rows, ids, keeps_answers=False)

    def _advance(self, stop: int) -> None:
        assert self._replay is not None
        while self._replay.done < stop:
            try:
                self._replay.advance(stop)
            except RecordError:
                self._skip()

    def _skip(self) -> None:
        assert self._replay is not None
        self._replay.skip()
        self._reject()

    def _reject(self) -> None:
        self._learner.reject()

    def _pass(self) -> None:
        self._learner.records += 1

    def _schema(self, schema: Json) -> None:
        self._stream.model.schema = Schema.from_json(schema)

    def _states(self, states: dict[str, Json], label: str | None) -> None:
        self._parts.update(states)
        if label is not None:  # The label that silence means takes the type of the others.
            self._reader.catalog.readings[self._stream.reading.label] = Reading(label)

    def _former_request(self, route: str, requests: list[Record]) -> None:
        """Release 0.2 wrote its requests before reading them."""
        reader = self._reader
        reader.mark()
        records = [reader.read_parts(*request) for request in requests]
        if route == "predict" and all(key is None for _, _, key, _ in records):
            reader.undo()
        {"predict": self._events, "label": self._labels, "learn": self._learn}[route](records, None)
        self._parts["requests"] = {"bookmark": reader.bookmark()()}
