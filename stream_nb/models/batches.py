"""Runs a frame through a core: on one thread or several, and all or nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

import numpy as np

from stream_nb.engine.core import Core
from stream_nb.engine.loops import learn_by_row, learn_by_tile, replay, score_batch
from stream_nb.errors import MergeError, RecordError, Refusal
from stream_nb.families.family import whole_setting
from stream_nb.frames.frame import Frame

Answer = Literal["winners", "probabilities", "scores"]
_T = TypeVar("_T")
_LEAST_TILED_CELLS = 20_000  # Below this, a private core costs more to merge than it saves.
_MEASURES_PER_CORE = 64  # So many more features cost as much again, as first values are vetted.
LEAST_THREAD_CELLS = 500_000
_MAX_THREADS = 1024
_threads: int | None = None


def set_threads(count: int | None) -> None:
    """Set how many threads a large batch may use. None means STREAM_NB_THREADS, or every core.

    Parameters
    ----------
    count
        From 1 to 1,024, or None. It holds for every model in this process.

    Examples
    --------
    >>> nb.set_threads(2)
    >>> nb.set_threads(None)
    """
    global _threads
    _threads = None if count is None else whole_setting("count", count, most=_MAX_THREADS)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _thread_count(cells: int, least_cells: int = LEAST_THREAD_CELLS) -> int:
    if cells < 2 * least_cells:
        return 1
    text = os.environ.get("STREAM_NB_THREADS") or "0"
    if not text.isdecimal():
        raise ValueError(f"STREAM_NB_THREADS must be a whole number, not {text!r}")
    return min(_threads or int(text) or core_count(), cells // least_cells, _MAX_THREADS)


def _in_parts(work: Callable[[Core, int, int], _T], cores: list[Core], rows: int) -> list[_T]:
    """Give each core an equal run of rows. Any error is that of the earliest run to have one."""
    edges = [rows * part // len(cores) for part in range(len(cores) + 1)]
    if len(cores) == 1:
        return [work(cores[0], 0, rows)]
    with ThreadPoolExecutor(len(cores) - 1) as pool:
        rest = pool.map(work, cores[1:], edges[1:], edges[2:])
        return [work(cores[0], 0, edges[1]), *rest]


def check_dates(core: Core, frame: Frame) -> None:
    if frame.has_dates and core.reads_time:
        core.engines()[""].clock.check_dates()


def learn(core: Core, frame: Frame) -> None:
    check_dates(core, frame)
    if core.is_additive and _repays_own_core(core, frame):
        # If this fails, going row by row finds the cell that is at fault.
        with contextlib.suppress(Refusal, RecordError, MergeError):
            part = _learn_apart(core, frame)
            with core.lock:
                return core.merge(part)
    batches = list(frame.batches())
    with core.lock:
        learn_by_row(core, batches)


def _repays_own_core(core: Core, frame: Frame) -> bool:
    measures = frame.listed_numbers
    if measures and core.engines()[""].layout.arguments["numeric"].is_vocabulary:
        measures = 0
    return frame.cells >= _LEAST_TILED_CELLS * (1 + measures // _MEASURES_PER_CORE)


def _learn_apart(core: Core, frame: Frame) -> Core:
    def work(part: Core, start: int, stop: int) -> None:
        for batch in frame.batches(start, stop):
            learn_by_tile(part, batch)

    parts = [core.empty() for _ in range(_thread_count(frame.cells))]
    _in_parts(work, parts, frame.length)
    for part in parts[1:]:
        parts[0].merge(part)
    return parts[0]


@contextlib.contextmanager
def _scorers(core: Core, cells: int) -> Iterator[list[Core]]:
    """A core for each thread. They keep caches, so several threads need copies."""
    with core.lock:
        if (threads := _thread_count(cells)) > 1:
            # A copy is worth making only for several times as much work as it takes.
            statistics = sum(engine.cell_count() for engine in core.engines().values())
            threads = _thread_count(cells, max(LEAST_THREAD_CELLS, 8 * statistics))
        if threads == 1:
            yield [core]
            return
        copies = [core.copy() for _ in range(threads)]
    yield copies


def score(core: Core, frame: Frame, answer: Answer) -> tuple[list[Hashable], np.ndarray]:
    """The labels, and either a place in them for each row or a number for each label and row."""

    def work(scorer: Core, start: int, stop: int) -> None:
        engines = scorer.engines().values()
        try:
            for engine in engines:
                engine.begin_scoring(frame.cells)
            for batch in frame.batches(start, stop):
                score_batch(scorer, batch, out, answer != "scores")
        finally:
            for engine in engines:
                engine.end_scoring()

    with _scorers(core, frame.cells) as scorers:
        labels = list(scorers[0].classes.counts())
        out: np.ndarray = (
            np.zeros(frame.length, np.int32)
            if answer == "winners"
            else np.empty((len(labels), frame.length))
        )
        _in_parts(work, scorers, frame.length)
    return labels, out


def predict_and_learn(
    core: Core, frame: Frame, check_labels: Callable[[list[Hashable]], object]
) -> tuple[list[Hashable], np.ndarray]:
    """The labels, and a probability for each label and row: NaN where there is none.

    `check_labels` may refuse the labels that the answer would have, before any is learned.
    """
    check_dates(core, frame)
    batches = list(frame.batches())
    with core.lock:
        order, probabilities = replay(core, batches, check_labels)
        live = core.classes.live()
        labels = [core.classes.labels[row] for row in live]
    if len(live) != probabilities.shape[1]:
        probabilities = probabilities[:, np.flatnonzero(np.isin(order, live))]
    return labels, probabilities.T
