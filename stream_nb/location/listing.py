"""Finds the files that a glob or a folder stands for, on any of Arrow's file systems."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from pyarrow import fs

WILDCARD = re.compile(r"[*?[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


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


def _is_hidden(name: str) -> bool:
    """Whether it is a writer's bookkeeping, such as _SUCCESS or .part-0.crc."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def partition_of(path: str) -> dict[str, str | None]:
    """Return the columns that the path's folders named KEY=VALUE give."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }
