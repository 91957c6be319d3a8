"""The figures that judge a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_nb.metrics.labels import label_text
from stream_nb.tables import aligned, counted, paged, short, short_names
from stream_nb.text_safety import printable

_WIDEST_MATRIX = 8
_SHOWN_CLASSES = 20
_SHOWN_THRESHOLDS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99)
_MOST_DENSE_CLASSES = 500


@dataclass(frozen=True, kw_only=True)
class Report:
    """How well a model answered some labelled records. A figure is None where it is undefined.

    Attributes
    ----------
    classes
        The labels, in the order of the confusion matrix.
    count, unanswered, abstained
        The records, those that came before the model knew anything, and those left undecided
        by `min_probability`.
    accuracy, answered_accuracy
        The share that was right, of all the records and of those that got a class.
    majority_accuracy, previous_label_accuracy
        The accuracy of always answering the commonest label, and the latest.
    log_loss
        The mean of -log(the true label's probability), clipped at 1e-6, where there was an answer.
    support, precision, recall, f1
        By class. `support` counts the records that have the label. A rate of 0 / 0 is 0.
    calibration_error, calibration
        The mean gap between the likeliest class's probability and how often it was right, and
        the `confidence`, `accuracy` and `count` of each tenth of the range that has records.
    positive, roc_auc, average_precision
        For two classes: the class of interest, and how well its probability ranks the records.
    thresholds
        For two classes: what answering `positive` from each of 42 `threshold`s up would have given:
        `precision`, `recall`, `f1`, `false_positive_rate`, `true_positives` and `false_positives`.
    curve
        For two classes: points (recall, precision), for plotting.
    cells
        The `confusion` matrix, whose rows are the true classes, as [row, column, count] without its
        zeros. Past 500 classes, `to_dict` gives this in its place.

    Examples
    --------
    >>> import stream_nb as nb
    >>> records = [{"colour": "red", "fruit": "cherry"}, {"colour": "green", "fruit": "lime"}]
    >>> model = nb.run(records, label="fruit").model
    >>> report = nb.evaluate(records, model, label="fruit")
    >>> report.accuracy, report.confusion.tolist()
    (1.0, [[1, 0], [0, 1]])
    """

    classes: list[Hashable]
    count: int
    unanswered: int
    abstained: int
    accuracy: float | None
    answered_accuracy: float | None
    majority_accuracy: float | None
    previous_label_accuracy: float | None
    log_loss: float | None
    calibration_error: float | None
    support: dict[Hashable, int] = field(repr=False)
    precision: dict[Hashable, float] = field(repr=False)
    recall: dict[Hashable, float] = field(repr=False)
    f1: dict[Hashable, float] = field(repr=False)
    calibration: list[dict[str, float]] = field(repr=False)
    cells: list[list[int]] = field(repr=False)
    positive: Hashable = None
    roc_auc: float | None = None
    average_precision: float | None = None
    thresholds: list[dict[str, float]] | None = field(default=None, repr=False)
    curve: list[tuple[float, float]] | None = field(default=None, repr=False)

    @property
    def confusion(self) -> np.ndarray:
        """Counts of records, with the true class by row and the decided one by column."""
        matrix = np.zeros((len(self.classes), len(self.classes)), np.int64)
        rows, columns, counts = np.array(self.cells, np.int64).reshape(-1, 3).T
        matrix[rows, columns] = counts
        return matrix

    def most_confused(self, limit: int) -> tuple[list[int], np.ndarray]:
        """The places of at most `limit` classes, and their part of the confusion matrix."""
        worst = sorted(self.cells, key=lambda cell: (cell[0] == cell[1], -cell[2]))
        ranked = [place for cell in worst for place in cell[:2]] + list(range(len(self.classes)))
        places = sorted(list(dict.fromkeys(ranked))[:limit])
        matrix = np.zeros((len(places), len(places)), np.int64)
        position = {place: at for at, place in enumerate(places)}
        for row, column, count in self.cells:
            if row in position and column in position:
                matrix[position[row], position[column]] = count
        return places, matrix

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. Past 500 classes, `confusion` is None and `cells` stands in for it.

        Examples
        --------
        >>> records = [{"colour": "red", "fruit": "cherry"}, {"colour": "green", "fruit": "lime"}]
        >>> model = nb.run(records, label="fruit").model
        >>> nb.evaluate(records, model, label="fruit").to_dict()["confusion"]
        [[1, 0], [0, 1]]
        """
        names = [f.name for f in dataclasses.fields(self) if f.name not in ("cells", "curve")]
        values = {name: getattr(self, name) for name in names}
        keys = [label_text(label) for label in self.classes]
        if len(set(keys)) < len(keys):  # as for 7 and "7"
            keys = [repr(label) for label in self.classes]
        for name in "support", "precision", "recall", "f1":
            values[name] = dict(zip(keys, values[name].values(), strict=True))
        values["classes"] = [_for_json(label) for label in self.classes]
        values["positive"] = _for_json(self.positive)
        if len(self.classes) > _MOST_DENSE_CLASSES:
            return values | {"confusion": None, "cells": self.cells}
        return values | {"confusion": self.confusion.tolist()}

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [side_by_side([self]), self.class_table()]))

    def figures(self) -> dict[str, str]:
        """The overall figures that are defined, written out."""
        # Every stream begins with no answer, which is worth a line only if it lowers the accuracy.
        unanswered = self.unanswered / self.count if self.unanswered > self.count / 100 else None
        rest = self.answered_accuracy if self.abstained or unanswered else None
        figures = {
            "accuracy": (self.accuracy, ".2%"),
            "  always the majority class": (self.majority_accuracy, ".2%"),
            "  always the previous label": (self.previous_label_accuracy, ".2%"),
            "unanswered at the start": (unanswered, ".2%"),
            "abstained": (self.abstained / self.count if self.abstained else None, ".2%"),
            "  accuracy of the rest": (rest, ".2%"),
            "log loss": (self.log_loss, ".4f"),
            "calibration error": (self.calibration_error, ".4f"),
            "ROC AUC": (self.roc_auc, ".4f"),
        }
        if self.positive is not None:
            name = short(self.positive)
            figures |= {
                f"average precision for {name}": (self.average_precision, ".4f"),
                f"precision for {name}": (self.precision[self.positive], ".4f"),
                f"recall for {name}": (self.recall[self.positive], ".4f"),
            }
        return {name: format(x, form) for name, (x, form) in figures.items() if x is not None}

    def class_table(self) -> str:
        """Each class's figures, beside the confusion matrix if that fits."""
        if not self.count:
            return ""
        names = dict(zip(self.classes, short_names(self.classes, 30), strict=True))
        shown, note = self.classes, ""
        if len(shown) > _SHOWN_CLASSES:
            shown = sorted(shown, key=lambda c: (not self.support[c], self.f1[c]))[:_SHOWN_CLASSES]
            note = f"\n  the {len(shown)} with the lowest F1, of {counted(len(names), 'class')}"
        has_matrix = len(shown) <= _WIDEST_MATRIX
        heads = ["true \\ predicted", *names.values()] if has_matrix else ["class", "records"]
        counts = self.confusion if has_matrix else [[self.support[label]] for label in shown]
        rows = [[*heads, "precision", "recall", "F1"]]
        for label, own in zip(shown, counts, strict=True):
            rates = (f"{rates[label]:.3f}" for rates in (self.precision, self.recall, self.f1))
            rows.append([names[label], *(f"{count:,}" for count in own), *rates])
        return paged(rows, indent=2) + note

    def threshold_table(self) -> str:
        """A few rows of `thresholds`."""
        if not self.thresholds:
            return ""
        rows = [[f"threshold for {short(self.positive)}", "flagged", "precision", "recall", "F1"]]
        for row in self.thresholds:
            if row["threshold"] in _SHOWN_THRESHOLDS:
                flagged = row["true_positives"] + row["false_positives"]
                rates = (f"{row[name]:.3f}" for name in ("precision", "recall", "f1"))
                rows.append([f"{row['threshold']:g}", f"{flagged:,}", *rates])
        return aligned(rows, range(1, 5), indent=2)


@dataclass(frozen=True, kw_only=True)
class EvaluationReport(Report):
    """This is a `Report` that also names the source's `learned_files`, which flatter the model."""

    learned_files: list[str]

    def caveat(self) -> str:
        if not (files := self.learned_files):
            return ""
        more = f" and {counted(len(files) - 1, 'more file')}" if files[1:] else ""
        return f"The model has learned {printable(files[0])}{more}, so these figures flatter it."

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [super().__str__(), self.caveat()]))


def side_by_side(reports: Sequence[Report], titles: Sequence[str] = ()) -> str:
    """The overall figures, in a column for each report."""
    columns = [{"labelled records": f"{r.count:,}"} | r.figures() for r in reports]
    names = dict.fromkeys(name for column in sorted(columns, key=len)[::-1] for name in column)
    rows = [[name, *(column.get(name, "-") for column in columns)] for name in names]
    return paged([["", *titles], *rows] if titles else rows, indent=2)


def _for_json(label: Hashable) -> Any:
    return label if isinstance(label, str | int | float | None) else label_text(label)
