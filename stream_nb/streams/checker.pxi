# What may refuse a record. Nothing here outlasts the core's `rollback`.


cdef dict NO_FEATURES = {}


cdef class Checker:
    """This is the part of a learner that checks a record, and stages it in the core."""

    cdef Core core
    cdef readonly WaitingRoom room
    cdef public object is_timed
    cdef public bint is_saved  # so it must take no key that a snapshot cannot hold
    cdef public bint takes_json  # so that its dicts hold nothing that a checkpoint cannot
    cdef bint needs_time, is_at_label
    cdef object batch_is_timed  # whether those being validated have times

    def require_times(self):
        """From now on, a record that ages or is learned with a half-life has to have a time."""
        self.is_timed = self.needs_time = True

    def check_all(self, records):
        """Raise the RecordError that one of these (x, y, id, t) would meet. Nothing changes.

        A late label has None for its x.
        """
        cdef Record record
        cdef Py_ssize_t row = 0
        self.batch_is_timed = None
        acquire(self.core.lock)
        try:
            for x, y, key, t in records:
                if x is None:
                    time_of(t)
                    self.check_late_label(id_of(key), y)
                else:
                    x = record_of(x, y, t, &record)
                    self.validate(&record, id_of(key), y if record.label.kind != MISSING else None)
                row += 1
        except (RecordError, Refusal) as error:
            error = self.blame(&record, error)
            raise RecordError(error.reason, error.feature, row, role=error.role) from None
        finally:
            self.core.rollback()
            release(self.core.lock)

    cdef int validate(self, const Record* record, object key, object label) except -1:
        """Stage a record as if to learn it, so that the next is checked against it."""
        cdef bint waits = key is not None if label is None else self.room.holds
        try:
            self.check(record, waits)
        except RecordError as error:
            raise RecordError(error.reason, role="time") from None
        if (waits and self.room.max_age < INFINITY) or (
            self.core.reads_time and (waits or label is not None)
        ):
            if self.batch_is_timed is (record.time != record.time):
                raise RecordError(
                    "either all of a batch's events have a time, or none", role="time"
                )
            self.batch_is_timed = record.time == record.time
        if waits or label is not None:
            require_weight(record)
        self.stage(record, label is not None)
        return 0

    cdef object blame(self, const Record* record, object error):
        """Undo the staging of a record that was refused, and say why it was."""
        self.core.rollback()
        if isinstance(error, Refusal) and self.is_at_label:
            return refused(python_value(&record.label), error, role="label")
        return error

    cdef int check(self, const Record* record, bint waits) except -1 nogil:
        """Refuse an event whose time does not suit the room's clock, or the model's."""
        cdef bint has_time = record.time == record.time
        cdef bint is_learned = waits or record.label.kind != MISSING
        if waits and self.room.max_age < INFINITY:
            with gil:
                if self.is_timed and not has_time:
                    raise RecordError(f"the event has no time for {Option('max_age')}")
                if self.is_timed is False and has_time:
                    raise RecordError("t was given, but max_age counts records: the first had no t")
        if is_learned and self.core.reads_time:
            if self.needs_time and not has_time:
                with gil:
                    raise RecordError("the time is missing, and the half-life needs it")
            self.core.check_time(record.time)
        return 0

    cdef int check_late_label(self, object key, object label) except -1:
        if key is None:
            raise RecordError("a late label needs the id of its event", role="id")
        return self.check_label(label)

    cdef int check_label(self, object label) except -1:
        cdef Value value
        try:
            read_object(label, &value)
            if self.core.stage_label(&value, False) == ABSENT:
                if self.is_saved:
                    require_portable(NO_FEATURES, label, ())
                try:
                    self.core.stage_label(&value, True)
                finally:
                    self.core.rollback()
        except Refusal as refusal:
            raise refused(label, refusal, role="label") from None
        return 0

    cdef int32_t stage(self, const Record* record, bint learning) except -3 nogil:
        """Returns the row of its class, if it is to be learned."""
        cdef int32_t row = ABSENT, classes = self.core.classes.count
        cdef int mode = LEARNING if learning else PREDICTING
        if learning:
            if self.is_saved and record.binding == NULL:
                with gil:
                    require_portable(
                        NO_FEATURES if self.takes_json else <dict>record.features,
                        python_value(&record.label), self.core.ignored,
                    )
            self.is_at_label = True
            row = self.core.stage_label(&record.label, True)
            if self.core.classes.count > classes:
                with gil:
                    self.core.classes.name_newest(python_value(&record.label))
        self.is_at_label = False
        if record.binding != NULL:
            self.core.stage_row(<Binding>record.binding, record.row, mode)
        else:
            with gil:
                self.core.stage_record(<object>record.features, mode)
        return row
