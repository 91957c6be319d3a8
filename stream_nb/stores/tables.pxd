cimport cython
from libc.math cimport floor
from libc.stdint cimport int32_t, int64_t, uint8_t

from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.keys cimport ABSENT, Key, KeyTable, find, owner_of


ctypedef struct Row:
    # The cells that a row holds, in order of class. Some may be empty.
    double* cells
    int32_t* labels  # NULL if there is a cell for every class
    Py_ssize_t size

ctypedef struct Span:
    Py_ssize_t start
    int32_t size
    int32_t room


@cython.final
cdef class SparseRows:
    cdef Buffer spans  # by row: its place in the next two
    cdef Buffer labels, counts
    cdef Py_ssize_t end  # of the last span
    cdef Py_ssize_t filled  # cells, in all rows

    cdef int add_rows(self, Py_ssize_t height) except -1 nogil
    cdef int make_room(self, Py_ssize_t row, Py_ssize_t size) except -1 nogil
    cdef int copy_row(self, Py_ssize_t row, Row source) except -1 nogil
    cdef double* find(self, Py_ssize_t row, int32_t label) noexcept nogil
    cdef double* claim(self, Py_ssize_t row, int32_t label) except NULL nogil
    cdef void prune(self, Py_ssize_t row) noexcept nogil


cdef inline Row sparse_row(SparseRows rows, Py_ssize_t row) noexcept nogil:
    cdef Span span = (<Span*>rows.spans.data)[row]
    return Row(
        <double*>rows.counts.data + span.start, <int32_t*>rows.labels.data + span.start, span.size
    )


cdef inline int32_t label_at(Row row, Py_ssize_t place) noexcept nogil:
    return row.labels[place] if row.labels else <int32_t>place


cdef class Store:
    cdef Buffer cells  # the grid; or, while the store is sparse, the one row of `full_row`
    cdef SparseRows sparse  # None while it is a grid
    cdef int depth  # doubles in a cell; the first is its weight
    cdef Py_ssize_t width  # cells in a row: room for that many classes
    cdef Py_ssize_t height
    cdef Py_ssize_t few_classes  # a store that is no wider stays a grid
    cdef Py_ssize_t small_grid  # and so does one with no more cells
    cdef double full_share  # of its cells: a sparse store with more filled is a grid again
    cdef Py_ssize_t most_bytes

    cdef int check_size(self, Py_ssize_t height, Py_ssize_t new_cells) except -1 nogil
    cdef int resize(self, Py_ssize_t height, Py_ssize_t classes) except -1 nogil
    cdef int shape_like(self, Store other, Py_ssize_t height) except -1
    cdef int keep_rows(self, const int32_t* rows, Py_ssize_t count, Py_ssize_t kept) except -1
    cdef double* expand(self, Py_ssize_t row) noexcept nogil
    cdef double row_weight(self, Py_ssize_t row) noexcept nogil
    cdef void clear_row(self, Py_ssize_t row) noexcept nogil
    cdef void merge_cell(self, double* cell, const double* other, double factor) noexcept nogil
    cdef void scale_cell(self, double* cell, double factor) noexcept nogil
    cdef bint is_sound(self, const double* cell) noexcept nogil


cdef class Sums(Store):
    pass


cdef class CountStore(Sums):
    pass


cdef class Moments(Store):
    pass


ctypedef struct Moment:
    double weight
    double mean
    double mean_low  # what `mean` rounds away, which matters when the offset dwarfs the spread
    double m2


cdef inline double* cell_at(Store store, Py_ssize_t row, Py_ssize_t label) noexcept nogil:
    """This serves a grid. The next five serve either layout, as a CountStore needs."""
    return <double*>store.cells.data + (row * store.width + label) * store.depth


cdef inline Row row_of(Store store, Py_ssize_t row) noexcept nogil:
    if store.sparse is None:
        return Row(cell_at(store, row, 0), NULL, store.width)
    return sparse_row(store.sparse, row)


cdef inline const double* full_row(Store store, Py_ssize_t row) noexcept nogil:
    """Return a cell for every class, valid until the next call."""
    return cell_at(store, row, 0) if store.sparse is None else store.expand(row)


cdef inline double* find_cell(Store store, Py_ssize_t row, int32_t label) noexcept nogil:
    """An empty cell may be NULL."""
    return cell_at(store, row, label) if store.sparse is None else store.sparse.find(row, label)


