import contextlib
import os
import re
import subprocess
import sys

import httpx
import pytest

from tests.serve.support import client_of, events, learning


class Server:
    """The real command, on a free port of loopback."""

    def __init__(self, *flags, token=""):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "stream_nb", "serve", "--port", "0", *map(str, flags)],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"STREAM_NB_TOKEN": token},
        )
        self.messages = ""
        while not (found := re.search(r"(http://127.0.0.1:\d+)(/#token=(\w+))?", self.messages)):
            self.messages += (line := self.process.stderr.readline())
            assert line, self.messages
        self.page, self.url, self.own_token = found[0], found[1], found[3]
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def post(self, route, body):
        reply = self.client.post(route, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def summary(self):
        return self.client.get("/summary").json()

    def stop(self, *, kill=False):
        if self.process.returncode is None:
            self.process.kill() if kill else self.process.terminate()
            self.messages += self.process.communicate()[1]
            self.client.close()
        return self.process.returncode


@pytest.fixture
def client(tmp_path):
    with client_of(learning(tmp_path / "state")) as client:
        client.post("/learn", json=list(events(60)))
        yield client


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(*flags, **settings):
            server = Server(*flags, **settings)
            stack.callback(lambda: print(server.messages))  # shown if the test fails
            stack.callback(server.stop, kill=True)
            return server

        yield start
