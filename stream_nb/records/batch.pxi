# Consecutive rows of a frame, with their labels, weights and times.

SPARSE_KINDS = {"f": REAL, "i": INTEGER, "u": INTEGER, "b": BOOLEAN}
SPARSE_HOLES = HAS_HOLES


@cython.final
cdef class Batch:
    """One thread at a time may read a batch.

    `sparse` is None, or the three Columns of a CSR matrix and an array of each column's kind.
    For `SparseRecords`, the Columns of its pools and its `pool_of` follow.
    """

    def __cinit__(
        self, Py_ssize_t start, Py_ssize_t length, names, list columns not None, sparse=None,
        Column labels=None, Column weights=None, Column times=None,
    ):
        cdef Column column
        self.start, self.length, self.names, self.columns = start, length, names, columns
        self.dense, self.width = len(columns), len(names)
        self.labels, self.weights, self.times = labels, weights, times
        if sparse is not None:
            take_sparse(self, sparse)
        pointed = columns + self.pools if self.pools else columns
        self.pointers = Buffer()
        reserve(self.pointers, len(pointed) * sizeof(Cells*))
        for place, column in enumerate(pointed):
            (<Cells**>self.pointers.data)[place] = &column.cells
        for column in [*columns, labels, weights, times]:
            if column is not None and len(column) != length:
                raise ValueError("the columns differ in length")

    def blame(self, error):
        """The RecordError for a Refusal, or a RecordError, met where the loop had got to."""
        row = self.start + self.at_row
        if isinstance(error, RecordError):
            return RecordError(error.reason, error.feature, row)
        if self.at_column == THE_RECORD:
            return error.error(f"the record {error}", None, row)
        value = python_value(&self.at_value)
        if self.at_column >= 0:
            return refused(value, error, feature=self.names[self.at_column], row=row)
        role = {THE_LABEL: "label", THE_WEIGHT: "weight", THE_TIME: "time"}[self.at_column]
        return refused(value, error, role=role, row=row)


cdef int take_sparse(Batch batch, sparse) except -1:
    batch.row_starts, batch.places, batch.numbers, batch.sparse_kinds, *pooled = sparse
    cdef Py_ssize_t width = batch.width - batch.dense
    if pooled:
        batch.pools, batch.pool_of = pooled
        if len(pooled[1]) != width or pooled[1].max(initial=-1) >= len(batch.pools):
            raise ValueError("the pools do not match the sparse columns")
    if not (
        len(batch.row_starts) == batch.length + 1 and len(batch.places) == len(batch.numbers)
        and batch.sparse_kinds.shape[0] == width
        and batch.row_starts.cells.storage in (INT32, INT64)
        and batch.places.cells.storage in (INT32, INT64)
        and holds_plain_numbers(&batch.numbers.cells)
    ):
        raise ValueError("the sparse matrix is corrupt")
    return 0
