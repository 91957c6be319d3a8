# When a late label counts from, for a model that forgets by time.
#
# An event is learned as of its own time. But if one class is labelled later than another, its
# events have always faded further, and the model takes it for rarer than it is. Once that is seen,
# each label counts from when it comes: the classes come in their true shares, whatever the delays.


cdef struct Lag:
    # How far the events of one class lie behind the newest that has been learned.
    double count, mean, variance
    double sampled_at

cdef double LEAST_LAGS = 20, MOST_LAGS = 1000  # that the moments of a class rest on
cdef double HARMLESS_LAG = 0.125  # half-lives, by which a class's weight is 8% short
cdef double LEAST_ERRORS = 6  # standard errors, as the test is made for every label


@cython.final
cdef class Delays:
    """This watches whether the labels of some classes come later than those of others."""

    cdef double half_life, newest
    cdef bint are_unequal
    cdef Buffer lags  # by the class's code
    cdef int32_t class_count

    def __cinit__(self, double half_life):
        self.half_life, self.newest, self.lags = half_life, -INFINITY, Buffer()

    cdef inline double time_to_learn(self, double time) noexcept nogil:
        return self.newest if self.are_unequal and time < self.newest else time

    cdef int see_label(self, int32_t code, double time, bint has_waited) except -1 nogil:
        if self.half_life == INFINITY or time != time:
            return 0
        self.newest = max(self.newest, time)
        if self.are_unequal:
            return 0
        self.class_count = max(self.class_count, code + 1)
        reserve(self.lags, self.class_count * sizeof(Lag))
        cdef Lag* lag = <Lag*>self.lags.data + code
        # Labels that come all at once, as in a backfill, say little of their speed.
        if lag.count and lag.sampled_at == self.newest:
            return 0
        cdef double change = (self.newest - time if has_waited else 0) - lag.mean
        lag.count, lag.sampled_at = min(lag.count + 1, MOST_LAGS), self.newest
        lag.mean += change / lag.count
        lag.variance = (1 - 1 / lag.count) * (lag.variance + change * change / lag.count)
        if has_waited:
            for code in range(self.class_count):
                self.are_unequal |= self.is_later(lag, <Lag*>self.lags.data + code)
        return 0

    cdef inline bint is_later(self, const Lag* lag, const Lag* other) noexcept nogil:
        cdef double gap = lag.mean - other.mean, variance = max(lag.variance, other.variance)
        return (
            min(lag.count, other.count) >= LEAST_LAGS and gap > HARMLESS_LAG * self.half_life
            and gap > LEAST_ERRORS * sqrt(variance / lag.count + variance / other.count)
        )

    def state(self):
        return None if self.newest == -INFINITY else {
            "newest": self.newest,
            "are_unequal": self.are_unequal,
            "lags": [(<Lag*>self.lags.data)[code] for code in range(self.class_count)],
        }

    def restore(self, dict state):
        if state is None:
            return
        self.newest, self.are_unequal = state["newest"], state["are_unequal"]
        if not fabs(self.newest) <= MAX_VALUE:
            raise ValueError("the time of the newest label is out of range")
        lags = list(state["lags"])
        reserve(self.lags, len(lags) * sizeof(Lag))
        for self.class_count, lag in enumerate(lags, 1):
            (<Lag*>self.lags.data)[self.class_count - 1] = lag
