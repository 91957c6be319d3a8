"""One job of training on files: the checks, the passes over the pieces, and the result."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pyarrow import fs

from stream_nb.errors import SourceError, brief
from stream_nb.location import Location, PathOrUri, PathsOrUris
from stream_nb.models import AdaptiveBayes
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.rejects import NO_RECORDS
from stream_nb.schema.labels import Labels
from stream_nb.shards import backends
from stream_nb.shards.adaptive import learn_bundles
from stream_nb.shards.backends import Advance, Backend, Total, Work
from stream_nb.shards.base import resolve_shards
from stream_nb.shards.cache import Cache, CacheUse
from stream_nb.shards.folds import Split, sample_times
from stream_nb.shards.learning import Task, learn_piece
from stream_nb.shards.partial import Partial, learn_in_time
from stream_nb.shards.pieces import Piece
from stream_nb.shards.plan import Plan, files_of, make_plan, refuse_repeats, stream_plan, survey
from stream_nb.shards.times import Timing
from stream_nb.shards.validation import CrossValidation, Folds, models_to_test
from stream_nb.sources import Reading, ReadOptions, unite_readings
from stream_nb.sources.resolving import schema_for

if TYPE_CHECKING:
    from stream_nb.models.model import Model


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """These say where a job runs, and what it puts up with. `train` describes each."""

    engine: str = "local"
    jobs: int | None = None
    cluster: str | None = None
    filesystem: fs.FileSystem | None = None
    kafka: Mapping[str, Any] | None = None
    allow_duplicates: bool = False
    rejects: PathOrUri | None = None
    cache: PathOrUri | None = None
    progress: bool = False


@dataclass(frozen=True)
class Trained:
    """This is a job's model, with an account of what it read."""

    model: Model
    shards: int
    records: int
    learned: int
    rejected: int
    readings: dict[str, Reading]
    report: CrossValidation | None
    cache: CacheUse | None


def train_files(
    sources: PathsOrUris,
    base: Model | None,
    settings: Model | None,
    reading: ReadOptions,
    options: TrainOptions,
    folds: int | None = None,
) -> Trained:
    """Do the work of `train`, of `cross_validate` and of their command.

    `base` and `settings` are as for `resolve`. The caller has run `check_files`.
    """
    model, schema = resolve_shards(base, reading, settings)
    files, notices = _files(sources, options), Notices()
    if folds and files[0].is_stream:
        raise ValueError("cross-validation reads its records twice, so it needs files")
    cache = None if options.cache is None else _open_cache(options.cache, files[0], model)
    with backends.start(options.engine, options.jobs, options.cluster) as backend:
        if files[0].is_stream:
            plan = stream_plan(Piece(files[0], reading, schema, kafka=options.kafka))
        else:
            look = survey if cache is None else cache.survey
            plan = make_plan(backend, files, reading, schema, model, notices, look)
        if not options.allow_duplicates:
            refuse_repeats(plan, model.lineage, notices)
        return _Training(backend, plan, model, reading, options, notices, cache).run(folds)


def _open_cache(where: PathOrUri, source: Location, model: Model) -> Cache:
    if isinstance(model, AdaptiveBayes):
        raise ValueError(
            f"AdaptiveBayes does not merge exactly, so it cannot be trained with {Option('cache')}"
        )
    if source.is_stream:
        raise ValueError(f"{Option('cache')} needs files, and {source} can be read only once")
    folder = Location.parse(where)
    if folder.filesystem is None:  # Workers may have another working folder.
        folder = replace(folder, path=os.path.abspath(folder.path))
    folder.make_folder()
    return Cache(folder)


def _files(sources: PathsOrUris, options: TrainOptions) -> list[Location]:
    given = Location.parse_all(sources, options.filesystem)
    is_stream = len(given) == 1 and given[0].is_stream and options.engine == "local"
    return given if is_stream else files_of(given)


