cimport cython
from libc.stdint cimport int32_t, int64_t

from stream_nb.families.block cimport Block
from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.tables cimport Sums, Table


ctypedef struct Bin:
    int64_t code  # the bits of its edge nearer to 0, negated below 0, so codes sort as numbers do
    int32_t slot  # where its counts are


ctypedef struct Grid:
    int32_t level  # at 0, every double has a bin of its own
    int32_t count
    int32_t hint  # the place that was last scored, which is likely to be learned next
    Bin* bins  # those occupied, in order. Set by whoever lends the grid


cdef class BinnedBlock(Block):
    cdef int32_t most_bins
    cdef Buffer grids  # by feature: a Grid, then room for its bins
    cdef Py_ssize_t grid_bytes
    cdef Sums counts  # by slot
    cdef Buffer slot_features, free_slots
    cdef int32_t slot_count, free_count  # slots ever handed out, and those of them given back
    cdef Buffer slot_map  # in a merge, the slot here of each of the other block's

    cdef int reserve_slots(self, Py_ssize_t more) except -1 nogil
    cdef int32_t claim_slot(self, int32_t feature) noexcept nogil
    cdef void release_slot(self, int32_t slot) noexcept nogil
    cdef void fold_slot(self, int32_t slot, int32_t into) noexcept nogil
    cdef void regrid(self, Grid* grid, int32_t level) noexcept nogil
    cdef int32_t claim_bin(self, int32_t feature, int64_t code) noexcept nogil
    cdef int32_t find_bin(self, int32_t feature, int64_t code) noexcept nogil
    cdef int check_slot(self, int32_t feature, int32_t slot, int32_t label, double weight) except -1
    cdef void uncount(self, int32_t feature, int32_t slot, int32_t label, double weight) noexcept
    cdef void sweep(self, int32_t feature) noexcept nogil
    cdef void sweep_all(self) noexcept nogil
    cdef Py_ssize_t slots_wanted(self, BinnedBlock other) except -1
    cdef int map_slots(self, BinnedBlock other) except -1
    cdef int absorb_slots(
        self, BinnedBlock source, const int32_t* class_map, double factor
    ) except -1
    cdef int restore_bins(self, Table levels, Table bins) except -1
    cdef void likelihoods(self, int32_t feature, int32_t place, double* out) noexcept nogil
    cdef list values_of(self, int32_t feature)


cdef inline int32_t* slot_features(BinnedBlock block) noexcept nogil:
    return <int32_t*>block.slot_features.data


@cython.final
cdef class HistogramBlock(BinnedBlock):
    cdef double alpha

    cdef const double* score_each(self) except NULL nogil
