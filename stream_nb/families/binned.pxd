from libc.stdint cimport int32_t, int64_t

from stream_nb.families.block cimport Block
from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.bins cimport Bin, Grid
from stream_nb.stores.keys cimport ABSENT
from stream_nb.stores.store cimport Sums
from stream_nb.stores.table cimport Table


cdef enum:
    NO_FEATURE = -1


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
    cdef void count(
        self, int32_t feature, int32_t slot, int32_t label, double weight
    ) noexcept nogil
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


cdef inline Grid* grid_of(BinnedBlock block, int32_t feature) noexcept nogil:
    cdef Grid* grid = <Grid*>(<char*>block.grids.data + feature * block.grid_bytes)
    grid.bins = <Bin*>(grid + 1)
    return grid


cdef inline int32_t* slot_features(BinnedBlock block) noexcept nogil:
    return <int32_t*>block.slot_features.data


cdef inline void add_mapped(
    double* into, const double* counts, const int32_t* class_map, int32_t classes, double factor
) noexcept nogil:
    cdef int32_t label
    for label in range(classes):
        if class_map[label] != ABSENT:
            into[class_map[label]] += counts[label] * factor


cdef void move_rows(Buffer buffer, Py_ssize_t row_bytes, Table table, int32_t rows) noexcept
cdef int fade(object cells, double factor, double floor) except -1
