# Sums of the errors made on the records that had a pattern, such as a pair of words.
#
# Patterns overlap, so counting records would count the same evidence many times. Here a record
# counts only as far as the table got it wrong, as in Su et al.'s discriminative frequency estimate
# (2008). A class that was missed gains, and one that was wrongly expected loses. Both sums merge by
# addition.


cdef const char* OWNER = b"patterns"  # the one feature that they are all values of
cdef double SCALE = 2  # of a record's score, over the root of its number of patterns

cdef enum:
    DIGITS = 6  # of a bucket's key, which is text as snapshots take that fastest

ctypedef struct Error:
    double size  # the sum of the errors' sizes
    double lean  # the sum of the errors, over the `divisor` of their size

ctypedef struct Slot:
    int32_t row_after  # 1 more than the bucket's row, or 0 if it has none
    uint32_t stamp  # of the last record that had it


@dataclass(frozen=True)
class _Corrections(Family):
    """With `takes_root`, a pattern goes on gaining strength, as in AdaGrad. That suits words."""

    hashes: int
    smoothing: float
    takes_root: bool

    def make_block(self, name, classes):
        return CorrectionsBlock(self, name, classes)


cdef inline double divisor(Errors store, double size) noexcept nogil:
    return sqrt(size + store.smoothing) if store.takes_root else size + store.smoothing


cdef inline void add_errors(Errors store, Error* cell, double size, double total) noexcept nogil:
    total += cell.lean * divisor(store, cell.size)
    cell.size += size
    cell.lean = total / divisor(store, cell.size)


cdef int64_t bucket_at(Table cells, int32_t row) noexcept nogil:
    """-1 if the row's key is not one."""
    cdef int64_t bucket = 0, digit, place
    cdef Key key
    cells.keys.read(row, &key)
    if key.tag != TEXT_KEY or key.size != DIGITS:
        return -1
    for place in range(DIGITS):
        digit = <int64_t>(key.word >> 8 * place & 0xFF) - c"0"
        if not 0 <= digit <= 9:
            return -1
        bucket = 10 * bucket + digit
    return bucket


cdef inline inlined add_lean(
    const Error* cells, double scale, Py_ssize_t classes, doubles scores
) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        scores[label] += scale * cells[label].lean


cdef vector_loop add_leans(
    const Error* cells, Py_ssize_t width, Py_ssize_t classes, const Entry* entries,
    Py_ssize_t count, doubles scores,
) noexcept nogil:
    cdef double scale = SCALE / sqrt(count)
    cdef Py_ssize_t i
    if classes == 2:  # the usual case, compiled apart so that its sums stay in a register
        for i in range(count):
            add_lean(cells + entries[i].row * width, scale, 2, scores)
    else:
        for i in range(count):
            add_lean(cells + entries[i].row * width, scale, classes, scores)


@cython.final
cdef class Errors(Store):
    """Cells that hold an Error."""

    cdef double smoothing
    cdef bint takes_root

    def __cinit__(self, double smoothing, bint takes_root):
        self.depth, self.smoothing, self.takes_root = 2, smoothing, takes_root

    cdef void merge_cell(self, double* cell, const double* other, double factor) noexcept nogil:
        cdef Error theirs = (<const Error*>other)[0]
        if cell[0] == 0:
            (<Error*>cell)[0] = theirs
        else:
            add_errors(self, <Error*>cell, theirs.size, theirs.lean * divisor(self, theirs.size))

    cdef bint is_sound(self, const double* cell) noexcept nogil:
        return 0 < cell[0] <= 1e100 and fabs(cell[1]) <= 1e50


