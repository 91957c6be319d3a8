"""Clients that offer HTTP/2, and clients that fall silent, against uvicorn on loopback."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from stream_nb.serve import app, connections
from tests.serve.support import learning

BODY = json.dumps({"features": {"x": 1}, "label": "a"}).encode()
HEAD = b"POST /learn HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
LEARNED = b'{"status":"learned"}'
pytestmark = pytest.mark.slow


def sized(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


@pytest.fixture
def service(request, tmp_path, monkeypatch):
    """A test's parameter for it says how many seconds each flush takes."""
    with learning(tmp_path) as service:
        monkeypatch.setattr(service, "flush", lambda: time.sleep(getattr(request, "param", 0)))
        yield service


@pytest.fixture
def connect(service, monkeypatch):
    """The server runs on a thread, and is less patient than usual."""
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 2)
    for setting in "sys.setswitchinterval", "gc.freeze", "gc.set_threshold":
        monkeypatch.setattr(setting, lambda *_: None)
    stop, routes = threading.Event(), app.create_app(service, "own", is_open=True)
    with app.listen("127.0.0.1", 0, None) as listener, contextlib.ExitStack() as stack:
        address = listener.getsockname()
        server = threading.Thread(target=app.run_server, args=(routes, listener, stop.is_set))
        server.start()
        stack.callback(server.join)
        stack.callback(stop.set)
        yield lambda: stack.enter_context(socket.create_connection(address, 30))


def until_closed(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


@pytest.mark.parametrize("piece", [1, 50, 10_000])
def test_an_offer_to_upgrade_is_ignored(connect, piece):
    chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
    requests = [OFFER + sized(BODY), sized(BODY), OFFER + chunked]
    requests.append(b"Connection: upgrade, close\r\nUpgrade: websocket\r\n" + sized(BODY))
    sent, client = b"".join(HEAD + request for request in requests), connect()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(sent), piece):
        client.sendall(sent[start : start + piece])
        time.sleep(0.0005)
    assert until_closed(client).count(LEARNED) == 4


def test_a_tunnel_is_refused(connect):
    client = connect()
    client.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n%s\r\n" % (client.getpeername()[1], OFFER))
    assert until_closed(client).startswith(b"HTTP/1.1 400")


@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK is installed to run Java's client")
def test_javas_standard_client(serve, tmp_path):
    server = serve("--state", tmp_path)
    command = ["java", Path(__file__).with_name("Post.java"), f"{server.url}/learn", BODY]
    assert subprocess.check_output(command, timeout=120).splitlines() == [b"200 " + LEARNED] * 3
    assert server.summary()["learned"] == 3
    server.stop()
    assert not re.search("(?i)warning|upgrade", server.messages)


def test_clients_that_stall_or_drip_are_dropped_and_a_slow_one_is_not(connect):
    stalls = b"", HEAD[:30], HEAD + sized(BODY)[:-5], HEAD + sized(BODY) + HEAD[:9]
    stalled, dripping, slow = [connect() for _ in stalls], connect(), connect()
    for client, sent in zip(stalled, stalls, strict=True):
        client.sendall(sent)
    for client in dripping, slow:
        client.sendall(HEAD + b"Connection: close\r\nContent-Length: 900000\r\n\r\n")
    padding = 900_000 - len(BODY)
    with pytest.raises(ConnectionError):
        while padding > 3000:
            dripping.sendall(b" ")
            slow.sendall(b" " * 3000)
            padding -= 3000
            time.sleep(0.1)
    slow.sendall(b" " * padding + BODY)
    assert LEARNED in until_closed(slow)
    assert [until_closed(client).count(LEARNED) for client in stalled] == [0, 0, 0, 1]


def test_an_idle_connection_is_closed_however_patient_the_server_is(connect, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1000)
    client = connect()
    client.sendall(HEAD + sized(BODY))
    assert until_closed(client).count(LEARNED) == 1


@pytest.mark.parametrize("service", [4], indirect=True)
def test_a_client_is_not_blamed_for_a_slow_disk(connect):
    client = connect()
    client.sendall(HEAD + b"Connection: close\r\n" + sized(BODY))
    assert LEARNED in until_closed(client)
