"""The scanners, which find the cells in CSV and JSON and tell what each holds."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport NAN, fma
from libc.stdint cimport int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memmove

from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.stores.keys cimport (
    BYTES_KEY, Key, KeyTable, find, hash_seed, set_bytes, set_owner, stir,
)

import json

import numpy as np

from stream_nb.options import Option

from stream_nb.errors import brief

include "words.pxi"
include "scan.pxi"
include "scan_csv.pxi"
include "scan_json.pxi"
include "literals.pxi"
include "distinct.pxi"
