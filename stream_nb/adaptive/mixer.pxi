# Pools the views' scores with weights that AdaGrad (Duchi et al., 2011) learns from the log loss.
#
# A term is one view's score for each class, less its best and squashed, so that no view can rule a
# class out. In each set of weights, the pooled score is a class's bias plus the weighted sum of the
# terms. The answer is a blend of the sets' scores: a live one of them all, or a steady one of those
# that do not forget. Learning is the same whichever was given.


cdef double REACH = 12  # nats: the most that one term can hold against a class
cdef double HOPELESS = -1e12  # any worse score, or NaN, is taken as this
cdef double RATE = 0.1
cdef double BIAS_RATE = 0.05, DRAFT_BIAS_RATE = 0.025
cdef double CAUTION = 0.1  # keeps the first steps from being full ones, however small the gradient
cdef double MEMORY = 0.9995  # of past gradients, so that the weights never freeze
cdef double RECENT_SHARE = 0.02, USUAL_SHARE = 0.001  # of each record, in the two mean errors
cdef double SLIGHT_ERROR = 0.05  # a rise from next to nothing is no sign of drift
cdef double MOST_RATE_BOOST = 8, WAKING_RATE_BOOST = 2
cdef double SHIFT_GAIN = 0.2, LEAST_LAG = 100, SHIFT_MEMORY = 0.99
cdef double TRIAL = 500  # records, before the sets that a loaded model lacked have a say

ctypedef struct Gaps:
    # Of a record's terms, once they are squashed.
    const double* gaps  # by term, then class
    const int32_t* places  # of their weights
    Py_ssize_t count, classes


cdef inline double squashed(double gap) noexcept nogil:
    gap = gap if gap > HOPELESS else HOPELESS
    return gap * REACH / (REACH - gap)


cdef inline int32_t learned_rows(Classes classes) noexcept nogil:
    """Classes that are only announced come last. Corrections may have emptied any other."""
    cdef int32_t rows = classes.count
    while rows and class_weights(classes)[rows - 1] == 0:
        rows -= 1
    return rows


cdef inline Gaps gaps_of(Terms terms) noexcept nogil:
    return Gaps(<double*>terms.gaps.data, <int32_t*>terms.places.data, terms.count, terms.classes)


cdef vector_loop squash(doubles gaps, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        gaps[i] = squashed(gaps[i])


cdef inline inlined add_sets(const double* values, double factor, doubles sums) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SETS):
        sums[i] += values[i] * factor


cdef vector_loop pool(
    const Gaps* terms, const Weight* weights, Py_ssize_t label, doubles pooled
) noexcept nogil:
    """Add every term to one class's score in each set."""
    cdef Py_ssize_t term
    for term in range(terms.count):
        add_sets(
            weights[terms.places[term]].values, terms.gaps[term * terms.classes + label], pooled
        )


cdef vector_loop softmax(const double* pooled, Py_ssize_t classes, doubles chances) noexcept nogil:
    """Of each set, over the classes."""
    cdef double best[SETS]
    cdef double totals[SETS]
    cdef Py_ssize_t label, i
    for i in range(SETS):
        best[i], totals[i] = -INFINITY, 0
    for label in range(classes):
        for i in range(SETS):
            best[i] = max(best[i], pooled[label * SETS + i])
    for label in range(classes):
        for i in range(SETS):
            chances[label * SETS + i] = pooled[label * SETS + i] - best[i]
    take_exps(chances, classes * SETS)
    for label in range(classes):
        add_sets(chances + label * SETS, 1, totals)
    for i in range(SETS):
        totals[i] = 1 / totals[i]
    for label in range(classes):
        for i in range(SETS):
            chances[label * SETS + i] *= totals[i]


