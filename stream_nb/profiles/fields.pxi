# Which of an event's fields name an entity, and which are numbers to compare with its usual ones.

cdef enum:
    FEW_VALUES = 128  # columns with no more than this are also crossed, as one entity
    LONGEST_NAME = 256  # of an entity, in bytes
    MOST_MET = 10_000

cdef double LARGEST_NUMBER = 1e15  # whose square a single still holds


@cython.final
cdef class Fields:
    """This reads the keys and numbers of an event. It takes columns in the order that they come.

    `role_of(name, value)` says whether a new column is a "category", a "number" or neither.
    """

    def __cinit__(self, role_of):
        self.role_of, self.scratch = role_of, Buffer()
        self.categories, self.numbers, self.few_values, self.met = [], [], {}, set()

    cdef int read(self, dict features, bint learning) except -1:
        """The keys last as long as the features do."""
        cdef Value value
        cdef int place, crossed = 0
        for item in features.values():
            if isinstance(item, dict):
                features = self.flat = flattened(features)
                break
        if learning and len(self.met) < MOST_MET and not self.met.issuperset(features):
            self.meet(features)
        memset(self.cross, 0, sizeof(self.cross))
        set_bytes(&self.keys[0], BYTES_KEY, b"", 0)
        set_owner(&self.keys[0], EVERY_EVENT)
        self.key_count = 1
        for place, name in enumerate(self.categories):
            read_object(features.get(name), &value)
            if value.kind & (BOOLEAN | INTEGER) or (
                value.size <= LONGEST_NAME if value.kind & (TEXT | BYTES)
                else value.kind == REAL and isfinite(value.number)
            ):
                value_key(
                    &value, FIRST_CATEGORY + place, &self.keys[self.key_count], self.scratch, False
                )
                self.key_count += 1
                crossed += self.add_to_cross(place, name, python_value(&value), learning)
        for place in range(MOST_NUMBERS):
            self.values[place] = NAN
        for place, name in enumerate(self.numbers):
            read_object(features.get(name), &value)
            if value.kind & (REAL | INTEGER) and fabs(value.number) < LARGEST_NUMBER:
                self.values[place] = value.number
                crossed += self.add_to_cross(MOST_CATEGORIES + place, name, value.number, learning)
        if crossed > 1:
            set_bytes(&self.keys[self.key_count], BYTES_KEY, <char*>self.cross, sizeof(self.cross))
            set_owner(&self.keys[self.key_count], CROSS)
            self.key_count += 1
        return 0

    cdef int meet(self, dict features) except -1:
        """New columns are taken by name, since a row and a batch may order them differently."""
        for name in sorted(features.keys() - self.met, key=repr):
            if type(name) not in (str, int) or features[name] is None:
                continue
            self.met.add(name)
            role = self.role_of(name, features[name])
            names = self.categories if role == "category" else self.numbers
            if role and len(names) < (MOST_CATEGORIES if role == "category" else MOST_NUMBERS):
                names.append(name)
                self.few_values[name] = {}
        return 0

    cdef int add_to_cross(self, int place, object name, object value, bint learning) except -1:
        """Return whether the column is crossed, which it is until it has had too many values."""
        cdef dict codes = self.few_values.get(name)
        if codes is None:
            return False
        code = codes.get(value)
        if code is None:
            code = len(codes) + 1
            if code > FEW_VALUES:
                if learning:
                    del self.few_values[name]
                return False
            if learning:
                codes[value] = code
        self.cross[place] = code
        return True

    def columns_of(self, int owner):
        """Return the columns whose values together name one of an owner's entities."""
        if owner == CROSS:
            return list(self.few_values)
        return [] if owner == EVERY_EVENT else [self.categories[owner - FIRST_CATEGORY]]

    def forget(self, holds):
        """Return the place and the code of each value. No other is ever given that code."""
        crossed = []
        for place, name in enumerate(self.categories):
            codes = self.few_values.get(name, {})
            for value, code in list(codes.items()):
                if holds(name, value):
                    crossed.append((place, code))
                    codes[(code,)] = codes.pop(value)  # A tuple names no entity.
        return crossed

    def state(self):
        few = {name: sorted(codes, key=codes.get) for name, codes in self.few_values.items()}
        return encode([self.categories, self.numbers, few, sorted(self.met, key=repr)])

    def restore(self, state):
        categories, numbers, few, met = decode(state)
        if len(categories) > MOST_CATEGORIES or len(numbers) > MOST_NUMBERS:
            raise ValueError("the profiles have too many columns")
        self.categories, self.numbers = list(categories), list(numbers)
        self.met = set(met)
        self.few_values = {
            name: {value: code for code, value in enumerate(values[:FEW_VALUES], 1)}
            for name, values in few.items()
        }
