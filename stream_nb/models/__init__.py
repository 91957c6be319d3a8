"""The classifiers, and the functions that read and merge them."""

from stream_nb.models.adaptive import AdaptiveBayes
from stream_nb.models.batches import set_threads
from stream_nb.models.loading import from_arrow, from_bytes
from stream_nb.models.model import merge
from stream_nb.models.naive_bayes import NaiveBayes
from stream_nb.models.presets import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from stream_nb.models.report import inspect

__all__ = [
    "AdaptiveBayes",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
    "from_arrow",
    "from_bytes",
    "inspect",
    "merge",
    "set_threads",
]