cdef inline inlined step(
    Weight* weight, const double* gradients, const double* rates
) noexcept nogil:
    """The sets that answer for the drafts are their running averages (Polyak and Juditsky, 1992).

    STEADY's leans to the later records, which met views that had learned more.
    """
    cdef double squares[FITTED]
    cdef double values[FITTED]
    cdef Py_ssize_t i
    for i in range(FITTED):
        squares[i] = weight.squares[i] * MEMORY + gradients[i] * gradients[i]
        values[i] = weight.values[i] + (
            weight.moves[i] * rates[i] * gradients[i] / sqrt(squares[i] + CAUTION)
        )
    memcpy(weight.squares, squares, sizeof(squares))
    memcpy(weight.values, values, sizeof(values))
    weight.records += 1
    weight.averaged += 1
    weight.values[STEADY] += (
        2 * (values[STEADY_DRAFT] - weight.values[STEADY]) / (weight.averaged + 1)
    )
    weight.values[CAUTIOUS] += (values[CAUTIOUS_DRAFT] - weight.values[CAUTIOUS]) / weight.averaged


cdef vector_loop step_terms(
    Gaps terms, const double* errors, const double* rates, Weight* weights
) noexcept nogil:
    """`errors` go by class, then by fitted set."""
    cdef double gradients[FITTED]
    cdef Py_ssize_t term, label, i
    for term in range(terms.count):
        for i in range(FITTED):
            gradients[i] = 0
        for label in range(terms.classes):
            for i in range(FITTED):
                gradients[i] += (
                    errors[label * FITTED + i] * terms.gaps[term * terms.classes + label]
                )
        step(weights + terms.places[term], gradients, rates)


cdef vector_loop step_biases(
    const int32_t* places, Py_ssize_t classes, const double* errors, const double* rates,
    Weight* weights,
) noexcept nogil:
    cdef Py_ssize_t label
    for label in range(classes):
        step(weights + places[label], errors + label * FITTED, rates)


cdef inline void follow(Weight* mean, double value, double share) noexcept nogil:
    mean.values[QUICK] += share * (value - mean.values[QUICK])
    mean.records += 1
    mean.averaged += 1


cdef inline double blended(const double* shares, const double* values, double total) noexcept nogil:
    """Add to `total` each set's share of its value."""
    cdef Py_ssize_t i
    for i in range(QUICK, ANSWER):
        total += shares[i] * values[i]
    return total


