"""Between NumPy and Arrow through buffers, and from any Arrow layout to a plain one.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas wherever it is installed, which
takes longer than reading most files.
"""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

# Casts toward a plain layout. Views go by way of the type that cannot overflow.
_CASTS = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.float16(): pa.float32(),
}
TICKS = pa.TimestampType, pa.DurationType
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(valid: np.ndarray | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else _bits(valid)


def _unpack(bits: pa.Buffer, array: pa.Array) -> np.ndarray:
    flags = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
    return flags[array.offset : array.offset + len(array)].view(bool)


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [_validity(valid), data])


def from_offsets(
    offsets: np.ndarray, text: np.ndarray | bytes, valid: np.ndarray | None = None
) -> pa.Array:
    buffers = [_validity(valid), pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def from_strings(strings: Sequence[str]) -> pa.Array:
    encoded = [string.encode() for string in strings]
    return from_offsets(np.cumsum([0, *map(len, encoded)], dtype=np.int32), b"".join(encoded))


def from_keys(keys: Sequence[Any]) -> pa.Array | np.ndarray:
    """Return values as an Arrow array or, if that would change any, as Python objects."""
    kinds = set(map(type, keys)) - {type(None)}
    valid = np.array([key is not None for key in keys])
    with contextlib.suppress(OverflowError, UnicodeError):
        if not kinds:
            return pa.nulls(len(keys))
        if kinds == {str}:
            return from_offsets(*string_parts(from_strings([key or "" for key in keys])), valid)
        if kinds in ({int}, {bool}, {float}):
            return from_numpy(np.array([key or 0 for key in keys], kinds.pop()), valid)
    return np.fromiter(keys, object, len(keys))


def take(array: pa.Array, places: np.ndarray) -> pa.Array:
    """Return the values at these places, with null where a place is -1."""
    return array.take(from_numpy(places, places >= 0))


def as_doubles(numbers: pa.Array) -> pa.Array:
    """Even a cast that does nothing makes the thread queue for the GIL again."""
    return numbers if numbers.type == pa.float64() else numbers.cast(pa.float64(), safe=False)


def to_seconds(times: pa.Array) -> np.ndarray:
    """Return timestamps or durations as seconds, with NaN for null."""
    ticks = as_doubles(times.view(pa.int64()))
    return to_numpy(ticks, np.float64, np.nan) / _TICKS_PER_SECOND[times.type.unit]


def to_list(keys: pa.Array | np.ndarray) -> list[Any]:
    return keys.tolist() if isinstance(keys, np.ndarray) else decoded(keys).to_pylist()


def decoded(keys: pa.Array) -> pa.Array:
    return keys.dictionary_decode() if pa.types.is_dictionary(keys.type) else keys


def most_distinct(keys: pa.Array | np.ndarray) -> int:
    """Return a bound on the number of distinct keys."""
    return len(keys.dictionary if isinstance(keys, pa.DictionaryArray) else encoded(keys)[0])


def encoded(keys: pa.Array | np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the distinct keys, and each row's place among them. A missing one has -1."""
    if isinstance(keys, np.ndarray):
        places: dict[Any, int] = {}
        codes = [-1 if key is None else places.setdefault(key, len(places)) for key in keys]
        return list(places), np.array(codes, np.int32)
    dictionary = decoded(keys).dictionary_encode()
    return dictionary.dictionary.to_pylist(), to_numpy(dictionary.indices, np.int32, -1)


def as_batch(columns: Mapping[str, pa.Array], size: int) -> pa.RecordBatch:
    """Records may have no features, and the batch must still have its rows."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    return pa.RecordBatch.from_arrays([pa.nulls(size)], [""]).select([])


def is_valid(array: pa.Array | np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return np.array([key is not None for key in array], bool)
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _unpack(array.buffers()[0], array)


def to_numpy(array: pa.Array, dtype: type, fill: float) -> np.ndarray:
    """The values of an array of that type, with `fill` in place of nulls."""
    if array.null_count == len(array):
        return np.full(len(array), fill, dtype)
    values: np.ndarray = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))
    values = values[array.offset :]
    return np.where(is_valid(array), values, fill).astype(dtype) if array.null_count else values


def string_parts(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes behind a string array."""
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int32, strings.offset + len(strings) + 1)
    return ends[strings.offset :], np.frombuffer(text or b"", np.uint8)


def plain_array(array: pa.Array) -> pa.Array:
    """The same values in one of the few layouts that the rest of the package handles.

    No view, run-end encoding or extension type is left at any depth, and no null within a
    dictionary. Offsets are of 32 bits wherever that is enough. A plain array is returned as it is.
    """
    kind = array.type
    if pa.types.is_primitive(kind) and not pa.types.is_float16(kind):
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return _without_extension(array)
    if pa.types.is_run_end_encoded(kind):
        ends = to_numpy(array.run_ends.cast(pa.int64()), np.int64, 0)
        runs = ends.searchsorted(np.arange(array.offset, array.offset + len(array)), "right")
        return plain_array(array.values).take(from_numpy(runs))
    if pa.types.is_dictionary(kind):
        return _plain_dictionary(array)
    if isinstance(kind, _LISTS) and not pa.types.is_map(kind):
        return _plain_list(array)
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = [plain_array(array.field(place)) for place in range(kind.num_fields)]
        names = [field.name for field in kind]
        return pa.StructArray.from_arrays(fields, names, mask=array.is_null())
    if pa.types.is_fixed_size_binary(kind):
        return plain_array(array.cast(pa.large_binary()))
    if kind in _CASTS:
        with contextlib.suppress(pa.ArrowInvalid):  # It holds over 2 GiB.
            return plain_array(array.cast(_CASTS[kind]))
    return array


def plain_type(kind: pa.DataType) -> pa.DataType:
    return plain_array(pa.nulls(0, kind)).type


def _without_extension(array: pa.ExtensionArray) -> pa.Array:
    storage = plain_array(array.storage)
    if array.type.extension_name == "arrow.bool8":
        return storage.cast(pa.bool_())
    if array.type.extension_name == "arrow.uuid":
        texts = [str(uuid.UUID(bytes=raw)) if raw else "" for raw in storage.to_pylist()]
        return from_offsets(*string_parts(from_strings(texts)), is_valid(storage))
    return storage


def _plain_dictionary(array: pa.DictionaryArray) -> pa.Array:
    given, indices = array.dictionary, array.indices
    values = plain_array(given)
    if values.type.num_fields or pa.types.is_dictionary(values.type) or values.type == pa.null():
        return values.take(indices)
    if values.null_count:
        valid = is_valid(values)
        places = from_numpy(np.maximum(np.cumsum(valid) - 1, 0), valid)
        indices, values = places.take(indices).cast(indices.type), values.drop_null()
    return array if values is given else pa.DictionaryArray.from_arrays(indices, values)


def _plain_list(array: pa.Array) -> pa.Array:
    given = array.flatten()
    values = plain_array(given)
    if values is given and pa.types.is_list(array.type):
        return array
    lengths = to_numpy(array.value_lengths().cast(pa.int64()), np.int64, 0)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    if len(values) >> 31:
        return pa.LargeListArray.from_arrays(from_numpy(offsets), values, mask=array.is_null())
    offsets = offsets.astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), values, mask=array.is_null())
