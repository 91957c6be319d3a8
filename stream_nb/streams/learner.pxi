# What a stream does with each record, whether it comes alone or in a batch.
#
# A record is checked before it changes anything. Then it moves the clock, which lets the events
# that have come of age leave the room, and only then is it answered, kept or learned.


cdef tuple DATES = (datetime.date, np.datetime64)
cdef Py_ssize_t FEW_OUTCOMES = 500  # of single records, after which the watch is told
cdef Py_ssize_t MORE_OUTCOMES = 4000  # and after which the metrics are, which cost much by the call


@cython.final
cdef class Learner(Checker):
    """One thread at a time may use it. `place` may be set to say where the current record is."""

    cdef readonly Scoreboard scoreboard
    cdef readonly TimeGuard clock
    cdef public Profiles profiles  # None if they are off
    cdef Event profiled  # the latest that did not wait, as the profiles take it
    cdef public object watch  # which hears of each event that was answered
    cdef object id_alone  # of the event that `take_alone` has, if it has one
    cdef readonly Pace pace
    cdef readonly Delays delays
    cdef public Queue in_doubt  # events that were learned while their times lay ahead of the clock
    cdef public double latest_event_time
    cdef public int64_t records, predicted, rejected
    cdef public object place, suspect
    # Called between records, once `pause_at` labels are learned. True if it only got ready.
    cdef public object pause
    cdef public int64_t pause_at
    cdef object silence, find_silence, notices
    cdef double half_life
    cdef bint fills_labels
    cdef Buffer forecasts
    cdef Packer packer

    def __cinit__(
        self, Core core not None, WaitingRoom room not None, Scoreboard scoreboard not None, notices
    ):
        self.core, self.room, self.scoreboard, self.notices = core, room, scoreboard, notices
        self.pace, self.pause_at, self.packer = Pace(), PY_SSIZE_T_MAX, Packer()
        self.in_doubt, self.forecasts, self.half_life = Queue(), Buffer(), INFINITY
        if core.reads_time:
            self.half_life = core.clock.half_life
        self.delays, self.latest_event_time = Delays(self.half_life), -INFINITY
        tolerance = min(room.max_age / 2, TOLERATED_HALF_LIVES * self.half_life)
        self.clock = TimeGuard(tolerance, core.reads_time and core.clock.counts_seconds)
        if core.reads_time and core.clock.counting == "time":
            self.clock.follow(core.clock.now)

    def use_core(self, Core core not None):
        """Go on with another core of the same settings. Threads that share the old one wait on the
        same lock."""
        core.lock, self.scoreboard.class_count = self.core.lock, NO_ANSWER
        self.core = self.scoreboard.core = core

    cdef inline int tend(self) except -1:
        """Do what falls due between records. The core's lock is not held."""
        if self.scoreboard.pending_count >= MORE_OUTCOMES:
            self.scoreboard.flush()
        elif self.scoreboard.pending_count - self.scoreboard.shown >= FEW_OUTCOMES:
            self.scoreboard.show_new()
        if self.scoreboard.scored >= self.pause_at:
            self.pause()
        return 0

    def silence_means(self, label, find=None):
        """The label of an event that has none by its age, or at once if nothing is held.

        `find` gives it in the type of the other labels, which may be known only by then.
        """
        if find is None:
            with self.core.lock:
                self.check_label(label)
        self.silence, self.find_silence, self.fills_labels = label, find, not self.room.holds

    cdef object silent_label(self):
        if self.find_silence is not None:
            self.silence, self.find_silence = self.find_silence(self.silence), None
        return self.silence

    def release_labels(self):
        """Learn the labels that were held before a restart, as they no longer are."""
        cdef Event event
        with self.core.lock:
            held, self.room.events = self.room.events, Queue()
            for event in held.each_event():
                if event.label is None:
                    self.room.events.push(event)
                else:
                    self.learn_event(event, event.label)

    def believe_gap(self):
        """Follow the times that are in doubt, since no more records will come to judge them."""
        cdef double before = self.clock.now
        with self.core.lock:
            self.follow_clock(self.clock.believe(), before)
            self.tick(NAN)

    def as_event(self, x, t):
        """Return the features and the time that an event would have, if it were taken in."""
        cdef Record record
        x = record_of(x, None, t, &record)
        with self.core.lock:
            self.scoreboard.follow_classes()
        return features_of(&record), self.clock.in_own_unit(record.time)

    def reject(self):
        self.records += 1
        self.rejected += 1

    def learn(self, x, y, key, t, weight=1):
        """Take in what is known to be an event with its label, and say what became of it."""
        cdef int64_t overflowed = self.room.counts.overflowed
        cdef Event earlier = None if key is None else with_label(self.room, id_of(key))
        if earlier is not None:
            is_news = overrules(y, self.clock.in_own_unit(time_of(t)), earlier)
            return self.label(key, y, t) if is_news else "repeated"
        self.event(x, y, key, t, True, weight)
        if not self.room.holds:
            return "learned"
        return "held" if self.room.counts.overflowed == overflowed else "expired"

    def event(self, x, y, key, t, bint is_labelled=False, weight=1):
        """Take in a record. Returns what became of its label if it was only that, or else None."""
        cdef Record record
        x = record_of(x, y, t, &record)
        key, record.weight = id_of(key), weight_of(weight)
        self.tend()
        if self.core.reads_time and isinstance(t, DATES):
            self.core.clock.check_dates()
        cdef int64_t predicted = self.predicted
        acquire(self.core.lock)
        try:
            if record.label.kind == MISSING and is_labelled:
                self.check_label(y)
            status = self.take(
                &record, key, None if record.label.kind == MISSING else y, not is_labelled
            )
        except BaseException as error:
            raise self.blame(&record, error) from None
        finally:
            release(self.core.lock)
        if self.predicted > predicted:
            self.watch.events.see_record(
                x, self.scoreboard.latest_decision(), self.scoreboard.scored
            )
        return status

    def label(self, key, y, t):
        key, time = id_of(key), time_of(t)
        self.tend()
        acquire(self.core.lock)
        try:
            return take_label(self, key, y, time)
        finally:
            release(self.core.lock)

    def label_all(self, records):
        """`label` for each (None, y, id, t)."""
        self.tend()
        with self.core.lock:
            return [take_label(self, id_of(key), y, time_of(t)) for _, y, key, t in records]

    cdef int take_alone(self, Record* record) except -1 nogil:
        """Answer an event that does not wait, and learn it if it has its label."""
        if record.weight == 0:
            record.label.kind = MISSING
        cdef bint is_silent = (
            self.fills_labels and record.label.kind == MISSING and record.weight != 0
        )
        if is_silent:
            with gil:
                read_object(self.silent_label(), &record.label)
        cdef bint learning = record.label.kind != MISSING
        cdef double time
        record.time = self.clock.in_own_unit(record.time)
        self.check(record, False)
        if learning:
            require_weight(record)
        # A mere question moves no clock.
        cdef int32_t row = self.answer(record, learning, record.time if learning else NAN)
        if self.is_profiled(record.time):
            with gil:
                self.profiled = new_event(None, features_of(record), None, record.time)
                self.correct(self.profiled, learning)
        if learning:
            time = self.learning_time(record.time)
            if time < record.time:
                with gil:
                    # A Python variable here would have every call take the GIL, to release it.
                    self.in_doubt.push(
                        self.event_of(record, self.id_alone, python_value(&record.label))
                    )
            self.core.learn(row, record.weight, time)
            if self.core.reads_time:
                self.delays.see_label(self.scoreboard.code_of(row), time, False)
            self.pace.see_label(0, self.scoreboard.scored)
            self.scoreboard.score_answer(row)
            if self.is_profiled(record.time):
                with gil:
                    self.teach_profiles(self.profiled, row, NAN)
            self.room.counts.silent += is_silent
        if self.core.classes.notices.pending:
            with gil:
                self.pass_on_notices(self.where())
        self.records += 1
        return 0

    cdef inline bint may_take_tile(self) noexcept nogil:
        """Whether untimed events that bring their labels concern only the model and the metrics."""
        return self.pace.unlabelled == 0 and not (
            self.core.reads_time or self.room.max_age < INFINITY
        )

    cdef inline int take_replayed(
        self, double* odds, int32_t likeliest, int32_t row, bint ends_tile
    ) except -1 nogil:
        """Do the rest of `take_alone` for an event that the core has replayed."""
        self.scoreboard.answer_with(odds, likeliest)
        self.pace.see_label(0, self.scoreboard.scored)
        self.predicted += 1
        self.room.records = self.records
        self.scoreboard.score_answer(row)
        if ends_tile and self.core.classes.notices.pending:
            with gil:
                self.pass_on_notices(self.where())
        self.records += 1
        return 0

    cdef object take(self, Record* record, object key, object label, bint may_be_label):
        record.time = self.clock.in_own_unit(record.time)
        if key is None and (label is None or not self.room.holds):
            self.take_alone(record)
            return None
        if may_be_label and key is not None and label is not None and (
            not has_features(record)
            or (self.room.common_fields or self.room.queue_with(key) is not None)
            and self.room.takes_for_label(key, features_of(record))
        ):
            return take_label(self, key, label, record.time)
        if key is None and record.weight == 0:  # There is nothing to learn, and no label will come.
            self.take_alone(record)
        elif label is None or self.room.holds:
            self.keep(record, key, label)
        else:
            self.take_with_label(record, key, label)
        return None

    cdef int take_with_label(self, Record* record, object key, object label) except -1:
        """Answer and learn an event at once, and remember it under its id."""
        cdef Event event = self.event_of(record, key, label)
        self.id_alone = key
        try:
            self.take_alone(record)
        finally:
            self.id_alone = None
        event.guesses, event.classes = self.scoreboard.guesses, self.scoreboard.width
        event.keep_probabilities(<double*>self.scoreboard.probabilities.data, 1)
        event.note = self.profiled.note if self.is_profiled(event.time) else None
        event.lesson.label_time = event.time
        self.advise_on_replacing(record, key)
        self.room.make_way(key, True)
        self.room.expired.discard(key)
        return self.remember(event, self.learning_time(event.time))

    cdef int remember(self, Event event, double learned_at) except -1:
        event.lesson.heard_at = fmax(event.lesson.label_time, self.latest_event_time)
        event.lesson.learned_at = learned_at
        event.lesson.scored = self.scoreboard.scored - (event.weight > 0)
        return self.room.remember(event)

    cdef int keep(self, const Record* record, object key, object label) except -1:
        """Answer an event, and let it wait: for its label, or until it is of age."""
        self.check(record, True)
        require_weight(record)
        if label is not None:
            self.check_label(label)
        cdef Event event = self.event_of(record, key, label), early = None
        self.room.events.index.expect(key)
        self.answer(record, False, record.time)
        event.served, event.has_lesson = self.predicted, self.room.holds
        if self.is_profiled(event.time):
            self.correct(event, event.weight > 0)
        self.scoreboard.note_answer(event)
        self.records += 1
        self.is_timed = record.time == record.time if self.is_timed is None else self.is_timed
        if label is not None:
            event.lesson.label_time = event.time
            self.advise_on_replacing(record, key)
        self.room.make_way(key, label is not None)
        if self.room.early_labels.size and label is None:
            early = self.room.early_labels.find(key)
        if early is not None:
            self.room.early_labels.remove(early)
            self.room.counts.orphans -= 1
            event.label, event.former, event.lesson = early.label, early.former, early.lesson
            if not self.room.holds:
                event.features = features_of(record)
                return self.learn_event(event, early.label)
        overflowed = self.room.counts.overflowed
        self.room.admit(event)
        if self.room.counts.overflowed > overflowed:
            code = advice.NEWEST_DROPPED if self.room.holds else advice.OLDEST_DROPPED
            self.notices.add(code, most=self.room.events.size)
        return 0

    cdef Event event_of(self, const Record* record, object key, object label):
        """A batch's row is packed at once, unless the profiles or its values need a dict."""
        cdef Event event = new_event(key, None, label, record.time)
        event.number, event.weight = self.records, record.weight
        if record.binding != NULL and not self.is_profiled(record.time):
            self.packer.size, self.packer.foreign = 0, None
            batch = (<Binding>record.binding).batch
            event.names = put_row(self.packer, batch, <list>record.names, record.row)
            event.values = packed_bytes(self.packer) if self.packer.foreign is None else None
        if event.values is None:
            event.features = features_of(record)
        return event

    cdef int advise_on_replacing(self, const Record* record, object key) except -1:
        cdef Event earlier = self.room.events.find(key)
        if earlier is not None and earlier.features.keys() - features_of(record).keys():
            shared = sorted(earlier.features.keys() & features_of(record).keys(), key=str)
            self.notices.add(advice.REPLACED_BY_LESS, id=key, shared=shared)
        return 0

    cdef int32_t answer(self, const Record* record, bint learning, double time) except -3 nogil:
        cdef int32_t row = self.stage(record, learning)
        if self.tick(time):
            row = self.stage(record, learning)
        if time > self.latest_event_time:
            self.latest_event_time = self.clock.now if self.clock.now < time else time
        self.core.announce(self.pace.see_answer())
        self.scoreboard.answer()
        self.predicted += 1
        return row

    cdef inline bint is_profiled(self, double time) noexcept nogil:
        return self.profiles is not None and time == time

    cdef int correct(self, Event event, bint is_kept) except -1:
        event.note = self.scoreboard.correct(self.profiles, event.features, event.time, is_kept)
        return 0

    cdef int teach_profiles(self, Event event, int32_t row, double label_time) except -1:
        cdef int32_t code = self.scoreboard.code_of(row)
        return self.profiles.learn(event.features, event.time, event.note, code, label_time)

    cdef bint tick(self, double time) except -1 nogil:
        """Move the clock. True if the model may have learned meanwhile, which unstages a record."""
        cdef double before = self.clock.now
        cdef int64_t learned = self.scoreboard.scored
        cdef Verdict change = self.clock.note(time)
        self.room.now, self.room.records = self.clock.trusted_now(), self.records
        if change != NO_CHANGE:
            with gil:
                self.follow_clock(change, before)
        if self.room.max_age < INFINITY and (self.room.events.size or self.room.early_labels.size):
            with gil:
                self.learn_due()
        return change == CONFIRMED or change == REWOUND or self.scoreboard.scored > learned

    cdef int follow_clock(self, Verdict change, double before) except -1:
        cdef double now = self.clock.now
        cdef Event event
        if change == SUSPECTED:
            self.suspect = self.where(), self.clock.suspects[0]
            return 0
        if change == REFUTED:
            place, time = self.suspect
            self.notices.add(WRONG_TIME, None, place, time=time, now=now)
        elif change == REWOUND:
            self.notices.add(REWOUND_CLOCK, None, self.where(), before=before, now=now)
            self.core.rewind(now)
            if self.core.reads_time:  # Its records now have other times.
                self.room.settle()
            self.delays.newest = min(self.delays.newest, now)
            self.latest_event_time = min(self.latest_event_time, now)
        self.room.events.clamp_times(now, change == REWOUND)
        self.room.early_labels.clamp_times(now, change == REWOUND)
        while self.in_doubt.size:
            event = self.in_doubt.pop_oldest()
            if change == CONFIRMED and event.time <= now:
                # It was learned before the gap. This adds what it would have weighed beyond that.
                weight = event.weight * (1 - exp2((before - event.time) / self.half_life))
                label = confirm_time(self.room.labelled, event)
                self.core.learn(self.stage_event(event, label), weight, event.time)
        return self.pass_on_notices(self.where())

    cdef int learn_due(self) except -1:
        cdef Event event = self.room.pop_due()
        while event is not None:
            label = self.silent_label() if event.label is None else event.label
            if label is None:
                self.room.expire(event)
            else:
                self.learn_event(event, label)
            event = self.room.pop_due()
        return 0

    cdef int learn_event(self, Event event, object label, double label_time=NAN) except -1:
        """Score the answer that an event was given, and learn it."""
        cdef int32_t row
        self.room.labelled.index.expect(event.id)
        event.is_silent = event.label is None and self.room.holds and event.weight > 0
        event.label = label
        if event.weight == 0:
            return self.remember(event, NAN)
        try:
            if self.core.reads_time:
                self.core.check_time(event.time)
            row = self.stage_event(event, label)
        except RecordError as error:
            self.room.expire(event)
            self.notices.add(advice.NOT_LEARNED, event=describe(event), reason=error.reason)
            return 0
        cdef double time = self.learning_time(event.time)
        cdef Py_ssize_t rows = event.row_count(), k
        reserve(self.forecasts, (rows * event.classes + rows + 1) * sizeof(double))
        cdef double* said = <double*>self.forecasts.data
        cdef double* of_label = said + rows * event.classes
        event.read_probabilities(said)
        cdef int32_t code = self.scoreboard.code_of(row)
        if not 0 <= code < event.classes or rows != self.core.forecast_count + 1:
            of_label = NULL
        else:
            for k in range(1, rows):
                of_label[k - 1] = said[k * event.classes + code]
        self.core.review(of_label, self.predicted - event.served)
        self.pace.see_label(self.predicted - event.served, self.scoreboard.scored)
        cdef double learned_at = self.delays.time_to_learn(time)
        self.core.learn(row, event.weight, learned_at)
        if self.core.reads_time:
            self.delays.see_label(self.scoreboard.code_of(row), time, not self.room.holds)
        self.scoreboard.score(row, event.guesses, said, event.classes)
        if self.is_profiled(event.time):
            self.teach_profiles(event, row, label_time)
        self.room.counts.silent += event.is_silent
        self.remember(event, learned_at)
        if time < event.time:
            self.in_doubt.push(event)
        return self.pass_on_notices(describe(event)) if self.core.classes.notices.pending else 0

    cdef int32_t stage_event(self, Event event, object label) except -3:
        """The model may have changed since the event came. It loses only what no longer suits."""
        cdef Record record
        while True:
            features = record_of(event.features, label, None, &record)
            try:
                return self.stage(&record, True)
            except (RecordError, Refusal) as refusal:
                error = self.blame(&record, refusal)
                kept = {name: x for name, x in features.items() if not holds(name, error.feature)}
                if len(kept) == len(features):
                    raise error from None
                self.notices.add(
                    advice.LEARNED_WITHOUT, error.feature,
                    event=describe(event), reason=error.reason
                )
                event.features, event.is_packed = kept, False

    cdef double learning_time(self, double time) noexcept nogil:
        """A time that is still in doubt must not reach the model's own clock."""
        return self.clock.now if self.core.reads_time and time > self.clock.now else time

    cdef int pass_on_notices(self, object place) except -1:
        self.core.classes.notices.pass_to(self.notices, lambda row: place)
        return 0

    cdef str where(self):
        return self.place() if self.place is not None else f"record {self.records + 1:,}"


cdef bint holds(object name, object feature) except -1:
    """Whether a field of a record is the feature, or has it nested within."""
    return name == feature or isinstance(feature, str) and feature.startswith(f"{name}.")


cdef str describe(Event event):
    if event.id is None:
        return f"record {event.number + 1:,}"
    return f"the event with id {brief(event.id)}"
