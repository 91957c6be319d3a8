from typing import Any

import numpy as np

from stream_nb.sources.transport.kafka.registry import Registry

class Unpacker:
    errors: list[Any]
    def __init__(
        self, capacity: int, registry: Registry, with_keys: bool, with_times: bool
    ) -> None: ...
    def columns(self) -> list[Any]: ...
    def add(self, events: list[Any]) -> None: ...

def as_lines(texts: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> bytes: ...