@cython.final
cdef class CorrectionsBlock(Block):
    """A view stages the patterns itself: `begin`, `stage_pattern` for each, and `finish`."""

    cdef Table cells
    cdef uint64_t buckets
    cdef Buffer slots  # by bucket, which spares a search of the keys. Empty until it is needed
    cdef Buffer missed  # the classes that have an error to add
    cdef uint32_t stamp  # counts the records that were staged
    cdef bint is_whole  # every pattern that was staged has its row

    def __cinit__(self):
        self.buckets, self.slots, self.missed = self.family.hashes, Buffer(), Buffer()
        self.cells = Table(
            "errors", Errors(self.family.smoothing, self.family.takes_root), self.buckets,
            "is past the limit of {limit} patterns",
        )
        self.set_tables(feature_table("totals", Sums()), self.cells)

    cdef int changed(self) except -1:
        self.slots.release()
        self.is_whole = False
        return 0

    cdef int begin(self) except -1 nogil:
        cdef int32_t row
        self.entry_count, self.is_whole = 0, False
        self.stamp += 1
        if self.slots.data == NULL and self.cells.live_rows:
            reserve(self.slots, self.buckets * sizeof(Slot))
            for row in range(self.cells.keys.count):
                if is_live(self.cells, row):
                    (<Slot*>self.slots.data)[bucket_at(self.cells, row)].row_after = row + 1
        return 0

    cdef int32_t insert(self, uint64_t bucket) except -1 nogil:
        cdef char digits[DIGITS]
        cdef Py_ssize_t place
        cdef Key key
        if self.features.keys.count == 0:
            set_bytes(&key, BYTES_KEY, OWNER, strlen(OWNER))
            set_owner(&key, 0)
            self.features.insert(&key)
        for place in range(DIGITS - 1, -1, -1):
            digits[place], bucket = c"0" + bucket % 10, bucket // 10
        set_bytes(&key, TEXT_KEY, digits, DIGITS)
        set_owner(&key, 0)
        return locate(self.cells, &key, True)

    cdef inline int stage_pattern(self, uint64_t pattern, int32_t source) except -1 nogil:
        """Its entry has `source` as its owner, and until `finish` its bucket as its row."""
        cdef uint64_t bucket = (stir(pattern) >> 32) * self.buckets >> 32
        if self.slots.data:
            PREFETCH(<Slot*>self.slots.data + bucket)
        return push(self, bucket, source, 1)

    cdef int finish(self, bint learning) except -1 nogil:
        """Keep the patterns that have a row, once each."""
        cdef Entry* entries = entries_of(self)
        cdef Py_ssize_t count = self.entry_count, kept = 0, found = 0, i
        cdef uint32_t stamp = self.stamp
        cdef Slot* slot
        self.entry_count = 0
        if learning and count:
            reserve(self.slots, self.buckets * sizeof(Slot))
        if self.slots.data == NULL:
            return 0
        for i in range(count):
            slot = <Slot*>self.slots.data + entries[i].row
            if learning and slot.row_after == 0:
                slot.row_after = self.insert(entries[i].row) + 1
            entries[kept].row, entries[kept].owner = slot.row_after - 1, entries[i].owner
            found += slot.row_after != 0
            kept += (slot.row_after != 0) & (slot.stamp != stamp)
            slot.stamp = stamp
        for i in range(kept):
            PREFETCH(cell_at(self.cells.store, entries[i].row, 0))
        self.entry_count, self.is_whole = kept, found == count
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        add_leans(
            <Error*>self.cells.store.cells.data, self.cells.store.width, self.classes.count,
            entries_of(self), self.entry_count, scores,
        )
        return 0

    cdef int correct(self, const double* errors, Py_ssize_t classes) except -1 nogil:
        """Add each class's error to the staged patterns."""
        cdef Py_ssize_t label, count = 0
        cdef Error* cells
        cdef Entry entry
        if self.entry_count == 0:
            return 0
        reserve(self.missed, classes * sizeof(Py_ssize_t))
        cdef Py_ssize_t* missed = <Py_ssize_t*>self.missed.data
        for label in range(classes):
            if errors[label] != 0:
                cell_at(self.features.store, 0, label)[0] += fabs(errors[label])
                mark_live(self.features, 0)
                missed[count], count = label, count + 1
        for entry in entries_of(self)[:self.entry_count if count else 0]:
            cells = <Error*>cell_at(self.cells.store, entry.row, 0)
            for label in missed[:count]:
                add_errors(
                    <Errors>self.cells.store, cells + label, fabs(errors[label]), errors[label]
                )
            mark_live(self.cells, entry.row)
        return 0

    cdef object share_of(self, Py_ssize_t entry):
        """What one of the staged patterns adds to `score`."""
        cdef double[::1] share = np.zeros(padded(self.classes.count))
        add_leans(
            <Error*>self.cells.store.cells.data, self.cells.store.width, self.classes.count,
            entries_of(self) + entry, 1, &share[0],
        )
        return np.asarray(share) / sqrt(self.entry_count)

    def feature_names(self):
        return []

    def restored(self, tables):
        if list(self.features.keys) not in ([], [<bytes>OWNER]) or not all([
            0 <= bucket_at(self.cells, row) < <int64_t>self.buckets
            for row in range(self.cells.keys.count)
        ]):
            raise ValueError("its patterns are malformed")
