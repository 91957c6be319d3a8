"""Keeps what each file gave, so that a later job reads only the files that have changed.

An entry is named by a hash of all that it depends on, and is written whole. So it is never out of
date, and a kill, damage or another job can only make it missing, in which case its file is read.
"""

from __future__ import annotations

import hashlib
import json
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from pyarrow import fs

from stream_nb.lineage import Lineage
from stream_nb.location import Location
from stream_nb.models import from_bytes
from stream_nb.notices import Notices
from stream_nb.options import spelled
from stream_nb.rejects import Reject, Rejects
from stream_nb.shards.backends import Advance
from stream_nb.shards.learning import Task, learn_piece
from stream_nb.shards.partial import Partial
from stream_nb.shards.pieces import Piece, Pieces
from stream_nb.shards.plan import Survey, survey
from stream_nb.sources import Reading
from stream_nb.tables import counted
from stream_nb.version import __version__

# The underscore hides an entry from a job whose source folder holds the cache.
_ENTRY = re.compile(r"_([0-9a-f]{12})-[0-9a-f]{32}")
_DRAFT = re.compile(rf"\.{_ENTRY.pattern}\.\w+\.tmp")
_NO_OWNER = "_" + "0" * 12  # for a group. Any other entry begins with a hash of its file's path.
MOST_UNGROUPED, _GROUP_PIECES = 32, 8
_DRAFT_SECONDS = 3600  # An older one was left by a job that was killed.


class CacheUse(NamedTuple):
    """This counts the files that a job read, those that it reused, and those that it dropped."""

    read: int
    reused: int
    dropped: int

    def __str__(self) -> str:
        read = counted(self.read, "file")
        return f"The cache: {read} read, {self.reused:,} reused and {self.dropped:,} dropped."


class _Group(Pieces):
    """A group is some pieces whose sum is kept too, as loading each would be most of a job."""

    is_text = False  # Its pieces are only loaded.

    @property
    def entry(self) -> str:
        return f"{_NO_OWNER}-{_hash([piece.entry for piece in self.pieces])[:32]}"


