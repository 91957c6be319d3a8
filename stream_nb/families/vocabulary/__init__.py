"""Counts of words that are given as features, such as {"tea": 2}."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from stream_nb.families.count_blocks import ComplementBlock, VocabularyBlock
from stream_nb.families.family import (
    Family,
    buckets_setting,
    columns_setting,
    real_setting,
    whole_setting,
)


@dataclass(frozen=True)
class _Words(Family):
    alpha: float = 1
    buckets: int | None = field(default=None, kw_only=True)
    max_words: int = field(default=10_000_000, kw_only=True)
    has_words = True

    def __post_init__(self) -> None:
        self._set(
            alpha=real_setting("alpha", self.alpha),
            buckets=buckets_setting(self.buckets),
            max_words=whole_setting("max_words", self.max_words),
        )


@dataclass(frozen=True)
class _WordGroup(_Words):
    columns: Iterable[Hashable] | None = field(default=None, kw_only=True)
    takes = ("counts",)
    is_group = True
    is_vocabulary = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(columns=columns_setting(self.columns))


@dataclass(frozen=True)
class Multinomial(_WordGroup):
    """A group of counts, modelled as draws from each class's distribution over the group.

    Parameters
    ----------
    alpha
        Added to every count when scoring.
    buckets
        Hash the words into this many buckets, which caps memory. None keeps them as they are.
    max_words
        The most words that the vocabulary may have. Past it, `learn_one` refuses the record, and
        a `Stream` drops the rarest words to make room.
    columns
        The features of the group, for use in `groups`.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes(numeric=nb.Multinomial())
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    refuses_negatives = True
    _block = VocabularyBlock


@dataclass(frozen=True)
class Complement(_WordGroup):
    """A group of counts, scored by how unlike the other classes they are (Rennie et al., 2003).

    It suits imbalanced classes.

    Parameters
    ----------
    alpha
        Added to every count when scoring. It must be above 0.
    buckets
        Hash the words into this many buckets, which caps memory. None keeps them as they are.
    max_words
        The most words that the vocabulary may have. Past it, `learn_one` refuses the record, and
        a `Stream` drops the rarest words to make room.
    columns
        The features of the group, for use in `groups`.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes(numeric=nb.Complement())
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    refuses_negatives = True
    _block = ComplementBlock

    def __post_init__(self) -> None:
        super().__post_init__()
        real_setting("alpha", self.alpha, positive=True)
