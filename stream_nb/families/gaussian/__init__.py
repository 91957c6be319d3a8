"""Numbers that are normal within each class."""

from __future__ import annotations

from dataclasses import dataclass, field

from stream_nb.families.family import Family, flag_setting, real_setting
from stream_nb.families.moment_blocks import GaussianBlock


@dataclass(frozen=True)
class Gaussian(Family):
    """A number, modelled by its mean and variance in each class.

    A class with no spread borrows the variance over all classes, divided by 1 + its weight.

    Parameters
    ----------
    ddof
        With weight W, the variance is M2 / (W - ddof) once W reaches 2 * ddof, and M2 / W before.
    keep_outliers
        Score with every value, as the textbook does. By default the few values that lie over a
        thousand deviations from all others are left out, and `table` shows them.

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
    # Pickles from before this setting find its default on the class, so it must stay a plain one.
    keep_outliers: bool = field(default=False, kw_only=True)
    takes = ("numbers",)
    _block = GaussianBlock

    def __post_init__(self) -> None:
        flag_setting("keep_outliers", self.keep_outliers)
        self._set(ddof=real_setting("ddof", self.ddof))
