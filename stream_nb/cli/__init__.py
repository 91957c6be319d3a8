"""The `stream-nb` command. Each subcommand is a few lines over a public function."""

from __future__ import annotations

import atexit
import gc
import importlib
from typing import Any

import click

from stream_nb.cli.messages import clean_messages
from stream_nb.cli.options import refuse_repeats
from stream_nb.version import __version__

# Each is the click command `command` in the module of its name, imported only when it is used.
COMMANDS = {
    "run": "Predict each record of a stream, then learn it.",
    "train": "Learn many files in parallel, here or on Dask or Spark.",
    "merge": "Add saved models together.",
    "edit": "Change a saved model or a stopped run, as retraining would.",
    "rollback": "Give a stopped run an earlier version of its model.",
    "predict": "Predict each record with a saved model.",
    "evaluate": "Compare saved models' answers with a source's labels.",
    "serve": "Answer events over HTTP, and learn them when their labels come.",
    "inspect": "Show, or draw, what a saved model has learned.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with clean_messages():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="stream-nb")
def main() -> None:
    """Streaming naive Bayes for raw, mixed records."""
    atexit.register(gc.freeze)  # Or the last collection walks all that was imported.
