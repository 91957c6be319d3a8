# Finds the records and cells of CSV text.
#
# Arrow's reader gives neither the line nor the byte offset of a record, and a checkpoint and an
# error message need both.

# Tables with these delimiters are often written with no quoting at all.
BARE_DELIMITERS = "\t|"


cdef enum Quotes:
    DOUBLE      # "say ""yes"""
    BACKSLASH   # "say \"yes\"", as Spark writes
    NONE        # say "yes"


cdef enum Ending:
    COMPLETE
    CUT_SHORT
    STRAY_QUOTE


cdef struct Dialect:
    uint8_t delimiter
    Quotes quotes
    bint is_guessed
    bint may_be_bare
    bint keeps_empty
    Py_ssize_t named  # The columns up to the last that has a name. A record may stop there.
    const char* header
    Py_ssize_t header_length


cdef struct Cursor:
    Py_ssize_t at
    Py_ssize_t limit
    Py_ssize_t inner_lines
    Py_ssize_t fields
    Py_ssize_t last_filled
    uint8_t delimiter
    Quotes quotes
    Ending ending
    bint has_quotation  # Whether a field begins with a quote, and goes on after the next.


def scan_csv(Scan scan not None, header, quotes, bint keeps_empty=False):
    """Fill the scan with the records below a header. Blank lines and repeated headers are skipped.

    So is a row of empty cells, unless it `keeps_empty` ones.
    Without `quotes` they are doubled, unless a record makes sense only in another way.
    """
    cdef bytes text = header.text.encode()
    cdef Py_ssize_t named = len(header.names)
    while named and not header.names[named - 1]:
        named -= 1
    cdef Quotes style = {"double": DOUBLE, "backslash": BACKSLASH, "none": NONE}[quotes or "double"]
    cdef Dialect dialect = Dialect(
        delimiter=ord(header.delimiter),
        quotes=style,
        is_guessed=quotes is None,
        may_be_bare=header.delimiter in BARE_DELIMITERS,
        keeps_empty=keeps_empty,
        named=named,
        header=text,
        header_length=len(text),
    )
    scan.width = len(header.names)
    with nogil:
        scan_records(scan, &dialect)


cdef int scan_records(Scan scan, const Dialect* dialect) except -1 nogil:
    cdef Cursor cursor
    while scan.has_room():
        scan_record(scan, &cursor, dialect.delimiter, dialect.quotes)
        if dialect.is_guessed and (cursor.inner_lines or not is_clean(scan, dialect, &cursor)):
            try_other_quotes(scan, dialect, &cursor)
        if is_oversized(scan, &cursor):
            restore_text(scan, &cursor)
            scan.refuse_oversized()
        elif is_unfinished(scan, &cursor):
            break
        elif cursor.ending != COMPLETE:
            refuse_quote(scan, &cursor)
        elif is_blank(scan, dialect, &cursor) or repeats_header(scan, dialect, &cursor):
            scan.skip(cursor.at, cursor.inner_lines)
        elif cursor.fields < dialect.named or cursor.last_filled > scan.width:
            refuse_width(scan, &cursor)
        else:
            scan.accept(cursor.at, cursor.inner_lines)
    return 0


cdef inline bint is_blank(Scan scan, const Dialect* dialect, const Cursor* cursor) noexcept nogil:
    if cursor.last_filled:
        return False
    cdef bint has_cells = cursor.fields > 1 or scan.text[scan.consumed] == c'"'
    return not (dialect.keeps_empty and has_cells and cursor.fields >= dialect.named)


cdef inline bint repeats_header(
    Scan scan, const Dialect* dialect, const Cursor* cursor
) noexcept nogil:
    """A lone column's name may well be one of its values."""
    return (
        cursor.at - scan.consumed == dialect.header_length
        and memcmp(scan.text + scan.consumed, dialect.header, dialect.header_length) == 0
        and not (dialect.keeps_empty and scan.width == 1)
    )


cdef inline bint is_clean(Scan scan, const Dialect* dialect, const Cursor* cursor) noexcept nogil:
    return (
        cursor.ending == COMPLETE
        and not cursor.has_quotation
        and cursor.fields >= dialect.named
        and cursor.last_filled <= scan.width
    )


