"""Keeps a reader and a model in agreement about what each column is."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stream_nb.errors import brief
from stream_nb.sources.options import ModelReadOptions, Reading, ReadOptions

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.model import Model


def declared_features(options: ReadOptions) -> dict[Hashable, Family]:
    """The `features` that a model needs for columns read this way."""
    from stream_nb.families import Categorical, Text

    categorical = [name for name in options.categorical if name not in (options.label, options.id)]
    return {name: Text() for name in options.text} | {name: Categorical() for name in categorical}


def options_for(model: Model, options: ReadOptions) -> ReadOptions:
    """The options, with each column that the model declares read as its family needs."""
    named = {name for _, name in options.named()}
    lists = {o: list(getattr(options, o)) for o in ("text", "categorical", "numeric", "ignore")}
    for name, family in _declared(model).items():
        if name not in named and (option := _option_of(family)):
            lists[option].append(name)
    priors = getattr(model, "priors", None)
    has_string_labels = isinstance(priors, Mapping) and _reading_of_keys(priors) == Reading.CATEGORY
    if has_string_labels and options.label and options.label not in options.string:
        lists["string"] = [*options.string, options.label]
    from_model = frozenset(_declared(model).keys() - named)
    return ModelReadOptions(**(vars(options) | lists), from_model=from_model)  # type: ignore[arg-type]


def readings_for(model: Model, label: str | None = None) -> dict[str, Reading]:
    """The readings that give a model the same types of value that it has already learned."""
    readings, families = {}, model.families
    for name, family in _by_column(families):
        option = _option_of(family)
        if option == "categorical":
            values = [row.get("value") for row in model.table(name)]
            hashed = getattr(family, "buckets", None)
            reading = None if hashed else _reading_of_keys(values)
        elif option is None and "categories" in family._takes and name in families:
            # It takes numbers too, and knows "7" from 7.
            kinds = {type(row.get("value")) for row in model.table(name)}
            reading = Reading.CATEGORY if kinds == {str} else None
        else:
            reading = {"numeric": Reading.NUMERIC, "text": Reading.TEXT}.get(option or "")
        if reading:
            readings[name] = reading
    if label is not None and (reading := _reading_of_keys(model.classes)):
        readings[label] = reading
    return readings


def require_declared(model: Model, options: ReadOptions) -> None:
    """Refuse an option that the model would undo, as by taking each text for one category."""
    families: dict[Hashable, Family] = dict(
        [*_by_column(model.families), *_declared(model).items()]
    )
    for name, needed in declared_features(options).items():
        default = getattr(model, "nominal" if name in options.text else "numeric", None)
        family = families.get(name, default)
        if family is None or (family._takes and not set(needed._takes) & set(family._takes)):
            kind = type(needed).__name__
            raise ValueError(
                f"the model does not declare {brief(name)} as {kind}, and a model's features "
                f"cannot be changed: make one with features={{{brief(name)}: {kind}()}}"
            )


def _declared(model: Model) -> dict[str, Family]:
    groups, features = (getattr(model, name, None) or {} for name in ("groups", "features"))
    return dict(_by_column({**groups, **features}))


def _by_column(families: Mapping[Hashable, Family]) -> Iterator[tuple[str, Family]]:
    for name, family in families.items():
        for column in getattr(family, "columns", None) or [name]:
            if isinstance(column, str):
                yield column, family


def _option_of(family: Family) -> str | None:
    """The reading option for a family's values, or None where it takes several kinds."""
    options = {"numbers": "numeric", "counts": "numeric", "categories": "categorical"}
    wanted = {options.get(kind, kind) for kind in family._takes} or {"ignore"}
    return wanted.pop() if len(wanted) == 1 else None


def _reading_of_keys(keys: Any) -> Reading | None:
    kinds = set(map(type, keys))
    for allowed, reading in (
        ({str}, Reading.CATEGORY),
        ({bool}, Reading.BOOLEAN),
        ({int}, Reading.INTEGER),
        ({int, float}, Reading.NUMERIC),
    ):
        if kinds and kinds <= allowed:
            return reading
    return None
