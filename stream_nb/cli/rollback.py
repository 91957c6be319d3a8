"""`stream-nb rollback`."""

from __future__ import annotations

import json

import click

from stream_nb.cli.options import json_option


@click.command("rollback")
@click.argument("state", type=click.Path(exists=True, file_okay=False))
@click.option(
    "--to",
    metavar="N",
    type=click.IntRange(0),
    required=True,
    help="Restore the latest version that had learned at most N labels. `inspect` lists them.",
)
@json_option
def command(state: str, to: int, as_json: bool) -> None:
    """Give a stopped --state folder an earlier version of its model and its profiles.

    The source's position, the waiting events and the metrics stay as they are.
    """
    from stream_nb.streams import rollback_state

    restored, learned = rollback_state(state, to)
    if as_json:
        click.echo(json.dumps({"restored": restored, "learned": learned}))
    elif restored == learned:
        click.echo(f"The model is as it was at {learned:,} labels.")
    else:
        click.echo(f"The model is as it was at {restored:,} labels. --to {learned} undoes this.")
