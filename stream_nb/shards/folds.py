"""Deals records to folds, in the same way in every pass and on every machine."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from stream_nb.records import arrays
from stream_nb.shards.pieces import Piece
from stream_nb.sources import Rows


def usable(rows: Rows) -> np.ndarray:
    """The indices of the rows that were read without a fault, and have a label."""
    assert rows.labels is not None
    if not rows.faults and arrays.is_valid(rows.labels).all():
        return np.arange(len(rows))
    is_usable = arrays.is_valid(rows.labels)
    is_usable[list(rows.faults)] = False
    return np.flatnonzero(is_usable)


def deal(rows: Rows, piece: Piece, folds: int) -> Iterator[Rows]:
    """Yield the rows of each fold, in turn."""
    if folds == 1:
        yield rows
        return
    chosen = fold_of(piece.fingerprint, next(iter(rows.places.values())), folds)
    in_order, start = rows[np.argsort(chosen, kind="stable")], 0
    for end in np.bincount(chosen, minlength=folds).cumsum().tolist():
        yield in_order[start:end]
        start = end


def fold_of(fingerprint: str, places: np.ndarray, folds: int) -> np.ndarray:
    """Each record's fold, from its file and its line or row alone, by SplitMix64's mixer.

    Dealing records in turn would follow any period in the data.
    """
    bits = places.astype(np.uint64) + np.uint64(int(fingerprint[:15], 16))
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return ((bits >> np.uint64(32)).astype(np.uint32) % np.uint32(folds)).astype(np.uint8)
