# The routes of a batch's columns into one engine, each worked out when first needed.


cdef enum:
    MOST_MEMOS = 1 << 16  # of a column

ctypedef struct Memo:
    # The entry that a dictionary's value was staged as. It holds until the router's epoch moves.
    Entry entry
    int64_t next_epoch


@cython.final
cdef class BatchRouter(Binding):
    cdef Router router
    cdef KeyTable names  # None where columns are named by position
    cdef bint only_scoring  # so a feature that is unknown stays so
    cdef int64_t epoch
    cdef Buffer routes  # by column
    cdef Buffer memos  # by code, for each dictionary column of categories
    cdef Buffer memo_starts  # by dense column: 1 + the place of its first memo, or 0
    cdef Buffer by_row  # the dense columns that `stage` reads
    cdef Py_ssize_t by_row_count
    cdef Buffer zeroed  # the sparse columns in which a 0 that is not stored is still a value
    cdef Py_ssize_t zeroed_count
    cdef Buffer stored_in  # by sparse column: 1 + the last row that stored it
    cdef Buffer plain_rows  # by sparse column: 1 + its row in the numeric block, or 0
    cdef Buffer numbers
    cdef Tiling replaying  # None unless it has every column
    cdef int64_t replay_epoch

    def __cinit__(self, Router router not None, Batch batch not None, bint only_scoring):
        cdef Py_ssize_t column, sparse = batch.width - batch.dense
        cdef int kind, kinds
        cdef PyObject* block
        cdef Key name
        self.router, self.batch, self.only_scoring = router, batch, only_scoring
        self.names = None if isinstance(batch.names, range) else batch.names
        self.epoch, self.by_row_count = router.epoch, batch.dense
        self.routes, self.by_row, self.zeroed = Buffer(), Buffer(), Buffer()
        self.stored_in, self.plain_rows, self.numbers = Buffer(), Buffer(), Buffer()
        reserve(self.routes, batch.width * sizeof(Route))
        reserve(self.by_row, batch.dense * sizeof(int32_t))
        reserve(self.zeroed, sparse * sizeof(int32_t))
        reserve(self.plain_rows, sparse * sizeof(int32_t))
        for column in range(batch.dense):
            (<int32_t*>self.by_row.data)[column] = column
        self.plan_memos()
        for column in range(sparse):
            kind = batch.sparse_kinds[column]
            if kind & HAS_HOLES:
                continue
            if router.declared.count:
                self.read_name(batch.dense + column, &name)
            block = router.block_for(&name, kind, &kinds)
            if not ((<Block>block).is_vocabulary or not (<Block>block).tables):
                (<int32_t*>self.zeroed.data)[self.zeroed_count] = column
                self.zeroed_count += 1
        reserve(self.stored_in, sparse * sizeof(Py_ssize_t) if self.zeroed_count else 0)

    cdef void read_name(self, Py_ssize_t column, Key* name) noexcept nogil:
        if self.names is not None:
            self.names.read(column, name)
        else:
            set_whole(name, column, AS_TAGGED)
            set_owner(name, 0)

    cdef int plan_memos(self) except -1:
        """A category always lands in the same row, so a dictionary's is looked up only once."""
        cdef Py_ssize_t column, count = 0, most = min(self.batch.length, <Py_ssize_t>MOST_MEMOS)
        cdef const Cells* cells
        cdef Key name
        cdef int kinds
        cdef PyObject* block
        self.memos, self.memo_starts = Buffer(), Buffer()
        reserve(self.memo_starts, self.batch.dense * sizeof(Py_ssize_t))
        for column in range(self.batch.dense):
            cells = cells_of(self.batch, column)
            if cells.dictionary == NULL or cells.storage != INT32:
                continue
            self.read_name(column, &name)
            block = self.router.block_for(&name, cells.kind, &kinds)
            if block == NULL or cells.dictionary.length > most:
                continue
            if "categories" in (<Block>block).family.takes:
                (<Py_ssize_t*>self.memo_starts.data)[column] = count + 1
                count += cells.dictionary.length
        return reserve(self.memos, count * sizeof(Memo))

    cdef int stage(self, Py_ssize_t row, int mode) except -1 nogil:
        cdef int32_t column
        if self.epoch != self.router.epoch:
            self.epoch = self.router.epoch
            clear(self.routes)
            clear(self.plain_rows)
        self.router.begin()
        for column in (<int32_t*>self.by_row.data)[:self.by_row_count]:
            stage_dense(self, column, row, mode)
        if self.batch.row_starts is not None:
            self.stage_sparse(row, mode)
        self.batch.at_column = THE_RECORD
        return self.router.finish(mode)

    cdef int stage_cell(self, Py_ssize_t column, int mode) except -1 nogil:
        """Stage the value at the batch's cursor."""
        cdef const Value* value = &self.batch.at_value
        cdef Route* route = <Route*>self.routes.data + column
        cdef Key name
        if not value.kind & route.kinds:
            if value.kind == MISSING:
                return 0
            self.read_name(column, &name)
            if not self.router.resolve(&name, value, mode, route):
                return 0
            if route.row == ABSENT and not self.only_scoring:
                route.kinds = 0
        return follow(route, value, mode & LEARNING)

    cdef int stage_sparse(self, Py_ssize_t row, int mode) except -1 nogil:
        cdef Py_ssize_t first = read_index(&self.batch.row_starts.cells, row), i, place
        cdef Py_ssize_t count = read_index(&self.batch.row_starts.cells, row + 1)
        cdef size_t width = self.batch.width - self.batch.dense
        self.batch.at_column = THE_RECORD
        if not 0 <= first <= count <= self.batch.places.cells.length:
            return refuse("lies outside its sparse matrix, which is corrupt")
        count -= first
        stream_ahead(&self.batch.places.cells, first, count)
        stream_ahead(&self.batch.numbers.cells, first, count)
        reserve(self.numbers, count * sizeof(double))
        cdef const double* numbers = numbers_at(
            &self.batch.numbers.cells, first, count, <double*>self.numbers.data
        )
        # Most cells are plain numbers for the numeric block, and take this short way there.
        cdef Py_ssize_t staged = self.router.numeric.entry_count
        reserve(self.router.numeric.entries, (staged + count) * sizeof(Entry))
        cdef const int32_t* plain_rows = <int32_t*>self.plain_rows.data
        cdef double plain_above = self.router.numeric.plain_above
        cdef Cells places = self.batch.places.cells
        cdef Entry* entries = entries_of(self.router.numeric)
        cdef double number
        for i in range(count):
            place, number = read_index(&places, first + i), numbers[i]
            if <size_t>place >= width:
                self.batch.at_column = THE_RECORD
                return refuse("lies outside its sparse matrix, which is corrupt")
            if plain_rows[place] and plain_above < number <= MAX_VALUE:
                entries[staged] = Entry(plain_rows[place] - 1, 0, number)
                staged += 1
                continue
            self.router.numeric.entry_count = staged
            self.stage_stored(place, number, mode)
            staged = self.router.numeric.entry_count
            reserve(self.router.numeric.entries, (staged + count) * sizeof(Entry))
            entries = entries_of(self.router.numeric)
        self.router.numeric.entry_count = staged
        if not self.zeroed_count:
            return 0
        cdef Py_ssize_t* stored_in = <Py_ssize_t*>self.stored_in.data
        for i in range(count):
            place = read_index(&places, first + i)
            if <size_t>place < width:
                stored_in[place] = row + 1
        for place in (<int32_t*>self.zeroed.data)[:self.zeroed_count]:
            if stored_in[place] != row + 1:
                self.stage_stored(place, 0, mode)
        return 0

    cdef int stage_stored(self, int32_t place, double number, int mode) except -1 nogil:
        cdef int kind = self.batch.sparse_kinds[place] & ~HAS_HOLES
        cdef const Route* route = <Route*>self.routes.data + self.batch.dense + place
        self.batch.at_column, self.batch.at_value.source = self.batch.dense + place, NULL
        if is_pooled(self.batch, place):
            read_pooled(self.batch, place, number, &self.batch.at_value)
            return self.stage_cell(self.batch.at_column, mode)
        if kind & (INTEGER | BOOLEAN) and -9e18 < number < 9e18:
            set_integer(&self.batch.at_value, kind, <int64_t>number)
        else:
            set_real(&self.batch.at_value, number)
        self.stage_cell(self.batch.at_column, mode)
        if kind & INTEGER and not -2.0**53 < number < 2.0**53 and needs_exact_values(route):
            return refuse("is past 2**53, the limit for a category in a sparse column")
        if route.kinds & kind & NUMBERS and route.block == <PyObject*>self.router.numeric:
            (<int32_t*>self.plain_rows.data)[place] = route.row + 1 if route.row != ABSENT else 0
        return 0

    cdef Route tiled_route(self, Py_ssize_t column, bint learning, int mode) except *:
        """Its row is ABSENT unless the column's block takes it by the tile."""
        cdef const Cells* cells = cells_of(self.batch, column)
        cdef Value sample
        cdef Route route
        cdef Key name
        self.read_name(column, &name)
        sample.kind, sample.number = cells.kind, 1
        route.block = self.router.block_for(&name, cells.kind, &route.kinds)
        route.row = ABSENT
        if (cells.kind or route.kinds == ANY_KIND) and (
            (<Block>route.block).takes_tiles(cells, learning)
        ):
            try:
                self.router.resolve(&name, &sample, mode, &route)
            except Refusal:
                pass  # if the column has a value at all, its row will be refused in turn
        return route

    cdef Tiling plan_tiling(self, bint learning):
        cdef Py_ssize_t column
        taken = {}
        self.by_row_count = 0
        for column in range(self.batch.dense):
            route = self.tiled_route(column, learning, LEARNING if learning else PREDICTING)
            if route.row != ABSENT:
                taken.setdefault(<Block>route.block, []).append((column, route.row))
            else:
                (<int32_t*>self.by_row.data)[self.by_row_count] = column
                self.by_row_count += 1
        if not taken:
            return None
        return Tiling(self.batch, taken, self.by_row_count or self.needs_rows())

    cdef bint needs_rows(self) except -1:
        return self.batch.row_starts is not None or any(
            [(<Block>block).counts_absence for block in self.router.blocks]
        )

    cdef Tiling plan_replay(self):
        cdef Py_ssize_t column
        if self.needs_rows():
            return None
        taken = {block: [] for block in self.router.blocks}  # in the order that a row is scored in
        for column in range(self.batch.dense):
            route = self.tiled_route(column, True, PREDICTING)
            if route.row == ABSENT:
                return None
            taken[<Block>route.block].append((column, route.row))
        return Tiling(self.batch, {block: own for block, own in taken.items() if own}, False)

    cdef int replay(self, Classes classes, Tile* tile) except -1 nogil:
        cdef Py_ssize_t width = classes.count, i
        if self.replaying is None or self.replay_epoch != self.router.epoch:
            with gil:
                self.replaying, self.replay_epoch = self.plan_replay(), self.router.epoch
        if self.replaying is None:
            tile.count = 0
        else:
            self.replaying.stage(tile)
        if tile.count == 0:
            return 0
        reserve(self.numbers, padded(tile.count * width) * sizeof(double))
        cdef double* priors = <double*>self.numbers.data
        replay_priors(classes, tile, priors)
        take_logs(priors, tile.count * width)
        memcpy(tile.scores, priors, tile.count * width * sizeof(double))
        self.replaying.replay(tile)
        for i in range(tile.count):
            if are_ruled_out(tile.scores + i * width, width):
                memcpy(tile.scores + i * width, priors + i * width, width * sizeof(double))
        return 0


