# Presences of words, where a word's absence is evidence too.


cdef enum:
    DOCUMENT = ABSENT  # the row of the entry which says that a field, or the group, is there

ctypedef struct Bin:
    double count
    double words


@cython.final
cdef class Census:
    """How many of a vocabulary's words have each count above 0, in one class.

    The chance that every word is absent depends on nothing else, and the distinct whole counts
    are few: about the square root of the number of words learned.
    """

    cdef Buffer bins
    cdef Py_ssize_t size
    cdef bint is_summed
    cdef double words, log_sum, certain

    def __cinit__(self):
        self.bins = Buffer()

    cdef int change(self, double count, double words, bint is_sorted) except -1 nogil:
        """Sorted bins make the sum the same, to the bit, however the counts were reached."""
        reserve(self.bins, (self.size + 1) * sizeof(Bin))
        cdef Bin* bins = <Bin*>self.bins.data
        cdef Py_ssize_t low = 0 if is_sorted else self.size, high = self.size, middle
        if count == 0:
            return 0
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if bins[middle].count < count else (low, middle)
        if low == self.size or bins[low].count != count:
            memmove(bins + low + 1, bins + low, (self.size - low) * sizeof(Bin))
            bins[low] = Bin(count, 0)
            self.size += 1
        bins[low].words += words
        self.words += words
        if bins[low].words == 0:
            self.size -= 1
            memmove(bins + low, bins + low + 1, (self.size - low) * sizeof(Bin))
        return 0

    cdef int add_up(self, double documents, double alpha, Buffer scratch) except -1 nogil:
        """Sum log(documents without the word + alpha), setting apart the words never absent."""
        reserve(scratch, padded(self.size + 1) * sizeof(double))
        cdef double* logs = <double*>scratch.data
        cdef const Bin* bins = <Bin*>self.bins.data
        cdef double log_sum = 0, certain = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            logs[i] = absences(documents, bins[i].count, alpha)
            if logs[i] == 0:
                logs[i] = 1
                certain += bins[i].words
        take_logs(logs, self.size)
        for i in range(self.size):
            log_sum += bins[i].words * logs[i]
        self.log_sum, self.certain, self.is_summed = log_sum, certain, True
        return 0


cdef inline double absences(double documents, double count, double alpha) noexcept nogil:
    return max(documents - count, 0.0) + alpha


