"""Works out a model's schema from what it declares, has learned and has kept."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from stream_nb.cells.text_column import MISSING_MARKERS
from stream_nb.models.values import learned_categories, learned_keys
from stream_nb.schema import Column, Origin, Reading, Role, Schema
from stream_nb.schema.converting import POINT_ZERO
from stream_nb.schema.schema import IGNORED, UNKNOWN

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.internals import Internals

_KEY_READINGS = (
    ({str}, Reading.CATEGORY),
    ({bool}, Reading.BOOLEAN),
    ({int}, Reading.INTEGER),
    ({int, float}, Reading.NUMERIC),
)
_STRINGS = (Reading.CATEGORY, Reading.TEXT)
# Names are matched against a vocabulary up to this size. In a larger one they must be exact.
_MOST_WORDS_MATCHED = 100_000
_WORD = Column(origin=Origin.MODEL, is_learned=True, is_word=True)


def learned_schema(model: Internals, *, scoring: bool = False) -> Schema:
    """Return the schema that gives a model its records as it has learned them."""
    kept, inputs, categories = model.schema, model.inputs(), learned_categories(model)
    words = _listed_words(model) if scoring and inputs.takes_any_word else ()
    columns = {
        name: IGNORED if scoring else column
        for name, column in kept.columns.items()
        if column.role != Role.FEATURE
    }
    columns |= dict.fromkeys(words or (), _WORD)
    for name, family in inputs.declared.items():
        if not family.takes:
            columns[name] = replace(IGNORED, origin=Origin.SETTINGS)
        elif not scoring:
            columns[name] = _declared(family)
    alike: dict[Hashable, Column] = {}  # Only categories set a column apart from its like.
    for name, family in inputs.families.items():
        keys, is_declared = categories.get(name), name in inputs.declared
        is_apart = keys is not None or "categories" in family.takes
        kind = (name,) if is_apart else (id(family), id(kept.columns.get(name)), is_declared)
        if kind not in alike:
            alike[kind] = _learned(model, name, family, keys, is_declared, scoring)
        columns[name] = alike[kind]
    numeric = model.engine.layout.arguments["numeric"]
    schema = Schema(
        columns,
        kept.missing or frozenset([None]),
        kept.decimals,
        takes_words=inputs.takes_any_word or (numeric.is_vocabulary and not scoring),
    )
    if not scoring:
        return schema
    known: dict[Hashable, frozenset[Hashable] | None] = dict.fromkeys(inputs.families)
    known |= dict.fromkeys(words or ())
    known |= {name: frozenset(keys) for name, keys in categories.items()}
    return replace(schema, known=known, is_closed=words is not None)


def method_schema(model: Internals, kept: Schema) -> Schema:
    """Return the schema for a model's own methods: that of the columns that it has kept."""
    learned = learned_schema(model)
    # A number that is no feature of its own is the count of a word, whose name must be exact.
    words = (Reading.NUMERIC, Reading.BOOLEAN) if learned.takes_words else ()
    columns = {
        name: learned.columns.get(name, column)
        for name, column in kept.columns.items()
        if name in learned.columns or column.role != Role.FEATURE or column.reading not in words
    }
    return replace(learned, columns=columns)


def reading_of_keys(keys: Iterable[Hashable]) -> Reading:
    """Return the reading that gives keys of these types, or else `EMPTY`."""
    kinds = set(map(type, keys))
    fitting = (reading for types, reading in _KEY_READINGS if kinds and kinds <= types)
    return next(fitting, Reading.EMPTY)


def _declared(family: Family) -> Column:
    takes, reading = set(family.takes), Reading.EMPTY
    if takes <= {"numbers", "counts"}:
        reading = Reading.NUMERIC
    elif takes == {"text"}:
        reading = Reading.TEXT
    return Column(
        reading=reading,
        origin=Origin.SETTINGS,
        is_key=takes == {"categories"},
        keeps_type="categories" in takes,
        is_word=family.is_vocabulary,
        is_hashed=bool(family.buckets),
        is_verbatim=bool(family.buckets),  # Buckets don't show which spelling they learned.
    )


def _learned(
    model: Internals,
    name: Hashable,
    family: Family,
    keys: list[Hashable] | None,
    is_declared: bool,
    scoring: bool,
) -> Column:
    """Choose the reading that gives a model the same types of value that it has learned."""
    column, kept = _declared(family), model.schema.columns.get(name, UNKNOWN)
    reading = reading_of_keys(keys or ()) if column.reading == Reading.EMPTY else column.reading
    if column.keeps_type and not column.is_key:  # It takes numbers too, and knows "7" from 7.
        kinds = {type(row.get("value")) for row in model.table(name)}
        reading = Reading.CATEGORY if kinds == {str} else Reading.EMPTY
    # The statistics don't show the type of what is hashed or binned, or how a string was read.
    is_unknown = reading == Reading.EMPTY and keys is None
    may_differ = reading in _STRINGS and kept.reading in _STRINGS
    if kept.role == Role.FEATURE and (is_unknown or may_differ):
        reading = kept.reading
    texts = [key for key in keys or () if isinstance(key, str)]
    return replace(
        column,
        reading=reading,
        origin=Origin.SETTINGS if is_declared else Origin.MODEL,
        is_key=column.is_key and is_declared and not scoring,
        is_learned=True,
        keeps_type=column.keeps_type and reading == Reading.EMPTY,
        composes_accents=all(unicodedata.is_normalized("NFC", text) for text in texts),
        is_verbatim=column.is_verbatim or any(map(POINT_ZERO.fullmatch, texts)),
        has_usual_markers=not scoring or set(MISSING_MARKERS).isdisjoint(texts),
        splits_lists=kept.splits_lists,
    )


def _listed_words(model: Internals) -> Collection[Hashable] | None:
    """Return the features that are each a word, or None if they are hashed or very many."""
    if any(family.is_vocabulary and family.buckets for family in model.families.values()):
        return None
    groups = learned_keys(model, lambda family: family.is_vocabulary, _MOST_WORDS_MATCHED + 1)
    words = [word for group in groups.values() for word in group]
    return words if len(words) <= _MOST_WORDS_MATCHED else None
