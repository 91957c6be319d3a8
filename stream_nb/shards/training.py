"""Files in, model out."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stream_nb.errors import brief
from stream_nb.location import Location, PathsOrUris
from stream_nb.options import split
from stream_nb.outputs.preflight import check_files
from stream_nb.shards.base import roles_of
from stream_nb.shards.job import Trained, TrainOptions, train_files
from stream_nb.shards.validation import CrossValidation
from stream_nb.sources import ReadOptions

if TYPE_CHECKING:
    from stream_nb.models.model import Model

MOST_FOLDS = 100


def train(sources: PathsOrUris, model: Model | None = None, *, label: str, **options: Any) -> Model:
    """Learn files in parallel, and return the model that one stream of them would give.

    Parameters
    ----------
    sources
        Paths, globs, partitioned folders or URIs; or paths within `filesystem`.
    model
        Gives the settings, and whatever it has learned is added to. It is not changed. The files
        are read as its own were, unless the options say otherwise.
    label
        The column that holds the class.
    **options
        The fields of `ReadOptions`, such as `text=["body"]` or `time="sent"`, and these:

        - `engine` is "local", "dask" or "spark". The last two use the `cluster` at that address, or
          else this process's own client or session, or else start `jobs` workers on this machine.
        - `filesystem` is the `pyarrow.fs.FileSystem` that holds the paths.
        - `kafka` has the Kafka client's own settings.
        - `allow_duplicates` counts a file again that the model already holds, or that is given
          twice. Otherwise it raises `MergeError`.
        - `rejects` names a .jsonl, .csv or .tsv file for the bad records, each with its file, its
          place and the reason. Without one, a bad record raises `SourceError`, which names it.
        - `cache` names a folder in which to keep a partial model of each file, so that the next job
          reads only the files that are new or changed.
        - `progress` shows a bar on a terminal.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "monday.csv").write_text("mass,fruit\\n150,apple\\n20,plum")
    ...     _ = pathlib.Path(folder, "tuesday.csv").write_text("mass,fruit\\n170,apple")
    ...     train(folder, label="fruit").class_counts
    {'apple': 2.0, 'plum': 1.0}
    """
    return _trained(sources, model, options | {"label": label}).model


def cross_validate(
    sources: PathsOrUris, model: Model | None = None, *, label: str, folds: int = 5, **options: Any
) -> CrossValidation:
    r"""K-fold cross-validation, with one pass to learn and one to score whatever `folds` is.

    Records are dealt to folds at random, but always in the same way for the same files. With
    `time` the folds are forward: each period is tested on those before it.

    Parameters
    ----------
    folds
        How many, from 2 to 100.
    sources, model, label, **options
        As in `train`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     text = "mass,fruit\n" + "150,apple\n170,apple\n20,plum\n25,plum\n" * 10
    ...     _ = pathlib.Path(folder, "fruit.csv").write_text(text)
    ...     report = cross_validate(folder, label="fruit", folds=4)
    >>> report.accuracy, report.confusion.tolist()
    (1.0, [[20, 0], [0, 20]])
    """
    if not isinstance(folds, int) or not 2 <= folds <= MOST_FOLDS:
        raise ValueError(f"folds must be from 2 to {MOST_FOLDS}, not {brief(folds)}")
    report = _trained(sources, model, options | {"label": label}, folds).report
    assert report is not None
    return report


def _trained(
    sources: PathsOrUris, model: Model | None, options: dict[str, Any], folds: int | None = None
) -> Trained:
    reading, how = split(options, ReadOptions, TrainOptions)
    given = Location.parse_all(sources, how.filesystem)
    outputs = {"rejects": how.rejects, "cache": how.cache}
    files = check_files({"source": given}, kafka=how.kafka, **outputs)
    how = replace(how, rejects=files.get("rejects"), cache=files.get("cache"))
    trained = train_files(given, *roles_of(model), reading, how, folds)
    if trained.cache is not None:
        logging.getLogger("stream_nb").info("%s", trained.cache)
    return trained
