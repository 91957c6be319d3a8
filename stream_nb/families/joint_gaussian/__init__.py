"""Numbers that are jointly normal within each class."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from stream_nb.families.family import Family, columns_setting, flag_setting, real_setting
from stream_nb.families.moment_blocks import JointGaussianBlock


@dataclass(frozen=True)
class JointGaussian(Family):
    """A group of numbers, modelled by their means and covariance in each class.

    Each has the mean and variance that `Gaussian()` would give it, and is uncorrelated where it is
    constant. For learning correlations, a missing value lies at its mean, which weakens them. A
    class with an outlier borrows that feature's correlations from the others. Correlations always
    shrink by at least 1e-6, so collinear features do no harm. A feature's share of an explanation
    is its density's height, its term of the quadratic form, and an equal part of the log
    determinant.

    With up to 64 features, a class that has changed is factored again, in cubic time. With d
    features beyond that, of which m have ever been missing, an update costs (1 + m) d². `shrinkage`
    is then met within a factor of 1.42, and only rescaling by a power of two changes nothing.

    Parameters
    ----------
    shrinkage
        In a class of weight W, correlations are multiplied by W / (W + shrinkage).
    columns
        The features of the group, for use in `groups`.
    keep_outliers
        Score with every value, as the textbook does. By default the few values that lie over a
        thousand deviations from all others are left out, and `table` shows them.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes(groups={"place": nb.JointGaussian(columns=["x", "y"])})
    >>> for x in range(-5, 6):
    ...     model.learn_one({"x": x, "y": x}, "rising")
    ...     model.learn_one({"x": x, "y": -x}, "falling")
    >>> model.predict_one({"x": -3, "y": -2})
    'rising'
    """

    shrinkage: float = 3
    columns: Iterable[Hashable] | None = field(default=None, kw_only=True)
    # Pickles from before this setting find its default on the class, so it must stay a plain one.
    keep_outliers: bool = field(default=False, kw_only=True)
    takes = ("numbers",)
    is_group = True
    _block = JointGaussianBlock

    def __post_init__(self) -> None:
        flag_setting("keep_outliers", self.keep_outliers)
        self._set(
            shrinkage=real_setting("shrinkage", self.shrinkage),
            columns=columns_setting(self.columns),
        )
