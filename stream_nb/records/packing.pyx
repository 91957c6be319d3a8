"""Packs the values of records into bytes, which keep their types.

A value is a tag of one byte and what that tag calls for. Lengths and integers take seven bits to a
byte, and floats are little-endian. Unpacking runs no code, and takes nothing on trust.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport signbit
from libc.stdint cimport uint64_t

from stream_nb.records cimport values
from stream_nb.records.dicts cimport next_in_dict
from stream_nb.records.values cimport (
    MISSING, Value, characters_of, float_of, int_of, is_ascii, length_of, read_object,
)

import numbers
from collections.abc import Mapping
from decimal import Decimal

import numpy as np


cdef enum:
    NONE, FALSE, TRUE, INTEGER, LONG_INTEGER, FLOAT, WHOLE_FLOAT, TEXT, BYTES, LIST, TUPLE, DICT
    FOREIGN  # its place among the packer's foreign objects, and then the nearest built-in
    SHORT_TEXT = 128  # plus its length
    MOST_DEPTH = 40  # past any nesting that a model takes
    LONGEST_HEAD = 11  # a tag and a number

cdef tuple NUMPY_SCALARS = (np.bool_, np.integer, np.floating, np.str_, np.bytes_)


@cython.final
cdef class Packer:
    """This gathers packed values, one after another."""

    def __cinit__(self):
        self.buffer = Buffer()


def pack(item, list foreign=None):
    """Return the bytes of None, a number, text, bytes, or a list, tuple or mapping of those.

    Any other object is packed as the nearest of those, or as None, and is added to `foreign`.
    """
    cdef Packer packer = Packer.__new__(Packer)
    packer.foreign = foreign
    reserve(packer.buffer, 256)
    put(packer, item)
    return packed_bytes(packer)


def unpack(bytes data not None, list foreign=None):
    """Return what `pack` was given. Bytes that it could not have written raise ValueError."""
    cdef const uint8_t* start = data
    cdef Unpacker source = Unpacker(start, start + len(data), NULL)
    if foreign is not None:
        source.foreign = <PyObject*>foreign
    item = take(&source)
    if source.at != source.end:
        raise ValueError("a packed value is followed by other bytes")
    return item


cdef int put(Packer packer, object item) except -1:
    return put_nested(packer, item, 0)


cdef int put_integer(Packer packer, int64_t integer) except -1:
    return put_number(packer, zigzag(integer))


cdef int put_list_head(Packer packer, Py_ssize_t length) except -1:
    """Begin a list. The caller puts its items."""
    return put_head(packer, LIST, length)


cdef int put_value(Packer packer, const Value* value) except -1:
    """Put a cell of a column. Numbers and text are never made into objects."""
    if value.kind == values.REAL:
        return put_float(packer, value.number)
    if value.kind == values.INTEGER:
        return put_head(packer, INTEGER, zigzag(value.integer))
    # Arrow does not check its strings, and what is packed has to unpack.
    if value.kind == values.TEXT and values.is_utf8(<const uint8_t*>value.data, value.size):
        return put_string(packer, TEXT, value.data, value.size)
    return put_nested(packer, values.python_value(value), 0)


cdef inline uint64_t zigzag(int64_t integer) noexcept:
    """Small integers of either sign become small numbers."""
    return <uint64_t>integer << 1 ^ <uint64_t>(integer >> 63)


cdef inline int put_tag(Packer packer, uint8_t tag) except -1:
    return put_raw(packer, &tag, 1)


cdef inline int put_number(Packer packer, uint64_t number) except -1:
    reserve(packer.buffer, packer.size + LONGEST_HEAD)
    cdef uint8_t* at = <uint8_t*>packer.buffer.data + packer.size
    while number > 127:
        at[0], number = number & 127 | 128, number >> 7
        at += 1
    at[0] = number
    packer.size = at + 1 - <uint8_t*>packer.buffer.data
    return 0


cdef inline int put_head(Packer packer, uint8_t tag, uint64_t number) except -1:
    put_tag(packer, tag)
    return put_number(packer, number)


cdef inline int put_string(Packer packer, uint8_t tag, const char* data, Py_ssize_t size) except -1:
    if tag != TEXT or size >= 128:
        put_head(packer, tag, size)
        return put_raw(packer, data, size)
    reserve(packer.buffer, packer.size + size + 2)
    cdef char* at = <char*>packer.buffer.data + packer.size
    packer.size += size + 1
    at[0] = SHORT_TEXT + size
    memcpy(at + 1, data, size)
    return 0


cdef inline int put_float(Packer packer, double number) except -1:
    if not signbit(number) and number < 1e15 and number == <double><int64_t>number:
        return put_head(packer, WHOLE_FLOAT, <uint64_t>number)
    put_tag(packer, FLOAT)
    return put_raw(packer, &number, sizeof(number))


cdef inline int put_nested(Packer packer, object item, int depth) except -1:
    cdef PyObject* pointer = <PyObject*>item
    if type(item) is str and is_ascii(pointer):
        return put_string(packer, TEXT, <const char*>characters_of(pointer), length_of(pointer))
    if type(item) is float:
        return put_float(packer, float_of(pointer))
    if item is None:
        return put_tag(packer, NONE)
    return put_other(packer, item, depth)


cdef int put_other(Packer packer, object item, int depth) except -1:
    cdef int overflow = 0
    cdef int64_t integer
    if type(item) is int:
        integer = int_of(<PyObject*>item, &overflow)
        if not overflow:
            return put_head(packer, INTEGER, zigzag(integer))
    if depth >= MOST_DEPTH:
        return put_tag(packer, NONE)
    if type(item) is bool:
        return put_tag(packer, TRUE if item is True else FALSE)
    if type(item) is tuple:
        return put_items(packer, TUPLE, <tuple>item, depth)
    if type(item) is dict:
        return put_entries(packer, <dict>item, depth)
    if isinstance(item, list):
        return put_items(packer, LIST, tuple(item), depth)
    return put_unusual(packer, item, depth)


cdef inline int put_items(Packer packer, uint8_t tag, tuple items, int depth) except -1:
    put_head(packer, tag, len(items))
    for item in items:
        put_nested(packer, item, depth + 1)
    return 0


cdef int put_entries(Packer packer, dict entries, int depth) except -1:
    cdef Py_ssize_t offset = 0, left = len(entries)
    cdef PyObject* found_name
    cdef PyObject* found_item
    put_head(packer, DICT, left)
    while left >= 0 and next_in_dict(entries, &offset, &found_name, &found_item):
        name, item, left = <object>found_name, <object>found_item, left - 1
        put_nested(packer, name, depth + 1)
        put_nested(packer, item, depth + 1)
    if left:
        raise RuntimeError("dictionary changed size during iteration")
    return 0


cdef int put_unusual(Packer packer, object item, int depth) except -1:
    cdef bytes data
    if type(item) is bytes:
        return put_string(packer, BYTES, <bytes>item, len(item))
    if type(item) is str:
        data = item.encode("utf-8", "surrogatepass")
        return put_string(packer, TEXT, data, len(data))
    if type(item) is int:
        data = item.to_bytes(item.bit_length() // 8 + 1, "little", signed=True)
        return put_string(packer, LONG_INTEGER, data, len(data))
    if isinstance(item, Mapping):
        return put_entries(packer, dict(item), depth)
    if isinstance(item, np.ndarray):
        return put_nested(packer, item.tolist(), depth + 1)
    if isinstance(item, NUMPY_SCALARS) and not isinstance(item, np.timedelta64):
        return put_nested(packer, nearest_builtin(item), depth)
    if packer.foreign is None:
        packer.foreign = []
    put_head(packer, FOREIGN, len(packer.foreign))
    packer.foreign.append(item)
    return put_nested(packer, nearest_builtin(item), depth + 1)


cdef object nearest_builtin(object item):
    cdef Value value
    read_object(item, &value)
    if value.kind == MISSING or isinstance(item, np.timedelta64):
        return None
    if isinstance(item, np.bool_):
        return bool(item)
    if isinstance(item, numbers.Integral):
        return int(item)
    if isinstance(item, (numbers.Real, Decimal)):
        return value.number
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, bytes):
        return bytes(memoryview(item))
    return tuple(item) if isinstance(item, tuple) else None


cdef object take(Unpacker* source):
    return take_nested(source, 0)


cdef int64_t take_integer(Unpacker* source) except? -1:
    cdef uint64_t number = take_number(source)
    return <int64_t>(number >> 1) ^ -<int64_t>(number & 1)


cdef inline const char* take_raw(Unpacker* source, uint64_t size) except NULL:
    if size > <uint64_t>(source.end - source.at):
        raise ValueError("a packed value is cut short")
    source.at += size
    return <const char*>source.at - size


cdef inline uint64_t take_number(Unpacker* source) except? 255:
    cdef uint64_t number = 0, byte
    cdef int shift
    for shift in range(0, 64, 7):
        byte = <uint8_t>take_raw(source, 1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a packed number is too long")


cdef object take_nested(Unpacker* source, int depth):
    cdef uint8_t tag = take_raw(source, 1)[0]
    cdef uint64_t size
    cdef double number
    if tag >= SHORT_TEXT or tag == TEXT:
        size = take_number(source) if tag == TEXT else tag - SHORT_TEXT
        return PyUnicode_DecodeUTF8(take_raw(source, size), size, "surrogatepass")
    if tag == FLOAT:
        memcpy(&number, take_raw(source, sizeof(number)), sizeof(number))
        return number
    if tag == WHOLE_FLOAT:
        return <double>take_number(source)
    if tag == INTEGER:
        return take_integer(source)
    if tag <= TRUE:
        return None if tag == NONE else tag == TRUE
    if tag > FOREIGN or depth >= MOST_DEPTH:
        raise ValueError("a packed value is of no known type, or is nested too deeply")
    return take_unusual(source, tag, take_number(source), depth + 1)


cdef object take_unusual(Unpacker* source, uint8_t tag, uint64_t size, int depth):
    if tag == BYTES or tag == LONG_INTEGER:
        data = take_raw(source, size)[:size]
        return data if tag == BYTES else int.from_bytes(data, "little", signed=True)
    if tag == FOREIGN:
        nearest = take_nested(source, depth)
        if source.foreign == NULL or size >= <uint64_t>len(<list>source.foreign):
            return nearest
        return (<list>source.foreign)[size]
    if tag != DICT:
        items = [take_nested(source, depth) for _ in range(size)]
        return items if tag == LIST else tuple(items)
    entries = {}
    for _ in range(size):
        name, item = take_nested(source, depth), take_nested(source, depth)
        try:
            entries[name] = item
        except TypeError:
            raise ValueError("a packed name cannot be a key") from None
    return entries
