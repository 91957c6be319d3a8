"""Predictions and rejects, and users' text within them."""

import csv

import pytest

import stream_nb as nb
from tests.streams.running import as_lines, events, invoke, read, write

TEXTS = ["=1+1", "+x", "-x", "@SUM(A1)", " =1", "\tx", "\uff1d1", 'a,"b";\n=c', "é\x1b[0m\\", "ok"]


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_text_cannot_become_a_formula(tmp_path, name, delimiter):
    records = [{"id": text, "x": i, "y": "=evil()"} for i, text in enumerate(TEXTS)]
    nb.run(records, "y", id="id", out=tmp_path / name)
    with open(tmp_path / name, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    assert [row["id"] for row in rows] == ["'" + text for text in TEXTS[:7]] + TEXTS[7:]
    assert rows[-1] == {"id": "ok", "prediction": "'=evil()", "probability": "1"}


def test_a_negative_number_stays_a_number(tmp_path):
    nb.run([{"id": -2, "x": 1, "y": -1}] * 2, "y", id="id", out=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,prediction,probability\n-2,,\n-2,-1,1\n"


def test_json_keeps_text_as_it_was(tmp_path):
    out = tmp_path / "out.jsonl"
    nb.run([{"id": text, "x": 1, "y": TEXTS[8]} for text in TEXTS], "y", id="id", out=out)
    assert [line["id"] for line in read(out)] == TEXTS
    assert read(out)[-1]["probabilities"] == {TEXTS[8]: 1}
    assert out.read_text().isascii() and "\x1b" not in out.read_text()


def test_the_terminal_gets_no_control_characters(tmp_path):
    source = write(tmp_path / "in.jsonl", [{"\x1b[2J": "2024-03-01", "y": "\x1b[31m"}])
    output = invoke(source, "--label", "y").output
    assert "\x1b" not in output and "[31m" in output and "[2J" in output


def spoiled(tmp_path):
    """Good records, and a file of them with faults that the reader or the model finds."""
    good = [record | {"n": 1} for record in events(300)]
    lines = as_lines(good).splitlines()
    for line, bad in {
        3: "=oops",
        40: '{"n": -1, "y": "a"}',
        41: '{"n": -2}',
        200: '{"x": "?!"}',
    }.items():
        lines.insert(line - 1, bad)
    (tmp_path / "in.jsonl").write_text("\n".join(lines) + "\n")
    return good, tmp_path / "in.jsonl"


def test_rejects_go_aside_with_their_reasons(tmp_path):
    good, source = spoiled(tmp_path)
    model = nb.NaiveBayes(features={"n": nb.Poisson()})
    clean = nb.run(good, "y", model=model.clone(), out=tmp_path / "clean.jsonl")
    summary = nb.run(source, "y", model=model, out=tmp_path / "out.jsonl", rejects=tmp_path / "bad")
    assert (summary.records, summary.learned, summary.rejected) == (304, 300, 4)
    assert [shard.name for shard in model.lineage] == [str(source)]
    model.lineage = clean.model.lineage
    assert model.to_bytes() == clean.model.to_bytes()
    assert read(tmp_path / "out.jsonl") == read(tmp_path / "clean.jsonl")
    rejects = read(tmp_path / "bad")
    assert [reject["line"] for reject in rejects] == [3, 40, 41, 200]
    assert "'n'" in rejects[1]["reason"] and rejects[1]["record"] == '{"n": -1, "y": "a"}'


def test_rejected_text_cannot_become_a_formula(tmp_path):
    nb.run(spoiled(tmp_path)[1], "y", rejects=tmp_path / "bad.csv")
    with open(tmp_path / "bad.csv") as file:
        assert next(csv.DictReader(file))["record"] == "'=oops"


def test_a_record_that_the_model_refuses_stops_the_run_at_its_line(tmp_path):
    source = write(tmp_path / "in.jsonl", [{"c": c, "y": 1} for c in (1, 2, 1, -3, 4)])
    model = nb.NaiveBayes(numeric=nb.Poisson())
    with pytest.raises(ValueError, match=r"in\.jsonl, line 4: .*'c'.*`rejects`"):
        nb.run(source, "y", model=model)
    assert model.class_counts == {1: 3}


@pytest.mark.parametrize("as_file", [False, True])
def test_text_that_is_only_a_number_is_left_alone(tmp_path, as_file):
    ids = ["+3120555", "-1.5e3", "+1+1", "-"]
    records = [{"id": text, "x": 1, "y": "a"} for text in ids]
    source = write(tmp_path / "in.jsonl", records) if as_file else iter(records)
    nb.run(source, "y", id="id", out=tmp_path / "out.csv")
    with open(tmp_path / "out.csv") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [*ids[:2], "'+1+1", "'-"]


@pytest.mark.parametrize("text", ['note\nup\n""\nnote\n\n""\n', "note,n\nup,1\n,\n\ndown,2\n,\n"])
def test_every_row_gets_an_answer_though_it_is_empty(tmp_path, text):
    model = nb.run([{"note": "up", "y": "a"}, {"note": "down", "y": "b"}], "y").model
    (tmp_path / "in.csv").write_text(text)
    assert nb.predict(tmp_path / "in.csv", model, tmp_path / "out.jsonl") == 4
