# A grid with no preset edges. Its levels nest, so the bins depend only on the values seen.
#
# A bin is a double with its low bits dropped. Dropping as many from every octave would give a
# logarithmic grid, which wastes bins near 0; one width for all would waste them on a long tail.
# Here ROOT octaves share a number of kept bits, so widths grow as |x| ** (1 - 1 / ROOT). Each level
# halves the bins of every ROOT-th octave. Octaves with no bit left to drop join one bin beside 0,
# and 0 itself always has its own.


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


cdef enum:
    ROOT = 2
    MANTISSA = 52
    EXPONENTS = 2047
    FIRST_LEVEL = -MANTISSA * ROOT  # keeps every bit of the lowest octave

ctypedef union Bits:
    double real
    int64_t raw


cdef int32_t top_level() noexcept nogil:
    """Here only the sign is left."""
    return EXPONENTS - FIRST_LEVEL + ROOT


cdef inline int dropped_bits(int64_t size, int32_t level) noexcept nogil:
    """More than MANTISSA within the bin beside 0."""
    cdef int above = <int>(size >> MANTISSA) - (level + FIRST_LEVEL) + ROOT - 1
    return MANTISSA + 1 if above < 0 else max(MANTISSA - above // ROOT, 0)


cdef inline int64_t coarsen_size(int64_t size, int32_t level) noexcept nogil:
    """The bin beside 0 has the code 1."""
    cdef int dropped = dropped_bits(size, level)
    cdef int64_t kept = size >> dropped << dropped if dropped <= MANTISSA else 0
    return max(kept, <int64_t>(size > 0))


cdef inline int64_t coarsen(int64_t code, int32_t level) noexcept nogil:
    return -coarsen_size(-code, level) if code < 0 else coarsen_size(code, level)


cdef inline int64_t code_of(double number, int32_t level) noexcept nogil:
    cdef Bits size
    size.real = fabs(number)
    size.raw = coarsen_size(size.raw, level)
    return -size.raw if number < 0 else size.raw


cdef double number_of(int64_t code) noexcept nogil:
    cdef Bits size
    size.raw = -code if code < 0 else code
    return -size.real if code < 0 else size.real


cdef (double, double) edges_of(int64_t code, int32_t level) noexcept nogil:
    """The least and the greatest double of a bin."""
    cdef int64_t size = -code if code < 0 else code, last = size
    cdef int dropped = dropped_bits(size, level)
    if size and dropped <= MANTISSA:
        last = size | ((<int64_t>1 << dropped) - 1)
    elif size:
        last = (<int64_t>min(level + FIRST_LEVEL - ROOT + 1, <int>EXPONENTS) << MANTISSA) - 1
    if code < 0:
        return number_of(-last), number_of(code)
    return number_of(code), number_of(last)


cdef int32_t occupied(const Grid* grid, int32_t level) noexcept nogil:
    cdef int32_t count = 1, i
    for i in range(1, grid.count):
        count += coarsen(grid.bins[i].code, level) != coarsen(grid.bins[i - 1].code, level)
    return count


cdef int32_t fitting_level(const Grid* grid, int32_t most) noexcept nogil:
    """The lowest level at which a crowded grid has at most `most` bins, which is 3 or more."""
    cdef int32_t crowded = grid.level, fitting = top_level(), middle
    while fitting - crowded > 1:
        middle = (crowded + fitting) // 2
        if occupied(grid, middle) <= most:
            fitting = middle
        else:
            crowded = middle
    return fitting


cdef inline int32_t nearest(Grid* grid, double number) noexcept nogil:
    """The place of the number's bin or, if that is empty, of the nearest. The lower wins a tie."""
    cdef int64_t code = code_of(number, grid.level)
    cdef int32_t place = place_of(grid, code)
    grid.hint = place
    return place if holds(grid, place, code) else nearer(grid, place, number)


cdef int32_t nearer(const Grid* grid, int32_t place, double number) noexcept nogil:
    """Choose between `place` and the one before it, for a number that lies between their bins."""
    if place == 0 or place == grid.count:
        return max(place - 1, 0)
    cdef double below = edges_of(grid.bins[place - 1].code, grid.level)[1]
    cdef double above = edges_of(grid.bins[place].code, grid.level)[0]
    return place - (number - below <= above - number)
