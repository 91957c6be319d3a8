from collections.abc import Callable, Hashable
from typing import Any

from stream_nb.serve.bodies import Answer, Event
from stream_nb.streams.events import Learner

_Record = tuple[Any, Any, Any, Any]
_Read = Callable[[dict[str, Any], Any, Any, Any], _Record]

ROLES: dict[str, str]

def read_request(read_parts: _Read, request: Any) -> _Record: ...
def read_requests(read_parts: _Read, requests: list[Any], records: list[_Record]) -> None: ...
def has_ids(requests: list[Event]) -> bool: ...
def answer_all(
    learner: Learner,
    requests: list[Event],
    records: list[_Record],
    weights: list[float] | None,
    known: set[Hashable],
    doubt: Callable[[Event, dict[str, Any], Answer], None],
) -> list[Answer]: ...
