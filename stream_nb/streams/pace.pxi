# Whether a stream's labels are still coming as they have been.


cdef double LAG_SHARE = 0.01  # of each label, in the mean lag
cdef double LONGEST_USUAL_PAUSE = 100  # answers, so that an outage does not pass for the custom
cdef double PATIENCE = 4  # mean lags


@cython.final
cdef class Pace:
    """Both figures count answers."""

    cdef public double unlabelled  # since the latest label, or infinity before the first
    cdef public double lag  # the mean of a label's delay plus the pause before it

    def __cinit__(self):
        self.unlabelled = INFINITY

    cdef inline bint see_answer(self) noexcept nogil:
        """Count an answer, and say whether the labels have kept up until it."""
        cdef bint keeps_up = self.is_patient()
        self.unlabelled += 1
        return keeps_up

    cdef inline bint is_patient(self) noexcept nogil:
        return self.unlabelled <= PATIENCE * self.lag

    def keeps_up(self):
        """Return what `see_answer` will say of the next answer."""
        return self.is_patient()

    cdef inline void see_label(self, double delay, int64_t earlier_labels) noexcept nogil:
        cdef double share = max(LAG_SHARE, 1.0 / (earlier_labels + 1))
        cdef double pause = self.unlabelled - 1 if 1 < self.unlabelled < INFINITY else 0
        self.lag += share * (delay + min(pause, LONGEST_USUAL_PAUSE) - self.lag)
        if self.lag < 1e-9:
            self.lag = 0
        self.unlabelled = 0
