"""The stream of a run, which keeps its model and the readers of its sources in agreement."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from stream_nb.metrics.labels import find_label, label_text
from stream_nb.sources import (
    Reader,
    Reading,
    ReadOptions,
    Source,
    adapted,
    declared_features,
    is_ignored,
    model_for,
    reader_for,
    remember,
)
from stream_nb.streams.advice import log
from stream_nb.streams.checkpoint import State
from stream_nb.streams.events import Learner
from stream_nb.streams.stopped import relabelled
from stream_nb.streams.stored_events import Row
from stream_nb.streams.stream import Stream

if TYPE_CHECKING:
    from stream_nb.models.columns import Columns
    from stream_nb.models.model import Model


def _as_text(key: Hashable) -> str | None:
    return None if key is None else label_text(key)


class ReadStream(Stream):
    """A stream whose records are read with these options. It adapts a saved model to them."""

    _applies_markers = False

    def __init__(
        self,
        options: ReadOptions,
        model: Model | None,
        *,
        silence_means: Hashable,
        **arguments: Any,
    ) -> None:
        self._options, self._silence_given = options, silence_means
        self._adaptable = {*declared_features(options), *options.ignore}
        self._readers: list[Reader] = []
        self._expected: Columns | None = None  # of a saved model, until the source is checked
        # Without ids no label can come later, so there is nothing to hold.
        super().__init__(
            model,
            silence_means=None if options.id is None else silence_means,
            **arguments,
        )

    def _new_model(self, model: Model | None) -> Model:
        return model_for(self._options, model)

    def _saved_model(self, model: Model) -> Model:
        """Waiting events too lose the values that were read in a way that no longer holds."""
        result = self._with_text_keys(adapted(model, self._options, declares_new=True))
        forgotten = model._columns().families.keys() - result._columns().families.keys()
        if "waiting" in self._resumed and (self._options.ignore or forgotten):
            self._resumed["waiting"] = self._without(self._resumed["waiting"], forgotten)
        self._expected = result._columns()
        return result

    def _with_text_keys(self, model: Model) -> Model:
        """--string for the label or the id applies to those that were read before as well."""
        options, state = self._options, self._resumed
        if options.label in options.string:
            rows = list(state.get("waiting", ()))
            state.update({"waiting": rows} if state else {})
            labels = {*model.classes, *(row["label"] for row in rows)} - {None}
            texts = {label: label_text(label) for label in labels if not isinstance(label, str)}
            if known := {label: texts[label] for label in model.classes if label in texts}:
                model = model.edit(rename_classes=known)
            if texts and "board" in state:
                state.update(relabelled(state, texts))
        if options.id in options.string and "board" in state:
            for table in "waiting", "early_labels":
                state[table] = [row | {"id": _as_text(row["id"])} for row in state[table]]
            for table in "labelled", "expired":
                state[table] = [(_as_text(key), was_silent) for key, was_silent in state[table]]
        return model

    def _without(self, events: Iterable[Row], names: set[Hashable]) -> Iterator[Row]:
        is_lost = lru_cache(10_000)(lambda name: name in names or is_ignored(name, self._options))
        for event in events:
            features = {name: x for name, x in event["features"].items() if not is_lost(name)}
            yield event | {"features": features}

    def _start(self, model: Model, state: State | None) -> None:
        super()._start(model, state)
        self._learner.owns_dicts = True  # Each is a reader's own making.

    def _silent_label(self) -> Hashable:
        return self._silence_given

    def _prepare(self, learner: Learner) -> None:
        if self._options.time is not None:
            learner.require_times()
        if self._silence_given is not None:
            learner.silence_means(self._silence_given, self._typed)

    def _typed(self, label: Hashable) -> Hashable:
        """A flag gives text, but "0" has to be the 0 of a column of numbers."""
        known, name = self._learner.board.labels, self._options.label or ""
        if not isinstance(label, str):
            return label
        if (place := find_label(label, known)) >= 0:
            return known[place]
        reading = self._readers[-1].readings.get(name)
        if reading == Reading.CATEGORY or name in self._options.string:
            return label
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.0*)?", label):
            return int(label.partition(".")[0])
        return {"true": True, "false": False}.get(label.lower(), label)

    def open_readers(
        self, source: Source, labels: Source | None, **arguments: Any
    ) -> tuple[Reader, Reader | None]:
        options, label_reader, core = self._options, None, self.model._core
        if options.time is None and core.reads_time and self.model._shown.clock.counting == "time":
            raise ValueError("the model's half-life counts time, so name its column with --time")
        own = options if labels is None else dataclasses.replace(options, label=None)
        reader = reader_for(source, self.model, own, **arguments)
        if labels is not None:
            label_reader = reader_for(labels, self.model, options, labels_of=reader, **arguments)
        self._readers = [reader] if label_reader is None else [reader, label_reader]
        return reader, label_reader

    def describe(self) -> State:
        """What a checkpoint says of the run."""
        described = self.described()
        described["columns"] = {str(name): how for name, how in described["columns"].items()}
        return {"summary": described}

    def described(self) -> State:
        """Fields of the summary."""
        options, (reader, *label_reader) = self._options, self._readers
        roles = {options.label: "label", options.id: "id", options.time: "time"}
        readings = reader.readings | ({options.label: "label"} if label_reader else {})
        return {
            "source": reader.name,
            "columns": {name: roles.get(name, str(how)) for name, how in readings.items()},
            "expired_offsets": sum(each.expired_offsets for each in self._readers),
        }

    def _review(self, *, is_final: bool = False) -> None:
        super()._review(is_final=is_final)
        for reader in self._readers:
            remember(self.model, reader)
        if self._readers:
            self._check_source(self._readers[0])

    def _check_source(self, reader: Reader) -> None:
        if self._expected is not None and reader.features:
            expected, self._expected = self._expected, None
            try:
                expected.require(reader.features, reader.name)
            except ValueError as error:
                log.warning("%s", error)
        if len(self._readers) > 1 and self._options.label in reader.readings:
            self._advisor.passed_over_labels(reader.name)
