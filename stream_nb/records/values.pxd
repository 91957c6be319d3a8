from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef extern from "Python.h" nogil:
    # These only read immutable objects, so they need a reference but not the GIL.
    bint is_float "PyFloat_CheckExact"(PyObject*)
    double float_of "PyFloat_AS_DOUBLE"(PyObject*)
    bint is_int "PyLong_CheckExact"(PyObject*)
    long long int_of "PyLong_AsLongLongAndOverflow"(PyObject*, int* overflow)
    bint is_str "PyUnicode_CheckExact"(PyObject*)
    bint is_ascii "PyUnicode_IS_COMPACT_ASCII"(PyObject*)
    void* characters_of "PyUnicode_DATA"(PyObject*)
    Py_ssize_t length_of "PyUnicode_GET_LENGTH"(PyObject*)
    PyObject* Py_None
    PyObject* Py_True
    PyObject* Py_False


cdef extern from *:
    # Squares of such values, times any weight that we accept, stay finite.
    const double MAX_VALUE "1e100"
    const double MAX_WEIGHT "1e50"


cdef enum:
    MISSING = 0
    REAL = 1
    INTEGER = 2
    WIDE = 4  # a number that neither a double nor an int64 need hold exactly
    BOOLEAN = 8
    TEXT = 16
    BYTES = 32
    BROKEN_TEXT = 64  # a str with lone surrogates
    SEQUENCE = 128  # a Python list or tuple
    TOKENS = 256  # a cell of an Arrow list column
    OTHER = 512

    NUMBERS = REAL | INTEGER | WIDE
    NOMINALS = BOOLEAN | TEXT | BYTES | BROKEN_TEXT | SEQUENCE | TOKENS
    ANY_KIND = NUMBERS | NOMINALS | OTHER


ctypedef struct Value:
    int kind
    double number  # of numbers and booleans
    int64_t integer  # of integers and booleans; of TOKENS, the first item's row
    const char* data  # of TEXT, as UTF-8, and of BYTES
    Py_ssize_t size  # bytes at `data`, or items of TOKENS
    void* source  # the borrowed Python object if any; of TOKENS, the items' Column


cdef int refuse(const char* reason) except -1 nogil
cdef int refuse_at_limit(const char* reason) except -1 nogil
cdef int read_unusual(object item, Value* value) except -1
cdef object python_value(const Value* value)
cdef int check_number(const Value* value) except -1 nogil
cdef int check_count(const Value* value) except -1 nogil
cdef double check_weight(const Value* value) except -1 nogil


cdef inline void set_real(Value* value, double number) noexcept nogil:
    value.kind = REAL if number == number else MISSING
    value.number = number


cdef inline void set_integer(Value* value, int kind, int64_t integer) noexcept nogil:
    value.kind = kind
    value.integer = integer
    value.number = <double>integer


cdef inline bint read_simple(PyObject* item, Value* value) noexcept nogil:
    """Describe one of the commonest objects, or return False."""
    cdef int overflow = 0
    value.source = item
    if is_float(item):
        set_real(value, float_of(item))
    elif is_str(item) and is_ascii(item):
        value.kind, value.data, value.size = TEXT, <const char*>characters_of(item), length_of(item)
    elif is_int(item):
        set_integer(value, INTEGER, int_of(item, &overflow))
    elif item == Py_None:
        value.kind = MISSING
    elif item == Py_True or item == Py_False:
        set_integer(value, BOOLEAN, item == Py_True)
    else:
        return False
    return not overflow


cdef inline int read_object(object item, Value* value) except -1:
    """Describe `item`, which the caller keeps alive for as long as it uses `value`."""
    return 0 if read_simple(<PyObject*>item, value) else read_unusual(item, value)


cdef inline int read_utf8(const uint8_t* text, Py_ssize_t left, uint32_t* point) noexcept nogil:
    """Decode the multi-byte character at `text`. Returns its length, or 0 if it is malformed."""
    cdef int length = 4 if text[0] >= 0xF0 else 3 if text[0] >= 0xE0 else 2
    cdef uint32_t least = 0x10000 if length == 4 else 0x800 if length == 3 else 0x80
    cdef int i
    if text[0] < 0xC0 or text[0] > 0xF4 or length > left:
        return 0
    point[0] = text[0] & (0x7F >> length)
    for i in range(1, length):
        if text[i] & 0xC0 != 0x80:
            return 0
        point[0] = point[0] << 6 | text[i] & 0x3F
    if point[0] < least or point[0] > 0x10FFFF or 0xD800 <= point[0] <= 0xDFFF:
        return 0
    return length


cdef inline bint is_utf8(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0, length = 1
    cdef uint32_t point
    while at < size and length:
        length = 1 if text[at] < 0x80 else read_utf8(text + at, size - at, &point)
        at += length
    return at == size
