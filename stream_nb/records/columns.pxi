# NumPy and Arrow columns, read where they lie.


ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

NUMPY_LAYOUTS = {
    np.dtype(np.longdouble): (LONG_DOUBLE, REAL),
    np.dtype("f8"): (FLOAT64, REAL), np.dtype("f4"): (FLOAT32, REAL),
    np.dtype("f2"): (FLOAT16, REAL), np.dtype("?"): (BOOL_BYTES, BOOLEAN),
    np.dtype("i1"): (INT8, INTEGER), np.dtype("u1"): (UINT8, INTEGER),
    np.dtype("i2"): (INT16, INTEGER), np.dtype("u2"): (UINT16, INTEGER),
    np.dtype("i4"): (INT32, INTEGER), np.dtype("u4"): (UINT32, INTEGER),
    np.dtype("i8"): (INT64, INTEGER), np.dtype("u8"): (UINT64, INTEGER),
    np.dtype(object): (OBJECTS, 0),
}


@cython.final
cdef class Column:
    """Keeps a column's memory alive, and describes it to compiled code."""

    def __cinit__(self):
        self.cells.storage = NULLS
        self.owners = []

    def __len__(self):
        return self.cells.length

    @staticmethod
    def from_numpy(array, mask=None):
        """A one-dimensional array of a dtype in NUMPY_LAYOUTS. `mask` is true where missing."""
        cdef Column column = Column()
        cdef Py_buffer view
        column.cells.storage, column.cells.kind = NUMPY_LAYOUTS[array.dtype]
        if column.cells.storage == OBJECTS:
            array = array.copy()  # so that no one can free the objects while we borrow them
        column.cells.length, = array.shape
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        column.cells.data, column.cells.stride = <const char*>view.buf, view.strides[0]
        PyBuffer_Release(&view)  # The memory lasts as long as the array does.
        column.owners.append(array)
        if mask is not None:
            bits = np.packbits(~mask, bitorder="little")
            column.cells.validity = <const uint8_t*><uintptr_t>bits.ctypes.data
            column.owners.append(bits)
        return column

    def decoded_by(self, Column dictionary not None):
        """Take these integers as positions in `dictionary`. A negative one is missing."""
        self.cells.dictionary, self.cells.kind = &dictionary.cells, dictionary.cells.kind
        self.owners.append(dictionary)
        return self

    def cut(self, Py_ssize_t start, Py_ssize_t stop):
        if not 0 <= start <= stop <= self.cells.length:
            raise IndexError("the rows lie outside the column")
        if stop - start == self.cells.length:
            return self
        cdef Column part = Column()
        part.cells, part.owners = self.cells, [self]
        part.cells.length = stop - start
        part.cells.data += start * self.cells.stride
        part.cells.first_bit += start
        return part

    def values_at(self, rows):
        """The values of those rows, without the missing."""
        cdef Value value
        cdef Py_ssize_t row
        values = []
        for row in rows:
            if not 0 <= row < self.cells.length:
                raise IndexError("the row lies outside the column")
            read_cell(&self.cells, row, &value)
            if value.kind != MISSING:
                values.append(python_value(&value))
        return values


cdef inline bint read_bit(const void* bits, Py_ssize_t position) noexcept nogil:
    return (<const uint8_t*>bits)[position >> 3] >> (position & 7) & 1


cdef inline bint is_null(const Cells* cells, Py_ssize_t row) noexcept nogil:
    return cells.validity != NULL and not read_bit(cells.validity, cells.first_bit + row)


cdef inline number load(const number* address) noexcept nogil:
    cdef number item
    memcpy(&item, <const void*>address, sizeof(number))  # buffers need not be aligned
    return item


