# A class's values of one feature, with those that may prove to be outliers kept apart.
#
# An outlier cannot be subtracted from moments that it has swamped, so a value joins the rest only
# once no later record could make it one. Either it has MOST_OUTLIERS others on each side, or it is
# near the rest by a measure that can only grow: their M2. So the order of the values decides when
# each one joins, but never which are left out.


cdef enum:
    MOST_OUTLIERS = 3  # distinct values on each side of a class
    SWAMPING = 100  # an outlier's squared distance is over this many times the others' M2
    NEAR = SWAMPING // 2  # which leaves room for their mean to move

ctypedef struct Extreme:
    double value, weight

ctypedef struct Extremes:
    Moment rest
    Extreme held[2 * MOST_OUTLIERS + 1]  # in order of value; the last place is spare
    int count
    # As last judged: `held[low:high]` are scored, and `kept` is those with the rest.
    int low, high
    Moment kept


cdef inline bint is_near(const Moment* moment, double value, double unit) noexcept nogil:
    cdef double gap = value - moment.mean
    return moment.weight >= unit and gap * gap * unit <= NEAR * moment.m2


cdef inline Extremes extremes_from(const Moment* total) noexcept nogil:
    """Moments with no spread are those of one value, which may yet be an outlier."""
    cdef Extremes cell
    memset(&cell, 0, sizeof(cell))
    if total.m2 > 0:
        cell.rest = total[0]
    elif total.weight > 0:
        cell.held[0], cell.count = Extreme(total.mean, total.weight), 1
    return cell


cdef inline Moment as_moment(Extreme extreme) noexcept nogil:
    return Moment(extreme.weight, extreme.value, 0, 0)


cdef Moment rest_with(const Extremes* cell, int start, int stop) noexcept nogil:
    cdef Moment total = cell.rest
    cdef int place
    for place in range(start, stop):
        combine(&total, as_moment(cell.held[place]))
    return total


cdef inline Extreme release(Extremes* cell, int place) noexcept nogil:
    cdef Extreme extreme = cell.held[place]
    cell.count -= 1
    memmove(cell.held + place, cell.held + place + 1, (cell.count - place) * sizeof(Extreme))
    return extreme


cdef inline int place_for(const Extremes* cell, double value) noexcept nogil:
    cdef int place = 0, i
    for i in range(cell.count):
        place += cell.held[i].value < value
    return place


cdef inline bint add_if_held(Extremes* cell, Extreme extreme) noexcept nogil:
    """A flag's or a rating's values come in no order, so this has no branch between them."""
    cdef Extreme* same = cell.held
    cdef int place
    for place in range(cell.count - 1):
        same += cell.held[place].value < extreme.value
    if cell.count == 0 or same.value != extreme.value:
        return False
    same.weight += extreme.weight
    return True


cdef inline void hold(Extremes* cell, Extreme extreme) noexcept nogil:
    cdef int place = cell.count
    if add_if_held(cell, extreme):
        return
    while place and cell.held[place - 1].value > extreme.value:
        cell.held[place] = cell.held[place - 1]
        place -= 1
    cell.held[place] = extreme
    cell.count += 1
    if cell.count > 2 * MOST_OUTLIERS:
        combine(&cell.rest, as_moment(release(cell, MOST_OUTLIERS)))


cdef inline void release_near(Extremes* cell, double unit) noexcept nogil:
    cdef int count = 0
    cdef Extreme extreme
    while count != cell.count and cell.rest.m2 > 0:
        count, cell.count = cell.count, 0
        for extreme in cell.held[:count]:
            if is_near(&cell.rest, extreme.value, unit):
                combine(&cell.rest, as_moment(extreme))
            else:
                cell.held[cell.count] = extreme
                cell.count += 1


cdef inline void add_extreme(Extremes* cell, Extreme extreme, double unit) noexcept nogil:
    if is_near(&cell.rest, extreme.value, unit):
        combine(&cell.rest, as_moment(extreme))
    else:
        hold(cell, extreme)
    release_near(cell, unit)


cdef bint remove_extreme(Extremes* cell, Extreme extreme) noexcept nogil:
    """Return False, and spoil the cell, if it cannot have had the value."""
    cdef int place = place_for(cell, extreme.value)
    cdef double held
    if place < cell.count and cell.held[place].value == extreme.value:
        held = cell.held[place].weight
        cell.held[place].weight = subtract(held, extreme.weight)
        if cell.held[place].weight == 0:
            release(cell, place)
        if can_subtract(held, extreme.weight):
            return True
        extreme.weight -= held
    cdef Moment rest = cell.rest
    if remove_value(&cell.rest, extreme.value, extreme.weight):
        return True
    # A value that earlier removals left alone is held as their rounding left it.
    cell.rest = rest
    for place in range(cell.count):
        if 0 < fabs(cell.held[place].value - extreme.value) <= 1e-9 * fabs(extreme.value):
            if can_subtract(cell.held[place].weight, extreme.weight):
                return remove_extreme(cell, Extreme(cell.held[place].value, extreme.weight))
    return False


cdef void scale_extremes(Extremes* cell, double factor, double least) noexcept nogil:
    """Multiply the weights, and drop what is left with no more than `least`."""
    cdef int place
    cell.rest.weight, cell.rest.m2 = cell.rest.weight * factor, cell.rest.m2 * factor
    if cell.rest.weight <= least:
        cell.rest = Moment(0, 0, 0, 0)
    for place in range(cell.count - 1, -1, -1):
        cell.held[place].weight *= factor
        if cell.held[place].weight <= least:
            release(cell, place)


cdef int count_suspects(const Extremes* cell, int side, double weight) noexcept nogil:
    """Count the outermost values below (-1) or above (1) that are less than half of `weight`."""
    cdef Extreme extreme
    cdef double room = (0.5 - 1e-9) * weight
    cdef int count = 0
    while count < min(cell.count, <int>MOST_OUTLIERS):
        extreme = cell.held[count if side < 0 else cell.count - 1 - count]
        room -= extreme.weight
        if room <= 0 or (cell.rest.weight > 0 and side * (extreme.value - cell.rest.mean) <= 0):
            break
        count += 1
    return count
