"""A later, different label takes the place of an earlier one. See also test_state_machine.py."""

import copy
import random
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_nb as nb
from stream_nb.streams import assembly
from stream_nb.streams.stopped import edit_state, saved_summary
from tests.released.recorded import leaves
from tests.released.states import from_a_topic
from tests.serve.support import client_of, learning
from tests.streams.running import events, read, write
from tests.support.subjects import SUBJECTS, cases
from tests.support.ways import assert_same, assert_same_statistics, assert_sound

WRONG_LABELS = ["a", "b", "c", "typo"]
FIGURES = "learned", "accuracy", "log_loss", "majority_accuracy", "previous_label_accuracy"


def figures(summary):
    whole = summary.to_dict()
    reported = {name: whole[name] for name in (*FIGURES, "history", "recent")}
    return leaves(reported | summary.metrics.to_dict())


def assert_same_figures(ours, theirs):
    assert figures(ours) == pytest.approx(figures(theirs), abs=1e-9)


def pairs(count):
    return [({"x": record["x"], "c": record["c"]}, record["y"]) for record in events(count)]


def script(rng, labels):
    """Yield (id, label): first labels in order, and among them later ones and retries."""
    to_come, sent = {}, []
    firsts = list(enumerate(labels))
    while firsts or any(to_come.values()):
        if firsts and (rng.random() < 0.5 or not any(to_come.values())):
            key, right = firsts.pop(0)
            wrong = rng.sample([y for y in WRONG_LABELS if y != right], rng.choice([0, 1, 1, 2]))
            to_come[key] = [*wrong, right]
        else:
            key = rng.choice([key for key, rest in to_come.items() if rest])
        sent.append((key, to_come[key].pop(0)))
        yield *sent[-1], False
        if rng.random() < 0.3:
            yield *rng.choice(sent), True


@pytest.mark.slow
@pytest.mark.parametrize("name", SUBJECTS)
@given(data=st.data(), seed=st.integers(0, 1000), half_life=st.sampled_from([None, "t", 9]))
def test_any_corrections_and_retries_give_the_model_of_the_right_labels(
    name, data, seed, half_life
):
    times = 20 if half_life == "t" else 0
    subject, rows, queries = data.draw(
        cases(name, weights=(1, 2, 0.5), times=times, units=[(0, 1)])
    )
    settings = {"half_life": 9} if half_life else {}
    corrected, right = nb.Stream(subject(**settings)), nb.Stream(subject(**settings))
    for stream in corrected, right:
        for key, row in enumerate(rows):
            stream.parts.learner.event(row.x, None, key, row.t, weight=row.w)
    right.label_many(range(len(rows)), [row.y for row in rows])
    seen = set()
    for key, y, is_retry in script(random.Random(seed), [row.y for row in rows]):
        expected = "repeated" if is_retry else "corrected" if key in seen else "learned"
        assert corrected.label(key, y) == expected
        seen.add(key)
    assert_same(corrected.model, right.model, queries, 1e-6)
    assert corrected.summary().support == right.summary().support


@pytest.mark.slow
@given(seed=st.integers(0, 1000), is_flushed=st.booleans(), classes=st.sampled_from([2, 3]))
def test_any_corrections_and_retries_give_the_metrics_of_the_right_labels(
    seed, is_flushed, classes
):
    """Each round is answered by a model whose labels have all been put right."""
    rng, corrected, right = random.Random(seed), nb.Stream(), nb.Stream()
    records = [(x, y) for x, y in pairs(90) if y in "abc"[:classes]]
    for stream in corrected, right:
        stream.learn_many([[0], [1]], ["a", "b"])
    for start in range(0, len(records), 15):
        xs, labels = zip(*records[start : start + 15], strict=True)
        for stream in corrected, right:
            for key, x in enumerate(xs, start):
                stream.predict(x, id=key)
        right.label_many(range(start, start + len(xs)), labels)
        for key, y, _ in script(rng, labels):
            corrected.label(start + key, y)
            if is_flushed:
                corrected.parts.learner.scoreboard.flush()
        # Classes that tie for the majority may come in either order.
        for stream in corrected, right:
            stream.learn_many([[0]] * 20, ["a"] * 20)
    assert_same_figures(corrected.summary(), right.summary())


