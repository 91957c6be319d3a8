"""`predict`: scores a source with a model that learns nothing."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from stream_nb.metrics.labels import label_text
from stream_nb.models import display
from stream_nb.models.reasons import reasons, runner_up
from stream_nb.outputs.outputs import Outputs
from stream_nb.outputs.preflight import check_files
from stream_nb.outputs.progress import Progress
from stream_nb.outputs.writers import delimiter_of
from stream_nb.sources import ReadOptions, Source, reader_for, use_model
from stream_nb.streams.advice import log
from stream_nb.streams.frozen import FrozenStream, ModelFile, require_trained
from stream_nb.streams.job import Job, sources_to_renew
from stream_nb.streams.signals import holding_signals
from stream_nb.tables import counted, name_of, short

if TYPE_CHECKING:
    from stream_nb.models.model import Model

Path = str | os.PathLike[str]
_REASONS_IN_A_CELL = 5


def predict(
    source: Source,
    model: Model | Path,
    out: Path = "-",
    *,
    explain: bool = False,
    rejects: Path | None = None,
    state: Path | None = None,
    new_source: bool = False,
    reload: bool = False,
    follow: bool = False,
    positive: Hashable = None,
    threshold: float | None = None,
    min_probability: float | None = None,
    top: int | None = None,
    checkpoint_every: float = 1.0,
    kafka: Mapping[str, Any] | None = None,
    progress: bool = False,
    stop: threading.Event | None = None,
    **reading: Any,
) -> int:
    """Write a prediction for each record of a source, and return how many there were.

    Each column is read as the model learned it.

    Parameters
    ----------
    model
        A model, or the path of a snapshot or a state folder.
    out
        A .jsonl, .csv or .tsv file, a Kafka topic, or "-" for standard output.
    explain
        Add each feature's part in each prediction.
    rejects
        Where to write bad records. Without it, one raises `SourceError` after those before it.
    state
        A folder of its own that keeps the place in the source and the outputs, for resuming.
    reload
        Take up the model again whenever its file is replaced. `model` must then be a path.
    source, follow, kafka, progress, stop, new_source, checkpoint_every, **reading
        As in `run`.
    positive, threshold
        Answer `positive` when its probability reaches `threshold`.
    min_probability
        Answer null where the answer's probability would be lower.
    top
        Write the probabilities of only so many of the likeliest classes.

    Examples
    --------
    >>> import os, stream_nb as nb
    >>> model = nb.run([{"colour": "red", "fruit": "cherry"}], label="fruit").model
    >>> predict([{"colour": "red"}, {"colour": "pink"}], model, os.devnull)
    2
    """
    path = model if isinstance(model, str | os.PathLike) else None
    if reload and path is None:
        raise ValueError("reload needs the path of the model, and not the model itself")
    inputs = {"source": source, "model": path}
    files = check_files(inputs, state=state, kafka=kafka, out=out, rejects=rejects)
    file = None if path is None else ModelFile(path)
    model = require_trained(model if file is None else file.model)
    options, is_table = ReadOptions(**reading), delimiter_of(files["out"]) is not None
    # A header cannot grow, so it names no class if the model may change.
    classes = [] if reload or top else list(map(label_text, model.classes))

    def explained(record: Mapping[Any, Any]) -> Any:
        return (_in_a_cell if is_table else explanation_as_json)(stream.model, record)

    def take_up(replacement: Model) -> None:
        stream.replace_model(replacement)
        use_model(reader, replacement)

    outputs = Outputs(
        files["out"],
        files.get("rejects"),
        kafka,
        explained if explain else None,
        classes,
        has_ids=options.id is not None,
        top=top,
    )
    decision = {"positive": positive, "threshold": threshold, "min_probability": min_probability}
    with (
        holding_signals(stop)
        if stop or state
        else contextlib.nullcontext(threading.Event()) as stop,
        outputs,
        FrozenStream(
            model, state=state, checkpoint_every=checkpoint_every, top=top, **decision
        ) as stream,
    ):
        open_reader = partial(
            reader_for, source, model, options, scoring=True, follow=follow, kafka=kafka, stop=stop
        )
        renewed = sources_to_renew(stream, open_reader()) if new_source else None
        reader = open_reader()
        job = Job(
            stream,
            reader,
            outputs,
            stop,
            settings={"--id": options.id},
            tend=(lambda: file.reload(take_up)) if file and reload else lambda: None,
        )
        job.resume(renewed)
        with Progress(progress, logged=reader.live) as bar:
            job.work(bar, checkpoints_each_step=not checkpoint_every)
    summary = stream.summary()
    if summary.rejected:
        log.warning("%s: %s rejected", reader.name, counted(summary.rejected, "record"))
    elif not summary.records and not stop.is_set():
        log.warning("%s holds no records", reader.name)
    return summary.predicted


def explanation_as_json(model: Model, record: Mapping[str, Any]) -> dict[str, Any]:
    """`explain_one`, with strings for keys and the words nested under their fields."""
    explained = {}
    for label, part in model.explain_one(record).items():
        words: dict[Hashable, dict[str, float]] = {}
        for (field, word), share in part["words"].items():
            shares, name = words.setdefault(field, {}), name_of(word)
            shares[name] = shares.get(name, 0.0) + share
        features = {name_of(name): share for name, share in part["features"].items()}
        explained[label_text(label)] = part | {"features": features, "words": words}
    return display.plain(explained)


def _in_a_cell(model: Model, record: Mapping[str, Any]) -> str:
    winner = model.predict_one(record)
    explained = model.explain_one(record)
    if len(explained) == 1:
        return "the only class"
    rival = runner_up(explained, winner)
    found = reasons(record, explained[winner], explained[rival], _REASONS_IN_A_CELL)
    listed = "; ".join(f"{title} ({evidence:+.2f})" for title, evidence in found)
    return f"against {short(rival)}: {listed}"
