"""A layout checks a model's settings, and works out from them which blocks it has."""

from __future__ import annotations

import datetime
import math
from collections.abc import Hashable, Mapping
from typing import Any

from stream_nb.durations import Seconds, as_number, has_unit
from stream_nb.errors import brief
from stream_nb.families import Categorical, Gaussian, Ignore, Text
from stream_nb.families.block import Block
from stream_nb.families.count_blocks import FreeTextBlock
from stream_nb.families.family import Family, keys_setting, real_setting
from stream_nb.stores.classes import Classes
from stream_nb.stores.keys import KeyTable
from stream_nb.stores.spelling import key_order

# For ComplementNB: every class starts from a score of 0.
NO_PRIOR: Any = object()


class Layout:
    """A model has a block for each group, and for each distinct family among its other settings.

    Where `nominal` is not given, a last block takes the words of free text.
    """

    def __init__(
        self,
        features: Mapping[Any, Family] | None = None,
        groups: Mapping[Any, Family] | None = None,
        numeric: Family | None = None,
        nominal: Family | None = None,
        priors: str | Mapping[Any, float] | None = None,
        half_life: float | str | datetime.timedelta | None = None,
    ) -> None:
        features, groups = _families("features", features), _families("groups", groups)
        self.refuses_word_counts, reads_text = numeric is None, nominal is None
        numeric = _family("numeric", Gaussian() if numeric is None else numeric)
        nominal = _family("nominal", Categorical() if nominal is None else nominal)
        self.priors = "none" if priors is NO_PRIOR else _priors(priors)
        self.half_life = _half_life(half_life)
        self.arguments: dict[str, Any] = {
            "features": features or None,
            "groups": groups or None,
            "numeric": numeric,
            "nominal": None if reads_text else nominal,
            "priors": self.priors,
            "half_life": self.half_life,
        }

        shared = list(dict.fromkeys([numeric, nominal, *sorted(set(features.values()), key=repr)]))
        self.numeric, self.nominal = 0, shared.index(nominal)
        self.parts: list[tuple[Hashable, Family]] = []
        for place, family in enumerate(shared):
            name = ("numeric", "nominal")[place] if place <= self.nominal else type(family).__name__
            self._add_part(name, family, groups)
        place_of = {family: place for place, family in enumerate(shared)}
        places = {feature: place_of[family] for feature, family in features.items()}
        for group, family in groups.items():
            for column in family.columns or ():
                if places.setdefault(column, len(self.parts)) != len(self.parts):
                    raise ValueError(f"feature {brief(column)} is declared twice")
            self.parts.append((group, family))
        self.words = len(self.parts) if reads_text else None
        if reads_text:
            self._add_part("words", Text(), groups)
        self._places = places
        self.declared, self.places = KeyTable.of(places), list(places.values())
        self.ignored = frozenset(name for name, family in features.items() if family == Ignore())

    def _add_part(self, name: str, family: Family, groups: Mapping[Hashable, Family]) -> None:
        while name in groups or name in dict(self.parts):
            name += "'"
        self.parts.append((name, family))

    def family_of(self, name: Hashable, value: Any) -> Family:
        """Return the family to which a feature with such a value goes."""
        usual = self.numeric if _is_number(value) else self.nominal
        return self.parts[self._places.get(name, usual)][1]

    def role_of(self, name: Hashable, value: Any) -> str | None:
        """Say whether it is a "number", a "category", or neither: ignored, or declared as text."""
        family = self.family_of(name, value)
        if _is_number(value) and {"numbers", "counts"} & set(family.takes):
            return "number"
        is_text = name in self._places and isinstance(family, Text)
        return None if is_text or isinstance(family, Ignore) else "category"

    def blocks(self, classes: Classes) -> list[Block]:
        """Make an empty block for each part."""
        blocks = [family.make_block(name, classes) for name, family in self.parts]
        if self.words is not None:
            name, family = self.parts[self.nominal]
            blocks[self.nominal] = strings = FreeTextBlock(family, name, classes)
            strings.send_to(blocks[self.words], self.declared)
        return blocks


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _family(setting: str, family: Any, *, is_group: bool = False) -> Family:
    if not isinstance(family, Family):
        raise TypeError(f"{setting} must be a family such as Gaussian(), not {brief(family)}")
    if is_group and not family.columns:
        raise ValueError(f"{setting} must be a family with columns=[...], not {family}")
    if not is_group and family.columns is not None:
        raise ValueError(f"{setting} has columns, so it belongs in groups")
    return family


def _by_key(setting: str, given: Any) -> dict[Hashable, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{setting} must be a dict, not {brief(given)}")
    items = zip(keys_setting(setting, given), given.values(), strict=True)
    return dict(sorted(items, key=lambda item: key_order(item[0])))


def _families(setting: str, given: Any) -> dict[Hashable, Family]:
    return {
        name: _family(f"{setting}[{brief(name)}]", family, is_group=setting == "groups")
        for name, family in _by_key(setting, {} if given is None else given).items()
    }


def _priors(given: Any) -> str | dict[Hashable, float] | None:
    if given is None or (isinstance(given, str) and given == "uniform"):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(f'priors must be None, "uniform" or a dict, not {brief(given)}')
    priors = {
        label: real_setting(f"priors[{brief(label)}]", probability)
        for label, probability in _by_key("priors", given).items()
    }
    if abs(math.fsum(priors.values()) - 1) > 1e-6:
        raise ValueError(f"priors must add up to 1, not {math.fsum(priors.values())}")
    return priors


def _half_life(given: Any) -> float | None:
    if given is None:
        return None
    number = real_setting("half_life", as_number("half_life", given), positive=True)
    return Seconds(number) if has_unit(given) else number
