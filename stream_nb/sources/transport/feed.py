"""What every kind of source provides: batches of records whose columns are not yet understood."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, MutableMapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from stream_nb.errors import brief
from stream_nb.notices import Notices
from stream_nb.options import Option
from stream_nb.schema.catalog import SourceTraits
from stream_nb.schema.converting import Cells

Position = dict[str, Any]


# How long a quiet source is waited on before the reader gets a turn to checkpoint or stop.
POLL_SECONDS = 0.1


class SourceKind(StrEnum):
    """The values are part of the state format."""

    TEXT = "text file"
    TABLE = "Parquet or Arrow file"
    PIPE = "pipe or iterable"
    KAFKA = "Kafka topic"


@dataclass
class RawBatch:
    """Consecutive records. A refused one keeps its row, with a reason in `faults`."""

    size: int
    columns: MutableMapping[str, Cells]
    places: dict[str, np.ndarray]
    """Where each record is: its "line", its "row", or its "partition" and "offset"."""
    raw: Callable[[int], str]
    """A record as the source has it."""
    position: Callable[[int], Position]
    """From where to go on, once this many of the batch's records are dealt with."""
    faults: dict[int, str] = field(default_factory=dict)
    expired_offsets: int | None = None
    """The feed's count of them up to this batch, if it can change."""
    keys: np.ndarray | None = None
    """Each message's key as it came, if the keys are the ids."""
    records: list[Any] | None = None
    """The dicts of a batch that is made of them, and so has no columns."""
    columns_state: Callable[[int], dict[str, Any]] = field(init=False)
    """How the columns were read after this many records. Set once they have been."""


def saved_count(value: Any) -> int:
    """A count or an offset from a checkpoint."""
    if type(value) is not int or not 0 <= value < 1 << 62:
        raise ValueError(f"{brief(value)} is not a count")
    return value


def new_source_remedy() -> str:
    return f"pass {Option('new_source', True)} to keep what was learned and read it from its start"


class Feed(SourceTraits):
    """A source of batches. Setting `start` before reading resumes from that position."""

    kind: SourceKind
    live = False
    """Whether records arrive in their own time, so that there is no end to count on."""
    is_idle = False
    """Whether the latest None meant the present end of the source, and not just a busy while."""
    start: Position | None = None
    wanted: int | None = None
    """How many records will be looked at, if not all. A feed may make its batches that short."""
    expired_offsets = 0
    """How many Kafka had deleted before they could be read."""
    fraction_read: float | None = None
    """From 0 to 1, or None where the source has no known end."""
    stop: threading.Event
    notices: Notices
    times_of: Callable[[RawBatch], np.ndarray]
    """Reads a batch's times ahead of its turn, for a feed that has to put records in order."""

    def batches(self) -> Generator[RawBatch | None, None, None]:
        """Yield batches until the end or `stop`, and None now and then while nothing arrives."""
        raise NotImplementedError

    def check_position(self, position: Position) -> None:
        """Raise if a saved position is not of the shape that this feed's batches give."""
        raise NotImplementedError

    def acknowledge(self, position: Position) -> None:
        """Hear, on any thread, that a checkpoint now holds this position."""

    def close(self) -> None:
        """Finish acknowledging."""
