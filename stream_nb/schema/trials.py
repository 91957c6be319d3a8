"""Lets a column's later values overrule its first, where a source cannot be read ahead.

What a model has learned under one reading cannot be turned into another. So the column goes on as
a new feature, with a `revised_name`, and the old one gets no more values.
"""

from __future__ import annotations

import re
from collections.abc import Hashable

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import Cell, Literals, TextColumn
from stream_nb.schema.inference import MOST_CODES, NUMBERS, SAMPLE_RECORDS, infer
from stream_nb.schema.schema import UNKNOWN, Reading, Schema

MOST_TRIALS = 100  # at a time, since each one costs some Python for every record
REVISED_READINGS = Reading.NUMERIC, Reading.CATEGORY

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def revised_name(name: Hashable, reading: Reading) -> str:
    return f"{name} (read as {reading!s})"


class Trial:
    """Infers a column's reading again whenever a new value could change it.

    Numbers may prove to be codes, and codes in quotes may prove to be numbers. The trial is over
    when a file's sample would be.
    """

    def __init__(self, reading: Reading, schema: Schema, decimal: str | None = None) -> None:
        self._reading, self._schema, self._decimal = reading, schema, decimal
        self._cells: list[Cell] = []
        self._harmless: dict[Cell, Cell] = {}  # which need no second look, nor a second copy
        self.records_left = SAMPLE_RECORDS

    @staticmethod
    def is_due(reading: Reading, first: Cell) -> bool:
        """Say whether this first value leaves its reading in doubt."""
        if reading == Reading.NUMERIC:
            return first[0].isdecimal()
        return reading == Reading.CATEGORY and first[1] == Tag.STRING and not is_word(first)

    def verdict(self, cell: Cell) -> Reading | None:
        """Take the next value, and return the reading that has to replace the first, if any."""
        is_numeric = self._reading == Reading.NUMERIC
        is_plain = is_numeric and _PLAIN_NUMBER.fullmatch(cell[0])
        if self.records_left > 0 and not is_plain and cell not in self._harmless:
            if not is_word(cell):
                self._harmless[cell] = cell
            elif not is_numeric:
                self.records_left = 0
                return None
            sample = TextColumn.of([*self._cells, cell])
            reading = infer(sample, UNKNOWN, self._schema, self._decimal)
            if reading != self._reading and reading in REVISED_READINGS:
                self._harmless.pop(cell, None)  # Its record may yet be taken back.
                return reading
            if not is_numeric and len(self._harmless) > 2 * MOST_CODES:
                self.records_left = 0
        self._cells.append(self._harmless.get(cell, cell))
        return None


def age(trials: dict[Hashable, Trial], records: int) -> None:
    """Count some records, and close the trials that are over."""
    for name, trial in list(trials.items()):
        trial.records_left -= records
        if trial.records_left <= 0:
            del trials[name]


def is_word(cell: Cell) -> bool:
    """Say whether a value is neither a number nor a hole among numbers."""
    if _PLAIN_NUMBER.fullmatch(cell[0]):
        return False
    literals = Literals(TextColumn.of([cell]), None, None)
    return bool(literals.has_value[0] and not literals.where(*NUMBERS)[0])
