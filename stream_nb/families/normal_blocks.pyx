"""The blocks of the families that model numbers as normal."""

cimport cython
from libc.math cimport INFINITY, M_1_PI, M_PI, M_SQRT2, fabs, frexp, ldexp, log, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from stream_nb.families.block cimport (
    Block, Entry, add_watched, entries_of, pool_classes, watch_merge, watch_tile,
)
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport (
    FLOAT64, LEARN_ROWS, SCORE_ROWS, Cells, Tile, Tiled, holds_plain_numbers, numbers_at,
    prefetch_cells, read_numbers,
)
from stream_nb.records.values cimport MAX_VALUE, refuse, refuse_at_limit
from stream_nb.stores.keys cimport ABSENT, owner_of
from stream_nb.stores.tables cimport (
    Moment, Moments, Table, blank_table, can_subtract, cell_at, combine, mark_live, put,
    remove_value, subtract, view_of,
)
from stream_nb.stores.vectors cimport (
    LANES, PREFETCH, aligned, doubles, fused_loop, inlined, padded, take_logs, vector_loop,
)

import numpy as np

from stream_nb.errors import MergeError, Refusal, brief
from stream_nb.families.block import feature_table, not_learned, strongest, warn_of_underflow
from stream_nb.notices import Code

WORD_COUNTS = Code(
    "word counts",
    "most numeric features are absent from most records, as counts of words would be. Gaussian "
    "skips an absent feature, so they say little: give the raw text to Text(), or the counts to "
    "MultinomialNB",
)

include "gaussian/variance.pxi"
include "gaussian/densities.pxi"
include "gaussian/summaries.pxi"
include "gaussian/block.pxi"
include "joint_gaussian/cholesky.pxi"
include "joint_gaussian/comoments.pxi"
include "joint_gaussian/block.pxi"
