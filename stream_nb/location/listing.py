"""Finds the files that a glob or a folder stands for, on any of Arrow's file systems."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pyarrow import fs

from stream_nb.errors import SourceError
from stream_nb.location.uris import WILDCARD

_PARTITIONS_AND_NAME = re.compile(r"(/[^/]+=[^/]*)*/[^/]*$")
_TABLE_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}


def entries(filesystem: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    """The file or folder of that very name, or else those that match it."""
    entry = filesystem.get_file_info(path)
    if entry.type != fs.FileType.NotFound:
        return [entry]
    return list(_matches(filesystem, path)) if WILDCARD.search(path) else []


def _matches(filesystem: fs.FileSystem, pattern: str) -> Iterator[fs.FileInfo]:
    parts = pattern.rstrip("/").split("/")
    fixed = next(i for i, part in enumerate(parts) if WILDCARD.search(part))
    root = "/".join(parts[:fixed]) or ("/" if fixed else "")
    return _descend(filesystem, filesystem.get_file_info(root), parts[fixed:])


def _descend(
    filesystem: fs.FileSystem, entry: fs.FileInfo, parts: list[str]
) -> Iterator[fs.FileInfo]:
    if not parts:
        yield entry
    elif entry.type == fs.FileType.Directory:
        part, rest = parts[0], parts[1:]
        if part == "**":
            yield from _descend(filesystem, entry, rest)
        for child in filesystem.get_file_info(fs.FileSelector(entry.path)):
            if _is_hidden(child.base_name) and part[0] != child.base_name[0]:
                continue
            if part == "**":
                yield from _descend(filesystem, child, parts)
            elif fnmatchcase(child.base_name, part):
                yield from _descend(filesystem, child, rest)


def files_within(filesystem: fs.FileSystem, entry: fs.FileInfo) -> Iterator[str]:
    if entry.type != fs.FileType.Directory:
        yield entry.path
        return
    # One listing of everything, since an object store charges by the request.
    for inner in filesystem.get_file_info(fs.FileSelector(entry.path, recursive=True)):
        parts = inner.path.removeprefix(entry.path).split("/")
        if inner.type != fs.FileType.Directory and not any(map(_is_hidden, parts)):
            yield inner.path


def refuse_table_formats(filesystem: fs.FileSystem, files: list[str]) -> None:
    """Such a table keeps the files that it has replaced, and only its log tells them apart."""
    roots = sorted({_PARTITIONS_AND_NAME.sub("", file) for file in files})
    tables = [(root, kind) for root in roots for kind in _TABLE_LOGS.values()]
    logs = filesystem.get_file_info([f"{root}/{log}" for root in roots for log in _TABLE_LOGS])
    found = [t for t, log in zip(tables, logs, strict=True) if log.type == fs.FileType.Directory]
    found += [
        (f.rsplit("/", 2)[0], "an Iceberg")
        for f in files
        if f.endswith(".metadata.json") and f.rsplit("/", 2)[-2] == "metadata"
    ]
    for root, kind in found:
        raise SourceError(
            f"{root} is {kind} table, whose folder keeps replaced files, so records would count "
            "twice; name its current files one by one, or give it as a DataFrame to "
            "stream_nb.spark.train or stream_nb.dask.train"
        )


def _is_hidden(name: str) -> bool:
    """Whether it is a writer's bookkeeping, such as _SUCCESS or .part-0.crc."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
