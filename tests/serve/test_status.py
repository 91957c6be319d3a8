"""What the status page is told: its figures, its example, and the answer to a tried record."""

import json
import math
import os
import random

import pytest

import stream_nb as nb
from stream_nb.metrics import Decision
from stream_nb.models.reasons import score
from stream_nb.serve import trying
from stream_nb.serve.answering import AnsweringService
from stream_nb.sources import ReadOptions
from tests.serve.support import client_of, eventually, learning

JSON = {"Content-Type": "application/json"}


def tried(client, text):
    return client.post("/status/why", content=text, headers=JSON).json()


def test_refusals_are_counted_and_only_the_token_shows_the_latest(client):
    client.post("/learn", content=b"{}")
    client.post("/learn", content=b"{", headers=JSON)
    client.post("/lern", json={})
    client.get("/model", headers={"Authorization": ""})
    client.post("/predict", json=[{"features": {}}, {"features": {"delay": "secret"}}])
    tried(client, "{")
    client.get("/status", headers={"Authorization": ""})
    status = client.get("/status").json()
    latest = status["refusal"]
    assert status["counts"]["refused"] == 5
    assert (latest["request"], latest["code"], latest["index"]) == ("POST /predict", 422, 1)
    assert "secret" in latest["error"]
    assert "stream_nb_refused_total 5.0" in client.get("/metrics").text
    assert all("secret" not in client.get(path).text for path in ("/summary", "/metrics", "/"))


def test_a_record_may_be_a_body_or_its_features(client):
    features = {"Delay": 30, "gate": "d"}
    answer = client.post("/predict", json={"features": features}).json()
    bare = tried(client, json.dumps(features))
    assert dict(bare["probabilities"]) == pytest.approx(answer["probabilities"])
    assert bare == tried(client, json.dumps({"id": 5, "features": features}, indent=1))
    assert (bare["prediction"], bare["unknown"]) == ("late", "")


def test_unknown_fields_are_named_and_the_prior_is_not_passed_off_as_evidence(client):
    why = tried(client, '{"features": {"delay": 3, "user": {"age": 5}}, "label": "late"}')
    assert why["unknown"] == "user.age, label" and why["has_evidence"]
    assert tried(client, '{"dely": 3}') == {
        "error": "The model knows none of these fields: dely. It knows delay, gate."
    }
    assert not tried(client, '{"gate": "z", "delay": null}')["has_evidence"]


@pytest.mark.parametrize(
    "text", ["", " ", "{}", "[]", "7", "{delay: 3}", '{"features": {}}', b'{"\xff": 1}', "[" * 9999]
)
def test_what_is_no_record_is_told_what_one_looks_like(client, text):
    assert tried(client, text) == {"error": trying.WHAT_A_RECORD_IS}


def explained_as(probabilities):
    return {
        label: {"prior": -1.0, "features": {"x": math.log(share)}, "words": {}}
        for label, share in probabilities.items()
    }


@pytest.mark.parametrize(
    ("decision", "answer", "rule"),
    [
        (Decision(), "no", "It is the likeliest class."),
        (Decision("yes", 0.2), "yes", "yes has 30.0%, which reaches the threshold of 20%."),
        (Decision("no", 0.9), "yes", "no has 70.0%, which is below the threshold of 90%."),
        (Decision("yes", 0), "yes", "yes has 30.0%, which reaches the threshold of 0%."),
        (
            Decision(min_probability=0.8),
            None,
            "no has 70.0%, which is below the minimum probability of 80%.",
        ),
    ],
)
def test_the_decision_is_named(decision, answer, rule):
    why = trying.why({"x": 1}, explained_as({"no": 0.7, "yes": 0.3}), decision)
    assert (why["prediction"], why["rule"], why["chosen"]) == (answer, rule, answer or "no")


def test_the_reasons_add_up_in_favour_of_the_answer_or_against_giving_one():
    rng = random.Random(0)
    for _ in range(300):
        weights = [rng.random() for _ in range(rng.choice([2, 3, 8]))]
        shares = {f"c{place}": weight / sum(weights) for place, weight in enumerate(weights)}
        decision = Decision("c1", *(rng.choice([None, rng.random() ** 2]) for _ in range(2)))
        why = trying.why({"x": 1}, explained_as(shares), decision)
        assert why["prediction"] == decision.answer(shares)[0]
        assert why["chosen"] in dict(why["probabilities"])
        assert (sum(size for _, size in why["reasons"]) > 0) == (why["prediction"] is not None)


