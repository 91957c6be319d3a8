# Numbers of any shape: skewed, many-peaked or heaped on a few values.

MAX_HISTOGRAMS = 100_000

cdef enum:
    BINS_PER_REACH = 16  # the blur reaches a sixteenth of the bins to either side
    BORROWED = 2  # records that each class's blurred copy takes from all classes


cdef inline inlined add_scaled(
    const double* counts, double share, Py_ssize_t classes, doubles sums
) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        sums[label] += share * counts[label]


cdef inline inlined blur(
    Sums counts, const Grid* grid, int32_t place, Py_ssize_t classes, doubles out
) noexcept nogil:
    """A triangle over the occupied bins. It is reflected at the ends, so no weight is lost."""
    cdef int32_t reach = (grid.count + BINS_PER_REACH // 2) // BINS_PER_REACH, step
    cdef const double* cells = cell_at(counts, 0, 0)
    cdef const double* below = cells + grid.bins[place].slot * counts.width
    cdef const double* above
    cdef double unit = 1.0 / ((reach + 1) * (reach + 1)), share = (reach + 1) * unit
    cdef Py_ssize_t label
    for label in range(classes):
        out[label] = share * below[label]
    for step in range(1, reach + 1):
        below = cells + grid.bins[max(place - step, step - place - 1)].slot * counts.width
        above = cells + counts.width * (
            grid.bins[min(place + step, 2 * grid.count - 1 - place - step)].slot
        )
        share -= unit
        for label in range(classes):
            out[label] += share * (below[label] + above[label])


cdef inline double total_of(const double* cells, Py_ssize_t count) noexcept nogil:
    """Four sums take turns, since each addition to one waits for its last."""
    cdef double sums[4]
    cdef Py_ssize_t group, lane
    for lane in range(4):
        sums[lane] = 0
    for group in range(count // 4):
        for lane in range(4):
            sums[lane] += cells[4 * group + lane]
    for lane in range(count // 4 * 4, count):
        sums[0] += cells[lane]
    return sums[0] if count < 4 else (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline inlined smooth(
    HistogramBlock block, int32_t feature, int32_t place, Py_ssize_t classes, doubles out
) noexcept nogil:
    cdef const Grid* grid = grid_of(block, feature)
    cdef const double* counts = cell_at(block.counts, grid.bins[place].slot, 0)
    cdef const double* totals = cell_at(block.features.store, feature, 0)
    cdef double borrowed = BORROWED * block.classes.unit, held
    cdef double added = block.alpha * grid.count * block.classes.unit
    cdef Py_ssize_t label
    blur(block.counts, grid, place, classes, out)
    cdef double pooled = borrowed * (total_of(counts, classes) / total_of(totals, classes))
    for label in range(classes):
        # (count + added * blurred share) / (total + added), in one division
        held = totals[label] + borrowed
        out[label] = max(
            (counts[label] * held + added * (out[label] + pooled))
            / (held * (totals[label] + added)), 1e-300,
        )


cdef inline inlined smooth_each(
    HistogramBlock block, Py_ssize_t classes, double* out
) noexcept nogil:
    """All the bins are found first, so that the searches overlap."""
    cdef Entry entry
    cdef Grid* grid
    cdef Py_ssize_t label
    for entry in entries_of(block)[:block.entry_count]:
        grid = grid_of(block, entry.row)
        grid.hint = nearest(grid, entry.amount)
    for entry in entries_of(block)[:block.entry_count]:
        grid = grid_of(block, entry.row)
        if grid.count > 1:
            smooth(block, entry.row, grid.hint, classes, out)
        else:
            for label in range(classes):
                out[label] = 1
        out += classes


cdef vector_loop smooth_entries(HistogramBlock block, double* out) noexcept nogil:
    if block.classes.count == 2:  # the usual case, compiled apart so that its loops unroll
        smooth_each(block, 2, out)
    else:
        smooth_each(block, block.classes.count, out)


@cython.final
cdef class HistogramBlock(BinnedBlock):
    def __cinit__(self):
        self.alpha = self.family.alpha
        self.set_tables(Table(
            "totals", Sums(), MAX_HISTOGRAMS,
            "belongs to a feature past Histogram's limit of {limit} features",
        ))

    cdef void likelihoods(self, int32_t feature, int32_t place, double* out) noexcept nogil:
        smooth(self, feature, place, self.classes.count, out)

    cdef const double* score_each(self) except NULL nogil:
        """The log-likelihoods by entry, then class. They last until the next record is scored."""
        cdef Py_ssize_t size = self.entry_count * self.classes.count
        reserve(self.scratch, (size + LANES) * sizeof(double))
        cdef double* terms = <double*>self.scratch.data
        smooth_entries(self, terms)
        take_logs(terms, size)
        return terms

    cdef int score(self, double* scores) except -1 nogil:
        cdef const double* terms = self.score_each()
        cdef Py_ssize_t classes = self.classes.count, i
        for i in range(self.entry_count):
            add_scaled(terms + i * classes, 1, classes, scores)
        return 0
