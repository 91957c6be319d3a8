"""The JSON of requests and replies. The OpenAPI description is made from these classes."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from operator import itemgetter
from typing import Annotated, Any, Literal

import msgspec

from stream_nb.errors import RecordError
from stream_nb.metrics.labels import label_text

MOST_BYTES = 8 << 20
MOST_DEPTH = 32
TOO_LARGE = f"a body may have {MOST_BYTES:,} bytes: send shorter lists"
_TOO_DEEP = f"JSON may be nested {MOST_DEPTH} levels deep"
# The group is half a surrogate pair. Whole pairs and backslashes are matched to get past them.
_ESCAPES = re.compile(rb"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][\da-f]{2}))")
_label_of = itemgetter(1)  # a record

Id = str | int
Label = str | int | float | bool
Time = int | float | str | None
Status = Literal["learned", "held", "corrected", "repeated", "orphan", "expired"]


class _Body(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class Event(_Body):
    """With an id, the event waits for its label."""

    features: dict[str, Any]
    id: Id | None = None
    time: Time = None


class LateLabel(_Body):
    """The label of an event that was predicted with this id."""

    id: Id
    label: Label
    time: Time = None


class LabelledEvent(_Body):
    """With an id, it is learned once however often it is sent, and with its latest label."""

    features: dict[str, Any]
    label: Label
    id: Id | None = None
    time: Time = None
    weight: Annotated[float, msgspec.Meta(ge=0, le=1e50)] = 1.0


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """The prediction is null while the model knows nothing, and when it is not sure enough."""

    prediction: Label | None
    probabilities: dict[Any, float]
    id: Id | None
    warning: str | None = None


class Receipt(msgspec.Struct, gc=False):
    """What became of a label."""

    status: Status


class ClassScore(msgspec.Struct):
    """The parts of one class's joint log-likelihood. Minus infinity is null."""

    prior: float | None
    features: dict[str, float | None]
    words: dict[str, dict[str, float | None]]
    profiles: dict[str, float] = {}


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused. `index` is the place in a list of the record at fault."""

    error: str
    field: str | None = None
    index: int | None = None


# For each route that takes a body: what it does, its request and its reply.
ROUTES: dict[str, tuple[str, Any, Any]] = {
    "predict": ("Predict an event.", Event, Answer),
    "label": ("Give an event its label, or correct that.", LateLabel, Receipt),
    "learn": ("Learn an event that comes with its label.", LabelledEvent, Receipt),
    "explain": ("Say why, and change nothing.", Event, dict[str, ClassScore]),
}
_DECODERS = {
    route: msgspec.json.Decoder(request | list[request])  # type: ignore[valid-type]
    for route, (_, request, _) in ROUTES.items()
}
encode = msgspec.json.Encoder().encode


def decode(route: str, body: bytes) -> tuple[list[Any], bool]:
    """A request's records, and whether they came as a list."""
    try:
        decoded = _DECODERS[route].decode(body)
    except RecursionError:
        raise msgspec.DecodeError(_TOO_DEEP) from None
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not UTF-8") from None
    except msgspec.DecodeError:
        # JavaScript can cut a string inside an emoji. The half becomes "?", as in JSON Lines.
        mended = _ESCAPES.sub(lambda escape: rb"\u003f" if escape[1] else escape[0], body)
        if mended == body:
            raise
        return decode(route, mended)
    records = decoded if type(decoded) is list else [decoded]
    # A flat record opens two objects and no list, which spares most bodies the walk.
    if route != "label" and (body.rfind(b"[") > 0 or _count(body, b"{") > 2 * len(records)):
        _check_depth([record.features for record in records])
    return records, type(decoded) is list


def _count(body: bytes, byte: bytes) -> int:
    """`bytes.count` looks at each byte in turn, where `replace` skips ahead with memchr."""
    return len(body) - len(body.replace(byte, b""))


def _check_depth(level: list[Any]) -> None:
    for _ in range(MOST_DEPTH):
        values = (value for x in level for value in (x.values() if type(x) is dict else x))
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return
    raise msgspec.DecodeError(_TOO_DEEP)


def problem_of(error: RecordError | msgspec.ValidationError) -> Problem:
    if isinstance(error, msgspec.ValidationError):
        # Such as "Object missing required field `id` - at `$[3]`", or "... - at `$.time`".
        message = str(error)
        field = re.search(r"(?:field `|`\$[^.`]*\.)(\w+)", message[:200])
        index = re.search(r"at `\$\[(\d+)[^`]*`$", message[-200:])
        return Problem(message[:200], field and field[1], int(index[1]) if index else None)
    return Problem(error.reason, None if error.feature is None else str(error.feature), error.row)


class LabelNames:
    """This keeps out a label that a reply would spell as an earlier one, such as "7" after 7."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        self._known = {None, *labels}
        self._by_name = {label_text(label): label for label in self._known - {None}}

    def check(self, records: list[tuple[Any, ...]], is_list: bool) -> dict[str, Hashable]:
        """Return the new labels by their names, to `add` once their request is accepted."""
        new: dict[str, Hashable] = {}
        if self._known.issuperset(map(_label_of, records)):
            return new
        for index, label in enumerate(map(_label_of, records)):
            if label not in self._known:
                name = label_text(label)
                if (earlier := self._by_name.get(name, new.setdefault(name, label))) != label:
                    raise RecordError(
                        f"the label {_as_json(label)} would have the same name in a reply as the "
                        f"earlier label {_as_json(earlier)}; send it as that one",
                        "label",
                        index if is_list else None,
                    )
        return new

    def add(self, new: dict[str, Hashable]) -> None:
        self._by_name |= new
        self._known.update(new.values())


def _as_json(label: Hashable) -> str:
    return f'"{label[:40]}"' if isinstance(label, str) else label_text(label)


def spell_labels(answers: list[Answer], labels: Iterable[Hashable]) -> None:
    """The keys of a JSON object are strings, and not every label is."""
    if {str}.issuperset(map(type, labels)):
        return
    names = {label: label_text(label) for label in labels}
    for answer in answers:
        spelled: dict[str, float] = {}  # A model from elsewhere may have both 7 and "7".
        for label, probability in answer.probabilities.items():
            spelled[names[label]] = spelled.get(names[label], 0) + probability
        answer.probabilities = spelled
        if not isinstance(answer.prediction, Label | None):
            answer.prediction = names[answer.prediction]
