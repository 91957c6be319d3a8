"""A model that only answers: behind `predict`, `evaluate`, folds, clusters and replicas alike."""

from __future__ import annotations

import copy
import logging
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stream_nb.alarms.expected import Expected, expected_of
from stream_nb.alarms.watch import Watch
from stream_nb.loading import load, version_of
from stream_nb.location import Location
from stream_nb.metrics import Answers, Decision
from stream_nb.metrics.labels import label_text
from stream_nb.models import batches, display
from stream_nb.models.reasons import reasons, runner_up
from stream_nb.models.report import require_model
from stream_nb.notices import Notice, to_log
from stream_nb.schema import Schema, fold
from stream_nb.snapshot.files import snapshot_file
from stream_nb.sources import Reader, ReadOptions, Source
from stream_nb.sources.resolving import schema_for
from stream_nb.tables import name_of, short

if TYPE_CHECKING:
    from stream_nb.models.model import Model

log = logging.getLogger("stream_nb")

RELOAD_SECONDS = Location.seconds_between_looks
_STILL_ANSWERS = "%s; the model that was in use still answers"
_REASONS_IN_A_LINE = 5


class Scorer:
    """Holds a copy of a model, the way to read its records, and the rule for answering.

    It never changes, so threads may share it and workers may be sent it. The model that it was
    given is left alone, and may go on learning. Frames and records come from its own `reader`,
    whose source must have the columns to `keep`.
    """

    def __init__(
        self,
        model: Model,
        decision: Decision | None = None,
        options: ReadOptions | None = None,
        keep: Sequence[str] = (),
    ) -> None:
        require_model(model)
        self.model = copy.copy(model)  # which never learns, and so answers steady
        self.model.pass_records_through()
        self._idle = [self.model]  # Each thread needs its own, as a model scores one at a time.
        self.decision, self.options = decision or Decision(), options or ReadOptions()
        self.labels = self.model.classes  # in tie order
        if not self.labels:
            raise ValueError("the model has learned nothing yet, so it cannot predict")
        self.decision.require_positive(self.labels)
        self.keep = keep

    @cached_property
    def schema(self) -> Schema:
        """It reads only the model's features, each as the model learned it."""
        schema = schema_for(self.model, self.options, scoring=True)
        spelled = {fold(name): name for name in schema.columns}
        names = [
            name if name in schema.columns else spelled.get(fold(name), name) for name in self.keep
        ]
        return schema.with_columns(
            {name: replace(schema.column(name), option="keep", is_learned=False) for name in names}
        )

    @cached_property
    def expected(self) -> Expected:
        return expected_of(self.model)

    def watch(self, tell: Callable[[Notice], None] = to_log) -> Watch:
        """Return a new watch, whose alarms are raised against what the model learned."""
        watch = Watch(self.model, tell)
        watch.expect(self.expected)
        return watch

    def reader(self, source: Source, **arguments: Any) -> Reader:
        return Reader(source, self.options, schema=self.schema, **arguments)

    def score(self, rows: Any, watch: Watch | None = None) -> Answers:
        """Answer every row and show the answers to the `watch`, or else raise `RecordError`."""
        frame = self.model.frame(rows)
        try:
            model = self._idle.pop()
        except IndexError:
            model = copy.copy(self.model)
        try:
            labels, by_label = batches.score(model.core, frame, "probabilities")
        finally:
            self._idle.append(model)
        answers = self.decision.answers(labels, by_label.T)
        if watch is not None:
            watch.see_answers(frame, answers.decided, labels)
        return answers

    def answer(self, record: Mapping[Any, Any]) -> tuple[Hashable, dict[Hashable, float]]:
        """Return one record's label, or None, and the probabilities to write."""
        return self.decision.answer(self.model.predict_proba_one(record))

    def explain(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """Return each feature's part in each class's score, ready for JSON."""
        return explanation_as_json(self.model.explain_one(record))

    def explain_in_a_line(self, record: Mapping[Any, Any]) -> str:
        """Say why the likeliest class beat the runner-up, briefly enough for a cell of CSV."""
        winner, explained = self.model.predict_one(record), self.model.explain_one(record)
        if len(explained) == 1:
            return "the only class"
        rival = runner_up(explained, winner)
        found = reasons(record, explained[winner], explained[rival], _REASONS_IN_A_LINE)
        listed = "; ".join(f"{title} ({evidence:+.2f})" for title, evidence in found)
        return f"against {short(rival)}: {listed}"


class ScorerFile:
    """Holds the `scorer` of a snapshot, or of a live run's state folder, which may be replaced."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        decision: Decision | None = None,
        options: ReadOptions | None = None,
        keep: Sequence[str] = (),
    ) -> None:
        self.location, self._due = Location.parse(path), 0.0
        self._damage: ValueError | None = None
        self._outage: OSError | None = None
        # These come first, so that no later change is missed.
        self._version, self.saved_at = self._look()
        self.scorer = Scorer(load(path), decision, options, keep)

    @property
    def failure(self) -> Exception | None:
        """Why the `scorer` is not that of the file as it is now."""
        return self._outage or self._damage

    def _look(self) -> tuple[Hashable, float]:
        return version_of(self.location), snapshot_file(self.location).modified_at()

    def reload(self) -> bool:
        """Take up a replacement, and say whether there was one that could be used."""
        if (started := time.monotonic()) < self._due:
            return False
        before = self.scorer
        try:
            if version_of(self.location) != self._version:
                version, saved_at = self._look()
                try:
                    model = load(self.location)
                    self.scorer = Scorer(model, before.decision, before.options, before.keep)
                    self.saved_at, self._damage = saved_at, None
                except ValueError as error:
                    log.warning(_STILL_ANSWERS, error)
                    self._damage = error
                self._version = version
            self._outage = None
        except OSError as error:  # It is tried again, with one warning for each outage.
            if _is_outage(error) and not _is_outage(self._outage):
                log.warning(_STILL_ANSWERS, error)
            self._outage = error
        # A large model that changes every second must leave time for answering.
        rest = max(self.location.seconds_between_looks, 5 * (time.monotonic() - started))
        self._due = time.monotonic() + rest
        return self.scorer is not before


def _is_outage(error: OSError | None) -> bool:
    """A missing file is none, as some tools delete a file before they replace it."""
    return error is not None and not isinstance(error, FileNotFoundError)


def explanation_as_json(parts: Mapping[Hashable, dict[str, Any]]) -> dict[str, Any]:
    """Return `explain_one` with strings for keys, and the words nested under their fields."""
    explained = {}
    for label, part in parts.items():
        words: dict[Hashable, dict[str, float]] = {}
        for (field, word), share in part["words"].items():
            shares, name = words.setdefault(field, {}), name_of(word)
            shares[name] = shares.get(name, 0.0) + share
        features = {name_of(name): share for name, share in part["features"].items()}
        explained[label_text(label)] = part | {"features": features, "words": words}
    return display.plain(explained)
