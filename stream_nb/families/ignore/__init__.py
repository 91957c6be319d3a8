"""The family of features that are not modelled."""

from __future__ import annotations

from dataclasses import dataclass

from stream_nb.families.block import IgnoreBlock
from stream_nb.families.family import Family


@dataclass(frozen=True)
class Ignore(Family):
    """Leaves a feature out, whatever its values are. It has no settings.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"id": nb.Ignore()})
    >>> model.learn_one({"id": "a17", "colour": "green"}, "lime")
    >>> list(model.families)
    ['colour']
    """

    _block = IgnoreBlock
