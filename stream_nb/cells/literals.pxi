# Tells what each cell of text spells: a number, a boolean, a missing value or a word.


cpdef enum Kind:
    MISSING = 0
    BLANK = 1     # "?" or "None": missing among numbers, and a value among words
    WORD = 2
    ARRAY = 3
    TRUE = 4
    FALSE = 5
    UNSURE = 6    # a number only if the decimal mark is not the one assumed
    PADDED = 7    # digits with a leading zero
    WHOLE = 8
    NUMBER = 9


cdef enum:
    MOST_DECIMALS = 20

cdef double[MOST_DECIMALS + 1] POWERS_OF_TEN = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20,
]


cdef struct Marker:
    const char* text
    Py_ssize_t length
    Kind in_csv
    Kind as_string


@cython.final
cdef class Markers:
    """The texts that mean "missing", each with its kind in CSV and its kind as a string."""

    cdef tuple owner
    cdef Marker* markers
    cdef Py_ssize_t count
    cdef uint8_t lengths[256]  # By first byte, a bit for each length modulo 8.

    def __cinit__(self, markers):
        cdef bytes text
        self.owner = tuple(markers)
        self.markers = <Marker*>PyMem_Malloc(len(self.owner) * sizeof(Marker))
        if self.markers == NULL:
            raise MemoryError
        for text, in_csv, as_string in self.owner:
            self.markers[self.count] = Marker(text, len(text), in_csv, as_string)
            self.lengths[<uint8_t>self.markers[self.count].text[0]] |= 1 << (len(text) & 7)
            self.count += 1

    def __dealloc__(self):
        PyMem_Free(self.markers)

    cdef inline Kind kind(self, const uint8_t* text, Py_ssize_t length, bint string) noexcept nogil:
        cdef Marker marker
        if self.lengths[text[0]] & (1 << (length & 7)):
            for marker in self.markers[:self.count]:
                if marker.length == length and memcmp(marker.text, text, length) == 0:
                    return marker.as_string if string else marker.in_csv
        return WORD


def classify(
    const uint8_t[::1] heap,
    const int32_t[::1] starts,
    const int32_t[::1] ends,
    const uint8_t[::1] tags,
    uint8_t decimal,
    Markers markers not None,
):
    """Return each cell's kind and number. A number that is not short is NaN, and is instead given
    in the offsets and bytes that follow, as Arrow spells it.

    `decimal` is the decimal mark, or 0 if it isn't known.
    """
    cdef Py_ssize_t rows = starts.shape[0], row, length, written
    size = checked_size(heap, starts, ends, tags)
    arrays = (
        np.empty(rows, np.uint8), np.empty(rows), np.zeros(rows + 1, np.int32),
        np.empty(size + 1, np.uint8),
    )
    cdef uint8_t[::1] kinds = arrays[0], digits = arrays[3]
    cdef double[::1] numbers = arrays[1]
    cdef int32_t[::1] offsets = arrays[2]
    cdef uint8_t mark
    cdef const uint8_t* text
    cdef Kind kind

    with nogil:
        for row in range(rows):
            length = ends[row] - starts[row]
            kind, written, numbers[row] = MISSING, 0, NAN
            if tags[row] == LIST:
                kind = ARRAY
            elif tags[row] != ABSENT and length > 0:
                text = &heap[starts[row]]
                kind = markers.kind(text, length, tags[row] == STRING)
                mark = c'.' if tags[row] == LITERAL else decimal
                if kind == WORD and length <= 8 <= ends[row]:
                    kind = tiny_number(text, length, mark or c'.', &numbers[row])
                elif kind == WORD:
                    kind = short_number(text, length, mark or c'.', &numbers[row])
                if kind == WORD and may_spell(text[0]):
                    kind = spell(text, length, mark, &digits[offsets[row]], &written)
            kinds[row] = kind
            offsets[row + 1] = offsets[row] + (written if kind >= PADDED else 0)
    return arrays


