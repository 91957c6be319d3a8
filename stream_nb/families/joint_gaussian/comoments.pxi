# The statistics of JointGaussian: each feature's moments, and each two features' co-moment.
#
# A pair counts only the records that had both, so features may be missing or arrive late and the
# result still does not depend on order. Its means are kept as offsets from the features' own, which
# are two doubles each, so large values cost no precision here.

MAX_FEATURES = 1000


cdef enum:
    # A class has a square plane for each of these. Only the part above the diagonal means anything.
    WEIGHTS, ROW_OFFSETS, COLUMN_OFFSETS, COMOMENTS, PLANES


cdef enum:
    # Whether all of a class's records have had the same features.
    UNKNOWN, COMPLETE, RAGGED


ctypedef struct Pair:
    # Two features, over the records that had both.
    double weight
    double first, second  # their means there, less their means over all records
    double comoment


cdef inline double* plane_of(ComomentBlock block, int32_t label, int plane) noexcept nogil:
    return <double*>block.planes.data + (label * PLANES + plane) * block.side * block.side


cdef Py_ssize_t MAX_CELLS = 1 << 25
cdef Py_ssize_t FEATURES_PER_HOLED = 16  # with more holed ones, factoring again is cheaper


cdef class SignedMoments(Moments):
    """In a snapshot's pairs, the mean is the owner's offset, and M2 is the co-moment."""

    cdef bint is_sound(self, const double* cell) noexcept nogil:
        cdef const Moment* pair = <const Moment*>cell
        return (
            0 < pair.weight <= 1e90 and fabs(pair.m2) <= 1e295
            and fabs(pair.mean) <= 4 * MAX_VALUE and pair.mean_low == 0
        )


cdef vector_loop add_complete(
    double* weights, double* comoments, Py_ssize_t side, Py_ssize_t width, const double* present,
    const double* gaps, double weight, double gain,
) noexcept nogil:
    """Do what `add_pair` does, to the bit, where every offset is 0 and stays 0."""
    cdef double products[LANES]
    cdef Py_ssize_t i, j, lane
    for i in range(width):
        j = lane_start(i + 1)
        while j < width and present[i]:
            for lane in range(LANES):
                products[lane] = gaps[i] * gaps[j + lane]
            add_lanes(comoments + i * side + j, gain, products)
            add_lanes(weights + i * side + j, weight, present + j)
            j += LANES


cdef vector_loop add_ragged_row(
    doubles weights, doubles firsts, doubles seconds, doubles comoments, Py_ssize_t i,
    Py_ssize_t width, const double* present, const double* gaps, const double* shifts,
    double weight,
) noexcept nogil:
    """Do what `add_pair` does with a record, for feature i and those after it, with no branch."""
    cdef double added, total, is_held, share, first, second
    cdef Py_ssize_t j
    for j in range(lane_start(i + 1), padded(width)):
        added = weight * present[i] * present[j]
        total = weights[j] + added
        is_held = total != 0
        share = added / (total + (1 - is_held))
        first, second = gaps[i] - firsts[j], gaps[j] - seconds[j]
        firsts[j] += (first * share - shifts[i]) * is_held
        seconds[j] += (second * share - shifts[j]) * is_held
        comoments[j] += first * second * (weights[j] * share)
        weights[j] = total


