# What a block of one column's values comes to, and how far two such tallies lie apart.


cdef enum:
    BLOCK = 250  # events
    PADDED_BLOCK = 256
    BINS = 64
    OTHERS = BINS - 1  # the bin of the categories that have none of their own
    KNOWN_BYTES = 4096  # of a filter with one bit for each hash of a value


cdef enum:
    MISSING_SHARE, LOST_CLASS, LEVEL, RANK, UNKNOWN_SHARE, SHAPE, REPEATS, MEASURES

CAUSES = "missing", "lost class", "level", "rank", "unknown", "shape", "repeats"
cdef double DEVIATIONS = 4  # that chance is allowed


cdef struct Tally:
    double events, present, unknown
    double changes  # from one value to the next
    double total, squares  # of numbers, in the units of their track
    double bins[BINS]


cdef struct Moments:
    double mean, square


cdef inline uint32_t mark_of(uint64_t bits, int bin) noexcept nogil:
    """A mark stands for a value: its hash, and then its bin. That of a missing value is 0."""
    cdef uint32_t odd = 0x9E3779B1U, top = 0x80000000U
    cdef uint32_t hashed = (<uint32_t>(bits >> 32) * odd + <uint32_t>bits) * odd
    hashed = (hashed ^ hashed >> 15) * odd
    return (hashed ^ hashed >> 16 | top) // BINS * BINS + bin


cdef inline uint64_t bits_of(double number) noexcept nogil:
    cdef Bits bits
    bits.real = number + 0.0  # -0 is 0
    return bits.raw


cdef inline int bin_of(double deviation) noexcept nogil:
    """There are four bins to each doubling of 1 + |deviation|, on either side of 0."""
    cdef int step = <int>(bits_of(1 + fabs(deviation)) >> 50) - 1023 * 4
    step = step if step < BINS // 2 else BINS // 2 - 1
    return BINS // 2 - 1 - step if deviation < 0 else BINS // 2 + step