cdef void replay_priors(Classes classes, const Tile* tile, double* priors) noexcept nogil:
    """Write what `write_priors` would before each record, and count the record."""
    cdef double totals[LEARN_ROWS]
    cdef double weight
    cdef Py_ssize_t width = classes.count, i
    cdef int32_t label
    memset(totals, 0, tile.count * sizeof(double))
    for label in range(width):
        weight = class_weights(classes)[label]
        for i in range(tile.count):
            priors[i * width + label], totals[i] = weight, totals[i] + weight
            weight += <double>(tile.labels[i] == label)
        class_weights(classes)[label] = weight
    for label in range(width):
        for i in range(tile.count):
            priors[i * width + label] /= totals[i]
    for i in range(0 if classes.prior == LEARNED else tile.count):
        classes.write_priors(priors + i * width)


cdef inline bint are_ruled_out(const double* scores, Py_ssize_t count) noexcept nogil:
    cdef double score
    for score in scores[:count]:
        if isfinite(score):
            return False
    return True


cdef inline Memo* memo_of(BatchRouter binding, Py_ssize_t column, Py_ssize_t row) noexcept nogil:
    """Return NULL for a cell that has none."""
    cdef Py_ssize_t start = (<Py_ssize_t*>binding.memo_starts.data)[column]
    if not start:
        return NULL
    cdef const Cells* cells = cells_of(binding.batch, column)
    cdef size_t bit = cells.first_bit + row, code = read_index(cells, row)
    if cells.validity and not cells.validity[bit >> 3] >> (bit & 7) & 1:
        return NULL
    if code >= <size_t>cells.dictionary.length:
        return NULL
    return <Memo*>binding.memos.data + start - 1 + code


