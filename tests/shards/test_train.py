"""Local training gives the model of one stream, however the records are laid out."""

import threading
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import fs
from tqdm import tqdm

import stream_nb as nb
from stream_nb.shards import job, plan
from stream_nb.shards.backends import local, process
from stream_nb.sources import SourceError
from tests.shards.support import assert_same_answers, one_stream, records


def test_shards_sorted_by_class_give_the_single_stream(shards, table):
    assert_same_answers(nb.train(shards, label="label"), one_stream(table), table)


def test_the_number_of_jobs_changes_no_bit(shards):
    assert len({nb.train(shards, label="label", jobs=n).to_bytes() for n in (1, 2, 5)}) == 1


@pytest.mark.slow
@given(cuts=st.lists(st.integers(0, 60), max_size=5), formats=st.randoms(use_true_random=False))
def test_any_cutting_into_files_gives_the_single_stream(tmp_path_factory, cuts, formats):
    table, folder = records(60), tmp_path_factory.mktemp("cut")
    edges = [0, *sorted(cuts), 60]
    for i in range(len(edges) - 1):
        write = formats.choice([csv.write_csv, pq.write_table])
        write(table[edges[i] : edges[i + 1]], folder / str(i))
    assert_same_answers(nb.train(folder, label="label"), one_stream(table), table)


def test_one_parquet_file_is_learned_on_several_threads_at_once(table, tmp_path, monkeypatch):
    pq.write_table(table, tmp_path / "all.parquet", row_group_size=250)
    monkeypatch.setattr(plan, "PIECE_ROWS", 700)
    together, learn_piece, groups = threading.Barrier(2, timeout=20), job.learn_piece, []

    def in_pairs(piece, *arguments, **options):
        groups.append(list(piece.row_groups))
        together.wait()
        return learn_piece(piece, *arguments, **options)

    monkeypatch.setattr(job, "learn_piece", in_pairs)
    model = nb.train(tmp_path / "all.parquet", label="label", jobs=2)
    assert sorted(groups) == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]
    assert_same_answers(model, one_stream(table), table)


@pytest.fixture
def launched(monkeypatch):
    """Sends any text to worker processes, and lists them."""
    processes, launch = [], process._launch
    monkeypatch.setattr(local, "TEXT_BYTES_FOR_PROCESSES", 0)
    monkeypatch.setattr(process, "_launch", lambda: processes.append(launch()) or processes[-1])
    return processes


@pytest.mark.slow
def test_text_on_worker_processes_gives_the_same_bits(shards, launched):
    on_threads = nb.train(shards, label="label", jobs=1)
    assert not launched
    assert nb.train(shards, label="label", jobs=2).to_bytes() == on_threads.to_bytes()
    assert launched
    assert all(worker.poll() is not None for worker in launched)


@pytest.mark.slow
def test_a_worker_process_reports_a_bad_record(tmp_path, launched):
    (tmp_path / "good.csv").write_text("x,label\n1,a\n")
    (tmp_path / "bad.csv").write_text("x,label\n1,a\n2,a\n-3,b\n")
    with pytest.raises(SourceError, match=r"bad\.csv, line 4: .*'x'"):
        nb.train(tmp_path, nb.NaiveBayes(numeric=nb.Poisson()), label="label", jobs=2)
    assert launched
    assert all(worker.poll() is not None for worker in launched)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["label"], ["colour", "wet"], ["label", "colour"]])
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_partition_folders_are_columns(table, tmp_path, columns, format):
    ds.write_dataset(
        table, tmp_path, format=format, partitioning=columns, partitioning_flavor="hive"
    )
    assert_same_answers(nb.train(tmp_path, label="label"), one_stream(table), table)


