"""The classifier that drops the naive assumptions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from stream_nb.adaptive import recipe
from stream_nb.adaptive.pool import Pool
from stream_nb.engine.layout import Layout
from stream_nb.errors import brief
from stream_nb.families import Categorical, Ignore, Text
from stream_nb.families.family import Family
from stream_nb.models.model import Model


class AdaptiveBayes(Model):
    """Several Bayesian views of one stream, pooled by weights that it learns as it goes.

    The views allow for numbers of any shape, for correlation, for phrases and for drift, and the
    pooling calibrates the probabilities. It needs no schema and has nothing to tune. The order of
    the records is evidence to it, so shuffle data that is sorted by class, as `train` does.

    The views that follow the latest records count only while labels are coming promptly. Otherwise,
    as in a model that was just loaded, the answers are steady: they come from the other views.

    Parameters
    ----------
    features
        `Categorical()` for numbers that are codes, `Text(...)` for text with settings of its own,
        and `Ignore()`. Other strings are taken as categories or as text by how they look.
    forgets
        Whether to have the views that follow the latest records. A model without them is cheaper,
        and always answers steady.

    Examples
    --------
    >>> model = AdaptiveBayes()
    >>> model.learn_one({"length": 7.5, "note": "sour and green"}, "lime")
    >>> model.learn_one({"length": 19.0, "note": "sweet and yellow"}, "banana")
    >>> model.predict_one({"length": 17.0, "note": "quite sweet"})
    'banana'
    """

    _core: Pool

    def __init__(self, features: Mapping[Any, Family] | None = None, forgets: bool = True) -> None:
        if not isinstance(forgets, bool):
            raise ValueError(f"forgets must be True or False, not {brief(forgets)}")
        declared = Layout(features).arguments["features"]
        for name, family in (declared or {}).items():
            is_counted = isinstance(family, Text) and family.events != "bernoulli"
            if not (is_counted or isinstance(family, Categorical | Ignore)):
                raise ValueError(
                    f"features[{brief(name)}] must be Categorical(), Ignore(), or Text() with "
                    f"multinomial or complement events, not {family}: AdaptiveBayes chooses the "
                    "other families itself"
                )
        self.features, self.forgets = features, forgets
        self._start(
            Pool(recipe, declared or {}, forgets), {"features": declared, "forgets": forgets}
        )

    @property
    def trust(self) -> dict[str, float]:
        """The weight of each view in use. At 1 a view is taken at its word, and at 0 ignored.

        These are the weights of a live answer. A view that weighs each feature shows their mean.

        Examples
        --------
        >>> model = nb.AdaptiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> sorted(model.trust)
        ['categories', ...]
        """
        with self._core.lock:
            trust = {}
            for view in self._core.views:
                if view.is_in_use():
                    own = view.feature_weights().values()
                    trust[view.name] = view.weight + sum(own) / max(len(own), 1)
            return trust

    @property
    def feature_trust(self) -> dict[str, dict[Hashable, float]]:
        """The weight of each feature, in the views that weigh them separately.

        Examples
        --------
        >>> model = nb.AdaptiveBayes()
        >>> model.learn_one({"colour": "red"}, "cherry")
        >>> model.learn_one({"colour": "green"}, "lime")
        >>> model.feature_trust
        {...'colour': ...}
        """
        with self._core.lock:
            return {
                view.name: {name: view.weight + own for name, own in weights.items()}
                for view in self._core.views
                if (weights := view.feature_weights())
            }
