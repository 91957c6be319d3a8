"""An engine is one naive Bayes model: its classes, its blocks and its clock."""

cimport cython
from libc.math cimport INFINITY, NAN, exp2, fabs, isfinite
from libc.string cimport memcmp, memcpy, memset

from stream_nb.engine.core cimport CHECKED, LEARNING, PREDICTING, Binding, Tiling
from stream_nb.families.block cimport Entry, entries_of, push
from stream_nb.families.count_blocks cimport add_all_terms
from stream_nb.records.buffer cimport reserve
from stream_nb.records.columnar cimport (
    HAS_HOLES, INT32, LEARN_ROWS, SCORE_ROWS, THE_RECORD, Batch, Cells, Tile, cells_of, is_pooled,
    numbers_at, read_cell, read_index, read_pooled, stream_ahead,
)
from stream_nb.records.dicts cimport next_in_dict
from stream_nb.records.values cimport (
    ANY_KIND, BOOLEAN, INTEGER, MAX_VALUE, MISSING, NOMINALS, NUMBERS, OTHER, SEQUENCE, TOKENS,
    characters_of, float_of, int_of, is_ascii, is_float, is_int, is_str, length_of, python_value,
    read_object, refuse, set_integer, set_real,
)
from stream_nb.stores.classes cimport LEARNED, add_to_class, class_weights
from stream_nb.stores.keys cimport (
    ABSENT, AS_TAGGED, find, object_key, set_owner, set_whole, value_key,
)
from stream_nb.stores.tables cimport Table, can_subtract, is_live, subtract
from stream_nb.stores.vectors cimport LANES, PREFETCH, padded, take_logs

import datetime
import math
from collections.abc import Mapping

import numpy as np

from stream_nb.durations import has_unit
from stream_nb.errors import MergeError, RecordError, Refusal, brief, refused
from stream_nb.notices import Code
from stream_nb.options import Option
from stream_nb.records.nesting import flattened

include "times.pxi"
include "clock.pxi"
include "time_guard.pxi"
include "router.pxi"
include "batch_router.pxi"
include "sparse_tiling.pxi"


cdef double FADED = 2.0**-30  # of a fresh record's weight: a row with less than this is dropped
cdef double MAX_TOTAL_WEIGHT = 1e80

WRONG_TIME = Code(
    "wrong time",
    "the time {time:.15g} is far ahead of the records around it, and is taken as {now:.15g}",
    recurs=True,
)
SHORT_HALF_LIFE = Code(
    "short half-life",
    "the half-life counts seconds, and all is forgotten between one timestamp and the next; "
    "{advice}",
)
REWOUND_CLOCK = Code(
    "rewound clock",
    "a wrong time had set the clock to {before:.15g}, far ahead of the records since, so it goes "
    "back to {now:.15g}",
    recurs=True,
)


