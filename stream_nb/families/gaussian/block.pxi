# Numbers that are normal within each class.


cdef enum:
    NO_CLASS = -1
    EVERY_CLASS = -2

cdef enum:
    MANY_FEATURES = 256

ctypedef struct Normals:
    # One feature's density in LANES classes: log p(x) = height + curve * (x - mean - low) ** 2.
    double mean[LANES]
    double low[LANES]
    double curve[LANES]
    double height[LANES]

ctypedef struct Freshness:
    int64_t epoch  # the feature's normals are worthless unless this is the block's
    int32_t stale_class
    bint is_linked  # some class depends on the others, as it borrows or has outliers

ctypedef struct Change:
    # A class's normal from some record of a tile on.
    double mean, low, curve
    int32_t label, record

ctypedef struct Shaping:
    Normals* normals
    Py_ssize_t per_feature
    # For each pending normal: the square of its greatest density, and where the log of that goes.
    double* peaks
    double** heights


cdef inline double curve_of(const Moment* moment, double lost) noexcept nogil:
    """Return -1 / (2 * variance), or 0 with no spread. `lost` is the weight that ddof takes."""
    cdef double weight = degrees_of_freedom(moment, lost)
    return -0.5 * weight / moment.m2 if moment.m2 > LEAST_VARIANCE * weight else 0


cdef inline double peak_of(double curve) noexcept nogil:
    return -M_1_PI * curve if curve else 1


cdef inline void shape_normal(
    Shaping shaping, Py_ssize_t pending, size_t row, size_t label, const Moment* centre,
    double curve,
) noexcept nogil:
    """Set a normal, but for its height, whose logarithm `finish_shaping` takes with the rest."""
    cdef Normals* normals = shaping.normals + row * shaping.per_feature + label // LANES
    label %= LANES
    normals.mean[label], normals.low[label] = centre.mean, centre.mean_low
    normals.curve[label] = curve
    shaping.peaks[pending] = peak_of(curve)
    shaping.heights[pending] = normals.height + label


cdef vector_loop add_densities(
    const Normals* normals, Py_ssize_t per_feature, const Entry* entries, Py_ssize_t count,
    doubles scores,
) noexcept nogil:
    cdef Py_ssize_t i, lane
    cdef const Normals* own
    cdef double gap
    for i in range(count):
        own = normals + entries[i].row * per_feature
        for lane in range(LANES):
            gap = (entries[i].amount - own.mean[lane]) - own.low[lane]
            scores[lane] += own.height[lane] + gap * gap * own.curve[lane]


cdef inline inlined add_changing(
    const Change* change, const double* log_peaks, const double* values, Py_ssize_t count,
    Py_ssize_t classes, doubles mean, doubles low, doubles curve, doubles height, doubles scores,
) noexcept nogil:
    cdef Py_ssize_t i, label
    cdef double gap
    for i in range(count):
        while change.record == i:
            label = change.label
            mean[label], low[label], curve[label] = change.mean, change.low, change.curve
            height[label] = 0.5 * log_peaks[0]
            change, log_peaks = change + 1, log_peaks + 1
        if values[i] == values[i]:
            for label in range(classes):
                gap = (values[i] - mean[label]) - low[label]
                scores[i * classes + label] += height[label] + gap * gap * curve[label]


cdef vector_loop add_changing_densities(
    const Change* changes, const double* log_peaks, const double* values, const Tile* tile,
    Py_ssize_t classes, double* space,
) noexcept nogil:
    """Score a column while its normals change. The last change is for no record."""
    add_changing(
        changes, log_peaks, values, tile.count, classes, space, space + classes,
        space + 2 * classes, space + 3 * classes, tile.scores,
    )


