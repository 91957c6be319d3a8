"""Sets up a model and its reader, so that they agree about what each column is."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from stream_nb.cells.text_column import MISSING_MARKERS
from stream_nb.errors import brief
from stream_nb.families import Categorical, Text
from stream_nb.models import NaiveBayes, load
from stream_nb.models.report import require_model
from stream_nb.models.values import key_counts, learned_categories, learned_keys, second_spellings
from stream_nb.records.remembered import NOTHING, Remembered, remembered
from stream_nb.sources.options import ModelReadOptions, Reading, ReadOptions, fold
from stream_nb.sources.reader import Reader
from stream_nb.sources.reading.expectation import Expectation
from stream_nb.sources.reading.names import covers

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.models.model import Model
    from stream_nb.sources.reader import Source
    from stream_nb.sources.reading.columns import Columns

log = logging.getLogger("stream_nb")

_READINGS = {"numeric": Reading.NUMERIC, "text": Reading.TEXT}
_USUAL = frozenset(MISSING_MARKERS)
_KEY_READINGS = (
    ({str}, Reading.CATEGORY),
    ({bool}, Reading.BOOLEAN),
    ({int}, Reading.INTEGER),
    ({int, float}, Reading.NUMERIC),
)
# Names are matched against a vocabulary up to this size. In a larger one they must be exact.
_MOST_WORDS_MATCHED = 100_000
_WORDS_SAMPLED = 10_000
_NEVER_IN_A_WORD = re.compile(r"[A-Z!-#%-/:-@\[-^`{-~]")


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a `Reader` needs to give a model its records. Unlike an option, a reading may name a
    column that the source does not have."""

    options: ModelReadOptions
    readings: dict[Any, Reading]
    expectation: Expectation | None = None
    only_readings: bool = False


def declared_features(options: ReadOptions) -> dict[Hashable, Family]:
    """The `features` that a model needs for columns read this way."""
    categorical = [name for name in options.categorical if name not in (options.label, options.id)]
    return {name: Text() for name in options.text} | {name: Categorical() for name in categorical}


def model_for(options: ReadOptions, model: Model | None = None) -> Model:
    """A new `NaiveBayes` for columns read this way, or the model once it is found to suit them.

    An option is refused if the model would undo it, as by taking each text for one category.
    """
    if model is None:
        return NaiveBayes(features=declared_features(options) or None)
    require_model(model)
    columns = model._columns()
    families = {**columns.families, **columns.declared}
    for name, needed in declared_features(options).items():
        default = getattr(model, "nominal" if name in options.text else "numeric", None)
        family = families.get(name, default)
        if family is None or (family.takes and not set(needed.takes) & set(family.takes)):
            kind = type(needed).__name__
            raise ValueError(
                f"the model does not declare {brief(name)} as {kind}, and a model's features "
                f"cannot be changed: make one with features={{{brief(name)}: {kind}()}}"
            )
    return model


def resolve(
    base: Model | str | os.PathLike[str] | None, options: ReadOptions, settings: Model | None = None
) -> tuple[Model, Setup]:
    """Return the model that is to learn a source, and the schema to read that source with.

    With no `base` the model is `settings` itself, or else a new `NaiveBayes`. A base goes on
    without what the options ignore or read in another way, so the result may be an edited copy.
    """
    if base is None:
        model = model_for(options, settings)
    else:
        model = load(base) if isinstance(base, str | os.PathLike) else base
        require_model(model)
        model = adapted(model, options, declares_new=True)
    return model, setup_for(model, options)


def adapted(model: Model, options: ReadOptions, *, declares_new: bool = False) -> Model:
    """A saved model, less what the options ignore or read in another way. Messages advise that."""
    columns = model._columns()
    if ignored := [name for name in columns.families if is_ignored(name, options)]:
        log.warning("the model goes on without what it had learned of %s", brief(ignored))
        model = model._ignoring(ignored)
    families = {**columns.families, **columns.declared}
    changed = {
        name: family
        for name, family in declared_features(options).items()
        if (not set(family.takes) & set(families[name].takes) if name in families else declares_new)
    }
    if learned := [name for name in changed if name in columns.families]:
        log.warning("%s is now read in another way, so it is learned afresh", brief(learned))
    return model._redeclaring(changed) if changed else model


