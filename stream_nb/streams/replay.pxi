# Takes the rows of a frame through a learner, and gathers the answers.
#
# The core replays a tile of labelled rows a column at a time, until one needs more than a known
# cell raised: a new class or category, say. That row goes alone. The answers are the same bits.


cdef enum:
    NOT_AN_EVENT = -3
    FEW_ROWS = 16  # a tile that is cut shorter costs more than it saves


@cython.final
cdef class Replay:
    """`done` counts the rows that are dealt with. A refused row raises, and is the next still."""

    cdef Learner learner
    cdef list bindings, names, ids
    cdef readonly Py_ssize_t done
    cdef Py_ssize_t current  # among the bindings
    cdef bint keeps_answers, needs_labels
    cdef Record record
    cdef bint is_in_tile
    cdef Buffer scores, labels, label_memo
    cdef object decided, probabilities
    cdef list recodings  # as `recoded_answers` takes them
    cdef int64_t predicted_before
    cdef int32_t[::1] decided_view
    cdef int64_t[::1] learned  # labels, after each event
    cdef Py_ssize_t watched
    cdef double[:, ::1] probability_view

    def __cinit__(self, Learner learner not None, frame, list ids, bint keeps_answers=True):
        self.learner, self.names, self.ids = learner, list(frame.names), ids
        self.keeps_answers, self.scores, self.labels = keeps_answers, Buffer(), Buffer()
        if ids is not None and len(ids) != frame.length:
            raise ValueError(f"X has {frame.length:,} rows, but ids has {len(ids):,}")
        batches = list(frame.batches())
        with learner.core.lock:
            self.bindings = [learner.core.bind(batch, False) for batch in batches]
        self.decided_view = self.decided = np.full(frame.length, NOT_AN_EVENT, np.int32)
        self.probability_view = self.probabilities = np.empty((frame.length, 0))
        self.learned = np.empty(frame.length, np.int64)
        self.recodings, self.predicted_before = [], learner.predicted
        learner.scoreboard.on_recoding = self.note_recoding if keeps_answers else None

    def note_recoding(self, code, label):
        self.recodings.append((self.learner.predicted - self.predicted_before, code, label))

    def check(self, *, bint needs_labels):
        """Raise what any row would, and change nothing."""
        self.needs_labels, self.learner.batch_is_timed = needs_labels, None
        with self.learner.core.lock:
            try:
                self.run(len(self.decided), True)
            finally:
                self.learner.core.rollback()
                self.done = self.current = 0

    def advance(self, Py_ssize_t stop):
        """Pauses are worth most near the end, so after each, half of the rest goes without one."""
        cdef Py_ssize_t rows
        stop = min(stop, len(self.decided))
        while self.done < stop:
            rows = FEW_ROWS
            if self.learner.scoreboard.scored >= self.learner.pause_at:
                is_early = self.learner.pause()
                rows = rows if is_early else max(rows, (stop - self.done) // 2)
            rows = max(rows, self.learner.pause_at - self.learner.scoreboard.scored)
            with self.learner.core.lock:
                self.run(self.done + min(rows, stop - self.done), False)
        if self.done == len(self.decided):
            self.show_watch()

    def skip(self):
        self.done += 1
        self.advance(self.done)

    cdef int show_watch(self) except -1:
        """The watch takes whole columns, so it hears of the events only after them."""
        cdef Binding binding
        if self.watched < self.done:
            events = self.watched + np.flatnonzero(self.decided[self.watched:] != NOT_AN_EVENT)
            self.watched = self.done
            self.learner.watch.see_batches(
                [binding.batch for binding in self.bindings], self.names, events, self.decided,
                self.learner.scoreboard.labels, np.asarray(self.learned),
            )
        return 0

    cdef int run(self, Py_ssize_t stop, bint only_checks) except -1:
        cdef Binding binding
        cdef Batch batch
        cdef Py_ssize_t end
        while self.done < stop:
            binding = self.bindings[self.current]
            batch = binding.batch
            end = min(stop, batch.start + batch.length)
            if end <= self.done:
                self.current += 1
                continue
            self.record.names, self.record.weight = <PyObject*>self.names, 1
            try:
                self.run_batch(binding, end, only_checks)
            except BaseException as refusal:
                error = self.learner.blame(&self.record, refusal)
                raise batch.blame(error) if isinstance(error, (Refusal, RecordError)) else error
        return 0

    cdef int run_batch(self, Binding binding, Py_ssize_t end, bint only_checks) except -1:
        cdef int64_t predicted
        cdef Batch batch = binding.batch
        self.record.binding = <PyObject*>binding
        if self.ids is None and not (self.learner.room.holds or only_checks):
            self.is_in_tile = False
            self.label_memo = new_memo(&batch.labels.cells) if suits_tiles(batch) else None
            try:
                with nogil:
                    self.take_alone(binding, end)
            except Refusal:
                if not self.is_in_tile:  # Or else the rows below will find the cell.
                    raise
        while self.done < end:
            self.record.binding = <PyObject*>binding
            self.read(batch)
            key = None if self.ids is None else id_of(self.ids[self.done])
            label = None if self.record.label.kind == MISSING else python_value(&self.record.label)
            predicted = self.learner.predicted
            if only_checks:
                if self.needs_labels and label is None:
                    self.learner.check_label(label)
                self.learner.validate(&self.record, key, label)
            else:
                self.learner.take(&self.record, key, label, True)
            if self.learner.predicted > predicted:
                self.note_answer()
            self.done += 1
        return 0

    cdef int take_alone(self, Binding binding, Py_ssize_t end) except -1 nogil:
        """Take events that do not wait. While tiles are cut short, ever fewer are tried."""
        cdef Py_ssize_t taken = end, pause = 0, next_try = 0
        while self.done < end:
            if self.label_memo is not None and self.done >= next_try:
                taken = self.take_tile(binding, min(end - self.done, 2 * (taken + FEW_ROWS)))
                pause = 0 if taken >= FEW_ROWS else 2 * pause + 1
                next_try = self.done + pause
            if self.done < end:
                self.read(binding.batch)
                self.learner.take_alone(&self.record)
                self.note_answer()
                self.done += 1
        return 0

    cdef Py_ssize_t take_tile(self, Binding binding, Py_ssize_t most) except -1 nogil:
        """Return how many rows were taken, which may be none."""
        cdef Py_ssize_t classes = self.learner.core.classes.count, i
        if not self.learner.may_take_tile():
            return 0
        most = min(most, self.learner.core.most_replayed())
        # The metrics may be interrupted, so they are told only once the tile is whole.
        most = min(most, MOST_PENDING - self.learner.scoreboard.pending_count)
        reserve(self.scores, (padded(most * classes) + LANES) * sizeof(double))
        reserve(self.labels, 2 * most * sizeof(int32_t))
        cdef int32_t* labels = <int32_t*>self.labels.data
        cdef int32_t* likeliest = labels + most
        cdef Tile tile = Tile(
            self.done - binding.batch.start, most, labels, NULL, aligned(self.scores.data)
        )
        self.learner.scoreboard.follow_classes()
        self.learner.core.announce(True)
        self.is_in_tile = True
        tile.count = self.read_labels(&binding.batch.labels.cells, &tile, labels)
        self.learner.core.replay(binding, &tile)
        self.is_in_tile = False
        self.learner.scoreboard.to_odds(tile.scores, tile.count, likeliest)
        for i in range(tile.count):
            self.learner.take_replayed(
                tile.scores + i * classes, likeliest[i], labels[i], i == tile.count - 1
            )
            self.note_answer()
            self.done += 1
        return tile.count

    cdef Py_ssize_t read_labels(
        self, const Cells* cells, const Tile* tile, int32_t* labels
    ) except -1 nogil:
        """Return how many of a tile's first rows have the label of a class with weight."""
        cdef int32_t* memo = <int32_t*>self.label_memo.data + 1
        cdef int32_t code
        cdef Py_ssize_t i
        cdef Value value
        read_codes(cells, tile.start, tile.count, labels)
        for i in range(tile.count):
            code = labels[i]
            labels[i] = memo[code]
            if labels[i] == UNRESOLVED:
                read_cell(cells, tile.start + i, &value)
                if value.kind == MISSING:
                    return i
                labels[i] = self.learner.core.stage_label(&value, False)
                if labels[i] == ABSENT or class_weights(self.learner.core.classes)[labels[i]] == 0:
                    return i
                if code != NO_CODE:
                    memo[code] = labels[i]
        return tile.count

    cdef inline int read(self, Batch batch) except -1 nogil:
        self.record.row = batch.at_row = self.done - batch.start
        self.record.time, self.record.label.kind, self.learner.is_at_label = NAN, MISSING, False
        if batch.times is not None:
            batch.at_column = THE_TIME
            read_cell(&batch.times.cells, self.record.row, &batch.at_value)
            if batch.at_value.kind != MISSING:
                read_time(&batch.at_value, &self.record.time)
        if batch.weights is not None:
            batch.at_column = THE_WEIGHT
            read_cell(&batch.weights.cells, self.record.row, &batch.at_value)
            self.record.weight = weight_in(&batch.at_value)
        if batch.labels is not None:
            read_cell(&batch.labels.cells, self.record.row, &self.record.label)
        return 0

    cdef inline int note_answer(self) except -1 nogil:
        cdef Py_ssize_t width = self.learner.scoreboard.width, code
        cdef const double* answer = <double*>self.learner.scoreboard.probabilities.data
        self.decided_view[self.done] = self.learner.scoreboard.guesses.decided
        self.learned[self.done] = self.learner.scoreboard.scored
        if not self.keeps_answers:
            return 0
        if width > self.probability_view.shape[1]:
            with gil:
                self.widen(width)
        for code in range(width):
            self.probability_view[self.done, code] = answer[code]
        return 0

    cdef int widen(self, Py_ssize_t width) except -1:
        wider = np.full((len(self.decided), max(width, 3 * self.probabilities.shape[1] // 2)), NAN)
        wider[:self.done, :self.probabilities.shape[1]] = self.probabilities[:self.done]
        self.probability_view = self.probabilities = wider
        return 0

    def answers(self):
        """Which rows were events, and their answers. A class that was not yet known has NaN."""
        self.show_watch()
        scoreboard = self.learner.scoreboard
        with self.learner.core.lock:
            self.learner.scoreboard.follow_classes()
        if len(scoreboard.labels) > self.probabilities.shape[1]:
            self.widen(len(scoreboard.labels))
        events = np.flatnonzero(self.decided != NOT_AN_EVENT)
        chosen = slice(None) if len(events) == len(self.decided) else events
        self.learner.scoreboard.on_recoding = None
        if self.recodings:
            spans = [(len(events), code, scoreboard.labels[code]) for code in scoreboard.ranked]
            return events, recoded_answers(
                self.probabilities[chosen], self.decided[chosen], self.recodings + spans
            )
        # The last two places are for the codes -2 and -1.
        places = np.full(len(scoreboard.labels) + 2, NO_ANSWER, np.int32)
        places[scoreboard.ranked] = np.arange(len(scoreboard.ranked))
        return events, Answers(
            [scoreboard.labels[code] for code in scoreboard.ranked],
            self.probabilities[chosen].T[scoreboard.ranked].T,
            places.take(self.decided[chosen]),
        )


cdef bint suits_tiles(Batch batch) noexcept:
    return (
        batch.length >= MIN_TILED_ROWS and batch.labels is not None
        and batch.times is None and batch.weights is None
    )
