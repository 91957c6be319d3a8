"""The flights over loopback, with 32 connections from a client on the same machine.

The peers use our framework and server. River's `MultinomialNB` keeps its events in SQLite, flushed
before each reply as ours are. Latency is the median and the 99th percentile.
"""

import asyncio
import contextlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import ROOT, Result, duration, main, real_data

CONNECTIONS = 32
LIST_LENGTH = 1000
_LENGTH = re.compile(rb"content-length: (\d+)", re.I)


def request(route: str, body: object) -> bytes:
    data = json.dumps(body).encode()
    head = f"POST /{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


class Client(asyncio.Protocol):
    """Sends each request of a job after the reply to the one before, and then takes another job."""

    def __init__(self, jobs, on_reply):
        self._requests, self._on_reply = itertools.chain.from_iterable(jobs), on_reply
        self._received, self.done = b"", asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self._transport = transport
        self._send()

    def _send(self):
        self._sent, self._started = next(self._requests, None), time.perf_counter()
        self._transport.write(self._sent) if self._sent else self._transport.close()

    def data_received(self, data):
        self._received += data
        end = self._received.find(b"\r\n\r\n") + 4
        if end > 3 and len(self._received) - end == int(_LENGTH.search(self._received)[1]):
            reply, self._received = self._received, b""
            if not reply.startswith(b"HTTP/1.1 200"):
                return self.done.set_exception(RuntimeError(reply[:500]))
            self._on_reply(self._sent, reply[end:], self._started)
            self._send()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_result(None)


def load(port: int, jobs, on_reply, connections: int = CONNECTIONS) -> None:
    """Returns when the jobs, which the connections share, have run out or the server has gone."""
    import uvloop

    async def work():
        connect = asyncio.get_running_loop().create_connection
        with contextlib.suppress(ConnectionError):
            _, client = await connect(lambda: Client(jobs, on_reply), "127.0.0.1", port)
            await client.done

    async def together():
        await asyncio.gather(*(work() for _ in range(connections)))

    uvloop.run(together())


@contextlib.contextmanager
def server(kind: str):
    """A new server's port and folder. That is on the project's disk, as /tmp may be memory."""
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        ours = ["-m", "stream_nb", "serve", "--state", folder, "--port", "0"]
        peer = [str(Path(__file__).with_name("serve_peers.py")), kind, folder]
        command = [sys.executable, *(ours if kind == "ours" else peer)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield int(re.search(r":(\d+)", process.stderr.readline())[1]), Path(folder)
            finally:
                process.kill()


def turn(kind: str, prepare: list, jobs, seconds: float, connections: int):
    """Requests a second, and their latencies."""
    times = []

    def note(sent, reply, started):
        times.append(time.perf_counter() - started)

    with server(kind) as (port, _):
        if kind != "empty":
            load(port, iter(prepare), lambda *_: None, 1)
        started = time.perf_counter()
        timed = itertools.takewhile(lambda _: time.perf_counter() < started + seconds, jobs)
        load(port, timed, note, connections)
        return len(times) / (time.perf_counter() - started), np.array(times)


def spread(latencies: np.ndarray) -> str:
    return "/".join(map(duration, np.quantile(latencies, [0.5, 0.99])))


def during_checkpoints(prepare: list, jobs, seconds: float) -> np.ndarray:
    """The latencies of requests under way while a checkpoint was being written.

    From the capture of a checkpoint until it is on disk, the folder holds two journal files.
    """
    busy, looked = [], 0.0
    with server("ours") as (port, folder):
        load(port, iter(prepare), lambda *_: None, 1)

        def note(sent, reply, started):
            nonlocal looked, is_busy
            if (now := time.perf_counter()) > looked + 0.002:
                looked, is_busy = now, len(list(folder.glob("journal-*"))) > 1
            if is_busy:
                busy.append(now - started)

        is_busy, end = False, time.perf_counter() + seconds
        load(port, itertools.takewhile(lambda _: time.perf_counter() < end, jobs), note)
    return np.array(busy or [np.nan])


def measure(quick: bool) -> list[Result]:
    if (table := real_data("flights")) is None:
        return [Result("flights", "skipped: the public data sets are absent")]
    table = table.slice(0, 12_000 if quick else None)
    features = table.drop_columns(["t", "label_t", "label"]).to_pylist()
    events = [{"id": key, "features": record} for key, record in enumerate(features)]
    labels = [{"id": key, "label": y} for key, y in enumerate(table["label"].to_pylist())]

    def lists(route, bodies):
        starts = range(0, len(bodies) - LIST_LENGTH + 1, LIST_LENGTH)
        return [request(route, bodies[start : start + LIST_LENGTH]) for start in starts]

    in_lists = list(zip(lists("predict", events), lists("label", labels), strict=True))
    warm, skipped = in_lists[:2], 2 * LIST_LENGTH
    singles = [[request("predict", {"features": record})] for record in features[:10_000]]
    pairs = [
        (request("predict", event), request("label", label))
        for event, label in zip(events[skipped:], labels[skipped:], strict=True)
    ]
    seconds, rounds = (0.5, 1) if quick else (3, 3)
    river = "River and SQLite"
    cases = [
        ("single /predict", "empty", "an empty route", singles, CONNECTIONS, 1),
        ("predict, then label, durably", "river", river, pairs, CONNECTIONS, 1),
        ("in lists of 1,000", "river", river, in_lists[2:], 4, LIST_LENGTH),
    ]
    results = []
    for work, peer, name, jobs, connections, size in cases:
        turns = [
            [turn(k, warm, itertools.cycle(jobs), seconds, connections) for k in ("ours", peer)]
            for _ in range(rounds)
        ]
        ours, theirs = (max(side, key=lambda t: t[0]) for side in zip(*turns, strict=True))
        rates = [f"{rate * size / len(jobs[0]):,.0f} events/s" for rate, _ in (ours, theirs)]
        results += [
            Result(work, rates[0], name, rates[1], ours[0] / theirs[0]),
            Result(work, spread(ours[1]), name, spread(theirs[1]), table="latency"),
        ]
    waiting = [{"id": -1 - key, "features": x} for key, x in enumerate(features[:90_000])]
    for room, more in ("none", []), (f"{len(waiting):,}", [lists("predict", waiting)]):
        busy = during_checkpoints([*warm, *more], itertools.cycle(pairs), 2.5 if quick else 8)
        results.append(Result(f"in a checkpoint, {room} waiting", spread(busy), table="latency"))
    return results


if __name__ == "__main__":
    main(measure)
