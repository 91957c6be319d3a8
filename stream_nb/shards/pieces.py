"""Reads one piece of a file, on whichever worker it is sent to."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from stream_nb.errors import SourceError
from stream_nb.location import Location
from stream_nb.models import batches
from stream_nb.notices import Notices
from stream_nb.options import Spelling, spelled, spelling
from stream_nb.schema import Schema
from stream_nb.sources import Reader, Reading, ReadOptions, Rows

# A model spreads a larger batch over threads of its own, but each task has only one core.
_MOST_CELLS = 2 * batches.LEAST_THREAD_CELLS - 1


@dataclass(frozen=True)
class Piece:
    """A piece is one task's worth of records: a file, or some row groups of a Parquet file."""

    file: Location
    options: ReadOptions
    schema: Schema
    row_groups: range | None = None
    size: int = 0
    """Its share of the file's bytes."""
    is_text: bool = False
    fingerprint: str = ""
    """The whole file's."""
    version: str = ""
    content: str = ""
    entry: str = ""
    """With a cache: the file's `version`, a hash of all its bytes, and the piece's name there."""
    kafka: Mapping[str, Any] | None = None
    spelling: Spelling = field(default_factory=spelling)
    """That of the program that made it, which a worker's messages follow."""

    @property
    def name(self) -> str:
        if self.row_groups is None:
            return self.file.name
        return f"{self.file.name} (row groups {self.row_groups[0]} to {self.row_groups[-1]})"

    @contextmanager
    def wording_errors(self) -> Iterator[None]:
        """Make sure that a failure says which of the many files it was, in the caller's terms."""
        try:
            with spelled(self.spelling):
                yield
        except pa.ArrowException as error:
            raise SourceError(f"{self.file.name} cannot be read: {error}") from None
        except OSError as error:
            raise OSError(f"{self.file.name} cannot be read: {error}") from None

    def reader(self, notices: Notices) -> Reader:
        return Reader(
            self.file,
            self.options,
            schema=self.schema,
            row_groups=self.row_groups,
            kafka=self.kafka,
            constants=self.file.partition,
            notices=notices,
            # A plan for training checks them against all the files.
            check_names=self.file.is_stream or self.schema.is_scoring,
        )

    def late_readings(self, reader: Reader) -> dict[str, Reading]:
        """Return the readings that the plan did not know."""
        planned = self.schema.column
        return {n: kind for n, kind in reader.readings.items() if planned(n).reading != kind}

    def batches(
        self, reader: Reader, advance: Callable[[float], None]
    ) -> Generator[Rows, None, None]:
        """Yield the reader's rows, bad ones included, and report progress after each batch."""
        done = 0
        with closing(reader.batches(ahead=False)) as read:
            for rows in filter(None, read):
                yield rows
                reached = int(self.size * (reader.feed.fraction_read or 0))
                advance(reached - done)
                done = reached
        advance(self.size - done)


@dataclass(frozen=True)
class Pieces:
    """Several pieces that one task takes together."""

    pieces: list[Piece]

    @property
    def name(self) -> str:
        others = len(self.pieces) - 1
        return self.pieces[0].name + (f" (with {others:,} more)" if others else "")

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def is_text(self) -> bool:
        return any(piece.is_text for piece in self.pieces)


def most_rows(rows: Rows) -> int:
    """Return how many of them to give a model at once."""
    return max(_MOST_CELLS * len(rows) // max(rows.cells + len(rows), 1), 1)
