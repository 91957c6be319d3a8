# A segment holds packed events in their order of arrival. It only grows, and is freed whole.
#
# Each entry is a `Head` and then packed values. Labels and the names of features repeat, so each
# has an entry of its own, to which the events point. A segment's file is a series of patches,
# which give its bytes when they are applied in order: so saving appends only what has changed.


cdef enum:
    # The flags of an entry.
    SHARED = 1  # It is a label or some names, and no event.
    REMOVED = 2
    UNLISTED = 4  # Its id does not find it.
    SILENT = 8
    HAS_LESSON = 16  # It ends with a `Lesson`, which may change.

cdef packed struct Head:
    uint8_t flags
    uint32_t label_at
    double time
    # The rest never changes.
    uint32_t size  # of the whole entry
    uint32_t names_at
    int64_t number

cdef struct Patch:
    uint32_t offset
    uint32_t size  # of the bytes that follow

cdef uint32_t NOWHERE = 0xFFFFFFFF
cdef Py_ssize_t CHANGING_BYTES = 13  # at the start of a head
cdef Py_ssize_t SEGMENT_BYTES = 8 << 20
cdef Py_ssize_t MOST_SHARED = 1000  # values that are at hand to be shared again


@cython.final
@cython.no_gc
cdef class Segment:
    """`file` is for whoever saves it."""

    cdef Packer entries, patches, scratch
    cdef Py_ssize_t saved  # the bytes that have been handed over to be saved
    cdef Py_ssize_t count, event_bytes, removed_bytes
    cdef uint32_t start  # No event before this offset is left,
    cdef uint32_t unjudged  # and none before this one has a time ahead of the clock.
    cdef dict foreign  # by offset, the objects of an entry that have no packed form
    cdef dict offset_by_bytes, offset_by_label, shared_by_offset
    cdef tuple latest_names
    cdef uint32_t latest_names_at
    cdef dict blank  # with the names that were last read, which are at `blank_at`
    cdef Event newest  # the one at `newest_at`, until it is read, as its label often comes next
    cdef bint was_newest_read  # If not, the next is not kept at hand.
    cdef uint32_t blank_at, newest_at
    cdef public object file

    def __cinit__(self):
        self.entries, self.patches, self.scratch = Packer(), Packer(), Packer()
        self.foreign, self.offset_by_bytes, self.shared_by_offset = {}, {}, {}
        self.offset_by_label = {}

    cdef inline Head* head(self, uint32_t offset) noexcept:
        """The pointer holds until the segment next grows."""
        return <Head*>(<char*>self.entries.buffer.data + offset)

    cdef inline uint32_t next_event(self, uint32_t offset) noexcept:
        """Return the first offset of an event from this one on, or else the end."""
        while offset < self.entries.size and self.head(offset).flags & (SHARED | REMOVED):
            offset += self.head(offset).size
        return offset

    cdef inline uint32_t event_after(self, uint32_t offset) noexcept:
        return self.next_event(offset + self.head(offset).size)

    cdef inline Py_ssize_t live_bytes(self) noexcept:
        return self.entries.size - self.removed_bytes

    cdef inline Unpacker body(self, uint32_t offset) noexcept:
        cdef const uint8_t* start = <const uint8_t*>self.head(offset)
        cdef Py_ssize_t size = self.head(offset).size - lesson_bytes(self.head(offset))
        cdef Unpacker source = Unpacker(start + sizeof(Head), start + size, NULL)
        if self.foreign:
            source.foreign = PyDict_GetItem(self.foreign, offset)
        return source

    cdef int64_t append(self, Head head, const void* body, Py_ssize_t size, list foreign) except -1:
        cdef Py_ssize_t offset = self.entries.size, end = offset + sizeof(Head) + size
        cdef Py_ssize_t capacity = self.entries.buffer.nbytes
        if end > INT32_MAX:
            raise OverflowError("an event of over 2 GiB cannot wait")
        if end >= capacity:  # By doubling, a full segment has nothing to spare.
            self.entries.buffer.grow(max(end + 1, 4096, min(2 * capacity, SEGMENT_BYTES)))
        if foreign is not None:
            self.foreign[offset] = foreign
        head.size = end - offset
        put_raw(self.entries, &head, sizeof(Head))
        put_raw(self.entries, body, size)
        if not head.flags & SHARED:
            self.count += 1
            self.event_bytes += head.size
        return offset

    cdef int64_t share(self, object value) except -1:
        """Return the offset of an entry that holds this label, or this tuple of names."""
        if value is None:
            return NOWHERE
        cdef bint is_key = type(value) is str or type(value) is int  # True would pass for 1.
        if is_key and (offset := self.offset_by_label.get(value)) is not None:
            return offset
        self.scratch.size, self.scratch.foreign = 0, None
        put(self.scratch, value)
        cdef bytes data = packed_bytes(self.scratch)
        foreign = self.scratch.foreign
        offset = self.offset_by_bytes.get(data) if foreign is None else None
        if offset is None:
            head = Head(SHARED, NOWHERE, 0, 0, NOWHERE, 0)
            offset = self.append(head, <char*>data, len(data), foreign)
            if foreign is None:
                keep_at_hand(self.offset_by_bytes, data, offset)
        # A model knows a name soonest as the very object that it was last given.
        keep_at_hand(self.shared_by_offset, offset, value)
        if is_key:
            keep_at_hand(self.offset_by_label, value, offset)
        return offset

    cdef int64_t share_names(self, tuple names) except -1:
        if names is None:
            return NOWHERE
        if names is not self.latest_names and names != self.latest_names:
            self.latest_names_at, self.blank = self.share(names), None
        self.latest_names = names
        return self.latest_names_at

    cdef object shared(self, uint32_t offset):
        if offset == NOWHERE:
            return None
        value = self.shared_by_offset.get(offset)
        if value is None:
            self.require_entry(offset)
            value = self.first_value(offset)
            keep_at_hand(self.shared_by_offset, offset, value)
        return value

    cdef inline object first_value(self, uint32_t offset):
        """For an event, this is its id."""
        cdef Unpacker source = self.body(offset)
        return take(&source)

    cdef int64_t add(self, Event event, Packer body) except -1:
        cdef Head head = Head(SILENT * event.is_silent, 0, event.time, 0, 0, event.number)
        cdef Unpacker source
        body.size, body.foreign, self.newest = 0, None, None
        if event.is_packed:
            names = event.segment.shared(event.segment.head(event.offset).names_at)
            source = event.segment.body(event.offset)
            put_raw(body, source.at, source.end - source.at)
        else:
            names = event.put_body(body, self.latest_names)
        head.label_at, head.names_at = self.share(event.all_labels()), self.share_names(names)
        if event.has_lesson:
            head.flags |= HAS_LESSON
            put_raw(body, &event.lesson, sizeof(Lesson))
        self.newest_at = self.append(head, body.buffer.data, body.size, body.foreign)
        if self.was_newest_read and event.label is None and event.segment is None:
            if event.features is not None and is_usual(event.features):
                event.features, self.newest = event.features.copy(), event
        self.was_newest_read = False
        return self.newest_at

    cdef int relabel(self, Event event) except -1:
        """Write what an event of this segment now has for its labels and its lesson."""
        cdef uint32_t label_at = self.share(event.all_labels())
        cdef Head* head = self.head(event.offset)
        cdef uint32_t lesson_at = event.offset + head.size - lesson_bytes(head)
        head.label_at, head.flags = label_at, head.flags & ~SILENT | SILENT * event.is_silent
        memcpy(self.head(lesson_at), &event.lesson, lesson_bytes(head))
        if event.offset < self.saved:
            self.add_patch(lesson_at, lesson_bytes(head))
        return self.note_change(event.offset)

    cdef int64_t copy(self, Segment other, uint32_t offset, dict moved) except -1:
        """Add another segment's event. `moved` has our offsets for its shared entries."""
        cdef Head head = other.head(offset)[0]
        for at in head.label_at, head.names_at:
            if at not in moved:
                moved[at] = self.share(other.shared(at))
        head.label_at, head.names_at = moved[head.label_at], moved[head.names_at]
        return self.append(
            head, other.head(offset) + 1, head.size - sizeof(Head), other.foreign.get(offset)
        )

    cdef Event event(self, uint32_t offset):
        cdef Head head = self.head(offset)[0]
        cdef Event event = self.newest
        cdef Unpacker source = self.body(offset)
        self.was_newest_read |= offset == self.newest_at
        if event is not None and offset == self.newest_at:
            event.time, event.is_packed, self.newest = head.time, source.foreign == NULL, None
            event.segment, event.offset = self, offset
            return event
        event = new_event(None, None, self.shared(head.label_at), head.time)
        if type(event.label) is list:
            event.label, event.former = event.label[0], tuple(event.label[1:])
        if head.flags & HAS_LESSON:
            event.has_lesson = True
            memcpy(&event.lesson, source.end, sizeof(Lesson))
        event.id = take(&source)
        if head.names_at != NOWHERE:
            event.is_packed = source.foreign == NULL
            event.take_answer(&source)
            self.take_features(event, &source, head.names_at)
        event.number, event.is_silent = head.number, head.flags & SILENT != 0
        event.segment, event.offset = self, offset
        return event

    cdef int take_features(self, Event event, Unpacker* source, uint32_t names_at) except -1:
        """To copy a dict with the right names is quicker than to grow one."""
        cdef tuple names = self.shared(names_at)
        if self.blank is None or self.blank_at != names_at:
            self.blank, self.blank_at = dict.fromkeys(names), names_at
        event.features = self.blank.copy()
        for name in names:
            item = event.features[name] = take(source)
            if item is None or name is None:  # No file could hold it.
                del event.features[name]
        return 0

    cdef int remove(self, uint32_t offset) except -1:
        self.head(offset).flags |= REMOVED
        self.count -= 1
        self.removed_bytes += self.head(offset).size
        if self.foreign:
            self.foreign.pop(offset, None)
        return self.note_change(offset)

    cdef int clamp_times(self, double now) except -1:
        cdef uint32_t offset = self.next_event(self.unjudged)
        while offset < self.entries.size:
            if self.head(offset).time > now:
                self.head(offset).time = now
                self.note_change(offset)
            offset = self.event_after(offset)
        self.unjudged = offset
        return 0

    cdef inline int note_change(self, uint32_t offset) except -1:
        return self.add_patch(offset, CHANGING_BYTES) if offset < self.saved else 0

    cdef int add_patch(self, uint32_t offset, uint32_t size) except -1:
        cdef Patch patch = Patch(offset, size)
        put_raw(self.patches, &patch, sizeof(Patch))
        return put_raw(self.patches, self.head(offset), size)

    def take_patches(self):
        """Return what to append to its file, to bring that up to date."""
        cdef Patch added = Patch(self.saved, self.entries.size - self.saved)
        if added.size:
            put_raw(self.patches, &added, sizeof(Patch))
        cdef bytes patches = PyBytes_FromStringAndSize(NULL, self.patches.size + added.size)
        if self.patches.size:
            memcpy(<char*>patches, self.patches.buffer.data, self.patches.size)
            memcpy(<char*>patches + self.patches.size, self.head(added.offset), added.size)
        self.patches, self.saved = Packer(), self.entries.size
        return patches

    cdef int apply_patches(self, bytes patches) except -1:
        cdef const char* at = patches
        cdef Py_ssize_t left = len(patches), end
        cdef Patch patch
        while left:
            if left < <Py_ssize_t>sizeof(Patch):
                raise ValueError("a segment is cut short")
            memcpy(&patch, at, sizeof(Patch))
            at, left = at + sizeof(Patch), left - sizeof(Patch)
            end = <Py_ssize_t>patch.offset + patch.size
            if patch.size > left or patch.offset > self.entries.size or end > INT32_MAX:
                raise ValueError("a patch lies outside its segment")
            reserve(self.entries.buffer, end + 1)
            memcpy(self.head(patch.offset), at, patch.size)
            self.saved = self.entries.size = max(self.entries.size, end)
            at, left = at + patch.size, left - patch.size
        return self.count_entries()

    cdef int count_entries(self) except -1:
        cdef uint32_t offset = 0
        cdef Head* head
        while offset < self.entries.size:
            self.require_entry(offset)
            head = self.head(offset)
            if head.flags & SHARED:
                data = (<char*>head)[sizeof(Head):head.size]
                keep_at_hand(self.offset_by_bytes, data, offset)
            else:
                self.event_bytes += head.size
                self.count += not head.flags & REMOVED
                self.removed_bytes += head.size if head.flags & REMOVED else 0
            offset += head.size
        return 0

    cdef int require_entry(self, uint32_t offset) except -1:
        cdef Py_ssize_t left = self.entries.size - <Py_ssize_t>offset
        if not <Py_ssize_t>sizeof(Head) < left or not (
            sizeof(Head) + lesson_bytes(self.head(offset)) < self.head(offset).size <= left
        ):
            raise ValueError("an entry lies outside its segment")
        return 0


cdef inline size_t lesson_bytes(const Head* head) noexcept:
    return sizeof(Lesson) if head.flags & HAS_LESSON else 0


cdef int keep_at_hand(dict cache, object key, object value) except -1:
    if len(cache) >= MOST_SHARED:
        cache.clear()
    cache[key] = value
    return 0
