"""A job with a cache gives the model that a fresh one does, and reads only what has changed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow import csv, fs

import stream_nb as nb
from stream_nb.cli import main
from stream_nb.errors import SourceError
from stream_nb.location import Location
from stream_nb.shards import cache, plan
from stream_nb.shards.backends import local
from tests.shards.support import assert_same_answers, records


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("days")
    for day in range(3):
        write(day)


def write(day, seed=None):
    table = records(60, day if seed is None else seed)
    table = table.append_column("t", pa.array(100.0 * day + np.arange(60)))
    if day % 2:
        csv.write_csv(table, f"days/{day}.csv")
    else:
        pq.write_table(table, f"days/{day}.parquet", row_group_size=20)


def train(line="days", folder="cache"):
    """Return what the cache did, having checked the model against a fresh one's bytes."""
    summaries = []
    for rest in f"--model cached.arrow --cache {folder}", "--model fresh.arrow":
        done = CliRunner().invoke(main, f"train {line} --label label --json {rest}".split())
        assert done.exit_code == 0, done.stderr
        summaries.append(json.loads(done.stdout) | {"seconds": 0})
    assert Path("cached.arrow").read_bytes() == Path("fresh.arrow").read_bytes()
    use = summaries[0].pop("cache")
    assert summaries[0] == summaries[1]
    return use["read"], use["reused"], use["dropped"]


@pytest.mark.parametrize("flags", ["", "--time t --half-life 50", "--folds 3"])
def test_adding_correcting_and_sliding_are_one_command(flags, monkeypatch):
    monkeypatch.setattr(plan, "PIECE_ROWS", 20)
    assert train(f"days {flags}") == (3, 0, 0)
    entries = len(os.listdir("cache"))
    write(3)
    assert train(f"days {flags}") == (1, 3, 0)
    write(2, seed=9)
    assert train(f"days {flags}") == (1, 3, 0)
    assert train(f"days/[023].* {flags}") == (0, 3, 1)
    assert len(os.listdir("cache")) == entries
    names = nb.inspect(nb.load("cached.arrow")).shards
    assert list(map(os.path.basename, names)) == ["0.parquet", "2.parquet", "3.csv"]
    assert "2.parquet" in CliRunner().invoke(main, ["inspect", "cached.arrow"]).stdout


def test_of_many_files_only_a_few_sums_are_loaded(monkeypatch):
    def job(source, **options):
        return nb.train(source, label="label", ignore=["t"], rejects="bad.jsonl", **options)

    for day in range(3, 48):
        write(day)
    with open("days/1.csv", "a") as file:
        file.write("1,2\n")
    job("days", cache="cache")
    write(8, seed=99)
    os.remove("days/9.csv")
    loaded, load = [], cache.from_bytes
    monkeypatch.setattr(cache, "from_bytes", lambda data: loaded.append(data) or load(data))
    line = "train days --label label --ignore t --rejects bad.jsonl --cache cache --model m --json"
    summary = json.loads(CliRunner().invoke(main, line.split()).stdout)
    assert summary["cache"] == {"read": 1, "reused": 46, "dropped": 1}
    assert (summary["learned"], summary["rejected"]) == (47 * 60, 1)
    loaded.clear()
    assert_same_answers(job("days", cache="cache"), job("days"), records(50))
    assert 0 < len(loaded) < 24


def test_an_unchanged_file_is_not_opened_and_a_touched_one_is_not_learned(monkeypatch):
    expected = nb.train("days", label="label", cache="cache").to_bytes()
    with monkeypatch.context() as patch:
        patch.delattr("stream_nb.shards.pieces.Reader")
        assert nb.train("days", label="label", cache="cache").to_bytes() == expected
    os.utime("days/1.csv", (1, 1))
    assert train() == (0, 3, 0)


