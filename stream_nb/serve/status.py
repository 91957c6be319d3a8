"""The status page, and the figures that it shows."""

from __future__ import annotations

import base64
import functools
import hashlib
import re
from collections.abc import Hashable, Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np
from starlette.responses import HTMLResponse

from stream_nb.models.reasons import reasons, runner_up, score
from stream_nb.tables import short, short_name_of, short_names

if TYPE_CHECKING:
    from stream_nb.metrics import Decision
    from stream_nb.models.model import Model
    from stream_nb.streams import Summary

_CLASSES, _FEATURES, _REASONS = 12, 5, 10
_COUNTS = "predicted", "learned", "waiting", "expired", "orphans", "repeated"


@functools.cache
def _html() -> tuple[str, str]:
    """The page, and a policy that lets nothing but its own script and style act."""
    html = resources.files(__package__).joinpath("status.html").read_text("utf-8")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", html, re.S):
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy.append(f"{tag}-src 'sha256-{digest}'")
    return html, "; ".join([*policy, "form-action 'none'", "base-uri 'none'"])


def page(code: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    html, policy = _html()
    return HTMLResponse(html, code, {"Content-Security-Policy": policy, **(headers or {})})


def of_model(model: Model) -> dict[str, Any]:
    weights, telling = model.class_counts, model.top_features(_FEATURES)
    labels = sorted(telling, key=lambda label: -weights.get(label, 0))[:_CLASSES]
    return {
        "model": type(model).__name__,
        "classes": len(weights),
        "telling": [
            [name, [[_title(*what), strength] for *what, strength in telling[label]]]
            for label, name in zip(labels, short_names(labels), strict=True)
        ],
    }


def _title(feature: object, value: object) -> str:
    return short(feature) if value is None else f"{short(feature, 24)}: {short(value, 24)}"


def of_stream(summary: Summary) -> dict[str, Any]:
    overall, recent = summary.metrics, summary.recent.figures()
    places, matrix = overall.most_confused(_CLASSES)
    return {
        "counts": {name: getattr(summary, name) for name in _COUNTS},
        "figures": [[name, recent.get(name, "-"), x] for name, x in overall.figures().items()],
        "profiles": summary.profiles,
        "history": [window._asdict() for window in summary.history],
        "confusion": {
            "names": short_names([overall.classes[place] for place in places], 20),
            "counts": matrix.tolist(),
        },
    }


def why(
    record: dict[str, Any], explained: Mapping[Hashable, Mapping[str, Any]], decision: Decision
) -> dict[str, Any]:
    """The answer to a record that is only tried, and the reasons for its likeliest class."""
    if not explained:
        return {"prediction": None, "probabilities": [], "reasons": []}
    scores = np.array([*map(score, explained.values())])
    if not np.isfinite(scores).any():  # Every class rules the record out.
        scores = np.array([part["prior"] for part in explained.values()])
    shares = np.exp(scores - np.logaddexp.reduce(scores)).tolist()
    probabilities = dict(zip(explained, shares, strict=True))
    ranked = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
    winner, rival = ranked[0], runner_up(explained, ranked[0])
    names, decided = short_name_of(probabilities), decision.answer(probabilities)[0]
    return {
        "prediction": names.get(decided),
        "probabilities": [[names[label], probabilities[label]] for label in ranked[:_FEATURES]],
        "winner": names[winner],
        "rival": names[rival],
        "reasons": [
            [title, max(-1e6, min(evidence, 1e6))]  # JSON has no infinity
            for title, evidence in reasons(record, explained[winner], explained[rival], _REASONS)
        ],
    }
