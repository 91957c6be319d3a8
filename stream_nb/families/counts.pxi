# Count tables, which categories, words and presences all are.
#
# A record's score is linear in its entries: each adds its amount times the log of a ratio. Among
# many classes most values are rare, which is to say that few classes have counted them. The ratios
# of the empty cells are then the same for every value, so their logarithms are taken once for all.


cdef inline const double* terms_of(CountBlock block) noexcept nogil:
    """Indexed by row * classes. There are rows of zeros down to ABSENT."""
    return <double*>block.terms.data + 2 * block.classes.count


cdef enum:
    CHUNK = 64  # entries whose logarithms are taken together
    RARE = 4  # a value is, if at most one class in this many has counted it
    WIDEST_RUN = 100_000  # its total amount over its least, so that subtracting loses none

ctypedef struct Run:
    # Rare entries of one feature, which are scored together.
    int32_t owner
    double amount, least_amount  # 0 before the first entry
    double shared  # what the entries add to every class
    double* empty  # by class, the ratio of an empty cell
    double* covered  # by class, the amount that fell in filled cells
    # The filled cells of the latest entry.
    int32_t* labels
    double* counts
    double* totals
    double* terms


cdef vector_loop add_terms(
    const double* terms, Py_ssize_t classes, const Entry* entries, Py_ssize_t count, doubles scores
) noexcept nogil:
    """Score LANES classes. Lanes past the last class pick up the next row, which is harmless."""
    cdef Py_ssize_t i, lane
    cdef const double* own
    for i in range(count):
        own = terms + entries[i].row * classes
        for lane in range(LANES):
            scores[lane] += entries[i].amount * own[lane]


