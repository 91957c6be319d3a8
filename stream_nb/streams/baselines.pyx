# cython: boundscheck=True
"""The two guesses that a model has to beat: the commonest label so far, and the latest."""

from libc.stdint cimport int32_t, int64_t


def fill_baselines(
    const int32_t[::1] truth,
    int32_t[:] majorities,
    int32_t[:] previous_labels,
    int64_t[::1] counts,
    int32_t majority,
    int32_t previous,
):
    """Write each guess as it stood before each record, and return both as they stand after."""
    cdef Py_ssize_t row
    for row in range(truth.shape[0]):
        majorities[row] = majority
        previous_labels[row] = previous
        if truth[row] >= 0:
            previous = truth[row]
            counts[previous] += 1
            if majority < 0 or counts[previous] > counts[majority]:
                majority = previous
    return majority, previous
