"""A snapshot's Arrow IPC file, as bytes or at a location."""

from __future__ import annotations

import errno
import re
import struct
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from stream_nb.errors import SnapshotError
from stream_nb.location import Location, PathOrUri
from stream_nb.snapshot.expansion import expands_past

CHECKPOINT = "checkpoint.arrow"  # the snapshot in a state folder
SPARE = "checkpoint.spare"  # its copy
_JOURNAL = re.compile(r"journal-([0-9]+)\.(bin|log)")
_MAGIC = b"ARROW1"
_LEAST_COMPRESSED_BYTES = 4 << 20  # Smaller tables are quicker to save and load as they are.
# A compressed file is refused past the greater of these.
MAX_EXPANDED_BYTES = 256 << 20
MAX_EXPANSION = 100
_DAMAGE = (OSError, ValueError, MemoryError, EOFError, LookupError, OverflowError)


def _expands_too_far(file: pa.Buffer) -> bool:
    return expands_past(file, max(MAX_EXPANDED_BYTES, MAX_EXPANSION * len(file)))


def _write_ipc(table: pa.Table, sink: BinaryIO | pa.NativeFile, compression: str | None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)


def _write(table: pa.Table, sink: BinaryIO | pa.NativeFile) -> None:
    """Compress a large table, unless it shrinks so much that we would refuse to read it."""
    if table.get_total_buffer_size() >= _LEAST_COMPRESSED_BYTES:
        draft = pa.BufferOutputStream()
        _write_ipc(table, draft, "zstd")
        if not _expands_too_far(compressed := draft.getvalue()):
            sink.write(compressed)
            return
    _write_ipc(table, sink, None)


def write_table(table: pa.Table, where: PathOrUri) -> None:
    """Replace the file whole, so that a crash leaves either the old one or the new."""
    with Location.parse(where).writer() as file:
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
        if _expands_too_far(buffer):
            raise SnapshotError(
                f"the snapshot is compressed, and expands past the limit of {MAX_EXPANSION} times "
                f"its size or {MAX_EXPANDED_BYTES >> 20} MiB. If you trust it, read it with "
                "pyarrow and pass the table to from_arrow"
            )
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_file(buffer, options=options).read_all()
    except SnapshotError:
        raise
    except (*_DAMAGE, pa.ArrowException, struct.error) as error:
        raise SnapshotError(f"the snapshot is truncated or damaged: {error}") from None


def _read_open(file: pa.NativeFile) -> pa.Buffer:
    is_arrow = file.read(len(_MAGIC)) == _MAGIC  # or else do not read a large file
    file.seek(0)
    return file.read_buffer() if is_arrow else pa.py_buffer(b"")


def snapshot_file(location: Location) -> Location:
    """Return the location itself or, for a state folder, its checkpoint."""
    if not location.is_folder():
        return location
    if not (location / CHECKPOINT).has_content():
        reason = f"This folder has no {CHECKPOINT}, as a run's state folder would"
        raise FileNotFoundError(errno.ENOENT, reason, location.name)
    return location / CHECKPOINT


def read_snapshot(where: PathOrUri) -> tuple[pa.Table, pa.Buffer]:
    """Return the table, and the bytes that it was read from."""

    def read(file: pa.NativeFile) -> tuple[pa.Table, pa.Buffer]:
        return table_from_bytes(data := _read_open(file)), data

    return snapshot_file(Location.parse(where)).read(read)


def journals_in(folder: Path) -> dict[int, Path]:
    """Return the journal files of a state folder by their numbers, in order."""
    matches = ((_JOURNAL.fullmatch(path.name), path) for path in folder.glob("journal-*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def read_table(where: PathOrUri) -> pa.Table:
    return read_snapshot(where)[0]
