"""Trying a record on the status page: an example, and the answer with reasons that fit it."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Hashable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_nb.errors import RecordError
from stream_nb.metrics.decision import top_labels
from stream_nb.models.display import plain
from stream_nb.models.reasons import Reason, reasons, runner_up, score
from stream_nb.records.nesting import flattened
from stream_nb.schema.names import respelled
from stream_nb.serve import bodies
from stream_nb.serve.status import NAME_WIDTH
from stream_nb.tables import name_of, short, short_name_of, short_names

if TYPE_CHECKING:
    from stream_nb.families.family import Family
    from stream_nb.metrics import Decision
    from stream_nb.models.model import Model

_CLASSES, _REASONS, _LISTED_FIELDS = 5, 10, 12
_EXAMPLE_FIELDS, _EXAMPLE_WORDS, _COMMON_VALUES = 40, 8, 500
_STAND_INS = {"numbers": 20, "counts": 2, "categories": "red", "text": "a few words"}
_CERTAIN = 1e6  # as evidence, since JSON has no infinity
WHAT_A_RECORD_IS = (
    'A record is one JSON object of fields, such as {"colour": "red"}, or a whole body of '
    '/predict, such as {"features": {"colour": "red"}}. Names and words need double quotes.'
)


def example(model: Model) -> dict[str, Any]:
    """Return a body of /learn that is typical of the commonest class, or of the declared fields."""
    if not (weights := model.class_counts):
        declared = model.inputs().declared.items()
        features = {name_of(name): _stand_in(family) for name, family in declared if family.takes}
        return {"features": features or {"amount": 20, "colour": "red"}, "label": "yes"}
    label, features = max(weights, key=weights.__getitem__), {}
    for name, family in islice(model.families.items(), _EXAMPLE_FIELDS):
        rows = model.excerpt(name, {label}, _COMMON_VALUES)[0]
        if rows := [row for row in rows if row["label"] == label]:
            rows.sort(key=lambda row: -row.get("count", 0))
            features |= _typical(name_of(name), family, rows[:_EXAMPLE_WORDS])
    return plain({"features": features, "label": label})


def as_requests(body: dict[str, Any]) -> dict[str, str]:
    """Write an example out for each route. JavaScript would round its long integers."""
    question = {name: value for name, value in body.items() if name != "label"}
    escapes = not json.dumps(body, ensure_ascii=False).isprintable()  # It may go to a terminal.
    return {
        "learn": json.dumps(body, ensure_ascii=escapes),
        "predict": json.dumps(question, ensure_ascii=escapes),
    }


def _stand_in(family: Family) -> Any:
    return _STAND_INS[family.takes[0]]


def _typical(name: str, family: Family, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """`rows` are the commonest of a class's rows in the feature's table."""
    if getattr(family, "buckets", None):  # The values themselves were not kept.
        return {name: _stand_in(family)}
    if family.is_vocabulary:
        return {name_of(row["value"]): 1 for row in rows}
    if family.has_words:
        return {name: " ".join(name_of(row["value"]) for row in rows)}
    first = rows[0]
    number = next((first[key] for key in ("mean", "rate", "low") if key in first), None)
    if number is None:
        return {name: first["value"]}
    is_whole = "rate" in first or 10 <= abs(number) < math.inf
    return {name: round(number) if is_whole else float(f"{number:.3g}")}


def decode(text: bytes) -> tuple[bodies.Event, list[str]]:
    """Read a body, or its features alone. Also return the fields that /predict does not take."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        if not bytes(fields.get("features", b"")).startswith(b"{"):
            fields = {"features": msgspec.Raw(text)}
        others = [name for name in fields if name not in bodies.Event.__struct_fields__]
        body = bodies.encode({name: fields[name] for name in fields.keys() - others})
        (event,), _ = bodies.decode("explain", body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise RecordError(WHAT_A_RECORD_IS) from None
    if not event.features:
        raise RecordError(WHAT_A_RECORD_IS)
    return event, others


def unknown_fields(model: Model, features: Mapping[str, Any]) -> list[str]:
    """Name the fields that the model does not use. A record that has no other is refused."""
    inputs, given = model.inputs(), flattened(features)
    ours = respelled(given, inputs.families)
    unknown = [name for name in given if not inputs.uses(ours.get(name, name))]
    if inputs.families and len(unknown) == len(given):
        raise RecordError(
            f"The model knows none of these fields: {listed(unknown)}. "
            f"It knows {listed(list(inputs.families))}."
        )
    return [str(name) for name in unknown]


def listed(names: list[Any]) -> str:
    more = len(names) - _LISTED_FIELDS
    shown = ", ".join(short_names(names[:_LISTED_FIELDS], NAME_WIDTH))
    return f"{shown} and {more:,} more" if more > 0 else shown


def why(
    record: dict[str, Any], explained: Mapping[Hashable, Mapping[str, Any]], decision: Decision
) -> dict[str, Any]:
    """Return the answer, the rule that gave it, and reasons whose sum has the decision's sign."""
    if not explained:
        return {"prediction": None, "rule": "The model has learned nothing yet."}
    scores = np.array([*map(score, explained.values())])
    if not np.isfinite(scores).any():  # Every class rules the record out.
        scores = np.array([part["prior"] for part in explained.values()])
    shares = np.exp(scores - np.logaddexp.reduce(scores)).tolist()
    probabilities = dict(zip(explained, shares, strict=True))
    names, answer = short_name_of(explained, NAME_WIDTH), decision.answer(probabilities)[0]
    chosen = dataclasses.replace(decision, min_probability=None).answer(probabilities)[0]
    rival, labels = runner_up(explained, chosen), list(explained)
    found = reasons(record, explained[chosen], explained[rival], _REASONS, NAME_WIDTH)
    rule, has_evidence = "It is the likeliest class.", len(found) > 1
    bar = None
    if answer is None:
        bar = _Bar(chosen, "minimum probability", decision.min_probability or 0)
    elif decision.threshold is not None and (place := decision.positive_place(labels)) >= 0:
        bar = _Bar(labels[place], "threshold", decision.threshold)
    if bar is not None:
        verb = "reaches" if bar.label == answer else "is below"
        rule = f"{names[bar.label]} has {probabilities[bar.label]:.1%}, which {verb} the {bar}."
        found += bar.reasons(dict(zip(labels, scores, strict=True)), chosen, rival)
    return {
        "prediction": names.get(answer),
        "rule": rule,
        "has_evidence": has_evidence,
        "probabilities": [
            [names[label], probabilities[label]]
            for label in top_labels(probabilities, chosen, _CLASSES)
        ],
        "chosen": names[chosen],
        "rival": names[rival],
        "reasons": [[title, max(-_CERTAIN, min(size, _CERTAIN))] for title, size in found],
    }


@dataclasses.dataclass(frozen=True)
class _Bar:
    """A probability that a class must reach to be the answer."""

    label: Hashable
    name: str
    least: float

    def __str__(self) -> str:
        return f"{self.name} of {short(100 * self.least)}%"

    def reasons(
        self, scores: dict[Hashable, float], chosen: Hashable, rival: Hashable
    ) -> list[Reason]:
        """Return what turns one class's lead over the other into its margin at this bar."""
        if self.label not in (chosen, rival) or chosen == rival:
            return []
        sign, other = (-1, rival) if self.label == chosen else (1, chosen)
        with np.errstate(all="ignore"):  # at a bar of 0 or 1, and where a class is ruled out
            odds = np.log(self.least) - np.log1p(-self.least)
            rest = np.logaddexp.reduce([x for y, x in scores.items() if y != self.label])
            crowd = np.nan_to_num(rest - scores[other])
        others = [Reason("the other classes", sign * float(crowd))] * (len(scores) > 2)
        return [*others, Reason(f"the {self}", sign * float(odds))]
