"""Streaming naive Bayes: raw mixed records, exact merges, Arrow snapshots."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_nb.errors import MergeError as MergeError
from stream_nb.errors import RecordError as RecordError
from stream_nb.errors import SnapshotError as SnapshotError
from stream_nb.errors import SourceError as SourceError
from stream_nb.errors import StateError as StateError
from stream_nb.version import __version__ as __version__

if TYPE_CHECKING:
    from stream_nb.families import *  # noqa: F403
    from stream_nb.loading import load as load
    from stream_nb.models import *  # noqa: F403
    from stream_nb.shards import *  # noqa: F403
    from stream_nb.streams import Stream as Stream
    from stream_nb.streams import run as run
    from stream_nb.streams.evaluating import evaluate as evaluate
    from stream_nb.streams.predicting import predict as predict

# Each name is imported on first use, so that `stream-nb --help` need not wait for River and Arrow.
_EXPORTS = {
    "streams": ["Stream", "run"],
    "streams.evaluating": ["evaluate"],
    "streams.predicting": ["predict"],
    "loading": ["load"],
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
        "merge",
        "set_threads",
    ],
    "shards": ["cross_validate", "merge_snapshots", "train"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def _public_names() -> list[str]:
    """Those above, the errors, and whatever `families` exports."""
    families = importlib.import_module(f"{__name__}.families")
    errors = [name for name in list(globals()) if name.endswith("Error")]
    return sorted([*_HOMES, *errors, *filter(_is_class_name, vars(families)), "__version__"])


def _is_class_name(name: str) -> bool:
    return name[:1].isupper()


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _public_names()
    if name not in _HOMES and not (_is_class_name(name) and name in _public_names()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES.get(name, 'families')}")
    return globals().setdefault(name, getattr(home, name))


def __dir__() -> list[str]:
    return _public_names()
