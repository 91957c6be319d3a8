cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy

from stream_nb.records.buffer cimport Buffer
from stream_nb.records.values cimport BOOLEAN, BYTES, INTEGER, REAL, TEXT, Value


cdef enum:
    # Tags. Keys match when their owner, tag and payload do. The letters go into stable_hash.
    TEXT_KEY = 115  # s
    BYTES_KEY = 98  # b
    WHOLE_KEY = 105  # i: any number that an int64 holds
    REAL_KEY = 102  # f: any other number that a double holds
    JSON_KEY = 106  # j: canonical JSON, then NUL, the JSON as given if it differs, and NUL

cdef enum:
    # Flavours: what a key was first given as. They play no part in matching.
    AS_TAGGED, AS_BOOL, AS_FLOAT, AS_INT, AS_FOREIGN

cdef enum:
    ABSENT = -2  # no such key; -1 is kept for errors
    INLINE_BYTES = 8


ctypedef struct Key:
    uint64_t word  # the payload if it fits, which spares most keys a visit to the heap
    const char* data  # the payload otherwise
    Py_ssize_t size
    int32_t owner  # the feature that the key is a value of
    uint32_t hash
    uint8_t tag
    uint8_t flavour


ctypedef struct StoredKey:
    uint64_t word  # the payload, or where it starts in the heap
    int32_t owner
    uint32_t size
    uint32_t hash
    uint8_t tag
    uint8_t flavour


cdef uint64_t hash_seed


@cython.final
cdef class KeyTable:
    cdef readonly int32_t count
    cdef Buffer stored, heap, slots
    cdef Py_ssize_t heap_size
    cdef uint32_t mask

    cdef int append(self, const Key* key) except -1 nogil
    cdef int rehash(self, uint32_t mask) except -1 nogil
    cdef int assign(self, KeyTable other) except -1
    cdef void pop(self) noexcept nogil
    cdef void read(self, int32_t index, Key* key) noexcept nogil


cdef int slow_key(const Value* value, Key* key, Buffer scratch, bint learning) except -1 nogil
cdef int object_key(object item, Key* key, Buffer scratch, bint learning) except -1
cdef int hash_to_bucket(Key* key, uint64_t buckets) except -1 nogil


cdef inline uint64_t stir(uint64_t bits) noexcept nogil:
    bits *= 0x9E3779B97F4A7C15ULL
    return bits ^ bits >> 32


cdef inline void set_owner(Key* key, int32_t owner) noexcept nogil:
    """Finish a key: every key goes through here last."""
    cdef uint64_t bits = hash_seed + (<uint64_t>owner << 32) + key.size, word = key.word
    cdef Py_ssize_t at = 0
    if key.size > INLINE_BYTES:
        while at + 8 < key.size:
            memcpy(&word, key.data + at, 8)
            bits = stir(stir(bits) ^ word)
            at += 8
        memcpy(&word, key.data + key.size - 8, 8)
    key.owner = owner
    key.hash = <uint32_t>stir(stir(stir(bits) ^ word))


cdef inline void set_bytes(Key* key, int tag, const char* data, Py_ssize_t size) noexcept nogil:
    cdef const uint8_t* raw = <const uint8_t*>data
    cdef uint32_t head, tail
    key.tag, key.flavour, key.data, key.size, key.word = tag, AS_TAGGED, data, size, 0
    # Overlapping reads pack up to eight bytes with no loop and without reading past them.
    if 4 <= size <= INLINE_BYTES:
        memcpy(&head, data, 4)
        memcpy(&tail, data + size - 4, 4)
        key.word = head | <uint64_t>tail << 8 * (size - 4)
    elif 0 < size < 4:
        key.word = raw[0] | raw[size >> 1] << 8 * (size >> 1) | raw[size - 1] << 8 * (size - 1)


cdef inline const char* payload_of(const Key* key) noexcept nogil:
    return key.data if key.size > INLINE_BYTES else <const char*>&key.word


cdef inline void set_whole(Key* key, int64_t whole, int flavour) noexcept nogil:
    key.tag, key.flavour, key.word, key.size = WHOLE_KEY, flavour, <uint64_t>whole, 8


cdef inline int value_key(
    const Value* value, int32_t owner, Key* key, Buffer scratch, bint learning
) except -1 nogil:
    """Make the key of a value. It lasts as long as the value does and `scratch` is left alone."""
    if value.kind & (TEXT | BYTES):
        set_bytes(key, TEXT_KEY if value.kind == TEXT else BYTES_KEY, value.data, value.size)
    elif value.kind & (INTEGER | BOOLEAN):
        set_whole(key, value.integer, AS_BOOL if value.kind == BOOLEAN else AS_TAGGED)
    elif value.kind == REAL and fabs(value.number) < 9e18 and <int64_t>value.number == value.number:
        set_whole(key, <int64_t>value.number, AS_FLOAT)
    else:
        slow_key(value, key, scratch, learning)
    set_owner(key, owner)
    return 0


cdef inline int32_t find(KeyTable table, const Key* key) noexcept nogil:
    """The index of a key, or ABSENT."""
    cdef const uint64_t* slots = <uint64_t*>table.slots.data
    cdef const StoredKey* held
    cdef uint32_t at = key.hash & table.mask
    while slots[at]:
        if slots[at] >> 32 == key.hash:
            held = <StoredKey*>table.stored.data + (<uint32_t>slots[at] - 1)
            if held.size == key.size and held.owner == key.owner and held.tag == key.tag and (
                held.word == key.word if key.size <= INLINE_BYTES
                else memcmp(<char*>table.heap.data + held.word, key.data, key.size) == 0
            ):
                return <uint32_t>slots[at] - 1
        at = (at + 1) & table.mask
    return ABSENT


cdef inline int32_t owner_of(KeyTable table, int32_t index) noexcept nogil:
    return (<StoredKey*>table.stored.data)[index].owner
