"""Learns one piece, on whichever worker it is sent to."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stream_nb.errors import LimitError
from stream_nb.rejects import Rejects
from stream_nb.shards.backends import Advance
from stream_nb.shards.folds import deal, usable
from stream_nb.shards.partial import Partial, remedy_at_limit
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.shards.times import QUORUM, Timing
from stream_nb.sources import ReadOptions, Rows, remember

if TYPE_CHECKING:
    from stream_nb.models.model import Model


@dataclass(frozen=True)
class Task:
    """What is the same for every piece."""

    template: Model
    options: ReadOptions
    folds: int
    keeps_rejects: bool
    timing: Timing | None
    """None for a model that does not forget."""


def learn_piece(piece: Piece, advance: Advance, *, task: Task) -> Partial:
    learner = _Learner(piece, task)
    result = learner.result
    with piece.wording_errors():
        reader = piece.reader(task.options, result.warnings)
        for rows in learner.timed(piece.batches(reader, advance)):
            learner.learn(rows)
    remember(result.models[0], reader)
    unforeseen = {n: kind for n, kind in reader.readings.items() if piece.readings.get(n) != kind}
    result.readings = {piece.name: unforeseen}
    return result


class _Learner:
    def __init__(self, piece: Piece, task: Task) -> None:
        self._piece, self._task = piece, task
        models = [task.template.clone() for _ in range(task.folds)]
        self.result = Partial(models, piece.name, rejects=Rejects(allowed=task.keeps_rejects))

    def timed(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        """Note each batch's times, and hold it until enough records follow to judge them by."""
        if self._task.timing is None:
            yield from batches
            return
        held: deque[Rows] = deque()
        for rows in batches:
            assert rows.times is not None
            self.result.times.add(rows.times[usable(rows)])
            held.append(rows)
            while sum(map(len, held)) - len(held[0]) >= 2 * QUORUM:
                yield held.popleft()
        yield from held

    def learn(self, rows: Rows) -> None:
        self.result.records += len(rows)
        folds = deal(self._within_horizon(rows, usable(rows)), self._piece, self._task.folds)
        for model, own in zip(self.result.models, folds, strict=True):
            self.result.rejects.isolate_labelled(own, partial(self._learn, model), most_rows(own))

    def _learn(self, model: Model, rows: Rows) -> None:
        try:
            with self.result.learning(model, rows.error):
                model.learn_read(rows.frame, rows.labels, t=rows.times)
        except LimitError as error:  # Setting it aside would lose all the records after it.
            raise rows.error(error.row or 0, error.reason + remedy_at_limit(error)) from None
        self.result.learned += len(rows)

    def _within_horizon(self, rows: Rows, indices: np.ndarray) -> Rows:
        timing, result = self._task.timing, self.result
        if timing is None or rows.times is None:
            return rows
        # A stream has no second pass, so it is judged by what has been read of it.
        horizon = timing.judge(result.times) if self._piece.file.is_stream else timing.horizon
        is_wild = (rows.times > horizon) & (rows.times < math.inf)
        for row in indices[is_wild[indices]].tolist():
            result.times.note_wild(str(rows.error(row, f"the time {rows.times[row]:.15g}")))
        return replace(rows, times=np.where(is_wild, horizon, rows.times))
