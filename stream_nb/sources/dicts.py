"""An iterable of dicts as a source. The row executor reads them, so that keys keep their types."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError, brief
from stream_nb.records import arrays
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema.batches import MOST_FILLED_IN, ReadBatch, seconds_in
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.rows import Record
from stream_nb.schema.values import as_cells, as_json_value, plain
from stream_nb.sources.transport.feed import Feed, Position, RawBatch, SourceKind

_BATCH_RECORDS = 4096
_REFUSED: Record = {}, None, None, None


class DictFeed(Feed):
    name, kind, replayable = "records", SourceKind.PIPE, False

    def __init__(self, records: Iterable[Mapping[str, Any]]) -> None:
        # These can be iterated, but give columns or keys.
        if isinstance(records, Mapping) or hasattr(records, "columns"):
            raise TypeError(
                f"a source is a path or an iterable of dicts, not a {type(records).__name__}: pass "
                "its rows as dicts, or use the model's batch methods, such as predict_learn_many"
            )
        self.records = records
        self.looks_ahead = isinstance(records, Sequence)
        self.live = not self.looks_ahead

    def check_position(self, position: Position) -> None:
        """Dicts cannot be read again, so a bookmark has no position in them."""

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        """Yield the records as they are. None is taken from the iterable after `stop` is set."""
        is_stopped = self.stop.is_set
        for record in () if is_stopped() else self.records:
            yield record
            if is_stopped():
                return

    def groups(self, records: Iterator[Any]) -> Iterator[tuple[RawBatch, list[Any]]]:
        """Only a list is read ahead, since an iterator may have to wait."""
        done = 0
        while group := list(islice(records, _BATCH_RECORDS if self.looks_ahead else 1)):
            yield _raw_batch(group, done), group
            done += len(group)


def _raw_batch(records: list[Any], before: int) -> RawBatch:
    places = {"line": np.arange(before + 1, before + 1 + len(records))}
    return RawBatch(
        len(records), {}, places, lambda row: as_text(records[row]), lambda _: {}, records=records
    )


def as_text(record: Mapping[Any, Any]) -> str:
    """Write a record that was refused, as JSON where it can be."""
    try:
        return json.dumps(dict(record), default=as_json_value)
    except (TypeError, ValueError, RecursionError):
        return brief(record)


def read_group(
    read: Callable[[Any], Record],
    weigh: Callable[[Any], float | None],
    catalog: Catalog,
    records: list[Any],
    faults: dict[int, str],
) -> ReadBatch:
    """Read some dicts as one batch. A refused one keeps its row, and its reason is in `faults`."""
    rows = []
    for row, record in enumerate(records):
        try:
            rows.append((*read(record), weigh(record)))
        except RecordError as error:
            rows.append((*_REFUSED, None))
            faults[row] = error.reason
    schema = catalog.schema
    features, labels, ids, times, weights = zip(*rows, strict=True)
    cells = schema.label_time and as_cells(
        [
            None if row in faults else plain(x.get(schema.label_time))
            for row, x in enumerate(records)
        ]
    )
    return ReadBatch(
        _frame(features, list(catalog.features)),
        None if schema.label is None else arrays.from_keys(labels),
        None if schema.id is None else arrays.from_keys(ids),
        None if schema.time is None else np.array(times, float),
        pa.array(weights, pa.float64()) if catalog.has_weights else None,
        seconds_in(catalog, schema.label_time, cells, len(records), faults),
    )


def _frame(
    records: Sequence[Mapping[Any, Any]], names: list[Any]
) -> pa.RecordBatch | SparseRecords:
    """Return the records as a file's would be, if Arrow can hold every key and value unchanged."""
    if len(names) <= MOST_FILLED_IN and all(type(name) is str for name in names):
        columns = {name: arrays.from_keys([x.get(name) for x in records]) for name in names}
        if not any(isinstance(column, np.ndarray) for column in columns.values()):
            return arrays.as_batch(columns, len(records))
    return SparseRecords.of(records)
