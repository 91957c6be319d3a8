# Adds a tile of numeric columns to a table of Moments in one pass, with no division per value.
#
# Values are summed as distances from a pivot, which is one of the class's own values in the tile.
# So equal values give an M2 of exactly 0, and a large offset costs no precision.


cdef enum:
    GROUP = 64  # columns summed side by side
    SUM_UNROLL = 4  # columns whose sums stay in registers, where they do not lie by row
    AHEAD = 32  # rows

ctypedef struct RowSums:
    double pivot[GROUP]
    double first[GROUP]
    double second[GROUP]

ctypedef struct ColumnSums:
    double pivot, pivot_weight, weight, first, second
    double radius  # no value is farther from the pivot

ctypedef struct Picked:
    # One class's values in a column.
    const double* values
    Py_ssize_t stride
    const int32_t* rows
    Py_ssize_t count
    double weight  # of those that are not missing

ctypedef struct Workspace:
    double* values  # SUM_UNROLL columns
    int32_t* order  # the tile's rows, class by class
    bint is_sorted  # `order` is filled
    RowSums* rows  # these four have an entry per class
    ColumnSums* column
    int32_t* counts
    int32_t* starts  # in `order`
    int classes


cdef inline inlined add_row(
    const double* row, const double* pivot, doubles first, doubles second, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double gap
    for j in range(width):
        gap = row[j] - pivot[j]
        first[j] += gap
        second[j] += gap * gap


cdef fused_loop add_rows(
    const double* row, Py_ssize_t stride, Py_ssize_t width, const int32_t* labels,
    Py_ssize_t count, RowSums* all_sums, int32_t* counts,
) noexcept nogil:
    cdef Py_ssize_t i, line
    cdef RowSums* sums
    for i in range(count):
        for line in range((width + 7) // 8):
            PREFETCH(row + AHEAD * stride + 8 * line)
        sums = all_sums + labels[i]
        if counts[labels[i]] == 0:
            memset(sums, 0, sizeof(RowSums))
            memcpy(sums.pivot, row, width * sizeof(double))
        counts[labels[i]] += 1
        add_row(row, sums.pivot, sums.first, sums.second, width)
        row += stride


cdef bint is_row_major(const Tiled* tiled, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        if (
            tiled[j].cells.storage != FLOAT64 or tiled[j].cells.validity
            or tiled[j].cells.data != tiled[0].cells.data + 8 * j
            or tiled[j].cells.stride != tiled[0].cells.stride
        ):
            return False
    return (<size_t>tiled[0].cells.data | <size_t>tiled[0].cells.stride) % 8 == 0


cdef fused_loop add_unrolled(
    const double** columns, const int32_t* rows, Py_ssize_t count, RowSums* sums, Py_ssize_t at
) noexcept nogil:
    """Sum one class's rows of SUM_UNROLL columns."""
    cdef double pivot[SUM_UNROLL]
    cdef double first[SUM_UNROLL]
    cdef double second[SUM_UNROLL]
    cdef double gap
    cdef Py_ssize_t i, j
    for j in range(SUM_UNROLL):
        pivot[j], first[j], second[j] = columns[j][rows[0]], 0, 0
    for i in range(count):
        for j in range(SUM_UNROLL):
            gap = columns[j][rows[i]] - pivot[j]
            first[j] += gap
            second[j] += gap * gap
    for j in range(SUM_UNROLL):
        sums.pivot[at + j], sums.first[at + j], sums.second[at + j] = pivot[j], first[j], second[j]


cdef void sort_by_class(const Tile* tile, Workspace* work) noexcept nogil:
    """Fill `order`, `starts` and `counts`, once for a tile."""
    cdef int32_t stop = 0, label, i
    if work.is_sorted:
        return
    work.is_sorted = True
    memset(work.counts, 0, work.classes * sizeof(int32_t))
    for i in range(tile.count):
        work.counts[tile.labels[i]] += 1
    for label in range(work.classes):
        stop += work.counts[label]
        work.starts[label] = stop
    for i in range(tile.count - 1, -1, -1):
        work.starts[tile.labels[i]] -= 1
        work.order[work.starts[tile.labels[i]]] = i


cdef void sum_columns(
    const Tiled* tiled, Py_ssize_t width, const Tile* tile, Workspace* work
) noexcept nogil:
    cdef const double* columns[SUM_UNROLL]
    cdef Py_ssize_t at = 0, j, label
    sort_by_class(tile, work)
    while at < width:
        for j in range(SUM_UNROLL):
            columns[j] = columns[0] if at + j >= width else numbers_at(
                tiled[at + j].cells, tile.start, tile.count, work.values + j * LEARN_ROWS
            )
        for j in range(at, min(at + SUM_UNROLL, width)):
            prefetch_cells(tiled[j].cells, tile.start, tile.count, j)
        for label in range(work.classes):
            if work.counts[label]:
                add_unrolled(
                    columns, work.order + work.starts[label], work.counts[label],
                    work.rows + label, at,
                )
        at += SUM_UNROLL


cdef void sum_rows(
    const Tiled* tiled, Py_ssize_t width, const Tile* tile, Workspace* work
) noexcept nogil:
    cdef Py_ssize_t stride = tiled[0].cells.stride // 8
    if width < SUM_UNROLL or not is_row_major(tiled, width):
        sum_columns(tiled, width, tile, work)
        return
    memset(work.counts, 0, work.classes * sizeof(int32_t))
    add_rows(
        <const double*>tiled[0].cells.data + tile.start * stride, stride, width, tile.labels,
        tile.count, work.rows, work.counts,
    )


cdef bint is_clean(const Workspace* work, Py_ssize_t j) noexcept nogil:
    """A NaN, or a value anywhere near the limit, shows in a column's sums."""
    cdef int label
    for label in range(work.classes):
        if work.counts[label] and not (
            work.rows[label].second[j] <= 1e198 and fabs(work.rows[label].pivot[j]) <= 1e99
        ):
            return False
    return True


cdef inline void fold(Table table, int32_t row, int label, ColumnSums sums) noexcept nogil:
    cdef double shift = sums.first / sums.weight, mean = sums.pivot + shift
    cdef double m2 = max(sums.second - sums.first * shift, 0.0)
    combine(
        <Moment*>cell_at(table.store, row, label),
        Moment(sums.weight, mean, shift - (mean - sums.pivot), m2),
    )
    mark_live(table, row)


cdef int sum_column(const Tiled* column, const Tile* tile, Workspace* work) except -1 nogil:
    """Sum the careful way, for weights and holes. The heaviest value is the pivot."""
    cdef ColumnSums* sums
    cdef double weight, gap
    cdef Py_ssize_t i
    read_numbers(column.cells, tile.start, tile.count, work.values)
    memset(work.column, 0, work.classes * sizeof(ColumnSums))
    for i in range(tile.count):
        sums, weight = work.column + tile.labels[i], tile.weights[i] if tile.weights else 1
        if fabs(work.values[i]) > MAX_VALUE:
            return refuse("is out of range")
        if weight > sums.pivot_weight and work.values[i] == work.values[i]:
            sums.pivot, sums.pivot_weight = work.values[i], weight
    for i in range(tile.count):
        sums, weight = work.column + tile.labels[i], tile.weights[i] if tile.weights else 1
        gap = work.values[i] - sums.pivot
        if gap == gap and weight > 0:
            sums.radius = max(sums.radius, fabs(gap))
            sums.weight += weight
            sums.first += weight * gap
            sums.second += weight * gap * gap
    return 0


cdef inline bint are_near(const Moment* moment, const ColumnSums* sums) noexcept nogil:
    cdef double gap = fabs(sums.pivot - moment.mean) + sums.radius
    return moment.weight >= 1 and gap * gap <= NEAR * moment.m2


cdef vector_loop count_equal(
    const double* values, Py_ssize_t count, double value, Py_ssize_t* found
) noexcept nogil:
    cdef Py_ssize_t i, equal = 0
    for i in range(count):
        equal += values[i] == value
    found[0] = equal


cdef bint add_if_all_known(Extremes* cell, Picked picked, doubles values) noexcept nogil:
    """Count values of weight 1, if they only repeat the few that a cell has had."""
    cdef Py_ssize_t found[2 * MOST_OUTLIERS]
    cdef Py_ssize_t count = picked.count, left = <Py_ssize_t>picked.weight, in_rest = 0, i
    for i in range(count):
        values[i] = picked.values[picked.rows[i] * picked.stride]
    for i in range(cell.count):
        count_equal(values, count, cell.held[i].value, found + i)
        left -= found[i]
    if left and cell.rest.weight:
        count_equal(values, count, cell.rest.mean, &in_rest)
    if left != in_rest:
        return False
    for i in range(cell.count):
        cell.held[i].weight += found[i]
    cell.rest.weight += in_rest
    return True


cdef void add_picked(
    Extremes* cell, Picked picked, const double* weights, const ColumnSums* sums, double* spare
) noexcept nogil:
    """Add a class's values until all are seen to be near. The cell is then fit only to drop."""
    cdef Extreme extreme
    cdef Py_ssize_t done = 0, next_try = 0
    while picked.count and not (cell.count == 0 and are_near(&cell.rest, sums)):
        if done == next_try:
            next_try = 2 * done + 16
            if (
                weights == NULL and cell.count and cell.rest.m2 == 0
                and add_if_all_known(cell, picked, spare)
            ):
                return
        extreme.value = picked.values[picked.rows[0] * picked.stride]
        extreme.weight = weights[picked.rows[0]] if weights else 1
        if extreme.weight > 0 and extreme.value == extreme.value:
            add_extreme(cell, extreme, 1)
            picked.weight -= extreme.weight
        picked.rows, picked.count, done = picked.rows + 1, picked.count - 1, done + 1


cdef int add_extremes(
    MomentBlock block, const Tiled* column, const Tile* tile, Workspace* work
) except -1 nogil:
    """Go through the values of each class whose sums leave room for an outlier."""
    cdef Picked picked = Picked(NULL, 1, NULL, 0, 0)
    cdef int label
    for label in range(work.classes):
        if work.column[label].weight == 0 or (
            extremes_of(block, column.feature, label) == NULL
            and are_near(moment_of(block, column.feature, label), work.column + label)
        ):
            continue
        if is_row_major(column, 1):
            picked.stride = column.cells.stride // 8
            picked.values = <const double*>column.cells.data + tile.start * picked.stride
        elif picked.values == NULL:
            picked.values = numbers_at(column.cells, tile.start, tile.count, work.values)
        sort_by_class(tile, work)
        picked.rows, picked.count = work.order + work.starts[label], work.counts[label]
        picked.weight = work.column[label].weight
        add_picked(
            split(block, column.feature, label), picked, tile.weights, work.column + label,
            work.values + LEARN_ROWS,
        )
    return 0


cdef int add_group(
    MomentBlock block, const Tiled* tiled, Py_ssize_t width, const Tile* tile, Workspace* work
) except -1 nogil:
    cdef Py_ssize_t j
    cdef int label
    cdef const RowSums* sums
    if tile.weights == NULL:
        sum_rows(tiled, width, tile, work)
    for j in range(width):
        if tile.weights or not is_clean(work, j):
            sum_column(tiled + j, tile, work)
        else:
            for label in range(work.classes):
                sums = work.rows + label
                work.column[label] = ColumnSums(
                    sums.pivot[j], 1, work.counts[label], sums.first[j], sums.second[j],
                    sqrt(sums.second[j]) if work.counts[label] else 0,
                )
        if not block.keeps_outliers:
            add_extremes(block, tiled + j, tile, work)
        for label in range(work.classes):
            if work.column[label].weight > 0:
                fold(block.features, tiled[j].feature, label, work.column[label])
                join_if_ordinary(block, tiled[j].feature, label)
    return 0


cdef int add_columns(
    MomentBlock block, const Tiled* tiled, Py_ssize_t count, const Tile* tile
) except -1 nogil:
    cdef int classes = block.classes.count
    cdef Py_ssize_t values = SUM_UNROLL * LEARN_ROWS, done = 0
    cdef int32_t order[LEARN_ROWS]
    cdef Py_ssize_t per_class = sizeof(RowSums) + sizeof(ColumnSums) + 2 * sizeof(int32_t)
    cdef Workspace work
    reserve(block.scratch, 64 + values * sizeof(double) + classes * per_class)
    work.values = aligned(block.scratch.data)
    work.rows = <RowSums*>(work.values + values)
    work.column = <ColumnSums*>(work.rows + classes)
    work.counts = <int32_t*>(work.column + classes)
    work.starts = work.counts + classes
    work.classes, work.order, work.is_sorted = classes, order, False
    while done < count:
        add_group(block, tiled + done, min(<Py_ssize_t>GROUP, count - done), tile, &work)
        done += GROUP
    return 0
