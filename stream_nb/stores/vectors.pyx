"""Logarithms and exponentials without branches or tables, so that whole vectors are taken at once.

Both are good to a few units in the last place, and give the same bits on every processor.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

cdef extern from *:
    # ln 2 in two parts. The first has so few bits that it multiplies an exponent exactly.
    const double LN2_HIGH "0x1.62e42feep-1"
    const double LN2_LOW "0x1.a39ef35793c76p-33"
    const uint64_t ROOT_HALF_BITS "0x3fe6a09e667f3bcdULL"


cdef inline inlined take_log(double* value) noexcept nogil:
    # x = m * 2**e with m from sqrt(1/2) to sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
    cdef double x = value[0]
    cdef bint subnormal = x < 1e-300
    cdef Bits mantissa, exponent
    mantissa.real = x * (2.0**64 if subnormal else 1.0)
    cdef uint64_t biased = (mantissa.raw - ROOT_HALF_BITS + (<uint64_t>1024 << 52)) >> 52
    mantissa.raw -= (biased - 1024) << 52
    exponent.real = ROUNDER
    exponent.raw += biased
    cdef double e = exponent.real - (ROUNDER + (1088.0 if subnormal else 1024.0))
    cdef double s = (mantissa.real - 1.0) / (mantissa.real + 1.0)
    cdef double s2 = s * s, s4 = s2 * s2, s8 = s4 * s4
    cdef double series = (
        (2.0 / 3 + s2 * (2.0 / 5)) + s4 * (2.0 / 7 + s2 * (2.0 / 9))
        + s8 * (
            (2.0 / 11 + s2 * (2.0 / 13)) + s4 * (2.0 / 15 + s2 * (2.0 / 17)) + s8 * (2.0 / 19)
        )
    )
    cdef double result = e * LN2_HIGH + ((s + s) + (s * s2 * series + e * LN2_LOW))
    result = result if x < INFINITY else x
    value[0] = -INFINITY if x <= 0 else result


cdef inline inlined take_exp(double* value) noexcept nogil:
    # x = n ln 2 + r with |r| at most ln 2 / 2, and exp r by Taylor's series. For x up to 709.
    cdef double x = value[0]
    cdef Bits power
    power.real = x * 1.4426950408889634 + ROUNDER
    cdef double n = power.real - ROUNDER
    cdef double r = (x - n * LN2_HIGH) - n * LN2_LOW
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double series = (
        (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
        + r4 * (
            (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
            + r4 * ((1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600))
        )
    )
    power.raw = (power.raw + 1023) << 52
    cdef double result = (1.0 + (r + r2 * series)) * power.real
    value[0] = result if x > -708.0 else 0.0


cdef vector_loop log_loop(doubles values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        take_log(values + i)


cdef vector_loop exp_loop(doubles values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        take_exp(values + i)


cdef void take_logs(double* values, Py_ssize_t count) noexcept nogil:
    log_loop(values, padded(count))


cdef void take_exps(double* values, Py_ssize_t count) noexcept nogil:
    exp_loop(values, padded(count))
