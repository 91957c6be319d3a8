"""What training on a distributed dataframe, and scoring one, are on any backend.

A partition is some Arrow batches from Spark, or one pandas frame from Dask.
"""

from __future__ import annotations

import copy
import itertools
import math
import uuid
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError, brief
from stream_nb.lineage import Shard
from stream_nb.metrics import Decision
from stream_nb.metrics.decision import top_places
from stream_nb.notices import Notices
from stream_nb.options import Option, split
from stream_nb.records import arrays
from stream_nb.schema import fold
from stream_nb.schema.checks import ABSENT
from stream_nb.schema.labels import Labels
from stream_nb.scorer import Scorer
from stream_nb.shards.base import resolve_shards, roles_of
from stream_nb.shards.partial import Partial, learn_in_time
from stream_nb.shards.times import Timing
from stream_nb.sources import Reader, ReadOptions, Rows
from stream_nb.sources.resolving import remember

if TYPE_CHECKING:
    from stream_nb.models.model import Model

_KEPT_LABEL_TYPES = pa.float32(), pa.float64(), pa.binary(), pa.large_binary()


def _as_written(name: Hashable) -> Hashable:
    return name


class FrameTraining:
    """Its arguments are checked against the frame's columns before any work is sent out."""

    def __init__(
        self,
        model: Model | None,
        columns: Collection[Hashable],
        roles: Mapping[str, Any],
        reading: Mapping[str, Any],
    ) -> None:
        """`roles` names the columns of the "label", the "weight" and the "time"."""
        _refuse_repeats(columns)
        for role, name in roles.items():
            if (name is not None or role == "label") and name not in columns:
                raise ValueError(f"the frame has no column {brief(name)} for its {role}")
        self._roles = roles
        self._options = ReadOptions(**roles, **reading)
        self._has_options = bool(reading)
        self._timing: Timing | None = None
        self._add_to(model)

    def _add_to(self, model: Model | None) -> None:
        base, settings = roles_of(model)
        self.base, self._schema = resolve_shards(base, self._options, settings)

    def reads(self, column: str) -> bool:
        return not (self._options.ignores(column) or column in self.base.core.ignored)

    def adding_to(self, model: Model) -> FrameTraining:
        """The same training, from another model."""
        twin = copy.copy(self)
        twin._add_to(model)
        return twin

    def for_workers(self) -> FrameTraining:
        """They need the settings and the schema, and none of what the model has learned."""
        twin = copy.copy(self)
        twin.base = self.base.clone()
        twin.base.schema = self.base.schema
        return twin

    def total(self, learn_partitions: Callable[[FrameTraining], Partial]) -> Partial:
        """Run a backend's pass over the partitions, as often as their times call for."""

        def learn(timing: Timing | None) -> Partial:
            twin = copy.copy(self)
            twin._timing = timing
            return learn_partitions(twin)

        return learn_in_time(self.base, learn)

    def empty(self) -> Partial:
        return Partial([self.base.clone()], "a partition")

    def learn(self, partition: Iterable[Any]) -> Partial:
        result = self.empty()
        with result.learning(model := result.models[0]):
            for records in _records_of(partition):
                if isinstance(records, pa.RecordBatchReader):
                    self._learn_read(model, records, result)
                else:
                    self._learn_pandas(model, records, result)
        return result

    def _learn_read(self, model: Model, records: pa.RecordBatchReader, result: Partial) -> None:
        reader = Reader(
            records,
            self._options,
            schema=self._schema,
            notices=result.notices,
            check_names=self._has_options,
        )
        # A file's labels 1.0 and b"a" are read as 1 and "a", but a frame's keep their type.
        label = self._schema.label
        kind, is_open = records.schema.field(label).type, label not in self._schema.readings
        keeps_type = is_open and kind in _KEPT_LABEL_TYPES
        for rows in _sound_rows(reader):
            labels = cast(pa.Array, rows.labels).cast(kind, False) if keeps_type else rows.labels
            model.learn_read(rows.frame, labels, rows.weights, self._timed(rows, reader, result))
        remember(model, reader)

    def _learn_pandas(self, model: Model, frame: Any, result: Partial) -> None:
        y, w, t = (None if name is None else frame[name] for name in self._roles.values())
        if self._timing is not None:
            reader = Reader(pa.table({"time": t}).to_reader(), ReadOptions(time="time"))
            t = np.concatenate([self._timed(rows, reader, result) for rows in _sound_rows(reader)])
        model.schema += self._schema.as_kept()
        model.learn_many(frame.drop(columns=[*filter(None, self._roles.values())]), y, w, t)

    def _timed(self, rows: Rows, reader: Reader, result: Partial) -> Any:
        if self._timing is None or rows.times is None:
            return rows.times
        if self._timing.clock == -math.inf:
            reader.check_dates(self.base.engine.clock, rows.times)
        return self._timing.apply(rows.times, result.times, lambda row: "")

    def result(self, total: Partial, name: str) -> Model:
        """A frame cannot be recognised again, but the model made from it can."""
        is_empty = not total.models[0].classes
        model = self.added(total, Notices())
        if not is_empty:
            model.lineage += [Shard(uuid.uuid4().hex, name)]
        return model

    def added(self, total: Partial, notices: Notices) -> Model:
        """Return the sum of the workers' models and the base."""
        model = total.models[0]
        total.add_model(model, self.base, "the frame cannot be added to the model")
        model.lineage = self.base.lineage_as_base()
        notices += total.notices
        Labels(self._schema).require_one_spelling(model.classes)
        return model


