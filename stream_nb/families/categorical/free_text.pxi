# Tells free text from categories, by the value and by statistics that add, so that shards agree.
#
# A phrase, which is a value of three words or more, is learned both as a category and by its words.
# It is scored as one or the other, by whether its feature's values recur. A feature that has had
# MOST_PHRASES is text for good, and counts all its phrases as one category.


cdef enum:
    MOST_PHRASES = 2000
    FEWEST_WORDS = 20  # in the vocabulary of a feature that is text
    CHECKED_AHEAD = 10_000  # entries of a batch, past which its phrases wait for their rows

ctypedef struct Sighting:
    # A category of a tile, whose words are counted once for all its sightings.
    int32_t row, label
    int32_t earlier  # 1 + the place of the row's previous sighting, or 0
    double weight


cdef inline bint is_phrase(const char* text, Py_ssize_t size) noexcept nogil:
    return has_breaks(text, size, 2)


cdef inline bint is_phrase_row(Table counts, int32_t row) noexcept nogil:
    cdef Key key
    counts.keys.read(row, &key)
    return key.tag == TEXT_KEY and is_phrase(payload_of(&key), key.size)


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
    cdef Buffer sightings, label_weights
    cdef Buffer latest  # by row: 1 + the place of its last sighting, or 0
    cdef int32_t sighting_count

    def __cinit__(self):
        self.sightings, self.label_weights, self.latest = Buffer(), Buffer(), Buffer()

    def send_to(self, CountBlock words not None, KeyTable declared not None):
        self.words, self.declared = words, declared

    cdef inline bint has_many_phrases(self, int32_t feature) except -1 nogil:
        cdef int32_t row = any_phrase_row(self.counts, feature, False)
        return row != ABSENT and is_live(self.counts, row)

    cdef inline bint is_declared(self, int32_t feature) noexcept nogil:
        cdef Key name
        if self.declared.count == 0:
            return False
        self.features.keys.read(feature, &name)
        return find(self.declared, &name) != ABSENT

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
        cdef int32_t row
        if value.kind != TEXT or feature == ABSENT:
            return category_row(self, feature, value, learning)
        if not self.words.features.live_rows:  # so no category that is known is a phrase
            row = category_row(self, feature, value, False)
            if not learning or (row != ABSENT and is_live(self.counts, row)):
                return row
        if is_phrase(value.data, value.size) and not self.is_declared(feature) and (
            learning or self.is_text(feature, self.words_row(feature, False))
        ):
            return PHRASE
        return category_row(self, feature, value, learning)

    cdef int known_row(self, int32_t feature, const Value* value) except -1 nogil:
        if value.kind == TEXT and is_phrase(value.data, value.size):
            if not self.is_declared(feature):
                return UNRESOLVED
        return CategoricalBlock.known_row(self, feature, value)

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
        cdef int32_t row = category_row(self, feature, value, False)
        if row != ABSENT and is_live(self.counts, row):
            return row
        if not self.has_many_phrases(feature):
            self.words_row(feature, True)
            return category_row(self, feature, value, True)
        self.entry_count = self.words.entry_count = 0
        self.stage_phrase(feature, value, True)
        self.words.finish(True)
        self.add(label, weight)
        self.words.add(label, weight)
        return ABSENT

    cdef int note_rows(
        self, int32_t feature, const int32_t* rows, const Tile* tile, Py_ssize_t at, Py_ssize_t size
    ) except -1 nogil:
        if self.words.features.keys.count == 0 or self.words_row(feature, False) == ABSENT:
            return 0
        reserve(self.sightings, (self.sighting_count + size) * sizeof(Sighting))
        reserve(self.latest, self.counts.keys.count * sizeof(int32_t))
        cdef int32_t* latest = <int32_t*>self.latest.data
        cdef double weight
        cdef Py_ssize_t i
        for i in range(size):
            weight = tile.weights[at + i] if tile.weights else 1
            if rows[i] != ABSENT and weight > 0:
                (<Sighting*>self.sightings.data)[self.sighting_count] = Sighting(
                    rows[i], tile.labels[at + i], latest[rows[i]], weight
                )
                latest[rows[i]] = self.sighting_count = self.sighting_count + 1
        return 0

    cdef int add_words(self, int32_t row, int32_t last) except -1 nogil:
        """Split a phrase once, and add its words to each class that has sighted it."""
        reserve(self.label_weights, self.classes.count * sizeof(double))
        cdef const Sighting* sightings = <Sighting*>self.sightings.data
        cdef double* weights = <double*>self.label_weights.data
        cdef int32_t place = last, label
        cdef Value value
        cdef Key key
        self.counts.keys.read(row, &key)
        value.kind, value.data, value.size = TEXT, payload_of(&key), key.size
        self.words.entry_count = 0
        self.words.stage(self.words_row(owner_of(self.counts.keys, row), False), &value, True)
        while place:
            weights[sightings[place - 1].label] += sightings[place - 1].weight
            place = sightings[place - 1].earlier
        while last:
            label, last = sightings[last - 1].label, sightings[last - 1].earlier
            if weights[label]:
                self.words.finish(True)
                self.words.add(label, weights[label])
                weights[label] = 0
        return 0

    cdef int add_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t known = self.counts.live_rows, row
        cdef bint is_crowded = False
        cdef Py_ssize_t i, code
        self.sighting_count = 0
        CategoricalBlock.add_tile(self, tiled, count, tile)
        cdef int32_t* latest = <int32_t*>self.latest.data
        for i in range(self.sighting_count):
            row = (<Sighting*>self.sightings.data)[i].row
            if latest[row] and is_phrase_row(self.counts, row):
                self.add_words(row, latest[row])
                is_crowded |= (
                    live_keys(self.counts, owner_of(self.counts.keys, row)) >= MOST_PHRASES
                )
            latest[row] = 0
        if is_crowded and self.counts.live_rows > known:
            with gil:
                self.join_phrases()
            for i in range(count):  # A memo may name a row that has been joined.
                for code in range(code_count(tiled[i].cells)):
                    tiled[i].memo[code] = UNRESOLVED
        return 0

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
