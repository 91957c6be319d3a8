# The decision rule of counting.pxd, for Python. Probabilities come in tie order.


def decide_rows(const double[:, :] probabilities, Rule rule):
    """Return each row's answer, as the index of a column or else ABSTAINED."""
    cdef Py_ssize_t row
    cdef int32_t place, count = probabilities.shape[1]
    cdef double[::1] one = np.empty(count)
    decisions = np.empty(probabilities.shape[0], np.int32)
    cdef int32_t[::1] out = decisions
    check(&rule, count)
    with nogil:
        for row in range(probabilities.shape[0]):
            for place in range(count):
                one[place] = probabilities[row, place]
            out[row] = answer_of(&rule, &one[0], count)
    return decisions


def decide_one(list probabilities not None, Rule rule):
    """Return one record's answer, as an index or else ABSTAINED."""
    cdef int32_t place, count = len(probabilities)
    check(&rule, count)
    cdef double* one = <double*>PyMem_Malloc(count * sizeof(double))
    if one == NULL:
        raise MemoryError
    try:
        for place in range(count):
            one[place] = probabilities[place]
        return answer_of(&rule, one, count)
    finally:
        PyMem_Free(one)


cdef int check(const Rule* rule, int32_t count) except -1:
    if max(rule.positive, 0) >= count:
        raise IndexError("there is no such class")
    return 0


cdef inline int32_t answer_of(const Rule* rule, const double* one, int32_t count) noexcept nogil:
    return decide(rule, one, NULL, count, likeliest_of(one, NULL, count, -1))
