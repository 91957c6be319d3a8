"""Chooses the feed for a source."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.location import LocalPath, Location, PathOrUri, Topic
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.transport import chunks
from stream_nb.sources.transport.arrow_feed import MAGICS, ArrowFeed, FrameFeed
from stream_nb.sources.transport.compression import decompressed, from_packed_file
from stream_nb.sources.transport.feed import Feed, SourceKind
from stream_nb.sources.transport.text_feed import SingleTextFeed, TextFeed

Source = PathOrUri | Iterable[Mapping[str, Any]]


def open_feed(
    source: PathOrUri | pa.RecordBatchReader,
    options: ReadOptions,
    expected: Collection[str],
    *,
    filesystem: pa.fs.FileSystem | None,
    row_groups: Sequence[int] | None,
    follow: bool,
    kafka: Mapping[str, Any],
    notices: Notices,
) -> Feed:
    text_feed = partial(SingleTextFeed, options=options, expected=expected)
    if isinstance(source, pa.RecordBatchReader):
        return FrameFeed(source)
    location = Location.parse(source, filesystem)
    if isinstance(location, Topic):
        from stream_nb.sources.transport.kafka.feed import KafkaFeed

        return KafkaFeed(location.path, options, kafka, follow)
    if location.is_stream:
        return _pipe_feed(location.path, text_feed)
    if location.is_folder():
        raise SourceError(f"{location} is a folder, not a file")
    if not follow:
        return _file_feed(location, row_groups, text_feed)
    if not isinstance(location, LocalPath):
        raise SourceError(f"{Option('follow')} needs a local path or a Kafka topic, not {location}")
    from stream_nb.sources.transport.log_feed import LogFeed

    return LogFeed(location.path, options, expected, notices)


def _pipe_feed(path: str, text_feed: Callable[..., TextFeed]) -> TextFeed:
    name = "standard input" if path == "-" else path
    live = path != "-" or not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)

    def open_text() -> Generator[bytes, None, None]:
        with nullcontext(sys.stdin) if path == "-" else open(path, "rb") as pipe:
            yield from decompressed(chunks.from_pipe(pipe.fileno()), name)

    feed = text_feed(name, open_text)
    feed.kind, feed.live, feed.looks_ahead, feed.replayable = SourceKind.PIPE, live, not live, False
    return feed


def _file_feed(
    location: Location, row_groups: Sequence[int] | None, text_feed: Callable[..., TextFeed]
) -> Feed:
    name, open_file = location.name, location.open
    with open_file() as file:
        is_table = file.read(8).startswith(MAGICS)
    if is_table:
        return ArrowFeed(name, open_file, row_groups)

    def open_text() -> Generator[bytes, None, None]:
        with open_file() as file:
            size = file.size()
            for chunk in from_packed_file(file, name):
                feed.fraction_read = min(file.tell() / size, 1.0) if size else 1.0
                yield chunk

    feed = text_feed(name, open_text)
    return feed
