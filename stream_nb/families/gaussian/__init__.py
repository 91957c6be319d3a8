"""Numbers that are normal within each class."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stream_nb.families.family import Family, real_setting
from stream_nb.families.normal_blocks import GaussianBlock

if TYPE_CHECKING:
    from stream_nb.families.block import Block
    from stream_nb.stores.classes import Classes


@dataclass(frozen=True)
class Gaussian(Family):
    """A number, modelled by its mean and variance in each class.

    A class with no spread borrows the variance over all classes, divided by 1 + its weight.
    One wild value widens a class for good: `Histogram` suits numbers that have them.

    Parameters
    ----------
    ddof
        With weight W, the variance is M2 / (W - ddof) once W reaches 2 * ddof, and M2 / W before.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"mass": nb.Gaussian()})
    >>> for mass, fruit in [(4, "grape"), (6, "grape"), (110, "apple"), (150, "apple")]:
    ...     model.learn_one({"mass": mass}, fruit)
    >>> model.predict_one({"mass": 90})
    'apple'
    """

    ddof: float = 1
    takes = ("numbers",)

    def __post_init__(self) -> None:
        self._set(ddof=real_setting("ddof", self.ddof))

    def _block(self, name: Hashable, classes: Classes) -> Block:
        return GaussianBlock(self, name, classes)
