"""`Location`, and its three kinds."""

from __future__ import annotations

import errno
import hashlib
import io
import json
import os
import posixpath
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, BinaryIO, ClassVar, TypeVar

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.location.disk import SHARED, atomic_writer, draft_name, make_private_folder
from stream_nb.location.uris import (
    KAFKA_SCHEME,
    WILDCARD,
    partition_of,
    redact,
    resolve_uri,
    scheme_of,
)

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

T = TypeVar("T")

_WINDOWS, _WINDOW_BYTES = 16, 1 << 16  # of a fingerprint
_SHOW_WHOLE_UPLOADS = ("s3", "gcs")  # Arrow's other file systems empty a file on opening it.
_READ_ATTEMPTS = 10
_A_FOLDER = "cannot be written: it is a folder"


@dataclass(frozen=True)
class Location:
    """A path or a URI that has been parsed. Any worker can open it.

    Only `name` may be shown or stored, since a URI can hold credentials.
    """

    name: str
    path: str = field(repr=False)
    filesystem: FileSystem | None = field(default=None, repr=False)
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that a listed file's folders give to each of its records."""
    mode: int = SHARED
    """The widest permissions that it gets when it is written."""

    seconds_between_looks: ClassVar[float] = 0.25

    @staticmethod
    def parse(
        where: PathOrUri, filesystem: FileSystem | None = None, *, stores: bool = True
    ) -> Location:
        """Tell the kind of a path or a URI. Without `stores`, an object store's is refused."""
        if isinstance(where, Location):
            return where
        name = path = os.fsdecode(where)
        if filesystem is None and (scheme := scheme_of(name)):
            if scheme == KAFKA_SCHEME:
                return Topic(redact(name), name)
            if not stores and scheme != "file://":
                raise _not_local(name)
            filesystem, path = resolve_uri(name)
        if filesystem is None or filesystem.type_name == "local":
            return LocalPath(path, path)
        return StoredObject(redact(name), path, filesystem)

    @staticmethod
    def parse_all(wheres: PathsOrUris, filesystem: FileSystem | None = None) -> list[Location]:
        """Parse one or several. There must be some."""
        if isinstance(wheres, str | os.PathLike | Location):
            wheres = [wheres]
        if hasattr(wheres, "columns"):
            raise TypeError(
                "this takes paths, not a dataframe: use the model's learn_many, "
                "stream_nb.dask.train or stream_nb.spark.train"
            )
        if not (locations := [Location.parse(where, filesystem) for where in wheres]):
            raise SourceError("no files were given")
        return locations

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, name: str) -> Location:
        inner = posixpath.join(self.path, name)
        return replace(self, name=posixpath.join(self.name, name), path=inner)

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe or a topic, which is no file and cannot be rewound."""
        return False

    def is_folder(self) -> bool:
        return False

    def has_content(self) -> bool:
        """Whether it is a file that holds something."""
        return False

    def identity(self) -> Hashable:
        """Return what is the same for every name of one file."""
        return self.name

    def open(self) -> AbstractContextManager[pa.NativeFile]:
        raise SourceError(f"{self} is not a file")

    def read(self, function: Callable[[pa.NativeFile], T]) -> T:
        """Apply a function to one version of a file that may be replaced meanwhile."""
        with self.open() as file:
            return function(file)

    def version(self) -> Hashable:
        """Return what changes whenever the file is replaced."""
        raise SourceError(f"{self} is not a file")

    def modified_at(self) -> float:
        """Return when the file was written, in seconds since 1970."""
        raise SourceError(f"{self} is not a file")

    def writer(self, *, is_durable: bool = True) -> AbstractContextManager[BinaryIO]:
        """Give a file that takes this one's place once it is whole.

        One that need not be durable is quicker to write, but a power cut can damage it.
        """
        raise SourceError(f"{self} is not a file")

    def make_folder(self) -> None:
        """Make it a folder, unless it is one. A new local one is private."""
        raise SourceError(f"{self} cannot be a folder")

    def require_writable(self) -> None:
        """Raise now what writing would raise later, as far as that can be told."""

    def is_pattern(self) -> bool:
        """Whether it has wildcards, and is not the name of a file."""
        return bool(WILDCARD.search(self.path)) and not self.has_content()

    def files(self) -> list[Location]:
        """List the files of a path, a glob or a folder, in order of name. There must be some."""
        path, unspoken = self.path, ""
        if self.filesystem is None:
            # Workers may have another working folder. Folders above ours are not partitions.
            path = os.path.abspath(path)
            unspoken = "" if os.path.isabs(self.path) else os.path.commonpath([path, os.getcwd()])
        # Arrow's file systems are slow to import, and a local file needs none.
        found = [path] if self.filesystem is None and self.has_content() else self._listed(path)
        return [
            replace(self.at(file), partition=partition_of(file.removeprefix(unspoken)))
            for file in found
        ]

    def _listed(self, path: str) -> list[str]:
        from pyarrow.fs import LocalFileSystem

        from stream_nb.location.listing import entries, files_within, refuse_table_formats

        filesystem = self.filesystem or LocalFileSystem()
        matches = entries(filesystem, path)
        if not matches and not WILDCARD.search(path):
            raise SourceError(f"{self} does not exist")
        found = sorted({file for entry in matches for file in files_within(filesystem, entry)})
        if not found:
            raise SourceError(f"no files were found for {self}")
        if found != [path]:
            refuse_table_formats(filesystem, found)
        return found

    def at(self, path: str) -> Location:
        """Return another path on the same file system."""
        return replace(self, name=path, path=path)

    def fingerprint(self) -> str:
        with self.open() as file:
            return fingerprint_of(file, self.partition)


def fingerprint_of(file: pa.NativeFile, partition: Mapping[str, str | None]) -> str:
    """Hash what a file holds, whatever it is called.

    A large file counts by its size and by evenly spread windows, the first and last bytes among
    them, so that a repeat is caught before any time is spent on reading it.
    """
    size = file.size()
    digest = hashlib.sha256(json.dumps([size, partition], sort_keys=True).encode())
    if size <= _WINDOWS * _WINDOW_BYTES:
        digest.update(file.read())
    else:
        for window in range(_WINDOWS):
            offset = (size - _WINDOW_BYTES) * window // (_WINDOWS - 1)
            digest.update(file.read_at(_WINDOW_BYTES, offset))
    return digest.hexdigest()[:32]


PathOrUri = str | os.PathLike[str] | Location
PathsOrUris = PathOrUri | Iterable[PathOrUri]


class Topic(Location):
    """A Kafka topic. Its `path` is the whole address."""

    is_stream = True


class LocalPath(Location):
    """A file, a folder or a pipe on this machine. "-" is standard input or output."""

    def __fspath__(self) -> str:
        return self.path

    @property
    def is_stream(self) -> bool:
        if self.path in ("-", "/dev/stdout", "/dev/stderr"):
            return True
        return os.path.exists(self) and not (os.path.isfile(self) or self.is_folder())

    def is_folder(self) -> bool:
        return os.path.isdir(self)

    def has_content(self) -> bool:
        return os.path.isfile(self) and os.path.getsize(self) > 0

    def identity(self) -> Hashable:
        if not os.path.exists(self):
            return os.path.realpath(self)
        return os.stat(self).st_dev, os.stat(self).st_ino

    def open(self) -> AbstractContextManager[pa.NativeFile]:
        os.stat(self.path)  # Python's error for a missing file is plainer than Arrow's.
        return pa.OSFile(os.fsencode(self))

    def version(self) -> Hashable:
        status = os.stat(self.path)
        return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size

    def modified_at(self) -> float:
        return os.path.getmtime(self.path)

    def writer(self, *, is_durable: bool = True) -> AbstractContextManager[BinaryIO]:
        return atomic_writer(self.path, self.mode, is_durable=is_durable)

    def make_folder(self) -> None:
        if os.path.exists(self) and not self.is_folder():
            raise NotADirectoryError(f"{self} is not a folder")
        make_private_folder(self)

    def require_writable(self) -> None:
        folder = os.path.dirname(os.path.realpath(self))
        if self.is_folder():
            raise IsADirectoryError(f"{self} {_A_FOLDER}")
        if not os.path.isdir(folder):
            missing = os.path.dirname(self.path) or folder
            raise FileNotFoundError(f"{self} cannot be written: there is no folder {missing}")
        try:
            tempfile.TemporaryFile(dir=folder).close()  # Only trying can tell.
        except OSError as error:
            raise type(error)(f"{self} cannot be written: {error.strerror}") from None


class StoredObject(Location):
    """A file or a folder on one of Arrow's other file systems, which holds the credentials."""

    filesystem: FileSystem
    seconds_between_looks = 1.0  # Stores charge by the request.

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.name) from None
        except (OSError, pa.ArrowException) as error:
            # An address in Arrow's message may carry a signature.
            reason = " ".join(map(redact, str(error).split()))
            raise OSError(getattr(error, "errno", None) or errno.EIO, reason, self.name) from None

    def _info(self) -> pa.fs.FileInfo:
        with self._naming():
            return self.filesystem.get_file_info(self.path)

    def is_folder(self) -> bool:
        return self._info().type.name == "Directory"

    def has_content(self) -> bool:
        return bool(self._info().size)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        with self._naming(), self.filesystem.open_input_file(self.path) as file:
            yield file

    def read(self, function: Callable[[pa.NativeFile], T]) -> T:
        """Arrow asks for the size and then for the bytes, which by then may be another file's."""
        for _ in range(_READ_ATTEMPTS):
            with self.open() as file:
                opened = _version_of(file)
                try:
                    return function(file)
                except (ValueError, OSError):
                    with self.filesystem.open_input_file(self.path) as latest:
                        if _version_of(latest) == opened:
                            raise
        raise OSError(errno.EBUSY, "It is replaced faster than it can be read", self.name)

    def version(self) -> Hashable:
        return self._info().mtime_ns, super().read(_version_of)

    def modified_at(self) -> float:
        return (self._info().mtime_ns or 0) / 1e9

    @contextmanager
    def writer(self, *, is_durable: bool = True) -> Iterator[BinaryIO]:
        if self.is_folder():
            raise IsADirectoryError(f"{self} {_A_FOLDER}")
        yield (content := io.BytesIO())
        send = self._upload if self.filesystem.type_name in _SHOW_WHOLE_UPLOADS else self._swap
        # Arrow cannot give up an upload, so Ctrl-C would publish the part that was sent.
        # Signals interrupt only the main thread.
        with self._naming(), ThreadPoolExecutor(1) as thread:
            thread.submit(send, self.path, content.getvalue()).result()

    def _upload(self, path: str, data: bytes) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def _swap(self, path: str, data: bytes) -> None:
        folder, name = posixpath.split(path)
        draft = posixpath.join(folder, draft_name(name))
        try:
            self._upload(draft, data)
            try:
                self.filesystem.move(draft, path)
            except NotImplementedError:  # Azure's flat accounts cannot rename.
                self.filesystem.copy_file(draft, path)
        finally:
            with suppress(OSError):
                self.filesystem.delete_file(draft)

    def make_folder(self) -> None:
        if self.filesystem.type_name not in _SHOW_WHOLE_UPLOADS:  # Those have no real folders.
            with self._naming():
                self.filesystem.create_dir(self.path)

    def require_writable(self) -> None:
        """A trial upload could not be taken back, so this only finds the bucket."""
        if self.is_folder():
            raise IsADirectoryError(f"{self} {_A_FOLDER}")
        if (bucket := self.path.partition("/")[0]) and not replace(self, path=bucket).is_folder():
            raise FileNotFoundError(f"{self} cannot be written: there is no bucket {bucket}")


def _version_of(file: pa.NativeFile) -> Hashable:
    """A store's times are in whole seconds, and two snapshots are often of one size."""
    tags = [value for key, value in file.metadata().items() if key.lower() == "etag"]
    return file.size(), *tags


def local_path(where: PathOrUri) -> LocalPath:
    """Parse what has to be on this machine, such as a state folder."""
    location = Location.parse(where, stores=False)
    if not isinstance(location, LocalPath):
        raise _not_local(location.name)
    return location


def _not_local(uri: str) -> ValueError:
    return ValueError(
        f"{scheme_of(uri)}... is a URI, but state folders and output files need local paths"
    )
