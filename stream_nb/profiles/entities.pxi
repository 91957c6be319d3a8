# The profile of each entity: decayed counts of its events and labels, and moments of its numbers.

cdef enum:
    NO_CLASS = -1
    FAST = 0  # The half-lives at which events are counted.
    SLOW = 2


cdef inline double faded(double elapsed, double half_life) noexcept:
    return exp2(-elapsed / half_life) if elapsed > 0 else 1


cdef void count_event(
    Profile* profile, double time, const double* numbers, const double* half_lives
) noexcept:
    cdef double slow = faded(time - profile.seen_at, half_lives[SLOW]), gap
    cdef Spread* spread
    cdef int place
    profile.events[0] = profile.events[0] * faded(time - profile.seen_at, half_lives[FAST]) + 1
    profile.events[1] = profile.events[1] * slow + 1
    profile.seen_at = time  # Even if it is earlier, so that one wild time does not last.
    for place in range(MOST_NUMBERS):
        spread = &profile.numbers[place]
        spread.weight *= slow
        spread.m2 *= slow
        if numbers[place] == numbers[place]:
            gap = numbers[place] - spread.mean
            spread.weight += 1
            spread.mean += gap / spread.weight
            spread.m2 += gap * gap * (1 - 1 / spread.weight)


cdef void count_label(Profile* profile, int label, double time, const double* half_lives) noexcept:
    cdef int slot = slot_for(profile, label), each, scale
    cdef double factor
    for scale in range(HALF_LIVES):
        factor = faded(time - profile.labelled_at, half_lives[scale])
        for each in range(TRACKED_CLASSES):
            profile.counts[each][scale] *= factor
        profile.counts[slot][scale] += 1
        profile.labels[scale] = profile.labels[scale] * factor + 1
    profile.labelled_at = time
    if profile.run_class != label:
        profile.run_class, profile.run_since, profile.run_length = label, time, 0
    profile.run_length += 1


cdef void move_label(
    Profile* profile, int old, int new, double time, const double* half_lives
) noexcept:
    """The half-lives may have moved since it was counted, so no more is taken than is there."""
    cdef int slot = slot_for(profile, new), each, scale
    cdef double moved
    for each in range(TRACKED_CLASSES):
        for scale in range(HALF_LIVES if profile.classes[each] == old else 0):
            moved = faded(profile.labelled_at - time, half_lives[scale])
            moved = min(moved, profile.counts[each][scale])
            profile.counts[each][scale] -= moved
            profile.counts[slot][scale] += moved


cdef int slot_for(Profile* profile, int label) noexcept:
    """A class that is not tracked takes the place of the rarest."""
    cdef int slot, rarest = 0
    for slot in range(TRACKED_CLASSES):
        if profile.classes[slot] == label:
            return slot
        if profile.counts[slot][SLOW] < profile.counts[rarest][SLOW]:
            rarest = slot
    profile.classes[rarest] = label
    memset(profile.counts[rarest], 0, sizeof(profile.counts[rarest]))
    return rarest


@cython.final
cdef class Entities:
    """This holds a profile for each key, and at most `most` of them."""

    def __cinit__(self, Py_ssize_t most):
        self.keys, self.profiles, self.most = KeyTable(), Buffer(), most

    def __len__(self):
        return self.keys.count

    cdef Profile* find(self, const Key* key) noexcept:
        cdef int32_t row = find(self.keys, key)
        return NULL if row == ABSENT else <Profile*>self.profiles.data + row

    cdef Profile* claim(self, const Key* key) except NULL:
        """The profile lasts until the next claim."""
        cdef Profile* profile = self.find(key)
        cdef int slot
        if profile == NULL:
            reserve(self.profiles, (self.keys.count + 1) * sizeof(Profile))
            profile = <Profile*>self.profiles.data + self.keys.append(key)
            memset(profile, 0, sizeof(Profile))
            profile.seen_at = profile.labelled_at = -INFINITY
            profile.run_class = NO_CLASS
            for slot in range(TRACKED_CLASSES):
                profile.classes[slot] = NO_CLASS
        return profile

    def activity(self, double now, double half_life):
        """Return each entity's count of events, as it has faded by now."""
        cdef const Profile* profiles = <Profile*>self.profiles.data
        cdef double[::1] counts = np.empty(self.keys.count)
        cdef Py_ssize_t row
        for row in range(self.keys.count):
            counts[row] = profiles[row].events[1] * faded(now - profiles[row].seen_at, half_life)
        return np.asarray(counts)

    def keep(self, const int64_t[::1] rows):
        """Forget all but these rows, which are in rising order."""
        cdef Profile* profiles = <Profile*>self.profiles.data
        cdef KeyTable kept = KeyTable()
        cdef Py_ssize_t place
        cdef Key key
        for place in range(rows.shape[0]):
            self.keys.read(rows[place], &key)
            profiles[kept.append(&key)] = profiles[rows[place]]
        self.keys = kept

    def copy(self):
        cdef Entities twin = Entities(self.most)
        twin.keys.assign(self.keys)
        twin.profiles.assign(self.profiles, self.keys.count * sizeof(Profile))
        return twin

    def batches(self):
        """Yield the entities as Arrow. Each has its key's owner, tag and bytes, and its profile."""
        for start in range(0, self.keys.count, 1 << 15):
            yield batch_of(self, start, min(start + (1 << 15), self.keys.count))

    def restore(self, batches, int classes):
        for batch in batches:
            columns = map(batch.column, ["owner", "tag", "key", "profile"])
            for owner, tag, name, profile in zip(*[column.to_pylist() for column in columns]):
                restore_entity(self, owner, tag, name, profile, classes)


cdef object batch_of(Entities entities, int start, int stop):
    cdef Key key
    cdef int row
    owners, tags, names = [], [], []
    for row in range(start, stop):
        entities.keys.read(row, &key)
        owners.append(key.owner)
        tags.append(key.tag << 8 | key.flavour)
        names.append(payload_of(&key)[:key.size])
    profiles = (<char*>entities.profiles.data)[start * sizeof(Profile):stop * sizeof(Profile)]
    return pa.record_batch({
        "owner": pa.array(owners, pa.int8()),
        "tag": pa.array(tags, pa.int16()),
        "key": pa.array(names, pa.binary()),
        "profile": pa.Array.from_buffers(
            pa.binary(sizeof(Profile)), stop - start, [None, pa.py_buffer(profiles)]
        ),
    })


cdef int restore_entity(
    Entities entities, int owner, int tag, bytes name, bytes saved, int classes
) except -1:
    """Nothing is taken on trust, since owners and classes index arrays."""
    cdef Key key
    cdef Profile profile
    cdef int slot
    if not 0 <= owner < OWNERS or tag >> 8 == JSON_KEY or len(saved) != sizeof(Profile):
        raise ValueError("an entity's profile is malformed")
    memcpy(&profile, <char*>saved, sizeof(Profile))
    for slot in range(TRACKED_CLASSES):
        if not (
            NO_CLASS <= profile.classes[slot] < classes and NO_CLASS <= profile.run_class < classes
        ):
            raise ValueError("an entity's profile does not match the labels")
    set_bytes(&key, tag >> 8, name, len(name))
    key.flavour = tag & 0xFF
    set_owner(&key, owner)
    entities.claim(&key)[0] = profile
    return 0
