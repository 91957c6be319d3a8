# Finds the records and cells of JSON Lines. Nested objects become columns named `outer.inner`.
#
# Arrow's reader refuses a whole batch for one bad line or one change of type, without saying where.


cdef enum:
    MAX_DEPTH = 32
    MAX_NAME_BYTES = 1024
    MOST_FAMILIAR = 2 * MAX_FIELDS


cdef struct Name:
    const uint8_t* text  # NULL inside a list, where no value is kept.
    Py_ssize_t length


cdef struct Field:
    int32_t start  # Of its name, in the scanner's `spellings`.
    int32_t length
    int32_t first_row
    int32_t last_row
    bint is_new


class Malformed(Exception):
    """The line being scanned is refused."""


class TooWide(Exception):
    """The line being scanned brings too many new names for this batch, and starts the next."""


cdef int malformed(const char* reason, int limit=0) except -1 with gil:
    raise Malformed(reason.decode().format(limit))


def scan_json(Scan scan not None, KeyTable familiar=None):
    """Fill the scan, and return the names of its columns.

    New names cut a batch short, so that the reader can act when they keep coming. Those in
    `familiar` are not new, and it gains this batch's.
    """
    cdef Scanner scanner = Scanner(scan, KeyTable() if familiar is None else familiar)
    while True:
        try:
            with nogil:
                scanner.scan_lines()
            break
        except Malformed as error:
            scanner.forget_line()
            scan.refuse(scanner.end, 0, str(error))
        except TooWide:
            scanner.forget_line()
            break
    scanner.note_names()
    return [scanner.name_of(column) for column in range(scan.width)]


