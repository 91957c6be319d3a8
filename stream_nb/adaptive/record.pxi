# The record that the plain engine has staged, in the form that the other engines take.
#
# Only the plain engine reads and checks the caller's data, so nothing after it can refuse a record.


ctypedef struct Feature:
    void* block
    int32_t row


ctypedef struct Note:
    # What looking up a feature's name gave. It holds until the epoch moves.
    Feature feature
    int64_t epoch
    int32_t found


ctypedef struct Item:
    Feature feature
    double number  # of a category, its hash
    double mean, variance  # of a number's feature over all classes, once the record is measured
    bint is_known  # the plain engine has learned this feature, or this category


cdef inline void* block_in(BlockList blocks, Py_ssize_t place) noexcept nogil:
    return (<void**>blocks.pointers.data)[place]


cdef inline void read_name(Feature feature, Key* name) noexcept nogil:
    (<Block>feature.block).features.keys.read(feature.row, name)


cdef inline Note* note_for(
    Buffer notes, Py_ssize_t position, Feature feature, int64_t epoch
) except NULL nogil:
    """Records usually repeat their features in order. If not, the note has `found` ABSENT."""
    reserve(notes, (position + 1) * sizeof(Note))
    cdef Note* note = <Note*>notes.data + position
    if (
        note.feature.block != feature.block or note.feature.row != feature.row
        or note.epoch != epoch
    ):
        note[0] = Note(feature, epoch, ABSENT)
    return note


cdef enum:
    HASHES = 1 << 29
    CACHE_LINE = 64  # bytes, which keep apart the objects that two threads write to


cdef Buffer pointers_to(list objects):
    """For use without the GIL, while the list lasts."""
    cdef Buffer pointers = Buffer()
    reserve(pointers, len(objects) * sizeof(void*))
    for place, item in enumerate(objects):
        (<void**>pointers.data)[place] = <void*>item
    return pointers


@cython.final
cdef class BlockList:
    cdef readonly list blocks
    cdef Buffer pointers
    cdef Py_ssize_t count

    def __cinit__(self, list blocks, family):
        self.blocks = [<CountBlock?>block for block in blocks if isinstance(block.family, family)]
        self.count, self.pointers = len(self.blocks), pointers_to(self.blocks)


@cython.final
cdef class Record:
    cdef readonly Engine plain
    cdef readonly Block numbers
    cdef readonly BlockList categories, words
    # The tables of the numbers' and then the categories' features. Another thread can read these
    # without taking a block's cache line from the thread that stages in it.
    cdef Buffer features
    cdef Item* items  # the numbers, then the categories
    cdef Buffer space  # for those
    cdef Py_ssize_t number_count, item_count
    cdef int64_t epoch  # of the plain engine's rows, which the items name
    cdef Buffer trace
    cdef Py_ssize_t trace_length
    cdef int64_t serial  # rises when the trace changes, or the record has been learned
    cdef char apart[CACHE_LINE]

    def __cinit__(self, Engine plain not None):
        self.plain, self.numbers = plain, plain.router.numeric
        self.categories = BlockList(plain.router.blocks, Categorical)
        self.words = BlockList(plain.router.blocks, Text)
        self.features = pointers_to(
            [(<Block>block).features for block in (self.numbers, *self.categories.blocks)]
        )
        self.space, self.trace = Buffer(), Buffer()

    cdef int collect(self) except -1 nogil:
        cdef Py_ssize_t place
        cdef Entry entry
        cdef Item* item
        self.epoch = self.plain.router.epoch
        self.number_count = self.item_count = self.numbers.entry_count
        reserve(self.space, (self.item_count + 1) * sizeof(Item))
        item = self.items = <Item*>self.space.data
        for entry in entries_of(self.numbers)[:self.number_count]:
            item.feature = Feature(<void*>self.numbers, entry.row)
            item.number, item.is_known = entry.amount, is_live(self.numbers.features, entry.row)
            item += 1
        for place in range(self.categories.count):
            collect_categories(self, <CountBlock>block_in(self.categories, place))
        return 0

    cdef void measure(self, Py_ssize_t classes) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.number_count):
            find_spread(self.numbers, classes, self.items + i)

    cdef bint has_new_feature(self) noexcept nogil:
        cdef const Item* item
        for item in self.items[:self.item_count]:
            if not is_live((<Block>item.feature.block).features, item.feature.row):
                return True
        return False

    cdef bint retrace(self) except -1 nogil:
        """Note all that the record's scores depend on, and say if that is as it was last time."""
        cdef Py_ssize_t length = 0, place
        cdef bint is_same = trace_entries(self, self.numbers, self.numbers.features, &length)
        for place in range(self.categories.count):
            is_same &= trace_counts(self, <CountBlock>block_in(self.categories, place), &length)
        for place in range(self.words.count):
            is_same &= trace_counts(self, <CountBlock>block_in(self.words, place), &length)
        is_same &= length == self.trace_length
        self.trace_length = length
        self.serial += not is_same
        return is_same

    cdef Py_ssize_t width(self, bint with_categories) noexcept nogil:
        """How many features have been learned."""
        cdef Py_ssize_t width = 0, count = 1 + self.categories.count * with_categories
        cdef void* table
        for table in (<void**>self.features.data)[:count]:
            width += (<Table>table).live_rows
        return width


