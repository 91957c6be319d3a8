# Predicts and then learns a tile of records a member at a time, to the same bits as row by row.
#
# A view depends on neither the other views nor the weights. So the plain engine goes first, and
# logs what it has read. Each member takes each log with its own tables in cache, on a second thread
# or else when its terms are wanted. Last, the mixer pools each record's terms and learns from them.


cdef enum:
    TILE_SCORES = 1 << 14
    LOG_ROWS = 512
    # Items times classes. The second bounds the memory of a tile's terms.
    LOG_CELLS = 1 << 14
    TILE_CELLS = 1 << 18
    WORTH_A_THREAD = 256  # records times classes

ctypedef struct Logged:
    Py_ssize_t start, number_count, item_count


@cython.final
cdef class Log:
    """The items of some of a tile's records, from `first` on."""

    cdef Buffer items, records
    cdef Py_ssize_t first, count, item_count
    cdef const int32_t* labels  # of the tile
    cdef int64_t serial  # of its first record

    def __cinit__(self):
        self.items, self.records = Buffer(), Buffer()

    cdef int append(self, Record record) except -1 nogil:
        reserve(self.items, (self.item_count + record.item_count + 1) * sizeof(Item))
        reserve(self.records, (self.count + 1) * sizeof(Logged))
        memcpy(
            <Item*>self.items.data + self.item_count, record.items, record.item_count * sizeof(Item)
        )
        (<Logged*>self.records.data)[self.count] = Logged(
            self.item_count, record.number_count, record.item_count
        )
        self.item_count += record.item_count
        self.count += 1
        return 0

    cdef inline void read(self, Py_ssize_t row, Record record) noexcept nogil:
        cdef Logged logged = (<Logged*>self.records.data)[row - self.first]
        record.items, record.serial = <Item*>self.items.data + logged.start, self.serial + row
        record.number_count, record.item_count = logged.number_count, logged.item_count


@cython.final
cdef class Team:
    """Members and their views, which share nothing that changes with any other team."""

    cdef Record record
    cdef list members, views
    cdef Buffer member_pointers, view_pointers
    cdef Py_ssize_t member_count, view_count
    cdef Lock lock
    cdef Py_ssize_t rows_done  # of the tile
    cdef object failure  # that left a log half done, which must not be taken again

    def __cinit__(self, Record record not None, list members, list views):
        self.record, self.members, self.views, self.lock = record, members, views, Lock()
        self.member_pointers, self.member_count = pointers_to(members), len(members)
        self.view_pointers, self.view_count = pointers_to(views), len(views)

    cdef int contribute(self, Py_ssize_t row) except -1 nogil:
        cdef void* view
        for view in (<void**>self.view_pointers.data)[:self.view_count]:
            (<View>view).contribute()
            (<Py_ssize_t*>(<View>view).ends.data)[row + 1] = (<View>view).terms.count
        return 0

    cdef int learn(self, int32_t label, double weight, bint was_scored) except -1 nogil:
        """Call once the plain engine has learned the record."""
        cdef void* part
        for part in (<void**>self.member_pointers.data)[:self.member_count]:
            (<Member>part).learn(self.record, label, weight)
        for part in (<void**>self.view_pointers.data)[:self.view_count if was_scored else 0]:
            (<View>part).learn(label, weight)
        return 0

    cdef int replay(self, Log log) except -1:
        """Take the next log, unless the other thread has done that or now does."""
        cdef Py_ssize_t row, stop = log.first + log.count
        if self.rows_done < stop:
            with self.lock:
                if self.failure is not None:
                    raise self.failure
                try:
                    with nogil:
                        for row in range(self.rows_done, stop):
                            log.read(row, self.record)
                            self.contribute(row)
                            self.learn(log.labels[row], 1, True)
                except BaseException as failure:
                    self.failure = failure
                    raise
                self.rows_done = max(self.rows_done, stop)
        return 0


@cython.final
cdef class Helper:
    """The second thread, which has every team replay each log that is put in `queue`.

    The wait for it cannot be interrupted, as it must not outlast the tile.
    """

    cdef object queue
    cdef Lock working

    def __cinit__(self):
        self.queue, self.working = SimpleQueue(), Lock()

    def work(self, list teams):
        with self.working, suppress(BaseException):  # The team raises it again on the first thread.
            while (log := self.queue.get()) is not None:
                for team in teams:
                    (<Team>team).replay(log)

    cdef int dismiss(self) except -1:
        """One that has yet to start will find nothing to do."""
        try:  # `suppress` is Python code, in which a signal's handler could raise.
            while True:
                self.queue.get_nowait()
        except Empty:
            self.queue.put(None)
        with self.working:
            return 0


