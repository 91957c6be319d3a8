"""The OpenAPI description of the routes."""

from __future__ import annotations

from typing import Any

import msgspec

from stream_nb.serve.bodies import MOST_BYTES, ROUTES, Problem
from stream_nb.serve.guard import OPEN_PATHS
from stream_nb.version import __version__

_JSON = "application/json"
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The token is missing or wrong.",
    "403": "The request comes from a web page on another origin.",
    "405": "This server only answers, and does not learn.",
    "413": f"The body has more than {MOST_BYTES:,} bytes.",
    "415": f"The content type is not {_JSON}, or the body is compressed other than by gzip.",
    "422": "A record is bad. Nothing has changed.",
    "503": "The request could not be stored. Send it again later.",
}
_PAGES = {
    "/summary": ("The counts and metrics so far.", _JSON),
    "/model": ("A snapshot of the model.", "application/vnd.apache.arrow.file"),
    "/metrics": ("Metrics for Prometheus.", "text/plain"),
    "/health": ("Whether the server is alive.", _JSON),
    "/": ("The status page.", "text/html"),
}


def description(*, is_open: bool) -> dict[str, Any]:
    kinds = [kind for _, *pair in ROUTES.values() for kind in pair]
    (problem, *schemas), components = msgspec.json.schema_components(
        [Problem, *kinds], ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Any] = {}
    for (route, (summary, *_)), request, reply in zip(
        ROUTES.items(), schemas[0::2], schemas[1::2], strict=True
    ):
        responses = {"200": {"description": "A reply for each record.", **_one_or_many(reply)}}
        for code, why in _REFUSALS.items():
            responses[code] = {"description": why, "content": {_JSON: {"schema": problem}}}
        paths[f"/{route}"] = {
            "post": {
                "operationId": route,
                "summary": summary,
                "requestBody": {"required": True, **_one_or_many(request)},
                "responses": responses,
            }
        }
    for path, (summary, kind) in _PAGES.items():
        page = {"description": summary, "content": {kind: {}}}
        paths[path] = {"get": {"summary": summary, "responses": {"200": page}}}
    paths["/health"]["get"]["security"] = []
    for path in paths.keys() - OPEN_PATHS - {"/health"}:
        paths[path]["get"]["security"] = [{"token": []}]
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-nb serve", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [] if is_open else [{"token": []}],
    }


def _one_or_many(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {_JSON: {"schema": {"oneOf": [schema, {"type": "array", "items": schema}]}}}}
