"""The blocks of the families that count numbers in bins."""

cimport cython
from libc.math cimport M_LN2, fabs
from libc.string cimport memcpy, memmove, memset

from stream_nb.families.block cimport Entry, entries_of, push
from stream_nb.records.buffer cimport reserve
from stream_nb.records.values cimport BOOLEAN, MAX_VALUE, NUMBERS, Value, refuse_at_limit
from stream_nb.stores.classes cimport class_weights
from stream_nb.stores.keys cimport ABSENT, Key, hash_to_bucket, owner_of, value_key
from stream_nb.stores.tables cimport (
    blank_table, can_subtract, cell_at, cells_of, is_live, live_keys, locate, mark_live, put,
    subtract,
)
from stream_nb.stores.vectors cimport (
    LANES, PREFETCH, aligned, doubles, inlined, padded, take_logs, vector_loop,
)

import numpy as np

from stream_nb.errors import MergeError, RecordError, Refusal, brief
from stream_nb.families.block import not_learned, strongest
from stream_nb.stores.spelling import key_order

include "bins.pxi"
include "binned.pxi"
include "histogram/block.pxi"
include "pairs/triangle.pxi"
include "pairs/pair_counts.pxi"
include "pairs/lifts.pxi"
include "pairs/block.pxi"
