"""Values that depend on each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from stream_nb.families.binned_blocks import PairsBlock
from stream_nb.families.family import (
    Family,
    buckets_setting,
    columns_setting,
    real_setting,
    whole_setting,
)


@dataclass(frozen=True)
class Pairs(Family):
    """A group of categories and binned numbers, modelled by counts of every two of their values.

    These are averaged one-dependence estimators (Webb et al., 2005).

    A missing or unknown value, or a feature with only one, is neither parent nor child. A pair is
    estimated from the records that had both. A feature's share of an explanation is its naive term,
    and a part of the dependence in proportion to its weight as a parent.

    With V bins and categories, a class takes about 4 V² bytes. The limit of 1 GiB assumes that
    every feature fills its `bins`, and by default allows 256 numbers with 12 classes, or 64 with
    200. For a wide group of categories, `bins=3` allows more.

    Parameters
    ----------
    bins
        The most bins that a number has, from 3 to 1,024.
    alpha
        Added to each single count when scoring.
    backoff
        Each estimate given another value starts from this many records' worth of the naive one.
    buckets
        Hash the categories into this many buckets. None keeps them as they are.
    max_categories
        The most categories that one feature may have, as in `Categorical`.
    columns
        The features of the group, for use in `groups`.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes(groups={"socks": nb.Pairs(columns=["left", "right"])})
    >>> for left in ["red", "blue"] * 5:
    ...     for right in ["red", "blue"]:
    ...         model.learn_one({"left": left, "right": right}, "pair" if left == right else "odd")
    >>> model.predict_one({"left": "blue", "right": "blue"})
    'pair'
    """

    bins: int = 16
    alpha: float = 1
    backoff: float = 2
    buckets: int | None = field(default=None, kw_only=True)
    max_categories: int = field(default=1000, kw_only=True)
    columns: Iterable[Hashable] | None = field(default=None, kw_only=True)
    takes = ("numbers", "categories")
    is_group = True
    _block = PairsBlock

    def __post_init__(self) -> None:
        self._set(
            bins=whole_setting("bins", self.bins, 3, 1024),
            alpha=_smoothing_setting("alpha", self.alpha),
            backoff=_smoothing_setting("backoff", self.backoff),
            buckets=buckets_setting(self.buckets),
            max_categories=whole_setting("max_categories", self.max_categories),
            columns=columns_setting(self.columns),
        )


def _smoothing_setting(name: str, value: float) -> float:
    if real_setting(name, value, positive=True) < 1e-9:
        raise ValueError(f"{name} must be at least 1e-9, not {value}")
    return float(value)
