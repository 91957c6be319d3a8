# Features that take one of several values.


cdef enum:
    UNROLL = 32  # columns scored together, so that a record's sums stay in a register
    PHRASE = -4  # in place of a row: the value is read by its words too


cdef vector_loop add_rows(
    const double* terms, Py_ssize_t classes, const int32_t* rows, Py_ssize_t width,
    Py_ssize_t count, doubles sums,
) noexcept nogil:
    """Add the terms of `width` columns, whose rows are SCORE_ROWS apart, to LANES sums a record."""
    cdef Py_ssize_t i, j, lane
    cdef const double* own
    for i in range(count):
        for j in range(width):
            own = terms + rows[j * SCORE_ROWS + i] * classes
            for lane in range(LANES):
                sums[i * LANES + lane] += own[lane]


cdef inline double one_if_same(int32_t label, int32_t other) noexcept nogil:
    """The compiler would make a comparison a branch, which labels do not let it foresee."""
    return -(((label ^ other) - 1) >> 31)


cdef inline inlined count_in_turn(
    doubles counts, Py_ssize_t width, const int32_t* rows, const Tile* tile, Py_ssize_t classes,
    doubles totals, doubles seen, doubles seen_totals,
) noexcept nogil:
    """Count a column, and note what each record saw.

    Rows are written whole, since reading one soon after a write to a part of it stalls.
    """
    cdef Py_ssize_t i, label, at
    cdef int32_t counted
    cdef double step
    for i in range(tile.count):
        at, counted = max(rows[i], 0) * width, tile.labels[i] if rows[i] >= 0 else classes
        for label in range(classes):
            step = one_if_same(label, counted)
            seen[label], seen_totals[label] = counts[at + label], totals[label]
            counts[at + label] += step
            totals[label] += step
        seen, seen_totals = seen + classes, seen_totals + classes


cdef vector_loop smooth_all(
    const double* counts, const double* totals, double alpha, double values, Py_ssize_t count,
    doubles out,
) noexcept nogil:
    smooth(counts, totals, alpha, values, count, out)


cdef vector_loop add_each(const double* terms, Py_ssize_t count, doubles scores) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        scores[i] += terms[i]


cdef inline int category_row(
    CategoricalBlock block, int32_t feature, const Value* value, bint learning
) except -1 nogil:
    cdef Key key
    value_key(value, feature, &key, block.spelling, learning)
    return CountBlock.count_row(block, &key, learning)


