"""The routes, and the server that runs them."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import gzip
import io
import socket
import sys
import time
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import msgspec
import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from stream_nb.errors import RecordError
from stream_nb.options import Option
from stream_nb.serve import bodies, openapi, page, trying
from stream_nb.serve.connections import Connection
from stream_nb.serve.guard import TOKEN_VARIABLE, Guard, has_token, is_loopback
from stream_nb.serve.monitoring import Monitor
from stream_nb.serve.refusals import Refusals

if TYPE_CHECKING:
    from prometheus_client import Histogram
    from starlette.types import ASGIApp, Receive, Scope, Send

    from stream_nb.serve.service import Service

_JSON = "application/json"
# These keep a page on another origin from loading a reply as a script or a picture.
_PRIVATE = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_GZIP_MAGIC = b"\x1f\x8b"  # with which no JSON begins
_TICKS_PER_SECOND = 10  # uvicorn's
_YOUNG_OBJECTS = 20_000  # between collections, so that a long list's records are gone by the next
# A list this long is flushed at once, so that the disk works while the next request is taken.
_LONG_BYTES = 16 << 10
Handler = Callable[[bytes, "Scope"], Awaitable[bytes]]


class SharedFlush:
    """Requests that arrive while the disk is busy with one flush all wait for the next."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._waiting: list[asyncio.Future[None]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self) -> asyncio.Future[None]:
        self._waiting.append(asyncio.get_running_loop().create_future())
        self._task = self._task or asyncio.create_task(self._work())
        return self._waiting[-1]

    async def _work(self) -> None:
        while self._waiting:
            served, self._waiting, failure = self._waiting, [], None
            try:
                await asyncio.get_running_loop().run_in_executor(None, self._flush)
            except Exception as error:
                failure = error
            for future in served:
                if not future.cancelled():
                    future.set_exception(failure) if failure else future.set_result(None)
        self._task = None


def create_app(service: Service, token: str, *, is_open: bool) -> ASGIApp:
    """A server that `is_open` asks for its token only where it would give out learned values."""
    refusals, flushed = Refusals(), SharedFlush(service.flush)
    monitor = Monitor(service, refusals)

    def taken(route: str) -> Handler:
        async def handle(body: bytes, scope: Scope) -> bytes:
            reply, must_flush = service.take(route, body)
            reply = bodies.encode(reply)
            if must_flush and len(body) < _LONG_BYTES:
                await flushed()
            elif must_flush:
                await asyncio.get_running_loop().run_in_executor(None, service.flush)
            return reply

        return handle

    def on_thread(describe: Callable[[bytes, Scope], Any]) -> Handler:
        return lambda *request: run_in_threadpool(lambda: bodies.encode(describe(*request)))

    def post(path: str, handle: Handler) -> Route:
        return Route(
            path, _Post(handle, refusals, partial(monitor.requests, path)), methods=["POST"]
        )

    def get(path: str, content: Callable[[Request], Any], kind: str = _JSON) -> Route:
        def endpoint(request: Request) -> Response:  # Starlette runs it on a thread.
            body = bodies.encode(content(request)) if kind == _JSON else content(request)
            return Response(body, 200, _PRIVATE, kind)

        return Route(path, endpoint)

    def explain(body: bytes, scope: Scope) -> Any:
        return service.explain(body, tells_profiles=has_token(scope, token))

    def status(request: Request) -> dict[str, Any]:
        figures = service.status(request.query_params.get("class", ""))
        figures["counts"]["refused"] = refusals.count
        return figures | {"refusal": refusals.latest, "is_open": is_open, "now": time.time()}

    async def refuse(request: Request, error: Exception) -> Response:
        return refusals.reply(request.scope, error)

    routes = [
        *(post(f"/{route}", taken(route)) for route in ("predict", "label", "learn")),
        post("/explain", on_thread(explain)),
        get("/summary", lambda _: service.figures()),
        get("/health", lambda _: service.health()),
        get("/model", lambda _: service.model.to_bytes(), "application/vnd.apache.arrow.file"),
        get("/metrics", lambda _: monitor.text(), CONTENT_TYPE_LATEST),
        get("/openapi.json", lambda _: openapi.description(is_open=is_open)),
        Route("/", lambda _: page.response()),
        get("/status", status),
        get("/status/example", lambda _: trying.as_requests(service.example())),
        post("/status/why", on_thread(lambda body, _: service.why(body))),
    ]
    framework = Starlette(routes=routes, exception_handlers={HTTPException: refuse})
    posts = {("POST", route.path): route.app for route in routes if isinstance(route.app, _Post)}

    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """A POST skips the framework's middleware, which costs more than a prediction."""
        key: Any = scope.get("method"), scope.get("path")
        return posts.get(key, framework)(scope, receive, send)

    return Guard(app, token, refusals, is_open=is_open)


class _Post:
    """An endpoint in plain ASGI, since a Request and a Response cost as much as the prediction."""

    def __init__(
        self, handle: Handler, refusals: Refusals, timer_for: Callable[[int], Histogram]
    ) -> None:
        self._handle, self._refusals, self._timer_for = handle, refusals, timer_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, code = time.perf_counter(), 200
        try:
            reply = await self._handle(await _body_from(receive), scope)
        except (HTTPException, RecordError, msgspec.DecodeError, OSError) as error:
            response = self._refusals.reply(scope, error)
            code = response.status_code
            await response(scope, receive, send)
        else:
            headers = [(b"content-length", b"%d" % len(reply)), (b"content-type", _JSON.encode())]
            await send({"type": "http.response.start", "status": code, "headers": headers})
            await send({"type": "http.response.body", "body": reply})
        self._timer_for(code).observe(time.perf_counter() - started)


async def _body_from(receive: Receive) -> bytes:
    chunks, size = [], 0
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) > bodies.MOST_BYTES:
            raise HTTPException(413, bodies.TOO_LARGE)
        if not message.get("more_body"):
            body = b"".join(chunks)
            return _gunzipped(body) if body.startswith(_GZIP_MAGIC) else body
    raise HTTPException(400, "the body was cut short")


def _gunzipped(body: bytes) -> bytes:
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(bodies.MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the gzipped body is damaged: {error}") from None
    if len(body) > bodies.MOST_BYTES:
        raise HTTPException(413, bodies.TOO_LARGE)
    return body


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Done before a state is opened, so that a wrong address fails at once."""
    if not (token or is_loopback(host)):
        raise ValueError(
            f"{Option('host', host)} can be reached from other machines, so it needs a token: set "
            f"the environment variable {TOKEN_VARIABLE} to a long random secret"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        remedy = f"try another {Option('host')} or {Option('port')}"
        raise OSError(f"cannot listen, so {remedy}: {error.strerror}") from None


class _Server(uvicorn.Server):
    """Leaves signals to its caller, which still has a last checkpoint to take."""

    is_stopped: Callable[[], bool]

    def capture_signals(self) -> Any:
        return contextlib.nullcontext()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            for connection in list(self.server_state.connections):
                cast(Connection, connection).note_wait(1)
        return await super().on_tick(counter) or self.is_stopped()


def run_server(app: ASGIApp, listener: socket.socket, is_stopped: Callable[[], bool]) -> None:
    """Serve until told to stop, and then finish the requests that are under way."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        http=Connection,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    # While a checkpoint is written, each system call waits this long to get the GIL back.
    sys.setswitchinterval(0.00005)
    gc.freeze()  # so that no collection pauses to walk all that was imported
    gc.set_threshold(_YOUNG_OBJECTS)
    server = _Server(config)
    server.is_stopped = is_stopped
    server.run([listener])
