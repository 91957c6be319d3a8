"""Finds the records and cells of CSV text.

Arrow's reader gives neither the line nor the byte offset of a record, and a checkpoint and an
error message need both.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memcpy

from stream_nb.sources.grid cimport BARE, Grid
from stream_nb.sources.words cimport find_any


cdef enum Ending:
    WHOLE
    CUT_SHORT
    STRAY_QUOTE


cdef struct Cursor:
    Py_ssize_t at
    Py_ssize_t limit
    Py_ssize_t inner_lines
    Py_ssize_t fields
    Py_ssize_t last_filled
    uint8_t delimiter


def scan_csv(Grid grid not None, uint8_t delimiter, Py_ssize_t width, bytes header not None):
    """Fill the grid with records of `width` fields. Blank rows and repeated headers are skipped."""
    cdef const char* header_text = header
    cdef Py_ssize_t header_length = len(header)
    grid.width = width
    with nogil:
        scan_records(grid, delimiter, header_text, header_length)


cdef int scan_records(
    Grid grid, uint8_t delimiter, const char* header, Py_ssize_t header_length
) except -1 nogil:
    cdef Cursor cursor
    cdef Ending ending
    cdef Py_ssize_t start
    cdef bint at_end
    while grid.has_room():
        start = grid.consumed
        cursor = Cursor(start, min(grid.size, start + grid.max_record + 1), 0, 0, 0, delimiter)
        ending = scan_record(grid, &cursor)
        at_end = cursor.at == cursor.limit
        if at_end and cursor.limit - start > grid.max_record:
            grid.refuse_oversized()
        elif at_end and not grid.final:
            break
        elif ending != WHOLE:
            refuse_quote(grid, &cursor)
        elif cursor.last_filled == 0 or (
            cursor.at - start == header_length
            and memcmp(grid.text + start, header, header_length) == 0
        ):
            grid.skip(cursor.at, cursor.inner_lines)
        elif cursor.fields < grid.width or cursor.last_filled > grid.width:
            refuse_width(grid, &cursor)
        else:
            grid.accept(cursor.at, cursor.inner_lines)
    return 0


cdef int refuse_width(Grid grid, const Cursor* cursor) except -1 with gil:
    reason = f"the header has {grid.width} fields and this record has {cursor.fields}"
    if cursor.fields > grid.width:
        reason += f"; a value that holds {chr(cursor.delimiter)!r} must be in double quotes"
    return grid.refuse(cursor.at, cursor.inner_lines, reason)


cdef int refuse_quote(Grid grid, const Cursor* cursor) except -1 with gil:
    # Undo any unescaping, since the lines after a stray quote are scanned again.
    memcpy(grid.unescaped + grid.consumed, grid.text + grid.consumed, cursor.at - grid.consumed)
    return grid.refuse(grid.line_end(), 0, "a quote opens a field and is not closed at its end")


cdef Ending scan_record(Grid grid, Cursor* cursor) noexcept nogil:
    cdef const uint8_t* text = grid.text
    cdef Py_ssize_t start, end, lines_before
    cdef Ending ending
    while True:
        start = skip_spaces(text, cursor.at, cursor.limit, cursor.delimiter)
        end = -1
        if start < cursor.limit and text[start] == c'"':
            lines_before = cursor.inner_lines
            ending = find_closing_quote(text, start + 1, cursor, &end)
            if ending == WHOLE:
                start += 1
                end = undouble_quotes(grid, start, end)
            elif ending == CUT_SHORT or cursor.inner_lines > lines_before:
                return ending
        if end < 0:  # Unquoted, or text that merely begins with a quotation.
            end = cursor.at = find_any(text, start, cursor.limit, cursor.delimiter, c'\n', c'\r')
        add_trimmed(grid, cursor, start, end)
        if cursor.at == cursor.limit or text[cursor.at] != cursor.delimiter:
            return WHOLE
        cursor.at += 1


cdef inline bint ends_field(uint8_t byte, uint8_t delimiter) noexcept nogil:
    return byte == delimiter or byte == c'\n' or byte == c'\r'


cdef inline Py_ssize_t skip_spaces(
    const uint8_t* text, Py_ssize_t at, Py_ssize_t limit, uint8_t delimiter
) noexcept nogil:
    while at < limit and text[at] == c' ' and delimiter != c' ':
        at += 1
    return at


cdef Ending find_closing_quote(
    const uint8_t* text, Py_ssize_t at, Cursor* cursor, Py_ssize_t* closing
) noexcept nogil:
    while at < cursor.limit:
        if text[at] != c'"':
            if text[at] == c'\r' or (text[at] == c'\n' and text[at - 1] != c'\r'):
                cursor.inner_lines += 1
            at += 1
        elif at + 1 < cursor.limit and text[at + 1] == c'"':
            at += 2
        else:
            cursor.at = skip_spaces(text, at + 1, cursor.limit, cursor.delimiter)
            if cursor.at < cursor.limit and not ends_field(text[cursor.at], cursor.delimiter):
                return STRAY_QUOTE
            closing[0] = at
            return WHOLE
    cursor.at = cursor.limit
    return CUT_SHORT


cdef Py_ssize_t undouble_quotes(Grid grid, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t at = start, out = start
    while at < end:
        grid.unescaped[out] = grid.text[at]
        out += 1
        at += 2 if grid.text[at] == c'"' else 1
    return out


cdef inline void add_trimmed(
    Grid grid, Cursor* cursor, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Add a cell without the spaces, no-break spaces and control bytes around it."""
    cdef const uint8_t* heap = grid.unescaped
    while start < end:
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
        if cursor.fields <= grid.width:
            grid.add(cursor.fields - 1, start, end, BARE)


cdef inline bint is_padding(uint8_t byte) noexcept nogil:
    return byte <= 32 and (byte == 32 or byte == 0 or 9 <= byte <= 13)
