"""A digest of what a model has learned, whose size does not grow with the model's."""

from __future__ import annotations

import copy
import heapq
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence

from stream_nb.errors import brief
from stream_nb.families.family import whole_setting
from stream_nb.models.display import ModelReport, Row
from stream_nb.models.inspection import Inspection
from stream_nb.models.internals import Internals

MAX_FEATURES = 30
MAX_CLASSES = 50
_MAX_CORRELATIONS = 3


def inspect(
    model: Internals, features: Iterable[Hashable] | None = None, *, top: int = 10
) -> ModelReport:
    """A model's priors, its most telling features, and the tables of `features`.

    Parameters
    ----------
    model
        Any stream_nb model.
    features
        The names to show. By default all of them, or the 30 most telling.
    top
        How many telling features each class lists, and how many values or bins each table.

    Examples
    --------
    >>> model = nb.NaiveBayes()
    >>> model.learn_one({"mass": 130}, "apple")
    >>> [(table["name"], table["family"]) for table in nb.inspect(model).features]
    [('mass', 'Gaussian')]
    """
    require_model(model)
    top = whole_setting("top", top)
    model = copy.copy(model)  # so that the tables agree even if another thread is learning
    weights, families = model.class_counts, model.families
    labels, total = heaviest(weights, MAX_CLASSES), sum(weights.values())
    priors, telling = _priors(model), model.top_features(top)
    classes = [
        {
            "label": label,
            "weight": weights[label],
            "share": weights[label] / total,
            "prior": priors[label],
            "top_features": [
                {"feature": feature, "value": value, "strength": strength}
                for feature, value, strength in telling[label]
            ],
        }
        for label in labels
    ]
    tables = [
        {"name": name, "family": type(families[name]).__name__}
        | _digest(*model.excerpt(name, top=top), set(labels), top)
        for name in chosen_features(model, features, MAX_FEATURES)
    ]
    return ModelReport(
        model=type(model).__name__,
        classes=classes,
        omitted_classes=len(weights) - len(classes),
        trust=getattr(model, "trust", {}) if weights else {},
        features=tables,
        omitted_features=len(families) - len(tables),
        shards=sorted(shard.name for shard in (() if model.is_own_shard else model.lineage)),
    )


def require_model(model: object) -> None:
    if not isinstance(model, Inspection):
        raise TypeError(
            f"this needs a stream_nb model, not {type(model).__name__}: pass what `load` returns, "
            "the last step of a pipeline, or an estimator's `model_`"
        )


def distinct(keys: Iterable[Hashable]) -> list[Hashable]:
    """A string is one key, and not its letters."""
    return [keys] if isinstance(keys, str) else list(dict.fromkeys(keys))


def heaviest(weights: Mapping[Hashable, float], limit: int) -> list[Hashable]:
    """The `limit` keys of greatest weight, in their given order."""
    kept = set(heapq.nlargest(limit, weights, key=weights.__getitem__))
    return [key for key in weights if key in kept]


def chosen_features(
    model: Inspection, names: Iterable[Hashable] | None, limit: int
) -> list[Hashable]:
    """`names`, checked. By default every feature, or the `limit` most telling."""
    families = model.families
    if names is not None:
        names = distinct(names)
        for name in names:
            if name not in families:
                raise ValueError(
                    f"the model has no feature {brief(name)}; it has {brief(list(families))}"
                )
        return names
    if len(families) <= limit:
        return list(families)
    # A group of counts is credited to its words, and not to its own name. It is always shown.
    strengths = {
        name: math.inf if family.is_vocabulary else 0.0 for name, family in families.items()
    }
    for name, _, strength in itertools.chain(*model.top_features(20 * limit).values()):
        if name in strengths:
            strengths[name] += strength
    return heaviest(strengths, limit)


def _priors(model: Inspection) -> dict[Hashable, float]:
    """The probabilities before any feature is seen, which `priors=` may have set."""
    scores = {label: part["prior"] for label, part in model.explain_one({}).items()}
    best = max(scores.values(), default=0.0)
    odds = {label: math.exp(s - best) if s < best else 1.0 for label, s in scores.items()}
    total = sum(odds.values())
    return {label: odd / total for label, odd in odds.items()}


def _digest(rows: Sequence[Row], omitted: int, labels: set[Hashable], top: int) -> Row:
    """Which rows to keep is told from their fields, so that a new family needs nothing here."""
    bins = [row for row in rows if "low" in row and row["label"] in labels]
    others = [row for row in rows if "low" not in row]
    totals: dict[Hashable, float] = {}
    for row in others:
        if "value" in row:
            totals[row["value"]] = totals.get(row["value"], 0.0) + row.get("count", 0.0)
    commonest = heapq.nlargest(top, totals, key=totals.__getitem__)
    ranks = {value: rank for rank, value in enumerate(commonest)}
    kept = [
        _with_strongest_correlations(row)
        for row in others
        if row["label"] in labels and ("value" not in row or row["value"] in ranks)
    ]
    kept.sort(key=lambda row: ranks.get(row.get("value"), 0))
    omitted += len(totals) - len(ranks)
    return {"rows": _joined_bins(bins, top) + kept, "omitted_values": omitted}


def _with_strongest_correlations(row: Row) -> Row:
    if "correlations" not in row:
        return row
    ranked = sorted(row["correlations"].items(), key=lambda item: -abs(item[1]))
    strongest = [{"feature": name, "correlation": r} for name, r in ranked[:_MAX_CORRELATIONS]]
    return row | {"correlations": strongest}


def _joined_bins(rows: Sequence[Row], limit: int) -> list[Row]:
    """Neighbouring bins are joined, the lightest pair first, until `limit` are left."""
    by_edge: dict[float, list[Row]] = {}
    for row in rows:
        by_edge.setdefault(row["low"], []).append(row)
    runs = [by_edge[low] for low in sorted(by_edge)]
    weights = [sum(row["count"] for row in run) for run in runs]
    while len(runs) > limit:
        at = min(range(len(runs) - 1), key=lambda i: weights[i] + weights[i + 1])
        runs[at] += runs.pop(at + 1)
        weights[at] += weights.pop(at + 1)
    joined: list[Row] = []
    for run in runs:
        empty = {"low": run[0]["low"], "high": run[-1]["high"], "count": 0.0, "likelihood": 0.0}
        by_label = {row["label"]: {"label": row["label"], **empty} for row in run}
        for row, field in itertools.product(run, ("count", "likelihood")):
            by_label[row["label"]][field] += row[field]
        joined += by_label.values()
    return joined
