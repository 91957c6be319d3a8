"""Trains an `AdaptiveBayes`, whose weights depend on the order and the number of its records.

A first pass counts the runs of the labels. The pieces are then gathered into bundles, each of which
one model learns: in their own order, or interleaved if they are sorted or split by class.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from stream_nb.adaptive.runs import Runs, interleaving, is_by_class, joined
from stream_nb.engine.loops import check_rows, learn_in_order
from stream_nb.errors import RecordError, SourceError
from stream_nb.notices import Notices
from stream_nb.records import arrays
from stream_nb.rejects import Rejects
from stream_nb.shards.backends import Advance, Backend, unwatched
from stream_nb.shards.folds import Split, usable
from stream_nb.shards.partial import Partial
from stream_nb.shards.pieces import Piece, Pieces
from stream_nb.shards.plan import Plan
from stream_nb.sources import Rows
from stream_nb.sources.resolving import remember

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.records.columnar import Batch

# None of these depends on the number of workers, so neither does the model.
BUNDLE_RECORDS = 1 << 16  # Weights that have seen fewer suit views that know too little.
INTERLEAVED_BYTES = 128 << 20  # of the records that one task holds
_ORDERED_BYTES = 4 << 20
_SHARES_FOR_SPEED = 8  # Each reads all of its pieces, which takes a small part of learning them.


@dataclass(frozen=True)
class Bundle(Pieces):
    """A bundle is what one model learns: of some pieces, one record in every `shares`."""

    is_by_class: bool | None
    """None for a stream, whose records are judged as they are held."""
    share: int = 0
    shares: int = 1
    base: Model | None = None
    """The model that it goes on from."""


class PieceRuns(NamedTuple):
    """The first pass finds a piece's runs of labels, and the memory that its records take."""

    piece: Piece
    runs: Runs
    memory: int


def learn_bundles(
    backend: Backend,
    plan: Plan,
    base: Model,
    total: Callable[[Callable[[Bundle, Advance], Partial], list[Bundle]], Partial],
    split: Split,
    *,
    keeps_rejects: bool,
) -> Partial:
    """Return a model of the base and all the records, and then one for each fold's test."""
    if plan.is_stream:
        bundles, goes_on = [Bundle(plan.pieces, None)], True
    else:
        found = backend.map(_count_runs, _in_given_order(plan))
        # Records of one class would only teach the base's weights to expect that class.
        bundles, goes_on = _bundled(found), len(joined([c.runs for c in found]).classes) > 1
    if goes_on:
        bundles[0] = replace(bundles[0], base=base)
    task = partial(_learn, template=base.clone(), split=split, keeps_rejects=keeps_rejects)
    result = total(task, bundles)
    if not goes_on:
        for model in result.models:
            result.add_model(model, base, "the files cannot be added to the model")
    return result


def _in_given_order(plan: Plan) -> list[Piece]:
    turn = {shard.key: turn for turn, shard in enumerate(plan.shards)}
    return sorted(plan.pieces, key=lambda p: (turn[p.fingerprint], (p.row_groups or [0])[0]))


def _count_runs(piece: Piece) -> PieceRuns:
    runs, memory = Runs(), 0
    with piece.wording_errors():
        for rows in piece.batches(piece.reader(Notices(tell=None)), unwatched):
            runs += _runs_of(rows)
            memory += _memory_of(rows)
    return PieceRuns(piece, runs, memory)


def _runs_of(rows: Rows) -> Runs:
    assert rows.labels is not None
    labels, codes = arrays.encoded(rows.labels)
    return Runs.of(labels, codes[usable(rows)])


def _memory_of(rows: Rows) -> int:
    values = rows.frame.nbytes if isinstance(rows.frame, pa.RecordBatch) else 16 * rows.cells
    return values + 64 * len(rows)  # for a record's label, its place and its turn


