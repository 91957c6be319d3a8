"""What the top of a text source says: its format and, for CSV, its delimiter and header."""

from __future__ import annotations

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from stream_nb.cells.scanners import MAX_COLUMNS, MAX_RECORD_BYTES
from stream_nb.errors import SourceError, brief
from stream_nb.options import Option
from stream_nb.schema import fold
from stream_nb.sources.options import ReadOptions

HEADER_SEARCH_LINES = 30
_DELIMITERS = ",;\t|"
_LINE = re.compile(rb"([^\r\n]*)(\r\n?|\n|\Z)")
_OPEN_FIELD = rb'(?<![^,;\t|])"(?:[^"]|"")*+'
_QUOTED_LINE = re.compile(rb'((?:%s"(?![^,;\t|\r\n])|[^\r\n])*+)(\r\n?|\n|\Z)' % _OPEN_FIELD)
_UNCLOSED = re.compile(rb'[^\r\n]*?%s"?\Z' % _OPEN_FIELD)
_QUOTED_HEADER_BYTES = 1 << 16
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_INDENTED_JSON = re.compile(rb"\s*+(\{[ \t]*\r?\n|\{[^\n]*[,{\[][ \t]*\r?\n[ \t])")
_SIGNATURE_BYTES = 16  # A binary file has a zero among these, or else before its first names.


@dataclass(frozen=True)
class Header:
    """The records start after `skip_bytes`, on `first_line`. JSON Lines has no delimiter."""

    skip_bytes: int = 0
    first_line: int = 1
    delimiter: str | None = None
    names: list[str] = field(default_factory=list)
    text: str = ""


def find_header(
    head: bytes,
    *,
    settled: bool,
    name: str,
    options: ReadOptions,
    expected: Collection[str],
    earlier: Header | None = None,
) -> Header | None:
    """The header, or None if more must be read first. `settled` says that no more will be.

    It is the first line that names an `expected` column. Where none does, it is the first line
    as wide as most others. A log's later file may have none, and go on with the `earlier` one.
    """
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    first = head[start:].lstrip()[:1]
    if not first or codecs.BOM_UTF8.startswith(head):
        if len(head) > MAX_RECORD_BYTES:
            raise SourceError(f"{name} begins with over the limit of 8 MiB of blank space")
        return Header(len(head)) if settled else None
    settled = settled or len(head) > MAX_RECORD_BYTES
    if b"\0" in head[:_SIGNATURE_BYTES]:
        raise _other_format(head, name)
    if (options.format or _format_by_name(name) or ("jsonl" if first == b"{" else "")) == "jsonl":
        if _INDENTED_JSON.match(head, start):
            raise _other_format(head, name)
        return Header(start) if settled or b"\n" in head.lstrip() or b"\r" in head else None

    lines = list(islice(_lines(head, start, settled, options), HEADER_SEARCH_LINES))
    if lines and len(lines[0].text) > MAX_RECORD_BYTES:
        raise SourceError(f"{name}, line 1: the header is over the size limit of 8 MiB")
    settled = settled or len(lines) == HEADER_SEARCH_LINES
    candidates = [
        replace(line, delimiter=delimiter, names=names)
        for line in lines
        for delimiter in options.delimiter or _delimiters(line.text)
        if len(line.text) <= MAX_RECORD_BYTES and (names := _split(line.text, delimiter, options))
    ]
    if not candidates:
        return Header(len(head)) if settled else None
    if options.columns:
        return _checked(_given(candidates, start, options.columns), name)
    if earlier is not None and earlier.delimiter is not None:
        header = _like(earlier, candidates)
        if header is None:
            is_past_titles = settled or len(lines) >= earlier.first_line - 1
            return replace(earlier, skip_bytes=start) if is_past_titles else None
    else:
        header = _by_names(candidates, expected)
    if header is None and (settled or not expected):
        header = _by_width(candidates)
        if _is_no_header(header, candidates, expected):
            raise _other_format(head, name, expected)
    if header and (b"\0" in head[: header.skip_bytes] or header.names[0].lower() == "#fields"):
        raise _other_format(head, name)  # A log that has such a line has other directives too.
    header = header and _with_unnamed(header, candidates, settled, options)
    return header and _checked(header, name)


def _other_format(head: bytes, name: str, expected: Collection[str] = ()) -> SourceError:
    line = head.lstrip()[:200].splitlines()[0].decode(errors="replace")
    lacks = f", and has no column for {brief(next(iter(expected)))}" if expected else ""
    return SourceError(
        f"{name} begins with {brief(line)}{lacks}. The formats that are read are CSV or TSV with "
        f"a header or {Option('columns')}, JSON with an object on each line or in an array, and "
        f"plain Parquet or Arrow files. Text is UTF-8 or of the given {Option('encoding')}, and "
        "may be compressed"
    )


def not_utf8() -> str:
    return f"the text is not UTF-8; name its {Option('encoding')}, such as cp1252 or utf-16"


def _format_by_name(name: str) -> str | None:
    found = re.search(r"\.(jsonl|ndjson|json|([ct]sv))(\.(gz|bz2|xz|zst|lz4|zip))?$", name.lower())
    return None if found is None else "csv" if found[2] else "jsonl"


