# A record's time as a number, and the unit that a timestamp is written in.


cdef double EARLIEST_TIMESTAMP = 1e8, LATEST_TIMESTAMP = 1e10  # in seconds: 1973 and 2286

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


cdef bint read_seconds(object moment, double* time) except -1:
    """Apart, since a Python variable would have every call of `read_time` take the GIL."""
    seconds = to_seconds(moment)
    if seconds is not None:
        time[0] = seconds
    return seconds is not None


cdef int read_time(const Value* value, double* time) except -1 nogil:
    if value.kind & NUMBERS and fabs(value.number) <= MAX_VALUE:
        time[0] = value.number
        return 0
    if value.kind == OTHER:
        with gil:
            if read_seconds(python_value(value), time):
                return 0
    if value.kind == MISSING:
        return refuse("is missing")
    return refuse("is not a finite number or a datetime")


cdef double ticks_per_second(double time) noexcept nogil:
    """A timestamp's size shows whether it counts s, ms, us or ns. Any other number gives 0."""
    cdef double ticks = 1
    while ticks < 1e9 and time >= LATEST_TIMESTAMP * ticks:
        ticks *= 1000
    return ticks if EARLIEST_TIMESTAMP * ticks <= time < LATEST_TIMESTAMP * ticks else 0


cdef double in_clock_unit(double time, double clock, bint counts_seconds) noexcept nogil:
    """Convert a timestamp that is written in a smaller unit than the clock, which may be NaN.

    Unless a duration has a unit, it is in that of the times, which need not be timestamps at all.
    So a time is then converted only if that brings it near the clock.
    """
    cdef double ticks = ticks_per_second(time)
    if ticks <= 1:
        return time
    cdef double scaled = time / max(ticks / max(ticks_per_second(clock), 1.0), 1.0)
    return scaled if counts_seconds or fabs(scaled - clock) < clock / 4 else time


def convert_times(const double[:] times, double clock, bint counts_seconds):
    """Give each time `in_clock_unit`."""
    converted = np.empty(len(times))
    cdef double[::1] view = converted
    cdef Py_ssize_t i
    for i in range(len(view)):
        view[i] = in_clock_unit(times[i], clock, counts_seconds)
    return converted


def units_of(const double[:] times):
    """Give the `ticks_per_second` of each time."""
    units = np.empty(len(times))
    cdef double[::1] view = units
    cdef Py_ssize_t i
    for i in range(len(view)):
        view[i] = ticks_per_second(times[i])
    return units
