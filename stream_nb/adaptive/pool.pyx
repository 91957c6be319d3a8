"""A core that learns a stream in several engines, and answers with their views pooled."""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN, exp, fabs, log, log1p, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy, memset, strlen

from stream_nb.engine.core cimport LEARNING, PREDICTING, Binding, Core, Lock
from stream_nb.engine.engine cimport TIME, Engine
from stream_nb.families.binned_blocks cimport HistogramBlock
from stream_nb.families.block cimport Block, Entry, entries_of, push
from stream_nb.families.count_blocks cimport CountBlock, Counted, has_breaks
from stream_nb.records.buffer cimport Buffer, reserve
from stream_nb.records.columnar cimport Batch, Tile
from stream_nb.records.values cimport (
    BROKEN_TEXT, INTEGER, SEQUENCE, TEXT, TOKENS, Value, set_integer, set_real,
)
from stream_nb.stores.classes cimport Classes, class_weights
from stream_nb.stores.keys cimport (
    ABSENT, AS_TAGGED, BYTES_KEY, TEXT_KEY, Key, KeyTable, find, hash_to_bucket, object_key,
    owner_of, set_bytes, set_owner, stir,
)
from stream_nb.stores.tables cimport (
    Moment, Store, Sums, Table, cell_at, full_row, is_live, locate, mark_live, subtract,
)
from stream_nb.stores.vectors cimport (
    PREFETCH, ROUNDER, Bits, doubles, inlined, padded, take_exps, take_logs, vector_loop,
)

from _thread import start_new_thread
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

import numpy as np

from stream_nb.errors import RecordError, Refusal
from stream_nb.families import Categorical, Text
from stream_nb.families.block import Word, feature_table
from stream_nb.families.family import Family
from stream_nb.stores.spelling import portable_spelling, unspell

include "weights.pxi"
include "blend.pxi"
include "record.pxi"
include "terms.pxi"
include "mixer.pxi"
include "promptness.pxi"
include "strings.pxi"
include "corrections.pxi"
include "members.pxi"
include "views.pxi"
include "patterns.pxi"
include "replay.pxi"


cdef enum Caller:
    # Who staged the record, which decides between a live answer and a steady one.
    BARE_LOOP, SCORING_BATCH, LIVE_STREAM, STALLED_STREAM

cdef enum Views:
    NO_VIEWS, LASTING_VIEWS, ALL_VIEWS


