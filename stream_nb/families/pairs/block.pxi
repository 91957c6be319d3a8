# Values that depend on each other: which of a record's are evidence, and what each says alone.


cdef inline inlined estimate(
    PairsBlock block, int32_t feature, int32_t slot, Py_ssize_t classes, doubles out
) noexcept nogil:
    cdef const double* counts = cell_at(block.counts, slot, 0)
    cdef const double* totals = cell_at(block.features.store, feature, 0)
    cdef double alpha = block.alpha * block.classes.unit, added = alpha * block.value_count(feature)
    cdef Py_ssize_t label
    for label in range(classes):
        out[label] = (counts[label] + alpha) / (totals[label] + added)


cdef inline inlined estimate_each(PairsBlock block, Work work, Py_ssize_t classes) noexcept nogil:
    cdef double scale = 1 / (block.backoff * block.classes.unit)
    cdef const double* counts
    cdef Py_ssize_t i, label
    for i in range(work.count):
        estimate(block, work.features[i], work.slots[i], classes, work.naive + i * work.stride)
        counts = cell_at(block.counts, work.slots[i], 0)
        for label in range(classes):
            work.bases[i * work.stride + label] = 1 + counts[label] * scale


cdef vector_loop start_lifts(PairsBlock block, const Work* work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded((work.count + 1) * work.stride)):
        work.naive[i] = work.bases[i] = work.products[i] = 1
        work.powers[i] = 0
    if block.classes.count == 2:  # the usual case, compiled apart so that its loops unroll
        estimate_each(block, work[0], 2)
    else:
        estimate_each(block, work[0], block.classes.count)


@cython.final
cdef class PairsBlock(PairCounts):
    cdef double alpha, backoff

    def __cinit__(self):
        self.alpha, self.backoff = self.family.alpha, self.family.backoff

    cdef inline int32_t value_count(self, int32_t feature) noexcept nogil:
        return grid_of(self, feature).count + live_keys(self.categories, feature)

    cdef void likelihoods(self, int32_t feature, int32_t slot, double* out) noexcept nogil:
        estimate(self, feature, slot, self.classes.count, out)

    cdef int begin(self, Work* work) except -1 nogil:
        work.count, work.stride = 0, stride_for(self.classes.count)
        cdef Py_ssize_t size = padded((self.entry_count + 1) * work.stride)
        reserve(self.scratch, (7 * size + LANES) * sizeof(double))
        work.naive = aligned(self.scratch.data)
        work.scales, work.products = work.naive + size, work.naive + 2 * size
        work.bases, work.powers = work.naive + 3 * size, <int64_t*>(work.naive + 4 * size)
        work.slots = <int32_t*>(work.naive + 5 * size)
        work.features = work.slots + size
        work.margins = work.slots + 2 * size if self.ragged else NULL
        work.cells, work.width = cell_at(self.pairs, 0, 0), self.pairs.width
        return 0

    cdef inline int32_t evident_slot(self, const Entry* entry) noexcept nogil:
        """ABSENT for an unknown category, and for a feature that has only ever had one value."""
        cdef Grid* grid = grid_of(self, entry.row)
        if grid.count < 2 and self.value_count(entry.row) < 2:
            return ABSENT
        if entry.owner or not grid.count:
            return self.find_slot(entry)
        return grid.bins[nearest(grid, entry.amount)].slot

    cdef Py_ssize_t safe_group(self, Py_ssize_t count) noexcept nogil:
        """No count exceeds its class's weight."""
        cdef double most = 0
        cdef Py_ssize_t label
        for label in range(self.classes.count):
            most = max(most, class_weights(self.classes)[label])
        cdef int64_t bits = 1 + power_of(
            1 + (most / self.classes.unit + self.alpha * self.slot_count) / self.backoff
        )
        return count if bits * (count - 1) <= 1020 else max(510 // bits, 1)

    cdef int weigh(self, Work* work) except -1 nogil:
        cdef Py_ssize_t count = 0, at
        cdef int32_t slot
        cdef Entry entry
        self.begin(work)
        for entry in entries_of(self)[:self.entry_count]:
            slot = self.evident_slot(&entry)
            if slot != ABSENT:
                work.slots[count], work.features[count] = slot, entry.row
                if work.margins:
                    work.margins[count] = margin_slots(self)[entry.row] - 1
                count += 1
        if not count:
            return 0
        work.count, work.group = count, self.safe_group(count)
        start_lifts(self, work)
        find_mean_lift(work, self.backoff * self.classes.unit)
        take_logs(work.naive, (count + 1) * work.stride)
        for at in range(count * work.stride, (count + 1) * work.stride):
            work.naive[at] += M_LN2 * work.powers[at]
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef Work work
        cdef Py_ssize_t i, label
        cdef double total
        self.weigh(&work)
        for label in range(self.classes.count if work.count else 0):
            total = 0
            for i in range(work.count + 1):
                total += work.naive[i * work.stride + label]
            scores[label] += total
        return 0

    cdef list explain(self):
        """A feature has its naive term, and of the mean lift the part it has as a parent."""
        cdef Work work
        cdef Py_ssize_t i, label
        cdef double total
        self.weigh(&work)
        shares = np.zeros((work.count, padded(self.classes.count)))
        for label in range(self.classes.count):
            total = sum([work.products[i * work.stride + label] for i in range(work.count)])
            for i in range(work.count):
                shares[i, label] = work.naive[i * work.stride + label] + (
                    work.products[i * work.stride + label] / total
                    * work.naive[work.count * work.stride + label]
                )
        return [(self.features.keys[work.features[i]], shares[i]) for i in range(work.count)]

    cdef list values_of(self, int32_t feature):
        cdef int32_t row, slot
        values = [(fields, slot, slot) for fields, slot, _ in BinnedBlock.values_of(self, feature)]
        for row in range(self.categories.keys.count):
            if owner_of(self.categories.keys, row) == feature and category_slots(self)[row]:
                slot = category_slots(self)[row] - 1
                values.append(({"value": self.categories.keys[row]}, slot, slot))
        return values
