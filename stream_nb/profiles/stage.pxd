cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t

from stream_nb.records.buffer cimport Buffer
from stream_nb.stores.keys cimport Key, KeyTable


cdef enum:
    # These bound the cost of an event, however many classes and columns there are.
    HALF_LIVES = 4
    TRACKED_CLASSES = 3  # by one entity: those that it has had most of lately
    MOST_NUMBERS = 4
    MOST_CATEGORIES = 16
    # The owners of keys: all events together, the cross, and then each categorical column.
    EVERY_EVENT = 0
    CROSS = 1
    FIRST_CATEGORY = 2
    OWNERS = FIRST_CATEGORY + MOST_CATEGORIES
    COHORTS = 8
    TIMED_CLASSES = 16


ctypedef struct Spread:
    float weight
    float mean
    float m2


ctypedef struct Profile:
    # What is known of one entity. Each count is as of the time above it, and fades from there.
    double seen_at
    float events[2]
    Spread numbers[MOST_NUMBERS]
    double labelled_at
    float labels[HALF_LIVES]
    float counts[TRACKED_CLASSES][HALF_LIVES]
    int16_t classes[TRACKED_CLASSES]
    # The current run of equal labels.
    int16_t run_class
    float run_length
    double run_since


ctypedef struct Signal:
    int16_t kind
    int16_t label  # the class that it speaks of, or ANY_CLASS
    int16_t level  # standardised, in 4,096ths


ctypedef struct Pace:
    # The stream's own scales of time, and how its labels keep up.
    double now
    double second  # in the unit of the times, or 0 if they are not timestamps
    double events
    double labels
    double step  # the mean time between events
    double log_delay  # the mean log of a label's delay
    double wait  # the mean number of events that pass before a label comes
    double quiet  # events since the last label


ctypedef struct Trust:
    double lead  # of the corrected answers over the model's own
    double starts[COHORTS]  # the number of each cohort's first event
    double gains[COHORTS]  # that do not count yet
    double waits[TIMED_CLASSES]  # the events that usually pass before a class's label comes


@cython.final
cdef class Fields:
    cdef readonly list categories, numbers
    cdef dict few_values
    cdef set met
    cdef dict flat
    cdef object role_of
    cdef Buffer scratch
    cdef Key keys[OWNERS]
    cdef int key_count
    cdef double values[MOST_NUMBERS]
    cdef unsigned char cross[MOST_CATEGORIES + MOST_NUMBERS]

    cdef int read(self, dict features, bint learning) except -1
    cdef int meet(self, dict features) except -1
    cdef int add_to_cross(self, int place, object name, object value, bint learning) except -1


@cython.final
cdef class Entities:
    cdef readonly KeyTable keys
    cdef Buffer profiles
    cdef readonly Py_ssize_t most

    cdef Profile* find(self, const Key* key) noexcept
    cdef Profile* claim(self, const Key* key) except NULL


@cython.final
cdef class Correction:
    cdef Buffer scales, weights

    cdef int16_t standardised(self, int kind, int label, double value, bint learning) noexcept
    cdef void add(self, Signal signal, double* scores, int classes) noexcept
    cdef void descend(self, Signal signal, const double* errors, int classes) noexcept


@cython.final
cdef class Profiles:
    cdef readonly Fields fields
    cdef readonly Entities entities
    cdef Correction correction
    cdef Pace pace
    cdef double half_lives[HALF_LIVES]
    cdef Trust trust
    cdef int32_t birth  # which tells its notes from those of any profiles before it
    cdef Buffer priors, signals, scores
    cdef int signal_count
    cdef bint is_observing

    cdef bytes answer(
        self, dict features, double time, double* probabilities, int classes, bint is_kept
    )
    cdef int learn(self, dict features, double time, bytes note, int label, double now) except -1
