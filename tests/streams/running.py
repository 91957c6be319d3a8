"""What the tests of runs share."""

import contextlib
import json
import random
import subprocess
import sys
import threading
import time

from click.testing import CliRunner

from stream_nb.cli import main

COMMAND = [sys.executable, "-m", "stream_nb", "run"]


def events(count, seed=0):
    """Labelled mixed records."""
    choose = random.Random(seed)
    return [
        {"x": round(choose.gauss(k, 1), 3), "c": choose.choice("pqrs"[k:]), "y": "abc"[k]}
        for k in choose.choices(range(3), k=count)
    ]


def with_late_labels(records, delay):
    stream = []
    for key, record in enumerate(records):
        stream.append({"id": key} | {k: v for k, v in record.items() if k != "y"})
        if key >= delay:
            stream.append({"id": key - delay, "y": records[key - delay]["y"]})
    return stream


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(path, records):
    path.write_text(as_lines(records))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def learned_by(model):
    """Its statistics alone: a model that ran on a source also remembers how that was read."""
    return model.to_arrow().replace_schema_metadata()


def invoke(*arguments):
    """`stream-nb run` in this process."""
    return CliRunner().invoke(main, ["run", *map(str, arguments)], catch_exceptions=False)


@contextlib.contextmanager
def started(*arguments, **keywords):
    """`stream-nb run` in a process of its own."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, text=True, **pipes, **keywords) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def lines_in(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


class StopAfter(threading.Event):
    """Sets itself once a run has asked this many times whether to stop.

    The thread that reads ahead does not count, as its asks come at no fixed time.
    """

    def __init__(self, asks):
        super().__init__()
        self.asks, self.thread = asks, threading.current_thread()

    def is_set(self):
        if threading.current_thread() is self.thread:
            self.asks -= 1
        return self.asks < 0
