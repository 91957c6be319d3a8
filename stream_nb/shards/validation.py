"""Cross-validation, in which each fold is scored by a model of the base and the other folds."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.metrics import Evaluation, Report
from stream_nb.metrics.counting import add_losses, count_hits
from stream_nb.notices import Notices
from stream_nb.rejects import Rejects
from stream_nb.scorer import Scorer
from stream_nb.shards.backends import Advance
from stream_nb.shards.folds import Split
from stream_nb.shards.partial import Partial
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.sources import Rows
from stream_nb.tables import aligned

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
        The accuracy on each fold that was tested.
    fold_kind
        "random", or "forward" where each period of time was tested on those before it.
    periods
        For forward folds, each tested period's `start`, `count`, `accuracy` and `log_loss`.
    """

    model: Model = field(repr=False)
    fold_accuracies: list[float]
    fold_kind: str
    periods: list[dict[str, float]] | None = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {name: value for name, value in super().to_dict().items() if name != "model"}

    def __str__(self) -> str:
        folds = self.fold_accuracies
        figures = [f"{name} {text}" for name, text in self.figures().items()]
        figures[0] += f" ({min(folds):.2%} to {max(folds):.2%})"
        headline = f"{len(folds)} {self.fold_kind} folds: {', '.join(figures[:2])}"
        lines = [headline, ", ".join(figures[2:5]), self.class_table()]
        if self.periods:
            rows = [["period from", "records", "accuracy", "log loss"]]
            for start, count, accuracy, loss in map(dict.values, self.periods):
                rows.append([_moment(start), f"{count:,}", f"{accuracy:.2%}", f"{loss:.4f}"])
            lines += ["", aligned(rows, range(1, 4), indent=2)]
        return "\n".join(lines)


def _moment(time: float) -> str:
    """Write a time as a date if it is of the size of today's seconds since 1970."""
    return f"{datetime.fromtimestamp(time, UTC):%F %T}" if 1e8 <= time < 1e10 else f"{time:.15g}"


class FoldScores:
    """These count how the folds were answered, in some pieces. They add up with `+=`."""

    def __init__(self, classes: list[Hashable], folds: int) -> None:
        self.evaluation = Evaluation(classes)
        self.sums = np.zeros((folds, 3))  # of each fold's records, hits and log loss

    def add(self, fold: int, scorer: Scorer, rows: Rows) -> None:
        outcomes = self.evaluation.add(scorer.score(rows.frame), rows.labels)
        self.sums[fold] += len(rows), count_hits(outcomes)[1], add_losses(outcomes, 0)

    def __iadd__(self, other: FoldScores) -> FoldScores:
        self.evaluation += other.evaluation
        self.sums += other.sums
        return self

    def report(self, model: Model, split: Split) -> CrossValidation:
        folds = [
            {"count": int(count), "accuracy": hits / count, "log_loss": loss / count}
            for count, hits, loss in self.sums[split.tested].tolist()
        ]
        periods = [{"start": t} | fold for t, fold in zip(split.starts, folds, strict=False)]
        return CrossValidation(
            **vars(self.evaluation.report()),
            model=model,
            fold_accuracies=[fold["accuracy"] for fold in folds],
            fold_kind="forward" if periods else "random",
            periods=periods or None,
        )


class Folds:
    """Holds a scorer for each fold that is tested, which has learned none of its records."""

    def __init__(self, models: Iterable[Model], total: Partial, split: Split) -> None:
        if len(total.folds_used) < split.count:
            raise ValueError(f"{total.learned} records are too few for {len(split.tested)} folds")
        self._split, self._scorers = (
            split,
            dict(zip(split.tested, map(Scorer, models), strict=True)),
        )
        self._rejected: dict[str, list[int]] = {}  # the lines or rows of each file
        for reject in total.rejects.held:
            self._rejected.setdefault(reject.source, []).append(reject.place[0][1])

    def score_piece(self, piece: Piece, advance: Advance, classes: list[Hashable]) -> FoldScores:
        scores, rejects = FoldScores(classes, self._split.count), Rejects(allowed=False)
        with piece.wording_errors():
            reader = piece.reader(Notices(tell=None))  # They were told while learning.
            for rows in piece.batches(reader, advance):
                folds = list(self._split.deal(self._learned(rows), piece))
                for fold, scorer in self._scorers.items():
                    count = partial(scores.add, fold, scorer)
                    rejects.isolate_labelled(folds[fold], count, most_rows(folds[fold]))
        return scores

    def _learned(self, rows: Rows) -> Rows:
        if rows.source not in self._rejected:
            return rows
        numbers = next(iter(rows.places.values()))
        return rows[np.flatnonzero(~np.isin(numbers, self._rejected[rows.source]))]


def models_to_test(total: Partial, base: Model, split: Split) -> Iterator[Model]:
    """Sum the folds before each and, if they are random, after it. Subtracting loses digits."""

    def add(one: Model, other: Model) -> Model:
        total.add_model(both := copy.copy(one), other, "the folds cannot be added together")
        return both

    before = accumulate(total.models[:-1], add, initial=base)
    if split.starts:
        return islice(before, 1, None)
    after = list(accumulate(total.models[:0:-1], add, initial=base.clone()))
    return map(add, before, reversed(after))
