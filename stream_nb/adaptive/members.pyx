"""The engines that learn from the plain engine's records, each in its own way."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t

from stream_nb.engine.core cimport LEARNING, PREDICTING
from stream_nb.families.block cimport Block
from stream_nb.records.values cimport INTEGER, Value, set_integer, set_real
from stream_nb.stores.keys cimport ABSENT, Key


@cython.final
cdef class Member:
    """An engine whose classes have the same rows as the plain engine's.

    It is dropped for good once the stream has had more than `most_features`, or their square times
    the classes is above `most_cells`. That depends only on what was seen, so shards agree on it.
    """

    def __cinit__(
        self, layout, *, numbers=True, categories=False, most_features=INFINITY, most_cells=INFINITY
    ):
        self.engine, self.takes_numbers, self.takes_categories = Engine(layout), numbers, categories
        self.most_features, self.most_cells = most_features, most_cells

    cdef bint fits(self, Record record, Py_ssize_t classes) noexcept nogil:
        cdef double width = record.width(self.takes_categories)
        return width <= self.most_features and width * width * classes <= self.most_cells

    def drop(self):
        self.engine, self.is_dropped = self.engine.empty(), True

    cdef int stage(self, Record record, bint learning) except -1 nogil:
        cdef const Item* items = <Item*>record.items.data
        cdef Py_ssize_t i
        self.engine.router.begin()
        for i in range(
            0 if self.takes_numbers else record.number_count,
            record.item_count if self.takes_categories else record.number_count,
        ):
            if learning or items[i].is_known:
                self.stage_item(items + i, i >= record.number_count, learning)
        return self.engine.router.finish(LEARNING if learning else PREDICTING)

    cdef int stage_item(self, const Item* item, bint is_category, bint learning) except -1 nogil:
        cdef PyObject* block = (
            <PyObject*>self.engine.router.nominal if is_category
            else <PyObject*>self.engine.router.numeric
        )
        cdef Key name = item.name
        cdef Value value
        cdef int32_t row = (<Block>block).locate(&name, learning)
        if row == ABSENT:
            return 0
        value.source = NULL
        if is_category:
            set_integer(&value, INTEGER, <int64_t>item.number)
        else:
            set_real(&value, item.number)
        return (<Block>block).stage(row, &value, learning)

    cdef int learn(self, Record record, int32_t label, double weight) except -1 nogil:
        """Call once the plain engine has learned the record."""
        cdef Key key
        if self.is_dropped:
            return 0
        if not self.fits(record, record.plain.classes.table.live_rows):
            with gil:
                self.drop()
                return 0
        while self.engine.classes.count <= label:
            record.plain.classes.table.keys.read(self.engine.classes.count, &key)
            self.engine.classes.insert(&key)
            with gil:
                self.engine.make_room()
        self.stage(record, True)
        return self.engine.learn(label, weight, NAN)
