"""`stream-nb inspect`."""

from __future__ import annotations

import json
import os

import click

from stream_nb.cli.edit import feature_named
from stream_nb.cli.options import json_option
from stream_nb.cli.saving import plot_option


@click.command("inspect")
@click.argument("snapshot")
@click.option(
    "--feature",
    "features",
    metavar="NAME",
    multiple=True,
    help="Show the table of this feature, and not of the others. Can be repeated.",
)
@click.option(
    "--top",
    metavar="N",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="How many telling features for each class, and values for each table.",
)
@plot_option("the features")
@json_option
def command(
    snapshot: str, features: tuple[str, ...], top: int, plot: str | None, as_json: bool
) -> None:
    """Show what a model has learned.

    SNAPSHOT is a saved model, or a --state folder, whose run's summary is then shown too.
    """
    import stream_nb as nb
    from stream_nb.outputs.preflight import check_files
    from stream_nb.streams import saved_summary

    files = check_files({"model": snapshot}, plot=plot)
    run = saved_summary(snapshot) if os.path.isdir(snapshot) else None
    model = nb.load(snapshot) if run is None else run.model
    names = [feature_named(text, model) for text in features] or None
    report = nb.inspect(model, names, top=top)
    if plot is not None:
        from stream_nb.plot import features as draw
        from stream_nb.plot.canvas import save

        save(draw(model, names), files["plot"])
    if as_json:
        click.echo(json.dumps(report.to_dict() | ({} if run is None else {"run": run.to_dict()})))
    else:
        click.echo(report if run is None else f"{report}\n\n{run}")
        if run is not None and run.versions:
            click.echo(f"\n{run.version_table()}")