def test_a_correction_that_keeps_the_size_date_and_fingerprint_is_noticed():
    path = Path("big.csv")
    path.write_text(text := "label,pad\n" + f"a,{'x' * 97}\n" * 20_000)
    train("big.csv --ignore pad")
    before, status, at = Location.parse(path).fingerprint(), path.stat(), 10 + 100 * 1000
    path.write_text(text[:at] + "b" + text[at + 1 :])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Location.parse(path).fingerprint() == before
    assert train("big.csv --ignore pad") == (1, 0, 0)


@pytest.mark.parametrize("flags", ["--ignore wet", "--missing red", "--weight t --missing 0"])
def test_other_settings_read_every_file_again(flags):
    train()
    assert train(f"days {flags} --rejects bad.jsonl") == (3, 0, 0)


def test_a_file_without_records_is_not_said_to_be_reused():
    pq.write_table(records(60)[:0], "days/empty.parquet")
    assert [train(), train()] == [(3, 0, 0), (0, 3, 0)]


def test_a_new_file_must_agree_with_the_cached_ones():
    train()
    Path("days/9.csv").write_text("width,label\nwide,ash\n")
    with pytest.raises(SourceError, match=r"numeric in .*0\.parquet .*9\.csv"):
        nb.train("days", label="label", cache="cache")


def test_bad_records_are_told_again():
    with open("days/1.csv", "a") as file:
        file.write("1,2\n")
    for name in "first.jsonl", "second.jsonl":
        nb.train("days", label="label", cache="cache", rejects=name)
    assert Path("first.jsonl").read_text() == Path("second.jsonl").read_text() != ""
    with pytest.raises(SourceError, match=r"1\.csv, line 62"):
        nb.train("days", label="label", cache="cache")


def test_damage_and_leftovers_are_cleared_and_nothing_else():
    train(folder="days/cache")
    entries = sorted(Path("days/cache").iterdir())
    for number, entry in enumerate(entries):
        data = entry.read_bytes()
        entry.write_bytes(data[:-9] if number % 2 else data.replace(b"0", b"1", 1))
    old, new, own = (
        Path("days/cache", name)
        for name in (f".{entries[0].name}.00.tmp", f".{entries[0].name}.11.tmp", "_notes")
    )
    for path in old, new, own:
        path.touch()
    os.utime(old, (1, 1))
    assert train(folder="days/cache") == (3, 0, 0)
    assert set(Path("days/cache").iterdir()) == {*entries, new, own}


def test_jobs_that_share_a_cache_each_get_their_own_model():
    def job(source, **options):
        return nb.train(source, label="label", **options).to_bytes()

    sources = ["days/[01].*", "days/[12].*"] * 3
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda source: job(source, cache="cache"), sources))
    assert models == [job(sources[0]), job(sources[1])] * 3


@pytest.mark.slow
def test_a_job_that_is_killed_while_writing_leaves_what_it_finished():
    program = (
        "import itertools, os, stream_nb as nb\n"
        "turns, replace = itertools.count(), os.replace\n"
        "os.replace = lambda *a: os.kill(os.getpid(), 9) if next(turns) == 4 else replace(*a)\n"
        "nb.train('days', label='label', cache='cache', jobs=1)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    assert train() == (2, 1, 0)


@pytest.mark.slow
def test_worker_processes_keep_the_cache_too(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(local, "TEXT_BYTES_FOR_PROCESSES", 0)
        nb.train("days", label="label", cache="cache", jobs=2)
    assert train() == (0, 3, 0)


def test_the_cache_may_be_on_another_file_system(tmp_path, caplog):
    caplog.set_level("INFO", "stream_nb")
    folder = Location.parse("kept", fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    for source in "days", "days/[01].*":
        nb.train(source, label="label", cache=folder)
    assert "0 files read, 2 reused and 1 dropped" in caplog.text


def test_what_cannot_be_cached_is_refused():
    with pytest.raises(ValueError, match="AdaptiveBayes does not merge exactly"):
        nb.train("days", nb.AdaptiveBayes(), label="label", cache="cache")
    with pytest.raises(ValueError, match="needs files"):
        nb.train("-", label="label", cache="cache")
    Path("file").touch()
    with pytest.raises(NotADirectoryError, match="file is not a folder"):
        nb.train("days", label="label", cache="file")
