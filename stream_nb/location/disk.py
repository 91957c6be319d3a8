"""Local files and folders that are no more readable than asked, and that outlast a crash."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO

SHARED, PRIVATE = 0o666, 0o600  # the widest permissions that a file gets, before the umask


def flush_to_disk(file: IO[Any] | int) -> None:
    """Return once what was written to a file, or a descriptor, would outlast a power cut."""
    if not isinstance(file, int):
        file.flush()
        file = file.fileno()
    if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
        import fcntl

        with contextlib.suppress(OSError):  # Network file systems have only fsync.
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
            return
    os.fsync(file)


def flush_folder(path: str | os.PathLike[str]) -> None:
    """Make a folder's new and renamed entries durable."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            flush_to_disk(folder)
        finally:
            os.close(folder)


def make_private_folder(path: str | os.PathLike[str]) -> None:
    """Make a durable folder that only its owner can enter. One that exists is left as it is."""
    folder = Path(path).absolute()
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for each in new:
        flush_folder(each.parent)


def create(path: str | os.PathLike[str], how: str, mode: int, buffering: int = -1) -> BinaryIO:
    """Open a file for writing, with no permission beyond `mode`. Every file is made here."""

    def opener(name: str, flags: int) -> int:
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(name)
            if stat.S_ISREG(status.st_mode) and status.st_mode & SHARED & ~mode:
                os.chmod(name, status.st_mode & mode)
        return os.open(name, flags, mode)

    return open(path, how, buffering, opener=opener)  # type: ignore[return-value]


def draft_name(name: str) -> str:
    return f".{name[:48]}.{secrets.token_hex(4)}.tmp"


@contextlib.contextmanager
def atomic_writer(
    path: str | os.PathLike[str], mode: int = SHARED, *, is_durable: bool = True
) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is whole, and on disk if `is_durable`."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(draft_name(target.name))
    try:
        with create(draft, "xb", mode) as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, target.stat().st_mode & mode)
            yield file
            if is_durable:
                flush_to_disk(file)
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(draft)) and error.errno:
            error.filename = os.fspath(path)
        raise
    if is_durable:
        flush_folder(target.parent)
