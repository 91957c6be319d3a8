"""Batches of records as columns, read in place from NumPy and Arrow."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport INT64_MAX, int16_t, int8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport (
    BOOLEAN, BYTES, INTEGER, MISSING, REAL, TEXT, TOKENS, WIDE, python_value, read_simple,
    read_unusual, set_integer, set_real,
)

import numpy as np

from stream_nb.errors import RecordError, refused

include "columns.pxi"
include "arrow_columns.pxi"
include "batch.pxi"
