# Counts of pairs of slots as a dense triangle, and the loop that scores a record against them.


cdef inline Py_ssize_t triangle(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) >> 1


cdef inline Py_ssize_t pair_row(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The row of two slots, in either order. New slots only lengthen the triangle."""
    return triangle(max(a, b)) + min(a, b)


cdef inline double* pair_at(Sums pairs, int32_t a, int32_t b) noexcept nogil:
    return cell_at(pairs, pair_row(a, b), 0)


ctypedef struct Patch:
    # The pairs of the values from `first` to `last` with those before them from `start` to `stop`.
    Py_ssize_t first, last, start, stop
    Py_ssize_t width, stride
    const double* cells
    const double* scales
    const int32_t* slots


cdef Py_ssize_t stride_for(Py_ssize_t classes) noexcept nogil:
    """Places for each value's classes. Those past the last class hold harmless leftovers."""
    return 2 if classes <= 2 else 4 if classes <= 4 else padded(classes)


cdef inline inlined multiply_pair(
    const double* counts, const double* own_scales, const double* other_scales, doubles own,
    doubles other, Py_ssize_t lanes,
) noexcept nogil:
    """Reading everything before writing lets the compiler use whole vectors."""
    cdef double result[LANES]
    cdef Py_ssize_t lane
    for lane in range(lanes):
        own[lane] *= 1 + counts[lane] * other_scales[lane]
        result[lane] = other[lane] * (1 + counts[lane] * own_scales[lane])
    for lane in range(lanes):
        other[lane] = result[lane]


cdef inline inlined multiply_lanes(
    Patch patch, doubles products, Py_ssize_t offset, Py_ssize_t lanes
) noexcept nogil:
    cdef double own[LANES]
    cdef double own_scales[LANES]
    cdef const double* counts
    cdef Py_ssize_t i, j, lane
    for i in range(patch.first, patch.last):
        for lane in range(lanes):
            own[lane] = products[i * patch.stride + offset + lane]
            own_scales[lane] = patch.scales[i * patch.stride + offset + lane]
        for j in range(patch.start, min(i, patch.stop)):
            counts = patch.cells + pair_row(patch.slots[i], patch.slots[j]) * patch.width + offset
            if offset + lanes < patch.stride:
                PREFETCH(counts + 2 * lanes - 1)  # for the next classes
            multiply_pair(
                counts, own_scales, patch.scales + j * patch.stride + offset, own,
                products + j * patch.stride + offset, lanes,
            )
        for lane in range(lanes):
            products[i * patch.stride + offset + lane] = own[lane]


cdef vector_loop multiply_patch(Patch patch, doubles products) noexcept nogil:
    cdef Py_ssize_t group
    if patch.stride == 2:
        multiply_lanes(patch, products, 0, 2)
    elif patch.stride == 4:
        multiply_lanes(patch, products, 0, 4)
    else:
        for group in range(patch.stride // LANES):
            multiply_lanes(patch, products, group * LANES, LANES)


cdef inline inlined multiply_margin_lanes(
    Patch patch, const int32_t* margins, double scale, doubles products, Py_ssize_t offset,
    Py_ssize_t lanes,
) noexcept nogil:
    cdef double own[LANES]
    cdef const double* counts
    cdef Py_ssize_t i, j, lane
    for i in range(patch.first, patch.last):
        for lane in range(lanes):
            own[lane] = products[i * patch.stride + offset + lane]
        for j in range(patch.start, patch.stop):
            if j != i:
                counts = patch.cells + pair_row(patch.slots[i], margins[j]) * patch.width + offset
                for lane in range(lanes):
                    own[lane] *= 1 + counts[lane] * scale
        for lane in range(lanes):
            products[i * patch.stride + offset + lane] = own[lane]


cdef vector_loop multiply_margin_patch(
    Patch patch, const int32_t* margins, double scale, doubles products
) noexcept nogil:
    cdef Py_ssize_t group
    if patch.stride == 2:
        multiply_margin_lanes(patch, margins, scale, products, 0, 2)
    elif patch.stride == 4:
        multiply_margin_lanes(patch, margins, scale, products, 0, 4)
    else:
        for group in range(patch.stride // LANES):
            multiply_margin_lanes(patch, margins, scale, products, group * LANES, LANES)


cdef void flush(double* products, double* logs, Py_ssize_t size, double times) noexcept nogil:
    """Move products into sums of logarithms, and start them again. They have room for padding."""
    cdef Py_ssize_t i
    take_logs(products, size)
    for i in range(size):
        logs[i] += times * min(products[i], 710.0)  # only inconsistent counts can overflow
    for i in range(padded(size)):
        products[i] = 1


cdef void multiply_pairs(
    Sums pairs, const int32_t* slots, const double* scales, Py_ssize_t count, Py_ssize_t stride,
    Py_ssize_t group, double* products, double* logs,
) noexcept nogil:
    """Add to logs[i] the sum over j of log(1 + count(i, j) * scales[j]), for each class.

    Fewer than `count`, and at most 2 * group, factors are multiplied before a logarithm is taken.
    `products` holds ones, before and after.
    """
    cdef Patch patch = Patch(0, 0, 0, 0, pairs.width, stride, cell_at(pairs, 0, 0), scales, slots)
    cdef Py_ssize_t groups = (count + group - 1) // group, shift, i
    for shift in range(groups):
        for i in range(shift, groups):
            patch.first, patch.start = i * group, (i - shift) * group
            patch.last, patch.stop = min(patch.first + group, count), patch.start + group
            multiply_patch(patch, products)
        flush(products, logs, count * stride, 1)


cdef void divide_by_margins(
    Sums pairs, const int32_t* slots, const int32_t* margins, double scale, Py_ssize_t count,
    Py_ssize_t stride, Py_ssize_t group, double* products, double* logs,
) noexcept nogil:
    """Take from logs[i] the sum over every other j of log(1 + count(i, margins[j]) * scale)."""
    cdef Patch patch = Patch(0, count, 0, 0, pairs.width, stride, cell_at(pairs, 0, 0), NULL, slots)
    while patch.stop < count:
        patch.start, patch.stop = patch.stop, min(patch.stop + group, count)
        multiply_margin_patch(patch, margins, scale, products)
        flush(products, logs, count * stride, -1)
