cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from stream_nb.records.buffer cimport Buffer
from stream_nb.records.values cimport Value, refuse


cdef extern from "stream_nb/vectors.h" nogil:
    void PREFETCH(const void* address)
    void PREFETCH_ONCE(const void* address)  # keeps it from pushing others out of the cache


cdef enum Storage:
    FLOAT64, FLOAT32, FLOAT16, LONG_DOUBLE
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BOOL_BYTES, BOOL_BITS
    STRINGS, LARGE_STRINGS, STRING_VIEWS, LISTS, LARGE_LISTS
    OBJECTS, NULLS


cdef enum:
    NO_CODE = -1  # the cell has no small code, and has to be read as a Value
    SMALL_CODES = 256  # whole numbers below this are their own code


ctypedef struct Span:
    const char* data
    Py_ssize_t size


ctypedef struct Cells:
    Storage storage
    int kind  # of every value present; 0 where the cells are objects of any kind
    Py_ssize_t length
    const char* data  # numbers, offsets, views, dictionary indices or object pointers
    Py_ssize_t stride
    Py_ssize_t first_bit  # of `validity`, and of BOOL_BITS
    const uint8_t* validity  # NULL if nothing is null
    const Span* heaps  # the bytes of strings
    Py_ssize_t heap_count
    Cells* dictionary
    Cells* items  # of lists


@cython.final
cdef class Column:
    cdef Cells cells
    cdef list owners  # whatever `cells` points into


cdef int read_cell(const Cells* cells, Py_ssize_t row, Value* value) except -1 nogil
cdef void read_numbers(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil
cdef void read_codes(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, int32_t* out
) noexcept nogil


cdef inline bint holds_plain_numbers(const Cells* cells) noexcept nogil:
    return cells.storage <= BOOL_BITS and cells.dictionary == NULL


cdef inline const double* numbers_at(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, double* copy
) noexcept nogil:
    """Plain numbers where they lie if they are adjacent doubles, or else read into `copy`."""
    if cells.storage == FLOAT64 and cells.stride == 8 and not (
        cells.validity or <size_t>cells.data % 8
    ):
        return <const double*>cells.data + start
    read_numbers(cells, start, count, copy)
    return copy


cdef inline void prefetch_cells(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count, Py_ssize_t column
) noexcept nogil:
    """Ask for cells ahead of their use. In an array that lies by row, each column takes a share."""
    cdef Py_ssize_t span = min(count, cells.length - start) * cells.stride
    cdef Py_ssize_t at = column * count * 8 % span if span > count * 8 else 0
    cdef Py_ssize_t stop = min(at + count * 8, span)
    while at < stop and start < cells.length:
        PREFETCH(cells.data + start * cells.stride + at)
        at += 64


cdef inline void stream_ahead(
    const Cells* cells, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Ask for as many cells as were just read, some way further on."""
    cdef Py_ssize_t at = (start + 512) * cells.stride
    cdef Py_ssize_t stop = min(start + 512 + count, cells.length) * cells.stride
    while at < stop and 0 < cells.stride <= 8:
        PREFETCH_ONCE(cells.data + at)
        at += 64


cdef inline Py_ssize_t code_count(const Cells* cells) noexcept nogil:
    """How many codes `read_codes` can give."""
    return cells.dictionary.length if cells.dictionary else SMALL_CODES


cdef inline int64_t read_index(const Cells* cells, Py_ssize_t row) noexcept nogil:
    """An entry of a column of int32 or int64 positions."""
    cdef int32_t narrow
    cdef int64_t wide
    if cells.storage == INT32:
        memcpy(&narrow, cells.data + row * cells.stride, 4)
        return narrow
    memcpy(&wide, cells.data + row * cells.stride, 8)
    return wide


cdef enum:
    LEARN_ROWS = 1024  # enough to spread the cost of folding a tile into the statistics
    SCORE_ROWS = 128  # few enough to keep a tile and its scores in the first-level cache
    MIN_TILED_ROWS = 512  # a shorter batch is not worth setting up tiling for
    UNRESOLVED = -3


ctypedef struct Tiled:
    # A column that a block takes whole tiles of, rather than cell by cell.
    const Cells* cells
    int32_t feature  # its row in the block
    int32_t* memo  # for the block's use: an entry per code, at first UNRESOLVED


ctypedef struct Tile:
    Py_ssize_t start
    Py_ssize_t count
    const int32_t* labels  # when learning
    const double* weights  # NULL if they are all 1
    double* scores  # SCORE_ROWS for each class; or, in a replay, the classes for each record


cdef enum:
    # Besides a column's number, what can be at fault in a row.
    THE_RECORD = -1
    THE_LABEL = -2
    THE_WEIGHT = -3
    THE_TIME = -4

    HAS_HOLES = 128  # in a sparse column's kind: what is not stored is missing, rather than 0


@cython.final
cdef class Batch:
    cdef readonly Py_ssize_t start, length  # which of the caller's rows these are
    cdef readonly object names  # of the dense columns, then of the sparse ones
    cdef Py_ssize_t dense, width
    cdef list columns
    cdef Buffer pointers  # to the Cells of each dense column, and then of each pool
    cdef Column row_starts, places, numbers  # the sparse columns, by row; None if there are none
    cdef const uint8_t[::1] sparse_kinds
    cdef list pools  # None where the sparse columns are those of a matrix
    cdef const int32_t[::1] pool_of  # by sparse column; negative for one of plain numbers
    cdef Column labels, weights, times  # None where not given
    # Where a loop has got to, so that a refusal can say what was refused.
    cdef Py_ssize_t at_row, at_column
    cdef Value at_value


cdef inline const Cells* cells_of(Batch batch, Py_ssize_t column) noexcept nogil:
    return (<const Cells**>batch.pointers.data)[column]


cdef inline bint is_pooled(Batch batch, Py_ssize_t place) noexcept nogil:
    """Whether a sparse column's numbers are positions in a pool, which holds its values."""
    return batch.pools is not None and batch.pool_of[place] >= 0


cdef inline int read_pooled(
    Batch batch, Py_ssize_t place, double position, Value* value
) except -1 nogil:
    cdef const Cells* pool = cells_of(batch, batch.dense + batch.pool_of[place])
    if not 0 <= position < pool.length:
        return refuse("lies outside its pool, which is corrupt")
    return read_cell(pool, <Py_ssize_t>position, value)
