from collections.abc import Callable
from typing import Any

import numpy as np

class Unpacker:
    errors: list[Any]
    def __init__(
        self,
        capacity: int,
        decode: Callable[[bytes], bytes],
        decode_key: Callable[[bytes], str] | None,
        with_times: bool,
    ) -> None: ...
    def columns(self) -> list[Any]: ...
    def add(self, events: list[Any]) -> None: ...

def as_lines(texts: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> bytes: ...
