"""The categories and words that an edit forgets, and how they are recognised anywhere."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stream_nb.errors import brief
from stream_nb.families import Text
from stream_nb.families.count_blocks import Tokenizer
from stream_nb.families.family import Family, keys_setting
from stream_nb.families.text.folding import Rules
from stream_nb.models.editing import as_keys, has_feature

if TYPE_CHECKING:
    from stream_nb.models.model import Model


class Forgotten:
    """These are values of a model's features, both as given and as its schema reads them.

    `fields` are names that the model need not know, as those of events that it has yet to learn.
    """

    def __init__(
        self, model: Model, given: Mapping[Any, Iterable[Hashable]], fields: Iterable[Hashable] = ()
    ) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(f"drop_values must be a dict of lists, not {brief(given)}")
        inputs, fields = model.inputs(), set(fields)
        self._families, self._declared = {**inputs.families, **inputs.declared}, inputs.declared
        self.values: dict[Hashable, set[Hashable]] = {}
        for name, values in given.items():
            for value in keys_setting("drop_values", as_keys(values)):
                read = model.read_record({name: value}) or {name: value}
                for feature in read:
                    if feature in self._families or has_feature(model.core, feature):
                        _require_separable(feature, self._families.get(feature))
                    elif not any(f"{feature}.".startswith(f"{field}.") for field in fields):
                        raise _refusal(feature, "the model has no such feature")
                for feature, form in [(name, value), *read.items()]:
                    if form is not None and isinstance(form, Hashable):
                        self.values.setdefault(feature, set()).add(form)
        self._tokenizers = {name: _tokenizer(self._families.get(name)) for name in self.values}
        self._words = {
            name: [words for value in values if (words := self.words_in(name, str(value)))]
            for name, values in self.values.items()
        }

    def words_in(self, name: Hashable, text: str) -> set[str]:
        return set(self._tokenizers[name].tokens(text))

    def words(self, name: Hashable) -> set[str]:
        return set().union(*self._words[name])

    def is_text(self, name: Hashable) -> bool:
        """A feature that has not been learned may yet prove to be text."""
        return isinstance(self._families.get(name, Text()), Text)

    def holds(self, name: Hashable, value: Any) -> bool:
        """Say whether a feature's value is forgotten, or is a text with all the words of one."""
        if name not in self.values:
            return False
        if isinstance(value, Hashable) and value in self.values[name]:
            return True
        if isinstance(value, list | tuple) and self.is_text(name):
            value = " ".join(map(str, value))
        if not isinstance(value, str):
            return False
        is_phrase = name not in self._declared and len(value.split()) > 2
        words = self.words_in(name, value) if is_phrase or self.is_text(name) else set()
        return any(map(words.issuperset, self._words[name]))

    def is_term(self, name: Hashable, term: str, words: set[str]) -> bool:
        """Say whether a vocabulary's word, run of words or given token is to go with `words`."""
        is_held = self.is_text(name) and self.holds(name, term)
        return is_held or not words.isdisjoint(term.split(" "))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """This finds the values in a line that was never read, even as JSON within JSON."""
        texts = {str(value) for values in self.values.values() for value in values}
        for _ in range(2):
            texts |= {json.dumps(x, ensure_ascii=how)[1:-1] for x in texts for how in (True, False)}
        any_text = "|".join(map(re.escape, texts))
        return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{any_text})(?![^\W_])", re.IGNORECASE)


def _tokenizer(family: Family | None) -> Tokenizer:
    keeps_marks = isinstance(family, Text) and family.keep_marks
    return Tokenizer((1, 1), (), Rules.KEEP_MARKS if keeps_marks else Rules.PLAIN)


def _require_separable(name: Hashable, family: Family | None) -> None:
    if family is None or family.is_vocabulary:
        raise _refusal(name, "each word of a vocabulary is a feature, so drop the word as one")
    if getattr(family, "buckets", None):
        raise _refusal(name, "it is hashed into buckets that values share, so drop the feature")
    if family.takes and not {"categories", "text"} & set(family.takes):
        raise _refusal(name, "it is learned as numbers, so drop the feature")


def _refusal(name: Hashable, why: str) -> ValueError:
    return ValueError(f"cannot drop a value of {brief(name)}: {why}")
