# Tells categories from text value by value, so that no schema is needed and shards agree.


cdef extern from "Python.h":
    bint is_tuple "PyTuple_Check"(PyObject*) nogil

cdef enum:
    LONGEST_CATEGORY = 64  # bytes


@dataclass(frozen=True)
class _Strings(Family):
    def make_block(self, name, classes):
        return StringsBlock(self, name, classes)


@cython.final
cdef class StringsBlock(Block):
    """Passes each value to a block of categories, one of words, or both. It scores nothing."""

    cdef CountBlock categories, words
    cdef Buffer notes  # of each feature's row in the one and in the other

    def __cinit__(self):
        self.notes = Buffer()
        self.set_tables(feature_table("values", Sums()))

    def send_to(self, CountBlock categories not None, CountBlock words not None):
        self.categories, self.words = categories, words

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        cdef bint is_text = value.kind & (BROKEN_TEXT | TOKENS) or (
            value.kind == TEXT and value.size > LONGEST_CATEGORY
        ) or (value.kind == SEQUENCE and not is_tuple(<PyObject*>value.source))
        if not is_text:
            self.send(self.categories, row, value, learning)
        if is_text or (value.kind == TEXT and has_breaks(value.data, value.size, 1)):
            self.send(self.words, row, value, learning)
        return push(self, row, 0, 1) if learning else 0

    cdef inline int send(
        self, CountBlock block, int32_t row, const Value* value, bint learning
    ) except -1 nogil:
        cdef Key name
        if row == ABSENT:
            return block.stage(row, value, learning)
        cdef Note* note = note_for(
            self.notes, 2 * row + (block is self.words), Feature(<void*>block, row),
            self.features.epoch + block.features.epoch,
        )
        if note.found == ABSENT:
            self.features.keys.read(row, &name)
            note.found = block.locate(&name, learning)
        return block.stage(note.found, value, learning)

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            cell_at(self.features.store, entry.row, label)[0] += weight
            mark_live(self.features, entry.row)
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        """`remove` takes no more than is there."""
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            self.features.take(entry.row, label, weight)
        return 0

    def feature_names(self):
        return []

    def text_fields(self):
        """The block of words, for each feature that has had more than two words to a value."""
        return {
            name: self.words for name in self.words.feature_names()
            if weight_of(self.words.features, name) > 2 * weight_of(self.features, name)
        }


cdef double weight_of(Table table, object name) except -1:
    row = table.keys.index(name)
    return 0 if row is None else table.store.row_weight(row)
