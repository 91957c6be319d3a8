# The family of features that are not modelled.


cdef class IgnoreBlock(Block):
    cdef int locate(self, Key* name, bint learning) except -1 nogil:
        return 0

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        return 0
