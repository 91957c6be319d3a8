"""Tables of statistics, with a row for each key and a cell for each class."""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.math cimport fabs, log10, pow, rint
from libc.stdint cimport INT32_MAX, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport MAX_VALUE, refuse_at_limit
from stream_nb.stores.keys cimport TEXT_KEY, StoredKey, object_key, set_bytes, set_owner
from stream_nb.stores.vectors cimport PREFETCH

import math

import numpy as np

from stream_nb.errors import LimitRefusal
from stream_nb.stores import eviction, spelling

include "sparse_rows.pxi"
include "store.pxi"
include "table.pxi"
include "custom_layouts.pxi"
