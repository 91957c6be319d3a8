"""`stream-nb edit`."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.options import json_option
from stream_nb.cli.saving import save_model
from stream_nb.cli.settings import read_settings

if TYPE_CHECKING:
    from stream_nb.models.model import Model


@click.command("edit")
@click.argument("snapshot", metavar="SNAPSHOT|STATE")
@click.option("--model", metavar="FILE", help="Save the result here, and leave the original alone.")
@click.option("--drop-feature", metavar="F", multiple=True, help="Forget a feature, and ignore it.")
@click.option("--drop-value", metavar="F=VALUE", multiple=True, help="Forget one category or word.")
@click.option("--drop-class", metavar="C", multiple=True, help="Forget a class's records.")
@click.option(
    "--rename-class",
    metavar="OLD=NEW",
    multiple=True,
    help="Rename a class, or join it to one that exists. These four can be repeated.",
)
@click.option(
    "--settings",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="A TOML file of new settings: smoothing, priors, limits or half_life.",
)
@json_option
def command(snapshot: str, model: str | None, as_json: bool, **flags: Any) -> None:
    """Change a saved model, or a stopped --state folder, as retraining would.

    Without --model it is changed in place.
    """
    import stream_nb as nb
    from stream_nb.outputs.preflight import check_files
    from stream_nb.tables import counted

    if not any(flags.values()):
        raise click.UsageError(
            "nothing to do: give --drop-feature, --drop-value, --drop-class, --rename-class or "
            "--settings"
        )
    is_state = model is None and os.path.isdir(snapshot)
    files = check_files({"snapshot": snapshot}, model=None if is_state else model or snapshot)
    original = nb.load(snapshot)
    changes = _changes(original, **flags)
    if is_state:
        from stream_nb.streams import edit_state

        edited = edit_state(snapshot, **changes)
    else:
        edited = original.edit(**changes)
        save_model(edited, files["model"])
    classes, features = len(edited.classes), len(edited.families)
    if as_json:
        click.echo(json.dumps({"classes": classes, "features": features}))
    else:
        click.echo(
            f"The model now has {counted(classes, 'class')}, {counted(features, 'feature')}."
        )


def _changes(
    model: Model,
    drop_feature: tuple[str, ...],
    drop_value: tuple[str, ...],
    drop_class: tuple[str, ...],
    rename_class: tuple[str, ...],
    settings: str | None,
) -> dict[str, Any]:
    """The arguments of `edit`, with each name as the key that the model has."""
    labels = model.classes
    if isinstance(priors := model.arguments.get("priors"), dict):
        labels = list(priors)
    renamed = dict(_renaming(text, labels) for text in rename_class)
    if len(renamed) < len(rename_class):
        raise click.UsageError("--rename-class names one class twice")
    changes = read_settings(settings).model_arguments() if settings else {}
    if isinstance(priors := changes.get("priors"), dict):
        known = [*renamed.values(), *labels]
        changes["priors"] = {_label(text, known): prior for text, prior in priors.items()}
    for setting in changes.keys() & {"features", "groups"}:
        # The file need name only those that change.
        given = {feature_named(text, model): each for text, each in changes[setting].items()}
        changes[setting] = (model.arguments.get(setting) or {}) | given
    values: dict[Hashable, list[Hashable]] = {}
    for name, value in (_feature_and_value(text, model) for text in drop_value):
        values.setdefault(name, []).extend(_meanings(value))
    return changes | {
        "drop_values": values,
        "drop_features": [feature_named(text, model) for text in drop_feature],
        "drop_classes": [_label(text, labels) for text in drop_class],
        "rename_classes": renamed,
    }


def _meanings(text: str) -> list[Hashable]:
    """The text itself, and then the boolean or number that it spells, if any."""
    try:
        value = json.loads(text.lower())
    except (ValueError, RecursionError):
        return [text]
    return [text, value] if isinstance(value, int | float) and abs(value) < 1e300 else [text]


def feature_named(text: str, model: Model) -> Hashable:
    """A model that learned from arrays has numbers for names."""
    from stream_nb.models.editing import has_feature

    found = [name for name in _meanings(text) if has_feature(model.core, name)]
    return found[0] if found else {str(name): name for name in model.families}.get(text, text)


def _label(text: str, labels: Collection[Hashable]) -> Hashable:
    """A class of the model, or else a new label: text, unless none of the others is."""
    meanings = _meanings(text)
    for label in [*meanings, *(label for label in labels if str(label) == text)]:
        if label in labels:
            return label
    return text if any(isinstance(label, str) for label in labels) else meanings[-1]


def _cuts(text: str, flag: str, form: str) -> list[tuple[str, str]]:
    """Either side may hold "=", as "<=50K" does."""
    cuts = [(text[:at], text[at + 1 :]) for at in range(1, len(text) - 1) if text[at] == "="]
    if not cuts:
        raise click.BadParameter(f"{text!r} is not of the form {form}", param_hint=flag)
    return cuts


def _feature_and_value(text: str, model: Model) -> tuple[Hashable, str]:
    cuts = [(feature_named(f, model), x) for f, x in _cuts(text, "--drop-value", "FEATURE=VALUE")]
    return max(cuts, key=lambda cut: cut[0] in model.families)


def _renaming(text: str, labels: Collection[Hashable]) -> tuple[Hashable, Hashable]:
    """The cut that gives the most known labels is meant."""
    cuts = _cuts(text, "--rename-class", "OLD=NEW")
    pairs = [(_label(old, labels), _label(new, labels)) for old, new in cuts]
    return max(pairs, key=lambda pair: (pair[0] in labels, pair[1] in labels))
