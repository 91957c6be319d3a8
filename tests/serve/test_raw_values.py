"""A first request does not decide for good how a column or a label is read."""

import pytest

from tests.serve.support import client_of, learning


def labelled(ticket, label):
    return {"features": {"ticket": ticket}, "label": label}


@pytest.mark.slow
def test_a_code_may_follow_numbers_across_kills(serve, tmp_path):
    for requests in [labelled(1234, "a")], [labelled("A12", "b")], [labelled(1234, "a")]:
        server = serve("--state", tmp_path / "state")
        server.post("/learn", requests * 5)
        server.stop(kill=True)
    server = serve("--state", tmp_path / "state")
    assert server.summary()["learned"] == 15
    answers = server.post("/predict", [{"features": {"ticket": t}} for t in (1234, "A12")])
    assert [answer["prediction"] for answer in answers] == ["a", "b"]


def test_a_refused_list_leaves_no_reading_or_label_behind(tmp_path):
    with client_of(learning(tmp_path / "state")) as client:
        assert client.post("/learn", json=labelled(1234, "ripe")).is_success
        refused = [labelled("A12", "Sour"), labelled(7, "RIPE")]
        assert "'RIPE' beside 'ripe'" in client.post("/learn", json=refused).text
        assert client.post("/learn", json=labelled(7, " sour")).is_success
        model = client.service.model
        assert (list(model.families), model.classes) == (["ticket"], ["ripe", "sour"])
        assert client.post("/learn", json=labelled("A12", "sour")).is_success
