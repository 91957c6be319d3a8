from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from stream_nb.records.columnar import Batch, Column

EDGES: np.ndarray
MOST_FEATURES: int

class Role(IntEnum):
    NUMBER = 0
    CATEGORY = 1
    PREDICTIONS = 2
    LABELS = 3
    ERRORS = 4

class Tracks:
    names: list[Hashable]
    seen: int
    def __init__(
        self,
        first: Role,
        role_of: Callable[[Hashable, Any], Role | None],
        tell: Callable[[int], None],
        ignored: Container[Hashable] = (),
    ) -> None: ...
    def see_record(self, features: dict[Any, Any], label: Hashable, learned: int) -> None: ...
    def see_rows(
        self, batch: Batch, names: list[Any], rows: np.ndarray, labels: Column, learned: np.ndarray
    ) -> None: ...
    def begin_again(self, place: int) -> None: ...
    def finish(self) -> None: ...
    def expect(
        self,
        learns: bool,
        name: Hashable,
        events: float,
        present: float,
        moments: tuple[float, float] | None = None,
        counts: Mapping[Hashable, float] | None = None,
    ) -> None: ...
    def view(self, place: int) -> dict[str, Any]: ...
    def state(self) -> tuple[int, list[int], list[tuple[Hashable, list[Hashable], bytes]]]: ...
    def restore(self, seen: int, learned: Sequence[int], tracks: Sequence[Any]) -> None: ...
