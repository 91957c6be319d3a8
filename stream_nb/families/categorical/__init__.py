"""Features that take one of several values."""

from __future__ import annotations

from dataclasses import dataclass, field

from stream_nb.families.count_blocks import CategoricalBlock
from stream_nb.families.family import Family, buckets_setting, real_setting, whole_setting


@dataclass(frozen=True)
class Categorical(Family):
    """One of several values, modelled by a table of counts.

    Parameters
    ----------
    alpha
        Added to every count when scoring.
    buckets
        Hash the values into this many buckets, which caps memory. None keeps them as they are.
    max_categories
        The most values that one feature may have. Past it, `learn_one` refuses the record, and a
        `Stream` drops the rarest values to make room.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"zip": nb.Categorical()})
    >>> model.learn_one({"zip": 2139}, "east")
    >>> model.learn_one({"zip": 94110}, "west")
    >>> model.predict_one({"zip": 94110})
    'west'
    """

    alpha: float = 1
    buckets: int | None = field(default=None, kw_only=True)
    max_categories: int = field(default=100_000, kw_only=True)
    takes = ("categories",)
    _block = CategoricalBlock

    def __post_init__(self) -> None:
        self._set(
            alpha=real_setting("alpha", self.alpha),
            buckets=buckets_setting(self.buckets),
            max_categories=whole_setting("max_categories", self.max_categories),
        )
