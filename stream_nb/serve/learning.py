"""A server that learns: a stream, whose journal is flushed before each reply."""

from __future__ import annotations

import dataclasses
import math
import os
import sys
import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from stream_nb.errors import RecordError
from stream_nb.serve import bodies, status
from stream_nb.serve.records import ROLES, answer_all, has_ids, read_requests
from stream_nb.serve.service import Record, Service, placed, with_roles
from stream_nb.sources import Reader, ReadOptions
from stream_nb.sources.resolving import reader_for
from stream_nb.streams.checkpoints import Part
from stream_nb.streams.entries import Action
from stream_nb.streams.events import weight_among
from stream_nb.streams.folder import Json
from stream_nb.streams.stream import Stream

if TYPE_CHECKING:
    from stream_nb.models.model import Model

_ACTIONS = {"predict": Action.EVENTS, "label": Action.LABELS, "learn": Action.LEARN}
_RECEIPTS = {
    name: msgspec.Raw(bodies.encode(bodies.Receipt(name))) for name in get_args(bodies.Status)
}
# A question's entry costs no system call in a map, but a durable one may follow it there.
_FLUSH_COVERS_MAPS = sys.platform == "linux"


@dataclass
class RequestsState:
    bookmark: Json


class RequestsPart(Part[RequestsState]):
    """This is how the fields of the requests have been read so far."""

    state_type = RequestsState

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def capture(self) -> RequestsState:
        return RequestsState(self._reader.bookmark()())

    def restore(self, state: RequestsState) -> None:
        self._reader.restore(state.bookmark)


