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

ctypedef struct Workspace:
    double* values  # SUM_UNROLL columns
    int32_t* order  # the tile's rows, class by class
    RowSums* rows  # these four have an entry per class
    ColumnSums* column
    Extremes** extremes
    int32_t* counts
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
    """Fill `order` and `counts`, which meanwhile holds where each class's next row goes."""
    cdef int32_t start = 0, label, i
    for i in range(tile.count):
        work.counts[tile.labels[i]] += 1
    for label in range(work.classes):
        work.counts[label], start = start, start + work.counts[label]
    for i in range(tile.count):
        work.order[work.counts[tile.labels[i]]] = i
        work.counts[tile.labels[i]] += 1
    for label in range(work.classes - 1, 0, -1):
        work.counts[label] -= work.counts[label - 1]


cdef void sum_columns(
    const Tiled* tiled, Py_ssize_t width, const Tile* tile, Workspace* work
) noexcept nogil:
    cdef const double* columns[SUM_UNROLL]
    cdef const int32_t* rows
    cdef Py_ssize_t at = 0, j, label
    sort_by_class(tile, work)
    while at < width:
        for j in range(SUM_UNROLL):
            columns[j] = columns[0] if at + j >= width else numbers_at(
                tiled[at + j].cells, tile.start, tile.count, work.values + j * LEARN_ROWS
            )
        for j in range(at, min(at + SUM_UNROLL, width)):
            prefetch_cells(tiled[j].cells, tile.start, tile.count, j)
        rows = work.order
        for label in range(work.classes):
            if work.counts[label]:
                add_unrolled(columns, rows, work.counts[label], work.rows + label, at)
            rows += work.counts[label]
        at += SUM_UNROLL


cdef void sum_rows(
    const Tiled* tiled, Py_ssize_t width, const Tile* tile, Workspace* work
) noexcept nogil:
    cdef Py_ssize_t stride = tiled[0].cells.stride // 8
    memset(work.counts, 0, work.classes * sizeof(int32_t))
    if width < SUM_UNROLL or not is_row_major(tiled, width):
        sum_columns(tiled, width, tile, work)
        return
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
        if gap == gap:
            sums.weight += weight
            sums.first += weight * gap
            sums.second += weight * gap * gap
    return 0


cdef bint is_ordinary(MomentBlock block, int32_t row, const Workspace* work) noexcept nogil:
    """The sums bound how far any value lies from its pivot, and so from its class's mean."""
    cdef const ColumnSums* sums
    cdef const Moment* moment
    cdef int label
    for label in range(work.classes):
        sums, moment = work.column + label, moment_of(block, row, label)
        if sums.weight > 0 and (
            extremes_of(block, row, label) or moment.weight < 1
            or 2 * (sums.second + (sums.pivot - moment.mean) ** 2) > NEAR * moment.m2
        ):
            return False
    return True


cdef int add_extremes(
    MomentBlock block, const Tiled* column, const Tile* tile, Workspace* work
) except -1 nogil:
    cdef Extremes** cells = work.extremes
    cdef double weight
    cdef Py_ssize_t i
    read_numbers(column.cells, tile.start, tile.count, work.values)
    for i in range(work.classes):
        if work.column[i].weight > 0:
            split(block, column.feature, i)
    for i in range(work.classes):  # only now, as splitting moves them
        cells[i] = extremes_of(block, column.feature, i)
    for i in range(tile.count):
        weight = tile.weights[i] if tile.weights else 1
        if weight > 0 and work.values[i] == work.values[i]:
            add_extreme(cells[tile.labels[i]], Extreme(work.values[i], weight), 1)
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
                    sums.pivot[j], 1, work.counts[label], sums.first[j], sums.second[j]
                )
        if not (block.keeps_outliers or is_ordinary(block, tiled[j].feature, work)):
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
    cdef Py_ssize_t per_class = sizeof(RowSums) + sizeof(ColumnSums) + 2 * sizeof(void*)
    cdef Workspace work
    reserve(block.scratch, 64 + values * sizeof(double) + classes * per_class)
    work.values = aligned(block.scratch.data)
    work.rows = <RowSums*>(work.values + values)
    work.column = <ColumnSums*>(work.rows + classes)
    work.extremes = <Extremes**>(work.column + classes)
    work.counts = <int32_t*>(work.extremes + classes)
    work.classes, work.order = classes, order
    while done < count:
        add_group(block, tiled + done, min(<Py_ssize_t>GROUP, count - done), tile, &work)
        done += GROUP
    return 0
