"""Where tasks run: on this machine's threads, on Dask or on Spark."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from stream_nb.errors import brief
from stream_nb.models.batches import core_count
from stream_nb.options import Option
from stream_nb.shards.pieces import Piece, Pieces

BACKENDS = ("local", "dask", "spark")

Item = TypeVar("Item")
Total = TypeVar("Total", bound="Summable")
Work = TypeVar("Work", bound=Piece | Pieces)
Advance = Callable[[float], None]
"""Reports that so many more bytes are done. It raises if the job has been given up."""


class Summable(Protocol):
    def __iadd__(self: Total, other: Total) -> Total: ...


class Backend(Protocol):
    def map(self, task: Callable[[Work], Item], pieces: Sequence[Work]) -> list[Item]:
        """Each piece's result, in order. Results are small."""

    def total(
        self, task: Callable[[Work, Advance], Total], pieces: Sequence[Work], advance: Advance
    ) -> Total:
        """The sum of the results for one or more pieces, which are never all in one place."""


def start(engine: str, jobs: int | None, cluster: str | None) -> AbstractContextManager[Backend]:
    """The backend that `engine` names. Whatever has to be started for it is stopped on leaving."""
    if engine not in BACKENDS:
        raise ValueError(f"engine is one of {', '.join(BACKENDS)}, not {brief(engine)}")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise ValueError(f"jobs must be a whole number, at least 1, not {brief(jobs)}")
    if cluster is not None and engine == "local":
        raise ValueError(
            f"{Option('cluster')} needs {Option('engine', 'dask')} or {Option('engine', 'spark')}"
        )
    if cluster is not None and jobs is not None:
        raise ValueError(
            f"{Option('jobs')} cannot go with {Option('cluster')}: it has its own number of workers"
        )
    module = importlib.import_module(f"{__name__}.{engine}")
    return module.start(jobs or core_count(), cluster)


def require_same_release(ask: Callable[[Callable[..., str]], Iterable[str]]) -> None:
    """Refuse workers that would read or learn differently. `ask` calls a function on each."""

    def release(*_: object) -> str:
        """Nested, so that it travels whole and needs nothing of this release to arrive."""
        try:
            return f"stream_nb {importlib.import_module('stream_nb').__version__}"
        except ImportError:
            return "no stream_nb"

    if others := set(ask(release)) - {release()}:
        raise ValueError(
            f"a worker has {min(others)}, but this program has {release()}; "
            "install the same release on every worker"
        )


def progress_bar(work: Sequence[Piece | Pieces], doing: str, shown: bool) -> Any:
    """Return a bar whose `update` is an `Advance`. It shows only on a terminal."""
    from tqdm import tqdm

    size = sum(each.size for each in work)
    return tqdm(desc=doing, total=size, unit="B", unit_scale=True, disable=None if shown else True)


def unwatched(size: float) -> None:
    """The `Advance` of a remote task, whose progress is known only when it ends."""
