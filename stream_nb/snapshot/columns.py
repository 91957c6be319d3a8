"""The columns of a snapshot, and the checksum that covers them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.records.arrays import from_numpy, from_strings, is_valid, to_numpy
from stream_nb.stores.spelling import KEY_TYPES, portable_spelling

METADATA_KEY = b"stream_nb"
CLASSES = "classes"  # the `statistic` of the rows that hold the classes' weights

NUMBERS = ("weight", "mean", "mean_low", "m2")
# `value` is plain text. The other text columns repeat a few strings, and are dictionaries.
TEXTS = (
    "view",
    "part",
    "family",
    "statistic",
    "feature",
    "feature_type",
    "value",
    "value_type",
    "label",
    "label_type",
)


def part_names(names: Iterable[Hashable]) -> list[str]:
    """A distinct string for each of an engine's blocks."""
    texts: list[str] = []
    for name in names:
        text = name if isinstance(name, str) else portable_spelling(name)
        while text in texts:
            text += "'"
        texts.append(text)
    return texts


def large_strings(offsets: np.ndarray, text: np.ndarray | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def strings_of(texts: Iterable[str]) -> pa.Array:
    return from_strings(list(texts)).cast(pa.large_string())


TYPE_NAMES = strings_of(KEY_TYPES)


def text_parts(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets, from 0, and the bytes of a large_string array."""
    if not len(strings):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int64, strings.offset + len(strings) + 1)[strings.offset :]
    data = np.frombuffer(text or b"", np.uint8)[ends[0] : ends[-1]]
    return ends - ends[0] if ends[0] else ends, data


class Coded:
    """A text column in the one form that is hashed and saved, however it arrived.

    `words` are its distinct strings, sorted. `codes` has each row's place in them, or -1 for null,
    in the narrowest integers that hold them.
    """

    def __init__(self, codes: np.ndarray, words: pa.Array) -> None:
        """`words` may be in any order, and repeat, but each has to be used."""
        self.words = pc.unique(words).sort() if len(words) > 1 else words
        dtype = np.min_scalar_type(-len(self.words) - 1)
        if not self.words.equals(words):
            places = to_numpy(pc.index_in(words, self.words), np.int32, -1)
            codes = np.append(places, -1).astype(dtype)[codes]
        self.codes = codes.astype(dtype, copy=False)

    @classmethod
    def of(cls, column: pa.Array) -> Coded:
        if not pa.types.is_dictionary(column.type):
            column = column.cast(pa.large_string()).dictionary_encode()
        codes = to_numpy(column.indices, np.dtype(str(column.type.index_type)).type, -1)
        return cls(codes, column.dictionary.cast(pa.large_string()))

    def to_arrow(self) -> pa.Array:
        valid = self.codes >= 0
        indices = from_numpy(self.codes if valid.all() else np.maximum(self.codes, 0), valid)
        return pa.DictionaryArray.from_arrays(indices, self.words, safe=False)

    def word_at(self, row: int) -> str | None:
        return None if self.codes[row] < 0 else self.words[int(self.codes[row])].as_py()


def checksum(header: dict[str, Any], coded: dict[str, Coded], plain: dict[str, pa.Array]) -> str:
    """SHA-256 of what a snapshot says, whatever its chunks, padding and integer widths are."""
    digest = hashlib.sha256()

    def feed(*arrays: Any) -> None:
        for array in arrays:
            data = memoryview(array).cast("B") if len(array) else b""
            digest.update(len(data).to_bytes(8, "little"))
            digest.update(data)

    feed(json.dumps({k: v for k, v in header.items() if k != "checksum"}, sort_keys=True).encode())
    for name in TEXTS + NUMBERS:
        if name in coded:
            feed(coded[name].codes, *text_parts(coded[name].words))
            continue
        feed(np.packbits(is_valid(plain[name])))
        present = plain[name].drop_null()
        feed(*text_parts(present) if name == "value" else [to_numpy(present, np.float64, 0)])
    return digest.hexdigest()
