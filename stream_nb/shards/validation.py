"""Cross-validation that learns each record once: a fold's model is the sum of the others."""

from __future__ import annotations

import copy
import operator
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError, brief
from stream_nb.location import PathOrUri, PathsOrUris
from stream_nb.metrics import Metrics, Report, outcomes_of
from stream_nb.records import arrays
from stream_nb.shards.backends import Advance
from stream_nb.shards.folds import deal, numbers_of, usable
from stream_nb.shards.job import Job, Trained, open_job
from stream_nb.shards.reading import Piece, blaming, most_rows
from stream_nb.sources import ReadOptions, Rows

if TYPE_CHECKING:
    from stream_nb.models.model import Model

MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossValidation(Report):
    """How records were classified by models that had not learned them: a `Report`, and more.

    Attributes
    ----------
    model
        Trained on every fold.
    fold_accuracies
        The accuracy on each fold.
    """

    model: Model = field(repr=False)
    fold_accuracies: list[float]

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {name: value for name, value in super().to_dict().items() if name != "model"}

    def __str__(self) -> str:
        folds = self.fold_accuracies
        figures = [f"{name} {text}" for name, text in self.figures().items()]
        figures[0] += f" ({min(folds):.2%} to {max(folds):.2%})"
        headline = f"{len(folds)} folds: {', '.join(figures[:2])}"
        return "\n".join([headline, ", ".join(figures[2:5]), self.class_table()])


def cross_validate(
    sources: PathsOrUris,
    model: Model | None = None,
    *,
    label: str,
    folds: int = 5,
    engine: str = "local",
    jobs: int | None = None,
    cluster: str | None = None,
    filesystem: Any = None,
    allow_duplicates: bool = False,
    rejects: PathOrUri | None = None,
    progress: bool = False,
    **reading: Any,
) -> CrossValidation:
    r"""K-fold cross-validation, with one pass to learn and one to score whatever `folds` is.

    Records are dealt to folds at random, but always in the same way for the same files.

    Parameters
    ----------
    folds
        How many, from 2 to 100.
    sources, model, label, engine, jobs, cluster, filesystem
        As in `train`: what to learn, and where.
    allow_duplicates, rejects, progress, **reading
        As in `train` too.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     text = "mass,fruit\n" + "150,apple\n170,apple\n20,plum\n25,plum\n" * 10
    ...     _ = pathlib.Path(folder, "fruit.csv").write_text(text)
    ...     report = cross_validate(folder, label="fruit", folds=4)
    >>> report.accuracy, report.confusion.tolist()
    (1.0, [[20, 0], [0, 20]])
    """
    if not isinstance(folds, int) or not 2 <= folds <= MOST_FOLDS:
        raise ValueError(f"folds must be from 2 to {MOST_FOLDS}, not {brief(folds)}")
    with open_job(
        sources,
        model,
        ReadOptions(label=label, **reading),
        engine=engine,
        jobs=jobs,
        cluster=cluster,
        filesystem=filesystem,
        allow_duplicates=allow_duplicates,
        rejects=rejects,
        progress=progress,
    ) as job:
        return validate(job, folds)[1]


def validate(job: Job, folds: int) -> tuple[Trained, CrossValidation]:
    if job.plan.is_stream:
        raise ValueError("cross-validation reads its records twice, so it needs files")
    total = job.learn(folds)
    if not all(model.classes for model in total.models):
        raise ValueError(f"{total.learned} records are too few for {folds} folds")
    others = [model._frozen() for model in _all_but_each(total.models, job.base)]
    trained = job.result(total)
    classes = trained.model.classes
    scorer = _Scorer(others, classes, job.options, total.rejects.numbers())
    scores = job.total(scorer.score_piece, "Scoring")
    report, accuracies = scores.metrics.report(classes), (scores.hits / scores.records).tolist()
    return trained, CrossValidation(**vars(report), model=trained.model, fold_accuracies=accuracies)


def _all_but_each(models: list[Model], base: Model) -> list[Model]:
    """The sums of those before and after each: 3k merges, and no subtraction to lose digits."""
    before = accumulate(models[:-1], operator.add, initial=base)
    after = list(accumulate(models[:0:-1], operator.add, initial=base.clone()))
    return [earlier + later for earlier, later in zip(before, reversed(after), strict=True)]


class _Scores:
    def __init__(self, folds: int) -> None:
        self.metrics = Metrics()
        self.records = np.zeros(folds, np.int64)
        self.hits = np.zeros(folds, np.int64)

    def add(self, fold: int, outcomes: np.ndarray) -> None:
        self.metrics.add(outcomes)
        self.records[fold] += len(outcomes)
        self.hits[fold] += np.count_nonzero(outcomes["truth"] == outcomes["decided"])

    def copy(self) -> _Scores:
        return copy.deepcopy(self)

    def __iadd__(self, other: _Scores) -> _Scores:
        self.metrics += other.metrics
        self.records += other.records
        self.hits += other.hits
        return self


class _Scorer:
    """Scores each fold with its model. `rejected` has the lines or rows set aside, by file."""

    def __init__(
        self,
        models: list[Model],
        classes: list[Hashable],
        options: ReadOptions,
        rejected: dict[str, np.ndarray],
    ) -> None:
        self._models, self._options, self._rejected = models, options, rejected
        self._codes = {label: code for code, label in enumerate(classes)}

    def score_piece(self, piece: Piece, advance: Advance) -> _Scores:
        scores = _Scores(len(self._models))
        rejected = self._rejected.get(piece.file.name)
        with blaming(piece.file.name):
            reader = piece.reader(self._options, {})  # Its warnings were given while learning.
            for rows in piece.batches(reader, advance):
                indices, step = usable(rows), most_rows(rows)
                if rejected is not None:
                    indices = indices[~np.isin(numbers_of(rows)[indices], rejected)]
                for fold, own, _ in deal(rows, indices, piece.fingerprint, len(self._models)):
                    for start in range(0, len(own), step):
                        part = own[start : start + step] if len(own) > step else own
                        scores.add(fold, self._outcomes(self._models[fold], part))
        return scores

    def _outcomes(self, model: Model, rows: Rows) -> np.ndarray:
        try:
            scored = model._score(rows.frame)
        except RecordError as error:
            raise rows.error(error.row or 0, error.reason) from None
        assert rows.labels is not None
        labels = rows.labels.dictionary_encode()
        distinct = np.array([self._codes[label] for label in labels.dictionary.to_pylist()])
        truth = distinct[arrays.to_numpy(labels.indices, np.int32, 0)]
        known = np.array([self._codes[label] for label in scored.labels])
        outcomes = outcomes_of(scored.probabilities, known, truth, scored.predicted)
        if len(self._codes) != 2:  # No curves will be reported, and flat ones are quick to count.
            outcomes["p_first"] = outcomes["p_second"] = 0
        return outcomes
