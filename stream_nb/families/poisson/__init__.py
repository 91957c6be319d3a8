"""Counts of events."""

from __future__ import annotations

from dataclasses import dataclass, field

from stream_nb.families.family import Family, flag_setting
from stream_nb.families.moment_blocks import PoissonBlock


@dataclass(frozen=True)
class Poisson(Family):
    """A count, modelled by its rate in each class.

    A class that has seen no event borrows the rate over all classes, divided by 1 + its weight.

    Parameters
    ----------
    keep_outliers
        Score with every value, as the textbook does. By default the few values that lie over a
        thousand deviations from all others are left out, and `table` shows them.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"links": nb.Poisson()})
    >>> model.learn_one({"links": 7}, "spam")
    >>> model.learn_one({"links": 1}, "ham")
    >>> model.predict_one({"links": 5})
    'spam'
    """

    # Pickles from before this setting find its default on the class, so it must stay a plain one.
    keep_outliers: bool = field(default=False, kw_only=True)
    takes = ("counts",)
    refuses_negatives = True
    _block = PoissonBlock

    def __post_init__(self) -> None:
        flag_setting("keep_outliers", self.keep_outliers)
