import socket

import pytest
from click.testing import CliRunner

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.serve.guard import OPEN_PATHS, own_token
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


def test_no_learned_value_is_given_without_the_token(tmp_path):
    model = nb.NaiveBayes({"note": nb.Text(), "tags": nb.Bernoulli()})
    with client_of(learning(tmp_path, model)) as client:
        for label, name in ("a", "secretary"), ("b", "secretion"):
            features = {"mail": f"{name}@example.com", "note": f"dear {name}", "tags": 1}
            client.post("/learn", json={"features": features, "label": label}).raise_for_status()
        assert all(b"secret" in client.get(path).content for path in ("/model", "/status"))
        del client.headers["Authorization"]
        asked = {"features": {"mail": "x", "note": "dear", "tags": 0}}
        bodies = {"/predict": asked, "/explain": asked, "/learn": [], "/label": []}
        for path in OPEN_PATHS:
            reply = client.post(path, json=bodies[path]) if path in bodies else client.get(path)
            assert reply.status_code == 200 and "secret" not in reply.text
        assert client.post("/status/why", json=asked).status_code == 401
        for path in "/model", "/model/", "/%6dodel", "/status":
            assert client.get(path).status_code == 401
        paths = client.get("/openapi.json").json()["paths"]
        assert paths["/model"]["get"]["security"] == [{"token": []}]


def test_a_token_that_is_made_is_kept_only_while_it_is_private(tmp_path):
    token = own_token(str(tmp_path))
    assert own_token(str(tmp_path)) == token != own_token(None)
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    (tmp_path / "token").chmod(0o644)
    assert token != own_token(str(tmp_path)) == (tmp_path / "token").read_text().strip()
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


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
