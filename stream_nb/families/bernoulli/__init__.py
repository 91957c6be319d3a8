"""Presences of words, where a word's absence is evidence too."""

from __future__ import annotations

from dataclasses import dataclass

from stream_nb.families.count_blocks import BernoulliBlock
from stream_nb.families.family import real_setting
from stream_nb.families.vocabulary import _WordGroup


@dataclass(frozen=True)
class Bernoulli(_WordGroup):
    """A group of features that are each present or absent. Absence is evidence too.

    Parameters
    ----------
    alpha
        Added to every count of presences, and of absences, when scoring.
    threshold
        A feature is present when its value is above this.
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
    >>> model = nb.NaiveBayes(numeric=nb.Bernoulli())
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    threshold: float = 0
    _block = BernoulliBlock

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(threshold=real_setting("threshold", self.threshold))
