from libc.stdint cimport int32_t

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport Cells, Tile, Tiled
from stream_nb.records.values cimport Value
from stream_nb.stores.classes cimport Classes
from stream_nb.stores.keys cimport Key
from stream_nb.stores.tables cimport Table


ctypedef struct Entry:
    # Where one value of a record lands.
    int32_t row
    int32_t owner  # in a table of values, the row of their feature
    double amount


cdef class Block:
    cdef readonly object family, name
    cdef Classes classes
    cdef readonly list tables
    cdef Table features  # the first table. The keys of the others are owned by its rows
    cdef Table names  # the table that `locate` searches; None if names are hashed or ignored
    cdef Buffer entries, scratch
    cdef Py_ssize_t entry_count
    # A number above this becomes Entry(row, 0, number) with no call to `stage`.
    cdef double plain_above
    cdef bint is_vocabulary  # absent and zero mean the same
    cdef bint counts_absence  # a record with none of its features still matters
    cdef bint holds_word_counts  # it has been given those, and cannot model them

    # A record: `locate` and `stage` for each value, then `finish`. These may refuse it, so they
    # add no weight. Then any of `score`, `add`, or `check_removal` and `remove`.
    cdef int locate(self, Key* name, bint learning) except -1 nogil
    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil
    cdef int finish(self, bint learning) except -1 nogil
    cdef int score(self, double* scores) except -1 nogil
    cdef int add(self, int32_t label, double weight) except -1 nogil
    cdef int check_removal(self, int32_t label, double weight) except -1
    cdef int remove(self, int32_t label, double weight) except -1
    cdef object name_of(self, const Entry* entry)
    cdef object explained_as(self, const Entry* entry)
    cdef list explain(self)

    # The whole state.
    cdef int changed(self) except -1
    cdef int make_room(self) except -1
    cdef int trim(self) except -1
    cdef int tidy(self) except -1
    cdef int evict(self) except -1
    cdef int evicted(self, Table table, list owners) except -1
    cdef int scale(self, double factor, double floor) except -1
    cdef int clear_class(self, int32_t label) except -1
    cdef int plan(self, Block other) except -1
    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1

    # Optional speed for batches.
    cdef int begin_scoring(self, Py_ssize_t cells) except -1
    cdef int end_scoring(self) except -1
    cdef bint takes_tiles(self, const Cells* cells, bint learning) noexcept
    cdef int add_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil
    cdef int score_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil
    cdef int stage_tile(self, Tiled* tiled, Py_ssize_t count, Tile* tile) except -1 nogil
    cdef int replay_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil


cdef inline Entry* entries_of(Block block) noexcept nogil:
    return <Entry*>block.entries.data


cdef inline int push(Block block, int32_t row, int32_t owner, double amount) except -1 nogil:
    reserve(block.entries, (block.entry_count + 1) * sizeof(Entry))
    entries_of(block)[block.entry_count] = Entry(row, owner, amount)
    block.entry_count += 1
    return 0
