# Numbers that are jointly normal within each class.
#
# Each feature has the mean and variance that Gaussian would give it. The correlations are those of
# the class's scatter matrix with a ridge on its diagonal, and each class keeps that matrix
# factored.
#
# The ridge is a share of the diagonal, so every record moves all of it, which no update of low rank
# can follow. Up to EXACT_WIDTH features, factoring again costs little more than the rest of the
# work. Wider groups round the ridge to a power of two: it then rarely moves, and updates are
# quadratic.


cdef extern from *:
    const double LEAST_SCATTER "1e-300"  # its ridge must have an inverse
    const double LEAST_RIDGE "1e-6"  # keeps collinear features apart, whatever the weight
    const double MOST_DEVIATIONS "1e140"  # squares stay finite

cdef enum:
    EXACT_WIDTH = 64
    MOST_UPDATES = 4096  # of a factor, before their rounding is wiped out by a new one
    VECTORS = 10  # in a JointNormal, with its factor's pivots
    WORK_VECTORS = 7

ctypedef struct JointNormal:
    # One class's density. The arrays go by feature.
    Factor factor
    double* means
    double* lows
    double* precisions  # 1 / standard deviation, or 0 to skip the feature
    double* heights  # the log density at the mean
    double* ridges  # 0 where the class has no spread to correlate
    double* linked  # 1 where it has, or else 0
    double* roots  # of the matrix's diagonal
    double* whiteners  # 1 / root of the pivot
    double* residual  # of the record that is being scored
    double log_determinant  # of the correlations
    double unit
    int updates
    bint is_fresh, is_factored, borrows


cdef vector_loop copy_linked(
    Factor factor, const double* comoments, const double* linked
) noexcept nogil:
    cdef Py_ssize_t i, j, at
    for i in range(factor.width):
        j = lane_start(i)
        while j < factor.width:
            at = i * factor.side + j
            copy_lanes(factor.upper + at, comoments + at, linked + j, linked[i])
            j += LANES


cdef inline inlined copy_lanes(
    doubles into, const double* comoments, const double* linked, double own
) noexcept nogil:
    cdef double result[LANES]
    cdef Py_ssize_t lane
    for lane in range(LANES):
        result[lane] = comoments[lane] * linked[lane] * own
    for lane in range(LANES):
        into[lane] = result[lane]


cdef vector_loop standardise(
    const JointNormal* normal, const double* values, const double* present, doubles out
) noexcept nogil:
    """Write the record's deviations, in the units of the factored matrix."""
    cdef Py_ssize_t j
    cdef double z
    for j in range(padded(normal.factor.width)):
        z = ((values[j] - normal.means[j]) - normal.lows[j]) * normal.precisions[j]
        out[j] = min(max(z, -MOST_DEVIATIONS), MOST_DEVIATIONS) * normal.roots[j] * present[j]


