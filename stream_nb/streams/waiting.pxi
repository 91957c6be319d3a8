# The waiting room: events that are answered and not yet learned, and labels that came early.


cdef struct Guesses:
    # Labels by their codes on the scoreboard, and -1 for none.
    int32_t likeliest
    int32_t decided
    int32_t majority
    int32_t previous


cdef struct Counts:
    int64_t expired
    int64_t overflowed
    int64_t orphans
    int64_t repeated
    int64_t replaced
    int64_t silent


# With more classes than this, probabilities are kept as singles, and the negligible as zeros.
cdef int32_t MOST_EXACT_CLASSES = 16
cdef double NEGLIGIBLE = 1e-7
cdef Py_ssize_t MOST_FIELDS = 1000


def probabilities_of(row):
    """The answer and the forecasts in an event's row, with a column for each class."""
    numbers = np.frombuffer(row["probabilities"], "<f4" if row["is_rounded"] else "<f8")
    return numbers.astype(np.float64).reshape(-1, max(row["classes"], 1))


@cython.final
@cython.no_gc
cdef class Event:
    """An early label is an event with no features. `time` is NaN where there is none."""

    cdef public object id, label
    cdef public dict features
    cdef public int64_t number  # of records before it
    cdef public int64_t served  # predictions, up to and with its own
    cdef public double time
    cdef Guesses guesses
    cdef public int32_t classes
    cdef public bytes probabilities  # rows of `classes` numbers: the answer, then any forecasts
    cdef bytes note  # what the profiles read when it was answered, if they did
    cdef Event later  # its neighbours in a queue
    cdef PyObject* earlier

    def to_row(self, label, time):
        """The label and the time are all that can change while it waits, so they are given."""
        return {
            "id": self.id, "label": label, "features": self.features, "number": self.number,
            "served": self.served, "time": time, "likeliest": self.guesses.likeliest,
            "decided": self.guesses.decided, "majority": self.guesses.majority,
            "previous": self.guesses.previous, "classes": self.classes,
            "probabilities": self.probabilities or b"", "note": self.note,
            "is_rounded": self.classes > MOST_EXACT_CLASSES,
        }

    @staticmethod
    def from_row(dict row not None, Py_ssize_t label_count):
        """Nothing is taken on trust, since the codes index arrays."""
        cdef Event event = Event.__new__(Event)
        event.id, event.label, event.features = id_of(row["id"]), row["label"], row["features"]
        event.number, event.served, event.time = row["number"], row["served"], row["time"]
        event.classes, event.note = row["classes"], row.get("note")
        event.guesses = Guesses(row["likeliest"], row["decided"], row["majority"], row["previous"])
        cdef const double[::1] numbers = probabilities_of(row).reshape(-1)
        if not (
            0 <= event.classes <= label_count and numbers.shape[0] >= event.classes
            and -1 <= event.guesses.likeliest < event.classes
            and -2 <= event.guesses.decided < event.classes
            and -1 <= event.guesses.majority < label_count
            and -1 <= event.guesses.previous < label_count
        ):
            raise ValueError("the answer of a waiting event does not match the labels")
        event.probabilities = b""
        if event.classes:
            event.keep_probabilities(&numbers[0], numbers.shape[0] // event.classes)
        return event

    cdef int keep_probabilities(self, const double* rows, Py_ssize_t count) except -1:
        cdef Py_ssize_t size = count * self.classes, i
        if self.classes <= MOST_EXACT_CLASSES:
            self.probabilities = (<const char*>rows)[:size * sizeof(double)]
            return 0
        self.probabilities = PyBytes_FromStringAndSize(NULL, size * sizeof(float))
        cdef float* singles = <float*><char*>self.probabilities
        for i in range(size):
            singles[i] = rows[i] if rows[i] > NEGLIGIBLE else 0
        return 0

    cdef void read_probabilities(self, double* rows) noexcept:
        cdef const char* kept = self.probabilities
        cdef Py_ssize_t size = self.row_count() * self.classes, i
        if self.classes <= MOST_EXACT_CLASSES:
            memcpy(rows, kept, size * sizeof(double))
            return
        for i in range(size):
            rows[i] = (<const float*>kept)[i]

    cdef Py_ssize_t row_count(self) noexcept:
        cdef Py_ssize_t each = 8 if self.classes <= MOST_EXACT_CLASSES else 4
        return len(self.probabilities) // (each * self.classes) if self.classes > 0 else 0


@cython.final
@cython.no_gc
cdef class Queue:
    """Events in order of arrival, linked to each other. An id finds the latest that has it."""

    cdef Event first, last
    cdef dict by_id
    cdef readonly Py_ssize_t size

    def __cinit__(self):
        self.by_id = {}

    def __dealloc__(self):
        cdef Event event
        while self.first is not None:  # Left to itself, a long chain is freed by recursion.
            event = self.first
            self.first, event.later = event.later, None

    cpdef int push(self, Event event) except -1:
        if event.id is not None:
            self.by_id[event.id] = event
        if self.last is None:
            self.first = event
        else:
            self.last.later = event
        event.earlier, self.last = <PyObject*>self.last, event
        self.size += 1
        return 0

    cdef int remove(self, Event event) except -1:
        """The event is in this queue."""
        cdef Event earlier = <Event>event.earlier, later = event.later
        if self.by_id.get(event.id) is event:
            del self.by_id[event.id]
        if earlier is None:
            self.first = later
        else:
            earlier.later = later
        if later is None:
            self.last = earlier
        else:
            later.earlier = <PyObject*>earlier
        event.later = None
        self.size -= 1
        return 0

    cdef Event oldest(self):
        return self.first

    def labelled_count(self):
        return sum([(<Event>event).label is not None for event in self.to_list()])

    def to_list(self):
        cdef Event event = self.first
        events = []
        while event is not None:
            events.append(event)
            event = event.later
        return events


@cython.final
cdef class WaitingRoom:
    """Its owner keeps `now` and `records` up to date: events age by one or the other."""

    cdef readonly Queue events, early_labels
    cdef readonly object labelled, expired
    cdef public set known_fields, common_fields
    cdef list latest_fields
    cdef public Counts counts
    cdef readonly Py_ssize_t max_waiting
    cdef readonly double max_age
    cdef readonly bint holds
    cdef double now
    cdef int64_t records

    def __cinit__(self, Py_ssize_t max_waiting, max_age, bint holds):
        self.max_waiting, self.holds, self.now = max_waiting, holds, NAN
        self.max_age = INFINITY if max_age is None else max_age
        self.events, self.early_labels = Queue(), Queue()
        self.labelled = OrderedDict()  # the latest ids to be learned, and whether by silence
        self.expired = OrderedDict()  # the latest ids to leave unlearned, whose labels cannot wait
        self.known_fields, self.common_fields = set(), set()  # of any event that waited, and of all
        self.latest_fields = None  # those that were last added to them

    def restore_ids(self, labelled, expired):
        self.labelled.update([(id_of(key), was_silent) for key, was_silent in labelled])
        self.expired.update([(id_of(key), False) for key, _ in expired])

    cdef bint is_stale(self, Event event) noexcept:
        if event.time == event.time:
            return self.now - event.time > self.max_age
        return self.records - event.number > self.max_age

    cdef Event pop_due(self):
        """The next event that has come of age, or None."""
        while self.early_labels.size and self.is_stale(self.early_labels.oldest()):
            self.early_labels.remove(self.early_labels.oldest())
        cdef Event event = self.events.oldest() if self.events.size else None
        if event is None or not self.is_stale(event):
            return None
        self.events.remove(event)
        return event

    cdef int make_way(self, object key, bint is_labelled) except -1:
        """A new event takes the place of one with its id, but never costs a held label."""
        cdef Event earlier = self.events.by_id.get(key)
        if earlier is None:
            return 0
        if earlier.label is None or is_labelled:
            self.events.remove(earlier)
            self.counts.replaced += 1
        else:
            del self.events.by_id[key]
        return 0

    cdef int admit(self, Event event) except -1:
        """Says whether the event now waits. A full room lets an event go, whatever its label."""
        self.note_fields(event.features)
        if self.expired:
            self.expired.pop(event.id, None)
        if self.holds and self.events.size >= self.max_waiting:
            # If the oldest made way, none would ever come of age.
            self.expire(event)
            self.counts.overflowed += 1
            return False
        self.events.push(event)
        while self.events.size > self.max_waiting:
            event = self.events.oldest()
            self.events.remove(event)
            self.expire(event)
            self.counts.overflowed += 1
        return True

    cdef int expire(self, Event event) except -1:
        self.counts.expired += 1
        return note_id(self.expired, event.id, False, self.max_waiting)

    cdef int note_fields(self, dict features) except -1:
        if not self.known_fields:
            self.known_fields, self.common_fields = set(features), set(features)
        elif self.common_fields and not has_exactly(features, self.latest_fields):
            self.latest_fields = list(features)
            self.known_fields.update(features)
            self.common_fields.intersection_update(features)
            if len(self.known_fields) > MOST_FIELDS:
                self.common_fields.clear()
        return 0

    cdef int park(self, Event label) except -1:
        self.counts.orphans += 1
        self.early_labels.push(label)
        while self.early_labels.size > self.max_waiting:
            self.early_labels.remove(self.early_labels.oldest())
        return 0

    cdef int remember(self, object key, bint was_silent) except -1:
        return note_id(self.labelled, key, was_silent, self.max_waiting)

    cdef bint takes_for_label(self, object key, dict features) except -1:
        """Whether a labelled record's fields are only notes on the label, such as who gave it."""
        cdef Event event = self.events.by_id.get(key)
        if event is not None and event.features:
            return event.features.keys().isdisjoint(features)
        # Where events have nothing in common, as with bags of words, strange fields prove nothing.
        return len(self.common_fields) > 0 and self.known_fields.isdisjoint(features)


cdef bint has_exactly(dict features, list names) except -1:
    """In their order, which records mostly repeat."""
    cdef Py_ssize_t place = 0
    if names is None or len(features) != len(names):
        return False
    for name in features:
        if name is not names[place] and name != names[place]:
            return False
        place += 1
    return True


cdef int note_id(object latest, object key, bint value, Py_ssize_t limit) except -1:
    if key is None:
        return 0
    if key in latest:
        del latest[key]
    latest[key] = value
    while len(latest) > limit:
        latest.popitem(False)
    return 0
