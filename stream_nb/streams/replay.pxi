# Takes the rows of a frame through a learner, one after another, and gathers the answers.


cdef enum:
    NOT_AN_EVENT = -3


@cython.final
cdef class Replay:
    """`done` counts the rows that are dealt with. A refused row raises, and is the next still."""

    cdef Learner learner
    cdef list bindings, names, ids
    cdef readonly Py_ssize_t done
    cdef Py_ssize_t current  # among the bindings
    cdef bint keeps_answers, needs_labels
    cdef Record record
    cdef object decided, probabilities
    cdef int32_t[::1] decided_view
    cdef double[:, ::1] probability_view

    def __cinit__(self, Learner learner not None, frame, list ids, bint keeps_answers=True):
        self.learner, self.names, self.ids = learner, list(frame.names), ids
        self.keeps_answers = keeps_answers
        if ids is not None and len(ids) != frame.length:
            raise ValueError(f"X has {frame.length:,} rows, but ids has {len(ids):,}")
        batches = list(frame.batches())
        with learner.core.lock:
            self.bindings = [learner.core.bind(batch, False) for batch in batches]
        self.decided_view = self.decided = np.full(frame.length, NOT_AN_EVENT, np.int32)
        self.probability_view = self.probabilities = np.empty((frame.length, 0))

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
        with self.learner.core.lock:
            self.run(min(stop, len(self.decided)), False)

    def skip(self):
        self.done += 1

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
            with nogil:
                while self.done < end:
                    self.read(batch)
                    self.learner.take_alone(&self.record)
                    self.note_answer()
                    self.done += 1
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
        cdef Py_ssize_t width = self.learner.scoreboard.width
        if not self.keeps_answers:
            return 0
        if width > self.probability_view.shape[1]:
            with gil:
                self.widen(width)
        self.decided_view[self.done] = self.learner.scoreboard.guesses.decided
        if width:
            memcpy(
                &self.probability_view[self.done, 0], self.learner.scoreboard.probabilities.data,
                width * sizeof(double),
            )
        return 0

    cdef int widen(self, Py_ssize_t width) except -1:
        wider = np.full((len(self.decided), max(width, 3 * self.probabilities.shape[1] // 2)), NAN)
        wider[:self.done, :self.probabilities.shape[1]] = self.probabilities[:self.done]
        self.probability_view = self.probabilities = wider
        return 0

    def answers(self):
        """Which rows were events, and their answers. A class that was not yet known has NaN."""
        scoreboard = self.learner.scoreboard
        with self.learner.core.lock:
            self.learner.scoreboard.follow_classes()
        if len(scoreboard.labels) > self.probabilities.shape[1]:
            self.widen(len(scoreboard.labels))
        events = np.flatnonzero(self.decided != NOT_AN_EVENT)
        chosen = slice(None) if len(events) == len(self.decided) else events
        # The last two places are for the codes -2 and -1.
        places = np.full(len(scoreboard.labels) + 2, NO_ANSWER, np.int32)
        places[scoreboard.ranked] = np.arange(len(scoreboard.ranked))
        return events, Answers(
            [scoreboard.labels[code] for code in scoreboard.ranked],
            self.probabilities[chosen][:, scoreboard.ranked],
            places[self.decided[chosen]],
        )
