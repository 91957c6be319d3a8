"""Arrow IPC files, written so that a crash leaves either the old file or the new one."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from stream_nb.errors import SnapshotError, require_local

CHECKPOINT = "checkpoint.arrow"  # the snapshot in a state folder
_MAGIC = b"ARROW1"


@contextlib.contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    require_local(path)
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(draft)) and error.errno:
            error.filename = os.fspath(path)
        raise
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _write(table: pa.Table, sink: BinaryIO | pa.NativeFile) -> None:
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    with atomic_writer(path) as file:
        _write(table, file)


def table_to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    _write(table, sink)
    return sink.getvalue().to_pybytes()


def table_from_bytes(data: bytes | pa.Buffer) -> pa.Table:
    buffer = pa.py_buffer(data)
    if buffer[: len(_MAGIC)].to_pybytes() != _MAGIC:
        raise SnapshotError("this is not a snapshot, which would be an Arrow IPC file")
    try:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_file(buffer, options=options).read_all()
    except (pa.ArrowException, OSError, ValueError, MemoryError) as error:
        raise SnapshotError(f"the snapshot is truncated or damaged: {error}") from None


def read_table(path: str | os.PathLike[str]) -> pa.Table:
    with pa.OSFile(os.fsdecode(path)) as file:
        is_arrow = file.read_at(len(_MAGIC), 0) == _MAGIC  # or else do not read a large file
        file.seek(0)
        return table_from_bytes(file.read_buffer() if is_arrow else b"")
