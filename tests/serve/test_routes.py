import doctest
import gzip
import json
import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

import stream_nb as nb
from stream_nb.metrics import Decision
from stream_nb.serve.answering import AnsweringService
from stream_nb.sources import ReadOptions
from tests.conftest import ROOT
from tests.serve.support import client_of, events, eventually, learning, without

JSON = {"Content-Type": "application/json"}


def test_a_labelled_event_is_never_taken_for_a_late_label(tmp_path):
    with client_of(learning(tmp_path / "state")) as client:
        client.post("/predict", json={"id": "e", "features": {"a": 1}})
        for key, features in ("k", {"b": 2}), ("n", {"a": None}), ("e", {"b": 3}):
            reply = client.post("/learn", json={"id": key, "features": features, "label": "x"})
            assert reply.json() == {"status": "learned"}
        model = nb.from_bytes(client.get("/model").content)
    assert (model.class_counts, list(model.families)) == ({"x": 3}, ["b"])


def test_a_question_does_not_settle_how_a_column_is_read(tmp_path):
    with client_of(learning(tmp_path / "state")) as client:
        client.post("/predict", json={"features": {"price": "unknown"}})
        client.post("/learn", json={"features": {"price": 9.5}, "label": "x"})
        assert client.get("/summary").json()["columns"] == {"price": "numeric"}


def test_an_event_that_a_full_room_turns_away_is_not_called_held(tmp_path):
    flags = {"max_waiting": 2, "max_age": 50, "hold_labels": True}
    with client_of(learning(tmp_path / "state", **flags)) as client:
        replies = client.post("/learn", json=list(events(3))).json()
    assert [reply["status"] for reply in replies] == ["held", "held", "expired"]


@pytest.mark.slow
def test_it_gives_the_model_and_metrics_that_run_gives(tmp_path):
    decision = {"positive": "late", "threshold": 0.2}
    lines, answers = [], []
    with client_of(learning(tmp_path / "state", **decision)) as client:
        for start in range(0, 200, 10):
            batch = list(events(10, start))
            answers += client.post("/predict", json=[without("label", e) for e in batch]).json()
            lines += [{"id": event["id"], **event["features"]} for event in batch]
            for label in (without("features", event) for event in batch[:8]):
                assert client.post("/label", json=label).json() == {"status": "learned"}
                lines.append(label)
        ours, model = client.get("/summary").json(), nb.from_bytes(client.get("/model").content)
    out = tmp_path / "out.jsonl"
    run = nb.run(lines, label="label", id="id", out=out, **decision)
    assert model.table("delay") == run.model.table("delay")
    for name in "learned", "waiting", "confusion", "log_loss", "roc_auc", "recent", "history":
        assert ours[name] == run.to_dict()[name]
    written = map(json.loads, out.read_text().splitlines())
    assert [{name: line[name] for name in answers[0]} for line in written] == answers


