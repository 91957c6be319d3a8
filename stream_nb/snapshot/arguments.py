"""A model's constructor arguments as JSON, with every key keeping its type."""

from __future__ import annotations

import json
from typing import Any

from stream_nb.families.family import Family, from_settings
from stream_nb.stores.spelling import MAX_KEY_DEPTH, portable_spelling

_MAX_DEPTH = MAX_KEY_DEPTH + 4


def encode(value: Any) -> Any:
    if isinstance(value, Family):
        return {name: encode(setting) for name, setting in value.to_settings().items()}
    if isinstance(value, dict):
        return {"items": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    return None if value is None else json.loads(portable_spelling(value))


def decode(node: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError("its settings are nested too deeply")
    match node:
        case {"family": str()}:
            return from_settings({name: decode(item, depth + 1) for name, item in node.items()})
        case {"items": list(items)}:
            return {decode(key, depth + 1): decode(item, depth + 1) for key, item in items}
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case list():
            return tuple(decode(item, depth + 1) for item in node)
    return node
