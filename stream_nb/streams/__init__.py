"""The live `Stream`, and the loops that feed it from a source. See docs/streams.md."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_nb.streams.running import run
from stream_nb.streams.stopped import edit_state, rollback_state, saved_summary
from stream_nb.streams.stream import Stream
from stream_nb.streams.summary import Summary

if TYPE_CHECKING:
    from stream_nb.streams.evaluating import evaluate
    from stream_nb.streams.predicting import predict

_LAZY = {"evaluate": "evaluating", "predict": "predicting"}  # They need the shards, unlike `run`.

__all__ = [
    "Stream",
    "Summary",
    "edit_state",
    "evaluate",
    "predict",
    "rollback_state",
    "run",
    "saved_summary",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
