"""How far a text has been read, and how a checkpoint spells that."""

from __future__ import annotations

import zlib
from dataclasses import asdict, dataclass

from stream_nb.sources.transport.feed import Position, saved_count
from stream_nb.sources.transport.header import Header


@dataclass(frozen=True)
class Mark:
    """A place in the text, with a checksum of everything before it."""

    offset: int = 0
    line: int = 1
    crc32: int = 0
    last_byte: int = ord("\n")
    skipping: bool = False
    """Whether the rest of the line belongs to a record refused for its size."""

    def after(self, text: bytes | memoryview, line: int, skipping: bool = False) -> Mark:
        last_byte = text[-1] if text else self.last_byte
        return Mark(
            self.offset + len(text), line, zlib.crc32(text, self.crc32), last_byte, skipping
        )


@dataclass(frozen=True)
class ResumePoint:
    """A resume point holds all that it takes to read on. Its JSON is part of the state format."""

    mark: Mark
    header: Header | None
    """At the very start of a log's file it is that of the file before, if there was one."""

    def to_json(self) -> Position:
        header = self.header
        return {
            "mark": asdict(self.mark),
            "layout": header
            and {
                "skip_bytes": header.skip_bytes,
                "first_line": header.first_line,
                "delimiter": header.delimiter,
                "names": header.names,
                "header": header.text,
            },
        }

    @classmethod
    def from_json(cls, position: Position) -> ResumePoint:
        saved = position["mark"]
        mark = Mark(
            offset=saved_count(saved["offset"]),
            line=saved_count(saved["line"]),
            crc32=saved_count(saved["crc32"]),
            last_byte=saved_count(saved["last_byte"]),
            skipping=bool(saved["skipping"]),
        )
        if mark.last_byte > 255:
            raise ValueError("the position is not one in a text")
        is_first = position["layout"] is None and not mark.offset
        return cls(mark, None if is_first else _saved_header(position["layout"]))


def _saved_header(saved: Position) -> Header:
    delimiter, names, text = saved["delimiter"], saved["names"], saved["header"]
    if not (
        (delimiter is None or len(delimiter.encode()) == 1)
        and isinstance(names, list)
        and all(isinstance(name, str) for name in [text, *names])
    ):
        raise ValueError("the header is not that of a text")
    skip_bytes, first_line = saved_count(saved["skip_bytes"]), saved_count(saved["first_line"])
    return Header(skip_bytes, first_line, delimiter, names, text)
