"""`stream-nb evaluate`."""

from __future__ import annotations

import dataclasses
import json
import sys
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli import options
from stream_nb.cli.saving import plot_option
from stream_nb.cli.startup import quick_imports

if TYPE_CHECKING:
    from stream_nb.metrics.report import EvaluationReport


@options.without("top")
@click.command("evaluate")
@click.argument("source", metavar="SOURCE...", nargs=-1, required=True)
@options.label_option
@click.option(
    "--model",
    "models",
    metavar="FILE",
    required=True,
    multiple=True,
    help="A snapshot, or a --state folder. Repeat it to compare models.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a list, with a report for each model.")
@options.rejects_option
@plot_option("precision against recall")
@options.kafka_option
@options.jobs_option
@options.decision_options
@options.reading_options
def command(source: tuple[str, ...], models: tuple[str, ...], **flags: Any) -> None:
    """Compare the answers of saved models with the labels in SOURCE. Nothing is learned.

    Each SOURCE is anything that `train` reads. Each column is read as the model learned it.
    """
    with quick_imports():
        from stream_nb.loading import load
        from stream_nb.location import redact
        from stream_nb.outputs.preflight import check_files
        from stream_nb.streams.evaluating import evaluate

    inputs = {"model": models, "source": source, "settings": flags["settings"].path}
    files = check_files(inputs, rejects=flags["rejects"], plot=flags["plot"])
    if flags["plot"]:
        from stream_nb.plot import canvas, precision_recall
    reports = evaluate(
        source,
        [load(model) for model in models],
        kafka=flags["settings"].kafka,
        progress=sys.stderr.isatty(),
        **{
            name: flags[name]
            for name in ("positive", "threshold", "min_probability", "rejects", "jobs")
        },
        **dataclasses.asdict(options.read_options(flags)),
    )
    named = list(zip(map(redact, models), reports, strict=True))
    if flags["as_json"]:
        click.echo(json.dumps([{"model": name} | report.to_dict() for name, report in named]))
    else:
        click.echo(_described(dict(named)), err=flags["rejects"] == "-")
    if flags["plot"]:
        canvas.save(precision_recall(dict(named) if named[1:] else reports[0]), files["plot"])


def _described(reports: dict[str, EvaluationReport]) -> str:
    from stream_nb.metrics.report import side_by_side
    from stream_nb.tables import short_names

    names = short_names(reports, 30)
    sections = [side_by_side(list(reports.values()), names)]
    for name, report in zip(names, reports.values(), strict=True):
        title = f"{name}\n" if len(reports) > 1 else ""
        sections += [title + report.class_table(), report.threshold_table(), report.caveat()]
    return "\n\n".join(filter(None, sections))
