"""The figures that the status page shows. They name learned values, and so need the token."""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from stream_nb.metrics.labels import label_text
from stream_nb.tables import short_name_of

if TYPE_CHECKING:
    from stream_nb.metrics import Report
    from stream_nb.models.model import Model
    from stream_nb.streams import Summary

NAME_WIDTH = 120  # The page wraps what is long, so this only keeps a whole text off it.
_CLASSES, _FEATURES, _MISTAKES, _WIDEST_MATRIX = 6, 5, 8, 4


def of_model(model: Model, wanted: str, report: Report | None = None) -> dict[str, Any]:
    """Describe a few classes that have `wanted` in their names: the weakest, or the commonest."""
    weights, telling = model.class_counts, model.top_features(_FEATURES)
    names, wanted, total = _names(weights), wanted.strip().casefold(), sum(weights.values())
    spellings = {label: {names[label].casefold(), label_text(label).casefold()} for label in names}
    found = [label for label in names if any(wanted in text for text in spellings[label])]
    judged = {label for label, count in report.support.items() if count} if report else set()

    def rank(label: Hashable) -> tuple[bool, float, float]:
        f1 = report.f1[label] if report and label in judged else 2
        return wanted not in spellings[label], f1, -weights[label]

    return {
        "model": type(model).__name__,
        "class_count": len(weights),
        "found": len(found),
        "classes": [
            {
                "name": names[label],
                "share": weights[label] / total,
                "telling": _titled(telling.get(label, [])),
                "scores": _scores(report, label) if report and label in judged else None,
            }
            for label in heapq.nsmallest(_CLASSES, found, rank)
        ],
    }


def _names(labels: Any) -> dict[Hashable, str]:
    return short_name_of(labels, NAME_WIDTH)


def _titled(telling: list[tuple[Hashable, Hashable, float]]) -> list[tuple[str, float]]:
    features, values = _names(row[0] for row in telling), _names(row[1] for row in telling)
    return [
        (features[feature] + ("" if value is None else f": {values[value]}"), strength)
        for feature, value, strength in telling
    ]


def _scores(report: Report, label: Hashable) -> dict[str, float]:
    return {name: getattr(report, name)[label] for name in ("support", "precision", "recall", "f1")}


def of_stream(summary: Summary) -> dict[str, Any]:
    overall, recent = summary.metrics, summary.recent
    counts = {name: n for name, n in vars(summary).items() if type(n) is int}
    lately = recent.figures()
    return {
        "counts": counts | {"unanswered": overall.unanswered, "abstained": overall.abstained},
        "recent": {
            name: getattr(recent, name) for name in ("count", "accuracy", "majority_accuracy")
        },
        "figures": [[name, lately.get(name, "-"), x] for name, x in overall.figures().items()],
        "profiles": summary.profiles,
        "versions": summary.versions,
        "history": [window._asdict() for window in summary.history],
        **_mistakes(overall),
    }


def _mistakes(report: Report) -> dict[str, Any]:
    """Give the confusion matrix where it fits a phone, and otherwise its largest mistakes."""
    names = list(_names(report.classes).values())
    if len(names) <= _WIDEST_MATRIX:
        return {"confusion": {"names": names, "counts": report.confusion.tolist()}}
    wrong = (cell for cell in report.cells if cell[0] != cell[1])
    worst = heapq.nlargest(_MISTAKES, wrong, key=lambda cell: cell[2])
    return {"mistakes": [[names[truth], names[answer], count] for truth, answer, count in worst]}
