# What is read from the profiles when an event is answered.

cdef enum:
    # The kinds of signal of an entity. They are in three groups, which are explained apart.
    RATE = 0  # and one more for each further half-life
    LATEST_LABEL = RATE + HALF_LIVES
    RUN_AGE
    RUN_LENGTH
    ACTIVITY  # and the same at the slow half-life
    ABSENCE = ACTIVITY + 2
    DEVIATION  # and one more for each further number

cdef enum:
    # The kinds that belong to no entity.
    OWN_ODDS = OWNERS * KINDS_OF_OWNER
    HOUR
    WEEKDAY = HOUR + 4
    MOST_SIGNALS = OWNERS * (KINDS_OF_OWNER + HALF_LIVES * TRACKED_CLASSES) + KINDS_OF_OWNER

cdef double SMOOTHING = 0.5  # labels, by which a rate is drawn to the prior
cdef double DAY = 86_400


cdef inline void emit(Profiles stage, int kind, int label, double value) noexcept:
    (<Signal*>stage.signals.data)[stage.signal_count] = Signal(
        kind, label, stage.correction.standardised(kind, label, value, stage.is_observing)
    )
    stage.signal_count += 1


cdef inline double prior_of(Profiles stage, int label) noexcept:
    return (<double*>stage.priors.data)[label] / stage.pace.labels


cdef void read_labels(Profiles stage, const Profile* profile, int first, double time) noexcept:
    """A rate is the log of a class's count over its expected one, less that of the untracked."""
    cdef double factor, labels, others, others_prior, rest
    cdef int scale, slot, label
    for scale in range(HALF_LIVES):
        factor = faded(time - profile.labelled_at, stage.half_lives[scale])
        labels, others, others_prior = profile.labels[scale] * factor, profile.labels[scale], 1
        for slot in range(TRACKED_CLASSES):
            if profile.classes[slot] != NO_CLASS:
                others -= profile.counts[slot][scale]
                others_prior -= prior_of(stage, profile.classes[slot])
        rest = (max(others, 0) * factor + SMOOTHING) / (labels * max(others_prior, 0) + SMOOTHING)
        for slot in range(TRACKED_CLASSES):
            label = profile.classes[slot]
            if label != NO_CLASS:
                emit(stage, first + RATE + scale, label, log(
                    (profile.counts[slot][scale] * factor + SMOOTHING)
                    / (labels * prior_of(stage, label) + SMOOTHING) / rest
                ))
    label = profile.run_class
    emit(stage, first + LATEST_LABEL, label, 1)
    emit(stage, first + RUN_AGE, label, log_span(stage, time - profile.run_since))
    emit(stage, first + RUN_LENGTH, label, log(1 + profile.run_length))


cdef inline double log_span(Profiles stage, double elapsed) noexcept:
    return log(1 + min(max(elapsed, 0), stage.half_lives[HALF_LIVES - 1]) / stage.half_lives[FAST])


cdef void read_events(
    Profiles stage, const Profile* profile, const Profile* overall, int first, double time
) noexcept:
    cdef double absence = time - profile.seen_at
    cdef double slow = faded(absence, stage.half_lives[SLOW])
    cdef double fast = faded(absence, stage.half_lives[FAST])
    cdef Spread own, usual
    cdef int place
    emit(stage, first + ACTIVITY, ANY_CLASS, log(1 + profile.events[0] * fast))
    emit(stage, first + ACTIVITY + 1, ANY_CLASS, log(1 + profile.events[1] * slow))
    emit(stage, first + ABSENCE, ANY_CLASS, log_span(stage, absence))
    for place in range(MOST_NUMBERS):
        own = profile.numbers[place]
        usual = overall.numbers[place]
        if usual.m2 > 0 and stage.fields.values[place] == stage.fields.values[place]:
            emit(stage, first + DEVIATION + place, ANY_CLASS, asinh(
                (stage.fields.values[place] - own.mean)
                * sqrt(own.weight * slow / (own.m2 * slow + usual.m2 / usual.weight))
            ))


cdef void read_calendar(Profiles stage, double time) noexcept:
    cdef double days = floor(time / DAY), angle = 2 * M_PI * (time / DAY - days)
    cdef double across = cos(angle), up = sin(angle)
    emit(stage, HOUR, ANY_CLASS, across)
    emit(stage, HOUR + 1, ANY_CLASS, up)
    emit(stage, HOUR + 2, ANY_CLASS, across * across - up * up)
    emit(stage, HOUR + 3, ANY_CLASS, 2 * across * up)
    emit(stage, WEEKDAY + <int>min(max(days - 7 * floor(days / 7), 0), 6), ANY_CLASS, 0)


cdef void read_signals(Profiles stage, double time) noexcept:
    """Read the signals of the event whose fields have just been read."""
    cdef Profile stranger
    memset(&stranger, 0, sizeof(Profile))
    stranger.seen_at, stranger.run_class = -INFINITY, NO_CLASS
    cdef const Profile* overall = &stranger
    cdef const Profile* profile
    cdef int place, first
    stage.signal_count = 0
    for place in range(stage.fields.key_count):
        profile = stage.entities.find(&stage.fields.keys[place])
        profile = profile if profile != NULL else &stranger
        overall = profile if place == 0 else overall
        first = stage.fields.keys[place].owner * KINDS_OF_OWNER
        if profile.run_class != NO_CLASS:
            read_labels(stage, profile, first, time)
        read_events(stage, profile, overall, first, time)
    if stage.pace.second:
        read_calendar(stage, time / stage.pace.second)