cdef double half_float(uint16_t bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef double size
    if exponent == 31:
        size = NAN if fraction else INFINITY
    else:
        size = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    return -size if bits >> 15 else size


cdef inline void read_number(const Cells* cells, Py_ssize_t row, Value* value) noexcept nogil:
    cdef const char* cell = cells.data + row * cells.stride
    cdef long double extended
    cdef uint64_t unsigned_integer
    if cells.storage == FLOAT64:
        set_real(value, load(<const double*>cell))
    elif cells.storage == INT64:
        set_integer(value, INTEGER, load(<const int64_t*>cell))
    elif cells.storage == FLOAT32:
        set_real(value, load(<const float*>cell))
    elif cells.storage == INT32:
        set_integer(value, INTEGER, load(<const int32_t*>cell))
    elif cells.storage == INT16:
        set_integer(value, INTEGER, load(<const int16_t*>cell))
    elif cells.storage == INT8:
        set_integer(value, INTEGER, load(<const int8_t*>cell))
    elif cells.storage == UINT32:
        set_integer(value, INTEGER, load(<const uint32_t*>cell))
    elif cells.storage == UINT16:
        set_integer(value, INTEGER, load(<const uint16_t*>cell))
    elif cells.storage == UINT8:
        set_integer(value, INTEGER, load(<const uint8_t*>cell))
    elif cells.storage == UINT64:
        unsigned_integer = load(<const uint64_t*>cell)
        value.kind = WIDE if unsigned_integer > <uint64_t>INT64_MAX else INTEGER
        value.integer, value.number = <int64_t>unsigned_integer, <double>unsigned_integer
    elif cells.storage == BOOL_BYTES:
        set_integer(value, BOOLEAN, cell[0] != 0)
    elif cells.storage == BOOL_BITS:
        set_integer(value, BOOLEAN, read_bit(cells.data, cells.first_bit + row))
    elif cells.storage == FLOAT16:
        set_real(value, half_float(load(<const uint16_t*>cell)))
    else:
        memcpy(&extended, cell, sizeof(extended))
        set_real(value, <double>extended)


cdef inline int read_range(const Cells* cells, Py_ssize_t row, Value* value) except -1 nogil:
    """A string or a list. Arrow does not check offsets when it reads a file, so we do."""
    cdef const char* cell = cells.data + row * cells.stride
    cdef int64_t start, stop, heap = 0
    if cells.storage == STRING_VIEWS:
        value.size = load(<const int32_t*>cell)
        if 0 <= value.size <= 12:
            value.kind, value.data = cells.kind, cell + 4
            return 0
        heap, start = load(<const int32_t*>(cell + 8)), load(<const int32_t*>(cell + 12))
        stop = start + value.size
    elif cells.stride == 4:
        start, stop = load(<const int32_t*>cell), load(<const int32_t*>(cell + 4))
    else:
        start, stop = load(<const int64_t*>cell), load(<const int64_t*>(cell + 8))
    if cells.items and 0 <= start <= stop <= cells.items.length:
        value.integer, value.source = start, cells.items
    elif 0 <= heap < cells.heap_count and 0 <= start <= stop <= cells.heaps[heap].size:
        value.data = cells.heaps[heap].data + start if stop > start else cell
    else:
        return refuse("lies outside its Arrow buffer: the array is corrupt")
    value.kind, value.size = cells.kind, stop - start
    return 0


cdef inline int read_pointer(PyObject* item, Value* value) except -1 nogil:
    if item == NULL or read_simple(item, value):
        return 0
    with gil:
        return read_unusual(<object>item, value)


cdef int read_cell(const Cells* cells, Py_ssize_t row, Value* value) except -1 nogil:
    value.kind, value.source = MISSING, NULL
    if is_null(cells, row) or cells.storage == NULLS:
        return 0
    if cells.storage == OBJECTS:
        return read_pointer((<PyObject**>(cells.data + row * cells.stride))[0], value)
    if cells.storage > BOOL_BITS:
        return read_range(cells, row, value)
    read_number(cells, row, value)
    if cells.dictionary == NULL:
        return 0
    value.kind = MISSING
    if value.integer >= cells.dictionary.length:
        return refuse("lies outside its dictionary: the array is corrupt")
    return read_cell(cells.dictionary, value.integer, value) if value.integer >= 0 else 0


cdef void widen(
    const number* first, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if stride == sizeof(number):  # apart, so that the compiler can vectorise it
        for i in range(count):
            out[i] = <double>load(first + i)
        return
    for i in range(count):
        out[i] = <double>load(<const number*>(<const char*>first + i * stride))


cdef void read_numbers(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Copy plain numbers, with NaN for the missing."""
    cdef const char* first = cells.data + start * cells.stride
    cdef Value value
    cdef Py_ssize_t i
    if cells.storage == FLOAT64:
        widen(<const double*>first, cells.stride, count, out)
    elif cells.storage == FLOAT32:
        widen(<const float*>first, cells.stride, count, out)
    elif cells.storage == INT64:
        widen(<const int64_t*>first, cells.stride, count, out)
    elif cells.storage == INT32:
        widen(<const int32_t*>first, cells.stride, count, out)
    else:
        for i in range(count):
            read_number(cells, start + i, &value)
            out[i] = value.number
    if cells.validity:
        for i in range(count):
            if is_null(cells, start + i):
                out[i] = NAN


cdef inline void narrow(
    const number* first, Py_ssize_t stride, Py_ssize_t count, int32_t limit, int32_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef number item
    for i in range(count):
        item = load(<const number*>(<const char*>first + i * stride))
        if number is double or number is float:
            out[i] = <int32_t>item if 0 <= item < limit and <int32_t>item == item else NO_CODE
        elif number is int32_t:
            out[i] = item if <uint32_t>item < <uint32_t>limit else NO_CODE
        else:
            out[i] = <int32_t>item if <uint64_t>item < <uint64_t>limit else NO_CODE


cdef void read_codes(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, int32_t* out
) noexcept nogil:
    """Give equal cells equal small codes where that is cheap, so that each is looked up once."""
    cdef const char* first = cells.data + start * cells.stride
    cdef int32_t limit = min(code_count(cells), 0x7FFFFFFF)
    cdef Value value
    cdef Py_ssize_t i
    if cells.storage == INT64:
        narrow(<const int64_t*>first, cells.stride, count, limit, out)
    elif cells.storage == INT32 and cells.stride == 4:  # apart, so that it is vectorised
        narrow(<const int32_t*>first, 4, count, limit, out)
    elif cells.storage == INT32:
        narrow(<const int32_t*>first, cells.stride, count, limit, out)
    elif cells.storage == INT8:
        narrow(<const int8_t*>first, cells.stride, count, limit, out)
    elif cells.storage == FLOAT64:
        narrow(<const double*>first, cells.stride, count, limit, out)
    elif cells.storage <= BOOL_BITS:
        for i in range(count):
            read_number(cells, start + i, &value)
            narrow(&value.number, 0, 1, limit, out + i)
    else:
        for i in range(count):
            out[i] = NO_CODE
    if cells.validity:
        for i in range(count):
            if is_null(cells, start + i):
                out[i] = NO_CODE
