"""Keeps users' text from acting on the terminal that it is printed to."""

import re

_ACTIVE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(value: object) -> str:
    """`str(value)`, with control and direction characters written as escapes."""
    return _ACTIVE.sub(lambda found: ascii(found.group())[1:-1], str(value))