@dataclass(frozen=True)
class Cache:
    """The workers read and write the entries, so only sums travel."""

    folder: Location

    def survey(self, whole: Piece) -> Survey:
        with whole.wording_errors():
            version = repr(whole.file.version())
            name = _name(whole, version)
            if entry := self._read(name):
                found, content = _survey_from(entry[0], whole), entry[0]["content"]
            else:
                found, content = survey(whole), _hash_of_all(whole.file)
                facts = _survey_as_json(found) | {"content": content}
                self._write(name, [replace(whole, version=version)], facts)
        pieces = [replace(piece, version=version, content=content) for piece in found.pieces]
        return replace(found, pieces=pieces, entry=name)

    def total(self, run: Callable[..., Partial], pieces: list[Piece], task: Task) -> Partial:
        """Give what `run` would of `learn_piece` on the pieces, which come from `survey`."""
        how = task.template.settings, task.split, task.timing
        pieces = [replace(p, entry=_name(p, p.content, p.row_groups, how)) for p in pieces]
        if len(pieces) <= MOST_UNGROUPED:
            return run(partial(self._learn, task=task), pieces)
        # New pieces are learned apart, so that every worker has some.
        present = {info.base_name for info in self._listing()}
        missing = [piece for piece in pieces if piece.entry not in present]
        new = run(partial(self._fill, task=task), missing) if missing else Partial([])
        total = run(partial(self._sum, task=task), _grouped(pieces), "Adding")
        total.notices += new.notices
        total.entries = {piece.entry: False for piece in pieces} | total.entries
        total.entries |= new.entries
        return total

    def _learn(self, piece: Piece, advance: Advance, *, task: Task) -> Partial:
        learn = partial(learn_piece, piece, advance, task=task)
        return self._kept(piece, [piece], advance, task, learn)

    def _fill(self, piece: Piece, advance: Advance, *, task: Task) -> Partial:
        result = self._learn(piece, advance, task=task)
        return Partial([], notices=result.notices, entries=result.entries)

    def _sum(self, group: _Group, advance: Advance, *, task: Task) -> Partial:
        results = (self._learn(piece, advance, task=task) for piece in group.pieces)
        return self._kept(group, group.pieces, advance, task, partial(reduce, iadd, results))

    def _kept(
        self,
        work: Piece | _Group,
        pieces: list[Piece],
        advance: Advance,
        task: Task,
        make: Callable[[], Partial],
    ) -> Partial:
        """Return the result that is kept for the work, or else make one and keep it."""
        with spelled(pieces[0].spelling):
            if entry := self._read(work.entry):
                result = _partial_from(*entry, work.name, task)
                advance(work.size)
            else:
                result = make()
                snapshots = [model.to_bytes() for model in result.models]
                self._write(work.entry, pieces, _partial_as_json(result), snapshots)
        result.entries[work.entry] = entry is None
        return result

    def _listing(self) -> list[fs.FileInfo]:
        filesystem = self.folder.filesystem or fs.LocalFileSystem()
        return filesystem.get_file_info(fs.FileSelector(self.folder.path, allow_not_found=True))

    def tidy(self, surveys: Sequence[str], used: dict[str, bool]) -> CacheUse:
        """Delete the entries that a job has not used. `used` says which it has had to learn."""
        kept = {*surveys, *used}
        filesystem, dropped = self.folder.filesystem or fs.LocalFileSystem(), set()
        for info in self._listing():
            is_stale = _ENTRY.fullmatch(info.base_name) and info.base_name not in kept
            age = time.time() - (info.mtime_ns or 0) / 1e9
            if is_stale or (_DRAFT.fullmatch(info.base_name) and age > _DRAFT_SECONDS):
                with suppress(OSError):  # Another job may have come first.
                    filesystem.delete_file(info.path)
            if is_stale:
                dropped.add(_owner(info.base_name))
        files, read = set(map(_owner, used)), {_owner(name) for name in used if used[name]}
        counts = read, files - read, dropped - set(map(_owner, kept))
        return CacheUse(*(len(owners - {_NO_OWNER}) for owners in counts))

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
        self, name: str, pieces: list[Piece], facts: Any, snapshots: Sequence[bytes] = ()
    ) -> None:
        if any(repr(piece.file.version()) != piece.version for piece in pieces):
            return  # It was changed while it was being read.
        ends = np.cumsum(list(map(len, snapshots))).tolist()
        data = b"".join([json.dumps([facts, ends]).encode(), b"\n", *snapshots])
        with (self.folder / name).writer(is_durable=False) as file:
            file.write(hashlib.sha256(data).digest() + data)


def _name(piece: Piece, *others: object) -> str:
    key = __version__, piece.file.partition, piece.options, piece.schema.canonical, others
    return f"_{_hash(piece.file.path)[:12]}-{_hash(key)[:32]}"


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _grouped(pieces: list[Piece]) -> list[_Group]:
    """The names decide where groups begin, so a file that comes or goes changes only its own."""
    groups: list[_Group] = []
    for piece in sorted(pieces, key=lambda piece: piece.name):
        if not groups or int(_hash(piece.name), 16) % _GROUP_PIECES == 0:
            groups.append(_Group([]))
        groups[-1].pieces.append(piece)
    return groups


def _owner(name: str) -> str:
    return name.partition("-")[0]


def _hash_of_all(file: Location) -> str:
    """A fingerprint could miss one corrected value, and a new date need not mean a change."""
    with file.open() as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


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
        "readings": result.readings,
        "rejects": result.rejects.held,
        "latest_times": [times.values.tolist(), times.counts.tolist()],
        "units": [[unit, count, times.sums[unit]] for unit, count in times.units.items()],
        "wild_times": times.wild,
    }


def _partial_from(saved: Any, snapshots: list[bytes], name: str, task: Task) -> Partial:
    result = Partial(list(map(from_bytes, snapshots)), name, *saved["counts"])
    result.folds_used = {fold for fold, model in enumerate(result.models) if model.classes}
    result.readings = {piece: _readings(own) for piece, own in saved["readings"].items()}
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
