# The engines that learn from the plain engine's records, each in its own way.


@cython.final
cdef class Member:
    """An engine whose classes have the same rows as the plain engine's.

    It is dropped for good once the stream has had more than `most_features` or `most_classes`, or
    the features' square times the classes is above `most_cells`. That depends only on what was
    seen, so shards agree on it. Past `most_classes_for_numbers` it only stops taking numbers.
    """

    cdef readonly Engine engine
    cdef readonly bint is_dropped
    cdef bint takes_numbers, takes_categories
    cdef double most_features, most_classes, most_cells, most_classes_for_numbers
    cdef Buffer notes  # of each item's row here
    cdef int64_t staged_at  # the `moment` when it was last staged
    cdef char apart[CACHE_LINE]

    def __cinit__(
        self, layout, *, numbers=True, categories=False, most_features=INFINITY,
        most_classes=INFINITY, most_cells=INFINITY, most_classes_for_numbers=INFINITY,
    ):
        self.engine, self.takes_numbers, self.takes_categories = Engine(layout), numbers, categories
        self.most_features, self.most_cells, self.notes = most_features, most_cells, Buffer()
        self.most_classes, self.most_classes_for_numbers = most_classes, most_classes_for_numbers
        self.engine.classes.notices.held = True  # The plain engine tells of the same records.
        self.engine.evict_at_limits(True)

    cdef bint fits(self, Record record, Py_ssize_t classes) noexcept nogil:
        cdef double width = record.width(self.takes_categories)
        return (
            width <= self.most_features and classes <= self.most_classes
            and width * width * classes <= self.most_cells
        )

    def drop(self):
        self.engine, self.is_dropped = self.engine.empty(), True

    cdef int add_classes(self, Record record, int32_t count) except -1 nogil:
        cdef Key key
        while self.engine.classes.count < count:
            record.plain.classes.table.keys.read(self.engine.classes.count, &key)
            self.engine.classes.insert(&key)
            with gil:
                self.engine.make_room()
        return 0

    def check_restored(self, str name, Record record not None):
        """A member that a snapshot had no rows for starts here, with the model's classes."""
        cdef int32_t label, count = record.plain.classes.count
        cdef bint fits = self.fits(record, count)
        if fits and self.engine.classes.count == 0:
            self.add_classes(record, count)
            for label in range(count):
                self.engine.learn(label, class_weights(record.plain.classes)[label], NAN)
        if list(self.engine.classes.table.keys) != (
            list(record.plain.classes.table.keys) if fits else []
        ):
            raise ValueError(f"the classes of its view {name!r} are not the model's")
        if self.engine.clock.counts == TIME:
            raise ValueError(f"the clock of its view {name!r} does not count records")
        if not fits:
            self.drop()

    cdef inline int64_t moment(self, Record record) noexcept nogil:
        return record.serial + self.engine.router.epoch

    cdef int stage(self, Record record, bint learning) except -1 nogil:
        """Scoring needs no `finish`, as every row here has been learned."""
        self.staged_at = self.moment(record)
        self.engine.router.numeric.entry_count = self.engine.router.nominal.entry_count = 0
        if self.engine.classes.count <= self.most_classes_for_numbers:
            stage_items(self, self.engine.router.numeric, record, True, learning)
        if self.takes_categories:
            stage_items(self, self.engine.router.nominal, record, False, learning)
        return 0

    cdef inline bint is_staged(self, Record record) noexcept nogil:
        """Whether scoring has left an entry for each of the record's items."""
        cdef Py_ssize_t count = self.engine.router.numeric.entry_count
        if self.engine.router.nominal is not self.engine.router.numeric:
            count += self.engine.router.nominal.entry_count
        return self.staged_at == self.moment(record) and count == (
            record.item_count if self.takes_categories else record.number_count
        )

    cdef int learn(self, Record record, int32_t label, double weight) except -1 nogil:
        """Call once the plain engine has learned the record."""
        return self.engine.learn(label, weight, NAN) if self.prepare(record, label) else 0

    cdef inline bint prepare(self, Record record, int32_t label) except -1 nogil:
        """Stage the record to be learned in a class, unless this member is or must be dropped."""
        if self.is_dropped:
            return False
        if not self.fits(record, max(record.plain.classes.table.live_rows, label + 1)):
            with gil:
                self.drop()
                return False
        self.add_classes(record, label + 1)
        if self.takes_numbers:
            if not self.is_staged(record):
                self.stage(record, True)
            self.engine.router.finish(LEARNING)
        return True


cdef inline int stage_items(
    Member member, Block block, Record record, bint are_numbers, bint learning
) except -1 nogil:
    cdef const Item* items = record.items
    cdef int64_t epoch = record.epoch + member.engine.router.epoch
    cdef Py_ssize_t i
    cdef Note* note
    cdef Key name
    for i in range(
        0 if are_numbers else record.number_count,
        record.number_count if are_numbers else record.item_count,
    ):
        if not (learning or items[i].is_known):
            continue
        note = note_for(member.notes, i, items[i].feature, epoch)
        if note.found == ABSENT:
            read_name(items[i].feature, &name)
            note.found = block.locate(&name, learning)
        if note.found != ABSENT:
            stage_number(block, note.found, items[i].number, are_numbers, learning)
    return 0


cdef inline int stage_number(
    Block block, int32_t row, double number, bint is_real, bint learning
) except -1 nogil:
    cdef Value value
    if number > block.plain_above:
        return push(block, row, 0, number)
    value.source = NULL
    if is_real:
        set_real(&value, number)
    else:
        set_integer(&value, INTEGER, <int64_t>number)
    return block.stage(row, &value, learning)
