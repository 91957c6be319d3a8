from libc.stdint cimport int32_t, uint8_t

from stream_nb.families.block cimport Block, Entry
from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.keys cimport Key
from stream_nb.stores.tables cimport Table


ctypedef struct Counted:
    # One value of a feature, in all of the classes or in some.
    const double* counts
    const double* totals
    Py_ssize_t classes
    int32_t owner


cdef class CountBlock(Block):
    cdef Table counts
    cdef double alpha
    cdef int32_t buckets  # 0 unless values are hashed
    cdef Py_ssize_t promised  # entries staged for learning since any were learned or refused
    # While a batch is scored: the logarithm of every row's ratios. Of a sparse table, only those
    # of the common rows, and `term_rows` then has each one's place among them, plus 1.
    cdef Buffer terms, term_rows
    cdef Buffer positions, common

    cdef int count_row(self, Key* key, bint learning) except -1 nogil
    cdef int squash(self) except -1 nogil
    cdef int recount(self, int32_t owner, const double* kept) except -1
    cdef void likelihoods(self, const Counted* value, double* out) noexcept nogil
    cdef void ratios(self, const Counted* value, double* out) noexcept nogil
    cdef void empty_ratios(self, const Counted* zeros, double* out) noexcept nogil
    cdef double filled_ratios(
        self, const Counted* filled, const int32_t* labels, const double* empty, double* out
    ) noexcept nogil
    cdef int score_entries(
        self, const Entry* entries, Py_ssize_t count, double* scores
    ) except -1 nogil
    cdef tuple source_of(self, int32_t row)


cdef inline bint has_breaks(const char* text, Py_ssize_t size, int enough) noexcept nogil:
    """A break is white space, or a character from the scripts that do without it."""
    cdef Py_ssize_t i
    for i in range(size):
        if <uint8_t>text[i] <= 0x20 or <uint8_t>text[i] >= 0xE0:
            enough -= 1
            if enough == 0:
                return True
    return False


cdef void add_all_terms(
    const double* terms, Py_ssize_t classes, const Entry* entries, Py_ssize_t count, double* scores
) noexcept nogil
