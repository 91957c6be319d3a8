"""Writes predictions, and rejected records, as JSON Lines or CSV."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.location import Location, PathOrUri, Topic
from stream_nb.metrics import Answers
from stream_nb.metrics.decision import top_labels, top_places
from stream_nb.metrics.labels import label_text
from stream_nb.options import Option
from stream_nb.outputs import lines
from stream_nb.outputs.kafka import KafkaSink
from stream_nb.outputs.kept import Kept
from stream_nb.outputs.sinks import FileSink, Keys, PipeSink, Sink
from stream_nb.records import arrays
from stream_nb.sources import Position, Rows

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_UNWRITABLE = (".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".gz", ".zip")
# The names on the first line of each kind of output, by which an earlier one is known.
_PLACE = "((line|row|partition|offset),)*"
PREDICTION_FIELDS = re.compile(
    rf"{_PLACE}(id,)?prediction,probabilit(y|ies)"
    r"(,class_\d+,probability_\d+)*(,P\(.*|,explanation)?"
)
REJECT_FIELDS = re.compile(f"(file,)?{_PLACE}reason,record")
Prepared = tuple[list[str], pa.Array, Keys]  # the names of the fields, the lines and their keys
_to_json = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False).encode


_OWN_COLUMN = re.compile(r"prediction|probabilit(y|ies)|(class|probability)_\d+|P\(.*\)")


@dataclass(frozen=True)
class Form:
    """A form says which columns an output of predictions has."""

    id: str | None = None  # the source's column that is written as "id"
    top: int | None = None  # limits each line to the likeliest classes
    classes: Sequence[str] = ()  # These get a column each in CSV, and so must not change.
    explains: bool = False
    keep: Sequence[str] = ()
    strings: Sequence[str] = ()  # the kept columns that stay text, whatever they spell

    def __post_init__(self) -> None:
        taken = {"id": self.id is not None, "explanation": self.explains}
        for name in self.keep:
            if taken.get(name) or _OWN_COLUMN.fullmatch(name):
                raise ValueError(f"{Option('keep', name)} names a column that the output has")


def delimiter_of(target: Location) -> str | None:
    """The delimiter that a file's name calls for, or None for JSON Lines."""
    suffix = "" if target.is_stream else os.path.splitext(target.path)[1].lower()
    if suffix in _UNWRITABLE:
        raise ValueError(f"{target}: this is written as .jsonl, .csv or .tsv, not as {suffix}")
    return _DELIMITERS.get(suffix)


def _open_sink(
    target: Location, position: Position | None, kafka: Mapping[str, Any] | None
) -> Sink:
    if isinstance(target, Topic):
        return KafkaSink(target.path, kafka or {})
    return PipeSink(target.path) if target.is_stream else FileSink(target, position)


