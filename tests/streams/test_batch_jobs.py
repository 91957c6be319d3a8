"""`predict` and `evaluate` take what `train` does, and `predict` writes tables."""

import datetime
import json
import os
import threading
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow import csv, feather, fs
from pyarrow import json as json_lines

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.errors import SourceError
from stream_nb.shards import plan, scoring
from tests.shards.support import one_stream, records

TABLE = records(900).append_column("row", pa.array(range(900)))
MODEL = one_stream(records(300, 1))
READERS = {
    "parquet": pq.read_table,
    "arrow": feather.read_table,
    "csv": csv.read_csv,
    "jsonl": json_lines.read_json,
}


@pytest.fixture(autouse=True)
def nights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "PIECE_ROWS", 100)
    for night in range(4):
        os.makedirs(f"t/night={night}")
    pq.write_table(TABLE[:500], "t/night=0/a.parquet", row_group_size=100)
    pq.write_table(TABLE[:0], "t/night=1/a.parquet")
    csv.write_csv(TABLE[500:800], "t/night=2/a.csv")
    lines = [json.dumps(record) + "\n" for record in TABLE[800:].to_pylist()]
    Path("t/night=3/a.jsonl").write_text("".join(lines))
    MODEL.save("m.arrow")


def command(line):
    return CliRunner().invoke(main, line.split())


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("spool", [0, scoring.SPOOL_BYTES])
def test_a_folder_is_answered_in_order_with_its_own_columns(kind, spool, monkeypatch):
    monkeypatch.setattr(scoring, "SPOOL_BYTES", spool)
    keep = "--keep row --keep night --keep depth --keep Colour"
    for jobs in 3, 1:  # The second replaces the first's output.
        done = command(f"predict t --model m.arrow --out out.{kind} --jobs {jobs} {keep}")
        assert (done.exit_code, done.stderr) == (0, "")
        out = READERS[kind](f"out.{kind}")
        assert out.column_names[:5] == ["row", "night", "depth", "Colour", "prediction"]
        assert out["night"].to_pylist() == [0] * 500 + [2] * 300 + [3] * 100
        for name in "row", "depth", "Colour":
            assert out[name].equals(TABLE[name.lower()])
        assert out["prediction"].to_pylist() == MODEL.predict_many(TABLE).to_pylist()
    elm = out.flatten()["probabilities.elm" if kind == "jsonl" else "P(elm)"]
    assert elm.to_numpy() == pytest.approx(MODEL.predict_proba_many(TABLE)["elm"].to_numpy())


@pytest.mark.parametrize("flags", ["--top 2", "--min-probability 0.9", "--id row"])
def test_a_table_has_what_csv_has(flags):
    for kind in "csv", "parquet":
        line = f"predict t/night=0/a.parquet --model m.arrow --keep night --out out.{kind} {flags}"
        assert command(line).exit_code == 0
    nulls = csv.ConvertOptions(strings_can_be_null=True)
    table, lines = pq.read_table("out.parquet"), csv.read_csv("out.csv", convert_options=nulls)
    assert (table.column_names, table.columns) == (lines.column_names, lines.columns)


def test_labels_and_kept_values_keep_their_types():
    own = {
        "day": [datetime.date(2024, 3, 1), None],
        "price": [Decimal("1.10"), None],
        "tags": [["a"], None],
        "ratio": [0.5, float("inf")],
        'a "b"': ["=1", "007"],
    }
    table = pa.table({"x": [1, 9], **own})
    pq.write_table(table, "own.parquet")
    model = nb.NaiveBayes()
    model.learn_many(table.select(["x"]), [3, 7])
    for out in "out.parquet", "out.jsonl", "out.csv":
        assert nb.predict("own.parquet", model, out, keep=list(own), explain=True) == 2
    out = pq.read_table("out.parquet")
    assert out.select(list(own)).equals(table.select(list(own)))
    assert out["prediction"].to_pylist() == [3, 7]
    assert json.loads(out["explanation"][0].as_py()).keys() == {"3", "7"}
    first, second = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [first[name] for name in own] == ["2024-03-01", 1.1, ["a"], 0.5, "=1"]
    assert [second[name] for name in own] == [None, None, None, None, "007"]
    assert (
        Path("out.csv").read_text().splitlines()[1].startswith('2024-03-01,1.10,"[""a""]",0.5,\'=1')
    )


