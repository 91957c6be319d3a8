from __future__ import annotations

import dataclasses
import json
import sys
import threading
from typing import Any

import click

from stream_nb.cli import options
from stream_nb.cli.saving import plot_option, refuse_unrelated, save_model
from stream_nb.cli.startup import quick_imports


@click.command("run")
@click.argument("source")
@options.label_option
@click.option("--id", metavar="COL", help="Pairs each event with a label that comes later.")
@click.option("--out", metavar="FILE", help="Write predictions: .jsonl, .csv, - or a Kafka topic.")
@click.option("--labels", metavar="SOURCE", help="A second file or topic, of ids and labels.")
@click.option(
    "--label-time", metavar="COL", help="Replay history: each label is known only at this time."
)
@click.option("--model", metavar="FILE", help="Save the final model. To go on from one: --base.")
@plot_option("the accuracy over time")
@options.json_option
@options.state_options
@options.source_options
@options.weight_option
@options.duplicates_option
@options.learning_options
@options.decision_options
@options.model_options
@options.reading_options
def command(source: str, **flags: Any) -> None:
    """Predict each record of SOURCE, then learn it.

    SOURCE is CSV, TSV or JSON Lines (each also compressed), Parquet, Arrow, - for standard input,
    or kafka://HOST:PORT/TOPIC.
    """
    with quick_imports():
        from stream_nb.outputs.preflight import check_files
        from stream_nb.streams import run
        from stream_nb.streams.signals import stopping_on_signals

    settings, base, state = flags["settings"], flags["base"], flags["state"]
    files = check_files(
        {"source": source, "labels": flags["labels"], "base": base, "settings": settings.path},
        state=state,
        kafka=settings.kafka,
        **{name: flags[name] for name in ("out", "rejects", "model", "plot")},
    )
    if "model" in files:
        refuse_unrelated(files["model"], source, base, state)
    if "plot" in files:
        from stream_nb.plot import accuracy, canvas
    same = "out", "labels", "allow_duplicates", *options.JOB_FLAGS, *options.LEARNING_FLAGS
    stop = threading.Event()
    with stopping_on_signals(stop) as received:
        summary = run(
            source,
            model=options.given_model(flags),
            kafka=flags["settings"].kafka,
            progress=sys.stderr.isatty(),
            stop=stop,
            **{name: flags[name] for name in same},
            **dataclasses.asdict(options.read_options(flags)),
        )
        if flags["model"] and not summary.interrupted:
            save_model(summary.model, files["model"])
    if flags["as_json"]:
        click.echo(json.dumps(summary.to_dict()))
    else:
        click.echo(str(summary), err="-" in (flags["out"], flags["rejects"]))
    if flags["plot"]:
        canvas.save(accuracy(summary), files["plot"])
    if summary.interrupted:
        sys.exit(128 + received[0])
    if summary.mostly_rejected:
        sys.exit(1)
