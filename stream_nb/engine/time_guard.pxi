# The guard for records that come in order, which follows a real gap but not a wrong timestamp.
#
# The two look alike when they come, so a time far ahead is not believed until more records agree.
# Shards have no order, and shards/times.py judges theirs by the same thresholds.


cdef double USUAL_STEPS = 50  # a jump of more than this many, and past the tolerance, is in doubt
# A few records say little of the usual step, so at first a longer jump is believed.
cdef double YOUNG_TOLERANCES = 100, YOUNG_SECONDS = 3 * 86_400
cdef int64_t SETTLED = 100  # records, after which a stream is no longer young

GAP_QUORUM, PACE_STEPS, HARMLESS_HALF_LIVES = QUORUM, PACE_RECORDS, TOLERATED_HALF_LIVES


cpdef double longest_usual_step(double tolerance, double pace, int64_t seen) noexcept nogil:
    """A longer step is in doubt. `pace` is the mean of the latest steps, or NaN."""
    if seen <= SETTLED:
        tolerance = max(4 * tolerance, min(YOUNG_TOLERANCES * tolerance, YOUNG_SECONDS))
    return max(tolerance, USUAL_STEPS * pace) if pace == pace else tolerance


@cython.final
cdef class TimeGuard:
    """`tolerance` is the longest jump that does no harm. If it is infinite, nothing is judged.

    The first `trusted` records are believed, however far they jump.
    """

    def __cinit__(self, double tolerance, bint counts_seconds, int64_t trusted=0):
        self.tolerance, self.counts_seconds, self.trusted = tolerance, counts_seconds, trusted
        self.now, self.pace, self.before_gap = NAN, NAN, INFINITY

    cdef void follow(self, double now) noexcept nogil:
        """Go on from a time that was reached elsewhere, as by a snapshot or a merge."""
        self.now, self.support, self.suspect_count = now, max(self.support, <int64_t>QUORUM), 0

    cdef double in_own_unit(self, double time) noexcept nogil:
        return in_clock_unit(time, self.now, self.counts_seconds)

    cdef Verdict note(self, double time) noexcept nogil:
        if time != time or self.tolerance == INFINITY:
            return NO_CHANGE
        if self.now != self.now:
            self.now = time
        self.seen += 1
        if time < self.now - 2 * self.tolerance:
            return self.note_behind(time)
        self.behind.length = 0
        if time - self.now > self.reach():
            if self.seen > self.trusted:
                return self.note_ahead(time)
            self.support = 0
        self.support += 1
        # A record that comes out of order says nothing of a gap.
        if time < self.now:
            return NO_CHANGE
        self.note_step(time - self.now)
        self.now = time
        cdef Verdict verdict = REFUTED if self.suspect_count else NO_CHANGE
        self.suspect_count = 0
        return verdict

    cdef double reach(self) noexcept nogil:
        return longest_usual_step(self.tolerance, self.pace, self.seen)

    cdef double trusted_now(self) noexcept nogil:
        """What to age events by. A clock that rests on few records may yet be set back."""
        return self.behind.latest if self.is_young_and_behind() else self.now

    cdef bint is_young_and_behind(self) noexcept nogil:
        return (
            self.behind.length > 0 and self.support < QUORUM
            and self.now - self.behind.latest > QUORUM * self.tolerance
        )

    cdef void note_step(self, double step) noexcept nogil:
        if step > 0 or self.seen > SETTLED:
            self.pace = (
                step if self.pace != self.pace
                else self.pace + (step - self.pace) / min(self.seen, <int64_t>PACE_RECORDS)
            )

    cdef Verdict note_ahead(self, double time) noexcept nogil:
        cdef int place = self.suspect_count
        while place and self.suspects[place - 1] > time:
            self.suspects[place] = self.suspects[place - 1]
            place -= 1
        self.suspects[place] = time
        self.suspect_count += 1
        if self.suspect_count < QUORUM:
            return SUSPECTED if self.suspect_count == 1 else NO_CHANGE
        return self.believe()

    cdef Verdict believe(self) noexcept nogil:
        """Some suspects may be wrong too: go to the middle one, and on while they are near."""
        cdef int place = (self.suspect_count - 1) // 2, last = self.suspect_count - 1
        cdef double gap = self.suspects[place] - self.now
        while place < last and self.suspects[place + 1] - self.suspects[place] <= gap:
            place += 1
        self.note_step(self.reach())
        # Gaps that come hard on each other, as among times in the wrong unit, count as one.
        if self.support > SETTLED or self.before_gap == INFINITY:
            self.before_gap, self.support = self.now, 0
        self.now, self.suspect_count = self.suspects[place], 0
        self.support += QUORUM
        return CONFIRMED

    cdef Verdict note_behind(self, double time) noexcept nogil:
        """Old records are ordinary. They move the clock only if it rests on fewer than they are."""
        if self.behind.length == 0:
            self.behind = Stragglers(0, time, time)
        self.behind.length += 1
        if self.behind.length <= QUORUM:
            self.behind.earliest = min(self.behind.earliest, time)
            self.behind.latest = max(self.behind.latest, time)
        cdef double span = self.behind.latest - self.behind.earliest
        cdef int64_t enough = max(3, self.trusted) if self.is_young_and_behind() else QUORUM
        cdef bint is_other_unit = 0 < ticks_per_second(time) < ticks_per_second(self.now)
        cdef bint is_outvoted = (
            self.behind.length >= max(enough, self.support + 1)
            and self.now - self.behind.latest > QUORUM * span
            and (self.support < QUORUM or self.behind.earliest >= self.before_gap)
        )
        if not (is_outvoted or (is_other_unit and self.support == 1)):
            return NO_CHANGE
        self.now, self.before_gap = time, INFINITY
        self.pace = span / min(self.behind.length, <int64_t>QUORUM)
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
        if self.tolerance == INFINITY:
            return
        self.now, self.pace = state.get("now", self.now), state.get("pace", NAN)
        self.before_gap = state.get("before_gap", INFINITY)
        self.seen, self.support, self.behind = state["seen"], state["support"], state["behind"]
        if len(state["suspects"]) >= QUORUM or self.seen < 0 or self.pace < 0 or (
            "now" in state and not isfinite(self.now)
        ):
            raise ValueError("the clock is out of range")
        for self.suspect_count, time in enumerate(state["suspects"], 1):
            self.suspects[self.suspect_count - 1] = time
