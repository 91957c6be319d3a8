"""`evaluate`: judges models that do not change, on a source with labels."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.frames.series import has_no_arrow_type, is_a
from stream_nb.lineage import Shard
from stream_nb.location import LocalPath, Location, PathsOrUris
from stream_nb.metrics import Decision, Evaluation
from stream_nb.metrics.report import EvaluationReport
from stream_nb.notices import Code, Notices
from stream_nb.options import split
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.progress import Progress
from stream_nb.rejects import Rejects
from stream_nb.scorer import Scorer
from stream_nb.shards import backends
from stream_nb.shards.backends import Advance
from stream_nb.shards.pieces import Piece, most_rows
from stream_nb.shards.scoring import listed, pieces_of
from stream_nb.sources import Reader, ReadOptions, Rows, Source

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

    from stream_nb.models.model import Model

Sources = Source | PathsOrUris

UNKNOWN_LABELS = Code(
    "unknown labels",
    "{source} has labels that the model never learned, which count as errors: {subject!r}; "
    "the model's classes are {classes!r}",
)


@overload
def evaluate(source: Sources, model: Model, *, label: str, **options: Any) -> EvaluationReport: ...
@overload
def evaluate(
    source: Sources, model: Sequence[Model], *, label: str, **options: Any
) -> list[EvaluationReport]: ...
def evaluate(
    source: Sources,
    model: Model | Sequence[Model],
    *,
    label: str,
    rejects: str | os.PathLike[str] | None = None,
    kafka: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    filesystem: FileSystem | None = None,
    progress: bool = False,
    **options: Any,
) -> EvaluationReport | list[EvaluationReport]:
    """Compare a model's answers with a source's labels. The model learns nothing.

    Parameters
    ----------
    source, jobs, filesystem, kafka, progress
        As in `train`, but the source may be a dataframe or an iterable of dicts too.
        Each column is read as the model learned it.
    model
        A trained model, or a list of them, which gives a list of reports.
    label
        The column that holds the true class. Records without one are left out, with a warning.
    rejects
        A file for the bad records. Without it, the first one raises `SourceError`.
    **options
        `positive`, `threshold` and `min_probability` set the decision to judge, as in `predict`.
        The rest are the fields of `ReadOptions`.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"colour": "red"}, "cherry")
    >>> model.learn_one({"colour": "green"}, "lime")
    >>> test = [{"colour": "red", "fruit": "cherry"}, {"colour": "red", "fruit": "lime"}]
    >>> nb.evaluate(test, model, label="fruit").recall
    {'cherry': 1.0, 'lime': 0.0}
    """
    decision, reading = split(options | {"label": label}, Decision, ReadOptions)
    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    scorers = [Scorer(each, decision, reading) for each in models]
    source, files = listed(source, filesystem)
    targets = check_files({"source": files or source}, kafka=kafka, rejects=rejects)
    bad, notices, reports = Rejects(allowed=rejects is not None), Notices(), []
    name = source.name if isinstance(source, Location) else "the source"
    with ExitStack() as stack:
        backend = stack.enter_context(backends.start("local", jobs, None))
        frame: Any = source
        if is_a(frame, "polars", "DataFrame") and any(map(has_no_arrow_type, frame)):
            source = frame.to_dicts()
        elif hasattr(source, "__arrow_c_stream__"):
            source = pa.table(source)
        elif len(scorers) > 1 and not files:
            source = _rereadable(source, stack)
        for scorer in scorers:
            if files:
                pieces = pieces_of(backend, files, scorer)
                task = partial(_judge_piece, scorer=scorer, keeps_rejects=bad.allowed)
                with backends.progress_bar(pieces, "Evaluating", progress) as bar:
                    judged = backend.total(task, pieces, bar.update)
                notices += judged.notices
            else:
                records: Any = source.to_reader() if isinstance(source, pa.Table) else source
                judged = _judge_stream(scorer.reader(records, kafka=kafka), scorer, bad, progress)
            reports.append(judged.report(scorer, name, notices))
            bad += judged.rejects
    if rejects is not None:
        bad.save(targets["rejects"], kafka, names_source=len(files) > 1)
    if not all(report.count for report in reports):
        raise SourceError(f"{name} has no record with a label to evaluate")
    return reports if isinstance(model, list | tuple) else reports[0]


def _rereadable(source: Any, stack: ExitStack) -> Source:
    """Models may read a column in different ways, so each reads the source for itself."""
    if not isinstance(source, Location):
        return list(source) if isinstance(source, Iterator) else source
    if not (isinstance(source, LocalPath) and source.is_stream):
        return source
    name = "standard input" if source.path == "-" else os.path.basename(source)
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), name)
    with (
        nullcontext(sys.stdin.buffer) if source.path == "-" else open(source, "rb") as pipe,
        open(path, "wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return path


class _Judged:
    """This is how some records were answered. Those of pieces add up with `+=`."""

    def __init__(self, scorer: Scorer, keeps_rejects: bool) -> None:
        self.evaluation, self.rejects = Evaluation(scorer.labels), Rejects(allowed=keeps_rejects)
        self.records, self.notices = 0, Notices(tell=None)
        self.learned_files: list[str] = []

    def add(self, rows: Rows, scorer: Scorer) -> None:
        def count(run: Rows) -> None:
            self.evaluation.add(scorer.score(run.frame), run.labels)

        self.rejects.isolate_labelled(rows, count, most_rows(rows))
        self.records += len(rows)

    def __iadd__(self, other: _Judged) -> _Judged:
        self.evaluation += other.evaluation
        self.rejects += other.rejects
        self.records += other.records
        self.notices += other.notices
        self.learned_files += other.learned_files
        return self

    def report(self, scorer: Scorer, source: str, notices: Notices) -> EvaluationReport:
        self.rejects.account_for(self.records, self.evaluation.records, notices)
        if unknown := tuple(self.evaluation.labels[len(scorer.labels) :]):
            notices.add(UNKNOWN_LABELS, unknown, source=source, classes=scorer.labels)
        figures = vars(self.evaluation.report(scorer.decision.positive))
        return EvaluationReport(**figures, learned_files=self.learned_files)


def _judge_piece(piece: Piece, advance: Advance, *, scorer: Scorer, keeps_rejects: bool) -> _Judged:
    judged, lineage = _Judged(scorer, keeps_rejects), scorer.model.lineage
    with piece.wording_errors():
        for rows in piece.batches(piece.reader(judged.notices), advance):
            is_start = not judged.records and not (piece.row_groups and piece.row_groups[0])
            if is_start and lineage and lineage.find(Shard.of(piece.file, rows.batch)):
                judged.learned_files.append(piece.file.name)
            judged.add(rows, scorer)
    return judged


def _judge_stream(reader: Reader, scorer: Scorer, rejects: Rejects, progress: bool) -> _Judged:
    judged = _Judged(scorer, rejects.allowed)
    with Progress(progress) as bar:
        for rows in filter(None, reader.batches()):
            judged.add(rows, scorer)
            bar.show(reader.feed.fraction_read, judged.records, None)
    return judged