@pytest.mark.slow
@pytest.mark.parametrize("make", [nb.NaiveBayes, nb.AdaptiveBayes])
@pytest.mark.parametrize("place", [0, 1, 20])
@pytest.mark.parametrize("delay", [0, 9])
def test_a_class_goes_with_its_only_record(tmp_path, make, place, delay):
    records, right = pairs(40), make()
    with nb.Stream(make(), state=tmp_path) as stream:
        for key, (x, y) in enumerate(records):
            right.learn_one(x, y)
            assert_sound(stream.predict(x, id=key, t=key) or {None: 1})
            stream.label(key, "typo" if key == place else y)
            if key == place + delay:
                assert stream.label(place, records[place][1]) == "corrected"
        assert_same_statistics(nb.from_bytes(stream.model.to_bytes()), right)
        assert list(stream.predict(x)) == list(stream.explain(x, t=key)) == ["a", "b", "c"]
    for summary in stream.summary(), saved_summary(tmp_path):
        assert summary.support == summary.recent.support == right.class_counts
        assert_same_statistics(summary.model, right)
        assert "typo" not in str(summary)
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label(3, "d") == "corrected"
        assert list(stream.predict(x)) == ["a", "b", "c", "d"]


def test_a_misspelt_second_class_leaves_the_figures_for_two_classes():
    corrected, right = nb.Stream(), nb.Stream()
    for key, (x, y) in enumerate(pair for pair in pairs(60) if pair[1] != "c"):
        for stream, labels in (corrected, [y.upper(), y]), (right, [y]):
            stream.predict(x, id=key)
            stream.label_many([key] * len(labels), labels)
    assert right.summary().roc_auc > 0.5
    assert_same_figures(corrected.summary(), right.summary())


@pytest.mark.parametrize("family", [nb.Gaussian(), nb.Poisson()])
def test_an_outlier_moves_whole(family):
    rows = [({"x": key % 7}, "ab"[key % 2]) for key in range(60)]
    rows[30] = {"x": 2147483647}, "a"
    stream, right = nb.Stream(nb.NaiveBayes({"x": family})), nb.NaiveBayes({"x": family})
    for key, (x, y) in enumerate(rows):
        right.learn_one(x, y)
        stream.predict(x, id=key)
        stream.label(key, "b" if key == 30 else y)
    assert stream.label(30, "a") == "corrected"
    assert_same(stream.model, right, [{"x": 3}])


def scores_by_label(engine, x):
    shares = sum(share for _, share in engine.explain({"x": x["x"], "z": x["z"]}, None)[1])
    return dict(zip(engine.classes.labels, shares, strict=False))


def test_the_lasting_views_of_an_adaptive_model_follow():
    corrected, right = nb.Stream(nb.AdaptiveBayes()), nb.Stream(nb.AdaptiveBayes())
    records = [(x | {"z": x["x"] % 1}, y) for x, y in pairs(80)]
    for stream in corrected, right:
        for key, (x, y) in enumerate(records):
            stream.predict(x, id=key)
            stream.label(key, "a" if stream is corrected and key % 3 == 2 else y)
        stream.label_many(range(80), [y for _, y in records])
    theirs = right.model.core.engines()
    for name, engine in corrected.model.core.engines().items():
        assert engine.classes.counts() == pytest.approx(theirs[name].classes.counts(), abs=1e-9)
        if name in ("histogram", "joint", "pairs"):
            assert scores_by_label(engine, x) == pytest.approx(scores_by_label(theirs[name], x))


def test_an_adaptive_model_still_tells_categories_from_text():
    stream, right = nb.Stream(nb.AdaptiveBayes()), nb.AdaptiveBayes()
    for key, name in enumerate(["one two three", "four", "five"]):
        right.learn_one({"name": name}, "a")
        stream.predict({"name": name}, id=key)
        stream.label_many([key, key], ["typo", "a"])
    assert_same_statistics(stream.model, right)


def test_the_profiles_count_the_right_label():
    corrected, right = (nb.Stream(profiles=True) for _ in range(2))
    for stream in corrected, right:
        for key, (x, y) in enumerate(pairs(100)):
            stream.predict(x, id=key, t=key)
            stream.label(key, "a" if stream is corrected and key > 80 else y)
        stream.label_many(range(100), [y for _, y in pairs(100)])
    ours, theirs = (each.parts.learner.profiles for each in (corrected, right))
    assert ours.scales()[2] == theirs.scales()[2]
    for owner, profile in theirs.of_event(x).items():
        own = ours.of_event(x)[owner]
        for code, counts in zip(profile["classes"], profile["counts"], strict=True):
            if code >= 0:
                assert own["counts"][own["classes"].index(code)] == pytest.approx(counts, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "statuses", "kept"),
    [
        ([("a", None), ("b", None), ("a", None), ("b", None)], "crr", "b"),
        ([("a", 1), ("b", 2), ("a", 1), ("a", 3), ("b", 2)], "crcr", "a"),
        ([("a", 2), ("b", 1)], "r", "a"),
        ([("a", 1), ("a", 3), ("b", 2)], "rr", "a"),
        ([("a", 1), ("b", 1), ("a", 1)], "cr", "b"),
        ([("a", 1), ("b", None), ("a", 1)], "cr", "b"),
    ],
)
@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("is_early", [False, True])
def test_the_later_label_stands_through_kills(tmp_path, labels, statuses, kept, is_saved, is_early):
    folder, found = tmp_path / "first", ""
    for number, (y, t) in enumerate(labels):
        with nb.Stream(state=folder, checkpoint_every=1e6) as stream:
            if number == 0 and not is_early:
                stream.predict({"x": 1}, id=7)
            found += stream.label(7, y, t)[0]
            if is_saved:
                stream.checkpoint()
            folder = shutil.copytree(folder, tmp_path / str(number))
    with nb.Stream(state=folder) as stream:
        if is_early:
            stream.predict({"x": 1}, id=7)
        assert (found[1:], stream.model.class_counts) == (statuses, {kept: 1})
        assert {stream.label(7, y, t) for y, t in labels} == {"repeated"}
        assert stream.summary().corrected == statuses.count("c")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["dicts", "file", "pipe", "two files"])