class FrameScoring:
    """Its arguments are checked against the frame's columns before any work is sent out."""

    def __init__(
        self,
        model: Model,
        columns: Collection[Hashable],
        options: Mapping[str, Any],
        key: Callable[[Any], Any] = _as_written,
    ) -> None:
        """The engine takes names with one `key` for the same column."""
        decision, reading = split(options, Decision, ReadOptions)
        self._scorer = Scorer(model, decision, reading)
        self.schema = _score_schema(model.classes)
        _refuse_repeats(columns, self.schema.names, key)
        self._columns = _used_columns(model, columns)

    def reads(self, column: str) -> bool:
        is_known = _features_in(self._scorer.model.families, [column])[column]
        return bool(is_known) and not self._scorer.options.ignores(column)

    def scores(self, partition: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        """The columns of `schema` for each row, in batches of any size."""
        scorer = self._scorer
        for records in _records_of(_select(batch, self._columns) for batch in partition):
            if isinstance(records, pa.RecordBatchReader):
                for rows in _sound_rows(scorer.reader(records)):
                    yield self._as_columns(*scorer.score(rows.frame))
            else:
                model = copy.copy(scorer.model)  # The scorer's own leaves the schema to a reader.
                model.schema = scorer.schema.as_kept()
                chances = model.predict_proba_many(records).to_numpy()
                yield self._as_columns(*scorer.decision.answers(scorer.labels, chances))

    def _as_columns(
        self, labels: list[Hashable], probabilities: np.ndarray, decided: np.ndarray
    ) -> pa.RecordBatch:
        predictions = arrays.take(pa.array(labels, self.schema.types[0]), decided)
        top = self._scorer.decision.top
        is_written = np.full(probabilities.shape, top is None)
        if top is not None:
            np.put_along_axis(is_written, top_places(probabilities, decided, top), True, axis=1)
        columns = map(arrays.from_numpy, probabilities.T, is_written.T)
        return pa.record_batch([predictions, *columns], schema=self.schema)


def _score_schema(classes: list[Hashable]) -> pa.Schema:
    """Return the columns that scoring adds to a frame."""
    if set(map(type, classes)) not in ({str}, {int}, {bool}, {float}, {int, float}, {bytes}):
        raise ValueError(f"one column cannot hold the classes {brief(classes)}")
    probabilities = [(f"probability_{label}", pa.float64()) for label in classes]
    return pa.schema([("prediction", pa.array(classes).type), *probabilities])


def _refuse_repeats(
    columns: Iterable[Hashable], added: Iterable[str] = (), key: Callable[[Any], Any] = _as_written
) -> None:
    """An engine cannot tell apart two columns whose names have one `key`."""
    own: dict[Any, Hashable] = {}
    for name in columns:
        if key(name) in own:
            raise ValueError(f"the frame has two columns named {brief(name)}: drop or rename one")
        own[key(name)] = name
    new: dict[Any, str] = {}
    for name in added:
        if key(name) in own:
            held = brief(own[key(name)])
            raise ValueError(f"the frame already has a column {held}: drop or rename it")
        if (twin := new.setdefault(key(name), name)) != name:
            raise ValueError(
                f"the columns {brief(twin)} and {brief(name)} would be taken for one: "
                f"give the model's edit {Option('rename_classes')} to rename a class"
            )


def _features_in(
    features: Iterable[Hashable], columns: Iterable[Hashable]
) -> dict[Hashable, list[Hashable]]:
    """For each column, the features that it may be a spelling of, or hold as a struct."""
    by_outer: dict[Hashable, list[Hashable]] = {}
    for feature in features:
        for outer in _outer_names(feature):
            by_outer.setdefault(outer, []).append(feature)
    return {
        name: by_outer.get(fold(name) if isinstance(name, str) else name, []) for name in columns
    }


def _outer_names(feature: Hashable) -> Iterable[Hashable]:
    if not isinstance(feature, str):
        return [feature]
    return itertools.accumulate(fold(feature).split("."), "{}.{}".format)


def _used_columns(model: Model, columns: Collection[Hashable]) -> list[Hashable]:
    """Those worth scoring. The rest, such as ids and timestamps, need not be fit to be features."""
    known = model.inputs()
    held = _features_in(known.families, columns)
    found = {*itertools.chain(*held.values())}
    if absent := known.require(found or columns, "the frame"):
        Notices().add(ABSENT, source="the frame", names=absent)
    return [name for name in columns if held[name] or known.uses(name)]


def _select(batch: Any, names: list[Hashable]) -> Any:
    return batch.select(names) if isinstance(batch, pa.RecordBatch) else batch[names]


def _records_of(partition: Iterable[Any]) -> Iterator[Any]:
    """Yield a partition as a source for a `Reader`, unless it has no rows.

    A pandas frame that Arrow cannot hold, such as one with numbers for names, comes as it is.
    """
    batches = filter(len, partition)
    for first in batches:
        if isinstance(first, pa.RecordBatch):
            first = pa.RecordBatchReader.from_batches(
                first.schema, itertools.chain([first], batches)
            )
        elif len(first.columns) and all(isinstance(name, str) for name in first.columns):
            with suppress(pa.ArrowException, TypeError):
                first = pa.Table.from_pandas(first, preserve_index=False, nthreads=1).to_reader()
        yield first


def _sound_rows(reader: Reader) -> Iterator[Rows]:
    with closing(reader.batches(ahead=False)) as batches:
        for rows in filter(None, batches):
            if rows.faults:
                raise RecordError(rows.faults[min(rows.faults)])
            yield rows
