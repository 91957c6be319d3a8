"""Numbers of any shape: skewed, many-peaked or heaped on a few values."""

from __future__ import annotations

from dataclasses import dataclass

from stream_nb.families.binned_blocks import HistogramBlock
from stream_nb.families.family import Family, real_setting, whole_setting


@dataclass(frozen=True)
class Histogram(Family):
    """A number, modelled by its counts in bins whose edges follow the data.

    Bin widths are powers of two that grow as the square root of the distance from 0. So rescaling
    by another factor, or shifting, moves the edges. Zero has its own bin, and an outlier costs one.
    Unlearning and forgetting free bins but never split them. A number in an empty bin is scored as
    the nearest occupied one, and a feature with one bin is skipped. It takes 100,000 features.

    Parameters
    ----------
    bins
        The most bins that a feature has, from 3 to 1,024.
    alpha
        Each class gets this many more records for each bin, laid out as a blurred copy of its
        counts.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"hour": nb.Histogram()})
    >>> for hour, traffic in [(8, "heavy"), (13, "light"), (18, "heavy")] * 10:
    ...     model.learn_one({"hour": hour}, traffic)
    >>> model.predict_one({"hour": 12})
    'light'
    """

    bins: int = 64
    alpha: float = 4
    takes = ("numbers",)
    _block = HistogramBlock

    def __post_init__(self) -> None:
        self._set(
            bins=whole_setting("bins", self.bins, 3, 1024),
            alpha=real_setting("alpha", self.alpha, positive=True),
        )
