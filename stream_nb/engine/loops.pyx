# cython: binding=True
"""The loops that take a record or a batch through a core, to learn it or to score it.

The methods of `RowMethods` are public, and `binding` gives them their signatures.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from cpython.time cimport monotonic
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from stream_nb.engine.core cimport (
    CHECKED, LEARNING, PREDICTING, TIE, Binding, Core, Tiling, acquire, new_memo, release,
    scores_of, settle, to_probabilities, winner,
)
from stream_nb.engine.engine cimport Engine, read_time
from stream_nb.records.buffer cimport Buffer
from stream_nb.records.columnar cimport (
    LEARN_ROWS, MIN_TILED_ROWS, NO_CODE, SCORE_ROWS, THE_LABEL, THE_TIME, THE_WEIGHT, UNRESOLVED,
    Batch, Tile, read_cell, read_codes,
)
from stream_nb.records.dicts cimport fetch_names, next_in_dict
from stream_nb.records.values cimport OTHER, Value, check_weight, read_object
from stream_nb.stores.classes cimport Classes, add_tile_to_classes, class_weights, tie_order
from stream_nb.stores.keys cimport ABSENT
from stream_nb.stores.tables cimport Table
from stream_nb.stores.vectors cimport LANES, aligned, doubles, padded, take_exps, vector_loop

import numpy as np

from stream_nb.engine.interrupts import Deferral
from stream_nb.errors import RecordError, Refusal, brief, refused

include "signals.pxi"
include "rows.pxi"
include "learning.pxi"
include "scoring.pxi"
