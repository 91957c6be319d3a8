# What Gaussian, JointGaussian and Poisson share: each feature's moments, scored without outliers.
#
# The table holds the textbook's moments of all values. A cell whose values are not all known to be
# ordinary also has Extremes, which hold the same values in parts.


cdef enum:
    FAR = 1000  # deviations
    FEW = 20  # records, whose spread says too little to make any value an outlier

ctypedef struct Verdict:
    # What is known of one feature.
    int32_t split_cells  # those that have Extremes
    bint has_outliers
    bint is_settled  # no repeat can make an outlier
    double low, high  # nor can any value between these
    double unit  # a record's weight when it was judged, or 0 if the feature has changed since


cdef class MomentBlock(Block):
    cdef bint keeps_outliers
    cdef Store places  # for each cell, 1 + the place of its Extremes, or 0
    cdef Buffer extremes, verdicts
    cdef int32_t extremes_count, first_free  # a free one's `count` is 1 + the place of the next

    def __cinit__(self):
        self.keeps_outliers = self.family.keep_outliers
        self.places, self.extremes, self.verdicts = Sums(), Buffer(), Buffer()

    cdef int reserve_places(self) except -1 nogil:
        if self.features.keys.count > self.places.height or self.classes.count > self.places.width:
            self.places.resize(self.features.keys.count, self.classes.count)
            reserve(self.verdicts, self.features.keys.count * sizeof(Verdict))
        return 0

    cdef int locate(self, Key* name, bint learning) except -1 nogil:
        cdef int32_t row = Block.locate(self, name, learning)
        self.reserve_places()
        return row

    cdef int make_room(self) except -1:
        self.reserve_places()
        return Block.make_room(self)

    cdef int plan(self, Block other) except -1:
        Block.plan(self, other)
        return self.reserve_places()

    cdef void outliers_changed(self) noexcept nogil:
        """Any class of a feature may now be scored by other moments."""

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef Entry entry
        cdef Extremes trial
        for entry in entries_of(self)[:self.entry_count]:
            trial = copy_extremes(self, entry.row, label)
            if not (
                remove_extreme(&trial, Extreme(entry.amount, weight))
                if extremes_of(self, entry.row, label)
                else can_remove(moment_of(self, entry.row, label)[0], entry.amount, weight)
            ):
                raise not_learned(self.name_of(&entry))
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        cdef Extremes* cell
        for entry in entries_of(self)[:self.entry_count]:
            cell = extremes_of(self, entry.row, label)
            if cell:
                remove_extreme(cell, Extreme(entry.amount, weight))
                moment_of(self, entry.row, label)[0] = rest_with(cell, 0, cell.count)
            else:
                remove_value(moment_of(self, entry.row, label), entry.amount, weight)
            join_if_ordinary(self, entry.row, label)
            self.features.review(entry.row)
        return 0

    cdef int scale(self, double factor, double floor) except -1:
        cdef int32_t row, label, count
        cdef Extremes* cell
        Block.scale(self, factor, floor)
        for row, label in split_cells(self):
            cell = extremes_of(self, row, label)
            count = cell.count
            scale_extremes(cell, factor, floor * 1e-30)
            if cell.count < count and moment_of(self, row, label).weight:
                moment_of(self, row, label)[0] = rest_with(cell, 0, cell.count)
                self.features.review(row)
        return review_cells(self)

    cdef int clear_class(self, int32_t label) except -1:
        Block.clear_class(self, label)
        return review_cells(self)

    cdef int evicted(self, Table table, list owners) except -1:
        return review_cells(self)

    cdef int tidy(self) except -1:
        cdef int32_t count = self.features.keys.count, row
        if not Block.tidy(self):
            return False
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef Verdict verdict
        count = min(count, <int32_t>self.places.height)
        self.places.keep_rows(rows, count, self.features.keys.count)
        for row in range(count):
            verdict = verdict_of(self, row)[0]
            verdict_of(self, row)[0] = Verdict(0, False, False, 0, 0, 0)
            if rows[row] != ABSENT:
                verdict_of(self, rows[row])[0] = verdict
        return True

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef int32_t row, label
        for row in range(0 if self.keeps_outliers else other.features.keys.count):
            for label in range(other.classes.count if rows[row] != ABSENT else 0):
                if moment_of(other, row, label).weight * factor > 0 and class_map[label] != ABSENT:
                    absorb_cell(
                        self, rows[row], class_map[label], <MomentBlock>other, row, label, factor
                    )
        Block.absorb(self, other, class_map, factor)
        return review_cells(self)

    def saved_tables(self):
        cdef Table rests = blank_table("rest", Moments(), self.classes.count)
        cdef Table held = blank_table("extremes", Sums(), self.classes.count)
        cdef int32_t row, label
        cdef Extremes* cell
        cdef Extreme extreme
        for row, label in split_cells(self):
            cell = extremes_of(self, row, label)
            if cell.rest.weight:
                (<Moment*>new_cell(rests, row, "rest", label))[0] = cell.rest
            for extreme in cell.held[:cell.count]:
                new_cell(held, row, extreme.value, label)[0] = extreme.weight
        return [*self.tables, rests, held]

    def restored(self, tables):
        self.reserve_places()
        if not self.keeps_outliers:
            restore_extremes(self, tables[len(tables) - 2], tables[len(tables) - 1])
        self.changed()

    def describe(self, name):
        cdef int32_t row = self.features.keys.index(name), label
        judge(self, row)
        return [
            {"label": label, "weight": scored(self, row, label).weight / self.classes.unit}
            | self.describe_cell(row, label)
            | ({"left_out": left_out(self, row, label)} if has_outliers(self, row) else {})
            for label in range(self.classes.count) if moment_of(self, row, label).weight > 0
        ]

    cdef dict describe_cell(self, int32_t row, int32_t label):
        """Return the family's own statistics of a class, once the feature is judged."""
        return {}


