cimport cython

from stream_nb.engine.engine cimport Engine
from stream_nb.families.block cimport Block
from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.keys cimport Key


ctypedef struct Item:
    Key name
    double number  # of a category, its hash
    bint is_known  # the plain engine has learned this feature, or this category


@cython.final
cdef class BlockList:
    cdef readonly list blocks
    cdef Buffer pointers  # to the same, for use without the GIL
    cdef Py_ssize_t count


@cython.final
cdef class Record:
    cdef readonly Engine plain
    cdef readonly Block numbers
    cdef readonly BlockList categories, words
    cdef Buffer items  # the numbers, then the categories
    cdef Py_ssize_t number_count, item_count
    cdef Buffer trace
    cdef Py_ssize_t trace_length

    cdef int collect(self) except -1 nogil
    cdef bint retrace(self) except -1 nogil
    cdef Py_ssize_t width(self, bint with_categories) noexcept nogil


cdef inline void* block_in(BlockList blocks, Py_ssize_t place) noexcept nogil:
    return (<void**>blocks.pointers.data)[place]
