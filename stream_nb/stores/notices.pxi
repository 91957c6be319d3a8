# What a model has to tell its user about a record that it took all the same.


@cython.final
cdef class PendingNotices:
    """The model knows the cause, and its caller the record, so the caller passes them on.

    The loops test only `pending`. Each notice has the fact "row", which is None outside a batch.
    """

    def __cinit__(self):
        self.collector, self.row = Notices(tell=None), -1

    def add(self, code, subject=None, **facts):
        self.collector.add(code, subject, row=self.row if self.row >= 0 else None, **facts)
        self.pending = True

    def absorb(self, PendingNotices other not None):
        if other.pending:
            self.collector += other.collector
            self.pending = True

    def take(self):
        self.pending = False
        return self.collector.take()

    def pass_to(self, notices, locate):
        """Add them to another collector. `locate` gives the place of a row, or of None."""
        for notice in self.take():
            notices.add(notice.code, notice.subject, locate(notice.facts["row"]), **notice.facts)

    def warn(self, int stacklevel=1):
        """Pass them on as warnings. Call without the model's lock, as a handler may want it."""
        if self.pending and not self.held:
            for notice in self.take():
                row = notice.facts["row"]
                to_warnings(replace(notice, place="" if row is None else f"row {row}"), stacklevel)
