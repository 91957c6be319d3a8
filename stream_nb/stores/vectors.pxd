from libc.stdint cimport uint64_t


cdef extern from "stream_nb/vectors.h" nogil:
    # Return types. A vector_loop rounds alike on every processor; a fused_loop may use
    # multiply-add, so it is for batches only.
    ctypedef void vector_loop "VECTORISED void"
    ctypedef void fused_loop "VECTORISED FUSED void"
    ctypedef void inlined "INLINED void"
    # A parameter that no other overlaps, which lets the compiler vectorise without checks.
    ctypedef double* doubles "double* __restrict"
    void PREFETCH(const void* address)
    # Adding this leaves a small whole number in the low bits of a double.
    const double ROUNDER "0x1.8p52"


ctypedef union Bits:
    double real
    uint64_t raw


cdef enum:
    LANES = 8


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef inline double* aligned(void* memory) noexcept nogil:
    """The start of a cache line, within LANES doubles: a vector that straddles two is slow."""
    return <double*>((<size_t>memory + 63) // 64 * 64)


# Both work in place on padded(count) doubles.
cdef void take_logs(double* values, Py_ssize_t count) noexcept nogil
cdef void take_exps(double* values, Py_ssize_t count) noexcept nogil
