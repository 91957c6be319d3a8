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

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stream_nb.cli.settings import Settings, read_settings
from stream_nb.durations import as_number, has_unit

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


def _settings(description: str) -> Callable[[F], F]:
    return click.option(
        "--settings",
        metavar="FILE",
        type=click.Path(exists=True, dir_okay=False),
        callback=lambda context, option, path: read_settings(path) if path else Settings(),
        help=description,
    )


class _Duration(click.ParamType):
    """A bare number, or text with a unit, which the library reads."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with contextlib.suppress(ValueError):
            value = float(value)
        try:
            if not as_number("it", value) > 0:
                self.fail("it must be above 0", param, ctx)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return value


label_option = click.option(
    "--label", metavar="COL", required=True, help="The column that holds the class."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the summary as one JSON object."
)
weight_option = click.option(
    "--weight", metavar="COL", help="The column that says how many times each record counts."
)
jobs_option = click.option(
    "--jobs", metavar="N", type=click.IntRange(1), help="How many cores to use. By default, all."
)
rejects_option = click.option(
    "--rejects", metavar="FILE", help="Write bad records here, and go on."
)
kafka_option = _settings("A TOML file, of which only [kafka] is used.")
duplicates_option = click.option(
    "--allow-duplicates", is_flag=True, help="Count a shard again even though it is a repeat."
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
    click.option("--columns", metavar="A,B,C", help="The names, for a file with no header."),
    click.option(
        "--quotes",
        type=click.Choice(["double", "backslash", "none"]),
        help="How a CSV file escapes a quote in a quoted field, or that it quotes nothing.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first", "numbers"]),
        help="How to read a --time column of dates such as 1/2/2019.",
    ),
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
        type=_Duration(),
        help="Forget: a record counts half after N records, N units of --time, or a time such as "
        "90s, 15m, 12h or 7d.",
    ),
    click.option("--time", metavar="COL", help="Event time: numbers, or timestamps in seconds."),
    _settings("A TOML file of further settings: families, groups, priors and Kafka's own."),
)
decision_options = _together(
    click.option("--positive", metavar="LABEL", help="The class of interest."),
    click.option(
        "--threshold",
        metavar="P",
        type=click.FloatRange(0, 1),
        help="Answer the --positive class when its probability reaches P.",
    ),
    click.option(
        "--min-probability",
        metavar="P",
        type=click.FloatRange(0, 1),
        help="Answer null when the probability is below P.",
    ),
    click.option(
        "--top", metavar="N", type=click.IntRange(1), help="Write only the N likeliest classes."
    ),
)
DECISION_FLAGS = "positive", "threshold", "min_probability", "top"
state_options = _together(
    click.option("--state", metavar="DIR", help="Keep checkpoints here, and resume from them."),
    click.option(
        "--checkpoint-every",
        metavar="SECONDS",
        type=click.FloatRange(0),
        default=1.0,
        show_default=True,
        help="The time between checkpoints.",
    ),
)
source_options = _together(
    rejects_option,
    click.option("--follow", is_flag=True, help="Wait for more at the end of a file or topic."),
    click.option(
        "--new-source", is_flag=True, help="Keep the --state, and read SOURCE from its start."
    ),
)
JOB_FLAGS = "state", "checkpoint_every", "rejects", "follow", "new_source", *DECISION_FLAGS
learning_options = _together(
    click.option(
        "--profiles/--no-profiles",
        default=None,
        help="Correct answers by each entity's recent past. On for --adaptive with times.",
    ),
    click.option(
        "--base", metavar="SNAPSHOT", help="Start from this model, unless --state has a checkpoint."
    ),
    click.option(
        "--max-waiting",
        metavar="N",
        type=click.IntRange(1),
        help="How many events may wait for a label. By default, as many as fit in 1 GiB.",
    ),
    click.option(
        "--max-age",
        metavar="N",
        type=_Duration(),
        help="How long an event may wait: N records, N units of --time, or a time such as 12h.",
    ),
    click.option(
        "--hold-labels",
        is_flag=True,
        help="Learn every event at --max-age, in order, with the latest label that it was given.",
    ),
    click.option(
        "--silence-means",
        metavar="LABEL",
        help="The label of an event that has none by --max-age. Implies --hold-labels.",
    ),
)
LEARNING_FLAGS = "base", "max_waiting", "max_age", "hold_labels", "silence_means", "profiles"


def without(*names: str) -> Callable[[click.Command], click.Command]:
    """Takes from a command those of the shared options that it has no use for."""

    def decorate(command: click.Command) -> click.Command:
        command.params = [option for option in command.params if option.name not in names]
        return command

    return decorate


def refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """Refuse a second value for a flag that takes one, where click would keep only the last."""
    try:
        _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    except click.UsageError:
        return  # The command's own parsing reports it.
    for option, times in Counter(given).items():
        if (
            times > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(
                f"{option.opts[0]} takes one value, and is given {times} times", context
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


def given_model(flags: Mapping[str, Any]) -> Model | None:
    """`new_model`, or None if no flag asks for settings, so that a saved model keeps its own."""
    settings: Settings = flags["settings"]
    is_given = flags["adaptive"] or flags["half_life"] or settings.adaptive or settings.model
    return new_model(flags) if is_given else None


def new_model(flags: Mapping[str, Any]) -> Model:
    """The empty model that a command's reading and model options give."""
    import stream_nb as nb
    from stream_nb.sources.resolving import declared_features

    settings: Settings = flags["settings"]
    arguments = settings.model_arguments()
    features = declared_features(read_options(flags)) | arguments.pop("features", {})
    if flags["half_life"] is not None:
        arguments["half_life"] = flags["half_life"]
    if has_unit(arguments.get("half_life")) and flags.get("time", True) is None:
        raise click.UsageError("--half-life with a unit needs --time; a bare number counts records")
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
