# How much say each set of weights has in the answer.
#
# Every set is fitted when a label comes, but is judged by what it said when the record was
# predicted. The shares are a softmax of those log losses, as in Freund and Schapire's Hedge (1997).


ctypedef struct Correlation:
    # Sums over the records, of the residuals times the last record's and times themselves.
    double lagged
    double squares


cdef double LEAST_CHANCE = 1e-6
cdef double LOSS_MEMORY = 0.9998  # of past losses
cdef double MOST_BEHIND = 8  # so that any set can take the lead again
cdef double MOST_BEHIND_STEADY = 32  # that choice may stand for good, so no record must swing it
cdef double FAR_BEHIND = 4
# Late evidence is discounted by this power of the delay: neighbouring records tell the same story,
# and by then it may be over.
cdef double DISCOUNT = 0.75
cdef double DELAY_SHARE = 0.01  # of each label, in the mean delay
# Before any evidence, in nats for each log of the delay.
cdef double QUICK_DOUBT = 0.4, TEXTBOOK_DOUBT = 0.8
# Of successive residuals. A steady answer gives up LASTING at the first, and STEADY at the second.
cdef double WEAK_CORRELATION = 0.1, STRONG_CORRELATION = 0.2
cdef double RECENT_MEMORY = 0.995
cdef double TEXTBOOK_HEDGE = 0.1


cdef void add_losses(
    double* losses, const double* added, Py_ssize_t count, double most
) noexcept nogil:
    cdef double best = INFINITY
    cdef Py_ssize_t i
    for i in range(count):
        losses[i] = losses[i] * LOSS_MEMORY + added[i]
        best = min(best, losses[i])
    for i in range(count):
        losses[i] = min(losses[i] - best, most)


cdef inline double temperature(double delay) noexcept nogil:
    return pow(1 + delay, DISCOUNT) if delay else 1


cdef void softmax_of(
    const double* losses, Py_ssize_t first, double delay, double* shares
) noexcept nogil:
    """`losses` are those of the sets from `first` to TEXTBOOK."""
    cdef double scale = 1 / temperature(delay), total = 0, behind
    cdef double lateness = log1p(delay) if delay else 0
    cdef Py_ssize_t i
    for i in range(first, TEXTBOOK + 1):
        behind = min(losses[i - first] * scale, MOST_BEHIND)
        if i == QUICK:
            behind += QUICK_DOUBT * lateness
        elif i == TEXTBOOK:
            behind += TEXTBOOK_DOUBT * lateness
        shares[i] = exp(-behind)
        total += shares[i]
    for i in range(first, TEXTBOOK + 1):
        shares[i] /= total


cdef inline void hand_over(double* shares, int giver, int taker, double part) noexcept nogil:
    cdef double moved = shares[giver] * min(part, 1.0)
    shares[giver] -= moved
    shares[taker] += moved


cdef inline void add_to(Correlation* sums, double memory, Correlation more) noexcept nogil:
    sums.lagged = sums.lagged * memory + more.lagged
    sums.squares = sums.squares * memory + more.squares


cdef inline double strength(Correlation sums) noexcept nogil:
    """Shrunk towards 0, which a few records could not be told from."""
    return max(sums.lagged, 0.0) / (sums.squares + 10)


@cython.final
cdef class Blend:
    cdef double losses[BLENDED]  # how far each is behind the best, in nats
    cdef double lasting_losses[BLENDED - 1]  # the same, among all but QUICK
    cdef double delay  # of recent labels
    cdef double records
    cdef Correlation overall, recent

    cdef void see_losses(self, const double* chances, double delay, double weight) noexcept nogil:
        """`chances` has the probability that each forecast gave a record's label, or is NULL."""
        cdef double added[BLENDED]
        cdef Py_ssize_t i
        self.records += 1
        self.delay += (delay - self.delay) * max(DELAY_SHARE, 1 / self.records)
        if self.delay < 1e-9:
            self.delay = 0
        if chances == NULL:
            return
        for i in range(BLENDED):
            added[i] = -weight * log(chances[i] if chances[i] > LEAST_CHANCE else LEAST_CHANCE)
        cdef double scale = temperature(self.delay)
        add_losses(self.losses, added, BLENDED, scale * MOST_BEHIND)
        add_losses(self.lasting_losses, &added[1], BLENDED - 1, scale * MOST_BEHIND_STEADY)

    cdef void see_residuals(self, double lagged, double square) noexcept nogil:
        add_to(&self.overall, 1, Correlation(lagged, square))
        add_to(&self.recent, RECENT_MEMORY, Correlation(lagged, square))

    cdef bint has_given_up_on_quick(self) noexcept nogil:
        return self.losses[0] > FAR_BEHIND * temperature(self.delay)

    cdef void write_shares(self, double* shares) noexcept nogil:
        softmax_of(self.losses, QUICK, self.delay, shares)

    cdef void write_steady_shares(self, double* shares) noexcept nogil:
        """For labels that may be any distance behind, with nothing to say how far.

        Where successive records are missed alike, weights that are fitted on the next record learn
        passing moods, and flatter the views that remember its neighbours. Plainer sets take over.
        """
        cdef double overall = strength(self.overall)
        cdef double hedge = min(overall / STRONG_CORRELATION, 1.0)
        shares[QUICK] = 0
        softmax_of(self.lasting_losses, LASTING, self.delay, shares)
        hand_over(shares, LASTING, STEADY, max(overall, strength(self.recent)) / WEAK_CORRELATION)
        hand_over(shares, STEADY, CAUTIOUS, hedge)
        hand_over(shares, CAUTIOUS, TEXTBOOK, hedge * TEXTBOOK_HEDGE)

    def absorb(self, Blend other not None):
        cdef Py_ssize_t i
        self.records += other.records
        cdef double share = other.records / self.records if self.records else 0
        for i in range(BLENDED):
            self.losses[i] = (1 - share) * self.losses[i] + share * other.losses[i]
        for i in range(BLENDED - 1):
            self.lasting_losses[i] *= 1 - share
            self.lasting_losses[i] += share * other.lasting_losses[i]
        self.delay = (1 - share) * self.delay + share * other.delay
        add_to(&self.overall, 1, other.overall)
        add_to(&self.recent, 1, other.recent)

    def state(self):
        return {
            "losses": self.losses, "lasting_losses": self.lasting_losses, "delay": self.delay,
            "records": self.records, "overall": self.overall, "recent": self.recent,
        }

    def restore(self, state):
        self.losses, self.lasting_losses = state["losses"], state["lasting_losses"]
        self.delay, self.records = state["delay"], state["records"]
        self.overall, self.recent = state["overall"], state["recent"]
        sizes = [
            *state["losses"], *state["lasting_losses"], self.delay, self.records,
            self.overall.squares, abs(self.overall.lagged),
            self.recent.squares, abs(self.recent.lagged),
        ]
        if not all([0 <= size <= 1e200 for size in sizes]):
            raise ValueError("the blend of its weights is out of range")
