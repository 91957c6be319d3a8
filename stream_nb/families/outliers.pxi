# Decides which of a feature's extreme values are left out of its score.
#
# Each class's outermost values start as suspects. Those within reach of all the other values, over
# all classes, are admitted, which lengthens the reach. The suspects that remain are the outliers.


cdef inline void judge(MomentBlock block, int32_t row) noexcept nogil:
    """Bring a feature's verdict up to date. Call this before `scored` or `has_outliers`."""
    cdef Verdict* verdict = verdict_of(block, row)
    cdef bint had_outliers = verdict.has_outliers
    cdef double span
    if (verdict.split_cells or had_outliers) and verdict.unit != block.classes.unit:
        span = survey(block, row, verdict)
        verdict.unit = block.classes.unit
        verdict.is_settled = verdict.low < verdict.high or is_settled(block, row)
        verdict.has_outliers = not verdict.is_settled and find_outliers(block, row, span)
        if had_outliers or verdict.has_outliers:
            block.outliers_changed()


cdef inline const Moment* scored(MomentBlock block, Py_ssize_t row, int32_t label) noexcept nogil:
    """Return a class's moments without its outliers."""
    cdef const Extremes* cell = extremes_of(block, row, label) if has_outliers(block, row) else NULL
    if cell and cell.high - cell.low < cell.count:
        return &cell.kept
    return moment_of(block, row, label)


cdef inline bint is_trimmed(MomentBlock block, Py_ssize_t row, int32_t label) noexcept nogil:
    return scored(block, row, label) != moment_of(block, row, label)


cdef Moment pool_classes(MomentBlock block, int32_t row) noexcept nogil:
    """Gaps are from the heaviest class's mean, so that little of their squares cancels."""
    cdef Moment pivot = Moment(0, 0, 0, 0)
    cdef const Moment* own
    cdef double weight = 0, gaps = 0, squares = 0, gap
    cdef int32_t label
    for label in range(block.classes.count):
        own = scored(block, row, label)
        if own.weight > pivot.weight:
            pivot = own[0]
    if pivot.weight == 0:
        return pivot
    for label in range(block.classes.count):
        own = scored(block, row, label)
        gap = (own.mean - pivot.mean) + (own.mean_low - pivot.mean_low)
        weight += own.weight
        gaps += own.weight * gap
        squares += own.m2 + own.weight * gap * gap
    cdef double step = pivot.mean_low + gaps / weight, mean = pivot.mean + step
    return Moment(weight, mean, step - (mean - pivot.mean), squares - gaps * (gaps / weight))


cdef dict left_out(MomentBlock block, int32_t row, int32_t label):
    cdef const Extremes* cell = extremes_of(block, row, label)
    return {
        cell.held[place].value: cell.held[place].weight / block.classes.unit
        for place in range(cell.count if cell else 0) if not cell.low <= place < cell.high
    }


cdef bint is_settled(MomentBlock block, int32_t row) noexcept nogil:
    """A feature's few values may be so evenly spread that no repeats can make one an outlier.

    Any two of them then give an M2 that reaches all the others.
    """
    cdef Extremes pooled, cell
    cdef Extreme extreme
    cdef double lightest = INFINITY, step = INFINITY
    cdef int32_t label, place
    pooled.rest, pooled.count = Moment(0, 0, 0, 0), 0
    for label in range(block.classes.count):
        cell = copy_extremes(block, row, label)
        for extreme in cell.held[:cell.count]:
            hold(&pooled, extreme)
            lightest = min(lightest, extreme.weight)
        if cell.rest.weight or pooled.rest.weight:
            return False
    for place in range(1, pooled.count):
        step = min(step, pooled.held[place].value - pooled.held[place - 1].value)
    return pooled.count <= 2 or (
        ((pooled.held[pooled.count - 1].value - pooled.held[0].value) / step) ** 2
        < SWAMPING / 2.0 * lightest / block.classes.unit
    )


cdef inline void admit(MomentBlock block, Moment* others, Extreme extreme) noexcept nogil:
    """A value that has faded still shows how far ordinary values spread."""
    if block.classes.forgets:
        extreme.weight = max(extreme.weight, block.classes.unit)
    combine(others, as_moment(extreme))


