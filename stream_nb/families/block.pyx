"""A block is the compiled side of a family: it puts values in cells, and scores the cells."""

from libc.math cimport INFINITY

from stream_nb.records.values cimport check_number
from stream_nb.stores.keys cimport ABSENT
from stream_nb.stores.tables cimport Store, is_live, locate as locate_in
from stream_nb.stores.vectors cimport padded

from collections import namedtuple

import numpy as np

from stream_nb.errors import MergeError, RecordError, Refusal, brief
from stream_nb.notices import Code

MAX_FEATURES = 1_000_000

TOO_MANY_FEATURES = Code(
    "feature limit",
    "{family} has passed its limit of {limit:,} features, so the rarest now make room for new "
    "ones, such as {newest!r}. If ids are being used as names, send them as values, or leave out "
    "the field that holds them with {option[ignore]} or Ignore()",
)
TOO_MANY_VALUES = Code(
    "value limit",
    "feature {subject!r} has passed its limit of {limit:,} {noun}, so the rarest now make room for "
    "new ones. To keep more, give it a family with a higher max_{noun}. If it is an id, leave it "
    "out with {about[ignore]} or Ignore()",
)
UNDERFLOW = Code(
    "underflow",
    "feature {subject!r} is skipped: its values are so near 0 that their squares underflow. "
    "Rescale it.",
)

# In an explanation, one word of a text feature.
Word = namedtuple("Word", ["feature", "word"])


def feature_table(str name, Store store):
    """Make a block's first table, which has a row for each feature."""
    return Table(
        name, store, MAX_FEATURES,
        "belongs to a feature past the limit of {limit}. Are ids being used as feature names?",
    )


def strongest(strengths, int n, names, values=None):
    """Return the `evidence` of each class's `n` greatest strengths above 0. All three go by row."""
    return [
        (label, names[row], None if values is None else values[row], float(column[row]))
        for label, column in enumerate(strengths.T)
        for row in np.argsort(-column, kind="stable")[:n].tolist() if column[row] > 0
    ]


def not_learned(name):
    return RecordError(
        f"cannot unlearn feature {brief(name)}: this class has not learned that value with that "
        "weight, or it has since faded or been rounded away",
        name,
    )


def warn_of_underflow(Classes classes, name):
    """This is found while scoring, after which no caller looks for notices."""
    classes.notices.add(UNDERFLOW, name)
    classes.notices.warn()


cdef int tell_of_limit(Block block, Table table, int32_t owner) except -1:
    keys, add = block.features.keys, block.classes.notices.add
    if table is block.features:
        family, newest = type(block.family).__name__, keys[len(keys) - 1]
        add(TOO_MANY_FEATURES, block.name, family=family, limit=table.limit, newest=newest)
    else:
        noun = "words" if block.family.has_words else "categories"
        add(TOO_MANY_VALUES, keys[owner], limit=table.limit, noun=noun)
    return 0


