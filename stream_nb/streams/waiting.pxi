# The waiting room: events that are answered and not yet learned, labels that came early, and what
# became of the latest events to leave.


cdef struct Counts:
    int64_t corrected
    int64_t expired
    int64_t overflowed
    int64_t orphans
    int64_t repeated
    int64_t replaced
    int64_t silent


cdef Py_ssize_t MOST_FIELDS = 1000
cdef Py_ssize_t USUAL_IDS = 100_000  # that are remembered, unless the room is limited by a count
cdef Py_ssize_t LEARNED_SHARE = 16  # of `max_bytes`, for learned events that are kept whole
cdef Py_ssize_t EARLY_SHARE = 8  # Early labels may take one part in so many of the room's size.


@cython.final
cdef class WaitingRoom:
    """Its owner keeps `now` and `records` up to date: events age by one or the other.

    It is limited to `max_waiting` events or, if that is None, to `max_bytes`.
    """

    cdef public Queue events, early_labels
    cdef public Queue labelled  # the latest events to be learned, so that they can be corrected
    cdef public Queue settled  # the ids and labels of those before them
    cdef public Queue expired  # the latest ids to leave unlearned, whose labels cannot wait
    cdef public set known_fields, common_fields  # of any event that waited, and of all
    cdef tuple latest_fields  # those that were last added to them
    cdef public Counts counts
    cdef Py_ssize_t max_waiting, max_bytes, max_ids, max_learned_bytes
    cdef readonly double max_age
    cdef readonly bint holds
    cdef double now
    cdef int64_t records

    def __cinit__(self, max_waiting, Py_ssize_t max_bytes, max_age, bint holds):
        self.max_waiting, self.max_ids = max_waiting or PY_SSIZE_T_MAX, max_waiting or USUAL_IDS
        self.max_bytes = PY_SSIZE_T_MAX if max_waiting else max_bytes
        self.max_learned_bytes = max_bytes // LEARNED_SHARE
        self.max_age, self.holds, self.now = INFINITY if max_age is None else max_age, holds, NAN
        self.events, self.early_labels = Queue(), Queue()
        self.labelled, self.settled, self.expired = Queue(), Queue(), Queue()
        self.known_fields, self.common_fields = set(), set()

    cdef inline bint is_stale(self, double time, int64_t number) noexcept:
        if time == time:
            return self.now - time > self.max_age
        return self.records - number > self.max_age

    cdef inline bint has_due(self, Queue queue) noexcept:
        cdef Head* oldest = queue.oldest() if queue.size else NULL
        return oldest != NULL and self.is_stale(oldest.time, oldest.number)

    cdef Event pop_due(self):
        """The next event that has come of age, or None."""
        while self.has_due(self.early_labels):
            self.early_labels.drop_oldest()
        return self.events.pop_oldest() if self.has_due(self.events) else None

    cdef int make_way(self, object key, bint is_labelled) except -1:
        """A new event takes the place of one with its id, but never costs a held label."""
        cdef Event earlier = self.events.find(key)
        if earlier is None:
            return 0
        if earlier.label is not None and not is_labelled:
            return self.events.unlist(earlier)
        self.counts.replaced += 1
        return self.events.remove(earlier)

    cdef int admit(self, Event event) except -1:
        """Let an event wait. A full room lets one go, whatever its label."""
        self.expired.discard(event.id)
        if self.holds and (
            self.events.size >= self.max_waiting or self.events.nbytes() >= self.max_bytes
        ):
            # If the oldest made way, none would ever come of age.
            self.counts.overflowed += 1
            return self.expire(event)
        self.events.push(event)
        self.note_fields(self.events.newest_names())
        while not self.holds and (
            self.events.size > self.max_waiting or self.events.nbytes() > self.max_bytes
        ):
            self.counts.overflowed += 1
            self.expire(self.events.pop_oldest())
        return 0

    cdef int expire(self, Event event) except -1:
        self.counts.expired += 1
        if event.id is not None:
            self.expired.discard(event.id)
            self.expired.push(new_event(event.id, None, None, NAN))
        while self.expired.size > self.max_ids:
            self.expired.drop_oldest()
        return 0

    cdef int remember(self, Event event) except -1:
        """Keep an event that has been learned."""
        if event.id is None:
            return 0
        self.settled.discard(event.id)
        self.labelled.discard(event.id)
        event.has_lesson = True
        self.labelled.push(event)
        while self.labelled.size + self.settled.size > self.max_ids:
            (self.settled if self.settled.size else self.labelled).drop_oldest()
        while self.labelled.size and self.labelled.nbytes() > self.max_learned_bytes:
            self.settle_oldest()
        return 0

    cdef int settle_oldest(self) except -1:
        cdef Event event = self.labelled.pop_oldest()
        event.features, event.is_packed = None, False
        return self.settled.push(event)

    def settle(self):
        """Let no learned event be corrected, as the model may no longer hold it as it was."""
        while self.labelled.size:
            self.settle_oldest()

    cdef Queue queue_with(self, object key):
        """Return the queue that has the id's latest event or else its early label, or None."""
        if self.events.has(key):
            return self.events
        if self.expired.has(key):
            return self.expired
        if self.labelled.has(key):
            return self.labelled
        if self.settled.has(key):
            return self.settled
        return self.early_labels if self.early_labels.has(key) else None

    cdef int note_fields(self, tuple names) except -1:
        if not self.known_fields:
            self.known_fields, self.common_fields = set(names), set(names)
        elif self.common_fields and names is not self.latest_fields:
            self.latest_fields = names
            self.known_fields.update(names)
            self.common_fields.intersection_update(names)
            if len(self.known_fields) > MOST_FIELDS:
                self.common_fields.clear()
        return 0

    cdef int park(self, Event label) except -1:
        cdef Queue early = self.early_labels
        self.counts.orphans += 1
        label.has_lesson = True
        early.push(label)
        while early.size > self.max_waiting or early.nbytes() > self.max_bytes // EARLY_SHARE:
            early.drop_oldest()
        return 0

    cdef bint takes_for_label(self, object key, dict features) except -1:
        """Whether a labelled record's fields are only notes on the label, such as who gave it."""
        cdef Event event = self.events.find(key) or self.labelled.find(key)
        if event is not None and event.features:
            return event.features.keys().isdisjoint(features)
        # Where events have nothing in common, as with bags of words, strange fields prove nothing.
        return len(self.common_fields) > 0 and self.known_fields.isdisjoint(features)
