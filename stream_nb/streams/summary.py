"""What a stream reports."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_nb.metrics import Report
from stream_nb.metrics.report import side_by_side
from stream_nb.streams.performance import Window
from stream_nb.tables import aligned, short, short_names
from stream_nb.text_safety import printable

if TYPE_CHECKING:
    from stream_nb.alarms.watch import Alarm
    from stream_nb.models.model import Model

_SHOWN_COLUMNS = 40
_SHOWN_CLASSES = 6
_REPORTED = {"confusion", *(each.name for each in dataclasses.fields(Report))}
_WAITING_ROOM = {
    "waiting": "events still waiting",
    "held": "  with a label held",
    "silent": "events learned as silent",
    "expired": "events expired",
    "overflowed": "  for lack of room",
    "replaced": "events replaced",
    "orphans": "orphan labels",
    "corrected": "corrected labels",
    "repeated": "repeated labels",
}


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The counts and metrics of a stream, with those of the runs that it resumed.

    It prints as tables. The figures of `metrics`, such as `precision`, `confusion` and `roc_auc`,
    are attributes too, and `recent` has them for the latest labels. docs/streams.md lists them all.

    Examples
    --------
    >>> import stream_nb as nb
    >>> records = [{"colour": "red", "fruit": "cherry"}] * 4
    >>> summary = nb.run(records, label="fruit")
    >>> summary.learned, summary.accuracy, summary.recall
    (4, 0.75, {'cherry': 0.75})
    """

    model: Model = field(repr=False, compare=False)
    source: str = "the stream"
    columns: dict[Any, str] = field(default_factory=dict, repr=False)
    records: int
    predicted: int
    learned: int
    rejected: int
    accuracy: float | None
    log_loss: float | None
    majority_accuracy: float | None
    previous_label_accuracy: float | None
    history: list[Window] = field(repr=False)
    metrics: Report = field(repr=False)
    recent: Report = field(repr=False)
    profiles: list[str] = field(default_factory=list, repr=False)
    alarms: list[Alarm] = field(default_factory=list, repr=False)
    versions: list[dict[str, Any]] = field(default_factory=list, repr=False, compare=False)
    metrics_since: int = 0
    waiting: int = 0
    held: int = 0
    silent: int = 0
    expired: int = 0
    overflowed: int = 0
    orphans: int = 0
    corrected: int = 0
    repeated: int = 0
    replaced: int = 0
    expired_offsets: int = 0
    resumed_at: int = field(compare=False)
    interrupted: bool = field(default=False, compare=False)
    mostly_rejected: bool = field(default=False, compare=False)
    seconds: float = field(compare=False)

    def __getattr__(self, name: str) -> Any:
        if name not in _REPORTED:
            raise AttributeError(f"a Summary has no attribute {name!r}")
        return getattr(self.metrics, name)

    @property
    def records_per_second(self) -> float:
        """Of this run alone."""
        return (self.records - self.resumed_at) / self.seconds if self.seconds else 0.0

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, ready for JSON.

        Examples
        --------
        >>> records = [{"colour": "red", "fruit": "cherry"}, {"colour": "green", "fruit": "lime"}]
        >>> nb.run(records, label="fruit").to_dict()["learned"]
        2
        """
        names = [f.name for f in dataclasses.fields(self) if f.name not in ("model", "metrics")]
        values = {name: getattr(self, name) for name in (*names, "records_per_second")}
        values["columns"] = {str(name): reading for name, reading in self.columns.items()}
        values["history"] = [window._asdict() for window in self.history]
        return self.metrics.to_dict() | values | {"recent": self.recent.to_dict()}

    def __str__(self) -> str:
        sections = [self._headline(), self._column_table(), *self._scores(), self._counts()]
        if self.profiles:
            sections.append("\n  ".join(["Profiles of the busiest entities:", *self.profiles]))
        return "\n\n".join(filter(None, [*sections, self._alarms()]))

    def _alarms(self) -> str:
        lines = [f"{'active' if a['active'] else 'ended '}  {a['message']}" for a in self.alarms]
        return "\n  ".join(["Alarms:", *lines]) if lines else ""

    def version_table(self) -> str:
        """The `versions`, as `stream-nb inspect` shows them.

        Examples
        --------
        >>> with nb.Stream(state="listed") as stream:
        ...     print(stream.summary().version_table())
        Versions, by the labels learned:
          0  20...
        """
        rows = [
            (f"{each['learned']:,}", time.strftime("%F %T %Z", time.localtime(each["saved_at"])))
            for each in self.versions
        ]
        return f"Versions, by the labels learned:\n{aligned(rows, right=[0], indent=2)}"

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
        families, names = self.model.inputs().families, list(self.columns)[:_SHOWN_COLUMNS]
        rows = [("column", "read as", "learned as")]
        for name, shown in zip(names, short_names(names), strict=True):
            learned_as = type(families[name]).__name__ if name in families else ""
            reading = self.columns[name]
            rows.append((shown, reading, self._classes() if reading == "label" else learned_as))
        if len(self.columns) > _SHOWN_COLUMNS:
            rows.append((f"and {len(self.columns) - _SHOWN_COLUMNS:,} more", "", ""))
        return aligned(rows, indent=2) if names else ""

    def _classes(self) -> str:
        classes = self.model.classes
        names = ", ".join(map(short, classes[:_SHOWN_CLASSES]))
        more = len(classes) - _SHOWN_CLASSES
        return f"{names} and {more:,} more" if more > 0 else names

    def _scores(self) -> list[str]:
        if not self.learned:
            return []
        overall = [
            ("accuracy", f"{self.accuracy:.1%}"),
            ("  always the majority class", f"{self.majority_accuracy:.1%}"),
            ("  always the previous label", f"{self.previous_label_accuracy:.1%}"),
        ]
        if self.log_loss is not None:
            overall.append(("log loss", f"{self.log_loss:.3f}"))
        if self.recent.count == self.learned:
            more = self.metrics.figures().items()
            return [_figures(dict(more) | dict(overall)), self.metrics.class_table()]
        since = f"since label {self.metrics_since:,}" if self.metrics_since else "overall"
        both = side_by_side([self.metrics, self.recent], [since, "recent"])
        return [
            _figures(dict(overall)) * bool(self.metrics_since),
            both,
            self.metrics.class_table(),
        ]

    def _counts(self) -> str:
        counts = {title: getattr(self, name) for name, title in _WAITING_ROOM.items()}
        counts["Kafka offsets expired"] = self.expired_offsets
        if self.records > self.resumed_at:
            counts["records per second"] = round(self.records_per_second)
        usual = ["waiting", "expired", "replaced", "orphans", "repeated"]
        always = [_WAITING_ROOM[name] for name in usual if "id" in self.columns.values()]
        return _figures({title: f"{n:,}" for title, n in counts.items() if n or title in always})


def _figures(figures: dict[str, str]) -> str:
    return aligned(list(figures.items()), right=[1], indent=2)
