"""The journal's files: how entries are written, quickly enough for every call, and read back.

An entry is a mark of eight bytes, a CRC-32, and a packed list of actions. The mark holds the list's
size and a hash of that. It is written last and in one store, over zeros, so an entry is either
whole or not there.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from stream_nb.records.buffer cimport reserve
from stream_nb.records.columnar cimport Batch, Cells, Column, read_cell, read_index
from stream_nb.records.packing cimport (
    Packer, Unpacker, packed_bytes, put, put_list_head, put_value, take,
)
from stream_nb.records.values cimport OTHER, TOKENS, Value, python_value

import contextlib
import datetime
import mmap
import os
import uuid
from zlib import crc32

import numpy as np

from stream_nb.engine.engine import to_seconds
from stream_nb.frames.frame import keys_of
from stream_nb.location.disk import PRIVATE, create
from stream_nb.records.packing import pack, unpack

include "packed_frames.pxi"


cdef extern from *:
    """
    #ifdef _MSC_VER
    #define keep_order() _ReadWriteBarrier()
    #else
    #define keep_order() __atomic_thread_fence(__ATOMIC_RELEASE)
    #endif
    """
    void keep_order()  # of the stores before and after it


cdef double MOST_SECONDS = 8e13  # that a timedelta holds
cdef dict REMAKERS = {
    "uuid": lambda data: uuid.UUID(bytes=data),
    "seconds": lambda seconds: datetime.timedelta(seconds=seconds),
    "nearest": unpack,
}


cpdef enum Action:
    EVENTS, LABELS, LEARN, FRAME, ADVANCE, SKIP, REJECT, PASS, SCHEMA, STATES, FORMER_REQUEST


cdef enum:
    MARK = 8
    HEADER = 12
    SIZE_BITS = 40
    SHORT_ENTRY = 1 << 10
    LEAST_WINDOW = 1 << 14
    MOST_WINDOW = 1 << 20


cdef inline uint64_t mark_of(uint64_t size) noexcept:
    return (size * <uint64_t>0x9E3779B97F4A7C15ULL) >> SIZE_BITS << SIZE_BITS | size


cdef inline Py_ssize_t size_in(uint64_t mark) noexcept:
    """Return the size that a mark holds, or 0 if these bytes are no mark."""
    cdef uint64_t size = mark << (64 - SIZE_BITS) >> (64 - SIZE_BITS)
    return size if mark_of(size) == mark else 0


# What a byte adds to a CRC-32, by how many bytes follow it.
cdef uint32_t[8][256] CRC_SHARES = [
    [crc32(bytes([byte]) + bytes(after)) ^ crc32(bytes(after + 1)) for byte in range(256)]
    for after in range(8)
]


cdef uint32_t checksum_of(const uint8_t* data, Py_ssize_t size) except? 0:
    """This is zlib's CRC-32, which is slow to start. Short entries go eight bytes at a time."""
    if size > SHORT_ENTRY:
        return crc32(data[:size])
    cdef const uint8_t* end = data + size
    cdef uint32_t crc = 0xFFFFFFFFU
    cdef uint64_t before
    cdef int i
    while end - data >= 8:
        before, crc = crc, 0
        for i in range(8):
            crc ^= CRC_SHARES[7 - i][data[i] ^ <uint8_t>(before >> 8 * i)]
        data += 8
    for i in range(end - data):
        crc = CRC_SHARES[0][data[i] ^ <uint8_t>crc] ^ crc >> 8
    return ~crc


cdef int put_actions(Packer packer, list actions) except -1:
    """Ids and times that have no packed form are followed by what they are made again from."""
    put(packer, actions)
    return put(packer, [stand_in(item) for item in packer.foreign]) if packer.foreign else 0


cdef tuple stand_in(object item):
    if isinstance(item, uuid.UUID):
        return "uuid", item.bytes
    try:
        seconds = to_seconds(item)
    except (TypeError, OverflowError):  # as for NumPy's months
        seconds = None
    if seconds is not None and abs(seconds) < MOST_SECONDS:
        return "seconds", seconds
    return "nearest", pack(item)


cdef object actions_in(bytes body):
    cdef const uint8_t* start = body
    cdef Unpacker source = Unpacker(start, start + len(body), NULL)
    actions = take(&source)
    if source.at == source.end:
        return actions
    foreign = [REMAKERS[kind](value) for kind, value in take(&source)]
    source = Unpacker(start, start + len(body), <PyObject*>foreign)
    return take(&source)


def read_entries(bytes data not None, Py_ssize_t at):
    """Yield each entry's actions, and None for each damaged stretch.

    The last entry may have been cut short, and was then never acknowledged.
    """
    cdef uint64_t mark
    cdef uint32_t checksum
    cdef Py_ssize_t size
    cdef bint is_lost = False
    while 0 <= at <= len(data) - HEADER:
        memcpy(&mark, <const char*>data + at, MARK)
        memcpy(&checksum, <const char*>data + at + MARK, HEADER - MARK)
        size = size_in(mark)
        if not is_lost and (mark == 0 or at + HEADER + size > len(data)):
            return
        body = data[at + HEADER:at + HEADER + size] if size else b""
        if size and crc32(body) == checksum:
            yield actions_in(body)
            at, is_lost = at + HEADER + size, False
            continue
        if not is_lost:
            yield None
        at, is_lost = at + 1, True


