"""The profiles as a part of a stream: which columns they follow, and what a checkpoint holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from stream_nb.metrics.packing import deflated, inflated
from stream_nb.models.reasons import score
from stream_nb.profiles.stage import Profiles
from stream_nb.profiles.words import Words
from stream_nb.streams.checkpoints import Part
from stream_nb.streams.folder import Json

if TYPE_CHECKING:
    from stream_nb.models.model import Model


@dataclass
class ProfilesState:
    columns: list[str | int]
    stage: Json
    weights: str  # compressed, in Base64
    entities: Iterable[pa.RecordBatch]


class ProfilesPart(Part[ProfilesState]):
    """This holds a stream's profiles. They begin after so many `records` of the stream."""

    state_type = ProfilesState

    def __init__(self, model: Model, records: int = 0) -> None:
        self.stage = Profiles(lambda *column: model.engine.layout.role_of(*column), records)

    def capture(self) -> Callable[[], ProfilesState]:
        stage, fields = self.stage, self.stage.fields
        (state, weights), entities = stage.state(), stage.entities.copy()
        columns = [*fields.categories, *fields.numbers]
        return lambda: ProfilesState(columns, state, deflated(weights), entities.batches())

    def restore(self, state: ProfilesState) -> None:
        self.stage.restore(state.stage, inflated(state.weights), state.entities)

    def go_on_from(self, state: ProfilesState) -> None:
        """Take up earlier profiles. What others have noted on waiting events trains nothing."""
        birth = self.stage.state()[0]["birth"]
        self.restore(replace(state, stage=state.stage | {"birth": birth}))

    def shares(
        self,
        features: dict[Hashable, Any],
        time: float,
        explained: dict[Hashable, dict[str, Any]],
        labels: Sequence[Hashable],
    ) -> dict[Hashable, dict[str, float]]:
        """Return what the profiles add to each class's part of a model's `explain_one`."""
        scores = np.array([score(explained[y]) if y in explained else -np.inf for y in labels])
        if not (self.stage.is_trusted and np.isfinite(time) and np.isfinite(scores).any()):
            return {}
        return dict(
            zip(labels, Words(self.stage, labels, time).shares(features, scores), strict=True)
        )

    def busiest(self, labels: Sequence[Hashable]) -> list[str]:
        return list(Words(self.stage, labels).busiest())
