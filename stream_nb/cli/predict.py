"""`stream-nb predict`."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import click

from stream_nb.cli import options
from stream_nb.cli.startup import quick_imports


@click.command("predict")
@click.argument("source", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--model", metavar="FILE", required=True, help="A snapshot, or a --state folder.")
@click.option(
    "--out",
    metavar="FILE",
    default="-",
    help="A .jsonl, .csv, .tsv, .parquet or .arrow file, or a Kafka topic. By default, stdout.",
)
@click.option("--explain", is_flag=True, help="Add each feature's part in each prediction.")
@click.option("--id", metavar="COL", help="Copy this column to the output, as id.")
@click.option("--keep", metavar="COL", multiple=True, help="Copy this column to the output.")
@click.option("--time", metavar="COL", help="The event time, which is no feature.")
@click.option("--reload", is_flag=True, help="Take up the model again whenever it is replaced.")
@options.jobs_option
@options.state_options
@options.source_options
@options.decision_options
@options.kafka_option
@options.reading_options
def command(source: tuple[str, ...], model: str, out: str, **flags: Any) -> None:
    """Predict each record of SOURCE with a saved model, which learns nothing.

    Each SOURCE is a file, a quoted glob, a partitioned folder or a URI; or else - for standard
    input, or kafka://HOST:PORT/TOPIC. Each column is read as the model learned it.
    """
    with quick_imports():
        from stream_nb.streams.predicting import predict

    predict(
        source,
        model,
        out,
        kafka=flags["settings"].kafka,
        progress=sys.stderr.isatty() and not (out == "-" and sys.stdout.isatty()),
        **{name: flags[name] for name in ("keep", "jobs", "explain", "reload", *options.JOB_FLAGS)},
        **dataclasses.asdict(options.read_options(flags)),
    )
