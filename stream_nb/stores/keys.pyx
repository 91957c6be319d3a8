"""Labels, features, categories and words as bytes, so that they are matched without the GIL."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memset, strlen

from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport (
    BROKEN_TEXT, MISSING, TOKENS, is_utf8, python_value, read_object, refuse,
)
from stream_nb.stores.vectors cimport PREFETCH

import os

import numpy as np

from stream_nb.errors import Refusal
from stream_nb.stores import spelling

# Indices follow insertion order, so the seed changes no result. It keeps collisions unplannable.
hash_seed = int.from_bytes(os.urandom(8), "little")

cdef Py_ssize_t MAX_KEY_BYTES = spelling.MAX_KEY_BYTES


cdef int real_key(double number, Key* key, int flavour) except -1 nogil:
    if not isfinite(number):
        return refuse("is not finite")
    if -2.0**63 <= number < 2.0**63 and <int64_t>number == number:
        set_whole(key, <int64_t>number, AS_FLOAT)
    else:
        key.tag, key.flavour, key.size = REAL_KEY, flavour, 8
        memcpy(&key.word, &number, 8)
    return 0


cdef int slow_key(const Value* value, Key* key, Buffer scratch, bint learning) except -1 nogil:
    if value.kind == REAL:
        return real_key(value.number, key, AS_TAGGED)
    if value.kind == BROKEN_TEXT:
        return refuse("is not valid Unicode")
    if value.kind == TOKENS:
        return refuse("cannot be a key, as it is a list. Only Text() takes one")
    with gil:
        return compound_key(python_value(value), key, scratch, learning)


cdef int compound_key(object item, Key* key, Buffer scratch, bint learning) except -1:
    if type(item) is not tuple:
        item = spelling.plain(item)
    if isinstance(item, float):
        return real_key(item, key, AS_TAGGED)
    if isinstance(item, int) and -2**63 <= item < 2**63:
        set_whole(key, item, AS_TAGGED)
        return 0
    if isinstance(item, int) and abs(item) <= 1.7976931348623157e308 and float(item) == item:
        return real_key(item, key, AS_INT)
    cdef str canonical = spelling.spell(item, canonical=True, learning=learning), given = ""
    if learning and not only_text(item):
        given = spelling.spell(item, canonical=False, learning=True)
    # Padding sends every JSON key to the heap, where the spelling as given can follow it.
    canonical = canonical.ljust(INLINE_BYTES + 1)
    cdef bytes payload = f"{canonical}\0{given}\0".encode()
    reserve(scratch, len(payload))
    memcpy(scratch.data, <const char*>payload, len(payload))
    set_bytes(key, JSON_KEY, <const char*>scratch.data, len(canonical))
    key.flavour = AS_FOREIGN if spelling.FOREIGN_MARK in canonical else AS_TAGGED
    return 0


cdef bint only_text(object item) except -1:
    return type(item) is tuple and all([type(part) is str for part in <tuple>item])


cdef int object_key(object item, Key* key, Buffer scratch, bint learning) except -1:
    """The key of a feature's name or a label, which have no owner."""
    cdef Value value
    read_object(item, &value)
    if value.kind == MISSING:
        raise Refusal("is a missing value, which cannot be a key")
    return value_key(&value, 0, key, scratch, learning)


cdef bytes given_spelling(const Key* key):
    return <bytes>(payload_of(key) + key.size + 1) or payload_of(key)[:key.size].rstrip()


cdef tuple key_text(const Key* key):
    """A tuple is not spelled again, as a table of pairs has very many."""
    if key.tag == JSON_KEY and key.flavour != AS_FOREIGN and payload_of(key)[0] == b"[":
        return spelling.KEY_TYPES.index("tuple"), given_spelling(key)
    kind, text = spelling.to_text(python_key(key))
    return kind, text.encode()


