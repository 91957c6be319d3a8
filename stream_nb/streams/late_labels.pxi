# A label that comes after its event. A later, different one takes the place of the first.


cdef Py_ssize_t MOST_FORMER_LABELS = 16


cdef object take_label(Learner learner, object key, object label, double time):
    cdef WaitingRoom room = learner.room
    learner.check_late_label(key, label)
    time = learner.clock.in_own_unit(time)
    # A label may bear its event's time, so one from the past says nothing of the clock.
    learner.tick(NAN if time < learner.clock.now else time)
    cdef Event event = room.events.find(key)
    learner.records += 1
    if event is None:
        return take_stray_label(learner, key, label, time)
    if room.holds and event.label is not None:
        take_another_label(learner, room.events, event, label, time)
        return "held" if event.label == label else "repeated"
    event.lesson.label_time = time
    if room.holds:
        event.label = label
        room.events.relabel(event)
        return "held"
    room.events.remove(event)
    # An event that came out of order can grow stale behind a fresher one.
    if room.is_stale(event.time, event.number) or time - event.time > room.max_age:
        room.expire(event)
        room.counts.orphans += 1
        return "orphan"
    learner.learn_event(event, label, time)
    return "learned"


cdef object take_stray_label(Learner learner, object key, object label, double time):
    cdef WaitingRoom room = learner.room
    cdef Queue queue = room.queue_with(key)
    if queue is room.expired:
        room.counts.orphans += 1
        return "orphan"
    if queue is not None:
        return take_another_label(learner, queue, queue.find(key), label, time)
    cdef Event early = new_event(key, None, label, time if time == time else learner.clock.now)
    early.number, early.lesson.label_time = learner.records - 1, time
    if learner.is_timed is False:
        early.time = NAN
    room.park(early)
    return "orphan"


cdef bint overrules(object label, double time, Event event) except -1:
    """Where times don't tell which label is later, one that the event has had before is a retry."""
    if label == event.label or (event.label is None and not event.is_silent):
        return False  # Earlier releases kept only ids.
    if time < event.lesson.label_time:
        return False
    return time > event.lesson.label_time or label not in event.former


cdef Event with_label(WaitingRoom room, object key):
    """Return the event that has been given a label under an id, be that learned or held."""
    cdef Event event = room.events.find(key)
    if event is not None:
        return None if event.label is None else event
    return room.labelled.find(key) or room.settled.find(key)


cdef str take_another_label(Learner learner, Queue queue, Event event, object label, double time):
    """Say what becomes of a label for an event, or an early label, that the queue has."""
    cdef WaitingRoom room = learner.room
    cdef bint is_news = overrules(label, time, event)
    if is_news and (queue is room.labelled or queue is room.settled):
        if not relearn(learner, event, label):
            room.counts.orphans += 1
            learner.notices.add(advice.TOO_LATE_TO_CORRECT, id=event.id)
            return "orphan"
    if is_news and not event.is_silent and event.label not in event.former:
        event.former = (event.label, *event.former[:MOST_FORMER_LABELS - 1])
    if is_news or label == event.label:
        room.counts.silent -= event.is_silent
        event.label, event.is_silent = label, False
        event.lesson.label_time = fmax(event.lesson.label_time, time)
        queue.relabel(event)
    room.counts.corrected += is_news
    room.counts.repeated += not is_news
    return "corrected" if is_news else "repeated"


cdef bint relearn(Learner learner, Event event, object label) except -1:
    """Move a learned event to another class. False, and nothing changes, if it is too late."""
    cdef Scoreboard scoreboard = learner.scoreboard
    cdef Value value
    if event.weight == 0:
        return True
    if event.features is None:
        return False
    read_object(event.label, &value)
    cdef int32_t row = learner.core.stage_label(&value, False)
    cdef int32_t wrong = NO_ANSWER if row == ABSENT else scoreboard.code_of(row)
    cdef int64_t age = scoreboard.scored - 1 - event.lesson.scored
    if wrong < 0 or age < 0 or not (<int64_t*>scoreboard.counts.data)[wrong]:
        return False
    cdef int32_t new_row = learner.stage_event(event, label)
    learner.core.relabel(row, new_row, event.weight, event.lesson.learned_at, age)
    cdef int32_t right = scoreboard.rescore(event, age, wrong, new_row)
    if learner.is_profiled(event.time) and event.note is not None:
        learner.profiles.relabel(
            event.features, event.time, event.note, wrong, right, event.lesson.heard_at
        )
    if learner.core.classes.notices.pending:
        learner.pass_on_notices(describe(event))
    return True


cdef object confirm_time(Queue labelled, Event doubted):
    """Note that an event now counts as of its own time, and return its latest label."""
    cdef Event event = labelled.find(doubted.id)
    if event is None or event.number != doubted.number:
        return doubted.label
    event.lesson.learned_at = doubted.time
    labelled.relabel(event)
    return event.label


cdef object recoded_answers(probabilities, decided, list spans):
    """Each span says that, until so many answers had been given, a code stood for a label."""
    labels = sorted({label for _, _, label in spans} - {None}, key=key_order)
    by_label, places = np.full((len(decided), len(labels)), NAN), np.full_like(decided, NO_ANSWER)
    starts = {}
    for end, code, label in spans:
        rows, starts[code] = slice(starts.get(code, 0), end), end
        if label is not None:
            place = labels.index(label)
            by_label[rows, place] = np.fmax(by_label[rows, place], probabilities[rows, code])
            places[rows][decided[rows] == code] = place
    return Answers(labels, by_label, places)
