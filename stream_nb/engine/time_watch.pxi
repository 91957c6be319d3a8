# Notices when the times and the half-life leave a model with next to nothing.


cdef enum:
    # In half-lives.
    LONG_STEP = 2
    WEIGHTLESS_AGE = 10  # a record then counts for a thousandth
    LEAST_JUMP = 1000

cdef enum:
    JUMP_RATIO = 100  # to all the time before: nights and weekends are no jumps
    PATIENCE = 10  # records


@cython.final
cdef class TimeWatch:
    def __cinit__(self, Clock clock not None, Classes classes not None):
        self.clock, self.classes = clock, classes

    cdef int see(self, double time) except -1 nogil:
        """Call before the clock takes in a record's time."""
        if self.clock.counts != TIME:
            return 0
        cdef double step = (time - self.clock.now) / self.clock.half_life
        self.weightless = self.weightless + 1 if step < -WEIGHTLESS_AGE else 0
        if self.weightless == PATIENCE:
            self.weightless = 0
            tell_of_weightless(self, time)
        if step <= 0:
            return 0
        if (
            step > LEAST_JUMP and step > JUMP_RATIO * self.elapsed and not self.sparseness
            and self.classes.total() > 1.5 * self.classes.unit
        ):
            tell_of_jump(self, time)
        self.elapsed += step
        self.sparseness = self.sparseness + 1 if step > LONG_STEP else max(self.sparseness - 1, 0)
        if self.sparseness == PATIENCE:
            self.sparseness = 1
            tell_of_half_life(self, time)
        return 0


cdef str longer_half_life(double half_life):
    days = half_life if 1 <= half_life <= 365 else 7
    return f"Timestamps count in seconds: for {days:g} days, give the half-life as {days:g}d"


cdef int tell_of_jump(TimeWatch watch, double time) except -1 with gil:
    watch.classes.notices.tell(
        "time", None,
        f"the time {time:.15g} is far ahead of {watch.clock.now:.15g}, the latest before it. All "
        "that was learned has faded, and records with earlier times will weigh nothing. If the "
        "time is wrong, mend it and learn again, or learn through a Stream, which guards its clock",
    )
    return 0


cdef int tell_of_weightless(TimeWatch watch, double time) except -1 with gil:
    watch.classes.notices.tell(
        "time", None,
        f"{PATIENCE} records in a row weigh next to nothing: times such as {time:.15g} are many "
        f"half-lives before {watch.clock.now:.15g}, the latest learned. Either that time was wrong "
        f"or the half-life is too short. {longer_half_life(watch.clock.half_life)}",
    )
    return 0


cdef int tell_of_half_life(TimeWatch watch, double time) except -1 with gil:
    watch.classes.notices.tell(
        "half_life", None,
        f"the half-life is {watch.clock.half_life:g}, but the times are about "
        f"{time - watch.clock.now:g} apart, so only the last of them counts. "
        f"{longer_half_life(watch.clock.half_life)}",
    )
    return 0