cdef object python_key(const Key* key):
    cdef const char* payload = payload_of(key)
    cdef double real
    if key.tag == TEXT_KEY:
        return payload[:key.size].decode("utf-8")
    if key.tag == BYTES_KEY:
        return payload[:key.size]
    if key.tag == JSON_KEY:
        return spelling.unspell(given_spelling(key).decode(), trusted=True)
    memcpy(&real, payload, 8)
    number = <object>real if key.tag == REAL_KEY else <object><int64_t>key.word
    if key.flavour == AS_TAGGED:
        return number
    return {AS_BOOL: bool, AS_FLOAT: float, AS_INT: int}[key.flavour](number)


cdef int hash_to_bucket(Key* key, uint64_t buckets) except -1 nogil:
    """Replace a key by its bucket. The hash is part of the snapshot format: see the docs."""
    cdef const uint8_t* payload = <const uint8_t*>payload_of(key)
    cdef uint64_t bits = (0xCBF29CE484222325ULL ^ key.tag) * 0x100000001B3ULL
    cdef Py_ssize_t i
    if key.flavour == AS_FOREIGN:
        return refuse("has no hash that is stable across processes")
    for i in range(key.size):
        bits = (bits ^ payload[i]) * 0x100000001B3ULL
    set_whole(key, stir(bits ^ bits >> 32) % buckets, AS_TAGGED)
    set_owner(key, key.owner)
    return 0


