"""What some of the records gave. Only this travels between machines, and it adds up."""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stream_nb.errors import LimitError, MergeError
from stream_nb.options import Option
from stream_nb.rejects import Rejects
from stream_nb.shards.pieces import Warnings
from stream_nb.shards.times import Times
from stream_nb.sources import Reading, unite_readings

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from stream_nb.models.model import Model


@dataclass
class Partial:
    models: list[Model]
    """One for each fold."""
    name: str = ""
    records: int = 0
    learned: int = 0
    readings: dict[str, dict[str, Reading]] = field(default_factory=dict)
    """The readings that were not known beforehand, by a piece that shows them."""
    warnings: Warnings = field(default_factory=dict)
    rejects: Rejects = field(default_factory=lambda: Rejects(allowed=False))
    times: Times = field(default_factory=Times)

    def __iadd__(self, other: Partial) -> Partial:
        for name, readings in other.readings.items():
            if readings not in self.readings.values():
                self.readings[name] = readings
                unite_readings(self.readings)
        self.warnings = other.warnings | self.warnings
        for model, addend in zip(self.models, other.models, strict=True):
            self.add_model(model, addend, f"{other.name} cannot be added to the rest")
        self.records += other.records
        self.learned += other.learned
        self.rejects += other.rejects
        self.times += other.times
        return self

    def add_model(self, model: Model, addend: Model, failure: str) -> None:
        try:
            with self.learning(model):
                model += addend
        except MergeError as error:
            raise MergeError(f"{failure}: {error}{remedy_at_limit(error)}") from None

    @contextmanager
    def learning(
        self, model: Model, locate: Callable[[int, str], object] | None = None
    ) -> Iterator[None]:
        """Let rare values make room at a limit, and keep what the model has to tell.

        `locate` adds where a row is.
        """
        notices = model.core.classes.notices
        notices.held = True
        model.core.evict_at_limits(True)
        try:
            yield
        finally:
            notices.held = False
            model.core.evict_at_limits(False)
        for topic, subject, message, row in notices.take_all():
            located = message if row is None or locate is None else str(locate(row, message))
            self.warnings.setdefault(topic if subject is None else f"{topic}:{subject}", located)


def remedy_at_limit(error: LimitError | MergeError) -> str:
    """The model's own advice is for those who make it in Python."""
    if error.feature is None:
        return ""
    return f". To leave the column out, pass {Option('ignore', error.feature)}"
