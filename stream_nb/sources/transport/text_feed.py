"""CSV and JSON Lines, cut into batches at record boundaries."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Generator, Iterator, MutableMapping
from contextlib import closing

import numpy as np

from stream_nb.cells.scanners import BARE_DELIMITERS, MAX_RECORD_BYTES, Scan, scan_csv, scan_json
from stream_nb.cells.sparse_columns import SparseColumns, is_sparse
from stream_nb.cells.text_column import Literals, TextColumn
from stream_nb.errors import SourceError
from stream_nb.notices import Code
from stream_nb.options import Option
from stream_nb.schema import fold
from stream_nb.schema.converting import Cells
from stream_nb.sources.options import ReadOptions
from stream_nb.sources.transport import chunks, json_array
from stream_nb.sources.transport.feed import (
    Feed,
    Position,
    RawBatch,
    SourceKind,
    new_source_remedy,
)
from stream_nb.sources.transport.header import Header, find_header, not_utf8
from stream_nb.sources.transport.resume_point import Mark, ResumePoint
from stream_nb.stores.keys import KeyTable

SAMPLE_BYTES = 2 << 20
RAW_BYTES = 1 << 16
# Each column has a cost for each batch, so a wide source is read in longer ones.
BATCH_BYTES_PER_COLUMN = 512
# A record that is too long is passed over, unless even that would take long.
MAX_LINE_BYTES = 256 << 20

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)\b:?", re.IGNORECASE)

DOUBTFUL_QUOTE = Code(
    "doubtful quote",
    "a quote there may open a field or be plain text, and was taken as {taken}; "
    "pass {double} or {none} to settle it",
)
UNNAMED_COLUMN = Code("unnamed column", "a column with no name is left out; name it to use it")


class TextFeed(Feed):
    """Cuts text into batches, and keeps the place that it has reached."""

    kind = SourceKind.TEXT

    def __init__(self, name: str, options: ReadOptions, expected: Collection[str]) -> None:
        self.name = name
        self._options = options
        self._expected = expected
        self._familiar_names = KeyTable()
        self._width = 0  # Of the latest batch.
        self._move_to(ResumePoint(Mark(), None))

    def check_position(self, position: Position) -> None:
        ResumePoint.from_json(position)

    def _decoded(self, raw: Iterator[bytes]) -> Iterator[bytes]:
        """Give the text in UTF-8, with a record on each line."""
        encoding = self._options.encoding
        text = chunks.transcoded(raw, encoding, self.name) if encoding else raw
        return text if self._options.format == "csv" else json_array.as_lines(text, self.name)

    def _read(self, text: Iterator[bytes]) -> Iterator[RawBatch | None]:
        while not self.stop.is_set():
            if self.live or self._is_worth_cutting():
                yield from self._cut(final=False)
            chunk = None if self.stop.is_set() else next(text, None)
            if chunk is None:
                break
            self._pending += chunk
            if not chunk:
                self.is_idle = self._is_at_end()
                yield None
        if not self.stop.is_set():
            yield from self._cut(final=True)

    def _is_worth_cutting(self) -> bool:
        wanted = self._width * BATCH_BYTES_PER_COLUMN
        return wanted <= chunks.CHUNK_BYTES or wanted <= len(self._pending)

    def _is_at_end(self) -> bool:
        """Whether an empty chunk means that nothing more has been written."""
        return self.live

    def _catch_up(
        self, text: Iterator[bytes], point: ResumePoint
    ) -> Generator[None, None, str | None]:
        """Read what was dealt with before. If it is not the same text, returns how it differs."""
        reached, rest, self.is_idle = Mark(), b"", False
        while reached.offset < point.mark.offset:
            if self.stop.is_set():
                return None
            chunk = next(text, None)
            if chunk is None or (self.live and not chunk):
                return (
                    f"is shorter than the {point.mark.offset:,} bytes that the checkpoint has "
                    "read, so it was truncated or replaced"
                )
            wanted = point.mark.offset - reached.offset
            reached, rest = reached.after(chunk[:wanted], 0), chunk[wanted:]
            yield None
        if reached.crc32 != point.mark.crc32:
            return "differs from what the checkpoint has read, so it was replaced or edited"
        self._move_to(point)
        self._pending = rest
        return None

    def _move_to(self, point: ResumePoint) -> None:
        self._mark, self._pending, self._skipped = point.mark, b"", 0
        self._earlier_header = point.header
        self._header: Header | None = None
        if point.mark.offset and point.header:
            self._set_header(point.header)

    def _set_header(self, header: Header) -> None:
        self._header = header
        self.delimiter = header.delimiter
        self.fixed_columns = header.delimiter is not None

    def _advance(self, size: int, line: int, skipping: bool = False) -> None:
        self._mark = self._mark.after(memoryview(self._pending)[:size], line, skipping)
        self._pending = self._pending[size:]

    def _cut(self, final: bool) -> Iterator[RawBatch]:
        if self._header is None:
            if not (final or self.live or len(self._pending) >= SAMPLE_BYTES):
                return
            header = find_header(
                self._pending,
                settled=final,
                name=self.name,
                options=self._options,
                expected=self._expected,
                earlier=self._earlier_header,
            )
            if header is None:
                return
            self._set_header(header)
            self._advance(header.skip_bytes, header.first_line)
            if header.names:
                yield self._batch(*self._scan(b"", final))  # The names, before any record.
        while self._finish_line():
            scan, names = self._scan(self._pending, final)
            if not scan.consumed:
                return
            batch, self._width = self._batch(scan, names), len(names)
            self._advance(scan.consumed, self._mark.line + scan.line, scan.overrun)
            yield batch

    def _finish_line(self) -> bool:
        """Drop what remains of a line already dealt with, and say whether any text follows."""
        mark = self._mark
        if mark.skipping:
            self._skip_long_line()
        elif self._is_inside_record() and self._pending[:1] not in b"\r\n":
            raise SourceError(
                f"{self.name}, line {mark.line}: the line has grown since it was learned; "
                f"{new_source_remedy()}, and {Option('follow')} for a file that "
                "is being written"
            )
        if self._mark.last_byte == ord("\r") and self._pending.startswith(b"\n"):
            self._advance(1, self._mark.line)
        return bool(self._pending)

    def _skip_long_line(self) -> None:
        line = self._mark.line
        if ends := [at + 1 for at in map(self._pending.find, b"\r\n") if at >= 0]:
            self._skipped = 0
            self._advance(min(ends), line + 1)
            return
        self._skipped += len(self._pending)
        self._advance(len(self._pending), line, skipping=True)
        if self._skipped > MAX_LINE_BYTES:
            raise SourceError(
                f"{self.name}, line {line}: the line is over the limit of "
                f"{MAX_LINE_BYTES >> 20} MiB, so this is not CSV or JSON Lines"
            )

    def _is_inside_record(self) -> bool:
        """Whether an earlier run took the end of the file for the end of a record."""
        assert self._header is not None
        return self._mark.last_byte not in b"\r\n" and self._mark.offset > self._header.skip_bytes

    def _scan(self, text: bytes, final: bool) -> tuple[Scan, list[str]]:
        assert self._header is not None
        header, scan = self._header, Scan(text, final)
        if header.delimiter is None:
            return scan, scan_json(scan, self._familiar_names)
        # Answers with no id are matched to their records by position, so each row needs one.
        options = self._options
        scan_csv(scan, header, options.quotes, options.label is None and options.id is None)
        if scan.doubtful_line >= 0:
            self.notices.add(
                DOUBTFUL_QUOTE,
                place=f"{self.name}, line {self._mark.line + scan.doubtful_line}",
                taken="text" if header.delimiter in BARE_DELIMITERS else "opening a field",
                double=Option("quotes", "double"),
                none=Option("quotes", "none"),
            )
        return scan, header.names

    def _batch(self, scan: Scan, names: list[str]) -> RawBatch:
        assert self._header is not None
        mark, header = self._mark, self._header
        starts, _, lines = scan.records()
        lines = lines.astype(np.int64) + mark.line

        def position(done: int) -> Position:
            text = memoryview(scan.data)
            if done < scan.rows:
                reached = mark.after(text[: starts[done]], int(lines[done]))
            else:
                reached = mark.after(text[: scan.consumed], mark.line + scan.line, scan.overrun)
            return ResumePoint(reached, header).to_json()

        batch = scanned_batch(scan, names, {"line": lines}, position)
        if batch.columns.pop("", None) is not None:
            self.notices.add(UNNAMED_COLUMN, place=self.name)
        if header.delimiter and _ends_in_totals(batch, self._options.label):
            batch.faults.setdefault(
                batch.size - 1, "the row holds the totals of the others; remove it"
            )
        return batch


class SingleTextFeed(TextFeed):
    """Reads the chunks that `open_text` gives, which are already decompressed, to their end."""

    def __init__(
        self,
        name: str,
        open_text: Callable[[], Generator[bytes, None, None]],
        options: ReadOptions,
        expected: Collection[str],
    ) -> None:
        super().__init__(name, options, expected)
        self._open_text = open_text

    def batches(self) -> Generator[RawBatch | None, None, None]:
        with closing(self._open_text()) as raw:
            text = self._decoded(raw)
            if self.start:
                fault = yield from self._catch_up(text, ResumePoint.from_json(self.start))
                if fault:
                    raise SourceError(
                        f"{self.name} {fault}; {new_source_remedy()}, "
                        f"or {Option('follow')} if it is a rotated log"
                    )
            yield from self._read(text)


def scanned_batch(
    scan: Scan,
    names: list[str],
    places: dict[str, np.ndarray],
    position: Callable[[int], Position],
) -> RawBatch:
    """The batch that a filled scan holds. Records that aren't UTF-8 are refused."""
    record_starts, record_ends, _ = scan.records()
    spoilt = []
    if not (scan.data.isascii() or _is_utf8(scan.data[: scan.consumed])):
        for row, (start, end) in enumerate(zip(record_starts, record_ends, strict=True)):
            if end - start <= MAX_RECORD_BYTES and not _is_utf8(scan.data[start:end]):
                spoilt.append(row)

    def raw(row: int) -> str:
        end = min(record_ends[row], record_starts[row] + RAW_BYTES)
        return scan.data[record_starts[row] : end].decode(errors="backslashreplace")

    columns = (SparseColumns.of if is_sparse(scan) else _dense_columns)(scan, names, spoilt)
    faults = scan.faults | dict.fromkeys(spoilt, not_utf8())
    return RawBatch(scan.rows, columns, places, raw, position, faults)


