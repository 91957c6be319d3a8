"""What one source has shown so far: its columns, their spellings and their readings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from os.path import commonprefix
from typing import Any

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.cells.text_column import Cell
from stream_nb.errors import brief
from stream_nb.notices import Code, Notices
from stream_nb.options import Option
from stream_nb.schema.converting import Cells, Converter
from stream_nb.schema.inference import infer
from stream_nb.schema.labels import Labels
from stream_nb.schema.names import Patterns, fold
from stream_nb.schema.schema import (
    IGNORED,
    WITH_VALUES,
    Origin,
    Reading,
    Role,
    Schema,
    kept,
)
from stream_nb.schema.times import DateForm
from stream_nb.schema.trials import MOST_TRIALS, REVISED_READINGS, Trial, revised_name

MANY_FIELDS = Code(
    "many fields",
    "there are over {limit:,} different fields, such as {example!r}, as when ids are used as keys. "
    "A new field is now read only once it has come up a few times; {remedy}",
)
LEFT_OUT_COLUMN = Code("left out", "column {subject!r} holds {what} and is left out")
_LEFT_OUT_VALUES = {
    Reading.TIMESTAMP: "timestamps",
    Reading.ROW_NUMBER: "only the numbers of the rows",
    Reading.IGNORED: "lists, or values of another type,",
}
_MOST_LISTED = 1000  # Past this many columns, those that are ignored are no longer listed.
_MOST_CANDIDATES = 50_000
_FIRST_THRESHOLD = 4


class SourceTraits:
    """What the executors need to know of a source."""

    name = ""
    fixed_columns = False
    """Whether the first batch names every column. JSON's does not."""
    looks_ahead = True
    """Whether the first batch is the same every time, and so can serve as a sample."""
    replayable = True
    """Whether the records after a bookmark can be read again."""
    delimiter: str | None = None
    """That of a CSV source, once its header has been read."""


