"""These blocks serve the families that model a number by its moments."""

cimport cython
from libc.math cimport INFINITY, M_1_PI, M_PI, M_SQRT2, fabs, frexp, ldexp, lgamma, log, log1p, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy, memmove, memset

from stream_nb.families.block cimport Block, Entry, entries_of, push
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport (
    FLOAT64, LEARN_ROWS, SCORE_ROWS, Cells, Tile, Tiled, holds_plain_numbers, numbers_at,
    prefetch_cells, read_numbers,
)
from stream_nb.records.values cimport MAX_VALUE, Value, check_count, refuse, refuse_at_limit
from stream_nb.stores.keys cimport ABSENT, TEXT_KEY, Key, object_key, owner_of, set_bytes, set_owner
from stream_nb.stores.tables cimport (
    Moment, Moments, Store, Sums, Table, blank_table, can_subtract, cell_at, combine, is_live,
    locate, mark_live, put, remove_value, subtract, view_of,
)
from stream_nb.stores.vectors cimport (
    LANES, PREFETCH, aligned, doubles, fused_loop, inlined, padded, take_logs, vector_loop,
)

import numpy as np

from stream_nb.errors import MergeError, Refusal, brief
from stream_nb.families.block import (
    UNDERFLOW, feature_table, not_learned, strongest, warn_of_underflow,
)
from stream_nb.notices import Code

WORD_COUNTS = Code(
    "word counts",
    "most numeric features are absent from most records, as counts of words would be. Gaussian "
    "skips an absent feature, so they say little: give the raw text to Text(), or the counts to "
    "MultinomialNB",
)

cdef extern from * nogil:
    # Cython's own hints to the compiler
    bint likely(bint condition)
    bint unlikely(bint condition)

include "extremes.pxi"
include "moments.pxi"
include "outliers.pxi"
include "gaussian/variance.pxi"
include "gaussian/densities.pxi"
include "gaussian/summaries.pxi"
include "gaussian/block.pxi"
include "joint_gaussian/cholesky.pxi"
include "joint_gaussian/comoments.pxi"
include "joint_gaussian/block.pxi"
include "poisson/block.pxi"
