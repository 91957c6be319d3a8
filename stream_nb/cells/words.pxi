cdef inline uint64_t repeated(uint8_t byte) noexcept nogil:
    return byte * <uint64_t>0x0101010101010101ULL


cdef inline uint64_t load_word(const uint8_t* text) noexcept nogil:
    """The first byte is the lowest."""
    cdef uint64_t word
    memcpy(&word, text, 8)
    return word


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


cdef inline uint64_t flag_ends(const uint8_t* text, uint8_t delimiter) noexcept nogil:
    """Return a bit for each of 64 bytes, which is set if that byte ends a field."""
    cdef uint8_t flags[64]
    cdef uint64_t bits = 0
    cdef int i
    for i in range(64):
        flags[i] = (text[i] == delimiter) | (text[i] == c'\n') | (text[i] == c'\r')
    for i in range(8):
        bits |= load_word(flags + 8 * i) * <uint64_t>0x0102040810204080ULL >> 56 << 8 * i
    return bits


cdef inline uint64_t flag_non_digits(uint64_t digits) noexcept nogil:
    """Set the top bit of the first byte that is over 9, and perhaps of later ones."""
    return ((digits + repeated(0x80 - 10)) | digits) & repeated(0x80)


cdef inline uint64_t join_digits(uint64_t digits) noexcept nogil:
    """Join neighbouring digits into twos, then fours, then all eight."""
    digits = (10 * digits + (digits >> 8)) & <uint64_t>0x00FF00FF00FF00FFULL
    digits = (100 * digits + (digits >> 16)) & <uint64_t>0x0000FFFF0000FFFFULL
    return (10_000 * digits + (digits >> 32)) & <uint64_t>0xFFFFFFFFULL
