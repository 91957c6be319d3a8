"""How the checkpoints of earlier releases are brought up to date, by the rules of upgrades.py."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from stream_nb.snapshot.former_events import first_events, id_row, table_rows

Json = dict[str, Any]


_FIRST_COLUMNS = {"ignore": [], "probation": 0, "dates": [None, False]}


def _add_stream(state: Json) -> Json:
    """The waiting events become rows, as they are read from their Arrow files."""
    learner, settings = state["learner"], state["settings"]
    metrics, ids = learner["metrics"], learner.get("ids")
    waiting = first_events(state) if ids else []
    room = dict.fromkeys(["expired", "orphans", "repeated", "replaced"], 0) | (ids or {}).get(
        "counts", {}
    )
    return {
        "role": "learning",
        "given": {},
        "holding": {},
        "positive": None,
        "counts": {"waiting": len(waiting), "held": 0, "overflowed": 0, "silent": 0}
        | state["counts"]
        | room,
        "board": {name: metrics[name] for name in ("labels", "counts", "majority", "previous")},
        "performance": {"history": metrics, "since": metrics["scored"]},
        "clock": None,  # The first release's clock may have been set by a wrong time.
        "suspect": None,
        "is_timed": bool(settings["--time"]),
        "fields": [[], []],
        "waiting": iter(waiting),
        "early_labels": (),
        "unproven": (),
        "expired": (),
        "labelled": map(id_row, ids["labelled"] if ids else ()),
        "settings": {name: settings[name] for name in ("--label", "--id", "--time")},
        "summary": {"columns": state["source"]["columns"]["readings"]},
        "replayable": state["source"]["kind"] != "pipe or iterable",
        "taken": {"source": state["counts"]["records"]},
        "source": state["source"] | {"columns": _FIRST_COLUMNS | state["source"]["columns"]},
        "outputs": state["outputs"],
    }


def _split_into_parts(state: Json) -> Json:
    """Each part gets a state of its own."""
    counts = dict(state["counts"])
    taken = {name: counts.pop(name) for name in ("records", "predicted", "rejected")}
    parts = _parts_of_job(state, taken["records"]) if "source" in state else {}
    if state["role"] == "predicting":
        return parts | {"answers": {name: taken[name] for name in ("predicted", "rejected")}}
    holding = {flag[2:].replace("-", "_"): value for flag, value in state["holding"].items()}
    if "requests" in state:
        first, settings = state["requests"]["journal"], _server_settings(state, holding)
        parts["journal"] = {"first": first, "covered": 0, "settings": settings}
        parts["requests"] = {"bookmark": _with_trials(state["requests"]["reader"])}
    return parts | {
        "model": {"given": state["given"]},
        "metrics": taken
        | {
            "positive": state["positive"],
            "scoreboard": state["board"] | {"head_starts": [0] * len(state["board"]["labels"])},
            "performance": _of_answers_only({"overall": None} | state["performance"]),
        },
        "clock": {
            "clock": state["clock"],
            "suspect": state["suspect"],
            "in_doubt": state["unproven"],
            "latest_event_time": (state["clock"] or {}).get("now"),
            "delays": None,
        },
        "pace": {"unlabelled": 0, "lag": float(counts["waiting"])},
        "waiting_room": {
            "counts": counts | {"corrected": 0},
            "settled": (),
            "holding": holding,
            "is_timed": state["is_timed"],
            "known_fields": state["fields"][0],
            "common_fields": state["fields"][1],
            **{name: state[name] for name in ("waiting", "early_labels", "labelled", "expired")},
        },
    }


def _of_answers_only(performance: Json) -> Json:
    """The log loss counted each unanswered record as if its label had been given 1e-6."""
    history, overall, unanswered = performance["history"], performance["overall"], 0
    if overall is not None:
        unanswered = int(overall["totals"][0] - sum(row[0] for row in overall["calibration"]))
        overall["totals"][1] = max(overall["totals"][1] + unanswered * math.log(1e-6), 0)
    history["loss"] = max(history["loss"] + unanswered * math.log(1e-6), 0)
    history["answered"] = history["scored"] - unanswered
    return performance


def _server_settings(state: Json, holding: Json) -> Json:
    """The server kept few of its flags. With no `max_age` to go by, no event comes of age."""
    roles = {role: f"({role})" for role in ("label", "id", "time")}
    return {
        "reading": roles | {"ignore": state["requests"]["reader"]["columns"]["ignore"]},
        "options": holding | {"positive": state["positive"]},
        "max_age": 1e100 if holding["hold_labels"] else None,
        "has_unit": False,
        "are_known": False,
    }


def former_requests(journal: bytes) -> Iterator[tuple[str, list[tuple[Any, ...]]] | None]:
    """Yield the route and the records of each line in a journal of 0.2, or None if it is damaged.

    A last line with no end was never acknowledged.
    """
    for line in journal.split(b"\n")[:-1]:
        checksum, entry = line[:9], line[9:]
        if checksum != b"%08x " % zlib.crc32(entry + b"\n"):
            yield None
            continue
        route, _, text = entry.decode().partition(" ")
        requests = body if isinstance(body := json.loads(text), list) else [body]
        yield (
            route,
            [(r.get("features", {}), *map(r.get, ("label", "id", "time"))) for r in requests],
        )


def _parts_of_job(state: Json, records: int) -> Json:
    parts = {
        "job": {
            "records": records,
            "roles": {flag[2:]: column for flag, column in state["settings"].items()},
            "has_moved_on": state.get("has_moved_on", False),
            "summary": state.get("summary", {}),
        },
        "outputs": {"files": state["outputs"], "follow_journal": False},
    }
    for name in {"source", "label_source"} & state.keys():
        if state[name]["kind"] == "Kafka topic" and (position := state[name]["position"]):
            unknown: Json = {"cluster_id": None, "topic_id": None, "epochs": [], "passed": []}
            state[name]["position"] = unknown | position
        parts[name] = {
            "name": state.get("names", {}).get(name),
            "taken": state["taken"].get(name, 0),
            "is_replayable": state["replayable"],
            "is_live": bool(state.get("followed")),
            "bookmark": _with_trials(state[name]),
        }
    return parts


def _with_trials(bookmark: Json) -> Json:
    columns: Json = bookmark["columns"] | {"trials": []}
    columns["threshold"] = columns.pop("probation")
    return bookmark | {"columns": columns}


STATE_STEPS: list[Callable[[Json], Json]] = [_add_stream, _split_into_parts]
STATE_VERSION = len(STATE_STEPS) + 1
FORMER_JOURNAL = ".log"  # the suffix of the files that `former_requests` reads
FORMER_TABLES = ["waiting", "early_labels", "labelled", "expired", "unproven"]  # in Arrow files


def upgraded_state(
    version: int, state: Json, read: Callable[[Json | None], Iterable[pa.RecordBatch]]
) -> Json:
    """Return the state of a readable checkpoint, as this release would have written it.

    In place of each queue's files, an old state has an iterator of its rows.
    """
    if version == 2:
        state |= {name: table_rows(read(state[name])) for name in FORMER_TABLES if name in state}
    for step in STATE_STEPS[version - 1 :]:
        state = step(state)
    return state