cdef vector_loop multiply(doubles vector, const double* scales, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(padded(count)):
        vector[j] *= scales[j]


@cython.final
cdef class JointGaussianBlock(ComomentBlock):
    cdef double shrinkage
    cdef Buffer normals, numbers
    cdef Py_ssize_t normal_count, normal_width, normal_side  # what the normals were laid out for
    cdef bint is_wide
    cdef bint shares_correlations  # so a change to one class may bear on the others
    # By feature: the record, and room to work.
    cdef double* values
    cdef double* spare
    cdef double* work
    cdef Moment* pooled  # over all classes; worked out when a record first needs it

    def __cinit__(self):
        self.shrinkage, self.normals, self.numbers = self.family.shrinkage, Buffer(), Buffer()

    cdef inline JointNormal* normal(self, int32_t label) noexcept nogil:
        return <JointNormal*>self.normals.data + label

    cdef void class_changed(self, int32_t label) noexcept nogil:
        if self.shares_correlations:
            self.outliers_changed()
        elif label < self.normal_count:
            self.normal(label).is_fresh = self.normal(label).is_factored = False

    cdef void outliers_changed(self) noexcept nogil:
        cdef int32_t label
        self.shares_correlations = False
        for label in range(self.normal_count):
            self.class_changed(label)

    cdef bint follows_scatter(self, int32_t label) noexcept nogil:
        return (
            self.is_wide and label < self.normal_count and self.normal(label).is_factored
            and self.normal_width == self.features.keys.count
            and self.normal(label).updates < MOST_UPDATES and not self.shares_correlations
        )

    cdef void scatter_grew(self, int32_t label, double weight, double* vector) noexcept nogil:
        if not self.follows_scatter(label):
            self.class_changed(label)
            return
        cdef JointNormal* normal = self.normal(label)
        multiply(vector, normal.linked, self.normal_width)
        update(normal.factor, weight, vector)
        normal.is_fresh, normal.updates = False, normal.updates + 1

    cdef int lay_out_normals(self) except -1 nogil:
        cdef Py_ssize_t side = self.side, width = self.features.keys.count
        cdef Py_ssize_t classes = self.classes.count, each = side * (side + VECTORS)
        cdef bint is_wide = self.features.live_rows > EXACT_WIDTH
        if (
            classes == self.normal_count and width == self.normal_width and side == self.normal_side
            and is_wide == self.is_wide
        ):
            return 0
        cdef Py_ssize_t size = (classes * each + WORK_VECTORS * side + LANES) * sizeof(double)
        self.normal_count = 0
        reserve(self.normals, classes * sizeof(JointNormal))
        reserve(self.numbers, size)
        memset(self.numbers.data, 0, size)
        self.values = <double*>((<size_t>self.numbers.data + 63) // 64 * 64)
        self.spare, self.work = self.values + side, self.values + 2 * side
        self.pooled = <Moment*>(self.values + 3 * side)
        cdef double* at = self.values + WORK_VECTORS * side
        cdef int32_t label
        for label in range(classes):
            self.normal(label)[0] = JointNormal(
                Factor(width, side, at + VECTORS * side, at), at + side, at + 2 * side,
                at + 3 * side, at + 4 * side, at + 5 * side, at + 6 * side, at + 7 * side,
                at + 8 * side, at + 9 * side, 0, 0, 0, False, False, False,
            )
            at += each
        self.normal_count, self.normal_width, self.normal_side = classes, width, side
        self.is_wide = is_wide
        return 0

    cdef inline double variance(self, const Moment* moment) noexcept nogil:
        return variance_of(moment, self.classes.unit)

    cdef inline double ridge(self, const Moment* moment) noexcept nogil:
        cdef int exponent
        if moment.m2 < LEAST_SCATTER or moment.m2 <= LEAST_VARIANCE * moment.weight:
            return 0
        cdef double share = self.shrinkage * self.classes.unit / moment.weight
        cdef double ridge = moment.m2 * min(max(share, LEAST_RIDGE), 1 / LEAST_RIDGE)
        if not self.is_wide:
            return ridge
        # The steps lie at odd powers of root 2, where no ratio of whole numbers can sit.
        frexp(ridge * M_SQRT2, &exponent)
        return ldexp(0.5, exponent)

    cdef bint follow_ridges(self, JointNormal* normal, const double* ridges) noexcept nogil:
        """Move a factor to new ridges, if few have moved and none by far."""
        cdef Py_ssize_t width = normal.factor.width, moved = 0, j
        for j in range(width):
            if not normal.ridges[j] / 4 <= ridges[j] <= normal.ridges[j] * 4:
                return False
            moved += ridges[j] != normal.ridges[j]
        if moved > width // 8:
            return False
        memset(self.spare, 0, self.side * sizeof(double))
        for j in range(width):
            if ridges[j] != normal.ridges[j]:
                self.spare[j] = 1
                update(normal.factor, ridges[j] - normal.ridges[j], self.spare)
        return True

    cdef void fill_scatter(self, int32_t label, JointNormal* normal) noexcept nogil:
        """Deviations are from each feature's own mean, and a missing value has none."""
        cdef Py_ssize_t width = normal.factor.width, i, j, at
        copy_linked(normal.factor, plane_of(self, label, COMOMENTS), normal.linked)
        if not self.is_ragged(label):
            return
        for i in range(width):
            for j in range(i + 1, width):
                at = i * self.side + j
                normal.factor.upper[at] += normal.linked[i] * normal.linked[j] * (
                    plane_of(self, label, ROW_OFFSETS)[at]
                    * plane_of(self, label, COLUMN_OFFSETS)[at] * plane_of(self, label, WEIGHTS)[at]
                )

    cdef inline double diagonal(self, int32_t label, Py_ssize_t j) noexcept nogil:
        cdef double ridge = self.normal(label).ridges[j]
        return scored(self, j, label).m2 + ridge if ridge else 1

    cdef bint has_sound_pivots(self, const JointNormal* normal) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(normal.factor.width):
            if not normal.ridges[j] / 2 < normal.factor.pivots[j] < INFINITY:
                return False
        return True

    cdef void factor_scatter(self, int32_t label, JointNormal* normal, bint borrows) noexcept nogil:
        """A feature that has outliers gets borrowed correlations, or else none."""
        cdef Py_ssize_t width = normal.factor.width, i, j
        self.fill_scatter(label, normal)
        for j in range(width):
            if is_trimmed(self, j, label):
                self.shares_correlations = True
                for i in range(width):
                    normal.factor.upper[min(i, j) * self.side + max(i, j)] = (
                        self.correlation(label, i, j) * normal.linked[i] * normal.linked[j]
                        * sqrt(scored(self, i, label).m2) * sqrt(scored(self, j, label).m2)
                    ) if borrows and i != j else 0
            normal.factor.upper[j * self.side + j] = self.diagonal(label, j)
        factorise(normal.factor, self.work)
        normal.is_factored, normal.updates = self.has_sound_pivots(normal), 0

    cdef void refactor(self, int32_t label, JointNormal* normal) noexcept nogil:
        cdef Py_ssize_t width = normal.factor.width, j
        self.factor_scatter(label, normal, True)
        if not normal.is_factored and self.shares_correlations:
            self.factor_scatter(label, normal, False)  # They did not fit the class's own.
        if not normal.is_factored:
            # No records give this matrix: unlearning has spoilt it. Its diagonal still serves.
            memset(normal.factor.upper, 0, self.side * self.side * sizeof(double))
            for j in range(width):
                normal.factor.pivots[j] = self.diagonal(label, j)

    cdef void refresh(self, int32_t label, JointNormal* normal) noexcept nogil:
        cdef Py_ssize_t width = normal.factor.width, j
        cdef const Moment* moment
        cdef double variance, diagonal
        normal.is_fresh, normal.borrows, normal.unit = True, False, self.classes.unit
        for j in range(width):
            moment = scored(self, j, label)
            variance = self.variance(moment)
            normal.borrows |= variance == 0
            normal.means[j], normal.lows[j] = moment.mean, moment.mean_low
            normal.precisions[j] = 1 / sqrt(variance) if variance else 0
            normal.heights[j] = 2 * M_PI * variance if variance else 1
            self.work[j] = self.ridge(moment)
            normal.linked[j] = self.work[j] > 0
        cdef bint kept = (
            self.is_wide and normal.is_factored and self.follow_ridges(normal, self.work)
        )
        memcpy(normal.ridges, self.work, width * sizeof(double))
        if not (kept and self.has_sound_pivots(normal)):
            self.refactor(label, normal)
        for j in range(width):
            diagonal = self.diagonal(label, j)
            normal.roots[j], normal.whiteners[j] = sqrt(diagonal), 1 / sqrt(normal.factor.pivots[j])
            self.work[j] = normal.factor.pivots[j] / diagonal
        for j in range(width, padded(width)):
            normal.heights[j] = self.work[j] = 1
        take_logs(normal.heights, width)
        take_logs(self.work, width)
        normal.log_determinant = dot(self.work, normal.linked, width)
        for j in range(width):
            normal.heights[j] *= -0.5

    cdef const Moment* pool(self, int32_t row) noexcept nogil:
        cdef Moment* total = self.pooled + row
        if not total.weight:
            total[0] = pool_classes(self, row)
        return total

    cdef int check_underflow(self) except -1 nogil:
        """Call this last: a warning runs Python code, and may be raised as an error."""
        cdef const Moment* total
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            total = self.pooled + entry.row
            if 0 < fabs(total.mean) < 1e-140 and not self.variance(total):
                with gil:
                    warn_of_underflow(self.classes, self.name_of(&entry))
                break
        return 0

    cdef void borrow(self, int32_t label, JointNormal* normal) noexcept nogil:
        """Where the class has no spread, it takes some of that over all classes, as in Gaussian."""
        cdef const Moment* own
        cdef const Moment* centre
        cdef double shared, variance
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            own = scored(self, entry.row, label)
            if normal.linked[entry.row] or self.variance(own):
                continue
            shared = self.variance(self.pool(entry.row))
            variance = borrowed_variance(own, shared, self.classes.unit)
            centre = centre_of(own, self.pool(entry.row))
            normal.means[entry.row], normal.lows[entry.row] = centre.mean, centre.mean_low
            normal.precisions[entry.row] = 1 / sqrt(variance) if shared else 0
            normal.heights[entry.row] = -0.5 * log(2 * M_PI * variance) if shared else 0

    cdef double marginalise(self, const JointNormal* normal) noexcept nogil:
        """Integrate out the missing features, and return what that adds to the log determinant.

        The residual loses its part along each of their whitened axes, found by Gram and Schmidt.
        """
        cdef Py_ssize_t width = normal.factor.width, side = self.side, j
        cdef double* axes = <double*>self.scratch.data
        cdef double* axis = axes
        cdef double* earlier
        cdef double square, length, added = 0
        cdef Py_ssize_t k
        for j in range(width):
            if self.present[j] or not normal.linked[j]:
                continue
            memset(axis, 0, side * sizeof(double))
            axis[j] = normal.roots[j]
            eliminate(normal.factor, axis, 1, 0)
            multiply(axis, normal.whiteners, width)
            earlier = axes
            while earlier < axis:
                subtract_scaled(axis, dot(axis, earlier, width), earlier, width)
                earlier += side
            square = dot(axis, axis, width)
            length = sqrt(square)
            for k in range(width):
                axis[k] /= length
            subtract_scaled(normal.residual, dot(normal.residual, axis, width), axis, width)
            added += log(square)
            axis += side
        return added

    cdef int begin(self) except -1 nogil:
        cdef Py_ssize_t missing = self.features.keys.count - self.entry_count
        cdef Entry entry
        cdef int32_t row
        self.lay_out_normals()
        for row in range(self.features.keys.count):
            judge(self, row)
        reserve(self.scratch, (max(missing, 0) + 1) * self.side * sizeof(double))
        memset(self.present, 0, self.side * sizeof(double))
        memset(self.pooled, 0, self.side * sizeof(Moment))
        for entry in entries_of(self)[:self.entry_count]:
            self.values[entry.row], self.present[entry.row] = entry.amount, 1
        self.find_residuals()
        return 0

    cdef void find_residuals(self) noexcept nogil:
        cdef JointNormal* normal
        cdef int32_t label
        for label in range(self.classes.count):
            normal = self.normal(label)
            if not normal.is_fresh or normal.unit != self.classes.unit:
                self.refresh(label, normal)
            if normal.borrows:
                self.borrow(label, normal)
            standardise(normal, self.values, self.present, normal.residual)
        if self.classes.count:
            eliminate(
                self.normal(0).factor, self.normal(0).residual, self.classes.count,
                self.side * (self.side + VECTORS),
            )

    cdef double fit(self, const JointNormal* normal) noexcept nogil:
        """Whiten the residual. Return the log determinant of the present features' correlations."""
        multiply(normal.residual, normal.whiteners, normal.factor.width)
        if self.entry_count < normal.factor.width:
            return normal.log_determinant + self.marginalise(normal)
        return normal.log_determinant

    cdef int score(self, double* scores) except -1 nogil:
        cdef Py_ssize_t width = self.features.keys.count
        cdef int32_t label
        cdef const JointNormal* normal
        cdef double loss
        if not self.entry_count:
            return 0
        self.begin()
        for label in range(self.classes.count):
            normal = self.normal(label)
            loss = self.fit(normal)
            loss += dot(normal.residual, normal.residual, width)
            scores[label] += (
                dot(normal.heights, self.present, width) - loss / 2
                if loss == loss else -INFINITY
            )
        return self.check_underflow()

    cdef list explain(self):
        """A feature has its height, its term of the quadratic form, and a part of the rest."""
        cdef const Entry* entries = entries_of(self)
        cdef Py_ssize_t width = self.features.keys.count, i, row
        cdef double log_determinant, linked
        cdef const JointNormal* normal
        cdef int32_t label
        if not self.entry_count:
            return []
        shares = np.zeros((self.entry_count, padded(self.classes.count)))
        self.begin()
        for label in range(self.classes.count):
            normal = self.normal(label)
            log_determinant = self.fit(normal)
            linked = max(dot(normal.linked, self.present, width), 1.0)
            multiply(normal.residual, normal.whiteners, width)
            substitute_back(normal.factor, normal.residual)
            standardise(normal, self.values, self.present, self.work)
            for i in range(self.entry_count):
                row = entries[i].row
                shares[i, label] = normal.heights[row] - 0.5 * (
                    self.work[row] * normal.residual[row]
                    + log_determinant * normal.linked[row] / linked
                )
        return [(self.name_of(entries + i), shares[i]) for i in range(self.entry_count)]

    cdef dict describe_cell(self, int32_t row, int32_t label):
        cdef const Moment* moment = scored(self, row, label)
        return {
            "mean": moment.mean,
            "std": sqrt(self.variance(moment)),
            "correlations": self.correlations(row, label),
        }

    def evidence(self, int n):
        """A feature tells as much as its own density in the class diverges from that overall."""
        strengths = np.zeros((self.features.keys.count, self.classes.count))
        cdef int32_t row, label
        cdef const Moment* own
        cdef double shared, ratio, gap
        self.reserve_planes()
        self.lay_out_normals()
        for row in range(self.features.keys.count):
            judge(self, row)
            self.pooled[row].weight = 0
            shared = self.variance(self.pool(row))
            if not shared:
                continue
            for label in range(self.classes.count):
                own = scored(self, row, label)
                ratio = self.variance(own) / shared or borrowed_variance(own, 1, self.classes.unit)
                gap = centre_of(own, self.pool(row)).mean - self.pool(row).mean
                strengths[row, label] = (ratio - log(ratio) + gap * gap / shared - 1) / 2
        return strongest(strengths, n, self.features.keys)
