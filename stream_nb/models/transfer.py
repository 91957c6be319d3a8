"""Copies an engine's statistics into one with other settings, without some features or classes.

It goes through the tables that snapshots hold, so it needs little of each family.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Set
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from stream_nb.engine.engine import Engine, convert_times
from stream_nb.errors import MergeError, Refusal, brief
from stream_nb.families import Bernoulli, Text
from stream_nb.families.block import Block
from stream_nb.families.count_blocks import FreeTextBlock
from stream_nb.families.family import Family
from stream_nb.records.arrays import take
from stream_nb.snapshot.columns import large_strings, strings_of, text_parts
from stream_nb.stores.keys import KeyTable
from stream_nb.stores.spelling import to_text
from stream_nb.stores.tables import Table

if TYPE_CHECKING:
    from stream_nb.models.forgetting import Forgotten

NOWHERE = -1
_RESIDUE = 1e-12  # of a weight, which a subtraction may leave in place of 0
# The settings of families that leave no trace in the statistics.
_FREE = {"alpha", "ddof", "shrinkage", "backoff", "max_categories", "max_words", "columns"} | {
    "keep_outliers"
}
# These are scored in another way, from the same counts.
_SAME_COUNTS = {"Complement": "Multinomial", "complement": "multinomial"}
# For tables of two features, what finds the second in a key.
_PARTNERS: dict[str, Callable[[Any], Hashable]] = {
    "comoments": lambda key: key,
    "margins": itemgetter(1),
    "pairs": itemgetter(1),
}


def holds(block: Block, name: Hashable) -> bool:
    """Whether the block has statistics of a feature, or may have as hashed words."""
    if not block.tables:
        return False
    if not block.family.is_vocabulary:
        return block.tables[0].keys.index(name) is not None
    words = block.tables[1].keys
    if block.family.buckets:
        return block.family.columns is None and len(words) > 0
    return words.index(name) is not None


class _Cells:
    """The cells of a table that have weight."""

    def __init__(self, table: Table, worth: float) -> None:
        self.table = table
        (self.owners, self.types, *texts), self.rows, self.labels, self.numbers = table.export()
        self.texts = large_strings(*texts)
        self.numbers[::3] *= worth  # the weight, and M2 where there is one

    def keys_of(self, owner: int) -> dict[int, Any]:
        rows = np.unique(self.rows[self.owners[self.rows] == owner]).tolist()
        return {row: self.table.keys[row] for row in rows}

    def remove(self, rows: list[int]) -> np.ndarray:
        """Leave these keys out, and return the weight that they had in each class."""
        is_gone = np.isin(self.rows, rows)
        weights = np.bincount(self.labels[is_gone], self.numbers[0][is_gone])
        self._keep(~is_gone)
        return weights

    def lower(self, rows: list[int], by_class: np.ndarray) -> None:
        is_lowered = np.isin(self.rows, rows) & (self.labels < len(by_class))
        least = _RESIDUE * self.numbers[0]
        self.numbers[0][is_lowered] -= by_class[self.labels[is_lowered]]
        self._keep(self.numbers[0] > least)

    def _keep(self, cells: np.ndarray) -> None:
        self.rows, self.labels = self.rows[cells], self.labels[cells]
        self.numbers = self.numbers[:, cells]

    def copy(
        self, target: Table, wanted: np.ndarray, owners: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Copy the `wanted` keys, each to its owner and class there. Returns their rows there."""
        kept = wanted[self.rows] & (classes[self.labels] != NOWHERE)
        keys = np.flatnonzero(np.bincount(self.rows[kept], minlength=len(wanted)))
        rows = np.full(len(wanted), NOWHERE, np.int32)
        rows[keys] = target.import_keys(
            owners[keys],
            owners.max(initial=0) + 1,
            self.types[keys],
            *text_parts(take(self.texts, keys)),
        )
        numbers = [column[kept] for column in self.numbers]
        target.import_cells(
            rows[self.rows[kept]], classes[self.labels[kept]], numbers, classes.max() + 1
        )
        return rows


