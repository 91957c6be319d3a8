"""One job of training on files: the checks, the passes over the pieces, and the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pyarrow import fs
from tqdm import tqdm

from stream_nb.errors import SourceError, brief
from stream_nb.location import Location, PathOrUri, PathsOrUris
from stream_nb.models import AdaptiveBayes
from stream_nb.models.values import check_spellings
from stream_nb.notices import Code, Notices
from stream_nb.options import Option
from stream_nb.shards import backends
from stream_nb.shards.adaptive import learn_bundles
from stream_nb.shards.backends import Advance, Backend, Total, Work
from stream_nb.shards.base import resolve_shards
from stream_nb.shards.learning import Task, learn_piece
from stream_nb.shards.partial import Partial, learn_in_time
from stream_nb.shards.pieces import Piece, pass_on
from stream_nb.shards.plan import Plan, make_plan, refuse_repeats, stream_plan
from stream_nb.shards.times import Timing
from stream_nb.shards.validation import CrossValidation, Folds, all_but_each
from stream_nb.sources import (
    Reading,
    ReadOptions,
    unite_readings,
)

if TYPE_CHECKING:
    from stream_nb.models.model import Model

NO_RECORDS = Code("no records", "the files hold no records")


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
    with backends.start(options.engine, options.jobs, options.cluster) as backend:
        if files[0].is_stream:
            plan = stream_plan(Piece(files[0], reading, schema, kafka=options.kafka))
        else:
            plan = make_plan(backend, files, reading, schema, model, notices)
        if not options.allow_duplicates:
            refuse_repeats(plan, model.lineage, notices)
        return _Training(backend, plan, model, reading, options, notices).run(folds)


def _files(sources: PathsOrUris, options: TrainOptions) -> list[Location]:
    given = Location.parse_all(sources, options.filesystem)
    if not (streams := [location for location in given if location.is_stream]):
        return [file for location in given for file in location.files()]
    if len(given) > 1 or options.engine != "local":
        raise ValueError(f"{streams[0]} can be read only once, so it goes alone and locally")
    return streams


@dataclass(frozen=True)
class _Training:
    backend: Backend
    plan: Plan
    base: Model
    reading: ReadOptions
    options: TrainOptions
    notices: Notices

    def run(self, folds: int | None) -> Trained:
        is_adaptive = isinstance(self.base, AdaptiveBayes) and bool(self.plan.pieces)
        total = self._learn_bundles(folds) if is_adaptive else self._learn_pieces(folds or 1)
        self._review(total)
        others, report = None, None
        if folds:
            without_each = total.models[1:] if is_adaptive else all_but_each(total, self.base)
            others = Folds(without_each, total, folds)
        if not is_adaptive:
            for other in [*total.models[1:], self.base]:
                total.add_model(total.models[0], other, "the files cannot be added to the model")
        model = total.models[0]
        model.lineage = self.base.lineage_as_base() + self.plan.shards
        pass_on(total.notices, self.notices)
        check_spellings(model, self.notices)
        if others is not None:
            score = partial(others.score_piece, classes=model.classes)
            report = self._total(score, self.plan.pieces, "Scoring").report(model)
        counts = len(self.plan.shards), total.records, total.learned, total.rejects.count
        return Trained(model, *counts, self._readings(total), report)

    def _total(
        self, task: Callable[[Work, Advance], Total], work: list[Work], doing: str = "Learning"
    ) -> Total:
        size = sum(each.size for each in work)
        shown = None if self.options.progress else True  # None asks for a terminal.
        with tqdm(desc=doing, total=size, unit="B", unit_scale=True, disable=shown) as bar:
            return self.backend.total(task, work, bar.update)

    def _review(self, total: Partial) -> None:
        self._readings(total)
        pass_on(total.notices, self.notices)
        if self.options.rejects is not None:
            total.rejects.save(self.options.rejects, self.options.kafka, names_source=True)
        self._account_for_records(total)

    def _learn_bundles(self, folds: int | None) -> Partial:
        keeps_rejects = self.options.rejects is not None
        return learn_bundles(
            self.backend, self.plan, self.base, self._total, folds, keeps_rejects=keeps_rejects
        )

    def _learn_pieces(self, folds: int) -> Partial:
        if not self.plan.pieces:
            self.notices.add(NO_RECORDS)
            return Partial([self.base.clone() for _ in range(folds)])

        def learn(timing: Timing | None) -> Partial:
            keeps_rejects = self.options.rejects is not None
            task = Task(self.base.clone(), folds, keeps_rejects, timing)
            return self._total(partial(learn_piece, task=task), self.plan.pieces)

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
