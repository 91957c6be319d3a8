# Where the records and cells of a batch of text lie. The CSV and JSON scanners fill it.

MAX_RECORD_BYTES = 8 << 20
MAX_COLUMNS = MAX_FIELDS
MAX_DENSE_CELLS = MAX_CELLS


cdef enum:
    MAX_FIELDS = 10_000
    # These bound a batch's memory, however short or sparse its records are.
    MAX_ROWS = 1 << 16
    MAX_CELLS = 1 << 21


cpdef enum Tag:
    ABSENT = 0
    BARE = 1      # CSV: text that says nothing of its type
    STRING = 2    # known to be a string
    LITERAL = 3   # a JSON number or boolean
    LIST = 4      # a JSON array, as written


cdef struct Cell:
    int32_t start
    int32_t end
    uint16_t row
    uint16_t column
    uint8_t tag


@cython.final
cdef class Scan:
    """The whole records at the start of `data`. Lines count from 0.

    Cells point into `heap`, a copy of the data in which escapes are undone in place. `final`
    says that no more data will come, so the last record needs no line end. `doubtful_line` is the
    first whose quotes could be read in two ways, or -1.
    """

    cdef readonly bytes data
    cdef readonly bytearray heap
    cdef readonly dict faults
    cdef readonly Py_ssize_t rows, width, consumed, line
    cdef readonly bint overrun
    cdef readonly Py_ssize_t doubtful_line
    cdef const uint8_t* text
    cdef uint8_t* unescaped
    cdef Py_ssize_t size, max_record
    cdef bint final
    cdef Cell* cells
    cdef Py_ssize_t count, committed
    cdef object spans
    cdef int32_t[:, ::1] span_view

    def __cinit__(self, bytes data not None, bint final):
        if len(data) >= 1 << 30:
            raise ValueError("a batch of text must be under 1 GiB")
        self.data = data
        self.heap = bytearray(data)
        self.text = data
        self.unescaped = self.heap
        self.size = len(data)
        self.final = final
        self.max_record = MAX_RECORD_BYTES
        self.faults = {}
        self.doubtful_line = -1
        # A cell takes at least one byte and is followed by a separator.
        self.cells = <Cell*>PyMem_Malloc((self.size // 2 + 2) * sizeof(Cell))
        if self.cells == NULL:
            raise MemoryError
        self.spans = np.empty((min(<Py_ssize_t>MAX_ROWS, self.size), 3), np.int32)
        self.span_view = self.spans

    def __dealloc__(self):
        PyMem_Free(self.cells)

    cdef bint has_room(self) noexcept nogil:
        return (
            self.consumed < self.size
            and self.rows < MAX_ROWS
            and self.rows * self.width < MAX_CELLS
        )

    cdef inline void add(self, int32_t column, int32_t start, int32_t end, Tag tag) noexcept nogil:
        if end > start or tag == STRING:
            self.cells[self.count] = Cell(start, end, self.rows, column, tag)
            self.count += 1

    cdef void accept(self, Py_ssize_t end, Py_ssize_t inner_lines) noexcept nogil:
        """Close the record that stops at `end`, keeping its cells."""
        self.committed = self.count
        self.span_view[self.rows, 0] = self.consumed
        self.span_view[self.rows, 1] = end
        self.span_view[self.rows, 2] = self.line
        self.rows += 1
        self.skip(end, inner_lines)

    cdef int refuse(self, Py_ssize_t end, Py_ssize_t inner_lines, str reason) except -1:
        self.count = self.committed
        self.faults[self.rows] = reason
        self.accept(end, inner_lines)
        return 0

    cdef int refuse_oversized(self) except -1 with gil:
        cdef Py_ssize_t end = self.line_end()
        self.overrun = end == self.size
        return self.refuse(end, 0, f"the record is over the limit of {self.max_record >> 20} MiB")

    cdef void skip(self, Py_ssize_t end, Py_ssize_t inner_lines) noexcept nogil:
        """Move past `end` and the line end there."""
        self.count = self.committed
        self.line += inner_lines
        if end < self.size:
            self.line += 1
            end += 1
            if self.text[end - 1] == c'\r' and end < self.size and self.text[end] == c'\n':
                end += 1
        self.consumed = end

    cdef Py_ssize_t line_end(self) noexcept nogil:
        """Where the current line stops, or the size of the data if it doesn't."""
        cdef Py_ssize_t at = self.consumed, step
        cdef const uint8_t* feed
        cdef const uint8_t* carriage
        # In steps, so that a file with only one kind of line end isn't searched whole each time.
        while at < self.size:
            step = min(self.size - at, 1024)
            feed = <const uint8_t*>memchr(self.text + at, c'\n', step)
            if feed != NULL:
                step = feed - self.text - at
            carriage = <const uint8_t*>memchr(self.text + at, c'\r', step)
            if carriage != NULL:
                return carriage - self.text
            if feed != NULL:
                return feed - self.text
            at += step
        return self.size

    def records(self):
        """The start, the end and the line of each record."""
        return self.spans[:self.rows].T

    @property
    def cell_count(self):
        return self.committed

    def listed(self):
        """The rows, columns, starts, ends and tags of the cells, in the order of the text."""
        kinds = np.uint16, np.uint16, np.int32, np.int32, np.uint8
        arrays = [np.empty(self.committed, kind) for kind in kinds]
        cdef uint16_t[::1] rows = arrays[0], columns = arrays[1]
        cdef int32_t[::1] starts = arrays[2], ends = arrays[3]
        cdef uint8_t[::1] tags = arrays[4]
        cdef Cell cell
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.committed):
                cell = self.cells[i]
                rows[i], columns[i] = cell.row, cell.column
                starts[i], ends[i], tags[i] = cell.start, cell.end, cell.tag
        return arrays

    def columns(self):
        """The starts, ends and tags of the cells, each as columns x rows."""
        shape = (self.width, self.rows)
        arrays = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
        cdef int32_t[::1] starts = arrays[0].ravel(), ends = arrays[1].ravel()
        cdef uint8_t[::1] tags = arrays[2].ravel()
        cdef Cell cell
        cdef Py_ssize_t rows = self.rows, at
        with nogil:
            for cell in self.cells[:self.committed]:
                at = cell.column * rows + cell.row
                starts[at], ends[at], tags[at] = cell.start, cell.end, cell.tag
        return arrays
