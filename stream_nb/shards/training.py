"""Files in, model out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyarrow import fs

from stream_nb.shards.files import Locations
from stream_nb.shards.job import open_job
from stream_nb.sources import ReadOptions

if TYPE_CHECKING:
    from stream_nb.models.model import Model


def train(
    sources: Locations,
    model: Model | None = None,
    *,
    label: str,
    engine: str = "local",
    jobs: int | None = None,
    cluster: str | None = None,
    filesystem: fs.FileSystem | None = None,
    allow_duplicates: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Model:
    """Learn files in parallel, and return the model that one stream of them would give.

    `sources` are paths, globs, partitioned folders or URIs; or paths within `filesystem`.
    `model` gives the settings, and whatever it has learned is added to. It is not changed.
    `reading` takes the fields of `ReadOptions`, such as `text=["body"]` or `time="sent"`.

    `engine` is "local", "dask" or "spark". The last two use the `cluster` at that address, or
    else this process's own client or session, or else start `jobs` workers on this machine.

    A file that the model already holds, or that is given twice, raises `MergeError` unless
    `allow_duplicates`. A bad file or record raises `SourceError`, which names it.
    """
    with open_job(
        sources,
        model,
        ReadOptions(label=label, **reading),
        engine=engine,
        jobs=jobs,
        cluster=cluster,
        filesystem=filesystem,
        allow_duplicates=allow_duplicates,
        progress=progress,
    ) as job:
        return job.result(job.learn()).model
