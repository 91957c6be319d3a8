"""Repeated shards, columns read in two ways and corrupt files are refused by name."""

import gzip
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_nb as nb
from stream_nb.errors import MergeError
from stream_nb.sources import SourceError
from tests.shards.support import records


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_file_given_twice_under_any_name_is_refused(write, tmp_path):
    shutil.copy(write("monday.csv", "x,label\n1,a\n"), tmp_path / "copy.csv")
    with pytest.raises(MergeError, match=r"monday\.csv is the same shard as .*copy\.csv"):
        nb.train(tmp_path, label="label")
    assert nb.train(tmp_path, label="label", allow_duplicates=True).class_counts == {"a": 2}


def test_a_file_that_the_model_holds_is_refused(write):
    model = nb.train(write("monday.csv", "x,label\n1,a\n"), label="label")
    with pytest.raises(MergeError, match=r"monday\.csv is already in the model; leave it out"):
        nb.train(write("monday.csv", "x,label\n1,a\n"), model, label="label")
    again = write("tuesday.csv", "x,label\n1,a\n")
    with pytest.raises(MergeError, match=r"tuesday\.csv .*monday\.csv, which the model already"):
        nb.train(again, model, label="label")
    with pytest.raises(MergeError):
        model + nb.train(again, label="label")
    assert nb.train(again, model, label="label", allow_duplicates=True).class_counts == {"a": 2}


def test_empty_files_are_never_repeats(write):
    files = [write("1.csv", "x,label\n"), write("2.csv", "x,label\n")]
    model = nb.train([*files, write("3.csv", "x,label\n1,a\n")], label="label")
    assert nb.train(files, model, label="label").class_counts == {"a": 1}


@pytest.mark.parametrize("gaps", [(0, 0), (0, 3000), (3000, 0), (3000, 3000)])
def test_numbers_in_one_file_and_text_in_another_name_both(write, tmp_path, gaps):
    write("numbers.csv", "size,label\n" + ",a\n" * gaps[0] + "1.5,a\n2,b\n")
    write("words.csv", "size,label\n" + ",b\n" * gaps[1] + "small,a\nlarge,b\n")
    with pytest.raises(SourceError, match="'size'") as refusal:
        nb.train(tmp_path, label="label")
    assert "numbers.csv" in str(refusal.value)
    assert "words.csv" in str(refusal.value)
    assert set(nb.train(tmp_path, label="label", string=["size"]).families) == {"size"}


def test_parquet_types_conflict_in_the_same_way(tmp_path):
    pq.write_table(pa.table({"size": [1], "label": ["a"]}), tmp_path / "numbers.parquet")
    pq.write_table(pa.table({"size": ["1"], "label": ["a"]}), tmp_path / "words.parquet")
    with pytest.raises(SourceError, match=r"numeric in .*numbers\.parquet .*words\.parquet"):
        nb.train(tmp_path, label="label")


def test_a_column_may_be_empty_absent_or_spelled_otherwise(write, tmp_path):
    write("1.csv", "Size,label\n,a\nNA,b\n")
    write("2.csv", " size ,LABEL\n1,a\n3,a\n")
    write("3.csv", "other,label\n,a\n")
    nulls = pa.table({"size": pa.nulls(1, pa.string()), "label": ["b"]})
    pq.write_table(nulls, tmp_path / "4.parquet")
    model = nb.train(tmp_path, label="label")
    assert model.class_counts == {"a": 4, "b": 2}
    assert model.families == {"Size": nb.Gaussian()}
    assert model.table("Size")[0]["mean"] == 2


def test_a_late_field_in_two_spellings_is_not_learned_as_two(write, tmp_path):
    write("1.jsonl", '{"label": "a"}\n' * 150_000 + '{"Size": 1, "label": "a"}\n')
    write("2.jsonl", '{"label": "b"}\n' * 150_000 + '{"size": 2, "label": "b"}\n')
    with pytest.raises(SourceError, match="spelled otherwise"):
        nb.train(tmp_path, label="label")
    assert set(nb.train(tmp_path, label="label", numeric=["size"]).families) == {"size"}


@pytest.mark.parametrize("today", ["x,label\nsmall,a\n", "x,label\n1,7\n"])
def test_todays_file_must_agree_with_yesterdays_model(write, today):
    model = nb.train(write("yesterday.csv", "x,label\n1,a\n2,7\n"), label="label")
    with pytest.raises(SourceError, match=r"in the model being added to but .*today\.csv"):
        nb.train(write("today.csv", today), model, label="label")


def test_named_columns_must_exist(write, tmp_path):
    write("1.csv", "body,label\nhello,a\n")
    with pytest.raises(
        SourceError, match="no file has a column for text='bdy'; did you mean 'body"
    ):
        nb.train(tmp_path, label="label", text=["bdy"])
    write("2.csv", "body,kind\nhello,a\n")
    with pytest.raises(SourceError, match=r"2\.csv has no column for label='label'"):
        nb.train(tmp_path, label="label")


def overwrite_late_pages(content):
    middle = len(content) * 3 // 4
    return content[: middle - 5000] + b"\xff" * 5000 + content[middle:]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-20], lambda b: b"", lambda b: b"\0" * 8 + b[8:], overwrite_late_pages],
)
def test_a_corrupt_parquet_file_fails_the_job_by_name(tmp_path, damage):
    pq.write_table(records(100), tmp_path / "good.parquet")
    bad = tmp_path / "bad.parquet"
    pq.write_table(records(5000, 1), bad, row_group_size=1000, write_page_checksum=True)
    bad.write_bytes(damage(bad.read_bytes()))
    with pytest.raises(SourceError, match=r"bad\.parquet"):
        nb.train(tmp_path, label="label")


def test_a_cut_gzip_file_and_a_bad_line_fail_the_job_by_name(write, tmp_path):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(b"x,label\n1,a\n2,b\n")[:-6])
    with pytest.raises(SourceError, match=r"cut\.csv\.gz"):
        nb.train(tmp_path, label="label")
    with pytest.raises(SourceError, match=r"ragged\.csv, line 3"):
        nb.train(write("ragged.csv", "x,label\n1,a\n2,b,c\n3,a\n"), label="label")


def test_a_snapshot_among_the_files_is_not_learned_as_records(write, tmp_path):
    nb.train(write("1.csv", "x,label\n1,a\n"), label="label").save(tmp_path / "model.arrow")
    with pytest.raises(SourceError, match=r"model\.arrow is a model's snapshot"):
        nb.train(tmp_path, label="label")
