# The tracks of the columns that come together, and how records and batches fill their blocks.


cdef Py_ssize_t MOST_TRACKS = 256, LONGEST_VALUE = 64
MOST_FEATURES = MOST_TRACKS - 1


cdef struct Feed:
    # A column of a batch on its way to its track.
    const Cells* cells
    Py_ssize_t track
    Py_ssize_t memo  # where the marks of its codes are, or -1


cdef object plain_value(Value value):
    """Return a NumPy scalar or an enum as the built-in value that a checkpoint can hold."""
    value.source = NULL
    return python_value(&value)


@cython.final
cdef class Tracks:
    """The first track is that of the classes, in the role `first`. The others have `names`.

    `role_of(name, value)` gives the role of a new column, or None if it is not to be followed.
    `tell(place)` hears that a track's alarm has begun or ended.
    """

    cdef Buffer tracks, feeds, memos
    cdef dict places  # of the tracks by name, and -1 for a column that has none
    cdef readonly list names, values  # for each track; the categories that have bins
    cdef object role_of, tell, ignored
    cdef readonly uint64_t seen
    cdef int64_t learned[RING]  # labels, when each block began

    def __cinit__(self, Role first, role_of, tell, ignored=()):
        self.tracks, self.feeds, self.memos = Buffer(), Buffer(), Buffer()
        self.places, self.names, self.values, self.role_of, self.tell = {}, [], [], role_of, tell
        self.ignored = ignored
        self.add_track(None, first)

    cdef inline Track* track(self, Py_ssize_t place) noexcept nogil:
        return <Track*>self.tracks.data + place

    cdef Py_ssize_t add_track(self, object name, Role role) except -1:
        cdef Py_ssize_t place = len(self.names)
        reserve(self.tracks, (place + 1) * sizeof(Track))
        cdef Track* track = self.clear_track(place, role)
        track.first_block = self.seen // BLOCK
        track.usual.events = track.first_block * BLOCK  # It was missing from them all.
        self.names.append(name)
        self.values.append([])
        return place

    cdef Track* clear_track(self, Py_ssize_t place, Role role) noexcept:
        cdef Track* track = self.track(place)
        memset(track, 0, sizeof(Track))
        track.role, track.unit = role, role == ERRORS
        self.open_block(track)
        return track

    def begin_again(self, Py_ssize_t place):
        """Have a track forget all that it has seen. It leaves out the block that is filling."""
        place = range(len(self.names))[place]
        self.values[place] = []
        self.clear_track(place, <Role>self.track(place).role).tainted = 1

    cdef inline void open_block(self, Track* track) noexcept nogil:
        memset(track.ring[self.seen // BLOCK % RING].marks, 0, BLOCK * sizeof(uint32_t))
        if has_numbers(track):
            memset(track.numbers, 0xFF, sizeof(track.numbers))  # NaN

    cdef bint has_room(self) except -1:
        return len(self.names) < MOST_TRACKS and len(self.places) < 16 * MOST_TRACKS

    cdef Py_ssize_t place_of(self, object name, const Value* value) except -2:
        place = self.places.get(name)
        if place is not None:
            return place
        if value.kind == MISSING or not self.has_room():
            return -1
        role = self.role_of(name, plain_value(value[0])) if type(name) in (str, int) else None
        place = self.places[name] = -1 if role is None else self.add_track(name, role)
        return place

    cdef uint32_t mark(self, Py_ssize_t place, const Value* value) except? 0 nogil:
        """The first categories to come, which are mostly the common ones, get the bins."""
        cdef uint32_t* slots = self.track(place).slots
        cdef uint64_t bits = 0, word
        cdef Py_ssize_t at, step
        cdef bint can_be_shown = False
        if value.kind == MISSING:
            return 0
        if value.kind & (NUMBERS | BOOLEAN):
            bits = value.integer if value.kind & (INTEGER | BOOLEAN) else (
                <int64_t>value.number if fabs(value.number) < 9e18 and value.number % 1 == 0
                else bits_of(value.number)
            )
            can_be_shown = value.kind & (REAL | INTEGER | BOOLEAN) and isfinite(value.number)
        elif value.kind == TEXT:
            bits, can_be_shown = ~<uint64_t>value.size, value.size <= LONGEST_VALUE
            word = 0
            for at in range(min(value.size, LONGEST_VALUE)):
                word = word << 8 | <uint8_t>value.data[at]
                if at % 8 == 7:
                    bits = stir(bits ^ word)
            bits = stir(bits) ^ word
        cdef uint32_t mark = mark_of(bits, OTHERS)
        for step in range(SLOTS):
            at = (mark // BINS + step) % SLOTS
            if slots[at] // BINS == mark // BINS:
                return slots[at]
            if not slots[at]:
                break
        if can_be_shown and self.track(place).bins_given < OTHERS:
            with gil:
                self.values[place].append(plain_value(value[0]))
            mark = slots[at] = mark - OTHERS + self.track(place).bins_given
            self.track(place).bins_given += 1
        return mark

    cdef inline int put(self, Py_ssize_t place, uint64_t event, const Value* value) except -1 nogil:
        cdef Track* track = self.track(place)
        if not has_numbers(track):
            track.ring[event // BLOCK % RING].marks[event % BLOCK] = self.mark(place, value)
        elif value.kind & (NUMBERS | BOOLEAN):
            track.numbers[event % BLOCK] = value.number
        return 0

    def see_record(self, dict features not None, label, int64_t learned):
        """Take one event and its class, which came when so many labels had been learned."""
        cdef Value value
        cdef Py_ssize_t place = 0, offset = 0
        cdef PyObject* found_name
        cdef PyObject* found_item
        while next_in_dict(features, &offset, &found_name, &found_item):
            if isinstance(<object>found_item, dict):
                features = flattened(features, self.ignored)
                break
        if self.seen % BLOCK == 0:
            self.learned[self.seen // BLOCK % RING] = learned
        read_object(label, &value)
        self.put(0, self.seen, &value)
        offset = 0
        while next_in_dict(features, &offset, &found_name, &found_item):
            name, item = <object>found_name, <object>found_item
            read_object(item, &value)
            place += 1  # Fields mostly come in the order of their tracks.
            if not (0 < place < len(self.names) and self.names[place] is name):
                place = self.place_of(name, &value)
            if place >= 0:
                self.put(place, self.seen, &value)
        self.seen += 1
        if self.seen % BLOCK == 0:
            self.close_block(len(self.names))

    def see_rows(
        self, Batch batch not None, list names not None, const int64_t[::1] rows not None,
        Column labels not None, const int64_t[::1] learned not None,
    ):
        """Take these ascending rows of a batch. The last two columns are as long as it is."""
        cdef Py_ssize_t done = 0, count, total = rows.shape[0], fed, followed, i
        if not total:
            return
        if not (0 <= rows[0] and rows[total - 1] < min(batch.length, len(labels), len(learned))):
            raise IndexError("the rows lie outside the batch")
        cdef list sparse = names[batch.dense:] if batch.pools is not None else []
        fed, followed = self.plan_feeds(batch, names, rows, labels), len(self.names)
        with nogil:
            while done < total:
                count = min(total - done, <Py_ssize_t>(BLOCK - self.seen % BLOCK))
                if rows[done + count - 1] - rows[done] != count - 1:
                    count = 1
                if self.seen % BLOCK == 0:
                    self.learned[self.seen // BLOCK % RING] = learned[rows[done]]
                for i in range(fed):
                    self.feed(<Feed*>self.feeds.data + i, rows[done], count)
                if batch.pools is not None:
                    with gil:
                        self.feed_sparse(batch, sparse, rows[done], count)
                        followed = len(self.names)
                done, self.seen = done + count, self.seen + count
                if self.seen % BLOCK == 0:
                    self.close_block(followed)

    cdef Py_ssize_t plan_feeds(
        self, Batch batch, list names, const int64_t[::1] rows, Column labels
    ) except -1:
        cdef Py_ssize_t fed = 0, memos = 0, column, place, i
        cdef const Cells* cells
        cdef Value value
        reserve(self.feeds, (batch.dense + 1) * sizeof(Feed))
        for column in range(-1, batch.dense):
            cells, place = &labels.cells, 0
            if column >= 0:
                cells, value.kind = cells_of(batch, column), MISSING
                if names[column] not in self.places and self.has_room():
                    for i in range(rows.shape[0]):
                        read_cell(cells, rows[i], &value)
                        if value.kind != MISSING:
                            break
                place = self.place_of(names[column], &value)
            if place >= 0:
                (<Feed*>self.feeds.data)[fed] = Feed(cells, place, -1)
                if not has_numbers(self.track(place)) and code_count(cells) < 16 * rows.shape[0]:
                    (<Feed*>self.feeds.data)[fed].memo, memos = memos, memos + code_count(cells)
                fed += 1
        reserve(self.memos, (memos + 1) * sizeof(uint32_t))
        memset(self.memos.data, 0, memos * sizeof(uint32_t))
        return fed

    cdef int feed(self, const Feed* feed, Py_ssize_t start, Py_ssize_t count) except -1 nogil:
        cdef Track* track = self.track(feed.track)
        cdef uint32_t* marks = track.ring[self.seen // BLOCK % RING].marks + self.seen % BLOCK
        cdef uint32_t* memo = <uint32_t*>self.memos.data + max(feed.memo, 0)
        cdef int32_t codes[BLOCK]
        cdef Value value
        cdef Py_ssize_t i
        if has_numbers(track) and holds_plain_numbers(feed.cells):
            read_numbers(feed.cells, start, count, track.numbers + self.seen % BLOCK)
            return 0
        if feed.memo < 0:
            memset(codes, 0xFF, count * sizeof(int32_t))
        else:
            read_codes(feed.cells, start, count, codes)
        for i in range(count):
            if codes[i] >= 0 and memo[codes[i]]:
                marks[i] = memo[codes[i]]
                continue
            read_cell(feed.cells, start + i, &value)
            self.put(feed.track, self.seen + i, &value)
            if codes[i] >= 0:
                memo[codes[i]] = marks[i]
        return 0

    cdef int feed_sparse(self, Batch batch, list names, Py_ssize_t start, int count) except -1:
        cdef const Cells* starts = &batch.row_starts.cells
        cdef Py_ssize_t row, cell, column, place
        cdef Value value
        for row in range(start, start + count):
            for cell in range(read_index(starts, row), read_index(starts, row + 1)):
                column = read_index(&batch.places.cells, cell)
                read_cell(&batch.numbers.cells, cell, &value)
                if is_pooled(batch, column):
                    read_pooled(batch, column, value.number, &value)
                place = self.place_of(names[column], &value)
                if place >= 0:
                    self.put(place, self.seen + row - start, &value)
        return 0

    cdef int close_block(self, Py_ssize_t followed) except -1 nogil:
        cdef uint64_t newest = (self.seen - 1) // BLOCK
        cdef Py_ssize_t place
        cdef Track* track
        cdef bint was_alarmed
        excuse_stand_ins(self.track(0), followed, newest)
        for place in range(followed):
            track = self.track(place)
            if track.role == NUMBER and not track.unit:
                with gil:
                    choose_unit(track)
            count_block(track, &track.ring[newest % RING], self.seen - newest * BLOCK)
            was_alarmed = track.calm > 0
            judge(track, newest)
            self.open_block(track)
            if was_alarmed != (track.calm > 0):
                with gil:
                    self.tell(place)
        return 0

    def finish(self):
        """Judge against the model a source that has ended before it filled a window."""
        if not BLOCK // 2 <= self.seen < RING * BLOCK:
            return
        if self.seen % BLOCK:
            self.close_block(len(self.names))
        cdef uint64_t newest = (self.seen - 1) // BLOCK
        for place in range(len(self.names)):
            if not self.track(place).calm and is_off_model(self.track(place), newest):
                self.track(place).calm = CALM
                self.tell(place)

    def expect(self, bint learns, name, double events, double present, moments=None, counts=None):
        """Give what a model learned of a feature: its mean and spread, or its counts.

        The name None stands for the classes, whose shares may have been balanced for training.
        """
        cdef Value value
        cdef uint32_t mark
        read_object(0 if counts is None else next(iter(counts)), &value)
        cdef Py_ssize_t place = 0 if name is None else self.place_of(name, &value)
        if place < 0 or has_numbers(self.track(place)) != (counts is None):
            return
        cdef Track* track = self.track(place)
        values = self.values[place]
        for bin in range(len(values)):
            if track.model.bins[bin]:
                values[bin] = None  # unless this model knows it too, as an edit may have dropped it
        memset(&track.model, 0, sizeof(Tally))
        track.model.events, track.model.present, track.model_learns = events, present, learns
        if counts is None:
            track.modelled = 1 << MISSING_SHARE | 1 << LEVEL
            track.model_mean, track.model_spread = moments
            return
        track.modelled = (
            1 << MISSING_SHARE | 1 << UNKNOWN_SHARE | 1 << SHAPE if place else 1 << LOST_CLASS
        )
        memset(track.known, 0, sizeof(track.known))
        for category in sorted(counts, key=counts.get, reverse=True):
            read_object(category, &value)
            mark = self.mark(place, &value)
            set_known(track.known, mark)
            if mark % BINS != OTHERS:
                values[mark % BINS] = plain_value(value)
            track.model.bins[mark % BINS] += counts[category]
            # Good and Turing: new values are about as common as those that have come once.
            track.model.unknown += counts[category] * (counts[category] < 1.5)

    def view(self, Py_ssize_t place):
        """Return a track's tallies, and those of its latest alarm at its worst."""
        cdef uint64_t blocks = self.seen // BLOCK, size = min(blocks, <uint64_t>WINDOW)
        cdef Track* track = self.track(range(len(self.names))[place])
        cdef uint64_t first = blocks - size if blocks > RING else 0  # None was judged before.
        cdef Tally recent
        memset(&recent, 0, sizeof(Tally))
        if size:
            sum_window(track, blocks - 1, size, &recent)
        return {
            "role": Role(track.role), "name": self.names[place], "values": self.values[place],
            "centre": track.centre, "unit": track.unit, "recent": recent,
            "usual": track.model if track.modelled >> SHAPE & 1 else track.usual,
            "is_alarmed": track.calm > 0,
            "causes": [name for bit, name in enumerate(CAUSES) if track.causes >> bit & 1],
            "is_off_model": track.worst_is_off_model > 0,
            "worst_recent": track.worst_recent, "worst_usual": track.worst_usual,
            "lost_class": track.worst_lost_class,
            "absent": max(<int64_t>track.absent[track.worst_lost_class] + 1 - WINDOW, 0) * BLOCK,
            "events_before": first * BLOCK,
            "learned_before": self.learned[first % RING],
        }

    def state(self):
        """Return the arguments of `restore`. Each track is its name, its categories and bytes."""
        tracks = [(<char*>self.track(i))[:sizeof(Track)] for i in range(len(self.names))]
        return self.seen, list(self.learned), list(zip(self.names, map(list, self.values), tracks))

    def restore(self, uint64_t seen, learned, tracks):
        cdef bytes saved
        cdef Track* track
        if not (0 < len(tracks) <= MOST_TRACKS and seen < 1ULL << 62):
            raise ValueError("the alarms' tracks are out of range")
        self.seen, self.learned, self.names, self.values = seen, list(learned), [], []
        for name, values, saved in tracks:
            if len(saved) != sizeof(Track):
                raise ValueError("a track of the alarms has the wrong size")
            track = self.track(self.add_track(name, NUMBER))
            memcpy(track, <char*>saved, sizeof(Track))
            if track.role > ERRORS or track.pending > WINDOW or not (
                track.bins_given == len(values) <= OTHERS and track.worst_lost_class < OTHERS
                and track.lost_class < OTHERS
            ):
                raise ValueError("a track of the alarms is damaged")
            self.values[len(self.names) - 1] = list(values)
        self.places = {name: place for place, name in enumerate(self.names) if place}
