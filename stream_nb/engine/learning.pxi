# Learning batches: row by row and exactly as `learn_one` would, or a tile at a time.


cdef enum:
    ROWS_PER_CHECK = 32  # of the time, which is as dear as a short row
    LONG_BATCH = 1024  # rows, beside which changing the signal handlers costs little

ctypedef struct Target:
    int32_t label
    double weight  # 0 for a row that is not learned
    double time


cdef inline double read_weight(Batch batch, Py_ssize_t row) except -1 nogil:
    if batch.weights is None:
        return 1
    batch.at_column = THE_WEIGHT
    read_cell(&batch.weights.cells, row, &batch.at_value)
    return check_weight(&batch.at_value)


cdef int stage(
    Core core, Binding binding, Py_ssize_t row, int mode, Target* target
) except -1 nogil:
    target[0] = Target(ABSENT, 1, NAN)
    binding.batch.at_row, binding.batch.at_column = row, THE_LABEL
    read_cell(&binding.batch.labels.cells, row, &binding.batch.at_value)
    if binding.batch.weights is not None:
        target.weight = read_weight(binding.batch, row)
        binding.batch.at_column = THE_LABEL
        read_cell(&binding.batch.labels.cells, row, &binding.batch.at_value)
    target.label = core.stage_label(&binding.batch.at_value, target.weight > 0)
    if core.reads_time:
        if binding.batch.times is not None:
            binding.batch.at_column = THE_TIME
            read_cell(&binding.batch.times.cells, row, &binding.batch.at_value)
            read_time(&binding.batch.at_value, &target.time)
        if binding.batch.start + row == 0:  # the others have times if the first has one
            core.check_time(target.time)
    return core.stage_row(binding, row, mode | LEARNING if target.weight > 0 else mode)


cdef int forecast(Core core, double* probabilities) except -1 nogil:
    """Write the staged record's probabilities, in tie order."""
    cdef double* scores = scores_of(core)
    cdef int32_t place, label
    to_probabilities(core.classes, scores, settle(core.classes, scores))
    for place in range(core.classes.count):
        label = tie_order(core.classes)[place]
        if class_weights(core.classes)[label] > 0:
            probabilities[place] = scores[label]
    return 0


cdef int take_rows(
    Core core, Binding binding, int mode, double* forecasts, object deferral, Py_ssize_t* done
) except -1 nogil:
    cdef Py_ssize_t row
    cdef Target target
    cdef double due = 0
    for row in range(binding.batch.start, binding.batch.start + binding.batch.length):
        stage(core, binding, done[0], mode, &target)
        if forecasts and core.classes.table.live_rows:
            forecast(core, forecasts + row * core.classes.count)
        if mode == CHECKED and target.weight > 0:
            core.classes.notices.row = row
            if core.reads_time:
                (<Engine>core).learn_guarded(
                    target.label, target.weight, target.time, <PyObject*>binding, done[0]
                )
            else:
                core.learn(target.label, target.weight, NAN)
        done[0] += 1
        if done[0] % ROWS_PER_CHECK == 0 and check_signals(&due) and deferral is not None:
            with gil:
                deferral.deliver()
    return 0


cdef int run(Core core, Binding binding, int mode, double* forecasts) except -1:
    """One pass over a batch. Only a CHECKED pass learns, and predicts if given `forecasts`."""
    cdef Py_ssize_t done = 0
    try:
        PyErr_CheckSignals()
        if mode == CHECKED and binding.batch.length >= LONG_BATCH:
            with Deferral() as deferral, nogil:
                take_rows(core, binding, mode, forecasts, deferral, &done)
        else:
            with nogil:
                take_rows(core, binding, mode, forecasts, None, &done)
    except (Refusal, RecordError) as error:
        raise binding.batch.blame(error) from None
    except KeyboardInterrupt as interrupt:
        learned = binding.batch.start + done if mode == CHECKED else 0
        interrupt.add_note(f"The first {learned} rows were learned.")
        raise
    finally:
        core.classes.notices.row = -1
    return 0


cdef list check(Core core, batches):
    """Stage every row, so that learning them cannot be refused. Returns the bindings."""
    bindings = [core.bind(batch, False) for batch in batches]
    for binding in bindings:
        run(core, binding, PREDICTING, NULL)
    return bindings


def learn_by_row(Core core not None, batches):
    """Learn every row, or none. Only a signal can leave the first of them learned."""
    try:
        for binding in check(core, batches):
            run(core, binding, CHECKED, NULL)
    except BaseException:
        core.rollback()
        raise


def check_rows(Core core not None, batches):
    """Raise what learning the rows would, and change nothing."""
    try:
        check(core, batches)
    finally:
        core.rollback()


