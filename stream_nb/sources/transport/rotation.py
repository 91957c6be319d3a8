"""The files that a log's rotations leave beside it, or in a folder there.

Rotating renames, copies and compresses them, so they are known by how their text begins.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_nb.sources.transport.compression import SUFFIXES

HEAD_BYTES = 16 << 10
# A file may be out of sight while it is compressed, so the latest are not forgotten at once.
_KEPT_UNSEEN = 2
_STAMP = r"[._-](?:\d[\d._:TZ+-]*|old)"
_DATE = re.compile(r"[._-]\d{4}[._-]?\d\d(?:[\d._:TZ+-]*[\dZ])?")


class Fingerprint(NamedTuple):
    """Matches any text whose first `length` bytes have this checksum."""

    length: int
    crc32: int

    @classmethod
    def of_start(cls, head: bytes) -> Fingerprint:
        return cls(len(head), zlib.crc32(head))

    @classmethod
    def of_whole(cls, head: bytes) -> Fingerprint:
        """For a text that may be only a header, which the next file begins with too."""
        return cls(HEAD_BYTES, zlib.crc32(head))

    def matches(self, head: bytes) -> bool:
        return zlib.crc32(head[: self.length]) == self.crc32


@dataclass(frozen=True)
class Sibling:
    path: str
    inode: int
    modified: int = field(compare=False)
    size: int = field(compare=False)

    @property
    def version(self) -> tuple[int, int, int]:
        """Stays the same through a renaming."""
        return self.inode, self.modified, self.size


class Log:
    """Lists a log's earlier files. A link stands for the file that it leads to at the moment."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.olddir: str | None = None  # the folder that they are moved to, once that is known

    def siblings(self) -> list[Sibling]:
        return _files_in(os.path.dirname(os.path.realpath(self.path)), re.compile(".*"), self.path)

    def subfolders(self) -> list[str]:
        with suppress(OSError), os.scandir(os.path.dirname(os.path.realpath(self.path))) as entries:
            return sorted(entry.path for entry in entries if entry.is_dir())
        return []

    def rotated(self) -> list[Sibling]:
        """Those named as app.log.1, app.log-20240301.gz or app.1.log are, the oldest first."""
        beside = self.rotated_in(os.path.dirname(os.path.realpath(self.path)))
        return beside or (self.rotated_in(self.olddir) if self.olddir else [])

    def rotated_in(self, folder: str) -> list[Sibling]:
        name = os.path.basename(os.path.realpath(self.path))
        if os.path.islink(self.path):  # It may be moved on to each day's file.
            name = _DATE.sub("", name)
        stem, extension = map(re.escape, os.path.splitext(name))
        pattern = f"{stem}(?:{extension}{_STAMP}|{_STAMP}{extension})(?:{SUFFIXES})?"
        return _in_order(_files_in(folder, re.compile(pattern), self.path), name)


def _files_in(folder: str, pattern: re.Pattern[str], log: str) -> list[Sibling]:
    """List the files other than the log that hold something, and whose names match."""
    found, own = [], os.path.realpath(log)
    with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if pattern.fullmatch(entry.name) and os.path.realpath(entry) != own:
                with suppress(FileNotFoundError):
                    if entry.is_file() and (status := entry.stat()).st_size:
                        found.append(
                            Sibling(entry.path, status.st_ino, status.st_mtime_ns, status.st_size)
                        )
    return found


def _in_order(files: list[Sibling], name: str) -> list[Sibling]:
    paths = {file.path for file in files}
    # While a file is being compressed, both forms are there.
    files = [file for file in files if _unpacked(file) == file.path or _unpacked(file) not in paths]
    files.sort(key=lambda file: (_numbers(file), file.path))
    return files if _count_upwards(files, name) else files[::-1]


def _unpacked(file: Sibling) -> str:
    return re.sub(f"{SUFFIXES}$", "", file.path)


def _numbers(file: Sibling) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", os.path.basename(_unpacked(file)))]


def _count_upwards(files: list[Sibling], name: str) -> bool:
    """Dates do. Small numbers count down to the newest, as logrotate's, unless the times object."""
    if files and len(os.path.basename(_unpacked(files[0]))) - len(name) > len(".9999"):
        return True
    # Compressing a file may change its time.
    plain = [file for file in files if _unpacked(file) == file.path]
    times = [file.modified for file in (plain if len(plain) > 1 else files)]
    return (len(plain) > 1 or len(files) > 2) and times[0] < times[-1] and times == sorted(times)


def sort_out(
    heads: Mapping[Sibling, bytes], passed: Sequence[Fingerprint]
) -> tuple[list[Sibling], tuple[Fingerprint, ...]]:
    """The files that have not been read, and the fingerprints that are still worth keeping.

    A fingerprint accounts for one file, since two may begin alike.
    """
    unread, unseen = [], dict(enumerate(passed))
    for file, head in heads.items():
        match = next((i for i, fingerprint in unseen.items() if fingerprint.matches(head)), None)
        if match is None:
            unread.append(file)
        else:
            del unseen[match]
    latest = len(passed) - _KEPT_UNSEEN
    return unread, tuple(kept for i, kept in enumerate(passed) if i not in unseen or i >= latest)
