# Forgetting, done lazily: rather than shrink the past, each record counts for more than the last.
#
# A record at time t is stored with weight 2 ** ((t - origin) / half_life). Every SPAN half-lives
# the origin catches up, and only then are the statistics scaled.


cdef double SPAN = 16
cdef double OLDEST = -300  # half-lives; anything older is stored as if it were this old
cdef double MOST_DAYS = 366  # a bare half-life up to this may have been meant as days

CLOCKS = (None, "records", "time")


cdef bint may_mean_days(Clock clock) noexcept:
    return not clock.counts_seconds and 0 < clock.half_life <= MOST_DAYS


cdef str unit_advice(double half_life):
    days, seconds = [Option("half_life", f"{half_life:g}{unit}") for unit in "ds"]
    return f"give the half-life a unit: {days} for days, or {seconds} for seconds"


@cython.final
cdef class Clock:
    def __cinit__(self, half_life):
        self.half_life, self.counts_seconds = half_life or 0, has_unit(half_life)

    cdef int check(self, double time) except -1 nogil:
        """Refuse a time, or the lack of one, that would give the half-life another meaning."""
        if self.counts == (RECORDS if time == time else TIME):
            with gil:
                raise RecordError(
                    "t was given, but this model's half_life counts records: its first had no t"
                    if time == time else
                    "t is missing, but this model's half_life counts time: its first record had t"
                )
        if self.counts_seconds and time != time:
            with gil:
                raise RecordError(
                    "t is missing, but this model's half_life counts time, as it has a unit. A "
                    "bare number counts records"
                )
        return 0

    def check_dates(self):
        """Call when the times are dates, which have no unit for a bare half-life to take."""
        if self.counts == NOTHING_YET and may_mean_days(self):
            raise RecordError(f"the times are dates, so {unit_advice(self.half_life)}")

    cdef double advance(self, double time) noexcept nogil:
        """Take in a record, whose time is NaN if it has none. Returns what to scale the past by."""
        cdef double span = SPAN * self.half_life, origin
        cdef bint is_first = self.counts == NOTHING_YET
        self.counts = TIME if time == time else RECORDS
        if self.counts == RECORDS:
            self.now += 1
        elif is_first or time > self.now:
            self.now = time
        # Origins lie on a grid, so that shards of one stream agree on them.
        origin = floor(self.now / span) * span
        if not fabs(self.now - origin) <= 2 * span:  # the grid is finer than doubles are here
            origin = self.now
        if is_first:
            self.origin = origin
        return self.move_origin(origin)

    cdef double move_origin(self, double origin) noexcept nogil:
        if origin <= self.origin:
            return 1
        origin, self.origin = self.origin, origin
        return exp2((origin - self.origin) / self.half_life)

    cdef double worth(self, double time) noexcept nogil:
        """What a weight of 1 at `time` is stored as. NaN stands for now."""
        if self.half_life == 0:
            return 1
        time = time if time == time else self.now
        return exp2(max((time - self.origin) / self.half_life, OLDEST))

    cdef int check_merge(self, Clock other) except -1:
        if self.counts and other.counts and self.counts != other.counts:
            raise MergeError("one model's half_life counts records, and the other's counts time")
        return 0

    cdef (double, double) merge(self, Clock other) noexcept:
        """Returns what to scale this model's statistics by, and the other's."""
        if self.counts == NOTHING_YET:
            self.counts, self.now, self.origin = other.counts, other.now, other.origin
        elif other.counts == RECORDS:
            return 1, self.worth(self.now) / other.worth(other.now)
        elif other.counts == TIME:
            self.now = max(self.now, other.now)
            return (
                self.move_origin(other.origin),
                exp2(min(other.origin - self.origin, 0.0) / self.half_life),
            )
        return 1, 1

    @property
    def counting(self):
        """What the half-life is in: "records" or "time", or None before the first record."""
        return CLOCKS[self.counts]

    def rewind(self, double time):
        """Set `now` back. The origin moves with it, so every stored weight keeps its worth."""
        if self.counts == TIME and -MAX_VALUE <= time < self.now:
            self.now, self.origin = time, time - (self.now - self.origin)

    def state(self):
        if self.counts == NOTHING_YET:
            return None
        return {
            "counts": self.counting, "now": self.now, "origin": self.origin,
            "unit": self.worth(self.now),
        }

    def restore(self, state):
        if state is None:
            return
        self.counts, self.now, self.origin = (
            CLOCKS.index(state["counts"], 1), state["now"], state["origin"]
        )
        if not (
            self.half_life and fabs(self.now) <= MAX_VALUE
            and fabs(self.now - self.origin) <= 2 * SPAN * self.half_life
        ):
            raise ValueError("its clock is out of range")
