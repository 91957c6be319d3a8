"""An explanation boiled down to why the likeliest class beat the runner-up."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from stream_nb.tables import CELL_WIDTH, short, short_name_of


class Reason(NamedTuple):
    title: str
    evidence: float  # the log of the factor by which it moves the odds toward the winner


def reasons(
    record: Mapping[Any, Any],
    winner: Mapping[str, Any],
    rival: Mapping[str, Any],
    limit: int,
    width: int = CELL_WIDTH,
) -> list[Reason]:
    """The prior, the `limit` strongest features and words, and the rest as one.

    `winner` and `rival` are two classes' parts of `explain_one`. The reasons add up to the
    difference of their scores. `width` is that of each name and value in a title.
    """
    names = short_name_of(winner["features"], width)
    spellings = short_name_of((word for _, word in winner["words"]), width)
    words: dict[Hashable, list[Reason]] = {}
    for (field, word), share in winner["words"].items():
        lead = _lead(share, rival["words"][field, word])
        words.setdefault(field, []).append(Reason(f"{names[field]}: {spellings[word]}", lead))
    found = []
    for name, share in winner["features"].items():
        lead = _lead(share, rival["features"][name])
        title = names[name]
        if name in words:
            found += words[name]
            lead -= sum(reason.evidence for reason in words[name])
            title += ": absent words"
        elif name in record:
            title += f" = {short(record[name], width)}"
        if abs(lead) > 1e-9:
            found.append(Reason(title, lead))
    # Each class words the parts of the profiles for itself, but has them in the same order.
    theirs = rival.get("profiles", {}).values()
    for (title, share), other in zip(winner.get("profiles", {}).items(), theirs, strict=True):
        found.append(Reason(title, share - other))
    found.sort(key=lambda reason: -abs(reason.evidence))
    if len(found) > limit:
        rest = sum(reason.evidence for reason in found[limit:])
        found[limit:] = [Reason(f"{len(found) - limit:,} more", 0.0 if math.isnan(rest) else rest)]
    return [Reason("prior", _lead(winner["prior"], rival["prior"])), *found]


def runner_up(explained: Mapping[Hashable, Mapping[str, Any]], winner: Hashable) -> Hashable:
    """The winner itself, if it is the only class."""
    scores = {label: score(part) for label, part in explained.items()}
    del scores[winner]
    return max(scores, key=scores.__getitem__, default=winner)


def score(part: Mapping[str, Any]) -> float:
    """A class's joint log-likelihood, from its part of `explain_one`."""
    return part["prior"] + sum(part["features"].values()) + sum(part.get("profiles", {}).values())


def _lead(ours: float, theirs: float) -> float:
    """What rules out both classes favours neither."""
    return 0.0 if ours == theirs else ours - theirs
