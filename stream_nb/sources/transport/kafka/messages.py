"""Messages as columns, and their values as batches of records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from stream_nb.cells.scanners import Scan, Tag, scan_json
from stream_nb.cells.text_column import TextColumn
from stream_nb.records import arrays
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.transport import chunks
from stream_nb.sources.transport.feed import RawBatch
from stream_nb.sources.transport.kafka.registry import Registry, Unreadable
from stream_nb.sources.transport.kafka.unpacking import Unpacker, as_lines
from stream_nb.sources.transport.text_feed import scanned_batch

KEY, TIMESTAMP = "kafka.key", "kafka.timestamp"


@dataclass
class Messages:
    """Arrays of one length. The keys are None unless an option asks for them."""

    partitions: np.ndarray
    offsets: np.ndarray
    epochs: np.ndarray  # of the leader that took each, or -1
    times: np.ndarray  # in seconds, or NaN
    texts: np.ndarray  # the bytes that hold each value, mostly among others
    starts: np.ndarray
    sizes: np.ndarray
    keys: np.ndarray | None  # as they came
    key_texts: np.ndarray | None

    @classmethod
    def joined(cls, parts: Sequence[Messages]) -> Messages:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        joined: list[Any] = [None if c[0] is None else np.concatenate(c) for c in columns]
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | np.ndarray) -> Messages:
        columns: list[Any] = [None if c is None else c[rows] for c in vars(self).values()]
        return Messages(*columns)

    def by_partition(self) -> Iterator[tuple[int, Messages]]:
        """The client delivers long runs of one partition."""
        starts = np.flatnonzero(np.diff(self.partitions, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(self)]):
            yield int(self.partitions[start]), self[start:stop]


class Decoder:
    """A decoder makes records of messages. `times_of` reads the column that is their time."""

    def __init__(
        self, registry: Registry, options: ReadOptions, times_of: Callable[[RawBatch], np.ndarray]
    ) -> None:
        self._registry, self._times_of = registry, times_of
        self._has_keys = any(name == KEY for _, name in options.named())
        self._key_is_id, self._has_timestamps = options.id == KEY, options.time == TIMESTAMP
        self._has_time_field = options.time not in (None, TIMESTAMP)

    def read(self, deliveries: Iterable[list[Any]], most: int) -> tuple[Messages, list[Any]]:
        """Split at most `most` events into messages and errors, which include partitions' ends."""
        unpacker = Unpacker(most, self._registry, self._has_keys, not self._has_time_field)
        for events in deliveries:
            unpacker.add(events)
            events.clear()  # before the next are made
        messages = Messages(*unpacker.columns())
        if self._has_time_field:
            for batch, part, lines in _scanned(messages):
                part.times[lines] = self._times_of(batch)
        return messages, unpacker.errors

    def batches(self, messages: Messages) -> Iterator[tuple[RawBatch, Messages, np.ndarray]]:
        """Each batch, the messages that it covers, and which of those are its records."""
        for batch, part, lines in _scanned(messages):
            batch.places = {"partition": part.partitions[lines], "offset": part.offsets[lines]}
            for row in batch.faults:
                if isinstance(value := part.texts[lines[row]], Unreadable):
                    batch.faults[row] = value.reason
            if part.keys is not None and part.key_texts is not None:
                batch.keys = part.keys[lines] if self._key_is_id else None
                # A key says no more of its type than a cell of CSV does.
                keys = TextColumn.from_arrow(arrays.from_strings(part.key_texts[lines].tolist()))
                tags = (keys.ends > keys.starts) * np.uint8(Tag.BARE)
                batch.columns[KEY] = replace(keys, tags=tags)
            if self._has_timestamps:
                times = part.times[lines]
                seconds = arrays.from_numpy(times, ~np.isnan(times))
                batch.columns[TIMESTAMP] = TextColumn.from_arrow(seconds)
            yield batch, part, lines


def _scanned(messages: Messages) -> Iterator[tuple[RawBatch, Messages, np.ndarray]]:
    """An empty value is a blank line, and makes no record."""
    ends, start = np.cumsum(messages.sizes + 1), 0
    while start < len(messages):
        # In even parts, as a small remainder would cost nearly as much as a full batch.
        left = int(ends[-1] - ends[start])
        share = left // max(left // chunks.CHUNK_BYTES, 1)
        part = messages[start : int(np.searchsorted(ends, ends[start] + share, "right"))]
        scan = Scan(as_lines(part.texts, part.starts, part.sizes), True)
        batch = scanned_batch(scan, scan_json(scan), {}, lambda done: {})
        yield batch, part[: scan.line], scan.records()[2]
        start += scan.line