def is_ignored(name: Hashable, options: ReadOptions) -> bool:
    return any(covers(fold(str(pattern)), [fold(str(name))]) for pattern in options.ignore)


def reader_for(
    source: Source,
    model: Model,
    options: ReadOptions | None = None,
    *,
    scoring: bool = False,
    labels_of: Reader | None = None,
    **reader_arguments: Any,
) -> Reader:
    """A reader that gives a model its records as it has learned them.

    Parameters
    ----------
    source
        As for `Reader`, which also takes `reader_arguments`.
    model
        What it declares, has learned and remembers decides how each column is read.
    options
        They come before what the model remembers.
    scoring
        Read only the features that the model has learned. A source with none of them raises
        `SourceError`, and a column of values that are mostly unknown gets a warning.
    labels_of
        The reader of the events whose labels this source holds. Only the id, the label and the
        time are read, and in the types that the events have.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 150}, "apple")
    >>> reader = reader_for([{"Mass": "140", "note": "ripe"}], model, scoring=True)
    >>> [rows.features.to_pylist() for rows in reader]
    [[{'mass': 140.0}]]
    """
    options = options or ReadOptions()
    if labels_of is not None:
        setup = _setup_for_labels(model, options)
    else:
        setup = setup_for(model, options, scoring=scoring)
    reader = Reader(
        source,
        setup.options,
        readings=setup.readings,
        only_readings=setup.only_readings,
        **reader_arguments,
    )
    reader.columns.expectation = setup.expectation
    if labels_of is not None:
        reader.columns.give_labels_to(labels_of.columns)
    return reader


def use_model(reader: Reader, model: Model) -> None:
    """Have a scoring reader read its remaining records for another model."""
    setup = setup_for(model, reader.columns.options.given, scoring=True)
    columns = reader.columns.anew(setup.options, setup.readings, setup.only_readings)
    columns.expectation = setup.expectation
    reader.use_columns(columns)


def remember(model: Model, reader: Reader) -> None:
    """Store in a model how its data is being read, and warn once of each second spelling.

    It is cheap enough to call before every checkpoint.
    """
    columns = reader.columns
    if not columns.is_sampled:
        return
    found = columns.readings.copy(), columns.features, columns.values.decimal
    if columns.last_remembered != (model._reading, found):
        memory = _with_columns(model._reading or NOTHING, columns, *found)
        if memory != model._reading:  # The same object is the quickest to compare.
            model._reading = memory
        columns.last_remembered = model._reading, found
    if (counts := key_counts(model)) != columns.key_counts:
        columns.key_counts = counts
        for topic, message in second_spellings(model).items():
            columns.advisor.say(topic, f"{reader.name}: {message}")


def _with_columns(
    earlier: Remembered,
    columns: Columns,
    readings: Mapping[Any, Reading],
    features: list[Any],
    decimal: str | None,
) -> Remembered:
    options, ignored = columns.options, [Reading.IGNORED.value]
    # Where the model holds a column that is now ignored, that has to be said outright.
    ours: dict[Any, list[str]] = {
        name: ignored if name in options.learned else [] for name in columns.names.left_out()
    }
    # A column that was left out, and no longer is, is forgotten until it has a reading.
    kept = {
        name: how
        for name, how in earlier["columns"].items()
        if (how and how != ignored) or columns.names.is_ignored(name)
    }
    ours |= {name: [str(readings[name])] for name in features if name in readings}
    return remembered(
        [*earlier["missing"], *([None] if options.missing is None else options.missing or [""])],
        [*earlier["decimal"], *filter(None, [decimal])],
        kept | {name: how for name, how in ours.items() if isinstance(name, str)},
        earlier["splits_lists"],
    )


