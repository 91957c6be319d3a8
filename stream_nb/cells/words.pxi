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
