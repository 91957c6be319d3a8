"""Turns probabilities into an answer."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_nb.errors import brief
from stream_nb.metrics.counting import decide_one, decide_rows
from stream_nb.metrics.labels import find_label
from stream_nb.options import Option


class Answers(NamedTuple):
    """These are the answers to a batch of events."""

    labels: list[Hashable]  # in tie order
    probabilities: np.ndarray  # by event and label; NaN where the label was not yet known
    decided: np.ndarray  # places in `labels`; below 0 where there is no answer

    def of(self, events: slice | np.ndarray) -> Answers:
        return Answers(self.labels, self.probabilities[events], self.decided[events])

    def likeliest(self) -> np.ndarray:
        return _PLAIN.answers(self.labels, self.probabilities).decided


@dataclass(frozen=True)
class Decision:
    """The rule for answering. By default the answer is the likeliest class.

    Parameters
    ----------
    positive
        The class of interest. Text such as "1" also finds the number or the boolean.
    threshold
        Answer `positive` when its probability reaches this, and otherwise the likeliest other
        class.
    min_probability
        Abstain when the class that would be the answer has a lower probability than this.
    top
        Write the probabilities of only so many classes: the answer and the likeliest others.
    """

    positive: Hashable = None
    threshold: float | None = None
    min_probability: float | None = None
    top: int | None = None

    def __post_init__(self) -> None:
        for name in "threshold", "min_probability":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _probability(name, value))
        if self.threshold is not None and self.positive is None:
            raise ValueError(
                f"a threshold needs the class that it is for: give {Option('positive')}"
            )
        if self.top is not None:
            if isinstance(self.top, bool) or not isinstance(self.top, numbers.Integral):
                raise TypeError(f"top must be a whole number, not {brief(self.top)}")
            if self.top < 1:
                raise ValueError(f"top must be at least 1, not {brief(self.top)}")

    def positive_place(self, labels: Sequence[Hashable]) -> int:
        """Where the positive class is among the labels, or -1."""
        return -1 if self.positive is None else find_label(self.positive, labels)

    def require_positive(self, labels: Sequence[Hashable]) -> None:
        """For a model that will learn no more, where a misspelt class would never be answered."""
        if self.positive is not None and self.positive_place(labels) < 0:
            raise ValueError(
                f"the positive class {brief(self.positive)} is not among the model's classes, "
                f"{brief(list(labels))}"
            )

    def rule(self, labels: Sequence[Hashable]) -> dict[str, float]:
        """The `Rule` of counting.pxd, for probabilities in the order of these labels."""
        return {
            "positive": -1 if self.threshold is None else self.positive_place(labels),
            "threshold": self.threshold or 0.0,
            "min_probability": self.min_probability or 0.0,
        }

    def answers(self, labels: list[Hashable], probabilities: np.ndarray) -> Answers:
        """Decide each row of probabilities, whose columns are the labels in tie order."""
        return Answers(labels, probabilities, decide_rows(probabilities, self.rule(labels)))

    def answer(
        self, probabilities: dict[Hashable, float]
    ) -> tuple[Hashable, dict[Hashable, float]]:
        """For one record's probabilities, in tie order: the label or None, and those to write."""
        if not probabilities:
            return None, probabilities
        labels = list(probabilities)
        place = decide_one(list(probabilities.values()), self.rule(labels))
        label = labels[place] if place >= 0 else None
        if self.top is not None:
            kept = top_labels(probabilities, label, self.top)
            probabilities = {each: probabilities[each] for each in kept}
        return label, probabilities


_PLAIN = Decision()


def top_labels(probabilities: dict[Hashable, float], answer: Hashable, top: int) -> list[Hashable]:
    """Return the likeliest labels, in order. An answer that is not among them is the last."""
    labels = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:top]
    return labels if answer is None or answer in labels else [*labels[:-1], answer]


def top_places(probabilities: np.ndarray, decided: np.ndarray, top: int) -> np.ndarray:
    """Do as `top_labels` does for each row, with the places of its columns."""
    places = np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
    lacking = (decided >= 0) & (places != decided[:, None]).all(axis=1)
    places[lacking, -1:] = decided[lacking, None]
    return places


def _probability(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {brief(value)}")
    if not 0 <= value <= 1:  # type: ignore[operator]
        raise ValueError(f"{name} must be a probability from 0 to 1, not {brief(value)}")
    return float(value)