@cython.final
cdef class Replayer:
    """For a tile: `begin`; for each log, `gather_terms` and then `mix` each row; and `end`."""

    cdef Record record
    cdef Mixer mixer
    cdef Team everyone
    cdef Team first  # which keeps in step with the plain engine
    cdef list others, logs
    cdef Helper helper
    cdef Buffer terms  # of each view

    def __cinit__(self, Team everyone not None, Mixer mixer not None):
        self.everyone, self.record, self.mixer, self.logs = everyone, everyone.record, mixer, []
        self.helper, self.terms = Helper(), Buffer()
        reserve(self.terms, everyone.view_count * sizeof(TileTerms))
        self.first = Team(
            self.record,
            [view.member for view in everyone.views if view.goes_first and view.member],
            [view for view in everyone.views if view.goes_first],
        )
        # The tiles take longest and fill a cache, so they are at the helper's end of the list.
        apart = {view.member: [] for view in everyone.views if isinstance(view, Tiles)}
        for view in everyone.views:
            if not view.goes_first:
                apart.setdefault(view.member, []).append(view)
        self.others = [
            Team(Record(self.record.plain), [member], views) for member, views in apart.items()
        ]

    cdef list begin(self, Binding binding, Tile* tile):
        """Have the plain engine take the tile's first records, cut it to those, and log them."""
        cdef Team team
        cdef View view
        self.helper = Helper()
        self.mixer.begin(self.record.plain.classes)
        # The members read names while the plain engine may be staging a new one.
        for block in self.record.numbers, *self.record.categories.blocks:
            (<Block>block).features.keys.reserve_for(binding.batch.names)
        for team in self.first, *self.others:
            team.rows_done, team.failure = 0, None
            team.record.epoch = self.record.plain.router.epoch
            for view in team.views:
                view.begin_tile(team.record, tile.count)
        logs = self.write_logs(binding, tile)
        for place, view in enumerate(self.everyone.views):
            (<TileTerms*>self.terms.data)[place] = TileTerms(
                <double*>view.terms.gaps.data, <int32_t*>view.terms.places.data,
                <Py_ssize_t*>view.ends.data, view.forgets,
            )
        return logs

    cdef list write_logs(self, Binding binding, Tile* tile):
        cdef Log log
        cdef Py_ssize_t rows = 0, cells = 0, count = 0
        cdef int64_t serial = self.record.serial + 1
        cdef bint goes_on = True
        self.record.serial += tile.count + 1
        while goes_on and rows < tile.count and cells < TILE_CELLS:
            if count == len(self.logs):
                self.logs.append(Log())
            log, count = self.logs[count], count + 1
            log.first, log.count, log.item_count = rows, 0, 0
            log.labels, log.serial = tile.labels, serial
            try:
                with nogil:
                    goes_on = self.read(binding, tile, log)
            except (Refusal, RecordError):
                goes_on = False  # The record will be refused again, alone.
            rows, cells = rows + log.count, cells + log.item_count * self.mixer.classes
            self.helper.queue.put(log)
            if count == 1 and log.count * self.mixer.classes >= WORTH_A_THREAD:
                with suppress(RuntimeError):  # No thread can be started.
                    start_new_thread(self.helper.work, (self.others,))
        tile.count = rows
        return self.logs[:count]

    cdef bint read(self, Binding binding, const Tile* tile, Log log) except -1 nogil:
        """Return False before a new feature, which members' limits count, and before rows move."""
        cdef Py_ssize_t row
        for row in range(log.first, min(log.first + LOG_ROWS, tile.count)):
            self.record.plain.stage_row(binding, tile.start + row, LEARNING)
            self.record.collect()
            if self.record.has_new_feature():
                return False
            self.record.measure(self.mixer.classes)
            self.first.contribute(row)
            self.record.plain.add(tile.labels[row], 1)
            self.first.learn(tile.labels[row], 1, True)
            log.append(self.record)
            if self.record.plain.crowding.is_over_limit:
                return False
            if log.item_count * self.mixer.classes > LOG_CELLS:
                break
        return True

    cdef int gather_terms(self, Log log) except -1:
        for team in reversed(self.others):
            (<Team>team).replay(log)
        return 0

    cdef int end(self) except -1:
        cdef View view
        try:
            return self.helper.dismiss()
        finally:
            for view in self.everyone.views:
                view.record, view.terms = self.record, self.mixer.terms

    cdef int mix(self, Py_ssize_t row) except -1 nogil:
        cdef const TileTerms* terms
        self.mixer.begin(self.record.plain.classes)
        for terms in (<TileTerms*>self.terms.data)[:self.everyone.view_count]:
            if not (terms.forgets and self.mixer.is_resting):
                self.mixer.terms.extend(terms, row)
        self.mixer.finish()
        return 0
