# Counts of words: given as features, such as {"tea": 2}, or found in text.


cdef class VocabularyBlock(CountBlock):
    cdef Tokenizer tokenizer  # None where each word is a feature of the record
    cdef Tokenizer former  # splits as release 0.1 did, if the vocabulary may hold such words
    cdef Key group  # the one feature that such words belong to
    cdef Buffer group_spelling
    # The row of each n-gram that the tokenizer holds, as of this feature and epoch of the table.
    cdef Buffer found
    cdef int32_t found_owner
    cdef int64_t found_epoch

    def __cinit__(self):
        self.set_limit(
            self.family.max_words,
            "brings a word past the limit of {limit}. Cap the vocabulary with buckets=..., or "
            "raise max_words",
        )
        self.group_spelling, self.found, self.found_owner = Buffer(), Buffer(), ABSENT
        object_key(self.name, &self.group, self.group_spelling, True)
        self.names = None if self.buckets else self.counts
        self.is_vocabulary, self.plain_above = True, 0

    def reading(self, Tokenizer tokenizer not None):
        """Serve text fields instead, each with a vocabulary of its own."""
        self.tokenizer, self.names = tokenizer, self.features
        self.is_vocabulary, self.counts_absence, self.plain_above = False, False, INFINITY
        return self

    @property
    def has_former_spellings(self):
        return self.former is not None

    def look_for_former_spellings(self):
        if self.tokenizer is not None and self.tokenizer.rules == PLAIN and self.former is None:
            family = self.family
            self.former = Tokenizer(family.ngrams, family.stop_words or (), folding.Rules.FORMER)

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        if other.has_former_spellings:
            self.look_for_former_spellings()
        return CountBlock.absorb(self, other, class_map, factor)

    cdef int locate(self, Key* name, bint learning) except -1 nogil:
        cdef Key word = name[0]
        if self.tokenizer is not None:
            return locate_in(self.features, name, learning)
        if learning and self.features.keys.count == 0:
            self.features.insert(&self.group)
        return self.count_row(&word, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        if self.tokenizer is not None:
            return self.stage_text(row, value, learning)
        check_count(value)
        return push(self, row, 0, value.number) if row != ABSENT and value.number else 0

    cdef int stage_text(self, int32_t owner, const Value* value, bint learning) except -1 nogil:
        cdef bint is_repeat = self.tokenizer.holds(value)
        cdef bint is_found = (
            is_repeat and self.found_owner == owner and self.found_epoch == self.counts.epoch
        )
        self.found_owner = ABSENT
        if not is_repeat:
            self.tokenizer.read(value)
        if owner == ABSENT:
            return 0
        reserve(self.found, self.tokenizer.count * self.tokenizer.longest * sizeof(int32_t))
        cdef const char* text = <char*>self.tokenizer.text.data
        cdef const Py_ssize_t* starts = <Py_ssize_t*>self.tokenizer.starts.data
        cdef int32_t* row = <int32_t*>self.found.data
        cdef Py_ssize_t n, i
        cdef Key key
        for n in range(self.tokenizer.shortest, self.tokenizer.longest + 1):
            for i in range(self.tokenizer.count - n + 1):
                if not is_found or row[0] == ABSENT:
                    set_bytes(&key, TEXT_KEY, text + starts[i], starts[i + n] - starts[i] - 1)
                    set_owner(&key, owner)
                    row[0] = self.count_row(&key, learning)
                if row[0] != ABSENT:
                    if self.counts.store.sparse is None:
                        PREFETCH(cell_at(self.counts.store, row[0], 0))
                    push(self, row[0], owner, 1)
                row += 1
        self.found_owner, self.found_epoch = owner, self.counts.epoch
        if self.former is not None and (self.buckets or not learning):
            if value.kind == BROKEN_TEXT or (
                value.kind == TEXT and not is_ascii(<const uint8_t*>value.data, value.size)
            ):
                self.stage_former_spellings(owner, value, learning)
        return 0

    cdef int stage_former_spellings(
        self, int32_t owner, const Value* value, bint learning
    ) except -1 nogil:
        """Add the words as version 0.1 spelled them, which a vocabulary begun then may hold.

        Only a hashed vocabulary learns these: it could not tell one that it lacks from a collision.
        """
        cdef Py_ssize_t staged = self.entry_count, n, i
        cdef int32_t row
        cdef bint is_staged
        cdef Key key
        self.former.read(value)
        cdef const char* text = <char*>self.former.text.data
        cdef const Py_ssize_t* starts = <Py_ssize_t*>self.former.starts.data
        reserve(self.positions, self.counts.keys.count * sizeof(Py_ssize_t))
        cdef Py_ssize_t* positions = <Py_ssize_t*>self.positions.data
        cdef int32_t known = self.counts.keys.count
        for i in range(staged):
            if entries_of(self)[i].row >= 0:
                positions[entries_of(self)[i].row] = i
        for n in range(self.tokenizer.shortest, self.tokenizer.longest + 1):
            for i in range(self.former.count - n + 1):
                set_bytes(&key, TEXT_KEY, text + starts[i], starts[i + n] - starts[i] - 1)
                set_owner(&key, owner)
                row = self.count_row(&key, learning)
                is_staged = (
                    0 <= row < known and positions[row] < staged
                    and entries_of(self)[positions[row]].row == row
                )
                if row != ABSENT and not is_staged:
                    push(self, row, owner, 1)
        return 0

    cdef tuple source_of(self, int32_t row):
        if self.is_vocabulary and not self.buckets:
            return self.counts.keys[row], None
        return CountBlock.source_of(self, row)

    cdef object explained_as(self, const Entry* entry):
        if self.is_vocabulary or entry.row < 0:
            return self.name_of(entry)
        return Word(*self.source_of(entry.row))

    def restored(self, tables):
        if self.is_vocabulary and self.feature_names() not in ([], [self.name]):
            raise ValueError(f"the words of {self.name!r} belong to another group")
        self.changed()


cdef class ComplementBlock(VocabularyBlock):
    """A ratio is the other classes' total over their count, each smoothed."""

    cdef void ratios(self, const Counted* value, double* out) noexcept nogil:
        cdef double alpha = self.alpha * self.classes.unit, count = 0, total = 0
        cdef double smoothing = alpha * live_keys(self.counts, value.owner)
        cdef const double* counts = value.counts
        cdef const double* totals = value.totals
        cdef Py_ssize_t label
        for label in range(value.classes):
            count += counts[label]
            total += totals[label]
        for label in range(value.classes):
            out[label] = (total - totals[label] + smoothing) / (count - counts[label] + alpha)

    cdef void empty_ratios(self, const Counted* zeros, double* out) noexcept nogil:
        cdef double smoothing = self.alpha * self.classes.unit * live_keys(self.counts, zeros.owner)
        cdef double total = self.features.store.row_weight(zeros.owner)
        cdef Py_ssize_t label
        for label in range(zeros.classes):
            out[label] = total - zeros.totals[label] + smoothing

    cdef double filled_ratios(
        self, const Counted* filled, const int32_t* labels, const double* empty, double* out
    ) noexcept nogil:
        cdef double alpha = self.alpha * self.classes.unit, count = 0
        cdef Py_ssize_t i
        for i in range(filled.classes):
            count += filled.counts[i]
        for i in range(filled.classes):
            out[i] = empty[labels[i]] / (count - filled.counts[i] + alpha)
        return 1 / (count + alpha)
