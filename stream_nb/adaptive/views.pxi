# The ways of looking at a record. Each gives the mixer a term, and some add one per feature.

PRIOR = object()  # in an explanation, in place of a feature's name

cdef double TEXTBOOK_WEIGHT = 1.1  # a little over 1, to undo the squashing of ordinary gaps


cdef class View:
    cdef readonly str name
    cdef int32_t place  # of its weight
    cdef readonly bint forgets
    cdef readonly Member member  # None if it has only the plain engine
    cdef readonly bint goes_first  # it asks for weights, or reads more than a Record's items hold
    cdef Mixer mixer
    cdef Record record
    cdef Terms terms  # that it adds to: the mixer's, or while a tile is replayed `tile_terms`
    cdef Terms tile_terms
    cdef Buffer ends  # 0, and then where those of each of the tile's records end

    def join(self, str name, use, Mixer mixer not None, Record record not None):
        """`use` is the recipe's Use."""
        self.name, self.mixer, self.record, self.forgets = name, mixer, record, use.forgets
        self.terms, self.tile_terms, self.ends = mixer.terms, Terms(), Buffer()
        self.goes_first |= self.member is None
        self.place = mixer.weights.place(VIEW, name)
        cdef Weight* weight = weight_at(mixer.weights, self.place)
        cdef Py_ssize_t i
        weight.moves[LASTING] = weight.moves[STEADY_DRAFT] = not use.forgets
        weight.moves[CAUTIOUS_DRAFT] = not (use.forgets or use.is_local)
        for i in range(TEXTBOOK):
            weight.values[i] = use.first_weight * weight.moves[i % FITTED]
        weight.values[TEXTBOOK] = TEXTBOOK_WEIGHT if use.is_textbook else 0

    @property
    def weight(self):
        return self.mixer.weight(VIEW, self.name)

    cdef int begin_tile(self, Record record, Py_ssize_t records) except -1:
        """A view that does not go first has at most a term a record, so these never move."""
        self.record, self.terms = record, self.tile_terms
        reserve(self.ends, (records + 1) * sizeof(Py_ssize_t))
        self.terms.begin(self.mixer.classes, self.mixer.classes)
        self.terms.grow(records)
        return self.terms.begin(self.mixer.classes, self.mixer.classes)

    cdef int contribute(self) except -1 nogil:
        """Add this view's terms for the collected record."""
        return 0

    cdef int learn(self, int32_t label, double weight) except -1 nogil:
        """Learn the record that was last contributed to, once the engines have."""
        return 0

    def is_in_use(self):
        raise NotImplementedError

    def explain(self):
        """(name, weighted share) pairs that add up to what `contribute` adds to the scores."""
        raise NotImplementedError

    def feature_weights(self):
        """What each feature's own weight adds to the view's."""
        return {}


cdef list shares_of(blocks):
    cdef Block block
    return [share for block in blocks if block.entry_count for share in block.explain()]


@cython.final
cdef class Labels(View):
    """How often a member, or else the plain engine, has seen each class."""

    def __cinit__(self, Member member=None):
        self.member = member

    cdef inline void log_priors(self, double* scores) noexcept nogil:
        if self.member is None:
            self.record.plain.classes.log_priors(scores)
        else:
            self.member.engine.classes.log_priors(scores)

    cdef int contribute(self) except -1 nogil:
        cdef double* scores = self.terms.blank()
        self.log_priors(scores)
        return self.terms.add(self.place, scores, 1)

    def is_in_use(self):
        return True

    def explain(self):
        cdef double[::1] scores = np.zeros(padded(self.record.plain.classes.count))
        self.log_priors(&scores[0])
        return self.mixer.share_out(self.weight, [(PRIOR, np.asarray(scores))])


@cython.final
cdef class Normals(View):
    """The numbers, as the plain engine sees them."""

    cdef int contribute(self) except -1 nogil:
        cdef double* scores = self.terms.blank()
        cdef Py_ssize_t i
        for i in range(self.record.number_count):
            if self.record.items[i].is_known:
                self.record.numbers.score(scores)
                return self.terms.add(self.place, scores, 1)
        return 0

    def is_in_use(self):
        return self.record.width(False) > 0

    def explain(self):
        return self.mixer.share_out(self.weight, shares_of([self.record.numbers]))


@cython.final
cdef class Whole(View):
    """The likelihood of the whole record in a member."""

    def __cinit__(self, Member member not None):
        self.member = member

    cdef int contribute(self) except -1 nogil:
        cdef double* scores = self.terms.blank()
        cdef bint has_entries = False
        cdef PyObject* block
        if self.member.is_dropped:
            return 0
        self.member.stage(self.record, False)
        for block in self.member.engine.router.block_at[:self.member.engine.router.block_count]:
            if (<Block>block).entry_count:
                (<Block>block).score(scores)
                has_entries = True
        return self.terms.add(self.place, scores, 1) if has_entries else 0

    def is_in_use(self):
        return not self.member.is_dropped and self.record.width(self.member.takes_categories) > 0

    def explain(self):
        if self.member.is_dropped:
            return []
        self.member.stage(self.record, False)
        return self.mixer.share_out(self.weight, shares_of(self.member.engine.router.blocks))


