"""Bad records are set aside, and the rest give the model that they would alone."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb import rejects
from stream_nb.sources import SourceError

COUNTS = nb.NaiveBayes(numeric=nb.Poisson())


@pytest.fixture
def data(tmp_path):
    """The reader refuses lines 3 and 6, and the model line 4 and row 2."""
    folder = tmp_path / "data"
    folder.mkdir()
    lines = ["n,label", "1,a", "2,b,extra", "-3,b", "4,", "many,a", *["2,a", "7,b"] * 20]
    (folder / "1.csv").write_text("\n".join(lines))
    pq.write_table(pa.table({"n": [5, -1, 6], "label": ["b", "c", "b"]}), folder / "2.parquet")
    return folder


def test_the_remedy_sets_each_bad_record_aside_with_its_file(data, tmp_path, caplog):
    with pytest.raises(SourceError, match=r"1\.csv, line 3: .*`rejects`"):
        nb.train(data / "1.csv", COUNTS, label="label")
    model = nb.train(data, COUNTS, label="label", rejects=tmp_path / "bad.jsonl")
    assert model.class_counts == {"a": 21, "b": 22}
    written = list(map(json.loads, (tmp_path / "bad.jsonl").read_text().splitlines()))
    assert [(r["file"], r.get("line"), r.get("row")) for r in written] == [
        *((str(data / "1.csv"), line, None) for line in (3, 4, 6)),
        (str(data / "2.parquet"), None, 2),
    ]
    assert written[1]["record"] == "-3,b"
    assert "'n'" in written[1]["reason"]
    assert "4 of 48 records were set aside" in caplog.text
    assert "1 of 48 records have no label" in caplog.text


def test_one_csv_header_serves_lines_and_rows(data, tmp_path):
    nb.train(data, COUNTS, label="label", rejects=tmp_path / "bad.csv")
    with open(tmp_path / "bad.csv") as file:
        places = [(row["line"], row["row"]) for row in csv.DictReader(file)]
    assert places == [("3", ""), ("4", ""), ("6", ""), ("", "2")]


def test_cross_validation_scores_only_what_was_learned(data, tmp_path):
    report = nb.cross_validate(data, COUNTS, label="label", folds=3, rejects=tmp_path / "bad")
    assert report.support == {"a": 21, "b": 22}
    assert len((tmp_path / "bad").read_text().splitlines()) == 4


def test_when_all_are_bad_the_reasons_are_still_written(tmp_path):
    (tmp_path / "1.csv").write_text("n,label\n-1,a\n-2,b\n")
    with pytest.raises(SourceError, match=r"no record could be learned.*line 2"):
        nb.train(tmp_path / "1.csv", COUNTS, label="label", rejects=tmp_path / "bad")
    assert len((tmp_path / "bad").read_text().splitlines()) == 2


def test_the_rejects_held_are_limited(data, tmp_path, monkeypatch):
    monkeypatch.setattr(rejects, "MOST_CHARACTERS", 50)
    with pytest.raises(SourceError, match=r"past the limit.*1\.csv, line 3"):
        nb.train(data / "1.csv", COUNTS, label="label", rejects=tmp_path / "bad")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("data/1.csv", "cannot be both the source and the rejects"),
        ("absent/bad.csv", "there is no folder"),
        ("data", "it is a folder"),
        ("bad.parquet", r"not as \.parquet"),
    ],
)
def test_a_target_that_will_not_do_is_refused_before_the_work(
    data, tmp_path, monkeypatch, target, message
):
    monkeypatch.delattr("stream_nb.shards.job.learn_piece")
    with pytest.raises((ValueError, OSError), match=message):
        nb.train(data, label="label", rejects=tmp_path / target)
