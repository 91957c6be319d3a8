"""The batch executor, which reads a source's columns of cells as its schema says."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import MAX_COLUMNS
from stream_nb.cells.sparse_columns import SparseColumns
from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import SourceError, brief
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema import sparse
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.checks import Checks
from stream_nb.schema.converting import ARROW_TYPES, Cells, Converter, is_string_type
from stream_nb.schema.inference import SAMPLE_RECORDS, decimal_marks, infer
from stream_nb.schema.names import fold
from stream_nb.schema.schema import Column, Reading, Role
from stream_nb.schema.trials import age

# With more features than this, a batch of JSON has only those that its records do.
MOST_FILLED_IN = 256
# A known decimal mark and a delimiter that together leave the point in doubt.
_DOUBTFUL = (None, ";"), (",", ",")


class ReadBatch(NamedTuple):
    """Holds records that have been read. A part that the schema has no column for is None."""

    frame: pa.RecordBatch | SparseRecords
    labels: Any
    ids: Any
    times: np.ndarray | None
    weights: pa.Array | None
    label_times: np.ndarray | None


class BatchExecutor:
    """Chooses a reading from the sample, or else from a column's first value.

    So no reading depends on where the batches after the first are cut.
    """

    def __init__(self, catalog: Catalog, checks: Checks) -> None:
        self._catalog, self._checks, self._source = catalog, checks, catalog.source
        self.first_rows: dict[Hashable, int] = {}  # of the readings that the latest batch chose
        self._id_reading = Reading.EMPTY  # where the id is also a feature

    def read(self, given: Mapping[str, Cells], size: int, faults: dict[int, str]) -> ReadBatch:
        """Read a batch. A row that is refused stays in it, and its reason is added to `faults`."""
        catalog, schema, readings = self._catalog, self._catalog.schema, self._catalog.readings
        columns = self._renamed(given, faults)
        if self._source.fixed_columns:
            self._checks.check_names()
        first_rows = self.first_rows = self._choose_readings(columns) if size else {}
        if catalog.trials:
            self._try_readings(columns, size)
        nulls = cache(partial(pa.nulls, size))

        def array(name: Any) -> pa.Array:
            reading = readings.get(name, Reading.EMPTY)
            if name not in columns or reading not in ARROW_TYPES:
                return nulls(ARROW_TYPES.get(reading, pa.null()))
            cells = columns[name]
            if first_rows.get(name) and isinstance(cells, TextColumn):
                cells = cells.only(slice(first_rows[name], None))  # It was empty until then.
            return catalog.converter(name, faults).convert(cells, reading)

        times, label_times = (
            seconds_in(catalog, name, columns.get(name), size, faults)
            for name in (schema.time, schema.label_time)
        )
        labels = None if schema.label is None else array(schema.label)
        if schema.id in columns and schema.id in catalog.features:
            ids = self._ids_of_feature(columns[schema.id])
        else:
            ids = None if schema.id is None else arrays.decoded(array(schema.id))
        weights = array(schema.weight) if catalog.has_weights else None

        names = list(catalog.features)  # Sums depend on their order, so it is always the same.
        if len(names) > MOST_FILLED_IN and not self._source.fixed_columns:
            names = list(filter(set(columns).__contains__, names))
        seen: Mapping[Hashable, pa.Array] | SparseRecords
        if isinstance(columns, SparseColumns):
            seen = frame = sparse.converted(catalog, columns, names, first_rows, faults)
        else:
            values = {name: array(name) for name in names}
            frame = arrays.as_batch(values, size)
            seen = {name: values[name] for name in names if name in columns}
        if labels is not None and is_string_type(labels.type) and schema.label in columns:
            labels = catalog.labels.read_column(labels, columns[schema.label], faults)
        if size > len(faults):
            if self._source.fixed_columns or self._source.looks_ahead:
                self._checks.require_features()
            self._checks.watch(seen, size)
        return ReadBatch(frame, labels, ids, times, weights, label_times)

    def times_ahead(self, given: Mapping[str, Cells], size: int) -> np.ndarray:
        """Return only a batch's times, with NaN for a bad one. Nothing is settled by this."""
        times, catalog = np.full(size, np.nan), self._catalog
        converter, folded = catalog.converter(catalog.schema.time, {}), fold(catalog.schema.time)
        for written in given:
            if fold(written) == folded:
                seconds, _ = converter.seconds(given[written], catalog.dates)
                times = np.where(np.isfinite(seconds), seconds, times)
        return times

    def _ids_of_feature(self, cells: Cells) -> pa.Array:
        """An id is copied to the output as it is written, however the model reads it."""
        schema, column = self._catalog.schema, Column(Role.ID, is_key=True, composes_accents=False)
        converter = Converter(schema.id, replace(schema, columns={schema.id: column}), None, {})
        if self._id_reading == Reading.EMPTY and converter.has_value(cells).any():
            self._id_reading = infer(cells[:SAMPLE_RECORDS], column, schema)
        return arrays.decoded(converter.convert(cells, self._id_reading))

    def _renamed(
        self, given: Mapping[str, Cells], faults: dict[int, str]
    ) -> MutableMapping[Any, Cells]:
        if self._source.fixed_columns and len(given) > MAX_COLUMNS:
            raise SourceError(f"{self._source.name} has over the limit of {MAX_COLUMNS:,} columns")
        if self._catalog.is_full:
            self._catalog.make_room()
        ours = self._our_names(given)
        columns: MutableMapping[str, Cells] = {}
        if isinstance(given, SparseColumns):
            columns, repeats = given.renamed(ours[: len(given.listed)])
            for row, repeated in repeats.items():
                faults.setdefault(row, _twice(repeated))
            ours, given = ours[len(given.listed) :], given.dense
        for name, cells in zip(ours, given.values(), strict=True):
            if name in columns:  # Two spellings of a JSON field become one column.
                for row in np.flatnonzero(_both(columns[name], cells)).tolist():
                    faults.setdefault(row, _twice(name))
                cells = columns[name].filled_from(cells)
            if name is not None:
                columns[name] = cells
        return columns

    def _our_names(self, given: Mapping[str, Cells]) -> list[Any]:
        """Return our name for each of the batch's columns, or None for one that is passed over."""
        catalog, is_fixed, names = self._catalog, self._source.fixed_columns, list(given)
        ours = list(map(catalog.spelled.get, names))
        counts = [] if is_fixed else _counts(given)
        if None in ours:
            is_beside = partial(self._is_beside, given, cache(partial(_by_fold, names)))
            for place in [place for place, name in enumerate(ours) if name is None]:
                written = names[place]
                name = catalog.match(written, partial(is_beside, written))
                if is_fixed or catalog.is_due(name, counts[place]):
                    catalog.adopt(written, name)
                    ours[place] = name
                else:
                    catalog.pass_over(name, counts[place])
        catalog.count(ours, counts)
        return ours

    def _is_beside(
        self,
        given: Mapping[str, Cells],
        by_fold: Callable[[], dict[str, list[str]]],
        written: str,
        name: str,
    ) -> bool:
        """Say whether the source has another spelling of the name side by side with this one."""
        return any(
            self._source.fixed_columns
            or _both(given[written], given[other])[np.argmax(given[written].tags > 0)]
            for other in by_fold()[fold(written)]
            if other != written and self._catalog.spelled.get(other, other) == name
        )

    def _choose_readings(self, columns: Mapping[str, Cells]) -> dict[Hashable, int]:
        """Choose what can now be chosen. Returns the row from which each choice holds."""
        catalog, sample_size = self._catalog, 0
        if not catalog.is_sampled:
            catalog.is_sampled = True
            sample_size = SAMPLE_RECORDS if self._source.looks_ahead else 1
            self._choose_decimal(columns, sample_size)
        readings, empty = catalog.readings, Reading.EMPTY
        undecided = [name for name in columns if readings[name] is empty]
        choices: dict[str, tuple[int, Reading]] = {}
        dense = undecided
        if undecided and isinstance(columns, SparseColumns):
            dense = [name for name in undecided if name not in columns.listed]
            listed = list(filter(columns.listed.__contains__, undecided))
            choices = sparse.choices(catalog, columns, listed, sample_size)
        for name in dense:
            cells, has_value = columns[name], catalog.converter(name, {}).has_value
            # The first cell mostly settles it, without a pass over the rest.
            if (present := has_value(cells[:1]))[0] or (present := has_value(cells)).any():
                first = int(present.argmax())
                start = 0 if first < sample_size else first
                sample = cells[start : max(sample_size, first + 1)]
                choices[name] = start, catalog.infer(name, sample)
        chosen = [(*choices[name], name) for name in undecided if name in choices]
        # The sample's are in the source's order. That of the rest would depend on the batch.
        chosen.sort(key=lambda each: (each[0], each[2] if each[0] or not sample_size else ""))
        for start, reading, name in chosen:
            own = None if self._source.looks_ahead or name not in dense else columns[name]
            catalog.choose(name, reading, own.cell(start) if isinstance(own, TextColumn) else None)
        return {name: start for start, _, name in chosen}

    def _try_readings(self, columns: MutableMapping[Any, Cells], size: int) -> None:
        """Divide a column at the row that overrules its reading."""
        catalog = self._catalog
        for name in [name for name in catalog.trials if name in columns]:
            trial, cells, first = catalog.trials[name], columns[name], self.first_rows.get(name, 0)
            trial.records_left += first
            rows = np.flatnonzero(catalog.converter(name, {}).has_value(cells)).tolist()
            for row in rows:
                if row >= trial.records_left:
                    break
                if reading := trial.verdict(cells.cell(row)):
                    revised = catalog.revise(name, reading)
                    columns[name], columns[revised] = cells.only(slice(row)), cells
                    self.first_rows[revised] = row
                    break
        age(catalog.trials, size)

    def _choose_decimal(self, columns: Mapping[str, Cells], sample_size: int) -> None:
        """What a file proves comes before what the model remembers."""
        catalog, schema, delimiter = self._catalog, self._catalog.schema, self._source.delimiter
        if delimiter is None or schema.decimal is not None:
            return
        names = [name for name in columns if _may_be_quantity(schema.column(name))]
        proven, doubtful = decimal_marks(_samples(columns, names, sample_size), delimiter)
        if len(proven) == 1:
            (catalog.decimal,) = proven
        elif doubtful and len(columns) > 1 and (catalog.decimal, delimiter) in _DOUBTFUL:
            raise SourceError(
                f"{self._source.name} has numbers such as 1.234, where the point may mark "
                f"thousands; pass {Option('decimal', ',')} if it does, or else "
                f"{Option('decimal', '.')}"
            )


