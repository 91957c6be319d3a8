# Predicts and then learns a tile of records a member at a time, to the same bits as row by row.
#
# A view depends on neither the other views nor the weights. So the plain engine takes the whole
# tile first, and logs what it has read. Each member then takes that log with its own tables in
# cache, on one of two threads. Last, the mixer pools each record's terms and learns from them.


cdef enum:
    MOST_LOGGED = 1 << 18  # items times classes, which bounds the memory of a tile's terms
    WORTH_A_THREAD = 256  # records times classes

ctypedef struct Logged:
    Py_ssize_t start, number_count, item_count


@cython.final
cdef class Log:
    """The items of a tile's records."""

    cdef Buffer items, records
    cdef Py_ssize_t item_count, count
    cdef const int32_t* labels
    cdef int64_t serial  # of the first record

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
        cdef Logged logged = (<Logged*>self.records.data)[row]
        record.items, record.serial = <Item*>self.items.data + logged.start, self.serial + row
        record.number_count, record.item_count = logged.number_count, logged.item_count


@cython.final
cdef class Team:
    """Members and their views, which share nothing that changes with any other team."""

    cdef Record record
    cdef list members, views
    cdef Buffer member_pointers, view_pointers
    cdef Py_ssize_t member_count, view_count

    def __cinit__(self, Record record not None, list members, list views):
        self.record, self.members, self.views = record, members, views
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
        cdef Py_ssize_t row
        with nogil:
            for row in range(log.count):
                log.read(row, self.record)
                self.contribute(row)
                self.learn(log.labels[row], 1, True)
        return 0


@cython.final
cdef class Shift:
    """The teams that have yet to replay a log. A helper takes them from the other end.

    The wait for it cannot be interrupted, which would leave the members behind the plain engine.
    """

    cdef Log log
    cdef list teams
    cdef Lock helping
    cdef object failure

    def __cinit__(self, Log log not None, list teams not None):
        self.log, self.teams, self.helping = log, list(teams), Lock()

    cdef void take_teams(self, int end) noexcept:
        try:
            while self.teams:
                (<Team>self.teams.pop(end)).replay(self.log)
        except BaseException as failure:
            self.failure, self.teams = failure, []

    def help(self):
        with self.helping:
            self.take_teams(0)

    cdef int work(self, bint wants_help) except -1:
        if wants_help:
            with suppress(RuntimeError):  # No thread can be started.
                start_new_thread(self.help, ())
        self.take_teams(-1)
        with self.helping:
            if self.failure is not None:
                raise self.failure
        return 0


@cython.final
cdef class Replayer:
    cdef Record record
    cdef Mixer mixer
    cdef Team everyone
    cdef Team first  # those that read the plain engine itself
    cdef list others
    cdef Log log

    def __cinit__(self, Team everyone not None, Mixer mixer not None):
        self.everyone, self.record, self.mixer, self.log = everyone, everyone.record, mixer, Log()
        self.first = Team(
            self.record,
            [view.member for view in everyone.views if view.reads_plain and view.member],
            [view for view in everyone.views if view.reads_plain],
        )
        # The tiles take longest and fill a cache, so they go first, which is to the helper.
        apart = {view.member: [] for view in everyone.views if isinstance(view, Tiles)}
        for view in everyone.views:
            if not view.reads_plain:
                apart.setdefault(view.member, []).append(view)
        self.others = [
            Team(Record(self.record.plain), [member], views) for member, views in apart.items()
        ]

    cdef int gather_terms(self, Binding binding, Tile* tile) except -1:
        """Have every view score and learn the tile's first records, and cut it to those."""
        cdef Team team
        cdef View view
        cdef Log log = self.log
        log.count, log.item_count, log.labels = 0, 0, tile.labels
        log.serial = self.record.serial + 1
        self.record.serial += tile.count + 1
        self.mixer.begin(self.record.plain.classes)
        try:
            for team in self.first, *self.others:
                for view in team.views:
                    view.begin_tile(team.record, tile.count)
            try:
                with nogil:
                    self.read(binding, tile)
            except (Refusal, RecordError):
                pass  # The record will be refused again, alone.
            tile.count = log.count
            return Shift(log, self.others).work(log.count * self.mixer.classes >= WORTH_A_THREAD)
        finally:
            for view in self.everyone.views:
                view.record, view.terms = self.record, self.mixer.terms

    cdef int read(self, Binding binding, const Tile* tile) except -1 nogil:
        """Stop before a new feature, which the members' limits count, and before rows move."""
        cdef Py_ssize_t row
        for row in range(tile.count):
            self.record.plain.stage_row(binding, tile.start + row, LEARNING)
            self.record.collect()
            if self.record.has_new_feature():
                break
            self.record.measure(self.mixer.classes)
            self.first.contribute(row)
            self.record.plain.add(tile.labels[row], 1)
            self.first.learn(tile.labels[row], 1, True)
            self.log.append(self.record)
            if (
                self.record.plain.crowding.is_over_limit
                or self.log.item_count * self.mixer.classes > MOST_LOGGED
            ):
                break
        return 0

    cdef int mix(self, Py_ssize_t row) except -1 nogil:
        cdef const Py_ssize_t* ends
        cdef void* view
        self.mixer.begin(self.record.plain.classes)
        for view in (<void**>self.everyone.view_pointers.data)[:self.everyone.view_count]:
            if not ((<View>view).forgets and self.mixer.is_resting):
                ends = <Py_ssize_t*>(<View>view).ends.data + row
                self.mixer.terms.extend((<View>view).tile_terms, ends[0], ends[1])
        self.mixer.finish()
        return 0