@cython.final
cdef class Scanner:
    cdef Scan scan
    cdef const uint8_t* text
    cdef Py_ssize_t at, end
    cdef KeyTable columns, familiar
    cdef Buffer spellings
    cdef Py_ssize_t previous, spelled, new_names
    cdef Field fields[MAX_FIELDS]
    cdef int32_t successors[MAX_FIELDS + 1]  # By the previous column + 1: the next one last time.
    cdef uint8_t path[MAX_NAME_BYTES + 1]

    def __cinit__(self, Scan scan not None, KeyTable familiar not None):
        self.scan = scan
        self.text = scan.text
        self.columns, self.familiar, self.spellings = KeyTable(), familiar, Buffer()
        reserve(self.spellings, MAX_NAME_BYTES)

    cdef inline bint is_crowded(self) noexcept nogil:
        return self.scan.rows * self.new_names >= MAX_CELLS

    cdef int scan_lines(self) except -1 nogil:
        while self.scan.consumed < self.scan.size and self.scan.rows < MAX_ROWS:
            if self.is_crowded():
                break
            self.at, self.end, self.previous = self.scan.consumed, self.scan.line_end(), -1
            if self.end - self.at > self.scan.max_record:
                self.scan.refuse_oversized()
            elif self.end == self.scan.size and not self.scan.final:
                break
            elif self.peek() == 0 and self.at == self.end:
                self.scan.skip(self.end, 0)
            else:
                self.scan_record()
        return 0

    cdef int scan_record(self) except -1 nogil:
        if self.peek() != c'{':
            malformed("the record is not a JSON object")
        self.scan_object(0, 1, True)
        self.peek()
        if self.at < self.end:
            self.fail("the end of the line")
        self.scan.accept(self.end, 0)
        return 0

    cdef int forget_line(self) except -1:
        """Forget the columns that only the line being scanned has."""
        while self.scan.width and self.fields[self.scan.width - 1].first_row == self.scan.rows:
            self.columns.pop()
            self.scan.width -= 1
            self.spelled = self.fields[self.scan.width].start
            self.new_names -= self.fields[self.scan.width].is_new
        return 0

    cdef int note_names(self) except -1:
        cdef Key key
        cdef int32_t column
        if self.familiar.count + self.new_names > MOST_FAMILIAR:
            self.familiar.assign(self.columns)
            return 0
        for column in range(self.scan.width):
            if self.fields[column].is_new:
                self.columns.read(column, &key)
                self.familiar.append(&key)
        return 0

    cdef str name_of(self, int32_t column):
        cdef const Field* field = &self.fields[column]
        return PyUnicode_DecodeUTF8(
            <const char*>self.spellings.data + field.start, field.length, "replace"
        )

    cdef inline uint8_t peek(self) noexcept nogil:
        """The next byte that isn't a space, or 0 at the end of the line."""
        while self.at < self.end:
            if self.text[self.at] != c' ' and self.text[self.at] != c'\t':
                return self.text[self.at]
            self.at += 1
        return 0

    cdef inline bint take(self, uint8_t byte) noexcept nogil:
        if self.peek() != byte:
            return False
        self.at += 1
        return True

    cdef int fail(self, const char* expected) except -1 with gil:
        if self.at >= self.end:
            raise Malformed("invalid JSON: the line ends before its object does")
        byte = self.at - self.scan.consumed + 1
        raise Malformed(f"invalid JSON: expected {expected.decode()} at byte {byte}")

    cdef int scan_object(self, Py_ssize_t prefix, int depth, bint keep) except -1 nogil:
        """`prefix` is the length of the enclosing objects' names, which are in `path`."""
        cdef Py_ssize_t start, length
        cdef Name name = Name(NULL, 0)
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
                    malformed("a field's name is over the limit of {} bytes", MAX_NAME_BYTES)
                name = Name(self.scan.unescaped + start, length)
                if prefix:
                    memcpy(&self.path[prefix], name.text, length)
                    name = Name(&self.path[0], prefix + length)
            if not self.take(c':'):
                self.fail("':'")
            self.scan_value(name, depth)
            if self.take(c'}'):
                return 0
            if not self.take(c','):
                self.fail("',' or '}'")

    cdef int scan_list(self, int depth) except -1 nogil:
        self.at += 1
        if self.take(c']'):
            return 0
        while True:
            self.scan_value(Name(NULL, 0), depth)
            if self.take(c']'):
                return 0
            if not self.take(c','):
                self.fail("',' or ']'")

    cdef inline int scan_value(self, Name name, int depth) except -1 nogil:
        cdef bint keep = name.text != NULL
        cdef uint8_t first = self.peek()
        cdef Py_ssize_t start = self.at, end
        cdef Tag tag
        if (first == c'{' or first == c'[') and depth == MAX_DEPTH:
            malformed("the record is nested deeper than the limit of {} levels", MAX_DEPTH)
        if first == c'{':
            if keep:
                memmove(self.path, name.text, name.length)
                self.path[name.length] = c'.'
            return self.scan_object(name.length + 1, depth + 1, keep)
        if first == c'"':
            start, end, tag = start + 1, self.scan_string(keep), STRING
        elif first == c'[':
            self.scan_list(depth + 1)
            end, tag = self.at, LIST
        else:
            tag = <Tag>self.scan_literal()
            end = start if tag == ABSENT else self.at
        if keep:
            self.scan.add(self.column(name), start, end, tag)
        return 0

    cdef inline Py_ssize_t scan_string(self, bint keep) except -1 nogil:
        """Move past a string, and return where its unescaped text ends."""
        cdef Py_ssize_t start = self.at + 1, at = start
        cdef bint escaped = False
        while True:
            at = find_any(self.text, at, self.end, c'"', c'\\', c'\\')
            if at >= self.end or self.text[at] == c'"':
                break
            at, escaped = at + 2, True
        self.at = at + 1
        if at >= self.end:
            self.fail("a closing quote")
        return self.unescape(start, at, keep) if escaped else at

    cdef Py_ssize_t unescape(self, int32_t start, int32_t end, bint keep) except -1 with gil:
        cdef bytes plain
        try:
            written = PyUnicode_DecodeUTF8(<const char*>self.text + start, end + 1 - start, NULL)
            # Half of a surrogate pair, as a cut-off message leaves, becomes "?".
            plain = json.decoder.scanstring(written, 0, False)[0].encode(errors="replace")
        except ValueError:
            raise Malformed("invalid JSON: a string has a bad escape") from None
        if keep:  # Undoing an escape never lengthens the text.
            memcpy(self.scan.unescaped + start, <const char*>plain, len(plain))
        return start + len(plain)

    cdef inline int scan_literal(self) except -1 nogil:
        cdef uint8_t first = self.peek()
        self.at += first == c'-'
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
        return self.fail("a value")

    cdef inline bint take_digits(self) noexcept nogil:
        cdef Py_ssize_t start = self.at, at = start
        while at < self.end and c'0' <= self.text[at] <= c'9':
            at += 1
        self.at = at
        return at > start

    cdef inline bint take_any(self, uint8_t one, uint8_t other) noexcept nogil:
        if self.at < self.end and (self.text[self.at] == one or self.text[self.at] == other):
            self.at += 1
            return True
        return False

    cdef inline bint take_word(self, const char* word, Py_ssize_t length) noexcept nogil:
        if self.end - self.at < length or memcmp(self.text + self.at, word, length) != 0:
            return False
        self.at += length
        return True

    cdef inline int32_t column(self, Name name) except -1 nogil:
        """The column of that name. Records mostly repeat one order, so that is tried first."""
        cdef int32_t column = self.successors[self.previous + 1]
        cdef Field* field = &self.fields[column]
        if (
            column >= self.scan.width
            or field.length != name.length
            or memcmp(<const char*>self.spellings.data + field.start, name.text, name.length) != 0
        ):
            column = self.successors[self.previous + 1] = self.look_up(name.text, name.length)
        if self.fields[column].last_row == self.scan.rows:
            self.fail_twice(column)
        self.fields[column].last_row = self.scan.rows
        self.previous = column
        return column

    cdef int32_t look_up(self, const uint8_t* text, Py_ssize_t length) except -1 nogil:
        cdef Key key
        set_bytes(&key, BYTES_KEY, <const char*>text, length)
        set_owner(&key, 0)
        cdef int32_t column = find(self.columns, &key)
        if column >= 0:
            return column
        if self.scan.width == MAX_FIELDS or self.is_crowded():
            self.fail_too_wide()
        cdef bint is_new = find(self.familiar, &key) < 0
        reserve(self.spellings, self.spelled + length)
        memcpy(<char*>self.spellings.data + self.spelled, text, length)
        column = self.columns.append(&key)
        self.fields[column] = Field(self.spelled, length, self.scan.rows, -1, is_new)
        self.spelled += length
        self.new_names += is_new
        self.scan.width += 1
        return column

    cdef int fail_too_wide(self) except -1 with gil:
        if self.scan.rows:
            raise TooWide
        raise Malformed(f"the record has over {MAX_FIELDS:,} different fields")

    cdef int fail_twice(self, int32_t column) except -1 with gil:
        raise Malformed(f"the field {brief(self.name_of(column))} appears twice")
