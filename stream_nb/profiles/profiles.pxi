# Answers an event from its signals, and learns from them when its label comes.
#
# An event that waits keeps a note of what was read. So its label trains on just what its answer
# knew, and nothing that came later can leak in.

MOST_ENTITIES = 1 << 20
SEARCHED = 200  # of the busiest entities, for those that are categories

cdef double FASTEST_HALF_LIFE = 0.25  # of a label's usual delay
cdef double HALF_LIFE_RATIO = 16
cdef double LEAST_DELAY = 10  # steps between events, for a stream whose labels come at once
cdef double LONGEST_STEP = 1e4  # usual steps: a longer one may be a wrong time
cdef double PACE_MEMORY = 1e5  # events
cdef double LEAST_ODDS = 9  # The model's log odds count up to this, as it may be overconfident.
cdef double STALLED = 4  # usual waits without a label, after which the model answers alone


ctypedef struct Heading:
    # A note is one of these, a forecast for each class, and then the signals.
    int32_t birth
    int32_t classes
    double number  # of events before it


ctypedef struct Forecast:
    float own  # the log of the model's own probability, but not below the least that counts
    float corrected  # the probability


@cython.final
cdef class Profiles:
    """This keeps a profile of each entity, and corrects a model's answers where that has helped.

    Classes are the codes of a stream's labels. `role_of` is as for `Fields`, and `records` is how
    many the stream has had before.
    """

    def __cinit__(self, role_of, int64_t records):
        self.fields, self.entities = Fields(role_of), Entities(MOST_ENTITIES)
        self.correction, self.birth = Correction(), records % INT32_MAX
        self.priors, self.signals, self.scores = Buffer(), Buffer(), Buffer()
        reserve(self.signals, MOST_SIGNALS * sizeof(Signal))
        set_half_lives(self)

    @property
    def is_trusted(self):
        return is_trusted(self)

    cdef bytes answer(
        self, dict features, double time, double* probabilities, int classes, bint is_kept
    ):
        """Correct the probabilities in place. Only an event that `is_kept` counts, with a note."""
        self.is_observing = is_kept
        self.fields.read(features, is_kept)
        read_signals(self, time)
        cdef bytes note = note_of(self, probabilities, classes)
        cdef const double* corrected = forecast(self, note)
        cdef int label
        for label in range(classes):
            forecasts_in(note)[label].corrected = corrected[label]
        if is_trusted(self):
            memcpy(probabilities, corrected, classes * sizeof(double))
        if not is_kept:
            return None
        observe(self, time)
        return note

    cdef int learn(self, dict features, double time, bytes note, int label, double now) except -1:
        """Take the label that came by `now` for an event of that `time`. It may have no note."""
        cdef int place
        now = now if now > self.pace.now else self.pace.now
        note_label(self, label, max(now - time, 0))
        if note is not None:
            train(self, note, label)
        self.fields.read(features, False)
        # Labels that were held up are as old as they would have been, had they come in time.
        now = min(now, time + 8 * self.half_lives[FAST])
        for place in range(self.fields.key_count):
            count_label(self.entities.claim(&self.fields.keys[place]), label, now, self.half_lives)
        return 0

    def relabel(
        self, dict features not None, double time, bytes note not None, int old, int new, double now
    ):
        """Move a label that was learned by `now` to another class, in the counts of labels."""
        cdef Profile* profile
        cdef int place
        reserve(self.priors, (max(old, new) + 1) * sizeof(double))
        cdef double* priors = <double*>self.priors.data
        if not is_sound(note) or (<Heading*><char*>note).birth != self.birth or priors[old] < 1:
            return
        priors[old] = max(priors[old] - 1, 1e-300)  # Entities may still track the class.
        priors[new] += 1
        self.fields.read(features, False)
        now = min(now, time + 8 * self.half_lives[FAST])
        for place in range(self.fields.key_count):
            profile = self.entities.find(&self.fields.keys[place])
            if profile != NULL:
                move_label(profile, old, new, now, self.half_lives)

    def shares(self, dict features not None, double time, const double[::1] probabilities):
        """Return each class's score before any signal, and what the signals add to it.

        That is by owner, and then by group: its labels, its activity, and each of its numbers.
        After the owners come the model's own odds, and then the calendar.
        """
        cdef int classes = probabilities.shape[0], label, place
        self.is_observing = False
        self.fields.read(features, False)
        read_signals(self, time)
        cdef bytes note = note_of(self, &probabilities[0], classes)
        cdef double[:, ::1] added = np.zeros((KINDS, classes))
        cdef const Signal* signals = <Signal*>self.signals.data
        for place in range(self.signal_count):
            self.correction.add(signals[place], &added[signals[place].kind, 0], classes)
        for label in range(classes):
            self.correction.add(own_odds(note, label), &added[OWN_ODDS, 0], classes)
        own = [forecasts_in(note)[label].own for label in range(classes)]
        by_owner = np.asarray(added).reshape(OWNERS + 1, KINDS_OF_OWNER, classes)
        starts = [RATE, ACTIVITY, *range(DEVIATION, DEVIATION + MOST_NUMBERS)]
        grouped = np.add.reduceat(by_owner[:OWNERS], starts, axis=1)
        return np.array(own), grouped, by_owner[OWNERS, 0], by_owner[OWNERS, 1:].sum(axis=0)

    def of_event(self, dict features not None):
        """Return the profile of each of an event's entities that is known, by its owner."""
        cdef const Profile* profile
        cdef int place
        self.fields.read(features, False)
        known = {}
        for place in range(self.fields.key_count):
            profile = self.entities.find(&self.fields.keys[place])
            if profile != NULL:
                known[self.fields.keys[place].owner] = profile[0]
        return known

    def busiest(self, int count):
        """Return the owner, value and profile of the categories with most events lately."""
        cdef Key key
        found = []
        activity = self.entities.activity(self.pace.now, self.half_lives[SLOW])
        least = np.partition(activity, -SEARCHED)[-SEARCHED] if len(activity) > SEARCHED else 0
        rows = np.flatnonzero(activity >= least)
        for row in rows[np.argsort(-activity[rows], kind="stable")][:SEARCHED]:
            self.entities.keys.read(row, &key)
            if key.owner >= FIRST_CATEGORY and len(found) < count:
                found.append((key.owner, self.entities.keys[row], self.entities.find(&key)[0]))
        return found

    def scales(self):
        """Return the stream's pace, the half-lives and the count of each label."""
        counts = [(<double*>self.priors.data)[k] for k in range(self.priors.nbytes // 8)]
        half_lives = [self.half_lives[scale] for scale in range(HALF_LIVES)]
        return self.pace, half_lives, np.trim_zeros(counts, "b")

    def forget(self, holds):
        """Forget each entity for which `holds(column, value)`, and each cross that has it."""
        cdef Key key
        crossed, kept = self.fields.forget(holds), []
        for row in range(self.entities.keys.count):
            self.entities.keys.read(row, &key)
            name = self.entities.keys[row]
            if key.owner == CROSS:
                is_held = any([name[place] == code for place, code in crossed])
            else:
                is_held = any([holds(column, name) for column in self.fields.columns_of(key.owner)])
            if not is_held:
                kept.append(row)
        self.entities.keep(np.array(kept, np.int64))

    def state(self):
        """Return all but the entities as JSON, and the weights."""
        _, _, counts = self.scales()
        state = {"fields": self.fields.state(), "pace": self.pace, "trust": self.trust}
        return state | {"birth": self.birth, "labels": counts}, self.correction.state()

    def restore(self, dict state not None, weights, batches):
        cdef int label
        self.fields.restore(state["fields"])
        self.correction.restore(weights)
        self.pace, self.trust, self.birth = state["pace"], state["trust"], state["birth"]
        reserve(self.priors, len(state["labels"]) * sizeof(double))
        for label, count in enumerate(state["labels"]):
            (<double*>self.priors.data)[label] = count
        self.entities.restore(batches, len(state["labels"]))
        set_half_lives(self)


cdef inline bint is_trusted(Profiles stage) noexcept:
    cdef double patience = stage.pace.wait + 10 * stage.pace.events / max(stage.pace.labels, 1)
    return stage.trust.lead > TRUSTED_LEAD and stage.pace.quiet <= STALLED * patience


cdef void set_half_lives(Profiles stage) noexcept:
    cdef double delay = exp(stage.pace.log_delay) if stage.pace.labels else least_delay(stage)
    cdef int scale
    stage.half_lives[0] = FASTEST_HALF_LIFE * delay
    for scale in range(1, HALF_LIVES):
        stage.half_lives[scale] = HALF_LIFE_RATIO * stage.half_lives[scale - 1]


cdef inline double least_delay(Profiles stage) noexcept:
    return LEAST_DELAY * (stage.pace.step if stage.pace.step > 0 else 1)


cdef int observe(Profiles stage, double time) except -1:
    cdef Pace* pace = &stage.pace
    cdef double elapsed = max(time - pace.now, 0) if pace.events else 0
    cdef int place
    if not pace.events:
        pace.second = units_of(np.array([time]))[0]
    pace.events, pace.quiet, pace.now = pace.events + 1, pace.quiet + 1, time
    elapsed = min(elapsed, LONGEST_STEP * pace.step) if pace.step > 0 else elapsed
    pace.step += (elapsed - pace.step) / min(pace.events, PACE_MEMORY)
    follow_events(&stage.trust, pace.events)
    if not pace.labels:
        set_half_lives(stage)
    if stage.entities.keys.count + OWNERS > stage.entities.most:
        make_room(stage)
    for place in range(stage.fields.key_count):
        count_event(
            stage.entities.claim(&stage.fields.keys[place]), time, stage.fields.values,
            stage.half_lives,
        )
    return 0


cdef int make_room(Profiles stage) except -1:
    """Forget the quarter of the entities that have faded most."""
    activity = stage.entities.activity(stage.pace.now, stage.half_lives[SLOW])
    ranked = np.argsort(activity, kind="stable")
    stage.entities.keep(np.sort(ranked[max(len(ranked) - stage.entities.most * 3 // 4, 0):]))
    return 0


cdef int note_label(Profiles stage, int label, double delay) except -1:
    cdef Pace* pace = &stage.pace
    reserve(stage.priors, (label + 1) * sizeof(double))
    (<double*>stage.priors.data)[label] += 1
    pace.labels, pace.quiet = pace.labels + 1, 0
    cdef double share = 1 / min(pace.labels, PACE_MEMORY)
    pace.log_delay += share * (log(delay + least_delay(stage)) - pace.log_delay)
    pace.wait += share * (min(delay * LEAST_DELAY / least_delay(stage), pace.events) - pace.wait)
    set_half_lives(stage)
    return 0


cdef inline int classes_in(bytes note) noexcept:
    return (<Heading*><char*>note).classes


cdef inline Forecast* forecasts_in(bytes note) noexcept:
    return <Forecast*>(<char*>note + sizeof(Heading))


cdef inline Signal* signals_in(bytes note) noexcept:
    return <Signal*>(forecasts_in(note) + classes_in(note))


cdef inline int count_signals(bytes note) noexcept:
    return (<char*>note + len(note) - <char*>signals_in(note)) // sizeof(Signal)


cdef bytes note_of(Profiles stage, const double* probabilities, int classes):
    cdef Py_ssize_t size = stage.signal_count * sizeof(Signal)
    cdef bytes note = PyBytes_FromStringAndSize(
        NULL, sizeof(Heading) + classes * sizeof(Forecast) + size
    )
    cdef double least = -LEAST_ODDS - log(max(classes - 1, 1))
    cdef int label
    (<Heading*><char*>note)[0] = Heading(stage.birth, classes, stage.pace.events)
    for label in range(classes):  # A class that the model rules out stays ruled out.
        forecasts_in(note)[label] = Forecast(
            max(log(probabilities[label]), least) if probabilities[label] > 0 else -INFINITY, 0
        )
    memcpy(signals_in(note), stage.signals.data, size)
    return note


cdef bint is_sound(bytes note) noexcept:
    """A note may come from a checkpoint, and its numbers index arrays."""
    cdef int place
    cdef Py_ssize_t room = len(note) - <Py_ssize_t>sizeof(Heading)
    if room < 0 or not 0 <= classes_in(note) <= room // <Py_ssize_t>sizeof(Forecast):
        return False
    for place in range(count_signals(note)):
        if not (0 <= signals_in(note)[place].kind < KINDS and signals_in(note)[place].label >= -1):
            return False
    return True


cdef inline Signal own_odds(bytes note, int label) noexcept:
    cdef double own = forecasts_in(note)[label].own
    return Signal(OWN_ODDS, label, level_of((own - max(log1p(-exp(own)), -LEAST_ODDS)) / 2))


cdef double* forecast(Profiles stage, bytes note) except NULL:
    """Return the corrected probabilities, by today's weights. They last until the next call."""
    cdef int classes = classes_in(note), label, place
    reserve(stage.scores, (classes + 1) * sizeof(double))
    cdef double* scores = <double*>stage.scores.data
    cdef double best = -INFINITY, total = 0
    for label in range(classes):
        scores[label] = forecasts_in(note)[label].own
        stage.correction.add(own_odds(note, label), scores, classes)
    for place in range(count_signals(note)):
        stage.correction.add(signals_in(note)[place], scores, classes)
    for label in range(classes):
        best = max(best, scores[label])
    for label in range(classes):
        scores[label] = exp(scores[label] - best)
        total += scores[label]
    for label in range(classes):
        scores[label] /= total
    return scores


cdef int train(Profiles stage, bytes note, int label) except -1:
    if not is_sound(note) or (<Heading*><char*>note).birth != stage.birth:
        return 0
    cdef double number = (<Heading*><char*>note).number
    note_wait(&stage.trust, label, stage.pace.events - number)
    if label >= classes_in(note):
        return 0
    cdef Forecast said = forecasts_in(note)[label]
    if not (isfinite(said.own) and said.corrected >= 0):
        return 0
    cdef double gain = log(max(said.corrected, exp(-LEAST_ODDS))) - max(said.own, -LEAST_ODDS)
    # While one class has had every label, there is no telling how far behind the others are.
    if (<double*>stage.priors.data)[label] < stage.pace.labels:
        credit(&stage.trust, gain, number, stage.pace.events)
    cdef double* errors = forecast(stage, note)
    cdef int classes = classes_in(note), place
    errors[label] -= 1
    for place in range(classes):
        stage.correction.descend(own_odds(note, place), errors, classes)
    for place in range(count_signals(note)):
        stage.correction.descend(signals_in(note)[place], errors, classes)
    return 0
