cimport cython
from cpython.pythread cimport PyThread_get_thread_ident, PyThread_release_lock, PyThread_type_lock
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport Batch, Cells, Tile
from stream_nb.records.values cimport Value
from stream_nb.stores.classes cimport Classes, class_weights, tie_order
from stream_nb.stores.vectors cimport padded, take_exps


@cython.final
cdef class Lock:
    cdef bint is_held
    cdef unsigned long holder
    cdef int waiting
    cdef PyThread_type_lock gate

    cdef int wait(self) except -1


cdef inline int acquire(Lock lock) except -1:
    if lock.is_held:
        lock.wait()
    lock.is_held, lock.holder = True, PyThread_get_thread_ident()
    return 0


cdef inline void release(Lock lock) noexcept:
    lock.holder = 0
    if lock.waiting:
        PyThread_release_lock(lock.gate)  # it stays held, and passes straight to one who waits
    else:
        lock.is_held = False


cdef class Tiling:
    cdef bint leaves_work  # something has still to go row by row
    cdef Buffer groups
    cdef Py_ssize_t group_count
    cdef list owners

    cdef int add(self, const Tile* tile) except -1 nogil
    cdef int finish_adding(self) except -1 nogil
    cdef int score(self, const Tile* tile) except -1 nogil
    cdef int stage(self, Tile* tile) except -1 nogil
    cdef int replay(self, const Tile* tile) except -1 nogil


cdef Buffer new_memo(const Cells* cells)


cdef enum:
    # How a record is staged. These add up.
    PREDICTING = 0
    LEARNING = 1  # unknown keys get empty rows
    CHECKED = 2  # the batch has been through once, and later rows' keys are already there


cdef class Binding:
    # What a core works out once about a batch's columns.
    cdef Batch batch


cdef class Core:
    cdef readonly Lock lock  # callers hold it around everything else
    cdef readonly Classes classes  # its rows number the labels and the scores
    cdef readonly frozenset ignored  # features that a batch can leave out
    cdef readonly bint reads_time
    cdef readonly bint is_additive  # learning into an empty core, then merging, is the same
    cdef readonly int forecast_count  # see `write_forecasts`
    cdef Buffer space
    cdef Core spare  # see `prepare_copy`

    # A record: stage its label if it has one, then its values. These may refuse it, which
    # `rollback` undoes. Then `score`, `learn` or both. A record with no time has the time NaN.
    cdef int check_time(self, double time) except -1 nogil
    cdef int stage_label(self, const Value* label, bint learning) except -1 nogil
    cdef int stage_record(self, object x, int mode) except -1
    cdef int stage_row(self, Binding binding, Py_ssize_t row, int mode) except -1 nogil
    cdef int score(self, double* scores) except -1 nogil
    cdef int learn(self, int32_t label, double weight, double time) except -1 nogil
    cdef int unlearn(self, int32_t label, double weight, double time) except -1
    cdef int rollback(self) except -1

    # For a stream's event: `announce` before `score`.
    cdef void announce(self, bint labels_keep_up) noexcept nogil
    # For a label that comes late: `write_forecasts` after `score`, and `review` before `learn`.
    cdef int write_forecasts(self, double* forecasts) except -1 nogil
    cdef int review(self, const double* forecasts, double delay) except -1 nogil

    cdef Binding bind(self, Batch batch, bint only_scoring)
    cdef Tiling plan_tiling(self, Binding binding, bint learning)
    cdef Py_ssize_t most_replayed(self) noexcept nogil
    cdef int replay(self, Binding binding, Tile* tile) except -1 nogil


cdef inline double* scores_of(Core core) except NULL nogil:
    """Score the staged record. The scores last until the next call."""
    reserve(core.space, padded(core.classes.count + 1) * sizeof(double))
    core.score(<double*>core.space.data)
    return <double*>core.space.data


cdef extern from *:
    const double TIE "1e-9"


cdef inline double settle(Classes classes, double* scores) noexcept nogil:
    """Make a record's scores fit to compare, and return the best.

    Where every class rules the record out, it is no evidence, and the priors are the answer.
    """
    cdef double best = -INFINITY
    cdef int32_t row
    for row in range(classes.count):
        if class_weights(classes)[row] == 0 or not scores[row] < INFINITY:
            scores[row] = -INFINITY
        best = max(best, scores[row])
    if best == -INFINITY:
        classes.log_priors(scores)
        for row in range(classes.count):
            best = max(best, scores[row])
    return best


cdef inline int32_t winner(Classes classes, const double* scores, double best) noexcept nogil:
    """The winner's place in tie order."""
    cdef int32_t place, first = 0, is_behind = True
    for place in range(classes.count - 1):  # Leaving early is a branch that cannot be foreseen.
        is_behind &= not scores[tie_order(classes)[place]] >= best - TIE
        first += is_behind
    return first


cdef inline void lower_by(double* scores, int32_t count, double best) noexcept nogil:
    cdef int32_t row
    for row in range(count):
        scores[row] -= best


cdef inline void normalise(double* odds, int32_t count) noexcept nogil:
    cdef double total = 0
    cdef int32_t row
    for row in range(count):
        total += odds[row]
    for row in range(count):
        odds[row] /= total


cdef inline void to_probabilities(Classes classes, double* scores, double best) noexcept nogil:
    lower_by(scores, classes.count, best)
    take_exps(scores, classes.count)
    normalise(scores, classes.count)
