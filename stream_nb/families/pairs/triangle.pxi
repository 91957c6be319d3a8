# Counts of pairs of slots as a dense triangle.


cdef inline Py_ssize_t triangle(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) >> 1


cdef inline Py_ssize_t pair_row(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The row of two slots, in either order. New slots only lengthen the triangle."""
    return triangle(max(a, b)) + min(a, b)


cdef inline double* pair_at(Sums pairs, int32_t a, int32_t b) noexcept nogil:
    return cell_at(pairs, pair_row(a, b), 0)
