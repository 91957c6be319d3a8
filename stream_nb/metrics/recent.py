"""The metrics of the latest labels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_nb.metrics.accumulator import Metrics
from stream_nb.metrics.outcomes import ABSTAINED, CODE_FIELDS, OUTCOME, first_two, mapped
from stream_nb.metrics.packing import packed, unpacked
from stream_nb.metrics.report import Report

RECENT_LABELS = 1000
_FIELDS = OUTCOME.names or ()


class Recent:
    """Keeps the latest 1,000 outcomes."""

    def __init__(self) -> None:
        self._outcomes = np.zeros(0, OUTCOME)

    def add(self, outcomes: np.ndarray) -> None:
        # As plain bytes, which NumPy copies many times faster than it does fields.
        parts = (part[-RECENT_LABELS:].tobytes() for part in (self._outcomes, outcomes))
        self._outcomes = np.frombuffer(bytearray().join(parts), OUTCOME)[-RECENT_LABELS:]

    def amend(self, age: int, right: np.ndarray) -> None:
        """Replace the outcome after which `age` more have been added, if it is still here."""
        if age < len(self._outcomes):
            self._outcomes[-1 - age] = right[0]

    def report(self, labels: Sequence[Hashable], positive: Hashable = None) -> Report:
        metrics = Metrics()
        metrics.add(self._outcomes)
        return metrics.report(labels, positive)

    def recoded(self, code_map: Sequence[int] | np.ndarray) -> Recent:
        """A copy in which codes are joined, or dropped with -1.

        It starts again if the probabilities that it kept are no longer those of codes 0 and 1.
        """
        code_map, result = np.asarray(code_map, np.int32), Recent()
        order = first_two(code_map)
        if order is None and code_map.max() < 2:
            return result
        outcomes = self._outcomes.copy()
        for name in CODE_FIELDS:
            outcomes[name] = mapped(outcomes[name], code_map)
        if order == [1, 0]:
            outcomes["p_first"] = self._outcomes["p_second"]
            outcomes["p_second"] = self._outcomes["p_first"]
        result.add(outcomes[outcomes["truth"] >= 0])
        return result

    def state(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        table = np.array([self._outcomes[name] for name in _FIELDS], np.float64)
        return {"outcomes": packed(np.nan_to_num(table))}

    @classmethod
    def from_state(cls, state: dict[str, Any], label_count: int | None = None) -> Recent:
        """Raises ValueError, TypeError or KeyError for what `state` could not have written."""
        table = unpacked(state["outcomes"], "f8", len(_FIELDS), RECENT_LABELS)
        outcomes = np.zeros(table.shape[1], OUTCOME)
        for name, values in zip(_FIELDS, table, strict=True):
            least = ABSTAINED if name in CODE_FIELDS and name != "truth" else 0
            limit = 2**31 if label_count is None else label_count
            if not ((values >= least) & (values < (limit if name in CODE_FIELDS else 2))).all():
                raise ValueError(f"a recent outcome has an impossible {name}")
            outcomes[name] = values
        recent = cls()
        recent.add(outcomes)
        return recent
