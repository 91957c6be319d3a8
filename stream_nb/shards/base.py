"""The model that training starts from, on files and on frames alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stream_nb.models.report import require_model
from stream_nb.options import Option
from stream_nb.schema import Schema
from stream_nb.sources import ReadOptions
from stream_nb.sources.resolving import resolve

if TYPE_CHECKING:
    from stream_nb.models.model import Model


def roles_of(model: Model | None) -> tuple[Model | None, Model | None]:
    """Return a function's `model` as a base if it has learned, and otherwise as the settings."""
    if model is not None:
        require_model(model)
    return (model, None) if model is not None and model.classes else (None, model)


def resolve_shards(
    base: Model | None, options: ReadOptions, settings: Model | None
) -> tuple[Model, Schema]:
    """Do as `resolve` does, for records that have no order."""
    model, schema = resolve(base, options, settings)
    if model.core.reads_time and options.time is None:
        raise ValueError(
            f"{Option('half_life')} needs {Option('time')} here: shards have no order, so counting "
            "records would not give the model of one stream"
        )
    return model, schema
