"""The watch over a stream or a scorer, and its list of alarms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from stream_nb.alarms.tracks import Role, Tracks
from stream_nb.alarms.wording import View
from stream_nb.families import Ignore
from stream_nb.metrics.packing import deflated, inflated
from stream_nb.notices import Code, Notice
from stream_nb.records.columnar import Batch, Column
from stream_nb.snapshot.arguments import decode, encode

if TYPE_CHECKING:
    from stream_nb.alarms.expected import Expected
    from stream_nb.frames.frame import Frame
    from stream_nb.models.model import Model

RAISED = Code("alarm", "alarm: {message}")
ENDED = Code("alarm ended", "alarm ended: {message}")
MOST_ENDED = 50


class Alarm(TypedDict):
    kind: str
    feature: Any
    since: int  # labels learned by then
    active: bool
    message: str


@dataclass
class WatchState:
    alarms: list[Any]
    events: list[Any]
    labels: list[Any]


class Watch:
    """This compares recent events, answers and labels with the usual ones.

    It gives the same alarms however they are batched. One thread at a time may use it.
    """

    state_type = WatchState

    def __init__(self, model: Model, tell: Callable[[Notice], None]) -> None:
        self._tell = tell
        self.learned_before = 0  # labels, besides those that the events are said to come after
        self._alarms: list[tuple[Alarm, str]] = []  # each with the words for when it began
        self.events: Tracks = Tracks(
            Role.PREDICTIONS,
            partial(_role, model),
            lambda place: self._note(self.events, place),
            model.core.ignored,
        )
        self._labels: Tracks = Tracks(
            Role.LABELS, lambda *_: Role.ERRORS, lambda place: self._note(self._labels, place)
        )

    def expect(self, expected: Expected, *, learns: bool = False) -> None:
        """Compare what comes with what a model learned: if it `learns`, only at first."""
        self.learned_before = round(weight := sum(expected.classes.values()))
        if learns and weight:
            self._labels.expect(learns, None, weight, weight, None, expected.classes)
        for feature in expected.features:
            self.events.expect(learns, *feature)

    def see_answer(self, record: Any, label: Hashable) -> None:
        """Take a scorer's event. A stream's learner gives its own straight to `events`."""
        self.events.see_record(record, label, 0)

    def see_answers(self, frame: Frame, decided: np.ndarray, labels: Sequence[Hashable]) -> None:
        """Take a frame that a scorer answered."""
        rows, learned = np.arange(frame.length), np.zeros(frame.length, np.int64)
        names = [frame.names[place] for place in range(len(frame.names))]
        self.see_batches(frame.batches(), names, rows, decided, labels, learned)

    def see_batches(
        self,
        batches: Iterable[Batch],
        names: list[Hashable],
        rows: np.ndarray,
        decided: np.ndarray,
        labels: Sequence[Hashable],
        learned: np.ndarray,
    ) -> None:
        """Do the same for some `rows` of a stream, which had `learned` so many labels by each."""
        for batch in batches:
            span = slice(batch.start, batch.start + batch.length)
            own = rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start
            self.events.see_rows(batch, names, own, _classes(decided[span], labels), learned[span])

    def see_outcomes(self, outcomes: np.ndarray, labels: Sequence[Hashable], learned: int) -> None:
        """Take the next labels, which came after so many were `learned`."""
        truth, rows = outcomes["truth"], np.arange(len(outcomes))
        errors = Column.from_numpy((outcomes["decided"] != truth).astype(float))
        batch = Batch(0, len(rows), range(1), [errors])
        self._labels.see_rows(batch, ["error"], rows, _classes(truth, labels), rows + learned)

    def _note(self, tracks: Tracks, place: int) -> None:
        view = View(**tracks.view(place))
        if view.is_alarmed:
            since, start = view.since, f"label {view.since:,}"
            if tracks is self.events:
                since, start = since + self.learned_before, f"event {view.events_before:,}"
            alarm: Any = view.subject | {"since": since, "active": True, "message": ""}
            start = f"since about {start}" if view.events_before else "from the start"
            self._alarms.append((alarm, start))
        alarm = self._reworded(view)
        alarm["active"] = view.is_alarmed
        code, facts = RAISED if view.is_alarmed else ENDED, {**alarm, "change": view.change()}
        self._tell(Notice(code, (alarm["kind"], alarm["feature"]), facts=facts))
        ended = [each for each in self._alarms if not each[0]["active"]]
        if len(ended) > MOST_ENDED:
            self._alarms.remove(min(ended, key=_order))

    def _reworded(self, view: View) -> Alarm:
        """An alarm may begin when its cause fills a part of the window, so it is worded anew."""
        alarm, start = next(
            each
            for each in self._alarms
            if each[0]["active"] and view.subject.items() <= each[0].items()
        )
        alarm["message"] = f"{start}, {view.change()}"
        return alarm

    def _views(self) -> Iterator[View]:
        for tracks in self._labels, self.events:
            yield from (View(**tracks.view(place)) for place in range(len(tracks.names)))

    def alarms(self) -> list[Alarm]:
        """Return the active alarms and the latest that ended, oldest first."""
        if any(alarm["active"] for alarm, _ in self._alarms):
            for view in self._views():
                if view.is_alarmed:
                    self._reworded(view)
        return [alarm.copy() for alarm, _ in sorted(self._alarms, key=_order)]

    def drop_features(self, is_lost: Callable[[Hashable], bool]) -> None:
        """Stop following these features. One that comes again is new."""
        self.forget_values(is_lost)
        seen, learned, (classes, *features) = self.events.state()
        self.events.restore(seen, learned, [classes, *(x for x in features if not is_lost(x[0]))])

    def forget_values(self, is_lost: Callable[[Hashable], bool]) -> None:
        """Have these features begin again, with no value and no alarm."""
        for place, name in enumerate(self.events.names):
            if place and is_lost(name):
                self.events.begin_again(place)
        self._drop_alarms(lambda alarm: alarm["kind"] == "feature" and is_lost(alarm["feature"]))

    def forget_classes(self) -> None:
        self.events.begin_again(0)
        self._labels.begin_again(0)
        self._drop_alarms(lambda alarm: alarm["kind"] in ("predictions", "labels"))

    def _drop_alarms(self, is_dropped: Callable[[Alarm], bool]) -> None:
        self._alarms = [each for each in self._alarms if not is_dropped(each[0])]

    def starts(self) -> list[int]:
        return [alarm["since"] for alarm, _ in self._alarms]

    def pictures(self) -> list[dict[str, Any]]:
        """Return each track's usual and recent distribution, with the alarmed ones first."""
        views = sorted(self._views(), key=lambda view: not view.is_alarmed)
        return list(filter(None, map(View.picture, views)))

    def capture(self) -> Callable[[], WatchState]:
        alarms = [[alarm.copy(), start] for alarm, start in self._alarms]
        states = self.events.state(), self._labels.state()
        return lambda: WatchState(
            alarms,
            *(
                [seen, learned, [[name, encode(values), deflated(x)] for name, values, x in tracks]]
                for seen, learned, tracks in states
            ),
        )

    def restore(self, state: WatchState) -> None:
        for tracks, (seen, learned, saved) in (
            (self.events, state.events),
            (self._labels, state.labels),
        ):
            tracks.restore(
                seen,
                learned,
                [(name, decode(xs), inflated(x)) for name, xs, x in saved],
            )
        self._alarms = [(alarm.copy(), str(start)) for alarm, start in state.alarms]

    def committed(self, state: WatchState) -> None:
        """It has nothing to let go of."""


def _order(entry: tuple[Alarm, str]) -> tuple[int, str]:
    return entry[0]["since"], f"{entry[0]['kind']} {entry[0]['feature']} {entry[1]}"


def _classes(codes: np.ndarray, labels: Sequence[Hashable]) -> Column:
    dictionary = np.fromiter(labels, object, len(labels))
    return Column.from_numpy(codes).decoded_by(Column.from_numpy(dictionary))


def _role(model: Model, name: Hashable, value: Any) -> Role | None:
    """The words of a vocabulary come and go with the topic, so they are not followed."""
    layout = model.engine.layout
    if isinstance(family := layout.family_of(name, value), Ignore) or family.is_vocabulary:
        return None
    return Role.NUMBER if layout.role_of(name, value) == "number" else Role.CATEGORY