def setup_for(model: Model, options: ReadOptions, *, scoring: bool = False) -> Setup:
    """The arguments of `reader_for`'s `Reader`. Those for learning can be pickled."""
    options = ModelReadOptions.of(options).given
    used, memory = model._columns(), model._reading or NOTHING
    named = {name for _, name in options.named()}
    declared = {name: family for name, family in used.declared.items() if name not in named}
    categories = learned_categories(model)
    words = _listed_words(model) if scoring and used.takes_any_word else ()
    learned = frozenset([*used.families, *(words or ())])
    left_out = _left_out(memory, declared, learned) - named

    readings = _learned_readings(model, used.families, categories)
    if scoring:
        readings = dict.fromkeys([*used.families, *(words or ())], Reading.EMPTY) | readings
    else:
        readings |= _declared_readings(declared)
    readings = {
        name: readings[name] for name in readings if name not in (options.id, options.label)
    }
    if options.label is not None and (reading := _reading_of_keys(model.classes)):
        readings[options.label] = reading
    any_key = frozenset(
        name
        for name, family in {**used.families, **declared}.items()
        if "categories" in family.takes and readings.get(name, Reading.EMPTY) == Reading.EMPTY
    )
    completed = ModelReadOptions(
        **_completed_flags(model, options, {} if scoring else declared),
        given=options,
        scoring=scoring,
        from_model=frozenset(declared),
        learned=learned,
        left_out=left_out,
        any_key=any_key,
        uncomposed=frozenset(name for name, keys in categories.items() if _has_decomposed(keys)),
        unmarked=frozenset(
            name for name, keys in categories.items() if scoring and not _USUAL.isdisjoint(keys)
        ),
        split_lists=_split_lists(model) if memory["splits_lists"] else frozenset(),
        usual_decimal=memory["decimal"][0] if len(memory["decimal"]) == 1 else None,
        takes_any_word=used.takes_any_word or _would_take_any_word(model),
    )
    if not scoring:
        return Setup(completed, readings)
    known = {name: frozenset(keys) for name, keys in categories.items()}
    hashed = [
        name for name, family in used.families.items() if family.buckets and name in any_key - named
    ]
    expectation = Expectation(used, frozenset(words or ()), known, hashed)
    return Setup(completed, readings, expectation, only_readings=words is not None)


def _completed_flags(
    model: Model, options: ReadOptions, declared: Mapping[Hashable, Family]
) -> dict[str, Any]:
    """The options, as if flags named the declared columns and the remembered markers."""
    flags = vars(options) | {
        o: list(getattr(options, o)) for o in ("text", "categorical", "numeric")
    }
    for name, family in declared.items():
        if isinstance(name, str) and (option := _option_of(family.takes)):
            flags[option].append(name)
    priors = getattr(model, "priors", None)
    has_string_labels = isinstance(priors, Mapping) and _reading_of_keys(priors) == Reading.CATEGORY
    if has_string_labels and options.label is not None:
        flags["string"] = [*options.string, options.label]
    markers = (model._reading or NOTHING)["missing"]
    if options.missing is None and markers not in ([], [None]):
        flags["missing"] = markers
    return flags


def _declared_readings(declared: Mapping[Hashable, Family]) -> dict[Hashable, Reading]:
    """For the names that no flag could give, such as 0."""
    return {
        name: reading
        for name, family in declared.items()
        if not isinstance(name, str) and (reading := _READINGS.get(_option_of(family.takes) or ""))
    }


def _left_out(
    memory: Remembered, declared: Mapping[Hashable, Family], learned: frozenset[Hashable]
) -> frozenset[Hashable]:
    """A column that was once left out is read after all, if the model has since come to use it."""
    return frozenset(name for name, family in declared.items() if not family.takes).union(
        name
        for name, how in memory["columns"].items()
        if how == [Reading.IGNORED] or not (how or name in learned or name in declared)
    )