def test_partition_values_may_be_null_escaped_or_whole_numbers(tmp_path):
    table = pa.table({"x": [1.0, 2.0, 4.0], "town": ["a/b c", None, "é=1"], "label": [0, 1, 1]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["label", "town"])
    model = nb.train(tmp_path, label="label")
    assert model.classes == [0, 1]
    assert_same_answers(model, one_stream(table), table)


def test_text_and_other_reading_options(tmp_path):
    (tmp_path / "1.csv").write_text("id,zip,body,label\n1,10115,cheap pills,spam\n")
    (tmp_path / "2.csv").write_text("id,zip,label\n2,01067,ham\n")
    model = nb.train(tmp_path, label="label", text=["body"], categorical=["zip"], ignore=["id"])
    assert model.families == {"body": nb.Text(), "zip": nb.Categorical()}
    assert model.predict_one({"zip": "01067"}) == "ham"


def test_uris_and_file_systems(shards, table):
    expected = one_stream(table)
    assert_same_answers(nb.train(shards.as_uri(), label="label"), expected, table)
    assert_same_answers(nb.train(f"{shards.as_uri()}/*-*", label="label"), expected, table)
    mock = fs._MockFileSystem(datetime.now(UTC))
    pq.write_to_dataset(table, "bucket/trees", partition_cols=["label"], filesystem=mock)
    model = nb.train("bucket/trees", label="label", filesystem=mock)
    assert_same_answers(model, expected, table)


def test_yesterdays_model_plus_todays_files_is_training_on_both(shards, table):
    files = sorted(shards.iterdir())
    yesterday = nb.train(files[:4], label="label")
    before = yesterday.to_bytes()
    today = nb.train(files[4:], nb.from_bytes(before), label="label")
    assert_same_answers(today, one_stream(table), table)
    assert today.lineage == nb.train(files, label="label").lineage
    nb.train(files[4:], yesterday, label="label")
    assert yesterday.to_bytes() == before


def test_todays_files_are_read_as_yesterdays_were(tmp_path):
    (tmp_path / "1.csv").write_text("Body,Amount,label\ncheap pills,1,spam\n")
    (tmp_path / "2.csv").write_text("body, amount ,label\nsee you,2,ham\n")
    yesterday = nb.train(tmp_path / "1.csv", label="label", text=["Body"])
    today = nb.train(tmp_path / "2.csv", yesterday, label="label")
    assert today.families == {"Body": nb.Text(), "Amount": nb.Gaussian()}
    assert today.predict_one({"Body": "see"}) == "ham"


def test_forgetting_by_event_time_gives_the_single_stream(tmp_path):
    table = records(300).append_column("at", pa.array(np.arange(300.0)))
    for start in range(3):
        pq.write_table(table.take(np.arange(start, 300, 3)), tmp_path / f"{start}.parquet")
    model = nb.train(tmp_path, nb.NaiveBayes(half_life=50), label="label", time="at")
    expected = one_stream(table, nb.NaiveBayes(half_life=50), time="at")
    assert_same_answers(model, expected, table.drop_columns("at"))
    with pytest.raises(ValueError, match="`half_life` needs `time`"):
        nb.train(tmp_path, nb.NaiveBayes(half_life=50), label="label")


def test_unlabelled_records_are_left_out_and_counted(tmp_path, caplog):
    (tmp_path / "1.csv").write_text("x,label\n1,a\n2,\n3,b\n")
    (tmp_path / "2.csv").write_text("x,label\n4,\n")
    assert nb.train(tmp_path, label="label").class_counts == {"a": 1, "b": 1}
    assert "2 of 4 records have no label" in caplog.text
    with pytest.raises(SourceError, match="no record has a value for label='label'"):
        nb.train(tmp_path / "2.csv", label="label")


def test_files_without_records_give_the_empty_model(shards, caplog):
    model = nb.train(f"{shards}/*empty*", label="label")
    assert model.class_counts == {}
    assert "no records" in caplog.text


def test_a_warning_is_given_once_however_many_files_earn_it(tmp_path, caplog):
    for day in range(1, 5):
        (tmp_path / f"{day}.csv").write_text(f"x,sent,label\n{day},2024-03-0{day},a\n")
    nb.train(tmp_path, label="label")
    assert caplog.text.count("'sent' holds timestamps") == 1


def test_progress_adds_up_to_the_size_of_the_files(shards, monkeypatch):
    steps = []
    monkeypatch.setattr(tqdm, "update", lambda bar, size: steps.append(size))
    nb.train(shards, label="label", progress=True)
    sizes = [file.stat().st_size for file in shards.iterdir() if "empty" not in file.name]
    assert sum(steps) == sum(sizes)
    assert min(steps) >= 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "threads"}, "engine is one of local, dask, spark"),
        ({"jobs": 0}, "jobs must be"),
        ({"cluster": "tcp://127.0.0.1:1"}, "`cluster` needs engine="),
        ({"model": nb.NaiveBayes(), "text": ["colour"]}, "does not declare 'colour' as Text"),
    ],
)
def test_bad_arguments_are_refused(shards, arguments, message):
    with pytest.raises(ValueError, match=message):
        nb.train(shards, label="label", **arguments)