def _lines(head: bytes, at: int, settled: bool, options: ReadOptions) -> Iterator[Header]:
    """Each whole line, as yet unsplit. One goes on past a line break inside quotes."""
    number, may_span = 1, options.quotes != "none" and not options.columns
    while at < len(head):
        line = _LINE.match(head, at)
        assert line is not None
        if may_span and line[1].count(b'"') % 2 and len(line[1]) < _QUOTED_HEADER_BYTES:
            window = head[at : at + _QUOTED_HEADER_BYTES]
            if not settled and len(window) < _QUOTED_HEADER_BYTES and _UNCLOSED.match(window):
                return
            line = _QUOTED_LINE.match(window) or line
        if not line[2] and not settled:
            return
        at, number = at + len(line[0]), number + len(re.findall(rb"\r\n?|\n", line[0]))
        yield Header(at, number, text=line[1].decode(errors="surrogateescape"))


def _delimiters(line: str) -> str:
    """R's write.table puts spaces between quoted names, which no other line looks like."""
    return " " if re.fullmatch(r'"[^"]*"( "[^"]*")+', line) else _DELIMITERS


def _fields(line: str, delimiter: str, options: ReadOptions) -> list[str]:
    rows = csv.reader(
        [line],
        delimiter=delimiter,
        skipinitialspace=delimiter != " ",
        quoting=csv.QUOTE_NONE if options.quotes == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if options.quotes == "backslash" else None,
    )
    try:
        return [name.strip() for name in next(rows)]
    except csv.Error:
        return []


def _split(line: str, delimiter: str, options: ReadOptions) -> list[str]:
    """The fields up to the last that holds something."""
    names = _fields(line, delimiter, options)
    while names and not names[-1]:
        names.pop()
    return names


def _given(candidates: list[Header], start: int, names: Sequence[str]) -> Header:
    """For a file with no header: the delimiter is the one that best fits so many names."""
    split = [header for header in candidates if len(header.names) > 1 and len(names) > 1]
    nearest = min(split or candidates, key=lambda header: abs(len(header.names) - len(names)))
    delimiter = nearest.delimiter or ","
    return Header(start, 1, delimiter, list(names), delimiter.join(names))


def _like(earlier: Header, candidates: list[Header]) -> Header | None:
    """The line that shares most of its names with an earlier header, and is no further down."""
    known = set(map(fold, filter(None, earlier.names)))
    for header in candidates:
        shared = len(known.intersection(map(fold, header.names)))
        if header.first_line <= earlier.first_line and 2 * shared > len(known):
            return header
    return None


def _by_names(candidates: list[Header], expected: Collection[str]) -> Header | None:
    wanted = set(map(fold, expected))
    for line in sorted({header.skip_bytes for header in candidates}):
        splits = [header for header in candidates if header.skip_bytes == line]
        for header in sorted(splits, key=lambda header: -len(header.names)):
            if len(header.names) > 1 and wanted.intersection(map(fold, header.names)):
                return header
    return None


def _by_width(candidates: list[Header]) -> Header:
    shapes = Counter((header.delimiter, len(header.names)) for header in candidates)
    tables = [shape for shape in shapes if shape[1] > 1]
    if not tables or 2 * sum(shapes[shape] for shape in tables) < shapes[",", 1]:
        return candidates[0]
    delimiter, width = max(tables, key=lambda shape: (shapes[shape], shape[1]))
    return next(c for c in candidates if c.delimiter == delimiter and len(c.names) >= width)


def _is_no_header(header: Header, candidates: list[Header], expected: Collection[str]) -> bool:
    """Whether a line names no expected column, and is not split or looks like those below it."""
    if not expected or set(map(fold, expected)).intersection(map(fold, header.names)):
        return False
    below = {
        cell
        for line in candidates
        if line.delimiter == header.delimiter and line.text != header.text
        for cell in enumerate(line.names)
    }
    cells = [cell for cell in enumerate(header.names) if cell[1]]
    return len(cells) == 1 or any(_NUMBER.fullmatch(cell[1]) or cell in below for cell in cells)


def _with_unnamed(
    header: Header, lines: list[Header], settled: bool, options: ReadOptions
) -> Header | None:
    """The header with its columns that have no name: empty ones at its end, or R's row names."""
    delimiter = header.delimiter or ","
    below = [line.text for line in lines if line.skip_bytes > header.skip_bytes]
    if not below and not settled and header.text.startswith('"'):
        return None
    names = _fields(header.text, delimiter, options)
    rows = [_split(text, delimiter, options) for text in dict.fromkeys(below)]
    if rows and all(len(row) == len(names) + 1 for row in rows):
        row_names = [row[0] for row in rows]
        is_quoted = all(text.startswith('"') for text in [header.text, *below])
        is_counted = len(rows) > 2 and row_names == [str(n + 1) for n in range(len(rows))]
        if is_counted or (is_quoted and len(set(row_names)) == len(rows)):
            names.insert(0, "")
    return replace(header, names=names[: max(MAX_COLUMNS, len(header.names) + 1)])


def _checked(header: Header, name: str) -> Header:
    if re.search("[\udc80-\udcff]", header.text):
        raise SourceError(f"{name}: {not_utf8()}")
    if len(header.names) > MAX_COLUMNS:
        raise SourceError(f"{name} has over the limit of {MAX_COLUMNS:,} columns")
    for column, count in Counter(filter(None, header.names)).items():
        if count > 1:
            raise SourceError(
                f"{name}: the header names column {brief(column)} {count} times; if the file has "
                f"no header, name its {Option('columns')}"
            )
    return header