@cython.final
cdef class BernoulliBlock(VocabularyBlock):
    """A feature's total is its number of documents."""

    cdef double threshold
    cdef list censuses  # by feature, then class; None until a prediction needs them
    cdef Buffer census_pointers
    cdef bint has_census, is_whole
    cdef int32_t census_features

    def __cinit__(self):
        self.threshold = getattr(self.family, "threshold", 0)
        self.counts_absence, self.plain_above = True, self.threshold
        self.census_pointers = Buffer()

    cdef int changed(self) except -1:
        self.has_census, self.censuses = False, None
        return 0

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        if self.tokenizer is not None:
            self.stage_text(row, value, learning)
            return push(self, DOCUMENT, row, 1) if row != ABSENT else 0
        check_number(value)
        return push(self, row, 0, 1) if row != ABSENT and value.number > self.threshold else 0

    cdef int finish(self, bint learning) except -1 nogil:
        cdef Py_ssize_t i
        if self.is_vocabulary and learning and self.features.keys.count == 0:
            self.features.insert(&self.group)
        if self.is_vocabulary and self.features.keys.count:
            push(self, DOCUMENT, 0, 1)
        self.squash()
        for i in range(self.entry_count):
            entries_of(self)[i].amount = 1
        return VocabularyBlock.finish(self, learning)

    cdef inline PyObject* census(self, int32_t owner, int32_t label) noexcept nogil:
        return (<PyObject**>self.census_pointers.data)[owner * self.classes.count + label]

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        cdef double* count
        self.promised = 0
        self.has_census &= (
            self.is_whole and weight == floor(weight)
            and self.features.keys.count == self.census_features
        )
        for entry in entries_of(self)[:self.entry_count]:
            if entry.row == DOCUMENT:
                cell_at(self.features.store, entry.owner, label)[0] += weight
                mark_live(self.features, entry.owner)
                if self.has_census:
                    (<Census>self.census(entry.owner, label)).is_summed = False
                continue
            count = claim_cell(self.counts.store, entry.row, label)
            if self.has_census:
                (<Census>self.census(entry.owner, label)).change(count[0], -1, True)
                (<Census>self.census(entry.owner, label)).change(count[0] + weight, 1, True)
            count[0] += weight
            mark_live(self.counts, entry.row)
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if entry.row == DOCUMENT:
                self.features.take(entry.owner, label, weight)
            else:
                self.counts.take(entry.row, label, weight)
        return self.changed()

    cdef int recount(self, int32_t owner, const double* kept) except -1:
        return 0  # the documents are as many as they were

    cdef int take_census(self) except -1 with gil:
        cdef Py_ssize_t cells = self.features.keys.count * self.classes.count, i
        cdef int32_t row, owner
        cdef Row own
        self.censuses = [Census() for _ in range(cells)]
        reserve(self.census_pointers, cells * sizeof(PyObject*))
        for i in range(cells):
            (<PyObject**>self.census_pointers.data)[i] = <PyObject*>self.censuses[i]
        self.is_whole = not self.classes.forgets
        if self.is_whole:
            for row in range(self.counts.keys.count):
                own = row_of(self.counts.store, row)
                for i in range(own.size):
                    self.is_whole &= own.cells[i] == floor(own.cells[i])
        for row in range(self.counts.keys.count):
            own, owner = row_of(self.counts.store, row), owner_of(self.counts.keys, row)
            for i in range(own.size):
                if own.cells[i] > 0 and label_at(own, i) < self.classes.count:
                    (<Census>self.census(owner, label_at(own, i))).change(
                        own.cells[i], 1, self.is_whole
                    )
        self.has_census, self.census_features = True, self.features.keys.count
        return 0

    cdef inline double smoothing(self, double documents) noexcept nogil:
        """With nothing to go on, each word is as likely present as absent."""
        return self.alpha * self.classes.unit if documents > 0 or self.alpha > 0 else 1

    cdef void likelihoods(self, const Counted* value, double* out) noexcept nogil:
        cdef const double* documents = value.totals
        cdef double alpha
        cdef Py_ssize_t label
        for label in range(value.classes):
            alpha = self.smoothing(documents[label])
            out[label] = (value.counts[label] + alpha) / (documents[label] + 2 * alpha)

    cdef void ratios(self, const Counted* value, double* out) noexcept nogil:
        cdef const double* documents = value.totals
        cdef const double* counts = value.counts
        cdef double alpha
        cdef Py_ssize_t label
        for label in range(value.classes):
            alpha = self.smoothing(documents[label])
            out[label] = (
                (counts[label] + alpha) / (absences(documents[label], counts[label], alpha) or 1)
            )

    cdef double certain_present(self, int32_t owner, int32_t label) noexcept nogil:
        """How many of the record's words the class has never been without."""
        cdef double documents = cell_at(self.features.store, owner, label)[0], present = 0
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if entry.row != DOCUMENT and entry.owner == owner:
                present += cell_weight(self.counts.store, entry.row, label) >= documents
        return present

    cdef double all_absent(self, Census census, int32_t owner, int32_t label) except? -1 nogil:
        cdef double documents = cell_at(self.features.store, owner, label)[0]
        cdef double alpha = self.smoothing(documents), words = live_keys(self.counts, owner)
        if not census.is_summed:
            census.add_up(documents, alpha, self.scratch)
        if census.certain and self.certain_present(owner, label) < census.certain:
            return -INFINITY
        return (
            census.log_sum + (words - census.words) * log(documents + alpha)
            - words * log(documents + 2 * alpha)
        )

    cdef int score_absence(self, int32_t owner, double* scores) except -1 nogil:
        cdef int32_t label
        if not live_keys(self.counts, owner):
            return 0
        if not self.has_census or owner >= self.census_features:
            self.take_census()
        for label in range(self.classes.count):
            scores[label] += self.all_absent(<Census>self.census(owner, label), owner, label)
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef Entry entry
        self.score_entries(entries_of(self), self.entry_count, scores)
        for entry in entries_of(self)[:self.entry_count]:
            if entry.row == DOCUMENT:
                self.score_absence(entry.owner, scores)
        return 0

    cdef list explain(self):
        """A word's share is its log-odds. The group's or the field's is that of all absent."""
        cdef double[::1] view
        cdef Entry entry
        shares = []
        for entry in entries_of(self)[:self.entry_count]:
            view = share = np.zeros(padded(self.classes.count))
            if entry.row == DOCUMENT:
                self.score_absence(entry.owner, &view[0])
            else:
                self.score_entries(&entry, 1, &view[0])
            shares.append((self.explained_as(&entry), share))
        return shares