@cython.final
cdef class GaussianBlock(MomentBlock):
    """It keeps each class's density ready, and redoes only those that learning has touched."""

    cdef double ddof, unit
    cdef Buffer normals, freshness, peaks, heights, tiled_normals, changes
    cdef int64_t epoch
    cdef Py_ssize_t per_feature, pending, next_review

    def __cinit__(self):
        self.set_tables(feature_table("moments", Moments()))
        self.ddof, self.plain_above = self.family.ddof, -MAX_VALUE
        self.normals, self.freshness, self.changes = Buffer(), Buffer(), Buffer()
        self.peaks, self.heights, self.tiled_normals = Buffer(), Buffer(), Buffer()
        self.next_review = MANY_FEATURES
        self.changed()

    cdef int changed(self) except -1:
        self.epoch += 1
        self.per_feature = padded(self.classes.count) // LANES
        return 0

    cdef inline Moment* moments(self, int32_t row) noexcept nogil:
        return <Moment*>cell_at(self.features.store, row, 0)

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef const Entry* entry
        cdef Moment* moments = self.moments(0) + label
        cdef Py_ssize_t width = self.features.store.width
        reserve(self.freshness, self.features.keys.count * sizeof(Freshness))
        cdef Freshness* freshness = <Freshness*>self.freshness.data
        cdef Freshness* fresh
        cdef Verdict* verdicts = verdict_of(self, 0)
        cdef double unit = self.classes.unit
        for entry in entries_of(self)[:self.entry_count]:
            fresh = freshness + entry.row
            add_value(
                self, moments + entry.row * width, verdicts + entry.row, entry, label, weight, unit
            )
            if fresh.stale_class != label:
                fresh.stale_class = label if fresh.stale_class == NO_CLASS else EVERY_CLASS
        if self.features.live_rows >= self.next_review:
            self.look_for_words()
        return 0

    cdef int look_for_words(self) except -1 with gil:
        """Counts of words are at least 1, mostly just 1, rarely there, and never always there."""
        self.next_review = self.features.live_rows + self.features.live_rows // 4
        weights, means = self.features.to_array(self.classes.count)[:, :, :2].T
        shares, means = weights.sum(0) / self.classes.total(), means[weights > 0]
        self.holds_word_counts = (
            shares.mean() < 0.25 and shares.max() < 0.999
            and means.min() >= 1 and np.median(means) == 1
        )
        if self.holds_word_counts and self.classes.notices.row >= 0:
            self.classes.notices.add(WORD_COUNTS)  # This batch is past refusing.
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        MomentBlock.remove(self, label, weight)
        return self.changed()

    cdef inline double variance(self, const Moment* moment) noexcept nogil:
        return variance_of(moment, self.ddof * self.classes.unit)

    cdef inline Shaping shaping(self) noexcept nogil:
        return Shaping(
            <Normals*>self.normals.data, self.per_feature, <double*>self.peaks.data,
            <double**>self.heights.data,
        )

    cdef bint shape_every_class(self, int32_t row, Freshness* fresh) noexcept nogil:
        """Return whether the feature's squares underflow."""
        cdef const Moment* moment
        cdef Shaping shaping = self.shaping()
        cdef Py_ssize_t classes = self.classes.count, pending = self.pending, label
        cdef double lost = self.ddof * self.unit, curve
        cdef bint borrows = False
        judge(self, row)
        for label in range(classes):
            moment = scored(self, row, label)
            curve = curve_of(moment, lost)
            borrows |= curve == 0
            shape_normal(shaping, pending + label, row, label, moment, curve)
        self.pending += classes
        fresh[0] = Freshness(self.epoch, NO_CLASS, borrows or has_outliers(self, row))
        return borrows and self.borrow(row, pending)

    cdef bint borrow(self, int32_t row, Py_ssize_t pending) noexcept nogil:
        """Reshape the classes that have no spread. If the feature has none, flatten them all."""
        cdef const Moment* moment
        cdef Moment total = pool_classes(self, row)
        cdef double shared = self.variance(&total), curve
        cdef int32_t label
        for label in range(self.classes.count):
            moment = scored(self, row, label)
            if shared == 0:
                shape_normal(self.shaping(), pending + label, row, label, &total, 0)
            elif curve_of(moment, self.ddof * self.unit) == 0:
                curve = -0.5 / borrowed_variance(moment, shared, self.unit)
                moment = centre_of(moment, &total)
                shape_normal(self.shaping(), pending + label, row, label, moment, curve)
        return shared == 0 and 0 < fabs(total.mean) < 1e-140

    cdef int begin_shaping(self, Py_ssize_t features) except -1 nogil:
        cdef Py_ssize_t rows = self.features.keys.count
        cdef Py_ssize_t most = padded(features * self.classes.count)
        if self.unit != self.classes.unit:
            self.unit = self.classes.unit
            self.epoch += 1
        reserve(self.normals, rows * self.per_feature * sizeof(Normals))
        reserve(self.freshness, rows * sizeof(Freshness))
        reserve(self.peaks, most * sizeof(double))
        return reserve(self.heights, most * sizeof(double*))

    cdef inline int refresh(self, int32_t row) except -1 nogil:
        cdef Freshness* fresh = <Freshness*>self.freshness.data + row
        cdef bint is_stale = fresh.epoch != self.epoch or fresh.stale_class != NO_CLASS
        if is_stale and self.shape_every_class(row, fresh):
            with gil:
                self.finish_shaping()  # the warning may be raised as an error
                warn_of_underflow(self.classes, self.features.keys[row])
        return 0

    cdef inline bint changes_alone(
        self, int32_t row, const Freshness* fresh, const Verdict* verdict
    ) noexcept nogil:
        """Whether a value that one class has learned leaves the normals of the others right."""
        if unlikely(verdict.split_cells):
            judge(self, row)
        return not (fresh.is_linked or verdict.has_outliers)

    cdef inline bint refresh_one_class(self) noexcept nogil:
        """Redo the entries' normals where just one class changed. False if that leaves some."""
        cdef const Entry* entry
        cdef const Moment* moments = self.moments(0)
        cdef Freshness* freshness = <Freshness*>self.freshness.data
        cdef const Verdict* verdicts = verdict_of(self, 0)
        cdef Shaping shaping = self.shaping()
        cdef Py_ssize_t width = self.features.store.width, pending = 0, row, label
        cdef int64_t epoch = self.epoch
        cdef double lost = self.ddof * self.unit, curve
        cdef bint is_done = True
        for entry in entries_of(self)[:self.entry_count]:
            row = entry.row
            label, curve = freshness[row].stale_class, 0
            if freshness[row].epoch == epoch:
                if label == NO_CLASS:
                    continue
                if label != EVERY_CLASS and self.changes_alone(
                    row, freshness + row, verdicts + row
                ):
                    curve = curve_of(moments + row * width + label, lost)
            if curve == 0:
                is_done = False
                continue
            shape_normal(shaping, pending, row, label, moments + row * width + label, curve)
            freshness[row].stale_class = NO_CLASS
            pending += 1
        self.pending = pending
        return is_done

    cdef void finish_shaping(self) noexcept nogil:
        cdef Shaping shaping = self.shaping()
        cdef Py_ssize_t i
        take_logs(shaping.peaks, self.pending)
        for i in range(self.pending):
            shaping.heights[i][0] = 0.5 * shaping.peaks[i]
        self.pending = 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef const Entry* entries = entries_of(self)
        cdef Py_ssize_t i
        self.begin_shaping(self.entry_count)
        if not self.refresh_one_class():
            for i in range(self.entry_count):
                self.refresh(entries[i].row)
        self.finish_shaping()
        for i in range(self.per_feature):
            add_densities(
                <Normals*>self.normals.data + i, self.per_feature, entries, self.entry_count,
                scores + i * LANES,
            )
        return 0

    cdef bint takes_tiles(self, const Cells* cells, bint learning) noexcept:
        return holds_plain_numbers(cells)

    cdef int add_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        self.epoch += 1
        return add_columns(self, tiled, count, tile)

    cdef inline Normal normal(self, int32_t row, int32_t label) noexcept nogil:
        cdef Normals* normals = <Normals*>self.normals.data + row * self.per_feature
        normals += label // LANES
        label %= LANES
        return new_normal(
            normals.mean[label], normals.low[label], normals.curve[label], normals.height[label]
        )

    cdef int score_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef Py_ssize_t classes = self.classes.count, j
        cdef int32_t label
        if tile.start == 0:
            self.begin_shaping(count)
            for j in range(count):
                self.refresh(tiled[j].feature)
            self.finish_shaping()
            reserve(self.tiled_normals, count * classes * sizeof(Normal))
            for j in range(count):
                for label in range(classes):
                    (<Normal*>self.tiled_normals.data)[j * classes + label] = (
                        self.normal(tiled[j].feature, label)
                    )
        return score_columns(tiled, count, <Normal*>self.tiled_normals.data, classes, tile)

    cdef int stage_tile(self, Tiled* tiled, Py_ssize_t count, Tile* tile) except -1 nogil:
        cdef double copy[LEARN_ROWS]
        cdef const double* values
        cdef Py_ssize_t i, j
        for j in range(count):
            if self.holds_word_counts or not is_live(self.features, tiled[j].feature):
                tile.count = 0
            values = numbers_at(tiled[j].cells, tile.start, tile.count, copy)
            for i in range(tile.count):
                if fabs(values[i]) > MAX_VALUE:
                    tile.count = i
                    break
        return 0

    cdef Py_ssize_t add_in_turn(
        self, int32_t row, const double* values, const Tile* tile, Change* changes, double* peaks
    ) except -1 nogil:
        """Add a column, and list how its normals change. Return how many changes there are."""
        cdef Freshness* fresh = <Freshness*>self.freshness.data + row
        cdef Moment* moments = self.moments(row)
        cdef Verdict* verdict = verdict_of(self, row)
        cdef Normals* normals
        cdef Entry entry = Entry(row, 0, 0)
        cdef Py_ssize_t count = 0, lane
        cdef int32_t stale = EVERY_CLASS, i, label
        cdef double curve, lost = self.ddof
        cdef bint underflows = False
        for i in range(tile.count):
            if values[i] != values[i]:
                continue
            curve = 0
            if stale != EVERY_CLASS and self.changes_alone(row, fresh, verdict):
                curve = curve_of(moments + stale, lost)
            if curve:
                changes[count] = Change(
                    moments[stale].mean, moments[stale].mean_low, curve, stale, i
                )
                peaks[count], count = peak_of(curve), count + 1
            else:
                underflows |= self.shape_every_class(row, fresh)
                for label in range(self.pending):
                    normals = <Normals*>self.normals.data + row * self.per_feature + label // LANES
                    lane = label % LANES
                    changes[count] = Change(
                        normals.mean[lane], normals.low[lane], normals.curve[lane], label, i
                    )
                    peaks[count], count = peak_of(normals.curve[lane]), count + 1
                self.pending = 0
            stale, entry.amount = tile.labels[i], values[i]
            add_value(self, moments + stale, verdict, &entry, stale, 1, 1)
        fresh.stale_class, changes[count].record = EVERY_CLASS, -1
        if underflows:
            with gil:
                self.classes.notices.add(UNDERFLOW, self.features.keys[row])
        return count

    cdef int replay_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        cdef double copy[LEARN_ROWS]
        cdef Py_ssize_t classes = self.classes.count, most = padded(tile.count * classes + 1), j
        self.begin_shaping(1)
        reserve(self.changes, most * sizeof(Change))
        reserve(self.scratch, (most + 4 * classes) * sizeof(double))
        cdef Change* changes = <Change*>self.changes.data
        cdef double* peaks = <double*>self.scratch.data
        cdef const double* values
        for j in range(count):
            values = numbers_at(tiled[j].cells, tile.start, tile.count, copy)
            take_logs(peaks, self.add_in_turn(tiled[j].feature, values, tile, changes, peaks))
            add_changing_densities(changes, peaks, values, tile, classes, peaks + most)
        return 0

    cdef dict describe_cell(self, int32_t row, int32_t label):
        cdef const Moment* moment = scored(self, row, label)
        return {"mean": moment.mean, "std": self.variance(moment) ** 0.5}

    def evidence(self, int n):
        """A feature tells as much as its density in the class diverges from its density overall."""
        strengths = np.zeros((self.features.keys.count, self.classes.count))
        cdef int32_t row, label
        cdef Moment total
        cdef Normal normal
        for row in range(self.features.keys.count):
            self.begin_shaping(1)
            self.refresh(row)
            self.finish_shaping()
            total = pool_classes(self, row)
            if not self.variance(&total):
                continue
            for label in range(self.classes.count):
                normal = self.normal(row, label)
                ratio = max(-0.5 / normal.curve / self.variance(&total), 1e-300)
                distance = (normal.mean - total.mean) ** 2 / self.variance(&total)
                strengths[row, label] = (ratio - np.log(ratio) + distance - 1) / 2
        return strongest(strengths, n, self.features.keys)
