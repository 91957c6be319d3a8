"""Applies a model's schema in its own methods, which take Python's values and frames."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import RecordError
from stream_nb.notices import Notices
from stream_nb.records import arrays
from stream_nb.records.nesting import flattened
from stream_nb.schema.catalog import Catalog, SourceTraits
from stream_nb.schema.fields import FeatureReader, Field, Fit, Slot, Unsettled, read_fields
from stream_nb.schema.inference import infer
from stream_nb.schema.names import fold, respelled
from stream_nb.schema.schema import (
    IGNORED,
    UNKNOWN,
    USUAL,
    WITH_VALUES,
    Column,
    Reading,
    Role,
    Schema,
)
from stream_nb.schema.values import ValueConverter, as_cells

_MOST_FIELDS = 100_000
_LONGEST_VALUE = 100


class MethodReader(FeatureReader):
    """Converts what the schema can, and leaves any other value for the model to take or refuse.

    It settles nothing, so predicting changes nothing and threads may share it.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema, self._catalog = schema, Catalog(schema, SourceTraits(), Notices(None))
        self._values = ValueConverter(self._catalog)
        self.has_work, self.weight = bool(schema.columns or schema.markers), schema.weight
        self._ignored = frozenset(schema.names(Role.IGNORED))
        self._by_fold = {fold(n): n for n, each in schema.columns.items() if not each.is_word}

    def _read_slowly(self, record: dict[Any, Any]) -> dict[Any, Any]:
        flat = flattened(record, self._ignored)
        if (read := read_fields(flat, self._fields)) is not None:
            return read[0]
        ours = self.respelled(flat)
        flat = {ours.get(name, name): value for name, value in flat.items()}
        read = read_fields(flat, {name: self.field(name) for name in flat})
        assert read is not None
        return read[0]

    def respelled(self, names: Collection[Hashable]) -> Mapping[Hashable, Hashable]:
        strangers = [name for name in names if name not in self._schema.columns]
        ours = filter(None, map(self._by_fold.get, map(fold, strangers)))
        return respelled(strangers, [name for name in ours if name not in names])

    def is_left_out(self, name: Hashable) -> bool:
        return self._schema.column(name).role != Role.FEATURE

    def changes(self, name: Hashable, value: Any) -> bool:
        """Say whether a column of values of this type could need converting."""
        return bool(self._values.markers) or not self.field(name).takes(value)

    def read_column(self, name: Hashable, values: pa.Array | np.ndarray) -> pa.Array | np.ndarray:
        """Convert an Arrow array, or an array of objects."""
        if isinstance(values, pa.Array):
            column, faults = self._schema.column(name), dict[int, str]()
            is_numbers = pa.types.is_floating(values.type) and column.reading == Reading.EMPTY
            if (reading := Reading.NUMERIC if is_numbers else column.reading) in WITH_VALUES:
                with contextlib.suppress(pa.ArrowException):
                    converter = self._catalog.converter(name, faults)
                    read = converter.convert(arrays.plain_array(values), reading)
                    if not faults:
                        return read
            values = values.to_pylist()
        return np.fromiter(map(self.field(name).read_any, values), object, len(values))

    def field(self, name: Hashable) -> Field:
        if (field := self._fields.get(name)) is not None:
            return field
        written, name = name, self._catalog.current(name)
        reading, markers = self._schema.column(name).reading, self._values.markers
        if self.is_left_out(name):
            field = Field(name, Slot.FEATURE, Fit.SKIPPED, markers, None)
        elif reading in WITH_VALUES:
            convert = partial(_or_as_given, partial(self._values.convert, name, reading))
            field = Field(name, Slot.FEATURE, self._values.fit(reading), markers, convert)
        else:
            field = Field(name, Slot.FEATURE, Fit.KEYS, markers, self._unless_marker)
        field.is_renamed = name is not written
        # Whether a stranger spells one of our names depends on what it comes with.
        if not self.respelled([written]):
            if len(self._fields) >= _MOST_FIELDS:
                self._fields.clear()
            self._fields[written] = field
        return field

    def _unless_marker(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            raise Unsettled
        is_marker = self._values.is_marker(value.item() if isinstance(value, np.generic) else value)
        return None if is_marker else value


def _or_as_given(convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return convert(value)
    except RecordError:
        return value


def new_column(firsts: pa.Array | Sequence[Any], takes_numbers: bool) -> Column | None:
    """Return how a model is to read a new feature, unless it can take the values as they are.

    `firsts` are the feature's first values, or a frame's categorical as an Arrow array.
    """
    if isinstance(firsts, pa.Array):
        reading = infer(firsts, UNKNOWN, USUAL)
        return Column(reading=reading) if reading == Reading.CATEGORY else None
    if not firsts or not all(isinstance(first, str) for first in firsts):
        return None
    reading = _infer_texts(*(first[:_LONGEST_VALUE] for first in firsts))
    if reading == Reading.TIMESTAMP:
        return IGNORED
    is_numbers = takes_numbers and reading in (Reading.NUMERIC, Reading.ROW_NUMBER)
    return Column(reading=Reading.NUMERIC) if is_numbers else None


@lru_cache(256)
def _infer_texts(*texts: str) -> Reading:
    return infer(as_cells(texts), UNKNOWN, USUAL)
