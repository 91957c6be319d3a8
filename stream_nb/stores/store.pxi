# The stores. Each has a row per key, and in it a cell per class.

MAX_BYTES = 8 << 30
FEW_CLASSES = 128
SMALL_GRID = 1 << 20  # cells
FULL_SHARE = 0.5


cdef class Store:
    """What the stores share. Rows that were never written hold zeros."""

    def __cinit__(self):
        self.cells = Buffer()
        self.depth = self.width = 1
        self.few_classes, self.most_bytes = INT32_MAX, MAX_BYTES

    cdef int check_size(self, Py_ssize_t height, Py_ssize_t new_cells) except -1 nogil:
        """Refuse now if no layout could hold this many rows, with that many more cells filled."""
        cdef Py_ssize_t cells = height * self.width
        if self.sparse is not None:
            cells = min(cells, self.sparse.filled + new_cells)
            return check_bytes(self, sparse_bytes(height, cells))
        if self.width > self.few_classes and grid_bytes(self, height, self.width) > self.most_bytes:
            return check_bytes(self, sparse_bytes(height, min(cells, new_cells)))
        return check_bytes(self, grid_bytes(self, height, self.width))

    cdef int resize(self, Py_ssize_t height, Py_ssize_t classes) except -1 nogil:
        """Make room for at least this many. Nothing else changes the layout of a store in use."""
        cdef Py_ssize_t width = self.width
        if classes > width:
            width = classes if classes <= 8 else max(classes, width + width // 4)
        height = max(height, self.height)
        if width > self.few_classes:
            choose_layout(self, height, width)
        return grow(self, height, width)

    cdef int shape_like(self, Store other, Py_ssize_t height) except -1:
        """Give an empty grid the layout and the width of `other`, which is no narrower."""
        if other.sparse is not None:
            make_sparse(self)
        return grow(self, height, other.width)

    cdef int keep_rows(self, const int32_t* rows, Py_ssize_t count, Py_ssize_t kept) except -1:
        """Move each of `count` rows up to its place in `rows`, or drop it if that is negative."""
        cdef Py_ssize_t row, row_bytes = grid_bytes(self, 1, self.width)
        cdef SparseRows packed
        if self.sparse is None:
            for row in range(count):
                if rows[row] >= 0:
                    memmove(cell_at(self, rows[row], 0), cell_at(self, row, 0), row_bytes)
            for row in range(kept, count):
                self.clear_row(row)
        else:
            packed = SparseRows()
            packed.add_rows(kept)
            for row in range(count):
                if rows[row] >= 0:
                    packed.copy_row(rows[row], row_of(self, row))
            self.sparse = packed
        self.height = kept
        return 0

    cdef double* expand(self, Py_ssize_t row) noexcept nogil:
        memset(self.cells.data, 0, self.width * sizeof(double))
        scatter(sparse_row(self.sparse, row), <double*>self.cells.data)
        return <double*>self.cells.data

    cdef double row_weight(self, Py_ssize_t row) noexcept nogil:
        cdef Row own = row_of(self, row)
        cdef double weight = 0
        cdef Py_ssize_t place
        for place in range(own.size):
            weight += own.cells[place * self.depth]
        return weight

    cdef void clear_row(self, Py_ssize_t row) noexcept nogil:
        cdef Row own = row_of(self, row)
        memset(own.cells, 0, own.size * self.depth * sizeof(double))

    cdef void merge_cell(self, double* cell, const double* other, double factor) noexcept nogil:
        """Add `other`, scaled by `factor`, to `cell`."""
        cell[0] += other[0] * factor

    cdef void scale_cell(self, double* cell, double factor) noexcept nogil:
        cell[0] *= factor

    cdef bint is_sound(self, const double* cell) noexcept nogil:
        """Whether learning could have produced a cell that a snapshot claims."""
        return 0 < cell[0] <= 1e250


cdef class Sums(Store):
    """Cells that hold one total."""


cdef class CountStore(Sums):
    """Sums that turn sparse while they are many, for many classes, and mostly zero."""

    def __cinit__(self):
        self.few_classes, self.small_grid, self.full_share = FEW_CLASSES, SMALL_GRID, FULL_SHARE


cdef class Moments(Store):
    """Cells that hold a Moment."""

    def __cinit__(self):
        self.depth = sizeof(Moment) // sizeof(double)

    cdef void merge_cell(self, double* cell, const double* other, double factor) noexcept nogil:
        cdef Moment scaled = (<const Moment*>other)[0]
        self.scale_cell(<double*>&scaled, factor)
        if scaled.weight > 0:
            combine(<Moment*>cell, scaled)

    cdef void scale_cell(self, double* cell, double factor) noexcept nogil:
        (<Moment*>cell).weight *= factor
        (<Moment*>cell).m2 *= factor

    cdef bint is_sound(self, const double* cell) noexcept nogil:
        cdef const Moment* moment = <const Moment*>cell
        return (
            0 < moment.weight <= 1e90 and 0 <= moment.m2 <= 1e295
            and fabs(moment.mean) <= 2 * MAX_VALUE and fabs(moment.mean_low) <= MAX_VALUE
        )


cdef inline Py_ssize_t grid_bytes(Store store, Py_ssize_t height, Py_ssize_t width) noexcept nogil:
    return height * width * store.depth * sizeof(double)


cdef inline Py_ssize_t sparse_bytes(Py_ssize_t height, Py_ssize_t cells) noexcept nogil:
    return height * sizeof(Span) + cells * (sizeof(double) + sizeof(int32_t))


cdef inline int check_bytes(Store store, Py_ssize_t nbytes) except -1 nogil:
    if nbytes > store.most_bytes:
        return refuse_at_limit("would take one table past the limit of 8 GiB")
    return 0


cdef inline int grow(Store store, Py_ssize_t height, Py_ssize_t width) except -1 nogil:
    cdef Py_ssize_t nbytes = grid_bytes(store, height, width)
    if store.sparse is not None:
        check_bytes(store, sparse_bytes(height, store.sparse.filled))
        store.sparse.add_rows(height)
        reserve(store.cells, grid_bytes(store, 1, width))
    else:
        check_bytes(store, nbytes)
        if nbytes > store.cells.nbytes:
            reserve_within_limit(store, store.cells, nbytes)
        if width > store.width:
            widen(store, width)
    store.height, store.width = height, width
    return 0


cdef int reserve_within_limit(Store store, Buffer cells, Py_ssize_t nbytes) except -1 nogil:
    """A buffer grows by half at least, so its sizes are counted back from the limit."""
    cdef Py_ssize_t size = store.most_bytes
    while size * 2 // 3 >= max(nbytes, 1):
        size = size * 2 // 3
    return reserve(cells, size)


cdef void widen(Store store, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t old = store.width * store.depth, new = width * store.depth, row
    cdef double* cells = <double*>store.cells.data
    for row in range(store.height - 1, -1, -1):
        memmove(cells + row * new, cells + row * old, old * sizeof(double))
        memset(cells + row * new + old, 0, (new - old) * sizeof(double))


cdef int choose_layout(Store store, Py_ssize_t height, Py_ssize_t width) except -1 nogil:
    """Sparse when under half of `full_share` is filled, so that a store seldom changes back.

    A grid is counted only when it has to be moved anyway.
    """
    cdef Py_ssize_t cells = height * width, nbytes = grid_bytes(store, height, width)
    cdef Row grid = Row(<double*>store.cells.data, NULL, store.height * store.width)
    if store.sparse is not None:
        if store.sparse.filled > store.full_share * cells and nbytes <= store.most_bytes:
            make_grid(store)
    elif cells > store.small_grid and (width > store.width or nbytes > store.cells.nbytes):
        if 2 * count_filled(grid) < store.full_share * cells:
            make_sparse(store)
    return 0


cdef int make_sparse(Store store) except -1 with gil:
    cdef SparseRows sparse = SparseRows()
    cdef Buffer one_row = Buffer()
    cdef Py_ssize_t row
    reserve(one_row, grid_bytes(store, 1, store.width))
    sparse.add_rows(store.height)
    for row in range(store.height):
        sparse.copy_row(row, row_of(store, row))
    store.cells, store.sparse = one_row, sparse
    return 0


cdef int make_grid(Store store) except -1 with gil:
    cdef Buffer grid = Buffer()
    cdef Py_ssize_t row
    reserve_within_limit(store, grid, grid_bytes(store, store.height, store.width))
    for row in range(store.height):
        scatter(row_of(store, row), <double*>grid.data + row * store.width)
    store.cells, store.sparse = grid, None
    return 0


cdef inline void scatter(Row row, double* cells) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(row.size):
        cells[row.labels[place]] = row.cells[place]


cdef bint remove_value(Moment* moment, double value, double weight) noexcept nogil:
    """Run Welford's update backwards. False, and `moment` is spoilt, if `value` cannot be in it."""
    cdef Moment before = moment[0]
    cdef double gap = (value - before.mean) - before.mean_low
    cdef double size = fabs(value) + fabs(before.mean)
    if not can_subtract(before.weight, weight):
        return False
    if before.m2 == 0 and fabs(gap) > 1e-6 * size:
        return False
    if subtract(before.weight, weight) == 0:
        moment[0] = Moment(0, 0, 0, 0)
        return True
    combine(moment, Moment(-weight, value, 0, 0))
    if before.m2 > 0 and moment.m2 < -1e-3 * before.m2:
        return False
    # With one record's weight left, allow for the rounding of earlier removals too.
    if moment.m2 <= (1e-8 if moment.weight == weight else 1e-13) * before.m2:
        # What is left is rounding: the remaining values are one value.
        moment.m2, moment.mean_low = 0, 0
        moment.mean = (
            nearby_decimal(moment.mean, size) if fabs(moment.mean) > 1e-12 * fabs(gap) else 0
        )
    return fabs(moment.mean) <= 2 * MAX_VALUE


cdef double nearby_decimal(double value, double size) noexcept nogil:
    """The short decimal, if any, that arithmetic on numbers of `size` has blurred into `value`."""
    cdef double digits = 11 - floor(log10(size)) if size > 0 else -1
    cdef double scale = pow(10, digits), rounded = rint(value * scale) / scale
    return rounded if 0 <= digits <= 22 and fabs(rounded - value) <= 4e-15 * size else value