@pytest.mark.parametrize("holds", [False, True])
def test_a_retry_counts_once(tmp_path, holds):
    first, second, third = events(3)
    with client_of(learning(tmp_path, hold_labels=holds, max_age=20)) as client:
        replies = client.post("/learn", json=[first, second, first]).json()
        assert [reply["status"] for reply in replies][1:] == [
            "held" if holds else "learned",
            "repeated",
        ]
        client.post("/predict", json=without("label", third))
        for _ in range(2):
            client.post("/label", json=without("features", third))
        client.post("/predict", json=[{"features": {}}] * 30)
        for route, body in ("/learn", second), ("/label", without("features", third)):
            assert client.post(route, json=body).json() == {"status": "repeated"}
        assert sum(client.service.model.class_counts.values()) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "bad", "named"),
    [
        ("/learn", {"features": {"delay": "soon"}, "label": "late"}, "'delay'.*'soon'"),
        ("/learn", {"features": {"delay": 1}}, "missing.*label"),
        ("/learn", {"features": {}, "label": None}, "null.*label"),
        ("/learn", {"features": {}, "label": ""}, "label"),
        ("/learn", {"features": {}, "label": "late", "time": "noon"}, "'time'.*noon"),
        ("/learn", {"features": {"(label)": 1}, "label": "late"}, "may not be named"),
        ("/learn", {"features": [1], "label": "late"}, "object.*features"),
        ("/predict", {"features": {}, "ID": 3}, "unknown field.*ID"),
        ("/predict", {"features": {}, "id": [3]}, "array.*id"),
    ],
)
def test_a_bad_record_is_named_and_its_list_changes_nothing(client, route, bad, named):
    before = client.service.stream.summary(), client.service.model.to_bytes()
    good = {"id": 900, "features": {"new": 1.5}} | ({"label": "x"} if route == "/learn" else {})
    reply = client.post(route, json=[good, bad])
    assert reply.status_code == 422
    assert re.search(named, reply.json()["error"])
    assert reply.json()["index"] == 1 and reply.json()["field"]
    assert (client.service.stream.summary(), client.service.model.to_bytes()) == before
    # The refused list did not settle that the new field holds numbers.
    assert client.post("/learn", json={"features": {"new": "word"}, "label": "late"}).is_success


def test_what_only_the_model_refuses_changes_nothing_either(tmp_path):
    with client_of(learning(tmp_path, nb.NaiveBayes({"n": nb.Poisson()}))) as client:
        reply = client.post("/learn", json=[{"features": {"n": n}, "label": "a"} for n in (1, -1)])
        assert (reply.status_code, reply.json()["field"], reply.json()["index"]) == (422, "n", 1)
        assert not client.service.model.classes


@pytest.mark.parametrize("times", [(5, None), (None, 5)])
@pytest.mark.parametrize("route", ["/predict", "/learn"])
@pytest.mark.parametrize("clock", ["max_age", "half_life"])
def test_a_first_list_that_is_only_partly_timed_changes_nothing(tmp_path, clock, route, times):
    model = nb.NaiveBayes(half_life=9 if clock == "half_life" else None)
    holding = {"max_age": 9, "hold_labels": True} if clock == "max_age" else {}
    body = [event | {"time": t} for event, t in zip(events(2), times, strict=True)]
    with client_of(learning(tmp_path, model, **holding)) as client:
        reply = client.post(route, json=[without("label" * (route == "/predict"), e) for e in body])
        assert client.service.stream.summary().records == (2 if reply.is_success else 0)


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"time": "noon"}, "time"),
        ({"time": None}, "time"),
        ({"label": ""}, "label"),
        ({"features": {"n": "the time (label)"}}, "n"),
    ],
)
def test_the_field_at_fault_is_named(tmp_path, bad, field):
    good = {"features": {"n": 1}, "label": "a", "time": 5}
    with client_of(learning(tmp_path, nb.NaiveBayes(half_life=9))) as client:
        assert client.post("/learn", json=good).is_success
        assert client.post("/learn", json=good | bad).json()["field"] == field


def nested(depth):
    return b'{"features":' + b'{"a":' * depth + b"1" + b"}" * (depth + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", 400),
        (b'{"features": {"delay": NaN}}', 400),
        (b'{"features": {"gate": "\xff"}}', 400),
        (b'{"features": {"gate": "\\ud800"}', 400),
        (b'{"features": {"delay": 1e999}}', 422),
        (b'{"features": {"delay": 1' + b"0" * 400 + b"}}", 422),
        (nested(33), 400),
        (nested(200_000), 400),
        (b" " * (9 << 20), 413),
        (iter([b" " * (1 << 20)] * 9), 413),
        (b"[]", 200),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, bytes | int) else "chunks",
)
def test_odd_bodies(client, body, code):
    assert client.post("/predict", content=body, headers=JSON).status_code == code


