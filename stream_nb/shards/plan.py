"""Looks into every file before any is learned: to refuse early, and to cut the work into pieces."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from stream_nb.errors import SourceError
from stream_nb.lineage import Lineage, Shard
from stream_nb.location import Location
from stream_nb.notices import Code, Notices
from stream_nb.schema import Origin, Role, Schema, fold
from stream_nb.schema.checks import NO_COLUMN
from stream_nb.schema.inference import SAMPLE_RECORDS
from stream_nb.schema.names import instead_of
from stream_nb.schema.schema import amended
from stream_nb.shards.backends import Backend, unwatched
from stream_nb.shards.pieces import Piece
from stream_nb.sources import (
    ARROW_FILE_MAGIC,
    MAGICS,
    PARQUET_MAGIC,
    Reading,
    ReadOptions,
    unite_readings,
)
from stream_nb.sources.resolving import schema_for

if TYPE_CHECKING:
    from stream_nb.models.model import Model

CHANGED = Code(
    "changed shard",
    "{subject} begins with other records than when the model learned it, so it is taken for new",
)

# A piece ends at the first row group that takes it past either size. Neither depends on the
# number of workers, so neither does the model.
PIECE_ROWS = 1 << 18
PIECE_BYTES = 16 << 20
_MOST_PIECES_PER_FILE = 1024  # Each reads the file's whole footer.

BASE_MODEL = "the model being added to"


@dataclass(frozen=True)
class Survey:
    """A survey is what the start of one file shows. A file with no records has no pieces."""

    pieces: list[Piece]
    shard: Shard | None
    readings: dict[str, Reading]
    names_every_column: bool
    is_csv: bool
    notices: Notices
    entry: str = ""  # its name in a cache


@dataclass(frozen=True)
class Plan:
    pieces: list[Piece]
    """The largest come first, so that no worker is left with one at the end."""
    shards: list[Shard]
    readings: dict[str, dict[str, Reading]]
    """What each file's start, and the model, say of their columns."""
    entries: Sequence[str] = ()  # the surveys' names in a cache

    @property
    def is_stream(self) -> bool:
        return any(piece.file.is_stream for piece in self.pieces)


def files_of(given: list[Location]) -> list[Location]:
    """List the files of paths, globs and folders, in their order."""
    for location in given:
        if location.is_stream:
            raise ValueError(f"{location} can be read only once, so it goes alone and locally")
    return [file for location in given for file in location.files()]


def make_plan(
    backend: Backend,
    files: Sequence[Location],
    options: ReadOptions,
    schema: Schema,
    model: Model,
    notices: Notices,
    look: Callable[[Piece], Survey],
) -> Plan:
    """Survey the files, and refuse any that disagree with each other or with the model.

    Digits are read as the categories of a feature that the model has read before, but words in
    place of its numbers are refused.
    """
    learned = schema_for(model, ReadOptions(label=options.label, id=options.id)).readings
    imposed = {n for n in model.schema.columns if learned.get(n) != Reading.NUMERIC}
    imposed.discard(options.label)
    imposed.update(options.text, options.numeric, options.string)
    reopened = {
        name: amended(column, reading=Reading.EMPTY)
        for name, column in schema.columns.items()
        if column.is_learned
        and column.role != Role.IGNORED
        and name not in imposed
        and (column.is_key or column.origin != Origin.SETTINGS)
    }
    open_schema = schema.with_columns(reopened)
    surveys = backend.map(look, [Piece(file, options, open_schema) for file in files])
    _check_names(files, surveys, options, schema, notices)
    for found in surveys:
        notices += found.notices
    readings = {BASE_MODEL: dict(learned)}
    readings |= {file.path: found.readings for file, found in zip(files, surveys, strict=True)}
    united = unite_readings(readings)

    @cache
    def imposing(seen: frozenset[str]) -> Schema:
        own = {name: kind if fold(name) in seen else Reading.EMPTY for name, kind in united.items()}
        return open_schema.with_readings(own)

    pieces: list[Piece] = []
    for found in surveys:
        # A column that starts out empty gets only its spelling, so that if its values turn out
        # to be of another kind than elsewhere, both files can be named.
        seen = {fold(name) for name, kind in found.readings.items() if kind != Reading.EMPTY}
        if any(piece.is_text for piece in found.pieces):
            # It comes to the same readings by itself, unless it is too short to show row numbers.
            seen = {fold(name) for name, kind in united.items() if kind == Reading.ROW_NUMBER}
        pieces += [replace(piece, schema=imposing(frozenset(seen))) for piece in found.pieces]
    shards = [found.shard for found in surveys if found.shard]
    pieces.sort(key=lambda piece: -piece.size)
    return Plan(pieces, shards, readings, [found.entry for found in surveys])