cdef inline Moment* moment_of(Block block, Py_ssize_t row, int32_t label) noexcept nogil:
    return <Moment*>cell_at(block.features.store, row, label)


cdef inline Verdict* verdict_of(MomentBlock block, Py_ssize_t row) noexcept nogil:
    return <Verdict*>block.verdicts.data + row


cdef inline void void_verdict(MomentBlock block, Py_ssize_t row) noexcept nogil:
    cdef Verdict* verdict = verdict_of(block, row)
    verdict.unit, verdict.is_settled, verdict.low, verdict.high = 0, False, 0, 0


cdef inline bint has_outliers(MomentBlock block, Py_ssize_t row) noexcept nogil:
    return verdict_of(block, row).has_outliers


cdef inline Extremes* extremes_of(MomentBlock block, Py_ssize_t row, int32_t label) noexcept nogil:
    """Return NULL for a cell that is not split."""
    cdef Py_ssize_t place = <Py_ssize_t>cell_at(block.places, row, label)[0]
    return <Extremes*>block.extremes.data + place - 1 if place else NULL


cdef Extremes copy_extremes(MomentBlock block, int32_t row, int32_t label) noexcept nogil:
    cdef const Extremes* cell = extremes_of(block, row, label)
    return cell[0] if cell else extremes_from(moment_of(block, row, label))


cdef inline bint can_remove(Moment trial, double value, double weight) noexcept nogil:
    return remove_value(&trial, value, weight)


cdef Extremes* split(MomentBlock block, int32_t row, int32_t label) except NULL nogil:
    """Return a cell's Extremes, which last until the next call. Call before its moments change."""
    cdef Extremes* cell = extremes_of(block, row, label)
    cdef int32_t place = block.first_free
    if cell:
        return cell
    if place:
        block.first_free = (<Extremes*>block.extremes.data)[place - 1].count
    else:
        reserve(block.extremes, (block.extremes_count + 1) * sizeof(Extremes))
        place = block.extremes_count = block.extremes_count + 1
    cell_at(block.places, row, label)[0] = place
    verdict_of(block, row).split_cells += 1
    cell = extremes_of(block, row, label)
    cell[0] = extremes_from(moment_of(block, row, label))
    return cell


cdef inline void join_if_ordinary(MomentBlock block, int32_t row, int32_t label) noexcept nogil:
    """Drop a cell's Extremes if its moments say as much. Call whenever the cell has changed."""
    cdef Extremes* cell = extremes_of(block, row, label)
    void_verdict(block, row)
    if cell and (
        cell.count <= (cell.rest.weight == 0) or moment_of(block, row, label).weight == 0
    ):
        cell.count, block.first_free = (
            block.first_free, <int32_t>cell_at(block.places, row, label)[0]
        )
        cell_at(block.places, row, label)[0] = 0
        verdict_of(block, row).split_cells -= 1


cdef list split_cells(MomentBlock block):
    cdef int32_t row, label
    return [
        (row, label)
        for row in range(block.places.height) if verdict_of(block, row).split_cells
        for label in range(block.places.width) if extremes_of(block, row, label)
    ]


