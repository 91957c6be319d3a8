"""Learns one piece, on whichever worker it is sent to."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from stream_nb.errors import LimitError
from stream_nb.rejects import Rejects
from stream_nb.shards.backends import Advance
from stream_nb.shards.folds import Split, usable
from stream_nb.shards.partial import Partial, remedy_at_limit
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.shards.times import Timing
from stream_nb.sources import Rows
from stream_nb.sources.resolving import remember

if TYPE_CHECKING:
    from stream_nb.models.model import Model


@dataclass(frozen=True)
class Task:
    """A task holds what is the same for every piece."""

    template: Model
    split: Split
    keeps_rejects: bool
    timing: Timing | None
    """None for a model that does not forget."""


def learn_piece(piece: Piece, advance: Advance, *, task: Task) -> Partial:
    learner = _PieceLearner(piece, task)
    result = learner.result
    with piece.wording_errors():
        reader = piece.reader(result.notices)
        for rows in piece.batches(reader, advance):
            if task.timing is not None and task.timing.clock == -math.inf:
                reader.check_dates(task.template.engine.clock, rows.times)
            learner.learn(rows)
    result.folds_used = {fold for fold, model in enumerate(result.models) if model.classes}
    remember(result.models[0], reader)
    result.readings = {piece.name: piece.late_readings(reader)}
    return result


class _PieceLearner:
    def __init__(self, piece: Piece, task: Task) -> None:
        self._piece, self._task = piece, task
        models = [copy.copy(task.template) for _ in range(task.split.count)]
        self.result = Partial(models, piece.name, rejects=Rejects(allowed=task.keeps_rejects))

    def learn(self, rows: Rows) -> None:
        self.result.records += len(rows)
        folds = map(self._timed, self._task.split.deal(rows, self._piece))
        for model, own in zip(self.result.models, folds, strict=True):
            self.result.rejects.isolate_labelled(own, partial(self._learn, model), most_rows(own))

    def _learn(self, model: Model, rows: Rows) -> None:
        try:
            # A stream cannot be read again, but it has an order for the model's own guard.
            trusts_times = not self._piece.file.is_stream
            with self.result.learning(model, rows.where, trusts_times=trusts_times):
                model.learn_read(rows.frame, rows.labels, rows.weights, rows.times)
        except LimitError as error:  # Setting it aside would lose all the records after it.
            raise rows.error(error.row or 0, error.reason + remedy_at_limit(error)) from None
        self.result.learned += len(rows)

    def _timed(self, rows: Rows) -> Rows:
        if self._task.timing is None or rows.times is None:
            return rows
        times, kept = rows.times.copy(), usable(rows)
        times[kept] = self._task.timing.apply(
            times[kept], self.result.times, lambda row: rows.error(int(kept[row]), "")
        )
        return replace(rows, times=times)