@cython.final
cdef class Engine(Core):
    def __cinit__(self, layout):
        self.layout, self.ignored, self.spelling = layout, layout.ignored, Buffer()
        self.clock, self.crowding = Clock(layout.half_life), Crowding()
        self.reads_time = layout.half_life is not None
        self.is_additive = not self.reads_time
        self.classes = Classes(layout.priors, self.reads_time)
        self.doubted, self.guard = [], TimeGuard(
            TOLERATED_HALF_LIVES * self.clock.half_life, self.clock.counts_seconds, QUORUM
        )
        self.router = Router(layout.blocks(self.classes), layout)

    cdef int check_time(self, double time) except -1 nogil:
        return self.clock.check(time)

    cdef int stage_label(self, const Value* label, bint learning) except -1 nogil:
        cdef Key key
        if label.kind == MISSING:
            return refuse("is missing")
        value_key(label, 0, &key, self.spelling, learning)
        cdef int32_t row = find(self.classes.table.keys, &key)
        if row == ABSENT and learning:
            row = self.classes.insert(&key)
            with gil:
                self.make_room()
        return row

    cdef int stage_record(self, object x, int mode) except -1:
        if not self.router.stage_record(x, mode):
            if not self.router.stage_record(flattened(x, self.ignored), mode):
                raise RuntimeError("the record changed while it was being read")
        return 0

    cdef int stage_row(self, Binding binding, Py_ssize_t row, int mode) except -1 nogil:
        return (<BatchRouter>binding).stage(row, mode)

    cdef Binding bind(self, Batch batch, bint only_scoring):
        return BatchRouter(self.router, batch, only_scoring)

    cdef Tiling plan_tiling(self, Binding binding, bint learning):
        if suits_sparse_tiling(<BatchRouter>binding, 2 if learning else self.classes.count):
            return SparseTiling(binding)
        return (<BatchRouter>binding).plan_tiling(learning)

    cdef int replay(self, Binding binding, Tile* tile) except -1 nogil:
        if self.reads_time or self.crowding.is_over_limit:
            return Core.replay(self, binding, tile)
        return (<BatchRouter>binding).replay(self.classes, tile)

    cdef int score(self, double* scores) except -1 nogil:
        cdef PyObject* block
        self.classes.log_priors(scores)
        for block in self.router.block_at[:self.router.block_count]:
            if (<Block>block).entry_count:
                (<Block>block).score(scores)
        return 0

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        cdef PyObject* block
        add_to_class(self.classes, label, weight)
        for block in self.router.block_at[:self.router.block_count]:
            if (<Block>block).entry_count:
                (<Block>block).add(label, weight)
        return 0

    cdef int learn(self, int32_t label, double weight, double time) except -1 nogil:
        if self.reads_time:
            self.add_fading(label, weight, time)
        else:
            self.add(label, weight)
        if self.crowding.is_over_limit:
            self.evict()
        return 0

    cdef int learn_guarded(
        self, int32_t label, double weight, double time, PyObject* source, Py_ssize_t row
    ) except -1 nogil:
        """Learn the staged record, whose time no one has judged. `source` is its dict or Binding.

        A record in doubt counts as of now. If its gap proves real, it gets the rest of its weight.
        """
        if time != time or self.trusts_times:
            return self.learn(label, weight, time)
        cdef double before = self.clock.now
        if self.clock.counts == TIME and self.guard.now != before:
            self.guard.follow(before)
        time = self.guard.in_own_unit(time)
        cdef Verdict verdict = self.guard.note(time)
        cdef double now = self.guard.now
        if verdict == REWOUND or time > now:
            with gil:
                if verdict == REWOUND:
                    self.classes.notices.add(REWOUND_CLOCK, before=before, now=now)
                    self.rewind(now)
                else:
                    rest = weight * (1 - exp2((now - time) / self.clock.half_life))
                    self.doubted.append(self.alone(label, rest, time, <object>source, row))
        self.learn(label, weight, min(time, now))
        if self.has_doubts or time > now:
            self.has_doubts = self.guard.suspect_count > 0
            if not self.has_doubts:
                with gil:
                    self.end_doubt()
        return 0

    cdef Engine alone(self, int32_t label, double weight, double time, source, Py_ssize_t row):
        """Make an engine that has learned only the staged record."""
        cdef Engine engine = self.empty()
        cdef Value value
        key = self.classes.table.keys[label]
        read_object(key, &value)
        label = engine.stage_label(&value, True)
        if isinstance(source, Binding):
            engine.stage_row(engine.bind((<Binding>source).batch, False), row, LEARNING)
        else:
            engine.stage_record(source, LEARNING)
        engine.learn(label, weight, time)
        return engine

    cdef int end_doubt(self) except -1:
        """The records that the clock has reached were right, and the others wrong."""
        cdef Engine engine
        doubted, self.doubted = self.doubted, []
        for engine in doubted:
            if engine.clock.now <= self.guard.now:
                self.merge(engine)
            else:
                self.classes.notices.add(WRONG_TIME, time=engine.clock.now, now=self.guard.now)
        return 0

    cdef int add_fading(self, int32_t label, double weight, double time) except -1 nogil:
        cdef bint is_first = self.clock.counts == NOTHING_YET
        cdef double before = self.clock.now, factor = self.clock.advance(time)
        if is_first and self.classes.table.live_rows:
            # The half-life was added by an edit: what was learned before it starts to fade now.
            factor = self.clock.worth(self.clock.now - (self.clock.counts == RECORDS))
        self.classes.unit = self.clock.worth(NAN)
        cdef double worth = self.clock.worth(time) if time < self.clock.now else self.classes.unit
        cdef double stored = max(weight * worth, 1e-300)
        if factor == 1:
            return self.add(label, stored)
        with gil:
            if factor < FADED and may_mean_days(self.clock) and ticks_per_second(time) == 1:
                if ticks_per_second(before) == 1:
                    # A Python variable here would have every call take the GIL, to release it.
                    self.classes.notices.add(
                        SHORT_HALF_LIFE, advice=unit_advice(self.clock.half_life)
                    )
            self.fade(factor, FADED * min(weight, 1.0))
            self.add(label, stored)
            return self.tidy()  # only now, as it moves the rows that the record was staged for

    cdef int evict(self) except -1 nogil:
        """Bring every feature back within its limit. True if rows may have moved."""
        cdef PyObject* block
        if not self.crowding.is_over_limit:
            return False
        with gil:
            self.crowding.is_over_limit = False
            for block in self.router.block_at[:self.router.block_count]:
                (<Block>block).evict()
            self.tidy()
        return True

    cdef int unlearn(self, int32_t label, double weight, double time) except -1:
        cdef Block block
        time = self.guard.in_own_unit(time)
        if self.reads_time and (self.clock.counts != TIME or not time <= self.clock.now):
            raise RecordError(
                "cannot unlearn from a model that forgets, except by the t that the record was "
                "learned with"
            )
        weight *= self.clock.worth(time)
        if not can_subtract(class_weights(self.classes)[label], weight):
            raise RecordError(
                f"cannot unlearn: the label {brief(self.classes.table.keys[label])} has not been "
                "learned with that much weight"
            )
        for block in self.router.blocks:
            block.check_removal(label, weight)
        for block in self.router.blocks:
            if block.entry_count:
                block.remove(label, weight)
        self.classes.table.take(label, 0, weight)
        if class_weights(self.classes)[label] == 0:
            for block in self.router.blocks:
                block.clear_class(label)
        self.tidy()
        return self.rollback()

    def relabel(
        self, int32_t old, int32_t new, double weight, double time, int64_t age, is_emptied=None
    ):
        """Move the staged record from one class to another, as if it had been learned in that.

        It was learned at `time`, and `age` records ago. What has since faded away or been evicted
        is left out. `is_emptied` says that it was its class's last, if the weights cannot.
        """
        cdef Block block
        time = min(time, self.clock.now) if self.clock.counts == TIME else self.clock.now - age
        weight = max(weight * self.clock.worth(time), 1e-300)
        for block in self.router.blocks:
            if block.entry_count and not can_remove(block, old, weight):
                keep_removable(block, old, weight)
        self.add(new, weight)
        for block in self.router.blocks:
            if block.entry_count and can_remove(block, old, weight):
                block.remove(old, weight)
        cdef double left = subtract(class_weights(self.classes)[old], weight)
        if left == 0 if is_emptied is None else is_emptied:
            self.classes.table.take(old, 0, INFINITY)
            for block in self.router.blocks:
                block.clear_class(old)
        else:
            class_weights(self.classes)[old] = max(left, 1e-300)
        self.tidy()
        self.rollback()

    cdef int rollback(self) except -1:
        cdef Block block
        cdef int32_t count = self.classes.count
        self.classes.trim()
        for block in self.router.blocks:
            block.trim()
            if self.classes.count != count:
                block.changed()
        return self.router.forget_routes()

    cdef int make_room(self) except -1:
        cdef Block block
        for block in self.router.blocks:
            block.make_room()
        return 0

    cdef int tidy(self) except -1:
        cdef Block block
        self.router.forget_routes()
        for block in self.router.blocks:
            block.tidy()
        return 0

    cdef int fade(self, double factor, double floor) except -1:
        cdef Block block
        self.classes.scale(factor)
        for block in self.router.blocks:
            block.scale(factor, floor)
        return 0

    def evict_at_limits(self, bint evicts):
        cdef Table table
        for block in self.router.blocks:
            for table in block.tables:
                table.crowding = self.crowding if evicts else None
        self.tidy()

    def rewind(self, double time):
        self.clock.rewind(time)
        self.classes.unit = self.clock.worth(NAN)

    def explain(self, x, labels_keep_up):
        cdef Block block
        priors = np.zeros(padded(self.classes.count + 1))
        cdef double[::1] view = priors
        self.stage_record(x, PREDICTING)
        self.classes.log_priors(&view[0])
        return priors, [
            share for block in self.router.blocks if block.entry_count for share in block.explain()
        ]

    def knows_any(self, x):
        """Return whether any value of the record would be scored."""
        cdef Block block
        self.stage_record(x, PREDICTING)
        for block in self.router.blocks:
            if block.entry_count and not block.counts_absence:
                return True
        return False

    def empty(self):
        return Engine(self.layout)

    def engines(self):
        return {"": self}

    def cell_count(self):
        keys = sum([len(table.keys) for block in self.router.blocks for table in block.tables])
        return keys * self.classes.count

    def begin_scoring(self, Py_ssize_t cells):
        """About `cells` values will be scored, and nothing learned, before `end_scoring`."""
        cdef Block block
        for block in self.router.blocks:
            block.begin_scoring(cells)

    def end_scoring(self):
        cdef Block block
        for block in self.router.blocks:
            block.end_scoring()

    def plan(self, Engine other not None):
        cdef Block block
        self.clock.check_merge(other.clock)
        self.router.check_kinds(other.router)
        if self.classes.total() + other.classes.total() > MAX_TOTAL_WEIGHT:
            raise MergeError("the total weight would be past the limit of 1e80")
        try:
            self.classes.plan(other.classes)
            self.make_room()
        except Refusal as refusal:
            raise MergeError(f"merging brings a label that {refusal}") from None
        for block, source in zip(self.router.blocks, other.router.blocks):
            block.plan(source)

    def absorb(self, Engine other not None):
        cdef Block block
        cdef double own_factor, factor
        cdef bint was_started = self.clock.counts != NOTHING_YET
        own_factor, factor = self.clock.merge(other.clock)
        self.classes.unit = self.clock.worth(NAN)
        # What was learned before an edit added the half-life counts as of now.
        if not was_started and self.classes.table.live_rows:
            own_factor = self.classes.unit
        if other.clock.counts == NOTHING_YET and other.classes.table.live_rows:
            factor = self.classes.unit
        if own_factor != 1:
            self.fade(own_factor, 0)
        self.classes.absorb(other.classes, factor)
        self.classes.notices.absorb(other.classes.notices)
        for block, source in zip(self.router.blocks, other.router.blocks):
            block.absorb(source, <int32_t*>self.classes.table.row_map.data, factor)
        if own_factor != 1 or factor != 1:
            self.fade(1, FADED * min(self.classes.total() / self.classes.unit, 1.0))
        if not self.evict():
            self.tidy()

    def restore_classes(self, clock):
        """Call once a snapshot's classes are in their table, and before its blocks are."""
        self.clock.restore(clock)
        self.classes.unit = self.clock.worth(NAN)
        self.classes.restored()
        if self.classes.total() > 1e90:
            raise ValueError("its class weights are out of range")
        self.make_room()

    def check_restored(self):
        self.router.check_kinds(self.router)


cdef bint can_remove(Block block, int32_t label, double weight) except -1:
    try:
        block.check_removal(label, weight)
    except RecordError:
        return False
    return True


cdef int keep_removable(Block block, int32_t label, double weight) except -1:
    """Unstage the entries that a class does not hold."""
    cdef Entry* entries = entries_of(block)
    cdef Entry first = entries[0]
    cdef Py_ssize_t count = block.entry_count, kept = 0
    cdef Entry entry
    for entry in entries[:count]:
        entries[0], block.entry_count = entry, 1  # Each is tried alone.
        if can_remove(block, label, weight):
            first = first if kept else entry
            entries[kept], kept = entry, kept + 1
    entries[0], block.entry_count = first, kept
    if kept and not can_remove(block, label, weight):
        block.entry_count = 0
    return 0