cdef int review_cells(MomentBlock block) except -1:
    for row, label in split_cells(block):
        join_if_ordinary(block, row, label)
    return 0


cdef inline int add_value(
    MomentBlock block, Moment* moment, Verdict* verdict, const Entry* entry, int32_t label,
    double weight, double unit,
) except -1 nogil:
    """Add a value to its class's moments."""
    cdef Extremes* cell
    if unlikely(verdict.split_cells):
        cell = extremes_of(block, entry.row, label)
        if cell and add_if_held(cell, Extreme(entry.amount, weight)):
            combine(moment, Moment(weight, entry.amount, 0, 0))
            if not verdict.is_settled:
                verdict.unit = 0
            return 0
    elif likely(moment.weight > weight and is_near(moment, entry.amount, unit)):
        combine(moment, Moment(weight, entry.amount, 0, 0))
        return 0
    return add_unusual(block, entry.row, label, Extreme(entry.amount, weight))


cdef inline int add_entry(
    MomentBlock block, const Entry* entry, int32_t label, double weight
) except -1 nogil:
    return add_value(
        block, moment_of(block, entry.row, label), verdict_of(block, entry.row), entry, label,
        weight, block.classes.unit,
    )


cdef int add_unusual(
    MomentBlock block, int32_t row, int32_t label, Extreme extreme
) except -1 nogil:
    cdef Moment* moment = moment_of(block, row, label)
    cdef Verdict before = verdict_of(block, row)[0]
    if not block.keeps_outliers and moment.weight and (
        extremes_of(block, row, label) or not is_near(moment, extreme.value, block.classes.unit)
    ):
        add_extreme(split(block, row, label), extreme, block.classes.unit)
    combine(moment, as_moment(extreme))
    mark_live(block.features, row)  # a first value always comes here
    join_if_ordinary(block, row, label)
    if before.split_cells and before.low < extreme.value < before.high:
        before.split_cells = verdict_of(block, row).split_cells
        verdict_of(block, row)[0] = before
    return 0


cdef int absorb_cell(
    MomentBlock block, int32_t row, int32_t label, MomentBlock other, int32_t other_row,
    int32_t other_label, double factor,
) except -1 nogil:
    cdef const Moment* own = moment_of(block, row, label)
    void_verdict(block, row)
    if not (extremes_of(block, row, label) or extremes_of(other, other_row, other_label)) and (
        own.weight == 0 or (own.m2 > 0 and moment_of(other, other_row, other_label).m2 > 0)
    ):
        return 0
    cdef Extremes theirs = copy_extremes(other, other_row, other_label)
    cdef Extremes* cell = split(block, row, label)
    cdef Extreme extreme
    scale_extremes(&theirs, factor, 0)
    if theirs.rest.weight:
        combine(&cell.rest, theirs.rest)
    for extreme in theirs.held[:theirs.count]:
        hold(cell, extreme)
    release_near(cell, block.classes.unit)
    return 0


cdef double* new_cell(Table table, int32_t owner, object item, int32_t label) except NULL:
    cdef Buffer spelling = Buffer()
    cdef Key key
    object_key(item, &key, spelling, True)
    set_owner(&key, owner)
    cdef int32_t row = locate(table, &key, True)
    mark_live(table, row)
    return cell_at(table.store, row, label)


cdef int restore_extremes(MomentBlock block, Table rests, Table held) except -1:
    cdef Extremes* cell
    cdef int32_t row, label
    cdef double weight
    cdef Table table
    for table in rests, held:
        _, rows, labels, _ = table.export()
        for row, label in zip(rows.tolist(), labels.tolist()):
            is_new = extremes_of(block, owner_of(table.keys, row), label) == NULL
            cell, value = split(block, owner_of(table.keys, row), label), table.keys[row]
            if is_new:
                memset(cell, 0, sizeof(Extremes))
            if table is rests:
                cell.rest = (<Moment*>cell_at(table.store, row, label))[0]
            elif type(value) is float and abs(value) <= MAX_VALUE:
                hold(cell, Extreme(value, cell_at(table.store, row, label)[0]))
            else:
                raise ValueError(f"the extreme value {brief(value)} is no number in range")
    for row, label in split_cells(block):
        cell, weight = extremes_of(block, row, label), moment_of(block, row, label).weight
        if not fabs(rest_with(cell, 0, cell.count).weight - weight) <= 1e-3 * weight:
            raise ValueError(f"the extremes of {brief(block.features.keys[row])} do not add up")
    return 0
