"""`evaluate`: judges models that do not change, on a source with labels."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.frames.series import has_no_arrow_type, is_a
from stream_nb.location import LocalPath, Location
from stream_nb.metrics import Decision, Evaluation, Report
from stream_nb.notices import Code, Notices
from stream_nb.options import split
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.progress import Progress
from stream_nb.rejects import Rejects
from stream_nb.scorer import Scorer
from stream_nb.sources import Reader, ReadOptions

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.sources.reader import Source

UNKNOWN_LABELS = Code(
    "unknown labels",
    "{source} has labels that the model never learned, which count as errors: {subject!r}; "
    "the model's classes are {classes!r}",
)


@overload
def evaluate(source: Source, model: Model, *, label: str, **options: Any) -> Report: ...
@overload
def evaluate(
    source: Source, model: Sequence[Model], *, label: str, **options: Any
) -> list[Report]: ...
def evaluate(
    source: Source,
    model: Model | Sequence[Model],
    *,
    label: str,
    rejects: str | os.PathLike[str] | None = None,
    kafka: Mapping[str, Any] | None = None,
    progress: bool = False,
    **options: Any,
) -> Report | list[Report]:
    """Compare a model's answers with a source's labels. The model learns nothing.

    Parameters
    ----------
    source, kafka, progress
        As in `run`, but the source may be a dataframe too.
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
    files = check_files({"source": source}, kafka=kafka, rejects=rejects)
    bad, notices, reports = Rejects(allowed=rejects is not None), Notices(), []
    with ExitStack() as stack:
        frame: Any = source
        if is_a(frame, "polars", "DataFrame") and any(map(has_no_arrow_type, frame)):
            source = frame.to_dicts()
        elif hasattr(source, "__arrow_c_stream__"):
            source = pa.table(source)
        elif len(scorers) > 1:
            source = _rereadable(source, stack)
        for scorer in scorers:
            records = source.to_reader() if isinstance(source, pa.Table) else source
            reader = scorer.reader(records, kafka=kafka)
            with Progress(progress) as bar:
                reports.append(_evaluation(scorer, reader, bad, notices, bar))
    if rejects is not None:
        bad.save(files["rejects"], kafka)
    if not all(report.count for report in reports):
        raise SourceError(f"{reader.name} has no record with a label to evaluate")
    return reports if isinstance(model, list | tuple) else reports[0]


def _rereadable(source: Any, stack: ExitStack) -> Source:
    """Models may read a column in different ways, so each reads the source for itself."""
    if not isinstance(source, str | os.PathLike):
        return list(source) if isinstance(source, Iterator) else source
    if not (isinstance(location := Location.parse(source), LocalPath) and location.is_stream):
        return source
    name = "standard input" if source == "-" else os.path.basename(source)
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), name)
    with (
        nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as pipe,
        open(path, "wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return path


def _evaluation(
    scorer: Scorer, reader: Reader, rejects: Rejects, notices: Notices, bar: Progress
) -> Report:
    evaluation, records, own = Evaluation(scorer.labels), 0, Rejects(allowed=rejects.allowed)
    for rows in filter(None, reader.batches()):
        own.isolate_labelled(rows, lambda run: evaluation.add(scorer.score(run.frame), run.labels))
        records += len(rows)
        bar.show(reader.fraction_read, records, None)
    own.account_for(records, evaluation.records, notices)
    rejects += own
    if unknown := tuple(evaluation.labels[len(scorer.labels) :]):
        notices.add(UNKNOWN_LABELS, unknown, source=reader.name, classes=scorer.labels)
    return evaluation.report(scorer.decision.positive)
