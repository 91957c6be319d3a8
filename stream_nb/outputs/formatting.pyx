"""The loops that write columns of answers as lines of text."""

from libc.math cimport INFINITY, fabs, isinf, signbit
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.stores.vectors cimport vector_loop

import numpy as np

include "decimals.pxi"
include "joining.pxi"
