"""`kill -9` of a server while 32 clients send events, labels and lists of both.

Clients resend only what had no reply. Each event has a category of its own, so the model shows how
often it was learned. A kill shows nothing about a loss of power.
"""

import collections
import contextlib
import itertools
import multiprocessing
import os
import random
import re
import signal
import tempfile
import threading

from harness import Result, main
from serve import load, request

import stream_nb as nb

KILLS_PER_STATE = 10

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["stream_nb.cli.serve", "stream_nb.serve.app", "stream_nb.serve.learning"]
)


def command(folder: str, errors) -> None:
    from stream_nb.cli import main

    os.dup2(errors.fileno(), 2)
    main(["serve", "--state", folder, "--port", "0", "--checkpoint-every", "0.05"])


@contextlib.contextmanager
def server(folder: str):
    """Forked from a process that has done the imports, so that the time goes into the work."""
    ours, theirs = processes.Pipe(duplex=False)
    process = processes.Process(target=command, args=(folder, theirs))
    process.start()
    theirs.close()
    try:
        with open(ours.fileno(), closefd=False) as errors:
            line = errors.readline()
        if not (address := re.search(r"http://127.0.0.1:(\d+)", line)):
            raise RuntimeError(f"the server did not start cleanly: {line}")
        yield process, int(address[1])
    finally:
        process.kill()
        process.join()


class Clients:
    def __init__(self) -> None:
        self.events = self.acknowledged = self.retried = 0
        self._unfinished: dict[int, list[bytes]] = {}  # The requests of each job that had no reply.
        self._job_of: dict[bytes, int] = {}

    def new_jobs(self):
        while True:
            keys = range(self.events, self.events + random.choice([1, 1, 1, 5]))
            events = [{"id": key, "features": {"key": f"k{key}"}} for key in keys]
            labels = [{"id": key, "label": "ab"[key % 2]} for key in keys]
            steps = {"predict": events, "label": labels}
            if random.random() < 0.3:
                steps = {"learn": [x | y for x, y in zip(events, labels, strict=True)]}
            job = [request(route, body if body[1:] else body[0]) for route, body in steps.items()]
            self._job_of |= dict.fromkeys(job, self.events)
            self._unfinished[self.events], self.events = job, keys.stop
            yield list(job)

    def retries(self):
        self.retried += len(self._unfinished)
        return iter([list(job) for job in self._unfinished.values()])

    def note_reply(self, sent: bytes, reply: bytes, started: float) -> None:
        self.acknowledged += 1
        job = self._job_of.pop(sent)
        self._unfinished[job].remove(sent)
        if not self._unfinished[job]:
            del self._unfinished[job]


def one_state(folder: str, kills: int) -> collections.Counter:
    clients = Clients()
    for _ in range(kills):
        with server(folder) as (process, port):
            threading.Timer(random.uniform(0.02, 0.3), process.kill).start()
            load(port, itertools.chain(clients.retries(), clients.new_jobs()), clients.note_reply)
    with server(folder) as (process, port):
        load(port, clients.retries(), clients.note_reply)
        os.kill(process.pid, signal.SIGTERM)
        process.join()
    times = collections.Counter()
    for row in nb.load(folder).table("key"):
        times[row["value"]] += row["count"]
    counts = [times[f"k{key}"] for key in range(clients.events)]
    return collections.Counter(
        acknowledged=clients.acknowledged,
        retried=clients.retried,
        lost=counts.count(0),
        twice=sum(count > 1 for count in counts),
    )


def measure(quick: bool) -> list[Result]:
    kills, total = 10 if quick else 200, collections.Counter()
    for _ in range(kills // KILLS_PER_STATE):
        with tempfile.TemporaryDirectory() as folder:
            total.update(one_state(folder, KILLS_PER_STATE))
    work = f"{kills} kills; {total['acknowledged']:,} requests, {total['retried']:,} sent again"
    outcome = f"{total['lost']} events lost, {total['twice']} learned twice"
    return [Result(work, outcome)]


if __name__ == "__main__":
    main(measure)
