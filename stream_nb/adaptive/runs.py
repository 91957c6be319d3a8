"""Tells records that were sorted by class from records that are shuffled or in time order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

# As parts of the changes of label that a shuffle would have.
_FEW_CHANGES, _HARDLY_ANY_CHANGES = 1 / 2, 1 / 50
_LEAST_SHUFFLED_CHANGES = 50  # Fewer records than give these may be one spell of each class.
_MOST_EXPORTS = 4  # each sorted, and then joined
_MOST_RUNS_IN_SORTED_FILES = 1.05  # for each class of each file


@dataclass
class Runs:
    """This counts the runs of equal labels in consecutive records. `+=` appends later ones."""

    classes: Counter[Hashable] = field(default_factory=Counter)
    count: int = 0
    first: Hashable = None
    last: Hashable = None

    @classmethod
    def of(cls, labels: Sequence[Hashable], codes: np.ndarray) -> Runs:
        """`codes` has each record's place among the `labels`."""
        if not len(codes):
            return cls()
        classes = Counter(dict(zip(labels, np.bincount(codes).tolist(), strict=False)))
        count = 1 + int(np.count_nonzero(np.diff(codes)))
        return cls(+classes, count, labels[codes[0]], labels[codes[-1]])

    @property
    def records(self) -> int:
        return self.classes.total()

    def __iadd__(self, later: Runs) -> Runs:
        if later.count:
            self.first = self.first if self.count else later.first
            self.count += later.count - (self.count > 0 and self.last == later.first)
            self.classes.update(later.classes)
            self.last = later.last
        return self


def joined(parts: Sequence[Runs]) -> Runs:
    whole = Runs()
    for part in parts:
        whole += part
    return whole


def is_by_class(files: Sequence[Runs]) -> bool:
    """Return whether the records are sorted or split by class.

    Labels in time order come in runs too, but theirs are shorter, and each class keeps returning.
    """
    whole = joined(files)
    shuffled = whole.records - sum(n * n for n in whole.classes.values()) / max(whole.records, 1)
    if shuffled < _LEAST_SHUFFLED_CHANGES:
        return False
    changes = (whole.count - 1) / shuffled
    runs, classes = sum(file.count for file in files), sum(len(file.classes) for file in files)
    # Two classes alternate whatever their order, so theirs is the weakest sign of a sort.
    exports = min(len(whole.classes), _MOST_EXPORTS)
    seldom_return = runs <= _MOST_RUNS_IN_SORTED_FILES * classes or whole.count <= exports * len(
        whole.classes
    )
    return changes <= (_FEW_CHANGES if seldom_return else _HARDLY_ANY_CHANGES)


def interleaving(records: int) -> np.ndarray:
    """Return the order in which to learn such records. It is always the same."""
    return np.random.default_rng(0).permutation(records)
