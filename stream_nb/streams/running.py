"""`run`: the main job."""

from __future__ import annotations

import datetime
import os
import threading
from collections.abc import Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from stream_nb.durations import has_unit
from stream_nb.errors import SourceError, brief
from stream_nb.outputs.outputs import Outputs
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.progress import Progress
from stream_nb.sources import (
    ReadOptions,
    Source,
)
from stream_nb.streams.advice import log
from stream_nb.streams.job import Job, sources_to_renew
from stream_nb.streams.read_stream import ReadStream
from stream_nb.streams.signals import holding_signals
from stream_nb.streams.summary import Summary

if TYPE_CHECKING:
    from stream_nb.models.model import Model

Path = str | os.PathLike[str]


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
    follow: bool = False,
    max_waiting: int = 100_000,
    max_age: float | str | datetime.timedelta | None = None,
    silence_means: Hashable = None,
    hold_labels: bool = False,
    positive: Hashable = None,
    threshold: float | None = None,
    min_probability: float | None = None,
    top: int | None = None,
    checkpoint_every: float = 1.0,
    kafka: Mapping[str, Any] | None = None,
    progress: bool = False,
    stop: threading.Event | None = None,
    **reading: Any,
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
        Where to write the predictions, and the bad records that would otherwise end the run.
    new_source
        Keep what `state` holds, and read this source from its start.
    follow
        Wait for more at the end of a file or a topic.
    kafka
        The Kafka client's own settings.
    progress
        Show a progress line on standard error.
    stop
        Setting it, from any thread, takes a checkpoint and returns. Without it, SIGINT and SIGTERM
        are held back until a checkpoint is taken.
    **reading
        The fields of `ReadOptions`, such as `id`, `time`, `text` and `ignore`.
    state, base, checkpoint_every
        As in `Stream`: the folder to resume from, the snapshot to start from, and the seconds
        between checkpoints.
    max_waiting, max_age, silence_means, hold_labels
        As in `Stream`: how events wait for their labels.
    positive, threshold, min_probability, top
        As in `Stream`: the decision that is written and judged.

    Examples
    --------
    >>> records = [{"id": 1, "colour": "red"}, {"id": 1, "fruit": "cherry"}]
    >>> run(records, label="fruit", id="id").model.class_counts
    {'cherry': 1.0}
    """
    options = ReadOptions(label=label, **reading)
    _check_flags(options, max_age, labels, hold_labels)
    inputs = {"source": source, "labels": labels, "base": base}
    files = check_files(inputs, state=state, kafka=kafka, out=out, rejects=rejects)
    outputs = Outputs(
        files.get("out"), files.get("rejects"), kafka, has_ids=options.id is not None, top=top
    )
    with (
        holding_signals(stop) as stop,
        outputs,
        ReadStream(
            options,
            model,
            state=state,
            base=base,
            max_waiting=max_waiting,
            max_age=max_age,
            silence_means=silence_means,
            hold_labels=hold_labels,
            checkpoint_every=checkpoint_every,
            positive=positive,
            threshold=threshold,
            min_probability=min_probability,
        ) as stream,
    ):
        open_readers = partial(
            stream.open_readers, source, labels, follow=follow, kafka=kafka, stop=stop
        )
        renewed = sources_to_renew(stream, *open_readers()) if new_source else None
        reader, label_reader = open_readers()
        job = Job(
            stream,
            reader,
            outputs,
            stop,
            labels=label_reader,
            settings={f"--{role}": getattr(options, role) for role in ("label", "id", "time")},
            describe=stream.describe,
        )
        job.resume(renewed)
        with Progress(progress, logged=reader.live) as bar:
            job.work(bar, checkpoints_each_step=not checkpoint_every)
    summary = stream._summary(**stream.described(), interrupted=stop.is_set() and not reader.live)
    if not stop.is_set():
        _check_outcome(summary, options, more_may_come=bool(state or options.id))
    return summary


def _check_flags(
    options: ReadOptions, max_age: object, labels: Source | None, hold_labels: bool
) -> None:
    if max_age is not None and options.id is None:
        raise ValueError("--max-age limits the wait for a late label, which needs --id")
    if options.id is None and (labels is not None or hold_labels):
        flag = "--hold-labels" if hold_labels else "--labels"
        raise ValueError(f"{flag} needs --id, which pairs each label with its event")
    if labels is not None and max_age is not None and options.time is None:
        raise ValueError("--labels with --max-age needs --time, to tell how late each label is")
    if has_unit(max_age) and options.time is None:
        raise ValueError("--max-age with a unit needs --time; a bare number counts records")


def _check_outcome(summary: Summary, options: ReadOptions, *, more_may_come: bool) -> None:
    if not summary.records:
        log.warning("%s holds no records", summary.source)
    elif summary.rejected == summary.records:
        log.warning("%s: every record was rejected", summary.source)
    elif not (options.label in summary.columns or summary.model.classes or more_may_come):
        raise SourceError(f"{summary.source}: no record has the label {brief(options.label)}")
