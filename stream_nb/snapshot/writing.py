"""A core's tables, as the rows of a snapshot."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from stream_nb.records.arrays import from_numpy, take
from stream_nb.snapshot.columns import (
    METADATA_KEY,
    NUMBERS,
    TEXTS,
    TYPE_NAMES,
    Coded,
    checksum,
    large_strings,
    part_names,
    strings_of,
)
from stream_nb.snapshot.upgrades import FORMAT_VERSION
from stream_nb.version import __version__

if TYPE_CHECKING:
    from stream_nb.engine.core import Core
    from stream_nb.engine.engine import Engine
    from stream_nb.stores.tables import Table

_NO_WORDS = strings_of([])


@lru_cache(1000)
def _one_word(text: str) -> pa.Array:
    return strings_of([text])


class _Section:
    """The rows of one table. A text column is a place for each row, and the texts at them."""

    def __init__(self, table: Table, **constants: str | None) -> None:
        keys, self.rows, self.labels, self.cells = table.export()
        self.owners, self.types, offsets, text = keys
        self.keys = large_strings(offsets, text)
        everywhere = np.zeros(len(self.rows), np.int8)
        self.texts = {
            name: (everywhere, _one_word(constant))
            for name, constant in {**constants, "statistic": table.name}.items()
            if constant
        }

    def name(self, column: str, section: _Section, rows: np.ndarray) -> None:
        """Fill a key column and its type from the keys of a section."""
        self.texts[column] = rows, section.keys
        self.texts[f"{column}_type"] = section.types[rows], TYPE_NAMES


def _sections(view: str, engine: Engine) -> Iterator[_Section]:
    classes = _Section(engine.classes.table, view=view)
    classes.name("label", classes, classes.rows)
    yield classes
    blocks = engine.router.blocks
    for part, block in zip(part_names(block.name for block in blocks), blocks, strict=True):
        family = type(block.family).__name__
        sections = [_Section(t, view=view, part=part, family=family) for t in block.saved_tables()]
        for section in sections:
            section.name("label", classes, section.labels)
            if section is sections[0]:
                section.name("feature", section, section.rows)
            else:
                section.name("feature", sections[0], section.owners[section.rows])
                section.name("value", section, section.rows)
            yield section


def _coded(name: str, sections: list[_Section]) -> Coded:
    codes, words, count = [np.zeros(0, np.int8)], [_NO_WORDS], 0
    for section in sections:
        if name not in section.texts:
            codes.append(np.full(len(section.rows), -1, np.int8))
            continue
        places, choices = section.texts[name]
        if len(choices) > 1 and not (used := np.bincount(places, None, len(choices)) > 0).all():
            places = (used.cumsum(dtype=np.int32) - 1)[places]
            choices = choices.filter(from_numpy(used))
        words.append(choices)
        kind = np.min_scalar_type(-count - len(choices) - 1)
        codes.append(places.astype(kind) + count)
        count += len(choices)
    return Coded(np.concatenate(codes), pa.concat_arrays(words))


def _values(sections: list[_Section]) -> pa.Array:
    pieces = [_NO_WORDS]
    for section in sections:
        places, choices = section.texts.get("value", (None, None))
        size = len(section.rows)
        pieces.append(
            pa.nulls(size, pa.large_string()) if places is None else take(choices, places)
        )
    return pa.concat_arrays(pieces)


def _numbers(place: int, sections: list[_Section]) -> pa.Array:
    size = sum(len(section.rows) for section in sections)
    numbers, valid, start = np.zeros(size), np.zeros(size, bool), 0
    for section in sections:
        span = slice(start, start := start + len(section.rows))
        if place < len(section.cells):
            numbers[span], valid[span] = section.cells[place], True
    return from_numpy(numbers, valid)


def to_table(core: Core, header: dict[str, Any]) -> pa.Table:
    """The caller holds the core's lock. `header` says what model this is."""
    engines = core.engines()
    sections = [
        section
        for view, engine in engines.items()
        for section in _sections(view, engine)
        if len(section.rows)
    ]
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        **header,
        "clocks": {view: engine.clock.state() for view, engine in engines.items()},
        "counts_seconds": any(engine.clock.counts_seconds for engine in engines.values()),
        "former_spellings": [
            [view, place]
            for view, engine in engines.items()
            for place, block in enumerate(engine.router.blocks)
            if block.has_former_spellings
        ],
        "state": core.state(),
    }
    coded = {name: _coded(name, sections) for name in TEXTS if name != "value"}
    plain = {name: _numbers(place, sections) for place, name in enumerate(NUMBERS)}
    plain["value"] = _values(sections)
    header["checksum"] = checksum(header, coded, plain)
    names = TEXTS + NUMBERS
    columns = [coded[name].to_arrow() if name in coded else plain[name] for name in names]
    return pa.Table.from_arrays(columns, list(names), metadata={METADATA_KEY: json.dumps(header)})
