# An event as the learner handles it. It is packed while it waits.


cdef struct Guesses:
    # Labels by their codes on the scoreboard, and -1 for none.
    int32_t likeliest
    int32_t decided
    int32_t majority
    int32_t previous


cdef struct Lesson:
    # When an event's label came and was learned, by which a later one can take its place.
    double label_time  # the latest that its labels had, or NaN
    double heard_at  # the stream's time
    double learned_at  # the time that the model took it to have
    int64_t scored  # labels before it


# With more classes than this, probabilities are kept as singles, and the negligible as zeros.
cdef int32_t MOST_EXACT_CLASSES = 16
cdef double NEGLIGIBLE = 1e-7


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Event:
    """An early label, or a remembered id, has no features. `time` is NaN if it has none."""

    cdef object id, label
    cdef tuple former  # the labels that its label has overruled
    cdef dict features
    cdef tuple names  # of a batch's row, which has these and its packed `values` for features
    cdef bytes values
    cdef int64_t number  # of records before it
    cdef int64_t served  # predictions, up to and with its own
    cdef double time, weight
    cdef bint is_silent  # its label is that of silence
    cdef bint has_lesson  # so that is packed with it
    cdef Lesson lesson
    cdef Guesses guesses
    cdef int32_t classes
    cdef bytes probabilities  # rows of `classes` numbers: the answer, then any forecasts
    cdef bytes note  # what the profiles read when it was answered, if they did
    cdef Segment segment  # where it was read from, which holds until its queue next loses an event
    cdef uint32_t offset
    cdef bint is_packed  # Its body can still be copied from there.

    cdef dict to_row(self):
        """Return the form in which an edit or an upgrade handles it."""
        cdef double[::1] numbers = np.empty(self.row_count() * self.classes)
        if numbers.shape[0]:
            self.read_probabilities(&numbers[0])
        return {
            "id": self.id, "label": self.label, "features": self.features, "number": self.number,
            "served": self.served, "time": self.time, "weight": self.weight,
            "is_silent": self.is_silent, "guesses": self.guesses, "note": self.note,
            "former": self.former, "lesson": <dict>self.lesson if self.has_lesson else None,
            "probabilities": np.reshape(numbers, (self.row_count(), self.classes)),
        }

    @staticmethod
    cdef Event from_row(dict row):
        cdef Event event = new_event(id_of(row["id"]), row["features"], row["label"], row["time"])
        cdef const double[:, ::1] numbers = np.ascontiguousarray(row["probabilities"], np.float64)
        event.number, event.served, event.weight = row["number"], row["served"], row["weight"]
        event.is_silent, event.guesses, event.note = row["is_silent"], row["guesses"], row["note"]
        event.former = tuple(row["former"])
        if row["lesson"] is not None:
            event.has_lesson, event.lesson = True, row["lesson"]
        if numbers.shape[0] and numbers.shape[1]:
            event.classes = numbers.shape[1]
            event.keep_probabilities(&numbers[0, 0], numbers.shape[0])
        return event

    cdef inline object all_labels(self):
        """Return its label, or a list of that and the former ones. No label is itself a list."""
        return [self.label, *self.former] if self.former else self.label

    cdef tuple put_body(self, Packer packer, tuple usual):
        """Pack its id, answer and values, and return their names: `usual`, if they equal those."""
        put(packer, self.id)
        if self.features is None and self.values is None:
            return None
        put_integer(packer, self.served)
        put_integer(packer, self.classes)
        put_integer(packer, self.guesses.likeliest)
        put_integer(packer, self.guesses.decided)
        put_integer(packer, self.guesses.majority)
        put_integer(packer, self.guesses.previous)
        put(packer, None if self.weight == 1 else self.weight)
        put(packer, self.probabilities)
        put(packer, self.note)
        if self.features is not None:
            return put_features(packer, self.features, usual)
        put_raw(packer, <char*>self.values, len(self.values))
        return usual if self.names == usual else self.names

    cdef int take_answer(self, Unpacker* source) except -1:
        self.served, self.classes = take_integer(source), take_integer(source)
        self.guesses.likeliest, self.guesses.decided = take_integer(source), take_integer(source)
        self.guesses.majority, self.guesses.previous = take_integer(source), take_integer(source)
        weight, self.probabilities, self.note = take(source), take(source), take(source)
        self.weight = 1 if weight is None else weight
        return 0

    cdef int check(self, Py_ssize_t label_count, int64_t records) except -1:
        """Refuse what no stream could have saved. The codes index arrays."""
        if not (
            0 <= self.classes <= label_count and (self.classes == 0 or self.row_count() > 0)
            and -1 <= self.guesses.likeliest < self.classes
            and -2 <= self.guesses.decided < self.classes
            and -1 <= self.guesses.majority < label_count
            and -1 <= self.guesses.previous < label_count
        ):
            raise ValueError("the answer of a waiting event does not match the labels")
        if not (
            0 <= self.number < records and 0 <= self.served <= records
            and 0 <= self.lesson.scored <= records
        ):
            raise ValueError("an event waits that was never read")
        if not 0 <= self.weight <= MAX_WEIGHT or fabs(self.time) > MAX_VALUE:
            raise ValueError("the weight or the time of a waiting event is out of range")
        hash(self.label)
        return 0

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
        cdef Py_ssize_t size = self.row_count() * self.classes, i
        if size == 0:
            return
        cdef const char* kept = self.probabilities
        if self.classes <= MOST_EXACT_CLASSES:
            memcpy(rows, kept, size * sizeof(double))
            return
        for i in range(size):
            rows[i] = (<const float*>kept)[i]

    cdef Py_ssize_t row_count(self) noexcept:
        cdef Py_ssize_t each = 8 if self.classes <= MOST_EXACT_CLASSES else 4
        if self.classes <= 0 or self.probabilities is None:
            return 0
        return len(self.probabilities) // (each * self.classes)


cdef tuple put_features(Packer packer, dict features, tuple usual):
    cdef Py_ssize_t offset = 0, count = 0, size = len(features)
    cdef PyObject* found_name
    cdef PyObject* found_item
    cdef bint has_usual = usual is not None and len(usual) == size
    while count < size and next_in_dict(features, &offset, &found_name, &found_item):
        name, item = <object>found_name, <object>found_item
        has_usual = has_usual and (name is usual[count] or name == usual[count])
        put(packer, item)
        count += 1
    if not count == size == len(features):
        raise RuntimeError("dictionary changed size during iteration")
    return usual if has_usual else tuple(features)


cdef inline Event new_event(object key, dict features, object label, double time):
    cdef Event event = Event.__new__(Event)
    event.id, event.features, event.label, event.time = key, features, label, time
    event.former, event.lesson = (), Lesson(NAN, NAN, NAN, 0)
    event.weight, event.guesses = 1, Guesses(NO_ANSWER, NO_ANSWER, NO_ANSWER, NO_ANSWER)
    return event
