# The pooling weights by name: how they are found, merged and saved.

ROLES = ("view", "label", "number", "category", "field", "error")


cdef enum Role:
    # What a weight belongs to. It is the owner of the weight's key.
    VIEW, LABEL, NUMBER, CATEGORY, FIELD
    ERROR  # not a weight but a mean error, which is merged and saved as they are


cdef enum:
    # A weight has a value in each of these sets. The first FITTED take gradient steps.
    STEADY_DRAFT = 0
    CAUTIOUS_DRAFT = 1
    QUICK = 2  # over every view
    LASTING = 3  # over the views that do not forget
    STEADY = 4  # the average of its draft, which has the same views as LASTING
    CAUTIOUS = 5  # likewise, without the views that mistake neighbours in time for a pattern
    TEXTBOOK = 6  # fixed, and over the views that NaiveBayes has
    ANSWER = 7  # has no weights: its scores are a blend of the others'
    FITTED = 4
    SETS = 8
    BLENDED = 5  # the sets from QUICK to TEXTBOOK
    FORECASTS = 6  # those, and ANSWER


ctypedef struct Weight:
    double values[SETS]
    double squares[FITTED]  # of its gradients, slowly fading
    double moves[FITTED]  # 1 in each set that has it, and 0 in the others
    double records  # how many have moved it
    double averaged  # those of them that moved every set: all, unless the first release did
    double residual  # of a class: what STEADY missed it by on the last record
    double shift  # of a class: what the answer adds, to keep up with its frequency


cdef inline Weight* weight_at(Weights weights, int32_t place) noexcept nogil:
    return <Weight*>weights.cells.data + place


cdef enum:
    MOST_WEIGHTS = 100_000  # later features have only their view's weight


@cython.final
cdef class Weights:
    cdef KeyTable keys
    cdef Buffer cells  # by key

    def __cinit__(self):
        self.keys, self.cells = KeyTable(), Buffer()

    cdef int32_t place_of(self, Role role, const Key* name) except -1 nogil:
        """A new weight is 0 and no record has moved it, so it is as good as absent.

        A feature's is ABSENT if there is no room for it.
        """
        cdef Key key = name[0]
        cdef Py_ssize_t i
        set_owner(&key, role)
        cdef int32_t place = find(self.keys, &key)
        if place != ABSENT or (NUMBER <= role <= FIELD and self.keys.count >= MOST_WEIGHTS):
            return place
        reserve(self.cells, (self.keys.count + 1) * sizeof(Weight))
        place = self.keys.append(&key)
        for i in range(FITTED):
            weight_at(self, place).moves[i] = 1
        return place

    def place(self, Role role, name):
        cdef Key key
        cdef Buffer spelling = Buffer()
        object_key(name, &key, spelling, False)
        return self.place_of(role, &key)

    def absorb(self, Weights other not None):
        cdef int32_t row, place
        cdef Key key
        for row in range(other.keys.count):
            if weight_at(other, row).records > 0:
                other.keys.read(row, &key)
                place = self.place_of(<Role>key.owner, &key)
                if place != ABSENT:
                    average(weight_at(self, place), weight_at(other, row))

    def state(self):
        """Two lists, with a row in each for every weight that has been learned.

        The first has [role, key as JSON, value, squares, records] in the set QUICK, and the second
        [values, squares, averaged, residual, shift] in all of them.
        """
        cdef Weight* weight
        cdef int32_t place
        cdef list values, squares, rows = []
        for place in range(self.keys.count):
            weight = weight_at(self, place)
            if weight.records > 0:
                name = [ROLES[owner_of(self.keys, place)], portable_spelling(self.keys[place])]
                values, squares = weight.values, weight.squares
                rows.append((
                    [*name, values[QUICK], squares[QUICK], weight.records],
                    [values[:TEXTBOOK], squares, weight.averaged, weight.residual, weight.shift],
                ))
        rows.sort()
        return [quick for quick, _ in rows], [sets for _, sets in rows]

    def restore(self, quick_rows, set_rows):
        """A weight that comes twice is averaged."""
        cdef Weight weight
        cdef int32_t place
        cdef Py_ssize_t i
        for quick, sets in zip(quick_rows, set_rows, strict=True):
            role, key, value, square, weight.records = quick
            values, squares, weight.averaged, weight.residual, weight.shift = sets
            if not (
                (role != "error" or -1e-9 <= value <= 1 + 1e-9)
                and (values[QUICK], squares[QUICK]) == (value, square)
                and all([abs(each) <= 1e18 for each in values])
                and all([0 <= each <= 1e200 for each in squares])
                and 1 <= weight.records <= 1e200 and 0 <= weight.averaged <= weight.records
                and abs(weight.residual) <= 1 + 1e-9 and abs(weight.shift) <= 1e18
            ):
                raise ValueError("a pooling weight is out of range")
            place = self.place(ROLES.index(role), unspell(key))
            if place != ABSENT:
                weight.squares = list(squares)
                weight.values = [*values, 0, 0]
                for i in range(TEXTBOOK):
                    weight.values[i] *= weight_at(self, place).moves[i % FITTED]
                average(weight_at(self, place), &weight)


def edited(state, dict labels, dropped):
    """A mixer's state with only the classes in `labels`, renamed, and no `dropped` feature."""
    quick_rows, set_rows = [], []
    for (role, key, *numbers), sets in zip(state["weights"], state["sets"]):
        name = unspell(key)
        if role == "label" and name in labels:
            key = portable_spelling(labels[name])
        elif role == "label" or (NUMBER <= ROLES.index(role) <= FIELD and name in dropped):
            continue
        quick_rows.append([role, key, *numbers])
        set_rows.append(sets)
    return state | {"weights": quick_rows, "sets": set_rows}


cdef inline void approach(double* value, double target, double share) noexcept:
    value[0] = target if share == 1 else value[0] + share * (target - value[0])


cdef void average(Weight* ours, const Weight* theirs) noexcept:
    """In proportion to the records that moved each, so that order and grouping do not matter."""
    cdef Py_ssize_t i
    ours.records += theirs.records
    ours.averaged += theirs.averaged
    cdef double quick_share = theirs.records / ours.records
    cdef double share = theirs.averaged / ours.averaged if ours.averaged else quick_share
    for i in range(TEXTBOOK):
        approach(&ours.values[i], theirs.values[i], quick_share if i == QUICK else share)
    for i in range(FITTED):
        approach(&ours.squares[i], theirs.squares[i], quick_share if i == QUICK else share)
    approach(&ours.residual, theirs.residual, share)
    approach(&ours.shift, theirs.shift, share)
