"""What a run reports."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_nb.streams.metrics import Window
from stream_nb.text_safety import printable

if TYPE_CHECKING:
    from stream_nb.models.model import Model

_SHOWN_COLUMNS = 40
_SHOWN_CLASSES = 6


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The counts and metrics of a run, and of those that it resumed. See docs/streams.md."""

    model: Model = field(repr=False, compare=False)
    source: str
    columns: dict[str, str] = field(repr=False)
    records: int
    predicted: int
    learned: int
    rejected: int
    accuracy: float | None
    log_loss: float | None
    majority_accuracy: float | None
    previous_label_accuracy: float | None
    history: list[Window] = field(repr=False)
    waiting: int = 0
    expired: int = 0
    orphans: int = 0
    repeated: int = 0
    replaced: int = 0
    expired_offsets: int = 0
    resumed_at: int = field(compare=False)
    interrupted: bool = field(compare=False)
    seconds: float = field(compare=False)

    @property
    def records_per_second(self) -> float:
        """Of this run alone."""
        return (self.records - self.resumed_at) / self.seconds if self.seconds else 0.0

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, ready for JSON."""
        names = [f.name for f in dataclasses.fields(self) if f.name not in ("model", "history")]
        values = {name: getattr(self, name) for name in (*names, "records_per_second")}
        return values | {"history": [window._asdict() for window in self.history]}

    def __str__(self) -> str:
        sections = [self._headline(), self._column_table(), self._scores(), self._losses()]
        return "\n\n".join(filter(None, sections))

    def _headline(self) -> str:
        counts = [f"{self.records:,} records", f"{self.learned:,} learned"]
        if self.predicted != self.learned:
            counts.insert(1, f"{self.predicted:,} predicted")
        if self.rejected:
            counts.append(f"{self.rejected:,} rejected")
        notes = [f"resumed after {self.resumed_at:,}"] * bool(self.resumed_at)
        notes += ["stopped before the end"] * self.interrupted
        return "; ".join([f"{printable(self.source)}: {', '.join(counts)}", *notes])

    def _column_table(self) -> str:
        families = {}
        for name, family in self.model.families.items():
            for column in getattr(family, "columns", None) or [name]:
                families[column] = type(family).__name__
        rows = [
            (_clipped(name), reading, self._classes() if reading == "label" else family)
            for name, reading in list(self.columns.items())[:_SHOWN_COLUMNS]
            for family in [families.get(name, "")]
        ]
        if len(self.columns) > _SHOWN_COLUMNS:
            rows.append((f"and {len(self.columns) - _SHOWN_COLUMNS:,} more", "", ""))
        return _aligned([("column", "read as", "learned as"), *rows]) if rows else ""

    def _classes(self) -> str:
        classes = self.model.classes
        names = ", ".join(map(_clipped, classes[:_SHOWN_CLASSES]))
        more = len(classes) - _SHOWN_CLASSES
        return f"{names} and {more:,} more" if more > 0 else names

    def _scores(self) -> str:
        rows = []
        if self.learned:
            rows += [
                ("accuracy", f"{self.accuracy:.1%}"),
                ("  always the majority class", f"{self.majority_accuracy:.1%}"),
                ("  always the previous label", f"{self.previous_label_accuracy:.1%}"),
                ("log loss", f"{self.log_loss:.3f}"),
            ]
        if self.records > self.resumed_at:
            rows.append(("records per second", f"{self.records_per_second:,.0f}"))
        return _figures(rows)

    def _losses(self) -> str:
        rows = []
        if "id" in self.columns.values():
            rows += [
                ("events still waiting", self.waiting),
                ("events expired", self.expired),
                ("events replaced", self.replaced),
                ("orphan labels", self.orphans),
                ("repeated labels", self.repeated),
            ]
        if self.expired_offsets:
            rows.append(("Kafka offsets expired", self.expired_offsets))
        return _figures([(name, f"{count:,}") for name, count in rows])


def _clipped(value: object) -> str:
    text = printable(value)
    return text if len(text) <= 40 else text[:37] + "..."


def _figures(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"  {name:<28}{figure:>11}" for name, figure in rows)


def _aligned(rows: list[tuple[str, str, str]]) -> str:
    first, second = (max(len(row[i]) for row in rows) for i in (0, 1))
    return "\n".join(f"  {a:<{first}}   {b:<{second}}   {c}".rstrip() for a, b, c in rows)
