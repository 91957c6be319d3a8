"""`run`: the main job."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stream_nb.durations import has_unit
from stream_nb.errors import SourceError, brief
from stream_nb.metrics import Decision
from stream_nb.notices import Code, Notices
from stream_nb.options import Option, split
from stream_nb.outputs.outputs import Outputs
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.writers import Form
from stream_nb.rejects import NO_RECORDS
from stream_nb.sources import ReadOptions, Source
from stream_nb.sources.options import ROLES
from stream_nb.streams.feeding import Feeder
from stream_nb.streams.job import Job
from stream_nb.streams.options import Waiting
from stream_nb.streams.repeats import counting_once
from stream_nb.streams.signals import holding_signals
from stream_nb.streams.stream import Stream
from stream_nb.streams.summary import Summary

if TYPE_CHECKING:
    from stream_nb.models.model import Model

Path = str | os.PathLike[str]

MOST_REJECTED = Code("most rejected", "most records were rejected")


def run(
    source: Source,
    label: str,
    *,
    model: Model | None = None,
    base: Path | None = None,
    labels: Source | None = None,
    out: Path | None = None,
    rejects: Path | None = None,
    state: Path | None = None,
    new_source: bool = False,
    allow_duplicates: bool = False,
    follow: bool = False,
    checkpoint_every: float = 1.0,
    profiles: bool | None = None,
    kafka: Mapping[str, Any] | None = None,
    progress: bool = False,
    stop: threading.Event | None = None,
    **options: Any,
) -> Summary:
    """Predict each record of a source, and learn it once its label is known.

    The arguments are the flags of `stream-nb run`.

    Parameters
    ----------
    source
        A path or URI, "-" for standard input, "kafka://HOST:PORT/TOPIC", or an iterable of dicts.
    label
        The column that holds the class.
    model
        It learns in place, and is a new `NaiveBayes` by default. A run that resumes from `state`
        only checks its settings, and goes on with the checkpoint's: use the summary's `model`.
    labels
        A second source, of ids and labels. It is merged with the events by their `time`.
    out, rejects
        Where to write the predictions, and the bad records that would otherwise end the run. A run
        with no end keeps those in `state` by default.
    new_source
        Keep what `state` holds, and read this source from its start.
    allow_duplicates
        Learn a file that the model already holds. Otherwise it raises `MergeError`.
    follow
        Wait for more at the end of a file or a topic.
    kafka
        The Kafka client's own settings.
    progress
        Show a progress line on standard error.
    stop
        Setting it, from any thread, takes a checkpoint and returns. Without it, SIGINT and SIGTERM
        are held back until a checkpoint is taken.
    state, base, checkpoint_every, profiles
        As in `Stream`: the folder to resume from, the snapshot to start from, the seconds between
        checkpoints, and whether to keep profiles.
    **options
        Those of `Stream`, for how events wait and for the decision that is written and judged. And
        the fields of `ReadOptions`, such as `id`, `time`, `text` and `ignore`.

    Examples
    --------
    >>> records = [{"id": 1, "colour": "red"}, {"id": 1, "fruit": "cherry"}]
    >>> run(records, label="fruit", id="id").model.class_counts
    {'cherry': 1.0}
    """
    waiting, decision, reading = split(options | {"label": label}, Waiting, Decision, ReadOptions)
    _check_options(waiting, reading, has_label_source=labels is not None)
    if profiles and reading.time is None:
        raise ValueError(f"{Option('profiles')} needs {Option('time')}, by which profiles fade")
    inputs = {"source": source, "labels": labels, "base": base}
    files = check_files(inputs, state=state, kafka=kafka, out=out, rejects=rejects)
    outputs = Outputs(files.get("out"), files.get("rejects"), kafka, Form(reading.id, decision.top))
    settings: dict[str, Any] = {"checkpoint_every": checkpoint_every, "profiles": profiles}
    settings |= vars(waiting) | vars(decision)
    with (
        holding_signals(stop) as stop,
        outputs,
        Stream(model, state=state, base=base, reading=reading, **settings) as stream,
        counting_once(
            stream.parts, source, new_source=new_source, allow_duplicates=allow_duplicates
        ) as refuse_repeats,
    ):
        feeder = Feeder(stream.parts, source, labels, follow=follow, kafka=kafka, stop=stop)
        roles = {role: getattr(reading, role) for role in ROLES}
        job = Job(feeder, outputs, stop, roles, new_source=new_source)
        if job.starts_over:
            refuse_repeats()
        job.work(shows_progress=progress)
        if not stop.is_set():
            with stream.parts.checkpoints.lock:
                feeder.end_history()
    interrupted = stop.is_set() and not job.reader.feed.live
    summary = dataclasses.replace(
        stream.summary(),
        **feeder.summary_fields(),
        interrupted=interrupted,
        mostly_rejected=job.has_rejected_most,
    )
    if summary.mostly_rejected:
        stream.parts.notices.add(MOST_REJECTED, place=summary.source)
    if not stop.is_set():
        _check_outcome(
            summary, label, stream.parts.notices, more_may_come=bool(state or reading.id)
        )
    return summary


def _check_options(waiting: Waiting, reading: ReadOptions, *, has_label_source: bool) -> None:
    max_age, labels, key, time = map(Option, ("max_age", "labels", "id", "time"))
    if reading.label_time is not None and (reading.time is None or reading.id is not None):
        raise ValueError(f"{Option('label_time')} needs {time}, and no {key}")
    if not reading.has_late_labels and waiting.max_age is not None:
        raise ValueError(f"{max_age} limits the wait for a late label, which needs {key}")
    if (reading.id is None and has_label_source) or (
        waiting.hold_labels and not reading.has_late_labels
    ):
        option = labels if has_label_source else Option("hold_labels")
        raise ValueError(f"{option} needs {key}, which pairs each label with its event")
    if reading.time is None and has_label_source and waiting.max_age is not None:
        raise ValueError(f"{labels} with {max_age} needs {time}, to tell how late each label is")
    if reading.time is None and has_unit(waiting.max_age):
        raise ValueError(f"{max_age} with a unit needs {time}; a bare number counts records")


def _check_outcome(summary: Summary, label: str, notices: Notices, *, more_may_come: bool) -> None:
    if not summary.records:
        notices.add(NO_RECORDS, summary.source)
    elif summary.rejected < summary.records and not (
        label in summary.columns or summary.model.classes or more_may_come
    ):
        raise SourceError(f"{summary.source}: no record has the label {brief(label)}")
