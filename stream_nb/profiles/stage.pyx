"""The stage of a stream that keeps the recent past of each entity, and corrects answers by it."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport (
    INFINITY, M_PI, NAN, asinh, cos, exp, exp2, fabs, floor, isfinite, log, log1p, sin, sqrt, sqrtf,
)
from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy, memset

from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport (
    BOOLEAN, BYTES, INTEGER, REAL, TEXT, Value, python_value, read_object,
)
from stream_nb.stores.keys cimport (
    ABSENT, BYTES_KEY, JSON_KEY, find, payload_of, set_bytes, set_owner, value_key,
)

import numpy as np
import pyarrow as pa

from stream_nb.engine.engine import units_of
from stream_nb.records.nesting import flattened
from stream_nb.snapshot.arguments import decode, encode

include "fields.pxi"
include "entities.pxi"
include "correction.pxi"
include "signals.pxi"
include "trust.pxi"
include "profiles.pxi"
