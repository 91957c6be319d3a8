# cython: boundscheck=True
"""Pairs late labels with the events that wait for them. An event is known by its record number."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

import numpy as np


cpdef enum Role:
    ANONYMOUS = 0   # an event with no id
    UNLABELLED = 1
    LABELLED = 2
    LATE_LABEL = 3


cdef struct Counts:
    int64_t expired
    int64_t orphans
    int64_t repeated
    int64_t replaced


@cython.final
cdef class Queue:
    """Entries (id, record number, moment) in order of arrival, with changes that can be undone.

    A removed entry stays in `order` until the next sweep, and is told by `by_id` not holding it.
    """

    cdef dict by_id
    cdef list order, journal
    cdef Py_ssize_t head, kept_head, kept_length

    def __cinit__(self, entries):
        self.order = [(key, int(number), float(moment)) for key, number, moment in entries]
        self.by_id = {entry[0]: entry for entry in self.order}
        self.journal = []
        self.commit()

    cdef int push(self, tuple entry) except -1:
        self.journal.append((entry[0], self.by_id.get(entry[0])))
        self.by_id[entry[0]] = entry
        self.order.append(entry)
        return 0

    cdef tuple pop(self, key):
        cdef tuple entry = self.by_id.pop(key, None)
        if entry is not None:
            self.journal.append((key, entry))
        return entry

    cdef tuple oldest(self):
        cdef tuple entry
        while self.head < len(self.order):
            entry = self.order[self.head]
            if self.by_id.get(entry[0]) is entry:
                return entry
            self.head += 1
        return None

    cdef list entries(self):
        return [entry for entry in self.order[self.head:] if self.by_id.get(entry[0]) is entry]

    cdef int commit(self) except -1:
        if len(self.order) > 2 * len(self.by_id) + 64:
            self.order, self.head = self.entries(), 0
        self.kept_head, self.kept_length = self.head, len(self.order)
        self.journal.clear()
        return 0

    cdef int undo(self) except -1:
        while self.journal:
            key, entry = self.journal.pop()
            if entry is None:
                del self.by_id[key]
            else:
                self.by_id[key] = entry
        del self.order[self.kept_length:]
        self.head = self.kept_head
        return 0


@cython.final
cdef class Matcher:
    """Each `match` is followed by `commit`, or by `undo` if the model refuses the batch."""

    cdef Queue waiting
    cdef Queue labelled  # The latest ids that got a label: they tell a repeat from an orphan.
    cdef Py_ssize_t max_waiting
    cdef double max_age, clock, kept_clock
    cdef readonly Counts counts
    cdef Counts kept_counts

    def __cinit__(self, Py_ssize_t max_waiting, max_age, dict state=None):
        self.max_waiting = max(max_waiting, 0)
        self.max_age = INFINITY if max_age is None else max_age
        self.waiting = Queue(state["waiting"] if state else ())
        self.labelled = Queue([(key, 0, 0) for key in state["labelled"]] if state else ())
        self.clock = state["clock"] if state and state["clock"] is not None else -INFINITY
        if state:
            self.counts = state["counts"]
        self.commit()

    def __len__(self):
        return len(self.waiting.by_id)

    def state(self):
        return {
            "waiting": self.waiting.entries(),
            "labelled": [entry[0] for entry in self.labelled.entries()],
            "clock": None if self.clock == -INFINITY else self.clock,
            "counts": self.counts,
        }

    def numbers(self):
        """The record numbers of the waiting events, in order."""
        return np.array([entry[1] for entry in self.waiting.entries()], np.int64)

    def match(
        self,
        list ids not None,
        const uint8_t[::1] roles,
        const int64_t[::1] numbers,
        const double[::1] moments,
    ):
        """For each record, the number of the event that it labels, or -1.

        `moments` measure age: they are the event times, or else the record numbers again.
        """
        result = np.full(len(ids), -1, np.int64)
        cdef int64_t[::1] events = result
        cdef Py_ssize_t row
        for row in range(len(ids)):
            if moments[row] > self.clock:
                self.clock = moments[row]
                self.expire()
            if roles[row] == LATE_LABEL:
                events[row] = self.claim(ids[row])
            elif roles[row] != ANONYMOUS:
                self.counts.replaced += self.waiting.pop(ids[row]) is not None
                if roles[row] == LABELLED:
                    self.remember(ids[row])
                else:
                    self.waiting.push((ids[row], numbers[row], moments[row]))
                    self.expire()
        return result

    cdef int expire(self) except -1:
        cdef tuple entry = self.waiting.oldest()
        while entry is not None and (
            len(self.waiting.by_id) > self.max_waiting or self.is_stale(entry)
        ):
            self.waiting.pop(entry[0])
            self.counts.expired += 1
            entry = self.waiting.oldest()
        return 0

    cdef bint is_stale(self, tuple entry) except -1:
        return self.clock - <double>entry[2] > self.max_age

    cdef int64_t claim(self, key) except -2:
        cdef tuple entry = self.waiting.pop(key)
        if entry is None and key in self.labelled.by_id:
            self.counts.repeated += 1
        elif entry is None or self.is_stale(entry):
            # An event that came out of order can grow stale behind a fresher one.
            self.counts.expired += entry is not None
            self.counts.orphans += 1
        else:
            self.remember(key)
            return entry[1]
        return -1

    cdef int remember(self, key) except -1:
        self.labelled.push((key, 0, 0.0))
        if len(self.labelled.by_id) > self.max_waiting:
            self.labelled.pop(self.labelled.oldest()[0])
        return 0

    def commit(self):
        self.waiting.commit()
        self.labelled.commit()
        self.kept_clock, self.kept_counts = self.clock, self.counts

    def undo(self):
        self.waiting.undo()
        self.labelled.undo()
        self.clock, self.counts = self.kept_clock, self.kept_counts