@cython.final
cdef class Pool(Core):
    """It always evicts at limits, as it has no schema in which to declare an id."""

    cdef readonly Engine plain
    cdef readonly list views
    cdef object recipe
    cdef dict features, members
    cdef bint forgets
    cdef Record record
    cdef Mixer mixer
    cdef Team everyone
    cdef Replayer replayer
    cdef Views mixed  # those whose terms for the traced record the mixer holds, up to date
    cdef bint is_traced  # the staged record is
    cdef Caller caller
    cdef Promptness promptness
    # What `review` was told of the record that is learned next.
    cdef double delay
    cdef double forecasts[FORECASTS]
    cdef bint has_forecasts

    def __cinit__(self, recipe, dict features not None, bint forgets=True):
        """`recipe` makes the engines and the views: see recipe.py."""
        self.recipe, self.features, self.forgets = recipe, features, forgets
        self.plain, self.members = recipe.plain_engine(features), recipe.members(forgets)
        self.classes, self.ignored = self.plain.classes, self.plain.ignored
        self.record, self.mixer, self.views = Record(self.plain), Mixer(forgets), []
        self.forecast_count, self.promptness = FORECASTS, Promptness()
        for name, use in recipe.views(self.record, self.members).items():
            use.view.join(name, use, self.mixer, self.record)
            self.views.append(use.view)
        self.everyone = Team(self.record, list(self.members.values()), self.views)
        self.replayer = Replayer(self.everyone, self.mixer)

    cdef int stage_label(self, const Value* label, bint learning) except -1 nogil:
        return self.plain.stage_label(label, learning)

    cdef int stage_record(self, object x, int mode) except -1:
        self.caller, self.is_traced = BARE_LOOP, False
        return self.plain.stage_record(x, mode)

    cdef int stage_row(self, Binding binding, Py_ssize_t row, int mode) except -1 nogil:
        self.is_traced = False
        return self.plain.stage_row(binding, row, mode)

    cdef Binding bind(self, Batch batch, bint only_scoring):
        self.caller = SCORING_BATCH if only_scoring else BARE_LOOP
        return self.plain.bind(batch, only_scoring)

    cdef int rollback(self) except -1:
        self.mixed, self.delay = NO_VIEWS, 0
        return self.plain.rollback()

    cdef void announce(self, bint labels_keep_up) noexcept nogil:
        self.caller = LIVE_STREAM if labels_keep_up else STALLED_STREAM

    cdef int trace(self) except -1 nogil:
        """Collect the staged record. Its terms are kept if it was just predicted, as is usual."""
        cdef Views mixed = self.mixed
        if self.is_traced:
            return 0
        self.mixed = NO_VIEWS
        self.record.collect()
        if self.record.retrace():
            self.mixed = mixed
        self.is_traced = True
        return 0

    cdef bint answers_steady(self) noexcept nogil:
        """Decide for the traced record. In a bare loop, that counts as a question."""
        cdef bint is_prompt = self.caller == LIVE_STREAM
        if self.caller == BARE_LOOP:
            is_prompt = self.promptness.see_question(self.record)
        return self.mixer.has_steady_answer() and not is_prompt

    cdef int mix(self, Views needed) except -1 nogil:
        cdef bint skips_recent = needed == LASTING_VIEWS or self.mixer.is_resting
        cdef void* view
        if self.mixed >= needed:
            return 0
        self.mixed = NO_VIEWS
        self.mixer.begin(self.classes)
        self.record.measure(self.mixer.classes)
        for view in (<void**>self.everyone.view_pointers.data)[:self.everyone.view_count]:
            if not ((<View>view).forgets and skips_recent):
                (<View>view).contribute()
        self.mixer.finish()
        self.mixed = ALL_VIEWS if self.mixer.is_resting else needed
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        cdef Py_ssize_t label
        self.trace()
        cdef bint is_steady = self.answers_steady()
        # A stream keeps every set's forecast, to judge it by when the label comes.
        self.mix(LASTING_VIEWS if is_steady and self.caller != STALLED_STREAM else ALL_VIEWS)
        self.mixer.write_scores(scores, is_steady)
        for label in range(self.mixer.classes, self.classes.count):
            scores[label] = -INFINITY
        return 0

    cdef int write_forecasts(self, double* forecasts) except -1 nogil:
        cdef const double* chances = self.mixer.probabilities()
        cdef Py_ssize_t count = self.classes.count, i, label
        memset(forecasts, 0, FORECASTS * count * sizeof(double))
        for i in range(FORECASTS):
            for label in range(self.mixer.classes):
                forecasts[i * count + label] = chances[label * SETS + QUICK + i]
        return 0

    cdef int review(self, const double* forecasts, double delay) except -1 nogil:
        self.delay, self.has_forecasts = delay, forecasts != NULL
        if forecasts:
            memcpy(self.forecasts, forecasts, sizeof(self.forecasts))
        return 0

    cdef void learn_weights(self, int32_t label, double weight) noexcept nogil:
        cdef const double* chances = self.mixer.probabilities() + label * SETS + QUICK
        if self.delay:
            chances = &self.forecasts[0] if self.has_forecasts else NULL
        self.mixer.blend.see_losses(chances, self.delay, weight)
        if not self.delay:
            self.mixer.follow_frequencies(label, NAN, weight)
        elif self.has_forecasts:
            self.mixer.follow_frequencies(label, self.forecasts[ANSWER - QUICK], weight)
        self.mixer.learn(label, weight)

    cdef int learn(self, int32_t label, double weight, double time) except -1 nogil:
        cdef int32_t known = learned_rows(self.classes)
        self.trace()
        self.promptness.see_label(self.record)
        if known:
            self.mix(ALL_VIEWS)
        # Until a class comes back after another, the data may be sorted by class. That would teach
        # the weights only to expect the last label again.
        if label < (known if self.mixer.has_learned() else known - 1):
            self.learn_weights(label, weight)
        self.mixed, self.delay = NO_VIEWS, 0
        self.plain.add(label, weight)
        self.everyone.learn(label, weight, known)
        self.is_traced = False
        self.record.serial += 1
        self.plain.evict()  # only now, as it moves the rows that the record was staged for
        return 0

    cdef bint may_replay(self) noexcept nogil:
        """Whether each answer will be live, and each label will teach the weights."""
        return (
            self.caller == LIVE_STREAM and not self.promptness.has_question
            and not self.mixer.is_quick_alone and self.classes.table.live_rows == self.classes.count
        )

    cdef Py_ssize_t most_replayed(self) noexcept nogil:
        """Long tiles keep the second thread busy."""
        return TILE_SCORES // self.classes.count + 32

    cdef int replay(self, Binding binding, Tile* tile) except -1 nogil:
        if not (tile.count and self.may_replay()):
            return Core.replay(self, binding, tile)
        self.mixed, self.is_traced, self.delay = NO_VIEWS, False, 0
        with gil:
            self.replay_logs(binding, tile)
        self.plain.evict()
        return 0

    cdef int replay_logs(self, Binding binding, Tile* tile) except -1:
        cdef Py_ssize_t row
        cdef Log part
        try:
            for part in self.replayer.begin(binding, tile):
                self.replayer.gather_terms(part)
                with nogil:
                    for row in range(part.first, part.first + part.count):
                        self.replayer.mix(row)
                        self.mixer.write_scores(tile.scores + row * self.classes.count, False)
                        self.learn_weights(tile.labels[row], 1)
        finally:
            self.replayer.end()
        return 0

    cdef int unlearn(self, int32_t label, double weight, double time) except -1:
        raise RecordError(
            "AdaptiveBayes cannot unlearn: every later record has built on the pooling weights"
        )

    def relabel(self, int32_t old, int32_t new, double weight, double time, int64_t age):
        """As for an engine. The pooling weights and the patterns keep what they made of it."""
        cdef bint is_emptied = subtract(class_weights(self.classes)[old], weight) == 0
        cdef Member member
        self.trace()
        self.record.serial += 1
        for member in self.members.values():
            if member.prepare(self.record, new):
                member.engine.relabel(old, new, weight, NAN, age, is_emptied)
        self.plain.relabel(old, new, weight, NAN, age, is_emptied)
        self.mixed, self.mixer.classes = NO_VIEWS, 0  # A class's row may now go to another.
        self.is_traced = False

    def explain(self, x, labels_keep_up):
        self.stage_record(x, PREDICTING)
        if labels_keep_up is not None:
            self.announce(labels_keep_up)
        if self.classes.table.live_rows == 0:
            return [], []
        self.trace()
        self.mixed, self.mixer.shows_steady = NO_VIEWS, self.answers_steady()
        try:
            return self.share_out(x)
        finally:
            self.mixer.shows_steady = False

    cdef tuple share_out(self, x):
        self.mixer.begin(self.classes)
        self.record.measure(self.mixer.classes)
        labels = [self.classes.table.keys[row] for row in range(self.mixer.classes)]
        priors = np.array([self.mixer.weight(LABEL, label) for label in labels])
        shares = []
        for view in self.views:
            shares += view.explain()
            self.stage_record(x, PREDICTING)  # a block uses up its entries to explain them
        priors += sum([share for name, share in shares if name is PRIOR])
        return priors, [(name, share) for name, share in shares if name is not PRIOR]

    def empty(self):
        return Pool(self.recipe, self.features, self.forgets)

    def engines(self):
        return {"plain": self.plain} | {name: each.engine for name, each in self.members.items()}

    def state(self):
        return self.mixer.state()

    def edited_state(self, dict labels, dropped):
        return edited(self.state(), labels, dropped)

    def restore(self, state):
        self.mixer.restore(state)
        for name, member in self.members.items():
            member.check_restored(name, self.record)

    def plan(self, Pool other not None):
        """The members hold only what the plain engine took, so only it can meet a conflict."""
        self.plain.plan(other.plain)

    def absorb(self, Pool other not None):
        cdef Member member
        self.mixed, self.promptness = NO_VIEWS, Promptness()
        self.plain.absorb(other.plain)
        self.mixer.absorb(other.mixer)
        for name, member in self.members.items():
            if member.fits(self.record, self.classes.count):
                member.engine.merge(other.members[name].engine)
            else:
                member.drop()
