# Counts of events.


cdef inline double log_chance(double count, double rate, double log_factorial) noexcept nogil:
    cdef double gap = rate - count
    if count > 1e5 and fabs(gap) < count / 2:
        # The usual terms would cancel here. Stirling's series takes them out beforehand.
        return count * log1p(gap / count) - gap - log(2 * M_PI * count) / 2 - 1 / (12 * count)
    return count * log(rate) - rate - log_factorial


@cython.final
cdef class PoissonBlock(MomentBlock):
    """An entry's owner is the row of its feature's total, which is exact where a mean is not."""

    cdef Table totals

    def __cinit__(self):
        self.totals = Table("totals", Sums(), 1, "is a second total")
        self.set_tables(feature_table("weights", Moments()), self.totals)

    cdef int total_row(self, int32_t feature, bint learning) except -1 nogil:
        cdef Key key
        set_bytes(&key, TEXT_KEY, "total", 5)
        set_owner(&key, feature)
        return locate(self.totals, &key, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        check_count(value)
        return push(self, row, self.total_row(row, learning), value.number) if row != ABSENT else 0

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            add_entry(self, &entry, label, weight)
            if weight * entry.amount > 0:
                cell_at(self.totals.store, entry.owner, label)[0] += weight * entry.amount
                mark_live(self.totals, entry.owner)
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if not can_subtract(
                cell_at(self.totals.store, entry.owner, label)[0], weight * entry.amount
            ):
                raise not_learned(self.name_of(&entry))
        return MomentBlock.check_removal(self, label, weight)

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Entry entry
        cdef const Moment* left
        MomentBlock.remove(self, label, weight)
        for entry in entries_of(self)[:self.entry_count]:
            self.totals.take(entry.owner, label, weight * entry.amount)
            left = moment_of(self, entry.row, label)
            if weight * entry.amount > 2.0**53 and left.mean > 0:  # It rounded the others away.
                cell_at(self.totals.store, entry.owner, label)[0] = left.weight * left.mean
                mark_live(self.totals, entry.owner)
        return 0

    cdef inline double total(self, int32_t feature, int32_t row, int32_t label) noexcept nogil:
        cdef const Moment* kept = scored(self, feature, label)
        if kept != moment_of(self, feature, label):
            return kept.weight * kept.mean
        return 0 if row == ABSENT else cell_at(self.totals.store, row, label)[0]

    cdef double overall_rate(self, int32_t feature, int32_t row) noexcept nogil:
        """Judge the feature, and return its rate over all classes."""
        if row == ABSENT or not is_live(self.totals, row):
            return 0
        judge(self, feature)
        if has_outliers(self, feature):
            return pool_classes(self, feature).mean
        return self.totals.store.row_weight(row) / self.features.store.row_weight(feature)

    cdef double rate(
        self, int32_t feature, int32_t row, int32_t label, double overall
    ) noexcept nogil:
        cdef double weight = scored(self, feature, label).weight
        cdef double total = self.total(feature, row, label)
        if total > 0 and weight > 0:
            return max(total / weight, 1e-300)
        return max(overall / (1 + weight / self.classes.unit), 1e-300)

    cdef int score(self, double* scores) except -1 nogil:
        cdef Entry entry
        cdef double overall, rate, factorial
        cdef int32_t label
        for entry in entries_of(self)[:self.entry_count]:
            overall, factorial = self.overall_rate(entry.row, entry.owner), lgamma(entry.amount + 1)
            if not overall:
                continue
            for label in range(self.classes.count):
                rate = self.rate(entry.row, entry.owner, label, overall)
                scores[label] += log_chance(entry.amount, rate, factorial)
        return 0

    def restored(self, tables):
        """Counts that were saved with no moments get the widest spread that their total allows."""
        cdef int32_t row, label
        cdef Moment* moment
        cdef double total
        for row in range(self.totals.keys.count):
            for label in range(self.classes.count):
                moment = moment_of(self, owner_of(self.totals.keys, row), label)
                total = cell_at(self.totals.store, row, label)[0]
                if moment.weight > 0 and moment.mean == moment.m2 == 0:
                    moment.mean = min(total / moment.weight, MAX_VALUE)
                    moment.m2 = min(total * total / self.classes.unit, 1e290)
        MomentBlock.restored(self, tables)

    cdef dict describe_cell(self, int32_t row, int32_t label):
        cdef double total = self.total(row, self.total_row(row, False), label)
        return {"rate": total / scored(self, row, label).weight}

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
        return strongest(strengths, n, self.features.keys)
