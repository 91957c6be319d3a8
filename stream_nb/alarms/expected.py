"""What a model has learned of its features, as the yardstick of a scorer's alarms."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_nb.alarms.tracks import MOST_FEATURES
from stream_nb.families import Categorical, Gaussian, Poisson

if TYPE_CHECKING:
    from stream_nb.models.model import Model

_MOST_CELLS = 20_000  # of a feature's table. A larger one is judged by its own past.


class Expected(NamedTuple):
    classes: dict[Hashable, float]
    features: list[tuple[Any, ...]]  # the arguments of `Tracks.expect`


def expected_of(model: Model) -> Expected:
    weights, features = model.class_counts, list[tuple[Any, ...]]()
    events = sum(weights.values())
    names = [
        name
        for name, family in itertools.islice(model.families.items(), MOST_FEATURES)
        if name is not None  # which has no track
        and isinstance(family, Gaussian | Poisson | Categorical)
        and family.buckets is None
    ]
    excerpts = model.excerpts(names, None, _MOST_CELLS // max(len(weights), 1))
    for name, (rows, omitted) in zip(names, excerpts, strict=True):
        counts = Counter[Hashable]()
        for row in rows:
            if "value" in row:
                counts[row["value"]] += row["count"]
        if counts and not omitted:
            features.append((name, events, counts.total(), None, counts))
        elif moments := [row for row in rows if row.get("weight")]:
            features.append((name, events, *_pooled(moments)))
    return Expected(weights, features)


def _pooled(rows: list[dict[str, Any]]) -> tuple[float, tuple[float, float]]:
    """Return the weight, the mean and the spread of all the classes together."""
    parts = [
        (row["weight"], row["rate"], row["rate"])
        if "rate" in row
        else (row["weight"], row["mean"], row["std"] ** 2)
        for row in rows
    ]
    weight = sum(w for w, _, _ in parts)
    mean = sum(w / weight * x for w, x, _ in parts)
    variance = sum(w / weight * (v + (x - mean) ** 2) for w, x, v in parts)
    return weight, (mean, math.sqrt(variance))
