"""The schema: each column's role and reading, and the markers of missing values."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property, lru_cache
from typing import Any

from stream_nb.errors import brief
from stream_nb.options import Option
from stream_nb.schema.names import MAX_NAME, Patterns

MOST_KEPT_COLUMNS = 10_000


class Reading(StrEnum):
    """How the values of a column are understood. docs/data.md describes each.

    Examples
    --------
    >>> Reading("category") is Reading.CATEGORY
    True
    """

    NUMERIC = "numeric"
    CATEGORY = "category"
    INTEGER = "integer category"
    BOOLEAN = "boolean"
    TEXT = "text"
    TIMESTAMP = "timestamp"
    ROW_NUMBER = "row number"
    IGNORED = "ignored"
    EMPTY = "empty"


LEFT_OUT = (Reading.TIMESTAMP, Reading.ROW_NUMBER, Reading.IGNORED)
WITH_VALUES = frozenset(Reading).difference(LEFT_OUT, [Reading.EMPTY])


class Role(StrEnum):
    FEATURE = "feature"
    LABEL = "label"
    ID = "id"
    TIME = "time"
    WEIGHT = "weight"
    IGNORED = "ignored"


class Origin(Enum):
    """Says what settles a column, and so what could settle it in another way."""

    VALUES = auto()
    OTHER_SOURCE = auto()  # the values of another file of the same job
    MODEL = auto()  # what it has learned, or remembers
    SETTINGS = auto()  # a family that the model declares
    OPTION = auto()


@dataclass(frozen=True)
class Column:
    """Holds all that bears on how one column is read. An `EMPTY` reading is left to the values."""

    role: Role = Role.FEATURE
    reading: Reading = Reading.EMPTY
    origin: Origin = Origin.VALUES
    option: str | None = None  # the one that named it
    is_learned: bool = False  # so a source need not have it
    is_key: bool = False  # a label, an id or a declared category: never a quantity
    keeps_type: bool = False  # in dicts, 7 and "7" stay apart
    is_word: bool = False  # of a vocabulary, so that its absence is a count of 0
    is_hashed: bool = False
    # A model is given its categories as it has learned them.
    composes_accents: bool = True
    is_verbatim: bool = False  # so "2.0" is not "2", and a label is not tidied
    has_usual_markers: bool = True
    splits_lists: bool = False  # into words, as a model of release 0.1 has learned them

    @property
    def is_inferred(self) -> bool:
        return self.reading == Reading.EMPTY and not self.is_key

    def __add__(self, other: Column) -> Column:
        """A column that either model learned is read. Readings that differ are left open."""
        if self.role != other.role:
            return min(self, other, key=lambda column: list(Role).index(column.role))
        readings = {self.reading, other.reading} - {Reading.EMPTY}
        is_mixed = self.keeps_type or other.keeps_type or len(readings) > 1
        return replace(
            self,
            reading=Reading.EMPTY if is_mixed or not readings else readings.pop(),
            keeps_type=is_mixed,
            splits_lists=self.splits_lists and other.splits_lists,
        )


@lru_cache(256)
def amended(column: Column, **changes: Any) -> Column:
    """Do as `replace` does, but only once for the many columns that are alike."""
    return replace(column, **changes)


UNKNOWN = Column()
IGNORED = Column(Role.IGNORED, Reading.IGNORED)
WEIGHT = Column(Role.WEIGHT, Reading.NUMERIC)
# What a model keeps of a column, by its name in a snapshot.
_KEPT = {reading.value: Column(reading=reading) for reading in [*WITH_VALUES, Reading.EMPTY]}
_KEPT |= {"mixed": Column(keeps_type=True), "ignored": IGNORED, "weight": WEIGHT}
_KEPT |= {"split text": Column(splits_lists=True)}
_KEPT_NAMES = {column: name for name, column in _KEPT.items()}


@dataclass(frozen=True)
class Schema:
    """Says how records are read. A model keeps one, and `+` unites two in any order.

    The name of an ignored column is also a pattern for those that have no entry. A None among the
    `missing` markers stands for the usual ones. The fields after `decimals` belong to one job, and
    a model does not keep them.
    """

    columns: Mapping[Hashable, Column] = field(default_factory=dict)
    missing: frozenset[str | None] = frozenset()
    decimals: frozenset[str] = frozenset()  # the marks that the model's data had

    label: Hashable = None
    classes: tuple[Hashable, ...] = ()  # that the model has learned
    id: Hashable = None  # When scoring, it may be a feature as well.
    time: Hashable = None
    label_time: Hashable = None
    decimal: str | None = None
    dates: str | None = None
    is_closed: bool = False  # columns with no entry are ignored
    takes_words: bool = False  # any number may be a word's count
    # Only when scoring: the features that were learned, with their categories where those show.
    known: Mapping[Hashable, frozenset[Hashable] | None] | None = None

    @cached_property
    def canonical(self) -> str:
        """This text is the same for any schema that reads a file in the same way."""
        columns = sorted(map(repr, self.columns.items()))
        forms = sorted(self.missing, key=repr), sorted(self.decimals), self.takes_words
        return repr((columns, forms))

    def column(self, name: Hashable) -> Column:
        if (column := self.columns.get(name)) is not None:
            return column
        return IGNORED if self.is_closed or self._ignored.match(name) else UNKNOWN

    def names(self, role: Role) -> list[Hashable]:
        return [name for name, column in self.columns.items() if column.role == role]

    @cached_property
    def _ignored(self) -> Patterns:
        return Patterns(self.names(Role.IGNORED))

    @cached_property
    def kinds(self) -> dict[Hashable, int]:
        """Columns that are read in the same way share a number here."""
        numbers: dict[Column, int] = {}
        return {name: numbers.setdefault(c, len(numbers)) for name, c in self.columns.items()}

    @cached_property
    def weight(self) -> Hashable:
        return min(self.names(Role.WEIGHT), key=repr, default=None)

    @property
    def is_scoring(self) -> bool:
        return self.known is not None

    @cached_property
    def markers(self) -> list[str]:
        """These are the markers that were given, without the usual ones."""
        return sorted(marker for marker in self.missing if marker is not None)

    def markers_of(self, column: Column) -> list[str | None]:
        return [*self.markers, *([None] * (None in self.missing and column.has_usual_markers))]

    def numeric_markers(self, decimal: str | None = None) -> list[float]:
        """Markers that are numbers match by value, so -999 is also -999.0."""
        numbers = []
        for marker in self.markers:
            with contextlib.suppress(ValueError):
                numbers.append(float(marker.replace(",", ".") if decimal == "," else marker))
        return [number for number in numbers if number == number]

    @property
    def expected(self) -> list[Any]:
        """A header is recognised by these names, of which those in options come first."""
        named = [name for name, c in self.columns.items() if c.origin != Origin.VALUES]
        return sorted(named, key=lambda name: self.columns[name].option is None)

    @property
    def readings(self) -> dict[Any, Reading]:
        """These are the readings that the model has learned its columns in."""
        return {name: column.reading for name, column in self.columns.items() if column.is_learned}

    def absent(self, present: Collection[Hashable]) -> Iterator[tuple[Hashable, str]]:
        """Yield the columns that a source should have and lacks, each with what asks for it."""
        for name, column in self.columns.items():
            is_pattern = column.option and column.role == Role.IGNORED
            if name in present or (is_pattern and any(map(Patterns([name]).match, present))):
                continue
            is_declared = (column.origin, column.role) == (Origin.SETTINGS, Role.FEATURE)
            if column.option:
                yield name, str(Option(column.option, name))
            elif is_declared and not (self.is_scoring or column.is_inferred):
                yield name, f"the declared feature {brief(name)}"

    def with_columns(self, columns: Mapping[Hashable, Column]) -> Schema:
        return replace(self, columns={**self.columns, **columns})

    def without(self, names: Iterable[Hashable]) -> Schema:
        gone = set(names)
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in gone})

    def with_readings(self, readings: Mapping[Any, Reading]) -> Schema:
        """Impose how columns are spelled and, where the values would decide, how they are read."""
        columns = {}
        for name, reading in readings.items():
            column = self.column(name)
            if column.reading == Reading.EMPTY:
                origin = Origin.OTHER_SOURCE if column.origin == Origin.VALUES else column.origin
                is_open = reading == Reading.EMPTY
                columns[name] = amended(
                    column,
                    reading=Reading(reading),
                    origin=origin,
                    is_learned=column.is_learned or not is_open,
                    keeps_type=column.keeps_type and is_open,
                )
        return self.with_columns(columns)

    def weighted_by(self, name: Hashable) -> Schema:
        """Make a column the weight. Any that was the weight before is left out."""
        earlier = dict.fromkeys(self.names(Role.WEIGHT), IGNORED)
        return self.with_columns(earlier | {name: WEIGHT})

    def as_kept(self, readings: Mapping[Any, Reading] | None = None) -> Schema:
        """Return what a model keeps of a job's schema, and of the `readings` that a source got."""
        columns = {
            name: WEIGHT if column.role == Role.WEIGHT else IGNORED
            for name, column in self.columns.items()
            if column.role != Role.FEATURE and column.origin != Origin.SETTINGS
        }
        if readings is None:
            readings = {name: column.reading for name, column in self.columns.items()}
        for name, reading in readings.items():
            if (column := self.column(name)).role == Role.FEATURE and reading != Reading.EMPTY:
                columns[name] = _KEPT.get("split text" if column.splits_lists else reading, IGNORED)
        return kept(
            columns, self.missing or [""], [self.decimal] if self.decimal else self.decimals
        )

    def __add__(self, other: Schema) -> Schema:
        if self == other:
            return self
        columns = dict(self.columns)
        for name, column in other.columns.items():
            columns[name] = (
                column if (ours := columns.get(name, column)) == column else ours + column
            )
        return kept(columns, self.missing | other.missing, self.decimals | other.decimals)

    def to_json(self) -> dict[str, Any]:
        """A name that is no string is left out. The statistics tell how to read such a column."""
        return {
            "columns": {n: _KEPT_NAMES[c] for n, c in self.columns.items() if type(n) is str},
            "missing": sorted(self.missing, key=repr),
            "decimals": sorted(self.decimals),
        }

    @staticmethod
    def from_json(saved: Any) -> Schema:
        """Return a snapshot's schema, or else raise ValueError."""
        with contextlib.suppress(TypeError, AttributeError, KeyError):
            columns = {name: _KEPT[how] for name, how in saved["columns"].items()}
            schema = kept(columns, saved["missing"], saved["decimals"])
            is_sound = all(isinstance(marker, str | None) for marker in schema.missing)
            if is_sound and schema.decimals <= {".", ","} and schema.to_json() == saved:
                return schema
        raise ValueError("its schema is malformed")


USUAL = Schema(missing=frozenset([None]))


def kept(
    columns: Mapping[Any, Column], missing: Iterable[str | None] = (), decimals: Iterable[str] = ()
) -> Schema:
    """Return a schema in the one form that models keep. Keeping the first names is order-free."""
    names = [name for name in columns if not isinstance(name, str) or len(name) <= MAX_NAME]
    names.sort(key=lambda name: name if isinstance(name, str) else brief(name))
    own = {name: columns[name] for name in names[:MOST_KEPT_COLUMNS]}
    return Schema(own, frozenset(missing), frozenset(decimals))
