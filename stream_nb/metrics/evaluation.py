"""The metrics of a model that does not change, by label."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.metrics.accumulator import Metrics
from stream_nb.metrics.decision import Answers
from stream_nb.metrics.outcomes import outcomes_of
from stream_nb.metrics.report import Report
from stream_nb.options import Option
from stream_nb.records import arrays

MOST_LABELS = 20_000


class Evaluation:
    """Counts answers against their true labels. Those of shards add up with `+=`."""

    def __init__(self, classes: Iterable[Hashable]) -> None:
        self._codes = {label: code for code, label in enumerate(classes)}
        self._metrics = Metrics()
        self.records = 0

    @property
    def labels(self) -> list[Hashable]:
        """The classes that it began with come first, and then any other label that it has met."""
        return list(self._codes)

    def add(self, answers: Answers, truth: pa.Array | np.ndarray) -> np.ndarray:
        """Count a batch, and return its outcomes."""
        distinct, places = arrays.encoded(truth)
        true_codes = self._codes_of(distinct)[places]
        codes, likeliest = self._codes_of(answers.labels), answers.likeliest()
        outcomes = outcomes_of(answers.probabilities, codes, true_codes, likeliest, answers.decided)
        if len(self._codes) > 2:  # No curves will be reported, and flat ones are quick to count.
            outcomes["p_first"] = outcomes["p_second"] = 0
        self._metrics.add(outcomes)
        self.records += len(outcomes)
        return outcomes

    def __iadd__(self, other: Evaluation) -> Evaluation:
        self._metrics.merge(other._metrics, self._codes_of(other.labels))
        self.records += other.records
        return self

    def _codes_of(self, labels: Iterable[Hashable]) -> np.ndarray:
        codes = [self._codes.setdefault(label, len(self._codes)) for label in labels]
        if len(self._codes) > MOST_LABELS:
            raise SourceError(
                f"there are over {MOST_LABELS:,} labels: does {Option('label')} name the class?"
            )
        return np.array(codes)

    def report(self, positive: Hashable = None) -> Report:
        return self._metrics.report(self.labels, positive)
