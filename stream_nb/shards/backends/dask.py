"""Tasks on a Dask cluster, which schedules them and reruns those that a lost worker held."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from stream_nb.errors import import_extra
from stream_nb.shards.backends import Advance, Item, Total, Work, require_same_release, unwatched

distributed = import_extra("distributed", "dask")

FAN_IN = 8
_RETRIES = 2  # For a read that fails once. A lost worker is the scheduler's own affair.


def tree(nodes: list[Any], join: Callable[[list[Any]], Any]) -> Any:
    """Join a few nodes at a time, level by level, down to one."""
    while len(nodes) > 1:
        nodes = [join(nodes[i : i + FAN_IN]) for i in range(0, len(nodes), FAN_IN)]
    return nodes[0]


def add_all(results: list[Any]) -> Any:
    total = copy.deepcopy(results[0])  # Dask shares results, and may run this task again.
    for result in results[1:]:
        total += result
    return total


def check_workers(client: Any) -> None:
    if client is not None:
        require_same_release(lambda release: client.run(release).values())


class Dask:
    def __init__(self, client: Any) -> None:
        check_workers(client)
        self._client = client

    def map(self, task: Callable[[Work], Item], pieces: Sequence[Work]) -> list[Item]:
        return self._client.gather(self._submit(task, pieces))

    def total(
        self, task: Callable[[Work, Advance], Total], pieces: Sequence[Work], advance: Advance
    ) -> Total:
        leaves = self._submit(partial(task, advance=unwatched), pieces)  # type: ignore[call-arg]
        sizes = {leaf.key: piece.size for leaf, piece in zip(leaves, pieces, strict=True)}
        root = tree(leaves, partial(self._client.submit, add_all, pure=False))
        finished = distributed.as_completed(leaves, loop=self._client.loop)
        del leaves  # A future that we hold keeps its result in the worker's memory.
        try:
            for leaf in finished:
                if leaf.status == "error":
                    leaf.result()
                advance(sizes[leaf.key])
            return root.result()
        finally:
            finished.clear()
            root.release()

    def _submit(self, task: Callable[[Work], Any], pieces: Sequence[Work]) -> list[Any]:
        return self._client.map(task, list(pieces), pure=False, retries=_RETRIES)


def local_cluster(workers: int) -> Any:
    """A cluster of processes that listens on loopback only, which Dask's defaults do not."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )


def current_client() -> Any:
    try:
        return distributed.default_client()
    except ValueError:
        return None


@contextmanager
def start(jobs: int, cluster: str | None) -> Iterator[Dask]:
    if cluster is not None:
        with distributed.Client(cluster, set_as_default=False) as client:
            yield Dask(client)
    elif (client := current_client()) is not None:
        yield Dask(client)
    else:
        with local_cluster(jobs) as own, distributed.Client(own, set_as_default=False) as client:
            yield Dask(client)
