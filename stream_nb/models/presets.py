"""River's five naive Bayes classifiers, each a NaiveBayes with one family for every feature."""

from __future__ import annotations

from typing import Any

from river import base

from stream_nb.engine.layout import NO_PRIOR
from stream_nb.families import Bernoulli, Categorical, Complement, Gaussian, Multinomial
from stream_nb.families.family import Family
from stream_nb.models.naive_bayes import NaiveBayes


class _Preset(NaiveBayes):
    def _use(self, family: Family, priors: Any = None, **arguments: float) -> None:
        NaiveBayes.__init__(self, numeric=family, nominal=family, priors=priors)
        self.__dict__.update(arguments, priors=None)
        self._arguments = {name: float(value) for name, value in arguments.items()}


class GaussianNB(_Preset):
    """Every feature is a number that is normal within each class, with the population variance.

    Examples
    --------
    >>> model = nb.GaussianNB()
    >>> model.learn_one({"mass": 5}, "grape")
    >>> model.learn_one({"mass": 130}, "apple")
    >>> model.predict_one({"mass": 90})
    'apple'
    """

    def __init__(self) -> None:
        self._use(Gaussian(ddof=0, keep_outliers=True))


class CategoricalNB(_Preset):
    """Every feature is a category, even if it is a number.

    Parameters
    ----------
    alpha
        Added to every count when scoring.

    Examples
    --------
    >>> model = nb.CategoricalNB()
    >>> model.learn_one({"zip": 2139}, "east")
    >>> model.learn_one({"zip": 94110}, "west")
    >>> model.predict_one({"zip": 94110})
    'west'
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self._use(Categorical(alpha), alpha=alpha)


class MultinomialNB(_Preset):
    """The features are counts of words.

    Parameters
    ----------
    alpha
        Added to every count when scoring.

    Examples
    --------
    >>> model = nb.MultinomialNB()
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self._use(Multinomial(alpha), alpha=alpha)

    def _more_tags(self) -> set[str]:
        return {base.tags.POSITIVE_INPUT}


class BernoulliNB(_Preset):
    """The features are words, each present if its value is above `true_threshold`.

    Parameters
    ----------
    alpha
        Added to every count when scoring.
    true_threshold
        A value at or below this counts as absent.

    Examples
    --------
    >>> model = nb.BernoulliNB()
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    def __init__(self, alpha: float = 1.0, true_threshold: float = 0.0) -> None:
        self._use(Bernoulli(alpha, true_threshold), alpha=alpha, true_threshold=true_threshold)


class ComplementNB(_Preset):
    """Counts of words, scored against the other classes. As in scikit-learn, there is no prior.

    Parameters
    ----------
    alpha
        Added to every count when scoring. It must be above 0.

    Examples
    --------
    >>> model = nb.ComplementNB()
    >>> model.learn_one({"tea": 2, "jam": 1}, "breakfast")
    >>> model.learn_one({"wine": 1, "cheese": 2}, "supper")
    >>> model.predict_one({"tea": 1})
    'breakfast'
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self._use(Complement(alpha), NO_PRIOR, alpha=alpha)

    def _more_tags(self) -> set[str]:
        return {base.tags.POSITIVE_INPUT}