def learn_in_order(Core core not None, batches, order):
    """Learn the rows that `order` lists, counted through all the batches, or else learn none.

    An error or a notice counts its row through `order`.
    """
    bindings = [core.bind(batch, False) for batch in batches]
    starts = np.cumsum([0] + [(<Batch?>batch).length for batch in batches])
    if len(order) and not 0 <= order.min() <= order.max() < starts[len(batches)]:
        raise ValueError("the order lists a row that the batches lack")
    holders = np.searchsorted(starts, order, "right") - 1
    cdef const Py_ssize_t[::1] rows = (order - starts[holders]).astype(np.intp)
    cdef const size_t[::1] pointers = np.array([id(each) for each in bindings], np.uintp)[holders]
    cdef Py_ssize_t turn = 0
    cdef Target target
    cdef double due = 0
    cdef int mode
    try:
        for mode in PREDICTING, CHECKED:
            with nogil:
                for turn in range(rows.shape[0]):
                    core.classes.notices.row = turn
                    stage(core, <Binding><void*>pointers[turn], rows[turn], mode, &target)
                    if mode == CHECKED and target.weight > 0:
                        core.learn(target.label, target.weight, target.time)
                    if turn % ROWS_PER_CHECK == 0:
                        check_signals(&due)
    except BaseException as error:
        core.rollback()
        if not isinstance(error, (Refusal, RecordError)):
            raise
        blamed = (<Batch>batches[holders[turn]]).blame(error)
        raise RecordError(blamed.reason, blamed.feature, turn) from None
    finally:
        core.classes.notices.row = -1


def replay(Core core not None, batches, check_labels):
    """Predict each row and then learn it, or else change nothing.

    Returns the classes' rows in tie order, and each row's probabilities in that order.
    """
    cdef double[:, ::1] view
    cdef Batch batch
    cdef Py_ssize_t rows = max([batch.start + batch.length for batch in batches], default=0)
    try:
        bindings = check(core, batches)
        core.classes.rank()
        order = [tie_order(core.classes)[place] for place in range(core.classes.count)]
        check_labels(core.classes.labels)
        view = probabilities = np.full((rows, max(len(order), 1)), np.nan)
        if rows:
            for binding in bindings:
                run(core, binding, CHECKED, &view[0, 0])
    except BaseException:
        core.rollback()
        raise
    return order, probabilities


cdef int read_labels(
    Core core, Batch batch, const Tile* tile, int32_t* memo, int32_t* labels
) except -1 nogil:
    cdef int32_t code
    cdef Py_ssize_t i
    read_codes(&batch.labels.cells, tile.start, tile.count, labels)
    for i in range(tile.count):
        code = labels[i]
        labels[i] = memo[code]
        if labels[i] == UNRESOLVED:
            read_cell(&batch.labels.cells, tile.start + i, &batch.at_value)
            labels[i] = core.stage_label(&batch.at_value, True)
            if code != NO_CODE:
                memo[code] = labels[i]
    return 0


def learn_by_tile(Core core not None, Batch batch not None):
    """Learn into a private, additive core. A Refusal leaves it spoilt, and names no row."""
    cdef Binding binding = core.bind(batch, False)
    cdef Tiling tiling = core.plan_tiling(binding, True) if batch.length >= MIN_TILED_ROWS else None
    cdef Buffer memo = new_memo(&batch.labels.cells)
    cdef int32_t labels[LEARN_ROWS]
    cdef double weights[LEARN_ROWS]
    cdef Tile tile = Tile(0, 0, &labels[0], NULL, NULL)
    cdef Py_ssize_t i
    cdef double due = 0
    if batch.weights is not None:
        tile.weights = weights
    with nogil:
        while tile.start < batch.length:
            tile.count = min(<Py_ssize_t>LEARN_ROWS, batch.length - tile.start)
            check_signals(&due)
            core.classes.notices.row = batch.start + tile.start
            read_labels(core, batch, &tile, <int32_t*>memo.data + 1, labels)
            if tile.weights:
                for i in range(tile.count):
                    weights[i] = read_weight(batch, tile.start + i)
            if tiling is not None:
                tiling.add(&tile)
            if tiling is None or tiling.leaves_work:
                for i in range(tile.count):
                    core.stage_row(binding, tile.start + i, LEARNING)
                    if tile.weights == NULL or weights[i] > 0:
                        core.classes.notices.row = batch.start + tile.start + i
                        core.learn(labels[i], weights[i] if tile.weights else 1, NAN)
            else:
                add_tile_to_classes(core.classes, &tile)
            tile.start += tile.count
        core.classes.notices.row = -1
        if tiling is not None:
            tiling.finish_adding()
