"""`stream-nb serve`."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from stream_nb.cli import options

if TYPE_CHECKING:
    from stream_nb.serve.service import Service

_STREAM_FLAGS = "state", "checkpoint_every", *options.LEARNING_FLAGS
_MODEL_FLAGS = "adaptive", "half_life", "settings"
# A request is JSON, and has a time of its own.
_FILE_FLAGS = "format", "delimiter", "columns", "quotes", "encoding", "time"


@options.without(*_FILE_FLAGS)
@click.command("serve")
@click.option("--model", metavar="FILE", help="Only answer, with a snapshot or a state folder.")
@click.option("--reload", is_flag=True, help="Take up the --model whenever it is replaced.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Any address but loopback needs a token in STREAM_NB_TOKEN.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    show_default=True,
    help="0 takes any free one.",
)
@options.state_options
@options.learning_options
@options.decision_options
@options.model_options
@options.reading_options
def command(host: str, port: int, **flags: Any) -> None:
    """Answer events over HTTP and, with --state, learn them when their labels come.

    POST JSON to /predict, /label, /learn and /explain. The address itself is a status page.
    """
    _check_flags(flags)
    from stream_nb.serve.app import create_app, listen, run_server
    from stream_nb.serve.guard import TOKEN_VARIABLE, own_token
    from stream_nb.streams.signals import stopping_on_signals

    given, stop = os.environ.get(TOKEN_VARIABLE, "").strip(), threading.Event()
    with listen(host, port, given) as listener, stopping_on_signals(stop), _open(flags) as service:
        token = given or own_token(flags["state"])
        app = create_app(service, token, is_open=not given)
        address = f"[{host}]" if ":" in host else host
        page = "" if given else f"/#token={token}"  # A browser sends no fragment, so no log has it.
        click.echo(f"Serving on http://{address}:{listener.getsockname()[1]}{page}", err=True)
        run_server(app, listener, stop.is_set)


def _check_flags(flags: dict[str, Any]) -> None:
    if bool(flags["state"]) == bool(flags["model"]):
        raise click.UsageError("give either --state DIR, to learn, or --model FILE, only to answer")
    source_of = click.get_current_context().get_parameter_source
    other, idle = (
        ("model", ["reload"]) if flags["state"] else ("state", _STREAM_FLAGS + _MODEL_FLAGS)
    )
    for name in idle:
        if source_of(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} is for a server with --{other}")


def _open(flags: dict[str, Any]) -> Service:
    from stream_nb.metrics import Decision
    from stream_nb.serve.answering import AnsweringService
    from stream_nb.serve.learning import LearningService

    reading = options.read_options(flags)
    decision = {name: flags[name] for name in options.DECISION_FLAGS}
    if flags["model"]:
        return AnsweringService(flags["model"], reading, Decision(**decision), flags["reload"])
    settings = {name: flags[name] for name in _STREAM_FLAGS}
    return LearningService(options.given_model(flags), reading, **settings, **decision)
