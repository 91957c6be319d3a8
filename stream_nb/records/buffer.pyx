"""The one owner of raw memory. Everything else borrows pointers from a Buffer."""

cimport cython
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memset


cdef int out_of_memory() except -1 with gil:
    raise MemoryError()


@cython.final
cdef class Buffer:
    """Bytes that grow without the GIL. New bytes are zero, and growing may move `data`."""

    def __dealloc__(self):
        free(self.data)

    cdef int grow(self, Py_ssize_t nbytes) except -1 nogil:
        nbytes = max(nbytes, self.nbytes + self.nbytes // 2)
        cdef void* grown = realloc(self.data, nbytes) if self.data else calloc(nbytes, 1)
        if grown == NULL:
            return out_of_memory()
        if self.nbytes:
            memset(<char*>grown + self.nbytes, 0, nbytes - self.nbytes)
        self.data, self.nbytes = grown, nbytes
        return 0

    cdef void release(self) noexcept nogil:
        free(self.data)
        self.data, self.nbytes = NULL, 0