class Transfer:
    """`labels` has the new label of each class that stays. `target` is empty."""

    def __init__(
        self,
        source: Engine,
        target: Engine,
        labels: Mapping[Hashable, Hashable],
        dropped: Set[Hashable],
        forgotten: Forgotten | None = None,
    ) -> None:
        self._source, self._target, self._dropped = source, target, dropped
        self._old, self._new = source.layout, target.layout
        self._clock, self._worth = source.clock.state(), 1.0
        if self._clock and self._old.half_life != self._new.half_life:
            # The past keeps its present worth, and fades at the new rate from now on.
            self._worth = 1 / self._clock["unit"]
            now = np.array([self._clock["now"]], float)
            [now] = convert_times(now, np.nan, target.clock.counts_seconds).tolist()
            restarted = self._clock | {"now": now, "origin": now}
            ends_records = target.clock.counts_seconds and self._clock["counts"] == "records"
            self._clock = restarted if self._new.half_life and not ends_records else None

        self._classes = _Cells(source.classes.table, self._worth)
        self._joined: dict[Hashable, list[int]] = {}  # the rows that each new class is made of
        self._gone: list[int] = []
        for row in self._classes.rows.tolist():
            if (label := source.classes.table.keys[row]) in labels:
                self._joined.setdefault(labels[label], []).append(row)
            else:
                self._gone.append(row)
        self._blocks = source.router.blocks
        self._cells = [
            [_Cells(table, self._worth) for table in block.saved_tables()] for block in self._blocks
        ]
        for name in forgotten.values if forgotten else ():
            self._forget(name, cast("Forgotten", forgotten))
        self._routes = [self._route(place) for place in range(len(self._blocks))]

    def _forget(self, name: Hashable, forgotten: Forgotten) -> None:
        """A category takes with it those of its words that no other category has."""
        words = forgotten.words(name)
        found = [
            (
                block.family,
                {each.table.name: each for each in cells},
                cells[0].table.keys.index(name),
            )
            for block, cells in zip(self._blocks, self._cells, strict=True)
            if not block.family.is_vocabulary and holds(block, name)
        ]
        is_split = any(isinstance(family, Text) for family, _, _ in found)
        for family, tables, owner in sorted(found, key=lambda each: isinstance(each[0], Text)):
            if owner is None or not (counts := tables.get("counts", tables.get("categories"))):
                continue
            keys = counts.keys_of(owner)
            if not isinstance(family, Text):
                rows = [row for row, key in keys.items() if forgotten.holds(name, key)]
                for key in keys.values() if is_split and not forgotten.is_text(name) else ():
                    if isinstance(key, str) and " " in key and not forgotten.holds(name, key):
                        words -= forgotten.words_in(name, key)
            else:
                rows = [row for row, key in keys.items() if forgotten.is_term(name, key, words)]
            weights = counts.remove(rows)
            if getattr(family, "events", None) != "bernoulli":  # whose total counts records
                tables["totals"].lower([owner], weights)
            if "pairs" in tables:
                if tables["bins"].keys_of(owner) and _has_number(forgotten.values[name]):
                    raise inexact(name, "its numbers share their bins, so it must be dropped whole")
                tables["levels"].lower(list(tables["levels"].keys_of(owner)), weights)
                _forget_pairs(tables, name, {keys[row] for row in rows})

    def _route(self, place: int) -> np.ndarray:
        """For each feature of a block, or each word of a vocabulary, the block that it goes to."""
        block, cells = self._blocks[place], self._cells[place]
        if not cells or not len(cells[0].rows):
            return np.zeros(0, int)
        if not block.family.is_vocabulary:
            routes = np.full(len(cells[0].owners), NOWHERE)
            for row in np.unique(cells[0].rows).tolist():
                routes[row] = self._destination(place, cells[0].table.keys[row])
            return routes
        # Words can be millions, so only those that a setting names are looked at.
        words = cells[1].table.keys
        named = {
            name: self._destination(place, name)
            for name in {*_listed(self._old.declared), *_listed(self._new.declared), *self._dropped}
            if self._may_hold(place, name)
        }
        is_open = place in (self._old.numeric, self._old.nominal) and len(words)
        others = [self._destination(place, None)] if is_open else []
        if block.family.buckets and len({*named.values(), *others}) > 1:
            moved = [name for name, to in named.items() if to == NOWHERE] or list(named)
            raise inexact(moved[0], "it is hashed into the same buckets as other words")
        routes = np.full(len(words), [*others, *named.values(), NOWHERE][0])
        if not block.family.buckets:
            for name, to in named.items():
                routes[words.index(name)] = to
        return routes

    def _may_hold(self, place: int, name: Hashable) -> bool:
        block, index = self._blocks[place], self._old.declared.index(name)
        if not block.family.buckets:
            return holds(block, name)
        if index is not None:
            return self._old.places[index] == place
        others = (each for each in self._blocks if each is not block)
        return holds(block, name) and not any(holds(each, name) for each in others)

    def _destination(self, place: int, name: Hashable) -> int:
        """A name of None stands for the undeclared words of a vocabulary."""
        if name in self._dropped:
            return NOWHERE
        part, family = self._old.parts[place]
        index = None if name is None else self._new.declared.index(name)
        if place == self._old.words and (index is not None or self._new.words is None):
            strings = cast(FreeTextBlock, self._blocks[self._old.nominal])
            if not strings.keeps_phrases(name):
                raise inexact(name, "it was learned as free text, by its words alone")
            return NOWHERE  # It stays a category, which it has been learned as too.
        to = self._default(place, name) if index is None else self._new.places[index]
        if not self._new.parts[to][1].takes and family.takes:
            return NOWHERE  # It is now ignored.
        _require_same_statistics(part if name is None else name, family, self._new.parts[to][1])
        return to

    def _default(self, place: int, name: Hashable) -> int:
        """The block of a feature that the new settings do not declare."""
        old, new = self._old, self._new
        part, family = old.parts[place]
        was_declared = name is not None and old.declared.index(name) is not None
        if place == old.words:
            return cast(int, new.words)
        if not was_declared and place not in (old.numeric, old.nominal):
            return [each for each, _ in new.parts].index(part)  # one that AdaptiveBayes adds
        if not was_declared and old.numeric != old.nominal:
            return new.numeric if place == old.numeric else new.nominal
        if new.numeric == new.nominal or set(family.takes) <= {"numbers", "counts"}:
            return new.numeric
        if "text" in family.takes or self._holds_no_numbers(place, name):
            return new.nominal
        raise inexact(name, "it may have had numbers as categories, so it must stay declared")

    def _holds_no_numbers(self, place: int, name: Hashable) -> bool:
        rows, _ = self._blocks[place].excerpt(name, [0], None)  # any one class lists every value
        return all(isinstance(row["value"], str | bool | bytes) for row in rows)

    def require_exact(self) -> None:
        """Refuse to drop classes whose records have shaped the statistics of the others."""
        if not self._gone or not self._joined:
            return
        label = brief(self._classes.table.keys[self._gone[0]])
        if (self._source.clock.state() or {}).get("counts") == "records":
            raise ValueError(
                f"cannot drop the class {label} exactly: half_life counts records, so its records "
                "have aged the others. To drop it anyway, first edit the model to have no half_life"
            )
        for cells, routes in zip(self._cells, self._routes, strict=True):
            for levels in (each for each in cells if each.table.name == "levels"):
                is_gone = np.isin(levels.labels, self._gone)
                for row in np.intersect1d(levels.rows[is_gone], levels.rows[~is_gone]).tolist():
                    if levels.table.keys[row] and routes[levels.owners[row]] != NOWHERE:
                        name = brief(cells[0].table.keys[levels.owners[row]])
                        raise ValueError(
                            f"cannot drop the class {label} exactly: its values have widened the "
                            f"bins of feature {name}. Drop that feature too, or retrain"
                        )

    def run(self) -> None:
        """Classes are joined by merging, so each engine takes one class of each new label."""
        for turn, rows in enumerate(itertools.zip_longest(*self._joined.values())):
            engine = self._target.empty() if turn else self._target
            pairs = zip(self._joined, rows, strict=True)
            self._fill(engine, {label: row for label, row in pairs if row is not None})
            if turn:
                try:
                    self._target.merge(engine)
                except MergeError as error:
                    raise ValueError(f"cannot join the classes: {error}") from None

    def _fill(self, engine: Engine, rows: Mapping[Hashable, int]) -> None:
        classes = np.full(len(self._classes.owners), NOWHERE, np.int32)
        places = classes[list(rows.values())] = _add_keys(engine.classes.table, list(rows))
        weights = np.zeros(len(classes))
        weights[self._classes.rows] = self._classes.numbers[0]
        weights = weights[list(rows.values())]
        engine.classes.table.import_cells(places, np.zeros_like(places), [weights])
        try:
            engine.restore_classes(self._clock)
        except Refusal:
            label = next(label for label in rows if label not in (self._new.priors or ()))
            raise ValueError(f"priors must name the class {brief(label)}") from None
        for to, block in enumerate(engine.router.blocks):
            tables = block.saved_tables()
            sources = [place for place, routes in enumerate(self._routes) if np.any(routes == to)]
            family = block.family
            if (
                len(sources) > 1
                and family.is_group
                and (not family.is_vocabulary or family.buckets)
            ):
                raise inexact(block.name, "its features were not learned together")
            try:
                if family.is_vocabulary:
                    self._copy_words(block, to, sources, classes, weights)
                else:
                    for place in sources:
                        self._copy_features(place, to, tables, classes)
            except Refusal as refusal:
                crowded = next(each for each in tables[1:] if each.name in ("counts", "categories"))
                name = brief(tables[0].keys[crowded.crowded_owner])
                raise ValueError(f"feature {name} has a value that {refusal}") from None
            block.restored(tables)
            if any(self._blocks[place].has_former_spellings for place in sources):
                block.look_for_former_spellings()
        engine.check_restored()

    def _copy_features(self, place: int, to: int, tables: list[Table], classes: np.ndarray) -> None:
        (features, *others), wanted = self._cells[place], self._routes[place] == to
        rows = features.copy(tables[0], wanted, features.owners, classes)
        for cells, table in zip(others, tables[1:], strict=True):
            owners = rows[cells.owners]
            is_kept = owners != NOWHERE
            if partner_of := _PARTNERS.get(table.name):
                partners = map(partner_of, _listed(cells.table.keys))
                is_kept &= wanted[[features.table.keys.index(name) for name in partners]]
            cells.copy(table, is_kept, owners, classes)

    def _copy_words(
        self, block: Block, to: int, sources: list[int], classes: np.ndarray, weights: np.ndarray
    ) -> None:
        """A vocabulary is one feature, whose totals follow from the words that it is left with."""
        totals, words = block.tables
        _add_keys(totals, [block.name])
        for place in sources:
            cells = self._cells[place][1]
            cells.copy(words, self._routes[place] == to, cells.owners, classes)
        if not isinstance(block.family, Bernoulli):  # whose total is the number of records
            *_, counted, (counts,) = words.export()
            weights = np.bincount(counted, counts, len(weights)).astype(float)  # int if empty
        labels = np.flatnonzero(weights).astype(np.int32)
        totals.import_cells(np.zeros_like(labels), labels, [weights[labels]], len(weights))


