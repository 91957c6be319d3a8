# A lock that costs next to nothing until two threads meet, because the GIL guards its fields.


@cython.final
cdef class Lock:
    def __cinit__(self):
        self.gate = PyThread_allocate_lock()
        if self.gate == NULL:
            raise MemoryError()
        PyThread_acquire_lock(self.gate, WAIT_LOCK)

    def __dealloc__(self):
        if self.gate != NULL:
            PyThread_release_lock(self.gate)
            PyThread_free_lock(self.gate)

    cdef int wait(self) except -1:
        if self.holder == <unsigned long>PyThread_get_thread_ident():
            raise RuntimeError(
                "the model was called from within one of its own calls: by a key, a value or a "
                "signal handler"
            )
        self.waiting += 1
        with nogil:
            PyThread_acquire_lock(self.gate, WAIT_LOCK)
        self.waiting -= 1
        return 0

    def __enter__(self):
        acquire(self)

    def __exit__(self, *error):
        release(self)
