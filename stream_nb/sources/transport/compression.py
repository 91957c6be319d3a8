"""Hands compressed bytes to the library that reads them, going by their first bytes."""

from __future__ import annotations

import bz2
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.sources.transport import chunks

SUFFIXES = r"\.(?:gz|bz2|xz|zst|lz4|zip)"
MAGIC_BYTES = 6
_ZIP_MAGIC = b"PK\x03\x04"
_MAGICS = {
    _ZIP_MAGIC: "zip",
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1A" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_OPENERS: dict[str, Callable[[Any], Any]] = {
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
    "lz4": partial(pa.CompressedInputStream, compression="lz4"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def compression_of(head: bytes) -> str | None:
    return next((kind for magic, kind in _MAGICS.items() if head.startswith(magic)), None)


def from_packed_file(file: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield what a file holds, whether it is plain, compressed, or alone in a zip archive."""
    file.seek(0)
    is_zip = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    file.seek(0)
    yield from decompressed(_unzipped(file, name) if is_zip else chunks.from_file(file), name)


def _unzipped(file: IO[bytes], name: str) -> Iterator[bytes]:
    """An archive of several files, such as a spreadsheet, is left for the reader to refuse."""
    try:
        archive = zipfile.ZipFile(file)
        # Folders, and what macOS adds, do not count.
        paths = [path for path in archive.namelist() if os.path.basename(path)[:1] not in "."]
        file.seek(0)
        yield from chunks.from_file(archive.open(paths[0]) if len(paths) == 1 else file)
    except (*_DAMAGE, RuntimeError) as error:  # The last is for a password, or an unknown method.
        raise SourceError(f"{name} is a zip archive that cannot be read: {error}") from None


def decompressed(raw: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Yield the chunks themselves or, if they are compressed, what they hold."""
    head = b""
    for chunk in raw:
        head += chunk
        if not any(magic.startswith(head) and magic != head for magic in _MAGICS):
            break
        if not chunk:
            yield b""
    raw, kind = chain([head], raw), compression_of(head)
    if kind in (None, "zip"):
        yield from raw
        return
    try:
        if kind == "gzip":
            yield from _gunzip_as_it_comes(raw)
        else:
            with _OPENERS[str(kind)](io.BufferedReader(_Joined(raw))) as file:
                yield from chunks.from_file(file)
    except _DAMAGE as error:
        raise SourceError(f"{name} is a damaged {kind} file: {error}") from None


class _Joined(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, raw: Iterator[bytes]) -> None:
        self._chunks = filter(None, raw)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _gunzip_as_it_comes(raw: Iterator[bytes]) -> Iterator[bytes]:
    """`gzip.open` would hold records back until more bytes came."""
    member = zlib.decompressobj(wbits=31)
    for chunk in raw:
        if not chunk:
            yield b""
        while chunk := chunk.lstrip(b"\0") if member.eof else chunk:
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            if text := member.decompress(chunk, chunks.CHUNK_BYTES):
                yield text
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise EOFError("it is cut short")
