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
from stream_nb.stores.tables cimport Crowding


cdef enum Counts:
    NOTHING_YET, RECORDS, TIME


@cython.final
cdef class Clock:
    cdef readonly double half_life  # 0 where nothing is forgotten
    cdef readonly bint counts_seconds  # the half-life was given with a unit
    cdef Counts counts
    cdef readonly double now
    cdef double origin

    cdef int check(self, double time) except -1 nogil
    cdef double advance(self, double time) noexcept nogil
    cdef double move_origin(self, double origin) noexcept nogil
    cdef double worth(self, double time) noexcept nogil
    cdef int check_merge(self, Clock other) except -1
    cdef (double, double) merge(self, Clock other) noexcept


cdef int read_time(const Value* value, double* time) except -1 nogil


cdef enum:
    QUORUM = 10  # records that it takes to move the clock a long way, forward or back
    PACE_RECORDS = 64  # over which the usual step is averaged
    TOLERATED_HALF_LIVES = 3  # a shorter jump does little harm


cdef enum Verdict:
    NO_CHANGE
    SUSPECTED  # the record is the first of those that lie far ahead
    REFUTED  # the stream went on where it was, so their times are wrong
    CONFIRMED  # the gap is real, and the clock has crossed it
    REWOUND  # the clock itself had been set by wrong times, and has gone back


cdef struct Stragglers:
    # Consecutive records far behind the clock, and the span of the first QUORUM of them.
    int64_t length
    double earliest
    double latest


@cython.final
cdef class TimeGuard:
    cdef readonly double now
    cdef public bint counts_seconds  # a duration was given with a unit
    cdef double tolerance, pace, before_gap
    cdef int64_t trusted, seen
    cdef int64_t support  # records that have agreed with the clock
    cdef double suspects[QUORUM]
    cdef readonly int suspect_count
    cdef Stragglers behind

    cdef void follow(self, double now) noexcept nogil
    cdef double in_own_unit(self, double time) noexcept nogil
    cdef Verdict note(self, double time) noexcept nogil
    cdef double trusted_now(self) noexcept nogil
    cdef Verdict believe(self) noexcept nogil
    cdef bint is_young_and_behind(self) noexcept nogil
    cdef double reach(self) noexcept nogil
    cdef Verdict note_ahead(self, double time) noexcept nogil
    cdef Verdict note_behind(self, double time) noexcept nogil
    cdef void note_step(self, double step) noexcept nogil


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
    cdef Block words  # takes the words of undeclared text, or is None
    cdef bint refuses_word_counts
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
    cdef public bint trusts_times  # the caller has judged them, so `learn_guarded` does not
    cdef TimeGuard guard
    cdef bint has_doubts
    cdef list doubted  # for each record in doubt, an Engine with the weight that it still lacks
    cdef Buffer spelling
    cdef Crowding crowding

    cdef int make_room(self) except -1
    cdef int tidy(self) except -1
    cdef int fade(self, double factor, double floor) except -1
    cdef int add(self, int32_t label, double weight) except -1 nogil
    cdef int add_fading(self, int32_t label, double weight, double time) except -1 nogil
    cdef int evict(self) except -1 nogil
    cdef int learn_guarded(
        self, int32_t label, double weight, double time, PyObject* source, Py_ssize_t row
    ) except -1 nogil
    cdef Engine alone(self, int32_t label, double weight, double time, source, Py_ssize_t row)
    cdef int end_doubt(self) except -1
