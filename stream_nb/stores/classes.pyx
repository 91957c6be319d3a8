"""The labels of a model, with their weights and priors."""

cimport cython

from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport refuse
from stream_nb.stores.keys cimport ABSENT, find
from stream_nb.stores.tables cimport Sums
from stream_nb.stores.vectors cimport take_logs

import bisect
import enum
from dataclasses import replace

from stream_nb.notices import Notices, to_warnings
from stream_nb.stores.spelling import key_order

include "notices.pxi"

MAX_CLASSES = 10_000
TOO_MANY_CLASSES = "is past the limit of {limit} classes. Is it an id or a measurement?"
cdef double FAINTEST = 1e-300  # a class fades no further, so that it stays in every answer


@cython.final
cdef class Classes:
    """A class keeps its row for good. One with no weight is left out of every answer."""

    def __cinit__(self, priors, bint forgets):
        """`priors` is None, "uniform", "none" or a dict."""
        self.table = Table("classes", Sums(), MAX_CLASSES, TOO_MANY_CLASSES)
        self.unit, self.forgets, self.labels = 1, forgets, []
        self.sort_keys, self.order, self.notices = [], [], PendingNotices()
        self.given_priors, self.fixed_priors, self.ranking = Buffer(), Buffer(), Buffer()
        if isinstance(priors, dict):
            self.prior, self.prior_labels = FIXED, KeyTable.of(priors)
            reserve(self.given_priors, len(priors) * sizeof(double))
            for i, probability in enumerate(priors.values()):
                (<double*>self.given_priors.data)[i] = probability
        else:
            self.prior = {None: LEARNED, "uniform": UNIFORM, "none": NO_PRIOR}[priors]

    cdef int note_prior(self, const Key* key) except -1 nogil:
        cdef int32_t given
        if self.prior == FIXED:
            given = find(self.prior_labels, key)
            if given == ABSENT:
                return refuse("is not among the labels of `priors`")
            reserve(self.fixed_priors, (self.count + 1) * sizeof(double))
            (<double*>self.fixed_priors.data)[self.count] = (<double*>self.given_priors.data)[given]
        return 0

    cdef int insert(self, const Key* key) except -1 nogil:
        self.note_prior(key)
        self.table.insert(key)
        self.count += 1
        return self.count - 1

    cdef int trim(self) except -1:
        self.table.trim()
        self.count = self.table.keys.count
        if len(self.labels) > self.count:
            del self.labels[self.count:], self.sort_keys[self.count:]
            self.order = [row for row in self.order if row < self.count]
            write_ranking(self)
        return 0

    cdef int rank(self) except -1:
        """Bring `labels` and `tie_order` up to date."""
        if len(self.labels) == self.count:
            return 0
        reserve(self.ranking, self.count * sizeof(int32_t))
        labels = [self.table.keys[row] for row in range(len(self.labels), self.count)]
        self.sort_keys += [key_order(label) for label in labels]
        for row in range(len(self.labels), self.count):
            bisect.insort(self.order, row, key=self.sort_keys.__getitem__)
        self.labels += labels
        write_ranking(self)
        return 0

    cdef int name_newest(self, object label) except -1:
        """An enum of str or int is stored as its value, but is better answered as it was given."""
        if isinstance(label, enum.Enum):
            self.rank()
            self.labels[self.count - 1] = label
        return 0

    cdef void scale(self, double factor) noexcept nogil:
        cdef double* weights = class_weights(self)
        cdef int32_t row
        for row in range(self.count):
            if weights[row] > 0:
                weights[row] = max(weights[row] * factor, FAINTEST)

    cdef double total(self) noexcept nogil:
        cdef double total = 0
        cdef int32_t row
        for row in range(self.count):
            total += class_weights(self)[row]
        return total

    cdef int plan(self, Classes other) except -1:
        """Find or make a row for each of `other`'s classes, and note it in `table.row_map`."""
        reserve(self.table.row_map, (other.count + 1) * sizeof(int32_t))
        cdef int32_t* rows = <int32_t*>self.table.row_map.data
        cdef int32_t row
        cdef Key key
        other.rank()
        for row in range(other.count):
            other.table.keys.read(row, &key)
            rows[row] = find(self.table.keys, &key)
            if rows[row] == ABSENT and class_weights(other)[row] > 0:
                rows[row] = self.insert(&key)
                self.name_newest(other.labels[row])
        return 0

    cdef void absorb(self, Classes other, double factor) noexcept nogil:
        cdef double weight
        cdef int32_t row
        for row in range(other.count):
            weight = class_weights(other)[row]
            if weight > 0:
                weight = weight if factor == 1 else max(weight * factor, FAINTEST)
                add_to_class(self, (<int32_t*>self.table.row_map.data)[row], weight)

    def restored(self):
        """Take up the classes that a snapshot put in `table`."""
        cdef Key key
        while self.count < self.table.keys.count:
            self.table.keys.read(self.count, &key)
            self.note_prior(&key)
            self.count += 1

    cdef void write_priors(self, double* priors) noexcept nogil:
        cdef const double* weights = class_weights(self)
        cdef double total = 0
        cdef int32_t row
        for row in range(self.count):
            if self.prior == LEARNED or weights[row] == 0:
                priors[row] = weights[row]
            else:
                priors[row] = (<double*>self.fixed_priors.data)[row] if self.prior == FIXED else 1
            total += priors[row]
        if self.prior == NO_PRIOR:
            total = 1
        for row in range(self.count):
            # Where every class seen so far was given a prior of 0, they share the probability.
            priors[row] = priors[row] / total if total > 0 else weights[row] > 0

    cdef void log_priors(self, double* scores) noexcept nogil:
        """Start each class's score. A class with no weight starts, and so ends, at -inf."""
        self.write_priors(scores)
        take_logs(scores, self.count)

    def live(self):
        """The rows of the classes that have weight, in tie order."""
        self.rank()
        cdef const int32_t* order = tie_order(self)
        return [order[i] for i in range(self.count) if class_weights(self)[order[i]] > 0]

    def counts(self):
        return {self.labels[row]: class_weights(self)[<int>row] / self.unit for row in self.live()}


cdef void write_ranking(Classes classes) noexcept:
    for place, row in enumerate(classes.order):
        (<int32_t*>classes.ranking.data)[place] = row


cdef void add_tile_to_classes(Classes classes, const Tile* tile) noexcept nogil:
    cdef double* weights = class_weights(classes)
    cdef Py_ssize_t i
    for i in range(tile.count):
        weights[tile.labels[i]] += tile.weights[i] if tile.weights else 1
    for i in range(classes.count):
        if weights[i] > 0:
            mark_live(classes.table, i)
