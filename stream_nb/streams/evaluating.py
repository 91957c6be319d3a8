"""`evaluate`: judges models that do not change, on a source with labels."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError, SourceError, brief
from stream_nb.metrics import Decision, Metrics, Report, outcomes_of
from stream_nb.models.report import require_model
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.progress import Progress
from stream_nb.outputs.writers import RejectWriter
from stream_nb.records import arrays
from stream_nb.sources import Reader, ReadOptions, Rows, reader_for
from stream_nb.sources.transport.feed import log
from stream_nb.tables import counted

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.sources.reader import Source

MOST_LABELS = 20_000
Reject = Callable[[Rows, Mapping[int, str]], None]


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
    positive: Hashable = None,
    threshold: float | None = None,
    min_probability: float | None = None,
    rejects: str | os.PathLike[str] | None = None,
    kafka: Mapping[str, Any] | None = None,
    progress: bool = False,
    **reading: Any,
) -> Report | list[Report]:
    """Compare a model's answers with a source's labels. The model learns nothing.

    Parameters
    ----------
    source, kafka, progress, **reading
        As in `run`, but the source may be a dataframe too.
        Each column is read as the model learned it.
    model
        A trained model, or a list of them, which gives a list of reports.
    label
        The column that holds the true class. Records without one are left out, with a warning.
    positive, threshold, min_probability
        The decision to judge, as in `predict`.
    rejects
        A file for the bad records. Without it, the first one raises `SourceError`.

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
    decision = Decision(positive, threshold, min_probability)
    options = ReadOptions(label=label, **reading)
    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    judges = [_Judge(each, decision) for each in models]
    files = check_files({"source": source}, kafka=kafka, rejects=rejects)
    with ExitStack() as stack:
        if hasattr(source, "__arrow_c_stream__"):
            source = pa.table(source)
        elif len(judges) > 1:
            source = _rereadable(source, stack)
        reject = _Rejects(files.get("rejects"), kafka, stack)
        for judge in judges:
            with Progress(progress) as bar:
                records = source.to_reader() if isinstance(source, pa.Table) else source
                reader = reader_for(records, judge.model, options, scoring=True, kafka=kafka)
                judge.read(reader, reject, bar)
        reject.finish()
    reports = [judge.report() for judge in judges]
    return reports if isinstance(model, list | tuple) else reports[0]


def _rereadable(source: Any, stack: ExitStack) -> Source:
    """Models may read a column in different ways, so each reads the source for itself."""
    if not isinstance(source, str | os.PathLike):
        return list(source) if isinstance(source, Iterator) else source
    is_pipe = os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
    if source != "-" and not is_pipe:
        return source
    name = "standard input" if source == "-" else os.path.basename(source)
    path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), name)
    with (
        nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as pipe,
        open(path, "wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return path


class _Rejects:
    """Writes a bad record once, however many models refuse it."""

    def __init__(self, path: Any, kafka: Mapping[str, Any] | None, stack: ExitStack) -> None:
        self._path = path
        self._open = lambda: stack.enter_context(RejectWriter(path, kafka=kafka))
        self._writer: RejectWriter | None = None  # Opened late, so a wrong source leaves it alone.
        self._places: set[tuple[int, ...]] = set()

    def __call__(self, rows: Rows, reasons: Mapping[int, str]) -> None:
        if self._path is None:
            raise rows.error(min(reasons), f"{reasons[min(reasons)]}; --rejects FILE goes past it")
        places = {row: tuple(rows.place(row).values()) for row in reasons}
        self._writer = self._writer or self._open()
        if new := {row: why for row, why in reasons.items() if places[row] not in self._places}:
            self._writer.write(rows, new)
        self._places.update(places.values())

    def finish(self) -> None:
        if self._places:
            log.warning("%s went to %s", counted(len(self._places), "bad record"), self._path)
        elif self._path is not None:
            self._open()


class _Judge:
    def __init__(self, model: Model, decision: Decision) -> None:
        require_model(model)
        if not model.classes:
            raise ValueError("the model has learned nothing yet, so it cannot be evaluated")
        decision.require_positive(model.classes)
        self.model, self._decision, self._metrics = model._frozen(), decision, Metrics()
        self._codes = {label: code for code, label in enumerate(model.classes)}
        self._records = 0

    def read(self, reader: Reader, reject: Reject, bar: Progress) -> None:
        unlabelled = 0
        for rows in filter(None, reader.batches()):
            assert rows.labels is not None
            is_kept = arrays.is_valid(rows.labels).copy()
            if rows.faults:
                reject(rows, rows.faults)
                is_kept[list(rows.faults)] = False
            unlabelled += len(rows) - len(rows.faults) - int(is_kept.sum())
            self._count(rows if is_kept.all() else rows[np.flatnonzero(is_kept)], reject)
            bar.show(reader.fraction_read, self._records, None)
        if not self._records:
            raise SourceError(f"{reader.name} has no record with a label to evaluate")
        if unlabelled:
            log.warning("%s: %s had no label", reader.name, counted(unlabelled, "record"))
        if unknown := list(itertools.islice(self._codes, len(self.model.classes), None)):
            log.warning(
                "%s has labels that the model never learned, which count as errors: %s; "
                "the model's classes are %s",
                *(reader.name, brief(unknown), brief(list(self.model.classes))),
            )

    def _count(self, rows: Rows, reject: Reject) -> None:
        if not rows:
            return
        try:
            labels, probabilities, likeliest = self.model._score(rows.frame)
        except RecordError as error:
            # In halves, so that many bad records cost no more than a few passes.
            if len(rows) == 1:
                return reject(rows, {0: error.reason})
            self._count(rows[: len(rows) // 2], reject)
            return self._count(rows[len(rows) // 2 :], reject)
        assert rows.labels is not None
        encoded = rows.labels.dictionary_encode()
        code_of = partial(self._code_of, rows.source)
        truth = np.array([*map(code_of, encoded.dictionary.to_pylist())])
        truth = truth[arrays.to_numpy(encoded.indices, np.int32, 0)]
        decided = self._decision.decide(labels, probabilities, likeliest)
        codes = np.array([*map(code_of, labels)])
        self._metrics.add(outcomes_of(probabilities, codes, truth, likeliest, decided))
        self._records += len(rows)

    def _code_of(self, source: str, label: Hashable) -> int:
        if len(self._codes) > MOST_LABELS:
            raise SourceError(f"{source} has over {MOST_LABELS:,} labels: is --label the class?")
        return self._codes.setdefault(label, len(self._codes))

    def report(self) -> Report:
        return self._metrics.report(list(self._codes), self._decision.positive)
