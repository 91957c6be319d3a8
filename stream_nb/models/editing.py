"""Checks an edit, and works out the edited model's settings. See docs/models.md."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stream_nb.engine.core import Core
from stream_nb.errors import brief
from stream_nb.families import Ignore
from stream_nb.families.family import Family, keys_setting
from stream_nb.models.transfer import Transfer, holds, inexact

if TYPE_CHECKING:
    from stream_nb.models.forgetting import Forgotten


class Edit:
    """Of the model with this core and these constructor arguments. The caller holds the lock.

    `dropped` has the features to forget, and the family that each is then declared as, or None.
    """

    def __init__(
        self,
        core: Core,
        arguments: Mapping[str, Any],
        dropped: Mapping[Hashable, Family | None],
        drop_classes: Iterable[Hashable] = (),
        rename_classes: Mapping[Any, Hashable] | None = None,
    ) -> None:
        self._core, self._arguments, self._dropped = core, arguments, dropped
        if not isinstance(rename_classes, Mapping | None):
            raise TypeError(f"rename_classes must be a dict, not {brief(rename_classes)}")
        self._labels = self._new_labels(as_keys(drop_classes), rename_classes or {})

    def _new_labels(
        self, dropped: list[Hashable], renamed: Mapping[Any, Hashable]
    ) -> dict[Hashable, Hashable]:
        """What each label that stays becomes."""
        priors = self._arguments.get("priors")
        known = dict.fromkeys(
            [*self._core.classes.counts(), *(priors if isinstance(priors, dict) else ())]
        )
        for label in [*dropped, *renamed]:
            if label not in known:
                raise ValueError(
                    f"the model has no class {brief(label)}; it has {brief(list(known))}"
                )
        labels = {label: label for label in known if label not in dropped}
        for old, new in renamed.items():
            if old not in labels:
                raise ValueError(f"the class {brief(old)} cannot be both dropped and renamed")
            if new is None or new != new:
                raise ValueError(f"the class {brief(old)} cannot be renamed to {brief(new)}")
            (labels[old],) = keys_setting("rename_classes", [new])
        return labels

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's arguments that change."""
        for name in given:
            if name not in self._arguments:
                raise ValueError(
                    f"this model has no setting {brief(name)}; it has {list(self._arguments)}"
                )
        for name in ("numeric", "nominal"):
            if self._arguments.get(name) == Ignore() != given.get(name, Ignore()):
                raise _was_ignored(name)
        settings = dict(given)
        if "features" in self._arguments:
            settings["features"] = self._features(
                given.get("features", self._arguments["features"])
            )
        if groups := given.get("groups", self._arguments.get("groups")):
            settings["groups"] = self._groups(groups)
        if "priors" not in given and isinstance(self._arguments.get("priors"), dict):
            settings["priors"] = self._priors(self._arguments["priors"])
        return settings

    def _features(self, features: Mapping[Hashable, Any] | None) -> dict[Hashable, Any] | None:
        """What is ignored stays so, since the past of it cannot be had."""
        features = dict(features or {})
        for name in self._core.ignored:
            if features.setdefault(name, Ignore()) != Ignore() and name not in self._dropped:
                raise _was_ignored(name)
        features.update(self._dropped)
        return {name: family for name, family in features.items() if family is not None} or None

    def _groups(self, groups: Mapping[Hashable, Any]) -> dict[Hashable, Any] | None:
        gone, edited = {*self._dropped, *self._core.ignored}, {}
        for name, family in groups.items():
            if not getattr(family, "columns", None):
                edited[name] = family  # The constructor says what is wrong with it.
            elif columns := [column for column in family.columns if column not in gone]:
                edited[name] = dataclasses.replace(family, columns=columns)
        return edited or None

    def _priors(self, priors: dict[Hashable, float]) -> dict[Hashable, float]:
        """Joined classes add theirs up, and the rest share those of the dropped."""
        edited: dict[Hashable, float] = {}
        for old, new in self._labels.items():
            edited[new] = edited.get(new, 0.0) + priors[old]
        if len(self._labels) == len(priors):
            return edited
        if not (total := math.fsum(edited.values())):
            raise ValueError("no class with a prior above 0 would be left: give new priors")
        return {label: prior / total for label, prior in edited.items()}

    def fill(self, core: Core, forgotten: Forgotten | None = None) -> None:
        """Give an empty core, made with `settings`, what is left of the statistics."""
        sources, dropped = self._core.engines(), {*self._dropped, *core.ignored}
        for place, (view, engine) in enumerate(core.engines().items()):
            if view in sources:
                # Later views hold categories by their hashes, in shared bins, so they start again.
                lost = {*dropped, *forgotten.values} if forgotten and place else dropped
                transfer = Transfer(
                    sources[view], engine, self._labels, lost, None if place else forgotten
                )
                if len(sources) == 1:  # Pooled views promise no more than nearly.
                    transfer.require_exact()
                transfer.run()
        edited_state = getattr(self._core, "edited_state", None)
        core.restore(edited_state(self._labels, dropped) if edited_state else self._core.state())


def columns_named(
    core: Core, arguments: Mapping[str, Any], names: Iterable[Hashable]
) -> Iterator[Hashable]:
    """The features of these names. A group's stands for all of its columns."""
    for name in as_keys(names):
        if has_feature(core, name):
            yield name
        elif group := (arguments.get("groups") or {}).get(name):
            yield from group.columns
        else:
            raise ValueError(f"cannot drop the feature {brief(name)}: the model has no such one")


def has_feature(core: Core, name: Hashable) -> bool:
    """Whether it is declared or learned, or may be among hashed words."""
    engine = next(iter(core.engines().values()))
    return engine.layout.declared.index(name) is not None or any(
        holds(block, name) for block in engine.router.blocks
    )


def _was_ignored(name: Hashable) -> ValueError:
    return inexact(name, "it was ignored, so the model has no statistics of it")


def as_keys(given: Iterable[Hashable]) -> list[Hashable]:
    """A string is one key, and not its letters."""
    return [given] if isinstance(given, str | bytes | int | float) else list(given)
