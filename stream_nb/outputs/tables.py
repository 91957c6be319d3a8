"""Writes predictions as a Parquet or an Arrow file, with typed columns."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa

from stream_nb.errors import SourceError, brief
from stream_nb.location import Location
from stream_nb.metrics import Answers
from stream_nb.metrics.decision import top_places
from stream_nb.metrics.labels import label_text
from stream_nb.options import Option
from stream_nb.outputs.kept import Kept
from stream_nb.outputs.writers import Form, class_names, ids_of, probabilities_at
from stream_nb.records import arrays
from stream_nb.sources import Rows

MARK = b"stream_nb.predictions"  # in the schema's metadata, by which an earlier output is known
_SUFFIXES = (".parquet", ".arrow", ".feather")
_LEAST_GROUP_ROWS = 1 << 15
_MOST_GROUP_BATCHES = 64
_MOST_HELD_BYTES = 32 << 20


def is_table(target: Location) -> bool:
    return not target.is_stream and os.path.splitext(target.path)[1].lower() in _SUFFIXES


def holds_predictions(target: Location) -> bool:
    import pyarrow.parquet as pq

    for read in pq.read_schema, lambda file: pa.ipc.open_file(file).schema:
        with suppress(pa.ArrowException, OSError):
            return MARK in (target.read(read).metadata or {})
    return False


def parquet_settings(table: pa.Table) -> dict[str, Any]:
    """Probabilities neither repeat nor shrink, and trying them would double the time to write."""
    others = [name for name in table.schema.names if not name.startswith(("P(", "probability"))]
    coded = [name for name in others if not pa.types.is_floating(table[name].type)]
    return {
        "use_dictionary": coded,
        "compression": dict.fromkeys(others, "snappy"),
        "write_statistics": others,
    }


class TableWriter:
    """Its columns are those of CSV. Any thread may `prepare` a batch, and one then appends it.

    The first batch settles each type that `types` does not give. Where a later one does not fit,
    this puts a wider type in `types` before it raises, so that a new writer may get further.
    """

    def __init__(
        self,
        target: Location,
        file: BinaryIO,
        labels: list[Hashable],
        form: Form,
        types: dict[str, pa.DataType],
    ) -> None:
        self._is_parquet, self._file = target.path.lower().endswith(".parquet"), file
        self._labels, self._names, self._form = labels, class_names(labels), form
        self._types, classes = types, arrays.from_keys(labels)
        is_typed = isinstance(classes, pa.Array)
        self._classes = classes if is_typed else arrays.from_strings(list(map(label_text, labels)))
        self._schema: pa.Schema | None = None
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []
        self._held_rows = self._held_bytes = 0

    def prepare(
        self, rows: Rows, answers: Answers, explanations: Sequence[Any] | None
    ) -> tuple[dict[str, Kept], int]:
        """Return the columns of the rows, and their size in bytes."""
        columns = {} if (ids := ids_of(rows)) is None else {"id": Kept(ids)}
        columns |= {name: Kept.of(rows, name, self._form.strings) for name in self._form.keep}
        columns |= self._answered(answers, explanations)
        return columns, sum(column.values.nbytes for column in columns.values())

    def _answered(self, answers: Answers, explanations: Sequence[Any] | None) -> dict[str, Kept]:
        _, probabilities, decided = answers
        top, columns = self._form.top, {}

        def add(label: str, probability: str, places: np.ndarray) -> None:
            columns[label] = arrays.take(self._classes, places)
            chosen = probabilities_at(probabilities, places)
            columns[probability] = arrays.from_numpy(chosen, places >= 0)

        add("prediction", "probability", decided)
        if top is None:
            for name, column in zip(self._names, probabilities.T, strict=True):
                columns[f"P({name})"] = arrays.from_numpy(column)
        else:
            for rank, places in enumerate(top_places(probabilities, decided, top).T, 1):
                add(f"class_{rank}", f"probability_{rank}", places)
        if explanations is not None:
            columns["explanation"] = arrays.from_strings(list(map(json.dumps, explanations)))
        return {name: Kept(values) for name, values in columns.items()}

    def append(self, columns: dict[str, Kept], source: str) -> None:
        if self._schema is None:
            types = {name: column.type() for name, column in columns.items()} | self._types
            # A column that cannot be null is quicker to write.
            full = {f"P({name})" for name in self._names if self._form.top is None}
            fields = [pa.field(name, kind, name not in full) for name, kind in types.items()]
            self._schema = pa.schema(fields, {MARK: b""})
        typed = [columns[field.name].as_type(field.type) for field in self._schema]
        if unfit := [field for field, own in zip(self._schema, typed, strict=True) if own is None]:
            self._types |= {field.name: columns[field.name].wider(field.type) for field in unfit}
            name, kind = unfit[0].name, unfit[0].type
            name = self._form.id if name == "id" and self._form.id else name
            raise SourceError(
                f"column {brief(name)} of {source} has values that are not {kind}, as the first "
                f"were; pass {Option('string', name)} to write it as text"
            )
        batch = pa.RecordBatch.from_arrays(typed, schema=self._schema)
        self._held.append(batch)
        self._held_rows += len(batch)
        self._held_bytes += batch.nbytes
        if self._held_rows >= _LEAST_GROUP_ROWS or self._held_bytes >= _MOST_HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        table = pa.Table.from_batches(self._held, self._schema)
        if len(self._held) > _MOST_GROUP_BATCHES:  # An iterator gives one for each record.
            table = table.combine_chunks()
        self._held, self._held_rows, self._held_bytes = [], 0, 0
        if self._writer is None and self._is_parquet:
            import pyarrow.parquet as pq

            self._writer = pq.ParquetWriter(self._file, table.schema, **parquet_settings(table))
        elif self._writer is None:
            self._writer = pa.ipc.new_file(self._file, table.schema)
        if len(table):
            self._writer.write_table(table)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            with suppress(AttributeError, OSError, pa.ArrowException):
                self._writer.close()
            return
        if self._schema is None:
            form, none = self._form, np.empty(0, np.int32)
            names = ["id", *form.keep] if form.id else form.keep
            answers = Answers(self._labels, np.empty((0, len(self._labels))), none)
            own = self._answered(answers, [] if form.explains else None)
            self.append(dict.fromkeys(names, Kept(pa.nulls(0))) | own, "")
        self._flush()
        self._writer.close()
