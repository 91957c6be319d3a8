from libc.stdint cimport int32_t, int64_t


ctypedef struct Bin:
    int64_t code  # the bits of its edge nearer to 0, negated below 0, so codes sort as numbers do
    int32_t slot  # where its counts are


ctypedef struct Grid:
    int32_t level  # at 0, every double has a bin of its own
    int32_t count
    Bin* bins  # those occupied, in order. Set by whoever lends the grid


cdef int32_t top_level() noexcept nogil
cdef int64_t code_of(double number, int32_t level) noexcept nogil
cdef int64_t coarsen(int64_t code, int32_t level) noexcept nogil
cdef double number_of(int64_t code) noexcept nogil
cdef (double, double) edges_of(int64_t code, int32_t level) noexcept nogil
cdef int32_t fitting_level(const Grid* grid, int32_t most) noexcept nogil
cdef int32_t nearest(const Grid* grid, double number) noexcept nogil


cdef inline int32_t place_of(const Grid* grid, int64_t code) noexcept nogil:
    """How many bins come before `code`. The search has no branch to mispredict."""
    cdef int32_t first = 0, left = grid.count, half
    while left > 1:
        half = left >> 1
        first += half & -<int32_t>(grid.bins[first + half - 1].code < code)
        left -= half
    return first + (left > 0 and grid.bins[first].code < code)


cdef inline bint holds(const Grid* grid, int32_t place, int64_t code) noexcept nogil:
    return place < grid.count and grid.bins[place].code == code
