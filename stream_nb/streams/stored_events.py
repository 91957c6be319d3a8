"""Waiting events and ids as Arrow. Keys and values keep their types, whatever they are."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import Refusal, SnapshotError, brief
from stream_nb.records import arrays
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.streams.events import Kind, by_type

Row = dict[str, Any]

# Batches keep a checkpoint's memory flat. They are not smaller, since each takes many calls that
# give up the GIL, and beside a busy thread every one of those waits its turn to get it back.
_BATCH_EVENTS, _BATCH_IDS = 8192, 65_536
_VALUE_FIELDS = "float", "integer", "boolean", "string", "json"
_NUMBERS: dict[str, type] = {
    "number": np.int64,
    "served": np.int64,
    "time": np.float64,
    **dict.fromkeys(["classes", "likeliest", "decided", "majority", "previous"], np.int32),
}
_PROBABILITIES: dict[str, type] = {"probabilities": np.float64, "rounded": np.float32}


def event_batches(rows: Iterable[Row]) -> Iterator[pa.RecordBatch]:
    for chunk in _chunks(rows, _BATCH_EVENTS):

        def column(name: str, chunk: list[Row] = chunk) -> list[Any]:
            return list(map(itemgetter(name), chunk))

        columns = {name: _values(column(name)) for name in ("id", "label")}
        columns["features"] = _features([features or {} for features in column("features")])
        columns["note"] = pa.array([row.get("note") for row in chunk], pa.binary())
        for name, kind in _NUMBERS.items():
            columns[name] = arrays.from_numpy(np.array(column(name), kind))
        for is_rounded, (name, kind) in enumerate(_PROBABILITIES.items()):
            parts = [r["probabilities"] if r["is_rounded"] == is_rounded else b"" for r in chunk]
            numbers: np.ndarray = np.frombuffer(b"".join(parts), kind)
            lengths = np.fromiter(map(len, parts), np.int64) // numbers.itemsize
            columns[name] = _lists(lengths.tolist(), arrays.from_numpy(numbers))
        yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def event_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        columns = {name: _python_values(batch[name]) for name in ("id", "label")}
        columns |= {
            name: batch[name].to_pylist() for name in {*_NUMBERS, "note"} & set(batch.schema.names)
        }
        items = batch["features"].values
        pairs = list(zip(*map(_python_values, items.flatten()), strict=True))
        columns["features"] = [
            {name: value for name, value in pairs[span] if value is not None}
            for span in _spans(batch["features"])
        ]
        exact, rounded = (
            [numbers[span].tobytes() for span in _spans(batch[name])]
            for name, kind in _PROBABILITIES.items()
            for numbers in [arrays.to_numpy(batch[name].values, kind, 0)]
        )
        columns["probabilities"] = list(map(max, exact, rounded))
        columns["is_rounded"] = list(map(bool, rounded))
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def id_batches(pairs: Iterable[tuple[Any, bool]]) -> Iterator[pa.RecordBatch]:
    # Flattened, since a list of so many pairs would set off the garbage collector.
    for chunk in _chunks(chain.from_iterable(pairs), 2 * _BATCH_IDS):
        ids, were_silent = chunk[0::2], chunk[1::2]
        columns = [_values(ids), arrays.from_numpy(np.frombuffer(bytes(were_silent), bool))]
        yield pa.RecordBatch.from_arrays(columns, ["id", "was_silent"])


def id_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, bool]]:
    for batch in batches:
        yield from zip(_python_values(batch["id"]), batch["was_silent"].to_pylist(), strict=True)


def _chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def _lists(lengths: Iterable[int], items: pa.Array) -> pa.Array:
    offsets = np.cumsum([0, *lengths], dtype=np.int64)
    return pa.LargeListArray.from_arrays(arrays.from_numpy(offsets), items)


def _spans(lists: pa.Array) -> list[slice]:
    return [slice(*ends) for ends in pairwise(lists.offsets.to_pylist())]


def _features(records: list[dict[Any, Any]]) -> pa.Array:
    parts = records, map(dict.values, records)
    columns = [_values(list(chain.from_iterable(part))) for part in parts]
    return _lists(map(len, records), pa.StructArray.from_arrays(columns, ["name", "value"]))


def _values(values: list[Any]) -> pa.Array:
    """A struct with a field for each type, of which at most one is set."""
    kinds, floats, integers, flags, offsets, text = by_type(values)
    is_other = kinds == Kind.UNTYPED.value
    others = [json.dumps(_to_json(values[row])) for row in np.flatnonzero(is_other).tolist()]
    columns = [
        arrays.from_numpy(floats, kinds == Kind.FLOAT.value),
        arrays.from_numpy(integers, kinds == Kind.WHOLE.value),
        arrays.from_numpy(flags, kinds == Kind.FLAG.value),
        arrays.from_offsets(offsets, text, kinds == Kind.STRING.value),
        arrays.from_strings(others).take(arrays.from_numpy(np.cumsum(is_other) - 1, is_other))
        if others
        else pa.nulls(len(values), pa.string()),
    ]
    return pa.StructArray.from_arrays(columns, _VALUE_FIELDS)


def _python_values(column: pa.Array) -> list[Any]:
    values: list[Any] = [None] * len(column)
    for name in _VALUE_FIELDS:
        present = column.field(name).drop_null().to_pylist()
        if name == "json":
            present = [_from_json(json.loads(text)) for text in present]
        rows = np.flatnonzero(arrays.is_valid(column.field(name))).tolist()
        for row, value in zip(rows, present, strict=True):
            values[row] = value
    return values


def _to_json(value: Any) -> Any:
    if isinstance(value, list):
        return {"list": list(map(_to_json, value))}
    if isinstance(value, dict):
        return {"object": [[_to_json(name), _to_json(item)] for name, item in value.items()]}
    if isinstance(value, float | np.floating | Decimal):
        return float(value)
    try:
        return encode(value)
    except (Refusal, SnapshotError):
        _warn_unsaved(type(value).__name__)
        return None


def _from_json(node: Any) -> Any:
    match node:
        case {"list": list(items)}:
            return list(map(_from_json, items))
        case {"object": list(items)}:
            return {_from_json(name): _from_json(item) for name, item in items}
    return decode(node)


@cache
def _warn_unsaved(kind: str) -> None:
    logging.getLogger("stream_nb").warning(
        "a waiting event has a value of type %s, which its checkpoint cannot hold and leaves out",
        brief(kind),
    )