@cython.final
cdef class Mixer:
    """For a record: `begin`, add to `terms`, and `finish`."""

    cdef Weights weights
    cdef Blend blend
    cdef bint forgets
    cdef int32_t recent_error, usual_error  # their places
    # What `choose_shares` works out from the above.
    cdef double shares[SETS]
    cdef bint is_quick_alone  # the other sets and their views have not yet been tried
    cdef bint is_resting  # QUICK, and so the views that forget
    cdef bint shows_steady  # `weight` blends as the steady answer does
    # Of one record. `pooled` and `chances` go by class, then by set.
    cdef Py_ssize_t classes
    cdef Terms terms
    cdef Buffer biases, errors, pooled, chances
    cdef bint has_chances

    def __cinit__(self, bint forgets):
        self.forgets, self.weights, self.blend = forgets, Weights(), Blend()
        self.terms, self.biases = Terms(), Buffer()
        self.errors, self.pooled, self.chances = Buffer(), Buffer(), Buffer()
        self.recent_error = self.weights.place(ERROR, "recent")
        self.usual_error = self.weights.place(ERROR, "usual")
        weight_at(self.weights, self.recent_error).values[QUICK] = 0.5
        weight_at(self.weights, self.usual_error).values[QUICK] = 0.5
        self.choose_shares()

    cdef void choose_shares(self) noexcept nogil:
        cdef const Weight* usual = weight_at(self.weights, self.usual_error)
        memset(self.shares, 0, sizeof(self.shares))
        self.is_quick_alone = usual.averaged < min(max(usual.records, 1.0), TRIAL)
        self.is_resting = False
        if self.is_quick_alone:
            self.shares[QUICK] = 1
        elif not self.forgets:
            self.blend.write_steady_shares(self.shares)
        else:
            self.blend.write_shares(self.shares)
            if self.blend.has_given_up_on_quick() and self.rate_boost() < WAKING_RATE_BOOST:
                self.shares[LASTING] += self.shares[QUICK]
                self.shares[QUICK], self.is_resting = 0, True

    cdef bint has_steady_answer(self) noexcept nogil:
        """Whether that is another than the set ANSWER."""
        return self.forgets and not self.is_quick_alone

    def weight(self, role, name):
        """Return a weight as it is blended."""
        cdef int32_t place = self.weights.place(role, name)
        if place == ABSENT:
            return 0.0
        cdef const Weight* weight = weight_at(self.weights, place)
        cdef double shares[SETS]
        if self.shows_steady:
            self.blend.write_steady_shares(shares)
            return blended(shares, weight.values, 0)
        return blended(self.shares, weight.values, weight.shift if self.forgets else 0)

    cdef int begin(self, Classes classes) except -1 nogil:
        cdef int32_t label
        cdef Key key
        cdef int32_t learned = learned_rows(classes)
        reserve(self.errors, learned * FITTED * sizeof(double))
        reserve(self.pooled, learned * SETS * sizeof(double))
        reserve(self.chances, learned * SETS * sizeof(double))
        reserve(self.biases, learned * sizeof(int32_t))
        for label in range(self.classes, learned):
            classes.table.keys.read(label, &key)
            (<int32_t*>self.biases.data)[label] = self.weights.place_of(LABEL, &key)
        self.classes, self.has_chances = learned, False
        return self.terms.begin(learned, classes.count)

    cdef void finish(self) noexcept nogil:
        cdef Gaps terms = gaps_of(self.terms)
        cdef const Weight* bias
        cdef double* pooled
        cdef Py_ssize_t label
        squash(<double*>terms.gaps, terms.count * terms.classes)
        for label in range(self.classes):
            pooled = <double*>self.pooled.data + label * SETS
            bias = weight_at(self.weights, (<int32_t*>self.biases.data)[label])
            memcpy(pooled, bias.values, sizeof(bias.values))
            pool(&terms, weight_at(self.weights, 0), label, pooled)
            if self.is_resting:
                pooled[QUICK] = pooled[LASTING]
            pooled[ANSWER] = blended(self.shares, pooled, bias.shift if self.forgets else 0)

    cdef void write_scores(self, double* scores, bint is_steady) noexcept nogil:
        cdef const double* pooled = <double*>self.pooled.data
        cdef double shares[SETS]
        cdef Py_ssize_t label
        if is_steady:
            self.blend.write_steady_shares(shares)
        for label in range(self.classes):
            scores[label] = blended(shares, pooled, 0) if is_steady else pooled[ANSWER]
            pooled += SETS

    cdef const double* probabilities(self) noexcept nogil:
        if not self.has_chances:
            softmax(<double*>self.pooled.data, self.classes, <double*>self.chances.data)
            self.has_chances = True
        return <double*>self.chances.data

    cdef double rate_boost(self) noexcept nogil:
        """Steps are longer while the error is above its usual level, as it is after a drift."""
        cdef double recent = weight_at(self.weights, self.recent_error).values[QUICK]
        cdef double usual = weight_at(self.weights, self.usual_error).values[QUICK]
        cdef double rise = (recent + SLIGHT_ERROR) / (usual + SLIGHT_ERROR)
        return min(max(rise * rise, 1.0), MOST_RATE_BOOST)

    cdef bint has_learned(self) noexcept nogil:
        return weight_at(self.weights, self.usual_error).records > 0

    cdef void follow_frequencies(self, int32_t label, double chance, double weight) noexcept nogil:
        """Shift the answer until each class is predicted as often as it comes.

        `chance` is what a late label was given when its record was predicted. The other classes
        share the rest as they would now. The gain falls with the delay, or it would overshoot.
        Prompt labels need none of this, so a NaN lets the shifts fade.
        """
        cdef const double* answer = self.probabilities() + ANSWER
        cdef double usual = weight_at(self.weights, self.usual_error).values[QUICK], others = 1e-300
        cdef double moved = min(weight, 1.0) * (1 - chance) * SHIFT_GAIN / (
            (self.blend.delay + LEAST_LAG) * (usual + SLIGHT_ERROR)
        )
        cdef Weight* bias
        cdef Py_ssize_t k
        for k in range(self.classes):
            others += answer[k * SETS] if k != label else 0
        for k in range(self.classes):
            bias = weight_at(self.weights, (<int32_t*>self.biases.data)[k])
            if chance != chance:
                bias.shift = bias.shift * SHIFT_MEMORY if fabs(bias.shift) > 1e-9 else 0
            else:
                bias.shift += moved if k == label else -moved * answer[k * SETS] / others

    cdef void learn(self, int32_t label, double weight) noexcept nogil:
        """Take a step down the log loss of the pooled record, whose class is `label`."""
        cdef const double* chances = self.probabilities()
        cdef const int32_t* biases = <int32_t*>self.biases.data
        cdef Weight* weights = weight_at(self.weights, 0)
        cdef double* errors = <double*>self.errors.data
        cdef double rates[FITTED]
        cdef double residual, lagged = 0, square = 0
        cdef Py_ssize_t k, i
        for k in range(self.classes):
            for i in range(FITTED):
                errors[k * FITTED + i] = weight * ((k == label) - chances[k * SETS + i])
            residual = (k == label) - chances[k * SETS + STEADY]
            lagged += residual * weights[biases[k]].residual
            square += residual * residual
            weights[biases[k]].residual = residual
        self.blend.see_residuals(lagged, square)
        follow(weights + self.recent_error, 1 - chances[label * SETS + QUICK], RECENT_SHARE)
        follow(weights + self.usual_error, 1 - chances[label * SETS + QUICK], USUAL_SHARE)

        rates[STEADY_DRAFT] = rates[CAUTIOUS_DRAFT] = DRAFT_BIAS_RATE
        rates[LASTING], rates[QUICK] = BIAS_RATE, 0 if self.is_resting else BIAS_RATE
        step_biases(biases, self.classes, errors, rates, weights)
        rates[STEADY_DRAFT] = rates[CAUTIOUS_DRAFT] = RATE
        rates[LASTING] = RATE * self.rate_boost()
        rates[QUICK] = 0 if self.is_resting else rates[LASTING]
        step_terms(gaps_of(self.terms), errors, rates, weights)
        self.choose_shares()

    def share_out(self, double weight, list shares, double scale=1):
        """Divide a weighted term among the (name, scores) pairs that it was the sum of.

        Squashing multiplies each class's gap from the best by a factor, and so each part of it.
        """
        if not shares:
            return []
        parts = np.array([scores[:self.classes] for _, scores in shares])
        parts = scale * np.nan_to_num(parts, nan=-np.inf).clip(-1e290, 1e290)
        parts -= parts[:, [parts.sum(axis=0).argmax()]]
        gaps = np.minimum(parts.sum(axis=0), 0)
        factors = REACH / (REACH - np.maximum(gaps, HOPELESS))
        factors *= HOPELESS / np.minimum(gaps, HOPELESS)
        return [(name, weight * factors * part) for (name, _), part in zip(shares, parts)]

    def absorb(self, Mixer other not None):
        self.weights.absorb(other.weights)
        self.blend.absorb(other.blend)
        self.choose_shares()

    def state(self):
        quick_rows, set_rows = self.weights.state()
        return {"weights": quick_rows, "sets": set_rows, "blend": self.blend.state()}

    def restore(self, state):
        self.weights.restore(state["weights"], state["sets"])
        self.blend.restore(state["blend"])
        self.choose_shares()
