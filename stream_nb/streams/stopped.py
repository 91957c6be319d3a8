"""Reads and edits a state folder from outside its stream."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import StateError, brief
from stream_nb.metrics.outcomes import mapped
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.streams.advice import log
from stream_nb.streams.checkpoint import State, StateFolder
from stream_nb.streams.events import probabilities_of
from stream_nb.streams.performance import Performance
from stream_nb.streams.summary import Summary

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.streams.stored_events import Row

_GUESSES = "likeliest", "decided", "majority", "previous"


def saved_summary(path: str | os.PathLike[str]) -> Summary | None:
    """The summary at a folder's latest checkpoint, even while it is in use. None for a file."""
    folder = StateFolder(path)
    if not os.path.isdir(path) or (saved := folder.load()) is None:
        return None
    model, state = saved
    with folder.validating():
        labels = list(map(decode, state["board"]["labels"]))
        performance = Performance.from_state(state["performance"], len(labels))
        return Summary(
            model=model,
            resumed_at=0,
            seconds=0.0,
            **{"source": os.fspath(path)} | state.get("summary", {}),
            **state["counts"],
            **performance.figures(labels, decode(state["positive"])),
        )


def edit_state(
    path: str | os.PathLike[str],
    drop_features: Iterable[Hashable] = (),
    drop_classes: Iterable[Hashable] = (),
    rename_classes: Mapping[Hashable, Hashable] | None = None,
    **settings: Any,
) -> Model:
    """Edit a stopped stream's model. Its metrics, answers and held labels follow the classes."""
    drop_classes = list(drop_classes)
    with StateFolder(path) as folder:
        if (saved := folder.load()) is None:
            raise StateError(f"{folder.path} holds no checkpoint")
        model, state = saved
        model = model.edit(drop_features, drop_classes, rename_classes, **settings)
        if fates := dict.fromkeys(drop_classes) | dict(rename_classes or {}):
            with folder.validating():
                silence = state["holding"].get("--silence-means")
                state = relabelled(state, fates)
            if silence in map(str, fates):
                log.warning("silence has meant %s: change --silence-means to match", brief(silence))
        folder.save(model, state)
    return model


def relabelled(state: State, fates: Mapping[Hashable, Hashable]) -> State:
    """`fates` has the new name of each class that changes, or None where it is dropped."""
    board = state["board"]
    renamed = [fates.get(label, label) for label in map(decode, board["labels"])]
    labels = [label for label in dict.fromkeys(renamed) if label is not None]
    code_map = np.array([-1 if new is None else labels.index(new) for new in renamed], np.int32)
    joining = (code_map[:, None] == np.arange(len(labels))).astype(np.float64)
    performance = Performance.from_state(state["performance"], len(renamed))
    performance.recode(code_map)

    def code(old: int) -> int:
        return int(mapped(np.array([old]), code_map)[0])

    def events(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            label = fates.get(row["label"], row["label"])
            if label is not None or row["label"] is None:
                classes = int(code_map[: row["classes"]].max(initial=-1)) + 1
                said = probabilities_of(row)[:, : row["classes"]] @ joining[: row["classes"]]
                yield (
                    row
                    | {name: code(row[name]) for name in _GUESSES}
                    | {
                        "label": label,
                        "classes": classes,
                        "probabilities": said[:, :classes].tobytes(),
                        "is_rounded": False,
                    }
                )

    tables = {name: list(events(state[name])) for name in ("waiting", "early_labels", "unproven")}
    held = sum(row["label"] is not None for row in tables["waiting"])
    return (
        state
        | tables
        | {
            "counts": state["counts"] | {"waiting": len(tables["waiting"]), "held": held},
            "performance": performance.state(),
            "board": {
                "labels": encode(labels),
                "counts": (np.array(board["counts"]) @ joining).astype(np.int64).tolist(),
                "majority": code(board["majority"]),
                "previous": code(board["previous"]),
            },
        }
    )
