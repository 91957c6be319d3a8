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
import shutil
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa

from stream_nb.errors import SnapshotError, StateError, brief
from stream_nb.location import local_path
from stream_nb.location.disk import (
    PRIVATE,
    atomic_writer,
    flush_to_disk,
    make_private_folder,
)
from stream_nb.models import from_arrow
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.snapshot.files import (
    CHECKPOINT,
    SPARE,
    journals_in,
    read_table,
    table_to_bytes,
    write_table,
)
from stream_nb.snapshot.state_upgrades import FORMER_TABLES, STATE_VERSION, upgraded_state
from stream_nb.streams.forks import after_fork
from stream_nb.streams.stored_queues import (
    GIVEN_UP,
    QUEUES,
    SEGMENT_FILE,
    SegmentFile,
    StoredQueue,
    damaged,
    stored,
)

Json = dict[str, Any]
S = TypeVar("S")

_CHUNK_BYTES = 1 << 20
_SNAPSHOT_KEY = b"stream_nb"
_STATE_KEY = b"stream_nb.run"
_VERSION_KEY = b"stream_nb.run.version"
_CHECKSUM_KEY = b"stream_nb.run.sha256"
TABLES = ["entities"]  # the fields of a part's state that are iterables of Arrow batches
_TABLE_NAMES = "|".join([*TABLES, *FORMER_TABLES, "model"])
_TABLE_FILE = re.compile(rf"(version-[0-9]+-)?({_TABLE_NAMES})-[0-9a-f]{{16}}\.arrow")
_SIDE_FILE = re.compile(f"{_TABLE_FILE.pattern}|{SEGMENT_FILE.pattern}")


class Checkpoint:
    """A checkpoint holds the state of each part under the part's name.

    A state is a dataclass whose fields are JSON, but for those in `TABLES` and `QUEUES`, the
    `versions`, and the model's `snapshot`.
    """

    def __init__(self, parts: Mapping[str, Json] | None = None) -> None:
        self.parts = dict(parts or {})

    def __contains__(self, name: str) -> bool:
        return name in self.parts

    def state(self, name: str, kind: type[S]) -> S:
        return kind(**self.parts[name])

    def put(self, name: str, state: object) -> None:
        self.parts[name] = dict(vars(state))

    def queues(self) -> list[tuple[Json, str]]:
        """Return the state of each part that has a queue of events, with the name of that field."""
        return _fields_in(self.parts, QUEUES)


@dataclass
class Version:
    """A version is a checkpoint of only the model and the profiles, in files of its own."""

    learned: int
    saved_at: float
    size: int  # in bytes, and a guess until it is written
    files: list[str] = field(default_factory=list)  # the model's first
    unsaved: Callable[[], Checkpoint | None] | None = None  # It gives None if the version is lost.


