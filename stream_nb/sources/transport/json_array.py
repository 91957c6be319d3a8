"""Turns a JSON array of objects into JSON Lines as it is read, in constant memory."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain

from stream_nb.cells.scanners import MAX_RECORD_BYTES
from stream_nb.errors import SourceError

_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*+\[\s*+[{\]]")
_UNDECIDED = re.compile(rb"\xef?|\xef\xbb|(\xef\xbb\xbf)?\s*+(\[\s*+)?")
_BETWEEN = re.compile(r"[ \t\r\n,\[\]]*")
_find_end = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).raw_decode


def as_lines(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Yield an array's elements, each on its own line. Any other text is passed on as it is."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) > MAX_RECORD_BYTES or not _UNDECIDED.fullmatch(head):
            break
        if not chunk:
            yield b""
    if array := _ARRAY.match(head):
        yield from _elements(chain([head.removeprefix(array[1] or b"")], chunks), name)
    else:
        yield from chain([head], chunks)


def _elements(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Blank lines keep each element on the line where it began, unless several share one."""
    text, line, lines_out, depth = "", 0, 0, 0
    for chunk in chunks:
        # Latin-1 keeps every byte, so that only the scanner judges the encoding.
        text, at = text + chunk.decode("latin-1"), 0
        out: list[str] = []
        while between := _BETWEEN.match(text, at):
            at, line = between.end(), line + between[0].count("\n")
            depth += between[0].count("[") - between[0].count("]")
            try:
                end = _find_end(text, at)[1]
            except (ValueError, RecursionError):  # Its rest may be in the next chunk.
                break
            element, at = text[at:end], end
            out += "\n" * (line - lines_out), element.replace("\r", " ").replace("\n", " "), "\n"
            line, lines_out = line + element.count("\n"), max(line, lines_out) + 1
        if out or not chunk:
            yield "".join(out).encode("latin-1")
        if len(text := text[at:]) > MAX_RECORD_BYTES:
            break
    if text or depth:
        raise SourceError(
            f"{name}, line {max(line, lines_out) + 1}: the JSON array is cut short or malformed "
            f"here, or has a record over the limit of {MAX_RECORD_BYTES >> 20} MiB"
        )