def _ends_in_totals(batch: RawBatch, label: str | None) -> bool:
    """Say whether the last row alone is called a total, holds a sum, and would be learned."""
    if label is None or batch.size < 3 or not _TOTAL.search(batch.raw(batch.size - 1)):
        return False
    is_named = is_sum = False
    for name, cells in batch.columns.items():
        if not (last := cells.text(batch.size - 1)) and fold(name) == fold(label):
            return False
        if _TOTAL.fullmatch(last):
            is_named |= Literals(cells, None, ()).texts(cells.tags > 0).count(last) == 1
        for decimal in ".,":
            numbers = Literals(cells, decimal, ()).numbers
            is_sum |= bool(numbers[-1] >= 0.99 * np.nansum(numbers[:-1]) > 0)
    return is_named and is_sum


def _dense_columns(
    scan: Scan, names: list[str], spoilt_rows: list[int]
) -> MutableMapping[str, Cells]:
    heap, (starts, ends, tags) = np.frombuffer(scan.heap, np.uint8), scan.columns()
    if spoilt_rows:
        starts[:, spoilt_rows] = ends[:, spoilt_rows] = tags[:, spoilt_rows] = 0
    return {
        name: TextColumn(heap, starts[i], ends[i], tags[i])
        for i, name in enumerate(names)
        if name or tags[i].any()
    }


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
