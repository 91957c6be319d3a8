# Counts of numbers on a grid for each feature: what Histogram and Pairs share.
#
# A bin's counts live in a slot. Slots stay put while bins come, go and fold into each other, so a
# subclass can key more statistics by them.


cdef enum:
    NO_FEATURE = -1


cdef inline Grid* grid_of(BinnedBlock block, int32_t feature) noexcept nogil:
    cdef Grid* grid = <Grid*>(<char*>block.grids.data + feature * block.grid_bytes)
    grid.bins = <Bin*>(grid + 1)
    return grid


cdef inline int32_t claim_number(BinnedBlock block, int32_t feature, double number) noexcept nogil:
    cdef const Grid* grid = grid_of(block, feature)
    cdef int64_t code = code_of(number, grid.level)
    if holds(grid, grid.hint, code):
        return grid.bins[grid.hint].slot
    return block.claim_bin(feature, code)


cdef inline void count_in(
    BinnedBlock block, int32_t feature, int32_t slot, int32_t label, double weight
) noexcept nogil:
    cell_at(block.counts, slot, label)[0] += weight
    cell_at(block.features.store, feature, label)[0] += weight
    mark_live(block.features, feature)


cdef inline void add_mapped(
    double* into, const double* counts, const int32_t* class_map, int32_t classes, double factor
) noexcept nogil:
    cdef int32_t label
    for label in range(classes):
        if class_map[label] != ABSENT:
            into[class_map[label]] += counts[label] * factor


