from collections.abc import Hashable, Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO

from stream_nb.frames.frame import Frame
from stream_nb.models.model import Model
from stream_nb.records.columnar import Batch
from stream_nb.schema import Schema
from stream_nb.streams.events import Learner, Scoreboard

class Action(IntEnum):
    EVENTS = 0
    LABELS = 1
    LEARN = 2
    FRAME = 3
    ADVANCE = 4
    SKIP = 5
    REJECT = 6
    PASS = 7
    SCHEMA = 8
    STATES = 9
    FORMER_REQUEST = 10

class EntryWriter:
    scoreboard: Scoreboard
    path: Path
    schema: Schema
    files: dict[Path, BinaryIO]
    size: int
    entries: int
    failure: OSError | None
    def __init__(self, learner: Learner, model: Model) -> None: ...
    def move_to(self, path: Path) -> None: ...
    def event(
        self,
        x: Mapping[Any, Any],
        y: Hashable,
        key: Hashable,
        t: Any,
        is_labelled: bool,
        weight: float,
    ) -> str | None: ...
    def label(self, key: Hashable, y: Hashable, t: Any) -> str: ...
    def learn(
        self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any, weight: Any
    ) -> str: ...
    def append(self, actions: list[tuple[Any, ...]], maps: bool = True) -> None: ...

def read_entries(data: bytes, at: int) -> Iterator[list[tuple[Any, ...]] | None]: ...

class PackedFrame:
    names: Any
    length: int
    def __init__(self, length: int, names: int | list[Hashable], batches: list[bytes]) -> None: ...
    def batches(self) -> Iterator[Batch]: ...

def pack_frame(frame: Frame) -> tuple[int, int | list[Hashable], list[bytes]]: ...
