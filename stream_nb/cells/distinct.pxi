# Numbers the distinct cells of a column, so that each is read, and later looked up, only once.


ctypedef struct Seen:
    uint64_t digest
    uint64_t shape  # its size and its tag


cdef inline uint64_t digest_of(const uint8_t* text, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    """Up to eight bytes are their own digest."""
    cdef uint64_t digest = 0
    if at < end <= at + 8 and end >= 8:
        return load_word(text + end - 8) >> 8 * (at + 8 - end)
    if end <= at + 8:
        while end > at:
            end -= 1
            digest = digest << 8 | text[end]
        return digest
    digest = hash_seed
    while at + 8 < end:
        digest = stir(stir(digest ^ load_word(text + at)))
        at += 8
    return digest ^ load_word(text + end - 8)


def number_distinct(
    const uint8_t[::1] heap,
    const int32_t[::1] starts,
    const int32_t[::1] ends,
    const uint8_t[::1] tags,
    int32_t most,
):
    """Each cell's code, and the first row of each code. None if there are more than `most`."""
    cdef Py_ssize_t rows = starts.shape[0], row, size
    if not rows == ends.shape[0] == tags.shape[0] or not 0 <= most <= rows < 1 << 28:
        raise ValueError("the arrays of a column differ in length")
    arrays = np.empty(rows, np.int32), np.empty(most, np.int32), np.empty(2 * most + 2, np.uint64)
    cdef int32_t[::1] codes = arrays[0], firsts = arrays[1]
    cdef uint64_t[::1] space = arrays[2]
    cdef Seen* seen = <Seen*>&space[0]
    cdef Buffer memory = Buffer()
    cdef uint32_t mask = (2 << (<object>most).bit_length()) - 1, slot
    reserve(memory, (mask + 1) * sizeof(int32_t))
    cdef int32_t* slots = <int32_t*>memory.data  # a code plus 1, or 0
    cdef const uint8_t* text = NULL
    if heap.shape[0]:
        text = &heap[0]
    cdef int32_t count = 0, code
    cdef Seen cell
    with nogil:
        for row in range(rows):
            if not 0 <= starts[row] <= ends[row] <= heap.shape[0]:
                raise ValueError("a cell lies outside its text")
            size = ends[row] - starts[row]
            cell = Seen(digest_of(text, starts[row], ends[row]), size << 8 | tags[row])
            slot = stir(stir(cell.digest ^ hash_seed) + cell.shape) & mask
            code = slots[slot] - 1
            while code >= 0 and not (
                seen[code].digest == cell.digest and seen[code].shape == cell.shape
                and (size <= 8 or not memcmp(text + starts[row], text + starts[firsts[code]], size))
            ):
                slot = (slot + 1) & mask
                code = slots[slot] - 1
            if code < 0:
                if count == most:
                    with gil:
                        return None
                code, count = count, count + 1
                seen[code], firsts[code], slots[slot] = cell, row, count
            codes[row] = code
    return arrays[0], arrays[1][:count]
