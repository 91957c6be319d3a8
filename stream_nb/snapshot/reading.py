"""Checks a snapshot, and fills an empty core from it. Nothing in the file is taken on trust."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.durations import Seconds
from stream_nb.errors import Refusal, SnapshotError, brief
from stream_nb.records.arrays import from_numpy, take, to_numpy
from stream_nb.snapshot.columns import (
    CLASSES,
    METADATA_KEY,
    NUMBERS,
    TEXTS,
    TYPE_NAMES,
    Coded,
    checksum,
    part_names,
    text_parts,
)
from stream_nb.snapshot.upgrades import require_readable, upgraded_header, upgraded_numbers
from stream_nb.stores.spelling import KEY_TYPES

if TYPE_CHECKING:
    from stream_nb.engine.core import Core
    from stream_nb.engine.engine import Engine
    from stream_nb.stores.tables import Table

_Place = tuple[str | None, ...]  # a view, a part, its family and a statistic


@contextlib.contextmanager
def refusing_damage() -> Iterator[None]:
    """Whatever a malformed snapshot trips over becomes one kind of error."""
    try:
        yield
    except SnapshotError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        MemoryError,
        RecursionError,
        Refusal,
        TypeError,
        ValueError,
        pa.ArrowException,
    ) as error:
        reason = f"a key {error}" if isinstance(error, Refusal) else str(error)
        reason = reason if isinstance(error, ValueError | Refusal) else repr(error)
        raise SnapshotError(f"the snapshot is damaged: {reason[:300]}") from None


def _header_of(table: pa.Table) -> dict[str, Any]:
    text = (table.schema.metadata or {}).get(METADATA_KEY)
    if text is None:
        raise SnapshotError("this Arrow table is not a snapshot: it has no stream_nb metadata")
    header = json.loads(text)
    require_readable(header)
    return header


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 0:  # pyarrow 20 cannot combine no dictionaries
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class Snapshot:
    """Use within `refusing_damage`."""

    def __init__(self, table: pa.Table) -> None:
        header = _header_of(table)
        if table.column_names != [*TEXTS, *NUMBERS]:
            raise ValueError(f"its columns are {brief(table.column_names)}")
        table.validate(full=True)
        columns = {name: _in_one_piece(table[name]) for name in table.column_names}
        if any(columns[name].type != pa.float64() for name in NUMBERS):
            raise ValueError("its statistics are not doubles")
        if columns["value"].type not in (pa.string(), pa.large_string()):
            raise ValueError("its values are not plain strings")  # Others can expand without bound.
        self.plain = {name: columns[name] for name in NUMBERS}
        self.plain["value"] = columns["value"].cast(pa.large_string())
        self.coded = {name: Coded.of(columns[name]) for name in TEXTS if name != "value"}
        if header["checksum"] != checksum(header, self.coded, self.plain):
            raise SnapshotError("the snapshot has been altered or damaged: its checksum is wrong")
        self.header = upgraded_header(header, table)
        self.plain |= {name: upgraded_numbers(header, self.plain[name]) for name in NUMBERS}
        if self.header["counts_seconds"]:
            arguments = self.header["settings"]["arguments"]
            arguments["half_life"] = Seconds(arguments["half_life"])

    def fill(self, core: Core) -> None:
        spans = self._spans()
        for view, engine in core.engines().items():
            self._fill_engine(view, engine, spans)
        if spans:
            raise ValueError(f"it has rows for {brief(next(iter(spans)))}, which its model lacks")
        core.restore(self.header["state"])

    def _spans(self) -> dict[_Place, slice]:
        """Where the rows of each table are."""
        columns = [self.coded[name] for name in ("view", "part", "family", "statistic")]
        changes = np.any([column.codes[1:] != column.codes[:-1] for column in columns], axis=0)
        edges = sorted({0, *(np.flatnonzero(changes) + 1).tolist(), len(columns[0].codes)})
        spans: dict[_Place, slice] = {}
        for start, stop in itertools.pairwise(edges):
            place = tuple(column.word_at(start) for column in columns)
            if place in spans:
                raise ValueError("its rows are out of order")
            spans[place] = slice(start, stop)
        return spans

    def _fill_engine(self, view: str, engine: Engine, spans: dict[_Place, slice]) -> None:
        classes, nothing = engine.classes.table, slice(0, 0)
        span = spans.pop((view or None, None, None, CLASSES), nothing)
        rows = self._rows("label", span, classes, are_new=True)
        classes.import_cells(rows, np.zeros_like(rows), self._cells(span, classes))
        engine.restore_classes(self.header["clocks"].get(view))
        blocks = engine.router.blocks
        for part, block in zip(part_names(block.name for block in blocks), blocks, strict=True):
            tables = block.saved_tables()
            for table in tables:
                place = view or None, part or None, type(block.family).__name__, table.name
                span = spans.pop(place, nothing)
                if span is not nothing:
                    rows = self._rows("feature", span, tables[0], are_new=table is tables[0])
                    if table is not tables[0]:
                        rows = self._value_rows(span, table, rows, len(tables[0].keys))
                    labels = self._rows("label", span, classes, are_new=False)
                    table.import_cells(rows, labels, self._cells(span, table), len(classes.keys))
            block.restored(tables)
            marked = self.header["former_spellings"]  # True stands for all that hold any words
            if block.feature_names() if marked is True else [view, blocks.index(block)] in marked:
                block.look_for_former_spellings()
        engine.check_restored()

    def _types(self, column: str, span: slice) -> np.ndarray:
        coded = self.coded[f"{column}_type"]
        known = to_numpy(pc.index_in(coded.words, TYPE_NAMES), np.int32, -1)
        types = np.append(known, -1).astype(np.int8)[coded.codes[span]]
        if np.any(types < 0):
            raise ValueError(f"a {column} has no type, or an unknown one")
        return types

    def _rows(self, column: str, span: slice, table: Table, *, are_new: bool) -> np.ndarray:
        """The row in `table` of each key in a coded column."""
        coded, types, count = self.coded[column], self._types(column, span), len(table.keys)
        if np.any(coded.codes[span] < 0):
            raise ValueError(f"a {column} is missing")
        keys = coded.codes[span].astype(np.int64) * len(KEY_TYPES) + types
        distinct = to_numpy(pc.unique(from_numpy(keys)), np.int64, 0)  # in order of appearance
        codes, types = np.divmod(distinct, len(KEY_TYPES))
        row_of = np.zeros(len(coded.words) * len(KEY_TYPES), np.int32)
        row_of[distinct] = table.import_keys(
            np.zeros(len(codes), np.int32),
            1,
            types.astype(np.int8),
            *text_parts(take(coded.words, codes)),
        )
        if len(table.keys) > count and not are_new:
            raise ValueError(f"a {column} has statistics but no weight")
        return row_of[keys]

    def _value_rows(self, span: slice, table: Table, owners: np.ndarray, count: int) -> np.ndarray:
        values = self.plain["value"][span]
        if values.null_count:
            raise ValueError("a value is missing")
        return table.import_keys(owners, count, self._types("value", span), *text_parts(values))

    def _cells(self, span: slice, table: Table) -> list[np.ndarray]:
        columns = [self.plain[name][span] for name in NUMBERS]
        return [to_numpy(column, np.float64, np.nan) for column in columns[: table.depth]]
