cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.values cimport Value


@cython.final
cdef class Packer:
    cdef Buffer buffer
    cdef Py_ssize_t size
    cdef list foreign  # the objects that have no packed form, or None if there are none


cdef struct Unpacker:
    const uint8_t* at
    const uint8_t* end
    PyObject* foreign  # the packer's list, or NULL if it did not come along with the bytes


cdef int put(Packer packer, object item) except -1
cdef int put_integer(Packer packer, int64_t integer) except -1
cdef int put_list_head(Packer packer, Py_ssize_t length) except -1
cdef int put_value(Packer packer, const Value* value) except -1
cdef object take(Unpacker* source)
cdef int64_t take_integer(Unpacker* source) except? -1


cdef inline int put_raw(Packer packer, const void* data, Py_ssize_t size) except -1:
    reserve(packer.buffer, packer.size + size + 1)
    memcpy(<char*>packer.buffer.data + packer.size, data, size)
    packer.size += size
    return 0


cdef inline bytes packed_bytes(Packer packer):
    return (<char*>packer.buffer.data)[:packer.size] if packer.size else b""
