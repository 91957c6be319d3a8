# The views that find patterns in a record, and score them by a table of corrections.
#
# A pattern is a hash. It is made only of what the record says, so it means the same in every shard.
# The hashes are part of the snapshot format.


cdef double LEAST_ERROR = 0.01  # a smaller one is not kept, so that the tables stay sparse

cdef enum:
    TILINGS = 37  # a prime, so that any stride visits them all
    MOST_CUT = 30  # of them, by one feature
    CUT_ROOM = 32  # that, padded

cdef double DEPTH = 5  # features that cut a tiling, on average
cdef double TILE_WIDTH = 1.3  # standard deviations, give or take a factor of 2

ctypedef struct Token:
    void* block
    const Entry* entry

ctypedef struct Axes:
    # A number's axis, and that of its logarithm for long tails.
    double position, width  # the width is what a tile should have, or 0 with no spread
    double log_position, log_width

cdef uint8_t STRIDES[TILINGS][CUT_ROOM]  # how far on a feature's cut is, by its stride
STRIDES = [[cut * stride % TILINGS for cut in range(CUT_ROOM)] for stride in range(TILINGS)]


cdef class Patterns(View):
    cdef Buffer scores  # of the collected record. Learning turns them into its errors
    cdef bint is_scored

    def __cinit__(self, Member member not None, *arguments, **keywords):
        self.member, self.scores = member, Buffer()

    cdef bint applies(self) noexcept nogil:
        """False if the record is sure to have no pattern, which is quicker to tell."""
        return False

    cdef int find(self, CorrectionsBlock block, bint learning) except -1 nogil:
        return 0

    cdef int stage(self, CorrectionsBlock block, bint learning) except -1 nogil:
        block.begin()
        self.find(block, learning)
        return block.finish(learning)

    cdef int stage_to_learn(self, CorrectionsBlock block) except -1 nogil:
        return self.stage(block, True)

    cdef list names_in(self, int32_t source):
        """The features or words that a staged pattern is made of."""
        raise NotImplementedError

    cdef int contribute(self) except -1 nogil:
        cdef void* block = <void*>self.member.engine.router.numeric
        cdef Py_ssize_t size = padded(self.terms.classes + 1) * sizeof(double)
        self.is_scored = not self.member.is_dropped and self.applies()
        if not self.is_scored:
            return 0
        reserve(self.scores, size)
        memset(self.scores.data, 0, size)
        self.stage(<CorrectionsBlock>block, False)
        if (<Block>block).entry_count:
            (<Block>block).score(<double*>self.scores.data)
            if not self.mixer.is_quick_alone:
                self.terms.add(self.place, <double*>self.scores.data, 1)
        return 0

    cdef int learn(self, int32_t label, double weight) except -1 nogil:
        cdef void* block = <void*>self.member.engine.router.numeric
        cdef double* errors = <double*>self.scores.data
        cdef Py_ssize_t known = self.terms.classes, classes = max(known, label + 1), k
        cdef double best = -INFINITY, total = 0
        if self.member.is_dropped or not self.is_scored:
            return 0
        for k in range(known):
            if class_weights(self.member.engine.classes)[k] == 0:  # Corrections have emptied it.
                errors[k] = -INFINITY
            best = max(best, errors[k])
        for k in range(classes):
            errors[k] = errors[k] - best if k < known else -INFINITY
        take_exps(errors, classes)
        for k in range(known):
            total += errors[k]
        if errors[label] > (1 - LEAST_ERROR) * total or weight * LEAST_ERROR == 0:
            return 0
        for k in range(classes):
            errors[k] = (k == label) - errors[k] / total
            errors[k] = weight * errors[k] if fabs(errors[k]) > LEAST_ERROR else 0
        self.stage_to_learn(<CorrectionsBlock>block)
        return (<CorrectionsBlock>block).correct(errors, classes)

    def is_in_use(self):
        return (<CorrectionsBlock>self.member.engine.router.numeric).cells.live_rows > 0

    def explain(self):
        """The parts of a pattern share its score equally."""
        cdef CorrectionsBlock block = self.member.engine.router.numeric
        if self.member.is_dropped or self.mixer.is_quick_alone:
            return []
        self.stage(block, False)
        shares = {}
        for entry in range(block.entry_count):
            names, share = self.names_in(entries_of(block)[entry].owner), block.share_of(entry)
            for name in names:
                shares[name] = shares.get(name, 0) + share / len(names)
        return self.mixer.share_out(self.weight, list(shares.items()))


