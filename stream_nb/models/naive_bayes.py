"""The textbook classifier."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

from stream_nb.engine.engine import Engine
from stream_nb.engine.layout import Layout
from stream_nb.families.family import Family
from stream_nb.models.model import Model


class NaiveBayes(Model):
    """Naive Bayes over records of numbers, strings and booleans, with no schema needed.

    Parameters
    ----------
    features
        The family of each feature named, such as `{"body": Text(), "id": Ignore()}`.
    groups
        Families that model several features together, each naming its `columns`.
    numeric
        The family of every other number. None means `Gaussian()`.
    nominal
        The family of every other string and boolean. None means `Categorical()`, but `Text()` for a
        feature whose values prove to be free text.
    priors
        None to learn them, "uniform", or a dict of each label's probability.
    half_life
        After how many records, or how much `t`, a record counts half. A span of time may be a
        timedelta, or text such as "7d". None never forgets.

    Examples
    --------
    >>> model = NaiveBayes()
    >>> model.learn_one({"length": 7.5, "colour": "green"}, "lime")
    >>> model.learn_one({"length": 19.0, "colour": "yellow"}, "banana")
    >>> model.predict_one({"length": 17.0})
    'banana'
    """

    def __init__(
        self,
        features: Mapping[Any, Family] | None = None,
        groups: Mapping[Any, Family] | None = None,
        numeric: Family | None = None,
        nominal: Family | None = None,
        priors: str | Mapping[Any, float] | None = None,
        half_life: float | str | datetime.timedelta | None = None,
    ) -> None:
        layout = Layout(features, groups, numeric, nominal, priors, half_life)
        self.features = features
        self.groups = groups
        self.numeric = numeric
        self.nominal = nominal
        self.priors = priors
        self.half_life = half_life
        self._start(Engine(layout), layout.arguments)
