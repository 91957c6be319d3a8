# Scoring batches, a tile at a time. A tile's scores, like the answer's, lie class by class.


ctypedef struct Sheet:
    # Where the answer goes. Either `winners` or `numbers` is NULL.
    const int32_t* classes  # the rows of those with weight, in tie order
    Py_ssize_t class_count
    const double* priors  # by class's row
    int32_t* winners
    double* numbers
    Py_ssize_t length  # of each class's numbers
    bint normalises


cdef vector_loop raise_best(doubles scores, doubles best) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SCORE_ROWS):
        scores[i] = scores[i] if scores[i] < INFINITY else -INFINITY
        best[i] = scores[i] if scores[i] > best[i] else best[i]


cdef vector_loop add_to(doubles sums, const double* terms, double sign) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SCORE_ROWS):
        sums[i] += sign * terms[i]


cdef vector_loop invert(doubles values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SCORE_ROWS):
        values[i] = 1 / values[i]


cdef vector_loop write_products(
    doubles out, const double* values, const double* factors, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = values[i] * factors[i]


cdef vector_loop fill(doubles values, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(SCORE_ROWS):
        values[i] = value


cdef vector_loop count_hopeless(const double* best, Py_ssize_t* count) noexcept nogil:
    cdef Py_ssize_t i, hopeless = 0
    for i in range(SCORE_ROWS):
        hopeless += best[i] == -INFINITY
    count[0] = hopeless


cdef vector_loop write_winner(
    int32_t* winners, int32_t place, const double* scores, const double* best, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        winners[i] = place if scores[i] >= best[i] - TIE else winners[i]


cdef inline double* of_class(const Tile* tile, const Sheet* sheet, Py_ssize_t place) noexcept nogil:
    return tile.scores + sheet.classes[place] * SCORE_ROWS


cdef void settle_tile(const Tile* tile, const Sheet* sheet, double* best) noexcept nogil:
    """As `posterior.settle` does for one record."""
    cdef Py_ssize_t i, place, hopeless
    fill(best, -INFINITY)
    for place in range(sheet.class_count):
        raise_best(of_class(tile, sheet, place), best)
    count_hopeless(best, &hopeless)
    if not (hopeless and sheet.normalises):
        return
    for i in range(tile.count):
        if best[i] != -INFINITY:
            continue
        for place in range(sheet.class_count):
            of_class(tile, sheet, place)[i] = sheet.priors[sheet.classes[place]]
            best[i] = max(best[i], of_class(tile, sheet, place)[i])


cdef void write_tile(const Tile* tile, const Sheet* sheet) noexcept nogil:
    cdef double space[2 * SCORE_ROWS + LANES]
    cdef double* best = aligned(space)
    cdef double* totals = best + SCORE_ROWS
    cdef Py_ssize_t place
    settle_tile(tile, sheet, best)
    if sheet.winners:
        for place in range(sheet.class_count - 1, -1, -1):
            write_winner(
                sheet.winners + tile.start, place, of_class(tile, sheet, place), best, tile.count
            )
        return
    cdef double* out = sheet.numbers + tile.start
    if not sheet.normalises:
        for place in range(sheet.class_count):
            memcpy(out + place * sheet.length, of_class(tile, sheet, place), 8 * tile.count)
        return
    fill(totals, 0)
    for place in range(sheet.class_count):
        add_to(of_class(tile, sheet, place), best, -1)
        take_exps(of_class(tile, sheet, place), SCORE_ROWS)
        add_to(totals, of_class(tile, sheet, place), 1)
    invert(totals)
    for place in range(sheet.class_count):
        write_products(out + place * sheet.length, of_class(tile, sheet, place), totals, tile.count)


cdef int score_tile(
    Core core, Binding binding, Tiling tiling, const Tile* tile, const Sheet* sheet
) except -1 nogil:
    cdef const double* scores
    cdef Py_ssize_t i, label
    if tiling is None or tiling.leaves_work:
        for i in range(tile.count):
            binding.batch.at_row = tile.start + i
            core.stage_row(binding, tile.start + i, PREDICTING)
            if sheet.class_count:
                scores = scores_of(core)
                for label in range(core.classes.count):
                    tile.scores[label * SCORE_ROWS + i] = scores[label]
    else:
        for label in range(core.classes.count):
            fill(tile.scores + label * SCORE_ROWS, sheet.priors[label])
    return 0 if tiling is None else tiling.score(tile)


cdef int score_tiles(Core core, Batch batch, bint is_tiled, const Sheet* sheet) except -1:
    cdef Binding binding = core.bind(batch, True)
    cdef Tiling tiling = core.plan_tiling(binding, False) if is_tiled else None
    cdef double[::1] space = np.zeros((core.classes.count + 1) * SCORE_ROWS)
    cdef Tile tile = Tile(0, 0, NULL, NULL, aligned(&space[0]))
    cdef double due = 0
    try:
        with nogil:
            while tile.start < batch.length:
                tile.count = min(<Py_ssize_t>SCORE_ROWS, batch.length - tile.start)
                check_signals(&due)
                score_tile(core, binding, tiling, &tile, sheet)
                write_tile(&tile, sheet)
                tile.start += tile.count
    except (Refusal, RecordError) as error:
        if tiling is None:
            raise batch.blame(error) from None
        return score_tiles(core, batch, False, sheet)  # which finds the cell
    return 0


def score_batch(Core core not None, Batch batch not None, answer, bint normalises):
    """Fill the batch's part of `answer`.

    That is either int32 by row, for the winner's place in `classes.live()`, or doubles by such
    place and row, for probabilities or, unless it `normalises`, for joint log-likelihoods.
    """
    live = core.classes.live()
    cdef int32_t[::1] classes = np.array([*live, 0], np.int32), winners
    cdef double[::1] priors = np.zeros(padded(core.classes.count + 1))
    cdef double[:, ::1] numbers
    cdef Sheet sheet = Sheet(&classes[0], len(live), &priors[0], NULL, NULL, 0, normalises)
    if answer.shape[answer.ndim - 1] < batch.start + batch.length:
        raise ValueError("the answer is too short for the batch")
    if batch.length and answer.ndim == 1:
        winners = answer
        sheet.winners = &winners[batch.start]
    elif batch.length and live:
        numbers = answer.reshape(len(live), answer.shape[1])
        sheet.numbers, sheet.length = &numbers[0, batch.start], numbers.shape[1]
    core.classes.log_priors(&priors[0])
    score_tiles(core, batch, batch.length >= MIN_TILED_ROWS and len(live) > 0, &sheet)
