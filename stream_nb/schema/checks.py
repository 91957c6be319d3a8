"""Tells when a source is unlike what its schema asks for, or a column unlike its reading."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import SourceError, brief
from stream_nb.notices import Code
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.records.sparse_records import SparseRecords
from stream_nb.schema.catalog import Catalog
from stream_nb.schema.converting import Cells, is_list_type, is_string_type
from stream_nb.schema.inference import NUMBER_LIKE
from stream_nb.schema.names import Patterns, fold, instead_of
from stream_nb.schema.schema import Origin, Reading, Role
from stream_nb.schema.spellings import tell_of_spellings, tell_of_unknown
from stream_nb.schema.times import DateForm

TIMESTAMPS = Code(
    "timestamps",
    "column {subject!r} holds timestamps and is left out; pass {about[ignore]} to confirm that, "
    "{clock}or {about[categorical]}",
)
LISTS = Code(
    "lists",
    "column {subject!r} holds lists and is left out; pass {about[text]} to learn from their items",
)
OTHER_TYPE = Code("other type", "column {subject!r} is left out, since its type is {type!r}")
IDS = Code(
    "ids", "column {subject!r} looks like an id; if its values never recur, pass {about[ignore]}"
)
NUMBERS = Code(
    "numbers as categories",
    "column {subject!r} {cause} and is read as categories; pass {about[categorical]} to confirm "
    "that, or {remedy}",
)
MANY_LABELS = Code(
    "many labels",
    "column {subject!r} is the label, but most of its values differ: each becomes a class of its "
    "own",
)
HASHED = Code(
    "hashed",
    "column {subject!r} is hashed, and is read as {reading}; if the model learned it as text, as "
    "`run` and `train` do from CSV, the answers are wrong until you pass {about[string]}",
)
NO_COLUMN = Code("no column", "{message}")
NO_FEATURES = Code("no features", "{message}. The answers so far are the priors")
ABSENT = Code("absent features", "{source} lacks features that the model uses: {names!r}")

WATCHED_VALUES = 500  # A column that is being learned is judged by its first values.
_JUDGED_VALUES = 100  # One that is being scored is judged again and again, by so many.
_VALUES_OF_A_BATCH = 34
_FEWEST_VALUES = 20
_MOST_WATCHED_COLUMNS = 2000
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_ID_NAME = re.compile(r"(^|[_.])(id|uuid|index|key)$|^unnamed")


class Checks:
    """Samples the values that the executors have read. Only a wrong source is refused."""

    def __init__(self, catalog: Catalog, *, checks_names: bool = True) -> None:
        self._catalog, self._source = catalog, catalog.source
        self._checks_names, self._has_features, self._records = checks_names, False, 0
        self._samples: dict[Hashable, list[Any]] = {}
        self._judged: set[Hashable] = set()
        self._misread: set[Hashable] = set()
        self.key_counts: list[int] = []  # the model's, when its keys were last judged
        known = catalog.schema.known or {}
        self._categories = {name: keys for name, keys in known.items() if keys is not None}

    def _tell(self, code: Code, name: Hashable, **facts: Any) -> None:
        self._misread.add(name)
        self._catalog.notices.add(code, name, self._source.name, **facts)

    def check_names(self) -> None:
        """Refuse an option that names no column. In JSON the field may just not have come yet."""
        if not self._checks_names:
            return
        self._checks_names = False
        schema, present = self._catalog.schema, self._catalog.readings
        for name, wanted in schema.wanted().items():
            column = schema.columns[name]
            is_learned = column.is_learned
            if name in present or (is_learned and column.role != Role.LABEL):
                continue
            if column.role == Role.IGNORED and any(map(Patterns([name]).match, present)):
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

    def tell_left_out(self, name: Hashable, reading: Reading, sample: Cells) -> None:
        if self._catalog.schema.is_scoring or not self._catalog.schema.column(name).is_inferred:
            return
        kind = None if isinstance(sample, TextColumn) else sample.type
        if reading == Reading.TIMESTAMP:
            self._tell(TIMESTAMPS, name, clock=_as_clock(name, sample))
        elif kind is None or (is_list_type(kind) and _is_token_type(kind.value_type)):
            self._tell(LISTS, name)
        else:
            self._tell(OTHER_TYPE, name, type=str(kind))

    def watch(
        self, features: Mapping[Hashable, Any] | SparseRecords, labels: Any, size: int
    ) -> None:
        """Look at some records. Each column is an Arrow array or a list."""
        schema = self._catalog.schema
        names = features.names if isinstance(features, SparseRecords) else features
        wanted = self._categories if schema.is_scoring else self._unjudged(names)
        if isinstance(features, SparseRecords):
            features = dict(features.columns(features.places_of(wanted)))
        for name in filter(wanted.__contains__, features):
            (self._sample_scored if schema.is_scoring else self._sample)(name, features[name])
        if schema.is_scoring:
            self._count_scored(size)
        elif labels is not None and not schema.column(schema.label).is_learned:
            self._sample(schema.label, labels)

    def _unjudged(self, names: Collection[Hashable]) -> Collection[Hashable]:
        """Return the columns that still need values, at a cost that follows their number."""
        if room := max(_MOST_WATCHED_COLUMNS - len(self._samples) - len(self._judged), 0):
            fresh = set(names).difference(self._samples, self._judged)
            for name in islice(filter(fresh.__contains__, names), room):
                column = self._catalog.schema.column(name)
                if column.is_inferred and not column.is_learned:
                    self._samples[name] = []
                else:
                    self._judged.add(name)
        return self._samples.keys() - [self._catalog.schema.label]

    def _sample(self, name: Hashable, values: pa.Array | Sequence[Any]) -> None:
        if name in self._judged:
            return
        sample = self._samples.setdefault(name, [])
        fresh = _present(values, WATCHED_VALUES - len(sample))
        sample += [value[:200] if isinstance(value, str) else value for value in fresh]
        is_quantity = name in self._catalog.features and isinstance(next(iter(sample), 0), float)
        if len(sample) == WATCHED_VALUES or (is_quantity and not _may_be_ids(name, sample[-4:])):
            self._judge(name)

    def _judge(self, name: Hashable) -> None:
        values = self._samples.pop(name)
        self._judged.add(name)
        texts = [value for value in values if isinstance(value, str)]
        distinct, is_label = set(texts), name == self._catalog.schema.label
        if is_label:
            if 5 * _FEWEST_VALUES <= len(values) < 2 * len(set(values)):
                self._tell(MANY_LABELS, name)
        elif self._catalog.readings.get(name) == Reading.NUMERIC:
            if len(values) >= _FEWEST_VALUES and _may_be_ids(name, values):
                self._tell(IDS, name)
        elif not self._tell_of_numbers(name, distinct) and len(texts) >= _FEWEST_VALUES:
            is_wordy = sum(len(text.split()) for text in texts) >= 3 * len(texts)
            if not is_wordy and len(distinct) > 0.95 * len(texts):
                self._tell(IDS, name)
        if name not in self._misread:
            subject = None if is_label else name
            tell_of_spellings(self._catalog.notices, subject, distinct, self._source.name)

    def judge_learned(self, name: Hashable, keys: Collection[Hashable]) -> None:
        """Judge the categories that a model has of a column, or with no name its labels.

        They show what came after the sample, as when numbers follow a long run of "unknown".
        """
        if name in self._samples:
            return
        origin = self._catalog.schema.column(name).origin
        if name in self._catalog.features and origin in (Origin.VALUES, Origin.OTHER_SOURCE):
            self._tell_of_numbers(name, {key for key in keys if isinstance(key, str)})
        if name is None or name not in self._misread:  # What is misread has odd spellings too.
            tell_of_spellings(self._catalog.notices, name, keys, self._source.name)

    def _tell_of_numbers(self, name: Hashable, distinct: set[str]) -> bool:
        numbers = sorted(filter(NUMBER_LIKE.fullmatch, distinct))
        if 2 * len(numbers) <= len(distinct):
            return False
        words = sorted(distinct.difference(numbers) - {""})
        if padded := [value for value in numbers if re.fullmatch(r"0\d+", value)]:
            cause = f"has codes with a leading zero, such as {brief(padded[0])},"
        elif words:
            cause = f"has numbers but also {brief(words[0])},"
        else:
            cause = f"has numbers written as text, such as {brief(numbers[0])},"
        remedy = str(Option("numeric", name)) + (f" {Option('missing', *words)}" if words else "")
        if len(words) > 3 or any(map(re.compile(r"\d").search, words)):
            remedy = str(Option("ignore", name))
        elif not all(map(_PLAIN_NUMBER.fullmatch, numbers)):
            remedy = f"save it as bare numbers, which {Option('numeric', name)} then insists on"
        self._tell(NUMBERS, name, cause=cause, remedy=remedy)
        return True

    def _sample_scored(self, name: Hashable, values: pa.Array | Sequence[Any]) -> None:
        sample = self._samples.setdefault(name, [])
        sample += _spread(values, _VALUES_OF_A_BATCH if name in self._judged else _JUDGED_VALUES)
        if len(sample) >= _JUDGED_VALUES:
            self._judge_scored(name)

    def _judge_scored(self, name: Hashable) -> None:
        self._judged.add(name)
        notices, sample = self._catalog.notices, self._samples.pop(name)
        if tell_of_unknown(notices, name, sample, self._categories[name], self._source.name):
            del self._categories[name]

    def _count_scored(self, size: int) -> None:
        if not self._records and self._source.fixed_columns:
            self._tell_of_columns()
        if self._records < _JUDGED_VALUES <= self._records + size:
            self._tell_of_no_features()
        self._records += size

    def _tell_of_no_features(self) -> None:
        try:
            self.require_features(even_words=True)
        except SourceError as error:
            self._catalog.notices.add(NO_FEATURES, message=str(error))

    def _tell_of_columns(self) -> None:
        schema, readings, absent = self._catalog.schema, self._catalog.readings, []
        for name in schema.known or ():
            column, reading = schema.column(name), readings.get(name)
            if reading is None and column.role == Role.FEATURE and not column.is_word:
                absent.append(name)
            # CSV has no types, and buckets don't show which they learned.
            is_open = column.is_hashed and column.is_inferred and self._source.delimiter
            if is_open and reading in (Reading.NUMERIC, Reading.BOOLEAN):
                self._tell(HASHED, name, reading=reading)
        if absent:
            self._catalog.notices.add(ABSENT, source=self._source.name, names=absent)

    def finish(self) -> None:
        """Give the notices that were waiting for more records."""
        schema = self._catalog.schema
        for name, sample in list(self._samples.items()):
            if not schema.is_scoring:
                self._judge(name)
            elif name not in self._judged or len(sample) >= _FEWEST_VALUES:
                self._judge_scored(name)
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


def _is_token_type(kind: pa.DataType) -> bool:
    return is_string_type(kind) or pa.types.is_integer(kind)


def _as_clock(name: Hashable, sample: Cells) -> str:
    """Offer the time option, if it could read these timestamps."""
    texts = []
    if isinstance(sample, TextColumn) or is_string_type(sample.type):
        cells = sample if isinstance(sample, TextColumn) else TextColumn.from_arrow(sample)
        texts = [text for text in map(cells.text, range(len(cells))) if re.search(r"\d", text)]
    elif not (pa.types.is_timestamp(sample.type) or pa.types.is_date(sample.type)):
        return ""
    form = DateForm().after_texts(texts)
    unread = [text for text in texts if math.isnan(form.seconds(text))]
    if not all(map(form.is_in_doubt, unread)):
        return ""
    order = f" {Option('dates', 'day-first')} (or month-first)" if unread else ""
    return f"{Option('time', name)}{order} to use it as the clock, "


def _may_be_ids(name: Hashable, values: list[Any]) -> bool:
    numbers = [value for value in values if isinstance(value, float)]
    if len(set(numbers)) < len(numbers):
        return False
    return all(later - earlier == 1 for earlier, later in pairwise(numbers)) or (
        all(map(float.is_integer, numbers))
        and bool(_ID_NAME.search(fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)))))
    )


def _present(values: pa.Array | Sequence[Any], most: int) -> list[Any]:
    if isinstance(values, pa.Array):
        return (values.drop_null() if values.null_count else values)[:most].to_pylist()
    return [value for value in values if value is not None][:most]


def _spread(values: Any, most: int) -> list[Hashable]:
    """Return some values that are not missing, from all over a batch, as it may be sorted."""
    if isinstance(values, pa.Array):
        values = values.drop_null() if values.null_count else values
    if len(values) > most:
        places = np.arange(most) * len(values) // most
        is_arrow = isinstance(values, pa.Array)
        values = values.take(arrays.from_numpy(places)) if is_arrow else [values[p] for p in places]
    return [value for value in _present(values, most) if not isinstance(value, list)]
