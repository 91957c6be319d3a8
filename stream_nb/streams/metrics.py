"""A run's accuracy, log loss and baselines. None depends on how the stream is cut into batches."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_nb.streams.baselines import fill_baselines

if TYPE_CHECKING:
    from stream_nb.models.batches import Scored

LEAST_PROBABILITY = 1e-6
MAX_WINDOWS = 200
GUESSERS = 3  # The model, the majority class and the previous label.


class Window(NamedTuple):
    """The accuracies over one stretch of a run, which ends when `scored` records were scored."""

    scored: int
    accuracy: float
    majority_accuracy: float
    previous_label_accuracy: float
    cumulative_accuracy: float


class Metrics:
    """Labels are held as codes that, unlike positions in `Scored.labels`, never change."""

    def __init__(self) -> None:
        self.scored = 0
        self._codes: dict[Hashable, int] = {}
        self._counts = np.zeros(0, np.int64)
        self._majority = self._previous = -1
        self._loss = 0.0
        self._width = 1  # Of a window. It doubles whenever the windows run out.
        self._hits = np.zeros((MAX_WINDOWS, GUESSERS), np.int64)

    def follow(self, scored: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take in the next rows. Returns their labels, guesses and probabilities, by code."""
        codes = np.array([*map(self._code, scored.labels), -1], np.int32)
        if unseen := len(self._codes) - len(self._counts):
            self._counts = np.pad(self._counts, (0, unseen))
        truth = codes[scored.truth]
        guesses = np.empty((len(truth), GUESSERS), np.int32)
        guesses[:, 0] = codes[scored.predicted]
        self._majority, self._previous = fill_baselines(
            truth, guesses[:, 1], guesses[:, 2], self._counts, self._majority, self._previous
        )
        probabilities = np.zeros((len(truth), len(self._codes)))
        probabilities[:, codes[:-1]] = scored.probabilities
        return truth, guesses, probabilities

    def _code(self, label: Hashable) -> int:
        # A model trained elsewhere may know labels that no source can spell. They share a code.
        key = label if isinstance(label, str | int | float) else None
        return self._codes.setdefault(key, len(self._codes))

    def score(self, truth: np.ndarray, guesses: np.ndarray, probabilities: np.ndarray) -> None:
        """Count labelled records, given the probability that each one's label had."""
        losses = -np.log(np.fmax(probabilities, LEAST_PROBABILITY))
        # One after another: a pairwise sum would round by where the batches are cut.
        self._loss = float(np.cumsum(np.concatenate([[self._loss], losses]))[-1])
        first, self.scored = self.scored, self.scored + len(truth)
        while self.scored > MAX_WINDOWS * self._width:
            pairs = self._hits[0::2] + self._hits[1::2]
            self._hits = np.concatenate([pairs, np.zeros_like(pairs)])
            self._width *= 2
        windows = np.arange(first, self.scored) // self._width
        for hits, guess in zip(self._hits.T, guesses.T, strict=True):
            hits += np.bincount(windows[guess == truth], minlength=MAX_WINDOWS)

    def totals(self) -> dict[str, float | None]:
        names = "accuracy", "majority_accuracy", "previous_label_accuracy", "log_loss"
        sums = *self._hits.sum(axis=0).tolist(), self._loss
        return {
            name: total / self.scored if self.scored else None
            for name, total in zip(names, sums, strict=True)
        }

    def history(self) -> list[Window]:
        windows, right = [], 0
        for index, start in enumerate(range(0, self.scored, self._width)):
            end = min(start + self._width, self.scored)
            model, majority, previous = (self._hits[index] / (end - start)).tolist()
            right += int(self._hits[index, 0])
            windows.append(Window(end, model, majority, previous, right / end))
        return windows

    def state(self) -> dict[str, Any]:
        return {
            "scored": self.scored,
            "labels": list(self._codes),
            "counts": self._counts.tolist(),
            "majority": self._majority,
            "previous": self._previous,
            "loss": self._loss,
            "width": self._width,
            "hits": self._hits.tolist(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.scored, self._width = int(state["scored"]), int(state["width"])
        self._codes = {label: code for code, label in enumerate(state["labels"])}
        self._counts = np.array(state["counts"], np.int64).reshape(len(self._codes))
        self._majority, self._previous = int(state["majority"]), int(state["previous"])
        self._loss = float(state["loss"])
        self._hits = np.array(state["hits"], np.int64).reshape(MAX_WINDOWS, GUESSERS)
        if not (0 <= self.scored <= MAX_WINDOWS * self._width and 0 < self._width < 1 << 55):
            raise ValueError("the history does not fit its windows")
        if not all(-1 <= code < len(self._codes) for code in (self._majority, self._previous)):
            raise ValueError("a baseline names no label")
