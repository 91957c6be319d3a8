"""Which views AdaptiveBayes has, and with what settings. They are part of the snapshot format."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from math import inf
from typing import NamedTuple, cast

from stream_nb.adaptive.pool import (
    Bins,
    Categories,
    Counts,
    Labels,
    Member,
    Normals,
    Phrases,
    Record,
    StringsBlock,
    Tiles,
    View,
    Whole,
    _Corrections,
    _Strings,
)
from stream_nb.engine.engine import Engine
from stream_nb.engine.layout import Layout
from stream_nb.families import Categorical, Gaussian, Histogram, JointGaussian, Pairs, Text
from stream_nb.families.family import Family

# Of a feature that was not declared. Past these, its rarest values make room for new ones.
MOST_CATEGORIES = 100_000
MOST_WORDS = 500_000


def _lightly_smoothed(family: Family) -> Family:
    """Pooling tames overconfidence, so rare words can be left to say more."""
    if isinstance(family, Text):
        return dataclasses.replace(family, alpha=family.alpha / 10)
    return family


def plain_engine(features: Mapping[Hashable, Family]) -> Engine:
    """The textbook model, which also reads and checks each record for the others."""
    declared = {name: _lightly_smoothed(family) for name, family in features.items()}
    layout = Layout(declared, nominal=_Strings())
    layout.parts.append(("words", _lightly_smoothed(Text(max_words=MOST_WORDS))))
    layout.parts.append(("categories", Categorical(max_categories=MOST_CATEGORIES)))
    engine = Engine(layout)
    engine.evict_at_limits(True)
    blocks = engine.router.blocks
    cast(StringsBlock, blocks[layout.nominal]).send_to(categories=blocks[-1], words=blocks[-2])
    return engine


def _numbers(family: Family, half_life: float | None = None) -> Layout:
    return Layout(numeric=family, nominal=Categorical(), half_life=half_life)


def _pairs(half_life: float | None, most_cells: int) -> Member:
    # A category arrives as its hash, so the grid groups those of a feature that has many.
    layout = Layout(numeric=Pairs(), nominal=Pairs(), half_life=half_life)
    return Member(layout, categories=True, most_features=32, most_cells=most_cells)


def _corrections(family: _Corrections, most_classes: int, most_features: float = inf) -> Member:
    layout = Layout(numeric=family, nominal=family)
    return Member(layout, numbers=False, most_features=most_features, most_classes=most_classes)


def members(forgets: bool) -> dict[str, Member]:
    words = _Corrections(hashes=1 << 18, smoothing=0.3, takes_root=True)
    tiles = _Corrections(hashes=1 << 16, smoothing=1, takes_root=False)
    lasting = {
        "histogram": Member(_numbers(Histogram()), most_features=10_000),
        "joint": Member(_numbers(JointGaussian()), most_features=64, most_cells=500_000),
        "pairs": _pairs(None, most_cells=20_000),
        "tiles": _corrections(tiles, most_features=256, most_classes=100),
        "keywords": _corrections(words, most_classes=200),
        "phrases": _corrections(words, most_classes=200),
    }
    if not forgets:
        return lasting
    recent = Layout(
        numeric=Gaussian(), nominal=Categorical(max_categories=MOST_CATEGORIES), half_life=15
    )
    return lasting | {
        # A few hundred records cannot fill many cells, so these two are for narrow streams.
        "recent joint": Member(
            _numbers(JointGaussian(), half_life=200), most_features=16, most_cells=1024
        ),
        "recent pairs": _pairs(500, most_cells=2048),
        # It holds some 22 records, which cannot give many classes a variance each.
        "recent": Member(recent, categories=True, most_classes_for_numbers=10),
        "last labels": Member(_numbers(Gaussian(), half_life=2), numbers=False),
    }


class Use(NamedTuple):
    """A view, and how the sets of weights take it."""

    view: View
    first_weight: float
    is_textbook: bool = False
    is_local: bool = False  # it knows a record by its near neighbours
    forgets: bool = False


def views(record: Record, members: Mapping[str, Member]) -> dict[str, Use]:
    """Those that forget have to earn their weight."""
    lasting = {
        "prior": Use(Labels(), 0.7, is_textbook=True),
        "gaussian": Use(Normals(), 0.15, is_textbook=True),
        "histogram": Use(Bins(members["histogram"]), 0.15),
        "categories": Use(Categories(record.categories), 0.3, is_textbook=True),
        "words": Use(Counts(record.words), 0.6, is_textbook=True),
        "joint": Use(Whole(members["joint"]), 0.3),
        "pairs": Use(Whole(members["pairs"]), 0.3),
        "tiles": Use(Tiles(members["tiles"]), 0.4, is_local=True),
        "keywords": Use(Phrases(members["keywords"], pairs=False), 0.2),
        "phrases": Use(Phrases(members["phrases"], pairs=True), 0.5),
    }
    if "recent" not in members:
        return lasting
    recent = {
        "recent joint": Whole(members["recent joint"]),
        "recent pairs": Whole(members["recent pairs"]),
        "recent": Whole(members["recent"]),
        "recent labels": Labels(members["recent"]),
        "last labels": Labels(members["last labels"]),
    }
    return lasting | {name: Use(view, 0, forgets=True) for name, view in recent.items()}