cdef void try_other_quotes(Scan scan, const Dialect* dialect, Cursor* cursor) noexcept nogil:
    """Scan a record again that doubled quotes leave broken, or spread over several lines."""
    cdef Py_ssize_t start = scan.consumed
    if memchr(scan.text + start, c'"', cursor.at - start) == NULL:
        return
    cdef Py_ssize_t rows = count_bare_rows(scan, dialect, cursor.limit, 3)
    cdef bint hides_records = dialect.may_be_bare and cursor.inner_lines and rows >= 2
    if not hides_records:
        if is_unfinished(scan, cursor):
            return
        if is_clean(scan, dialect, cursor):
            if rows == 3 and cursor.inner_lines >= 2:
                note_doubt(scan)
            return

    if memchr(scan.text + start, c'\\', cursor.at - start) != NULL:
        scan_again(scan, cursor, BACKSLASH)
        if is_unfinished(scan, cursor):
            return
        if is_clean(scan, dialect, cursor) and escapes_a_quote(scan.text, start, cursor.at):
            return
        scan_again(scan, cursor, DOUBLE)
    if dialect.may_be_bare and rows:
        if cursor.inner_lines or cursor.ending != COMPLETE or cursor.fields < dialect.named:
            scan_again(scan, cursor, NONE)
            note_doubt(scan)


cdef inline bint is_oversized(Scan scan, const Cursor* cursor) noexcept nogil:
    return cursor.at - scan.consumed > scan.max_record


cdef inline bint is_unfinished(Scan scan, const Cursor* cursor) noexcept nogil:
    return cursor.at == scan.size and not scan.final and not is_oversized(scan, cursor)


cdef inline void note_doubt(Scan scan) noexcept nogil:
    if scan.doubtful_line < 0:
        scan.doubtful_line = scan.line


