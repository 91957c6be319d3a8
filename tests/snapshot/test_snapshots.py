"""Saving and loading: typed keys, refusals, atomic writes, and files of earlier releases."""

import json
import os
import pickle
from pathlib import Path

import pyarrow as pa
import pytest

import stream_nb as nb
from stream_nb.snapshot import files
from tests.support.fuzzing import forge
from tests.support.ways import Row, assert_same, by_row, close, numbers

KEYS = [7, "7", b"7", 7.5, True, "True", "", -(2**70), 1e300, (7, "7"), (("a", b"\xff"), 0.5), ()]


@pytest.fixture
def model():
    rows = [
        Row({"size": 1.5, "colour": "red", "note": "tea and jam"}, "a"),
        Row({"size": 2.5, "colour": "red"}, "a", 2),
        Row({"size": 7, "colour": "blue", "note": "toast"}, "b"),
    ]
    return by_row(nb.NaiveBayes({"note": nb.Text(alpha=1)}), rows)


def test_a_file_of_format_version_1_still_loads(model):
    loaded = nb.load(Path(__file__).with_name("snapshot_v1.arrow"))
    assert_same(loaded + model.clone(), model, [{"size": 3, "colour": "red", "note": "jam"}])


def test_plain_pyarrow_reads_it(model, tmp_path):
    model.save(tmp_path / "model.arrow")
    table = pa.ipc.open_file(tmp_path / "model.arrow").read_all()
    assert json.loads(table.schema.metadata[b"stream_nb"])["format_version"] == 3
    size = next(row for row in table.to_pylist() if row["feature"] == "size")
    assert (size["label"], size["weight"]) == ("a", 3)
    assert (size["mean"], size["m2"]) == close((13 / 6, 2 / 3))


@pytest.mark.parametrize(
    "reload", [lambda m: nb.from_arrow(m.to_arrow()), lambda m: pickle.loads(pickle.dumps(m))]
)
def test_keys_keep_their_type(reload):
    model = reload(by_row(nb.CategoricalNB(), [Row({key: key}, key) for key in KEYS]))
    assert sorted(map(repr, model.classes)) == sorted(map(repr, KEYS))
    assert sorted(map(repr, model.families)) == sorted(map(repr, KEYS))
    assert all(repr(model.table(key)[0]["value"]) == repr(key) for key in KEYS)
    model.learn_one({7.0: 7.0}, 7.0)
    assert (model.class_counts[7], model.class_counts["7"]) == (2, 1)


def test_a_key_that_no_snapshot_carries_is_named(tmp_path):
    with pytest.raises(nb.SnapshotError, match="frozenset"):
        by_row(nb.NaiveBayes(), [Row({}, frozenset("a"))]).save(tmp_path / "model.arrow")
    assert not list(tmp_path.iterdir())


def test_every_truncation_is_refused(model):
    data = model.to_bytes()
    for length in range(len(data)):
        with pytest.raises(nb.SnapshotError, match=r"truncated|not a snapshot"):
            nb.from_bytes(data[:length])


@pytest.mark.parametrize(
    "alter",
    [
        lambda table: table.slice(1),
        lambda table: table.sort_by("weight"),
        lambda table: table.drop_columns("m2"),
        lambda table: table.replace_schema_metadata(),
        lambda table: table.replace_schema_metadata(
            {b"stream_nb": table.schema.metadata[b"stream_nb"].replace(b"1.0", b"2.0")}
        ),
    ],
)
def test_an_altered_table_is_refused(model, alter):
    with pytest.raises(nb.SnapshotError, match=r"altered|damaged|not a snapshot"):
        nb.from_arrow(alter(model.to_arrow()))


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    newer = forge(model.to_arrow(), edit_header=lambda header: header.update(format_version=9))
    files.write_table(newer, tmp_path / "newer.arrow")
    with pytest.raises(nb.SnapshotError, match=r"newer\.arrow.*version 9.*upgrade"):
        nb.load(tmp_path / "newer.arrow")


@pytest.mark.parametrize("name", ["load", "Gaussian", "__class__", "os.system"])
def test_a_snapshot_can_name_only_a_model(model, name):
    forged = forge(model.to_arrow(), edit_header=lambda h: h["settings"].update(model=name))
    with pytest.raises(nb.SnapshotError, match="unknown kind"):
        nb.from_arrow(forged)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_other(model, tmp_path, monkeypatch, step, error):
    def fail(*_):
        raise error

    path = tmp_path / "model.arrow"
    model.save(path)
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        by_row(model.clone(), numbers(c=[1])).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == model.to_bytes()
