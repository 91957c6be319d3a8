"""A run's state folder. Its checkpoint is a snapshot with the rest of the run in its metadata.

One file and one rename hold everything, so the parts can never be from different moments.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from stream_nb.errors import StateError, brief, require_local
from stream_nb.models import from_arrow
from stream_nb.snapshot.files import CHECKPOINT, read_table, write_table

if TYPE_CHECKING:
    from stream_nb.models.model import Model

STATE_VERSION = 1
_SNAPSHOT_KEY = b"stream_nb"
_STATE_KEY = b"stream_nb.run"
_VERSION_KEY = b"stream_nb.run.version"
_CHECKSUM_KEY = b"stream_nb.run.sha256"


class StateFolder:
    """Locked while it is entered. The system frees the lock however the process ends."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require_local(path)
        self.path = Path(path)
        self.file = self.path / CHECKPOINT

    def __enter__(self) -> Self:
        import fcntl

        if self.path.is_file():
            raise StateError(f"{self.path} is a file, but --state takes a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = open(self.path / "lock", "ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise StateError(f"{self.path} is in use by another run") from None
        for half_written in self.path.glob(f".{CHECKPOINT}.*.tmp"):
            half_written.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def save(self, model: Model, state: Mapping[str, Any]) -> None:
        table = model.to_arrow()
        metadata = table.schema.metadata | {
            _VERSION_KEY: b"%d" % STATE_VERSION,
            _STATE_KEY: json.dumps(state, separators=(",", ":")).encode(),
        }
        metadata[_CHECKSUM_KEY] = _checksum(metadata)
        write_table(table.replace_schema_metadata(metadata), self.file)

    def load(self) -> tuple[Model, dict[str, Any]] | None:
        if not self.file.exists():
            return None
        table = read_table(self.file)
        metadata = table.schema.metadata or {}
        if _VERSION_KEY not in metadata:
            raise StateError(f"{self.file} is not the checkpoint of a run")
        version = metadata[_VERSION_KEY].decode(errors="replace")
        if version != str(STATE_VERSION):
            raise StateError(
                f"{self.file} has state format {brief(version)}, and this release reads format "
                f"{STATE_VERSION}; upgrade stream_nb"
            )
        if metadata.get(_CHECKSUM_KEY) != _checksum(metadata):
            raise StateError(f"{self.file} is damaged: its run state does not match its checksum")
        model = from_arrow(table)
        with self.validating():
            return model, dict(json.loads(metadata[_STATE_KEY]))

    @contextmanager
    def validating(self) -> Iterator[None]:
        """Reports a state that has the right checksum but not the right shape."""
        malformed = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
        try:
            yield
        except StateError:
            raise
        except (*malformed, OSError, RecursionError, StopIteration, pa.ArrowException) as error:
            raise StateError(f"{self.file} is damaged: {brief(error)}") from None

    def refuse_changes(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Compare settings. One that a later release adds counts as unchanged while it is unset."""
        for name, value in now.items():
            if (before.get(name) or None) != (value or None):
                raise StateError(
                    f"{self.path} was made with other settings: {name} was "
                    f"{_shown(before.get(name))} and is now {_shown(value)}; "
                    "run the same command as before, or use a new --state folder"
                )


def _shown(setting: Any) -> str:
    return json.dumps(setting, default=str)[:200] if setting else "not set"


def _checksum(metadata: Mapping[bytes, bytes]) -> bytes:
    """It covers the snapshot's own checksum, which ties this state to that model."""
    digest = hashlib.sha256(metadata.get(_SNAPSHOT_KEY, b""))
    digest.update(metadata.get(_STATE_KEY, b""))
    return digest.hexdigest().encode()
