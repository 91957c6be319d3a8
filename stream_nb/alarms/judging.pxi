# One column's track: what is usual for it, and whether its latest blocks are.
#
# A block joins the usual only once it has left the window without raising an alarm. So a fault
# never becomes its own yardstick, and its alarm lasts as long as it does. A fault also begins
# suddenly, which is how it differs from the first round of a daily cycle.


cdef enum:
    WINDOW = 3  # blocks, so that one window lies wholly within the 1,000 events after a change
    RING = WINDOW + 1
    WARM_UP = 6  # blocks in the usual before any window is judged by it
    VARIED = 4  # of which so many must hold a change of value
    CALM = 2  # windows that end an alarm
    SETTLED = 400  # blocks. A change that has lasted so long, and half the stream, is the usual.
    SLOTS = 2 * BINS

cdef double LEAST_EXCESS = 0.05, MARGIN = 1.5  # over the usual variation
cdef double LEAST_NOVELTY = 0.5  # in a column of many values, where new ones come in bursts
cdef double LEAST_MISSED = 18  # labels of a class that should have come


cpdef enum Role:
    NUMBER, CATEGORY, PREDICTIONS, LABELS, ERRORS


cdef struct Block:
    Tally tally
    double excess[MEASURES]  # of the window that ended with it, over the usual
    double step[MEASURES]  # and over the blocks just before
    uint32_t marks[PADDED_BLOCK]


cdef struct Track:
    uint8_t role, is_off_model
    uint8_t modelled  # a bit for each measure in which `model` is the yardstick
    uint8_t model_learns  # so that it is the yardstick only until there is a usual
    uint8_t pending  # the latest blocks that have not joined the usual
    uint8_t tainted  # how many of those never will
    uint8_t calm  # windows that must pass before the alarm ends; 0 if there is none
    uint8_t causes  # a bit for each measure that the worst window was past
    uint8_t bins_given, lost_class, worst_lost_class, worst_is_off_model
    uint32_t latest, varied_blocks, usual_blocks, alarm_blocks
    uint64_t first_block
    double centre, unit  # of numbers; the unit is 0 until some have come
    double model_mean, model_spread
    double variation[MEASURES]  # the greatest excess of a window that joined the usual
    double usual_step[MEASURES]  # and its greatest step
    double worst
    Tally usual, model
    Tally lately  # the end of the usual
    Tally worst_recent, worst_usual  # of the latest alarm
    uint32_t absent[BINS]  # blocks since each class last came
    uint32_t longest_absent[BINS]
    float due[BINS]  # labels of each class to a block, as was usual when it last came
    uint32_t slots[SLOTS]  # the marks of the categories that have bins
    uint8_t known[KNOWN_BYTES]
    double numbers[PADDED_BLOCK]  # of the block that is filling
    Block ring[RING]


cdef inline bint has_numbers(const Track* track) noexcept nogil:
    return track.role == NUMBER or track.role == ERRORS


