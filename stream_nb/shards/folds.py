"""Deals records to folds, in the same way in every pass and on every machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from stream_nb.engine.engine import convert_times
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.schema import Role
from stream_nb.shards.backends import Advance
from stream_nb.shards.pieces import Piece
from stream_nb.sources import Rows

_SAMPLED_TIMES = 1 << 14


def usable(rows: Rows) -> np.ndarray:
    """The indices of the rows that were read without a fault, and have a label."""
    assert rows.labels is not None
    if not rows.faults and arrays.is_valid(rows.labels).all():
        return np.arange(len(rows))
    is_usable = arrays.is_valid(rows.labels)
    is_usable[list(rows.faults)] = False
    return np.flatnonzero(is_usable)


@dataclass(frozen=True)
class Split:
    """A split gives each record a fold: at random or, with `starts`, the period of its time."""

    count: int = 1
    starts: tuple[float, ...] = ()
    """The time at which each period but the first begins."""

    @property
    def tested(self) -> range:
        """Nothing comes before the first period, and a single fold has no other."""
        return range(1 if self.starts or self.count == 1 else 0, self.count)

    def teaches(self, tested: int, folds: np.ndarray) -> np.ndarray:
        """Say which of the folds are learned by the model that one is tested on."""
        return folds < tested if self.starts else folds != tested

    def folds_of(self, rows: Rows, piece: Piece) -> np.ndarray:
        if not self.starts:
            return fold_of(piece.fingerprint, _numbers(rows), self.count)
        assert rows.times is not None
        # A record with no time goes last, where it teaches no test.
        times = convert_times(rows.times, self.starts[0], False)
        return np.searchsorted(self.starts, times, "right").astype(np.uint8)

    def deal(self, rows: Rows, piece: Piece) -> Iterator[Rows]:
        """Yield the rows of each fold, in turn."""
        if self.count == 1:
            yield rows
            return
        chosen = self.folds_of(rows, piece)
        in_order, start = rows[np.argsort(chosen, kind="stable")], 0
        for end in np.bincount(chosen, minlength=self.count).cumsum().tolist():
            yield in_order[start:end]
            start = end


@dataclass
class TimeSample:
    """Holds the times of the records with the lowest hashes, which are the same in any order."""

    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    times: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __iadd__(self, other: TimeSample) -> TimeSample:
        hashes, times = np.append(self.hashes, other.hashes), np.append(self.times, other.times)
        kept = np.argsort(hashes)[:_SAMPLED_TIMES]
        self.hashes, self.times = hashes[kept], times[kept]
        return self

    def periods(self, tests: int) -> Split:
        """Cut time into one period more than `tests`, with about as many records in each."""
        typical = np.quantile(self.times, 0.5, method="lower") if len(self.times) else np.nan
        times, counts = np.unique(convert_times(self.times, typical, False), return_counts=True)
        if len(times) <= tests:
            raise ValueError(
                f"{Option('folds', tests)} with {Option('time')} needs {tests + 1} periods, but "
                f"the records have only {len(times)} different times"
            )
        turns = np.arange(1, tests + 1)
        middles = counts.cumsum() - counts / 2
        places = np.searchsorted(middles, turns * counts.sum() / (tests + 1))
        # Records of one time stay together, and yet no period may be empty.
        places = turns + np.maximum.accumulate((places - turns).clip(0, len(times) - tests - 1))
        return Split(tests + 1, tuple(times[places].tolist()))


def sample_times(piece: Piece, advance: Advance) -> TimeSample:
    """Read only the times and the labels."""
    columns = {n: c for n, c in piece.schema.columns.items() if c.role in (Role.TIME, Role.LABEL)}
    piece = replace(piece, schema=replace(piece.schema, columns=columns, is_closed=True))
    sample = TimeSample()
    with piece.wording_errors():
        for rows in piece.batches(piece.reader(Notices(tell=None)), advance):
            assert rows.times is not None
            kept = usable(rows)
            kept = kept[np.isfinite(rows.times[kept])]
            sample += TimeSample(_hashes(piece.fingerprint, _numbers(rows)[kept]), rows.times[kept])
    return sample


def fold_of(fingerprint: str, places: np.ndarray, folds: int) -> np.ndarray:
    """Deal records at random. Dealing them in turn would follow any period in the data."""
    bits = _hashes(fingerprint, places) >> np.uint64(32)
    return (bits.astype(np.uint32) % np.uint32(folds)).astype(np.uint8)


def _numbers(rows: Rows) -> np.ndarray:
    return next(iter(rows.places.values()))


def _hashes(fingerprint: str, places: np.ndarray) -> np.ndarray:
    """Hash each record by its file and its line or row alone, with SplitMix64's mixer."""
    bits = places.astype(np.uint64) + np.uint64(int(fingerprint[:15], 16))
    bits *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits
