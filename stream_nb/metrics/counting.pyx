"""The loop that counts outcomes, and the sparse counter that it counts them in."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport memcpy

from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.vectors cimport PREFETCH, take_logs

import numpy as np

include "rule.pxi"


cdef enum:
    # A probability's key holds, from the top: its band, whether the record was positive, and
    # its rank.
    _BAND_SHIFT = 57
    _RANK_BITS = 56
    GUIDE_BITS = 12
    AHEAD = 64  # outcomes whose cells are fetched together
    _CALIBRATION_BINS = 10

BAND_SHIFT, RANK_BITS, CALIBRATION_BINS = _BAND_SHIFT, _RANK_BITS, _CALIBRATION_BINS

cdef double LEAST_PROBABILITY = 1e-6

# The lowest probability of each band. No cell spans two, so the counts at these are exact.
# The first two only keep an exact 0, which is a common tie, apart from what is near it.
BAND_EDGES = (
    0.0, 5e-324, 1e-12, 1e-9, 1e-6, 1e-5, 1e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03,
    *[step / 20 for step in range(1, 20)],
    0.97, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9999, 0.99999, 0.999999, 0.999999999,
    0.999999999999, 1.0,
)


cdef struct Cell:
    uint64_t key
    int64_t count  # 0 in an empty slot


@cython.final
cdef class Counter:
    """Counts by integer key. Past `limit` keys, it ignores as few of their low bits as it can.

    What it holds then depends only on what was counted, in whatever order and grouping. The
    idea is the uniform collapse of UDDSketch (Epicoco and others, 2020).
    """

    cdef Buffer slots
    cdef int slot_bits
    cdef Py_ssize_t size, limit
    cdef readonly int ignored_bits

    def __cinit__(self, Py_ssize_t limit):
        self.limit = limit
        self.rebuild(4, 0)

    cdef int rebuild(self, int slot_bits, int ignored_bits) except -1 with gil:
        cdef Buffer old = self.slots, new = Buffer()
        cdef Py_ssize_t slot
        new.grow(sizeof(Cell) << slot_bits)
        self.slots, self.slot_bits, self.ignored_bits, self.size = new, slot_bits, ignored_bits, 0
        if old is not None:
            for slot in range(old.nbytes // <Py_ssize_t>sizeof(Cell)):
                if (<Cell*>old.data)[slot].count:
                    self.put((<Cell*>old.data)[slot].key, (<Cell*>old.data)[slot].count)
        return 0

    cdef inline uint64_t slot_of(self, uint64_t key) noexcept nogil:
        return (key >> self.ignored_bits) * 0x9E3779B97F4A7C15ULL >> (64 - self.slot_bits)

    cdef inline uint64_t expected(self, uint64_t key) noexcept nogil:
        """Return the key, whose cell is fetched meanwhile."""
        PREFETCH(<Cell*>self.slots.data + self.slot_of(key))
        return key

    cdef inline Cell* cell_for(self, uint64_t key) noexcept nogil:
        """Return the key's cell, which is empty if the key is new."""
        cdef Cell* cells = <Cell*>self.slots.data
        cdef uint64_t slot = self.slot_of(key)
        key = key >> self.ignored_bits << self.ignored_bits
        while cells[slot].count and cells[slot].key != key:
            slot = (slot + 1) & ((1ULL << self.slot_bits) - 1)
        cells[slot].key = key
        return &cells[slot]

    cdef inline bint put(self, uint64_t key, int64_t count) noexcept nogil:
        """Returns whether the key is new."""
        cdef Cell* cell = self.cell_for(key)
        cdef bint is_new = cell.count == 0
        cell.count += count
        self.size += is_new
        return is_new

    cdef int take(self, uint64_t key) except -1 nogil:
        """Undo one count of a key, if it has any."""
        cdef Cell* cell = self.cell_for(key)
        if cell.count == 0:
            return 0
        cell.count -= 1
        # An empty cell would hide those that follow it.
        return 0 if cell.count else self.rebuild(self.slot_bits, self.ignored_bits)

    cdef int make_room(self) except -1 nogil:
        while self.size > self.limit and self.ignored_bits < 63:
            self.rebuild(self.slot_bits, self.ignored_bits + 1)
        if self.size > 1LL << (self.slot_bits - 2):
            self.rebuild(self.slot_bits + 1, self.ignored_bits)
        return 0

    cdef inline int count(self, uint64_t key, int64_t count) except -1 nogil:
        return self.make_room() if self.put(key, count) else 0

    cdef inline int step(self, uint64_t key, int sign) except -1 nogil:
        return self.count(key, 1) if sign > 0 else self.take(key)

    def update(self, const int64_t[:] keys, const int64_t[:] counts, int ignored_bits=0):
        """Add the `items` of a counter that ignored so many bits."""
        cdef Py_ssize_t index
        if keys.shape[0] != counts.shape[0] or not 0 <= ignored_bits <= _RANK_BITS:
            raise ValueError("the counts do not fit their keys")
        if ignored_bits > self.ignored_bits:
            self.rebuild(self.slot_bits, ignored_bits)
        for index in range(keys.shape[0]):
            self.count(keys[index], counts[index])

    def items(self):
        """The keys in order, and their counts."""
        cells = np.frombuffer((<char*>self.slots.data)[:self.slots.nbytes], np.int64).reshape(-1, 2)
        cells = cells[np.flatnonzero(cells[:, 1])]
        cells = cells[np.argsort(cells[:, 0])]
        return cells[:, 0], cells[:, 1]


cdef inline int64_t bits_of(double number) noexcept nogil:
    """For positive numbers, a logarithm: it rises by 2**52 with each doubling."""
    cdef int64_t bits
    memcpy(&bits, &number, sizeof(bits))
    return bits


cdef inline uint64_t rank_of(double p) noexcept nogil:
    """Rises with p, roughly as the logarithm of the log odds.

    Naive Bayes gives 1e-200 as readily as 0.2, and equal steps of this tell both from their
    neighbours.
    """
    cdef int64_t halvings = bits_of(0.5) - bits_of(min(p, 1 - p))
    cdef int64_t distance = (bits_of(<double>(halvings + (1LL << 52))) - bits_of(1LL << 52)) >> 1
    cdef int64_t sign = 1 - 2 * (p < 0.5)
    return (1LL << (_RANK_BITS - 1)) + sign * distance


cdef double[64] edges
cdef uint8_t[1 << GUIDE_BITS] guide  # the lowest band that the top bits of a rank allow


cdef int fill_guide() except -1:
    cdef int band, start, entry
    for band, edge in enumerate((*BAND_EDGES, 2.0)):
        edges[band] = edge
    for band in range(len(BAND_EDGES)):
        start = rank_of(edges[band]) >> (_RANK_BITS - GUIDE_BITS)
        for entry in range(start + 1, 1 << GUIDE_BITS):
            guide[entry] = band
    return 0


fill_guide()


cdef inline double within_bounds(double p) noexcept nogil:
    return min(p, 1.0) if p > 0 else 0.0  # NaN too becomes 0


cdef inline uint64_t key_of(double p, bint is_positive) noexcept nogil:
    p = within_bounds(p)
    cdef uint64_t rank = rank_of(p)
    cdef uint64_t band = guide[rank >> (_RANK_BITS - GUIDE_BITS)]
    while p >= edges[band + 1]:
        band += 1
    return band << _BAND_SHIFT | <uint64_t>is_positive << _RANK_BITS | rank


