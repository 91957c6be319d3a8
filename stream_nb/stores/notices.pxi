# What a model has to tell its user about a record that it took all the same.

MAX_SUBJECTS = 100  # of a topic, since the features may never stop coming

Notice = namedtuple("Notice", ["topic", "subject", "message", "row"])


@cython.final
cdef class Notices:
    """The model knows the cause, and its caller the record, so the caller passes them on."""

    def __cinit__(self):
        self.unread, self.told, self.row = [], {}, -1

    def tell(self, str topic, subject, str message):
        """Only the first message on a topic and a subject, such as a feature, is kept."""
        keep(self, Notice(topic, subject, message, self.row if self.row >= 0 else None))

    def absorb(self, Notices other not None):
        for notice in other.unread:
            keep(self, notice)

    def take_all(self):
        """The unread Notices."""
        unread, self.unread, self.pending = self.unread, [], False
        return unread

    def take(self):
        """The unread (topic, message) pairs."""
        return [(notice.topic, notice.message) for notice in self.take_all()]

    def warn(self, int stacklevel=1):
        """Pass them on as warnings. Call without the model's lock, as a handler may want it."""
        if self.pending and not self.held:
            for notice in self.take_all():
                place = "" if notice.row is None else f"row {notice.row}: "
                warnings.warn(place + notice.message, RuntimeWarning, stacklevel)


cdef int keep(Notices notices, object notice) except -1:
    subjects = notices.told.setdefault(notice.topic, set())
    if notice.subject not in subjects and len(subjects) < MAX_SUBJECTS:
        subjects.add(notice.subject)
        notices.unread.append(notice)
        notices.pending = True
    return 0
