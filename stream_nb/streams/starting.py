"""The model that a stream starts with: its checkpoint's, its base's, or a new one."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from stream_nb.errors import StateError, brief
from stream_nb.loading import load
from stream_nb.location import redact
from stream_nb.metrics.labels import label_text
from stream_nb.models.report import require_model
from stream_nb.notices import Notices
from stream_nb.snapshot.arguments import encode
from stream_nb.sources import ReadOptions
from stream_nb.sources.resolving import declared_features, resolve
from stream_nb.streams.checkpoints import Checkpoints, first_change
from stream_nb.streams.editing import (
    drop_features,
    drop_profiles_of,
    edit_versions,
    rename_classes,
    write_ids_as_text,
)
from stream_nb.streams.folder import Checkpoint, Json
from stream_nb.streams.parts import MetricsState, ModelState, RoomState
from stream_nb.streams.stored_queues import stored

if TYPE_CHECKING:
    from stream_nb.models.model import Model


class Start(NamedTuple):
    model: Model
    given: Json  # the settings that were asked for, if any
    resumes: bool


def start_of(
    checkpoints: Checkpoints,
    model: Model | None,
    base: str | os.PathLike[str] | None,
    options: ReadOptions,
) -> Start:
    """A checkpoint from before any record binds no settings."""
    if model is not None:
        require_model(model)
    given = (
        {} if model is None else _described(model, [*declared_features(options), *options.ignore])
    )
    if checkpoints.folder is not None and checkpoints.saved is not None:
        path = checkpoints.folder.path
        if checkpoints.has("answers"):
            raise StateError(f"{path} is the state of predicting; use another folder for learning")
        saved = checkpoints.state("model", ModelState)
        is_used = checkpoints.state("metrics", MetricsState).records
        if is_used or (model is None and base is None and saved.snapshot.classes):
            with checkpoints.validating():  # An edit may have changed what it was begun with.
                new = {name: x for name, x in given.items() if (name, x) not in saved.given.items()}
            if change := first_change(_described(saved.snapshot), new):
                raise StateError(
                    f"{path} was made with other settings: {change}. Leave them out to go on with "
                    f"the model that it holds, or change that with `stream-nb edit {path}`"
                )
            return Start(_resumed(checkpoints, saved.snapshot, options), given, True)
    if base is None:
        return Start(resolve(None, options, model)[0], given, False)
    model = load(base)
    model.lineage = model.lineage_as_base()
    if change := first_change(_described(model), given):
        raise ValueError(
            f"{redact(os.fspath(base))} has other settings than those given: {change}. Leave "
            "them out to keep its own, or change them first with `stream-nb edit`"
        )
    return Start(_adapted(model, options)[0], given, False)


def _adapted(
    saved: Model, options: ReadOptions, notices: Notices | None = None
) -> tuple[Model, dict[Hashable, Hashable]]:
    """Labels that are now read as text have to be the same classes as before."""
    model, _ = resolve(saved, options, notices=notices)
    texts = _as_texts(model.classes, options)
    return (model.edit(rename_classes=texts) if texts else model), texts


def _resumed(checkpoints: Checkpoints, saved: Model, options: ReadOptions) -> Model:
    """What the options change in the model, they change in the waiting events too."""
    (model, texts), checkpoint = _adapted(saved, options), checkpoints.saved
    assert checkpoint is not None
    forgotten = saved.inputs().families.keys() - model.inputs().families.keys()
    with checkpoints.validating():
        if options.ignore or forgotten:
            is_lost = lru_cache(10_000)(lambda name: name in forgotten or options.ignores(name))
            drop_features(checkpoint, is_lost)
        if options.id in options.string:
            write_ids_as_text(checkpoint)
        if options.label in options.string:
            room = checkpoint.state("waiting_room", RoomState)
            room.waiting = stored(room.waiting)
            checkpoint.put("waiting_room", room)
            if texts := texts | _as_texts(set(room.waiting.load().labels()), options):
                rename_classes(checkpoint, texts)
        if model is not saved or texts:
            assert checkpoints.folder is not None
            edit_versions(checkpoints.folder, checkpoint, partial(_adapt_version, options))
    return model


def _adapt_version(options: ReadOptions, version: Checkpoint) -> None:
    model, _ = _adapted(version.state("model", ModelState).snapshot, options, Notices(None))
    version.put("model", ModelState(model, {}))
    drop_profiles_of(version, options.ignores)


def _as_texts(labels: Collection[Hashable], options: ReadOptions) -> dict[Hashable, Hashable]:
    if options.label not in options.string:
        return {}
    return {label: label_text(label) for label in labels if not isinstance(label, str | None)}


def _described(model: Model, without: Collection[Hashable] = ()) -> Json:
    settings = model.settings
    arguments = {f"the model's {name}": value for name, value in settings["arguments"].items()}
    arguments.pop("the model's features", None)
    for name, family in (model.arguments.get("features") or {}).items():
        if name not in without:
            arguments[f"the family of {brief(name)}"] = encode(family)
    return {"the model": settings["model"], **arguments}
