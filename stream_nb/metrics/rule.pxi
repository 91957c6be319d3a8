# The decision rule, over a batch.


@cython.boundscheck(True)
def decide_rows(const double[:, ::1] probabilities, const int32_t[::1] likeliest, Rule rule):
    """The columns are in tie order."""
    cdef Py_ssize_t row
    cdef int32_t count = probabilities.shape[1]
    cdef int32_t[::1] order = np.arange(count, dtype=np.int32)
    decisions = np.full(likeliest.shape[0], NO_ANSWER, np.int32)
    cdef int32_t[::1] out = decisions
    for row in range(likeliest.shape[0]):
        if max(likeliest[row], rule.positive) >= count:
            raise IndexError("there is no such class")
        if likeliest[row] >= 0:
            out[row] = decide(&rule, &probabilities[row, 0], &order[0], count, likeliest[row])
    return decisions