class StateFolder:
    """It is locked while it is entered. The system frees the lock however the process ends."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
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
        after_fork(self._lock, lambda lock: lock.close())  # or the child would keep it locked
        for drafts in ".*.arrow.*.tmp", f".{SPARE}.*.tmp", ".version-*.tmp", ".rejects.*.tmp":
            for half_written in self.path.glob(drafts):
                half_written.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        import fcntl

        if not self._lock.closed:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # A child may be about to close its copy.
        self._lock.close()

    @contextmanager
    def reading(self) -> Iterator[Self]:
        """Read the folder from outside. Its stream goes on meanwhile, but deletes no file."""
        import fcntl

        with self._locking_files(fcntl.LOCK_SH):
            yield self

    def delete(self, paths: Iterable[Path], *, waits: bool = False) -> None:
        """Delete files that the checkpoint no longer needs. Under a reader, the next one does."""
        import fcntl

        how = fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB
        with suppress(BlockingIOError), self._locking_files(how):
            for path in paths:
                path.unlink(missing_ok=True)

    @contextmanager
    def _locking_files(self, how: int) -> Iterator[None]:
        """This lock is on the folder itself, so a reader needs no permission to write."""
        import fcntl

        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self.path, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, how)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            except BlockingIOError:
                raise
            except OSError:
                pass  # NFS locks no folder.
            yield

    def journals(self) -> dict[int, Path]:
        return journals_in(self.path)

    def journal_file(self, number: int) -> Path:
        return self.path / f"journal-{number}.bin"

    def save(self, checkpoint: Checkpoint, *, waits: bool = False) -> None:
        """If it `waits` for any readers, no file of an earlier checkpoint is left."""
        parts = {name: dict(fields) for name, fields in checkpoint.parts.items()}
        files, queues, before = set[str](), [], self._version()
        written: list[tuple[Version, Json]] = []
        try:
            for fields, name in _fields_in(parts, QUEUES):
                queues.append(queue := stored(fields[name]))
                fields[name] = queue.save(self.path, name, files)
            for fields, name in _fields_in(parts, ["versions"]):
                written = [(each, self._write_version(each, files)) for each in fields[name]]
                fields[name] = [described for _, described in written if described["files"]]
            write_table(self._table_of(parts, files), replace(local_path(self.file), mode=PRIVATE))
        except BaseException:
            if self._version() == before:  # If not, it is in place, and names them.
                for file in files:
                    (self.path / file).unlink(missing_ok=True)
            raise
        for queue in queues:
            files.update(queue.committed())
        for version, described in written:
            vars(version).update(described, unsaved=None)
            files.update(version.files)
        self._write_spare()
        tables = (path for path in self.path.iterdir() if _SIDE_FILE.fullmatch(path.name))
        self.delete((path for path in tables if path.name not in files), waits=waits)

    def _version(self) -> object:
        return local_path(self.file).version() if self.file.exists() else None

    def _write_version(self, version: Version, new_files: set[str]) -> Json:
        """Describe a version as it is once it is written. One that is lost has no files."""
        files, size = version.files, version.size
        if version.unsaved is not None:
            files, prefix, earlier = [], f"version-{version.learned}-", set(new_files)
            if (checkpoint := version.unsaved()) is not None:
                parts = {name: dict(fields) for name, fields in checkpoint.parts.items()}
                table = self._table_of(parts, new_files, prefix)
                files = [f"{prefix}model-{secrets.token_hex(8)}.arrow", *new_files - earlier]
                new_files.add(files[0])
                with atomic_writer(self.path / files[0], PRIVATE, is_durable=False) as file:
                    file.write(table_to_bytes(table))
                    flush_to_disk(file)  # The checkpoint flushes the folder, once for all.
            size = sum((self.path / name).stat().st_size for name in files)
        return {
            "learned": version.learned,
            "saved_at": version.saved_at,
            "size": size,
            "files": files,
        }

    def _table_of(self, parts: dict[str, Json], new_files: set[str], prefix: str = "") -> pa.Table:
        """Write the long tables, and return the checkpoint that names them."""
        for fields, name in _fields_in(parts, TABLES):
            fields[name] = self._write_batches(prefix + name, iter(fields[name]))
            if fields[name]:
                new_files.add(fields[name]["name"])
        table = parts["model"].pop("snapshot").to_arrow() if "model" in parts else pa.table({})
        metadata = (table.schema.metadata or {}) | {
            _VERSION_KEY: b"%d" % STATE_VERSION,
            _STATE_KEY: json.dumps(parts, separators=(",", ":")).encode(),
        }
        metadata[_CHECKSUM_KEY] = _checksum(metadata)
        return table.replace_schema_metadata(metadata)

    def _write_spare(self) -> None:
        """Nothing else in the folder is of use without the checkpoint, so it is kept twice."""
        try:
            with atomic_writer(self.path / SPARE, PRIVATE) as spare, open(self.file, "rb") as file:
                shutil.copyfileobj(file, spare, _CHUNK_BYTES)
        except OSError:
            (self.path / SPARE).unlink(missing_ok=True)  # The old one would name deleted files.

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
        try:
            return self._load(self.file)
        except (SnapshotError, StateError) as error:
            if not (remedy := self._remedy()):
                raise
            cause = error if isinstance(error, StateError) else f"{self.file}: {error}"
            raise StateError(f"{cause}. {remedy}") from None

    def load_version(self, version: Version) -> Checkpoint:
        if version.unsaved is not None and (checkpoint := version.unsaved()) is not None:
            return checkpoint
        try:
            checkpoint = self._load(self.path / version.files[0])
            for fields, name in _fields_in(checkpoint.parts, TABLES):
                fields[name] = list(fields[name])
        except (FileNotFoundError, SnapshotError, StateError):
            raise StateError(
                f"the version of {version.learned:,} labels in {self.path} is missing or damaged. "
                "The others do not depend on it"
            ) from None
        return checkpoint

    def _remedy(self) -> str | None:
        """Say how to keep what is whole, though the checkpoint cannot be loaded."""
        with suppress(OSError, SnapshotError, StateError):
            self._load(spare := self.path / SPARE)
            return f"Copy {spare} over that file, and nothing is lost"
        with suppress(OSError, SnapshotError):
            from_arrow(read_table(self.file))
            base = Option("base", str(self.file))
            return f"Its model is whole, and {base} goes on from that in a new folder"
        return None

    def _load(self, file: Path) -> Checkpoint:
        table = read_table(file)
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
            state = upgraded_state(
                int(version), json.loads(metadata[_STATE_KEY]), self._read_batches
            )
            parts = {name: dict(fields) for name, fields in state.items()}
            for fields, name in _fields_in(parts, TABLES):
                fields[name] = self._read_batches(fields[name])
            for fields, name in _fields_in(parts, QUEUES):
                if isinstance(fields[name], list):  # An upgrade gives the rows themselves.
                    files = [SegmentFile(**file) for file in fields[name]]
                    fields[name] = StoredQueue(files, self.path)
            for fields, name in _fields_in(parts, ["versions"]):
                fields[name] = [_saved_version(**described) for described in fields[name]]
            return parts

    def _read_batches(self, file: Json | None) -> Iterable[pa.RecordBatch]:
        if file is None:
            return
        if not _TABLE_FILE.fullmatch(file["name"]):
            raise ValueError(f"it names the file {brief(file['name'])}")
        path = self.path / file["name"]
        data = path.read_bytes() if path.exists() else b""
        if path.exists() and not data:
            Notices().add(GIVEN_UP, path)
            return
        if zlib.crc32(data) != file["crc32"]:
            raise damaged(path)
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


def _saved_version(learned: int, saved_at: float, size: int, files: list[str]) -> Version:
    if not (files and all(map(_TABLE_FILE.fullmatch, files))):
        raise ValueError(f"a version names the files {brief(files)}")
    return Version(int(learned), float(saved_at), int(size), files)


def _fields_in(parts: Mapping[str, Json], names: Collection[str]) -> list[tuple[Json, str]]:
    return [(fields, name) for fields in parts.values() for name in names if name in fields]


def _checksum(metadata: Mapping[bytes, bytes]) -> bytes:
    """It covers the snapshot's own checksum, which ties this state to that model."""
    digest = hashlib.sha256(metadata.get(_SNAPSHOT_KEY, b""))
    digest.update(metadata.get(_STATE_KEY, b""))
    return digest.hexdigest().encode()