def stream_plan(piece: Piece) -> Plan:
    """Such a source cannot be looked into beforehand, and so gets a random fingerprint."""
    piece = replace(piece, fingerprint=uuid.uuid4().hex)
    shards = [Shard(piece.fingerprint, f"the stream {piece.name}")]
    return Plan([piece], shards, {BASE_MODEL: piece.schema.readings})


def refuse_repeats(plan: Plan, held: Lineage, notices: Notices) -> None:
    """Refuse records that are given twice, or that a model holds."""
    held.refuse_repeats(plan.shards)
    held.refuse_rewritten(piece.file for piece in plan.pieces)
    for shard in plan.shards:
        if held.named(shard.name):
            notices.add(CHANGED, shard.name)


def survey(whole: Piece) -> Survey:
    records, shard, notices = 0, None, Notices(tell=None)
    pieces = cut(whole)
    with whole.wording_errors():
        reader = whole.reader(notices)
        reader.feed.wanted = SAMPLE_RECORDS
        with closing(whole.batches(reader, unwatched)) as batches:
            for rows in batches:
                shard = shard or Shard.of(whole.file, rows.batch)
                records += len(rows)
                if records >= SAMPLE_RECORDS:
                    break
    pieces = [replace(piece, fingerprint=shard.key) for piece in pieces] if shard else []
    is_csv = bool(reader.feed.delimiter)
    return Survey(pieces, shard, reader.readings, reader.feed.fixed_columns, is_csv, notices)


def cut(whole: Piece) -> list[Piece]:
    file = whole.file
    with whole.wording_errors(), file.open() as opened:
        size, head = opened.size(), opened.read(8)
        opened.seek(0)
        if head.startswith(PARQUET_MAGIC):
            return _cut_parquet(whole, size, pq.read_metadata(opened))
        if head.startswith(ARROW_FILE_MAGIC):
            if b"stream_nb" in (pa.ipc.open_file(opened).schema.metadata or {}):
                raise SourceError(f"{file.path} is a model's snapshot, and holds no records")
        elif file.path.endswith((".parquet", ".arrow")) and not head.startswith(MAGICS):
            raise SourceError(f"{file.path} is damaged: it does not begin as such a file must")
    return [replace(whole, size=size, is_text=not head.startswith(MAGICS))]


def _cut_parquet(whole: Piece, size: int, metadata: pq.FileMetaData) -> list[Piece]:
    total, groups = max(metadata.num_rows, 1), metadata.num_row_groups
    least = max(1, min(PIECE_ROWS, PIECE_BYTES * total // size), total // _MOST_PIECES_PER_FILE)
    pieces: list[Piece] = []
    start = rows = 0
    for group in range(groups):
        rows += metadata.row_group(group).num_rows
        if rows >= least or group == groups - 1:
            pieces.append(
                replace(whole, row_groups=range(start, group + 1), size=size * rows // total)
            )
            start, rows = group + 1, 0
    return pieces if len(pieces) > 1 else [replace(whole, size=size)]


def _check_names(
    files: Sequence[Location],
    surveys: Sequence[Survey],
    options: ReadOptions,
    schema: Schema,
    notices: Notices,
) -> None:
    """The label, the time and the weight must be in every file, and any other column in some."""
    everywhere = {name for found in surveys for name in found.readings}
    roles = {name for role in (Role.LABEL, Role.TIME, Role.WEIGHT) for name in schema.names(role)}
    for file, found in zip(files, surveys, strict=True):
        if found.names_every_column and found.readings and not roles <= found.readings.keys():
            for name, wanted in schema.absent(found.readings):
                if name in roles:
                    may_lack_header = found.is_csv and not options.columns
                    hint = instead_of(name, list(found.readings), may_lack_header=may_lack_header)
                    raise SourceError(f"{file.path} has no column for {wanted}; {hint}")
    for name, wanted in schema.absent(everywhere):
        if everywhere and name not in roles:
            message = f"no file has a column for {wanted}; {instead_of(name, sorted(everywhere))}"
            # In JSON the field may come further on, and a model may serve other files too.
            is_certain = all(found.names_every_column for found in surveys if found.readings)
            if is_certain and schema.columns[name].option:
                raise SourceError(message)
            notices.add(NO_COLUMN, name, message=message)