class LearningService(Service):
    """A request is checked, then written to the journal, and only then given to the stream.

    So a refused or unwritten request changes nothing, and the journal's order is the stream's.
    """

    def __init__(
        self,
        model: Model | None,
        options: ReadOptions,
        *,
        state: str | os.PathLike[str],
        **settings: Any,
    ) -> None:
        options = with_roles(options)
        self.stream = stream = Stream(model, state=state, reading=options, **settings)
        parts = stream.parts
        self._model, self._decision, self._learner = stream.model, parts.decision, parts.learner
        self._checkpoints, self._lock = parts.checkpoints, parts.checkpoints.lock
        self._clock, self._watch = stream.model.engine.clock, parts.watch
        self._folder = os.path.abspath(state)
        self._known: set[Hashable] = set()
        self._learner.takes_json = True
        assert parts.journal is not None
        self._journal = parts.journal
        try:
            self._reader = reader_for(iter(()), stream.model, options)
            parts.readers.append(self._reader)
            resumes = self._checkpoints.has("requests")
            self._checkpoints.add("requests", RequestsPart(self._reader), resumes=resumes)
            self._label_names = bodies.LabelNames(self._labels())
            self._journal.begin()
        except BaseException:
            stream.close()
            raise

    def _labels(self) -> list[Hashable]:
        """Return the classes, and the labels that may yet become classes."""
        room = self._learner.room
        return [*self.model.classes, *room.early_labels.labels(), *room.events.labels()]

    def take(self, route: str, body: bytes) -> tuple[Any, bool]:
        requests, is_list = bodies.decode(route, body)
        is_durable = route != "predict" or has_ids(requests)
        with self._lock:
            self._reader.mark()
            try:
                records = self._checked(requests, is_list)
                new_labels = route != "predict" and self._label_names.check(records, is_list)
                weights = self._weights(route, requests, is_list)
                self._write((_ACTIONS[route], records, weights), is_durable)
            except (RecordError, OSError):
                self._reader.undo()
                raise
            if new_labels:
                self._label_names.add(new_labels)
            replies = self._apply(route, requests, records, weights)
        return replies if is_list else replies[0], is_durable

    def _checked(self, requests: list[Any], is_list: bool) -> list[Record]:
        records: list[Record] = []
        try:
            read_requests(self._reader.read_parts, requests, records)
            if self._clock.half_life and not self._clock.counting:
                self._check_dates(records)
            self._learner.check_all(records)
        except RecordError as error:
            raise placed(error, is_list, len(records)) from None
        return records

    def _weights(self, route: str, requests: list[Any], is_list: bool) -> list[float] | None:
        name = self._reader.catalog.schema.weight
        if route == "label" or (route == "predict" and name is None):
            return None
        weights: list[float] = []
        try:
            for each in requests:
                is_question = route == "predict" and each.id is None
                features = {} if is_question else each.features
                weights.append(weight_among(features, name, getattr(each, "weight", 1)))
        except RecordError as error:
            raise placed(error, is_list, len(weights)) from None
        return weights

    def _check_dates(self, records: list[Record]) -> None:
        for row, (features, _, _, t) in enumerate(records):
            try:
                self._reader.check_dates(self._clock, None if features is None else t)
            except RecordError as error:
                raise RecordError(error.reason, ROLES["time"], row) from None

    def _write(self, action: tuple[Any, ...], is_durable: bool) -> None:
        journal = self._journal
        if is_durable:
            readings = journal.changed_readings(self.stream.parts.readers, ["requests"])
            journal.append([*readings, action], maps=False)
            return
        self._reader.undo()  # A mere question must not settle how a new column is read.
        try:
            journal.append([action], maps=_FLUSH_COVERS_MAPS)
        except OSError:
            return  # It still moves the clock, but it needs no disk.

    def _apply(
        self, route: str, requests: list[Any], records: list[Record], weights: Any
    ) -> list[Any]:
        if route == "predict":
            return self._predict_all(requests, records, weights)
        if route == "label":
            return [_RECEIPTS[status] for status in self._learner.label_all(records)]
        learn = self._learner.learn
        return [
            _RECEIPTS[learn(x, y, key, t, w)]
            for (x, y, key, t), w in zip(records, weights, strict=True)
        ]

    def _predict_all(self, requests: list[Any], records: list[Record], weights: Any) -> list[Any]:
        answers = answer_all(self._learner, requests, records, weights, self._known, self._doubt)
        if self._decision.top:
            for answer in answers:
                answer.probabilities = self._decision.answer(answer.probabilities)[1]
        bodies.spell_labels(answers, self._learner.scoreboard.labels)
        return answers

    def _doubt(self, request: bodies.Event, features: Any, answer: bodies.Answer) -> None:
        if answer.probabilities:
            columns = self.model.inputs()
            self._known.clear()
            self._known.update(columns.families)
            if not columns.select(features):
                self._warn_of_no_evidence(request, answer)

    def _explained(self, record: dict[str, Any], t: Any) -> dict[Any, dict[str, Any]]:
        return self.stream.explain(record, t)

    def flush(self) -> None:
        self._journal.flush()

    def close(self) -> None:
        self.stream.close()

    def _storage_failure(self) -> Exception | None:
        journal, timer = self._journal, self._checkpoints.timer
        return journal.writer.failure or journal.last_error or (timer.failure if timer else None)

    def figures(self) -> dict[str, Any]:
        storage = {"journal_bytes": self._journal.size, "storage_ok": not self._storage_failure()}
        summary = dataclasses.replace(self.stream.summary(), columns=self._feature_readings())
        figures = summary.to_dict() | storage
        del figures["profiles"]  # They name learned values, which need the token.
        return figures

    def _feature_readings(self) -> dict[Hashable, str]:
        with self._lock:
            readings = self._reader.readings
        return {name: str(how) for name, how in readings.items() if name not in ROLES.values()}

    def status(self, wanted: str) -> dict[str, Any]:
        summary, failure = self.stream.summary(), self._storage_failure()
        return (
            status.of_model(self.model, wanted, summary.metrics)
            | status.of_stream(summary)
            | self._alarms()
            | {"learns": True, "source": self._folder, "failure": failure and str(failure)}
        )

    def example(self) -> dict[str, Any]:
        """Profiles answer only an event that has a time, and some settings refuse any other."""
        latest, body = self._learner.latest_event_time, super().example()
        if math.isfinite(latest):
            return body | {"time": int(latest) if latest.is_integer() else latest}
        needs_time = self._learner.is_timed or self._clock.counts_seconds
        return body | {"time": round(time.time())} if needs_time else body
