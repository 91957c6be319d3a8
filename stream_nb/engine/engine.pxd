cimport cython
from cpython.ref cimport PyObject
from libc.math cimport floor
from libc.stdint cimport int32_t, int64_t

from stream_nb.engine.core cimport Core
from stream_nb.families.block cimport Block
from stream_nb.records.buffer cimport Buffer
from stream_nb.records.values cimport Value
from stream_nb.stores.classes cimport Classes
from stream_nb.stores.keys cimport Key, KeyTable
from stream_nb.stores.tables cimport Alarm


cdef enum Counts:
    NOTHING_YET, RECORDS, TIME


@cython.final
cdef class Clock:
    cdef readonly double half_life  # 0 where nothing is forgotten
    cdef Counts counts
    cdef readonly double now
    cdef double origin

    cdef int check(self, bint has_time) except -1 nogil
    cdef double advance(self, double time) noexcept nogil
    cdef double move_origin(self, double origin) noexcept nogil
    cdef double worth(self, double time) noexcept nogil
    cdef int check_merge(self, Clock other) except -1
    cdef (double, double) merge(self, Clock other) noexcept


cdef int read_time(const Value* value, double* time) except -1 nogil


@cython.final
cdef class TimeWatch:
    cdef Clock clock
    cdef Classes classes
    cdef double elapsed  # half-lives that the clock has been seen to advance
    cdef int weightless  # records in a row
    cdef int sparseness  # long steps forward, less the short ones since

    cdef int see(self, double time) except -1 nogil


ctypedef struct Route:
    # Where a feature's values go.
    PyObject* block
    double plain_above  # the block's, or infinity if the feature has no row
    int32_t row
    int kinds  # of the values that may take this route; 0 until it is worked out


@cython.final
cdef class Router:
    cdef readonly list blocks
    cdef PyObject** block_at  # the same, for use without the GIL
    cdef Py_ssize_t block_count
    cdef Block numeric, nominal
    cdef KeyTable declared
    cdef Buffer block_pointers, declared_blocks, spelling
    cdef Buffer shortcuts  # by position in the dict
    cdef list shortcut_names
    cdef int64_t epoch  # routes are void once this has moved

    cdef PyObject* block_for(self, const Key* name, int kind, int* kinds) noexcept nogil
    cdef int resolve(self, Key* name, const Value* value, int mode, Route* route) except -1 nogil
    cdef void begin(self) noexcept nogil
    cdef int finish(self, int mode) except -1 nogil
    cdef int stage_record(self, object x, int mode) except -1
    cdef int forget_routes(self) except -1
    cdef int check_kinds(self, Router other) except -1


@cython.final
cdef class Engine(Core):
    cdef readonly object layout
    cdef readonly Router router
    cdef readonly Clock clock
    cdef TimeWatch time_watch
    cdef Buffer spelling
    cdef Alarm crowding

    cdef int make_room(self) except -1
    cdef int tidy(self) except -1
    cdef int fade(self, double factor, double floor) except -1
    cdef int add(self, int32_t label, double weight) except -1 nogil
    cdef int add_fading(self, int32_t label, double weight, double time) except -1 nogil
    cdef int evict(self) except -1 nogil
