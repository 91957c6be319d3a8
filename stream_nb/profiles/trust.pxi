# Whether the corrected answers have been beating the model's own.
#
# Where one class is labelled sooner, a bias toward it looks like a gain until the other's labels
# come. So gains are gathered by cohorts of events, and count once a cohort's labels should be in.

cdef double TRUSTED_LEAD = 5, GREATEST_LEAD = 60  # in log likelihood
cdef double SMALLEST_COHORT = 10  # events
cdef double WAIT_MEMORY = 0.01  # the share of the latest label in its class's usual wait


cdef void note_wait(Trust* trust, int label, double wait) noexcept:
    """A class that turns out to be slow was missing from all that was judged so far."""
    cdef double* usual = &trust.waits[label % TIMED_CLASSES]
    if not usual[0] and wait > 2 * horizon_of(trust):
        trust.lead = 0
        memset(trust.gains, 0, sizeof(trust.gains))
    usual[0] += (wait - usual[0]) * (WAIT_MEMORY if usual[0] else 1)


cdef void credit(Trust* trust, double gain, double number, double events) noexcept:
    """Note the gain on the event with this number, whose label came after so many `events`."""
    cdef int cohort = 0
    while cohort < COHORTS - 1 and number >= trust.starts[cohort + 1]:
        cohort += 1
    trust.gains[cohort] += gain
    cdef double horizon = horizon_of(trust)
    for cohort in range(COHORTS - 1):
        if trust.starts[cohort + 1] <= events - horizon:
            count_cohort(trust, cohort)


cdef void follow_events(Trust* trust, double events) noexcept:
    """Begin a new cohort if one is due. Together they span about two horizons."""
    cdef double size = events - trust.starts[COHORTS - 1]
    cdef int cohort
    if size >= SMALLEST_COHORT and size >= 2 * horizon_of(trust) / COHORTS:
        count_cohort(trust, 0)
        for cohort in range(COHORTS - 1):
            trust.starts[cohort] = trust.starts[cohort + 1]
            trust.gains[cohort] = trust.gains[cohort + 1]
        trust.starts[COHORTS - 1], trust.gains[COHORTS - 1] = events, 0


cdef inline void count_cohort(Trust* trust, int cohort) noexcept:
    trust.lead = min(max(trust.lead + trust.gains[cohort], -GREATEST_LEAD), GREATEST_LEAD)
    trust.gains[cohort] = 0


cdef double horizon_of(const Trust* trust) noexcept:
    """This is the slowest class's usual wait, and as much again as it lags the quickest."""
    cdef double slowest = 0, quickest = INFINITY
    cdef int label
    for label in range(TIMED_CLASSES):
        if trust.waits[label]:
            slowest, quickest = max(slowest, trust.waits[label]), min(quickest, trust.waits[label])
    return 2 * slowest - min(quickest, slowest)