def gather(
    const uint8_t[::1] heap,
    const int32_t[::1] starts,
    const int32_t[::1] ends,
    const uint8_t[::1] keep,
):
    """The offsets and bytes of an Arrow string array of the cells to keep."""
    cdef Py_ssize_t rows = starts.shape[0], row, length
    size = checked_size(heap, starts, ends, keep)
    arrays = np.zeros(rows + 1, np.int32), np.empty(size, np.uint8)
    cdef int32_t[::1] offsets = arrays[0]
    cdef uint8_t[::1] text = arrays[1]
    with nogil:
        for row in range(rows):
            length = ends[row] - starts[row] if keep[row] else 0
            if length:
                memcpy(&text[offsets[row]], &heap[starts[row]], length)
            offsets[row + 1] = offsets[row] + length
    return arrays[0], arrays[1][:offsets[rows]]


cdef Py_ssize_t checked_size(
    const uint8_t[::1] heap,
    const int32_t[::1] starts,
    const int32_t[::1] ends,
    const uint8_t[::1] flags,
) except -1:
    cdef Py_ssize_t row, size = 0
    cdef int32_t is_outside = False, limit = min(heap.shape[0], 0x7FFFFFFF)
    if not starts.shape[0] == ends.shape[0] == flags.shape[0]:
        raise ValueError("the arrays of a column differ in length")
    for row in range(starts.shape[0]):
        is_outside |= (starts[row] < 0) | (ends[row] < starts[row]) | (limit < ends[row])
        size += <uint32_t>ends[row] - <uint32_t>starts[row]
    if is_outside:
        raise ValueError("a cell lies outside its text")
    return size


cdef inline Kind short_number(
    const uint8_t* text, Py_ssize_t length, uint8_t point, double* number
) noexcept nogil:
    """Read a plain decimal of up to 18 digits, such as `repr` writes, or else return WORD.

    Through Arrow's cast, a column of such numbers takes about three times as long to read.
    """
    cdef const uint8_t* end = text + length
    cdef Py_ssize_t first = text[0] == c'-', decimals = 0
    cdef const uint8_t* at = text + first
    cdef int64_t digits = 0
    cdef Py_ssize_t whole = read_digits(&at, end, &digits)
    if at < end and at[0] == point:
        at += 1
        decimals = read_digits(&at, end, &digits)
    if at < end or whole == 0 or decimals > MOST_DECIMALS or (whole > 1) & (text[first] == c'0'):
        return WORD
    cdef double size = divide(digits, POWERS_OF_TEN[decimals])
    cdef bint is_whole = size == <int64_t>size
    if is_whole and digits >= <int64_t>1e15:  # It may have been rounded to that.
        return WORD
    number[0] = (1.0 - 2 * first) * size
    return WHOLE if is_whole else NUMBER


cdef inline Py_ssize_t read_digits(
    const uint8_t** text, const uint8_t* end, int64_t* number
) noexcept nogil:
    """Append digits to a number while it stays below 10**18, and return how many."""
    cdef const uint8_t* start = text[0]
    while end - text[0] >= 8 and number[0] < <int64_t>1e10:
        if flag_non_digits(load_word(text[0]) ^ repeated(c'0')):
            break
        number[0] = 100_000_000 * number[0] + join_digits(load_word(text[0]) ^ repeated(c'0'))
        text[0] += 8
    while text[0] < end and <uint8_t>(text[0][0] - c'0') < 10 and number[0] < <int64_t>1e17:
        number[0] = 10 * number[0] + (text[0][0] - c'0')
        text[0] += 1
    return text[0] - start


cdef inline double divide(int64_t digits, double power) noexcept nogil:
    """Return the nearest double to the quotient, given a power of ten up to MOST_DECIMALS.

    The correction is good to 2**-51 of the last place. A quotient that is not a tie lies at least
    5**-20 / 2 of that place from one, which is more.
    """
    cdef double high = <double>digits, quotient = high / power
    if digits < 1LL << 53:
        return quotient
    return quotient + (fma(-quotient, power, high) + (digits - <int64_t>high)) / power


