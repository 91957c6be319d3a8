"""Keeps what each file gave, so that a later job reads only the files that have changed.

An entry is named by a hash of all that it depends on, and is written whole. So it is never out of
date, and a kill, damage or another job can only make it missing, in which case its file is read.
"""

from __future__ import annotations

import hashlib
import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from pyarrow import fs

from stream_nb.lineage import Lineage
from stream_nb.location import Location
from stream_nb.models import from_bytes
from stream_nb.notices import Notices
from stream_nb.rejects import Reject, Rejects
from stream_nb.shards.backends import Advance
from stream_nb.shards.learning import Task, learn_piece
from stream_nb.shards.partial import Partial
from stream_nb.shards.pieces import Piece
from stream_nb.shards.plan import Survey, survey
from stream_nb.sources import Reading
from stream_nb.sources.transport.chunks import from_file
from stream_nb.tables import counted
from stream_nb.version import __version__

# The underscore hides an entry from a job whose source folder holds the cache.
_ENTRY = re.compile(r"_([0-9a-f]{12})-[0-9a-f]{32}")
_DRAFT = re.compile(rf"\.{_ENTRY.pattern}\.\w+\.tmp")
_DRAFT_SECONDS = 3600  # An older one was left by a job that was killed.


class CacheUse(NamedTuple):
    """This counts the files that a job read, those that it reused, and those that it dropped."""

    read: int
    reused: int
    dropped: int

    def __str__(self) -> str:
        read = counted(self.read, "file")
        return f"The cache: {read} read, {self.reused:,} reused and {self.dropped:,} dropped."


