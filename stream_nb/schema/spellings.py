"""Notices values that are probably others in a different spelling."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence

from stream_nb.errors import brief
from stream_nb.notices import Code, Notices

SECOND_SPELLING = Code(
    "second spelling", "{what} holds both {one!r} and {other!r}, which count as different values"
)
MOSTLY_UNKNOWN = Code(
    "mostly unknown",
    "most values of column {subject!r}, such as {value!r}, are unknown to the model, and so are no "
    "evidence; it knows values such as {example!r}",
)


def _plain_spelling(value: Hashable) -> str:
    """Return what is left without case, padding, a last full stop or ".0", or a type."""
    plain = unicodedata.normalize("NFKC", str(value)).casefold().strip().rstrip(".")
    return plain.removesuffix(".0")


def tell_of_spellings(
    notices: Notices, name: Hashable, values: Iterable[Hashable], place: str = ""
) -> None:
    """Tell of two values that are probably one. The label has no `name`."""
    first: dict[str, Hashable] = {}
    for value in sorted(values, key=repr):
        plain = _plain_spelling(value)
        other = first.setdefault(plain, value)
        # Single letters are codes, in which case often matters.
        if other != value and (len(plain) > 1 or plain.isdecimal()):
            what = "the label" if name is None else f"column {brief(name)}"
            return notices.add(SECOND_SPELLING, name, place, what=what, one=other, other=value)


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
    spellings = {_plain_spelling(value): value for value in known}
    value = next((value for value in unknown if _plain_spelling(value) in spellings), unknown[0])
    example = spellings.get(_plain_spelling(value), min(known, key=repr, default=None))
    notices.add(MOSTLY_UNKNOWN, name, place, value=value, example=example)
    return True
