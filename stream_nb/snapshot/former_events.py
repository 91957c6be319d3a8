"""The waiting events and ids of earlier releases, as the rows that a queue is made from."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.snapshot.arguments import decode

Json = dict[str, Any]

_GUESSES = "likeliest", "decided", "majority", "previous"
_BLANK = {
    **dict.fromkeys(["id", "label", "features", "note", "lesson"]),
    "former": (),
    **{"number": 0, "served": 0, "time": math.nan, "weight": 1, "is_silent": False},
    **{"guesses": dict.fromkeys(_GUESSES, -1), "probabilities": np.zeros((0, 0))},
}


def id_row(key: Any, is_silent: bool = False) -> Json:
    return _BLANK | {"id": key, "is_silent": is_silent}


def first_events(state: Json) -> list[Json]:
    """Release 0.1 kept them in the checkpoint's own JSON."""
    stored, counts = state["learner"]["events"], state["counts"]
    batch = pa.ipc.open_stream(base64.b64decode(stored["features"])).read_next_batch()
    batch.validate(full=True)

    def column(name: str, kind: str, *width: int) -> np.ndarray:
        return np.frombuffer(base64.b64decode(stored[name]), kind).reshape(batch.num_rows, *width)

    events = zip(
        state["learner"]["ids"]["waiting"],
        batch.to_pylist(),
        column("times", "<f8").tolist(),
        column("guesses", "<i4", 3).tolist(),
        column("probabilities", "<f8", stored["classes"]),
        strict=True,
    )
    return [
        id_row(key)
        | {
            "features": {name: x for name, x in features.items() if x is not None and x == x},
            "number": number,
            "served": (number + 1) * counts["predicted"] // counts["records"],
            "time": time if state["settings"]["--time"] else math.nan,
            "guesses": dict(zip(_GUESSES, [guesses[0], *guesses], strict=True)),
            "probabilities": np.nan_to_num(probabilities)[None],
        }
        for (key, number, _), features, time, guesses, probabilities in events
    ]


def table_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Json]:
    """Release 0.2 kept them in Arrow files."""
    for batch in batches:
        for row in batch.to_pylist():
            if "was_silent" in row:
                yield id_row(_value(row["id"]), row["was_silent"])
            else:
                yield id_row(_value(row["id"])) | _event(row)


def _event(row: Json) -> Json:
    numbers = row["probabilities"] or row["rounded"]
    return {
        "label": _value(row["label"]),
        "features": {_value(each["name"]): _value(each["value"]) for each in row["features"]},
        "number": max(row["number"], 0),
        "served": row["served"],
        "time": row["time"],
        "guesses": {name: row[name] for name in _GUESSES},
        "probabilities": np.reshape(numbers, (-1 if numbers else 0, row["classes"])),
    }


def _value(by_type: Json) -> Any:
    """At most one field is set."""
    if by_type["json"] is not None:
        return _from_json(json.loads(by_type["json"]))
    return next((value for value in by_type.values() if value is not None), None)


def _from_json(node: Any) -> Any:
    match node:
        case {"list": list(items)}:
            return list(map(_from_json, items))
        case {"object": list(items)}:
            return {_from_json(name): _from_json(item) for name, item in items}
    return decode(node)