cdef double survey(MomentBlock block, int32_t row, Verdict* verdict) noexcept nogil:
    """Return the span of the suspects and the means, and set the verdict's bounds.

    The others' M2 is at least that of the rests, which learning only adds to. So there can be no
    outlier while that alone reaches across the span.
    """
    cdef double low = INFINITY, high = -INFINITY, m2 = 0
    cdef const Moment* rest
    cdef const Extremes* cell
    cdef int32_t label
    for label in range(block.classes.count):
        rest, cell = moment_of(block, row, label), extremes_of(block, row, label)
        if cell and cell.count:
            low, high = min(low, cell.held[0].value), max(high, cell.held[cell.count - 1].value)
            rest = &cell.rest
        if rest.weight > 0:
            low, high, m2 = min(low, rest.mean), max(high, rest.mean), m2 + rest.m2
    cdef double slack = (sqrt(NEAR * m2 / block.classes.unit) - (high - low)) / 2
    verdict.low, verdict.high = (low - slack, high + slack) if m2 and slack > 0 else (0.0, 0.0)
    return high - low


cdef int name_suspects(
    MomentBlock block, int32_t row, Moment* others, double enough
) noexcept nogil:
    """Return how many suspects there are, and add all other values to `others`.

    There are none once the others' M2 is over `enough`, as it then reaches every value.
    """
    cdef const Moment* total
    cdef Extremes* cell
    cdef Extreme extreme
    cdef int32_t label, suspects = 0
    for label in range(block.classes.count):
        total, cell = moment_of(block, row, label), extremes_of(block, row, label)
        if cell:
            cell.low = count_suspects(cell, -1, total.weight)
            cell.high = cell.count - count_suspects(cell, 1, total.weight)
            suspects += cell.low + cell.count - cell.high
            for extreme in cell.held[cell.low:cell.high]:
                admit(block, others, extreme)
            total = &cell.rest
        if total.weight > 0:
            combine(others, total[0])
        if others.m2 > enough:
            return 0
    return suspects


cdef double nearest_suspect(MomentBlock block, int32_t row, double centre) noexcept nogil:
    cdef const Extremes* cell
    cdef double nearest = INFINITY
    cdef int32_t label
    for label in range(block.classes.count):
        cell = extremes_of(block, row, label)
        if cell and cell.low > 0:
            nearest = min(nearest, fabs(cell.held[cell.low - 1].value - centre))
        if cell and cell.high < cell.count:
            nearest = min(nearest, fabs(cell.held[cell.high].value - centre))
    return nearest


cdef int admit_within(MomentBlock block, int32_t row, Moment* others, double reach) noexcept nogil:
    """Admit the suspects that lie so near the others' mean, and return how many they were."""
    cdef double centre = others.mean
    cdef Extremes* cell
    cdef int32_t label, admitted = 0
    for label in range(block.classes.count):
        cell = extremes_of(block, row, label)
        if cell == NULL:
            continue
        while cell.low > 0 and fabs(cell.held[cell.low - 1].value - centre) <= reach:
            cell.low, admitted = cell.low - 1, admitted + 1
            admit(block, others, cell.held[cell.low])
        while cell.high < cell.count and fabs(cell.held[cell.high].value - centre) <= reach:
            cell.high, admitted = cell.high + 1, admitted + 1
            admit(block, others, cell.held[cell.high - 1])
    return admitted


cdef bint find_outliers(MomentBlock block, int32_t row, double span) noexcept nogil:
    cdef double weight = block.features.store.row_weight(row), unit = block.classes.unit
    cdef double stretch = max(FAR * FAR / weight, SWAMPING / unit)
    cdef Moment others = Moment(0, 0, 0, 0)
    if weight < (1 - 1e-9) * FEW * unit:
        return False
    cdef int32_t suspects = name_suspects(block, row, &others, span * span / stretch)
    cdef int32_t admitted = 1, label
    while suspects and admitted:
        # Values that are all alike give no measure of distance, so the next one sets it.
        admitted = admit_within(
            block, row, &others,
            sqrt(others.m2 * stretch) or nearest_suspect(block, row, others.mean),
        )
        suspects -= admitted
    cdef Extremes* cell
    for label in range(block.classes.count if suspects else 0):
        cell = extremes_of(block, row, label)
        if cell:
            cell.kept = rest_with(cell, cell.low, cell.high)
    return suspects > 0