cdef int choose_unit(Track* track) except -1:
    """Medians, so that neither a long tail nor a sentinel crowds the rest into one bin."""
    numbers = np.array(track.numbers)
    numbers = np.sort(numbers[np.abs(numbers) <= MAX_VALUE])
    if len(numbers):
        track.centre = numbers[len(numbers) // 2]
        gaps = np.sort(np.abs(numbers[numbers != track.centre] - track.centre))
        middle = gaps[(len(gaps) - 1) // 2 : len(gaps) // 2 + 1]  # np.median imports numpy.ma
        track.unit = max(middle.mean() if len(gaps) else fabs(track.centre) or 1, 1e-300)
    return 0


cdef void count_block(Track* track, Block* block, int count) noexcept nogil:
    if has_numbers(track) and track.unit:
        mark_numbers(&block.tally, track.numbers, track.centre, 1 / track.unit, block.marks)
    count_marks(&block.tally, block.marks, count, track.known, &track.latest)


cdef void sum_window(const Track* track, uint64_t newest, int size, Tally* window) noexcept nogil:
    cdef int age
    window[0] = track.ring[newest % RING].tally
    for age in range(1, size):
        add_tally(window, 1, &track.ring[(newest - age) % RING].tally)


cdef inline double limit_of(const Track* track, int cause) noexcept nogil:
    cdef bint has_many_values = has_numbers(track) or track.bins_given == OTHERS
    cdef double least = LEAST_EXCESS
    if cause == UNKNOWN_SHARE and has_many_values:
        least = LEAST_NOVELTY
    elif track.calm and track.causes >> cause & 1:
        least = 0  # or chance would end the alarm of a fault that is just past the limit
    return MARGIN * track.variation[cause] + least


cdef bint exceeds(
    Track* track, const Tally* recent, const Tally* usual, const double* excess, int measures
) noexcept nogil:
    """Say whether any of these measures is past its limit, and keep the worst such window."""
    cdef double total = 0
    cdef int cause, causes = 0
    for cause in range(MEASURES):
        if measures >> cause & 1 and excess[cause] > limit_of(track, cause):
            total, causes = total + excess[cause], causes | 1 << cause
    if total > track.worst:
        track.worst, track.causes = total, causes
        track.worst_recent, track.worst_usual = recent[0], usual[0]
        track.worst_is_off_model, track.worst_lost_class = usual == &track.model, track.lost_class
    return total > 0


cdef bint has_lost_class(Track* track, const Tally* block) noexcept nogil:
    """Labels may swing widely from day to day, and still never go long without a class."""
    cdef double most_missed = 0
    cdef uint32_t absent, allowed
    cdef int bin
    for bin in range(OTHERS):
        absent, allowed = track.absent[bin], 2 * track.longest_absent[bin]
        if block.bins[bin]:
            track.longest_absent[bin] = max(track.longest_absent[bin], min(absent, allowed + 1))
        if not absent and track.usual.present:
            track.due[bin] = track.usual.bins[bin] * BLOCK / track.usual.present
        absent = 0 if block.bins[bin] or not track.usual.bins[bin] else absent + 1
        track.absent[bin] = absent
        if absent >= WINDOW and absent > allowed and absent * track.due[bin] > most_missed:
            track.lost_class, most_missed = bin, absent * track.due[bin]
    return most_missed >= LEAST_MISSED


cdef inline void allow_for(Track* track, const Block* block) noexcept nogil:
    cdef int cause
    for cause in range(MEASURES):
        if cause != LOST_CLASS:
            track.variation[cause] = max(track.variation[cause], block.excess[cause])
            track.usual_step[cause] = max(track.usual_step[cause], block.step[cause])


cdef void join_usual(Track* track, const Block* block) noexcept nogil:
    """The later blocks weigh more, so that a stream's first steps are soon forgotten."""
    cdef int i
    track.usual_blocks += 1
    add_tally(&track.usual, 1 - 1.0 / (track.usual_blocks + 1.0), &block.tally)
    add_tally(&track.lately, 0.7, &block.tally)
    track.usual.unknown *= track.usual_blocks > 1  # At first every value is.
    allow_for(track, block)
    if block.tally.unknown and not track.modelled >> UNKNOWN_SHARE & 1:
        for i in range(BLOCK):
            set_known(track.known, block.marks[i])
    # A run of one value says nothing of how a column varies: it may be the hour.
    if track.varied_blocks < VARIED and (block.tally.changes or track.role == ERRORS):
        track.varied_blocks += 1


cdef void forget_usual(Track* track) noexcept nogil:
    memset(&track.usual, 0, sizeof(Tally))
    memset(&track.lately, 0, sizeof(Tally))
    memset(track.absent, 0, sizeof(track.absent))
    track.pending = track.tainted = track.varied_blocks = track.usual_blocks = 0


cdef bint is_off_model(Track* track, uint64_t newest) noexcept nogil:
    cdef Tally window
    cdef double excess[MEASURES]
    cdef double mean, spread
    cdef int bin
    if has_numbers(track) and track.unit:
        mean = (track.model_mean - track.centre) / track.unit
        spread = track.model_spread / track.unit
        track.model.total = track.model.present * mean
        track.model.squares = track.model.present * (mean * mean + spread * spread)
    sum_window(track, newest, min(newest + 1, <uint64_t>WINDOW), &window)
    measure(&window, &track.model, excess)
    for bin in range(OTHERS if track.role == LABELS else 0):
        if not window.bins[bin] and (
            track.model.bins[bin] * window.present >= LEAST_MISSED * track.model.present
        ):
            excess[LOST_CLASS], track.lost_class = 1, bin
            break
    return exceeds(track, &window, &track.model, excess, track.modelled)


cdef bint is_sudden(const Track* track, const Block* block) noexcept nogil:
    cdef int cause
    for cause in range(MEASURES):
        if block.step[cause] > MARGIN * track.usual_step[cause] + LEAST_EXCESS / 2:
            return True
    return False


cdef bint is_unusual(Track* track, uint64_t newest) noexcept nogil:
    cdef Block* block = &track.ring[newest % RING]
    cdef Tally window
    sum_window(track, newest, min(track.pending, <uint8_t>WINDOW), &window)
    measure(&window, &track.usual, block.excess)
    measure(&window, &track.lately, block.step)
    block.excess[UNKNOWN_SHARE] *= track.usual_blocks > 1  # It has no usual share before that.
    block.excess[RANK] *= track.role == NUMBER
    if track.role == LABELS:
        block.excess[LOST_CLASS] = block.step[LOST_CLASS] = has_lost_class(track, &block.tally)
    if track.role == ERRORS and (
        window.total * track.usual.present < track.usual.total * window.present
    ):
        memset(block.excess, 0, sizeof(block.excess))  # Fewer errors are no cause for alarm.
    cdef int measures = 1 << LEVEL if track.role == ERRORS else -1
    if track.role == PREDICTIONS or track.role == LABELS:
        measures = ~(1 << REPEATS)
    if track.varied_blocks < VARIED:
        measures = 1 << MISSING_SHARE
    if track.is_off_model:
        return False
    if track.usual_blocks < WARM_UP:
        allow_for(track, block)
        return False
    if not (track.calm or track.role == ERRORS or is_sudden(track, block)):
        return False
    return exceeds(track, &window, &track.usual, block.excess, measures)


cdef void excuse_stand_ins(Track* tracks, Py_ssize_t count, uint64_t newest) noexcept nogil:
    """A field that came as another went may be that one renamed, and go when that comes back."""
    cdef Py_ssize_t lost, place
    cdef bint is_new
    for lost in range(count):
        if not (tracks[lost].calm and tracks[lost].causes >> MISSING_SHARE & 1):
            continue
        for place in range(lost + 1, count):
            is_new = tracks[place].first_block > 0 or (
                tracks[lost].is_off_model and not tracks[place].model.events
            )
            if is_new and tracks[place].first_block + tracks[lost].alarm_blocks + WINDOW >= newest:
                tracks[place].variation[MISSING_SHARE] = M_PI_2


cdef void judge(Track* track, uint64_t newest) noexcept nogil:
    """Take the block that was just counted. `calm` then says whether there is an alarm."""
    cdef bint was_off_model = track.is_off_model, is_odd
    cdef int cause
    track.worst = track.worst if track.calm else 0
    track.pending = min(track.pending + 1, <int>RING)
    track.is_off_model = track.modelled and newest >= WINDOW and is_off_model(track, newest)
    is_odd = track.is_off_model == was_off_model and is_unusual(track, newest)
    if track.is_off_model != was_off_model:
        # The model knows no variation. A column that moves about while it is off shows its own.
        forget_usual(track)
    elif is_odd:
        track.tainted = track.pending
    while track.pending > (WINDOW if track.usual_blocks else 0):
        track.pending -= 1
        if track.tainted:
            track.tainted -= 1
        else:
            join_usual(track, &track.ring[(newest - track.pending) % RING])
    if is_odd or track.is_off_model:
        track.calm, track.alarm_blocks = CALM, track.alarm_blocks + 1
    elif track.calm:
        track.calm -= 1
        for cause in range(MEASURES):
            # What has come and gone may be a weekend, so the next one has to be greater.
            if not track.calm and track.causes >> cause & 1 and cause != LOST_CLASS:
                track.variation[cause] = MARGIN * track.variation[cause] + LEAST_EXCESS
    if not track.calm:
        track.alarm_blocks = 0
        for cause in range(MEASURES):
            # It is as 1/√age, so the longer a stream runs, the longer the cycles that it recalls.
            track.variation[cause] *= 1 - 0.5 / (newest + 2.0)
            track.usual_step[cause] *= 1 - 0.5 / (newest + 2.0)
    cdef bint has_settled = track.alarm_blocks > max(<uint64_t>SETTLED, newest // 2)
    if is_odd and has_settled:
        forget_usual(track)
    if track.model_learns and (
        has_settled or not track.is_off_model and (was_off_model or track.usual_blocks >= WARM_UP)
    ):
        track.modelled = 0
