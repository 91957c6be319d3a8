from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from stream_nb.stores.keys import KeyTable

NUMPY_LAYOUTS: dict[np.dtype, tuple[int, int]]

class Column:
    def __len__(self) -> int: ...
    @staticmethod
    def from_numpy(array: np.ndarray, mask: np.ndarray | None = None) -> Column: ...
    def decoded_by(self, dictionary: Column) -> Column: ...
    def cut(self, start: int, stop: int) -> Column: ...
    def values_at(self, rows: Iterable[int]) -> list[Any]: ...

def column_of_array(array: pa.Array, items: Column | None = None) -> Column | None: ...
def columns_of_batch(batch: pa.RecordBatch) -> tuple[list[str], list[Column | None]]: ...

SPARSE_KINDS: dict[str, int]
SPARSE_HOLES: int

_Matrix: TypeAlias = tuple[Column, Column, Column, np.ndarray]
_Pooled: TypeAlias = tuple[Column, Column, Column, np.ndarray, list[Column], np.ndarray]

class Batch:
    start: int
    length: int
    names: range | KeyTable
    def __init__(
        self,
        start: int,
        length: int,
        names: range | KeyTable,
        columns: list[Column],
        sparse: _Matrix | _Pooled | None = None,
        labels: Column | None = None,
        weights: Column | None = None,
        times: Column | None = None,
    ) -> None: ...
