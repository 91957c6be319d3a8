"""A reader's sparse records, as a frame."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from stream_nb.frames.frame import Frame, keys_of
from stream_nb.frames.series import as_series
from stream_nb.frames.sparse import Sparse
from stream_nb.records.columnar import SPARSE_HOLES, SPARSE_KINDS
from stream_nb.records.sparse_records import NO_POOL, SparseRecords


class SparseFrame(Frame):
    def __init__(self, records: SparseRecords, ignored: Collection[Hashable], time: Any) -> None:
        super().__init__(np.empty((len(records), 0)), (), time)
        records = (records.without(ignored) if ignored else records).trimmed()
        self.given_names, self.names = records.names, keys_of(records.names)
        self.listed_numbers = int(np.count_nonzero(records.pool_of == NO_POOL))
        self.sparse = _PooledSparse(records)


class _PooledSparse(Sparse):
    is_copied = False

    def __init__(self, records: SparseRecords) -> None:
        self.records, self.stored = records, len(records.places)
        self.kinds = np.full(len(records.names), SPARSE_KINDS["f"] | SPARSE_HOLES, np.uint8)

    def cut(self, start: int, stop: int) -> Any:
        pools = [as_series(pool, "a pool").cut(0, len(pool)) for pool in self.records.pools]
        return *super().cut(start, stop), pools, self.records.pool_of

    def _csr(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        records = self.records
        return records.row_starts[start : stop + 1], records.places, records.numbers