@cython.final
cdef class EntryWriter:
    """This writes a stream's entries, while the stream's lock is held. An OSError writes nothing.

    A short entry is copied into a shared map of the file, which outlives the process and costs no
    system call. Its `event`, `label` and `learn` are the learner's, with an entry for each call.
    """

    cdef readonly object scoreboard, path
    cdef readonly object schema  # the model's, as of the latest entry
    cdef readonly dict files  # those that are open, by path
    cdef readonly Py_ssize_t size, entries  # of the current file; of all so far
    cdef public object failure  # why nothing can be written for now
    cdef object learner, model, staged_schema
    cdef Packer packer
    cdef uint8_t[::1] window
    cdef Py_ssize_t window_start, window_end

    def __cinit__(self, learner, model):
        self.learner, self.scoreboard, self.model = learner, learner.scoreboard, model
        self.files, self.packer, self.schema = {}, Packer(), model.schema

    def move_to(self, path):
        """Write in another file from now on. It is made when its first entry comes."""
        self.path, self.size, self.window, self.window_end = path, 0, None, 0

    def event(self, x, y, key, t, is_labelled, weight):
        try:
            self.stage_call(EVENTS, (x, y, key, t), weight)
        except OSError:
            if key is not None or y is not None:
                raise
            return self.learner.event(x, y, key, t)  # A mere question needs no disk.
        fate = self.learner.event(x, y, key, t, is_labelled, weight)
        self.copy()
        return fate

    def label(self, key, y, t):
        self.stage_call(LABELS, (None, y, key, t), 1)
        fate = self.learner.label(key, y, t)
        self.copy()
        return fate

    def learn(self, x, y, key, t, weight):
        self.stage_call(LEARN, (x, y, key, t), weight)
        fate = self.learner.learn(x, y, key, t, weight)
        self.copy()
        return fate

    def append(self, list actions not None, bint maps=True):
        """Add an entry. Where a flush follows each one, a map would gain nothing."""
        self.stage([(<int>action[0],) + (<tuple?>action)[1:] for action in actions])
        if maps and self.packer.size < LEAST_WINDOW:
            self.make_room()
        if self.size + self.packer.size <= self.window_end:
            self.copy()
        else:
            self.write(packed_bytes(self.packer))
            self.count()
        if self.packer.size > MOST_WINDOW:
            self.packer = Packer()

    cdef int stage_call(self, int action, tuple record, object weight) except -1:
        weights = None if type(weight) is int and weight == 1 else (weight,)
        self.stage([(action, (record,), weights)])
        return self.make_room()

    cdef int stage(self, list actions) except -1:
        if self.failure is not None:
            raise OSError(*self.failure.args)
        self.staged_schema = self.model.schema
        if self.staged_schema is not self.schema:
            actions = [(<int>SCHEMA, self.staged_schema.to_json()), *actions]
        reserve(self.packer.buffer, HEADER)
        self.packer.size, self.packer.foreign = HEADER, None
        put_actions(self.packer, actions)
        cdef char* entry = <char*>self.packer.buffer.data
        cdef Py_ssize_t size = self.packer.size - HEADER
        cdef uint64_t mark = mark_of(size)
        cdef uint32_t checksum = checksum_of(<uint8_t*>entry + HEADER, size)
        memcpy(entry, &mark, MARK)
        memcpy(entry + MARK, &checksum, HEADER - MARK)
        return 0

    cdef int make_room(self) except -1:
        """Zeros are written first, since a full disk would end the process through a map."""
        if self.size + self.packer.size <= self.window_end:
            return 0
        cdef Py_ssize_t more = self.packer.size + min(max(self.size, LEAST_WINDOW), MOST_WINDOW)
        self.write(bytes(more))
        self.window_start = self.size - self.size % mmap.ALLOCATIONGRANULARITY
        self.window = mmap.mmap(
            self.files[self.path].fileno(), self.size + more - self.window_start,
            offset=self.window_start,
        )
        self.window_end = self.size + more
        return 0

    cdef int copy(self) except -1:
        cdef uint8_t* place = &self.window[self.size - self.window_start]
        cdef const char* entry = <char*>self.packer.buffer.data
        memcpy(place + MARK, entry + MARK, self.packer.size - MARK)
        keep_order()
        memcpy(place, entry, MARK)
        return self.count()

    cdef int count(self) except -1:
        self.size, self.entries = self.size + self.packer.size, self.entries + 1
        self.schema = self.staged_schema
        return 0

    cdef int write(self, bytes data) except -1:
        self.window, self.window_end = None, 0
        if self.path not in self.files:
            self.files[self.path] = create(self.path, "x+b", PRIVATE, 0)
        descriptor, done = self.files[self.path].fileno(), 0
        try:
            while done < len(data):
                done += os.pwrite(descriptor, memoryview(data)[done:], self.size + done)
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, self.size)
            if isinstance(error, OSError):
                error.filename = os.fspath(self.path)
            raise
        return 0
