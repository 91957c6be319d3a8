"""Who may talk to the server: programs on this machine or with the token, and no foreign page."""

from __future__ import annotations

import contextlib
import functools
import hmac
import ipaddress
import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from stream_nb.location.disk import PRIVATE, atomic_writer
from stream_nb.serve import bodies, page

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

    from stream_nb.serve.refusals import Refusals

TOKEN_VARIABLE = "STREAM_NB_TOKEN"
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_ENCODINGS = b"", b"identity", b"gzip", b"x-gzip"
# Every other route needs the token, as it may give values that were learned from other people.
OPEN_PATHS = frozenset(
    ["/", "/summary", "/metrics", "/openapi.json", *(f"/{route}" for route in bodies.ROUTES)]
)


def own_token(state: str | None) -> str:
    """Make a token for a server that was given none. A state folder keeps it for the next start."""
    token = secrets.token_hex(16)
    if state is None:
        return token
    path = Path(state, "token")
    with contextlib.suppress(OSError, ValueError):
        kept = path.read_text().strip()
        if re.fullmatch("[0-9a-f]{32}", kept) and not path.stat().st_mode & 0o077:
            return kept
    # A full disk does not keep the server from answering.
    with contextlib.suppress(OSError), atomic_writer(path, PRIVATE) as file:
        file.write(f"{token}\n".encode())
    return token


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@functools.lru_cache(16)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host_header).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


class Guard:
    """ASGI middleware that refuses a request from its headers alone."""

    def __init__(self, app: ASGIApp, token: str, refusals: Refusals, *, is_open: bool) -> None:
        self._app, self._token, self._refusals, self._is_open = app, token, refusals, is_open
        self._free_paths = {"/health", *(OPEN_PATHS if is_open else ())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if scope["type"] == "http":
                self._check(scope)
        except HTTPException as error:
            asks_for_token = (scope["path"], error.status_code) == ("/", 401)
            app = (
                page.response(401, _CHALLENGE)
                if asks_for_token
                else self._refusals.reply(scope, error)
            )
        await app(scope, receive, send)

    def _check(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2] != host:
            raise HTTPException(403, "a web page on another origin may not use this server")
        # A page can point its own name at 127.0.0.1, and would then be of the same origin.
        if self._is_open and not _names_loopback(host):
            why = f"without {TOKEN_VARIABLE}, the Host header must be localhost or 127.0.0.1"
            raise HTTPException(403, why)
        if scope["path"] not in self._free_paths and not has_token(scope, self._token):
            where = "the one that it printed" if self._is_open else f"its {TOKEN_VARIABLE}"
            why = f"this server needs 'Authorization: Bearer TOKEN', with {where}"
            raise HTTPException(401, why, _CHALLENGE)
        if scope["method"] != "POST":
            return
        if int(headers.get(b"content-length", 0)) > bodies.MOST_BYTES:
            raise HTTPException(413, bodies.TOO_LARGE)
        # A page can post any other type to another origin without asking first.
        kind = headers.get(b"content-type", b"").partition(b";")[0]
        if kind.strip().lower() != b"application/json":
            raise HTTPException(415, "send the body with 'Content-Type: application/json'")
        if headers.get(b"content-encoding", b"").lower() not in _ENCODINGS:
            why = "send the body as it is, or with 'Content-Encoding: gzip'"
            raise HTTPException(415, why, {"Accept-Encoding": "gzip"})


def has_token(scope: Scope, token: str) -> bool:
    scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode())
