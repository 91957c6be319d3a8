"""The options that several commands share.

    @click.command()
    @label_option
    @reading_options
    @model_options
    def command(**flags):
        options = read_options(flags)
        model = new_model(flags)

Nothing heavy is imported until a command runs, so that --help answers at once.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stream_nb.cli.settings import Settings, read_settings

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.sources import ReadOptions

F = TypeVar("F", bound=Callable[..., Any])


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _columns(flag: str, description: str) -> Callable[[F], F]:
    return click.option(flag, metavar="COL", multiple=True, help=description)


label_option = click.option(
    "--label", metavar="COL", required=True, help="The column that holds the class."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the summary as one JSON object."
)
reading_options = _together(
    _columns("--text", "Learn from the words of this column. Each COL option can be repeated."),
    _columns("--categorical", "Read this column as categories, even if it holds numbers."),
    _columns("--numeric", "Read this column as numbers, even with leading zeros or quotes."),
    _columns("--string", "Keep this label, id or category as text, even if it holds numbers."),
    _columns("--ignore", "Leave this column, or nested object, out."),
    click.option(
        "--format", type=click.Choice(["csv", "jsonl"]), help="The format of a text source."
    ),
    click.option("--delimiter", metavar="CHAR", help=r"The CSV delimiter, such as ';' or '\t'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A value that means missing, in place of NA, null and the like. Can be repeated.",
    ),
    click.option("--encoding", metavar="NAME", help="The text's encoding, if it isn't UTF-8."),
)
model_options = _together(
    click.option("--adaptive", is_flag=True, help="Use AdaptiveBayes in place of NaiveBayes."),
    click.option(
        "--half-life",
        metavar="N",
        type=click.FloatRange(0, min_open=True),
        help="Forget: a record counts half after N records, or N units of --time.",
    ),
    click.option("--time", metavar="COL", help="Event time: numbers, or timestamps in seconds."),
    click.option(
        "--settings",
        metavar="FILE",
        type=click.Path(exists=True, dir_okay=False),
        callback=lambda context, option, path: read_settings(path) if path else Settings(),
        help="A TOML file of further settings: families, groups, priors and Kafka's own.",
    ),
)


def read_options(flags: Mapping[str, Any]) -> ReadOptions:
    """The ReadOptions that a command's flags give, --label, --id and --time included."""
    from stream_nb.sources import ReadOptions

    given = {field.name: flags.get(field.name) for field in dataclasses.fields(ReadOptions)}
    if given["delimiter"] in (r"\t", "tab"):
        given["delimiter"] = "\t"
    try:
        return ReadOptions(**{name: value for name, value in given.items() if value})
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def new_model(flags: Mapping[str, Any]) -> Model:
    """The empty model that a command's reading and model options give."""
    import stream_nb as nb
    from stream_nb.sources.modelling import declared_features

    settings: Settings = flags["settings"]
    arguments = settings.model_arguments()
    features = declared_features(read_options(flags)) | arguments.pop("features", {})
    if flags["half_life"] is not None:
        arguments["half_life"] = flags["half_life"]
    adaptive = flags["adaptive"] or settings.adaptive
    if "forgets" in arguments and not adaptive:
        raise click.UsageError(f"{settings.path}: forgets needs --adaptive; or use --half-life")
    if adaptive and (refused := arguments.keys() - {"forgets"}):
        raise click.UsageError(
            f"--adaptive chooses its own views and forgetting, so it takes no {min(refused)}"
        )
    try:
        kind = nb.AdaptiveBayes if adaptive else nb.NaiveBayes
        return kind(features=features or None, **arguments)
    except TypeError as error:
        raise ValueError(f"{settings.path}: {error}") from None
