# Sends each value to its block: by name if the feature was declared, and by kind if not.


cdef inline int follow(const Route* route, const Value* value, bint learning) except -1 nogil:
    if value.kind & NUMBERS and route.plain_above < value.number <= MAX_VALUE:
        return push(<Block>route.block, route.row, 0, value.number)
    return (<Block>route.block).stage(route.row, value, learning)


cdef extern from "Python.h":
    Py_ssize_t PyDict_GET_SIZE(object)

cdef enum:
    MAX_SHORTCUTS = 4096

ctypedef struct Shortcut:
    PyObject* name  # a str or an int
    const char* text  # of a name in ASCII
    Py_ssize_t size  # of that text, or else -1
    double plain_above  # the route's if it takes numbers to the numeric block, or else infinity
    Route route

ctypedef struct Cursor:
    Py_ssize_t offset  # of `next_in_dict`
    Py_ssize_t position
    PyObject* name
    PyObject* item


cdef inline bint is_same_text(const char* one, const char* other, Py_ssize_t size) noexcept:
    """Two overlapping words cover most names, and the compiler compares those without a call."""
    if 8 <= size <= 16:
        return memcmp(one, other, 8) == 0 and memcmp(one + size - 8, other + size - 8, 8) == 0
    if 4 <= size < 8:
        return memcmp(one, other, 4) == 0 and memcmp(one + size - 4, other + size - 4, 4) == 0
    return memcmp(one, other, size) == 0


cdef inline bint is_for(const Shortcut* shortcut, PyObject* name) noexcept:
    """Records usually repeat their names in order, as the same objects or as equal strings."""
    return shortcut.name == name or (
        is_str(name) and is_ascii(name) and length_of(name) == shortcut.size
        and is_same_text(shortcut.text, <const char*>characters_of(name), shortcut.size)
    )


cdef inline bint knows(Block block, const Key* name) noexcept nogil:
    return (
        block.names is not None and block.names.keys.count != 0
        and find(block.names.keys, name) != ABSENT
    )


cdef inline bint is_absent_word(Block block, const Value* value) noexcept nogil:
    """Such a word gets no row, which a snapshot would lack: eviction goes by the order of rows."""
    cdef double least = -MAX_VALUE if block.counts_absence else 0
    return value.kind & (NUMBERS | BOOLEAN) and least <= value.number <= block.plain_above