def test_kept_text_is_typed_only_where_nothing_is_lost():
    Path("1.csv").write_text("width,zip,n,long\n1,02139,5,12345678901234567890\n2,10001,NA,1\n")
    Path("2.csv").write_text("width,zip,n,long\n3,7,A12,1\n")
    nb.predict("1.csv", MODEL, "out.arrow", keep=["zip", "n", "long"])
    first = feather.read_table("out.arrow").select(["zip", "n", "long"]).to_pydict()
    assert first == {
        "zip": ["02139", "10001"],
        "n": [5, None],
        "long": ["12345678901234567890", "1"],
    }
    for string in [], ["n"]:
        nb.predict("?.csv", MODEL, "out.arrow", keep="n", string=string)
        assert feather.read_table("out.arrow")["n"].to_pylist() == ["5", "NA", "A12"]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 2.5], [1.0, 2.0, 2.5]),
        ([1, 2.5, "x"], ["1", "2.5", "x"]),
        ([2**60 + 1, 2.5, 3], [str(2**60 + 1), "2.5", "3"]),
    ],
)
def test_a_kept_column_widens_to_hold_every_file(kind, values, expected, caplog):
    write = csv.write_csv if kind == "csv" else pq.write_table
    for number, value in enumerate(values, 1):
        write(pa.table({"width": [1.0], "n": [value]}), f"{number}.{kind}")
    Path("0.csv").write_text("width,n\nwide,1\n")
    assert nb.predict("?.*[vt]", MODEL, "out.parquet", keep="n", rejects="bad.jsonl") == 3
    assert repr(pq.read_table("out.parquet")["n"].to_pylist()) == repr(expected)
    assert len(set(caplog.messages)) == len(caplog.messages)
    assert "1 record rejected" in caplog.text


def test_what_can_be_read_only_once_is_not_begun_again():
    def records():
        return ({"width": 1.0, "n": n} for n in [*range(200), "A12"])

    with pytest.raises(SourceError, match=r"'n' of .*string='n'"):
        nb.predict(records(), MODEL, "out.arrow", keep="n")
    nb.predict(records(), MODEL, "out.arrow", keep="n", string="n")
    assert feather.read_table("out.arrow")["n"].to_pylist()[-2:] == ["199", "A12"]
    assert pa.ipc.open_file("out.arrow").num_record_batches == 1


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_dicts_keep_their_columns_too(kind):
    assert nb.predict(iter(TABLE[:9].to_pylist()), MODEL, f"out.{kind}", keep="row") == 9
    assert READERS[kind](f"out.{kind}")["row"].to_pylist() == list(range(9))


@pytest.mark.parametrize("kind", READERS)
def test_a_failed_or_stopped_job_leaves_the_earlier_output(kind):
    nb.predict("t", MODEL, out := Path(f"out.{kind}"))
    before, names = out.read_bytes(), sorted(os.listdir())
    (stop := threading.Event()).set()
    assert nb.predict("t", MODEL, out, keep="row", stop=stop) == 0
    with open("t/night=3/a.jsonl", "a") as file:
        file.write('{"width": "wide"}\n')
    with pytest.raises(SourceError, match=r"a\.jsonl, line 101"):
        nb.predict("t", MODEL, out, keep="row")
    assert (out.read_bytes(), sorted(os.listdir())) == (before, names)
    assert nb.predict("t", MODEL, out, rejects="bad.jsonl") == 900
    assert json.loads(Path("bad.jsonl").read_text())["file"].endswith("a.jsonl")


def test_no_records_give_a_table_with_its_columns():
    assert nb.predict("t/night=1", MODEL, "out.parquet", keep="row", top=1) == 0
    names = ["row", "prediction", "probability", "class_1", "probability_1"]
    assert pq.read_table("out.parquet").column_names == names


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("t --keep rwo", "no column for --keep rwo; did you mean 'row'"),
        ("t/night=2/a.csv --keep rwo", "no column for --keep rwo"),
        ("t --keep prediction", "names a column that the output has"),
        ("t --state s", "--state needs one file"),
        ("t/night=2/a.csv --follow --out o.parquet", "--follow needs one file"),
        ("t --out t/night=0/a.parquet", "both the source and the output"),
        ("t/night=2 --out t/night=0/a.parquet", "does not hold predictions"),
        ("t -", "goes alone"),
    ],
)
def test_what_cannot_be_done_is_refused(line, message):
    done = command(f"predict {line} --model m.arrow")
    assert done.exit_code == 1 and message in done.stderr


@pytest.mark.parametrize("source", ["t", "t/*/a.*", ["t/night=[01]", "t/night=2", "t/night=3"]])
def test_many_files_evaluate_as_one_table_does(source, tmp_path):
    expected = nb.evaluate(TABLE, MODEL, label="label")
    within = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    for options in {"jobs": 1}, {"jobs": 3}, {"filesystem": within}:
        report = nb.evaluate(source, MODEL, label="label", **options)
        assert np.array_equal(report.confusion, expected.confusion)
        assert report.log_loss == pytest.approx(expected.log_loss)


@pytest.mark.parametrize("learner", ["run", "train"])
def test_the_report_names_the_files_that_the_model_learned(learner):
    assert command(f"{learner} t/night=0/a.parquet --label label --model own.arrow").exit_code == 0
    line = "evaluate t --label label --model own.arrow --model m.arrow"
    own, other = json.loads(command(f"{line} --json").stdout)
    assert own["learned_files"] == [os.path.abspath("t/night=0/a.parquet")]
    assert other["learned_files"] == []
    assert command(line).stdout.count("a.parquet, so these figures flatter it") == 1
