"""All that a stream remembers beside its model, as the state that a checkpoint holds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

from stream_nb.snapshot.arguments import decode, encode
from stream_nb.sources import saved_count
from stream_nb.streams.events import Event

if TYPE_CHECKING:
    from stream_nb.streams.checkpoint import State
    from stream_nb.streams.events import Learner
    from stream_nb.streams.stored_events import Row


def counts_of(learner: Learner) -> dict[str, int]:
    room = learner.room
    return {
        "records": learner.records,
        "predicted": learner.predicted,
        "rejected": learner.rejected,
        "waiting": room.events.size,
        "held": room.events.labelled_count() if room.holds else 0,
        **room.counts,
    }


def capture(learner: Learner) -> State:
    """This copies only references, so it is quick. Its rows can be read later, on any thread."""
    room = learner.room
    return {
        "counts": counts_of(learner),
        "board": learner.board.state(),
        "clock": learner.clock.state(),
        "suspect": learner.suspect,
        "is_timed": learner.is_timed,
        "fields": [encode(list(room.known_fields)), encode(list(room.common_fields))],
        "waiting": _rows(room.events.to_list()),
        "early_labels": _rows(room.early_labels.to_list()),
        "unproven": _rows([event for event in learner.unproven if event.number < 0]),
        "labelled": _ids(room.labelled),
        "expired": _ids(room.expired),
    }


def _ids(latest: dict[Hashable, bool]) -> Iterator[tuple[Hashable, bool]]:
    """No id is ever moved within its OrderedDict, so the dict beneath has the same order."""
    return zip(list(dict.keys(latest)), list(dict.values(latest)), strict=True)


def _rows(events: list[Event]) -> Iterator[Row]:
    labels, times = [event.label for event in events], [event.time for event in events]
    return map(Event.to_row, events, labels, times)


def restore(learner: Learner, state: State) -> None:
    """Fill a new learner. A state of the wrong shape raises one of several built-in errors."""
    room, counts = learner.room, {name: saved_count(n) for name, n in state["counts"].items()}
    learner.records, learner.predicted = counts["records"], counts["predicted"]
    learner.rejected = counts["rejected"]
    room.counts = {name: counts[name] for name in room.counts}
    learner.board.restore(state["board"])
    if learner.board.scored > learner.records:
        raise ValueError("more records were scored than were read")
    if state["clock"] is not None:
        learner.clock.restore(state["clock"])
    place, time = state["suspect"] or ("a record", 0.0)
    learner.suspect = str(place), float(time)
    room.known_fields, room.common_fields = (set(map(decode, part)) for part in state["fields"])
    room.expired.update(state.pop("expired"))
    room.labelled.update(state.pop("labelled"))

    def events(table: str) -> Iterator[Any]:
        return (Event.from_row(row, len(learner.board.labels)) for row in state.pop(table))

    learner.unproven = list(events("unproven"))
    for queue, table in (room.events, "waiting"), (room.early_labels, "early_labels"):
        latest = -1
        for event in events(table):
            if not latest < event.number < learner.records:
                raise ValueError("an event waits that was never read")
            latest = event.number
            queue.push(event)
            if event.time > learner.clock.now:
                learner.unproven.append(event)
    if room.events.size != counts["waiting"]:
        raise ValueError("the waiting events are not those that were counted")
    if learner.is_timed is None and room.events.size and state["is_timed"] is not None:
        learner.is_timed = bool(state["is_timed"])
    if counts["held"] and not room.holds:
        learner.release_labels()
