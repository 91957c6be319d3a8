"""Between NumPy and Arrow through buffers.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas wherever it is installed, which
takes longer than reading most files.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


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


def is_valid(array: pa.Array) -> np.ndarray:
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
