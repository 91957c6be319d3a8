"""Features that take one of several values."""

cimport cython
from libc.stdint cimport int32_t

from stream_nb.families.block cimport push
from stream_nb.families.counts cimport CountBlock, terms_of
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columns cimport NO_CODE, Cells, read_cell, read_codes
from stream_nb.records.tiles cimport LEARN_ROWS, SCORE_ROWS, UNRESOLVED, Lane, Tile
from stream_nb.records.values cimport MISSING, Value
from stream_nb.stores.keys cimport ABSENT, Key, value_key
from stream_nb.stores.store cimport cell_at
from stream_nb.stores.table cimport mark_live
from stream_nb.stores.vectors cimport LANES, doubles, padded, vector_loop

from dataclasses import dataclass, field

from stream_nb.families.family import Family, buckets_setting, real_setting, whole_setting


@dataclass(frozen=True)
class Categorical(Family):
    """One of several values, modelled by a table of counts with `alpha` added to each.

    A feature is refused past `max_categories` values. `buckets` caps it by hashing instead.
    """

    alpha: float = 1
    buckets: int | None = field(default=None, kw_only=True)
    max_categories: int = field(default=100_000, kw_only=True)
    _takes = ("categories",)

    def __post_init__(self):
        self._set(
            alpha=real_setting("alpha", self.alpha),
            buckets=buckets_setting(self.buckets),
            max_categories=whole_setting("max_categories", self.max_categories),
        )

    def _block(self, name, classes):
        return CategoricalBlock(self, name, classes)


cdef vector_loop add_rows(
    const double* terms, Py_ssize_t classes, const int32_t* rows, Py_ssize_t count, doubles sums
) noexcept nogil:
    """Add one column's terms to LANES sums for each record."""
    cdef Py_ssize_t i, lane
    cdef const double* own
    for i in range(count):
        own = terms + rows[i] * classes
        for lane in range(LANES):
            sums[i * LANES + lane] += own[lane]


@cython.final
cdef class CategoricalBlock(CountBlock):
    cdef Buffer spelling, sums

    def __cinit__(self):
        self.spelling, self.sums = Buffer(), Buffer()
        self.set_limit(
            self.family.max_categories,
            "is past the limit of {limit} categories. If the feature is an id, use Ignore(); if "
            "it is free text, Text(); or else Categorical(buckets=...) or a higher max_categories",
        )

    cdef inline int value_row(
        self, int32_t feature, const Value* value, bint learning
    ) except -1 nogil:
        cdef Key key
        value_key(value, feature, &key, self.spelling, learning)
        return self.count_row(&key, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        cdef int32_t count_row = self.value_row(row, value, learning)
        return push(self, count_row, row, 1) if count_row != ABSENT else 0

    cdef bint takes_lane(self, const Cells* cells, bint learning) noexcept:
        return learning or self.terms.data != NULL

    cdef int value_rows(
        self, Lane* lane, const Tile* tile, bint learning, int32_t* rows
    ) except -1 nogil:
        """The row of each of a column's cells, or ABSENT."""
        cdef int32_t code, row
        cdef Value value
        cdef Py_ssize_t i
        read_codes(lane.cells, tile.start, tile.count, rows)
        for i in range(tile.count):
            code = rows[i]
            row = lane.memo[code] if code != NO_CODE else UNRESOLVED
            if row == UNRESOLVED:
                read_cell(lane.cells, tile.start + i, &value)
                row = ABSENT if value.kind == MISSING else (
                    self.value_row(lane.feature, &value, learning)
                )
                if code != NO_CODE:
                    lane.memo[code] = row
            rows[i] = row
        return 0

    cdef int add_lanes(self, Lane* lanes, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t rows[LEARN_ROWS]
        cdef Py_ssize_t i, j, width = self.counts.store.width
        cdef double weight
        cdef double* counts
        cdef double* totals
        for j in range(count):
            self.value_rows(lanes + j, tile, True, rows)
            counts = cell_at(self.counts.store, 0, 0)
            totals = cell_at(self.features.store, lanes[j].feature, 0)
            for i in range(tile.count):
                weight = tile.weights[i] if tile.weights else 1
                if rows[i] != ABSENT and weight > 0:
                    if counts[rows[i] * width + tile.labels[i]] == 0:
                        mark_live(self.counts, rows[i])
                        mark_live(self.features, lanes[j].feature)
                    counts[rows[i] * width + tile.labels[i]] += weight
                    totals[tile.labels[i]] += weight
        return 0

    cdef int score_lanes(self, Lane* lanes, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t rows[SCORE_ROWS]
        cdef Py_ssize_t classes = self.classes.count, i, j, first, label
        reserve(self.sums, padded(classes) * SCORE_ROWS * sizeof(double))
        cdef double* sums = <double*>self.sums.data
        for i in range(padded(classes) * SCORE_ROWS):
            sums[i] = 0
        for j in range(count):
            self.value_rows(lanes + j, tile, False, rows)
            first = 0
            while first < classes:
                add_rows(
                    terms_of(self) + first, classes, rows, tile.count, sums + first * SCORE_ROWS
                )
                first += LANES
        for label in range(classes):
            first = label // LANES * LANES * SCORE_ROWS + label % LANES
            for i in range(tile.count):
                tile.scores[label * SCORE_ROWS + i] += sums[first + i * LANES]
        return 0
