# Makes a stream's answers, and judges each once its label is known.
#
# Labels are held as codes. Unlike a class's row in the model, a code is the same after a restart.
# When corrections leave nothing of a class, its code has the label None until a new class takes it.


cdef Py_ssize_t MOST_PENDING = 1 << 14


@cython.final
cdef class Scoreboard:
    """Outcomes are gathered, and `flush` hands them to `record` as an array.

    `show` gets the same array first, or sooner, with the number of them that it has already seen.
    `amend` is told of one that was handed over and has changed, as `Performance.amend` is.
    """

    cdef Core core
    cdef readonly object decision, show, record, amend
    cdef readonly list labels, ranked  # by code; and the codes of the model's classes in tie order
    cdef dict codes
    cdef object on_recoding  # is told each code whose class goes or comes, and its label before
    cdef Buffer code_by_row, order, counts
    cdef Buffer head_starts  # by code, what the model had learned before the stream
    cdef int32_t code_count, class_count, live_count
    cdef int64_t epoch
    cdef Rule rule
    cdef int32_t majority, previous
    cdef readonly int64_t scored

    # The latest answer: its guesses, and a probability for each code that there was.
    cdef Guesses guesses
    cdef Buffer probabilities, forecasts
    cdef int32_t width
    cdef int32_t newcomer  # a code that has since gone to a new class

    cdef object pending
    cdef Outcome* outcomes
    cdef readonly Py_ssize_t pending_count, shown

    def __cinit__(self, Core core not None, decision, show, record, amend):
        self.core, self.decision = core, decision
        self.show, self.record, self.amend = show, record, amend
        self.labels, self.ranked, self.codes = [], [], {}
        self.code_by_row, self.order, self.counts = Buffer(), Buffer(), Buffer()
        self.probabilities, self.forecasts, self.head_starts = Buffer(), Buffer(), Buffer()
        self.majority = self.previous = self.class_count = self.newcomer = NO_ANSWER
        self.pending = np.zeros(MOST_PENDING, OUTCOME)
        self.outcomes = <Outcome*><size_t>self.pending.ctypes.data

    def start_from(self, class_counts):
        """Let the baselines know what the model has learned. Both guess its commonest class."""
        with self.core.lock:
            self.follow_classes()
        cdef double* head_starts = <double*>self.head_starts.data
        cdef int32_t code
        for code in self.ranked:
            head_starts[code] = class_counts.get(self.labels[code], 0)
            if self.majority < 0 or head_starts[code] > head_starts[self.majority]:
                self.majority = self.previous = code

    cdef inline double frequency(self, int32_t code) noexcept nogil:
        return (<double*>self.head_starts.data)[code] + (<int64_t*>self.counts.data)[code]

    cdef inline int follow_classes(self) except -1 nogil:
        if (
            self.class_count != self.core.classes.count
            or self.live_count != self.core.classes.table.live_rows
            or self.epoch != self.core.classes.table.epoch
        ):
            with gil:
                self.assign_codes()
        return 0

    cdef int assign_codes(self) except -1:
        cdef list live = self.core.classes.live(), labels = self.core.classes.labels
        cdef int32_t place, row, code
        reserve(self.code_by_row, self.core.classes.count * sizeof(int32_t))
        reserve(self.order, len(live) * sizeof(int32_t))
        cdef int32_t* code_by_row = <int32_t*>self.code_by_row.data
        for row in range(self.core.classes.count):
            code_by_row[row] = NO_ANSWER
        self.ranked = []
        for place, row in enumerate(live):
            if labels[row] not in self.codes:
                if len(self.codes) == len(self.labels):
                    self.labels.append(None)
                self.codes[labels[row]] = self.newcomer = self.labels.index(None)
                if self.on_recoding is not None and self.newcomer < self.code_count:
                    self.on_recoding(self.newcomer, None)
            code = self.codes[labels[row]]
            self.labels[code] = labels[row]
            code_by_row[row] = (<int32_t*>self.order.data)[place] = code
            self.ranked.append(code)
        self.code_count = len(self.labels)
        reserve(self.counts, self.code_count * sizeof(int64_t))
        reserve(self.head_starts, self.code_count * sizeof(double))
        reserve(self.probabilities, self.code_count * sizeof(double))
        self.rule = self.decision.rule(self.labels)
        self.class_count, self.live_count = self.core.classes.count, len(live)
        self.epoch = self.core.classes.table.epoch
        return 0

    cdef int32_t code_of(self, int32_t row) except -3 nogil:
        """NO_ANSWER for a class that has not been learned yet."""
        self.follow_classes()
        return (<int32_t*>self.code_by_row.data)[row]

    cdef int answer(self) except -1 nogil:
        """Score the staged record."""
        self.follow_classes()
        if self.live_count == 0:
            self.guesses = Guesses(NO_ANSWER, NO_ANSWER, self.majority, self.previous)
            self.width = 0
            return 0
        cdef double* scores = scores_of(self.core)
        cdef int32_t likeliest
        self.to_odds(scores, 1, &likeliest)
        self.answer_with(scores, likeliest)
        return 0

    cdef inline void to_odds(
        self, double* scores, Py_ssize_t records, int32_t* likeliest
    ) noexcept nogil:
        """Turn each record's scores into odds against its likeliest class, and give that row."""
        cdef double* own
        cdef double best
        cdef Py_ssize_t i
        for i in range(records):
            own = scores + i * self.class_count
            best = settle(self.core.classes, own)
            likeliest[i] = tie_order(self.core.classes)[winner(self.core.classes, own, best)]
            lower_by(own, self.class_count, best)
        take_exps(scores, records * self.class_count)

    cdef inline void answer_with(self, double* odds, int32_t likeliest) noexcept nogil:
        cdef const int32_t* code_by_row = <int32_t*>self.code_by_row.data
        cdef double* probabilities = <double*>self.probabilities.data
        cdef int32_t row
        self.width, self.newcomer = self.code_count, NO_ANSWER
        normalise(odds, self.class_count)
        if self.live_count < self.width:
            memset(probabilities, 0, self.width * sizeof(double))
        for row in range(self.class_count):
            if code_by_row[row] >= 0:
                probabilities[code_by_row[row]] = odds[row]
        self.make_decision(code_by_row[likeliest])

    cdef bytes correct(self, Profiles profiles, dict features, double time, bint is_kept):
        """Let the profiles change the latest answer. Return their note of an event that is kept."""
        cdef double* probabilities = <double*>self.probabilities.data
        note = profiles.answer(features, time, probabilities, self.width, is_kept)
        if self.width:
            self.make_decision(
                likeliest_of(probabilities, <int32_t*>self.order.data, self.live_count, NO_ANSWER)
            )
        return note

    cdef inline void make_decision(self, int32_t likeliest) noexcept nogil:
        cdef int32_t decided = decide(
            &self.rule, <double*>self.probabilities.data, <int32_t*>self.order.data,
            self.live_count, likeliest,
        )
        self.guesses = Guesses(likeliest, decided, self.majority, self.previous)

    def latest_probabilities(self):
        """Of the latest answer, by label, in tie order."""
        cdef const double* probabilities = <double*>self.probabilities.data
        cdef int32_t code
        by_label = {}
        for code in self.ranked:
            if code < self.width and code != self.newcomer:
                by_label[self.labels[code]] = probabilities[code]
        return by_label

    cpdef latest_decision(self):
        return self.labels[self.guesses.decided] if self.guesses.decided >= 0 else None

    cdef int note_answer(self, Event event) except -1:
        """Give an event the latest answer, and the forecasts that the core blended into it."""
        cdef Py_ssize_t count = self.core.forecast_count if self.width else 0, k, row
        reserve(self.forecasts, (1 + count) * (self.width + self.class_count) * sizeof(double) + 1)
        cdef const int32_t* code_by_row = <int32_t*>self.code_by_row.data
        cdef double* by_code = <double*>self.forecasts.data
        cdef double* by_row = by_code + (1 + count) * self.width
        for k in range((1 + count) * self.width):
            by_code[k] = (<double*>self.probabilities.data)[k] if k < self.width else 0
        if count:
            self.core.write_forecasts(by_row)
        for k in range(count):
            for row in range(self.class_count):
                if code_by_row[row] >= 0:
                    by_code[(1 + k) * self.width + code_by_row[row]] = by_row[row]
            by_row += self.class_count
        event.guesses, event.classes = self.guesses, self.width
        return event.keep_probabilities(by_code, 1 + count)

    cdef int score_answer(self, int32_t row) except -1 nogil:
        """Judge the latest answer, whose record has just been learned as the class in `row`."""
        self.follow_classes()  # first, as it may move the probabilities
        return self.score(row, self.guesses, <double*>self.probabilities.data, self.width)

    cdef int score(
        self, int32_t row, Guesses guesses, const double* probabilities, int32_t width
    ) except -1 nogil:
        cdef int32_t truth = self.code_of(row)
        cdef int64_t* counts = <int64_t*>self.counts.data
        self.outcomes[self.pending_count] = outcome_of(truth, guesses, probabilities, width)
        counts[truth] += 1
        cdef bint leads = self.majority < 0 or self.frequency(truth) > self.frequency(self.majority)
        self.majority, self.previous = truth if leads else self.majority, truth
        self.scored += 1
        self.pending_count += 1
        if self.pending_count == MOST_PENDING:
            with gil:
                self.flush()
        return 0

    cdef int32_t rescore(self, Event event, int64_t age, int32_t wrong, int32_t row) except -1:
        """Judge again the answer of an event that has moved to the class in `row`.

        `age` labels have been scored since. Return the code that it now has.
        """
        (<int64_t*>self.counts.data)[wrong] -= 1
        if self.labels[wrong] not in self.core.classes.counts():
            if self.on_recoding is not None:
                self.on_recoding(wrong, self.labels[wrong])
            if not (<int64_t*>self.counts.data)[wrong]:  # It may have labels that were rolled back.
                del self.codes[self.labels[wrong]]
                self.labels[wrong] = None
        self.assign_codes()
        cdef int32_t right = self.code_of(row), code
        (<int64_t*>self.counts.data)[right] += 1
        for code in range(self.code_count):
            if self.majority < 0 or self.frequency(code) > self.frequency(self.majority):
                self.majority = code
        if age == 0:
            self.previous = right
        reserve(self.forecasts, (event.row_count() * event.classes + 1) * sizeof(double))
        cdef double* said = <double*>self.forecasts.data
        event.read_probabilities(said)
        cdef Outcome outcome = outcome_of(right, event.guesses, said, event.classes)
        if age < self.pending_count:
            self.outcomes[self.pending_count - 1 - age] = outcome
            return right
        both = np.zeros(2, OUTCOME)
        cdef Outcome* pair = <Outcome*><size_t>both.ctypes.data
        pair[0], pair[1] = outcome_of(wrong, event.guesses, said, event.classes), outcome
        self.amend(age - self.pending_count, both[:1], both[1:])
        return right

    cdef int show_new(self) except -1:
        seen, self.shown = self.shown, self.pending_count
        if seen < self.shown:
            self.show(self.pending[:self.shown], seen)
        return 0

    def flush(self):
        count = self.pending_count
        try:
            self.show_new()
        finally:
            self.pending_count = self.shown = 0
        if count:
            self.record(self.pending[:count])

    def label_counts(self):
        """How often each code has come as a label."""
        return [(<int64_t*>self.counts.data)[code] for code in range(self.code_count)]

    def state(self):
        return {
            "labels": encode(self.labels), "counts": self.label_counts(),
            "head_starts": [(<double*>self.head_starts.data)[n] for n in range(self.code_count)],
            "majority": self.majority, "previous": self.previous,
        }

    def restore(self, dict state not None):
        self.labels = [decode(label) for label in state["labels"]]
        self.codes = {label: code for code, label in enumerate(self.labels) if label is not None}
        self.code_count, counts = len(self.labels), state["counts"]
        self.majority, self.previous = state["majority"], state["previous"]
        if not (
            len(counts) == len(state["head_starts"]) == self.code_count
            and len(self.codes) + self.labels.count(None) == self.code_count
            and -1 <= self.majority < self.code_count and -1 <= self.previous < self.code_count
        ):
            raise ValueError("the baselines do not match the labels")
        reserve(self.counts, self.code_count * sizeof(int64_t))
        reserve(self.head_starts, self.code_count * sizeof(double))
        for code, count in enumerate(counts):
            (<double*>self.head_starts.data)[code] = state["head_starts"][code]
            (<int64_t*>self.counts.data)[code] = count
        self.scored, self.class_count = sum(counts), NO_ANSWER


cdef inline Outcome outcome_of(
    int32_t truth, Guesses guesses, const double* probabilities, int32_t width
) noexcept nogil:
    return Outcome(
        probabilities[truth] if truth < width else 0,
        probabilities[guesses.likeliest] if guesses.likeliest >= 0 else NAN,
        probabilities[0] if width > 0 else 0,
        probabilities[1] if width > 1 else 0,
        truth, guesses.likeliest, guesses.decided, guesses.majority, guesses.previous,
    )