cdef vector_loop mark_numbers(
    Tally* tally, doubles numbers, double centre, double scale, uint32_t* marks
) noexcept nogil:
    cdef double deviations[PADDED_BLOCK]
    cdef double totals[LANES]
    cdef double squares[LANES]
    cdef double deviation
    cdef uint32_t mark
    cdef int i, lane
    for i in range(PADDED_BLOCK):
        deviation = (numbers[i] - centre) * scale
        mark = mark_of(bits_of(numbers[i]), bin_of(deviation))
        marks[i] = mark if numbers[i] == numbers[i] else 0
        deviations[i] = deviation if fabs(deviation) < MAX_VALUE else 0
    for lane in range(LANES):
        totals[lane] = squares[lane] = 0
    for i in range(PADDED_BLOCK // LANES):
        for lane in range(LANES):
            totals[lane] += deviations[i * LANES + lane]
            squares[lane] += deviations[i * LANES + lane] * deviations[i * LANES + lane]
    tally.total = tally.squares = 0
    for lane in range(LANES):
        tally.total, tally.squares = tally.total + totals[lane], tally.squares + squares[lane]


_STEPS = np.ldexp(1 + np.arange(BINS // 2) % 4 / 4, np.arange(BINS // 2) // 4) - 1
EDGES = np.concatenate([[-np.inf], -_STEPS[:0:-1], _STEPS, [np.inf]])


cdef inline void set_known(uint8_t* known, uint32_t mark) noexcept nogil:
    known[mark // BINS // 8 % KNOWN_BYTES] |= 1 << mark // BINS % 8


cdef void count_marks(
    Tally* tally, const uint32_t* marks, int count, const uint8_t* known, uint32_t* latest
) noexcept nogil:
    cdef uint8_t bins[4][BINS]  # They take turns, as each count of a bin waits for its last.
    cdef uint32_t mark, before = latest[0]
    cdef int present = 0, familiar = 0, changes = 0, i
    memset(bins, 0, sizeof(bins))
    for i in range(count):
        mark = marks[i]
        if mark:
            bins[i & 3][mark % BINS] += 1
            present += 1
            familiar += known[mark // BINS // 8 % KNOWN_BYTES] >> mark // BINS % 8 & 1
            changes += mark != before
            before = mark
    tally.events, tally.present, tally.unknown = count, present, present - familiar
    tally.changes, latest[0] = changes - (present > 0 and latest[0] == 0), before
    for i in range(BINS):
        tally.bins[i] = bins[0][i] + bins[1][i] + bins[2][i] + bins[3][i]


cdef vector_loop add_tally(Tally* tally, double kept, const Tally* other) noexcept nogil:
    cdef size_t i
    for i in range(sizeof(Tally) // sizeof(double)):
        (<double*>tally)[i] = kept * (<double*>tally)[i] + (<const double*>other)[i]


cdef inline double angle_of(double part, double whole) noexcept nogil:
    return 0 if part == 0 else M_PI_2 if part >= whole else asin(sqrt(part / whole))


cdef inline Moments moments_of(const Tally* tally) noexcept nogil:
    return Moments(tally.total / tally.present, tally.squares / tally.present)


cdef inline Moments ranks_of(const Tally* tally, const Tally* usual) noexcept nogil:
    """The ranks of numbers among the usual ones show a shift that a long tail hides."""
    cdef double below = 0, total = 0, squares = 0, rank
    cdef int i
    for i in range(BINS):
        rank, below = below + usual.bins[i] / 2, below + usual.bins[i]
        total, squares = total + tally.bins[i] * rank, squares + tally.bins[i] * rank * rank
    return Moments(total / tally.present, squares / tally.present)


cdef inline double angle_between(Moments one, Moments other) noexcept nogil:
    """No two distributions with these moments are any closer: Nishiyama, arXiv:2010.13548."""
    cdef double spreads = 1e-7 * (1 + fabs(other.mean))  # Constants differ by their rounding.
    spreads += sqrt(max(one.square - one.mean * one.mean, 0.0))
    spreads += sqrt(max(other.square - other.mean * other.mean, 0.0))
    return atan2(fabs(one.mean - other.mean), spreads)


cdef vector_loop compare_bins(
    const Tally* one, const Tally* other, double* overlap, int* used
) noexcept nogil:
    cdef float roots[BINS]
    cdef double scale = 1 / (one.present * other.present)
    cdef int count = 0, i, half = BINS // 2
    for i in range(BINS):
        roots[i] = sqrtf(<float>(one.bins[i] * other.bins[i] * scale))
        count += one.bins[i] + other.bins[i] > 0
    while half:
        for i in range(half):
            roots[i] += roots[half + i]
        half //= 2
    overlap[0], used[0] = roots[0], count


cdef void measure(const Tally* recent, const Tally* usual, double* excess) noexcept nogil:
    """Write by how much more than chance two tallies differ, in each respect.

    Each is a Bhattacharyya angle, from 0 to π/2. Whatever the distribution, chance moves that by
    about ½·√(1/n + 1/m) in each degree of freedom.
    """
    cdef double n = recent.present, m = usual.present, overlap, chance, angle
    cdef int used
    memset(excess, 0, MEASURES * sizeof(double))
    if usual.events == 0:
        return
    angle = fabs(angle_of(n, recent.events) - angle_of(m, usual.events))
    chance = sqrt(1 / recent.events + 1 / usual.events) / 2
    excess[MISSING_SHARE] = angle - (1 + DEVIATIONS) * chance
    if n == 0 or m == 0:
        return
    chance = sqrt(1 / n + 1 / m) / 2
    if recent.squares or usual.squares:  # They are numbers.
        angle = angle_between(moments_of(recent), moments_of(usual))
        excess[LEVEL] = angle - (1 + DEVIATIONS) * chance
        angle = angle_between(ranks_of(recent, usual), ranks_of(usual, usual))
        excess[RANK] = angle - (1 + DEVIATIONS) * chance
    angle = angle_of(recent.unknown, n) - angle_of(usual.unknown, m)
    excess[UNKNOWN_SHARE] = angle - (1 + DEVIATIONS) * chance
    angle = angle_of(usual.changes, m) - angle_of(recent.changes, n)
    excess[REPEATS] = angle - (1 + DEVIATIONS) * chance * sqrt(2)  # A rare value makes two changes.
    compare_bins(recent, usual, &overlap, &used)
    angle = acos(min(overlap, 1.0))
    excess[SHAPE] = angle - (sqrt(max(used - 1, 1)) + DEVIATIONS) * chance
