"""Opens any source, and reads it as rows."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.cells.text_column import BLANK_MARKERS, MISSING_MARKERS, TextColumn
from stream_nb.engine.engine import Clock
from stream_nb.errors import SourceError, StateError
from stream_nb.location import Location
from stream_nb.notices import Notices
from stream_nb.records import arrays
from stream_nb.schema import Reading, Schema, fold
from stream_nb.schema.batches import BatchExecutor, ReadBatch
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.checks import Checks
from stream_nb.schema.converting import Cells
from stream_nb.schema.rows import RowExecutor
from stream_nb.schema.schema import USUAL
from stream_nb.sources.dicts import DictFeed, read_group
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.rows import Rows
from stream_nb.sources.transport.feed import (
    RawBatch,
    SourceKind,
    new_source_remedy,
    saved_count,
)
from stream_nb.sources.transport.opening import Source as Source
from stream_nb.sources.transport.opening import open_feed

BATCHES_AHEAD = 2  # With one, each thread waits out the other's slow turns.
_DESCRIPTIONS = {
    SourceKind.TEXT: "a text file",
    SourceKind.TABLE: "a Parquet or Arrow file",
    SourceKind.PIPE: "a pipe or an iterable",
    SourceKind.KAFKA: "a Kafka topic",
}


class Reader:
    """Reads a source once, in constant memory: `for rows in Reader(path, options)`.

    A bad record raises `SourceError`, after the rows before it have been yielded.

    Parameters
    ----------
    source
        A path or URI of CSV, TSV or JSON Lines (each also compressed), Parquet or Arrow; "-" for
        standard input; "kafka://HOST:PORT/TOPIC"; an iterable of dicts; or a
        `pyarrow.RecordBatchReader`, which is read as a Parquet file would be.
    options
        Which columns are the label, the id and the time, and how to read the rest.
    readings
        Imposes how columns are read and spelled, such as another reader's `readings`. A column
        that it names may be absent.
    only_readings
        Ignore any column that neither `readings` nor the options name.
    filesystem
        The `pyarrow.fs.FileSystem` that holds the path.
    row_groups
        The part of a Parquet file to read.
    follow
        Wait for more records at the end of a file or a topic.
    kafka
        The Kafka client's own settings.
    stop
        Reading ends soon after this event is set.
    constants
        Columns to add to each record that lacks them, as the text of a CSV cell or None.
    schema
        A model's, with the options already applied to it, as `resolve` gives it.
    notices
        Collects the warnings, perhaps on another thread. By default they go to the `stream_nb`
        logger.
    check_names
        Complain of an option that names no column.

    Examples
    --------
    >>> from stream_nb.sources import Reader, ReadOptions
    >>> records = [{"mass": 150, "kind": "apple"}, {"mass": 20, "kind": "plum"}]
    >>> for rows in Reader(records, ReadOptions(label="kind")):
    ...     print(rows.features.to_pydict(), rows.labels.to_pylist())
    {'mass': [150.0, 20.0]} ['apple', 'plum']
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions | None = None,
        *,
        readings: Mapping[str, Reading] | None = None,
        only_readings: bool = False,
        filesystem: pa.fs.FileSystem | None = None,
        row_groups: Sequence[int] | None = None,
        follow: bool = False,
        kafka: Mapping[str, Any] | None = None,
        stop: threading.Event | None = None,
        constants: Mapping[str, str | None] | None = None,
        schema: Schema | None = None,
        notices: Notices | None = None,
        check_names: bool = True,
    ) -> None:
        self.options, self.notices = options or ReadOptions(), notices or Notices()
        self._constants = constants or {}
        schema = schema or self.options.applied_to(USUAL)
        schema = schema.with_readings(readings) if readings else schema
        schema = replace(schema, is_closed=True) if only_readings else schema
        if isinstance(source, str | os.PathLike | Location | pa.RecordBatchReader):
            self.feed = open_feed(
                source,
                self.options,
                [name for name in schema.expected if name not in self._constants],
                filesystem=filesystem,
                row_groups=row_groups,
                follow=follow,
                kafka=kafka or {},
                notices=self.notices,
            )
        else:
            self.feed = DictFeed(source)
        self.feed.stop, self.feed.notices = stop or threading.Event(), self.notices
        self._begin(Catalog(schema, self.feed, self.notices), check_names)

    def _begin(self, catalog: Catalog, check_names: bool) -> None:
        self.catalog, self.checks = catalog, Checks(catalog, checks_names=check_names)
        self._batches = batches = BatchExecutor(catalog, self.checks)
        self._rows = rows = RowExecutor(catalog, self.checks)
        self.feed.times_of = lambda batch: batches.times_ahead(batch.columns, batch.size)
        # Gives the features, the label, the id and the time of a record, or else a `RecordError`.
        self.read_dict, self.read_parts = rows.read, rows.read_parts
        self.read_weight, self.mark, self.undo = rows.read_weight, rows.mark, rows.undo

    def use(self, schema: Schema) -> None:
        """Read the rest with another schema. What is known of how the source is written stays."""
        catalog = Catalog(schema, self.feed, self.notices)
        catalog.decimal, catalog.dates = self.catalog.decimal or catalog.decimal, self.catalog.dates
        self._begin(catalog, check_names=False)

    @property
    def name(self) -> str:
        """The source as it may be shown: a URI is without its credentials."""
        return self.feed.name

    @property
    def readings(self) -> dict[str, Reading]:
        """How each column met so far is read, the label's included."""
        return dict(self.catalog.readings)

    def check_dates(self, clock: Clock, times: np.ndarray | float | None) -> None:
        """Let a clock refuse times that this has read, if they were written as dates."""
        if self.catalog.dates.compact is False or clock.counting or times is None:
            return
        if np.isfinite(times).any():
            clock.check_dates()

    @property
    def takes_dicts(self) -> bool:
        """Whether the source is an iterable of dicts, which `dicts` gives one at a time."""
        return isinstance(self.feed, DictFeed)

    def __iter__(self) -> Iterator[Rows]:
        for rows in self._read_all():
            if rows:
                good = min(rows.faults, default=len(rows))
                if good:
                    yield from (rows[:good] if rows.faults else rows).in_parts()
                if rows.faults:
                    raise rows.error(good, rows.faults[good])

    def batches(self, *, ahead: bool = True) -> Generator[Rows | None, None, None]:
        """Rows with their bad records included, and None now and then while nothing arrives.

        With `ahead`, the next batches are read on another thread meanwhile. A batch may be empty.
        """
        with closing(self._read_all()) as batches, ThreadPoolExecutor(1) as pool:
            if self.feed.live or not (ahead and self.feed.replayable):
                yield from batches
                return
            upcoming = deque(pool.submit(list, islice(batches, 1)) for _ in range(BATCHES_AHEAD))
            while ready := upcoming.popleft().result():
                upcoming.append(pool.submit(list, islice(batches, 1)))
                yield from ready

    def dicts(self) -> Iterator[Mapping[str, Any]]:
        """The records of an iterable as they are. None is taken from it after `stop` is set."""
        assert isinstance(self.feed, DictFeed)
        if isinstance(self.feed.records, Sequence) and not self.feed.stop.is_set():
            self._rows.sample(self.feed.records)
        yield from self.feed
        if not self.feed.stop.is_set():
            self.checks.finish()

    def bookmark(self, rows: Rows | None = None, done: int = 0) -> Callable[[], dict[str, Any]]:
        """Gives, as JSON, the state after `done` of a batch's rows.

        Without a batch it is the state before any, or after the dicts read so far. The function
        may be called later and on any thread. The work waits until then, since a position costs
        a checksum.
        """
        feed, expired, start = self.feed, self.feed.expired_offsets, self.feed.start
        columns = self.catalog.bookmark({}) if rows is None else rows.batch.columns_state
        batch = rows.batch if rows is not None and feed.replayable else None
        if batch is not None and batch.expired_offsets is not None:
            expired = batch.expired_offsets
        return lambda: {
            "kind": feed.kind.value,
            "columns": columns(done),
            "expired_offsets": expired,
            "position": start if batch is None else batch.position(done),
        }

    def restore(self, state: Mapping[str, Any], *, new_source: bool = False) -> None:
        """Go on from a bookmark. A `new_source` is read from its start, with the same readings."""
        self.feed.expired_offsets = saved_count(state["expired_offsets"])
        if new_source:
            self.catalog.restore({**state["columns"], "sampled": False})
            return
        kind = SourceKind(state["kind"])
        if kind != self.feed.kind:
            raise StateError(
                f"the checkpoint was made from {_DESCRIPTIONS[kind]}, and {self.name} is "
                f"{_DESCRIPTIONS[self.feed.kind]}; {new_source_remedy()}"
            )
        self.catalog.restore(state["columns"])
        if state["position"] is not None:
            self.feed.check_position(state["position"])
        self.feed.start = state["position"]

    def _read_all(self) -> Generator[Rows | None, None, None]:
        if isinstance(self.feed, DictFeed):
            for raw, records in self.feed.groups(self.dicts()):
                read = read_group(
                    self.read_dict, self.read_weight, self.catalog, records, raw.faults
                )
                yield self._as_rows(raw, read)
            return
        with closing(self.feed.batches()) as batches:
            for batch in batches:
                yield None if batch is None else self._as_rows(batch, self._read(batch))
        self.checks.finish()

    def _as_rows(self, raw: RawBatch, read: ReadBatch) -> Rows:
        raw.columns_state = self.catalog.bookmark(self._batches.first_rows)
        return Rows(self.name, raw, np.arange(raw.size), *read)

    def _read(self, batch: RawBatch) -> ReadBatch:
        if self._constants:
            own = set(map(fold, batch.columns))
            for name, text in self._constants.items():
                if fold(name) not in own:
                    batch.columns[name] = _constant(text, batch.size)
        try:
            return self._batches.read(batch.columns, batch.size, batch.faults)
        except pa.ArrowException as error:
            raise SourceError(f"{self.name} cannot be read: {error}") from None


def _constant(text: str | None, size: int) -> Cells:
    """A constant has a null of its own, so "NA" is a string, as it is in Parquet."""
    if text in MISSING_MARKERS + BLANK_MARKERS:
        return arrays.from_strings([text]).take(arrays.from_numpy(np.zeros(size, np.int8)))
    return TextColumn.repeated(text or "", size)
