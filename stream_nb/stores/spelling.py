"""Keys as text: JSON for compound keys, and a (type, text) pair for snapshots."""

from __future__ import annotations

import itertools
import json
import math
import numbers
from collections.abc import Callable, Hashable
from decimal import Decimal
from json.encoder import encode_basestring_ascii
from typing import Any

import numpy as np

from stream_nb.errors import Refusal, SnapshotError, brief

MAX_KEY_BYTES = 1 << 20
MAX_KEY_DEPTH = 16
MAX_KEY_BITS = 1024
MAX_FOREIGN_KEYS = 1_000_000
FOREIGN_MARK = '{"object":'

# Hashable objects of other types match through one table, so that any two models agree on them.
_foreign_numbers: dict[Hashable, int] = {}
_foreign_keys: dict[int, Hashable] = {}
_serials = itertools.count()


def plain(key: Any) -> Any:
    """The built-in that equals `key` as a dict key, or else `key` itself."""
    if isinstance(key, np.bool_ | np.str_ | np.bytes_):
        return key.item()
    if isinstance(key, np.timedelta64 | int | float):
        return float(key) if isinstance(key, np.float64) else key
    if isinstance(key, numbers.Integral):
        return int(key)
    if isinstance(key, numbers.Real | Decimal):
        if not -1e300 < key < 1e300:  # type: ignore[operator]
            raise Refusal("is not finite")
        if float(key) == key:
            return float(key)
        return math.floor(key) if math.floor(key) == key else key
    return key


def spell(key: Any, *, canonical: bool, learning: bool, depth: int = 0) -> str:
    """JSON for a key. Keys that are equal in a dict have the same canonical spelling."""
    if isinstance(key, str):
        return encode_basestring_ascii(key)
    if type(key) in (int, float):  # as are most keys of pairs, which can be very many
        return _spell_number(key, canonical)
    if isinstance(key, tuple):
        if depth == MAX_KEY_DEPTH:
            raise Refusal(f"is nested past the limit of {MAX_KEY_DEPTH} levels")
        items, size = [], 0
        for item in key:
            items.append(spell(item, canonical=canonical, learning=learning, depth=depth + 1))
            size += len(items[-1]) + 1
            if size > MAX_KEY_BYTES:
                raise Refusal("is longer than the limit of 1 MiB")
        return f"[{','.join(items)}]"
    key = plain(key)
    if isinstance(key, bytes):
        return f'{{"bytes":"{key.hex()}"}}'
    if isinstance(key, int | float):
        return _spell_number(key, canonical)
    return f"{FOREIGN_MARK}{_foreign_number(key, learning)}}}"


def _spell_number(number: float, canonical: bool) -> str:
    if isinstance(number, float) and not math.isfinite(number):
        raise Refusal("is not finite")
    if isinstance(number, int) and number.bit_length() > MAX_KEY_BITS:
        raise Refusal(f"is longer than the limit of {MAX_KEY_BITS} bits")
    number = int(number) if canonical and number == int(number) else number
    return repr(number) if type(number) in (int, float) else json.dumps(number)


def _foreign_number(key: Any, learning: bool) -> int:
    if not isinstance(key, Hashable):
        advice = ". Only Text() takes a list" if isinstance(key, list) else ""
        raise Refusal(f"cannot be a key, as it is not hashable{advice}")
    if not learning or key in _foreign_numbers:
        return _foreign_numbers.get(key, -1)
    if len(_foreign_keys) >= MAX_FOREIGN_KEYS:
        raise Refusal(f"is past the limit of {MAX_FOREIGN_KEYS:,} keys of custom types")
    number = next(_serials)
    _foreign_keys[number] = key
    return _foreign_numbers.setdefault(key, number)


def unspell(text: str, *, trusted: bool = False) -> Hashable:
    """The key that `spell` wrote. Only trusted text may name an object of this process."""

    def build(node: Any, depth: int) -> Hashable:
        match node:
            case str() | int() | float():
                return node
            case list() if depth < MAX_KEY_DEPTH:
                return tuple(build(item, depth + 1) for item in node)
            case {"bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"object": int(number)} if trusted:
                return _foreign_keys[number]
        raise ValueError(f"{brief(text)} does not spell a key")

    return build(json.loads(text), 0)


def portable_spelling(key: Hashable) -> str:
    """The spelling of a key that has to outlive this process."""
    text = spell(key, canonical=False, learning=False)
    if FOREIGN_MARK in text:
        raise SnapshotError(
            f"cannot save the key {brief(key)}: snapshots carry str, int, bool, float, bytes "
            "and tuples of them"
        )
    return text


_READERS: dict[str, Callable[[str], Hashable]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": {"true": True, "false": False}.__getitem__,
    "bytes": bytes.fromhex,
    "tuple": unspell,
}
KEY_TYPES = tuple(_READERS)


def to_text(key: Hashable) -> tuple[int, str]:
    """A key's position in KEY_TYPES, and its text."""
    if type(key) is int:
        text = repr(key)
    else:
        text = key.hex() if isinstance(key, bytes) else portable_spelling(key)
    return KEY_TYPES.index(type(key).__name__), text


def from_text(key_type: int, text: str) -> Hashable:
    return _READERS[KEY_TYPES[key_type]](text)


def key_order(key: Any) -> tuple[str, Any]:
    """Sorts keys by type name, then value: the order in which tied labels win."""
    if isinstance(key, tuple):
        return "tuple", [key_order(item) for item in key]
    return type(key).__name__, key if isinstance(key, str | bytes | int | float) else repr(key)
