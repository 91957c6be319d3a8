"""What a caller can say about a source, and how that bears on a schema."""

from __future__ import annotations

import codecs
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from stream_nb.errors import SourceError, brief
from stream_nb.options import Option
from stream_nb.schema import Column, Origin, Reading, Role, Schema, fold
from stream_nb.schema.names import Patterns
from stream_nb.schema.schema import IGNORED, WEIGHT

_READINGS = {"text": Reading.TEXT, "numeric": Reading.NUMERIC, "string": Reading.CATEGORY}
ROLES = ("label", "id", "time", "label_time")
_COLUMN_LISTS = ("text", "categorical", "numeric", "string", "ignore")
_CHOICES = {
    "quotes": ("double", "backslash", "none"),
    "dates": ("day-first", "month-first", "numbers"),
    "format": ("csv", "jsonl"),
    "decimal": (".", ","),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a source. Each option is the command-line flag of the same name.

    Columns are matched whatever their case and padding, and take the spelling given here.

    Parameters
    ----------
    label, id, time, weight
        The columns that hold each record's class, its id, its event time and its weight.
    label_time
        The column of the time at which each record's label became known. Only `run` waits for it.
    text, categorical, numeric, string
        Columns to read as words, as categories, as numbers, and as keys that stay strings.
    ignore
        Columns or nested objects to leave out. A name may end in `*`, which stands for anything.
    format, delimiter, encoding, quotes
        What a text source is like, where that cannot be told from it.
    decimal
        The decimal mark, "." or ",".
    missing
        The texts that mean missing, in place of NA, null and the like.
    columns
        The names of the columns, for a file with no header.
    dates
        What the time column holds: dates that are "day-first" or "month-first", or "numbers".

    Examples
    --------
    >>> ReadOptions(label="kind", ignore="id", missing=["-999"]).named()
    [('label', 'kind'), ('ignore', 'id')]
    """

    label: str | None = None
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    label_time: str | None = None
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    string: Sequence[str] = ()
    ignore: Sequence[str] = ()
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    encoding: str | None = None
    columns: Sequence[str] = ()
    quotes: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        for option in (*_COLUMN_LISTS, "missing"):
            values = getattr(self, option)
            if values is not None:
                values = [values] if isinstance(values, str) else values
                object.__setattr__(self, option, tuple(dict.fromkeys(values)))
        names = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        object.__setattr__(self, "columns", tuple(names))
        for option, choices in _CHOICES.items():
            if (value := getattr(self, option)) not in (None, *choices):
                listed = " or ".join(map(repr, choices))
                raise ValueError(f"{Option(option)} is {listed}, not {brief(value)}")
        if self.delimiter is not None and not re.fullmatch(r"[\x01-\t -!#-~]", self.delimiter):
            raise ValueError(
                f"{Option('delimiter')} is one ASCII character, not {brief(self.delimiter)}"
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{Option('encoding')} {brief(self.encoding)} is not known") from None
        self._refuse_contradictions()

    def _refuse_contradictions(self) -> None:
        flags: dict[str, str] = {}
        for flag, name in self.named():
            earlier = flags.setdefault(name, flag)
            compatible = (
                earlier in ("label", "id", "categorical") and flag in ("categorical", "string")
            ) or (earlier in ("id", "time", "label_time") and flag == "ignore")
            if earlier != flag and not compatible:
                both = f"{Option(earlier)} and {Option(flag)}"
                raise ValueError(f"column {brief(name)} is given to both {both}")

    def named(self) -> list[tuple[str, str]]:
        """Each column that an option names, as (option, column)."""
        roles = [(role, getattr(self, role)) for role in (*ROLES, "weight")]
        lists = [(option, name) for option in _COLUMN_LISTS for name in getattr(self, option)]
        return [(option, name) for option, name in roles + lists if name is not None]

    @property
    def has_late_labels(self) -> bool:
        return self.id is not None or self.label_time is not None

    def ignores(self, name: Hashable) -> bool:
        """Say whether `ignore` covers a column, however it is spelled."""
        return Patterns(map(fold, self.ignore)).match(fold(name))

    def applied_to(self, schema: Schema) -> Schema:
        """Return the schema with these options in place of whatever it said of the same."""
        schema = schema if self.weight is None else schema.weighted_by(self.weight)
        columns = dict(schema.columns)
        name: Any
        for option, name in self.named():
            columns[name] = self._named(schema, name, columns.get(name, Column()), option)
        ignored = Patterns(self.ignore)
        for name, column in columns.items():
            is_unused = schema.is_closed and name not in (schema.known or ())
            if column.role in (Role.FEATURE, Role.WEIGHT) and (is_unused or ignored.match(name)):
                columns[name] = replace(column, role=Role.IGNORED, reading=Reading.IGNORED)
        return replace(
            schema,
            columns=columns,
            missing=schema.missing if self.missing is None else frozenset(self.missing),
            **{name: getattr(self, name) for name in (*ROLES, "decimal", "dates")},
        )

    def _named(self, schema: Schema, name: str, column: Column, option: str) -> Column:
        if option == "time":
            return Column(Role.TIME, Reading.TIMESTAMP, Origin.OPTION, option)
        if option == "weight":
            return replace(WEIGHT, origin=Origin.OPTION, option=option)
        if option in ("ignore", "label_time"):
            is_role = column.role in (Role.ID, Role.TIME)
            return column if is_role else replace(IGNORED, origin=Origin.OPTION, option=option)
        if option == "id":
            if name in (schema.known or ()) and name not in self.ignore:  # It stays a feature.
                return replace(column, option=option, is_learned=False)
            column = Column(Role.ID, composes_accents=False)
        elif column.role in (Role.IGNORED, Role.WEIGHT):
            column = Column()
        if option == "label" and column.role != Role.LABEL:
            column = Column(Role.LABEL)
        reading = _READINGS.get(option, column.reading)
        return replace(
            column,
            reading=reading,
            origin=Origin.OPTION,
            option=option if option == "categorical" else column.option or option,
            is_key=option not in ("text", "numeric"),
            keeps_type=reading == Reading.EMPTY and column.role != Role.ID,
            is_verbatim=column.is_verbatim or option == "string",
        )


def unite_readings(sources: Mapping[str, Mapping[str, Reading]]) -> dict[str, Reading]:
    """One reading of each column, from each named source's own.

    A column may be empty in some sources. Any other disagreement is an error that names both.
    """
    united: dict[str, Reading] = {}
    spellings: dict[str, str] = {}
    first_in: dict[str, str] = {}
    for readings, alike in groupby(sources, sources.__getitem__):  # Most are like the last.
        source = next(alike)
        for written, reading in readings.items():
            name = spellings.setdefault(fold(written), written)
            if name in readings:
                name = written
            known = united.setdefault(name, Reading.EMPTY)
            if known == Reading.EMPTY:
                united[name], first_in[name] = reading, source
            elif {known, reading} == {Reading.NUMERIC, Reading.ROW_NUMBER}:  # as in a short file
                united[name] = Reading.ROW_NUMBER
            elif reading not in (known, Reading.EMPTY):
                raise SourceError(
                    f"column {brief(name)} is read as {known} in {first_in[name]} but as "
                    f"{reading} in {source}; {_to_settle(name, {known, reading})}"
                )
    return united


def _to_settle(name: str, readings: set[Reading]) -> str:
    strings = f"{Option('string', name)} (for a new model)"
    if Reading.NUMERIC not in readings:
        return f"pass {strings}, or {Option('ignore', name)} if it is a feature"
    numeric = f"{Option('numeric', name)} and give what is not a number to {Option('missing')}"
    return f"pass {Option('ignore', name)}, or {strings}, or {numeric}"
