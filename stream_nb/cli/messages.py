"""Turns the package's errors and warnings into one-line messages on standard error."""

from __future__ import annotations

import logging
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from stream_nb.errors import brief
from stream_nb.options import Option, spelled
from stream_nb.text_safety import printable


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "" if record.levelno == logging.INFO else f"{record.levelname.title()}: "
        line = kind + printable(record.getMessage())
        if "tqdm" in sys.modules:  # A warning must not land in the middle of its progress bar.
            from tqdm import tqdm

            tqdm.write(line, sys.stderr)
        else:
            sys.stderr.write(f"{line}\n")


def as_flag(option: Option) -> str:
    """An option as it would be typed. One that is only switched on takes no value."""
    flag = f"--{option.name.replace('_', '-')}"
    return " ".join(flag if x is True else f"{flag} {_typed(x)}" for x in option.values) or flag


def _typed(value: object) -> str:
    """A remedy has to work as it is printed, so a long path is not cut."""
    is_short_text = isinstance(value, str) and value.isprintable() and len(value) <= 1000
    return shlex.quote(str(value)) if is_short_text else brief(value)


@contextmanager
def clean_messages() -> Iterator[None]:
    """Bad input or a failing system exits with 1. Click itself exits with 2 for bad usage."""
    log, handler = logging.getLogger("stream_nb"), _Warnings(logging.INFO)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with spelled(as_flag):
            yield
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + 13)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        named = error.filename is not None and error.strerror
        message = f"{error.filename}: {error.strerror}" if named else error
        raise click.ClickException(printable(message)) from error
    except (ValueError, ModuleNotFoundError) as error:
        raise click.ClickException(printable(error)) from error
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