cdef inline Kind tiny_number(
    const uint8_t* text, Py_ssize_t length, uint8_t point, double* number
) noexcept nogil:
    """As `short_number`, for a cell within eight readable bytes that end where it does."""
    cdef Py_ssize_t first = text[0] == c'-', size = length - first, whole = size, decimals = 0
    cdef uint64_t digits = load_word(text + length - 8) ^ repeated(c'0'), others, before
    if size == 0:
        return WORD
    digits &= repeated(0xFF) << 8 * (8 - size)
    others = flag_non_digits(digits)
    if others:
        decimals = 7 - first_flagged(others)
        whole = size - decimals - 1
        if others & (others - 1) or text[first + whole] != point or whole == 0:
            return WORD
        before = (others >> 7) - 1
        digits = (digits & before) << 8 | digits & (~before << 8)
    if (whole > 1) & (text[first] == c'0'):
        return WORD
    number[0] = (1.0 - 2 * first) * <int64_t>join_digits(digits) / POWERS_OF_TEN[decimals]
    return WHOLE if number[0] == <int64_t>number[0] else NUMBER


cdef inline bint may_spell(uint8_t first) noexcept nogil:
    """Whether a number, "inf", "true" or "false" can begin with this byte."""
    return first <= c'9' or first in (0xC2, 0xE2) or first | 32 in b"itf"


cdef inline Kind spell(
    const uint8_t* text, Py_ssize_t length, uint8_t decimal, uint8_t* out, Py_ssize_t* written
) noexcept nogil:
    cdef Kind kind
    if is_word(text, length, "true", 4):
        return TRUE
    if is_word(text, length, "false", 5):
        return FALSE
    kind = spell_amount(text, length, decimal, out, written)
    if kind == WORD and text[0] | 32 not in b"itf":
        if spell_amount(text, length, c'.' if decimal == c',' else c',', out, written) != WORD:
            return UNSURE
    return kind


cdef Kind spell_amount(
    const uint8_t* text, Py_ssize_t length, uint8_t decimal, uint8_t* digits, Py_ssize_t* written
) noexcept nogil:
    """Copy a number that may have a currency or percent sign, or an accountant's brackets."""
    cdef Kind kind = spell_number(text, length, decimal, digits, written)
    cdef const uint8_t* end = text + length
    cdef uint8_t* out = digits
    cdef Py_ssize_t size
    if kind != WORD:
        return kind
    if length > 2 and text[0] == c'(' and text[length - 1] == c')':
        out[0] = c'-'
        text, end, out = text + 1, end - 1, out + 1
    else:
        text += copy_sign(text, end, &out)
    size = unit_sign(text, end)
    if size:
        text += size + space(text + size, end)
    else:
        for size in range(min(end - text, 6), 0, -1):
            if is_unit(end - size, end):
                end -= size
                break
    if text == end or (out > digits and not c'0' <= text[0] <= c'9'):
        return WORD
    kind = spell_number(text, end - text, decimal, out, written)
    written[0] += out - digits
    return NUMBER if kind == WHOLE else WORD if kind == PADDED else kind  # "$5" is no label 5


cdef inline bint is_unit(const uint8_t* text, const uint8_t* end) noexcept nogil:
    text += space(text, end)
    return text < end and text + unit_sign(text, end) == end


