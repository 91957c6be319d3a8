# A frame of any library as bytes, cell by cell as the core reads it, and back again.


def pack_frame(frame):
    """Return the arguments of a `PackedFrame` with the same rows, labels, weights and times."""
    names = len(frame.names) if isinstance(frame.names, range) else list(frame.names)
    return frame.length, names, [pack_batch(batch) for batch in frame.batches()]


cdef bytes pack_batch(Batch batch):
    cdef Packer packer = Packer()
    cdef Py_ssize_t first, end
    put_list_head(packer, 3 + 4 * (batch.row_starts is not None) + 2 * (batch.pools is not None))
    put(packer, (batch.start, batch.length))
    put_columns(packer, [*batch.columns, batch.labels, batch.weights], False)
    put_columns(packer, [batch.times], True)
    if batch.row_starts is not None:
        first = read_index(&batch.row_starts.cells, 0)
        end = read_index(&batch.row_starts.cells, batch.length)
        put_cells(packer, &batch.row_starts.cells, 0, batch.length + 1, False)
        put_cells(packer, &batch.places.cells, first, end, False)
        put_cells(packer, &batch.numbers.cells, first, end, False)
        put(packer, bytes(batch.sparse_kinds))
    if batch.pools is not None:
        put_columns(packer, batch.pools, False)
        put(packer, bytes(batch.pool_of))
    return packed_bytes(packer)


cdef int put_columns(Packer packer, list columns, bint are_times) except -1:
    cdef Column column
    put_list_head(packer, len(columns))
    for column in columns:
        if column is None:
            put(packer, None)
        else:
            put_cells(packer, &column.cells, 0, column.cells.length, are_times)
    return 0


cdef int put_cells(
    Packer packer, const Cells* cells, Py_ssize_t start, Py_ssize_t stop, bint are_times
) except -1:
    cdef Value value
    cdef Py_ssize_t row
    put_list_head(packer, stop - start)
    for row in range(start, stop):
        read_cell(cells, row, &value)
        if value.kind == TOKENS:
            put_cells(
                packer, <const Cells*>value.source, value.integer, value.integer + value.size, False
            )
        elif are_times and value.kind == OTHER:
            put(packer, to_seconds(python_value(&value)))
        else:
            put_value(packer, &value)
    return 0


class PackedFrame:
    """A packed frame has as much of a `Frame` as a stream needs in order to take its rows."""

    def __init__(self, length, names, batches):
        self.length, self._batches = length, batches
        self.names = range(names) if isinstance(names, int) else keys_of(names)

    def batches(self):
        for data in self._batches:
            span, columns, (times,), *sparse = unpack(data)
            *dense, labels, weights = map(as_column, columns)
            sparse = as_sparse(*sparse) if sparse else None
            yield Batch(*span, self.names, dense, sparse, labels, weights, as_column(times))


def as_sparse(row_starts, places, numbers, kinds, pools=None, pool_of=None):
    matrix = [
        Column.from_numpy(np.array(row_starts, np.int64) - row_starts[0]),
        Column.from_numpy(np.array(places, np.int64)),
        Column.from_numpy(np.array(numbers, np.float64)),
        np.frombuffer(kinds, np.uint8),
    ]
    if pools is None:
        return matrix
    return [*matrix, list(map(as_column, pools)), np.frombuffer(pool_of, np.int32)]


def as_column(values):
    return None if values is None else Column.from_numpy(np.fromiter(values, object, len(values)))
