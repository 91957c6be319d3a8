"""Merges several sequences of records by their times, as far as a watermark allows.

The order depends only on what the sequences hold, and not on how they were delivered or on where a
run was resumed.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

LOOKAHEAD = 19
"""A time is taken for wrong if clearly most of this many after it are earlier."""


def due_times(times: np.ndarray) -> np.ndarray:
    """Say when each record of one sequence is due. The last `LOOKAHEAD` answers may yet change.

    A record with a wrong time, or none, is due straight after the one before it.
    """
    if not np.isnan(times[:1]).any() and (times[1:] >= times[:-1]).all():
        return times
    votes = np.zeros(len(times), np.int8)
    for shift in range(1, LOOKAHEAD + 1):
        votes[:-shift] += times[shift:] < times[:-shift]
        votes[:-shift] -= times[shift:] >= times[:-shift]
    return np.maximum.accumulate(np.where((votes > 1) | np.isnan(times), -np.inf, times))


def merge_due(due: Sequence[np.ndarray], awaited: Sequence[int]) -> tuple[list[int], np.ndarray]:
    """Take the records that nothing still to come can precede. Ties go to the earlier sequence.

    `awaited` numbers the sequences with more on the way. Returns how many records to take from
    each sequence, and the indices that put those in order once they are joined end to end.
    """
    watermark, slowest = min(
        ((due[n][-1], n) if len(due[n]) else (-np.inf, -1) for n in awaited),
        default=(np.inf, len(due)),
    )
    counts = [
        int(np.searchsorted(times, watermark, "right" if n <= slowest else "left"))
        for n, times in enumerate(due)
    ]
    taken = [times[:count] for times, count in zip(due, counts, strict=True)]
    return counts, np.argsort(np.concatenate([np.empty(0), *taken]), kind="stable")
