from enum import IntEnum

import numpy as np

from stream_nb.sources.transport.header import Header
from stream_nb.stores.keys import KeyTable

MAX_RECORD_BYTES: int
MAX_COLUMNS: int
MAX_DENSE_CELLS: int

class Tag(IntEnum):
    ABSENT = 0
    BARE = 1
    STRING = 2
    LITERAL = 3
    LIST = 4

class Scan:
    data: bytes
    heap: bytearray
    faults: dict[int, str]
    rows: int
    width: int
    consumed: int
    line: int
    overrun: bool
    doubtful_line: int
    def __init__(self, data: bytes, final: bool) -> None: ...
    @property
    def cell_count(self) -> int: ...
    def listed(self) -> list[np.ndarray]: ...
    def records(self) -> np.ndarray: ...
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

BARE_DELIMITERS: str

def scan_csv(scan: Scan, header: Header, quotes: str | None, keeps_empty: bool = False) -> None: ...
def scan_json(scan: Scan, familiar: KeyTable | None = None) -> list[str]: ...

class Kind(IntEnum):
    MISSING = 0
    BLANK = 1
    WORD = 2
    ARRAY = 3
    TRUE = 4
    FALSE = 5
    UNSURE = 6
    PADDED = 7
    WHOLE = 8
    NUMBER = 9

class Markers:
    def __init__(self, markers: list[tuple[bytes, Kind, Kind]]) -> None: ...

def classify(
    heap: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    tags: np.ndarray,
    decimal: int,
    markers: Markers,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
def gather(
    heap: np.ndarray, starts: np.ndarray, ends: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def number_distinct(
    heap: np.ndarray, starts: np.ndarray, ends: np.ndarray, tags: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray] | None: ...
