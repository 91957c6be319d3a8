# For blocks with a layout of their own: array views of it, and tables to save it in.


cdef object view_of(Buffer buffer, tuple shape):
    """A buffer's doubles as an array, which must not outlive the buffer or its next growth."""
    cdef Py_ssize_t size = math.prod(shape)
    if size == 0:
        return np.zeros(shape)
    reserve(buffer, size * sizeof(double))
    memory = PyMemoryView_FromMemory(<char*>buffer.data, size * sizeof(double), PyBUF_WRITE)
    return np.frombuffer(memory).reshape(shape)


cdef object cells_of(Store store):
    """A view of a store of sums, by row and class."""
    return view_of(store.cells, (store.height, store.width))


cdef Table blank_table(str name, Store store, int32_t classes):
    store.resize(0, classes)
    return Table(name, store, 1 << 30, "is past the limit of {limit} keys")


cdef int put(
    Table table, int32_t owner, object item, const double* cells, int32_t classes
) except -1:
    """Give a feature's key a copy of a row of cells, unless they are all empty."""
    cdef Py_ssize_t label = 0, depth = table.store.depth
    while label < classes and cells[label * depth] == 0:
        label += 1
    if label == classes:
        return 0
    cdef Buffer spelling = Buffer()
    cdef Key key
    object_key(item, &key, spelling, True)
    set_owner(&key, owner)
    cdef int32_t row = locate(table, &key, True)
    memcpy(cell_at(table.store, row, 0), cells, classes * depth * sizeof(double))
    mark_live(table, row)
    return 0
