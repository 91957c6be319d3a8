"""These blocks serve the families that count categories and words."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, floor, log
from libc.stdint cimport int64_t, uint32_t, uint8_t
from libc.string cimport memcmp, memcpy, memmove, memset

from stream_nb.families.block cimport entries_of, push
from stream_nb.records.buffer cimport reserve
from stream_nb.records.columnar cimport (
    NO_CODE, SCORE_ROWS, UNRESOLVED, Cells, Tile, Tiled, code_count, prefetch_cells, read_cell,
    read_codes,
)
from stream_nb.records.values cimport (
    BROKEN_TEXT, MISSING, SEQUENCE, TEXT, TOKENS, Value, check_count, check_number, read_object,
    read_utf8, refuse,
)
from stream_nb.stores.keys cimport (
    ABSENT, BYTES_KEY, TEXT_KEY, KeyTable, find, hash_to_bucket, object_key, owner_of, payload_of,
    set_bytes, set_owner, value_key,
)
from stream_nb.stores.tables cimport (
    CountStore, Row, Sums, can_subtract, cell_at, cell_weight, claim_cell, full_row, is_live,
    label_at, live_keys, locate, locate as locate_in, mark_live, row_of,
)
from stream_nb.stores.vectors cimport (
    LANES, PREFETCH, aligned, doubles, inlined, padded, take_logs, vector_loop,
)

import heapq

import numpy as np

from stream_nb.families.block import Word, feature_table, not_learned
from stream_nb.families.text import folding

include "counts.pxi"
include "text/tokenizer.pxi"
include "categorical/block.pxi"
include "categorical/free_text.pxi"
include "vocabulary/block.pxi"
include "bernoulli/block.pxi"
