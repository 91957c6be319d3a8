cimport cython
from cpython.pythread cimport PyThread_get_thread_ident, PyThread_release_lock, PyThread_type_lock


@cython.final
cdef class Lock:
    cdef bint is_held
    cdef unsigned long holder
    cdef int waiting
    cdef PyThread_type_lock gate

    cdef int wait(self) except -1


cdef inline int acquire(Lock lock) except -1:
    if lock.is_held:
        lock.wait()
    lock.is_held, lock.holder = True, PyThread_get_thread_ident()
    return 0


cdef inline void release(Lock lock) noexcept:
    lock.holder = 0
    if lock.waiting:
        PyThread_release_lock(lock.gate)  # it stays held, and passes straight to one who waits
    else:
        lock.is_held = False
