"""Bad records: how one is found among good ones, set aside, gathered from shards and written."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_nb.errors import RecordError, SourceError
from stream_nb.location import PathOrUri
from stream_nb.notices import Code, Notices
from stream_nb.options import Option
from stream_nb.outputs.writers import RejectWriter
from stream_nb.records import arrays
from stream_nb.sources.dicts import as_text

if TYPE_CHECKING:
    from stream_nb.sources import Rows

MOST_CHARACTERS = 1 << 28  # that wait to be written

NO_RECORDS = Code("no records", "{subject} holds no records")
UNLABELLED = Code(
    "unlabelled", "{subject:,} of {records:,} records have no label, and were left out"
)
SET_ASIDE = Code(
    "set aside", "{subject:,} of {records:,} records were set aside. The first is {first}"
)


class Reject(NamedTuple):
    """A reject is a bad record as its source has it, with where it was and why it was refused."""

    source: str
    place: tuple[tuple[str, int], ...]  # such as (("line", 7),)
    reason: str
    record: str

    def __str__(self) -> str:
        where = ", ".join(f"{unit} {number}" for unit, number in self.place)
        return f"{self.source}, {where}: {self.reason}"


class Rejects:
    """Holds bad records until they are written. Unless they are `allowed`, the first one raises.

    `count` includes those that have been written.
    """

    def __init__(self, *, allowed: bool) -> None:
        self.allowed, self.count = allowed, 0
        self.held: list[Reject] = []
        self._characters = 0

    def isolate(self, rows: Rows, work: Callable[[slice], object], most: int | None = None) -> None:
        """Call `work` on runs of at `most` so many good rows, in order, and set the rest aside.

        A row is bad if it could not be read, or if `work` raises a `RecordError` for it, with its
        `row` counted from the start of the run. The rows before it are then offered again, since
        the refusal may have undone them, or may rest on them.
        """
        done, step = 0, (most := most or len(rows))
        for fault in [*sorted(rows.faults), len(rows)]:
            while done < fault:
                stop = min(done + step, fault)
                try:
                    work(slice(done, stop))
                except RecordError as error:
                    if error.row == 0 or stop == done + 1:
                        self.add(rows, done, error.reason)
                        done += 1
                    # Short runs follow a refusal, so that many bad rows cost only a few passes.
                    step = error.row or max(step // 2, 1)
                else:
                    done, step = stop, min(2 * step, most)
            if fault < len(rows):
                self.add(rows, fault, rows.faults[fault])
                done += 1

    def isolate_labelled(
        self, rows: Rows, work: Callable[[Rows], object], most: int | None = None
    ) -> None:
        """Do as `isolate` does, but give `work` the rows, and pass over those with no label."""
        assert rows.labels is not None
        if not (is_kept := arrays.is_valid(rows.labels).copy()).all():
            is_kept[list(rows.faults)] = True
            rows = rows[np.flatnonzero(is_kept)]
        whole = slice(0, len(rows))
        self.isolate(rows, lambda run: work(rows if run == whole else rows[run]), most)

    def add(self, rows: Rows, row: int, reason: str) -> None:
        self.hold(Reject(rows.source, tuple(rows.place(row).items()), reason, rows.raw(row)))

    def add_dict(self, source: str, line: int, record: Mapping[Any, Any], reason: str) -> None:
        self.hold(Reject(source, (("line", line),), reason, as_text(record)))

    def hold(self, reject: Reject) -> None:
        if not self.allowed:
            raise SourceError(f"{reject} ({Option('rejects')} sets bad records aside)") from None
        self.held.append(reject)
        self.count += 1
        self._characters += len(reject.reason) + len(reject.record)
        if self._characters > MOST_CHARACTERS:
            raise SourceError(
                f"the bad records are past the limit of {MOST_CHARACTERS >> 20} MB that one job "
                f"sets aside; mend their cause, or give fewer files. The first is {min(self.held)}"
            ) from None

    def __iadd__(self, other: Rejects) -> Rejects:
        for reject in other.held:
            self.hold(reject)
        return self

    def account_for(self, records: int, taken: int, notices: Notices) -> None:
        """Say what became of the records that were not taken: each was bad, or had no label."""
        if self.held:
            notices.add(SET_ASIDE, self.count, records=records, first=min(self.held))
        if unlabelled := records - taken - self.count:
            notices.add(UNLABELLED, unlabelled, records=records)

    def write(self, writer: RejectWriter, *, names_source: bool = False) -> None:
        """Write those that are held, in their order, and hold them no longer."""
        held, self.held, self._characters = self.held, [], 0
        _write(held, writer, names_source)

    def save(
        self,
        target: PathOrUri,
        kafka: Mapping[str, Any] | None = None,
        *,
        names_source: bool = False,
    ) -> None:
        """Write a whole file, in the order of the sources, with each record in it once."""
        self.held = sorted({reject[:2]: reject for reject in reversed(self.held)}.values())
        self.count = len(self.held)
        with RejectWriter(target, kafka=kafka) as writer:
            _write(self.held, writer, names_source)


def _write(rejects: list[Reject], writer: RejectWriter, names_source: bool) -> None:
    every_unit = sorted({unit for reject in rejects for unit, _ in reject.place})
    for source, group in itertools.groupby(rejects, lambda reject: reject.source):
        _, places, reasons, records = zip(*group, strict=True)
        numbers = np.array([[number for _, number in place] for place in places]).T.copy()
        columns = {unit: column for (unit, _), column in zip(places[0], numbers, strict=True)}
        if writer.delimiter and len(every_unit) > len(columns):  # One header serves all sources.
            columns = dict.fromkeys(every_unit, np.full(len(reasons), np.nan)) | columns
        writer.write_records(columns, reasons, records, source if names_source else None)
