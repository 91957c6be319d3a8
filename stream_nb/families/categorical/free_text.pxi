# Tells free text from categories, by the value and by statistics that add, so that shards agree.
#
# A phrase, which is a value of three words or more, is learned both as a category and by its words.
# It is scored as one or the other, by whether its feature's values recur. A feature that has had
# MOST_PHRASES is text for good, and counts all its phrases as one category.


cdef enum:
    MOST_PHRASES = 2000
    FEWEST_WORDS = 20  # in the vocabulary of a feature that is text
    CHECKED_AHEAD = 10_000  # entries of a batch, past which its phrases wait for their rows


cdef inline bint is_phrase(const char* text, Py_ssize_t size) noexcept nogil:
    return has_breaks(text, size, 2)


cdef inline bint is_phrase_row(Table counts, int32_t row) noexcept nogil:
    cdef Key key
    counts.keys.read(row, &key)
    return key.tag == TEXT_KEY and is_phrase(
        key.data if key.size > INLINE_BYTES else <const char*>&key.word, key.size
    )


cdef inline int any_phrase_row(Table counts, int32_t feature, bint learning) except -1 nogil:
    """Return the row that counts all of a feature's phrases. No string is spelled like its key."""
    cdef Key key
    set_bytes(&key, BYTES_KEY, "\xfffree text", 10)
    set_owner(&key, feature)
    return locate(counts, &key, learning)


