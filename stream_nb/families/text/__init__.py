"""Raw text, as a vocabulary of its tokens."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stream_nb.errors import brief
from stream_nb.families.count_blocks import (
    BernoulliBlock,
    ComplementBlock,
    Tokenizer,
    VocabularyBlock,
)
from stream_nb.families.family import flag_setting, keys_setting, real_setting, whole_setting
from stream_nb.families.text.folding import Rules
from stream_nb.families.vocabulary import _Words

if TYPE_CHECKING:
    from stream_nb.families.block import Block
    from stream_nb.stores.classes import Classes

MAX_NGRAM = 8
EVENT_MODELS: dict[str, type[VocabularyBlock]] = {
    "multinomial": VocabularyBlock,
    "bernoulli": BernoulliBlock,
    "complement": ComplementBlock,
}


@dataclass(frozen=True)
class Text(_Words):
    """A string, or a list of tokens. Each field has a vocabulary of its own.

    A string is split into words, whatever their capitals and accents. Each currency sign, emoji
    and Chinese or Japanese character is a token by itself, and scripts without spaces, such as
    Thai, are split into pairs of letters. A list of strings is taken as its tokens, unchanged.
    docs/families.md has the details.

    Parameters
    ----------
    alpha
        Added to every count when scoring.
    buckets
        Hash the words into this many buckets, which caps memory. None keeps them as they are.
    max_words
        The most words that a field's vocabulary may have, as in `Multinomial`.
    events
        "multinomial" counts each time that a word occurs. "bernoulli" counts whether it occurs,
        and takes its absence as evidence too. "complement" suits imbalanced classes.
    ngrams
        The longest run of tokens to count, up to 8, or a (shortest, longest) pair.
    stop_words
        Words to drop before runs are formed.
    keep_marks
        Keep accents, tone marks, vowel points and kana's voicing marks, for languages in which
        they tell words apart, such as Vietnamese and Japanese.

    Examples
    --------
    >>> import stream_nb as nb
    >>> model = nb.NaiveBayes({"body": nb.Text(ngrams=2, stop_words=["the"])})
    >>> model.learn_one({"body": "The CAFÉ opens"}, "news")
    >>> model.learn_one({"body": "Win a prize"}, "spam")
    >>> model.predict_one({"body": "Which cafe?"})
    'news'
    >>> [row["value"] for row in model.table("body") if row["label"] == "news" and row["count"]]
    ['cafe', 'opens', 'cafe opens']
    """

    alpha: float = 0.5  # Jeffreys's prior: most words are rare, and adding 1 to each drowns them
    events: str = field(default="multinomial", kw_only=True)
    ngrams: int | tuple[int, int] = field(default=1, kw_only=True)
    stop_words: Iterable[str] | None = field(default=None, kw_only=True)
    # Pickles from before this setting find its default on the class, so it must stay a plain one.
    keep_marks: bool = field(default=False, kw_only=True)
    takes = ("text",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.events, str) or self.events not in EVENT_MODELS:
            raise ValueError(
                f"events must be one of {list(EVENT_MODELS)}, not {brief(self.events)}"
            )
        flag_setting("keep_marks", self.keep_marks)
        real_setting("alpha", self.alpha, positive=self.events == "complement")
        self._set(ngrams=self._checked_ngrams(), stop_words=self._checked_stop_words())

    def _checked_ngrams(self) -> tuple[int, int]:
        ngrams = self.ngrams if isinstance(self.ngrams, tuple | list) else (1, self.ngrams)
        if len(ngrams) != 2:
            raise ValueError(f"ngrams must be a number or a pair, not {brief(ngrams)}")
        shortest = whole_setting("ngrams", ngrams[0], most=MAX_NGRAM)
        return shortest, whole_setting("ngrams", ngrams[1], shortest, MAX_NGRAM)

    def _checked_stop_words(self) -> tuple[Hashable, ...] | None:
        words = [] if self.stop_words is None else list(self.stop_words)
        if isinstance(self.stop_words, str) or not all(isinstance(word, str) for word in words):
            raise TypeError(f"stop_words must be a list of strings, not {brief(self.stop_words)}")
        return tuple(keys_setting("stop_words", sorted(set(words)))) or None

    def make_block(self, name: Hashable, classes: Classes) -> Block:
        rules = Rules.KEEP_MARKS if self.keep_marks else Rules.PLAIN
        tokenizer = Tokenizer(self._checked_ngrams(), self.stop_words or (), rules)
        return EVENT_MODELS[self.events](self, name, classes).reading(tokenizer)
