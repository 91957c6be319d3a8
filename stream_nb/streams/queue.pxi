# Packed events in their order of arrival, and the index that finds them by id.


cdef extern from *:
    """
    #ifdef __GNUC__
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address)
    #endif
    """
    void prefetch(const void* address)


cdef struct Slot:
    PyObject* segment  # borrowed from the queue, or NULL in an empty slot
    uint32_t offset
    uint32_t hash

cdef uint64_t HASH_FACTOR = secrets.randbits(64) | 1  # so that no choice of ids is slow
cdef Py_ssize_t INDEX_BYTES = 2 * sizeof(Slot)  # for each event, on average
cdef Py_ssize_t SMALL_SEGMENT = 64 << 10
cdef Py_ssize_t SPARE_BYTES = 16 << 10  # at the end of a segment, for labels that come later


cdef inline uint32_t hash_of(object key) except? 1:
    cdef uint64_t bits = <uint64_t>hash(key) * HASH_FACTOR
    return (bits ^ bits >> 32) * HASH_FACTOR >> 32


@cython.final
@cython.no_gc
cdef class Index:
    """This is a hash table with linear probing. The ids themselves stay in the segments."""

    cdef Buffer buffer
    cdef Slot* slots
    cdef size_t mask, size

    def __cinit__(self):
        self.resize(16)

    cdef int resize(self, size_t capacity) except -1:
        cdef Buffer old = self.buffer, new = Buffer()
        cdef size_t place, at
        new.grow(capacity * sizeof(Slot))
        self.buffer, self.slots, self.mask = new, <Slot*>new.data, capacity - 1
        for place in range(0 if old is None else old.nbytes // sizeof(Slot)):
            if (<Slot*>old.data)[place].segment:
                at = (<Slot*>old.data)[place].hash & self.mask
                while self.slots[at].segment:
                    at = (at + 1) & self.mask
                self.slots[at] = (<Slot*>old.data)[place]
        return 0

    cdef Slot* find(self, object key) except NULL:
        """Return the id's slot, or else the empty one that it would take."""
        cdef uint32_t code = hash_of(key)
        cdef size_t at = code & self.mask
        while self.slots[at].segment and not (
            self.slots[at].hash == code
            and (<Segment>self.slots[at].segment).first_value(self.slots[at].offset) == key
        ):
            at = (at + 1) & self.mask
        self.slots[at].hash = code
        return &self.slots[at]

    cdef inline int expect(self, object key) except -1:
        """Have an id's slot fetched from memory, while other work goes on."""
        prefetch(&self.slots[hash_of(key) & self.mask])
        return 0

    cdef Slot* slot_of(self, Segment segment, uint32_t offset) except NULL:
        """Return the slot of an entry that is listed."""
        cdef size_t at = hash_of(segment.first_value(offset)) & self.mask
        while self.slots[at].segment != <PyObject*>segment or self.slots[at].offset != offset:
            if not self.slots[at].segment:
                raise ValueError("the id of a waiting event has changed")
            at = (at + 1) & self.mask
        return &self.slots[at]

    cdef int fill(self, Slot* slot, Segment segment, uint32_t offset) except -1:
        self.size += slot.segment == NULL
        slot.segment, slot.offset = <PyObject*>segment, offset
        return self.resize(2 * (self.mask + 1)) if 3 * self.size > 2 * self.mask else 0

    cdef void empty(self, Slot* slot) noexcept:
        """Later slots move up to close the gap (Knuth's algorithm 6.4R)."""
        cdef size_t gap = slot - self.slots, at = (gap + 1) & self.mask
        while self.slots[at].segment:
            if (at - self.slots[at].hash) & self.mask >= (at - gap) & self.mask:
                self.slots[gap], gap = self.slots[at], at
            at = (at + 1) & self.mask
        self.slots[gap].segment = NULL
        self.size -= 1


@cython.final
@cython.no_gc
cdef class Queue:
    """An id finds the latest event that has it. Iterating gives each event as a row."""

    cdef list segments  # All but the last hold an event.
    cdef Index index
    cdef Packer scratch
    cdef readonly Py_ssize_t size, labelled_count
    cdef Py_ssize_t live_bytes

    def __cinit__(self, rows=()):
        self.segments, self.index, self.scratch = [], Index(), Packer()
        for row in rows:
            self.push(Event.from_row(row))

    def __iter__(self):
        return ((<Event>event).to_row() for event in self.each_event())

    def each_event(self):
        """Yield each event in turn. The queue may not change meanwhile."""
        cdef Segment segment
        cdef uint32_t offset
        for segment in self.segments:
            offset = segment.next_event(segment.start)
            while offset < segment.entries.size:
                yield segment.event(offset)
                offset = segment.event_after(offset)

    cdef inline Py_ssize_t nbytes(self) noexcept:
        return self.live_bytes + self.size * INDEX_BYTES

    cdef inline bint has(self, object key) except -1:
        return self.size and self.index.find(key).segment != NULL

    cdef Event find(self, object key):
        if not self.size:
            return None
        cdef Slot* slot = self.index.find(key)
        return (<Segment>slot.segment).event(slot.offset) if slot.segment else None

    cdef inline Head* oldest(self) noexcept:
        """There is at least one event."""
        cdef Segment segment = <Segment>self.segments[0]
        segment.start = segment.next_event(segment.start)
        return segment.head(segment.start)

    cdef Event pop_oldest(self):
        self.oldest()
        cdef Segment segment = <Segment>self.segments[0]
        cdef Event event = segment.event(segment.start)
        self.remove(event)
        return event

    cdef int drop_oldest(self) except -1:
        self.oldest()
        self.remove_at(<Segment>self.segments[0], (<Segment>self.segments[0]).start)
        if not self.size:
            return 0
        self.oldest()
        cdef Segment segment = <Segment>self.segments[0]
        return self.index.expect(segment.first_value(segment.start))

    cdef int push(self, Event event) except -1:
        cdef Segment segment = self.segments[len(self.segments) - 1] if self.segments else None
        if segment is None or (segment.count and not has_room_for_another(segment)):
            segment = Segment()
            if self.segments:  # One has filled up, so this one will.
                segment.entries.buffer.grow(SEGMENT_BYTES)
            self.segments.append(segment)
        cdef Py_ssize_t before = segment.entries.size
        cdef uint32_t offset = segment.add(event, self.scratch)
        self.live_bytes += segment.entries.size - before
        return self.enter(segment, offset, event.id)

    cdef inline tuple newest_names(self):
        """Call after `push`. It is the same tuple for as long as the names repeat."""
        return (<Segment>self.segments[len(self.segments) - 1]).latest_names

    cdef int enter(self, Segment segment, uint32_t offset, object key) except -1:
        self.size += 1
        self.labelled_count += segment.head(offset).label_at != NOWHERE
        if key is None:
            segment.head(offset).flags |= UNLISTED
        if segment.head(offset).flags & UNLISTED:
            return 0
        cdef Slot* slot = self.index.find(key)
        if slot.segment:
            mark_unlisted(<Segment>slot.segment, slot.offset)
        return self.index.fill(slot, segment, offset)

    cdef int unlist(self, Event event) except -1:
        """The event stays, but its id no longer finds it."""
        self.index.empty(self.index.slot_of(event.segment, event.offset))
        return mark_unlisted(event.segment, event.offset)

    cdef int relabel(self, Event event) except -1:
        """Keep the label and the lesson that an event has been given since it was found here."""
        cdef Py_ssize_t before = event.segment.entries.size
        self.labelled_count += event.segment.head(event.offset).label_at == NOWHERE
        event.segment.relabel(event)
        self.live_bytes += event.segment.entries.size - before
        return 0

    cdef int clamp_times(self, double now, bint has_gone_back) except -1:
        """Set each time that lies ahead of the clock to the clock's."""
        cdef Segment segment
        for segment in self.segments:
            if has_gone_back:
                segment.unjudged = 0
            segment.clamp_times(now)
        return 0

    cdef inline int remove(self, Event event) except -1:
        return self.remove_at(event.segment, event.offset)

    cdef int discard(self, object key) except -1:
        cdef Slot* slot = self.index.find(key) if self.size else NULL
        return self.remove_at(<Segment>slot.segment, slot.offset) if slot and slot.segment else 0

    cdef int remove_at(self, Segment segment, uint32_t offset) except -1:
        cdef Head* head = segment.head(offset)
        if not head.flags & UNLISTED:
            self.index.empty(self.index.slot_of(segment, offset))
        self.size -= 1
        self.labelled_count -= head.label_at != NOWHERE
        self.live_bytes -= head.size
        segment.remove(offset)
        return self.compact(segment) if self.is_wasteful(segment) else 0

    cdef inline bint is_wasteful(self, Segment segment) noexcept:
        if segment.entries.size < SMALL_SEGMENT:
            return not segment.count and segment is not self.segments[len(self.segments) - 1]
        if segment is self.segments[0]:  # The oldest mostly empties by itself.
            return 8 * segment.removed_bytes > 7 * segment.event_bytes
        return 3 * segment.removed_bytes > segment.event_bytes

    cdef int compact(self, Segment old) except -1:
        """Move a segment's events to a new one, or to the one before it if both are small."""
        cdef Py_ssize_t place = self.segments.index(old)
        cdef Segment new = self.segments[place - 1] if place else None
        cdef uint32_t offset = old.next_event(old.start), copied
        cdef Slot* slot
        if old.count and (new is None or new.entries.size + old.live_bytes() > SEGMENT_BYTES // 2):
            new = Segment()
            new.entries.buffer.grow(old.live_bytes() + SPARE_BYTES)
            self.segments.insert(place, new)
        moved = {}
        while offset < old.entries.size:
            self.live_bytes -= new.entries.size
            copied = new.copy(old, offset, moved)
            self.live_bytes += new.entries.size
            if not old.head(offset).flags & UNLISTED:
                slot = self.index.slot_of(old, offset)
                slot.segment, slot.offset = <PyObject*>new, copied
            offset = old.event_after(offset)
        self.live_bytes -= old.live_bytes()
        self.segments.remove(old)
        return 0

    def segments_to_save(self):
        """Return the segments in order. Each holds an event."""
        if self.segments and not (<Segment>self.segments[len(self.segments) - 1]).count:
            self.compact(self.segments[len(self.segments) - 1])
        return list(self.segments)

    def add_saved(self, bytes patches not None, file):
        """Append the segment that a file holds. `check` is for what its events hold."""
        cdef Segment segment = Segment()
        segment.apply_patches(patches)
        if not segment.count:
            raise ValueError("a segment holds no event")
        segment.file = file
        self.segments.append(segment)
        self.live_bytes += segment.live_bytes()
        cdef uint32_t offset = segment.next_event(0)
        while offset < segment.entries.size:
            key = segment.first_value(offset)
            if not (type(key) is int or type(key) is str or key is None or is_portable(key)):
                raise ValueError("a waiting event has an impossible id")
            self.enter(segment, offset, key)
            offset = segment.event_after(offset)

    def check(self, Py_ssize_t label_count, int64_t records):
        """Raise a built-in error if an event is not one that such a stream could have saved."""
        for event in self.each_event():
            (<Event>event).check(label_count, records)

    def ids(self):
        """Yield each id that finds an event."""
        cdef Slot slot
        cdef size_t at
        for at in range(self.index.mask + 1):
            slot = self.index.slots[at]
            if slot.segment:
                yield (<Segment>slot.segment).first_value(slot.offset)

    def names(self):
        """Yield the names of each event's features, but for some that repeat."""
        return self.distinct_shared(True)

    def labels(self):
        """Yield each event's label, but for some that repeat."""
        return (each[0] if type(each) is list else each for each in self.distinct_shared(False))

    def distinct_shared(self, bint of_names):
        cdef Segment segment
        cdef uint32_t offset, at, latest
        for segment in self.segments:
            offset, latest = segment.next_event(segment.start), NOWHERE
            while offset < segment.entries.size:
                at = segment.head(offset).names_at if of_names else segment.head(offset).label_at
                if at != latest and at != NOWHERE:
                    latest = at
                    yield segment.shared(at)
                offset = segment.event_after(offset)


cdef inline bint has_room_for_another(Segment segment) noexcept:
    cdef Py_ssize_t left = SEGMENT_BYTES - SPARE_BYTES - segment.entries.size
    return left * segment.count > segment.event_bytes - segment.removed_bytes


cdef int mark_unlisted(Segment segment, uint32_t offset) except -1:
    segment.head(offset).flags |= UNLISTED
    return segment.note_change(offset)