@cython.final
cdef class KeyTable:
    """Numbers keys from 0 in the order that they arrive. Open addressing, at most half full."""

    def __cinit__(self):
        self.stored, self.heap, self.slots = Buffer(), Buffer(), Buffer()
        self.rehash(7)

    def __len__(self):
        return self.count

    def __getitem__(self, int index):
        cdef Key key
        if not 0 <= index < self.count:
            raise IndexError(index)
        self.read(index, &key)
        return python_key(&key)

    def index(self, item):
        """The index of a key with no owner, or None."""
        cdef Key key
        cdef Buffer scratch = Buffer()
        object_key(item, &key, scratch, False)
        return None if find(self, &key) == ABSENT else find(self, &key)

    @staticmethod
    def of(items):
        """A table of distinct keys with no owner."""
        cdef KeyTable table = KeyTable()
        cdef Buffer scratch = Buffer()
        cdef Key key
        for item in items:
            try:
                object_key(item, &key, scratch, True)
                if find(table, &key) != ABSENT:
                    raise Refusal("appears twice")
                table.append(&key)
            except Refusal as refusal:
                raise Refusal(refusal.args[0], item) from None
        return table

    def reserve_for(self, names):
        """Let any of a batch's names be appended without moving the keys that are here."""
        reserve(self.stored, (self.count + len(names)) * sizeof(StoredKey))
        if isinstance(names, KeyTable):
            reserve(self.heap, self.heap_size + (<KeyTable>names).heap_size)

    cdef int append(self, const Key* key) except -1 nogil:
        """Add a key that is not in the table, and return its index."""
        cdef Py_ssize_t size = key.size
        if size > MAX_KEY_BYTES:
            return refuse("is longer than the limit of 1 MiB")
        if key.tag == TEXT_KEY and not is_utf8(<const uint8_t*>payload_of(key), size):
            return refuse("is not valid Unicode")
        if key.tag == JSON_KEY:
            size += strlen(key.data + size + 1) + 2
        reserve(self.stored, (self.count + 1) * sizeof(StoredKey))
        if <uint32_t>self.count > self.mask // 2:
            self.rehash(self.mask * 2 + 1)
        cdef StoredKey* held = <StoredKey*>self.stored.data + self.count
        held[0] = StoredKey(key.word, key.owner, key.size, key.hash, key.tag, key.flavour)
        if size > INLINE_BYTES:
            reserve(self.heap, self.heap_size + size)
            memcpy(<char*>self.heap.data + self.heap_size, key.data, size)
            held.word = self.heap_size
            self.heap_size += size
        place(<uint64_t*>self.slots.data, self.mask, key.hash, self.count)
        self.count += 1
        return self.count - 1

    cdef int rehash(self, uint32_t mask) except -1 nogil:
        cdef const StoredKey* held = <StoredKey*>self.stored.data
        cdef Py_ssize_t nbytes = (<Py_ssize_t>mask + 1) * sizeof(uint64_t)
        cdef int32_t index
        reserve(self.slots, nbytes)
        memset(self.slots.data, 0, nbytes)
        self.mask = mask
        cdef uint64_t* slots = <uint64_t*>self.slots.data
        for index in range(self.count):
            PREFETCH(slots + (held[min(index + 16, self.count - 1)].hash & mask))
            place(slots, mask, held[index].hash, index)
        return 0

    cdef int assign(self, KeyTable other) except -1:
        """Make an empty table a copy of another."""
        self.stored.assign(other.stored, other.count * sizeof(StoredKey))
        self.heap.assign(other.heap, other.heap_size)
        self.slots.assign(other.slots, (<Py_ssize_t>other.mask + 1) * sizeof(uint64_t))
        self.count, self.heap_size, self.mask = other.count, other.heap_size, other.mask
        return 0

    cdef void pop(self) noexcept nogil:
        """Remove the newest key. No probe for an older key passes through its slot."""
        cdef StoredKey* held = <StoredKey*>self.stored.data + self.count - 1
        cdef uint64_t* slots = <uint64_t*>self.slots.data
        cdef uint32_t at = held.hash & self.mask
        while <uint32_t>slots[at] != <uint32_t>self.count:
            at = (at + 1) & self.mask
        slots[at] = 0
        if held.size > INLINE_BYTES:
            self.heap_size = held.word
        self.count -= 1

    cdef void read(self, int32_t index, Key* key) noexcept nogil:
        """Describe a stored key. The description lasts until the next append."""
        cdef StoredKey* held = <StoredKey*>self.stored.data + index
        key[0] = Key(held.word, NULL, held.size, held.owner, held.hash, held.tag, held.flavour)
        if held.size > INLINE_BYTES:
            key.data = <char*>self.heap.data + held.word

    def to_texts(self, const uint8_t[::1] wanted):
        """Each key's owner, place in spelling.KEY_TYPES, and text as Arrow offsets and bytes."""
        owners = np.empty(self.count, np.int32)
        types = np.zeros(self.count, np.int8)
        offsets = np.zeros(self.count + 1, np.int64)
        cdef int32_t[::1] owner_view = owners
        cdef signed char[::1] type_view = types
        cdef int64_t[::1] ends = offsets[1:]
        cdef const StoredKey* held = <StoredKey*>self.stored.data
        cdef int32_t index
        with nogil:
            for index in range(self.count):
                owner_view[index] = held[index].owner
                if wanted[index]:
                    type_view[index], ends[index] = held[index].tag != TEXT_KEY, held[index].size
        cdef Key key
        spelled = bytearray()  # the keys that need Python, so that the copying needs none
        for index in np.flatnonzero(types):
            self.read(index, &key)
            type_view[index], text = key_text(&key)
            ends[index] = len(text)
            spelled += text
        texts = np.empty(np.cumsum(offsets, out=offsets)[self.count] + 1, np.uint8)
        copy_texts(self, offsets, spelled, texts)
        return owners, types, offsets, texts[:offsets[self.count]]


cdef int copy_texts(
    KeyTable table, const int64_t[::1] offsets, const char* spelled, uint8_t[::1] texts
) except -1:
    cdef Py_ssize_t size
    cdef int32_t index
    cdef Key key
    with nogil:
        for index in range(table.count):
            table.read(index, &key)
            size = offsets[index + 1] - offsets[index]
            if key.tag == TEXT_KEY:
                memcpy(&texts[offsets[index]], payload_of(&key), size)
            else:
                memcpy(&texts[offsets[index]], spelled, size)
                spelled += size
    return 0


cdef inline void place(uint64_t* slots, uint32_t mask, uint32_t hash, int32_t index) noexcept nogil:
    cdef uint32_t at = hash & mask
    while slots[at]:
        at = (at + 1) & mask
    slots[at] = <uint64_t>hash << 32 | <uint32_t>(index + 1)
