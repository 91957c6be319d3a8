"""The files that only the commands save: `--plot`, and `--model`, which never loses a model."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

import stream_nb as nb
from stream_nb.options import Option

if TYPE_CHECKING:
    from stream_nb.location import Location
    from stream_nb.models.model import Model

_PICTURES = (".png", ".svg", ".pdf")


def plot_option(drawn: str) -> Any:
    def check(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
        if path is not None and not path.lower().endswith(_PICTURES):
            raise click.UsageError(f"--plot takes a name that ends in {', '.join(_PICTURES)}")
        return path

    description = f"Draw {drawn}, as .png, .svg or .pdf."
    return click.option("--plot", metavar="FILE", callback=check, help=description)


def refuse_unrelated(target: Location, source: str, base: str | None, state: str | None) -> None:
    """Refuse to replace a trained model that did not come from this run's source, base or state.

    Its user may have taken it for an input. A model that names no shards is given the benefit of
    the doubt only where the run goes on from something.
    """
    from stream_nb.lineage import Lineage, Shard
    from stream_nb.location import Location
    from stream_nb.snapshot.files import CHECKPOINT

    starts = [Location.parse(base)] if base else []
    if state and (checkpoint := Location.parse(state) / CHECKPOINT).has_content():
        starts.append(checkpoint)
    if target.identity() in [start.identity() for start in starts]:
        return
    if (model := _trained_model(target)) is None:
        return
    lineages = [nb.load(start).lineage for start in starts]
    if base and lineages[0] and all(model.lineage.get(shard.key) for shard in lineages[0]):
        return
    known = Lineage(shard for lineage in lineages for shard in lineage)
    if (given := Location.parse(source)).has_content():
        file = given.files()[0]
        known.add(Shard(file.fingerprint(), file.path, ()))
    if not (starts if model.is_own_shard else all(map(known.find, model.lineage))):
        raise ValueError(
            f"--model {target} holds a trained model, which this run would replace; pass "
            f"{Option('base', target.name)} to go on from it, or else delete it or name another"
        )


def save_model(model: Model, target: Location) -> None:
    """Save, unless one night's empty export would wipe out the model that is in use."""
    if not model.classes and _trained_model(target) is not None:
        raise ValueError(f"nothing was learned, so the model in {target} is left as it was")
    model.save(target)


def _trained_model(location: Location) -> Model | None:
    with suppress(nb.SnapshotError):  # A damaged one is worth replacing.
        if location.has_content() and (model := nb.load(location)).classes:
            return model
    return None
