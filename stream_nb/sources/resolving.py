"""Sets up a model and its schema for a job, so that they agree about what each column is."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stream_nb.errors import brief
from stream_nb.families import Categorical, Text
from stream_nb.loading import load
from stream_nb.models import NaiveBayes
from stream_nb.models.model import Model
from stream_nb.models.reading import learned_schema, reading_of_keys
from stream_nb.models.report import require_model
from stream_nb.notices import Code, Notices
from stream_nb.schema import Column, Reading, Role, Schema, fold
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.reader import Reader

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.location import PathOrUri
    from stream_nb.sources.reader import Source

AFRESH = Code("features afresh", "{names!r} is now read in another way, so it is learned afresh")


def resolve(
    base: Model | PathOrUri | None,
    options: ReadOptions,
    settings: Model | None = None,
    notices: Notices | None = None,
) -> tuple[Model, Schema]:
    """Return the model that is to learn a source, and the schema to read that source with.

    With no `base` the model is `settings` itself, which must suit the options, or else a new
    `NaiveBayes`. A base goes on without what the options ignore or read in another way, so the
    result may be an edited copy.
    """
    if base is not None:
        model = base if isinstance(base, Model) else load(base)
        model = _adapted(model, options, notices or Notices())
    elif settings is not None:
        require_model(model := settings)
        _require_suited(model, options)
    else:
        model = NaiveBayes(features=declared_features(options) or None)
    return model, schema_for(model, options)


def declared_features(options: ReadOptions) -> dict[Hashable, Family]:
    """Return the `features` that a model needs for columns read this way."""
    categorical = [name for name in options.categorical if name not in (options.label, options.id)]
    return {name: Text() for name in options.text} | {name: Categorical() for name in categorical}


def _unsuited(model: Model, options: ReadOptions) -> dict[Hashable, Family]:
    """Find the options that the model would undo, as by taking each text for one category."""
    inputs, unsuited = model.inputs(), {}
    families = {**inputs.families, **inputs.declared}
    for name, needed in declared_features(options).items():
        default = getattr(model, "nominal" if name in options.text else "numeric", None)
        family = families.get(name, default)
        if family is None or not set(needed.takes) & set(family.takes):
            unsuited[name] = needed
    return unsuited


def _require_suited(model: Model, options: ReadOptions) -> None:
    for name, needed in _unsuited(model, options).items():
        if name not in model.core.ignored:
            kind = type(needed).__name__
            raise ValueError(
                f"the model does not declare {brief(name)} as {kind}, and a model's features "
                f"cannot be changed: make one with features={{{brief(name)}: {kind}()}}"
            )


def _adapted(model: Model, options: ReadOptions, notices: Notices) -> Model:
    weight, features = options.weight and fold(options.weight), model.inputs().families
    if ignored := [name for name in features if options.ignores(name) or fold(name) == weight]:
        model = model.edited(dict.fromkeys(ignored))
    changed = _unsuited(model, options)
    if changed and "features" not in model.arguments:
        raise ValueError(
            f"{model.settings['model']} has one family for every feature, so it cannot declare "
            f"{brief(next(iter(changed)))}: use NaiveBayes"
        )
    if learned := [name for name in changed if name in model.inputs().families]:
        notices.add(AFRESH, names=learned)
    return model.edited(changed) if changed else model


def schema_for(model: Model, options: ReadOptions, *, scoring: bool = False) -> Schema:
    """Return what the model declares, has learned and has kept, with the options before it."""
    schema = learned_schema(model, scoring=scoring)
    if options.label is not None:
        if options.label not in schema.columns:  # The model may know it in another spelling.
            left_out = schema.names(Role.IGNORED)
            schema = schema.without(n for n in left_out if fold(n) == fold(options.label))
        priors = getattr(model, "priors", None)
        has_strings = isinstance(priors, Mapping) and reading_of_keys(priors) == Reading.CATEGORY
        reading = reading_of_keys(model.classes)
        label = Column(
            Role.LABEL,
            Reading.CATEGORY if has_strings else reading,
            is_learned=reading != Reading.EMPTY and not has_strings,
        )
        schema = replace(schema.with_columns({options.label: label}), classes=tuple(model.classes))
    return options.applied_to(schema)


def reader_for(
    source: Source,
    model: Model,
    options: ReadOptions | None = None,
    *,
    labels_of: Reader | None = None,
    **reader_arguments: Any,
) -> Reader:
    """Open a reader that gives a model its records as it has learned them.

    With `labels_of`, the source holds the labels of that reader's events. Only the id, the label
    and the time are then read, and in the types that the events have.
    """
    options = options or ReadOptions()
    schema = schema_for(model, options)
    if labels_of is None:
        return Reader(source, options, schema=schema, **reader_arguments)
    # What belongs to the events' file alone, such as its delimiter, is left behind.
    roles = [name for name in (options.label, options.id, options.time) if name is not None]
    columns: dict[Hashable, Column] = {name: schema.columns[name] for name in roles}
    schema = replace(schema, columns=columns, decimals=frozenset(), decimal=None, is_closed=True)
    own = ReadOptions(
        label=options.label, id=options.id, time=options.time, encoding=options.encoding
    )
    reader_arguments.setdefault("notices", labels_of.notices)
    reader = Reader(source, own, schema=schema, **reader_arguments)
    reader.catalog.pair_with(labels_of.catalog)
    return reader


def remember(model: Model, reader: Reader) -> None:
    """Keep in a model's schema how its data is being read.

    It is cheap enough to call before every checkpoint.
    """
    catalog = reader.catalog
    if catalog.is_sampled and not catalog.schema.is_closed:
        model.schema = catalog.merged_into(model.schema)
