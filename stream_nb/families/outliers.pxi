# Notices the one value, such as 2147483647, that swamps all else learned of a feature.
#
# It has to lie a thousand deviations out and to multiply the variance, which heavy tails rarely do.
# These functions serve the blocks whose first table holds Moments, and change no statistic.


cdef double FAR = 1e3  # deviations
cdef double FEW = 20  # records, whose spread says so little that it takes FAR ** 2 deviations
cdef double SLACK = 0.01  # the share of a sum's M2 that its outlier may leave unexplained


cdef inline Moment* moments_of(Block block, int32_t row) noexcept nogil:
    return <Moment*>cell_at(block.features.store, row, 0)


cdef Moment pool_classes(Block block, int32_t row, int32_t but) noexcept nogil:
    """A feature's moments over all classes but one, which may be ABSENT."""
    cdef const Moment* moments = moments_of(block, row)
    cdef Moment total = Moment(0, 0, 0, 0)
    cdef int32_t label
    for label in range(block.classes.count):
        if label != but and moments[label].weight > 0:
            combine(&total, moments[label])
    return total


cdef bint is_outlier(double value, double weight, Moment others, double unit) noexcept nogil:
    cdef double gap = fabs(value - others.mean)
    cdef double records = others.weight / max(weight, unit)  # faded ones lend no spread
    cdef double far = FAR if records >= FEW else FAR * FAR
    return (
        records >= 2 and others.m2 > 0 and gap * gap * weight > SWAMPING * others.m2
        and gap > far * sqrt(others.m2 / others.weight)
    )


OUTLIER = Code(
    "outlier",
    "feature {subject!r}: {which} is so far from the others that it swamps them. If it stands for "
    "a missing value, learn again with {option[missing]}, or with None in its place. Histogram() "
    "takes such values in its stride. To keep the rest of this model, edit it to drop the feature",
)


cdef int tell_of_outlier(Block block, int32_t row, double value, bint is_exact) except -1 nogil:
    with gil:
        name = block.features.keys[row]
        which = f"the value {value:.15g}" if is_exact else f"an earlier value, near {value:.6g},"
        block.classes.notices.add(OUTLIER, name, which=which)
    return 0


cdef int examine_summary(Block block, int32_t row, Moment own, Moment others) except -1 nogil:
    """Look for an outlier in values that are already summed.

    One value at distance d from W - 1 alike moves their mean by d / W, and makes M2 about d ** 2.
    Chance alone often gives that pair, so the alike, spread as the others are, must add next to
    nothing to M2.
    """
    cdef double unit = block.classes.unit, records = own.weight / unit
    cdef double distance = (own.mean - others.mean) * records
    cdef double m2 = distance * distance * (1 - 1 / records) * unit
    cdef double value = own.mean + copysign(sqrt(own.m2 / unit * (1 - 1 / records)), distance)
    if (
        records >= 1 and fabs(own.m2 - m2) <= SLACK * m2 and is_outlier(value, unit, others, unit)
        and (own.weight - unit) * others.m2 / others.weight <= SLACK * m2
    ):
        tell_of_outlier(block, row, value, records == 1)
    return 0


cdef int add_examined(
    Block block, Moment* moment, const Entry* entry, int32_t label, double weight
) except -1 nogil:
    """Add a value to its class's moments, and judge it."""
    cdef Moment before = moment[0], others
    cdef double unit = block.classes.unit, gap = entry.amount - before.mean
    combine(moment, Moment(weight, entry.amount, 0, 0))
    mark_live(block.features, entry.row)  # a first value always comes here
    if before.weight >= SETTLED * unit and moment.m2 <= SWAMPING * before.m2:
        return 0
    if gap * gap * weight > SWAMPING * before.m2:
        others = pool_classes(block, entry.row, label)
        combine(&others, before)
        if is_outlier(entry.amount, weight, others, unit):
            tell_of_outlier(block, entry.row, entry.amount, True)
    elif before.weight < SETTLED * unit <= before.weight + weight:
        # An outlier may have come first, with nothing yet to compare it with.
        examine_summary(block, entry.row, before, pool_classes(block, entry.row, label))
    return 0


cdef int examine_column(
    Block block, const Tiled* column, const Tile* tile, Moment earlier
) except -1 nogil:
    """Compare the tile's value that is farthest from the mean with all the others so far."""
    cdef double values[LEARN_ROWS]
    cdef double mean = pool_classes(block, column.feature, ABSENT).mean, farthest = 0, weight
    cdef Py_ssize_t at = 0, i
    read_numbers(column.cells, tile.start, tile.count, values)
    for i in range(tile.count):
        if fabs(values[i] - mean) > farthest and (tile.weights == NULL or tile.weights[i] > 0):
            at, farthest = i, fabs(values[i] - mean)
    for i in range(tile.count):
        weight = tile.weights[i] if tile.weights else 1
        if values[i] == values[i] and values[i] != values[at] and weight > 0:
            combine(&earlier, Moment(weight, values[i], 0, 0))
    if is_outlier(values[at], tile.weights[at] if tile.weights else 1, earlier, 1):
        block.classes.notices.row += at
        tell_of_outlier(block, column.feature, values[at], True)
        block.classes.notices.row -= at
    return 0


cdef double typical_gap(const Tiled* column, const Tile* tile) noexcept nogil:
    """The second greatest gap within the first few pairs, so that one outlier has no part in it."""
    cdef double values[16]
    cdef double greatest = 0, second = 0, gap
    cdef Py_ssize_t count = min(tile.count, 16), i
    read_numbers(column.cells, tile.start, count, values)
    for i in range(count // 2):
        gap = fabs(values[2 * i] - values[2 * i + 1])
        if gap > second:
            greatest, second = max(gap, greatest), min(gap, greatest)
    return second


cdef int watch_tile(
    Block block, const Tiled* tiled, Py_ssize_t count, const Tile* tile, Buffer spreads
) except -1 nogil:
    """Call after a tile is added. `spreads` keeps each feature's moments from the last."""
    reserve(spreads, block.features.keys.count * sizeof(Moment))
    cdef Moment* before
    cdef Moment now
    cdef double least
    cdef Py_ssize_t j
    for j in range(count):
        before = <Moment*>spreads.data + tiled[j].feature
        now = pool_classes(block, tiled[j].feature, ABSENT)
        least = SWAMPING * before.m2 or (0.1 * FAR * typical_gap(tiled + j, tile)) ** 2
        if now.m2 > least:
            examine_column(block, tiled + j, tile, before[0])
        before[0] = now
    return 0


cdef int watch_merge(Block block, Block other, double factor) except -1:
    """Call once a merge is planned: a shard may have been too small to judge its own values."""
    cdef const int32_t* rows = <int32_t*>block.features.row_map.data
    cdef Moment ours, theirs
    cdef int32_t row
    if not block.features.live_rows:
        return 0
    for row in range(other.features.keys.count):
        if rows[row] == ABSENT:
            continue
        ours, theirs = pool_classes(block, rows[row], ABSENT), pool_classes(other, row, ABSENT)
        theirs.weight, theirs.m2 = theirs.weight * factor, theirs.m2 * factor
        if ours.weight and theirs.weight:
            examine_summary(block, rows[row], theirs, ours)
            examine_summary(block, rows[row], ours, theirs)
    return 0
