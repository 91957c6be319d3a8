# Averaged one-dependence estimators (Webb et al., 2005).
#
# With each of a record's values as the parent i, a class gives the record the probability
#
#     p(i) * product over j of (count(i, j) + backoff * p(j)) / (margin(i, j) + backoff)
#
# where p is the naive estimate. That is the naive product of p, times the parent's lift
#
#     product over j of (1 + count(i, j) / (backoff * p(j))) / (1 + margin(i, j) / backoff)
#
# whose factors are at least 1 and bounded. So each product is kept beside a power of 2, and a
# class needs only one logarithm.


cdef enum:
    LEAST_POWER = -1000  # of a lift, beside the greatest

ctypedef struct Work:
    # The record's values that are evidence.
    Py_ssize_t count, stride
    Py_ssize_t group  # how many values' factors can be multiplied with no overflow
    int32_t* slots
    int32_t* features
    int32_t* margins  # their slots; NULL while each margin is the value's own count
    const double* cells  # of the triangle
    Py_ssize_t width
    # These go by value, then class.
    double* scales  # 1 / (backoff * p)
    double* bases  # 1 + the value's own count / backoff
    double* products  # in the end, each lift over 2 ** the greatest power
    int64_t* powers
    # A class's likelihood is its mantissa * 2 ** its exponent.
    double* mantissas
    int64_t* exponents


cdef inline Py_ssize_t stride_for(Py_ssize_t classes) noexcept nogil:
    """Places for each value's classes. Those past the last class hold harmless leftovers."""
    return 2 if classes <= 2 else 4 if classes <= 4 else padded(classes)


cdef inline int64_t power_of(double number) noexcept nogil:
    cdef Bits bits
    bits.real = number
    return (bits.raw >> MANTISSA) - 1023


cdef inline double shifted(double number, int64_t power) noexcept nogil:
    """number * 2 ** power, where that is a normal double."""
    cdef Bits bits
    bits.real = number
    bits.raw += power * (<int64_t>1 << MANTISSA)
    return bits.real


cdef inline inlined carry(doubles products, int64_t* powers, Py_ssize_t size) noexcept nogil:
    """Bring each product between 1 and 2. Only inconsistent counts can have overflowed it."""
    cdef Py_ssize_t i
    cdef int64_t power
    for i in range(padded(size)):
        power = power_of(products[i])
        products[i] = shifted(products[i], -power)
        powers[i] += power


cdef inline inlined raise_bases(
    doubles bases, Py_ssize_t exponent, doubles products, int64_t* powers, Py_ssize_t size
) noexcept nogil:
    """By squaring. With bases below 2, no exponent below MAX_PAIRED can overflow."""
    cdef Py_ssize_t i
    carry(bases, powers, size)
    for i in range(padded(size)):
        powers[i] *= exponent
    while exponent:
        for i in range(padded(size)):
            products[i] *= bases[i] if exponent & 1 else 1.0
            bases[i] *= bases[i]
        exponent >>= 1


cdef inline inlined multiply_margins(
    Work work, double scale, Py_ssize_t start, Py_ssize_t offset, Py_ssize_t lanes, doubles products
) noexcept nogil:
    """Multiply by each value's margins in the group of features from `start`."""
    cdef double own[LANES]
    cdef const double* counts
    cdef Py_ssize_t i, j, lane
    for i in range(work.count):
        for lane in range(lanes):
            own[lane] = products[i * work.stride + offset + lane]
        for j in range(start, min(start + work.group, work.count)):
            if j != i:
                counts = work.cells + pair_row(work.slots[i], work.margins[j]) * work.width + offset
                for lane in range(lanes):
                    own[lane] *= 1 + counts[lane] * scale
        for lane in range(lanes):
            products[i * work.stride + offset + lane] = own[lane]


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
    Work work, Py_ssize_t first, Py_ssize_t start, Py_ssize_t offset, Py_ssize_t lanes,
    doubles products,
) noexcept nogil:
    cdef double own[LANES]
    cdef double own_scales[LANES]
    cdef const double* counts
    cdef Py_ssize_t i, j, lane
    for i in range(first, min(first + work.group, work.count)):
        for lane in range(lanes):
            own[lane] = products[i * work.stride + offset + lane]
            own_scales[lane] = work.scales[i * work.stride + offset + lane]
        for j in range(start, min(i, start + work.group)):
            counts = work.cells + pair_row(work.slots[i], work.slots[j]) * work.width + offset
            if lanes == LANES:
                PREFETCH(counts + 2 * lanes - 1)  # for the next classes
            multiply_pair(
                counts, own_scales, work.scales + j * work.stride + offset, own,
                products + j * work.stride + offset, lanes,
            )
        for lane in range(lanes):
            products[i * work.stride + offset + lane] = own[lane]