cdef class ComomentBlock(MomentBlock):
    cdef Buffer planes, shapes, vectors
    cdef Py_ssize_t side, depth  # room for that many features and classes
    # By feature, during an addition: how far the new mean is from the old, and how far that moves.
    cdef double* gaps
    cdef double* shifts
    cdef double* present  # 1 for the record's features, and 0 for the rest
    cdef double* holed  # 1 for those that this or an earlier record of the class lacked
    cdef double* term  # room for the vector that `scatter_grew` takes

    def __cinit__(self):
        self.set_tables(Table(
            "moments", Moments(), MAX_FEATURES,
            "belongs to a feature past the limit of {limit} in one JointGaussian. Use smaller "
            "groups, or Gaussian()",
        ))
        self.plain_above = -MAX_VALUE
        self.planes, self.shapes, self.vectors = Buffer(), Buffer(), Buffer()

    cdef int reserve_planes(self) except -1 nogil:
        if self.features.keys.count <= self.side and self.classes.count <= self.depth:
            return 0
        cdef Py_ssize_t side = max(padded(self.features.keys.count), self.side)
        if side * side * self.classes.count > MAX_CELLS:
            return refuse_at_limit(
                "would take JointGaussian past its limit of 1 GiB. Use smaller groups"
            )
        with gil:
            return self.lay_out(side, self.classes.count)

    cdef int lay_out(self, Py_ssize_t side, Py_ssize_t depth) except -1:
        cdef Buffer planes = self.planes if side == self.side else Buffer()
        reserve(self.shapes, depth)
        grown = view_of(planes, (depth, PLANES, side, side))
        if side != self.side:
            grown[:self.depth, :, :self.side, :self.side] = self.array()[:depth]
        reserve(self.vectors, (5 * side + 1) * sizeof(double))
        self.planes, self.side, self.depth = planes, side, depth
        self.gaps = <double*>self.vectors.data
        self.shifts, self.present = self.gaps + side, self.gaps + 2 * side
        self.holed, self.term = self.gaps + 3 * side, self.gaps + 4 * side
        return self.changed()

    cdef object array(self):
        return view_of(self.planes, (self.depth, PLANES, self.side, self.side))

    cdef Pair read_pair(self, int32_t label, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t at = min(i, j) * self.side + max(i, j)
        return Pair(
            plane_of(self, label, WEIGHTS)[at],
            plane_of(self, label, ROW_OFFSETS if i < j else COLUMN_OFFSETS)[at],
            plane_of(self, label, COLUMN_OFFSETS if i < j else ROW_OFFSETS)[at],
            plane_of(self, label, COMOMENTS)[at],
        )

    cdef void write_pair(self, int32_t label, Py_ssize_t i, Py_ssize_t j, Pair pair) noexcept nogil:
        cdef Py_ssize_t at = min(i, j) * self.side + max(i, j)
        plane_of(self, label, WEIGHTS)[at] = pair.weight
        plane_of(self, label, ROW_OFFSETS if i < j else COLUMN_OFFSETS)[at] = pair.first
        plane_of(self, label, COLUMN_OFFSETS if i < j else ROW_OFFSETS)[at] = pair.second
        plane_of(self, label, COMOMENTS)[at] = pair.comoment

    cdef void add_pair(self, int32_t label, Py_ssize_t i, Py_ssize_t j, Pair other) noexcept nogil:
        """Apply Chan's update for a covariance, after `measure`. A negative weight takes away."""
        cdef Pair pair = ComomentBlock.read_pair(self, label, i, j)
        cdef double total = (
            pair.weight + other.weight if other.weight >= 0
            else subtract(pair.weight, -other.weight)
        )
        if total == 0:
            ComomentBlock.write_pair(self, label, i, j, Pair(0, 0, 0, 0))
            return
        cdef double share = other.weight / total
        cdef double first = self.gaps[i] + (other.first - pair.first)
        cdef double second = self.gaps[j] + (other.second - pair.second)
        ComomentBlock.write_pair(self, label, i, j, Pair(
            total,
            pair.first + (first * share - self.shifts[i]),
            pair.second + (second * share - self.shifts[j]),
            pair.comoment + (other.comoment + first * second * (pair.weight * share)),
        ))

    cdef bint is_ragged(self, int32_t label) noexcept nogil:
        cdef char* shape = <char*>self.shapes.data + label
        cdef Py_ssize_t i, j
        cdef double first, second
        cdef Pair pair
        if shape[0] == UNKNOWN:
            shape[0] = COMPLETE
            for i in range(self.features.keys.count):
                for j in range(i):
                    first = moment_of(self, i, label).weight
                    second = moment_of(self, j, label).weight
                    pair = self.read_pair(label, i, j)
                    if first and second and not (
                        first == second == pair.weight and pair.first == pair.second == 0
                    ):
                        shape[0] = RAGGED
        return shape[0] == RAGGED

    cdef void clear_vectors(self) noexcept nogil:
        memset(self.gaps, 0, 3 * self.side * sizeof(double))

    cdef void measure(self, int32_t label, int32_t row, Moment other) noexcept nogil:
        """Note what adding `other` will do to a feature's mean."""
        cdef const Moment* own = moment_of(self, row, label)
        self.present[row] = 1
        if own.weight and own.weight + other.weight > 0:
            self.gaps[row] = (other.mean - own.mean) + (other.mean_low - own.mean_low)
            self.shifts[row] = self.gaps[row] * (other.weight / (own.weight + other.weight))

    cdef bint is_complete(self, int32_t label) noexcept nogil:
        """A complete record has exactly the features of all the class's records, if it has any."""
        cdef Py_ssize_t known = 0, shared = 0, row
        for row in range(self.features.keys.count):
            if moment_of(self, row, label).weight:
                known += 1
                shared += self.present[row] != 0
        return (known == 0 or known == shared == self.entry_count) and not self.is_ragged(label)

    cdef void add_record_pairs(self, int32_t label, double weight) noexcept nogil:
        cdef Py_ssize_t width = self.features.keys.count, i, at
        for i in range(width):
            at = i * self.side
            add_ragged_row(
                plane_of(self, label, WEIGHTS) + at, plane_of(self, label, ROW_OFFSETS) + at,
                plane_of(self, label, COLUMN_OFFSETS) + at, plane_of(self, label, COMOMENTS) + at,
                i, width, self.present, self.gaps, self.shifts, weight,
            )

    cdef Py_ssize_t mark_holed(self, int32_t label, int32_t whole) noexcept nogil:
        """Mark and count the features with spread whose records are not those of `whole`."""
        cdef double held = moment_of(self, whole, label).weight
        cdef Py_ssize_t count = 0, j
        cdef Pair pair
        for j in range(self.features.keys.count):
            pair = self.read_pair(label, whole, j)
            self.holed[j] = j != whole and moment_of(self, j, label).m2 > 0 and not (
                self.present[j] and held == moment_of(self, j, label).weight == pair.weight
                and pair.first == pair.second == 0
            )
            count += self.holed[j] != 0
        return count

    cdef void report_row(
        self, int32_t label, Py_ssize_t i, double weight, double gain, double sign
    ) noexcept nogil:
        """Report one sign's half of what a holed feature's row gains beyond gain * gaps gaps'.

        A row and column c at the axis e are ((c/s + s e)^2 - (c/s - s e)^2) / 2 for any s. The
        least is lost to rounding where c/s and s e are alike, in units of the features' spreads.
        """
        cdef double own = self.gaps[i] - self.shifts[i], greatest = 0, m2
        cdef Py_ssize_t width = self.features.keys.count, j
        cdef Pair pair
        memset(self.term, 0, self.side * sizeof(double))
        for j in range(width):
            m2 = moment_of(self, j, label).m2
            if m2 == 0:
                continue
            pair = self.read_pair(label, i, j)
            if j == i:
                pair = Pair(moment_of(self, i, label).weight, 0, 0, 0)
            self.term[j] = (0.5 if self.holed[j] else 1.0) * (
                pair.weight * (
                    self.shifts[i] * (self.shifts[j] - pair.second) - self.shifts[j] * pair.first
                )
                + weight * own * (self.gaps[j] - self.shifts[j])
                - gain * self.gaps[i] * self.gaps[j]
            )
            greatest = max(greatest, fabs(self.term[j]) / sqrt(m2))
        cdef double balance = sqrt(greatest * sqrt(moment_of(self, i, label).m2))
        if balance:
            for j in range(width):
                self.term[j] /= balance
            self.term[i] += sign * balance
            self.scatter_grew(label, sign / 2, self.term)

    cdef void report_ragged(self, int32_t label, double weight) noexcept nogil:
        """Report a measured record as one term of rank one, and two for each holed feature."""
        cdef Py_ssize_t width = self.features.keys.count, i
        cdef int32_t whole = entries_of(self).row
        cdef int sign
        cdef Entry entry
        for entry in entries_of(self)[:self.entry_count]:
            if moment_of(self, entry.row, label).weight > moment_of(self, whole, label).weight:
                whole = entry.row
        if self.mark_holed(label, whole) > width // FEATURES_PER_HOLED:
            self.class_changed(label)
            return
        cdef double held = moment_of(self, whole, label).weight
        cdef double gain = held * (weight / (held + weight))
        memcpy(self.term, self.gaps, self.side * sizeof(double))
        self.scatter_grew(label, gain, self.term)
        for sign in range(1, -2, -2):  # adding first keeps the matrix positive throughout
            for i in range(width):
                if self.holed[i]:
                    self.report_row(label, i, weight, gain, sign)

    cdef bint follows_scatter(self, int32_t label) noexcept nogil:
        """Return whether `scatter_grew` would make use of a term."""
        return False

    cdef void scatter_grew(self, int32_t label, double weight, double* vector) noexcept nogil:
        """A class's matrix grew by weight * vector vector'. This may overwrite `vector`."""

    cdef void class_changed(self, int32_t label) noexcept nogil:
        """A class's matrix changed in some other way."""

    cdef int finish(self, bint learning) except -1 nogil:
        return self.reserve_planes()

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef Entry entry
        if not self.entry_count:
            return 0
        self.clear_vectors()
        for entry in entries_of(self)[:self.entry_count]:
            self.measure(label, entry.row, Moment(weight, entry.amount, 0, 0))
        cdef double held = moment_of(self, entries_of(self).row, label).weight
        cdef double gain = held * (weight / (held + weight))
        if self.is_complete(label):
            add_complete(
                plane_of(self, label, WEIGHTS), plane_of(self, label, COMOMENTS), self.side,
                self.features.keys.count, self.present, self.gaps, weight, gain,
            )
            self.scatter_grew(label, gain, self.gaps)
        else:
            if self.follows_scatter(label):
                self.report_ragged(label, weight)
            else:
                self.class_changed(label)
            self.add_record_pairs(label, weight)
            (<char*>self.shapes.data)[label] = RAGGED
        for entry in entries_of(self)[:self.entry_count]:
            add_entry(self, &entry, label, weight)
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        cdef const Entry* entries = entries_of(self)
        cdef Py_ssize_t i, j
        MomentBlock.check_removal(self, label, weight)
        for i in range(self.entry_count):
            for j in range(i):
                if not can_subtract(
                    self.read_pair(label, entries[i].row, entries[j].row).weight, weight
                ):
                    raise not_learned(self.name_of(entries + i))
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        cdef Py_ssize_t i, j
        cdef double taken
        cdef Entry entry
        if not self.entry_count:
            return 0
        self.clear_vectors()
        for entry in entries_of(self)[:self.entry_count]:
            self.measure(label, entry.row, Moment(-weight, entry.amount, 0, 0))
        for i in range(self.features.keys.count):
            for j in range(i):
                taken = weight * self.present[i] * self.present[j]
                self.add_pair(label, j, i, Pair(-taken, 0, 0, 0))
        MomentBlock.remove(self, label, weight)
        for entry in entries_of(self)[:self.entry_count]:
            if self.gaps[entry.row] ** 2 * weight > 1e24 * moment_of(self, entry.row, label).m2:
                self.clear_comoments(label, entry.row)  # The value had rounded them away.
        return self.prune(label, 0)

    cdef void clear_comoments(self, int32_t label, int32_t row) noexcept nogil:
        cdef Py_ssize_t j
        cdef Pair pair
        for j in range(self.features.keys.count):
            if j != row:
                pair = self.read_pair(label, row, j)
                self.write_pair(label, row, j, Pair(pair.weight, 0, pair.second, 0))

    cdef int prune(self, int32_t label, double least) except -1:
        """Clear what is left of a pair when a feature of it has lost its weight or its spread."""
        cdef const Moment* first
        cdef const Moment* second
        cdef Py_ssize_t i, j
        cdef Pair pair
        for i in range(self.features.keys.count):
            for j in range(i):
                first, second = moment_of(self, i, label), moment_of(self, j, label)
                pair = self.read_pair(label, i, j)
                if not (first.weight and second.weight and pair.weight > least):
                    pair = Pair(0, 0, 0, 0)
                if first.m2 == 0:
                    pair.first = pair.comoment = 0
                if second.m2 == 0:
                    pair.second = pair.comoment = 0
                self.write_pair(label, i, j, pair)
        (<char*>self.shapes.data)[label] = UNKNOWN
        self.class_changed(label)
        return 0

    cdef int changed(self) except -1:
        cdef int32_t label
        for label in range(self.depth):
            (<char*>self.shapes.data)[label] = UNKNOWN
            self.class_changed(label)
        return 0

    cdef int make_room(self) except -1:
        self.reserve_planes()
        return MomentBlock.make_room(self)

    cdef int tidy(self) except -1:
        cdef int32_t rows = min(<Py_ssize_t>self.features.keys.count, self.side), row
        if not MomentBlock.tidy(self):
            return False
        kept = [row for row in range(rows) if (<int32_t*>self.features.row_map.data)[row] != ABSENT]
        planes = self.array()
        survivors = planes[:, :, kept][:, :, :, kept]
        planes[:] = 0
        planes[:, :, :len(kept), :len(kept)] = survivors
        return True

    cdef int scale(self, double factor, double floor) except -1:
        cdef int32_t label
        self.reserve_planes()
        MomentBlock.scale(self, factor, floor)
        self.array()[:, [WEIGHTS, COMOMENTS]] *= factor
        for label in range(self.classes.count):
            self.prune(label, floor * 1e-30)
        return 0

    cdef int clear_class(self, int32_t label) except -1:
        self.array()[label:label + 1] = 0
        return MomentBlock.clear_class(self, label)

    cdef int plan(self, Block other) except -1:
        MomentBlock.plan(self, other)
        try:
            return self.reserve_planes()
        except Refusal as refusal:
            raise MergeError(f"merging {brief(self.name)} {refusal}") from None

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        cdef ComomentBlock source = <ComomentBlock>other
        cdef const int32_t* rows = <int32_t*>self.features.row_map.data
        cdef Py_ssize_t width = self.features.keys.count, i, j
        cdef int32_t[::1] sources = np.full(width + 1, ABSENT, np.int32)
        cdef int32_t label
        cdef Moment moment
        cdef Pair pair
        for label in range(source.classes.count):
            if class_map[label] == ABSENT:
                continue
            self.clear_vectors()
            for i in range(source.features.keys.count):
                moment = moment_of(source, i, label)[0]
                moment.weight *= factor
                if rows[i] != ABSENT and moment.weight > 0:
                    sources[rows[i]] = i
                    self.measure(class_map[label], rows[i], moment)
            for i in range(width):
                for j in range(i + 1, width):
                    pair = Pair(0, 0, 0, 0)
                    if self.present[i] and self.present[j]:
                        pair = source.read_pair(label, sources[i], sources[j])
                        pair.weight, pair.comoment = pair.weight * factor, pair.comoment * factor
                    self.add_pair(class_map[label], i, j, pair)
        return MomentBlock.absorb(self, other, class_map, factor)

    cdef double correlation(self, int32_t label, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Return that of two judged features, before shrinkage.

        Co-moments hold the outliers too, so a class with one borrows from the classes with none.
        """
        cdef double total = 0, weights = 0, weight
        cdef int32_t other
        if not (is_trimmed(self, i, label) or is_trimmed(self, j, label)):
            return self.own_correlation(label, i, j)
        for other in range(self.classes.count):
            if not (is_trimmed(self, i, other) or is_trimmed(self, j, other)):
                weight = self.read_pair(other, i, j).weight
                total += weight * self.own_correlation(other, i, j)
                weights += weight
        return total / weights if weights else 0

    cdef double own_correlation(self, int32_t label, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Pair pair = self.read_pair(label, i, j)
        cdef double scatter = pair.comoment + pair.first * pair.second * pair.weight
        cdef double first = sqrt(moment_of(self, i, label).m2)
        cdef double second = sqrt(moment_of(self, j, label).m2)
        return min(max(scatter / first / second, -1.0), 1.0) if first and second else 0

    def correlations(self, int32_t row, int32_t label):
        """Return those with each other feature that has spread."""
        cdef int32_t j
        for j in range(self.features.keys.count):
            judge(self, j)
        return {
            self.features.keys[j]: self.correlation(label, row, j)
            for j in range(self.features.keys.count)
            if j != row and scored(self, row, label).m2 and scored(self, j, label).m2
        }

    def saved_tables(self):
        """Each pair is saved under both its features, keyed by the other's name."""
        cdef int32_t classes = self.classes.count, label, i, j
        cdef Table pairs = blank_table("comoments", SignedMoments(), classes)
        cdef double[:, ::1] cells = np.zeros((classes + 1, 4))
        cdef Pair pair
        self.make_room()  # this drops every cache, so the model goes on just as its copy will
        names = [self.features.keys[i] for i in range(self.features.keys.count)]
        for i in range(len(names)):
            for j in range(len(names)):
                if i != j:
                    for label in range(classes):
                        pair = self.read_pair(label, i, j)
                        (<Moment*>&cells[label, 0])[0] = Moment(
                            pair.weight, pair.first, 0, pair.comoment
                        )
                    put(pairs, i, names[j], &cells[0, 0], classes)
        return [self.features, pairs, *MomentBlock.saved_tables(self)[1:]]

    def restored(self, tables):
        cdef Table pairs = tables[1]
        cdef int32_t width = self.features.keys.count, classes = self.classes.count, row
        try:
            self.reserve_planes()
        except Refusal as refusal:
            raise ValueError(f"{brief(self.name)} {refusal}") from None
        saved, cells = pairs.to_array(classes), np.zeros((width, width, classes, 4))
        for row in range(pairs.keys.count):
            owner, other = owner_of(pairs.keys, row), self.features.keys.index(pairs.keys[row])
            if other is None or other == owner:
                raise ValueError(f"{brief(pairs.keys[row])} is not another feature of the group")
            cells[owner, other] = saved[row]
        weights, offsets, _, comoments = cells.transpose(3, 2, 0, 1)
        held = self.features.to_array(classes)[:, :, 0].T[:, :, None]
        if (
            (weights != weights.mT).any() or (comoments != comoments.mT).any()
            or (weights > 0)[(held == 0)[:, :, 0]].any()
        ):
            raise ValueError(f"the co-moments of {brief(self.name)} disagree")
        self.array()[:classes, :, :width, :width] = np.stack(
            [weights, offsets, offsets.mT, comoments], axis=1
        )
        MomentBlock.restored(self, tables)
