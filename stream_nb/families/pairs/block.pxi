# Values that depend on each other: averaged one-dependence estimators (Webb et al., 2005).
#
# With each of a record's values as the parent i, a class gives the record the probability
#
#     p(i) * product over j of (count(i, j) + backoff * p(j)) / (margin(i, j) + backoff)
#
# where p is the naive estimate. That is the naive product of p, times the parent's lift
#
#     product over j of (1 + count(i, j) / (backoff * p(j))) / (1 + margin(i, j) / backoff)
#
# whose factors are at least 1 and bounded, so they are multiplied with few logarithms.


ctypedef struct Work:
    # The record's values that are evidence. The arrays of doubles go by value, then class.
    Py_ssize_t count, stride
    int32_t* slots
    int32_t* features
    int32_t* margins
    double* naive  # p, and then its logarithm
    double* scales  # 1 / (backoff * p)
    double* products
    double* lifts  # logarithms, and then shares of the greatest
    double* mean_lift  # a logarithm for each class


cdef inline void multiply_margin(
    const double* counts, double scale, Py_ssize_t classes, doubles products
) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        products[label] *= 1 + counts[label] * scale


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
        cdef Py_ssize_t size = padded((self.entry_count + 1) * work.stride), i
        reserve(self.scratch, (7 * size + LANES) * sizeof(double))
        work.naive = <double*>((<size_t>self.scratch.data + 63) // 64 * 64)
        work.scales, work.products = work.naive + size, work.naive + 2 * size
        work.lifts, work.mean_lift = work.naive + 3 * size, work.naive + 4 * size
        work.slots = <int32_t*>(work.naive + 5 * size)
        work.features, work.margins = work.slots + size, work.slots + 2 * size
        for i in range(size):
            work.naive[i], work.products[i], work.lifts[i] = 1, 1, 0
        return 0

    cdef inline int32_t evident_slot(self, const Entry* entry) noexcept nogil:
        """ABSENT for an unknown category, and for a feature that has only ever had one value."""
        cdef const Grid* grid = grid_of(self, entry.row)
        if self.value_count(entry.row) < 2:
            return ABSENT
        if entry.owner or not grid.count:
            return self.find_slot(entry)
        return grid.bins[nearest(grid, entry.amount)].slot

    cdef Py_ssize_t safe_group(self, const Work* work) noexcept nogil:
        """How many values multiply_pairs may take together. No count exceeds its total."""
        cdef double most = 0
        cdef Py_ssize_t i, label
        cdef int32_t values = 0
        cdef const double* totals
        cdef int bits
        for i in range(work.count):
            totals = cell_at(self.features.store, work.features[i], 0)
            values = max(values, self.value_count(work.features[i]))
            for label in range(self.classes.count):
                most = max(most, totals[label])
        frexp(1 + (most / self.classes.unit + self.alpha * values) / self.backoff, &bits)
        return work.count if bits * (work.count - 1) <= 1020 else max(510 // bits, 1)

    cdef void divide_lifts(self, Work* work, Py_ssize_t group) noexcept nogil:
        """Until records differ in their features, each of a value's margins is its own count."""
        cdef Py_ssize_t count = work.count, i
        cdef double scale = 1 / (self.backoff * self.classes.unit)
        if self.ragged:
            for i in range(count):
                work.margins[i] = margin_slots(self)[work.features[i]] - 1
            divide_by_margins(
                self.pairs, work.slots, work.margins, scale, count, work.stride, group,
                work.products, work.lifts,
            )
            return
        for i in range(count):
            multiply_margin(
                cell_at(self.counts, work.slots[i], 0), scale, self.classes.count,
                work.products + i * work.stride,
            )
        flush(work.products, work.lifts, count * work.stride, 1 - count)

    cdef void average_lifts(self, Work* work) noexcept nogil:
        cdef double* greatest = work.mean_lift
        cdef double* sums = work.products
        cdef Py_ssize_t stride = work.stride, i, label
        for label in range(stride):
            greatest[label], sums[label] = work.lifts[label], 0
        for i in range(work.count):
            for label in range(stride):
                greatest[label] = max(greatest[label], work.lifts[i * stride + label])
        for i in range(work.count):
            for label in range(stride):
                work.lifts[i * stride + label] -= greatest[label]
        take_exps(work.lifts, work.count * stride)
        for i in range(work.count):
            for label in range(stride):
                sums[label] += work.lifts[i * stride + label]
        for label in range(stride):
            sums[label] /= work.count
        take_logs(sums, stride)
        for label in range(stride):
            work.mean_lift[label] = greatest[label] + sums[label]

    cdef int weigh(self, Work* work) except -1 nogil:
        cdef double backoff = self.backoff * self.classes.unit
        cdef Py_ssize_t i, group
        cdef int32_t slot
        cdef Entry entry
        self.begin(work)
        for entry in entries_of(self)[:self.entry_count]:
            slot = self.evident_slot(&entry)
            if slot != ABSENT:
                work.slots[work.count], work.features[work.count] = slot, entry.row
                self.likelihoods(entry.row, slot, work.naive + work.count * work.stride)
                work.count += 1
        if not work.count:
            return 0
        for i in range(work.count * work.stride):
            work.scales[i] = 1 / (backoff * work.naive[i])
        take_logs(work.naive, work.count * work.stride)
        group = self.safe_group(work)
        multiply_pairs(
            self.pairs, work.slots, work.scales, work.count, work.stride, group, work.products,
            work.lifts,
        )
        self.divide_lifts(work, group)
        self.average_lifts(work)
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef Work work
        cdef Py_ssize_t i, label
        self.weigh(&work)
        if not work.count:
            return 0
        for i in range(work.count):
            for label in range(self.classes.count):
                scores[label] += work.naive[i * work.stride + label]
        for label in range(self.classes.count):
            scores[label] += work.mean_lift[label]
        return 0

    cdef list explain(self):
        """A feature has its naive term, and of the mean lift the part it has as a parent."""
        cdef Work work
        cdef Py_ssize_t i, label
        cdef double total
        self.weigh(&work)
        shares = np.zeros((work.count, padded(self.classes.count)))
        for label in range(self.classes.count):
            total = sum([work.lifts[i * work.stride + label] for i in range(work.count)])
            for i in range(work.count):
                shares[i, label] = work.naive[i * work.stride + label] + (
                    work.lifts[i * work.stride + label] / total * work.mean_lift[label]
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