def test_a_run_corrects_events_that_waited_or_came_with_their_labels(tmp_path, monkeypatch, form):
    records = [record | {"id": key, "n": 1 + key % 3} for key, record in enumerate(events(30))]
    asked = [record | {"y": None if record["id"] % 2 else "a"} for record in records]
    labels = [{"id": key, "y": "a"} for key in range(30)]
    labels += [{"id": record["id"], "y": record["y"], "by": "an expert"} for record in records]
    labels += labels[:30]
    source, more = asked + labels, {"id": "id", "weight": "n", "state": tmp_path / "state"}
    if form == "file":
        source = write(tmp_path / "in.jsonl", source)
    elif form == "pipe":
        monkeypatch.setattr(sys, "stdin", write(tmp_path / "in.jsonl", source).open())
        source = "-"
    elif form == "two files":
        source, more["labels"] = write(tmp_path / "in.jsonl", asked), labels
    summary, right = nb.run(source, "y", **more), nb.run(records, "y", id="id", weight="n")
    if form == "pipe":
        sys.stdin.close()
    assert_same_statistics(summary.model, right.model)
    assert summary.support == right.support and summary.predicted == 30
    assert summary.corrected == sum(record["y"] != "a" for record in records)
    assert "corrected labels" in str(summary)


def test_a_batch_has_the_answers_that_were_given_while_classes_came_and_went(tmp_path):
    records = [{"id": 0, "x": 0, "y": "a"}, {"id": 1, "x": 9, "y": "typo"}, {"id": 2, "x": 9}]
    records += [{"id": 1, "y": "a"}, {"id": 3, "x": 9}, {"id": 4, "x": 5, "y": "b"}, {"x": 5}]
    for source in iter(records), write(tmp_path / "in.jsonl", records):
        nb.run(source, "y", id="id", out=tmp_path / "out.jsonl")
        lines = read(tmp_path / "out.jsonl")
        assert [line["prediction"] for line in lines] == [None, "a", "typo", "a", "a", "b"]
        assert ["".join(line["probabilities"]) for line in lines[2:]] == ["atypo", "a", "a", "ab"]


def test_a_server_corrects(tmp_path):
    event = {"id": 1, "features": {"x": 1}}
    with client_of(learning(tmp_path / "state")) as client:
        sent = [("/learn", event, "a"), ("/label", {"id": 1}, "b"), ("/learn", event, "a")]
        sent += [("/learn", event, "c"), ("/label", {"id": 1}, "b")]
        replies = [client.post(to, json=body | {"label": y}).json() for to, body, y in sent]
        assert [reply["status"][0] for reply in replies] == list("lcrcr")
        assert client.get("/summary").json()["corrected"] == 2
        assert "stream_nb_corrected_total 2.0" in client.get("/metrics").text
        assert '"corrected"' in client.get("/openapi.json").text
        killed = shutil.copytree(tmp_path / "state", tmp_path / "killed")
    assert nb.load(killed).class_counts == {"c": 1}


@pytest.mark.parametrize("comes_with_label", [False, True])
@pytest.mark.parametrize("corrected_at", [22, 39])
def test_an_event_whose_time_was_in_doubt_is_corrected(comes_with_label, corrected_at):
    def model(first):
        records = []
        for key in range(40):
            y, t = first if key == 21 else "ab"[key % 2], key + 100 * (key >= 20)
            records.append({"id": key, "t": t, "x": key, "y": y if comes_with_label else None})
            records += [{"id": key, "y": y}] + [{"id": 21, "y": "b"}] * (key == corrected_at)
        return nb.run(records, "y", id="id", time="t", model=nb.NaiveBayes(half_life=10)).model

    assert_same_statistics(model("a"), model("b"))


