# The shortest decimal text that reads back as a double, by Giulietti's Schubfach (2020).
#
# Arrow's cast gives the same text, but `run --out` with 26 classes then takes a quarter more CPU.


cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #define high_product __umulh
    #else
    #define high_product(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
    #endif
    """
    uint64_t high_product(uint64_t a, uint64_t b)

cdef enum:
    LEAST_POWER = -292
    MOST_POWER = 324
    DIGITS = 17
    LONGEST = 25  # as in -0.0000012345678901234567
    RUN = 64  # numbers that take each step together, as one alone would mostly wait
    SLACK = 32  # digits are written DIGITS at a time, however few of them count

ctypedef struct Wide:
    uint64_t high, low

ctypedef struct Decimal:
    uint64_t significand
    int exponent

cdef Wide[MOST_POWER - LEAST_POWER + 1] powers_of_ten  # their leading 128 bits, rounded up


cdef int fill_powers() except -1:
    cdef object power
    for power in range(LEAST_POWER, MOST_POWER + 1):
        shift = 127 - binary_exponent(power)
        above, below = 10 ** max(power, 0) << max(shift, 0), 10 ** max(-power, 0) << max(-shift, 0)
        high, low = divmod(-(-above // below), 1 << 64)
        powers_of_ten[power - LEAST_POWER] = Wide(high, low)
    return 0


cdef inline int binary_exponent(int power_of_ten) noexcept nogil:
    return power_of_ten * 1741647 >> 19


fill_powers()


cdef inline uint64_t scaled(Wide power, uint64_t number) noexcept nogil:
    """The top 64 bits of the product, made odd if any were lost."""
    cdef uint64_t carried = high_product(power.low, number)
    cdef uint64_t middle = power.high * number + carried
    return (high_product(power.high, number) + (middle < carried)) | (middle > 1)


cdef inline Decimal shortest(double number) noexcept nogil:
    """For a finite number other than 0. The significand may end in zeros."""
    cdef uint64_t bits
    memcpy(&bits, &number, sizeof(bits))
    cdef int biased = bits >> 52 & 0x7FF
    cdef uint64_t fraction = bits & ((1ULL << 52) - 1)
    cdef uint64_t whole = fraction | <uint64_t>(biased > 0) << 52
    cdef int binary = max(biased, 1) - 1075
    cdef bint is_lopsided = fraction == 0 and biased > 1  # the next double down is half as far
    cdef int exponent = (binary * 1262611 - is_lopsided * 524031) >> 22
    cdef int shift = binary + binary_exponent(-exponent) + 1
    cdef Wide power = powers_of_ten[-exponent - LEAST_POWER]

    # The number and the ends of what rounds to it, in quarters of 10**exponent.
    cdef uint64_t value = scaled(power, 4 * whole << shift)
    cdef uint64_t lower = scaled(power, (4 * whole - 2 + is_lopsided) << shift) + (whole & 1)
    cdef uint64_t upper = scaled(power, (4 * whole + 2) << shift) - (whole & 1)

    cdef uint64_t units = value >> 2, tens = units // 10
    cdef bint fits_below = lower <= 40 * tens, fits_above = 40 * tens + 40 <= upper
    cdef uint64_t rounder = 10 * (tens + fits_above)
    cdef bint is_rounder = (tens > 0) & (fits_below ^ fits_above)
    fits_below, fits_above = lower <= 4 * units, 4 * units + 4 <= upper
    cdef bint is_nearer_above = (value & 3) + (units & 1) > 2
    units += fits_above & (is_nearer_above | (not fits_below))
    return Decimal(units + is_rounder * (rounder - units), exponent)


cdef inline uint64_t spelled(uint64_t number) noexcept nogil:
    """Split eight digits into fours, then twos, then ones, with all parts in one word."""
    cdef uint64_t high = number * 109_951_163 >> 40
    number = high | (number - 10_000 * high) << 32
    high = number * 10_486 >> 20 & <uint64_t>0x0000007F0000007FULL
    number = high | (number - 100 * high) << 16
    high = number * 103 >> 10 & <uint64_t>0x000F000F000F000FULL
    return high | (number - 10 * high) << 8 | <uint64_t>0x3030303030303030ULL


cdef vector_loop spell_all(uint64_t* eights) noexcept nogil:
    cdef int i
    for i in range(2 * RUN):
        eights[i] = spelled(eights[i])


cdef inline Decimal filled(Decimal decimal) noexcept nogil:
    """Pad the significand with zeros to DIGITS. The exponent becomes that of its first digit."""
    cdef uint64_t number = decimal.significand
    cdef bint is_short = number < 10_000_000_000_000_000ULL  # as often as not, so no branch
    number *= 1 + 9 * is_short
    decimal.exponent += DIGITS - 1 - is_short
    while number < 10_000_000_000_000_000ULL:
        number *= 10
        decimal.exponent -= 1
    return Decimal(number, decimal.exponent)


cdef inline int write_digits(int first, const uint64_t* eights, char* out) noexcept nogil:
    """Return how many come before the final zeros."""
    cdef uint64_t last = eights[1] ^ <uint64_t>0x3030303030303030ULL
    out[0] = c"0" + first
    memcpy(out + 1, eights, 16)
    # A zero or two are as likely as none, so they are counted with no branch.
    cdef int count = DIGITS - (last >> 56 == 0) - (last >> 48 == 0) - (last >> 40 == 0)
    while last >> 32 == 0 and out[count - 1] == c"0":
        count -= 1
    return count


cdef inline char* write_exponent(int exponent, char* out) noexcept nogil:
    cdef int size = abs(exponent)
    cdef int count = 1 + (size >= 10) + (size >= 100)
    cdef uint64_t digits = spelled(size) >> 8 * (8 - count)
    out[0], out[1] = c"e", c"-" if exponent < 0 else c"+"
    memcpy(out + 2, &digits, 3)
    return out + 2 + count


cdef inline char* write_number(
    double number, Decimal leading, const uint64_t* eights, char* out
) noexcept nogil:
    """Return where the text ends. Numbers from 1e-6 to below 1e10 have no exponent."""
    out[0] = c"-"
    out += signbit(number) != 0
    if number == 0 or isinf(number):
        memcpy(out, b"inf" if number else b"0  ", 3)
        return out + (3 if number else 1)
    if -6 <= leading.exponent < 0:
        memset(out, c"0", 8)
        out[1] = c"."
        out += 1 - leading.exponent
        return out + write_digits(leading.significand, eights, out)
    cdef bint is_plain = 0 <= leading.exponent < 10
    cdef int whole = leading.exponent + 1 if is_plain else 1, place
    cdef int count = write_digits(leading.significand, eights, out + 1)
    for place in range(whole):
        out[place] = out[place + 1]
    out[whole] = c"."
    out += count + 1 if count > whole else whole
    return out if is_plain else write_exponent(leading.exponent, out)


cdef inline void split_digits(double number, Decimal* leading, uint64_t* eights) noexcept nogil:
    """Give a number's first digit with its exponent, and the next two groups of eight."""
    cdef Decimal decimal = filled(shortest(number if 0 < fabs(number) < INFINITY else 0.1))
    cdef uint64_t nine = decimal.significand // 100_000_000
    leading[0] = Decimal(nine // 100_000_000, decimal.exponent)
    eights[0], eights[1] = nine % 100_000_000, decimal.significand % 100_000_000


def decimals(const double[:] numbers):
    """The offsets and bytes of an Arrow string array. NaN gets no text."""
    cdef Py_ssize_t rows = numbers.shape[0], run, row, i
    if rows * LONGEST >> 31:
        raise ValueError("there are too many numbers for one array of text")
    arrays = np.zeros(rows + 1, np.int32), np.empty(rows * LONGEST + SLACK, np.uint8)
    cdef int32_t[::1] offsets = arrays[0]
    cdef uint8_t[::1] text = arrays[1]
    cdef char* start = <char*>&text[0]
    cdef char* out = start
    cdef Decimal leading[RUN]
    cdef uint64_t eights[2 * RUN]
    memset(eights, 0, sizeof(eights))
    with nogil:
        for run in range((rows + RUN - 1) // RUN):
            for i in range(min(rows - run * RUN, <Py_ssize_t>RUN)):
                split_digits(numbers[run * RUN + i], leading + i, eights + 2 * i)
            spell_all(eights)
            for i in range(min(rows - run * RUN, <Py_ssize_t>RUN)):
                row = run * RUN + i
                if numbers[row] == numbers[row]:
                    out = write_number(numbers[row], leading[i], eights + 2 * i, out)
                offsets[row + 1] = out - start
    return arrays[0], arrays[1][:offsets[rows]]
