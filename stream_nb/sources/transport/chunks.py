"""Bytes as they arrive. In a stream of chunks, an empty one means "nothing yet"."""

from __future__ import annotations

import codecs
import os
import select
from collections.abc import Iterator
from typing import IO

from stream_nb.errors import SourceError
from stream_nb.sources.transport.feed import POLL_SECONDS

CHUNK_BYTES = 1 << 20


def from_file(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


def from_pipe(descriptor: int) -> Iterator[bytes]:
    """Whatever has arrived, without waiting for more."""
    while True:
        chunk = bytearray()
        while len(chunk) < CHUNK_BYTES:
            if not select.select([descriptor], [], [], 0.001 if chunk else POLL_SECONDS)[0]:
                break
            part = os.read(descriptor, CHUNK_BYTES)
            chunk += part
            if not part:
                yield bytes(chunk)
                return
            if len(part) < select.PIPE_BUF:  # The writer is not ahead of us.
                break
        yield bytes(chunk)


def transcoded(chunks: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            if (text := decoder.decode(chunk)) or not chunk:
                yield text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise SourceError(f"{name} is not {encoding} text: {error}") from None
