"""`predict` as a job that stays up, and the decision in what `run` and `predict` write."""

import csv
import threading

import pytest

import stream_nb as nb
from tests.streams.running import as_lines, events, lines_in, read, wait_for, write


@pytest.fixture(scope="module")
def trained():
    return nb.run(events(300), "y").model


def test_it_resumes_and_sets_bad_records_aside(tmp_path, trained):
    records, source = [*events(40), {"x": "broken"}, *events(20, 1)], tmp_path / "in.jsonl"
    files = {"out": tmp_path / "out.csv", "state": tmp_path / "state"}
    with pytest.raises(nb.SourceError, match=r"line 41.*`rejects`"):
        nb.predict(write(source, records), trained, **files)
    assert nb.predict(source, trained, rejects=tmp_path / "bad.jsonl", **files) == 60
    nb.predict(source, trained, tmp_path / "whole.csv", rejects=tmp_path / "again.jsonl")
    assert files["out"].read_text() == (tmp_path / "whole.csv").read_text()
    assert [line["line"] for line in read(tmp_path / "bad.jsonl")] == [41]


def test_other_classes_need_a_new_table(tmp_path, trained):
    source, state = write(tmp_path / "in.jsonl", events(5)), tmp_path / "state"
    nb.predict(source, trained, tmp_path / "a.csv", state=state)
    write(source, events(5) + events(3))
    fewer = trained.edit(drop_classes=["a"])
    with pytest.raises(nb.StateError, match="give `out` a new file"):
        nb.predict(source, fewer, tmp_path / "a.csv", state=state, new_source=True)
    nb.predict(source, fewer, tmp_path / "b.csv", state=state)
    assert lines_in(tmp_path / "b.csv") == 4


def test_a_model_is_not_overwritten_under_another_name(snapshot):
    with pytest.raises(ValueError, match="both the model and the rejects"):
        nb.predict(events(3), snapshot.as_uri(), rejects=snapshot)


def test_it_leaves_a_learners_state_alone(tmp_path, trained):
    nb.run(events(9), "y", state=tmp_path)
    with pytest.raises(nb.StateError, match="another folder"):
        nb.predict(events(3), trained, tmp_path / "out.csv", state=tmp_path)
    assert sum(nb.load(tmp_path).class_counts.values()) == 9


def test_a_learner_leaves_its_state_alone(tmp_path, trained):
    nb.predict(events(3), trained, tmp_path / "out.csv", state=tmp_path)
    with pytest.raises(nb.StateError, match="another folder"):
        nb.run(events(9), "y", state=tmp_path)


def test_it_changes_nothing_in_a_live_streams_model(tmp_path):
    with nb.Stream(nb.NaiveBayes(nominal=nb.Categorical(max_categories=5))) as stream:
        stream.learn({"page": "home"}, "stays")
        before = stream.model.to_bytes()
        nb.predict([{"page": "cart"}], stream.model, tmp_path / "out.jsonl")
        assert stream.model.to_bytes() == before
        assert {stream.learn({"page": f"p{n}"}, "leaves") for n in range(20)} == {"learned"}


@pytest.mark.parametrize("top", [0, -1])
def test_no_job_writes_the_probabilities_of_no_class(tmp_path, trained, top):
    out = tmp_path / "out.jsonl"
    with pytest.raises(ValueError, match="at least 1"):
        nb.run(events(3), "y", out=out, top=top)
    with pytest.raises(ValueError, match="at least 1"):
        nb.predict(events(3), trained, out, top=top)
    assert not out.exists()


def test_it_takes_up_a_replaced_model_but_not_a_damaged_one(tmp_path, caplog):
    source, out, path = tmp_path / "in.jsonl", tmp_path / "out.jsonl", tmp_path / "model.arrow"

    def answer():
        count = lines_in(out)
        with open(source, "a") as file:
            file.write(as_lines([{"x": 1}]))
        wait_for(lambda: lines_in(out) > count)
        return read(out)[-1]["prediction"]

    nb.run([{"x": 1, "y": "old"}], "y").model.save(path)
    source.touch()
    stop = threading.Event()
    flags = {"follow": True, "reload": True, "stop": stop}
    thread = threading.Thread(target=nb.predict, args=(source, path, out), kwargs=flags)
    thread.start()
    try:
        assert answer() == "old"
        path.write_bytes(b"half a model")
        wait_for(lambda: "still answers" in caplog.text)
        assert answer() == "old"
        nb.run([{"x": 1, "y": "new"}], "y").model.save(path)
        wait_for(lambda: answer() == "new")
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(
    "decision",
    [{}, {"top": 2}, {"top": 5}, {"min_probability": 0.6}, {"positive": "c", "threshold": 0.1}],
)
@pytest.mark.parametrize("job", ["run", "predict"])
def test_dicts_and_files_get_the_same_decisions(tmp_path, trained, name, decision, job):
    def written(source):
        out = tmp_path / name
        if job == "run":
            nb.run(source, "y", out=out, id="id", **decision)
        else:
            nb.predict(source, trained, out, id="id", **decision)
        if name.endswith(".csv"):
            rows = csv.DictReader(out.read_text().splitlines())
            return [{k: float(v) if v[:1].isdigit() else v for k, v in r.items()} for r in rows]
        return [line.pop("probabilities") | line for line in read(out)]

    records = [record | {"id": f"=e{n}"} for n, record in enumerate(events(40))]
    from_file = written(write(tmp_path / "in.jsonl", records))
    assert written(iter(records)) == [pytest.approx(line) for line in from_file]


def test_what_each_decision_writes(tmp_path, trained):
    def written(**decision):
        nb.predict(write(tmp_path / "in.jsonl", events(80)), trained, tmp_path / "o", **decision)
        return [(line["prediction"], line["probabilities"]) for line in read(tmp_path / "o")]

    for label, p in written(positive="c", threshold=0.1):
        assert label == ("c" if p["c"] >= 0.1 else max("ab", key=p.get))
    for label, p in written(min_probability=0.6):
        assert label == (max(p, key=p.get) if max(p.values()) >= 0.6 else None)
    for (_, top), (_, p) in zip(written(top=2), written(), strict=True):
        assert list(top.items()) == sorted(p.items(), key=lambda item: -item[1])[:2]
    with pytest.raises(ValueError, match="not among"):
        written(positive="typo", threshold=0.5)
