"""The categories and words that a model has learned, without their statistics."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np

from stream_nb.families.count_blocks import CountBlock
from stream_nb.notices import Notices
from stream_nb.schema.spellings import tell_of_spellings

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.inspection import Inspection

# A feature with more is an id or free text, in which like spellings are no surprise.
_MOST_COMPARED = 2000


def learned_keys(
    model: Inspection, is_wanted: Callable[[Family], bool], most: int | None = None
) -> dict[Hashable, list[Hashable]]:
    """The first categories or words of each feature, or group, whose family is wanted."""
    found = {}
    with model._core.lock:
        for block in model._shown.router.blocks:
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


def learned_categories(
    model: Inspection, most: int | None = None
) -> dict[Hashable, list[Hashable]]:
    """`AdaptiveBayes` counts short texts as categories too, but those are left out."""
    texts = {name for name, family in model.families.items() if family.has_words}
    found = learned_keys(model, lambda family: "categories" in family.takes, most)
    return {name: keys for name, keys in found.items() if name not in texts}


def compared_keys(model: Inspection) -> dict[Hashable, list[Hashable]]:
    """Return the labels, under None, and the categories of each feature that has few enough."""
    categories = learned_categories(model, _MOST_COMPARED + 1).items()
    return {None: model.classes} | {
        n: keys for n, keys in categories if len(keys) <= _MOST_COMPARED
    }


def check_spellings(model: Inspection, notices: Notices) -> None:
    """Tell of each label or category that has two spellings.

    Parameters
    ----------
    model
        Any model, such as the merge of shards that each had one spelling.
    notices
        Where to tell it.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 5}, "pear")
    >>> model.learn_one({"mass": 6}, "pear.")
    >>> check_spellings(model, Notices(print))
    the label holds both 'pear' and 'pear.', which count as different values
    """
    for name, keys in compared_keys(model).items():
        tell_of_spellings(notices, name, keys)


def key_counts(model: Inspection) -> list[int]:
    """Cheap to find, and the same until the model gains or loses a label or a category."""
    classes = len(model.classes)
    with model._core.lock:
        return [classes] + [
            block.tables[-1].keys.count
            for block in model._shown.router.blocks
            if "categories" in block.family.takes
        ]
