"""How a stream has done: overall, lately, and over time. None of it depends on batch sizes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_nb.metrics import Metrics, Recent
from stream_nb.metrics.counting import add_losses, count_hits
from stream_nb.sources import saved_count

MAX_WINDOWS = 200
GUESSERS = "decided", "majority", "previous"


class Window(NamedTuple):
    """The accuracies over one stretch of a run, which ends when `scored` records were scored."""

    scored: int
    accuracy: float
    majority_accuracy: float
    previous_label_accuracy: float
    cumulative_accuracy: float


class History:
    """Hits in equal windows, and the loss. It may reach back further than the other metrics."""

    def __init__(self) -> None:
        self.scored = 0
        self._answered, self._loss = 0, 0.0
        self._width = 1  # Of a window. It doubles whenever the windows run out.
        self._hits = np.zeros((MAX_WINDOWS, len(GUESSERS)), np.int64)

    def add(self, outcomes: np.ndarray) -> None:
        self._loss = add_losses(outcomes, self._loss)
        first, self.scored = self.scored, self.scored + len(outcomes)
        while self.scored > MAX_WINDOWS * self._width:
            pairs = self._hits[0::2] + self._hits[1::2]
            self._hits = np.concatenate([pairs, np.zeros_like(pairs)])
            self._width *= 2
        for window in range(first // self._width, (self.scored - 1) // self._width + 1):
            start = window * self._width - first
            answered, *hits = count_hits(outcomes[max(start, 0) : start + self._width])
            self._answered += answered
            self._hits[window] += hits

    def amend(self, age: int, wrong: np.ndarray, right: np.ndarray) -> None:
        self._loss = max(add_losses(wrong, add_losses(right, self._loss), -1), 0.0)
        window = max(self.scored - 1 - age, 0) // self._width
        self._hits[window] += np.subtract(count_hits(right), count_hits(wrong))[1:]

    def totals(self) -> dict[str, float | None]:
        names = "accuracy", "majority_accuracy", "previous_label_accuracy"
        return {
            name: hits / self.scored if self.scored else None
            for name, hits in zip(names, self._hits.sum(axis=0).tolist(), strict=True)
        } | {"log_loss": self._loss / self._answered if self._answered else None}

    def windows(self) -> list[Window]:
        windows, right = [], 0
        for index, start in enumerate(range(0, self.scored, self._width)):
            end = min(start + self._width, self.scored)
            model, majority, previous = (self._hits[index] / (end - start)).tolist()
            right += int(self._hits[index, 0])
            windows.append(Window(end, model, majority, previous, right / end))
        return windows

    def state(self) -> dict[str, Any]:
        hits = self._hits.tolist()
        return {
            "scored": self.scored,
            "answered": self._answered,
            "loss": self._loss,
            "width": self._width,
            "hits": hits,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.scored, self._width = saved_count(state["scored"]), saved_count(state["width"])
        self._answered, self._loss = saved_count(state["answered"]), float(state["loss"])
        self._hits = np.array(state["hits"], np.int64).reshape(self._hits.shape)
        if not (self.scored <= MAX_WINDOWS * self._width and 0 < self._width < 1 << 55):
            raise ValueError("the history does not fit its windows")


class Performance:
    """This counts a stream's outcomes."""

    def __init__(self) -> None:
        self.history, self.overall, self.recent = History(), Metrics(), Recent()
        self.since = 0  # Labels that were scored before `overall` began to count.

    def add(self, outcomes: np.ndarray) -> None:
        for each in self.history, self.overall, self.recent:
            each.add(outcomes)

    def amend(self, age: int, wrong: np.ndarray, right: np.ndarray) -> None:
        """Put one outcome in the place of another, after which `age` more have been added."""
        self.history.amend(age, wrong, right)
        self.overall.amend(wrong, right)
        self.recent.amend(age, right)

    def figures(self, labels: Sequence[Hashable], positive: Hashable) -> dict[str, Any]:
        """Fields of a `Summary`."""
        return self.history.totals() | {
            "learned": self.history.scored,
            "history": self.history.windows(),
            "metrics": self.overall.report(labels, positive),
            "recent": self.recent.report(labels, positive),
            "metrics_since": self.since,
        }

    def recode(self, code_map: np.ndarray) -> None:
        self.overall, self.recent = self.overall.recoded(code_map), self.recent.recoded(code_map)

    def state(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state() for name in ("history", "overall", "recent")}
        return parts | {"since": self.since}

    def restore(self, state: dict[str, Any], label_count: int) -> None:
        self.history.restore(state["history"])
        self.since = saved_count(state["since"])
        if state["overall"] is not None:
            self.overall = Metrics.from_state(state["overall"], label_count)
            self.recent = Recent.from_state(state["recent"], label_count)