def test_explanations_are_live_while_the_answers_are(tmp_path):
    rng, asked = random.Random(0), {"features": {"x": 0.5}}
    runs = [{"features": {"x": rng.random()}, "label": "ab"[n // 50 % 2]} for n in range(1490)]
    answers = []
    with client_of(learning(tmp_path, nb.AdaptiveBayes())) as client:
        client.post("/learn", json=runs)
        for _ in range(2):  # The second question finds that the labels have stalled.
            why = tried(client, json.dumps(asked))
            explained = client.post("/explain", json=asked).json()
            answers.append(answer := client.post("/predict", json=asked).json()["probabilities"])
            assert dict(why["probabilities"]) == pytest.approx(answer)
            lead = score(explained["b"]) - score(explained["a"])
            assert lead == pytest.approx(math.log(answer["b"] / answer["a"]))
    assert answers[0]["b"] > 0.9 > answers[1]["b"]


def test_the_example_has_the_models_own_fields_and_is_taken(tmp_path):
    declared = {"n": nb.Poisson(), "h": nb.Histogram(), "note": nb.Text(), "pair": nb.Pairs()}
    declared |= {"hashed": nb.Categorical(buckets=8), "word": nb.Multinomial(), "no": nb.Ignore()}
    record = {"n": 3, "h": 0.5, "note": "hi you", "pair": 2, "hashed": "x", "word": 1}
    with client_of(learning(tmp_path, nb.NaiveBayes(declared, half_life="1h"))) as client:
        first = client.get("/status/example").json()["learn"]
        assert json.loads(first)["features"].keys() == record.keys()
        assert client.post("/learn", content=first, headers=JSON).is_success
        record |= {"mass": 1234.5, "code": "it's \u202e", "user": {"is_new": True}}
        client.post("/learn", json=[json.loads(first) | {"features": record, "label": "a"}] * 9)
        text = client.get("/status/example").json()["predict"]
        assert json.loads(text)["features"].keys() == {*record, "user.is_new"} - {"user"}
        assert text.isascii()
        assert tried(client, text)["has_evidence"] and not tried(client, text)["unknown"]


def test_of_many_classes_the_weakest_are_shown_and_any_can_be_found(tmp_path):
    names = [f"a_long_name_that_many_of_the_classes_begin_with_{n}" for n in range(30)]
    site = "https://shop.example/" + "long/" * 40
    records = [{"features": {"url": f"{site}{n % 30}"}, "label": names[n % 30]} for n in range(300)]
    records += [records[3] | {"label": names[17]}] * 5
    with client_of(learning(tmp_path)) as client:
        client.post("/learn", json=records)
        status = client.get("/status").json()
        assert status["mistakes"][0] == [names[17], names[3], 5]
        # The first class was also the answer to each of the others when they were new.
        assert [each["name"] for each in status["classes"][:2]] == [names[0], names[17]]
        assert (len(status["classes"]), status["found"]) == (6, 30)
        titles = [title for title, _ in status["classes"][1]["telling"]]
        assert titles[0].endswith("/17") and len(set(titles)) == len(titles) > 1
        found = client.get("/status", params={"class": names[1].upper()}).json()
        assert (found["classes"][0]["name"], found["found"]) == (names[1], 11)


@pytest.mark.slow
def test_a_replica_tells_its_models_source_and_age_and_why_it_cannot_reload(client, tmp_path):
    path = tmp_path / "model.arrow"
    client.service.model.save(path)
    os.utime(path, (1000, 1000))
    with client_of(AnsweringService(path, ReadOptions(), Decision(), reload=True)) as replica:

        def status():
            return replica.get("/status").json()

        assert (status()["source"], status()["failure"]) == (str(path), None)
        path.write_bytes(b"ARROW1 and no more")
        eventually(lambda: str(path) in (status()["failure"] or ""))
        path.unlink()
        eventually(lambda: "No such file" in status()["failure"])
        assert status()["saved_at"] == 1000
        client.service.model.save(path)
        eventually(lambda: status()["failure"] is None)
        assert status()["saved_at"] == path.stat().st_mtime
