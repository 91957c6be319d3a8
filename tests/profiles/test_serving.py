import numpy as np
import pytest

from stream_nb.models.reasons import score
from tests.profiles.test_profiles import shops
from tests.serve.support import client_of, learning


def test_a_server_explains_its_profiles_and_names_entities_only_with_the_token(tmp_path):
    events = [{"features": x, "label": y, "time": t} for x, y, t in shops(1500)]
    asked = {"features": {"shop": "s3", "size": 0.2}, "time": events[-1]["time"]}
    with client_of(learning(tmp_path, profiles=True)) as client:
        client.post("/learn", json=events).raise_for_status()
        answer = client.post("/predict", json=asked).json()["probabilities"]
        explained = client.post("/explain", json=asked).json()
        scores = np.array([score(explained[label]) for label in answer])
        expected = np.exp(scores - np.logaddexp.reduce(scores))
        assert list(answer.values()) == pytest.approx(expected, abs=1e-6)
        why = client.post("/status/why", json=asked).json()
        assert dict(why["probabilities"]) == pytest.approx(answer, abs=1e-6)
        assert any(title.startswith("shop s3: ") for title, _ in why["reasons"])
        assert all(words.startswith("shop s") for words in client.get("/status").json()["profiles"])
        assert "shop s" in client.get("/status").text
        assert all("shop s" not in client.get(path).text for path in ("/summary", "/metrics"))
        del client.headers["Authorization"]
        for label, part in client.post("/explain", json=asked).json().items():
            assert list(part["profiles"]) == ["all profiles"]
            assert score(part) == pytest.approx(score(explained[label]))