cdef inline Py_ssize_t staged_words(Router router) noexcept nogil:
    return 0 if router.words is None else router.words.entry_count


cdef inline int stage_dense(
    BatchRouter binding, Py_ssize_t column, Py_ssize_t row, int mode
) except -1 nogil:
    cdef Memo* memo = memo_of(binding, column, row)
    cdef PyObject* block = (<Route*>binding.routes.data)[column].block
    if memo and memo.next_epoch == binding.epoch + 1:
        return push(<Block>block, memo.entry.row, memo.entry.owner, memo.entry.amount)
    cdef Py_ssize_t staged = (<Block>block).entry_count if memo and block else -2
    binding.batch.at_column = column
    read_cell(cells_of(binding.batch, column), row, &binding.batch.at_value)
    cdef Py_ssize_t words = staged_words(binding.router)
    binding.stage_cell(column, mode)
    if (
        staged >= 0 and (<Block>block).entry_count == staged + 1
        and staged_words(binding.router) == words
        and (mode & LEARNING or binding.only_scoring)  # A phrase may be learned by its words too.
    ):
        memo.entry = entries_of(<Block>block)[staged]
        memo.next_epoch = binding.epoch + 1
    return 0


cdef bint needs_exact_values(const Route* route) except -1 with gil:
    return "categories" in (<Block>route.block).family.takes


cdef inline void clear(Buffer buffer) noexcept nogil:
    if buffer.nbytes:
        memset(buffer.data, 0, buffer.nbytes)