cdef class Block:
    """A block holds the statistics of one use of a family, for all of its features.

    A subclass calls `set_tables`, and writes `add` and `score`. Merging, forgetting and snapshots
    then work on the tables. Only one thread is ever inside a block, so it may keep caches.
    """

    def __cinit__(self, family, name, Classes classes not None):
        self.family, self.name, self.classes = family, name, classes
        self.entries, self.scratch = Buffer(), Buffer()
        self.tables = []
        self.plain_above = INFINITY

    def set_tables(self, *tables):
        self.tables = list(tables)
        self.features = self.names = tables[0]

    cdef int locate(self, Key* name, bint learning) except -1 nogil:
        """Return the row that `stage` will be given for this feature, or ABSENT."""
        return locate_in(self.features, name, learning)

    cdef int stage(self, int32_t row, const Value* value, bint learning) except -1 nogil:
        """Check a value that is not missing, even if `row` is ABSENT, and push its entries."""
        check_number(value)
        return push(self, row, 0, value.number) if row != ABSENT else 0

    cdef int finish(self, bint learning) except -1 nogil:
        return 0

    cdef int score(self, double* scores) except -1 nogil:
        """Add the entries' log-likelihood to each class's score. Empty rows must add nothing.

        `scores` has padded(classes) places. What goes to a class with no weight is ignored.
        """
        return 0

    cdef int add(self, int32_t label, double weight) except -1 nogil:
        """Learn the entries. The weight is above 0, and is in stored units."""
        return 0

    cdef int check_removal(self, int32_t label, double weight) except -1:
        if self.entry_count:
            raise RecordError(f"{type(self.family).__name__} cannot unlearn")
        return 0

    cdef int remove(self, int32_t label, double weight) except -1:
        return 0

    cdef object name_of(self, const Entry* entry):
        return self.features.keys[entry.row]

    cdef object explained_as(self, const Entry* entry):
        return self.name_of(entry)

    cdef list explain(self):
        """Return (name, share for each class) pairs that add up to `score`: here, one an entry."""
        cdef Py_ssize_t count = self.entry_count, i
        cdef double[::1] view
        shares = []
        self.entry_count = 1
        for i in range(count):
            entries_of(self)[0] = entries_of(self)[i]
            view = share = np.zeros(padded(self.classes.count))
            self.score(&view[0])
            shares.append((self.explained_as(entries_of(self)), share))
        self.entry_count = 0
        return shares

    cdef int changed(self) except -1:
        """The tables or the classes changed, other than through `add` and `remove`."""
        return 0

    cdef int make_room(self) except -1:
        cdef Table table
        for table in self.tables:
            table.store.resize(0, self.classes.count)
        return self.changed()

    cdef int trim(self) except -1:
        cdef Table table
        cdef bint trimmed = False
        for table in self.tables:
            trimmed |= table.trim()
        if trimmed:
            self.changed()
        return trimmed

    cdef int tidy(self) except -1:
        """Give back the rows that were emptied, if they are a feature's, are many, or faded."""
        cdef Table table
        cdef bint worthwhile = False
        for table in self.tables:
            # Eviction goes by the order of rows, which must then be as after a reload.
            is_strict = table is self.features or self.classes.forgets or table.crowding is not None
            worthwhile |= table.keys.count > table.live_rows * (1 if is_strict else 2)
        if worthwhile:
            self.features.compact(NULL)
            for table in self.tables[1:]:
                table.compact(<int32_t*>self.features.row_map.data)
            self.changed()
        return worthwhile

    cdef int evict(self) except -1:
        """Bring each table back within its limit. `tidy` then gives back the rows."""
        cdef Table table
        for table in self.tables:
            owners = table.evict()
            for owner in owners:
                tell_of_limit(self, table, owner)
            if owners:
                self.evicted(table, owners)
        return 0

    cdef int evicted(self, Table table, list owners) except -1:
        """These owners have lost rows of a table. Mend whatever depended on them."""
        return 0

    cdef int scale(self, double factor, double floor) except -1:
        cdef Table table
        for table in self.tables:
            table.scale(factor, floor)
        return self.changed()

    cdef int clear_class(self, int32_t label) except -1:
        cdef Table table
        for table in self.tables:
            table.clear_class(label)
        return self.changed()

    cdef int plan(self, Block other) except -1:
        """Do the half of a merge that can fail. It adds only empty rows."""
        cdef Table table
        for table, source in zip(self.tables, other.tables):
            try:
                table.plan(
                    source, NULL if table is self.features else <int32_t*>self.features.row_map.data
                )
            except Refusal as refusal:
                name = self.name if table is self.features else (
                    self.features.keys[table.crowded_owner]
                )
                message = f"merging {brief(name)} brings a value that {refusal}"
                raise MergeError(message, name) from None
        return 0

    cdef int absorb(self, Block other, const int32_t* class_map, double factor) except -1:
        cdef Table table
        for table, source in zip(self.tables, other.tables):
            table.absorb(source, class_map, other.classes.count, factor)
        return self.changed()

    cdef int begin_scoring(self, Py_ssize_t cells) except -1:
        """About `cells` values will be scored, and nothing learned, before `end_scoring`."""
        return 0

    cdef int end_scoring(self) except -1:
        return 0

    cdef bint takes_tiles(self, const Cells* cells, bint learning) noexcept:
        return False

    cdef int add_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        """Learn a tile. The block is a private one, so this may refuse midway."""
        return 0

    cdef int score_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        return 0

    cdef int stage_tile(self, Tiled* tiled, Py_ssize_t count, Tile* tile) except -1 nogil:
        """Cut a tile short before the first record that `replay_tile` cannot take. Add no row."""
        tile.count = 0
        return 0

    cdef int replay_tile(self, Tiled* tiled, Py_ssize_t count, const Tile* tile) except -1 nogil:
        """Score and then add each staged record, to the same bits as `score` and `add` would."""
        return 0

    def saved_tables(self):
        """Return the tables as a snapshot holds them. Loading fills them and calls `restored`."""
        return self.tables

    def restored(self, tables):
        """Take up the tables of a snapshot. Raise ValueError if they cannot belong together."""
        self.changed()

    @property
    def has_former_spellings(self):
        """It may hold words as release 0.1 spelled them. A snapshot keeps this."""
        return False

    def look_for_former_spellings(self):
        pass

    def feature_names(self):
        """Return the names that `describe` knows."""
        if self.features is None:
            return []
        cdef int32_t row
        return [
            self.features.keys[row] for row in range(self.features.keys.count)
            if is_live(self.features, row)
        ]

    def describe(self, name):
        """Return what was learned of one feature, as dicts whose "label" is a class's row."""
        return []

    def excerpt(self, name, labels, top):
        """Return the rows of `describe`, and how many values they leave out.

        Only these classes' rows are needed, and only the `top` commonest values unless it is None.
        """
        return self.describe(name), 0

    def evidence(self, int n):
        """Return up to `n` (class's row, feature, value, strength) for each class."""
        return []


include "ignore/block.pxi"
