"""Files in, model out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyarrow import fs

from stream_nb.location import PathOrUri, PathsOrUris
from stream_nb.shards.job import open_job
from stream_nb.sources import ReadOptions

if TYPE_CHECKING:
    from stream_nb.models.model import Model


def train(
    sources: PathsOrUris,
    model: Model | None = None,
    *,
    label: str,
    engine: str = "local",
    jobs: int | None = None,
    cluster: str | None = None,
    filesystem: fs.FileSystem | None = None,
    allow_duplicates: bool = False,
    rejects: PathOrUri | None = None,
    progress: bool = False,
    **reading: Any,
) -> Model:
    """Learn files in parallel, and return the model that one stream of them would give.

    Parameters
    ----------
    sources
        Paths, globs, partitioned folders or URIs; or paths within `filesystem`.
    model
        Gives the settings, and whatever it has learned is added to. It is not changed. The files
        are read as its own were, unless `reading` says otherwise.
    label
        The column that holds the class.
    engine, jobs, cluster
        "local", "dask" or "spark". The last two use the `cluster` at that address, or else this
        process's own client or session, or else start `jobs` workers on this machine.
    filesystem
        The `pyarrow.fs.FileSystem` that holds the paths.
    allow_duplicates
        Count a file again that the model already holds, or that is given twice. Otherwise it
        raises `MergeError`.
    rejects
        A .jsonl, .csv or .tsv file for the bad records, each with its file, its place and the
        reason. Without one, a bad record raises `SourceError`, which names it.
    progress
        Show a bar on a terminal.
    **reading
        The fields of `ReadOptions`, such as `text=["body"]` or `time="sent"`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "monday.csv").write_text("mass,fruit\\n150,apple\\n20,plum")
    ...     _ = pathlib.Path(folder, "tuesday.csv").write_text("mass,fruit\\n170,apple")
    ...     train(folder, label="fruit").class_counts
    {'apple': 2.0, 'plum': 1.0}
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
        rejects=rejects,
        progress=progress,
    ) as job:
        return job.result(job.learn()).model
