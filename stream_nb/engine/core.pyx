"""What the row methods, the batch loops and a Model need of whatever does the learning."""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
)
from cpython.ref cimport PyObject

from stream_nb.families.block cimport Block
from stream_nb.records.columnar cimport LEARN_ROWS, UNRESOLVED, Tiled, cells_of, code_count

include "lock.pxi"
include "tiling.pxi"


cdef class Binding:
    pass


cdef class Core:
    """An Engine, or several that are pooled."""

    def __cinit__(self):
        self.lock, self.space, self.ignored = Lock(), Buffer(), frozenset()

    cdef int check_time(self, double time) except -1 nogil:
        return 0

    cdef int stage_label(self, const Value* label, bint learning) except -1 nogil:
        """The label's row among the classes. If it has none, ABSENT unless learning."""
        with gil:
            raise NotImplementedError

    cdef int stage_record(self, object x, int mode) except -1:
        """Stage a dict. Raises RecordError."""
        raise NotImplementedError

    cdef int stage_row(self, Binding binding, Py_ssize_t row, int mode) except -1 nogil:
        """Stage a row of a batch. Raises Refusal, with the batch's cursor on the cell."""
        with gil:
            raise NotImplementedError

    cdef int score(self, double* scores) except -1 nogil:
        """Write each class's joint log-likelihood. There is at least one class with weight."""
        with gil:
            raise NotImplementedError

    cdef int learn(self, int32_t label, double weight, double time) except -1 nogil:
        """Add the staged record, whose weight is above 0. This cannot be refused."""
        with gil:
            raise NotImplementedError

    cdef int unlearn(self, int32_t label, double weight, double time) except -1:
        raise NotImplementedError

    cdef int rollback(self) except -1:
        raise NotImplementedError

    cdef void announce(self, bint labels_keep_up) noexcept nogil:
        """The staged record is an event of a stream, which knows how its labels are coming."""

    cdef int write_forecasts(self, double* forecasts) except -1 nogil:
        """What each of its parts said of the record just scored, for a core that blends several.

        That is `forecast_count` rows of probabilities, each `classes.count` long, by class's row.
        """
        return 0

    cdef int review(self, const double* forecasts, double delay) except -1 nogil:
        """The staged record was predicted `delay` predictions ago, and is learned next.

        `forecasts` has the probability that each forecast then gave its label. It is NULL if none
        was kept, or if the label was not yet a class.
        """
        return 0

    cdef Binding bind(self, Batch batch, bint only_scoring):
        raise NotImplementedError

    cdef Tiling plan_tiling(self, Binding binding, bint learning):
        """Take from `stage_row` the columns that go faster by the tile. None if there are none."""
        return None

    cdef Py_ssize_t most_replayed(self) noexcept nogil:
        """Return the rows of a tile, whose scores should stay in the first-level cache."""
        return min(1024 // self.classes.count + 32, <Py_ssize_t>LEARN_ROWS)

    cdef int replay(self, Binding binding, Tile* tile) except -1 nogil:
        """Score and then learn a tile's first records, exactly as row by row, and cut it to those.

        Each has a weight of 1, no time, and the label of a class that has weight. None of them may
        be refused, and one that every class rules out is given its priors.
        """
        tile.count = 0
        return 0

    def evict_at_limits(self, bint evicts):
        """Whether rare keys make room for new ones at a limit, rather than refuse the record."""

    def rewind(self, double time):
        """Take all that was learned to be no later than `time`: the clock had run ahead."""

    def explain(self, x, labels_keep_up):
        """The log priors, and (feature or Word, shares) pairs, each an array by class's row.

        `labels_keep_up` is what a stream would `announce`, or None if no stream is asking.
        """
        raise NotImplementedError

    def empty(self):
        """A core with the same settings that has learned nothing."""
        raise NotImplementedError

    def engines(self):
        """The Engines that hold the statistics, by the name that they have in a snapshot."""
        raise NotImplementedError

    def state(self):
        """Whatever else a snapshot has to hold, as JSON."""
        return None

    def restore(self, state):
        """Take up `state`, once the engines are filled. Raise ValueError if it is not sound."""

    def plan(self, other):
        """The half of a merge that can fail. It adds no weight."""
        raise NotImplementedError

    def absorb(self, other):
        raise NotImplementedError

    def merge(self, Core other not None):
        """Add another core with the same settings, or else change nothing."""
        if other is self:
            other = self.copy()
        try:
            self.plan(other)
        except BaseException:
            self.rollback()
            raise
        self.absorb(other)

    def prepare_copy(self):
        """Get the memory for a `copy` to come, which is most of its cost. This needs no lock.

        Two may be ready at once, as a stream's checkpoints and versions each prepare their own.
        """
        cdef Core twin = self.empty()
        for ours, theirs in zip(tables_of(self), tables_of(twin)):
            theirs.prepare_for(ours)
        if self.spare is not None:
            self.spare.spare = None
        self.spare, twin.spare = twin, self.spare

    def copy(self):
        cdef Core twin = self.spare
        if twin is None:
            twin = self.empty()
        else:
            self.spare, twin.spare = twin.spare, None
        twin.merge(self)
        return twin


cdef list tables_of(Core core):
    return [
        table for engine in core.engines().values() for block in engine.router.blocks
        for table in block.tables
    ]
