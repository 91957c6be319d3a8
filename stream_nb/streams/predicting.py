"""`predict`: scores a source with a model that learns nothing."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from stream_nb.alarms.watch import Watch
from stream_nb.errors import StateError
from stream_nb.location import Location, PathsOrUris
from stream_nb.metrics import Answers, Decision
from stream_nb.metrics.labels import label_text
from stream_nb.notices import Code, Notices
from stream_nb.options import Option, split
from stream_nb.outputs.outputs import Outputs
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.tables import is_table
from stream_nb.outputs.writers import Form, delimiter_of
from stream_nb.rejects import NO_RECORDS, Rejects
from stream_nb.scorer import Scorer, ScorerFile
from stream_nb.shards.scoring import listed
from stream_nb.sources import Reader, ReadOptions, Rows, Source, saved_count
from stream_nb.streams.batch_predicting import BatchPrediction, ScoringStep
from stream_nb.streams.checkpoints import Checkpoints, Part
from stream_nb.streams.folder import Json
from stream_nb.streams.job import Job
from stream_nb.streams.signals import holding_signals
from stream_nb.tables import counted

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

    from stream_nb.models.model import Model

Path = str | os.PathLike[str]

REJECTED = Code("rejected", "{records} rejected")


def predict(
    source: Source | PathsOrUris,
    model: Model | Path,
    out: Path = "-",
    *,
    keep: Sequence[str] = (),
    explain: bool = False,
    rejects: Path | None = None,
    state: Path | None = None,
    new_source: bool = False,
    reload: bool = False,
    follow: bool = False,
    checkpoint_every: float = 1.0,
    kafka: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    filesystem: FileSystem | None = None,
    progress: bool = False,
    stop: threading.Event | None = None,
    **options: Any,
) -> int:
    """Write a prediction for each record of a source, and return how many there were.

    Each column is read as the model learned it.

    Parameters
    ----------
    source, jobs, filesystem
        As in `train`, but the source may be an iterable of dicts too.
    model
        A model, or the path of a snapshot or a state folder.
    out
        A .jsonl, .csv, .tsv, .parquet or .arrow file, a Kafka topic, or "-" for standard output.
    keep
        Columns to copy to the output.
    explain
        Add each feature's part in each prediction.
    rejects
        Where to write bad records. Without it, one raises `SourceError`.
    state
        A folder of its own that keeps the place in the source and the outputs, for resuming.
    reload
        Take up the model again whenever its file is replaced. `model` must then be a path.
    follow, kafka, progress, stop, new_source, checkpoint_every
        As in `run`.
    **options
        - `positive`, `threshold`: answer `positive` when its probability reaches `threshold`.
        - `min_probability`: answer null where the answer's probability would be lower.
        - `top`: write the probabilities of only so many of the likeliest classes.
        - The fields of `ReadOptions`, such as `id`.

    Examples
    --------
    >>> import os, stream_nb as nb
    >>> model = nb.run([{"colour": "red", "fruit": "cherry"}], label="fruit").model
    >>> predict([{"colour": "red"}, {"colour": "pink"}], model, os.devnull)
    2
    """
    decision, reading = split(options, Decision, ReadOptions)
    path = model if isinstance(model, str | os.PathLike) else None
    if reload and path is None:
        raise ValueError("reload needs the path of the model, and not the model itself")
    source, files = listed(source, filesystem)
    keep = tuple(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    inputs = {"source": files or source, "model": path}
    targets = check_files(inputs, state=state, kafka=kafka, keep=keep, out=out, rejects=rejects)
    top, decision = decision.top, dataclasses.replace(decision, top=None)  # The writer cuts.
    file = None if path is None else ScorerFile(path, decision, reading, keep)
    scorer = Scorer(cast("Model", model), decision, reading, keep) if file is None else file.scorer
    # A header cannot grow, so it names no class if the model may change.
    classes = [] if reload or top else list(map(label_text, scorer.labels))
    form = Form(reading.id, top, classes, explain, keep, reading.string)
    is_lines = not is_table(targets["out"])
    in_a_line = is_lines and delimiter_of(targets["out"])
    explanation = Scorer.explain_in_a_line if in_a_line else Scorer.explain

    def explained(record: Mapping[Any, Any]) -> Any:
        return explanation(scorer if file is None else file.scorer, record)

    why = explained if explain else None
    is_one = isinstance(source, Location) or not (files or keep)
    if not (is_one and is_lines):
        for name, is_given in {"state": state, "follow": follow, "reload": reload}.items():
            if is_given:
                raise ValueError(
                    f"{Option(name)} needs one file, pipe or topic, and lines for output: "
                    ".jsonl, .csv, .tsv, a pipe or a topic"
                )
        with holding_signals(stop) as stop, contextlib.suppress(CancelledError):
            batch = BatchPrediction(scorer, form, why, Rejects(allowed=bool(rejects)), stop, kafka)
            batch.run(source, files, targets["out"], jobs, progress)
            if rejects is not None:
                batch.rejects.save(targets["rejects"], kafka, names_source=len(files) > 1)
            return _told(AnswersState(batch.predicted, batch.rejects.count), "the source")
        return 0
    outputs = Outputs(targets["out"], targets.get("rejects"), kafka, form, why)
    signals = holding_signals(stop) if stop or state else contextlib.nullcontext(threading.Event())
    with (
        signals as stop,
        outputs,
        contextlib.closing(Checkpoints(state, checkpoint_every)) as checkpoints,
    ):
        arguments = {"source": source, "follow": follow, "kafka": kafka, "stop": stop}
        arguments["constants"] = files[0].partition if files else None
        answerer = Answerer(scorer, file if reload else None, checkpoints, arguments)
        job = Job(answerer, outputs, stop, {"id": reading.id}, new_source=new_source)
        job.work(shows_progress=progress)
        answerer.watch.events.finish()
    return _told(answerer.counts, job.reader.name, has_ended=not stop.is_set())


def _told(counts: AnswersState, source: str, *, has_ended: bool = True) -> int:
    """Tell of the records that got no prediction, and return how many did."""
    if counts.rejected:
        Notices().add(REJECTED, place=source, records=counted(counts.rejected, "record"))
    elif not counts.predicted and has_ended:
        Notices().add(NO_RECORDS, source)
    return counts.predicted


@dataclass
class AnswersState:
    predicted: int = 0
    rejected: int = 0


class Answerer(Part[AnswersState]):
    """This is a scorer as the consumer of a job. With a `file`, it takes up each replacement."""

    state_type, is_journaled, label_horizon = AnswersState, False, math.inf

    def __init__(
        self,
        scorer: Scorer,
        file: ScorerFile | None,
        checkpoints: Checkpoints,
        reader_arguments: Mapping[str, Any],
    ) -> None:
        if checkpoints.folder is not None and checkpoints.has("model"):
            raise StateError(
                f"{checkpoints.folder.path} is the state of learning; use another folder for "
                "predicting"
            )
        self.scorer, self.checkpoints, self.counts = scorer, checkpoints, AnswersState()
        self._file, self._arguments, self.watch = file, reader_arguments, scorer.watch()
        checkpoints.add("answers", self, resumes=checkpoints.saved is not None)
        checkpoints.start(lambda: self.records)

    def capture(self) -> AnswersState:
        return dataclasses.replace(self.counts)

    def restore(self, state: AnswersState) -> None:
        self.counts = AnswersState(saved_count(state.predicted), saved_count(state.rejected))

    @property
    def records(self) -> int:
        return self.counts.predicted + self.counts.rejected

    @property
    def classes(self) -> int:
        return len(self.scorer.labels)

    def open_readers(self) -> dict[str, Reader]:
        self._reader = self.scorer.reader(**self._arguments)
        return {"source": self._reader}

    def look_ahead(self, rows: Rows, rejects: Rejects) -> None:
        pass

    def step(self, events: Rows | None, labels: Rows | None, places: list[int]) -> _Step:
        assert events is not None
        return _Step(self.scorer, events, self.watch, self.counts)

    def take(self, x: Mapping[Any, Any], y: Hashable, key: Hashable, t: Any, w: Any) -> bool:
        self._answer = self.scorer.answer(x)
        self.watch.see_answer(x, self._answer[0])
        self.counts.predicted += 1
        return True

    def latest_answer(self) -> tuple[Hashable, dict[Hashable, float]]:
        return self._answer

    def reject(self) -> None:
        self.counts.rejected += 1

    def keep(self) -> None:
        """A scorer learns nothing that could be lost."""

    def locate(self, place: Callable[[], str]) -> None:
        """A scorer has nothing to tell of a record that it takes."""

    def describe(self) -> Json:
        return {}

    def tend(self) -> None:
        if self._file is not None and self._file.reload():
            self.scorer = self._file.scorer
            self.watch.expect(self.scorer.expected)
            self._reader.use(self.scorer.schema)

    def progress(self) -> tuple[float | None, int]:
        return None, 0


class _Step(ScoringStep):
    labels_done = 0

    def __init__(self, scorer: Scorer, rows: Rows, watch: Watch, counts: AnswersState) -> None:
        super().__init__(scorer, rows, watch)
        self._counts = counts

    def finish(self) -> tuple[np.ndarray, Answers]:
        events, answers = self.answers()
        self._counts.predicted += len(events)
        self._counts.rejected += self.done - len(events)
        return events, answers
