"""What some of the records gave. Only this travels between machines, and it adds up."""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stream_nb.errors import LimitError, MergeError
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.rejects import Rejects
from stream_nb.shards.times import Times, Timing
from stream_nb.sources import Reading, unite_readings

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from stream_nb.models.model import Model


@dataclass
class Partial:
    """This is a partial result, which adds to others with `+=`."""

    models: list[Model]
    """One for each fold. An adaptive job has one of everything, and one without each fold."""
    name: str = ""
    records: int = 0
    learned: int = 0
    folds_used: set[int] = field(default_factory=set)
    readings: dict[str, dict[str, Reading]] = field(default_factory=dict)
    """The readings that were not known beforehand, by a piece that shows them."""
    notices: Notices = field(default_factory=lambda: Notices(tell=None))
    rejects: Rejects = field(default_factory=lambda: Rejects(allowed=False))
    times: Times = field(default_factory=Times)
    entries: dict[str, bool] = field(default_factory=dict)
    """Those of a cache that went into it, and whether each had to be learned."""

    def __iadd__(self, other: Partial) -> Partial:
        self.add_readings(other.readings)
        self.notices += other.notices
        for model, addend in zip(self.models, other.models, strict=True):
            self.add_model(model, addend, f"{other.name} cannot be added to the rest")
        self.records += other.records
        self.learned += other.learned
        self.folds_used |= other.folds_used
        self.rejects += other.rejects
        self.times += other.times
        self.entries |= other.entries
        return self

    def add_readings(self, by_piece: dict[str, dict[str, Reading]]) -> None:
        for name, readings in by_piece.items():
            if readings not in self.readings.values():
                self.readings[name] = readings
                unite_readings(self.readings)

    def add_model(self, model: Model, addend: Model, failure: str) -> None:
        try:
            with self.learning(model):
                model += addend
        except MergeError as error:
            raise MergeError(f"{failure}: {error}{remedy_at_limit(error)}") from None

    @contextmanager
    def learning(
        self,
        model: Model,
        locate: Callable[[int], str] = lambda row: "",
        *,
        trusts_times: bool = True,
    ) -> Iterator[None]:
        """Let rare values make room at a limit, and keep what the model has to tell.

        `locate` says where a row is. Times that a `Timing` judges need no other guard.
        """
        notices = model.core.classes.notices
        notices.held, model.engine.trusts_times = True, trusts_times
        model.core.evict_at_limits(True)
        try:
            yield
        finally:
            notices.held = model.engine.trusts_times = False
            model.core.evict_at_limits(False)
        notices.pass_to(self.notices, lambda row: "" if row is None else locate(row))


def learn_in_time(base: Model, learn: Callable[[Timing | None], Partial]) -> Partial:
    """Learn all the records, and learn them again if their times prove to need mending."""
    timing = Timing.of(base.engine.clock)
    total = learn(timing)
    while timing is not None and (revised := timing.revised(total.times)) != timing:
        timing, total = revised, learn(revised)
    total.times.report(Notices())
    return total


def remedy_at_limit(error: LimitError | MergeError) -> str:
    """The model's own advice is for those who make it in Python."""
    if error.feature is None:
        return ""
    return f". To leave the column out, pass {Option('ignore', error.feature)}"
