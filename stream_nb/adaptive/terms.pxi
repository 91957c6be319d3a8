# What the views say of a record: terms, each with a score for each class, and a weight's place.


ctypedef struct TileTerms:
    # Where a view's terms for a tile lie. They are read while another thread adds to them.
    const double* gaps
    const int32_t* places
    const Py_ssize_t* ends
    bint forgets


cdef inline inlined find_gaps(
    const double* scores, double scale, Py_ssize_t classes, doubles gaps
) noexcept nogil:
    """Four searches for the best take turns, since each step of one waits for its last."""
    cdef double bests[4]
    cdef Py_ssize_t label, group, lane
    for lane in range(4):
        bests[lane] = -INFINITY
    for group in range(classes // 4):
        for lane in range(4):
            bests[lane] = max(bests[lane], scores[4 * group + lane])
    cdef double best = max(max(bests[0], bests[1]), max(bests[2], bests[3]))
    for label in range(classes // 4 * 4, classes):
        best = max(best, scores[label])
    for label in range(classes):
        gaps[label] = (scores[label] - best) * scale


@cython.final
cdef class Terms:
    cdef Py_ssize_t count, classes
    cdef Buffer gaps  # from the best class, by term and then class
    cdef Buffer places, raw
    cdef char apart[CACHE_LINE]

    def __cinit__(self):
        self.gaps, self.places, self.raw = Buffer(), Buffer(), Buffer()

    cdef int begin(self, Py_ssize_t classes, Py_ssize_t room) except -1 nogil:
        """The blocks write scores for `room` classes, of which the first `classes` count."""
        self.count, self.classes = 0, classes
        return reserve(self.raw, padded(room) * sizeof(double))

    cdef inline double* blank(self) noexcept nogil:
        """Zeros for a block to add its scores to."""
        return <double*>memset(self.raw.data, 0, padded(self.classes) * sizeof(double))

    cdef inline double* grow(self, Py_ssize_t count) except NULL nogil:
        """Return the gaps of `count` more terms."""
        self.count += count
        reserve(self.gaps, (self.count * self.classes + 1) * sizeof(double))
        reserve(self.places, (self.count + 1) * sizeof(int32_t))
        return <double*>self.gaps.data + (self.count - count) * self.classes

    cdef int add(self, int32_t place, const double* scores, double scale) except -1 nogil:
        cdef double* gaps = self.grow(1)
        (<int32_t*>self.places.data)[self.count - 1] = place
        if self.classes == 2:  # the usual case, compiled apart so that its loops unroll
            find_gaps(scores, scale, 2, gaps)
        else:
            find_gaps(scores, scale, self.classes, gaps)
        return 0

    cdef inline int extend(self, const TileTerms* other, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t start = other.ends[row], count = other.ends[row + 1] - start, i
        cdef double* gaps = self.grow(count)
        cdef int32_t* places = <int32_t*>self.places.data + self.count - count
        for i in range(count * self.classes):
            gaps[i] = other.gaps[start * self.classes + i]
        for i in range(count):
            places[i] = other.places[start + i]
        return 0