@dataclass(frozen=True)
class _Training:
    backend: Backend
    plan: Plan
    base: Model
    reading: ReadOptions
    options: TrainOptions
    notices: Notices
    cache: Cache | None
    _entries: dict[str, bool] = field(default_factory=dict)  # of the cache, in every pass

    def run(self, folds: int | None) -> Trained:
        split = Split(folds or 1)
        if folds and self.reading.time is not None and self.plan.pieces:
            split = self._total(sample_times, self.plan.pieces, "Reading times").periods(folds)
        is_adaptive = isinstance(self.base, AdaptiveBayes) and bool(self.plan.pieces)
        total = self._learn_bundles(split) if is_adaptive else self._learn_pieces(split)
        self._review(total)
        others, report = None, None
        if folds:
            tested = total.models[1:] if is_adaptive else models_to_test(total, self.base, split)
            others = Folds(tested, total, split)
        if not is_adaptive:
            for other in [*total.models[1:], self.base]:
                total.add_model(total.models[0], other, "the files cannot be added to the model")
        model = total.models[0]
        model.lineage = self.base.lineage_as_base() + self.plan.shards
        self.notices.update(total.notices)
        Labels(schema_for(self.base, self.reading)).require_one_spelling(model.classes)
        if others is not None:
            score = partial(others.score_piece, classes=model.classes)
            report = self._total(score, self.plan.pieces, "Scoring").report(model, split)
        counts = len(self.plan.shards), total.records, total.learned, total.rejects.count
        use = None if self.cache is None else self.cache.tidy(self.plan.entries, self._entries)
        return Trained(model, *counts, self._readings(total), report, use)

    def _total(
        self, task: Callable[[Work, Advance], Total], work: list[Work], doing: str = "Learning"
    ) -> Total:
        with backends.progress_bar(work, doing, self.options.progress) as bar:
            return self.backend.total(task, work, bar.update)

    def _review(self, total: Partial) -> None:
        self._readings(total)
        self.notices.update(total.notices)
        if self.options.rejects is not None:
            total.rejects.save(self.options.rejects, self.options.kafka, names_source=True)
        self._account_for_records(total)

    def _learn_bundles(self, split: Split) -> Partial:
        keeps_rejects = self.options.rejects is not None
        return learn_bundles(
            self.backend, self.plan, self.base, self._total, split, keeps_rejects=keeps_rejects
        )

    def _learn_pieces(self, split: Split) -> Partial:
        if not self.plan.pieces:
            self.notices.add(NO_RECORDS, "the source")
            return Partial([self.base.clone() for _ in range(split.count)])

        def learn(timing: Timing | None) -> Partial:
            keeps_rejects = self.options.rejects is not None
            task = Task(self.base.clone(), split, keeps_rejects, timing)
            if self.cache is None:
                return self._total(partial(learn_piece, task=task), self.plan.pieces)
            total = self.cache.total(self._total, self.plan.pieces, task)
            self._entries.update(total.entries)
            return total

        if self.plan.is_stream:
            return learn(Timing.of(self.base.engine.clock))
        return learn_in_time(self.base, learn)

    def _account_for_records(self, total: Partial) -> None:
        if total.records and not total.learned:
            if rejected := total.rejects.held:
                raise SourceError(f"no record could be learned. The first is {rejected[0]}")
            raise SourceError(f"no record has a value for {Option('label', self.reading.label)}")
        total.rejects.account_for(total.records, total.learned, self.notices)

    def _readings(self, total: Partial) -> dict[str, Reading]:
        """Return one reading of each column, now that those which start out empty are known too."""
        sources = dict(self.plan.readings)
        for name, readings in total.readings.items():
            sources[name] = sources.get(name, {}) | readings
        united = unite_readings(sources)
        for name, readings in total.readings.items():
            for column in readings.keys() - united.keys():
                raise SourceError(
                    f"column {brief(column)} of {name} is spelled otherwise in another file; "
                    f"name it in {Option('numeric')} or {Option('string')} to make them one"
                )
        return united