cdef int count_curves(
    const Outcome[:] outcomes, Counter first, Counter second, int sign
) except -1 nogil:
    cdef uint64_t keys[AHEAD][2]
    cdef Py_ssize_t row = 0, count, i
    cdef const Outcome* outcome
    while row < outcomes.shape[0]:
        count = 0
        while count < AHEAD and row < outcomes.shape[0]:
            outcome, row = &outcomes[row], row + 1
            if outcome.likeliest >= 0 and outcome.truth < 2:
                keys[count][0] = first.expected(key_of(outcome.p_first, outcome.truth == 0))
                keys[count][1] = second.expected(key_of(outcome.p_second, outcome.truth == 1))
                count += 1
        for i in range(count):
            first.step(keys[i][0], sign)
            second.step(keys[i][1], sign)
    return 0


cpdef double add_losses(const Outcome[:] outcomes, double total, int sign=1) noexcept:
    """Add the log loss of each answer in turn, so that the sum rounds alike however it is cut."""
    cdef double logs[AHEAD]
    cdef Py_ssize_t row = 0, count, i
    while row < outcomes.shape[0]:
        count = min(outcomes.shape[0] - row, <Py_ssize_t>AHEAD)
        for i in range(AHEAD):
            logs[i] = 1
            if i < count and outcomes[row + i].likeliest >= 0:
                logs[i] = max(within_bounds(outcomes[row + i].p_truth), LEAST_PROBABILITY)
        take_logs(logs, count)
        for i in range(count):
            total -= sign * logs[i]
        row += count
    return total


def count_hits(const Outcome[:] outcomes):
    """Return how many were answered, and the hits of the decision and of each baseline."""
    cdef Py_ssize_t row, answered = 0, decided = 0, majority = 0, previous = 0
    for row in range(outcomes.shape[0]):
        answered += outcomes[row].likeliest >= 0
        decided += outcomes[row].decided == outcomes[row].truth
        majority += outcomes[row].majority == outcomes[row].truth
        previous += outcomes[row].previous == outcomes[row].truth
    return answered, decided, majority, previous


def count_outcomes(
    const Outcome[:] outcomes,
    Counter pairs not None,
    Counter first_curve not None,
    Counter second_curve not None,
    double[:, ::1] calibration not None,
    double[::1] totals not None,
    int sign=1,
):
    """Add to the fields of a `Metrics`, which says what they hold. A `sign` of -1 undoes that.

    Sums are taken one record after another, so that they round alike however a stream is cut.
    """
    if (calibration.shape[0], calibration.shape[1], totals.shape[0]) != (_CALIBRATION_BINS, 3, 5):
        raise ValueError("the sums have the wrong shape")
    cdef Py_ssize_t row, at, guessed = 0, majority_hits = 0, previous_hits = 0
    cdef const Outcome* outcome
    cdef double confidence
    for row in range(outcomes.shape[0]):
        outcome = &outcomes[row]
        if outcome.truth < 0 or outcome.decided < -2:
            raise ValueError("an outcome names no label")
    with nogil:
        count_curves(outcomes, first_curve, second_curve, sign)
        for row in range(outcomes.shape[0]):
            outcome = &outcomes[row]
            pairs.step(<uint64_t>outcome.truth << 32 | (<int64_t>outcome.decided + 2), sign)
            if outcome.likeliest >= 0:  # Only an answer has probabilities to judge.
                confidence = within_bounds(outcome.confidence)
                at = min(<int>(confidence * <int>_CALIBRATION_BINS), _CALIBRATION_BINS - 1)
                calibration[at, 0] += sign
                calibration[at, 1] += sign * confidence
                calibration[at, 2] += sign * (outcome.likeliest == outcome.truth)
            guessed += outcome.majority >= 0
            majority_hits += outcome.majority == outcome.truth
            previous_hits += outcome.previous == outcome.truth
    totals[0] += sign * outcomes.shape[0]
    totals[1] = add_losses(outcomes, totals[1], sign)
    totals[2] += sign * guessed
    totals[3] += sign * majority_hits
    totals[4] += sign * previous_hits
