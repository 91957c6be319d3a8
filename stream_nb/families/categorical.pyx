"""Features that take one of several values."""

cimport cython
from libc.stdint cimport int32_t

from stream_nb.families.block cimport push
from stream_nb.families.counts cimport CountBlock, terms_of
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columns cimport NO_CODE, Cells, prefetch_cells, read_cell, read_codes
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


cdef enum:
    STRIP = 32  # columns scored together, so that a record's sums stay in a register


cdef vector_loop add_rows(
    const double* terms, Py_ssize_t classes, const int32_t* rows, Py_ssize_t width,
    Py_ssize_t count, doubles sums,
) noexcept nogil:
    """Add the terms of `width` columns, whose rows are SCORE_ROWS apart, to LANES sums a record."""
    cdef Py_ssize_t i, j, lane
    cdef const double* own
    for i in range(count):
        for j in range(width):
            own = terms + rows[j * SCORE_ROWS + i] * classes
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
        self, Lane* lanes, Py_ssize_t column, const Tile* tile, bint learning, int32_t* rows
    ) except -1 nogil:
        """The row of each of a column's cells, or ABSENT."""
        cdef Lane* lane = lanes + column
        cdef int32_t* memo = lane.memo
        cdef int32_t code, row
        cdef Value value
        cdef Py_ssize_t i
        read_codes(lane.cells, tile.start, tile.count, rows)
        prefetch_cells(lane.cells, tile.start + tile.count, tile.count, column)
        for i in range(tile.count):
            code = rows[i]
            row = memo[code] if code != NO_CODE else UNRESOLVED
            if row == UNRESOLVED:
                read_cell(lane.cells, tile.start + i, &value)
                row = ABSENT if value.kind == MISSING else (
                    self.value_row(lane.feature, &value, learning)
                )
                if code != NO_CODE:
                    memo[code] = row
            rows[i] = row
        return 0

    cdef int add_lanes(self, Lane* lanes, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t rows[LEARN_ROWS]
        cdef Py_ssize_t i, j, width = self.counts.store.width
        cdef const int32_t* labels = tile.labels
        cdef const double* weights = tile.weights
        cdef double weight
        cdef double* counts
        cdef double* totals
        for j in range(count):
            self.value_rows(lanes, j, tile, True, rows)
            counts = cell_at(self.counts.store, 0, 0)
            totals = cell_at(self.features.store, lanes[j].feature, 0)
            for i in range(tile.count):
                weight = weights[i] if weights else 1
                if rows[i] != ABSENT and weight > 0:
                    if counts[rows[i] * width + labels[i]] == 0:
                        mark_live(self.counts, rows[i])
                        mark_live(self.features, lanes[j].feature)
                    counts[rows[i] * width + labels[i]] += weight
                    totals[labels[i]] += weight
        return 0

    cdef int score_lanes(self, Lane* lanes, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef int32_t rows[STRIP * SCORE_ROWS]
        cdef Py_ssize_t classes = self.classes.count, i, j, first, label
        reserve(self.sums, padded(classes) * SCORE_ROWS * sizeof(double))
        cdef double* sums = <double*>self.sums.data
        for i in range(padded(classes) * SCORE_ROWS):
            sums[i] = 0
        for j in range(count):
            self.value_rows(lanes, j, tile, False, rows + j % STRIP * SCORE_ROWS)
            first = 0 if j % STRIP == STRIP - 1 or j == count - 1 else classes
            while first < classes:
                add_rows(
                    terms_of(self) + first, classes, rows, j % STRIP + 1, tile.count,
                    sums + first * SCORE_ROWS,
                )
                first += LANES
        for label in range(classes):
            first = label // LANES * LANES * SCORE_ROWS + label % LANES
            for i in range(tile.count):
                tile.scores[label * SCORE_ROWS + i] += sums[first + i * LANES]
        return 0
