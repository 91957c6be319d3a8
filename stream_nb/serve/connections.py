"""Two things that uvicorn's HTTP/1.1 lacks: declining an upgrade, and a limit to its patience."""

from __future__ import annotations

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PATIENCE_SECONDS = 10.0
SLOWEST_BYTES_PER_SECOND = 1000


class Connection(HttpToolsProtocol):
    """A connection is closed once its client has fallen too far behind the slowest rate."""

    _seconds_behind, _received = 0.0, 0
    _latest_request: object = None
    _is_idle = False  # since a reply

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._is_idle = False
        while data:
            try:
                return super().data_received(data)
            except httptools.HttpParserUpgrade as offer:
                if b"upgrade" not in dict(self.headers):  # The parser also stops at a CONNECT.
                    return self.send_400_response("This server is not a proxy.")
                # Java's client and curl offer HTTP/2, and the parser then skips the body. So the
                # request is parsed again without the offer.
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _should_upgrade(self) -> bool:
        """Have uvicorn leave any request that offers an upgrade to the next method."""
        return True

    def handle_websocket_upgrade(self) -> None:
        raise  # the parser's exception, which says where the body begins

    def _head_without_upgrade(self) -> bytes:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        headers = (b"%s: %s" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *headers, b"\r\n"])

    def on_response_complete(self) -> None:
        """Leave an idle connection to `note_wait`, as a timer for each reply is costly."""
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()
        else:
            self._is_idle, self._seconds_behind = True, 0

    def note_wait(self, seconds: float) -> None:
        """Count this time against the client, unless the server is the one with work to do."""
        request = self.cycle
        is_working = request and not (request.more_body or request.response_complete)
        if is_working or self.pipeline or request is not self._latest_request:
            self._seconds_behind = 0
        else:
            earned = self._received / SLOWEST_BYTES_PER_SECOND
            self._seconds_behind = max(self._seconds_behind + seconds - earned, 0)
        self._received, self._latest_request = 0, request
        if self._seconds_behind >= (self.timeout_keep_alive if self._is_idle else PATIENCE_SECONDS):
            self.transport.close()
