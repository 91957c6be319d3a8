# A store with a key for each row. Merging, fading and export are written here, once.


cdef enum:
    AHEAD = 16  # keys, whose places in an index too large for the cache are fetched early
    LARGE_TABLE = 100_000  # doubles
    REPEAT = -3  # in place of a row that is yet to be found


@cython.final
cdef class Crowding:
    """All of a model's tables share this flag, so that each record need look only here."""


@cython.final
cdef class Table:
    """A table holds statistics by key and class.

    A row with no weight is as good as absent: it is no evidence, and is neither merged nor saved.
    So a record's keys can be inserted while it is checked, and `trim` undoes a refused one.
    """

    def __cinit__(self, str name, Store store not None, int limit, str past_limit):
        """One owner may have `limit` keys. The next is refused with the reason `past_limit`."""
        self.name, self.store, self.keys = name, store, KeyTable()
        self.limit, self.past_limit = limit, past_limit.format(limit=f"{limit:,}")
        self.live, self.tallies, self.row_map = Buffer(), Buffer(), Buffer()

    cdef int insert(self, const Key* key) except -1 nogil:
        reserve(self.tallies, (key.owner + 1) * sizeof(Tally))
        self.crowded_owner = key.owner
        if (<Tally*>self.tallies.data)[key.owner].held >= self.limit and self.crowding is None:
            with gil:
                raise LimitRefusal(self.past_limit)
        reserve(self.live, self.keys.count + 1)
        self.store.resize(self.keys.count + 1, 0)
        cdef int32_t row = self.keys.append(key)
        (<Tally*>self.tallies.data)[key.owner].held += 1
        return row

    cdef void review(self, int32_t row) noexcept nogil:
        """Call after taking weight from a row."""
        if self.store.sparse is not None:
            self.store.sparse.prune(row)
        if is_live(self, row) and self.store.row_weight(row) == 0:
            (<uint8_t*>self.live.data)[row] = False
            (<Tally*>self.tallies.data)[owner_of(self.keys, row)].live -= 1
            self.live_rows -= 1

    cdef void take(self, int32_t row, int32_t label, double amount) noexcept nogil:
        """Subtract from a sum, down to 0."""
        cdef double* cell = find_cell(self.store, row, label)
        if cell:
            cell[0] = subtract(cell[0], amount)
            self.review(row)

    cdef bint trim(self) noexcept nogil:
        """Drop the empty rows at the end, and say whether there were any."""
        cdef int32_t count = self.keys.count
        while self.keys.count and not is_live(self, self.keys.count - 1):
            (<Tally*>self.tallies.data)[owner_of(self.keys, self.keys.count - 1)].held -= 1
            self.keys.pop()
            self.epoch += 1
        self.store.height = self.keys.count
        return self.keys.count < count

    cdef void scale(self, double factor, double floor) noexcept nogil:
        """Multiply every weight, and empty the rows that are left with less than `floor`."""
        cdef int32_t row, place
        cdef double* cell
        cdef Row own
        for row in range(self.keys.count):
            own = row_of(self.store, row)
            for place in range(own.size):
                cell = own.cells + place * self.store.depth
                self.store.scale_cell(cell, factor)
                if cell[0] < floor * 1e-30:  # long before it turns subnormal
                    memset(cell, 0, self.store.depth * sizeof(double))
            if self.store.row_weight(row) < floor:
                self.store.clear_row(row)
            self.review(row)

    cdef void clear_class(self, int32_t label) noexcept nogil:
        cdef int32_t row
        cdef double* cell
        for row in range(self.keys.count):
            cell = find_cell(self.store, row, label)
            if cell:
                memset(cell, 0, self.store.depth * sizeof(double))
                self.review(row)

    cdef int plan(self, Table other, const int32_t* owner_map) except -1:
        """Find or make a row for each of `other`'s. This is the half of a merge that can fail."""
        reserve(self.row_map, (other.keys.count + 1) * sizeof(int32_t))
        self.is_cloned = can_clone(self, other, owner_map)
        if self.is_cloned:
            clone_keys(self, other)
        else:
            merge_keys(self, other, owner_map)
        return 0 if self.store.sparse is None else reserve_cells(self, other)

    cdef int absorb(
        self, Table other, const int32_t* class_map, int32_t classes, double factor
    ) except -1 nogil:
        """Add `other`'s cells, scaled by `factor`, to the planned rows. This cannot fail."""
        cdef const int32_t* rows = <int32_t*>self.row_map.data
        cdef const double* cell
        cdef int32_t row, place, label
        cdef Row theirs
        if self.is_cloned and factor == 1 and is_identity(class_map, classes):
            return clone_cells(self, other)
        for row in range(other.keys.count):
            if rows[row] == ABSENT:
                continue
            theirs = row_of(other.store, row)
            for place in range(theirs.size):
                cell, label = theirs.cells + place * other.store.depth, label_at(theirs, place)
                if cell[0] * factor > 0 and label < classes and class_map[label] != ABSENT:
                    self.store.merge_cell(
                        claim_cell(self.store, rows[row], class_map[label]), cell, factor
                    )
                    mark_live(self, rows[row])
        return 0

    cdef int compact(self, const int32_t* owner_map) except -1:
        """Drop every empty row, and the rows of dropped owners. `row_map` says what moved where."""
        cdef KeyTable keys = KeyTable()
        reserve(self.row_map, (self.keys.count + 1) * sizeof(int32_t))
        cdef int32_t* rows = <int32_t*>self.row_map.data
        cdef int32_t row
        cdef Key key
        for row in range(self.keys.count):
            self.keys.read(row, &key)
            rows[row] = (
                keys.append(&key) if is_live(self, row) and adopt(&key, owner_map) else ABSENT
            )
        self.store.keep_rows(rows, self.keys.count, keys.count)
        for row in range(self.keys.count):
            (<uint8_t*>self.live.data)[row] = row < keys.count
            (<Tally*>self.tallies.data)[owner_of(self.keys, row)] = Tally(0, 0)
        for row in range(keys.count):
            (<Tally*>self.tallies.data)[owner_of(keys, row)].held += 1
            (<Tally*>self.tallies.data)[owner_of(keys, row)].live += 1
        self.keys = keys
        self.epoch += 1
        self.live_rows = keys.count
        return 0

    cdef list evict(self):
        """Empty the rare rows of each owner that is past the limit, and return those owners."""
        cdef const Tally* tallies = <Tally*>self.tallies.data
        cdef int32_t owner, row
        crowded = [
            owner for owner in range(owner_room(self))
            if tallies[owner].live > self.limit
        ]
        if not crowded:
            return crowded
        owners, weights = self.owners(), np.empty(self.keys.count)
        cdef double[::1] weight_view = weights
        for row in range(self.keys.count):
            weight_view[row] = self.store.row_weight(row)
        for owner in crowded:
            rows = np.flatnonzero((owners == owner) & (weights > 0))
            for row in rows[eviction.victims(weights[rows], self.limit)].tolist():
                self.store.clear_row(row)
                self.review(row)
        return crowded

    def prepare_for(self, Table other not None):
        """Get this empty table the memory for a copy of `other`, which may be learning."""
        cdef Py_ssize_t rows = other.keys.count + other.keys.count // 16
        cdef Py_ssize_t heap = other.keys.heap_size + other.keys.heap_size // 16
        cdef Py_ssize_t slots = <Py_ssize_t>other.keys.mask + 1
        cdef Py_ssize_t doubles = rows * other.store.width * other.store.depth
        if doubles < LARGE_TABLE:
            return
        if other.store.sparse is not None:
            doubles = 0  # its copy will have no grid
        with nogil:
            self.keys.stored.prefault(rows * sizeof(StoredKey))
            self.keys.heap.prefault(heap)
            self.keys.slots.prefault(slots * sizeof(uint64_t))
            self.store.cells.prefault(doubles * sizeof(double))
            self.row_map.prefault(rows * sizeof(int32_t))
            self.live.prefault(rows)

    @property
    def depth(self):
        return self.store.depth

    def to_array(self, int classes):
        """Return a copy of the statistics, indexed by row, class and place in the cell."""
        array = np.zeros((self.keys.count, self.store.width, self.store.depth))
        cdef double[:, :, ::1] view = array
        cdef Py_ssize_t row_bytes = self.store.width * self.store.depth * sizeof(double), row
        for row in range(self.keys.count):
            memcpy(&view[row, 0, 0], full_row(self.store, row), row_bytes)
        return array[:, :classes]

    def owners(self):
        cdef int32_t row
        owners = np.empty(self.keys.count, np.int32)
        cdef int32_t[::1] view = owners
        for row in range(self.keys.count):
            view[row] = owner_of(self.keys, row)
        return owners

    def export(self):
        """Return the keys as `to_texts` has them, and each full cell's row, class and doubles."""
        cdef Py_ssize_t count = 0, depth = self.store.depth, place
        cdef int32_t row, i
        cdef const double* cell
        cdef Row own
        with nogil:
            for row in range(self.keys.count):
                own = row_of(self.store, row)
                for i in range(own.size):
                    count += own.cells[i * depth] > 0
        rows, labels = np.empty(count, np.int32), np.empty(count, np.int32)
        cells = np.empty((depth, count))
        cdef int32_t[::1] row_view = rows, label_view = labels
        cdef double[:, ::1] cell_view = cells
        count = 0
        with nogil:
            for row in range(self.keys.count):
                own = row_of(self.store, row)
                for i in range(own.size):
                    cell = own.cells + i * depth
                    if cell[0] > 0:
                        row_view[count], label_view[count] = row, label_at(own, i)
                        for place in range(depth):
                            cell_view[place, count] = cell[place]
                        count += 1
        live = (<char*>self.live.data)[:self.keys.count] if self.keys.count else b""
        return self.keys.to_texts(live), rows, labels, cells

    def import_keys(
        self, const int32_t[::1] owners, int owner_count, const signed char[::1] types,
        const int64_t[::1] offsets, const uint8_t[::1] texts,
    ):
        """Return the row of each key that a snapshot spells out. Nothing here is taken on trust."""
        if not owners.shape[0] == types.shape[0] == offsets.shape[0] - 1:
            raise ValueError("its columns differ in length")
        rows = np.empty(types.shape[0], np.int32)
        cdef int32_t[::1] row_view = rows
        cdef const char* start = <const char*>&texts[0] if texts.shape[0] else <const char*>""
        cdef Buffer scratch = Buffer()
        cdef Py_ssize_t i, size, ahead, distinct = 0
        cdef bint is_repeat
        cdef Key key
        for i in range(types.shape[0]):
            if not (0 <= offsets[i] <= offsets[i + 1] <= texts.shape[0]
                    and 0 <= owners[i] < owner_count and types[i] >= 0):
                raise ValueError(f"a key of {self.name!r} is malformed or has no feature")
            size = offsets[i + 1] - offsets[i]
            is_repeat = i > 0 and (  # the same key, for its next class
                owners[i] == owners[i - 1] and types[i] == types[i - 1]
                and size == offsets[i] - offsets[i - 1]
                and memcmp(start + offsets[i], start + offsets[i - 1], size) == 0
            )
            row_view[i] = REPEAT if is_repeat else ABSENT
            distinct += not is_repeat
        self.store.check_size(distinct, 0)
        for i in range(types.shape[0]):
            ahead = min(i + AHEAD, types.shape[0] - 1)
            set_bytes(&key, TEXT_KEY, start + offsets[ahead], offsets[ahead + 1] - offsets[ahead])
            set_owner(&key, owners[ahead])
            PREFETCH(<uint64_t*>self.keys.slots.data + (key.hash & self.keys.mask))
            size = offsets[i + 1] - offsets[i]
            if row_view[i] == REPEAT:
                row_view[i] = row_view[i - 1]
                continue
            if types[i] == 0:
                set_bytes(&key, TEXT_KEY, start + offsets[i], size)
            else:
                item = spelling.from_text(types[i], start[offsets[i]:offsets[i + 1]].decode())
                object_key(item, &key, scratch, True)
            set_owner(&key, owners[i])
            row_view[i] = locate(self, &key, True)
        return rows

    def import_cells(
        self, const int32_t[::1] rows, const int32_t[::1] labels, columns, int classes=1
    ):
        """Fill empty cells from a snapshot, where `columns` has an array for each double."""
        cdef Py_ssize_t i, place
        cdef const double[::1] column
        cdef double* cell
        self.store.resize(0, classes)
        self.store.check_size(self.keys.count, rows.shape[0])
        if len(columns) != self.store.depth or labels.shape[0] != rows.shape[0]:
            raise ValueError(f"{self.name!r} has the wrong statistics")
        for place in range(self.store.depth):
            column = columns[place]
            if column.shape[0] != rows.shape[0]:
                raise ValueError("its columns differ in length")
            for i in range(rows.shape[0]):
                if not (0 <= rows[i] < self.keys.count and 0 <= labels[i] < classes):
                    raise ValueError(f"a cell of {self.name!r} has no key or no class")
                cell = claim_cell(self.store, rows[i], labels[i])
                if cell[place] != 0:
                    raise ValueError(f"a cell of {self.name!r} appears twice")
                cell[place] = column[i]
        for i in range(rows.shape[0]):
            if not self.store.is_sound(find_cell(self.store, rows[i], labels[i])):
                raise ValueError(f"a statistic of {self.name!r} is out of range")
            mark_live(self, rows[i])
        self.store.resize(0, classes)  # only now is it known how full the rows are