@cython.final
cdef class Phrases(Patterns):
    """Each word of each text and, with `pairs`, each two that follow one another."""

    cdef bint pairs
    cdef Buffer words  # the block and the entry of each that was staged

    def __cinit__(self, member, *, bint pairs):
        self.pairs, self.words, self.goes_first = pairs, Buffer(), True

    cdef bint applies(self) noexcept nogil:
        cdef Py_ssize_t place
        for place in range(self.record.words.count):
            if (<Block>block_in(self.record.words, place)).features.live_rows:
                return True
        return False

    cdef int find(self, CorrectionsBlock block, bint learning) except -1 nogil:
        """A pattern's source is twice the number of its last word, plus 1 if it is a pair."""
        cdef Py_ssize_t place, i
        cdef int32_t count = 0, field
        cdef uint64_t salt = 0, word, last = 0
        cdef void* text
        cdef const Entry* entry
        cdef Key key
        for place in range(self.record.words.count):
            text, field = block_in(self.record.words, place), ABSENT
            reserve(self.words, (count + (<Block>text).entry_count) * sizeof(Token))
            for i in range((<Block>text).entry_count):
                entry = entries_of(<Block>text) + i
                if not (learning or is_live((<CountBlock>text).counts, entry.row)):
                    continue
                if entry.owner != field:
                    (<Block>text).features.keys.read(entry.owner, &key)
                    salt = stir(stable_hash(&key))
                (<CountBlock>text).counts.keys.read(entry.row, &key)
                word = stir(salt + stable_hash(&key))
                (<Token*>self.words.data)[count] = Token(text, entry)
                block.stage_pattern(word, 2 * count)
                if self.pairs and entry.owner == field:
                    block.stage_pattern(stir(last) + word, 2 * count + 1)
                count, field, last = count + 1, entry.owner, word
        return 0

    cdef list names_in(self, int32_t source):
        cdef const Token* words = <Token*>self.words.data
        return [
            (<Block>words[i].block).explained_as(words[i].entry)
            for i in range(source // 2 - source % 2, source // 2 + 1)
        ]


@cython.final
cdef class Tiles(Patterns):
    """The cell that the record falls in, on each of several coarse grids (Albus, 1975).

    Each grid is over a few features, which their names choose. A cell's width is rounded to one of
    a ladder of sizes, so it moves seldom as the spread does, and shards mostly agree on it.
    """

    cdef Buffer notes  # of the hash of each item's name
    cdef Buffer axes, logs  # by number
    cdef uint64_t cells[2 * TILINGS]  # 0 where no feature cuts the tiling. The halves are added
    cdef Py_ssize_t cuts  # tilings that each feature cuts

    def __cinit__(self, member):
        self.notes, self.axes, self.logs = Buffer(), Buffer(), Buffer()

    cdef bint applies(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.record.item_count):
            if self.record.items[i].is_known:
                return True
        return False

    cdef int find(self, CorrectionsBlock block, bint learning) except -1 nogil:
        """Learning takes the cells that were scored, as the record has since moved the spreads."""
        cdef int32_t tiling
        if not learning:
            self.find_cells()
        cdef uint64_t cell
        for tiling in range(TILINGS):
            cell = self.cells[tiling] + self.cells[TILINGS + tiling]
            if cell:
                block.stage_pattern(cell, tiling)
        return 0

    cdef int stage_to_learn(self, CorrectionsBlock block) except -1 nogil:
        return 0 if block.is_whole else self.stage(block, True)

    cdef const Axes* find_axes(self, double width) except NULL nogil:
        cdef const Item* items = self.record.items
        cdef Py_ssize_t count = self.record.number_count, i
        cdef double mean, variance
        reserve(self.axes, (count + 1) * sizeof(Axes))
        reserve(self.logs, padded(2 * count) * sizeof(double))
        cdef Axes* axes = <Axes*>self.axes.data
        cdef double* logs = <double*>self.logs.data
        for i in range(count):
            mean, variance = items[i].mean, items[i].variance
            axes[i].position, axes[i].width = items[i].number, width * sqrt(variance)
            axes[i].log_width = min(variance / (mean * mean + 1e-300), 1e6)
            logs[2 * i], logs[2 * i + 1] = fabs(items[i].number) + 1e-300, 1 + axes[i].log_width
        take_logs(logs, 2 * count)
        for i in range(count):  # as if log-normal, where log(1 + x) is x while that is tiny
            axes[i].log_position = logs[2 * i]
            axes[i].log_width = width * sqrt(
                logs[2 * i + 1] if axes[i].log_width > 1e-8 else axes[i].log_width
            )
        return axes

    cdef int find_cells(self) except -1 nogil:
        cdef const Item* items = self.record.items
        cdef double depth = DEPTH / max(self.record.width(True), 1)
        cdef const Axes* axes = self.find_axes(
            TILE_WIDTH / pow(depth, 0.7) if depth > 1 else TILE_WIDTH
        )
        cdef Py_ssize_t numbers = self.record.number_count, i
        self.cuts = min(<Py_ssize_t>(TILINGS * depth) + 1, <Py_ssize_t>MOST_CUT)
        memset(self.cells, 0, sizeof(self.cells))
        for i in range(self.record.item_count):
            if items[i].is_known and (i >= numbers or axes[i].width):
                cut_tilings(
                    self.name_hash(i), items[i].number, axes + i if i < numbers else NULL,
                    self.cuts, self.cells,
                )
        return 0

    cdef uint64_t name_hash(self, Py_ssize_t position) except? 0 nogil:
        cdef const Item* item = self.record.items + position
        cdef Note* note = note_for(self.notes, position, item.feature, self.record.epoch)
        cdef Key name
        if note.found == ABSENT:
            read_name(item.feature, &name)
            note.found = stable_hash(&name)
        return stir(stir(note.found + 1))

    cdef list names_in(self, int32_t source):
        cdef const Item* items = self.record.items
        cdef Py_ssize_t i
        cdef uint64_t name
        names = []
        for i in range(self.record.item_count):
            name = self.name_hash(i)
            if items[i].is_known and any([
                (first_tiling(name) + cut * stride_of(name)) % TILINGS == source
                for cut in range(self.cuts)
            ]):
                names.append((<Block>items[i].feature.block).features.keys[items[i].feature.row])
        return names


cdef inline Py_ssize_t first_tiling(uint64_t name) noexcept nogil:
    return name % TILINGS


cdef inline Py_ssize_t stride_of(uint64_t name) noexcept nogil:
    return 1 + (name >> 32) % (TILINGS - 1)


cdef inline double fraction_of(uint64_t bits) noexcept nogil:
    """bits / 2 ** 16, with no conversion from an integer, which few processors have for vectors."""
    cdef Bits number
    number.raw = <uint64_t>0x3FF << 52 | bits << 36
    return number.real - 1


cdef inline uint64_t slice_of(double position, double width, uint64_t salt) noexcept nogil:
    """Which of an axis's slices holds the position. The salt picks the ladder and the offset."""
    cdef double rung = 1 + fraction_of(salt & 0xFFFF) * 3
    cdef Bits level, place
    level.real = width * rung
    level.raw &= <uint64_t>0x7FE << 52  # twice a power of 4
    place.real = position * (0.5 * rung / level.real) + fraction_of(salt >> 48)
    place.real += ROUNDER
    return 2 * (place.raw + (level.raw >> 20))


cdef vector_loop cut_tilings(
    uint64_t name, double number, const Axes* axes, Py_ssize_t cuts, uint64_t* cells
) noexcept nogil:
    """Add a feature's slice to the cell of each tiling that it cuts. A category has no axes."""
    cdef uint64_t slices[CUT_ROOM]
    cdef uint64_t salt, cut, is_negative = number < 0
    cdef Axes own
    if axes:
        own = axes[0]
        for cut in range(<uint64_t>padded(cuts)):
            salt = stir(name + cut)
            slices[cut] = stir(salt + (cut & is_negative) + slice_of(
                own.log_position if cut & 1 else own.position,
                own.log_width if cut & 1 else own.width, salt,
            ))
    else:
        salt = <uint64_t>number
        for cut in range(<uint64_t>padded(cuts)):
            slices[cut] = stir(stir(name + cut) + salt)
    cdef const uint8_t* steps = STRIDES[stride_of(name)]
    cells += first_tiling(name)
    for cut in range(<uint64_t>cuts):
        cells[steps[cut]] += slices[cut]