@dataclass(frozen=True)
class Cache:
    """Its `survey` and `learn_piece` stand in for those functions, on any worker."""

    folder: Location

    def survey(self, whole: Piece) -> Survey:
        with whole.wording_errors():
            version = repr(whole.file.version())
            name = _name(whole, version)
            if entry := self._read(name):
                found, content = _survey_from(entry[0], whole), entry[0]["content"]
            else:
                found, content = survey(whole), _hash_of_all(whole.file)
                self._write(name, whole, version, _survey_as_json(found) | {"content": content})
        pieces = [replace(piece, version=version, content=content) for piece in found.pieces]
        return replace(found, pieces=pieces, entry=name)

    def learn_piece(self, piece: Piece, advance: Advance, *, task: Task) -> Partial:
        how = task.template.settings, task.split, task.timing
        name = _name(piece, piece.content, piece.row_groups, *how)
        if entry := self._read(name):
            with piece.wording_errors():
                result = _partial_from(*entry, piece, task)
            advance(piece.size)
        else:
            result = learn_piece(piece, advance, task=task)
            snapshots = [model.to_bytes() for model in result.models]
            self._write(name, piece, piece.version, _partial_as_json(result), snapshots)
        result.entries[name] = entry is None
        return result

    def tidy(self, used: dict[str, bool]) -> CacheUse:
        """Delete the entries that a job has not used. `used` says which it has had to learn."""
        filesystem, dropped = self.folder.filesystem or fs.LocalFileSystem(), set()
        for info in filesystem.get_file_info(fs.FileSelector(self.folder.path, True)):
            is_stale = _ENTRY.fullmatch(info.base_name) and info.base_name not in used
            age = time.time() - (info.mtime_ns or 0) / 1e9
            if is_stale or (_DRAFT.fullmatch(info.base_name) and age > _DRAFT_SECONDS):
                with suppress(OSError):  # Another job may have come first.
                    filesystem.delete_file(info.path)
            if is_stale:
                dropped.add(_owner(info.base_name))
        files, read = set(map(_owner, used)), {_owner(name) for name in used if used[name]}
        return CacheUse(len(read), len(files - read), len(dropped - files))

    def _read(self, name: str) -> tuple[Any, list[bytes]] | None:
        try:
            data = (self.folder / name).read(lambda file: file.read())
        except FileNotFoundError:
            return None
        if data[:32] != hashlib.sha256(data[32:]).digest():
            return None
        header, _, rest = data[32:].partition(b"\n")
        facts, ends = json.loads(header)
        return facts, [rest[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _write(
        self, name: str, piece: Piece, version: str, facts: Any, snapshots: Sequence[bytes] = ()
    ) -> None:
        if repr(piece.file.version()) != version:  # It was changed while it was being read.
            return
        ends = np.cumsum(list(map(len, snapshots))).tolist()
        data = b"".join([json.dumps([facts, ends]).encode(), b"\n", *snapshots])
        with (self.folder / name).writer() as file:
            file.write(hashlib.sha256(data).digest() + data)


def _name(piece: Piece, *others: object) -> str:
    schema, file = piece.schema, piece.file
    columns = sorted(map(repr, schema.columns.items()))
    forms = sorted(schema.missing, key=repr), sorted(schema.decimals), schema.takes_words
    key = repr([__version__, file.partition, piece.options, columns, forms, others])
    owner, own = (hashlib.sha256(ascii(x).encode()).hexdigest() for x in (file.path, key))
    return f"_{owner[:12]}-{own[:32]}"


def _owner(name: str) -> str:
    return name.partition("-")[0]


def _hash_of_all(file: Location) -> str:
    """A fingerprint could miss one corrected value, and a new date need not mean a change."""
    digest = hashlib.sha256()
    with file.open() as opened:
        for chunk in from_file(opened):
            digest.update(chunk)
    return digest.hexdigest()


def _survey_as_json(found: Survey) -> dict[str, Any]:
    return {
        "pieces": [
            [p.row_groups and [p.row_groups.start, p.row_groups.stop], p.size, p.is_text]
            for p in found.pieces
        ],
        "shard": Lineage(filter(None, [found.shard])).to_json(),
        "readings": found.readings,
        "layout": [found.names_every_column, found.is_csv],
    }


def _survey_from(saved: dict[str, Any], whole: Piece) -> Survey:
    shard = next(iter(Lineage.from_json(saved["shard"])), None)
    whole = replace(whole, fingerprint=shard.key if shard else "")
    pieces = [
        replace(whole, row_groups=groups and range(*groups), size=size, is_text=is_text)
        for groups, size, is_text in saved["pieces"]
    ]
    names_every_column, is_csv = saved["layout"]
    readings = _readings(saved["readings"])
    return Survey(pieces, shard, readings, names_every_column, is_csv, Notices(tell=None))


def _partial_as_json(result: Partial) -> dict[str, Any]:
    times = result.times
    return {
        "counts": [result.records, result.learned],
        "readings": result.readings[result.name],
        "rejects": result.rejects.held,
        "latest_times": [times.values.tolist(), times.counts.tolist()],
        "units": [[unit, count, times.sums[unit]] for unit, count in times.units.items()],
        "wild_times": times.wild,
    }


def _partial_from(saved: Any, snapshots: list[bytes], piece: Piece, task: Task) -> Partial:
    result = Partial(list(map(from_bytes, snapshots)), piece.name, *saved["counts"])
    result.folds_used = {fold for fold, model in enumerate(result.models) if model.classes}
    result.readings = {piece.name: _readings(saved["readings"])}
    result.rejects = Rejects(allowed=task.keeps_rejects)
    for source, place, reason, record in saved["rejects"]:
        result.rejects.hold(Reject(source, tuple(map(tuple, place)), reason, record))
    times, (values, counts) = result.times, saved["latest_times"]
    times.values, times.counts = np.array(values, float), np.array(counts, np.int64)
    for unit, count, total in saved["units"]:
        times.units[unit], times.sums[unit] = count, total
    times.wild = saved["wild_times"]
    return result


def _readings(saved: dict[str, str]) -> dict[str, Reading]:
    return {name: Reading(reading) for name, reading in saved.items()}
