import csv
import json
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from tests.support.models import (
    KINDS,
    PENGUINS,
    invoke,
    learned,
    mixed,
    named_with,
    penguins,
    trained,
)


def parsed(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def saved(records, path):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(records)
    return path


def predict(text, snapshot, *flags):
    source = snapshot.parent / "new.csv"
    source.write_text(text)
    return invoke("predict", source, "--model", snapshot, *flags)


def test_the_penguins(model, snapshot):
    before, done = snapshot.read_bytes(), invoke("predict", PENGUINS, "--model", snapshot)
    assert (done.exit_code, done.stderr) == (0, "")
    for line, (x, _) in zip(parsed(done.stdout), penguins(), strict=True):
        assert line["prediction"] == model.predict_one(x)
        assert line["probabilities"] == pytest.approx(model.predict_proba_one(x))
    assert snapshot.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_gives_its_own_answers_and_explains_them(kind, suffix, tmp_path):
    model, records = trained(kind), [x for x, _ in mixed(20, seed=1)]
    source, out = saved(records, tmp_path / f"new{suffix}"), tmp_path / "out.jsonl"
    assert nb.predict(source, model, out, explain=True) == 20
    for line, x in zip(parsed(out.read_text()), records, strict=True):
        assert line["probabilities"] == pytest.approx(model.predict_proba_one(x))
        for label, score in model.joint_log_likelihood(x).items():
            part = line["explanation"][label]
            shares = [part["prior"], *part["features"].values()]
            assert (-float("inf") if None in shares else sum(shares)) == pytest.approx(score)


def test_an_explanation_lists_the_words(tmp_path):
    model, x = trained("textbook"), {"note": "tea jam"}
    nb.predict([x], model, tmp_path / "out.jsonl", explain=True)
    part = parsed((tmp_path / "out.jsonl").read_text())[0]["explanation"]["a"]
    assert part["words"]["note"].keys() == {"tea", "jam", "tea jam"}
    assert sum(part["words"]["note"].values()) == pytest.approx(part["features"]["note"])


def test_csv_has_the_id_a_column_for_each_class_and_the_reasons(snapshot):
    out = snapshot.parent / "out.csv"
    predict("tag,bill_length_mm\n007,50\n", snapshot, "--id", "tag", "--explain", "--out", out)
    (row,) = rows_of(out)
    assert (row["id"], row["prediction"]) == ("007", "Gentoo")
    assert float(row["P(Chinstrap)"]) == pytest.approx(0.3978306)
    assert row["explanation"] == "against Chinstrap: prior (+0.60); bill_length_mm = 50 (-0.19)"


def test_explanations_stay_with_their_rows(model, tmp_path):
    nb.predict(PENGUINS, model, tmp_path / "out.jsonl", explain=True)
    for line, (x, _) in zip(parsed((tmp_path / "out.jsonl").read_text()), penguins(), strict=True):
        expected = model.explain_one(x)["Gentoo"]["features"]
        assert line["explanation"]["Gentoo"]["features"] == pytest.approx(expected)


def test_a_file_as_a_spreadsheet_saves_it(snapshot):
    clean = predict("island,bill_length_mm\nDream,40.5\n", snapshot)
    untidy = predict("\ufeff Island ;Bill_Length_MM\r\nDream;40,5\r\n\r\n", snapshot)
    assert parsed(untidy.stdout) == parsed(clean.stdout) != []


@pytest.mark.parametrize("kind", KINDS)
def test_names_match_whatever_their_case(kind, tmp_path):
    model, x = trained(kind), mixed(1)[0][0]
    source = saved([{name.upper(): value for name, value in x.items()}], tmp_path / "new.csv")
    nb.predict(source, model, tmp_path / "out.jsonl")
    (line,) = parsed((tmp_path / "out.jsonl").read_text())
    assert line["probabilities"] == pytest.approx(model.predict_proba_one(x))


def test_columns_that_the_model_does_not_use_may_hold_anything(tmp_path):
    learned(nb.NaiveBayes(), [({"x": 1}, "a"), ({"x": 5}, "b")]).save(tmp_path / "m.arrow")
    text = "x,remark,zip,when\n1,3,007,2024-01-01\n2,4,008,2024-01-02\n5,late,009,2024-01-03\n"
    done = predict(text, tmp_path / "m.arrow")
    assert (done.exit_code, done.stderr) == (0, "")
    assert [line["prediction"] for line in parsed(done.stdout)] == ["a", "a", "b"]


def test_a_bag_of_counts_takes_the_columns_that_it_knows(tmp_path):
    model = learned(nb.MultinomialNB(), [({"tea": 9}, "a"), ({"jam": 1}, "b")])
    nb.predict([{"tea": 1, "zzz": 3, "label": "a"}], model, tmp_path / "out.csv")
    assert float(rows_of(tmp_path / "out.csv")[0]["P(a)"]) == pytest.approx(30 / 41)


def test_the_wrong_file_is_refused_and_the_output_left_alone(snapshot):
    out = snapshot.parent / "out.csv"
    out.write_text("prediction,probability\nearlier,1\n")
    done = predict("a,b\n1,2\n", snapshot, "--out", out)
    assert done.exit_code == 1 and "none of the model's features" in done.stderr
    assert out.read_text() == "prediction,probability\nearlier,1\n"


def test_a_missing_column_gets_a_warning(snapshot):
    done = predict("island\nDream\n", snapshot)
    assert done.exit_code == 0 and "lacks" in done.stderr and "body_mass_g" in done.stderr


@pytest.mark.parametrize("bad", ["long", "1e200"])
def test_a_bad_record_stops_it_at_its_line(snapshot, bad):
    done = predict(f"bill_length_mm\n40\n50\n{bad}\n45\n", snapshot)
    assert done.exit_code == 1 and "line 4" in done.stderr
    assert len(parsed(done.stdout)) == 2


def test_neither_input_can_be_overwritten(snapshot):
    for out in (snapshot, snapshot.parent / "new.csv"):
        assert "cannot be both" in predict("island\nDream\n", snapshot, "--out", out).stderr


def test_an_empty_model_is_refused():
    with pytest.raises(ValueError, match="learned nothing"):
        nb.predict(PENGUINS, nb.NaiveBayes())


def test_no_cell_becomes_a_formula(tmp_path):
    model, x = named_with("=1+1")
    nb.predict([x | {"id": "@x"}], model, tmp_path / "out.csv", explain=True, id="id")
    (row,) = rows_of(tmp_path / "out.csv")
    assert "=1+1" in row["prediction"]
    assert not any(cell.startswith(tuple("=+-@")) for cell in [*row, *row.values()])


@pytest.mark.slow
def test_on_a_pipe_each_answer_comes_as_its_record_does(snapshot):
    command = [sys.executable, "-m", "stream_nb", "predict", "-", "--model", snapshot]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        watchdog = threading.Timer(60, job.kill)
        watchdog.start()
        try:
            for island, species in [("Biscoe", "Gentoo"), ("Dream", "Chinstrap")]:
                print(json.dumps({"island": island}), file=job.stdin, flush=True)
                assert json.loads(job.stdout.readline())["prediction"] == species
        finally:
            watchdog.cancel()
    assert job.returncode == 0
