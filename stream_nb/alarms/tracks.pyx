"""Follows the columns of a stream in blocks of events, and judges each block as it fills."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport M_PI_2, acos, asin, atan2, fabs, isfinite, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport (
    Batch, Cells, Column, cells_of, code_count, holds_plain_numbers, is_pooled, read_cell,
    read_codes, read_index, read_numbers, read_pooled,
)
from stream_nb.records.dicts cimport next_in_dict
from stream_nb.records.values cimport (
    BOOLEAN, INTEGER, MAX_VALUE, MISSING, NUMBERS, REAL, TEXT, Value, python_value, read_object,
)
from stream_nb.stores.keys cimport stir
from stream_nb.stores.vectors cimport LANES, Bits, doubles, vector_loop

import numpy as np

from stream_nb.records.nesting import flattened

include "tallies.pxi"
include "judging.pxi"
include "columns.pxi"
