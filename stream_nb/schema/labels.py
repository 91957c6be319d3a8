"""Keeps a class from being learned under two spellings, or lost as a missing value."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import pyarrow as pa

from stream_nb.cells.scanners import Tag
from stream_nb.cells.text_column import TextColumn
from stream_nb.errors import RecordError, brief
from stream_nb.options import Option
from stream_nb.records import arrays
from stream_nb.schema.converting import Cells
from stream_nb.schema.schema import Schema

_MOST_LABELS = 100_000
_FEW_LABELS = 256  # A dictionary of no more is kept, though some may be unused.


def plain_spelling(value: Hashable) -> str:
    """Return what is left without case, padding or a last full stop. A lone letter has its case."""
    plain = unicodedata.normalize("NFKC", str(value)).strip()
    return plain if len(plain) == 1 else plain.casefold().removesuffix(".")


class Labels:
    """Holds the labels that a model has, or that a source has shown, as far as they are strings."""

    def __init__(self, schema: Schema) -> None:
        self._name, self._has_usual_markers = schema.label, None in schema.missing
        self._is_verbatim = schema.column(schema.label).is_verbatim
        self.met = {label: None for label in schema.classes if isinstance(label, str)}
        self._by_spelling = {plain_spelling(label): label for label in self.met}

    def read(self, text: str) -> str | None:
        """Return a label without its padding. A second spelling raises RecordError."""
        if text in self.met or self._is_verbatim:
            return text
        label, spelling = text.strip(), plain_spelling(text)
        first = self._by_spelling.get(spelling, label)
        if first.strip() != label:
            raise RecordError(
                f"column {brief(self._name)} holds {brief(label)} beside {brief(first)}; spell "
                f"them alike, or pass {Option('string', self._name)} if they are two classes",
                role="label",
            )
        if first and len(self.met) < _MOST_LABELS:
            self.met[first], self._by_spelling[spelling] = None, first
        return first or None

    def keep_first(self, count: int) -> None:
        while len(self.met) > count:
            self._by_spelling.pop(plain_spelling(self.met.popitem()[0]), None)

    def require_one_spelling(self, classes: Iterable[Hashable]) -> None:
        """Check the classes of shards, each of which may have had a spelling of its own."""
        for label in classes:
            if isinstance(label, str):
                self.read(label)

    def read_column(self, labels: pa.Array, cells: Cells, faults: dict[int, str]) -> pa.Array:
        """Do as `read` does to the converted `cells`. Rows that are refused go to `faults`."""
        is_encoded = pa.types.is_dictionary(labels.type) and len(labels.dictionary) <= _FEW_LABELS
        labels = labels if is_encoded else labels.cast(pa.string())
        texts = (labels.dictionary if is_encoded else labels.unique()).drop_null().to_pylist()
        if not all(map(self.met.__contains__, texts)):
            labels = self._respelled(labels.cast(pa.string()), faults)
        if labels.null_count and self._has_usual_markers and isinstance(cells, TextColumn):
            labels = self._with_na(labels, cells, faults)
        return labels

    def _respelled(self, labels: pa.Array, faults: dict[int, str]) -> pa.Array:
        texts, codes = arrays.encoded(labels)
        read: list[str | None] = list(texts)
        sound = np.delete(codes, list(faults))
        for code in sound[np.sort(np.unique(sound, return_index=True)[1])].tolist():
            try:
                if code >= 0:
                    read[code] = self.read(texts[code])
            except RecordError as error:
                for row in np.flatnonzero(codes == code).tolist():
                    faults.setdefault(row, error.reason)
        return labels if read == texts else arrays.take(pa.array(read, pa.string()), codes)

    def _with_na(self, labels: pa.Array, cells: TextColumn, faults: dict[int, str]) -> pa.Array:
        """Among other abbreviations, NA may as well be North America."""
        texts, codes = arrays.encoded(labels)
        pairs = np.flatnonzero((cells.tags == Tag.BARE) & (cells.ends - cells.starts == 2))
        rows = [row for row in pairs[codes[pairs] < 0].tolist() if cells.text(row) == "NA"]
        like = next((t for t in [*self.met, *texts] if len(t) > 1 and t.isupper()), None)
        if not rows or like is None:
            return labels
        if self._is_verbatim or "NA" in self.met:
            codes = codes.copy()
            codes[rows] = len(texts)
            return arrays.take(pa.array([*texts, "NA"], pa.string()), codes)
        reason = (
            f"column {brief(self._name)} holds 'NA' beside {brief(like)}; pass "
            f"{Option('string', self._name)} if it is a class, or {Option('missing', 'NA')} if it "
            "means no label"
        )
        faults |= dict.fromkeys(rows, reason) | faults
        return labels
