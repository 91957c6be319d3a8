# Scores a tile of numeric columns against each class's normal density.


ctypedef struct Normal:
    # log p(x) = height + curve * (x - mean - low) ** 2 = height - (scale * x + shift) ** 2
    double mean, low, curve, height
    double scale, shift


cdef enum:
    SCORE_UNROLL = 4  # columns scored together, so that the scores are loaded and stored less

# The short form of a normal costs half as much, but is off by about 1e-16 of its shift.
cdef double MAX_SHIFT = 1e3


cdef Normal new_normal(double mean, double low, double curve, double height) noexcept nogil:
    return Normal(mean, low, curve, height, sqrt(-curve), -sqrt(-curve) * mean)


cdef fused_loop score_unrolled(
    const double** columns, const Normal** normals, Py_ssize_t classes, Py_ssize_t count,
    doubles scores,
) noexcept nogil:
    """Score SCORE_UNROLL columns with no holes, by the short form."""
    cdef const double* a = columns[0]
    cdef const double* b = columns[1]
    cdef const double* c = columns[2]
    cdef const double* d = columns[3]
    cdef Normal p, q, r, s
    cdef double height, w, x, y, z
    cdef Py_ssize_t label, i
    for label in range(classes):
        p, q, r, s = normals[0][label], normals[1][label], normals[2][label], normals[3][label]
        height = p.height + q.height + r.height + s.height
        for i in range(count):
            w, x = a[i] * p.scale + p.shift, b[i] * q.scale + q.shift
            y, z = c[i] * r.scale + r.shift, d[i] * s.scale + s.shift
            scores[i] += height - w * w - x * x - y * y - z * z
        scores += SCORE_ROWS


cdef fused_loop score_column(
    const double* column, const Normal* normals, Py_ssize_t classes, Py_ssize_t count,
    doubles scores,
) noexcept nogil:
    cdef Py_ssize_t label, i
    cdef double gap, density
    cdef Normal normal
    for label in range(classes):
        normal = normals[label]
        for i in range(count):
            gap = (column[i] - normal.mean) - normal.low
            density = normal.height + gap * gap * normal.curve
            scores[i] += density if gap == gap else 0.0
        scores += SCORE_ROWS


cdef vector_loop find_largest(const double* column, Py_ssize_t count, double* size) noexcept nogil:
    """Find the greatest magnitude, or any NaN: as integers, their bits sort that way."""
    cdef int64_t bits, largest = 0
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, column + i, 8)
        largest = max(largest, bits & INT64_MAX)
    memcpy(size, &largest, 8)


cdef vector_loop count_too_large(
    const double* column, Py_ssize_t count, int64_t* found
) noexcept nogil:
    cdef int64_t huge = 0
    cdef Py_ssize_t i
    for i in range(count):
        huge += fabs(column[i]) > MAX_VALUE
    found[0] = huge


cdef inline bint is_near_zero(const Normal* normals, Py_ssize_t classes) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        if not fabs(normals[label].shift) <= MAX_SHIFT:
            return False
    return True


cdef int score_columns(
    const Tiled* tiled, Py_ssize_t count, const Normal* normals, Py_ssize_t classes,
    const Tile* tile,
) except -1 nogil:
    """`normals` has one for each column and class."""
    cdef double space[SCORE_UNROLL * SCORE_ROWS + LANES]
    cdef const double* columns[SCORE_UNROLL]
    cdef const Normal* chosen[SCORE_UNROLL]
    cdef Py_ssize_t width = 0, j
    cdef int64_t too_large
    cdef double largest
    for j in range(count):
        chosen[width] = normals + j * classes
        columns[width] = aligned(space) + width * SCORE_ROWS
        read_numbers(tiled[j].cells, tile.start, tile.count, <double*>columns[width])
        prefetch_cells(tiled[j].cells, tile.start + tile.count, tile.count, j)
        find_largest(columns[width], tile.count, &largest)
        if largest <= MAX_VALUE and is_near_zero(chosen[width], classes):
            width = (width + 1) % SCORE_UNROLL
            if width == 0:
                score_unrolled(columns, chosen, classes, tile.count, tile.scores)
            continue
        count_too_large(columns[width], tile.count, &too_large)
        if too_large:
            return refuse("is out of range")
        score_column(columns[width], chosen[width], classes, tile.count, tile.scores)
    for j in range(width):
        score_column(columns[j], chosen[j], classes, tile.count, tile.scores)
    return 0
