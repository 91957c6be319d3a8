# A class's variance, and what it borrows when it has none: for Gaussian and JointGaussian alike.


cdef extern from *:
    const double LEAST_VARIANCE "1e-300"  # below this, squares have begun to underflow


cdef inline double degrees_of_freedom(const Moment* moment, double lost) noexcept nogil:
    """What M2 is divided by. `lost` is the weight that ddof takes."""
    # Fractions that add up to 2 must fall on one side of the step, however they round.
    return moment.weight - (lost if moment.weight >= (2 - 1e-9) * lost else 0)


cdef inline double variance_of(const Moment* moment, double lost) noexcept nogil:
    """0 where there is no spread."""
    cdef double weight = degrees_of_freedom(moment, lost)
    return moment.m2 / weight if moment.m2 > LEAST_VARIANCE * weight else 0


cdef inline double borrowed_variance(const Moment* own, double pooled, double unit) noexcept nogil:
    """A class with no spread takes a share of that over all classes: less as its weight grows."""
    return max(pooled / (1 + own.weight / unit), LEAST_VARIANCE)


cdef inline const Moment* centre_of(const Moment* own, const Moment* pooled) noexcept nogil:
    """A class with no observation borrows the mean too."""
    return own if own.weight else pooled
