"""Finds the records and cells of JSON Lines. Nested objects become columns named `outer.inner`.

Arrow's reader refuses a whole block for one bad line or one change of type, without saying where.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp, memcpy

import json

import numpy as np

from stream_nb.errors import brief
from stream_nb.sources.grid import MAX_COLUMNS

from stream_nb.sources.grid cimport ABSENT, LIST, LITERAL, STRING, Grid, Tag

cdef enum:
    MAX_DEPTH = 32
    MAX_NAME_BYTES = 1024


class Malformed(Exception):
    """The line being scanned is refused."""


def scan_json(Grid grid not None):
    """Fill the grid, and return the names of its columns."""
    cdef Scanner scanner = Scanner(grid)
    cdef Py_ssize_t end
    while grid.has_room():
        end = grid.line_end()
        if end - grid.consumed > grid.max_record:
            grid.refuse_oversized()
        elif end == grid.size and not grid.final:
            break
        else:
            scanner.scan_line(end)
    return [name.decode(errors="replace") for name in scanner.names]


@cython.final
cdef class Scanner:
    cdef Grid grid
    cdef const uint8_t* text
    cdef Py_ssize_t at, end
    cdef list names
    cdef dict columns
    cdef Py_ssize_t previous
    cdef int32_t[::1] successors  # By the previous column + 1: the column that came next last time.
    cdef int32_t[::1] last_rows
    cdef uint8_t path[MAX_NAME_BYTES + 1]

    def __cinit__(self, Grid grid not None):
        self.grid = grid
        self.text = grid.text
        self.names = []
        self.columns = {}
        self.successors = np.zeros(MAX_COLUMNS + 1, np.int32)
        self.last_rows = np.full(MAX_COLUMNS, -1, np.int32)

    cdef int scan_line(self, Py_ssize_t end) except -1:
        self.at = self.grid.consumed
        self.end = end
        self.previous = -1
        if self.peek() == 0 and self.at == end:
            self.grid.skip(end, 0)
            return 0
        try:
            if self.peek() != c'{':
                raise Malformed(
                    "the line is not a JSON object; JSON Lines has one object on each line "
                    "(`jq -c '.[]'` makes that from an array)"
                )
            self.scan_object(0, 1, True)
            self.peek()
            if self.at < end:
                self.fail("the end of the line")
        except Malformed as error:
            while self.names and self.first_seen_here():
                del self.columns[self.names.pop()]
                self.grid.width -= 1
            return self.grid.refuse(end, 0, str(error))
        self.grid.accept(end, 0)
        return 0

    cdef bint first_seen_here(self) except -1:
        return self.columns[self.names[self.grid.width - 1]][1] == self.grid.rows

    cdef inline uint8_t peek(self) noexcept:
        """The next byte that isn't a space, or 0 at the end of the line."""
        while self.at < self.end:
            if self.text[self.at] != c' ' and self.text[self.at] != c'\t':
                return self.text[self.at]
            self.at += 1
        return 0

    cdef inline bint take(self, uint8_t byte) noexcept:
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef int fail(self, str expected) except -1:
        if self.at >= self.end:
            raise Malformed("invalid JSON: the line ends before its object does")
        raise Malformed(
            f"invalid JSON: expected {expected} at byte {self.at - self.grid.consumed + 1}"
        )

    cdef int scan_object(self, Py_ssize_t prefix, int depth, bint keep) except -1:
        cdef Py_ssize_t start, length = 0
        self.at += 1
        if self.take(c'}'):
            return 0
        while True:
            if self.peek() != c'"':
                self.fail("a name in double quotes")
            start = self.at + 1
            length = self.scan_string(keep) - start
            if keep:
                if prefix + length > MAX_NAME_BYTES:
                    raise Malformed(f"a field's name is over the limit of {MAX_NAME_BYTES} bytes")
                memcpy(&self.path[prefix], self.grid.unescaped + start, length)
            if not self.take(c':'):
                self.fail("':'")
            self.scan_value(prefix + length if keep else 0, depth, keep)
            if self.take(c'}'):
                return 0
            if not self.take(c','):
                self.fail("',' or '}'")

    cdef int scan_list(self, int depth) except -1:
        self.at += 1
        if self.take(c']'):
            return 0
        while True:
            self.scan_value(0, depth, False)
            if self.take(c']'):
                return 0
            if not self.take(c','):
                self.fail("',' or ']'")

    cdef int scan_value(self, Py_ssize_t name_length, int depth, bint keep) except -1:
        cdef uint8_t first = self.peek()
        cdef Py_ssize_t start = self.at, end
        cdef Tag tag
        if (first == c'{' or first == c'[') and depth == MAX_DEPTH:
            raise Malformed(f"the record is nested deeper than the limit of {MAX_DEPTH} levels")
        if first == c'{':
            self.path[name_length if keep else MAX_NAME_BYTES] = c'.'
            return self.scan_object(name_length + 1, depth + 1, keep)
        if first == c'"':
            start, end, tag = start + 1, self.scan_string(keep), STRING
        elif first == c'[':
            self.scan_list(depth + 1)
            end, tag = self.at, LIST
        else:
            tag = self.scan_literal()
            end = start if tag == ABSENT else self.at
        if keep:
            self.grid.add(self.column(name_length), start, end, tag)
        return 0

    cdef Py_ssize_t scan_string(self, bint keep) except -1:
        """Move past a string, and return where its unescaped text ends."""
        cdef Py_ssize_t start = self.at + 1, at = start
        cdef bint escaped = False
        while at < self.end and self.text[at] != c'"':
            if self.text[at] == c'\\':
                escaped = True
                at += 1
            at += 1
        self.at = at + 1
        if at >= self.end:
            self.fail("a closing quote")
        return self.unescape(start, at, keep) if escaped else at

    cdef Py_ssize_t unescape(self, Py_ssize_t start, Py_ssize_t end, bint keep) except -1:
        cdef bytes plain
        try:
            written = PyUnicode_DecodeUTF8(<const char*>self.text + start, end + 1 - start, NULL)
            # Half of a surrogate pair, as a cut-off message leaves, becomes "?".
            plain = json.decoder.scanstring(written, 0, False)[0].encode(errors="replace")
        except ValueError:
            raise Malformed("invalid JSON: a string has a bad escape") from None
        if keep:  # Undoing an escape never lengthens the text.
            memcpy(self.grid.unescaped + start, <const char*>plain, len(plain))
        return start + len(plain)

    cdef Tag scan_literal(self) except *:
        cdef uint8_t first = self.peek()
        if first == c'-':
            self.at += 1
        if self.take_digits():
            if self.take_any(c'.', c'.') and not self.take_digits():
                self.fail("a digit")
            if self.take_any(c'e', c'E'):
                self.take_any(c'+', c'-')
                if not self.take_digits():
                    self.fail("a digit")
            return LITERAL
        # Python's json module writes NaN and Infinity.
        if self.take_word("Infinity", 8):
            return LITERAL
        if first != c'-':
            if self.take_word("true", 4) or self.take_word("false", 5):
                return LITERAL
            if self.take_word("null", 4) or self.take_word("NaN", 3):
                return ABSENT
        self.fail("a value")

    cdef inline bint take_digits(self) noexcept:
        cdef Py_ssize_t start = self.at, at = start
        while at < self.end and c'0' <= self.text[at] <= c'9':
            at += 1
        self.at = at
        return at > start

    cdef inline bint take_any(self, uint8_t one, uint8_t other) noexcept:
        if self.at < self.end and (self.text[self.at] == one or self.text[self.at] == other):
            self.at += 1
            return True
        return False

    cdef inline bint take_word(self, const char* word, Py_ssize_t length) noexcept:
        if self.end - self.at < length or memcmp(self.text + self.at, word, length) != 0:
            return False
        self.at += length
        return True

    cdef Py_ssize_t column(self, Py_ssize_t length) except -1:
        """The column named by the path. Records mostly repeat one order, so that is tried first."""
        cdef Py_ssize_t column = self.successors[self.previous + 1]
        cdef bytes name = self.names[column] if column < self.grid.width else None
        if name is None or len(name) != length or memcmp(<const char*>name, self.path, length):
            name = self.path[:length]
            if name not in self.columns:
                if self.grid.width == self.last_rows.shape[0]:
                    raise Malformed(f"the records have over {MAX_COLUMNS:,} different fields")
                self.columns[name] = (self.grid.width, self.grid.rows)
                self.names.append(name)
                self.last_rows[self.grid.width] = -1
                self.grid.width += 1
            column = self.columns[name][0]
            self.successors[self.previous + 1] = column
        if self.last_rows[column] == self.grid.rows:
            raise Malformed(f"the field {brief(name.decode(errors='replace'))} appears twice")
        self.last_rows[column] = self.grid.rows
        self.previous = column
        return column