@cython.final
cdef class FreeTextBlock(CategoricalBlock):
    """This block of categories passes the phrases of undeclared features to a block of words.

    Of a phrase that is being learned, the entries that must not be scored have an amount of 0.
    """

    cdef CountBlock words
    cdef KeyTable declared
    cdef bint has_merged

    def send_to(self, CountBlock words not None, KeyTable declared not None):
        self.words, self.declared = words, declared

    cdef inline bint has_many_phrases(self, int32_t feature) except -1 nogil:
        cdef int32_t row = any_phrase_row(self.counts, feature, False)
        return row != ABSENT and is_live(self.counts, row)

    cdef int words_row(self, int32_t feature, bint learning) except -1 nogil:
        cdef Key name
        self.features.keys.read(feature, &name)
        return self.words.locate(&name, learning)

    cdef bint is_text(self, int32_t feature, int32_t words_row) except -1 nogil:
        """The more words its values have, the more often they may recur in a feature of text."""
        if words_row == ABSENT or not is_live(self.words.features, words_row):
            return False
        if self.has_many_phrases(feature):
            return True
        cdef double values = self.features.store.row_weight(feature)
        cdef double length = self.words.features.store.row_weight(words_row) / values
        cdef double repeats = values / self.classes.unit / live_keys(self.counts, feature)
        return (
            live_keys(self.words.counts, words_row) >= FEWEST_WORDS
            and length > max(repeats, 2.0) * (1 + 1e-9)
        )

    cdef int value_row(self, int32_t feature, const Value* value, bint learning) except -1 nogil:
        cdef Key name
        cdef int32_t row
        if value.kind != TEXT or feature == ABSENT:
            return category_row(self, feature, value, learning)
        if not self.words.features.live_rows:  # so no category that is known is a phrase
            row = category_row(self, feature, value, False)
            if not learning or (row != ABSENT and is_live(self.counts, row)):
                return row
        if is_phrase(value.data, value.size):
            self.features.keys.read(feature, &name)
            if find(self.declared, &name) == ABSENT and (
                learning or self.is_text(feature, self.words_row(feature, False))
            ):
                return PHRASE
        return category_row(self, feature, value, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        cdef int32_t count_row = FreeTextBlock.value_row(self, row, value, learning)
        if count_row == PHRASE:
            return self.stage_phrase(row, value, learning)
        return push(self, count_row, row, 1) if count_row != ABSENT else 0

    cdef int stage_phrase(self, int32_t feature, const Value* value, bint learning) except -1 nogil:
        cdef Py_ssize_t first = self.words.entry_count, i
        cdef int32_t words_row = self.words_row(feature, learning), row
        self.words.stage(words_row, value, learning)
        if not learning:
            return 0
        cdef bint is_text = self.is_text(feature, words_row)
        for i in range(first, self.words.entry_count):
            entries_of(self.words)[i].amount = is_text
        if self.has_many_phrases(feature):
            row = any_phrase_row(self.counts, feature, True)
        else:
            row = category_row(self, feature, value, self.promised < CHECKED_AHEAD)
        return push(self, row, feature, not is_text) if row != ABSENT else 0

    cdef int add_phrase(
        self, int32_t feature, const Value* value, int32_t label, double weight
    ) except -1 nogil:
        self.entry_count = self.words.entry_count = 0
        self.stage_phrase(feature, value, True)
        self.words.finish(True)
        self.add(label, weight)
        return self.words.add(label, weight)

    cdef bint count_in_full(self) noexcept nogil:
        """Give every entry its amount. Return whether a new phrase may be one too many."""
        cdef bint is_crowded = False
        cdef Entry* entry
        for entry in entries_of(self.words)[:self.words.entry_count]:
            entry.amount = 1
        for entry in entries_of(self)[:self.entry_count]:
            entry.amount = 1
            is_crowded |= (
                not is_live(self.counts, entry.row)
                and live_keys(self.counts, entry.owner) + 1 >= MOST_PHRASES
                and is_phrase_row(self.counts, entry.row)
            )
        return is_crowded

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef bint is_crowded = self.words.features.keys.count and self.count_in_full()
        CountBlock.add(self, label, weight)
        if is_crowded:
            with gil:
                self.join_phrases()
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        self.count_in_full()
        return CountBlock.check_removal(self, label, weight)

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        self.has_merged = True
        return CountBlock.absorb(self, other, class_map, factor)

    cdef int tidy(self) except -1:
        if self.has_merged:  # and so by now has the block of words
            self.has_merged = False
            self.join_phrases()
        return CountBlock.tidy(self)

    cdef int join_phrases(self) except -1:
        """Count as one category all the phrases of each feature that has had too many."""
        cdef int32_t feature, row, joined, label
        cdef double[::1] sums
        cdef Row own
        for feature in self.features_with_words():
            is_joined = self.has_many_phrases(feature)
            if not is_joined and live_keys(self.counts, feature) < MOST_PHRASES:
                continue
            rows = [
                row for row in range(self.counts.keys.count)
                if owner_of(self.counts.keys, row) == feature and is_live(self.counts, row)
                and is_phrase_row(self.counts, row)
            ]
            if not is_joined and len(rows) < MOST_PHRASES:
                continue
            joined = any_phrase_row(self.counts, feature, True)
            sums = np.zeros(self.counts.store.width)
            for row in rows:
                own = row_of(self.counts.store, row)
                for label in range(own.size):
                    sums[label_at(own, label)] += own.cells[label]
                self.counts.store.clear_row(row)
                self.counts.review(row)
            for label in np.flatnonzero(sums):
                claim_cell(self.counts.store, joined, label)[0] += sums[label]
                mark_live(self.counts, joined)
        return 0

    cdef list features_with_words(self):
        rows = map(self.features.keys.index, self.words.feature_names())
        return [row for row in rows if row is not None]

    cdef bint takes_tiles(self, const Cells* cells, bint learning) noexcept:
        return CategoricalBlock.takes_tiles(self, cells, learning) and (
            learning or not self.text_fields()
        )

    def text_fields(self):
        """Return the block of words, for each feature that is scored by its words."""
        return {
            self.features.keys[feature]: self.words for feature in self.features_with_words()
            if self.is_text(feature, self.words_row(feature, False))
        }

    def keeps_phrases(self, name):
        """Return whether a feature still has a count for each of its phrases."""
        feature = self.features.keys.index(name)
        return feature is None or not self.has_many_phrases(feature)

    def evidence(self, Py_ssize_t n):
        texts = self.text_fields()
        others = [name for name in self.words.feature_names() if name not in texts]
        return CountBlock.evidence(self, n, texts) + self.words.evidence(n, others)
