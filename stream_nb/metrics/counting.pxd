from libc.stdint cimport int32_t


cdef enum:
    NO_ANSWER = -1
    ABSTAINED = -2


cdef struct Rule:
    int32_t positive  # an index into the probabilities; -1 if there is no threshold to apply
    double threshold
    double min_probability


cdef inline int32_t decide(
    const Rule* rule,
    const double* probabilities,
    const int32_t* tie_order,
    int32_t count,
    int32_t likeliest,
) noexcept nogil:
    """The index of the class to answer with, or NO_ANSWER, or ABSTAINED.

    `tie_order` lists the indices of the `count` classes that may be chosen.
    """
    cdef int32_t place, other, chosen = likeliest
    if likeliest < 0:
        return NO_ANSWER
    if rule.positive >= 0 and probabilities[rule.positive] >= rule.threshold:
        chosen = rule.positive
    elif likeliest == rule.positive:
        for place in range(count):
            other = tie_order[place]
            if other != rule.positive and (
                chosen == rule.positive or probabilities[other] > probabilities[chosen] * (1 + 1e-9)
            ):
                chosen = other
    return ABSTAINED if probabilities[chosen] < rule.min_probability else chosen