def test_past_the_limit_in_bytes_a_new_label_is_an_orphan(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(assembly, "ROOM_BYTES", 16 * 10_000)
    with nb.Stream(state=tmp_path) as stream:
        for key in range(40):
            stream.predict({"x": key, "note": "n" * 1000}, id=key)
            stream.label(key, "a")
        assert 5 < stream.parts.learner.room.labelled.size < 10
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label_many([0, 0, 39], list("abb")) == ["repeated", "orphan", "corrected"]
        assert stream.model.class_counts == {"a": 39, "b": 1}
        assert "is not corrected" in caplog.text


def test_what_has_been_evicted_is_not_subtracted():
    stream = nb.Stream(nb.NaiveBayes({"text": nb.Text(max_words=20)}))
    stream.predict({"text": "rare common"}, id=1)
    stream.label(1, "a")
    for number in range(60):
        stream.learn({"text": f"common word{number} word{number}"}, "ab"[number % 2])
    assert "rare" not in {row["value"] for row in stream.model.table("text")}
    before = {(row["label"], row["value"]): row["count"] for row in stream.model.table("text")}
    assert stream.label(1, "b") == "corrected"
    after = {(row["label"], row["value"]): row["count"] for row in stream.model.table("text")}
    assert after == before | {("a", "common"): 30, ("b", "common"): 31}


def test_an_event_that_has_faded_away_changes_only_the_metrics():
    stream = nb.Stream(nb.NaiveBayes(half_life=1))
    stream.predict({"c": "old", "x": 50}, id=1)
    stream.label(1, "a")
    for x, y in pairs(400):
        stream.learn(x, y)
    before, support = copy.copy(stream.model), stream.summary().support
    assert stream.label(1, "b") == "corrected"
    assert_same(stream.model, before, [x])
    assert stream.summary().support["b"] == support["b"] + 1


def test_an_edit_settles_the_labels_but_an_ignored_column_does_not(tmp_path):
    nb.run(
        [{"id": key, "x": key, "c": "p", "y": "a"} for key in range(3)],
        "y",
        id="id",
        state=tmp_path,
    )
    nb.run([{"id": 0, "y": "b"}], "y", id="id", ignore="c", state=tmp_path)
    assert list(edit_state(tmp_path, rename_classes={"a": "z"}).families) == ["x"]
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label_many([0, 1], ["b", "b"]) == ["repeated", "orphan"]
        assert stream.model.class_counts == {"b": 1, "z": 2}


def test_nothing_is_subtracted_from_a_model_that_was_rolled_back(tmp_path):
    with nb.Stream(state=tmp_path) as stream:
        stream.predict_many([[1], [2], [3]], ids=[1, 2, 3])
        stream.label(1, "a")
        stream.rollback(0)
        stream.label(2, "a")
        assert stream.label_many([1, 1], ["a", "b"]) == ["repeated", "orphan"]
        assert stream.model.class_counts == {"a": 1}
        assert (stream.label(2, "c"), stream.model.class_counts) == ("corrected", {"c": 1})
        stream.rollback(1)
        assert (stream.label(2, "b"), stream.model.class_counts) == ("orphan", {"a": 1})
    with nb.Stream(state=tmp_path) as stream:
        assert stream.label_many([2, 3, 3], list("bab")) == ["orphan", "learned", "corrected"]
        assert stream.model.class_counts == {"a": 1, "b": 1}


def test_a_correction_brings_back_no_value_that_was_dropped(tmp_path):
    nb.run([{"id": 1, "who": "someone", "y": "a"}], "y", id="id", state=tmp_path)
    edit_state(tmp_path, drop_values={"who": ["someone"]})
    nb.run([{"id": 1, "y": "b"}], "y", id="id", state=tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(b"someone" in path.read_bytes() for path in files)


@pytest.mark.slow
def test_a_topic_brings_corrections(tmp_path):
    pytest.importorskip("confluent_kafka")
    records = [{"id": "e", "x": 1}, *({"id": "e", "y": y} for y in "aba")]
    with from_a_topic([0])(tmp_path, records, 0, None) as source:
        summary = nb.run(label="y", id="id", **source)
    assert (summary.model.class_counts, summary.corrected, summary.repeated) == ({"b": 1}, 1, 1)


def test_the_label_of_an_event_of_weight_0_is_no_orphan():
    records = [{"id": 1, "x": 1, "n": 0}, {"id": 1, "y": "a"}, {"id": 1, "y": "b"}]
    summary = nb.run(records, "y", id="id", weight="n")
    assert (summary.orphans, summary.waiting, summary.learned, summary.corrected) == (0, 0, 0, 1)
    assert summary.model.classes == []