class Writer:
    """Writes to a path, to "-" for standard output, or to kafka://HOST:PORT/TOPIC.

    A .csv or .tsv file gets that format, and anything else JSON Lines. `position` is that of
    an earlier writer, whose file is then continued from there. `file` is the target, already open.
    """

    def __init__(
        self,
        target: PathOrUri,
        *,
        position: Position | None = None,
        kafka: Mapping[str, Any] | None = None,
        file: BinaryIO | None = None,
    ) -> None:
        self.target = Location.parse(target, stores=False)
        self.delimiter = delimiter_of(self.target)
        path = self.target.path
        self.sink = PipeSink(path, file) if file else _open_sink(self.target, position, kafka)
        self._needs_header = self.sink.is_new

    def _lines(self, fields: dict[str, pa.Array]) -> pa.Array:
        """Join columns that are already in this writer's format."""
        if self.delimiter is None:
            return lines.json_lines(fields)
        return lines.csv_lines(list(fields.values()), self.delimiter)

    def _write(self, names: Iterable[str], joined: pa.Array, keys: Keys = None) -> None:
        if self.delimiter is not None:
            self._write_header(names)
        self.sink.write(joined, keys)

    def _write_one(self, fields: dict[str, Any]) -> None:
        """Write one line, from plain values."""
        if self.delimiter is None:
            line = _to_json(fields)
        else:
            self._write_header(fields)
            line = self.delimiter.join(map(lines.csv_cell, fields.values()))
        self.sink.write_bytes(f"{line}\n".encode(errors="replace"), fields.get("id"))

    def _write_header(self, names: Iterable[str]) -> None:
        if self._needs_header:
            self._needs_header = False
            self._write_one({name: name for name in names})

    def _cells(self, values: pa.Array) -> pa.Array:
        return lines.csv_cells(values) if self.delimiter else lines.json_values(values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.sink.sync()
        finally:
            self.sink.close()


class PredictionWriter(Writer):
    """Any thread may `prepare` a batch's lines, and one then appends them."""

    def __init__(self, target: PathOrUri, form: Form, **arguments: Any) -> None:
        super().__init__(target, **arguments)
        self._form, self._top = form, form.top
        self._has_places = isinstance(self.target, Topic)
        self._labels: list[Hashable] = []
        self._names: list[str] = []
        self._json_keys: list[str] = []

    def write(
        self,
        rows: Rows,
        events: np.ndarray,
        answers: Answers,
        explanations: Sequence[Any] | None = None,
    ) -> None:
        """Write a line for the rows at `events`. CSV shows an explanation's string as it is."""
        if len(events):
            rows = rows if len(events) == len(rows) else rows[events]
            self._write(*self.prepare(rows, answers, explanations)[0])

    def append(self, prepared: Prepared, source: str) -> None:
        self._write(*prepared)

    def prepare(
        self, rows: Rows, answers: Answers, explanations: Sequence[Any] | None
    ) -> tuple[Prepared, int]:
        """Return the lines of the rows, and their size in bytes."""
        labels, probabilities, decided = answers
        fields, places = {}, rows.places
        if self._has_places or "offset" in places:
            fields = {unit: lines.numbers(at) for unit, at in places.items()}
        if (ids := ids_of(rows)) is not None:
            fields["id"] = self._cells(ids)
        for name in self._form.keep:
            kept = Kept.of(rows, name, self._form.strings)
            fields[name] = kept.as_csv() if self.delimiter else kept.as_json()
        spell = lines.csv_cell if self.delimiter else _to_json
        cells = arrays.from_strings(list(map(spell, labels)))
        fields["prediction"] = arrays.take(cells, decided)
        names = self._names_of(labels)
        if self.delimiter is not None:
            fields["probability"] = lines.numbers(probabilities_at(probabilities, decided))
        if self._top is not None:
            fields |= self._likeliest(cells, names, answers)
        elif self.delimiter is None:
            fields["probabilities"] = _json_probabilities(names, probabilities)
        elif self._form.classes:
            fields |= {
                f"P({n})": lines.numbers(p) for n, p in zip(names, probabilities.T, strict=True)
            }
        if explanations is not None:
            texts = arrays.from_strings([spell(explanation) for explanation in explanations])
            fields["explanation"] = texts
        joined = self._lines(fields)
        return (list(fields), joined, ids if rows.keys is None else rows.keys), joined.nbytes

    def _likeliest(self, cells: pa.Array, names: list[str], answers: Answers) -> dict[str, Any]:
        probabilities = answers.probabilities
        order = top_places(probabilities, answers.decided, self._top or 0)
        keys = arrays.from_strings([f",{_to_json(name)}:" for name in names])
        fields: dict[str, pa.Array] = {}
        entries = []
        for rank in range(self._top or 0):
            places = order[:, rank] if rank < len(names) else np.full(len(order), -1)
            chosen = probabilities_at(probabilities, places)
            known, numbers = np.where(chosen == chosen, places, -1), lines.numbers(chosen)
            fields[f"class_{rank + 1}"] = arrays.take(cells, known)
            fields[f"probability_{rank + 1}"] = numbers
            entries.append((arrays.take(keys, known), numbers))
        return fields if self.delimiter else {"probabilities": _json_object(entries, len(order))}

    def write_one(
        self,
        line: int,
        key: Hashable,
        label: Hashable,
        probabilities: dict[Hashable, float],
        explanation: Any = None,
    ) -> None:
        """The same line as `write` gives, for a record that is answered by itself."""
        fields: dict[str, Any] = {"line": line} if self._has_places else {}
        if self._form.id is not None:
            fields["id"] = key
        fields["prediction"] = label
        labels = list(probabilities)
        names = self._names_of(labels)
        numbers = [p if 0 < p < 1 else int(p) for p in probabilities.values()]
        shown: Sequence[int] = range(len(labels))
        if self._top is not None:
            shown = list(map(labels.index, top_labels(probabilities, label, self._top)))
        if self.delimiter is None:
            # With one call of the JSON encoder, a `run` over dicts takes about 15% more CPU.
            keys, text = self._json_keys, "{"
            for name, value in fields.items():
                text += f'"{name}":{value if type(value) is int else _to_json(value)},'
            entries = ",".join([keys[place] + repr(numbers[place]) for place in shown])
            end = "" if explanation is None else f',"explanation":{_to_json(explanation)}'
            text = f'{text}"probabilities":{{{entries}}}{end}}}\n'
            return self.sink.write_bytes(text.encode(), fields.get("id"))
        fields["probability"] = None if label is None else numbers[labels.index(label)]
        for rank in range(self._top or 0):
            is_known = rank < len(shown)
            fields[f"class_{rank + 1}"] = labels[shown[rank]] if is_known else None
            fields[f"probability_{rank + 1}"] = numbers[shown[rank]] if is_known else None
        if self._form.classes and self._top is None:
            fields |= {f"P({name})": number for name, number in zip(names, numbers, strict=True)}
        if explanation is not None:
            fields["explanation"] = explanation
        self._write_one(fields)

    def _names_of(self, labels: list[Hashable]) -> list[str]:
        if labels != self._labels:
            names = self._names = class_names(labels)
            self._json_keys = [f"{_to_json(name)}:" for name in names]
            self._labels = labels
        return self._names


class RejectWriter(Writer):
    def write_records(
        self,
        places: Mapping[str, np.ndarray],
        reasons: Sequence[str],
        records: Sequence[str],
        file: str | None = None,
    ) -> None:
        def cells(texts: Sequence[str]) -> pa.Array:
            return self._cells(arrays.from_strings(texts))

        fields = {} if file is None else {"file": cells([file] * len(reasons))}
        fields |= {unit: lines.numbers(at) for unit, at in places.items()}
        fields |= {"reason": cells(reasons), "record": cells(records)}
        self._write(fields, self._lines(fields))


def class_names(labels: list[Hashable]) -> list[str]:
    names = list(map(label_text, labels))
    if len(set(names)) < len(names):
        raise ValueError("two classes, such as 7 and '7', would have the same name in the output")
    return names


def ids_of(rows: Rows) -> pa.Array | None:
    if isinstance(rows.ids, np.ndarray):  # They are of several types, or of one that Arrow lacks.
        return arrays.from_keys([None if key is None else label_text(key) for key in rows.ids])
    return rows.ids


def probabilities_at(probabilities: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each row's probability at its place, and NaN where it has none."""
    chosen, made = np.full(len(places), np.nan), np.flatnonzero(places >= 0)
    chosen[made] = probabilities[made, places[made]]
    return chosen


def _json_probabilities(names: list[str], probabilities: np.ndarray) -> list[str | pa.Array]:
    entries = [
        (f",{_to_json(name)}:", lines.numbers(column))
        for name, column in zip(names, probabilities.T, strict=True)
    ]
    if entries and not any(numbers.null_count for _, numbers in entries):
        first, *rest = chain.from_iterable(entries)
        return ["{" + first[1:], *rest, "}"]
    return _json_object(entries, len(probabilities))


def _json_object(entries: Sequence[tuple[Any, pa.Array]], size: int) -> list[str | pa.Array]:
    """The parts of an object that leaves out each entry with a null, as of an unknown class."""
    known = [lines.concatenated(*entry, nulls=None) for entry in entries]
    joined = lines.concatenated(arrays.from_offsets(np.zeros(size + 1, np.int32), b""), *known)
    return ["{", pc.ascii_ltrim(joined, ","), "}"]