cdef vector_loop multiply_pairs(
    const Work* work, Py_ssize_t first, Py_ssize_t start, doubles products
) noexcept nogil:
    """Multiply by the pairs of the group from `first` with earlier values of that from `start`."""
    cdef Py_ssize_t part
    if work.stride == 2:
        multiply_lanes(work[0], first, start, 0, 2, products)
    elif work.stride == 4:
        multiply_lanes(work[0], first, start, 0, 4, products)
    else:
        for part in range(work.stride // LANES):
            multiply_lanes(work[0], first, start, part * LANES, LANES, products)


cdef inline inlined average_lanes(
    Work work, double backoff, Py_ssize_t offset, Py_ssize_t lanes, doubles products
) noexcept nogil:
    """Find the mean of the lifts, and divide it by the product of 1 / p."""
    cdef int64_t greatest[LANES]
    cdef int64_t exponents[LANES]
    cdef double sums[LANES]
    cdef double divisors[LANES]
    cdef Py_ssize_t i, lane, at
    cdef double inverse
    for lane in range(lanes):
        greatest[lane], exponents[lane] = work.powers[offset + lane], 0
        sums[lane], divisors[lane] = 0, work.count
    for i in range(work.count):
        for lane in range(lanes):
            at = i * work.stride + offset + lane
            greatest[lane] = max(greatest[lane], work.powers[at])
            inverse = backoff * work.scales[at]
            exponents[lane] -= power_of(inverse)
            divisors[lane] *= shifted(inverse, -power_of(inverse))
    for i in range(work.count):
        for lane in range(lanes):
            at = i * work.stride + offset + lane
            products[at] = shifted(products[at], max(work.powers[at] - greatest[lane], LEAST_POWER))
            sums[lane] += products[at]
    for lane in range(lanes):
        work.mantissas[offset + lane] = sums[lane] / divisors[lane]
    for lane in range(lanes):
        work.exponents[offset + lane] = exponents[lane] + greatest[lane]


cdef inline inlined lift_lanes(const Work* given, double backoff, Py_ssize_t lanes) noexcept nogil:
    cdef Work work = given[0]
    cdef Py_ssize_t size = work.count * work.stride, i, shift
    cdef Py_ssize_t groups = 1 if work.group == work.count else (work.count - 1) // work.group + 1
    if work.margins:
        for shift in range(groups):
            for i in range(work.stride // lanes):
                multiply_margins(
                    work, 1 / backoff, shift * work.group, i * lanes, lanes, work.products
                )
            carry(work.products, work.powers, size)
    else:
        raise_bases(work.bases, work.count - 1, work.products, work.powers, size)
    for i in range(padded(size)):
        work.products[i], work.powers[i] = 1 / work.products[i], -work.powers[i]
    for shift in range(groups):
        for i in range(shift, groups):
            multiply_pairs(given, i * work.group, (i - shift) * work.group, work.products)
        carry(work.products, work.powers, size)
    for i in range(work.stride // lanes):
        average_lanes(work, backoff, i * lanes, lanes, work.products)


cdef vector_loop find_likelihoods(const Work* work, double backoff) noexcept nogil:
    """Call with `scales` and `bases` set, products of 1 and powers of 0."""
    if work.stride == 2:
        lift_lanes(work, backoff, 2)
    elif work.stride == 4:
        lift_lanes(work, backoff, 4)
    else:
        lift_lanes(work, backoff, LANES)
