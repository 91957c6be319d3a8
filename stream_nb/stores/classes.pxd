cimport cython
from libc.stdint cimport int32_t

from stream_nb.records.buffer cimport Buffer
from stream_nb.records.columnar cimport Tile
from stream_nb.stores.keys cimport Key, KeyTable
from stream_nb.stores.tables cimport Table, mark_live


@cython.final
cdef class PendingNotices:
    cdef readonly bint pending
    cdef public bint held  # someone will take them, so `warn` leaves them
    cdef Py_ssize_t row  # of the batch that is being learned, or else -1
    cdef object collector


cdef enum Prior:
    LEARNED, UNIFORM, FIXED, NO_PRIOR


@cython.final
cdef class Classes:
    cdef readonly Table table  # a row per class, and one column
    cdef readonly int32_t count
    cdef readonly double unit  # what a record of weight 1 adds today; 1 unless the model forgets
    cdef readonly PendingNotices notices  # here, since every block of a model has its classes
    cdef bint forgets
    cdef Prior prior
    cdef KeyTable prior_labels
    cdef Buffer given_priors, fixed_priors, ranking
    cdef readonly list labels  # by row
    cdef list sort_keys, order

    cdef int note_prior(self, const Key* key) except -1 nogil
    cdef int insert(self, const Key* key) except -1 nogil
    cdef int trim(self) except -1
    cdef int rank(self) except -1
    cdef int name_newest(self, object label) except -1
    cdef void scale(self, double factor) noexcept nogil
    cdef double total(self) noexcept nogil
    cdef int plan(self, Classes other) except -1
    cdef void absorb(self, Classes other, double factor) noexcept nogil
    cdef void write_priors(self, double* priors) noexcept nogil
    cdef void log_priors(self, double* scores) noexcept nogil


cdef inline double* class_weights(Classes classes) noexcept nogil:
    return <double*>classes.table.store.cells.data


cdef inline const int32_t* tie_order(Classes classes) noexcept nogil:
    """Rows, in the order that tied labels win. Valid after `rank`."""
    return <int32_t*>classes.ranking.data


cdef inline void add_to_class(Classes classes, int32_t row, double weight) noexcept nogil:
    class_weights(classes)[row] += weight
    mark_live(classes.table, row)


cdef void add_tile_to_classes(Classes classes, const Tile* tile) noexcept nogil
