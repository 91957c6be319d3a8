"""The compiled parts of a stream, which answer each event, keep it waiting and learn it."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItem
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, exp2, fabs, fmax, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from stream_nb.engine.core cimport (
    LEARNING, PREDICTING, Binding, Core, acquire, lower_by, new_memo, normalise, release, scores_of,
    settle, winner,
)
from stream_nb.engine.engine cimport (
    CONFIRMED, NO_CHANGE, REFUTED, REWOUND, SUSPECTED, TOLERATED_HALF_LIVES, TimeGuard, Verdict,
    read_time,
)
from stream_nb.metrics.counting cimport NO_ANSWER, Outcome, Rule, decide, likeliest_of
from stream_nb.profiles.stage cimport Profiles
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport (
    MIN_TILED_ROWS, NO_CODE, THE_TIME, THE_WEIGHT, UNRESOLVED, Batch, Cells, Tile,
    cells_of, is_pooled, read_cell, read_codes, read_index, read_pooled,
)
from stream_nb.records.dicts cimport next_in_dict
from stream_nb.records.packing cimport (
    Packer, Unpacker, packed_bytes, put, put_integer, put_raw, put_value, take, take_integer,
)
from stream_nb.records.values cimport (
    MAX_VALUE, MAX_WEIGHT, MISSING, OTHER, TOKENS, Value, check_weight, python_value, read_object,
    read_simple,
)
from stream_nb.stores.classes cimport class_weights, tie_order
from stream_nb.stores.keys cimport ABSENT
from stream_nb.stores.vectors cimport LANES, aligned, padded, take_exps

import contextlib
import datetime
import secrets
import uuid
from collections.abc import Hashable, Mapping

import numpy as np

from stream_nb.engine.loops import as_record
from stream_nb.engine.engine import REWOUND_CLOCK, WRONG_TIME
from stream_nb.errors import RecordError, SnapshotError, brief, refused
from stream_nb.metrics import OUTCOME, Answers
from stream_nb.options import Option
from stream_nb.records.values import Refusal
from stream_nb.snapshot.arguments import decode, encode
from stream_nb.stores.spelling import key_order, plain, portable_spelling
from stream_nb.streams import advice

include "arrivals.pxi"
include "event.pxi"
include "segment.pxi"
include "queue.pxi"
include "waiting.pxi"
include "scoreboard.pxi"
include "pace.pxi"
include "delays.pxi"
include "checker.pxi"
include "learner.pxi"
include "late_labels.pxi"
include "replay.pxi"