cdef inline Py_ssize_t unit_sign(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """Return the length of a percent sign, or of a currency sign in UTF-8."""
    if end - text >= 2 and text[0] == 0xC2 and 0xA2 <= text[1] <= 0xA5:
        return 2
    if end - text >= 3 and text[0] == 0xE2 and text[1] == 0x82 and text[2] >= 0xA0:
        return 3
    return text < end and text[0] in b"$%"


cdef inline Py_ssize_t space(const uint8_t* text, const uint8_t* end) noexcept nogil:
    return 1 if text < end and text[0] == c' ' else unbreaking_space(text, end)


cdef inline bint is_word(
    const uint8_t* text, Py_ssize_t length, const char* word, Py_ssize_t word_length
) noexcept nogil:
    cdef Py_ssize_t i
    if length != word_length:
        return False
    for i in range(length):
        if text[i] | 32 != word[i]:
            return False
    return True


cdef inline Py_ssize_t copy_digits(
    const uint8_t** text, const uint8_t* end, uint8_t** out
) noexcept nogil:
    cdef const uint8_t* source = text[0]
    cdef uint8_t* target = out[0]
    cdef Py_ssize_t count = 0
    while count + 8 <= end - source:
        if flag_non_digits(load_word(source + count) ^ repeated(c'0')):
            break
        memcpy(target + count, source + count, 8)
        count += 8
    while source + count < end and c'0' <= source[count] <= c'9':
        target[count] = source[count]
        count += 1
    text[0] += count
    out[0] += count
    return count


cdef Kind spell_number(
    const uint8_t* text, Py_ssize_t length, uint8_t decimal, uint8_t* digits, Py_ssize_t* written
) noexcept nogil:
    """Copy a number without its thousands separators, and with a decimal point."""
    cdef const uint8_t* end = text + length
    cdef uint8_t* out = digits
    cdef uint8_t point = c',' if decimal == c',' else c'.'
    cdef uint8_t separator = c'.' if decimal == c',' else c','
    cdef Py_ssize_t whole, fraction = 0, groups = 0, i
    cdef Kind kind = WHOLE
    cdef bint leading_zero

    text += copy_sign(text, end, &out)
    if is_word(text, end - text, "inf", 3) or is_word(text, end - text, "infinity", 8):
        memcpy(out, b"inf", 3)
        written[0] = out + 3 - digits
        return NUMBER
    leading_zero = text < end and text[0] == c'0'
    whole = copy_digits(&text, end, &out)
    while text < end and (text[0] == separator or unbreaking_space(text, end)):
        groups += text[0] == separator
        text += max(unbreaking_space(text, end), 1)
        if leading_zero or not 1 <= whole <= 3 or copy_digits(&text, end, &out) != 3:
            return WORD
    if text == end and groups == 1 and decimal == 0:
        return UNSURE
    if text == end and whole > 1 and leading_zero:
        kind = PADDED
    if text < end and text[0] == point:
        out[0] = c'.'
        text += 1
        out += 1
        fraction = copy_digits(&text, end, &out)
        for i in range(fraction):
            if (out - fraction)[i] != c'0':
                kind = NUMBER
                break
    if whole + fraction == 0:
        return WORD
    if text < end and text[0] | 32 == c'e':
        out[0] = c'e'
        out += 1
        text += 1
        text += copy_sign(text, end, &out)
        if copy_digits(&text, end, &out) == 0:
            return WORD
        kind = NUMBER
    written[0] = out - digits
    return kind if text == end else WORD


cdef inline Py_ssize_t unbreaking_space(const uint8_t* text, const uint8_t* end) noexcept nogil:
    """The length of a no-break space, wide or narrow, with which many locales group digits."""
    if end - text >= 2 and text[0] == 0xC2 and text[1] == 0xA0:
        return 2
    return 3 if end - text >= 3 and text[0] == 0xE2 and text[1] == 0x80 and text[2] == 0xAF else 0


cdef inline int copy_sign(const uint8_t* text, const uint8_t* end, uint8_t** out) noexcept nogil:
    """Return the length of the sign, which may be the typographic minus."""
    cdef Py_ssize_t length
    if text < end and text[0] == c'+':
        return 1
    if text < end and text[0] == c'-':
        length = 1
    elif end - text >= 3 and text[0] == 0xE2 and text[1] == 0x88 and text[2] == 0x92:
        length = 3
    else:
        return 0
    out[0][0] = c'-'
    out[0] += 1
    return length
