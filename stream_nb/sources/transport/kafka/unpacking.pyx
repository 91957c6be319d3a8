"""The only work that is done for each message: asking the client's object for its parts."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memchr, memcpy

import numpy as np


@cython.final
cdef class Unpacker:
    """Gathers up to `capacity` messages as columns, and keeps none of the client's objects.

    The `registry` decodes the keys, and the values that may name a schema.
    """

    cdef readonly list errors  # the events that are not messages
    cdef object registry
    cdef bint has_registry, with_keys, with_times
    cdef list arrays, keys, key_texts
    cdef Py_ssize_t count
    cdef int64_t[::1] partitions, offsets, starts, sizes
    cdef int32_t[::1] epochs
    cdef double[::1] times
    cdef object[::1] texts

    def __cinit__(self, Py_ssize_t capacity, registry, bint with_keys, bint with_times):
        self.registry, self.has_registry = registry, registry.is_set
        self.with_keys, self.with_times = with_keys, with_times
        self.errors, self.keys, self.key_texts = [], [], []
        kinds = np.int64, np.int64, np.int32, float, object, np.int64, np.int64
        self.arrays = [np.empty(capacity, kind) for kind in kinds]
        self.partitions, self.offsets, self.epochs, self.times = self.arrays[:4]
        self.texts, self.starts, self.sizes = self.arrays[4:]

    def columns(self):
        """The fields of `Messages`."""
        both = self.keys, self.key_texts
        keys = [np.array(each, object) if self.with_keys else None for each in both]
        return [array[:self.count].copy() for array in self.arrays] + keys

    def add(self, list events not None):
        cdef list messages = []
        cdef Py_ssize_t first = self.count, start = 0, end
        for event in events:
            (messages if event.error() is None else self.errors).append(event)
        if first + len(messages) > self.offsets.shape[0]:
            raise ValueError("the client gave more messages than were asked for")
        if not messages:
            return
        self.add_places(messages)
        for end in range(1, len(messages) + 1):
            if end == len(messages) or self.partitions[first + end] != self.partitions[self.count]:
                self.add_epochs(messages[start:end])
                self.add_values(messages[start:end])
                self.count, start = first + end, end
        if self.with_keys:
            self.keys += map(type(messages[0]).key, messages)
            self.key_texts += map(self.registry.key, messages)

    cdef int add_places(self, list messages) except -1:
        kind = type(messages[0])
        partition_of, offset_of, timestamp_of = kind.partition, kind.offset, kind.timestamp
        cdef Py_ssize_t row = self.count
        cdef int64_t milliseconds = -1
        for message in messages:
            if self.with_times:
                milliseconds = timestamp_of(message)[1]
            self.partitions[row], self.offsets[row] = partition_of(message), offset_of(message)
            self.times[row] = milliseconds / 1000.0 if milliseconds >= 0 else NAN
            row += 1
        return 0

    cdef int add_epochs(self, list run) except -1:
        """A partition's epoch never falls and seldom rises, so a run's ends mostly tell all."""
        cdef int32_t first = epoch_of(run[0]), last = epoch_of(run[len(run) - 1])
        cdef Py_ssize_t place
        for place in range(len(run)):
            self.epochs[self.count + place] = first if first == last else epoch_of(run[place])
        return 0

    cdef int add_values(self, list run) except -1:
        """They share a text with no other partition's, so that one which waits holds no others."""
        value_of = type(run[0]).value
        cdef Py_ssize_t row = self.count, start = 0
        cdef list values = [value_of(message) or b"" for message in run]
        text = b"".join(values)
        for value in values:
            if len(value) and self.may_name_schema(run[row - self.count], (<const char*>value)[0]):
                decoded = self.registry.value(run[row - self.count])
                self.texts[row], self.starts[row], self.sizes[row] = decoded, 0, len(decoded)
            else:
                self.texts[row], self.starts[row], self.sizes[row] = text, start, len(value)
            start += len(value)
            row += 1
        return 0

    cdef bint may_name_schema(self, message, char first_byte) except -1:
        """Headers are slow to get, so plain JSON pays for them only where a registry is set."""
        if first_byte == c'{' and not self.has_registry:
            return False
        return first_byte == 0 or message.headers() is not None


cdef int32_t epoch_of(object message) except? -1:
    epoch = message.leader_epoch()
    return -1 if epoch is None else epoch


def as_lines(object[::1] texts not None, const int64_t[::1] starts, const int64_t[::1] sizes):
    """Each value on a line. In JSON, a line end inside one can only be white space."""
    cdef Py_ssize_t count = texts.shape[0], size = count, at = 0, row
    if not count == starts.shape[0] == sizes.shape[0]:
        raise ValueError("the columns differ in length")
    for row in range(count):
        if not 0 <= starts[row] <= starts[row] + sizes[row] <= len(texts[row]):
            raise ValueError("a value lies outside its text")
        size += sizes[row]
    cdef bytes joined = PyBytes_FromStringAndSize(NULL, size)
    cdef char* lines = joined
    for row in range(count):
        text = texts[row]
        memcpy(lines + at, <const char*>text + starts[row], sizes[row])
        lines[at + sizes[row]] = c' '
        at += sizes[row] + 1
    blank_out(lines, size, c'\n')
    blank_out(lines, size, c'\r')
    at = -1
    for row in range(count):
        at += sizes[row] + 1
        lines[at] = c'\n'
    return joined


cdef void blank_out(char* text, Py_ssize_t length, char byte) noexcept nogil:
    cdef char* found = <char*>memchr(text, byte, length)
    while found != NULL:
        found[0] = c' '
        found = <char*>memchr(found, byte, text + length - found)
