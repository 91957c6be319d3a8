"""`predict` as a batch job: on all cores, in the input's order, and into a whole file or none."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_nb.alarms.watch import RAISED, Watch
from stream_nb.errors import SourceError
from stream_nb.location import Location
from stream_nb.metrics import Answers
from stream_nb.notices import Code, Notice, Notices
from stream_nb.outputs.outputs import EXPLAINED_ROWS
from stream_nb.outputs.tables import TableWriter, is_table
from stream_nb.outputs.writers import Form, PredictionWriter
from stream_nb.rejects import Rejects
from stream_nb.scorer import Scorer
from stream_nb.shards import backends
from stream_nb.shards.backends import Advance, progress_bar
from stream_nb.shards.backends.local import Local
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.shards.scoring import Spool, pieces_of
from stream_nb.sources import Rows
from stream_nb.streams.job import STEP_PROBABILITIES

# The pieces of a job are watched apart, so that none knows when a change began or ended.
ALARM_IN_FILE = Code("alarm in a file", "alarm: {change}")


@dataclass
class BatchPrediction:
    """Scores pieces on threads, and writes them in order. `explain` explains one answer."""

    scorer: Scorer
    form: Form
    explain: Callable[[Mapping[Any, Any]], Any] | None
    rejects: Rejects
    stop: threading.Event
    kafka: Mapping[str, Any] | None
    predicted: int = 0
    _writer: Any = field(init=False)
    _notices: Notices = field(default_factory=Notices)
    _types: dict[str, Any] = field(default_factory=dict)  # of a table's widened columns

    def run(
        self, source: Any, files: list[Location], out: Location, jobs: int | None, progress: bool
    ) -> None:
        """Raise `CancelledError` if it is stopped before the source's end.

        Files are begun again if a table's column proves to need a wider type.
        """
        tried = []
        while True:
            tried.append(dict(self._types))
            try:
                return self._write(source, files, out, jobs, progress)
            except SourceError:
                if not files or self._types in tried:
                    raise
            self.predicted, self.rejects = 0, Rejects(allowed=self.rejects.allowed)

    def _write(
        self, source: Any, files: list[Location], out: Location, jobs: int | None, progress: bool
    ) -> None:
        with ExitStack() as stack:
            file = None if out.is_stream else stack.enter_context(out.writer())
            if file is not None and is_table(out):
                self._writer = TableWriter(out, file, self.scorer.labels, self.form, self._types)
            else:
                self._writer = PredictionWriter(out, self.form, file=file, kafka=self.kafka)
            stack.enter_context(self._writer)
            prepared = self._of_files(files, jobs, progress) if files else self._of_stream(source)
            for batch, name, count in stack.enter_context(closing(prepared)):
                self._writer.append(batch, name)
                self.predicted += count

    def _of_stream(self, source: Any) -> Generator[tuple[Any, str, int]]:
        reader = self.scorer.reader(source, kafka=self.kafka, stop=self.stop)
        for item, _ in self._prepared(filter(None, reader.batches()), self.rejects, self._notices):
            yield item
        if self.stop.is_set() and not reader.feed.live:
            raise CancelledError

    def _of_files(
        self, files: list[Location], jobs: int | None, progress: bool
    ) -> Generator[tuple[Any, str, int]]:
        with backends.start("local", jobs, None) as backend:
            assert isinstance(backend, Local)
            pieces = pieces_of(backend, files, self.scorer)
            with progress_bar(pieces, "Predicting", progress) as bar:
                if len(pieces) == 1:  # It has none to wait for.
                    prepared = self._of_piece(pieces[0], bar.update, self._notices, self.rejects)
                    yield from (item for item, _ in prepared)
                    return
                for spool, found, rejects in backend.in_order(self._spooled, pieces, bar.update):
                    self._notices += found
                    self.rejects += rejects
                    yield from spool

    def _spooled(self, piece: Piece, advance: Advance) -> tuple[Spool, Notices, Rejects]:
        spool, notices, rejects = Spool(), Notices(tell=None), Rejects(allowed=self.rejects.allowed)
        for item, size in self._of_piece(piece, advance, notices, rejects):
            spool.add(item, size)
        return spool, notices, rejects

    def _of_piece(
        self, piece: Piece, advance: Advance, notices: Notices, rejects: Rejects
    ) -> Iterator[tuple[tuple[Any, str, int], int]]:
        with piece.wording_errors():
            batches = piece.batches(piece.reader(notices), advance)
            for prepared in self._prepared(batches, rejects, notices):
                if self.stop.is_set():
                    raise CancelledError
                yield prepared

    def _prepared(
        self, batches: Iterable[Rows], rejects: Rejects, notices: Notices
    ) -> Iterator[tuple[tuple[Any, str, int], int]]:
        """Yield what the writer makes of each run of rows, with its source, length and bytes."""
        most = max(64, STEP_PROBABILITIES // len(self.scorer.labels))
        most = EXPLAINED_ROWS if self.explain else most

        def tell(notice: Notice) -> None:
            if notice.code is RAISED:
                notices.tell_once(replace(notice, code=ALARM_IN_FILE, place=rows.source))

        watch = self.scorer.watch(tell)
        for whole in batches:
            for start in range(0, len(whole), most):
                rows = whole if len(whole) <= most else whole[start : start + most]
                step = ScoringStep(self.scorer, rows, watch)
                step.take(rejects)
                events, answers = step.answers()
                if len(events):
                    rows = rows if len(events) == len(rows) else rows[events]
                    why = self.explain and list(map(self.explain, rows.frame.to_pylist()))
                    batch, size = self._writer.prepare(rows, answers, why)
                    yield (batch, rows.source, len(rows)), size
        watch.events.finish()


class ScoringStep:
    """As nothing is learned between the rows, they are scored together."""

    def __init__(self, scorer: Scorer, rows: Rows, watch: Watch) -> None:
        self._scorer, self._rows, self._watch, self.done = scorer, rows, watch, 0
        self._is_answered = np.zeros(len(rows), bool)
        probabilities = np.empty((len(rows), len(scorer.labels)), order="F")
        self._answers = Answers(scorer.labels, probabilities, np.empty(len(rows), np.int32))

    def take(self, rejects: Rejects) -> None:
        rejects.isolate(self._rows, self._score, most_rows(self._rows))
        self.done = len(self._rows)

    def _score(self, span: slice) -> None:
        answers = self._scorer.score(self._rows.frame[span], self._watch)
        if len(answers.decided) == len(self._rows):
            self._answers = answers
        else:
            self._answers.probabilities[span] = answers.probabilities
            self._answers.decided[span] = answers.decided
        self._is_answered[span], self.done = True, span.stop

    def answers(self) -> tuple[np.ndarray, Answers]:
        """Return which of the rows that are done were answered, and their answers."""
        events = np.flatnonzero(self._is_answered)
        return events, self._answers if self._is_answered.all() else self._answers.of(events)
