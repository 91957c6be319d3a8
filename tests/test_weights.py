"""A column of weights counts each record so many times, through every entry point."""

import pyarrow as pa
import pytest
from pyarrow import csv

import stream_nb as nb
from stream_nb.errors import SourceError
from tests.shards.support import assert_same_answers, one_stream, records

TABLE = records(90).append_column("n", pa.array([1, 2.5, 4] * 30))


def by_train(source, base=None, **options):
    return nb.train(source, base and nb.load(base), label="label", **options)


LEARNERS = [by_train]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    csv.write_csv(TABLE[:50], "first.csv")
    csv.write_csv(TABLE[50:], "second.csv")


@pytest.mark.parametrize("first", LEARNERS)
@pytest.mark.parametrize("second", LEARNERS)
def test_the_model_remembers_the_column(first, second):
    first("first.csv", weight="n").save("base.arrow")
    model = second("second.csv", "base.arrow")
    assert_same_answers(model, one_stream(TABLE, weight="n"), TABLE.drop_columns("n"))


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_feature_that_becomes_the_weight_is_dropped(learn):
    learn("first.csv").save("base.arrow")
    assert "n" not in learn("second.csv", "base.arrow", weight="n").families


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize("bad", ["-1", "heavy", "inf", ""])
def test_a_bad_weight_is_a_bad_record(learn, bad, tmp_path):
    (tmp_path / "bad.csv").write_text(f"x,n,label\n1,2,a\n2,{bad},b\n3,3,a\n")
    with pytest.raises(SourceError, match="line 3"):
        learn("bad.csv", weight="n")
    assert learn("bad.csv", weight="n", rejects="bad.jsonl").class_counts == {"a": 5}


@pytest.mark.parametrize("learn", LEARNERS)
def test_the_column_must_be_there(learn):
    with pytest.raises(SourceError, match="no column for weight='count'"):
        learn("first.csv", weight="count")