def _setup_for_labels(model: Model, options: ReadOptions) -> Setup:
    """What belongs to the events' file alone, such as its delimiter, is left behind."""
    keys = (options.id, options.label)
    own = ReadOptions(
        label=options.label,
        id=options.id,
        time=options.time,
        string=[name for name in options.string if name in keys],
        categorical=[name for name in options.categorical if name in keys],
        missing=options.missing,
        encoding=options.encoding,
        dates=options.dates,
    )
    whole = setup_for(model, own)
    own = dataclasses.replace(own, string=whole.options.string, missing=whole.options.missing)
    readings = {name: reading for name, reading in whole.readings.items() if name in keys}
    return Setup(ModelReadOptions.of(own), readings, only_readings=True)


def _learned_readings(
    model: Model, families: Mapping[Hashable, Family], categories: Mapping[Hashable, list[Hashable]]
) -> dict[Any, Reading]:
    """The readings that give a model the same types of value that it has already learned."""
    strings, readings = (Reading.CATEGORY, Reading.TEXT), {}
    usable = set(Reading) - {Reading.IGNORED}
    for name, family in families.items():
        option = _option_of(family.takes)
        reading = _READINGS.get(option or "") or _reading_of_keys(categories.get(name, ()))
        if option is None and "categories" in family.takes:
            # It takes numbers too, and knows "7" from 7.
            kinds = {type(row.get("value")) for row in model.table(name)}
            reading = Reading.CATEGORY if kinds == {str} else None
        said = (model._reading or NOTHING)["columns"].get(name, [])
        # The statistics don't show the type of what is hashed or binned, or how a string was read.
        if len(said) == 1 and said[0] in usable:
            is_unknown = reading is None and name not in categories
            if is_unknown or (reading in strings and said[0] in strings):
                reading = Reading(said[0])
        if reading:
            readings[name] = reading
    return readings


def _listed_words(model: Model) -> Collection[Hashable] | None:
    """The features that are each a word, or None if they are hashed or very many."""
    if any(family.is_vocabulary and family.buckets for family in model.families.values()):
        return None
    groups = learned_keys(model, lambda family: family.is_vocabulary, _MOST_WORDS_MATCHED + 1)
    words = [word for group in groups.values() for word in group]
    return words if len(words) <= _MOST_WORDS_MATCHED else None


def _would_take_any_word(model: Model) -> bool:
    return bool(getattr(getattr(model, "numeric", None), "is_vocabulary", False))


def _split_lists(model: Model) -> frozenset[Hashable]:
    """The texts whose every word could have come from splitting, as none given whole would."""
    samples = learned_keys(model, lambda family: "text" in family.takes, _WORDS_SAMPLED)
    families = model.families
    texts = {name for name, family in families.items() if "text" in family.takes}

    def is_whole(name: Hashable, word: str) -> bool:
        has_runs = getattr(families.get(name), "ngrams", (1, 1))[1] > 1
        return bool(_NEVER_IN_A_WORD.search(word)) or (" " in word and not has_runs)

    return frozenset(
        name
        for name in texts.union(samples)
        if not any(is_whole(name, str(word)) for word in samples.get(name, ()))
    )


def _has_decomposed(keys: Iterable[Hashable]) -> bool:
    return not all(unicodedata.is_normalized("NFC", key) for key in keys if isinstance(key, str))


@cache
def _option_of(takes: tuple[str, ...]) -> str | None:
    """The reading option for a family's values, or None where it takes several kinds or none."""
    options = {"numbers": "numeric", "counts": "numeric", "categories": "categorical"}
    wanted = {options.get(kind, kind) for kind in takes}
    return wanted.pop() if len(wanted) == 1 else None


def _reading_of_keys(keys: Iterable[Hashable]) -> Reading | None:
    kinds = set(map(type, keys))
    return next((reading for types, reading in _KEY_READINGS if kinds and kinds <= types), None)
