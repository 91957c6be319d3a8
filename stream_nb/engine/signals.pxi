# Ctrl-C, for loops that run without the GIL.


cdef inline int check_signals(double* due) except -1 nogil:
    """Run Python's handlers ten times a second: each turn may have to wait for the GIL.

    `due` starts as 0. True if it was time.
    """
    cdef double now = monotonic()
    if now < due[0]:
        return False
    if due[0]:
        with gil:
            PyErr_CheckSignals()
    due[0] = now + 0.1
    return True
