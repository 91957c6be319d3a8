"""Bad records, gathered by the workers and written by the driver."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stream_nb.errors import SourceError
from stream_nb.location import Location
from stream_nb.outputs.writers import RejectWriter
from stream_nb.sources import Rows

MOST_CHARACTERS = 1 << 28


@dataclass(frozen=True)
class _Group:
    """The bad records of one batch."""

    file: str
    places: dict[str, np.ndarray]
    reasons: list[str]
    records: list[str]

    @property
    def numbers(self) -> np.ndarray:
        return next(iter(self.places.values()))


class Rejects:
    def __init__(self) -> None:
        self._groups: list[_Group] = []
        self._characters = 0

    def __len__(self) -> int:
        return sum(len(group.reasons) for group in self._groups)

    def add(self, file: str, rows: Rows, reasons: Mapping[int, str]) -> None:
        indices = sorted(reasons)
        if indices:
            places = {unit: numbers[indices] for unit, numbers in rows.places.items()}
            texts = [reasons[row] for row in indices], list(map(rows.raw, indices))
            self._extend([_Group(file, places, *texts)], sum(map(len, texts[0] + texts[1])))

    def __iadd__(self, other: Rejects) -> Rejects:
        self._extend(other._groups, other._characters)
        return self

    def _extend(self, groups: list[_Group], characters: int) -> None:
        self._groups += groups
        self._characters += characters
        if self._characters > MOST_CHARACTERS:
            raise SourceError(
                f"the bad records are past the limit of {MOST_CHARACTERS >> 20} MB that one job "
                f"sets aside; mend their cause, or train fewer files at a time. {self.example}"
            )

    @property
    def example(self) -> str:
        group = self._in_order()[0]
        where = ", ".join(f"{unit} {numbers[0]}" for unit, numbers in group.places.items())
        return f"The first is {group.file}, {where}: {group.reasons[0]}"

    def numbers(self) -> dict[str, np.ndarray]:
        """The lines or rows of each file."""
        by_file: dict[str, list[np.ndarray]] = {}
        for group in self._groups:
            by_file.setdefault(group.file, []).append(group.numbers)
        return {file: np.concatenate(parts) for file, parts in by_file.items()}

    def _in_order(self) -> list[_Group]:
        return sorted(self._groups, key=lambda group: (group.file, group.numbers[0]))

    def write(self, target: Location) -> None:
        units = sorted({unit for group in self._groups for unit in group.places})
        with RejectWriter(target) as writer:
            for group in self._in_order():
                places = group.places
                if writer.delimiter:  # One header has to serve both lines and rows.
                    places = dict.fromkeys(units, np.full(len(group.reasons), np.nan)) | places
                writer.write_records(places, group.reasons, group.records, group.file)