class Catalog:
    """Fills in what a schema leaves to the values. A feature's reading is chosen once.

    Ids used as keys make columns without end. So at the limit the rarer half is forgotten, and
    from then on a new name is read only once it has been met a threshold number of times.
    """

    def __init__(self, schema: Schema, source: SourceTraits, notices: Notices) -> None:
        self.schema, self.source, self.notices = schema, source, notices
        usual = min(schema.decimals) if len(schema.decimals) == 1 else None
        self.decimal, self.dates = schema.decimal or usual, DateForm.given(schema.dates)
        self.is_sampled = False
        self.spelled: dict[Any, Any] = {}  # from the source's spelling to ours
        self.readings: dict[Any, Reading] = {}
        self.features: dict[Any, None] = {}  # in the order that their readings were chosen
        self.labels, self.trials = Labels(schema), dict[Hashable, Trial]()
        self.guessed_categories: set[Hashable] = set()  # the first few, which `Checks` watches
        self.sightings: Counter[Hashable] = Counter()
        # The readings of a source whose ids and labels are matched with this one's.
        self.partner: Mapping[Hashable, Reading] = {}
        self._by_fold = {fold(name): name for name in schema.columns}
        self._candidates: Counter[Hashable] = Counter()
        self._threshold = 0
        self._merged: object = None  # what `merged_into` last gave, and from what

    def pair_with(self, events: Catalog) -> None:
        """Agree on the types of ids and labels. A label among the events must not be a feature."""
        self.partner, events.partner = events.readings, self.readings
        events.schema = events.schema.with_columns({self.schema.label: IGNORED})

    def converter(self, name: Hashable, faults: dict[int, str]) -> Converter:
        return Converter(name, self.schema, self.decimal, faults)

    def infer(self, name: Hashable, sample: Cells) -> Reading:
        column = self.schema.column(name)
        is_open_key = column.reading == Reading.EMPTY and column.role != Role.FEATURE
        if is_open_key and self.partner.get(name) in WITH_VALUES:
            return self.partner[name]
        return infer(sample, column, self.schema, self.decimal)

    def match(self, written: Any, is_beside: Callable[[Any], bool]) -> Any:
        """Return our name for a new spelling. It is a column apart if it is beside another one."""
        if type(written) is not str:
            return written
        if written in self.schema.columns or written in self.readings:
            return self.current(written)
        name = self.current(self._by_fold.get(fold(written), written.strip()))
        return written if name != written and is_beside(name) else name

    def current(self, name: Hashable) -> Any:
        """Return the feature that a column goes to, which is another if its reading was revised."""
        column = self.schema.column(name)
        for reading in REVISED_READINGS if column.option in (None, "id") else ():
            revised = revised_name(name, reading)
            if self.readings.get(revised) in WITH_VALUES or revised in self.schema.columns:
                return revised if column.role == Role.FEATURE else name
        return name

    def preset(self, name: Hashable) -> Reading:
        """Return the reading that a column has before any of its values is seen."""
        column = self.schema.column(name)
        return Reading.EMPTY if column.role not in (Role.TIME, Role.IGNORED) else column.reading

    def is_due(self, name: Hashable, sightings: int) -> bool:
        """Say whether a column is to be kept track of, now that it has been met so much more."""
        if name in self.readings or name in self.schema.columns:
            return True
        if self.preset(name) == Reading.IGNORED:
            return len(self.readings) < _MOST_LISTED
        return self._candidates.get(name, 0) + sightings >= self._threshold

    def adopt(self, written: Hashable, name: Hashable) -> None:
        self.spelled[written] = name
        self._by_fold.setdefault(fold(name), name)
        if name not in self.readings:
            self.readings[name] = self.preset(name)

    def count(self, names: Iterable[Hashable], sightings: Iterable[int]) -> None:
        """None among the names stands for a column that was passed over."""
        totals = self.sightings
        for name, more in zip(names, sightings, strict=False):
            totals[name] = totals.get(name, 0) + more
        totals.pop(None, None)

    def pass_over(self, name: Hashable, sightings: int) -> None:
        """Count towards the threshold. A frequent column outlasts any number of rare ones."""
        if self._threshold and self.preset(name) != Reading.IGNORED:
            self._candidates[name] += sightings
            if len(self._candidates) > _MOST_CANDIDATES:
                frequent = self._candidates.most_common(_MOST_CANDIDATES // 4)
                self._candidates = Counter({name: n - 1 for name, n in frequent if n > 1})

    def choose(self, name: Hashable, reading: Reading, first: Cell | None) -> None:
        """Settle a reading that has just been inferred, from the `first` value if it was alone."""
        self.settle(name, reading)
        schema = self.schema
        if schema.is_scoring or not schema.column(name).is_inferred:
            return
        if what := _LEFT_OUT_VALUES.get(reading):
            self.notices.add(LEFT_OUT_COLUMN, name, self.source.name, what=what)
        if reading == Reading.CATEGORY and len(self.guessed_categories) < MOST_TRIALS:
            self.guessed_categories.add(name)
        is_final = self.source.looks_ahead or schema.takes_words or name in schema.columns
        has_room = len(self.trials) < MOST_TRIALS and type(name) is str
        if first and has_room and not is_final and Trial.is_due(reading, first):
            self.trials[name] = Trial(reading, schema, self.decimal)

    def revise(self, name: Hashable, reading: Reading) -> str:
        """Have a column go on as a new feature, and return that feature's name."""
        del self.trials[name]
        revised = revised_name(name, reading)
        self.settle(revised, reading)
        self.spelled |= {written: revised for written, ours in self.spelled.items() if ours == name}
        return revised

    def settle(self, name: Hashable, reading: Reading) -> None:
        self.readings[name] = reading
        if reading in WITH_VALUES and self.schema.column(name).role == Role.FEATURE:
            self.features[name] = None

    @property
    def has_weights(self) -> bool:
        """A source need not have a column of weights that only the model remembers."""
        name = self.schema.weight
        return name is not None and (name in self.readings or bool(self.schema.column(name).option))

    @property
    def is_full(self) -> bool:
        listed = max(len(self.readings), len(self.spelled) // 2)
        return listed > MAX_COLUMNS + len(self.schema.columns)

    def make_room(self) -> None:
        """Forget the rarer columns."""
        unnamed = [name for name in self.readings if name not in self.schema.columns]
        rare = sorted(unnamed, key=lambda name: -self.sightings[name])[MAX_COLUMNS // 2 :]
        for name in rare:
            del self.readings[name]
            self.features.pop(name, None)
            self.trials.pop(name, None)
            self.guessed_categories.discard(name)
        self.spelled.clear()
        self._by_fold.clear()
        self._by_fold.update({fold(name): name for name in [*self.readings, *self.schema.columns]})
        self.sightings = Counter({name: self.sightings[name] / 2 for name in self.readings})
        if rare and not self.schema.takes_words:  # Words are many, and each one matters.
            # It is raised each time, so that the model's features grow ever more slowly.
            self._threshold = 2 * self._threshold or _FIRST_THRESHOLD
            names = sorted(map(str, rare))
            facts = {"limit": MAX_COLUMNS, "example": names[len(names) // 2]}
            self.notices.add(MANY_FIELDS, None, self.source.name, remedy=_to_thin(names), **facts)

    def merged_into(self, earlier: Schema) -> Schema:
        """Return a model's schema, brought up to date with how this source has been read."""
        readings = self.readings.copy()  # Another thread may be reading ahead.
        if self._merged == (earlier, readings, self.decimal):
            return earlier
        columns = {name: c for name, c in earlier.columns.items() if c.role == Role.FEATURE}
        own = self.schema.as_kept(readings)
        decimals = earlier.decimals.union(filter(None, [self.decimal]))
        merged = kept(columns | dict(own.columns), earlier.missing | own.missing, decimals)
        merged = earlier if merged == earlier else merged  # The same object is quickest to compare.
        self._merged = merged, readings, self.decimal
        return merged

    def save(self) -> Callable[[], None]:
        """Return a function that forgets every column met, and every reading chosen, after now."""
        parts: list[dict[Any, Any]] = [self.spelled, self._by_fold, self.readings, self.features]
        parts.append(self.trials)
        copies = [dict(part) for part in parts]

        def go_back() -> None:
            for part, copy in zip(parts, copies, strict=True):
                part.clear()
                part.update(copy)

        return go_back

    def bookmark(self, first_rows: Mapping[Hashable, int]) -> Callable[[int], dict[str, Any]]:
        """Return a function that gives the state after so many rows of the latest batch.

        `first_rows` says where each reading that the batch chose begins. A name that JSON cannot
        hold is left out, since the model's own statistics tell how to read it.
        """
        readings, features, schema = self.readings.copy(), list(self.features), self.schema
        forms = {
            "threshold": self._threshold,
            "trials": list(self.trials),
            "decimal": self.decimal,
            "dates": [self.dates.order, self.dates.compact],
            "sampled": self.is_sampled,
        }

        def state(done: int) -> dict[str, Any]:
            later = {name: Reading.EMPTY for name, row in first_rows.items() if row >= done}
            return forms | {
                "readings": {n: how for n, how in (readings | later).items() if type(n) is str},
                "features": [name for name in features if type(name) is str and name not in later],
                "ignore": [name for name, c in schema.columns.items() if c.option == "ignore"],
            }

        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up a bookmark's columns, under the schema of this run."""
        saved = {name: Reading(reading) for name, reading in state["readings"].items()}
        features, threshold = list(state["features"]), state["threshold"]
        if len({name for name in features if saved.get(name) in WITH_VALUES}) != len(features):
            raise ValueError("the features do not match the columns")
        if type(threshold) is not int or threshold < 0:
            raise ValueError(f"{brief(threshold)} is not a count")
        if state["decimal"] not in (None, ".", ","):
            raise ValueError(f"{brief(state['decimal'])} is not a decimal mark")
        self._threshold = threshold
        # What the saved run was told to ignore, and this one is not, is read after all.
        withdrawn = Patterns(state["ignore"])
        self.schema = self.schema.without(
            name
            for name, c in self.schema.columns.items()
            if c == IGNORED and withdrawn.match(name)
        )
        self.readings.update(saved)
        for name in dict.fromkeys([*features, *saved]):
            self.settle(name, self._resumed(name, saved[name]))
        for name in filter(self.features.__contains__, state["trials"]):
            if self.schema.column(name).origin in (Origin.VALUES, Origin.MODEL):
                self.trials[name] = Trial(self.readings[name], self.schema, state["decimal"])
        self._by_fold = {fold(name): name for name in saved} | self._by_fold
        self.is_sampled = state["sampled"] and self.source.replayable
        if self.is_sampled:
            self.decimal = self.schema.decimal or state["decimal"]
        if state["sampled"] and self.schema.dates is None:
            self.dates = DateForm(*state["dates"])

    def _resumed(self, name: Hashable, saved: Reading) -> Reading:
        """An option or a family that newly names a column comes before the reading that it had."""
        column, preset = self.schema.column(name), self.preset(name)
        is_named = column.origin in (Origin.OPTION, Origin.SETTINGS)
        if saved in (Reading.TIMESTAMP, Reading.ROW_NUMBER) and not is_named:
            return saved
        if preset != Reading.EMPTY or saved not in WITH_VALUES:
            return preset
        if column.option == "categorical" and saved in (Reading.NUMERIC, Reading.TEXT):
            return Reading.EMPTY
        return column.reading if is_named and column.reading != Reading.EMPTY else saved


def _to_thin(names: list[str]) -> str:
    # What the middle of a sorted list begins with, most of it does.
    prefix = commonprefix([names[len(names) // 8], names[-len(names) // 8]])  # noqa: RUF071
    parent, stem = prefix.rpartition(".")[0], prefix.rstrip("0123456789")
    if parent or stem:
        return f"pass {Option('ignore', parent or f'{stem}*')} to leave them out"
    return f"move them into one field, as a list of words for {Option('text')}"
