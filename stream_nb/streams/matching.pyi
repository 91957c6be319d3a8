from enum import IntEnum
from typing import Any

import numpy as np

class Role(IntEnum):
    ANONYMOUS = 0
    UNLABELLED = 1
    LABELLED = 2
    LATE_LABEL = 3

class Matcher:
    counts: dict[str, int]
    def __init__(
        self, max_waiting: int, max_age: float | None, state: dict[str, Any] | None = None
    ) -> None: ...
    def __len__(self) -> int: ...
    def state(self) -> dict[str, Any]: ...
    def numbers(self) -> np.ndarray: ...
    def match(
        self, ids: list[Any], roles: np.ndarray, numbers: np.ndarray, moments: np.ndarray
    ) -> np.ndarray: ...
    def commit(self) -> None: ...
    def undo(self) -> None: ...
