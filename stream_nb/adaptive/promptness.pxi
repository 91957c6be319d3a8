# Whether a bare model's labels are prompt, judged by what it is asked and what it then learns.
#
# None of this is saved, and nothing that is learned depends on it.


cdef enum:
    BUCKETS = 32
    # A late label may resemble the latest question by chance, so each that does not outweighs
    # several that do.
    DOUBT_PER_MISS = 8
    MOST_DOUBT = 32

# A scaler before the model learns a record first, so it comes slightly changed. Within this part
# of the step from the record before, in this share of the buckets, it is still the same record.
cdef double NEAR = 0.25, NEAR_SHARE = 0.75

ctypedef struct Sketch:
    double sums[BUCKETS]


cdef void sketch(Record record, Sketch* out) noexcept nogil:
    """Sum each feature of the traced record into a bucket."""
    cdef Entry entry
    cdef uint64_t block = 0  # the numbers come first
    memset(out, 0, sizeof(Sketch))
    for entry in (<Entry*>record.trace.data)[:record.trace_length]:
        if entry.row < 0:
            block += 1
        else:
            out.sums[(<uint64_t>entry.owner - 7 * block if block else entry.row) % BUCKETS] += (
                entry.amount * <int32_t>stir(block << 32 | (entry.row + 1))
            )


cdef inline bint are_equal(const Sketch* one, const Sketch* other) noexcept nogil:
    return memcmp(one, other, sizeof(Sketch)) == 0


@cython.final
cdef class Promptness:
    cdef Sketch question, learned, before  # `before` was the last learned when the question came
    cdef bint has_question  # and no other record has been learned since
    cdef bint awaits_label
    cdef bint is_prompt
    cdef int doubt

    cdef bint see_question(self, Record record) noexcept nogil:
        """Note the traced record, and say whether it is to be answered live."""
        cdef Sketch asked
        sketch(record, &asked)
        if not self.awaits_label:
            self.before = self.learned
        elif not are_equal(&asked, &self.question):
            self.is_prompt = False
        self.question, self.has_question, self.awaits_label = asked, True, True
        return self.is_prompt

    cdef void see_label(self, Record record) noexcept nogil:
        """Note that the traced record is learned. A bagging ensemble may bring it several times."""
        cdef int changed = 0, near = 0, i
        cdef double step
        if not self.has_question:
            return
        sketch(record, &self.learned)
        for i in range(BUCKETS):
            step = fabs(self.question.sums[i] - self.before.sums[i])
            if step > 0:
                changed += 1
                near += fabs(self.question.sums[i] - self.learned.sums[i]) <= NEAR * step
        if changed:
            self.has_question = near >= NEAR_SHARE * changed
        else:
            self.has_question = are_equal(&self.learned, &self.question)
        # A question that only repeats the record before it is no evidence either way.
        if changed and self.awaits_label:
            self.doubt += -1 if self.has_question else DOUBT_PER_MISS
            self.doubt = min(max(self.doubt, 0), MOST_DOUBT)
        self.is_prompt, self.awaits_label = self.has_question and self.doubt == 0, False
