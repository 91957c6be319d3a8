cdef inline uint64_t repeated(uint8_t byte) noexcept nogil:
    return byte * <uint64_t>0x0101010101010101ULL


cdef inline uint64_t load_word(const uint8_t* text) noexcept nogil:
    """With the first byte lowest on any machine. Compilers make this one load."""
    return (
        <uint64_t>text[0] | <uint64_t>text[1] << 8 | <uint64_t>text[2] << 16
        | <uint64_t>text[3] << 24 | <uint64_t>text[4] << 32 | <uint64_t>text[5] << 40
        | <uint64_t>text[6] << 48 | <uint64_t>text[7] << 56
    )


cdef inline uint64_t flag_equal(uint64_t word, uint8_t byte) noexcept nogil:
    """Sets the top bit of the first byte that equals `byte`, and perhaps of later ones."""
    word ^= repeated(byte)
    return (word - repeated(1)) & ~word & repeated(0x80)


cdef inline int first_flagged(uint64_t flags) noexcept nogil:
    """The position, from 0 to 7, of the first byte whose top bit is set."""
    return ((flags & (~flags + 1)) >> 7) * <uint64_t>0x0001020304050607ULL >> 56


cdef inline Py_ssize_t find_any(
    const uint8_t* text, Py_ssize_t at, Py_ssize_t limit, uint8_t a, uint8_t b, uint8_t c
) noexcept nogil:
    """Where the first of three bytes is, or else `limit`."""
    cdef uint64_t word, flags
    while at + 8 <= limit:
        word = load_word(text + at)
        flags = flag_equal(word, a) | flag_equal(word, b) | flag_equal(word, c)
        if flags:
            return at + first_flagged(flags)
        at += 8
    while at < limit and text[at] != a and text[at] != b and text[at] != c:
        at += 1
    return at


cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #define lowest_bit _tzcnt_u64
    #else
    #define lowest_bit __builtin_ctzll
    #endif
    """
    int lowest_bit(uint64_t bits)

cdef struct Ends:
    # A bit for each of the 64 bytes before `stop`, which is set if that byte ends a field.
    Py_ssize_t stop
    uint64_t bits


cdef inline uint64_t flag_ends(const uint8_t* text, uint8_t delimiter) noexcept nogil:
    cdef uint64_t bits = 0, low = repeated(0x7F), word, others
    cdef int i
    for i in range(8):
        word = load_word(text + 8 * i)
        others = word | (
            ((word & low ^ repeated(delimiter)) + low) & ((word & low ^ repeated(c'\n')) + low)
            & ((word & low ^ repeated(c'\r')) + low)
        )
        bits |= (~others & ~low) * <uint64_t>0x0002040810204081ULL >> 56 << 8 * i
    return bits


cdef inline Py_ssize_t find_end(
    const uint8_t* text, Py_ssize_t at, Py_ssize_t limit, uint8_t delimiter, Ends* ends
) noexcept nogil:
    """As `find_any` for an ASCII delimiter and line ends, but with no load for each field."""
    cdef uint64_t rest
    while at < ends.stop or at + 64 <= limit:
        if at >= ends.stop:
            ends[0] = Ends(at + 64, flag_ends(text + at, delimiter))
        rest = ends.bits >> (at + 64 - ends.stop)
        if rest:
            return at + lowest_bit(rest)
        at = ends.stop
    return find_any(text, at, limit, delimiter, c'\n', c'\r')