cdef class ByFeature(View):
    """A term for each feature, so that one which repeats or misleads counts for less."""

    cdef Role role
    cdef Buffer total
    cdef Py_ssize_t features
    cdef Buffer notes  # of the place of each feature's weight

    def __cinit__(self):
        self.notes, self.total, self.goes_first = Buffer(), Buffer(), True

    cdef int contribute(self) except -1 nogil:
        reserve(self.total, self.terms.classes * sizeof(double))
        memset(self.total.data, 0, self.terms.classes * sizeof(double))
        self.features = 0
        self.add_features()
        return self.terms.add(self.place, <double*>self.total.data, 1) if self.features else 0

    cdef int add_features(self) except -1 nogil:
        return 0

    cdef int64_t epoch(self) noexcept nogil:
        """Of the engine whose blocks hold the features."""
        return self.record.plain.router.epoch

    cdef int add_feature(self, Feature feature, const double* scores, double size) except -1 nogil:
        """A long text says more than a short one, but not in proportion to its `size`."""
        cdef Note* note = note_for(self.notes, self.features, feature, self.epoch())
        cdef Py_ssize_t label
        cdef Key name
        if note.found == ABSENT:
            read_name(feature, &name)
            note.found = self.mixer.weights.place_of(self.role, &name)
        for label in range(self.mixer.classes):
            (<double*>self.total.data)[label] += scores[label]
        self.features += 1
        if note.found == ABSENT:
            return 0
        return self.terms.add(note.found, scores, 1 if size == 1 else 1 / sqrt(size))

    def blocks(self):
        raise NotImplementedError

    def is_in_use(self):
        return any([(<Block>block).features.live_rows for block in self.blocks()])

    def explain(self):
        shares, by_feature = shares_of(self.blocks()), {}
        for name, scores in shares:
            feature = name.feature if isinstance(name, Word) else name
            by_feature.setdefault(feature, []).append((name, scores))
        explained = self.mixer.share_out(self.weight, shares)
        for feature, own in by_feature.items():
            weight = self.mixer.weight(self.role, feature)
            explained += self.mixer.share_out(weight, own, 1 / sqrt(len(own)))
        return explained

    def feature_weights(self):
        names = [name for block in self.blocks() for name in block.feature_names()]
        return {name: self.mixer.weight(self.role, name) for name in names}


@cython.final
cdef class Bins(ByFeature):
    """Each number, as a member sees it."""

    def __cinit__(self, Member member not None):
        self.member, self.role = member, NUMBER

    cdef int add_features(self) except -1 nogil:
        if self.member.is_dropped:
            return 0
        self.member.stage(self.record, False)
        cdef PyObject* block = <PyObject*>self.member.engine.router.numeric
        cdef const double* scores = (<HistogramBlock>block).score_each()
        cdef Entry entry
        for entry in entries_of(<Block>block)[:(<Block>block).entry_count]:
            self.add_feature(Feature(block, entry.row), scores, 1)
            scores += self.member.engine.classes.count
        return 0

    cdef int64_t epoch(self) noexcept nogil:
        return self.member.engine.router.epoch

    def blocks(self):
        return [self.member.engine.router.numeric]

    def explain(self):
        self.member.stage(self.record, False)
        return ByFeature.explain(self)


cdef class Counts(ByFeature):
    """Each text, as the plain engine sees it."""

    cdef BlockList counted

    def __cinit__(self, BlockList counted not None):
        self.counted, self.role = counted, FIELD

    cdef int add_features(self) except -1 nogil:
        cdef Py_ssize_t place
        for place in range(self.counted.count):
            self.add_block(<CountBlock>block_in(self.counted, place))
        return 0

    cdef int add_block(self, CountBlock block) except -1 nogil:
        """A feature's entries lie together."""
        cdef const Entry* entries = entries_of(block)
        cdef Py_ssize_t start = 0, known = 0, i
        cdef double* scores
        for i in range(block.entry_count):
            known += is_live(block.counts, entries[i].row)
            if i + 1 < block.entry_count and entries[i + 1].owner == entries[i].owner:
                continue
            if known:
                scores = self.terms.blank()
                block.score_entries(entries + start, i + 1 - start, scores)
                self.add_feature(Feature(<void*>block, entries[i].owner), scores, known)
            start, known = i + 1, 0
        return 0

    def blocks(self):
        return self.counted.blocks


@cython.final
cdef class Categories(Counts):
    """Each category likewise. A feature has just one, so their logarithms are taken together."""

    cdef Buffer ratios

    def __cinit__(self, counted):
        self.role, self.ratios = CATEGORY, Buffer()

    cdef int add_block(self, CountBlock block) except -1 nogil:
        cdef Py_ssize_t classes = block.classes.count, size = 0
        cdef Counted value
        cdef Entry entry
        reserve(self.ratios, padded(block.entry_count * classes) * sizeof(double))
        cdef double* ratios = <double*>self.ratios.data
        for entry in entries_of(block)[:block.entry_count]:
            if is_live(block.counts, entry.row):
                value = Counted(
                    full_row(block.counts.store, entry.row),
                    cell_at(block.features.store, entry.owner, 0), classes, entry.owner,
                )
                block.ratios(&value, ratios + size)
                size += classes
        take_logs(ratios, size)
        for entry in entries_of(block)[:block.entry_count]:
            if is_live(block.counts, entry.row):
                self.add_feature(Feature(<void*>block, entry.owner), ratios, 1)
                ratios += classes
        return 0
