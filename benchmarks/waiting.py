"""The events are the flights, repeated. Each size is measured in a process of its own."""

import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from harness import Result, duration, main, real_data, resident_bytes

import stream_nb as nb

NEW_EVENTS = 1000


class Traffic:
    """A steady number of events wait, as each new one is followed by the oldest's label."""

    def __init__(self, stream: nb.Stream, waiting: int) -> None:
        flights = real_data("flights")[:20_000].drop_columns(["t", "label_t"]).to_pylist()
        self._labels = [flight.pop("label") for flight in flights]
        self._stream, self._flights, self._waiting = stream, flights, waiting
        self._keys = itertools.count(waiting)
        for x, y in zip(flights[:1000], self._labels, strict=False):
            stream.learn(x, y)
        for key in range(waiting):
            stream.predict(flights[key % len(flights)], id=key)

    def seconds_for(self, events: int) -> float:
        stream, size, started = self._stream, len(self._flights), time.perf_counter()
        for key in itertools.islice(self._keys, events):
            stream.predict(self._flights[key % size], id=key)
            oldest = key - self._waiting
            stream.label(oldest, self._labels[oldest % size])
        return time.perf_counter() - started


def cost_of_an_event(waiting: int, events: int) -> float:
    with nb.Stream() as stream:
        traffic = Traffic(stream, waiting)
        return min(traffic.seconds_for(events) for _ in range(5)) / events


def fill(waiting: int, folder: str) -> int:
    with nb.Stream(state=folder) as stream:
        Traffic(stream, waiting).seconds_for(waiting // 25)
    return resident_bytes("VmHWM")


def restart(waiting: int, folder: str) -> tuple[float, int]:
    started = time.perf_counter()
    with nb.Stream(state=folder) as stream:
        seconds = time.perf_counter() - started
        assert stream.summary().waiting == waiting
    return seconds, resident_bytes("VmHWM")


def checkpoint(waiting: int) -> float:
    readings = []
    with (
        tempfile.TemporaryDirectory() as folder,
        nb.Stream(state=folder, checkpoint_every=1e6) as stream,
    ):
        traffic = Traffic(stream, waiting)
        for _ in range(10):
            traffic.seconds_for(NEW_EVENTS)
            started = time.perf_counter()
            stream.checkpoint()
            readings.append(time.perf_counter() - started)
    return sorted(readings)[len(readings) // 2]


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def beside_few(work: str, many: float, few: int, base: float) -> Result:
    ours = f"{duration(many)}: {many / base:.2f} times"
    return Result(work, ours, "itself, with fewer", f"{duration(base)} with {few:,}")


def measure(quick: bool) -> list[Result]:
    if real_data("flights") is None:
        return []
    many, few, events = (50_000, 500, 2000) if quick else (5_000_000, 50_000, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        peak = alone(fill, many, folder)
        seconds, resumed_peak = alone(restart, many, folder)
    return [
        Result(f"peak memory, {many:,} waiting", f"{peak / 1e6:.0f} MB"),
        Result("a restart", f"{duration(seconds)}, in {resumed_peak / 1e6:.0f} MB"),
        beside_few(
            "`predict` and `label`",
            *(alone(cost_of_an_event, many, events), few, alone(cost_of_an_event, few, events)),
        ),
        beside_few(
            f"a checkpoint of {NEW_EVENTS:,} events and labels, {many // 5:,} waiting",
            *(alone(checkpoint, many // 5), few // 5, alone(checkpoint, few // 5)),
        ),
    ]


if __name__ == "__main__":
    main(measure)