def seconds_in(
    catalog: Catalog, name: Hashable, cells: Cells | None, size: int, faults: dict[int, str]
) -> np.ndarray | None:
    """Read a column of times, if the schema names one, and note what they show of their form."""
    if cells is None or not size:
        return None if name is None else np.full(size, np.nan)
    times, catalog.dates = catalog.converter(name, faults).seconds(cells, catalog.dates)
    return times


def _may_be_quantity(column: Column) -> bool:
    return column.reading == Reading.NUMERIC or not (column.option or column.is_key)


def _samples(
    columns: Mapping[str, Cells], names: list[str], size: int
) -> Iterator[tuple[TextColumn, np.ndarray]]:
    """Yield the text in the first rows of these columns, with a number for each cell's column."""
    if isinstance(columns, SparseColumns):
        places = columns.places_among(names)
        cells = np.flatnonzero((places >= 0) & (columns.rows < size))
        yield columns.text[cells], places[cells]
        columns = columns.dense
    for column in map(columns.get, names):
        if isinstance(column, TextColumn):
            yield column[:size], np.zeros(min(size, len(column)), np.intp)


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), []).append(name)
    return spellings


def _counts(columns: Mapping[str, Cells]) -> list[int]:
    """Return how many records have each column. One that is only ever null has still been met."""
    if isinstance(columns, SparseColumns):
        listed = columns.counts[np.fromiter(columns.listed.values(), np.intp, len(columns.listed))]
        return [*np.maximum(listed, 1).tolist(), *_counts(columns.dense)]
    return [
        max(int(np.count_nonzero(cells.tags)), 1) if isinstance(cells, TextColumn) else 1
        for cells in columns.values()
    ]


def _both(one: TextColumn, other: TextColumn) -> np.ndarray:
    return (one.tags > 0) & (other.tags > 0)


def _twice(name: str) -> str:
    return f"the field {brief(name)} appears twice"
