"""The replies to refused requests, and their count."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from stream_nb.errors import RecordError
from stream_nb.serve import bodies
from stream_nb.tables import short

if TYPE_CHECKING:
    from starlette.types import Scope

# What a browser asks for by itself, or on the status page, says nothing of the server's clients.
_BROWSING = frozenset(["/", "/favicon.ico", "/status", "/status/example", "/status/why"])


class Refusals:
    """`latest` may quote what someone sent, so it is only for those who have the token."""

    def __init__(self) -> None:
        self.count = 0
        self.latest: dict[str, Any] | None = None

    def reply(self, scope: Scope, error: Exception) -> Response:
        """Count a request that was refused with this error, and return the reply to it."""
        code, problem, headers = _described(error)
        if scope["path"] not in _BROWSING:
            self.count += 1
            self.latest = {
                "at": time.time(),
                "request": short(f"{scope['method']} {scope['path']}"),
                "code": code,
                "error": short(problem.error, 400),
                "index": problem.index,
            }
        return Response(bodies.encode(problem), code, headers, "application/json")


def _described(error: Exception) -> tuple[int, bodies.Problem, Any]:
    if isinstance(error, HTTPException):
        return error.status_code, bodies.Problem(error.detail), error.headers
    if isinstance(error, OSError):
        why = f"the request could not be stored, so send it again later: {error.strerror}"
        return 503, bodies.Problem(why), {"Retry-After": "1"}
    if isinstance(error, RecordError | msgspec.ValidationError):
        return 422, bodies.problem_of(error), None
    return 400, bodies.Problem(str(error)), None
