"""One run of training: the files, the backend and the model, from the checks to the result."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from pyarrow import fs
from tqdm import tqdm

from stream_nb.errors import SourceError, brief
from stream_nb.location import Location, PathOrUri, PathsOrUris
from stream_nb.outputs.preflight import check_files
from stream_nb.shards import backends
from stream_nb.shards.backends import Advance, Backend, Total
from stream_nb.shards.base import prepared, timing_of
from stream_nb.shards.learning import Task, learn_piece
from stream_nb.shards.partial import Partial
from stream_nb.shards.plan import Plan, make_plan, refuse_repeats, stream_plan
from stream_nb.shards.reading import Piece, Warnings, log_warnings
from stream_nb.sources import (
    Reading,
    ReadOptions,
    flag,
    second_spellings,
    setup_for,
    unite_readings,
)

if TYPE_CHECKING:
    from stream_nb.models.model import Model

log = logging.getLogger("stream_nb")

# What a piece's model says of times rests on their order. `Timing` judges those of all the pieces.
_TIME_TOPICS = ("time", "half_life")


@dataclass(frozen=True)
class Trained:
    model: Model
    shards: int
    records: int
    learned: int
    rejected: int
    readings: dict[str, Reading]


@dataclass(frozen=True)
class Job:
    backend: Backend
    plan: Plan
    base: Model
    options: ReadOptions
    rejects: Location | None
    progress: bool

    def total(self, task: Callable[[Piece, Advance], Total], doing: str) -> Total:
        size = sum(piece.size for piece in self.plan.pieces)
        shown = None if self.progress else True  # None leaves it to whether there is a terminal.
        with tqdm(desc=doing, total=size, unit="B", unit_scale=True, disable=shown) as bar:
            return self.backend.total(task, self.plan.pieces, bar.update)

    def learn(self, folds: int = 1) -> Partial:
        if self.plan.pieces:
            total = self._learn_pieces(folds)
        else:
            log.warning("the files hold no records")
            total = Partial([self.base.clone() for _ in range(folds)])
        self._readings(total)
        self._warn(total.warnings)
        if timing := timing_of(self.base):
            for message in timing.warnings(total.times):
                log.warning("%s", message)
        if self.rejects is not None:
            total.rejects.write(self.rejects)
        self._account_for_records(total)
        return total

    def _learn_pieces(self, folds: int) -> Partial:
        timing = timing_of(self.base)
        task = Task(self.base.clone(), self.options, folds, self.rejects is not None, timing)
        total = self.total(partial(learn_piece, task=task), "Learning")
        if (
            timing is None
            or self.plan.is_stream
            or (horizon := timing.judge(total.times)) == math.inf
        ):
            return total
        task = replace(task, timing=replace(timing, horizon=horizon))
        return self.total(partial(learn_piece, task=task), "Learning again, without wild times")

    def _warn(self, warnings: Warnings) -> None:
        log_warnings(warnings, skipped={*self.plan.warnings, *_TIME_TOPICS})
        self.plan.warnings.update(warnings)

    def _account_for_records(self, total: Partial) -> None:
        rejected = len(total.rejects)
        if total.records and not total.learned:
            if rejected:
                raise SourceError(f"no record could be learned. {total.rejects.example}")
            raise SourceError(f"no record has a value for {flag('label', str(self.options.label))}")
        if rejected:
            share = f"{rejected:,} of {total.records:,}"
            log.warning("%s records were set aside. %s", share, total.rejects.example)
        if unlabelled := total.records - total.learned - rejected:
            share = f"{unlabelled:,} of {total.records:,}"
            log.warning("%s records have no label, and were left out", share)

    def result(self, total: Partial) -> Trained:
        """The base model and every fold as one. The total's first model is used up."""
        model, *others = total.models
        for other in [*others, self.base]:
            total.add_model(model, other, "the files cannot be added to the model")
        model._shards.update(self.plan.shards)
        self._warn(total.warnings)
        for message in second_spellings(model).values():
            log.warning("%s", message)
        counts = len(self.plan.shards), total.records, total.learned, len(total.rejects)
        return Trained(model, *counts, self._readings(total))

    def _readings(self, total: Partial) -> dict[str, Reading]:
        """One reading of each column, now that those which start out empty are known too."""
        sources = dict(self.plan.readings)
        for name, readings in total.readings.items():
            sources[name] = sources.get(name, {}) | readings
        united = unite_readings(sources)
        for name, readings in total.readings.items():
            for column in readings.keys() - united.keys():
                raise SourceError(
                    f"column {brief(column)} of {name} is spelled otherwise in another file; "
                    "name it in an option such as --numeric or --string to make them one"
                )
        return united


@contextmanager
def open_job(
    sources: PathsOrUris,
    model: Model | None,
    options: ReadOptions,
    *,
    engine: str = "local",
    jobs: int | None = None,
    cluster: str | None = None,
    filesystem: fs.FileSystem | None = None,
    allow_duplicates: bool = False,
    rejects: PathOrUri | None = None,
    progress: bool = False,
) -> Iterator[Job]:
    model = prepared(model, options)
    given = Location.parse_all(sources, filesystem)
    streams = [location for location in given if location.is_stream]
    if streams and (len(given) > 1 or engine != "local"):
        raise ValueError(f"{streams[0]} can be read only once, so it goes alone and locally")
    files = [] if streams else [file for location in given for file in location.files()]
    target = check_files({"source": streams or files}, rejects=rejects).get("rejects")
    setup = setup_for(model, options)
    with backends.start(engine, jobs, cluster) as backend:
        if streams:
            plan = stream_plan(streams[0], setup.readings)
        else:
            remembered = model._reading["columns"] if model._reading else ()
            plan = make_plan(backend, files, setup.options, setup.readings, remembered)
        if not allow_duplicates:
            refuse_repeats(plan, model._shards)
        yield Job(backend, plan, model, setup.options, target, progress)
