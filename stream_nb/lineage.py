"""What a model was built from, so that no record is learned twice."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stream_nb.errors import MergeError
from stream_nb.location import Location
from stream_nb.location.kinds import fingerprint_of
from stream_nb.options import Option

if TYPE_CHECKING:
    from stream_nb.sources import RawBatch

OPENING_RECORDS = 16
# Later records tell apart files that only begin alike. They come in runs, as a correction may
# have moved them a little.
_HASHED_ROWS = (*range(OPENING_RECORDS), *range(20, 24), *range(100, 104), *range(500, 504))


@dataclass(frozen=True)
class Shard:
    """A shard is one thing that was learned: a file, a stream, a frame or an earlier model."""

    key: str  # a file's fingerprint
    name: str
    opening: tuple[int, ...] | None = None
    """Short hashes of some of a file's early records, which stay when it grows or is compressed.

    It is empty where they are unknown, and None for what is no file.
    """

    @classmethod
    def of(cls, file: Location, first: RawBatch) -> Shard:
        """Describe a file that `Location.files` has listed, given its first records."""
        start, opening = zlib.crc32(json.dumps(file.partition, sort_keys=True).encode()), []
        with suppress(ValueError, OverflowError, pa.ArrowException):  # Python lacks such a value.
            for row in (row for row in _HASHED_ROWS if row < first.size):
                text = first.raw(row).encode(errors="replace")
                opening.append(zlib.crc32(text, start) & 0xFFFF)  # too short to give a record away
        return cls(file.fingerprint(), file.path, tuple(opening))

    @classmethod
    def of_snapshot(cls, data: bytes | pa.Buffer, name: str) -> Shard:
        return cls(fingerprint_of(pa.BufferReader(data), {}), name)

    @property
    def first(self) -> tuple[int, ...]:
        return (self.opening or ())[:OPENING_RECORDS]

    def goes_on_as(self, other: Shard) -> bool:
        """Say whether two files share any of their later records, or may do."""
        own, others = ((shard.opening or ())[OPENING_RECORDS:] for shard in (self, other))
        return not (own and others) or not set(own).isdisjoint(others)

    def resembles(self, other: Shard) -> bool:
        """Say whether two versions of one file share half of their first records, or may do."""
        fewer, more = sorted([self.first, other.first], key=len)
        shifts = Counter(i - j for i, x in enumerate(fewer) for j, y in enumerate(more) if x == y)
        # Where records repeat, any two files share them, so they must also come in the same order.
        have_repeats = shifts.total() > len(set(fewer) & set(more))
        return 2 * (max(shifts.values()) if have_repeats else shifts.total()) >= len(fewer)


class Lineage:
    """A lineage is a model's shards. A model's is never changed, but replaced."""

    def __init__(self, shards: Iterable[Shard] = ()) -> None:
        self._by_key: dict[str, Shard] = {}
        self._by_name: dict[str, list[Shard]] = {}
        self._by_first: dict[tuple[int, ...], list[Shard]] = {}
        for shard in shards:
            self.add(shard)

    def add(self, shard: Shard) -> None:
        self._by_key[shard.key] = shard
        if shard.opening is None:
            return
        self._by_name.setdefault(shard.name, []).append(shard)
        if len(set(shard.first)) > OPENING_RECORDS // 2:  # Fewer could be alike by chance.
            self._by_first.setdefault(shard.first, []).append(shard)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self._by_key.values())

    def __len__(self) -> int:
        return len(self._by_key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lineage) and self._by_key == other._by_key

    def __add__(self, shards: Iterable[Shard]) -> Lineage:
        """A shard takes the place of one with its key."""
        return Lineage({shard.key: shard for shard in [*self, *shards]}.values())

    def get(self, key: str) -> Shard | None:
        return self._by_key.get(key)

    def named(self, name: str) -> list[Shard]:
        return self._by_name.get(name, [])

    def find(self, shard: Shard) -> Shard | None:
        """Return a shard that has records in common with this one."""
        alike = filter(shard.goes_on_as, self._by_first.get(shard.first, []))
        same = self._by_key.get(shard.key) or next(alike, None)
        return same or next(filter(shard.resembles, self.named(shard.name)), None)

    def refuse_repeats(self, shards: Iterable[Shard]) -> None:
        """Refuse to learn a shard that is given twice, or has records of this lineage."""
        given: dict[str, Shard] = {}
        for shard in shards:
            if (held := self.find(shard)) and held.name == shard.name:
                fault = "is already in the model"
                if held.key != shard.key:
                    fault = "has changed, and the model holds an earlier version of it"
            elif twin := held or given.get(shard.key):
                how = "is the same shard as" if twin.key == shard.key else "has the records of"
                which = "the model already holds" if held else "is also given"
                fault = f"{how} {twin.name}, which {which}"
            else:
                given[shard.key] = shard
                continue
            ways = f"; {_afresh()}," if held and held.key != shard.key else "; leave it out,"
            raise MergeError(f"{shard.name} {fault}{ways} {_or_count_twice()}")

    def refuse_rewritten(self, files: Iterable[Location]) -> None:
        """Refuse a file of a partition that has been written again since it was learned."""
        beside = {file.path.rpartition("/")[0]: file for file in files if file.partition}
        for held in self:
            if (file := beside.get(held.name.rpartition("/")[0])) is None:
                continue
            old = file.at(held.name)
            if not old.has_content() or old.fingerprint() != held.key:
                raise MergeError(
                    f"the partition of {file.path} has been written again since the model learned "
                    f"{held.name}; {_afresh()}, {_or_count_twice()}"
                )

    def to_json(self) -> dict[str, Any]:
        return {
            key: {"name": shard.name, "opening": shard.opening}
            for key, shard in sorted(self._by_key.items())
        }

    @classmethod
    def from_json(cls, saved: Any) -> Lineage:
        """Return a snapshot's lineage, or else raise ValueError."""
        with suppress(TypeError, KeyError, AttributeError):
            return cls(
                Shard(key, x["name"] + "", None if x["opening"] is None else tuple(x["opening"]))
                for key, x in saved.items()
            )
        raise ValueError("its list of shards is malformed")


def _afresh() -> str:
    return f"train on all the files with no base, which {Option('cache')} makes quick"


def _or_count_twice() -> str:
    return f"or pass {Option('allow_duplicates')} to count its records twice"