cdef inline double* claim_cell(Store store, Py_ssize_t row, int32_t label) except NULL nogil:
    """Return a cell to add weight to, valid until the next call."""
    return cell_at(store, row, label) if store.sparse is None else store.sparse.claim(row, label)


cdef inline double cell_weight(Store store, Py_ssize_t row, int32_t label) noexcept nogil:
    cdef const double* cell = find_cell(store, row, label)
    return cell[0] if cell else 0


cdef inline void combine(Moment* into, Moment other) noexcept nogil:
    """Apply Chan, Golub and LeVeque's update. Welford's is the case of one value."""
    if into.weight <= other.weight:
        # Step from the heavier mean: from a far and faint one, the step would round it away.
        into[0], other = other, into[0]
        if other.weight == 0:
            return
    cdef double gap = (other.mean - into.mean) + (other.mean_low - into.mean_low)
    cdef double share = other.weight / (into.weight + other.weight)
    cdef double step = into.mean_low + gap * share
    cdef double mean = into.mean + step
    into.m2 += other.m2 + gap * gap * (into.weight * share)
    into.mean_low = step - (mean - into.mean)
    into.mean = mean
    into.weight += other.weight


cdef inline bint can_subtract(double held, double amount) noexcept nogil:
    return amount - held <= min(1e-9 * amount, 0.5)


cdef inline double subtract(double held, double amount) noexcept nogil:
    """Whole numbers subtract exactly. For others, a remainder that is only rounding becomes 0."""
    return held - amount if held - amount > min(1e-9 * amount, 0.5) else 0.0


cdef bint remove_value(Moment* moment, double value, double weight) noexcept nogil


ctypedef struct Tally:
    int32_t held  # keys that an owner has, with or without weight
    int32_t live  # those with weight


@cython.final
cdef class Crowding:
    cdef bint is_over_limit


@cython.final
cdef class Table:
    cdef readonly str name
    cdef readonly KeyTable keys
    cdef Store store
    cdef Buffer live, tallies, row_map
    cdef int32_t live_rows
    cdef bint is_cloned  # `plan` found it empty, and copied the other's keys whole
    cdef int64_t epoch  # rows noted earlier may have moved or gone once this has changed
    cdef int32_t limit
    cdef str past_limit
    cdef Crowding crowding  # None unless keys may pass the limit, until `evict` is called
    cdef readonly int32_t crowded_owner

    cdef int insert(self, const Key* key) except -1 nogil
    cdef void review(self, int32_t row) noexcept nogil
    cdef void take(self, int32_t row, int32_t label, double amount) noexcept nogil
    cdef bint trim(self) noexcept nogil
    cdef void scale(self, double factor, double floor) noexcept nogil
    cdef void clear_class(self, int32_t label) noexcept nogil
    cdef int plan(self, Table other, const int32_t* owner_map) except -1
    cdef int absorb(
        self, Table other, const int32_t* class_map, int32_t classes, double factor
    ) except -1 nogil
    cdef int compact(self, const int32_t* owner_map) except -1
    cdef list evict(self)


cdef inline int locate(Table table, const Key* key, bint learning) except -1 nogil:
    """Return a key's row. An unknown key gets an empty one when learning, and is else ABSENT."""
    cdef int32_t row = find(table.keys, key)
    return table.insert(key) if row == ABSENT and learning else row


cdef inline bint is_live(Table table, int32_t row) noexcept nogil:
    return (<uint8_t*>table.live.data)[row]


cdef inline int32_t live_keys(Table table, int32_t owner) noexcept nogil:
    if (owner + 1) * <Py_ssize_t>sizeof(Tally) > table.tallies.nbytes:
        return 0
    return (<Tally*>table.tallies.data)[owner].live


cdef inline void mark_live(Table table, int32_t row) noexcept nogil:
    """Call after adding weight to a row."""
    cdef Tally* tally
    if not is_live(table, row):
        (<uint8_t*>table.live.data)[row] = True
        tally = <Tally*>table.tallies.data + owner_of(table.keys, row)
        tally.live += 1
        table.live_rows += 1
        if tally.live > table.limit and table.crowding is not None:
            table.crowding.is_over_limit = True


cdef object view_of(Buffer buffer, tuple shape)
cdef object cells_of(Store store)
cdef Table blank_table(str name, Store store, int32_t classes)
cdef int put(
    Table table, int32_t owner, object item, const double* cells, int32_t classes
) except -1
