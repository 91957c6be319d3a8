import os
import shutil

import numpy as np
import pytest

import stream_nb as nb
from stream_nb.location import Location
from stream_nb.schema import Schema
from stream_nb.shards.pieces import Piece
from stream_nb.shards.plan import stream_plan
from stream_nb.sources import ReadOptions, SourceError

TREE = [
    "a.csv",
    "b[1].csv",
    ".a.csv.crc",
    "_SUCCESS",
    "_temporary/0/part.csv",
    "day=1/c.csv",
    "day=2/_kind=x/d.csv",
    "day=2/e.jsonl",
]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    root = tmp_path / "run=7"
    for name in TREE:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x\n1\n")
    monkeypatch.chdir(root)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (".", ["a.csv", "b[1].csv", "c.csv", "d.csv", "e.jsonl"]),
        ("*.csv", ["a.csv", "b[1].csv"]),
        ("**/*.csv", ["a.csv", "b[1].csv", "c.csv", "d.csv"]),
        ("**", ["a.csv", "b[1].csv", "c.csv", "d.csv", "e.jsonl"]),
        ("day=[2-9]/", ["d.csv", "e.jsonl"]),
        ("day=?/*.csv", ["c.csv"]),
        ("b[1].csv", ["b[1].csv"]),
        ("_temporary/0/part.csv", ["part.csv"]),
    ],
)
def test_paths_globs_and_folders(source, names):
    assert [os.path.basename(file.path) for file in Location.parse(source).files()] == names


def test_partitions_are_the_folders_that_the_path_names():
    assert [file.partition for file in Location.parse("day=2").files()] == [
        {"day": "2", "_kind": "x"},
        {"day": "2"},
    ]


@pytest.mark.parametrize("source", ["absent.csv", "*.parquet", "absent/*.csv", "hollow"])
def test_a_source_without_files_is_an_error(source):
    os.mkdir("hollow")
    with pytest.raises(SourceError, match=r"does not exist|no files were found"):
        Location.parse(source).files()


def fingerprint(path):
    return Location.parse(path).files()[0].fingerprint()


def test_a_fingerprint_follows_the_records_and_not_the_name():
    assert fingerprint("a.csv") == fingerprint("b[1].csv") != fingerprint("day=1/c.csv")


@pytest.mark.parametrize("place", [0, -1])
def test_a_large_file_is_known_by_both_its_ends(place):
    content = bytearray(np.random.default_rng(0).bytes(3 << 20))
    with open("large", "wb") as file:
        file.write(content)
    shutil.copy("large", "copy")
    content[place] ^= 1
    with open("other", "wb") as file:
        file.write(content)
    assert fingerprint("copy") == fingerprint("large") != fingerprint("other")


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("?ay=2", ["d.csv", "e.jsonl"]),
        ("day=[1]/*", ["c.csv"]),
        ("b[1].csv", ["b[1].csv"]),
        ("town=New%20York", ["escaped.csv"]),
        ("Le%20Mans", ["spaced.csv"]),
        ("Le Mans/*.csv", ["spaced.csv"]),
    ],
)
def test_a_uri_finds_what_its_path_would(source, names):
    for name in "town=New%20York/escaped.csv", "Le Mans/spaced.csv":
        os.mkdir(os.path.dirname(name))
        shutil.copy("a.csv", name)
    found = Location.parse(f"file://{os.getcwd()}/{source}").files()
    assert [os.path.basename(file.path) for file in found] == names


@pytest.mark.parametrize(
    "sources", ["nowhere://ann:hunter2@bucket/a.csv", ["kafka://ann:hunter2@127.0.0.1/t", "a.csv"]]
)
def test_a_password_is_not_shown(sources):
    with pytest.raises(ValueError, match=r"bucket|127") as refusal:
        nb.train(sources, label="x")
    assert "hunter2" not in str(refusal.value)


def test_a_password_is_not_stored_in_the_name_of_a_shard():
    topic = Location.parse("kafka://ann:hunter2@127.0.0.1/topic")
    plan = stream_plan(Piece(topic, ReadOptions(), Schema()))
    assert [shard.name for shard in plan.shards] == ["the stream kafka://127.0.0.1/topic"]