@cython.final
cdef class Router:
    def __cinit__(self, list blocks, layout):
        cdef KeyTable declared = layout.declared
        self.blocks, self.block_count, self.declared = blocks, len(blocks), declared
        self.numeric, self.nominal = blocks[layout.numeric], blocks[layout.nominal]
        self.words = None if layout.words is None else blocks[layout.words]
        self.refuses_word_counts, places = layout.refuses_word_counts, layout.places
        self.block_pointers, self.declared_blocks = Buffer(), Buffer()
        self.spelling, self.shortcuts, self.shortcut_names = Buffer(), Buffer(), []
        reserve(self.block_pointers, len(blocks) * sizeof(PyObject*))
        self.block_at = <PyObject**>self.block_pointers.data
        for place, block in enumerate(blocks):
            self.block_at[place] = <PyObject*><Block?>block
        reserve(self.declared_blocks, declared.count * sizeof(PyObject*))
        for index in range(declared.count):
            (<PyObject**>self.declared_blocks.data)[index] = <PyObject*>blocks[places[index]]

    cdef PyObject* block_for(self, const Key* name, int kind, int* kinds) noexcept nogil:
        """Return the block for a feature's values of one kind, or NULL, and set its `kinds`."""
        cdef int32_t index = find(self.declared, name) if self.declared.count else ABSENT
        kinds[0] = ANY_KIND
        if index != ABSENT:
            return (<PyObject**>self.declared_blocks.data)[index]
        if self.numeric is self.nominal:
            return <PyObject*>self.numeric
        if kind == BOOLEAN and self.numeric.is_vocabulary and not knows(self.nominal, name):
            kinds[0] = BOOLEAN  # Among counts, true is a count of 1.
            return <PyObject*>self.numeric
        kinds[0] = NUMBERS if kind & NUMBERS else NOMINALS
        if kind & NUMBERS:
            return <PyObject*>self.numeric
        return <PyObject*>self.nominal if kind & NOMINALS else NULL

    cdef int resolve(self, Key* name, const Value* value, int mode, Route* route) except -1 nogil:
        """Work out the route for a value. Returns False, and leaves it, if it counts as absent."""
        cdef int kinds
        cdef PyObject* block = self.block_for(name, value.kind, &kinds)
        cdef bint is_list = (
            kinds == NOMINALS and value.kind & (SEQUENCE | TOKENS)
            and self.nominal.names is not None
        )
        if (block == NULL or is_list) and not (
            mode & LEARNING or knows(self.numeric, name) or knows(self.nominal, name)
        ):
            return False  # such as the time column of a frame that is being predicted
        if block == NULL:
            return refuse(
                "is not a number, a string or a boolean. Convert it, or declare the feature as "
                "Ignore()"
            )
        if (<Block>block).is_vocabulary and is_absent_word(<Block>block, value):
            return False
        if kinds == NUMBERS and not mode & CHECKED and knows(self.nominal, name):
            return refuse(
                "is a number, but the feature has had other values. To mix them, declare it as "
                "Categorical()"
            )
        if kinds == NOMINALS and not mode & CHECKED and knows(self.numeric, name):
            return refuse(
                "is not a number, as the feature's other values were. To mix them, declare it as "
                "Categorical()"
            )
        cdef int32_t row = (<Block>block).locate(name, mode & LEARNING)
        route[0] = Route(
            block, (<Block>block).plain_above if row != ABSENT else INFINITY, row, kinds
        )
        return True

    cdef void begin(self) noexcept nogil:
        cdef PyObject* block
        for block in self.block_at[:self.block_count]:
            (<Block>block).entry_count = 0

    cdef int finish(self, int mode) except -1 nogil:
        cdef PyObject* block
        if self.numeric.holds_word_counts and self.refuses_word_counts and mode == LEARNING:
            check_not_word_counts(self)
        for block in self.block_at[:self.block_count]:
            if (<Block>block).entry_count or (<Block>block).counts_absence:
                (<Block>block).finish(mode & LEARNING)
        return 0

    cdef int stage_record(self, object x, int mode) except -1:
        """Return False at a nested mapping: the record has to be staged again, flattened."""
        cdef Cursor cursor = Cursor(0, 0, NULL, NULL)
        cdef Py_ssize_t size = PyDict_GET_SIZE(x)
        cdef bint is_finishing = False
        name = item = None
        self.begin()
        try:
            while next_item(self, x, size, &cursor):
                # Reading these may run code that empties the dict, so we hold them.
                name, item = <object>cursor.name, <object>cursor.item
                if not stage_item(self, name, item, cursor.position, mode):
                    return False
                if PyDict_GET_SIZE(x) != size:
                    raise RuntimeError("the record changed size while it was being read")
                cursor.position += 1
            is_finishing = True
            self.finish(mode)
            return True
        except Refusal as refusal:
            if is_finishing:
                raise refusal.error(f"the record {refusal}") from None
            raise refused(item, refusal, feature=name) from None

    cdef int forget_routes(self) except -1:
        """Call when rows have moved or gone."""
        self.epoch += 1
        self.shortcut_names = []
        return 0

    cdef int check_kinds(self, Router other) except -1:
        if self.numeric is not self.nominal:
            check_apart(self.numeric.names, other.nominal.names)
            check_apart(self.nominal.names, other.numeric.names)
        return 0


cdef int check_not_word_counts(Router router) except -1 nogil:
    cdef PyObject* block
    cdef Entry entry
    for block in router.block_at[:router.block_count]:
        if ((<Block>block).entry_count > 0) != (block == <PyObject*>router.numeric):
            return 0
    for entry in entries_of(router.numeric)[:router.numeric.entry_count]:
        if entry.amount < 1 or entry.amount % 1:
            return 0
    return refuse(
        "holds counts of words, as those before it did, and a Gaussian learns nothing from which "
        "words occur. Give the counts to MultinomialNB(), or give this model the raw text. If they "
        "are measurements, say so with NaiveBayes(numeric=Gaussian())"
    )


cdef inline int next_item(Router router, object x, Py_ssize_t size, Cursor* cursor) except -1:
    """Move on to an item that needs `stage_item`. False at the end."""
    cdef Py_ssize_t known = min(len(router.shortcut_names), size)
    if (
        cursor.position < known
        and (<Shortcut*>router.shortcuts.data)[cursor.position].plain_above < INFINITY
        and stage_plain_numbers(router, x, known, cursor)
    ):
        return True
    return cursor.position < size and next_in_dict(x, &cursor.offset, &cursor.name, &cursor.item)


