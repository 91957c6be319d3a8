"""Which columns a source has had, under which names, and how many of them are kept track of."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import takewhile
from typing import Any

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.errors import brief
from stream_nb.sources.options import ModelReadOptions, Reading, flag, fold
from stream_nb.sources.reading.convert import ARROW_TYPES
from stream_nb.sources.transport.feed import saved_count

# Past this many columns, those that are ignored are no longer listed.
_MOST_LISTED = 1000
_MOST_CANDIDATES = 50_000
_FIRST_PROBATION = 4


class Names:
    """The columns met so far, and the reading of each.

    Ids used as keys make columns without end. So at the limit the rarer half is forgotten, and
    from then on a new name is on probation: it is read once it has been met often enough.
    """

    def __init__(
        self, options: ModelReadOptions, imposed: Collection[Hashable], only_named: bool
    ) -> None:
        self._options = options
        self._only_named = only_named
        self._declared = {name for _, name in options.named()}
        self._named = {*imposed, *self._declared}
        self._spellings = {fold(name): name for name in [*imposed, *self._declared]}
        self._ignored = _Patterns(options.ignore)
        self._leave_out(options.left_out)
        self._candidates: Counter[Hashable] = Counter()
        self._probation = 0
        self.known: dict[Any, Any] = {}  # From the source's spelling to ours.
        self.readings: dict[Any, Reading] = {}
        self.features: dict[Any, None] = {}  # In the order that their readings were chosen.
        self.sightings: Counter[Hashable] = Counter()

    def _leave_out(self, names: frozenset[Hashable]) -> None:
        self._left_out = _Patterns(names)
        self._spellings = {fold(n): n for n in names if isinstance(n, str)} | self._spellings
        self._kept = self._declared | (self._options.learned - names)

    def ignore(self, name: Hashable) -> None:
        self._ignored = _Patterns([*self._options.ignore, name])

    def match(self, written: Any, is_beside: Callable[[Any], bool]) -> Any:
        """Our name for a new spelling. It is a column apart if it is beside another spelling."""
        if written in self._named or written in self.readings or not isinstance(written, str):
            return written
        name = self._spellings.get(fold(written), written.strip())
        return written if name != written and is_beside(name) else name

    def is_ignored(self, name: Hashable) -> bool:
        options = self._options
        if name in (options.label, options.id, options.time):
            return False
        return (
            (self._only_named and name not in (options.learned if options.scoring else self._named))
            or self._ignored.match(name)
            or (name not in self._kept and self._left_out.match(name))
        )

    def preset(self, name: Hashable) -> Reading:
        """The reading that a column has before any of its values is seen."""
        if name == self._options.time:
            return Reading.TIMESTAMP
        return Reading.IGNORED if self.is_ignored(name) else Reading.EMPTY

    def is_due(self, name: Hashable, sightings: int) -> bool:
        """Whether a column is to be kept track of, now that it has been met so much more."""
        if name in self.readings or name in self._named:
            return True
        if self.is_ignored(name):
            return len(self.readings) < _MOST_LISTED
        return self._candidates.get(name, 0) + sightings >= self._probation

    def adopt(self, written: Hashable, name: Hashable) -> None:
        self.known[written] = name
        self._spellings.setdefault(fold(name), name)
        if name not in self.readings:
            self.readings[name] = self.preset(name)

    def count(self, names: Iterable[Hashable], sightings: Iterable[int]) -> None:
        """None among the names stands for a column that was passed over."""
        totals = self.sightings
        for name, more in zip(names, sightings, strict=False):
            totals[name] = totals.get(name, 0) + more
        totals.pop(None, None)

    def pass_over(self, name: Hashable, sightings: int) -> None:
        """Count towards a column's probation. A frequent one outlasts any number of rare ones."""
        if self._probation and not self.is_ignored(name):
            self._candidates[name] += sightings
            if len(self._candidates) > _MOST_CANDIDATES:
                frequent = self._candidates.most_common(_MOST_CANDIDATES // 4)
                self._candidates = Counter({name: n - 1 for name, n in frequent if n > 1})

    def settle(self, name: Hashable, reading: Reading) -> None:
        self.readings[name] = reading
        if self._is_feature(name):
            self.features[name] = None

    def _is_feature(self, name: Hashable) -> bool:
        roles = (self._options.label, self._options.id)
        return self.readings[name] in ARROW_TYPES and name not in roles

    @property
    def is_full(self) -> bool:
        return max(len(self.readings), len(self.known) // 2) > MAX_COLUMNS + len(self._named)

    def make_room(self) -> str | None:
        """Forget the rarer columns. Returns a warning, the first time that this loses any."""
        unnamed = [name for name in self.readings if name not in self._named]
        rare = sorted(unnamed, key=lambda name: -self.sightings[name])[MAX_COLUMNS // 2 :]
        for name in rare:
            del self.readings[name]
            self.features.pop(name, None)
        self.known.clear()
        self._spellings.clear()
        self._spellings.update({fold(name): name for name in [*self.readings, *self._named]})
        self.sightings = Counter({name: self.sightings[name] / 2 for name in self.readings})
        if not rare or self._options.takes_any_word:  # Words are many, and each one matters.
            return None
        # Raised each time, so that the model's features grow ever more slowly.
        is_first, self._probation = not self._probation, 2 * self._probation or _FIRST_PROBATION
        return _on_many_columns(rare) if is_first else None

    def save(self) -> Callable[[], None]:
        """Gives a function that forgets every column met, and every reading chosen, after now."""
        parts: list[dict[Any, Any]] = [self.known, self._spellings, self.readings, self.features]
        copies = [dict(part) for part in parts]

        def go_back() -> None:
            for part, copy in zip(parts, copies, strict=True):
                part.clear()
                part.update(copy)

        return go_back

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """Gives the state as it is now.

        A name that JSON cannot hold is left out: the model's own tell how to read it.
        """
        readings, features, probation = self.readings.copy(), list(self.features), self._probation
        return lambda: {
            "readings": {name: reading for name, reading in readings.items() if type(name) is str},
            "features": [name for name in features if type(name) is str],
            "ignore": list(self._options.given.ignore),
            "probation": probation,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take up the saved columns, under the options of this run."""
        saved = {name: Reading(reading) for name, reading in state["readings"].items()}
        features = list(state["features"])
        if len({name for name in features if saved.get(name) in ARROW_TYPES}) != len(features):
            raise ValueError("the features do not match the columns")
        self._probation = saved_count(state.get("probation", 0))
        withdrawn = _Patterns(set(state.get("ignore", ())).difference(self._options.given.ignore))
        left_out = self._options.left_out
        declared = self._options.from_model
        self._leave_out(frozenset(n for n in left_out if n in declared or not withdrawn.match(n)))
        self.readings.update({name: self._resumed(name, saved[name]) for name in saved})
        self.features = dict.fromkeys(filter(self._is_feature, [*features, *saved]))
        self._spellings = {fold(name): name for name in saved} | self._spellings

    def _resumed(self, name: Hashable, saved: Reading) -> Reading:
        """An option that newly names a column comes before the reading that it had."""
        if saved == Reading.TIMESTAMP and name not in self._declared:
            return saved
        preset, given = self.preset(name), self._options.given
        if preset != Reading.EMPTY or saved not in ARROW_TYPES:
            return preset
        if name in given.categorical and saved in (Reading.NUMERIC, Reading.TEXT):
            return Reading.EMPTY
        return self._options.reading_of(name) or saved

    def left_out(self) -> set[Hashable]:
        """What is not learned from: the names given, and the columns that none of them covers."""
        options = self._options
        roles = {name for name in (options.id, options.time) if name is not None}
        unread = (Reading.IGNORED, Reading.TIMESTAMP)
        return {*options.ignore, *roles} | {
            name
            for name, reading in dict(self.readings).items()
            if reading in unread and (name in options.learned or not self.is_ignored(name))
        }


class _Patterns:
    """Each is a column, a nested object with all its fields, or a prefix followed by `*`."""

    def __init__(self, patterns: Iterable[Hashable]) -> None:
        self._exact = set(patterns)
        texts = [fold(pattern) for pattern in self._exact if isinstance(pattern, str)]
        self._prefixes = tuple(text[:-1] if text.endswith("*") else f"{text}." for text in texts)

    def match(self, name: Hashable) -> bool:
        if name in self._exact:
            return True
        return (
            bool(self._prefixes) and isinstance(name, str) and fold(name).startswith(self._prefixes)
        )


def covers(pattern: str, names: Iterable[Hashable]) -> bool:
    """Whether a value of --ignore matches any of the columns."""
    return any(map(_Patterns([pattern]).match, names))


def instead_of(name: str, columns: list[Any], *, may_lack_header: bool = False) -> str:
    """What to tell someone who has named a column that is not there."""
    texts = [column for column in columns if isinstance(column, str)]
    if near := difflib.get_close_matches(str(name), texts, 1):
        return f"did you mean {brief(near[0])}?"
    header = "; if the file has no header, name its columns with --columns A,B,C"
    return f"it has {', '.join(map(brief, columns[:20])) or 'none'}" + header * may_lack_header


def _on_many_columns(rare: list[Hashable]) -> str:
    names = sorted(map(str, rare))
    # What the middle of a sorted list begins with, most of it does.
    letters = zip(names[len(names) // 8], names[-len(names) // 8], strict=False)
    prefix = "".join(pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], letters))
    parent = prefix.rpartition(".")[0]
    prefix = prefix.rstrip("0123456789")
    remedy = "move them into one field, as a list of words for --text"
    if parent or prefix:
        remedy = f"pass {flag('ignore', parent or f'{prefix}*')} to leave them out"
    return (
        f"has over {MAX_COLUMNS:,} different fields, such as {brief(names[len(names) // 2])}, as "
        f"when ids are used as keys. A new field is now read only once it has come up a few times; "
        f"{remedy}"
    )
