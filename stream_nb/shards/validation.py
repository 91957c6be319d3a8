"""Cross-validation, in which each fold is scored by a model of the base and the other folds."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.metrics import Evaluation, Report
from stream_nb.notices import Notices
from stream_nb.rejects import Rejects
from stream_nb.scorer import Scorer
from stream_nb.shards.backends import Advance
from stream_nb.shards.folds import deal
from stream_nb.shards.partial import Partial
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.sources import Rows

if TYPE_CHECKING:
    from stream_nb.models.model import Model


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


class FoldScores:
    """These count how the folds were answered, in some pieces. They add up with `+=`."""

    def __init__(self, classes: list[Hashable], folds: int) -> None:
        self.evaluation = Evaluation(classes)
        self.records = np.zeros(folds, np.int64)
        self.hits = np.zeros(folds, np.int64)

    def add(self, fold: int, scorer: Scorer, rows: Rows) -> None:
        self.hits[fold] += self.evaluation.add(scorer.score(rows.frame), rows.labels)
        self.records[fold] += len(rows)

    def __iadd__(self, other: FoldScores) -> FoldScores:
        self.evaluation += other.evaluation
        self.records += other.records
        self.hits += other.hits
        return self

    def report(self, model: Model) -> CrossValidation:
        figures, accuracies = vars(self.evaluation.report()), (self.hits / self.records).tolist()
        return CrossValidation(**figures, model=model, fold_accuracies=accuracies)


class Folds:
    """Holds a scorer for each fold, which has learned the base and all the other folds."""

    def __init__(self, models: Iterable[Model], total: Partial, folds: int) -> None:
        if len(total.folds_used) < folds:
            raise ValueError(f"{total.learned} records are too few for {folds} folds")
        self._scorers = list(map(Scorer, models))
        self._rejected: dict[str, list[int]] = {}  # the lines or rows of each file
        for reject in total.rejects.held:
            self._rejected.setdefault(reject.source, []).append(reject.place[0][1])

    def score_piece(self, piece: Piece, advance: Advance, classes: list[Hashable]) -> FoldScores:
        scores, rejects = FoldScores(classes, len(self._scorers)), Rejects(allowed=False)
        with piece.wording_errors():
            reader = piece.reader(Notices(tell=None))  # They were told while learning.
            for rows in piece.batches(reader, advance):
                for fold, own in enumerate(deal(self._learned(rows), piece, len(self._scorers))):
                    count = partial(scores.add, fold, self._scorers[fold])
                    rejects.isolate_labelled(own, count, most_rows(own))
        return scores

    def _learned(self, rows: Rows) -> Rows:
        if rows.source not in self._rejected:
            return rows
        numbers = next(iter(rows.places.values()))
        return rows[np.flatnonzero(~np.isin(numbers, self._rejected[rows.source]))]


def all_but_each(total: Partial, base: Model) -> Iterator[Model]:
    """The sums of those before and after each: 3k merges, and no subtraction to lose digits."""

    def add(one: Model, other: Model) -> Model:
        total.add_model(both := copy.copy(one), other, "the folds cannot be added together")
        return both

    before = accumulate(total.models[:-1], add, initial=base)
    after = list(accumulate(total.models[:0:-1], add, initial=base.clone()))
    return map(add, before, reversed(after))
