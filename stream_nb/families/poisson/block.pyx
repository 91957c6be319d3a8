"""Counts of events."""

cimport cython
from libc.math cimport M_PI, fabs, lgamma, log, log1p
from libc.stdint cimport int32_t

from stream_nb.families.block cimport Block, Entry, entries_of, is_outlier, push, tell_of_outlier
from stream_nb.records.values cimport Value, check_count
from stream_nb.stores.keys cimport ABSENT, TEXT_KEY, Key, set_bytes, set_owner
from stream_nb.stores.tables cimport (
    Moment, Sums, Table, can_subtract, cell_at, is_live, locate, mark_live,
)

import numpy as np

from stream_nb.families.block import feature_table, not_learned, strongest


cdef inline double log_chance(double count, double rate, double log_factorial) noexcept nogil:
    cdef double gap = rate - count
    if count > 1e5 and fabs(gap) < count / 2:
        # The usual terms would cancel here. Stirling's series takes them out beforehand.
        return count * log1p(gap / count) - gap - log(2 * M_PI * count) / 2 - 1 / (12 * count)
    return count * log(rate) - rate - log_factorial


@cython.final
cdef class PoissonBlock(Block):
    """An entry's owner is its feature, and its row is that feature's total."""

    cdef Table totals

    def __cinit__(self):
        self.totals = Table("totals", Sums(), 1, "is a second total")
        self.set_tables(feature_table("weights", Sums()), self.totals)

    cdef int total_row(self, int32_t feature, bint learning) except -1 nogil:
        cdef Key key
        set_bytes(&key, TEXT_KEY, "total", 5)
        set_owner(&key, feature)
        return locate(self.totals, &key, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        check_count(value)
        return push(self, self.total_row(row, learning), row, value.number) if row != ABSENT else 0

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if weight * entry.amount > cell_at(self.totals.store, entry.row, label)[0]:
                self.examine(entry, weight)
            cell_at(self.features.store, entry.owner, label)[0] += weight
            mark_live(self.features, entry.owner)
            if weight * entry.amount > 0:
                cell_at(self.totals.store, entry.row, label)[0] += weight * entry.amount
                mark_live(self.totals, entry.row)
        return 0

    cdef int examine(self, Entry entry, double weight) except -1 nogil:
        """Real counts vary more than Poisson's, so their deviation is taken to be 1 + the rate."""
        cdef double held = self.features.store.row_weight(entry.owner)
        cdef double rate = self.overall_rate(entry.owner, entry.row)
        cdef Moment others = Moment(held, rate, 0, held * (1 + rate) ** 2)
        if is_outlier(entry.amount, weight, others, self.classes.unit):
            tell_of_outlier(self, entry.owner, entry.amount, True)
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if not (
                can_subtract(cell_at(self.features.store, entry.owner, label)[0], weight)
                and can_subtract(
                    cell_at(self.totals.store, entry.row, label)[0], weight * entry.amount
                )
            ):
                raise not_learned(self.name_of(&entry))
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            self.features.take(entry.owner, label, weight)
            self.totals.take(entry.row, label, weight * entry.amount)
        return 0

    cdef object name_of(self, const Entry* entry):
        return self.features.keys[entry.owner]

    cdef double overall_rate(self, int32_t feature, int32_t row) noexcept nogil:
        if row == ABSENT or not is_live(self.totals, row):
            return 0
        return self.totals.store.row_weight(row) / self.features.store.row_weight(feature)

    cdef double rate(
        self, int32_t feature, int32_t row, int32_t label, double overall
    ) noexcept nogil:
        cdef double weight = cell_at(self.features.store, feature, label)[0]
        cdef double total = cell_at(self.totals.store, row, label)[0]
        if total > 0 and weight > 0:
            return max(total / weight, 1e-300)
        return max(overall / (1 + weight / self.classes.unit), 1e-300)

    cdef int score(self, double* scores) except -1 nogil:
        cdef Entry entry
        cdef double overall, rate, factorial
        cdef int32_t label
        for entry in entries_of(self)[:self.entry_count]:
            overall, factorial = self.overall_rate(entry.owner, entry.row), lgamma(entry.amount + 1)
            if not overall:
                continue
            for label in range(self.classes.count):
                rate = self.rate(entry.owner, entry.row, label, overall)
                scores[label] += log_chance(entry.amount, rate, factorial)
        return 0

    def describe(self, name):
        cdef int32_t feature = self.features.keys.index(name), label
        cdef int32_t row = self.total_row(feature, False)
        cdef const double* weights = cell_at(self.features.store, feature, 0)
        return [
            {
                "label": label,
                "weight": weights[label] / self.classes.unit,
                "rate": 0.0 if row == ABSENT else (
                    cell_at(self.totals.store, row, label)[0] / weights[label]
                ),
            }
            for label in range(self.classes.count) if weights[label] > 0
        ]

    def evidence(self, int n):
        strengths = np.zeros((self.features.keys.count, self.classes.count))
        cdef int32_t feature, row, label
        cdef double overall, rate
        for feature in range(self.features.keys.count):
            row = self.total_row(feature, False)
            overall = self.overall_rate(feature, row)
            if not overall:
                continue
            for label in range(self.classes.count):
                rate = self.rate(feature, row, label, overall)
                strengths[feature, label] = rate * log(rate / overall) - rate + overall
        return [
            (label, self.features.keys[feature], None, float(strengths[feature, label]))
            for feature, label in strongest(strengths, n)
        ]
