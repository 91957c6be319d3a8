"""The one accumulator behind a stream's summary, `evaluate` and cross-validation."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_nb.metrics.counting import (
    BAND_EDGES,
    BAND_SHIFT,
    CALIBRATION_BINS,
    Counter,
    count_outcomes,
)
from stream_nb.metrics.curves import two_class_figures
from stream_nb.metrics.labels import find_label, usual_positive
from stream_nb.metrics.outcomes import ABSTAINED, NO_ANSWER, first_two, mapped
from stream_nb.metrics.packing import packed, unpacked
from stream_nb.metrics.report import Report
from stream_nb.stores.spelling import key_order

CURVE_CELLS = 8192
_MOST_PAIRS = 1 << 24  # in a state that is read


class Metrics:
    """Counts of outcomes, which merge by addition. Their size does not grow with the stream."""

    def __init__(self) -> None:
        self._pairs = Counter(sys.maxsize)  # by true and decided code
        self._curves = [Counter(CURVE_CELLS), Counter(CURVE_CELLS)]  # with code 0, or 1, positive
        self._calibration = np.zeros((CALIBRATION_BINS, 3))  # records, their confidence, hits
        # Records, their log loss, those that the baselines guessed, and each baseline's hits.
        self._totals = np.zeros(5)

    def add(self, outcomes: np.ndarray) -> None:
        """Count an array of `OUTCOME`. How a stream is cut into arrays makes no difference."""
        first, second = self._curves
        count_outcomes(outcomes, self._pairs, first, second, self._calibration, self._totals)

    def amend(self, wrong: np.ndarray, right: np.ndarray) -> None:
        """Count some outcomes in the place of others that were added."""
        self.add(right)
        first, second = self._curves
        count_outcomes(wrong, self._pairs, first, second, self._calibration, self._totals, -1)
        for sums in self._calibration, self._totals:  # Rounding may have left one below 0.
            np.maximum(sums, 0, out=sums)

    def merge(self, other: Metrics, code_map: Sequence[int] | np.ndarray | None = None) -> None:
        """Add another's counts. `code_map` has our code for each of its own, or -1 to drop it."""
        truth, decided, counts = other._confusion()
        order: list[int] | None = [0, 1]
        if code_map is not None:
            code_map = np.asarray(code_map, np.int32)
            truth, decided = mapped(truth, code_map), mapped(decided, code_map)
            order = first_two(code_map)
        kept = truth >= 0
        self._pairs.update((truth << 32 | decided - ABSTAINED)[kept], counts[kept])
        for code, curve in zip(order or [], other._curves, strict=False):
            self._curves[code].update(*curve.items(), curve.ignored_bits)
        self._calibration += other._calibration
        self._totals += other._totals

    def recoded(self, code_map: Sequence[int] | np.ndarray) -> Metrics:
        """A copy in which codes are joined or dropped.

        What was counted by class follows. Log loss, calibration and the baselines stay as they
        were measured, and the two-class curves start again unless their classes are untouched.
        """
        result = Metrics()
        result.merge(self, code_map)
        return result

    def _confusion(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        keys, counts = self._pairs.items()
        return keys >> 32, (keys & 0xFFFFFFFF) + ABSTAINED, counts

    def report(self, labels: Sequence[Hashable], positive: Hashable = None) -> Report:
        """The figures, given the label of each code, or None for one that is not in use."""
        in_use = [code for code, label in enumerate(labels) if label is not None]
        order = sorted(in_use, key=lambda code: key_order(labels[code]))
        classes, places = [labels[code] for code in order], np.full(len(labels), NO_ANSWER)
        places[order] = np.arange(len(order))
        truth, decided, counts = self._confusion()
        truth, decided = mapped(truth, places), mapped(decided, places)

        def by_class(which: np.ndarray, chosen: Any) -> np.ndarray:
            return np.bincount(which[chosen], counts[chosen], len(classes)).astype(np.int64)

        def shares(parts: np.ndarray, wholes: np.ndarray) -> dict[Hashable, float]:
            return dict(zip(classes, (parts / np.maximum(wholes, 1)).tolist(), strict=True))

        is_decided = decided >= 0
        hits, support = by_class(truth, truth == decided), by_class(truth, ...)
        chosen = by_class(decided, is_decided)
        place = -1 if positive is None else find_label(positive, classes)
        if positive is None and len(classes) == 2:
            place = usual_positive(classes, support.tolist())
        has_curves = place >= 0 and in_use == [0, 1]
        records, loss, guessed, majority_hits, previous_hits = self._totals.tolist()
        cells = np.column_stack([truth, decided, counts])[is_decided]
        return Report(
            classes=classes,
            count=int(counts.sum()),
            unanswered=int(counts[decided == NO_ANSWER].sum()),
            abstained=int(counts[decided == ABSTAINED].sum()),
            accuracy=_ratio(hits.sum(), counts.sum()),
            answered_accuracy=_ratio(hits.sum(), chosen.sum()),
            majority_accuracy=majority_hits / records if guessed else None,
            previous_label_accuracy=previous_hits / records if guessed else None,
            log_loss=_ratio(loss, self._calibration[:, 0].sum()),
            support=dict(zip(classes, support.tolist(), strict=True)),
            precision=shares(hits, chosen),
            recall=shares(hits, support),
            f1=shares(2 * hits, chosen + support),
            cells=cells[np.lexsort((cells[:, 1], cells[:, 0]))].tolist(),
            positive=classes[place] if place >= 0 else None,
            **self._calibration_figures(),
            **(two_class_figures(self._curves[order[place]]) if has_curves else {}),
        )

    def _calibration_figures(self) -> dict[str, Any]:
        """The expected calibration error of Guo and others (2017), and the bins behind it."""
        records, confidence, hits = self._calibration.T
        return {
            "calibration_error": _ratio(np.abs(confidence - hits).sum(), records.sum()),
            "calibration": [
                {"confidence": sure / count, "accuracy": right / count, "count": int(count)}
                for count, sure, right in self._calibration.tolist()
                if count
            ],
        }

    def state(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        return {
            "pairs": _counter_state(self._pairs),
            "curves": [_counter_state(curve) for curve in self._curves],
            "calibration": self._calibration.tolist(),
            "totals": self._totals.tolist(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], label_count: int | None = None) -> Metrics:
        """Raises ValueError, TypeError or KeyError for what `state` could not have written."""
        metrics = cls()
        _restore_counter(metrics._pairs, state["pairs"], _MOST_PAIRS)
        for curve, saved in zip(metrics._curves, state["curves"], strict=True):
            _restore_counter(curve, saved, CURVE_CELLS)
            if (curve.items()[0] >> BAND_SHIFT >= len(BAND_EDGES)).any():
                raise ValueError("the metrics hold a probability above 1")
        for sums, name in (metrics._calibration, "calibration"), (metrics._totals, "totals"):
            sums[...] = np.array(state[name], np.float64).reshape(sums.shape)
            if not ((sums >= 0) & (sums < 2**63)).all():
                raise ValueError("the metrics hold an impossible sum")
        truth, decided, _ = metrics._confusion()
        highest = max(truth.max(initial=-1), decided.max(initial=-1))
        if metrics._pairs.ignored_bits or (label_count is not None and highest >= label_count):
            raise ValueError("the metrics count a class that has no label")
        if metrics._totals[2:].max() > metrics._totals[0]:
            raise ValueError("the metrics hold more guesses than records")
        return metrics

    def __reduce__(self) -> tuple[Any, ...]:
        return Metrics.from_state, (self.state(),)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _counter_state(counter: Counter) -> list[Any]:
    keys, counts = counter.items()
    steps = np.diff(keys >> counter.ignored_bits, prepend=0)
    return [counter.ignored_bits, packed(np.stack([steps, counts]))]


def _restore_counter(counter: Counter, state: list[Any], most_keys: int) -> None:
    ignored_bits, text = state
    steps, counts = unpacked(text, "i8", 2, most_keys)
    if ignored_bits not in range(64):
        raise ValueError("the metrics are damaged")
    keys = steps.cumsum() << ignored_bits
    if (keys < 0).any() or (counts <= 0).any() or counts.sum(dtype=float) > 2**62:
        raise ValueError("the metrics hold an impossible count")
    counter.update(keys, counts, ignored_bits)