cdef class CategoricalBlock(CountBlock):
    cdef Buffer spelling, sums
    cdef Buffer staged_rows  # of a tile, column by column
    cdef Py_ssize_t staged_length  # of each column there

    def __cinit__(self):
        self.spelling, self.sums, self.staged_rows = Buffer(), Buffer(), Buffer()
        self.set_limit(
            self.family.max_categories,
            "is past the limit of {limit} categories. If the feature is an id, use Ignore(); or "
            "else Categorical(buckets=...) or a higher max_categories",
        )

    cdef int value_row(self, int32_t feature, const Value* value, bint learning) except -1 nogil:
        return category_row(self, feature, value, learning)

    cdef int add_phrase(
        self, int32_t feature, const Value* value, int32_t label, double weight
    ) except -1 nogil:
        """Return the row for a tile's PHRASE, or else learn the phrase now and return ABSENT."""
        return ABSENT

    cdef int note_rows(
        self, int32_t feature, const int32_t* rows, const Tile* tile, Py_ssize_t at, Py_ssize_t size
    ) except -1 nogil:
        """These rows have been counted for a tile's records, from `at` on."""
        return 0

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        cdef int32_t count_row = category_row(self, row, value, learning)
        return push(self, count_row, row, 1) if count_row != ABSENT else 0

    cdef int recount(self, int32_t owner, const double* kept) except -1:
        """Shrink the totals all by one factor, as far as the counts allow.

        Taking each class's own losses would favour the class with the most ids. Taking none would
        leave smoothing to favour the smallest class.
        """
        cdef double* totals = cell_at(self.features.store, owner, 0)
        cdef double share = 0
        cdef int32_t label
        for label in range(self.classes.count):
            if totals[label] > 0:
                share = max(share, kept[label] / totals[label])
        for label in range(self.classes.count):
            totals[label] = max(totals[label] * share, kept[label])
        return 0

    cdef bint takes_tiles(self, const Cells* cells, bint learning) noexcept:
        return learning or (self.terms.data != NULL and self.counts.store.sparse is None)

    cdef int value_rows(
        self, Tiled* tiled, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
        const Tile* learned, int32_t* rows,
    ) except -1 nogil:
        """Write the row of each of a column's cells, or ABSENT. `learned` is NULL when scoring.

        Returns False if all were already in the memo.
        """
        cdef int32_t codes[SCORE_ROWS]
        cdef Tiled* own = tiled + column
        cdef const int32_t* memo = own.memo
        cdef int32_t signs = 0
        cdef Value value
        cdef Py_ssize_t i, at
        cdef double weight
        read_codes(own.cells, start, count, codes)
        prefetch_cells(own.cells, start + count, count, column)
        for i in range(count):
            rows[i] = memo[codes[i]]
            signs |= rows[i]
        if signs >= 0:
            return False
        for i in range(count):
            if rows[i] == UNRESOLVED:
                read_cell(own.cells, start + i, &value)
                rows[i] = ABSENT if value.kind == MISSING else (
                    self.value_row(own.feature, &value, learned != NULL)
                )
                if rows[i] == PHRASE:
                    at = start + i - learned.start
                    weight = learned.weights[at] if learned.weights else 1
                    rows[i] = ABSENT if weight == 0 else (
                        self.add_phrase(own.feature, &value, learned.labels[at], weight)
                    )
                    if rows[i] == ABSENT:
                        continue
                if codes[i] != NO_CODE:
                    own.memo[codes[i]] = rows[i]
        return True

    cdef int add_cells(
        self, int32_t feature, const int32_t* rows, const int32_t* labels, const double* weights,
        Py_ssize_t count,
    ) except -1 nogil:
        cdef bint is_grid = self.counts.store.sparse is None
        cdef double* counts = cell_at(self.counts.store, 0, 0)
        cdef double* totals = cell_at(self.features.store, feature, 0)
        cdef Py_ssize_t width = self.counts.store.width, i
        cdef double weight
        cdef double* cell
        if not is_grid:
            self.counts.store.check_size(self.counts.keys.count, count)
        for i in range(count):
            weight = weights[i] if weights else 1
            if rows[i] != ABSENT and weight > 0:
                cell = (
                    counts + rows[i] * width + labels[i] if is_grid
                    else claim_cell(self.counts.store, rows[i], labels[i])
                )
                cell[0] += weight
                totals[labels[i]] += weight
                mark_live(self.counts, rows[i])
                mark_live(self.features, feature)
        return 0

    cdef void count_cells(
        self, int32_t feature, const int32_t* rows, const int32_t* labels, Py_ssize_t count,
        const double* class_sizes,
    ) noexcept nogil:
        """Count a grid's cells of weight 1, whose rows all have weight already."""
        cdef double* counts = cell_at(self.counts.store, 0, 0)
        cdef Py_ssize_t width = self.counts.store.width, i
        for i in range(count):
            counts[rows[i] * width + labels[i]] += 1
        for i in range(self.classes.count):
            cell_at(self.features.store, feature, i)[0] += class_sizes[i]

    cdef int add_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        """Go SCORE_ROWS at a time, so that an array that lies by row stays in the cache."""
        cdef int32_t rows[SCORE_ROWS]
        cdef Py_ssize_t at = 0, size, i, j
        cdef bint is_plain = tile.weights == NULL and self.classes.count <= SCORE_ROWS, are_known
        cdef double class_sizes[SCORE_ROWS]
        while at < tile.count:
            size = min(<Py_ssize_t>SCORE_ROWS, tile.count - at)
            memset(class_sizes, 0, sizeof(class_sizes))
            if is_plain:
                for i in range(size):
                    class_sizes[tile.labels[at + i]] += 1
            for j in range(count):
                are_known = not self.value_rows(tiled, j, tile.start + at, size, tile, rows)
                if are_known and is_plain and self.counts.store.sparse is None:
                    self.count_cells(tiled[j].feature, rows, tile.labels + at, size, class_sizes)
                else:
                    self.add_cells(
                        tiled[j].feature, rows, tile.labels + at,
                        tile.weights + at if tile.weights else NULL, size,
                    )
                self.note_rows(tiled[j].feature, rows, tile, at, size)
            at += size
        return 0

    cdef int score_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t rows[UNROLL * SCORE_ROWS]
        cdef Py_ssize_t classes = self.classes.count, i, j, first, label
        reserve(self.sums, padded(classes) * (SCORE_ROWS + 1) * sizeof(double))
        cdef double* sums = aligned(self.sums.data)
        for i in range(padded(classes) * SCORE_ROWS):
            sums[i] = 0
        for j in range(count):
            self.value_rows(tiled, j, tile.start, tile.count, NULL, rows + j % UNROLL * SCORE_ROWS)
            first = 0 if j % UNROLL == UNROLL - 1 or j == count - 1 else classes
            while first < classes:
                add_rows(
                    terms_of(self) + first, classes, rows, j % UNROLL + 1, tile.count,
                    sums + first * SCORE_ROWS,
                )
                first += LANES
        for label in range(classes):
            first = label // LANES * LANES * SCORE_ROWS + label % LANES
            for i in range(tile.count):
                tile.scores[label * SCORE_ROWS + i] += sums[first + i * LANES]
        return 0

    cdef int known_row(self, int32_t feature, const Value* value) except -1 nogil:
        """Return UNRESOLVED if learning the value would do more than raise a count."""
        if value.kind == MISSING:
            return ABSENT
        cdef int32_t row = category_row(self, feature, value, False)
        return row if row != ABSENT and is_live(self.counts, row) else UNRESOLVED

    cdef int stage_tile(self, Tiled* tiled, Py_ssize_t count, Tile* tile) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef int32_t* rows
        cdef int32_t code
        cdef Value value
        if self.counts.store.sparse is not None or (
            self.classes.count > self.counts.store.few_classes or self.counts.live_rows == 0
        ):
            tile.count = 0
        self.staged_length = tile.count
        reserve(self.staged_rows, count * tile.count * sizeof(int32_t))
        for j in range(count):
            rows = <int32_t*>self.staged_rows.data + j * self.staged_length
            read_codes(tiled[j].cells, tile.start, tile.count, rows)
            for i in range(tile.count):
                code = rows[i]
                rows[i] = tiled[j].memo[code]
                if rows[i] != UNRESOLVED:
                    continue
                read_cell(tiled[j].cells, tile.start + i, &value)
                rows[i] = self.known_row(tiled[j].feature, &value)
                if rows[i] == UNRESOLVED:
                    tile.count = i
                    break
                if code != NO_CODE:
                    tiled[j].memo[code] = rows[i]
        return 0

    cdef int replay_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t classes = self.classes.count, size = tile.count * classes, i, j, label
        cdef Py_ssize_t width = self.counts.store.width
        reserve(self.sums, (3 * padded(size) + LANES) * sizeof(double))
        cdef double* terms = aligned(self.sums.data)
        cdef double* seen = terms + padded(size)
        cdef double* seen_totals = seen + padded(size)
        cdef double* totals
        cdef double* counts = cell_at(self.counts.store, 0, 0)
        cdef const int32_t* rows
        cdef int32_t signs
        for j in range(count):
            rows = <int32_t*>self.staged_rows.data + j * self.staged_length
            totals = cell_at(self.features.store, tiled[j].feature, 0)
            if classes == 2:  # apart, so that the compiler can unroll it
                count_in_turn(counts, width, rows, tile, 2, totals, seen, seen_totals)
            else:
                count_in_turn(counts, width, rows, tile, classes, totals, seen, seen_totals)
            smooth_all(
                seen, seen_totals, self.alpha, live_keys(self.counts, tiled[j].feature), size, terms
            )
            signs = 0
            for i in range(tile.count):
                signs |= rows[i]
            for i in range(tile.count if signs < 0 else 0):
                if rows[i] == ABSENT:
                    for label in range(classes):
                        terms[i * classes + label] = 1
            take_logs(terms, size)
            add_each(terms, size, tile.scores)
        return 0