cdef inline Py_ssize_t owner_room(Table table) noexcept:
    return table.tallies.nbytes // sizeof(Tally)


cdef bint is_identity(const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(count):
        if rows[row] != row:
            return False
    return True


cdef bint can_clone(Table table, Table other, const int32_t* owner_map) noexcept:
    """Merging `other` in is copying it if every key would keep its row and its owner."""
    cdef const Tally* tallies = <Tally*>other.tallies.data
    cdef Py_ssize_t owner
    if table.keys.count or not other.keys.count or table.store.width > other.store.width:
        return False
    if table.store.sparse is not None:
        return False
    if owner_map == NULL and other.live_rows < other.keys.count:
        return False
    for owner in range(owner_room(other)):
        if tallies[owner].held > table.limit:
            return False
        if tallies[owner].held and owner_map != NULL and owner_map[owner] != owner:
            return False
    return True


cdef int clone_keys(Table table, Table other) except -1:
    """Give an empty table all of `other`'s keys, with no weight yet."""
    cdef Py_ssize_t count = other.keys.count, row, owner
    reserve(table.live, count)
    reserve(table.tallies, other.tallies.nbytes)
    table.store.shape_like(other.store, count)
    table.keys.assign(other.keys)
    for owner in range(owner_room(other)):
        (<Tally*>table.tallies.data)[owner].held = (<Tally*>other.tallies.data)[owner].held
    for row in range(count):
        (<int32_t*>table.row_map.data)[row] = row if is_live(other, row) else ABSENT
    return 0


cdef int merge_keys(Table table, Table other, const int32_t* owner_map) except -1:
    """Find or make a row for each of `other`'s keys."""
    cdef int32_t* rows = <int32_t*>table.row_map.data
    cdef int32_t row
    cdef Key key
    try:
        table.store.check_size(table.keys.count + other.live_rows, 0)
    except LimitRefusal:  # only if all are new, so it is worth finding how many are
        table.store.check_size(table.keys.count + count_new_keys(table, other, owner_map), 0)
    expect(table, other.live_rows)
    for row in range(other.keys.count):
        rows[row] = ABSENT
        if row + AHEAD < other.keys.count:
            other.keys.read(row + AHEAD, &key)
            PREFETCH(<uint64_t*>table.keys.slots.data + (key.hash & table.keys.mask))
        other.keys.read(row, &key)
        if is_live(other, row) and adopt(&key, owner_map):
            rows[row] = locate(table, &key, True)
    return 0


cdef Py_ssize_t count_new_keys(Table table, Table other, const int32_t* owner_map) noexcept:
    cdef Py_ssize_t count = 0
    cdef int32_t row
    cdef Key key
    for row in range(other.keys.count):
        other.keys.read(row, &key)
        count += is_live(other, row) and adopt(&key, owner_map) and find(table.keys, &key) == ABSENT
    return count


cdef int reserve_cells(Table table, Table other) except -1:
    """Give each planned row of a sparse table the room for all of `other`'s cells to be new."""
    cdef const int32_t* rows = <int32_t*>table.row_map.data
    cdef Py_ssize_t cells = 0, row
    for row in range(other.keys.count):
        cells += count_filled(row_of(other.store, row))
    table.store.check_size(table.keys.count, cells)
    for row in range(other.keys.count):
        if rows[row] != ABSENT:
            cells = row_of(table.store, rows[row]).size + count_filled(row_of(other.store, row))
            table.store.sparse.make_room(rows[row], min(cells, table.store.width))
    return 0


cdef int clone_cells(Table table, Table other) except -1 nogil:
    cdef Py_ssize_t doubles = other.keys.count * other.store.width * other.store.depth, row
    if other.store.sparse is None:
        memcpy(table.store.cells.data, other.store.cells.data, doubles * sizeof(double))
    else:
        for row in range(other.keys.count):
            table.store.sparse.copy_row(row, row_of(other.store, row))
    memcpy(table.live.data, other.live.data, other.keys.count)
    memcpy(table.tallies.data, other.tallies.data, other.tallies.nbytes)
    table.live_rows, table.is_cloned = other.live_rows, False
    return 0


cdef int expect(Table table, Py_ssize_t rows) except -1:
    """Size the index once for this many keys, rather than rebuild it at each doubling."""
    cdef Py_ssize_t mask = table.keys.mask
    while mask // 2 < rows:
        mask = 2 * mask + 1
    return table.keys.rehash(mask) if mask > table.keys.mask else 0


cdef inline bint adopt(Key* key, const int32_t* owner_map) noexcept nogil:
    """Move a key to its owner's new row. False if the owner has none."""
    if owner_map == NULL or owner_map[key.owner] == key.owner:
        return True
    if owner_map[key.owner] == ABSENT:
        return False
    set_owner(key, owner_map[key.owner])
    return True
