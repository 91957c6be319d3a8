from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from stream_nb.engine.core import Core
from stream_nb.engine.engine import TimeGuard
from stream_nb.frames.frame import Frame
from stream_nb.metrics import Answers, Decision
from stream_nb.notices import Notices
from stream_nb.profiles.stage import Profiles

def probabilities_of(row: dict[str, Any]) -> np.ndarray: ...

class Event:
    id: Hashable
    label: Hashable
    number: int
    time: float
    def to_row(self, label: Hashable, time: float) -> dict[str, Any]: ...
    @staticmethod
    def from_row(row: dict[str, Any], label_count: int) -> Event: ...

class Queue:
    size: int
    def push(self, event: Event) -> int: ...
    def labelled_count(self) -> int: ...
    def to_list(self) -> list[Event]: ...

class WaitingRoom:
    events: Queue
    early_labels: Queue
    labelled: OrderedDict[Hashable, bool]
    expired: OrderedDict[Hashable, bool]
    known_fields: set[Hashable]
    common_fields: set[Hashable]
    counts: dict[str, int]
    holds: bool
    def __init__(self, max_waiting: int, max_age: float | None, holds: bool) -> None: ...
    def restore_ids(
        self, labelled: Iterable[tuple[Hashable, bool]], expired: Iterable[tuple[Hashable, bool]]
    ) -> None: ...

class Scoreboard:
    labels: list[Hashable]
    scored: int
    def __init__(
        self, core: Core, decision: Decision, record: Callable[[np.ndarray], None]
    ) -> None: ...
    def latest_probabilities(self) -> dict[Hashable, float]: ...
    def latest_decision(self) -> Hashable: ...
    def flush(self) -> None: ...
    def label_counts(self) -> list[int]: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...

class Pace:
    unlabelled: float
    lag: float

class Learner:
    pace: Pace
    room: WaitingRoom
    scoreboard: Scoreboard
    clock: TimeGuard
    in_doubt: list[Event]
    records: int
    predicted: int
    rejected: int
    is_timed: bool | None
    is_saved: bool
    owns_dicts: bool
    takes_json: bool
    place: Callable[[], str] | None
    suspect: tuple[str, float]
    def __init__(
        self, core: Core, room: WaitingRoom, scoreboard: Scoreboard, notices: Notices
    ) -> None: ...
    def require_times(self) -> None: ...
    def silence_means(
        self, label: Hashable, find: Callable[[Hashable], Hashable] | None = None
    ) -> None: ...
    def learn(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any) -> str: ...
    def has_label(self, key: Hashable) -> bool: ...
    def release_labels(self) -> None: ...
    def believe_gap(self) -> None: ...
    profiles: Profiles | None
    def as_event(self, x: Any, t: Any) -> tuple[dict[Hashable, Any], float]: ...
    def reject(self) -> None: ...
    def event(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any) -> str | None: ...
    def label(self, key: Hashable, y: Hashable, t: Any) -> str: ...
    def label_all(self, records: list[tuple[Any, Any, Any, Any]]) -> list[str]: ...
    def check_all(self, records: Iterable[tuple[Any, Any, Any, Any]]) -> None: ...

class Replay:
    done: int
    def __init__(
        self, learner: Learner, frame: Frame, ids: list[Hashable] | None, keeps_answers: bool = True
    ) -> None: ...
    def check(self, *, needs_labels: bool) -> None: ...
    def advance(self, stop: int) -> None: ...
    def skip(self) -> None: ...
    def answers(self) -> tuple[np.ndarray, Answers]: ...

class Kind(IntEnum):
    FLOAT = 0
    WHOLE = 1
    FLAG = 2
    STRING = 3
    UNTYPED = 4
    NOTHING = 5

def by_type(
    values: list[Any],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, bytes]: ...
