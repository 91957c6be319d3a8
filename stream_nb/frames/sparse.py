"""Sparse columns, given to compiled code by row and never made dense."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.frames.series import NumpySeries
from stream_nb.records.columnar import SPARSE_HOLES, SPARSE_KINDS, Column

CsrParts = tuple[Column, Column, Column, np.ndarray]


class Sparse:
    stored: int  # how many cells are
    kinds: np.ndarray  # of each column, as a Batch takes them
    is_copied = True  # whether `cut` copies its rows

    def cut(self, start: int, stop: int) -> CsrParts:
        row_starts, places, numbers = (
            NumpySeries(array).cut(0, len(array)) for array in self._csr(start, stop)
        )
        return row_starts, places, numbers, self.kinds

    def _csr(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise NotImplementedError


class ScipySparse(Sparse):
    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2 or matrix.dtype.kind not in SPARSE_KINDS:
            raise TypeError(f"a sparse X must be a matrix of real numbers, not {matrix!r}")
        self.matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        # SciPy's own loops trust these.
        ends, places = self.matrix.indptr, self.matrix.indices
        if ends[0] != 0 or np.any(ends[1:] < ends[:-1]) or ends[-1] > len(places):
            raise ValueError("the sparse matrix is corrupt")
        self.is_copied = self.matrix.format == "csc" or not self.matrix.has_canonical_format
        if self.is_copied:
            type(self.matrix)(self.matrix).check_format(full_check=True)
        self.stored = self.matrix.nnz
        self.kinds = np.full(matrix.shape[1], SPARSE_KINDS[matrix.dtype.kind], np.uint8)

    def _csr(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.is_copied:
            return self.matrix.indptr[start : stop + 1], self.matrix.indices, self.matrix.data
        rows = self.matrix[start:stop].tocsr(copy=True)
        rows.sum_duplicates()
        return rows.indptr, rows.indices, rows.data


def is_sparse_array(array: Any) -> bool:
    """Whether a pandas column is sparse numbers, of which the unstored are 0 or missing."""
    return (
        hasattr(array, "sp_values")
        and array.sp_values.dtype.kind in SPARSE_KINDS
        and (_has_holes(array) or array.fill_value == 0)
    )


def _has_holes(array: Any) -> bool:
    fill = array.fill_value
    return not isinstance(fill, int | float | np.number | np.bool_) or bool(fill != fill)


class PandasSparse(Sparse):
    def __init__(self, arrays: Sequence[Any]) -> None:
        self.rows = [array.sp_index.to_int_index().indices for array in arrays]
        self.numbers = [array.sp_values for array in arrays]
        self.length, self.stored = len(arrays[0]), sum(map(len, self.rows))
        kinds = [
            SPARSE_KINDS[array.sp_values.dtype.kind] | SPARSE_HOLES * _has_holes(array)
            for array in arrays
        ]
        self.kinds = np.array(kinds, np.uint8)

    def _csr(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, numbers = self.rows, self.numbers
        if stop - start < self.length:
            spans = [slice(*column.searchsorted([start, stop])) for column in rows]
            rows = [column[span] for column, span in zip(rows, spans, strict=True)]
            numbers = [column[span] for column, span in zip(numbers, spans, strict=True)]
        places = np.repeat(np.arange(len(rows), dtype=np.int32), [len(column) for column in rows])
        all_rows = np.concatenate(rows)
        order = np.argsort(all_rows, kind="stable")
        row_starts = all_rows[order].searchsorted(np.arange(start, stop + 1))
        return row_starts, places[order], np.concatenate(numbers, dtype=np.float64)[order]
