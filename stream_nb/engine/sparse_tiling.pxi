# A long sparse matrix of word counts, taken by column number so that no cell is routed.
#
# Counts are linear. So a class learns the sum of its rows as if that were one record, and a row's
# score is the sum of what one of each of its words would score.


cdef enum:
    CELLS_PER_SUM = 8  # at least, so that the table is small beside the matrix


cdef Py_ssize_t room_for_classes(Batch batch) noexcept:
    cdef const Cells* starts = &batch.row_starts.cells
    cdef Py_ssize_t stored = read_index(starts, batch.length) - read_index(starts, 0)
    return stored // (CELLS_PER_SUM * max(batch.width, 1))


cdef bint suits_sparse_tiling(BatchRouter routes, Py_ssize_t classes) except -1:
    return (
        routes.batch.row_starts is not None and routes.batch.dense == 0 and not routes.batch.pools
        and routes.router.block_count == 1 and routes.router.numeric.is_vocabulary
        and not routes.router.numeric.counts_absence and classes <= room_for_classes(routes.batch)
    )


@cython.final
cdef class SparseTiling(Tiling):
    cdef BatchRouter routes
    cdef Block block
    cdef Buffer table  # sums by class and column, or terms by column and class
    cdef Buffer entries, numbers  # of one row
    cdef Py_ssize_t class_room  # how many classes the table may have

    def __init__(self, BatchRouter routes not None):
        self.routes, self.block = routes, routes.router.numeric
        self.table, self.entries, self.numbers = Buffer(), Buffer(), Buffer()
        self.class_room = room_for_classes(routes.batch)

    cdef Py_ssize_t read_row(
        self, Py_ssize_t row, const double* cells, Py_ssize_t step
    ) except -1 nogil:
        """Make an entry, by column, of each count above 0. Its cell is fetched meanwhile."""
        cdef Cells places = self.routes.batch.places.cells
        cdef Py_ssize_t first = read_index(&self.routes.batch.row_starts.cells, row)
        cdef Py_ssize_t count = read_index(&self.routes.batch.row_starts.cells, row + 1)
        cdef Py_ssize_t kept = 0, i
        cdef size_t width = self.routes.batch.width, column
        if not 0 <= first <= count <= min(places.length, self.routes.batch.numbers.cells.length):
            return refuse("lies outside its sparse matrix")
        count -= first
        stream_ahead(&places, first, count)
        stream_ahead(&self.routes.batch.numbers.cells, first, count)
        reserve(self.numbers, count * sizeof(double))
        reserve(self.entries, count * sizeof(Entry))
        cdef Entry* entries = <Entry*>self.entries.data
        cdef const double* numbers = numbers_at(
            &self.routes.batch.numbers.cells, first, count, <double*>self.numbers.data
        )
        for i in range(count):
            column = read_index(&places, first + i)
            if column < width and 0 < numbers[i] <= MAX_VALUE:
                PREFETCH(cells + column * step)
                entries[kept] = Entry(column, 0, numbers[i])
                kept += 1
            elif column >= width or numbers[i] < 0 or numbers[i] > 0:
                return refuse("is not a count")
        return kept

    cdef int stage_count(self, Py_ssize_t column, double count, int mode) except -1 nogil:
        set_real(&self.routes.batch.at_value, count)
        self.routes.batch.at_value.source = NULL
        return self.routes.stage_cell(column, mode)

    cdef int add(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t width = self.routes.batch.width, count, i
        cdef Py_ssize_t classes = min(<Py_ssize_t>self.block.classes.count, self.class_room)
        cdef double weight
        cdef double* sums
        cdef Entry entry
        reserve(self.table, classes * width * sizeof(double))
        for i in range(tile.count):
            weight = tile.weights[i] if tile.weights else 1
            if tile.labels[i] >= classes:
                self.routes.stage(tile.start + i, LEARNING)
                self.block.add(tile.labels[i], weight)
                continue
            sums = <double*>self.table.data + tile.labels[i] * width
            count = self.read_row(tile.start + i, sums, 1)
            for entry in (<Entry*>self.entries.data)[:count]:
                sums[entry.row] += entry.amount * weight
        return 0

    cdef int finish_adding(self) except -1 nogil:
        cdef Py_ssize_t width = self.routes.batch.width, column
        cdef const double* sums = <double*>self.table.data
        cdef int32_t label
        for label in range(min(<Py_ssize_t>self.block.classes.count, self.class_room)):
            self.routes.router.begin()
            for column in range(width):
                if sums[label * width + column]:
                    self.stage_count(column, sums[label * width + column], LEARNING)
            self.block.add(label, 1)
        return 0

    cdef int find_terms(self) except -1 nogil:
        cdef Py_ssize_t classes = self.block.classes.count, column, label
        reserve(self.table, (self.routes.batch.width * classes + LANES) * sizeof(double))
        cdef double* terms = <double*>self.table.data
        for column in range(self.routes.batch.width):
            self.routes.router.begin()
            self.stage_count(column, 1, PREDICTING)
            self.block.score(terms)
            for label in range(classes, padded(classes)):
                terms[label] = 0  # the next column's, which scoring has spilled into
            terms += classes
        return 0

    cdef int score(self, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t classes = self.block.classes.count, count, i, label
        if tile.start == 0:
            self.find_terms()
        reserve(self.block.scratch, padded(classes) * sizeof(double))
        cdef double* scores = <double*>self.block.scratch.data
        cdef const double* terms = <double*>self.table.data
        for i in range(tile.count):
            count = self.read_row(tile.start + i, terms, classes)
            for label in range(padded(classes)):
                scores[label] = 0
            add_all_terms(terms, classes, <Entry*>self.entries.data, count, scores)
            for label in range(classes):
                tile.scores[label * SCORE_ROWS + i] += scores[label]
        return 0
