"""A stream that only answers, and the file from which its model can be replaced meanwhile."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.location import Location
from stream_nb.metrics import Decision
from stream_nb.models import load
from stream_nb.models.report import require_model
from stream_nb.outputs.writers import Answers
from stream_nb.snapshot.files import snapshot_file
from stream_nb.streams.advice import log
from stream_nb.streams.stream import Stream

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.sources import Rows

RELOAD_SECONDS = Location.seconds_between_looks
_STILL_ANSWERS = "%s; the model that was in use still answers"


class FrozenStream(Stream):
    """Its model learns nothing, and no event waits. On resuming, the given model answers."""

    _role = "predicting"
    _applies_markers = False

    def __init__(self, model: Model, **arguments: Any) -> None:
        Decision(arguments.get("positive")).require_positive(model.classes)
        super().__init__(model._frozen(), **arguments)

    def _resumed_model(self, saved: Model, model: Model | None) -> Model:
        return model or saved

    def replace_model(self, model: Model) -> None:
        self._decision.require_positive(model.classes)
        with self._lock:
            self._start(model._frozen(), self._state())

    def _take(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any) -> bool:
        return super()._take(x, None, None, None)

    def _replay(self, rows: Rows) -> Any:
        return _Scoring(self, rows)


class _Scoring:
    """As `Replay`, but as nothing is learned between the rows, they are scored together."""

    def __init__(self, stream: FrozenStream, rows: Rows) -> None:
        self._stream, self._features, self.done = stream, rows.frame, 0
        self._labels = stream.model.classes
        self._is_event = np.zeros(len(rows), bool)
        self._probabilities = np.empty((len(rows), len(self._labels)), order="F")
        self._decided = np.empty(len(rows), np.int32)

    def advance(self, stop: int) -> None:
        if stop <= self.done:
            return
        span, stream = slice(self.done, stop), self._stream
        try:
            labels, probabilities, likeliest = stream.model._score(self._features[span])
        except RecordError as error:
            self.advance(self.done + (error.row or 0))
            raise
        self._probabilities[span], self._is_event[span] = probabilities, True
        self._decided[span] = stream._decision.decide(labels, probabilities, likeliest)
        stream._learner.records += stop - self.done
        stream._learner.predicted += stop - self.done
        self.done = stop

    def skip(self) -> None:
        self.done += 1

    def answers(self) -> tuple[np.ndarray, Answers]:
        events = np.flatnonzero(self._is_event)
        chosen = slice(None) if self._is_event.all() else events
        return events, Answers(self._labels, self._probabilities[chosen], self._decided[chosen])


class ModelFile:
    """A snapshot, or the state folder of a live run, that may be replaced."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._location = Location.parse(path)
        self._due, self._is_out_of_reach = 0.0, False
        # This comes first, so that no later change is missed.
        self._version = snapshot_file(self._location).version()
        self.model = load(path)

    def reload(self, take_up: Callable[[Model], None]) -> None:
        """Pass on a replacement, if there is one. One that cannot be used changes nothing."""
        if (started := time.monotonic()) < self._due:
            return
        try:
            if (version := snapshot_file(self._location).version()) != self._version:
                try:
                    model = require_trained(load(self._location))
                    take_up(model)
                    self.model = model
                except ValueError as error:
                    log.warning(_STILL_ANSWERS, error)
                self._version = version
            self._is_out_of_reach = False
        except FileNotFoundError:
            pass  # Some tools delete a file before they replace it.
        except OSError as error:  # It is tried again, with one warning for each outage.
            if not self._is_out_of_reach:
                log.warning(_STILL_ANSWERS, error)
            self._is_out_of_reach = True
        # A large model that changes every second must leave time for answering.
        rest = max(self._location.seconds_between_looks, 5 * (time.monotonic() - started))
        self._due = time.monotonic() + rest


def require_trained(model: Any) -> Model:
    require_model(model)
    if not model.classes:
        raise ValueError("the model has learned nothing yet, so it cannot predict")
    return model
