"""`stream-nb train`."""

from __future__ import annotations

import json
import time
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.options import (
    duplicates_option,
    given_model,
    jobs_option,
    json_option,
    label_option,
    model_options,
    new_model,
    read_options,
    reading_options,
    rejects_option,
    weight_option,
)
from stream_nb.cli.saving import save_model
from stream_nb.cli.startup import quick_imports
from stream_nb.tables import counted, figure, short_names
from stream_nb.text_safety import printable

if TYPE_CHECKING:
    from stream_nb.models.model import Model
    from stream_nb.shards.job import Trained

_LISTED_CLASSES = 30


def output_option(*, required: bool) -> Any:
    return click.option(
        "--model",
        "output",
        metavar="FILE",
        required=required,
        help="Save the model here. If the job fails, an existing file is left as it was.",
    )


@click.command("train")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@label_option
@output_option(required=False)
@click.option("--base", metavar="SNAPSHOT", help="Add to this model, and keep its settings.")
@click.option(
    "--cache",
    metavar="DIR",
    help="Keep a partial model of each file here, and read only files that are new or changed.",
)
@weight_option
@click.option(
    "--folds",
    metavar="K",
    type=click.IntRange(2, 100),
    help="Also report K-fold cross-validation, forward with --time. --model is then optional.",
)
@jobs_option
@click.option(
    "--engine", type=click.Choice(["local", "dask", "spark"]), default="local", show_default=True
)
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Your Dask scheduler or Spark master. Without it, the engine is started on this machine.",
)
@duplicates_option
@rejects_option
@reading_options
@model_options
@json_option
def command(
    sources: tuple[str, ...], output: str | None, folds: int | None, as_json: bool, **flags: Any
) -> None:
    """Learn many files in parallel, into the model that one stream of them would give.

    Each SOURCE is a file, a quoted glob, a partitioned folder or a URI such as s3://bucket/events.
    """
    if output is None and folds is None:
        raise click.UsageError("Missing option '--model'.")
    with quick_imports():
        from stream_nb.outputs.preflight import check_files
        from stream_nb.shards.job import TrainOptions, train_files

    started = time.perf_counter()
    kafka = flags["settings"].kafka
    inputs = {"source": sources, "base": flags["base"], "settings": flags["settings"].path}
    outputs = {name: flags[name] for name in ("rejects", "cache")}
    files = check_files(inputs, kafka=kafka, model=output, **outputs)
    given = {name: flags[name] for name in ("engine", "jobs", "cluster", "allow_duplicates")}
    given |= {name: files.get(name) for name in outputs}
    how = TrainOptions(**given, kafka=kafka, progress=True)
    trained = train_files(sources, *_models(flags), read_options(flags), how, folds)
    if output is not None:
        save_model(trained.model, files["model"])
    summary = _summary(trained, time.perf_counter() - started)
    click.echo(json.dumps(summary) if as_json else _text(summary, trained))


def _models(flags: Mapping[str, Any]) -> tuple[Model | None, Model | None]:
    """Return the base and the settings."""
    import stream_nb as nb
    from stream_nb.location import redact

    if flags["base"] is None:
        return None, new_model(flags)
    base = nb.merge_snapshots(flags["base"])
    if (given := given_model(flags)) is not None and given.settings != base.settings:
        raise ValueError(
            f"{redact(flags['base'])} has other settings than those given; "
            "leave out --adaptive, --half-life and --settings to keep its own"
        )
    return base, None


def _summary(trained: Trained, seconds: float) -> dict[str, Any]:
    report = trained.report
    figures = report.to_dict() if report else dict.fromkeys(["accuracy", "log_loss", "confusion"])
    return (
        figures
        | {
            "shards": trained.shards,
            "records": trained.records,
            "learned": trained.learned,
            "rejected": trained.rejected,
            "classes": trained.model.classes,
            "columns": trained.readings,
            "seconds": seconds,
        }
        | ({} if trained.cache is None else {"cache": trained.cache._asdict()})
    )


def _text(summary: Mapping[str, Any], trained: Trained) -> str:
    model, report = trained.model, trained.report
    by_reading: dict[str, list[str]] = {}
    for name, reading in summary["columns"].items():
        by_reading.setdefault(reading, []).append(printable(name))
    lines = [f"{reading}: {', '.join(names)}" for reading, names in by_reading.items()]
    lines += [_classes(model.class_counts)] if model.classes else []
    lines += [] if trained.cache is None else [str(trained.cache)]
    lines.append(
        f"Learned {summary['learned']:,} of {summary['records']:,} records from "
        f"{counted(summary['shards'], 'shard')} in {summary['seconds']:.1f} s "
        f"({summary['records'] / summary['seconds']:,.0f} records per second)."
    )
    return "\n".join(lines if report is None else [*lines, "", str(report)])


def _classes(weights: Mapping[Hashable, float]) -> str:
    """The heaviest, in order of name, so that two spellings of one stand side by side."""
    heaviest = set(sorted(weights, key=weights.__getitem__)[-_LISTED_CLASSES:])
    shown = [label for label in weights if label in heaviest]
    names = zip(short_names(shown), shown, strict=True)
    listed = ", ".join(f"{name} ({figure(weights[label])})" for name, label in names)
    more = f" and {len(weights) - len(shown):,} more" if len(weights) > len(shown) else ""
    return f"{counted(len(weights), 'class')}: {listed}{more}"
