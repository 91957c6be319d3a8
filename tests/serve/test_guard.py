import socket

import pytest
from click.testing import CliRunner

from stream_nb.cli import main
from tests.serve.support import client_of, events, learning

EVENT = next(events(1))


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "http://localhost"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://shop.example", "Host": "shop.example"}, 403),
        ({"Host": "127.0.0.1.shop.example"}, 403),
        ({"Host": "["}, 403),
    ],
)
def test_another_origin_can_neither_teach_nor_read(tmp_path, headers, code):
    with client_of(learning(tmp_path)) as client:
        taught = client.post("/learn", json=EVENT, headers=headers)
        read = client.get("/summary", headers=headers)
        assert taught.status_code == read.status_code == code
        assert "access-control-allow-origin" not in read.headers
        assert client.service.stream.summary().learned == (code == 200)


def test_a_body_that_a_form_could_send_is_refused(tmp_path):
    with client_of(learning(tmp_path)) as client:
        for kind, code in ("text/plain", 415), ("Application/JSON; charset=utf-8", 200):
            assert (
                client.post("/learn", json=[], headers={"Content-Type": kind}).status_code == code
            )


def test_a_token_guards_all_but_liveness(tmp_path):
    with client_of(learning(tmp_path), token="sesame") as client:
        for path in "/", "/summary", "/model", "/metrics", "/status", "/openapi.json":
            for token, code in (b"", 401), (b"sesam\xe9", 401), (b"sesame", 200):
                headers = {"Authorization": b"Bearer " + token, "Host": "shop.example"}
                assert client.get(path, headers=headers).status_code == code
        assert client.post("/learn", json=EVENT).status_code == 401
        assert client.get("/health").json() == {"status": "ok"}


def test_another_address_needs_a_token(tmp_path, monkeypatch):
    def stub(address, **settings):
        raise OSError(0, f"a stub was asked for {address}")

    monkeypatch.setattr(socket, "create_server", stub)
    arguments = ["serve", "--state", str(tmp_path / "state"), "--host", "0.0.0.0"]
    refused = CliRunner().invoke(main, arguments, env={"STREAM_NB_TOKEN": ""})
    assert refused.exit_code == 1 and "STREAM_NB_TOKEN" in refused.stderr
    assert not (tmp_path / "state").exists()
    allowed = CliRunner().invoke(main, arguments, env={"STREAM_NB_TOKEN": "sesame"})
    assert "a stub was asked for" in allowed.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--state s --model m",
        "--state s --reload",
        "--model m --max-age 5",
        "--model m --adaptive",
    ],
)
def test_flags_that_would_do_nothing_are_refused(flags):
    assert CliRunner().invoke(main, ["serve", *flags.split()]).exit_code == 2
