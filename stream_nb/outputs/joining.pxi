# Joins columns of text row by row.
#
# With Arrow's binary_join_element_wise, `run --out` takes 4% to 9% more CPU, and `predict` 9%.


cdef enum:
    SHORT = 32  # bytes: copying this many is quicker than copying a length that varies

ctypedef struct Part:
    const int32_t* starts
    const int32_t* ends
    const uint8_t* text
    Py_ssize_t size
    Py_ssize_t step  # 0 for a text that every row has, and otherwise 1


cdef Py_ssize_t read_part(
    const int32_t[::1] starts, const int32_t[::1] ends, const uint8_t[::1] text, Py_ssize_t rows,
    Part* part,
) except -1:
    """Returns the bytes that it adds."""
    cdef Py_ssize_t count = starts.shape[0], size = 0, row
    cdef int32_t signs = 0, last = 0
    if ends.shape[0] != count or count not in (1, rows):
        raise ValueError("the columns differ in length")
    with nogil:
        for row in range(count):
            signs |= starts[row] | -(ends[row] < starts[row])
            last = max(last, ends[row])
            size += <Py_ssize_t>ends[row] - starts[row]
    if signs < 0 or last > text.shape[0]:
        raise ValueError("a cell lies outside its text")
    part[0] = Part(&starts[0], &ends[0], NULL, text.shape[0], count > 1)
    if last:
        part.text = &text[0]
    return size if count > 1 else size * rows


cdef inline uint8_t* append(const Part* part, Py_ssize_t row, uint8_t* out) noexcept nogil:
    cdef Py_ssize_t start = part.starts[row * part.step]
    cdef Py_ssize_t size = part.ends[row * part.step] - start
    if 0 < size <= SHORT <= part.size - start:
        memcpy(out, part.text + start, SHORT)
    elif size:
        memcpy(out, part.text + start, size)
    return out + size


def join(list columns not None, Py_ssize_t rows):
    """The offsets and bytes of an Arrow string array, from each column's (starts, ends, text).

    A column of one cell gives it to every row.
    """
    cdef Py_ssize_t count = len(columns), size = 0, row, place
    cdef Buffer memory = Buffer()
    reserve(memory, count * sizeof(Part))
    cdef Part* parts = <Part*>memory.data
    if rows:
        for place, (starts, ends, own) in enumerate(columns):
            size += read_part(starts, ends, own, rows, parts + place)
    if size >> 31:
        raise ValueError("the lines of one batch are over the limit of 2 GiB")
    arrays = np.zeros(rows + 1, np.int32), np.empty(size + SHORT, np.uint8)
    cdef int32_t[::1] offsets = arrays[0]
    cdef uint8_t[::1] text = arrays[1]
    cdef uint8_t* out = &text[0]
    with nogil:
        for row in range(rows):
            for place in range(count):
                out = append(parts + place, row, out)
            offsets[row + 1] = out - &text[0]
    return arrays[0], arrays[1][:size]
