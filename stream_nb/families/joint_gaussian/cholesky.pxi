# Cholesky's factor without square roots. Vectors are padded with zeros to whole LANES.


ctypedef struct Factor:
    # A symmetric matrix as U' D U, where U is upper triangular with a diagonal of ones.
    Py_ssize_t width
    Py_ssize_t side  # doubles in a row: a multiple of LANES, and at least `width`
    double* upper  # U above its diagonal, and zeros elsewhere
    double* pivots  # D


cdef inline Py_ssize_t lane_start(Py_ssize_t place) noexcept nogil:
    return place & -LANES


cdef inline inlined add_lanes(double* vector, double scale, const double* other) noexcept nogil:
    """Reading everything before writing lets the compiler use whole vectors."""
    cdef double result[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        result[lane] = vector[lane] + scale * other[lane]
    for lane in range(LANES):
        vector[lane] = result[lane]


cdef inline inlined subtract_rows(
    doubles into, const double* rows, Py_ssize_t side, const double* scales, Py_ssize_t count
) noexcept nogil:
    """Four rows at a time, so that the additions do not wait for each other."""
    cdef double sums[LANES]
    cdef Py_ssize_t lane, left = count
    for lane in range(LANES):
        sums[lane] = into[lane]
    while left >= 4:
        for lane in range(LANES):
            sums[lane] -= (scales[0] * rows[lane] + scales[1] * rows[side + lane]) + (
                scales[2] * rows[2 * side + lane] + scales[3] * rows[3 * side + lane]
            )
        rows, scales, left = rows + 4 * side, scales + 4, left - 4
    while left:
        add_lanes(sums, -scales[0], rows)
        rows, scales, left = rows + side, scales + 1, left - 1
    for lane in range(LANES):
        into[lane] = sums[lane]


cdef vector_loop factorise(Factor factor, doubles scales) noexcept nogil:
    """Replace the matrix in `upper`, diagonal included, by its factor. The caller checks pivots."""
    cdef Py_ssize_t side = factor.side, k, p, start
    cdef double inverse
    cdef double* row
    for k in range(factor.width):
        row = factor.upper + k * side
        for p in range(k):
            scales[p] = factor.upper[p * side + k] * factor.pivots[p]
        start = lane_start(k)
        while start < factor.width:
            subtract_rows(row + start, factor.upper + start, side, scales, k)
            start += LANES
        factor.pivots[k] = row[k]
        inverse = 1 / row[k]
        start = lane_start(k)
        while start < factor.width:
            for p in range(LANES):
                row[start + p] *= inverse
            start += LANES
        for p in range(lane_start(k), k + 1):
            row[p] = 0


cdef vector_loop update(Factor factor, double weight, doubles vector) noexcept nogil:
    """Add weight * vector vector' in quadratic time, and leave zeros in `vector`.

    This is method C1 of Gill, Golub, Murray and Saunders (1974).
    """
    cdef Py_ssize_t k, start
    cdef double lead, pivot, gain
    for k in range(factor.width):
        lead, vector[k] = vector[k], 0
        if lead == 0:
            continue
        pivot = factor.pivots[k] + weight * lead * lead
        gain = weight * lead / pivot
        weight *= factor.pivots[k] / pivot
        factor.pivots[k] = pivot
        start = lane_start(k)
        while start < factor.width:
            add_lanes(vector + start, -lead, factor.upper + k * factor.side + start)
            add_lanes(factor.upper + k * factor.side + start, gain, vector + start)
            start += LANES


cdef vector_loop eliminate(
    Factor factor, doubles vector, Py_ssize_t count, Py_ssize_t apart
) noexcept nogil:
    """Solve U' x = vector in place: take from each value what the earlier ones predict of it.

    Each step waits for the last, so `count` such problems, `apart` doubles apart, take turns.
    """
    cdef Py_ssize_t k, start, turn, at
    cdef double lead
    for k in range(factor.width - 1):
        for turn in range(count):
            at = turn * apart
            lead, start = vector[at + k], lane_start(k + 1)
            while start < factor.width:
                add_lanes(vector + at + start, -lead, factor.upper + at + k * factor.side + start)
                start += LANES


cdef void substitute_back(Factor factor, double* vector) noexcept nogil:
    """Solve U x = vector in place."""
    cdef Py_ssize_t k, start
    for k in range(factor.width - 1, -1, -1):
        start = lane_start(k)
        vector[k] -= dot(
            factor.upper + k * factor.side + start, vector + start, factor.width - start
        )


cdef vector_loop sum_products(
    const double* a, const double* b, Py_ssize_t count, doubles sums
) noexcept nogil:
    cdef Py_ssize_t start, lane
    for lane in range(LANES):
        sums[lane] = 0
    start = 0
    while start < count:
        for lane in range(LANES):
            sums[lane] += a[start + lane] * b[start + lane]
        start += LANES


cdef double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef double s[LANES]
    sum_products(a, b, count, s)
    return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))


cdef void subtract_scaled(
    double* vector, double scale, const double* other, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t start
    start = 0
    while start < count:
        add_lanes(vector + start, -scale, other + start)
        start += LANES