cdef void move_rows(Buffer buffer, Py_ssize_t row_bytes, Table table, int32_t rows) noexcept:
    """Make a buffer follow a table that had `rows` rows before it was compacted."""
    cdef const int32_t* moved = <int32_t*>table.row_map.data
    cdef char* data = <char*>buffer.data
    cdef int32_t row
    for row in range(min(rows, buffer.nbytes // row_bytes)):
        if moved[row] != row:
            if moved[row] != ABSENT:
                memmove(data + moved[row] * row_bytes, data + row * row_bytes, row_bytes)
            memset(data + row * row_bytes, 0, row_bytes)


cdef int fade(object cells, double factor, double floor) except -1:
    """Scale sums as a Table does, emptying cells long before they turn subnormal."""
    cells *= factor
    cells[cells < floor * 1e-30] = 0
    return 0


cdef class BinnedBlock(Block):
    """An entry's row is its feature, and its amount is the number.

    Which bin that is depends on the use: learning claims one, and scoring takes the nearest.
    """

    def __cinit__(self):
        self.most_bins, self.plain_above, self.counts = self.family.bins, -MAX_VALUE, Sums()
        self.grid_bytes = sizeof(Grid) + (self.most_bins + 1) * sizeof(Bin)
        self.grids, self.slot_map = Buffer(), Buffer()
        self.slot_features, self.free_slots = Buffer(), Buffer()

    cdef int reserve_slots(self, Py_ssize_t more) except -1 nogil:
        """Do all that can fail before `more` slots are claimed."""
        cdef Py_ssize_t slots = self.slot_count + max(more - self.free_count, 0)
        reserve(self.grids, self.features.keys.count * self.grid_bytes)
        reserve(self.slot_features, slots * sizeof(int32_t))
        reserve(self.free_slots, slots * sizeof(int32_t))
        return self.counts.resize(slots, self.classes.count)

    cdef int32_t claim_slot(self, int32_t feature) noexcept nogil:
        cdef int32_t slot = self.slot_count
        if self.free_count:
            self.free_count -= 1
            slot = (<int32_t*>self.free_slots.data)[self.free_count]
        else:
            self.slot_count += 1
        slot_features(self)[slot] = feature
        return slot

    cdef void release_slot(self, int32_t slot) noexcept nogil:
        self.counts.clear_row(slot)
        slot_features(self)[slot] = NO_FEATURE
        (<int32_t*>self.free_slots.data)[self.free_count] = slot
        self.free_count += 1

    cdef void fold_slot(self, int32_t slot, int32_t into) noexcept nogil:
        cdef Py_ssize_t label
        for label in range(self.counts.width):
            cell_at(self.counts, into, label)[0] += cell_at(self.counts, slot, label)[0]
        self.release_slot(slot)

    cdef void regrid(self, Grid* grid, int32_t level) noexcept nogil:
        cdef int32_t kept = 0
        cdef Bin bin
        for bin in grid.bins[:grid.count]:
            bin.code = coarsen(bin.code, level)
            if kept and grid.bins[kept - 1].code == bin.code:
                self.fold_slot(bin.slot, grid.bins[kept - 1].slot)
            else:
                grid.bins[kept] = bin
                kept += 1
        grid.level, grid.count = level, kept

    cdef int32_t claim_bin(self, int32_t feature, int64_t code) noexcept nogil:
        """The slot for a code of the grid's level. This may fold the feature's other slots."""
        cdef Grid* grid = grid_of(self, feature)
        cdef int32_t place = place_of(grid, code)
        if not holds(grid, place, code):
            memmove(grid.bins + place + 1, grid.bins + place, (grid.count - place) * sizeof(Bin))
            grid.bins[place] = Bin(code, self.claim_slot(feature))
            grid.count += 1
            if grid.count > self.most_bins:
                self.regrid(grid, fitting_level(grid, self.most_bins))
                return self.find_bin(feature, code)
        return grid.bins[place].slot

    cdef int32_t find_bin(self, int32_t feature, int64_t code) noexcept nogil:
        """The slot for a code of the grid's level or a lower one, or ABSENT."""
        cdef const Grid* grid = grid_of(self, feature)
        code = coarsen(code, grid.level)
        cdef int32_t place = place_of(grid, code)
        return grid.bins[place].slot if holds(grid, place, code) else ABSENT

    cdef int check_slot(
        self, int32_t feature, int32_t slot, int32_t label, double weight
    ) except -1:
        if slot == ABSENT or not can_subtract(cell_at(self.counts, slot, label)[0], weight):
            raise not_learned(self.features.keys[feature])
        return 0

    cdef void uncount(self, int32_t feature, int32_t slot, int32_t label, double weight) noexcept:
        cdef double* cell = cell_at(self.counts, slot, label)
        cell[0] = subtract(cell[0], weight)
        self.features.take(feature, label, weight)

    cdef int finish(self, bint learning) except -1 nogil:
        return self.reserve_slots(self.entry_count if learning else 0)

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            count_in(self, entry.row, claim_number(self, entry.row, entry.amount), label, weight)
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            self.check_slot(
                entry.row, self.find_bin(entry.row, code_of(entry.amount, 0)), label, weight
            )
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            self.uncount(
                entry.row, self.find_bin(entry.row, code_of(entry.amount, 0)), label, weight
            )
            self.sweep(entry.row)
        return 0

    cdef void sweep(self, int32_t feature) noexcept nogil:
        """Give back a feature's empty bins. With none left, its grid starts afresh."""
        cdef Grid* grid = grid_of(self, feature)
        cdef int32_t kept = 0
        cdef Bin bin
        for bin in grid.bins[:grid.count]:
            if is_live(self.features, feature) and self.counts.row_weight(bin.slot) > 0:
                grid.bins[kept] = bin
                kept += 1
            else:
                self.release_slot(bin.slot)
        grid.level, grid.count = grid.level if kept else 0, kept

    cdef void sweep_all(self) noexcept nogil:
        cdef int32_t feature
        for feature in range(min(self.features.keys.count, self.grids.nbytes // self.grid_bytes)):
            self.sweep(feature)

    cdef int make_room(self) except -1:
        self.reserve_slots(0)
        return Block.make_room(self)

    cdef int tidy(self) except -1:
        cdef int32_t rows = self.features.keys.count, slot
        cdef int32_t* owners = slot_features(self)
        if not Block.tidy(self):
            return False
        move_rows(self.grids, self.grid_bytes, self.features, rows)
        for slot in range(self.slot_count):
            if owners[slot] != NO_FEATURE:
                owners[slot] = (<int32_t*>self.features.row_map.data)[owners[slot]]
        return True

    cdef int evicted(self, Table table, list owners) except -1:
        self.sweep_all()
        return 0

    cdef int scale(self, double factor, double floor) except -1:
        Block.scale(self, factor, floor)
        counts = cells_of(self.counts)
        fade(counts, factor, floor)
        counts[counts.sum(axis=1) < floor] = 0
        self.sweep_all()
        return 0

    cdef int clear_class(self, int32_t label) except -1:
        Block.clear_class(self, label)
        cells_of(self.counts)[:, label:label + 1] = 0
        self.sweep_all()
        return 0

    cdef int plan(self, Block other) except -1:
        Block.plan(self, other)
        reserve(self.slot_map, ((<BinnedBlock>other).slot_count + 1) * sizeof(int32_t))
        try:
            self.reserve_slots(0)
            self.reserve_slots(self.slots_wanted(<BinnedBlock>other))
        except Refusal as refusal:
            raise MergeError(f"merging {brief(self.name)} {refusal}") from None
        return 0

    cdef Py_ssize_t slots_wanted(self, BinnedBlock other) except -1:
        """The most that a planned merge can need at once."""
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef Py_ssize_t wanted = 1  # a crowded grid has a bin too many for a moment
        cdef int32_t feature
        for feature in range(other.features.keys.count):
            if rows[feature] != ABSENT:
                wanted += min(
                    grid_of(other, feature).count,
                    self.most_bins - grid_of(self, rows[feature]).count,
                )
        return wanted

    cdef int map_slots(self, BinnedBlock other) except -1:
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef int32_t* slots = <int32_t*>self.slot_map.data
        cdef int32_t feature, slot
        cdef Grid* grid
        cdef Grid* source
        cdef Bin bin
        for slot in range(other.slot_count):
            slots[slot] = ABSENT
        for feature in range(other.features.keys.count):
            if rows[feature] == ABSENT:
                continue
            grid, source = grid_of(self, rows[feature]), grid_of(other, feature)
            self.regrid(grid, max(grid.level, source.level))
            for bin in source.bins[:source.count]:
                self.claim_bin(rows[feature], coarsen(bin.code, grid.level))
            for bin in source.bins[:source.count]:
                slots[bin.slot] = self.find_bin(rows[feature], bin.code)
        return 0

    cdef int absorb_slots(
        self, BinnedBlock source, const int32_t* class_map, double factor
    ) except -1:
        cdef const int32_t* slots = <int32_t*>self.slot_map.data
        cdef int32_t slot
        Block.absorb(self, source, class_map, factor)
        self.map_slots(source)
        for slot in range(source.slot_count):
            if slots[slot] != ABSENT:
                add_mapped(
                    cell_at(self.counts, slots[slot], 0), cell_at(source.counts, slot, 0),
                    class_map, source.classes.count, factor,
                )
        return 0

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        self.absorb_slots(<BinnedBlock>other, class_map, factor)
        self.sweep_all()
        return 0

    def saved_tables(self):
        """A grid's level is a key with its feature's totals. A bin's key is its inner edge."""
        self.make_room()
        cdef int32_t classes = self.classes.count, feature
        cdef Table levels = blank_table("levels", Sums(), classes)
        cdef Table bins = blank_table("bins", Sums(), classes)
        cdef Grid* grid
        cdef Bin bin
        for feature in range(self.features.keys.count):
            grid = grid_of(self, feature)
            if grid.count:
                put(levels, feature, grid.level, cell_at(self.features.store, feature, 0), classes)
            for bin in grid.bins[:grid.count]:
                put(bins, feature, number_of(bin.code), cell_at(self.counts, bin.slot, 0), classes)
        return [*self.tables, levels, bins]

    cdef int restore_bins(self, Table levels, Table bins) except -1:
        cdef int32_t row, feature, slot
        cdef Grid* grid
        self.reserve_slots(bins.keys.count)
        given = {}
        for row in range(levels.keys.count):
            feature, level = owner_of(levels.keys, row), levels.keys[row]
            if feature in given or type(level) is not int or not 0 <= level <= top_level():
                raise ValueError(f"{brief(level)} cannot be the level of a grid")
            given[feature] = level
        saved, counts = bins.to_array(self.classes.count)[:, :, 0], cells_of(self.counts)
        for row in range(bins.keys.count):
            feature, edge = owner_of(bins.keys, row), bins.keys[row]
            grid = grid_of(self, feature)
            grid.level = given.get(feature, 0)
            if not (
                feature in given and grid.count < self.most_bins and type(edge) is float
                and abs(edge) <= MAX_VALUE and number_of(code_of(edge, grid.level)) == edge
            ):
                raise ValueError(f"the bin {brief(edge)} does not fit its feature's grid")
            slot = self.claim_bin(feature, code_of(edge, grid.level))
            counts[slot, :self.classes.count] = saved[row]
        return 0

    def restored(self, tables):
        self.restore_bins(tables[len(self.tables)], tables[len(self.tables) + 1])
        self.check_totals()
        self.sweep_all()

    def check_totals(self):
        """A total may exceed its counts, as faded ones are dropped, but cannot fall short."""
        cdef int32_t slot
        totals = self.features.to_array(self.classes.count)[:, :, 0]
        counts, sums = cells_of(self.counts)[:, :self.classes.count], np.zeros_like(totals)
        for slot in range(self.slot_count):
            if slot_features(self)[slot] != NO_FEATURE:
                sums[slot_features(self)[slot]] += counts[slot]
        if (sums > totals * 1.001 + 1e-3 * self.classes.unit).any():
            raise ValueError(f"the counts of {brief(self.name)} exceed their totals")

    cdef void likelihoods(self, int32_t feature, int32_t place, double* out) noexcept nogil:
        """Each class's probability of one of `values_of`."""

    cdef list values_of(self, int32_t feature):
        """(fields, slot, place) for each. A bin's value is its least and greatest number."""
        cdef const Grid* grid = grid_of(self, feature)
        cdef int32_t place
        values = []
        for place in range(grid.count):
            low, high = edges_of(grid.bins[place].code, grid.level)
            fields = {"value": (low, high), "low": low, "high": high}
            values.append((fields, grid.bins[place].slot, place))
        return values

    def value_table(self, int32_t feature):
        """A feature's values, and their counts and likelihoods by value and class."""
        values = self.values_of(feature)
        likelihoods = np.zeros((len(values), self.classes.count))
        cdef double[:, ::1] view = likelihoods
        cdef Py_ssize_t i
        for i in range(len(values)):
            self.likelihoods(feature, values[i][2], &view[i, 0])
        counts = cells_of(self.counts)[[slot for _, slot, _ in values]] / self.classes.unit
        return [fields for fields, _, _ in values], counts, likelihoods

    def describe(self, name):
        values, counts, likelihoods = self.value_table(self.features.keys.index(name))
        return [
            {
                "label": label,
                **fields,
                "count": float(counts[i, label]),
                "likelihood": float(likelihoods[i, label]),
            }
            for i, fields in enumerate(values) for label in range(self.classes.count)
        ]

    def evidence(self, int n):
        """A value's term in the divergence of the class's distribution from the overall one."""
        weights = self.classes.table.to_array(1)[:, 0, 0]
        names, shown, strengths = [], [], [np.zeros((0, self.classes.count))]
        for name in self.feature_names():
            values, _, likelihoods = self.value_table(self.features.keys.index(name))
            overall = likelihoods @ (weights / weights.sum())
            strengths.append(likelihoods * np.log(likelihoods / overall[:, None]))
            names += [name] * len(values)
            shown += [fields["value"] for fields in values]
        return strongest(np.concatenate(strengths), n, names, shown)