@pytest.mark.parametrize(
    "text",
    [
        r"a \ud83d",
        r"\uDE00\ud83d\ud83d\ude00",
        r"\\ud83d \ud83d",
        r"\\\ud83d\\ude00",
        r"\ud83d\u00e9",
    ],
)
def test_half_an_emoji_is_read_as_in_json_lines(tmp_path, text):
    (tmp_path / "in.jsonl").write_text(f'{{"{text}": "{text}", "y": "{text}"}}\n')
    body = f'[{{"features": {{"{text}": "{text}"}}, "label": "{text}"}}]'
    with client_of(learning(tmp_path / "state")) as client:
        assert client.post("/learn", content=body, headers=JSON).status_code == 200
        served, read = client.service.model, nb.run(tmp_path / "in.jsonl", "y").model
    (name,) = read.families
    assert served.classes == read.classes and served.table(name) == read.table(name)


def test_a_gzipped_body_is_read_within_the_limit(client):
    def post(body, encoding="GZip"):
        return client.post("/learn", content=body, headers=JSON | {"Content-Encoding": encoding})

    text = json.dumps(list(events(5, 60))).encode()
    body = gzip.compress(text[:20]) + gzip.compress(text[20:])
    for damaged in body[:-9], body[:-8] + bytes(8), body[:12] + bytes(30):
        assert "gzipped body is damaged" in post(damaged).json()["error"]
    assert post(gzip.compress(text + b" " * (8 << 20))).status_code == 413
    assert post(body, "br").status_code == 415
    assert post(body).json() == [{"status": "learned"}] * 5


@pytest.mark.parametrize("holds", [False, True])
@pytest.mark.parametrize("pair", [(True, "true"), ("false", False), (7, "7"), ("1.5", 1.5)])
def test_a_label_that_a_reply_would_spell_as_an_earlier_one_is_refused(tmp_path, pair, holds):
    first, second = ({"features": {"x": 1}, "label": label} for label in pair)
    flags = {"hold_labels": holds, "max_age": 50}
    with client_of(learning(tmp_path, **flags)) as client:
        refused = client.post("/learn", json=[second, first]).json()
        assert (refused["field"], refused["index"]) == ("label", 1)
        assert client.post("/learn", json=first).status_code == 200
        assert client.post("/learn", json=second).status_code == 422
    with client_of(learning(tmp_path, **flags)) as client:
        reply = client.post("/learn", json=second).json()
        if holds:
            assert re.search(".*".join(map(json.dumps, pair[::-1])), reply["error"])
        else:  # A model that starts with classes reads each label in their type.
            assert client.service.model.class_counts == {pair[0]: 2}


def test_classes_of_a_base_that_are_spelled_alike_share_their_entry(tmp_path):
    base = nb.NaiveBayes()
    for label in 7, "7", "other", "other":
        base.learn_one({"c": "a"}, label)
    with client_of(learning(tmp_path, base)) as client:
        answer = client.post("/predict", json={"features": {"c": "a"}}).json()
    assert answer["probabilities"] == pytest.approx({"7": 0.5, "other": 0.5})


def test_features_may_share_a_name_with_the_requests_fields(client):
    features = {"id": "a", "time": 3, "label": "b", "user": {"land": "fr"}}
    client.post("/learn", json={"features": features, "label": "late"})
    assert {"id", "time", "label", "user.land"} <= set(client.service.model.families)


@pytest.mark.parametrize(("labels", "keys"), [([0, 1], "0 1"), ([False, True], "false true")])
def test_labels_keep_their_type(tmp_path, labels, keys):
    with client_of(learning(tmp_path)) as client:
        empty = client.post("/predict", json={"features": {"c": "x"}}).json()
        assert empty == {"prediction": None, "probabilities": {}, "id": None}
        client.post("/learn", json=[{"features": {"c": str(y)}, "label": y} for y in labels])
        answer = client.post("/predict", json={"features": {"c": str(labels[1])}}).json()
        assert answer["prediction"] is labels[1]
        assert list(answer["probabilities"]) == keys.split()


def test_explaining_changes_nothing(client):
    before, features = client.service.stream.summary(), {"delay": 4.0, "gate": "d"}
    explained = client.post("/explain", json={"features": features}).json()
    assert explained == client.service.model.explain_one(features)
    assert client.service.stream.summary() == before


