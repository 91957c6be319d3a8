"""Bytes and tables of numbers as short strings, for the JSON of a checkpoint."""

from __future__ import annotations

import base64
import zlib

import numpy as np


def deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def inflated(text: str, most_bytes: int = 1 << 24) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(base64.b64decode(text), most_bytes + 1)
    except zlib.error as error:
        raise ValueError(f"its packed numbers are damaged: {error}") from None
    if not inflater.eof:
        raise ValueError("its packed numbers are cut short or too long")
    return data


def packed(table: np.ndarray) -> str:
    """Eight-byte numbers, regrouped so that like bytes stand together and compress."""
    planes = (
        np.ascontiguousarray(table, table.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 8)
    )
    return deflated(planes.T.tobytes())


def unpacked(text: str, dtype: str, rows: int, most_columns: int) -> np.ndarray:
    planes = np.frombuffer(inflated(text, 8 * rows * most_columns), np.uint8).reshape(8, -1)
    return planes.T.copy().view("<" + dtype).astype(dtype).reshape(rows, -1)
