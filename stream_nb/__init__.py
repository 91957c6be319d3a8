"""Streaming naive Bayes: raw mixed records, exact merges, Arrow snapshots."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_nb.errors import MergeError, RecordError, SnapshotError, SourceError
from stream_nb.version import __version__

if TYPE_CHECKING:
    from stream_nb.families import *  # noqa: F403
    from stream_nb.models import *  # noqa: F403
    from stream_nb.shards import *  # noqa: F403
    from stream_nb.streams import predict as predict
    from stream_nb.streams import run as run

# Each name is imported on first use, so that `stream-nb --help` need not wait for River and Arrow.
_EXPORTS = {
    "streams": ["predict", "run"],
    "families": [
        "Bernoulli",
        "Categorical",
        "Complement",
        "Gaussian",
        "Histogram",
        "Ignore",
        "JointGaussian",
        "Multinomial",
        "Pairs",
        "Poisson",
        "Text",
    ],
    "models": [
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
        "load",
        "merge",
        "set_threads",
    ],
    "shards": ["cross_validate", "merge_snapshots", "train"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = ["MergeError", "RecordError", "SnapshotError", "SourceError", "__version__"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
