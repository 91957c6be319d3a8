"""A state folder. Its checkpoint is the model's snapshot, with the other parts in its metadata.

Long tables are in files beside it, which are written first and which it names. So one rename
replaces everything, and the parts can never be from different moments.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa

from stream_nb.errors import StateError, brief
from stream_nb.location import local_path
from stream_nb.location.disk import PRIVATE, atomic_writer, make_private_folder
from stream_nb.models import from_arrow
from stream_nb.options import Option
from stream_nb.snapshot.files import CHECKPOINT, read_table, write_table
from stream_nb.snapshot.state_upgrades import FORMER_TABLES, STATE_VERSION, upgraded_state
from stream_nb.streams.stored_events import event_batches, event_rows, id_batches, id_rows

Json = dict[str, Any]
S = TypeVar("S")

JOURNALS = "journal-*.log"  # A server leaves these only if it is killed.
_CHUNK_BYTES = 16 << 20
_SNAPSHOT_KEY = b"stream_nb"
_STATE_KEY = b"stream_nb.run"
_VERSION_KEY = b"stream_nb.run.version"
_CHECKSUM_KEY = b"stream_nb.run.sha256"
# The fields of a part's state that are iterables of rows, each with its way to Arrow and back.
TABLES: dict[str, tuple[Any, Any]] = {
    "waiting": (event_batches, event_rows),
    "early_labels": (event_batches, event_rows),
    "in_doubt": (event_batches, event_rows),
    "labelled": (id_batches, id_rows),
    "expired": (id_batches, id_rows),
    "entities": (iter, iter),
}
_TABLE_FILE = re.compile(rf"({'|'.join([*TABLES, *FORMER_TABLES])})-[0-9a-f]{{16}}\.arrow")


class Checkpoint:
    """A checkpoint holds the state of each part under the part's name.

    A state is a dataclass whose fields are JSON, but for those in `TABLES` and the model's
    `snapshot`.
    """

    def __init__(self, parts: Mapping[str, Json] | None = None) -> None:
        self.parts = dict(parts or {})

    def __contains__(self, name: str) -> bool:
        return name in self.parts

    def state(self, name: str, kind: type[S]) -> S:
        return kind(**self.parts[name])

    def put(self, name: str, state: object) -> None:
        self.parts[name] = dict(vars(state))


class StateFolder:
    """It is locked while it is entered. The system frees the lock however the process ends."""

    def __init__(self, path: str | os.PathLike[str], *, replays_journal: bool = False) -> None:
        self._replays_journal = replays_journal
        self.path = Path(local_path(path))
        self.file = self.path / CHECKPOINT

    def __enter__(self) -> Self:
        import fcntl

        if self.path.is_file():
            raise StateError(f"{self.path} is a file, but {Option('state')} takes a folder")
        make_private_folder(self.path)
        self._lock = open(self.path / "lock", "ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise StateError(f"{self.path} is in use by another run") from None
        if not self._replays_journal and any(self.path.glob(JOURNALS)):
            self._lock.close()
            raise StateError(
                f"{self.path} holds requests that a server acknowledged but had not checkpointed: "
                f"start `stream-nb serve` with {Option('state', str(self.path))}, and stop it first"
            )
        for half_written in self.path.glob(".*.arrow.*.tmp"):
            half_written.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def save(self, checkpoint: Checkpoint) -> None:
        parts = {name: dict(fields) for name, fields in checkpoint.parts.items()}
        files = set()
        try:
            for fields, name in _tables_in(parts):
                fields[name] = self._write_batches(name, TABLES[name][0](fields[name]))
                if fields[name]:
                    files.add(fields[name]["name"])
            table = parts["model"].pop("snapshot").to_arrow() if "model" in parts else pa.table({})
        except BaseException:
            for file in files:
                (self.path / file).unlink(missing_ok=True)
            raise
        metadata = (table.schema.metadata or {}) | {
            _VERSION_KEY: b"%d" % STATE_VERSION,
            _STATE_KEY: json.dumps(parts, separators=(",", ":")).encode(),
        }
        metadata[_CHECKSUM_KEY] = _checksum(metadata)
        write_table(
            table.replace_schema_metadata(metadata), replace(local_path(self.file), mode=PRIVATE)
        )
        for path in self.path.iterdir():
            if _TABLE_FILE.fullmatch(path.name) and path.name not in files:
                path.unlink()

    def _write_batches(self, name: str, batches: Iterator[pa.RecordBatch]) -> Json | None:
        if (first := next(batches, None)) is None:
            return None
        path = self.path / f"{name}-{secrets.token_hex(8)}.arrow"
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        checksum = 0
        with atomic_writer(path, PRIVATE) as draft:
            # Arrow's own file, as Python's would need the GIL for each of many small writes.
            with (
                pa.OSFile(os.fsencode(draft.name), "wb") as file,
                pa.ipc.new_file(file, first.schema, options=options) as writer,
            ):
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
            with open(draft.name, "rb") as written:
                while chunk := written.read(_CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
        return {"name": path.name, "crc32": checksum}

    def load(self) -> Checkpoint | None:
        """The rows of its tables are read when they are iterated, within `validating`."""
        if not self.file.exists():
            return None
        table = read_table(self.file)
        parts = self._parts_in(table.schema.metadata or {})
        if "model" in parts:
            parts["model"]["snapshot"] = from_arrow(table)
        return Checkpoint(parts)

    def _parts_in(self, metadata: Mapping[bytes, bytes]) -> dict[str, Json]:
        if _VERSION_KEY not in metadata:
            raise StateError(f"{self.file} is not the checkpoint of a run")
        version = metadata[_VERSION_KEY].decode(errors="replace")
        if version not in map(str, range(1, STATE_VERSION + 1)):
            raise StateError(
                f"{self.file} has state format {brief(version)}, and this release reads up to "
                f"format {STATE_VERSION}; upgrade stream_nb"
            )
        if metadata.get(_CHECKSUM_KEY) != _checksum(metadata):
            raise StateError(f"{self.file} is damaged: its run state does not match its checksum")
        with self.validating():
            state = upgraded_state(int(version), json.loads(metadata[_STATE_KEY]))
            parts = {name: dict(fields) for name, fields in state.items()}
            for fields, name in _tables_in(parts):
                if not isinstance(fields[name], list):  # An upgrade may give the rows themselves.
                    fields[name] = TABLES[name][1](self._read_batches(fields[name]))
            return parts

    def _read_batches(self, file: Json | None) -> Iterable[pa.RecordBatch]:
        if file is None:
            return
        if not _TABLE_FILE.fullmatch(file["name"]):
            raise ValueError(f"it names the file {brief(file['name'])}")
        path = self.path / file["name"]
        data = path.read_bytes() if path.exists() else b""
        if zlib.crc32(data) != file["crc32"]:
            raise StateError(f"{self.path} is damaged: {path.name} is missing or has been altered")
        reader = pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False))
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            batch.validate(full=True)
            yield batch

    @contextmanager
    def validating(self) -> Iterator[None]:
        """Report a state that has the right checksum but not the right shape."""
        malformed = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
        try:
            yield
        except StateError:
            raise
        except (*malformed, OSError, RecursionError, StopIteration, pa.ArrowException) as error:
            raise StateError(f"{self.file} is damaged: {brief(error)}") from None


def _tables_in(parts: Mapping[str, Json]) -> list[tuple[Json, str]]:
    return [(fields, name) for fields in parts.values() for name in TABLES if name in fields]


def _checksum(metadata: Mapping[bytes, bytes]) -> bytes:
    """It covers the snapshot's own checksum, which ties this state to that model."""
    digest = hashlib.sha256(metadata.get(_SNAPSHOT_KEY, b""))
    digest.update(metadata.get(_STATE_KEY, b""))
    return digest.hexdigest().encode()
