"""The profiles as a part of a stream: which columns they follow, and what a checkpoint holds."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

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
        self.stage = Profiles(partial(_role, model), records)

    def capture(self) -> Callable[[], ProfilesState]:
        stage, fields = self.stage, self.stage.fields
        (state, weights), entities = stage.state(), stage.entities.copy()
        columns = [*fields.categories, *fields.numbers]
        return lambda: ProfilesState(
            columns, state, base64.b64encode(zlib.compress(weights, 1)).decode(), entities.batches()
        )

    def restore(self, state: ProfilesState) -> None:
        weights = zlib.decompress(base64.b64decode(state.weights))
        self.stage.restore(state.stage, weights, state.entities)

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

    def busiest(self, labels: Sequence[Hashable], count: int = 10) -> list[str]:
        return list(Words(self.stage, labels).busiest(count))


def _role(model: Model, name: Hashable, value: Any) -> str | None:
    """A category is what the model takes as one, unless it is declared as something else."""
    family = (model.arguments.get("features") or {}).get(name)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    takes = ("numbers" if is_number else "categories",) if family is None else family.takes
    if is_number and {"numbers", "counts"} & set(takes):
        return "number"
    return "category" if "categories" in takes else None
