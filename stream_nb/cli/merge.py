"""`stream-nb merge`."""

from __future__ import annotations

import json

import click

from stream_nb.cli.options import duplicates_option, json_option
from stream_nb.cli.saving import save_model
from stream_nb.cli.train import output_option
from stream_nb.tables import counted


@click.command("merge")
@click.argument("snapshots", metavar="SNAPSHOT...", nargs=-1, required=True)
@output_option(required=True)
@duplicates_option
@json_option
def command(snapshots: tuple[str, ...], output: str, allow_duplicates: bool, as_json: bool) -> None:
    """Add saved models into the one that all their records would give.

    Each SNAPSHOT is a file, a quoted glob, a folder or a URI.
    """
    import stream_nb as nb
    from stream_nb.outputs.preflight import check_files

    files = check_files({"snapshot": snapshots}, model=output)
    model = nb.merge_snapshots(snapshots, allow_duplicates=allow_duplicates)
    save_model(model, files["model"])
    shards, classes, weight = len(model.lineage), len(model.classes), model.class_counts.values()
    if as_json:
        click.echo(json.dumps({"shards": shards, "weight": sum(weight)}))
    else:
        sizes = f"{counted(shards, 'shard')}: {counted(classes, 'class')}"
        click.echo(f"Merged {sizes}, weight {sum(weight):,.12g}.")
