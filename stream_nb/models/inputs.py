"""Which columns of a source or a frame a model uses."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping

from stream_nb.families.family import Family
from stream_nb.schema.checks import lacks_every_feature


class Inputs:
    """Lists the columns that a model had learned or declared when this was made.

    `families` has the family of each column that was learned, and `declared` of each that the
    settings name. `expected` lists those whose absence is a missing value, and not a count of 0.
    `takes_any_word` says whether a vocabulary with no fixed columns was learned.
    """

    def __init__(
        self, learned: Mapping[Hashable, Family], declared: Mapping[Hashable, Family]
    ) -> None:
        self.declared = declared
        self.families: dict[Hashable, Family] = {}
        self.expected: list[Hashable] = []
        self.takes_any_word = False
        for name, family in learned.items():
            if not family.is_vocabulary:
                self.families[name] = family
                self.expected.append(name)
            elif family.columns is None:
                self.takes_any_word = True
            else:
                self.families.update(dict.fromkeys(family.columns, family))

    def uses(self, name: Hashable) -> bool:
        """Whether the column can be evidence."""
        if name in self.families:
            return True
        declared = self.declared.get(name)
        return self.takes_any_word and (declared is None or declared.is_vocabulary)

    def select(self, names: Iterable[Hashable]) -> list[Hashable]:
        return [name for name in names if self.uses(name)]

    def require(
        self, names: Collection[Hashable], source: str, error: type[Exception] = ValueError
    ) -> list[Hashable]:
        """Refuse columns that would get nothing but the priors. Returns the expected that lack.

        A vocabulary is never refused, since a few documents may well hold none of its words.
        """
        present = set(names)
        if self.families and not self.takes_any_word and present.isdisjoint(self.families):
            raise error(lacks_every_feature(source, self.families, list(names)))
        return [name for name in self.expected if name not in present]