def test_an_answer_with_no_evidence_says_so(client):
    known, unknown = client.post(
        "/predict", json=[{"features": {n: 1}} for n in ("delay", "x")]
    ).json()
    assert "warning" not in known
    assert "none of these features" in unknown["warning"]


def test_prometheus_gets_the_counts_and_odd_labels(client):
    client.post("/learn", json={"features": {}, "label": 'a"\n} 1'})
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["stream_nb_learned_total",] == 61
    assert samples["stream_nb_accuracy", "recent"] == client.service.stream.summary().accuracy
    assert samples["stream_nb_recall", 'a"\n} 1', "overall"] == 0
    assert samples["stream_nb_request_seconds_count", "/learn", "200"] == 2


def test_prometheus_counters_start_from_zero_in_each_process(tmp_path):
    for start in 0, 5:
        with client_of(learning(tmp_path)) as client:
            client.post("/learn", json=list(events(5, start)))
            assert "stream_nb_learned_total 5.0" in client.get("/metrics").text
            assert client.get("/summary").json()["learned"] == start + 5


def test_openapi_describes_the_routes(client):
    text = client.get("/openapi.json").text
    described = json.loads(text)
    for path, methods in described["paths"].items():
        assert client.request(*methods, path, content=b"[]", headers=JSON).is_success
    schemas = described["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", text)) == set(schemas)
    assert schemas["LateLabel"]["required"] == ["id", "label"]


def test_a_replica_follows_a_learner_and_outlasts_a_damaged_snapshot(client, tmp_path, caplog):
    client.service.stream.checkpoint()
    service = AnsweringService(tmp_path / "state", ReadOptions(), Decision(top=1), reload=True)
    with client_of(service) as replica:

        def answer():
            return replica.post("/predict", json={"features": {"Delay": 500}, "id": 1}).json()

        assert len(answer()["probabilities"]) == 1
        assert replica.post("/learn", json=next(events(1))).status_code == 405
        client.post(
            "/learn", json=[{"features": {"delay": d}, "label": "lost"} for d in (499, 501)]
        )
        client.service.stream.checkpoint()
        eventually(lambda: answer()["prediction"] == "lost")
        (tmp_path / "state" / "checkpoint.arrow").write_bytes(b"ARROW1 and no more")
        eventually(lambda: "still answers" in caplog.text)
        assert answer()["prediction"] == "lost"
        assert replica.get("/summary").json()["reloads"] == 1
        assert all(replica.get(path).is_success for path in ("/metrics", "/status", "/model"))


@pytest.mark.slow
def test_the_command_takes_a_base_and_the_flags_of_a_stream(serve, tmp_path):
    base = nb.NaiveBayes()
    base.learn_one({"ad": "a"}, 1)
    base.save(tmp_path / "base.arrow")
    flags = "--base", tmp_path / "base.arrow", "--silence-means", "0", "--max-age", "90s"
    server = serve("--state", tmp_path / "state", *flags, "--min-probability", "0.9")
    for key, second in enumerate([0, 40, 80, 120]):
        answer = server.post("/predict", {"id": key, "features": {"ad": "b"}, "time": second})
    assert answer["prediction"] is None
    assert server.stop() == 0
    assert nb.load(tmp_path / "state").class_counts == {0: 1, 1: 1}
    assert not list(tmp_path.glob("state/journal*"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_manuals_curl_commands(serve, tmp_path):
    server = serve("--state", tmp_path / "shop", "--text", "note")
    transcript = re.search(r"```shell\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)[1]
    for step in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, expected = re.fullmatch(r"(.*\n(?:  .*\n)*)(.*)\n?", step).groups()
        command = command.replace("localhost:8000", f"--noproxy '*' {server.url}")
        printed = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed
    assert nb.load(tmp_path / "shop.arrow").class_counts == {"fraud": 1, "ok": 2}
