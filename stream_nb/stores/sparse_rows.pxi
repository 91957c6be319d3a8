# Rows that hold only the counts that are not zero, each beside its class.


cdef inline Py_ssize_t count_filled(Row row) noexcept nogil:
    """For a row of sums."""
    cdef Py_ssize_t filled = 0, place
    for place in range(row.size):
        filled += row.cells[place] != 0
    return filled


@cython.final
cdef class SparseRows:
    """Compressed rows with room to grow. A Row is valid until any row is given more room.

    A row that outgrows its span moves to the end and doubles, so the gaps that it leaves behind
    add up to less than its room. Copying the rows closes them.
    """

    def __cinit__(self):
        self.spans, self.labels, self.counts = Buffer(), Buffer(), Buffer()
        reserve(self.labels, sizeof(int32_t))  # so that no Row's pointers are NULL
        reserve(self.counts, sizeof(double))

    cdef int add_rows(self, Py_ssize_t height) except -1 nogil:
        return reserve(self.spans, height * sizeof(Span))

    cdef int make_room(self, Py_ssize_t row, Py_ssize_t size) except -1 nogil:
        cdef Span* span = <Span*>self.spans.data + row
        if size <= span.room:
            return 0
        cdef bint is_last = span.start + span.room == self.end
        cdef Py_ssize_t start = span.start if is_last else self.end
        cdef Py_ssize_t room = size if is_last else max(size, 2 * <Py_ssize_t>span.room)
        reserve(self.labels, (start + room) * sizeof(int32_t))
        reserve(self.counts, (start + room) * sizeof(double))
        if not is_last:
            move_cells(self, start, span.start, span.size)
        span.start, span.room, self.end = start, room, start + room
        return 0

    cdef int copy_row(self, Py_ssize_t row, Row source) except -1 nogil:
        """Fill an empty row from one that is held elsewhere."""
        cdef Py_ssize_t place
        self.make_room(row, count_filled(source))
        for place in range(source.size):
            if source.cells[place] != 0:
                self.claim(row, label_at(source, place))[0] = source.cells[place]
        return 0

    cdef double* find(self, Py_ssize_t row, int32_t label) noexcept nogil:
        """NULL if the row has no such cell."""
        cdef Row own = sparse_row(self, row)
        cdef Py_ssize_t place = place_for(own, label)
        return own.cells + place if place < own.size and own.labels[place] == label else NULL

    cdef double* claim(self, Py_ssize_t row, int32_t label) except NULL nogil:
        """The cell, which starts at 0 if it is new."""
        cdef Row own = sparse_row(self, row)
        cdef Py_ssize_t place = place_for(own, label)
        if place < own.size and own.labels[place] == label:
            return own.cells + place
        self.make_room(row, own.size + 1)
        cdef Span* span = <Span*>self.spans.data + row
        move_cells(self, span.start + place + 1, span.start + place, span.size - place)
        span.size += 1
        self.filled += 1
        own = sparse_row(self, row)
        own.labels[place], own.cells[place] = label, 0
        return own.cells + place

    cdef void prune(self, Py_ssize_t row) noexcept nogil:
        """Drop the cells that have been emptied."""
        cdef Row own = sparse_row(self, row)
        cdef Py_ssize_t kept = 0, place
        for place in range(own.size):
            if own.cells[place] != 0:
                own.labels[kept], own.cells[kept] = own.labels[place], own.cells[place]
                kept += 1
        (<Span*>self.spans.data)[row].size = kept
        self.filled -= own.size - kept


cdef inline Py_ssize_t place_for(Row row, int32_t label) noexcept nogil:
    """The first place whose class is not below `label`. Copying and loading only append."""
    cdef Py_ssize_t low = 0, high = row.size, middle
    if high == 0 or row.labels[high - 1] < label:
        return high
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if row.labels[middle] < label else (low, middle)
    return low


cdef inline void move_cells(
    SparseRows rows, Py_ssize_t to, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef int32_t* labels = <int32_t*>rows.labels.data
    cdef double* counts = <double*>rows.counts.data
    if count:
        memmove(labels + to, labels + start, count * sizeof(int32_t))
        memmove(counts + to, counts + start, count * sizeof(double))