cdef inline void find_spread(Block numbers, Py_ssize_t classes, Item* item) noexcept nogil:
    """A variance that is only rounding is 0."""
    cdef const Moment* own = <Moment*>cell_at(numbers.features.store, item.feature.row, 0)
    cdef double weight = 0, total = 0, squares = 0, mean
    cdef Py_ssize_t label
    for label in range(classes):
        weight += own[label].weight
        total += own[label].weight * own[label].mean
    mean = total / weight
    for label in range(classes):
        squares += own[label].m2 + own[label].weight * (own[label].mean - mean) ** 2
    cdef double variance = squares / weight
    item.mean, item.variance = mean, variance if variance > 1e-28 * mean * mean else 0


cdef int32_t stable_hash(Key* key) except -1 nogil:
    """The same in every process. The key is spoilt."""
    key.flavour = AS_TAGGED  # a custom object cannot be saved, so any hash of it will do
    hash_to_bucket(key, HASHES)
    return key.word


cdef int collect_categories(Record record, CountBlock block) except -1 nogil:
    cdef Entry entry
    cdef Key value
    reserve(record.space, (record.item_count + block.entry_count) * sizeof(Item))
    record.items = <Item*>record.space.data
    cdef Item* item = record.items + record.item_count
    for entry in entries_of(block)[:block.entry_count]:
        item.feature = Feature(<void*>block, entry.owner)
        block.counts.keys.read(entry.row, &value)
        item.number, item.is_known = stable_hash(&value), is_live(block.counts, entry.row)
        item += 1
    record.item_count += block.entry_count
    return 0


cdef inline bint trace_counts(Record record, CountBlock block, Py_ssize_t* length) except -1 nogil:
    return trace_entries(record, block, block.counts, length)


cdef bint trace_entries(
    Record record, Block block, Table table, Py_ssize_t* length
) except -1 nogil:
    """Overwrite the trace with a block's known entries and an end mark. True if none differed."""
    cdef bint is_same = True
    cdef Py_ssize_t at = length[0]
    cdef const Entry* entry
    reserve(record.trace, (at + block.entry_count + 1) * sizeof(Entry))
    cdef Entry* trace = <Entry*>record.trace.data
    for entry in entries_of(block)[:block.entry_count]:
        if entry.row < 0 or is_live(table, entry.row):
            is_same &= memcmp(trace + at, entry, sizeof(Entry)) == 0
            trace[at] = entry[0]
            at += 1
    is_same &= trace[at].row == -1
    trace[at], length[0] = Entry(<int32_t>-1, 0, 0), at + 1
    return is_same
