# Forgetting, done lazily: rather than shrink the past, each record counts for more than the last.
#
# A record at time t is stored with weight 2 ** ((t - origin) / half_life). Every SPAN half-lives
# the origin catches up, and only then are the statistics scaled.


cdef double SPAN = 16
cdef double OLDEST = -300  # half-lives; anything older is stored as if it were this old

CLOCKS = (None, "records", "time")
EPOCH = datetime.datetime(1970, 1, 1)


def to_seconds(moment):
    """A datetime, date or duration as seconds, or else None. No time zone means UTC."""
    if isinstance(moment, np.datetime64):
        moment = moment - np.datetime64(0, "s")
    elif isinstance(moment, datetime.datetime):
        moment = moment - EPOCH.replace(tzinfo=moment.tzinfo and datetime.UTC)
    elif isinstance(moment, datetime.date):
        moment = moment - EPOCH.date()
    if isinstance(moment, np.timedelta64):
        return float(moment / np.timedelta64(1, "s"))
    return moment.total_seconds() if isinstance(moment, datetime.timedelta) else None


cdef int read_time(const Value* value, double* time) except -1 nogil:
    if value.kind & NUMBERS and fabs(value.number) <= MAX_VALUE:
        time[0] = value.number
        return 0
    if value.kind == OTHER:
        with gil:
            seconds = to_seconds(python_value(value))
            if seconds is not None:
                time[0] = seconds
                return 0
    if value.kind == MISSING:
        return refuse("is missing")
    return refuse("is not a finite number or a datetime")


@cython.final
cdef class Clock:
    def __cinit__(self, half_life):
        self.half_life = half_life or 0

    cdef int check(self, bint has_time) except -1 nogil:
        if self.counts == (RECORDS if has_time else TIME):
            with gil:
                raise RecordError(
                    "t was given, but this model's half_life counts records: its first had no t"
                    if has_time else
                    "t is missing, but this model's half_life counts time: its first record had t"
                )
        return 0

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