cdef inline int stage_plain_numbers(
    Router router, object x, Py_ssize_t known, Cursor* cursor
) except -1:
    """Stage the numbers that go where the last record's did. True on reaching any other item."""
    reserve(router.numeric.entries, (router.numeric.entry_count + known) * sizeof(Entry))
    cdef Entry* entry = entries_of(router.numeric) + router.numeric.entry_count
    cdef const Shortcut* shortcut = <Shortcut*>router.shortcuts.data + cursor.position
    cdef const Shortcut* end = <Shortcut*>router.shortcuts.data + known
    cdef bint has_item = False
    cdef double number
    while shortcut < end and next_in_dict(x, &cursor.offset, &cursor.name, &cursor.item):
        number = plain_number(cursor.item)
        if not (shortcut.plain_above < number <= MAX_VALUE and is_for(shortcut, cursor.name)):
            has_item = True
            break
        entry[0] = Entry(shortcut.route.row, 0, number)
        entry += 1
        shortcut += 1
    router.numeric.entry_count = entry - entries_of(router.numeric)
    cursor.position = shortcut - <Shortcut*>router.shortcuts.data
    return has_item


cdef inline double plain_number(PyObject* item) noexcept:
    """Return NaN for all but a float and an int of 64 bits."""
    cdef int overflow
    if is_float(item):
        return float_of(item)
    if not is_int(item):
        return NAN
    cdef double number = <double>int_of(item, &overflow)
    return NAN if overflow else number


cdef inline int stage_item(
    Router router, object name, object item, Py_ssize_t position, int mode
) except -1:
    cdef const Shortcut* shortcut = <Shortcut*>router.shortcuts.data + position
    cdef Route route
    cdef Value value
    read_object(item, &value)
    if value.kind == MISSING:
        return True
    if value.kind == OTHER and isinstance(item, Mapping):
        return False
    if (
        position < len(router.shortcut_names) and value.kind & shortcut.route.kinds
        and is_for(shortcut, <PyObject*>name)
    ):
        follow(&shortcut.route, &value, mode & LEARNING)
    elif find_route(router, name, &value, mode, &route):
        if route.row != ABSENT and position < MAX_SHORTCUTS:
            remember(router, name, position, route)
        follow(&route, &value, mode & LEARNING)
    return True


cdef int find_route(
    Router router, object name, const Value* value, int mode, Route* route
) except -1:
    cdef Key key
    try:
        object_key(name, &key, router.spelling, mode & LEARNING)
    except Refusal as refusal:
        raise refused(name, refusal, role="feature name") from None
    return router.resolve(&key, value, mode, route)


cdef int remember(Router router, object name, Py_ssize_t position, Route route) except -1:
    if type(name) is not str and type(name) is not int:
        return 0
    reserve(router.shortcuts, (position + 1) * sizeof(Shortcut))
    cdef Shortcut* shortcuts = <Shortcut*>router.shortcuts.data
    while len(router.shortcut_names) <= position:
        shortcuts[len(router.shortcut_names)] = Shortcut(
            <PyObject*>None, NULL, -1, INFINITY, Route(NULL, 0, 0, 0)
        )
        router.shortcut_names.append(None)
    router.shortcut_names[position] = name
    cdef bint is_numeric = route.block == <PyObject*>router.numeric and route.kinds & NUMBERS
    cdef PyObject* held = <PyObject*>name
    cdef Shortcut* shortcut = shortcuts + position
    shortcut[0] = Shortcut(held, NULL, -1, route.plain_above if is_numeric else INFINITY, route)
    if is_str(held) and is_ascii(held):
        shortcut.text, shortcut.size = <const char*>characters_of(held), length_of(held)
    return 0


cdef int check_apart(Table one, Table other) except -1:
    cdef int32_t row, twin
    cdef Key name
    if one is None or other is None:
        return 0
    if one.keys.count > other.keys.count:
        one, other = other, one
    for row in range(one.keys.count):
        one.keys.read(row, &name)
        twin = find(other.keys, &name)
        if twin != ABSENT and is_live(one, row) and is_live(other, twin):
            raise MergeError(
                f"feature {brief(one.keys[row])} holds numbers in one model and other values in "
                "the other. To mix them, declare it as Categorical()"
            )
    return 0
