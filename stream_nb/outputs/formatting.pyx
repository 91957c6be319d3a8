"""The loops that write columns of answers as lines of text."""

from libc.math cimport isinf, signbit
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from stream_nb.records.buffer cimport Buffer, reserve

import numpy as np

include "decimals.pxi"
include "joining.pxi"