cdef void add_all_terms(
    const double* terms, Py_ssize_t classes, const Entry* entries, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t group
    for group in range(padded(classes) // LANES):
        add_terms(terms + group * LANES, classes, entries, count, scores + group * LANES)


cdef inline void smooth(
    const double* counts, const double* totals, double alpha, double values, Py_ssize_t classes,
    doubles out,
) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        out[label] = (counts[label] + alpha) / (totals[label] + alpha * values)
    if alpha == 0:
        for label in range(classes):
            out[label] = out[label] if totals[label] > 0 else 1 / values


cdef inline Counted counted(CountBlock block, int32_t row, int32_t owner) noexcept nogil:
    return Counted(
        full_row(block.counts.store, row), cell_at(block.features.store, owner, 0),
        block.classes.count, owner,
    )


cdef int start_runs(CountBlock block, Run* run) except -1 nogil:
    cdef Py_ssize_t size = padded(block.classes.count + 1)
    reserve(block.scratch, 6 * size * sizeof(double))
    cdef double* at = <double*>block.scratch.data
    run[0] = Run(
        0, 0, 0, 0, at, at + size, <int32_t*>(at + 2 * size), at + 3 * size, at + 4 * size,
        at + 5 * size,
    )
    return 0


cdef Py_ssize_t gather_if_rare(CountBlock block, int32_t row, Run* run) noexcept nogil:
    """How many filled cells a row has, or -1 if it is common. Either layout gives the same."""
    cdef Row own = row_of(block.counts.store, row)
    cdef Py_ssize_t classes = block.classes.count, filled = 0, place
    for place in range(own.size):
        if own.cells[place] > 0 and label_at(own, place) < classes:
            run.labels[filled], run.counts[filled] = label_at(own, place), own.cells[place]
            filled += 1
            if filled * RARE > classes:
                return -1
    return filled


cdef void add_to_run(
    CountBlock block, Run* run, Entry entry, Py_ssize_t filled, double* scores
) noexcept nogil:
    """Score the gathered cells of an entry. Its empty ones wait for the end of the run."""
    cdef const double* totals = cell_at(block.features.store, entry.owner, 0)
    cdef Counted cells = Counted(run.covered, totals, block.classes.count, entry.owner)
    cdef Py_ssize_t i
    run.least_amount = min(run.least_amount, entry.amount)
    if entry.owner != run.owner or run.amount + entry.amount > WIDEST_RUN * run.least_amount:
        end_run(block, run, scores)
    if run.amount == 0:
        run.owner, run.least_amount, run.shared = entry.owner, entry.amount, 0
        memset(run.covered, 0, block.classes.count * sizeof(double))
        block.empty_ratios(&cells, run.empty)
    for i in range(filled):
        run.totals[i] = totals[run.labels[i]]
    cells = Counted(run.counts, run.totals, filled, entry.owner)
    run.terms[filled] = block.filled_ratios(&cells, run.labels, run.empty, run.terms)
    take_logs(run.terms, filled + 1)
    for i in range(filled):
        scores[run.labels[i]] += entry.amount * (run.terms[i] - run.terms[filled])
        run.covered[run.labels[i]] += entry.amount
    run.amount += entry.amount
    run.shared += entry.amount * run.terms[filled]


cdef vector_loop add_uncovered(
    const double* terms, const double* covered, double amount, double shared, Py_ssize_t classes,
    doubles scores,
) noexcept nogil:
    """With no smoothing a term is -inf, which must spare a class that had every value."""
    cdef Py_ssize_t label
    for label in range(classes):
        scores[label] += shared + (
            (amount - covered[label]) * terms[label] if covered[label] < amount else 0
        )


cdef void end_run(CountBlock block, Run* run, double* scores) noexcept nogil:
    if run.amount:
        take_logs(run.empty, block.classes.count)
        add_uncovered(run.empty, run.covered, run.amount, run.shared, block.classes.count, scores)
        run.amount = 0


cdef Py_ssize_t score_rare(
    CountBlock block, const Entry* entries, Py_ssize_t count, double* scores
) except -1 nogil:
    """Leave the other entries in `common`, with their rows in `terms` if that is in use."""
    reserve(block.common, count * sizeof(Entry))
    cdef const int32_t* term_rows = <int32_t*>block.term_rows.data
    cdef Py_ssize_t left = 0, filled, i
    cdef Entry entry
    cdef Run run
    start_runs(block, &run)
    for i in range(count):
        entry = entries[i]
        if entry.row < 0 or not is_live(block.counts, entry.row):
            continue
        if term_rows and term_rows[entry.row]:
            entry.row, filled = term_rows[entry.row] - 1, -1
        else:
            filled = gather_if_rare(block, entry.row, &run)
        if filled < 0:
            (<Entry*>block.common.data)[left] = entry
            left += 1
        else:
            add_to_run(block, &run, entry, filled, scores)
    end_run(block, &run, scores)
    return left


cdef Py_ssize_t place_common_rows(CountBlock block) except -1 nogil:
    """Fill `term_rows`, and return how many there are."""
    cdef int32_t row, count = 0
    cdef Run run
    start_runs(block, &run)
    reserve(block.term_rows, (block.counts.keys.count + 1) * sizeof(int32_t))
    for row in range(block.counts.keys.count):
        if gather_if_rare(block, row, &run) < 0:
            count += 1
            (<int32_t*>block.term_rows.data)[row] = count
    return count


cdef class CountBlock(Block):
    """A count for each value of each feature, and each feature's total. Scores as a multinomial."""

    def __cinit__(self):
        self.alpha, self.buckets = self.family.alpha, self.family.buckets or 0
        self.terms, self.term_rows = Buffer(), Buffer()
        self.positions, self.common = Buffer(), Buffer()

    def set_limit(self, int limit, str past_limit):
        self.counts = Table("counts", CountStore(), self.buckets or limit, past_limit)
        self.set_tables(feature_table("totals", Sums()), self.counts)

    cdef int count_row(self, Key* key, bint learning) except -1 nogil:
        if self.buckets:
            hash_to_bucket(key, self.buckets)
        return locate(self.counts, key, learning)

    cdef int finish(self, bint learning) except -1 nogil:
        """Any entry may fill a new cell. A batch stages all of its rows before it learns one."""
        if learning:
            self.promised += self.entry_count
            if self.counts.store.sparse is not None:
                self.counts.store.check_size(self.counts.keys.count, self.promised)
        return 0

    cdef int trim(self) except -1:
        self.promised = 0
        return Block.trim(self)

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef const Entry* entries = entries_of(self)
        cdef bint is_grid = self.counts.store.sparse is None
        cdef double* counts = cell_at(self.counts.store, 0, label)
        cdef double* totals = cell_at(self.features.store, 0, label)
        cdef Py_ssize_t width = self.counts.store.width, total_width = self.features.store.width
        cdef Py_ssize_t count = self.entry_count, i
        cdef double amount, total = 0
        cdef double* cell
        self.promised = 0
        if is_grid:
            for i in range(count):
                PREFETCH(counts + entries[i].row * width)
        for i in range(count):
            amount = entries[i].amount * weight
            if is_grid:
                if counts[entries[i].row * width] == 0 and amount > 0:
                    mark_live(self.counts, entries[i].row)
                counts[entries[i].row * width] += amount
            elif amount > 0:
                cell = claim_cell(self.counts.store, entries[i].row, label)
                cell[0] += amount
                mark_live(self.counts, entries[i].row)
            total += amount
            if (i == count - 1 or entries[i + 1].owner != entries[i].owner) and total > 0:
                totals[entries[i].owner * total_width] += total
                mark_live(self.features, entries[i].owner)
                total = 0
        return 0

    cdef int squash(self) except -1 nogil:
        """Sum the entries that share a row. A position is trusted only if its entry agrees."""
        reserve(self.positions, self.counts.keys.count * sizeof(Py_ssize_t))
        cdef Py_ssize_t* positions = <Py_ssize_t*>self.positions.data
        cdef Entry* entries = entries_of(self)
        cdef Py_ssize_t kept = 0
        cdef Entry entry
        for entry in entries[:self.entry_count]:
            if entry.row >= 0:
                if positions[entry.row] < kept and entries[positions[entry.row]].row == entry.row:
                    entries[positions[entry.row]].amount += entry.amount
                    continue
                positions[entry.row] = kept
            entries[kept] = entry
            kept += 1
        self.entry_count = kept
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef Entry entry
        self.squash()
        for entry in entries_of(self)[:self.entry_count]:
            if not can_subtract(
                cell_weight(self.counts.store, entry.row, label) if entry.row >= 0
                else cell_at(self.features.store, entry.owner, label)[0],
                entry.amount * weight,
            ):
                raise not_learned(self.name_of(&entry))
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            self.counts.take(entry.row, label, entry.amount * weight)
            self.features.take(entry.owner, label, entry.amount * weight)
        return 0

    cdef int evicted(self, Table table, list owners) except -1:
        cdef int32_t row, i, owner
        cdef Row own
        if table is not self.counts:
            return 0
        cdef double[:, ::1] kept = np.zeros((len(owners), table.store.width))
        cdef Py_ssize_t[::1] places = np.full(self.features.keys.count, -1, np.intp)
        for place, owner in enumerate(owners):
            places[owner] = place
        for row in range(table.keys.count):
            owner = owner_of(table.keys, row)
            if places[owner] >= 0:
                own = row_of(table.store, row)
                for i in range(own.size):
                    kept[places[owner], label_at(own, i)] += own.cells[i]
        for owner in owners:
            self.recount(owner, &kept[places[owner], 0])
        return 0

    cdef int recount(self, int32_t owner, const double* kept) except -1:
        """Set a feature's totals, given what is left of each class's counts.

        Scoring skips unknown words, so evicted ones must not count against their class either.
        """
        memcpy(cell_at(self.features.store, owner, 0), kept, self.classes.count * sizeof(double))
        return 0

    cdef void likelihoods(self, const Counted* value, double* out) noexcept nogil:
        cdef double alpha = self.alpha * self.classes.unit
        cdef double values = live_keys(self.counts, value.owner)
        smooth(value.counts, value.totals, alpha, values, value.classes, out)

    cdef void ratios(self, const Counted* value, double* out) noexcept nogil:
        """For each class, what one occurrence multiplies its probability by."""
        self.likelihoods(value, out)

    cdef void empty_ratios(self, const Counted* zeros, double* out) noexcept nogil:
        """The ratio of each class's empty cells, but for a factor that depends on the value."""
        self.ratios(zeros, out)

    cdef double filled_ratios(
        self, const Counted* filled, const int32_t* labels, const double* empty, double* out
    ) noexcept nogil:
        """Write the ratios of a value's filled cells, and return its factor for the empty ones."""
        self.ratios(filled, out)
        return 1

    cdef int score(self, double* scores) except -1 nogil:
        return self.score_entries(entries_of(self), self.entry_count, scores)

    cdef int score_entries(
        self, const Entry* entries, Py_ssize_t count, double* scores
    ) except -1 nogil:
        cdef Py_ssize_t classes = self.classes.count, i = 0, known
        cdef Entry chunk[CHUNK]
        cdef Counted value
        # Not by the layout, which depends on the past: a reloaded model must round as this does.
        cdef bint are_many = classes > self.counts.store.few_classes
        if self.term_rows.data != NULL or (are_many and self.terms.data == NULL):
            count = score_rare(self, entries, count, scores)
            entries = <Entry*>self.common.data
            if count == 0:
                return 0
        if self.terms.data:
            add_all_terms(terms_of(self), classes, entries, count, scores)
            return 0
        reserve(self.scratch, (CHUNK * classes + LANES) * sizeof(double))
        cdef double* terms = <double*>self.scratch.data
        while i < count:
            known = 0
            while i < count and known < CHUNK:
                if entries[i].row >= 0 and is_live(self.counts, entries[i].row):
                    value = counted(self, entries[i].row, entries[i].owner)
                    self.ratios(&value, terms + known * classes)
                    chunk[known] = Entry(known, 0, entries[i].amount)
                    known += 1
                i += 1
            take_logs(terms, known * classes)
            add_all_terms(terms, classes, chunk, known, scores)
        return 0

    cdef int begin_scoring(self, Py_ssize_t cells) except -1:
        cdef Py_ssize_t classes = self.classes.count, rows = self.counts.keys.count
        cdef int32_t row, place
        cdef Counted value
        if cells < 2 * rows:
            return 0
        cdef Py_ssize_t held = rows if self.counts.store.sparse is None else place_common_rows(self)
        if held * classes * <Py_ssize_t>sizeof(double) > self.counts.store.most_bytes:
            return self.end_scoring()
        reserve(self.terms, ((held + 2) * classes + LANES) * sizeof(double))
        cdef const int32_t* term_rows = <int32_t*>self.term_rows.data
        cdef double* terms = <double*>terms_of(self)
        with nogil:
            for row in range(rows):
                place = term_rows[row] - 1 if term_rows else row
                if place >= 0 and is_live(self.counts, row):
                    value = counted(self, row, owner_of(self.counts.keys, row))
                    self.ratios(&value, terms + place * classes)
            take_logs(terms, held * classes)
            for row in range(rows):
                if not (term_rows or is_live(self.counts, row)):
                    memset(terms + row * classes, 0, classes * sizeof(double))
        return 0

    cdef int end_scoring(self) except -1:
        self.terms.release()
        self.term_rows.release()
        return 0

    cdef tuple source_of(self, int32_t row):
        """The feature and the value that a row counts."""
        return self.features.keys[owner_of(self.counts.keys, row)], self.counts.keys[row]

    cdef object name_of(self, const Entry* entry):
        return self.features.keys[entry.owner] if entry.row < 0 else self.source_of(entry.row)[0]

    def describe(self, name):
        return self.excerpt(name, range(self.classes.count), None)[0]

    def excerpt(self, name, labels, top):
        cdef int32_t owner = self.features.keys.index(name), row, label
        cdef double[::1] likelihoods = np.empty(self.classes.count)
        cdef Counted cells
        weights = {
            row: self.counts.store.row_weight(row) for row in range(self.counts.keys.count)
            if owner_of(self.counts.keys, row) == owner and is_live(self.counts, row)
        }
        rows = weights if top is None else sorted(heapq.nlargest(top, weights, key=weights.get))
        described = []
        for row in rows:
            value, cells = self.counts.keys[row], counted(self, row, owner)
            self.likelihoods(&cells, &likelihoods[0])
            for label in labels:
                if 0 <= label < self.classes.count:
                    described.append({
                        "label": label,
                        "value": value,
                        "count": cells.counts[label] / self.classes.unit,
                        "likelihood": likelihoods[label],
                    })
        return described, len(weights) - len(rows)

    def evidence(self, Py_ssize_t n, skipped=()):
        """A value tells as much as its term in the class's divergence from all classes."""
        cdef set skipped_rows = {self.features.keys.index(name) for name in skipped}
        cdef Py_ssize_t classes = self.classes.count, label
        weights = self.classes.table.to_array(1)[:, 0, 0]
        cdef double[::1] shares = weights / weights.sum(), likelihoods = np.empty(classes)
        cdef double[::1] to_beat = np.zeros(classes)
        cdef double overall, own, strength
        cdef int32_t row
        cdef Counted value
        if n == 0:
            return []
        heaps = [[] for _ in range(classes)]  # of each class's strongest, the weakest on top
        for row in range(self.counts.keys.count):
            if not is_live(self.counts, row):
                continue
            if skipped_rows and owner_of(self.counts.keys, row) in skipped_rows:
                continue
            value = counted(self, row, owner_of(self.counts.keys, row))
            self.likelihoods(&value, &likelihoods[0])
            overall = 0
            for label in range(classes):
                overall += likelihoods[label] * shares[label]
            for label in range(classes):
                own = likelihoods[label]
                if own * (own - overall) < to_beat[label] * overall:  # as log x <= x - 1
                    continue
                strength = own * log(own / overall)
                if strength > to_beat[label]:
                    to_beat[label] = keep_strongest(heaps[label], n, (strength, -row))
        return [
            (label, *self.source_of(-row), strength)
            for label in range(classes) for strength, row in sorted(heaps[label], reverse=True)
        ]


cdef double keep_strongest(list heap, Py_ssize_t n, tuple item) except -1:
    """Returns the strength that the next item has to beat."""
    (heapq.heappush if len(heap) < n else heapq.heapreplace)(heap, item)
    return heap[0][0] if len(heap) == n else 0
