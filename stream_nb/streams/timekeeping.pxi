# A stream's clock, which follows a real gap in time but not a wrong timestamp.
#
# The two look alike when they come, so a time far ahead is not believed until more records agree.


cdef enum:
    WITNESSES = 10  # records that it takes to move the clock a long way, forward or back


cdef enum Change:
    NO_CHANGE
    SUSPECTED  # the record is the first of those that lie far ahead
    REFUTED  # the stream went on where it was, so their times are wrong
    CONFIRMED  # the gap is real, and the clock has crossed it
    REWOUND  # the clock itself had been set by wrong times, and has gone back


cdef struct Run:
    # Consecutive records far behind the clock, and the span of the first WITNESSES of them.
    int64_t length
    double earliest
    double latest


cdef double USUAL_STEPS = 50  # a jump of more than this many, and past the horizon, is in doubt
# A few records say little of the usual step, so at first a longer jump is believed.
cdef double YOUNG_HORIZONS = 100, YOUNG_SECONDS = 3 * 86_400
cdef int64_t SETTLED = 100  # records, after which a stream is no longer young
cdef double PACE_RECORDS = 64
cdef double LEAST_TIMESTAMP = 1e8  # seconds since 1970


@cython.final
cdef class Timekeeper:
    """`horizon` is the longest jump that does no harm. With none, there is no clock to keep."""

    cdef readonly double now
    cdef double horizon, pace, before_gap
    cdef int64_t seen, support
    cdef double suspects[WITNESSES]
    cdef readonly int suspect_count
    cdef Run behind

    def __cinit__(self, double horizon, double now=NAN):
        self.horizon, self.now, self.pace, self.before_gap = horizon, now, NAN, INFINITY
        self.support = WITNESSES if now == now else 0

    cdef Change note(self, double time) noexcept nogil:
        if time != time or self.horizon == INFINITY:
            return NO_CHANGE
        if self.now != self.now:
            self.now = time
        self.seen += 1
        if time < self.now - 2 * self.horizon:
            return self.note_behind(time)
        self.behind.length = 0
        if time - self.now > self.reach():
            return self.note_ahead(time)
        self.support += 1
        # A record that comes out of order says nothing of a gap.
        if time < self.now:
            return NO_CHANGE
        self.note_step(time - self.now)
        self.now = time
        cdef Change change = REFUTED if self.suspect_count else NO_CHANGE
        self.suspect_count = 0
        return change

    cdef double reach(self) noexcept nogil:
        cdef double least = self.horizon
        if self.seen <= SETTLED:
            least = max(4 * least, min(YOUNG_HORIZONS * least, YOUNG_SECONDS))
        return max(least, USUAL_STEPS * self.pace) if self.pace == self.pace else least

    cdef double trusted_now(self) noexcept nogil:
        """What to age events by. A clock that rests on few records may yet be set back."""
        return self.behind.latest if self.is_young_and_behind() else self.now

    cdef bint is_young_and_behind(self) noexcept nogil:
        return (
            self.behind.length > 0 and self.support < WITNESSES
            and self.now - self.behind.latest > WITNESSES * self.horizon
        )

    cdef double in_seconds(self, double time) noexcept nogil:
        """A timestamp that is near the clock only in a smaller unit was written in that unit."""
        cdef double scaled = time
        if self.now > LEAST_TIMESTAMP:
            while 2 * self.now < scaled < 1e10 * self.now:
                scaled /= 1000
        return scaled if fabs(scaled - self.now) < self.now / 100 else time

    cdef void note_step(self, double step) noexcept nogil:
        if step > 0 or self.seen > SETTLED:
            self.pace = (
                step if self.pace != self.pace
                else self.pace + (step - self.pace) / min(<double>self.seen, PACE_RECORDS)
            )

    cdef Change note_ahead(self, double time) noexcept nogil:
        cdef int place = self.suspect_count
        while place and self.suspects[place - 1] > time:
            self.suspects[place] = self.suspects[place - 1]
            place -= 1
        self.suspects[place] = time
        self.suspect_count += 1
        if self.suspect_count < WITNESSES:
            return SUSPECTED if self.suspect_count == 1 else NO_CHANGE
        return self.believe()

    cdef Change believe(self) noexcept nogil:
        """Some witnesses may be wrong too: go to the middle one, and on while they are near."""
        cdef int place = (self.suspect_count - 1) // 2, last = self.suspect_count - 1
        cdef double gap = self.suspects[place] - self.now
        while place < last and self.suspects[place + 1] - self.suspects[place] <= gap:
            place += 1
        self.note_step(self.reach())
        # Gaps that come hard on each other, as among times in the wrong unit, count as one.
        if self.support > SETTLED or self.before_gap == INFINITY:
            self.before_gap, self.support = self.now, 0
        self.now, self.suspect_count = self.suspects[place], 0
        self.support += WITNESSES
        return CONFIRMED

    cdef Change note_behind(self, double time) noexcept nogil:
        """Old records are ordinary. They move the clock only if it rests on fewer than they are."""
        if self.behind.length == 0:
            self.behind = Run(0, time, time)
        self.behind.length += 1
        if self.behind.length <= WITNESSES:
            self.behind.earliest = min(self.behind.earliest, time)
            self.behind.latest = max(self.behind.latest, time)
        cdef double span = self.behind.latest - self.behind.earliest
        cdef int64_t enough = 3 if self.is_young_and_behind() else WITNESSES
        if not (
            self.behind.length >= max(enough, self.support + 1)
            and self.now - self.behind.latest > WITNESSES * span
            and (self.support < WITNESSES or self.behind.earliest >= self.before_gap)
        ):
            return NO_CHANGE
        self.now, self.before_gap = time, INFINITY
        self.pace = span / min(self.behind.length, <int64_t>WITNESSES)
        self.support, self.behind.length, self.suspect_count = self.behind.length, 0, 0
        return REWOUND

    def is_gap_likely(self):
        """For the end of a stream. Only in a short one can a few last times outweigh the rest."""
        return self.seen <= SETTLED and self.suspect_count > (self.seen > 3)

    def state(self):
        numbers = {"now": self.now, "pace": self.pace, "before_gap": self.before_gap}
        return {name: number for name, number in numbers.items() if math.isfinite(number)} | {
            "seen": self.seen,
            "support": self.support,
            "suspects": [self.suspects[place] for place in range(self.suspect_count)],
            "behind": self.behind,
        }

    def restore(self, dict state not None):
        if self.horizon == INFINITY:
            return
        self.now, self.pace = state.get("now", self.now), state.get("pace", NAN)
        self.before_gap = state.get("before_gap", INFINITY)
        self.seen, self.support, self.behind = state["seen"], state["support"], state["behind"]
        if len(state["suspects"]) >= WITNESSES or self.seen < 0 or self.pace < 0 or (
            "now" in state and not isfinite(self.now)
        ):
            raise ValueError("the clock is out of range")
        for self.suspect_count, time in enumerate(state["suspects"], 1):
            self.suspects[self.suspect_count - 1] = time
