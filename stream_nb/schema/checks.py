"""Tells when a source is unlike what its schema asks for, or what its model has learned."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.errors import SourceError, brief
from stream_nb.notices import Code, Notice, Notices
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.inference import MOST_CODES
from stream_nb.schema.labels import plain_spelling
from stream_nb.schema.names import instead_of
from stream_nb.schema.schema import Reading, Role

HASHED = Code(
    "hashed",
    "column {subject!r} is hashed, and is read as {reading}; if the model learned it as text, as "
    "`run` and `train` do from CSV, the answers are wrong until you pass {about[string]}",
)
MOSTLY_UNKNOWN = Code(
    "mostly unknown",
    "most values of column {subject!r}, such as {value!r}, are unknown to the model, and so are no "
    "evidence; it knows values such as {example!r}",
)
LATE_NUMBERS = Code(
    "late numbers",
    "column {subject!r} began as categories, but holds numbers; pass {remedy}, or else "
    "{about[categorical]}",
)
NO_COLUMN = Code("no column", "{message}")
NO_FEATURES = Code("no features", "{message}. The answers so far are the priors")
ABSENT = Code("absent features", "{source} lacks features that the model uses: {names!r}")

JUDGED_VALUES = 100  # A column is judged again and again, by so many.
_VALUES_OF_A_BATCH = 34
_FEWEST_VALUES = 20
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


class Checks:
    """Samples the categories that the executors have read, all through the source."""

    def __init__(self, catalog: Catalog, *, checks_names: bool = True) -> None:
        self._catalog, self._source = catalog, catalog.source
        self._checks_names, self._has_features, self._records = checks_names, False, 0
        self._samples: dict[Hashable, list[Any]] = {}
        self._judged: set[Hashable] = set()
        known = catalog.schema.known or {}
        self._categories = {name: keys for name, keys in known.items() if keys is not None}

    def check_names(self) -> None:
        """Refuse an option that names no column. In JSON the field may just not have come yet."""
        if not self._checks_names:
            return
        self._checks_names = False
        schema, present = self._catalog.schema, self._catalog.readings
        for name, wanted in schema.absent(present):
            column = schema.columns[name]
            is_learned = column.is_learned
            if is_learned and column.role != Role.LABEL:
                continue
            hint = instead_of(
                name, list(present), may_lack_header=self._source.delimiter is not None
            )
            message = f"{self._source.name} has no column for {wanted}; {hint}"
            # A model that has classes can still predict the records of a file with no label.
            if self._source.fixed_columns and (schema.is_scoring or not is_learned):
                raise SourceError(message)
            self._catalog.notices.add(NO_COLUMN, name, message=message)

    def require_features(self, *, even_words: bool = False) -> None:
        """A missing feature is skipped, so the wrong file would get the priors in silence."""
        schema, present = self._catalog.schema, self._catalog.readings
        if self._has_features or not (schema.known and schema.is_closed):
            return
        self._has_features = any(map(schema.known.__contains__, present))
        # A few documents may well hold none of the words, but a table names them all.
        is_certain = even_words or self._source.fixed_columns or not schema.takes_words
        if is_certain and not self._has_features:
            others = [
                name for name in present if name not in (schema.id, schema.label, schema.time)
            ]
            raise SourceError(lacks_every_feature(self._source.name, schema.known, others))

    def watch(self, features: Mapping[Hashable, Any] | SparseRecords, size: int) -> None:
        """Look at some records. Each column is an Arrow array or a list."""
        is_scoring = self._catalog.schema.is_scoring
        watched = self._categories if is_scoring else self._catalog.guessed_categories
        if isinstance(features, SparseRecords):
            features = dict(features.columns(features.places_of(watched)))
        for name in filter(watched.__contains__, features):
            sample = self._samples.setdefault(name, [])
            most = _VALUES_OF_A_BATCH if name in self._judged else JUDGED_VALUES
            sample += _spread(features[name], most)
            if len(sample) >= JUDGED_VALUES:
                self._judge(name)
        if is_scoring and not self._records and self._source.fixed_columns:
            self._tell_of_columns()
        if self._records < JUDGED_VALUES <= self._records + size:
            self._tell_of_no_features()
        self._records += size

    def _judge(self, name: Hashable) -> None:
        self._judged.add(name)
        notices, sample = self._catalog.notices, self._samples.pop(name)
        if not self._catalog.schema.is_scoring:
            self._require_categories(name, set(map(str, sample)))
        elif tell_of_unknown(notices, name, sample, self._categories[name], self._source.name):
            del self._categories[name]

    def _require_categories(self, name: Hashable, values: set[str]) -> None:
        """Numbers may follow a long run of a word such as "unknown". A stream must go on."""
        numbers = set(filter(_NUMBER.fullmatch, values))
        words = sorted(values - numbers)
        if sum("." in number for number in numbers) > MOST_CODES and len(words) <= 2:
            remedy = f"{Option('numeric', name)} {Option('missing', *words) if words else ''}"
            facts = {"remedy": remedy.strip()}
            if self._source.looks_ahead:
                raise SourceError(str(Notice(LATE_NUMBERS, name, self._source.name, facts)))
            self._catalog.notices.add(LATE_NUMBERS, name, self._source.name, remedy=facts["remedy"])

    def _tell_of_no_features(self) -> None:
        try:
            self.require_features(even_words=True)
        except SourceError as error:
            self._catalog.notices.add(NO_FEATURES, message=str(error))

    def _tell_of_columns(self) -> None:
        schema, readings, absent = self._catalog.schema, self._catalog.readings, []
        for name in schema.known or ():
            column, reading = schema.column(name), readings.get(self._catalog.current(name))
            if reading is None and column.role == Role.FEATURE and not column.is_word:
                absent.append(name)
            # CSV has no types, and buckets don't show which they learned.
            is_open = column.is_hashed and column.is_inferred and self._source.delimiter
            if is_open and reading in (Reading.NUMERIC, Reading.BOOLEAN):
                self._catalog.notices.add(HASHED, name, self._source.name, reading=reading)
        if absent:
            self._catalog.notices.add(ABSENT, source=self._source.name, names=absent)

    def finish(self) -> None:
        """Give the notices that were waiting for more records."""
        for name, sample in list(self._samples.items()):
            if name not in self._judged or len(sample) >= _FEWEST_VALUES:
                self._judge(name)
        if self._catalog.is_sampled:
            self.check_names()
            self.require_features()
            self._tell_of_no_features()
            self._tell_of_columns()


def lacks_every_feature(source: str, features: Collection[Hashable], names: Sequence[Any]) -> str:
    return (
        f"{source} has none of the model's features, {brief(list(features))}; "
        f"it has {brief(list(names))}. They are matched by name, not by position"
    )


def tell_of_unknown(
    notices: Notices,
    name: Hashable,
    values: Sequence[Hashable],
    known: Collection[Hashable],
    place: str = "",
) -> bool:
    """Tell if the model has not learned most of these values of a column, and say if so."""
    unknown = [value for value in values if value not in known]
    if 2 * len(unknown) <= len(values):
        return False
    spellings = {plain_spelling(value): value for value in known}
    value = next((value for value in unknown if plain_spelling(value) in spellings), unknown[0])
    example = spellings.get(plain_spelling(value), min(known, key=repr, default=None))
    notices.add(MOSTLY_UNKNOWN, name, place, value=value, example=example)
    return True


def _spread(values: pa.Array | list[Any], most: int) -> list[Hashable]:
    """Return some values that are not missing, from all over a batch, as it may be sorted."""
    if isinstance(values, pa.Array) and values.null_count:
        values = values.drop_null()
    count = min(len(values), most)
    if isinstance(values, list):
        values = [values[step * len(values) // count] for step in range(count)]
    else:
        places = np.arange(count) * len(values) // max(count, 1)
        values = arrays.to_list(values.take(arrays.from_numpy(places)))
    return [value for value in values if not isinstance(value, list)]
