# An additive model of what the model's own scores miss. Each signal bends the score of a class by
# a line and a broken line, whose weights follow AdaGrad (Duchi, Hazan and Singer, 2011).

cdef enum:
    ANY_CLASS = -1
    OWN_CLASSES = 16  # The first classes have weights of their own, beside those that all share.
    SHARED = OWN_CLASSES
    KNOTS = 7  # of the broken line, a standard deviation apart
    KINDS_OF_OWNER = 16
    KINDS = (OWNERS + 1) * KINDS_OF_OWNER
    ONE_DEVIATION = 4096

cdef float LINE_RATE = 0.02, KNOT_RATE = 0.04
cdef double FURTHEST = 7.99  # deviations
cdef double LEAST_VARIANCE = 0.03  # so that a signal that has hardly varied is not magnified
cdef double SCALE_MEMORY = 1e5  # readings


ctypedef struct Scale:
    double count
    double mean
    double variance


ctypedef struct Weight:
    float value
    float squares  # the sum of its squared gradients


ctypedef struct Curve:
    Weight slope
    Weight knots[KNOTS]


ctypedef struct Point:
    # A level, as the knot before it and its share of the way to the next.
    float level
    int knot
    float beyond


cdef inline Point point_of(Signal signal) noexcept:
    cdef float level = signal.level / <float>ONE_DEVIATION
    cdef float along = min(max(level + KNOTS // 2, 0), KNOTS - 1.001)
    return Point(level, <int>along, along - <int>along)


cdef inline double height(const Curve* curve, Point at) noexcept:
    return (
        curve.slope.value * at.level
        + curve.knots[at.knot].value * (1 - at.beyond) + curve.knots[at.knot + 1].value * at.beyond
    )


cdef inline void step(Weight* weight, float gradient, float rate) noexcept:
    weight.squares += gradient * gradient
    weight.value -= rate * gradient / sqrtf(weight.squares + 1)


cdef inline void bend(Curve* curve, Point at, float error) noexcept:
    step(&curve.slope, error * at.level, LINE_RATE)
    step(&curve.knots[at.knot], error * (1 - at.beyond), KNOT_RATE)
    step(&curve.knots[at.knot + 1], error * at.beyond, KNOT_RATE)


cdef inline int16_t level_of(double deviations) noexcept:
    if deviations != deviations:
        return 0
    return <int16_t>(ONE_DEVIATION * min(max(deviations, -FURTHEST), FURTHEST))


@cython.final
cdef class Correction:
    """This holds the scale and the curves of every kind of signal."""

    def __cinit__(self):
        self.scales, self.weights = Buffer(), Buffer()
        reserve(self.scales, KINDS * sizeof(Scale))
        reserve(self.weights, KINDS * (OWN_CLASSES + 1) * sizeof(Curve))

    cdef int16_t standardised(self, int kind, int label, double value, bint learning) noexcept:
        """A signal of one class is not centred, since a class that has none reads as 0."""
        cdef Scale* scale = <Scale*>self.scales.data + kind
        cdef double gap = value - scale.mean
        cdef int16_t level = level_of(
            (gap if label == ANY_CLASS else value) / sqrt(scale.variance + LEAST_VARIANCE)
        )
        if learning and isfinite(value):
            scale.count = min(scale.count + 1, SCALE_MEMORY)
            scale.mean += gap / scale.count
            scale.variance += (gap * (value - scale.mean) - scale.variance) / scale.count
        return level

    cdef void add(self, Signal signal, double* scores, int classes) noexcept:
        cdef const Curve* curves = <Curve*>self.weights.data + signal.kind * (OWN_CLASSES + 1)
        cdef Point at = point_of(signal)
        cdef int label
        if signal.label == ANY_CLASS:
            for label in range(min(classes, OWN_CLASSES)):
                scores[label] += height(&curves[label], at)
        elif signal.label < classes:
            scores[signal.label] += height(&curves[SHARED], at)
            if signal.label < OWN_CLASSES:
                scores[signal.label] += height(&curves[signal.label], at)

    cdef void descend(self, Signal signal, const double* errors, int classes) noexcept:
        """`errors` is the gradient of the log loss by each class's score."""
        cdef Curve* curves = <Curve*>self.weights.data + signal.kind * (OWN_CLASSES + 1)
        cdef Point at = point_of(signal)
        cdef int label
        if signal.label == ANY_CLASS:
            for label in range(min(classes, OWN_CLASSES)):
                bend(&curves[label], at, errors[label])
        elif signal.label < classes:
            bend(&curves[SHARED], at, errors[signal.label])
            if signal.label < OWN_CLASSES:
                bend(&curves[signal.label], at, errors[signal.label])

    def state(self):
        scales = (<char*>self.scales.data)[:self.scales.nbytes]
        return scales + (<char*>self.weights.data)[:self.weights.nbytes]

    def restore(self, bytes state not None):
        if len(state) != self.scales.nbytes + self.weights.nbytes:
            raise ValueError("the weights of the profiles are malformed")
        memcpy(self.scales.data, <char*>state, self.scales.nbytes)
        memcpy(self.weights.data, <char*>state + self.scales.nbytes, self.weights.nbytes)
