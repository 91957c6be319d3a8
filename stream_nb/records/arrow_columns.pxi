# Arrow arrays as Columns, through Arrow's C data interface.
#
# One call describes a whole record batch, where pyarrow would make several objects for each column.
# The interface gives no sizes, so pyarrow first checks that the buffers are long enough.


# These two are laid out as the interface prescribes, up to the last field that we read.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const char** buffers
    ArrowArray** children
    ArrowArray* dictionary

# By the interface's format string: storage, kind, and bytes from one cell to the next.
cdef dict LAYOUTS = {
    b"g": (FLOAT64, REAL, 8), b"f": (FLOAT32, REAL, 4), b"e": (FLOAT16, REAL, 2),
    b"c": (INT8, INTEGER, 1), b"C": (UINT8, INTEGER, 1),
    b"s": (INT16, INTEGER, 2), b"S": (UINT16, INTEGER, 2),
    b"i": (INT32, INTEGER, 4), b"I": (UINT32, INTEGER, 4),
    b"l": (INT64, INTEGER, 8), b"L": (UINT64, INTEGER, 8),
    b"b": (BOOL_BITS, BOOLEAN, 0), b"n": (NULLS, 0, 0),
    b"u": (STRINGS, TEXT, 4), b"z": (STRINGS, BYTES, 4),
    b"U": (LARGE_STRINGS, TEXT, 8), b"Z": (LARGE_STRINGS, BYTES, 8),
    b"vu": (STRING_VIEWS, TEXT, 16), b"vz": (STRING_VIEWS, BYTES, 16),
    b"+l": (LISTS, TOKENS, 4), b"+L": (LARGE_LISTS, TOKENS, 8),
}


def column_of_array(array, Column items=None):
    """None if the array has to be converted first. A list needs the Column of its `items`."""
    cdef ArrowSchema* schema
    cdef ArrowArray* data
    capsules = export(array, &schema, &data)
    return describe(schema, data, capsules, items)


def columns_of_batch(batch):
    """The names, and the columns as `column_of_array` gives them."""
    cdef ArrowSchema* schema
    cdef ArrowArray* data
    cdef int64_t i
    capsules = export(batch, &schema, &data)
    return batch.schema.names, [
        describe(schema.children[i], data.children[i], capsules, None)
        for i in range(schema.n_children)
    ]


cdef tuple export(source, ArrowSchema** schema, ArrowArray** data):
    """Returns what keeps both structures, and the buffers, alive."""
    source.validate()
    cdef tuple capsules = source.__arrow_c_array__()
    schema[0] = <ArrowSchema*>PyCapsule_GetPointer(capsules[0], "arrow_schema")
    data[0] = <ArrowArray*>PyCapsule_GetPointer(capsules[1], "arrow_array")
    return capsules


cdef Column describe(const ArrowSchema* schema, const ArrowArray* array, owner, Column items):
    layout = LAYOUTS.get(<bytes>schema.format)
    if layout is None or schema.metadata:  # which is where an extension type is named
        return None
    cdef Column column = Column.__new__(Column)
    cdef Cells* cells = &column.cells
    cells.storage, cells.kind, cells.stride = layout
    cells.length, cells.first_bit = array.length, array.offset
    column.owners = [owner, items]
    if cells.kind == TOKENS:
        if items is None:
            return None
        cells.items = &items.cells
    if cells.storage != NULLS and cells.length:
        cells.data = array.buffers[1] + array.offset * cells.stride
        cells.validity = <const uint8_t*>array.buffers[0] if array.null_count else NULL
        if cells.kind & (TEXT | BYTES):
            column.owners.append(find_heaps(cells, array))
    if schema.dictionary == NULL:
        return column
    dictionary = describe(schema.dictionary, array.dictionary, owner, None)
    return None if dictionary is None else column.decoded_by(dictionary)


cdef Buffer find_heaps(Cells* cells, const ArrowArray* array):
    """Views end with a buffer of their heaps' sizes. Other strings end at their last offset."""
    cdef bint has_views = cells.storage == STRING_VIEWS
    cdef const char* sizes = (
        array.buffers[array.n_buffers - 1] if has_views
        else cells.data + cells.length * cells.stride
    )
    cdef Buffer heaps = Buffer.__new__(Buffer)
    cdef int32_t narrow
    cdef int64_t size
    cdef Py_ssize_t i
    cells.heap_count = array.n_buffers - 2 - has_views
    reserve(heaps, cells.heap_count * sizeof(Span))
    cells.heaps = <Span*>heaps.data
    for i in range(cells.heap_count):
        if cells.stride == 4:
            memcpy(&narrow, sizes, 4)
            size = narrow
        else:
            memcpy(&size, sizes + 8 * i, 8)
        (<Span*>heaps.data)[i] = Span(array.buffers[2 + i], size if array.buffers[2 + i] else 0)
    return heaps
