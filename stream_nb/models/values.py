"""The categories and words that a model has learned, without their statistics."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np

from stream_nb.families.count_blocks import CountBlock

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.internals import Internals


def learned_keys(
    model: Internals, is_wanted: Callable[[Family], bool], most: int | None = None
) -> dict[Hashable, list[Hashable]]:
    """The first categories or words of each feature, or group, whose family is wanted."""
    found = {}
    with model.core.lock:
        for block in model.engine.router.blocks:
            if not isinstance(block, CountBlock) or block.family.buckets:
                continue
            features, counts = block.tables
            if is_wanted(block.family) and counts.keys.count:
                is_live = np.zeros(counts.keys.count, bool)
                is_live[counts.export()[1]] = True
                rows = np.flatnonzero(is_live)
                owners = counts.owners()[rows].clip(0)  # A group's words have no owner.
                order = np.argsort(owners, kind="stable")
                for run in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
                    if len(run):
                        keys = [counts.keys[row] for row in rows[run[:most]].tolist()]
                        found[features.keys[owners[run[0]]]] = keys
    return found


def learned_categories(model: Internals) -> dict[Hashable, list[Hashable]]:
    """`AdaptiveBayes` counts short texts as categories too, but those are left out."""
    texts = {name for name, family in model.families.items() if family.has_words}
    found = learned_keys(model, lambda family: "categories" in family.takes)
    return {name: keys for name, keys in found.items() if name not in texts}
