# Values that depend on each other: which of a record's are evidence, and what each says alone.


cdef inline inlined estimate(
    const double* counts, const double* totals, double alpha, double values, double backoff,
    Py_ssize_t classes, doubles scales, doubles bases,
) noexcept nogil:
    cdef double scale = 1 / backoff
    cdef Py_ssize_t label
    for label in range(classes):
        scales[label] = (totals[label] + alpha * values) / (counts[label] + alpha) * scale
        bases[label] = 1 + counts[label] * scale


cdef inline inlined estimate_each(PairsBlock block, Work work, Py_ssize_t classes) noexcept nogil:
    cdef double alpha = block.alpha * block.classes.unit
    cdef double backoff = block.backoff * block.classes.unit
    cdef Py_ssize_t i
    for i in range(work.count):
        estimate(
            cell_at(block.counts, work.slots[i], 0),
            cell_at(block.features.store, work.features[i], 0), alpha,
            block.value_count(work.features[i]), backoff, classes, work.scales + i * work.stride,
            work.bases + i * work.stride,
        )


cdef vector_loop start_lifts(PairsBlock block, const Work* work) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded(work.count * work.stride)):
        work.scales[i] = work.bases[i] = work.products[i] = 1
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
        cdef const double* counts = cell_at(self.counts, slot, 0)
        cdef const double* totals = cell_at(self.features.store, feature, 0)
        cdef double alpha = self.alpha * self.classes.unit
        cdef double added = alpha * self.value_count(feature)
        cdef Py_ssize_t label
        for label in range(self.classes.count):
            out[label] = (counts[label] + alpha) / (totals[label] + added)

    cdef int begin(self, Work* work) except -1 nogil:
        work.count, work.stride = 0, stride_for(self.classes.count)
        cdef Py_ssize_t size = padded((self.entry_count + 1) * work.stride)
        reserve(self.scratch, (8 * size + LANES) * sizeof(double))
        cdef double* at = aligned(self.scratch.data)
        work.scales, work.bases, work.products = at, at + size, at + 2 * size
        work.powers, work.mantissas = <int64_t*>(at + 3 * size), at + 4 * size
        work.exponents, work.slots = <int64_t*>(at + 5 * size), <int32_t*>(at + 6 * size)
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
        """Leave each class's log-likelihood in `mantissas`."""
        cdef Py_ssize_t count = 0, label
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
        find_likelihoods(work, self.backoff * self.classes.unit)
        take_logs(work.mantissas, work.stride)
        for label in range(self.classes.count):
            work.mantissas[label] += M_LN2 * work.exponents[label]
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef Work work
        self.weigh(&work)
        if work.count:
            add_scaled(work.mantissas, 1, self.classes.count, scores)
        return 0

    cdef list explain(self):
        """A feature has its naive term, and of the mean lift the part it has as a parent."""
        cdef Work work
        cdef Py_ssize_t i, label
        cdef double backoff = self.backoff * self.classes.unit
        self.weigh(&work)
        shares = np.zeros((work.count, padded(self.classes.count)))
        for label in range(self.classes.count if work.count else 0):
            naive = -np.log([
                backoff * work.scales[i * work.stride + label] for i in range(work.count)
            ])
            lifts = np.array([work.products[i * work.stride + label] for i in range(work.count)])
            shares[:, label] = naive + lifts / lifts.sum() * (work.mantissas[label] - naive.sum())
        return [(self.features.keys[work.features[i]], shares[i]) for i in range(work.count)]

    cdef list values_of(self, int32_t feature):
        cdef int32_t row, slot
        values = [(fields, slot, slot) for fields, slot, _ in BinnedBlock.values_of(self, feature)]
        for row in range(self.categories.keys.count):
            if owner_of(self.categories.keys, row) == feature and category_slots(self)[row]:
                slot = category_slots(self)[row] - 1
                values.append(({"value": self.categories.keys[row]}, slot, slot))
        return values