cdef bint escapes_a_quote(const uint8_t* text, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    while at + 1 < end:
        if text[at] == c'\\' and text[at + 1] == c'"':
            return True
        at += 2 if text[at] == c'\\' else 1
    return False


cdef Py_ssize_t count_bare_rows(
    Scan scan, const Dialect* dialect, Py_ssize_t limit, Py_ssize_t most
) noexcept nogil:
    """How many lines in a row, from the current one, would be records if quotes were text."""
    cdef Py_ssize_t at = scan.consumed, start = at, rows = 0, fields = 1
    while rows < most:
        at = find_any(scan.text, at, limit, dialect.delimiter, c'\n', c'\r')
        if at < limit and scan.text[at] == dialect.delimiter:
            fields += 1
        elif at == limit and not (scan.final and limit == scan.size):
            break
        else:
            if at > start and not dialect.named <= fields <= scan.width:
                break
            rows += at > start
            if at == limit:
                break
            start, fields = at + 1, 1
        at += 1
    return rows


cdef int refuse_width(Scan scan, const Cursor* cursor) except -1 with gil:
    reason = f"the header has {scan.width} fields and this record has {cursor.fields}"
    if cursor.fields > scan.width:
        reason += f"; a value that holds {chr(cursor.delimiter)!r} must be in double quotes"
    return scan.refuse(cursor.at, cursor.inner_lines, reason)


cdef int refuse_quote(Scan scan, const Cursor* cursor) except -1 with gil:
    restore_text(scan, cursor)
    reason = "a quote opens a field and is not closed at its end"
    remedy = f"pass {Option('quotes', 'none')} if quotes are plain text"
    return scan.refuse(scan.line_end(), 0, f"{reason}; {remedy}")


cdef inline void restore_text(Scan scan, const Cursor* cursor) noexcept nogil:
    """Undo any unescaping up to the cursor, since that text will be scanned again."""
    memcpy(scan.unescaped + scan.consumed, scan.text + scan.consumed, cursor.at - scan.consumed)


cdef void scan_again(Scan scan, Cursor* cursor, Quotes quotes) noexcept nogil:
    restore_text(scan, cursor)
    scan.count = scan.committed
    scan_record(scan, cursor, cursor.delimiter, quotes)


cdef void scan_record(Scan scan, Cursor* cursor, uint8_t delimiter, Quotes quotes) noexcept nogil:
    cdef const uint8_t* text = scan.text
    cdef Py_ssize_t at = scan.consumed, limit = min(scan.size, at + scan.max_record + 1)
    cursor[0] = Cursor(at, limit, 0, 0, 0, delimiter, quotes, COMPLETE, False)
    while True:
        # Most fields begin with neither a space nor a quote, which one comparison tells.
        if at < limit and text[at] <= c'"' and scan_quoted(scan, cursor, at):
            if cursor.ending != COMPLETE:
                return
        elif not (at + 64 <= limit and scan_plain(scan, cursor, at)):
            cursor.at = find_any(text, at, limit, delimiter, c'\n', c'\r')
            add_trimmed(scan, cursor, at, cursor.at)
        if cursor.at == limit or text[cursor.at] != delimiter:
            return
        at = cursor.at + 1


cdef inline bint scan_plain(Scan scan, Cursor* cursor, Py_ssize_t start) noexcept nogil:
    """Move past the fields within 64 bytes that need no trimming, and say if there were any."""
    cdef const uint8_t* text = scan.text
    cdef Cell* cell = scan.cells + scan.count
    cdef uint8_t delimiter = cursor.delimiter
    cdef uint64_t ends = flag_ends(text + start, delimiter)
    cdef Py_ssize_t at = start, end, row = scan.rows, column = cursor.fields, width = scan.width
    cdef Py_ssize_t last_filled = cursor.last_filled
    while ends and column < width:
        end, ends = start + lowest_bit(ends), ends & (ends - 1)
        if end > at:
            if <int8_t>text[at] <= c'"' or <int8_t>text[end - 1] <= c' ':
                break
            cell[0] = Cell(at, end, row, column, BARE)
            cell, last_filled = cell + 1, column + 1
        at, column = end + 1, column + 1
        if text[end] != delimiter:
            break
    scan.count, cursor.at = cell - scan.cells, at - 1
    cursor.fields, cursor.last_filled = column, last_filled
    return at > start


cdef bint scan_quoted(Scan scan, Cursor* cursor, Py_ssize_t at) noexcept nogil:
    """Move past the field at `at`, if it is a quoted one."""
    cdef Py_ssize_t closing = 0, lines_before = cursor.inner_lines
    at = skip_spaces(scan.text, at, cursor.limit, cursor.delimiter)
    if at == cursor.limit or scan.text[at] != c'"' or cursor.quotes == NONE:
        return False
    cdef Ending ending = find_closing_quote(scan.text, at + 1, cursor, &closing)
    if ending == STRAY_QUOTE and cursor.inner_lines == lines_before:
        cursor.has_quotation = True
        return False
    if ending == COMPLETE:
        add_trimmed(scan, cursor, at + 1, unescape(scan, at + 1, closing, cursor.quotes))
    cursor.ending = ending
    return True


cdef inline bint ends_field(uint8_t byte, uint8_t delimiter) noexcept nogil:
    return byte == delimiter or byte == c'\n' or byte == c'\r'


cdef inline Py_ssize_t skip_spaces(
    const uint8_t* text, Py_ssize_t at, Py_ssize_t limit, uint8_t delimiter
) noexcept nogil:
    while at < limit and text[at] == c' ' and delimiter != c' ':
        at += 1
    return at


cdef inline bint is_escape(const uint8_t* pair, Quotes quotes) noexcept nogil:
    if quotes == DOUBLE:
        return pair[0] == c'"' and pair[1] == c'"'
    return pair[0] == c'\\' and (pair[1] == c'"' or pair[1] == c'\\')


cdef Ending find_closing_quote(
    const uint8_t* text, Py_ssize_t at, Cursor* cursor, Py_ssize_t* closing
) noexcept nogil:
    cdef uint8_t escape = c'"' if cursor.quotes == DOUBLE else c'\\'
    while at < cursor.limit:
        if text[at] == escape and at + 1 < cursor.limit and is_escape(text + at, cursor.quotes):
            at += 1
        elif text[at] == c'"':
            cursor.at = skip_spaces(text, at + 1, cursor.limit, cursor.delimiter)
            if cursor.at < cursor.limit and not ends_field(text[cursor.at], cursor.delimiter):
                return STRAY_QUOTE
            closing[0] = at
            return COMPLETE
        elif text[at] == c'\r' or (text[at] == c'\n' and text[at - 1] != c'\r'):
            cursor.inner_lines += 1
        at += 1
    cursor.at = cursor.limit
    return CUT_SHORT


cdef Py_ssize_t unescape(Scan scan, Py_ssize_t at, Py_ssize_t end, Quotes quotes) noexcept nogil:
    """Undo the escapes of a quoted field, and return where its text then ends."""
    cdef uint8_t escape = c'"' if quotes == DOUBLE else c'\\'
    at = find_any(scan.text, at, end, escape, escape, escape)
    cdef Py_ssize_t out = at
    while at < end:
        at += is_escape(scan.text + at, quotes)
        scan.unescaped[out] = scan.text[at]
        out += 1
        at += 1
    return out


cdef inline void add_trimmed(
    Scan scan, Cursor* cursor, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Add a cell without the spaces, no-break spaces and control bytes around it."""
    cdef const uint8_t* heap = scan.unescaped
    while start < end:
        if <int8_t>heap[start] > 32 and <int8_t>heap[end - 1] > 32:  # as most quoted cells are
            break
        if is_padding(heap[start]):
            start += 1
        elif is_padding(heap[end - 1]):
            end -= 1
        elif end - start >= 2 and heap[start] == 0xC2 and heap[start + 1] == 0xA0:
            start += 2
        elif end - start >= 2 and heap[end - 2] == 0xC2 and heap[end - 1] == 0xA0:
            end -= 2
        else:
            break
    cursor.fields += 1
    if start < end:
        cursor.last_filled = cursor.fields
        if cursor.fields <= scan.width:
            scan.add(cursor.fields - 1, start, end, BARE)


cdef inline bint is_padding(uint8_t byte) noexcept nogil:
    return byte <= 32 and (byte == 32 or byte == 0 or 9 <= byte <= 13)
