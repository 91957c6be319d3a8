from libc.stdint cimport int32_t

from stream_nb.engine.core cimport TIE


cdef enum:
    NO_ANSWER = -1
    ABSTAINED = -2


cdef struct Outcome:
    # As OUTCOME in outcomes.py.
    double p_truth, confidence, p_first, p_second
    int32_t truth, likeliest, decided, majority, previous


cdef struct Rule:
    int32_t positive  # an index into the probabilities; -1 if there is no threshold to apply
    double threshold
    double min_probability


cdef inline int32_t likeliest_of(
    const double* probabilities, const int32_t* tie_order, int32_t count, int32_t barred
) noexcept nogil:
    """The first class within TIE of the best, apart from `barred`. If there is none, `barred`."""
    cdef int32_t place, other, first = barred
    cdef double best = 0
    for place in range(count):
        other = tie_order[place] if tie_order else place
        if other != barred:
            best = max(best, probabilities[other])
    for place in range(count - 1, -1, -1):  # Leaving early is a branch that cannot be foreseen.
        other = tie_order[place] if tie_order else place
        if other != barred:
            first = other if probabilities[other] >= best * (1 - TIE) else first
    return first


cdef inline int32_t decide(
    const Rule* rule,
    const double* probabilities,
    const int32_t* tie_order,
    int32_t count,
    int32_t likeliest,
) noexcept nogil:
    """The index of the class to answer with, or NO_ANSWER, or ABSTAINED.

    `tie_order` lists the indices of the `count` classes that may be chosen. NULL stands for
    all of them, in order.
    """
    cdef int32_t chosen = likeliest
    if likeliest < 0:
        return NO_ANSWER
    if rule.positive >= 0 and probabilities[rule.positive] >= rule.threshold:
        chosen = rule.positive
    elif likeliest == rule.positive:
        chosen = likeliest_of(probabilities, tie_order, count, rule.positive)
    return ABSTAINED if probabilities[chosen] < rule.min_probability else chosen