def _bundled(found: list[PieceRuns]) -> list[Bundle]:
    by_file = itertools.groupby(found, lambda each: each.piece.fingerprint)
    files = [joined([each.runs for each in own]) for _, own in by_file]
    records = sum(file.records for file in files)
    count = max(records // BUNDLE_RECORDS, 1)
    if is_by_class(files):
        return _across_classes(found, count)
    bundles: dict[int, list[Piece]] = {}
    done = 0
    for piece, runs, _ in found:
        middle, done = done + runs.records // 2, done + runs.records
        bundles.setdefault(count * middle // (records + 1), []).append(piece)
    return [Bundle(pieces, False) for pieces in bundles.values()]


def _across_classes(found: list[PieceRuns], most: int) -> list[Bundle]:
    """Deal the pieces into sets that each have every class, and share out each set's records."""
    holders = Counter(label for each in found for label in each.runs.classes)
    rank = {label: rank for rank, label in enumerate(holders)}
    by_class = sorted(found, key=lambda each: rank.get(each.runs.first, -1))
    count, bundles = min(*holders.values(), most), []
    for own in (by_class[start::count] for start in range(count)):
        shares = max(
            math.ceil(sum(each.memory for each in own) / INTERLEAVED_BYTES),
            min(sum(each.runs.records for each in own) // BUNDLE_RECORDS, _SHARES_FOR_SPEED),
            1,
        )
        pieces = [each.piece for each in own]
        bundles += [Bundle(pieces, True, share, shares) for share in range(shares)]
    return bundles


def _learn(
    bundle: Bundle, advance: Advance, *, template: Model, split: Split, keeps_rejects: bool
) -> Partial:
    start = template if bundle.base is None else bundle.base
    models = [copy.copy(start) for _ in range(1 + len(split.tested))]
    result = Partial(models, bundle.name, rejects=Rejects(allowed=keeps_rejects))
    window, seen = _Window(result, bundle.is_by_class, split), 0
    for piece in bundle.pieces:
        with piece.wording_errors():
            reader = piece.reader(result.notices)
            for rows in piece.batches(reader, advance):
                first, seen = (bundle.share - seen) % bundle.shares, seen + len(rows)
                own = np.arange(first, len(rows), bundle.shares)
                result.records += len(own)
                result.rejects.isolate_labelled(
                    rows if bundle.shares == 1 else rows[own], partial(window.hold, piece)
                )
                if window.is_full():
                    window.learn()
        result.add_readings({piece.name: piece.late_readings(reader)})
        if piece is bundle.pieces[-1]:
            window.learn()
        remember(models[0], reader)
    return result


class _Held(NamedTuple):
    """These are sound records, without the raw batch that they were read from."""

    batches: list[Batch]
    source: str
    places: dict[str, np.ndarray]
    folds: np.ndarray


class _Window:
    """Holds records until they are learned together, in the order that suits them."""

    def __init__(self, result: Partial, is_by_class: bool | None, split: Split) -> None:
        self._result, self._is_by_class, self._split = result, is_by_class, split
        self._held: list[_Held] = []
        self._runs, self._memory = Runs(), 0

    def hold(self, piece: Piece, rows: Rows) -> None:
        """Keep every row, or else raise the `RecordError` that learning one would."""
        model = self._result.models[0]
        batches = list(model.frame(rows.frame).labelled(rows.labels, rows.weights).batches())
        with self._result.learning(model, rows.where):
            check_rows(model.core, batches)
        folds = self._split.folds_of(rows, piece)
        self._held.append(_Held(batches, rows.source, rows.places, folds))
        self._memory += _memory_of(rows)
        if self._is_by_class is None:
            self._runs += _runs_of(rows)

    def is_full(self) -> bool:
        """A bundle that is to be interleaved was planned to fit."""
        most = {False: _ORDERED_BYTES, None: INTERLEAVED_BYTES, True: math.inf}
        return self._memory > most[self._is_by_class]

    def learn(self) -> None:
        if not self._held:
            return
        folds = np.concatenate([held.folds for held in self._held])
        is_sorted = self._is_by_class or is_by_class([self._runs])
        order = interleaving(len(folds)) if is_sorted else np.arange(len(folds))
        batches = [batch for held in self._held for batch in held.batches]
        self._teach(self._result.models[0], batches, order)
        for tested, model in zip(self._split.tested, self._result.models[1:], strict=True):
            self._teach(model, batches, order[self._split.teaches(tested, folds[order])])
        self._result.learned += len(folds)
        self._result.folds_used.update(np.unique(folds).tolist())
        self._held, self._runs, self._memory = [], Runs(), 0

    def _teach(self, model: Model, batches: Sequence[Batch], order: np.ndarray) -> None:
        try:
            with self._result.learning(model, lambda turn: self._where(order[turn])):
                learn_in_order(model.core, batches, order)
        except RecordError as error:  # Records that are sound apart may be past a limit together.
            raise SourceError(f"{self._where(order[error.row or 0])}: {error.reason}") from None

    def _where(self, row: int) -> str:
        for held in self._held:
            if row < len(held.folds):
                break
            row -= len(held.folds)
        return ", ".join([held.source, *(f"{unit} {at[row]}" for unit, at in held.places.items())])