def _has_number(values: Set[Hashable]) -> bool:
    return any(isinstance(value, int | float) for value in values)


def _forget_pairs(tables: Mapping[str, _Cells], name: Hashable, values: Set[Hashable]) -> None:
    """The records that had these values now count as having lacked the feature."""
    features, margins, pairs = tables["totals"].table.keys, tables["margins"], tables["pairs"]
    margin_rows = {
        (features[margins.owners[row]], *cast("tuple[Any, ...]", key)): row
        for row, key in enumerate(_listed(margins.table.keys))
    }
    margins.remove([row for key, row in margin_rows.items() if key[0] == name and key[1] in values])
    for row, key in enumerate(_listed(pairs.table.keys)):
        value, other, partner = cast("tuple[Any, ...]", key)
        sides = (features[pairs.owners[row]], value), (other, partner)
        for (feature, value), opposite in sides, sides[::-1]:
            if feature == name and value in values:
                margins.lower([margin_rows.get((*opposite, name), NOWHERE)], pairs.remove([row]))


def _listed(keys: KeyTable) -> list[Hashable]:
    return [keys[row] for row in range(len(keys))]


def _add_keys(table: Table, keys: list[Hashable]) -> np.ndarray:
    spelled = [(0, key) if isinstance(key, str) else to_text(key) for key in keys]
    types = np.array([kind for kind, _ in spelled], np.int8)
    texts = text_parts(strings_of(text for _, text in spelled))
    return table.import_keys(np.zeros(len(keys), np.int32), 1, types, *texts)


def _require_same_statistics(name: Hashable, old: Family, new: Family) -> None:
    before, after = old.to_settings(), new.to_settings()
    for setting, was in before.items():
        now = after[setting]
        if setting not in _FREE and _SAME_COUNTS.get(was, was) != _SAME_COUNTS.get(now, now):
            raise inexact(name, f"it was learned with {setting} {brief(was)}, not {brief(now)}")


def inexact(name: Hashable, why: str) -> ValueError:
    return ValueError(f"cannot edit feature {brief(name)}: {why}. That takes retraining")
