# Sorts values of mixed types into a column for each type, in one pass.


cpdef enum Kind:
    FLOAT, WHOLE, FLAG, STRING, UNTYPED, NOTHING


def by_type(list values not None):
    """Each value's Kind; then floats, integers and booleans, and the strings' offsets and UTF-8.

    Every column has a place for every value.
    """
    cdef Py_ssize_t count = len(values), row, size, end = 0
    kinds, floats = np.empty(count, np.int8), np.zeros(count)
    integers, flags = np.zeros(count, np.int64), np.zeros(count, np.int8)
    offsets = np.zeros(count + 1, np.int32)
    cdef int8_t[::1] kind = kinds, flag = flags
    cdef double[::1] real = floats
    cdef int64_t[::1] whole = integers
    cdef int32_t[::1] offset = offsets
    cdef bytearray text = bytearray()
    cdef const char* characters
    cdef int overflow = 0
    for row in range(count):
        item = values[row]
        kind[row] = UNTYPED
        if item is None:
            kind[row] = NOTHING
        elif type(item) is float:
            kind[row], real[row] = FLOAT, item
        elif type(item) is bool:
            kind[row], flag[row] = FLAG, item is True
        elif type(item) is int:
            whole[row] = PyLong_AsLongLongAndOverflow(item, &overflow)
            kind[row] = UNTYPED if overflow else WHOLE
        elif type(item) is str:
            try:
                characters = PyUnicode_AsUTF8AndSize(item, &size)
            except UnicodeEncodeError:
                pass
            else:
                if end + size > INT32_MAX:
                    raise OverflowError("the waiting events have too much text")
                if end + size > len(text):
                    text += bytes(end + size)
                memcpy(<char*>text + end, characters, size)
                kind[row] = STRING
                end += size
        offset[row + 1] = end
    return kinds, floats, integers, flags.view(bool), offsets, bytes(text[:end])
